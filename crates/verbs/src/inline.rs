//! Which sends may be copied into their work request.
//!
//! The driver copies inline data with the CPU and ignores its keys, so a bad address would crash
//! and a bad key would pass. A send is therefore inlined only if this cache of regions covers
//! it. Any other goes the ordinary way, and the adapter judges it.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use fabric::{Key, Mapping, Segment};
use sys::error::Result;

const SLOT_BITS: u32 = 12;
const VACANT: u64 = 0;
const FILLING: u64 = 1;

/// A region keeps its slot for life, so a reader needs no lock.
#[repr(align(32))]
struct Slot {
    owner: AtomicU64,
    start: AtomicU64,
    length: AtomicU64,
}

type Slots = [Slot; 1 << SLOT_BITS];

/// The device's cache, as one protection domain sees it.
#[derive(Clone)]
pub struct RegionCache {
    /// The start of `_memory`, one load nearer to a post.
    slots: NonNull<Slots>,
    /// Tells one domain's keys from another's.
    domain: u64,
    _memory: Arc<Mapping>,
}

// SAFETY: the pointer leads to atomics, in memory that the cache keeps.
unsafe impl Send for RegionCache {}
// SAFETY: as above.
unsafe impl Sync for RegionCache {}

impl RegionCache {
    pub fn new() -> Result<Self> {
        let memory = Mapping::private(size_of::<Slots>())?;
        Ok(Self {
            slots: NonNull::new(memory.start().cast()).expect("no mapping is at 0"),
            domain: u64::MAX << 32,
            _memory: Arc::new(memory),
        })
    }

    /// By a number that no other living domain of the device has.
    pub fn of_domain(&self, number: u32) -> Self {
        Self {
            domain: u64::from(!number) << 32,
            ..self.clone()
        }
    }

    #[inline(always)]
    fn owner(&self, key: Key) -> u64 {
        self.domain | u64::from(key.0)
    }

    /// Drivers count in different bits of a key. Fibonacci hashing spreads them all.
    #[inline(always)]
    fn slot(&self, key: Key) -> &Slot {
        // SAFETY: the mapping has that size, is aligned to a page, and began as zeros.
        let slots = unsafe { self.slots.as_ref() };
        &slots[(key.0.wrapping_mul(0x9e37_79b1) >> (u32::BITS - SLOT_BITS)) as usize]
    }

    /// Does nothing if an older region has the slot.
    pub fn insert(&self, key: Key, start: u64, length: u64) {
        let slot = self.slot(key);
        let taken = (slot.owner).compare_exchange(VACANT, FILLING, Acquire, Relaxed);
        if taken.is_ok() {
            slot.start.store(start, Relaxed);
            slot.length.store(length, Relaxed);
            slot.owner.store(self.owner(key), Release);
        }
    }

    pub fn remove(&self, key: Key) {
        let _ = (self.slot(key).owner).compare_exchange(self.owner(key), VACANT, Release, Relaxed);
    }

    #[inline(always)]
    pub fn covers(&self, segment: &Segment) -> bool {
        let slot = self.slot(segment.key);
        slot.owner.load(Acquire) == self.owner(segment.key) && {
            let offset = segment.address.wrapping_sub(slot.start.load(Relaxed));
            let end = offset.checked_add(segment.length.into());
            end.is_some_and(|end| end <= slot.length.load(Relaxed))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(cache: &RegionCache, key: u32, address: u64, length: u32) -> bool {
        cache.covers(&Segment {
            address,
            length,
            key: Key(key),
        })
    }

    #[test]
    fn only_a_living_key_of_the_domain_within_its_range_is_covered() {
        let cache = &RegionCache::new().unwrap().of_domain(0);
        assert!(!covers(cache, 0, 0, 0));
        cache.insert(Key(0x100), 4096, 64);
        assert!(covers(cache, 0x100, 4096, 64) && covers(cache, 0x100, 4159, 1));
        for (address, length) in [(4095, 2), (4096, 65), (4160, 1), (u64::MAX, 4100), (0, 8)] {
            assert!(!covers(cache, 0x100, address, length));
        }
        assert!(!covers(cache, 0x101, 4096, 8) && !covers(&cache.of_domain(1), 0x100, 4096, 8));
        cache.remove(Key(0x100));
        assert!(!covers(cache, 0x100, 4096, 8));
    }

    #[test]
    fn a_colliding_region_neither_takes_nor_frees_the_slot() {
        let (cache, first) = (&RegionCache::new().unwrap().of_domain(0), Key(7));
        let collides = |key: &Key| std::ptr::eq(cache.slot(*key), cache.slot(first));
        let second = (8..).map(Key).find(collides).unwrap();
        cache.insert(first, 64, 8);
        cache.insert(second, 64, 8);
        assert!(!covers(cache, second.0, 64, 8));
        cache.remove(second);
        assert!(covers(cache, first.0, 64, 8));
    }
}
