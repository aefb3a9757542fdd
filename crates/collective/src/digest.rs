//! A hash that is the same in every process. It guards against mistakes, not against attacks.

use std::hash::Hasher;

#[derive(Default)]
pub struct Digest(u64);

impl Hasher for Digest {
    fn write(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&it| self.write_usize(it.into()));
    }

    fn write_usize(&mut self, word: usize) {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let mixed = (self.0.wrapping_add(GOLDEN_RATIO) ^ word as u64).wrapping_mul(GOLDEN_RATIO);
        self.0 = mixed ^ mixed >> 32;
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
