//! What several targets make of a fuzzer's bytes.

use fabric::{Key, RemoteAddress};
pub use libfuzzer_sys::arbitrary::{Result, Unstructured};
use proxy::{Ring, RingKind, Rings};

/// Text in which the byte 0xff, which UTF-8 never has, and the next stand for one of `words`.
pub fn text(bytes: &[u8], words: &[&str]) -> String {
    let (mut bytes, mut text) = (bytes.iter().copied(), Vec::new());
    while let Some(byte) = bytes.next() {
        match byte {
            0xff => {
                text.extend(words[usize::from(bytes.next().unwrap_or(0)) % words.len()].bytes())
            }
            _ => text.push(byte),
        }
    }
    String::from_utf8_lossy(&text).into_owned()
}

/// What a user typed must not add lines or escape sequences to a log.
pub fn assert_one_line(message: &str) {
    assert!(!message.contains(char::is_control), "{message:?}");
}

/// Changes up to seven bytes.
pub fn scribble(input: &mut Unstructured<'_>, bytes: &mut [u8]) -> Result<()> {
    for _ in 0..input.int_in_range(0..=7)? {
        bytes[input.choose_index(bytes.len())?] = input.arbitrary()?;
    }
    Ok(())
}

/// A ring that we own. It is short, so that it wraps and fills.
pub fn own_ring(input: &mut Unstructured<'_>, kind: RingKind) -> Result<Ring> {
    let start = RemoteAddress {
        address: 0x10000,
        key: Key(7),
    };
    Ok(Ring::new(
        start,
        kind.stride(),
        2 << input.int_in_range(0..=3)?,
    ))
}

/// The rings as a peer describes them.
pub fn peers_rings(input: &mut Unstructured<'_>) -> Result<Rings> {
    let sound = Rings {
        descriptors: own_ring(input, RingKind::Descriptors)?,
        entries: own_ring(input, RingKind::Entries)?,
    };
    let mut bytes = sound.encode();
    scribble(input, &mut bytes)?;
    Ok(Rings::decode(bytes))
}
