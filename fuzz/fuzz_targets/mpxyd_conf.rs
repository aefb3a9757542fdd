//! Any text as mpxyd.conf.

#![no_main]

use daplomcm_fuzz::{assert_one_line, text};
use mpxyd::config::{Config, KEYS};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let names: Vec<_> = KEYS.iter().map(|key| key.name).collect();
    let mut config = Config::default();
    match config.apply(&text(bytes, &names)) {
        Ok(warnings) => warnings.iter().for_each(|line| assert_one_line(line)),
        Err(error) => return assert_one_line(&error.to_string()),
    }

    // A number that was rounded is still acceptable, and is not rounded again.
    let values = |config: &Config| -> Vec<_> { KEYS.iter().map(|key| (key.get)(config)).collect() };
    let before = values(&config);
    for (name, value) in names.iter().zip(&before) {
        if let Some(number) = value.as_ref().filter(|it| it.parse::<u64>().is_ok()) {
            config.apply(&format!("{name} {number}")).unwrap();
        }
    }
    assert_eq!(values(&config), before);
});
