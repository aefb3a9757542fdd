//! Where the other parts of this installation are, seen from one of its programs.
//!
//! `make install` records the directories in `PREFIX/share/daplomcm`, so that installing to
//! another place needs no rebuild.

use std::path::{Path, PathBuf};

const LIBRARY_NAME: &str = "libdaplomcm.so.2";

pub fn library() -> PathBuf {
    let directory = recorded("libdir").unwrap_or_else(|| prefix().join("lib"));
    directory.join(LIBRARY_NAME)
}

pub fn configuration_directory() -> PathBuf {
    recorded("sysconfdir").unwrap_or_else(|| match Path::new("/etc/rdma/dat.conf").exists() {
        true => "/etc/rdma".into(),
        false => "/etc".into(),
    })
}

fn recorded(name: &str) -> Option<PathBuf> {
    let text = std::fs::read_to_string(prefix().join("share/daplomcm").join(name)).ok()?;
    Some(text.trim_end_matches('\n').into())
}

fn prefix() -> PathBuf {
    let program = std::env::current_exe().unwrap_or_default();
    program.ancestors().nth(2).map_or("/usr".into(), Into::into)
}
