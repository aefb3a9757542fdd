//! Any text as the instance data of a dat.conf line, and as the value of every variable.

#![no_main]

use daplomcm_fuzz::{assert_one_line, text};
use fabric::settings::{InstanceData, OPTIONS, Settings};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut words = vec!["mcm", "ucm", "hst", "mfo", "on", "off", "0x"];
    words.extend(OPTIONS.iter().map(|option| option.key));
    let text = text(bytes, &words);

    let parsed = InstanceData::parse(&text).map_err(|error| assert_one_line(&error.to_string()));
    let spaced = format!("\t{}\r\n", text.replace(' ', " \t"));
    assert_eq!(InstanceData::parse(&spaced).ok(), parsed.ok());

    let (_, complaints) = Settings::read(|_| Some(text.clone().into()));
    complaints
        .iter()
        .for_each(|it| assert_one_line(&it.message));
});
