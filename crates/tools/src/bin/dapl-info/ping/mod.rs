//! `dapl-info ping` and `serve`, and what the two say to each other.
//!
//! The client asks with an 8-byte send, and the server answers with one.

pub mod client;
pub mod server;

use fabric::settings::value::Accepts;

use crate::error::Result;
use crate::ffi::Adapter;

const GREETING: &[u8] = b"dapl-info ping 1";
const DEFAULT_QUALIFIER: u16 = 7468;
const BLOCK_LENGTH: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Question {
    /// The answer is this number.
    Echo(u32),
    /// The answer is how many bytes of the server's block differ from this round's pattern.
    Verify(u32),
    Goodbye,
}

impl Question {
    fn encode(self) -> u64 {
        let (kind, number) = match self {
            Self::Echo(number) => (1, number),
            Self::Verify(round) => (2, round),
            Self::Goodbye => (3, 0),
        };
        kind << 32 | u64::from(number)
    }

    fn decode(word: u64) -> Option<Self> {
        let all = [
            Self::Echo(word as u32),
            Self::Verify(word as u32),
            Self::Goodbye,
        ];
        all.into_iter().find(|it| it.encode() == word)
    }
}

/// It does not repeat along the block, and every byte differs from the round before.
fn pattern(round: u32) -> Vec<u8> {
    let byte = |offset: u32| (offset.wrapping_mul(offset | 0x9e37_79b1) >> 24).wrapping_add(round);
    (0..BLOCK_LENGTH as u32).map(|at| byte(at) as u8).collect()
}

fn wrong_bytes(block: &[u8], round: u32) -> u64 {
    let pairs = block.iter().zip(pattern(round));
    pairs.filter(|(got, wanted)| *got != wanted).count() as u64
}

fn qualifier(text: &str) -> std::result::Result<u16, String> {
    let accepts = Accepts::Number(0, u16::MAX.into());
    (accepts.read(text).map(|it| it as u16)).ok_or_else(|| format!("it is not {accepts}"))
}

fn open(name: &str) -> Result<Adapter> {
    let advice = "run `dapl-info` to see which names open, and why the others do not";
    Adapter::open(name).map_err(|error| format!("cannot open {name:?}: {error}; {advice}").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flipped_stale_or_shifted_block_is_noticed() {
        let mut block = pattern(7);
        assert_eq!(wrong_bytes(&block, 7), 0);
        assert_eq!(wrong_bytes(&block, 8), BLOCK_LENGTH as u64);
        block[BLOCK_LENGTH - 1] ^= 1;
        assert_eq!(wrong_bytes(&block, 7), 1);
        block.rotate_left(4096);
        assert!(wrong_bytes(&block, 7) > BLOCK_LENGTH as u64 / 2);
    }
}
