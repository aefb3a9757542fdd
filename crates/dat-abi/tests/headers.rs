//! `include/dat2` holds what `build.rs` writes. With `UPDATE=1`, this test makes it so.

use std::fs;
use std::path::Path;

#[test]
fn the_headers_are_current() {
    let kept = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../include/dat2");
    for header in fs::read_dir(concat!(env!("OUT_DIR"), "/include/dat2")).unwrap() {
        let header = header.unwrap();
        let (text, copy) = (
            fs::read(header.path()).unwrap(),
            kept.join(header.file_name()),
        );
        if std::env::var_os("UPDATE").is_some() {
            fs::write(&copy, &text).unwrap();
        }
        assert!(
            fs::read(&copy).is_ok_and(|it| it == text),
            "{copy:?} is stale: run `UPDATE=1 cargo test -p daplomcm-dat-abi`"
        );
    }
}
