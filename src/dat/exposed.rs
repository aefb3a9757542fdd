//! Bytes that the consumer reaches through a pointer, and may read or write at any time.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// Aligned for any structure that a consumer lays over it.
pub struct Exposed(Box<[AtomicU64]>);

impl Exposed {
    pub fn new(capacity: usize, bytes: &[u8]) -> Self {
        let words = capacity.max(bytes.len()).div_ceil(8);
        let exposed = Self((0..words).map(|_| AtomicU64::new(0)).collect());
        exposed.store(bytes);
        exposed
    }

    /// Returns how many bytes fitted.
    pub fn store(&self, bytes: &[u8]) -> usize {
        for (word, part) in self.0.iter().zip(bytes.chunks(8)) {
            let mut whole = [0; 8];
            whole[..part.len()].copy_from_slice(part);
            word.store(u64::from_ne_bytes(whole), Relaxed);
        }
        bytes.len().min(self.0.len() * 8)
    }

    pub fn address(&self) -> usize {
        self.0.as_ptr() as usize
    }
}
