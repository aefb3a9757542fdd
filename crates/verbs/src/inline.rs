//! Which sends may be copied into their work request.
//!
//! The driver copies inline data with the CPU and ignores its keys, so a bad address would crash
//! and a bad key would pass. A send is therefore inlined only if this cache of regions vouches for
//! it. Any other goes the ordinary way, and the adapter judges it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use fabric::express::rarely;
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

/// Tells one zone's keys from another's.
#[derive(Clone, Copy)]
pub struct ZoneTag(u64);

impl ZoneTag {
    /// From a number that no other living zone of the device has.
    pub fn new(number: u32) -> Self {
        Self(u64::from(!number) << 32)
    }

    #[inline]
    fn with(self, key: Key) -> u64 {
        self.0 | u64::from(key.0)
    }
}

type Slots = [Slot; 1 << SLOT_BITS];

/// Drivers count in different bits of a key. Fibonacci hashing spreads them all.
#[inline(always)]
fn slot_of(slots: &Slots, key: Key) -> &Slot {
    &slots[(key.0.wrapping_mul(0x9e37_79b1) >> (u32::BITS - SLOT_BITS)) as usize]
}

/// Speaks for the regions of one zone.
pub struct Voucher<'a> {
    slots: &'a Slots,
    zone: ZoneTag,
    /// The slot of the last key, which is likely to be the next.
    last: &'a Slot,
}

impl Voucher<'_> {
    #[inline(always)]
    pub fn vouches_for(&mut self, segment: &Segment) -> bool {
        let (owner, mut slot) = (self.zone.with(segment.key), self.last);
        if slot.owner.load(Acquire) != owner {
            rarely();
            slot = slot_of(self.slots, segment.key);
            if slot.owner.load(Acquire) != owner {
                return false;
            }
            self.last = slot;
        }
        let offset = segment.address.wrapping_sub(slot.start.load(Relaxed));
        let end = offset.checked_add(segment.length.into());
        end.is_some_and(|end| end <= slot.length.load(Relaxed)) || {
            rarely();
            false
        }
    }
}

pub struct RegionCache(Mapping);

impl RegionCache {
    pub fn new() -> Result<Self> {
        Mapping::private(size_of::<Slots>()).map(Self)
    }

    fn slots(&self) -> &Slots {
        // SAFETY: the mapping has that size, is aligned to a page, and began as zeros.
        unsafe { &*self.0.start().cast() }
    }

    fn slot(&self, key: Key) -> &Slot {
        slot_of(self.slots(), key)
    }

    /// Does nothing if an older region has the slot.
    pub fn insert(&self, zone: ZoneTag, key: Key, start: u64, length: u64) {
        let slot = self.slot(key);
        if slot
            .owner
            .compare_exchange(VACANT, FILLING, Acquire, Relaxed)
            .is_ok()
        {
            slot.start.store(start, Relaxed);
            slot.length.store(length, Relaxed);
            slot.owner.store(zone.with(key), Release);
        }
    }

    pub fn remove(&self, zone: ZoneTag, key: Key) {
        let _ = self
            .slot(key)
            .owner
            .compare_exchange(zone.with(key), VACANT, Release, Relaxed);
    }

    pub fn voucher(&self, zone: ZoneTag) -> Voucher<'_> {
        let slots = self.slots();
        let last = &slots[0];
        Voucher { slots, zone, last }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_living_key_of_the_zone_within_its_range_is_vouched_for() {
        let (cache, zone) = (RegionCache::new().unwrap(), ZoneTag::new(0));
        let vouched = |zone, key, address, length| {
            cache.voucher(zone).vouches_for(&Segment {
                address,
                length,
                key: Key(key),
            })
        };
        assert!(!vouched(zone, 0, 0, 0));
        cache.insert(zone, Key(0x100), 4096, 64);
        assert!(vouched(zone, 0x100, 4096, 64) && vouched(zone, 0x100, 4159, 1));
        for (address, length) in [(4095, 2), (4096, 65), (4160, 1), (u64::MAX, 4100), (0, 8)] {
            assert!(!vouched(zone, 0x100, address, length));
        }
        assert!(!vouched(zone, 0x101, 4096, 8) && !vouched(ZoneTag::new(1), 0x100, 4096, 8));
        let mut voucher = cache.voucher(zone);
        let segment = Segment {
            address: 4096,
            length: 8,
            key: Key(0x100),
        };
        assert!(voucher.vouches_for(&segment));
        cache.remove(zone, Key(0x100));
        assert!(!voucher.vouches_for(&segment));
        assert!(!vouched(zone, 0x100, 4096, 8));
    }

    #[test]
    fn a_colliding_region_neither_takes_nor_frees_the_slot() {
        let (cache, zone, first) = (RegionCache::new().unwrap(), ZoneTag::new(0), Key(7));
        let collides = |key: &Key| std::ptr::eq(cache.slot(*key), cache.slot(first));
        let second = (8..).map(Key).find(collides).unwrap();
        let segment = |key| Segment {
            address: 64,
            length: 8,
            key,
        };
        cache.insert(zone, first, 64, 8);
        cache.insert(zone, second, 64, 8);
        assert!(!cache.voucher(zone).vouches_for(&segment(second)));
        cache.remove(zone, second);
        assert!(cache.voucher(zone).vouches_for(&segment(first)));
    }
}
