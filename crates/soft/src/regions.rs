//! Keys: the owner's table of regions, the copy that it publishes, and the guard between a peer's
//! copy and the region's end.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use super::layout::{KEY_BITS, KEYS, Tables};
use super::numbers::Numbered;
use fabric::express::require;
use fabric::{Access, Key, Memory, Segment};
use sys::sync::{AtomicU32, AtomicU64, fence};

pub const WRITING: Access = Access::LOCAL_WRITE
    .union(Access::REMOTE_WRITE)
    .union(Access::REMOTE_ATOMIC);
/// Published beside the rights of a region that has no read-only page. Only then may a peer copy
/// straight into it, since `/proc/PID/mem` writes through such pages.
pub const ALL_WRITABLE: Access = Access::from_bits_retain(1 << 31);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ZoneId(pub u32);

/// Rights to a range: those that a key gives, or those that a transfer needs.
#[derive(Clone, Copy)]
pub struct Grant {
    pub zone: ZoneId,
    pub access: Access,
    pub address: u64,
    pub length: u64,
}

impl Grant {
    #[inline]
    pub fn of(zone: ZoneId, access: Access, address: u64, length: u32) -> Self {
        Self {
            zone,
            access,
            address,
            length: length.into(),
        }
    }

    #[inline(always)]
    pub fn covers(&self, need: &Self) -> bool {
        let offset = need.address.wrapping_sub(self.address);
        self.zone == need.zone
            && self.access.contains(need.access)
            && offset <= self.length
            && need.length <= self.length - offset
    }
}

/// What a local key covers.
pub struct Span {
    key: Key,
    address: u64,
    length: u64,
}

impl Span {
    pub const EMPTY: Self = Self {
        key: Key(0),
        address: 0,
        length: 0,
    };

    #[inline(always)]
    pub fn holds(&self, segment: &Segment) -> Option<()> {
        let offset = segment.address.wrapping_sub(self.address);
        require!({ segment.key } == self.key);
        require!(let Some(end) = offset.checked_add(segment.length.into()));
        require!(end <= self.length);
        Some(())
    }
}

#[derive(Default)]
#[repr(C)]
pub struct RegionRecord {
    key: AtomicU32,
    zone: AtomicU32,
    access: AtomicU32,
    address: AtomicU64,
    length: AtomicU64,
}

impl RegionRecord {
    fn publish(&self, key: Key, grant: &Grant) {
        self.zone.store(grant.zone.0, Relaxed);
        self.access.store(grant.access.bits(), Relaxed);
        self.address.store(grant.address, Relaxed);
        self.length.store(grant.length, Relaxed);
        self.key.store(key.0, Release);
    }

    /// Then wait until no [`Hazard`] names the key.
    fn withdraw(&self) {
        self.key.store(0, Relaxed);
        fence(SeqCst);
    }

    /// The answer holds for as long as a [`Hazard`] that was set before names the key.
    #[inline]
    pub fn allows(&self, key: Key, need: &Grant) -> bool {
        key.0 != 0
            && self.key.load(Acquire) == key.0
            && Grant {
                zone: ZoneId(self.zone.load(Relaxed)),
                access: Access::from_bits_retain(self.access.load(Relaxed)),
                address: self.address.load(Relaxed),
                length: self.length.load(Relaxed),
            }
            .covers(need)
    }
}

/// What a peer is copying into or out of: a key, and the queue pair through which it does so.
#[derive(Default)]
#[repr(transparent)]
pub struct Hazard(AtomicU64);

#[derive(Clone, Copy)]
pub enum Guarded {
    Region(Key),
    /// All that is reached through a queue pair.
    Buffers(u32),
}

impl Hazard {
    /// `copy` checks the key and the queue pair itself, now that the owner can see it coming.
    #[inline]
    pub fn around<T>(&self, key: Key, queue_pair: u32, copy: impl FnOnce() -> T) -> T {
        self.0
            .store(u64::from(queue_pair) << 32 | u64::from(key.0), Release);
        fence(SeqCst);
        let result = copy();
        self.0.store(0, Release);
        result
    }

    pub fn names(&self, guarded: Guarded) -> bool {
        let value = self.0.load(Acquire);
        match guarded {
            Guarded::Region(key) => value as u32 == key.0,
            Guarded::Buffers(queue_pair) => (value >> 32) as u32 == queue_pair,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Consumer,
    /// A buffer of ours, which is sure to stay mapped.
    Library,
    /// A window onto this region. Its key is no local key.
    Window(Key),
}

impl Origin {
    pub fn of(memory: Memory) -> Self {
        match memory.is_ours() {
            true => Self::Library,
            false => Self::Consumer,
        }
    }
}

struct Entry {
    grant: Grant,
    origin: Origin,
    /// The windows that are bound to this region, and end with it.
    windows: Vec<Key>,
    read_only: Vec<Range<u64>>,
}

impl Entry {
    #[inline(always)]
    fn allows(&self, need: &Grant) -> bool {
        let touches = |part: &Range<u64>| {
            part.start.max(need.address) < part.end.min(need.address + need.length)
        };
        self.grant.covers(need)
            && !(need.access.intersects(WRITING) && self.read_only.iter().any(touches))
    }
}

pub struct Regions {
    table: Numbered<Entry, KEY_BITS>,
    /// Grows whenever a key ends, so a check holds for as long as this stays. It is never 0.
    pub era: u64,
}

impl Regions {
    pub fn new() -> Self {
        Self {
            table: Numbered::new(KEYS),
            era: 1,
        }
    }

    /// `None` if the table is full.
    pub fn add(
        &mut self,
        tables: &Tables,
        grant: Grant,
        origin: Origin,
        read_only: Vec<Range<u64>>,
    ) -> Option<Key> {
        let mut published = grant;
        published.access.set(ALL_WRITABLE, read_only.is_empty());
        let key = Key(self.table.insert(|_| Entry {
            grant,
            origin,
            windows: Vec::new(),
            read_only,
        })?);
        if let Some(region) = self.region_under(origin) {
            region.windows.push(key);
        }
        tables.new_region(key).publish(key, &published);
        Some(key)
    }

    /// Ends a key and its windows, and returns them all. Each is to be passed to `forget` once no
    /// hazard names it: until then its record must not be reused.
    pub fn withdraw(&mut self, tables: &Tables, key: Key) -> Vec<Key> {
        let Some(entry) = self.table.get_mut(key.0) else {
            return Vec::new();
        };
        let (mut keys, origin) = (std::mem::take(&mut entry.windows), entry.origin);
        keys.push(key);
        self.era += 1;
        if let Some(region) = self.region_under(origin) {
            region.windows.retain(|&window| window != key);
        }
        for &key in &keys {
            if let Some(entry) = self.table.get_mut(key.0) {
                entry.grant.length = 0;
                tables.region(key).withdraw();
            }
        }
        keys
    }

    fn region_under(&mut self, window: Origin) -> Option<&mut Entry> {
        match window {
            Origin::Window(region) => self.table.get_mut(region.0),
            _ => None,
        }
    }

    pub fn is_ours(&self, key: Key) -> bool {
        (self.table.get(key.0)).is_some_and(|entry| entry.origin == Origin::Library)
    }

    pub fn forget(&mut self, key: Key) {
        self.table.remove(key.0);
    }

    #[inline(always)]
    pub fn allows(&self, key: Key, need: &Grant) -> bool {
        matches!(self.table.get(key.0), Some(entry) if entry.allows(need))
    }

    /// Whether every segment lies in a region of the zone that gives `access`.
    #[inline(always)]
    pub fn allows_list(&self, zone: ZoneId, segments: &[Segment], access: Access) -> bool {
        let allows = |segment: &Segment| {
            let need = Grant::of(zone, access, segment.address, segment.length);
            self.local(segment.key)
                .is_some_and(|entry| entry.allows(&need))
                || segment.length == 0
        };
        match segments {
            [only] => allows(only),
            _ => segments.iter().all(allows),
        }
    }

    #[inline(always)]
    fn local(&self, key: Key) -> Option<&Entry> {
        (self.table.get(key.0)).filter(|entry| !matches!(entry.origin, Origin::Window(_)))
    }

    /// `None` unless it is a local key of the zone, all of whose region gives `access`.
    #[inline(always)]
    pub fn span(&self, zone: ZoneId, key: Key, access: Access) -> Option<Span> {
        let entry @ Entry { grant, .. } = self.local(key)?;
        require!(entry.allows(&Grant {
            zone,
            access,
            ..*grant
        }));
        Some(Span {
            key,
            address: grant.address,
            length: grant.length,
        })
    }
}

#[cfg(all(test, loom))]
mod tests {
    use super::*;

    #[test]
    fn loom_no_copy_follows_the_end_of_a_region() {
        const KEY: Key = Key(7);
        const GRANT: Grant = Grant {
            zone: ZoneId(1),
            access: Access::REMOTE_WRITE,
            address: 0,
            length: 8,
        };
        loom::model(|| {
            let shared = (
                RegionRecord::default(),
                Hazard::default(),
                AtomicU32::new(0),
            );
            let shared = loom::sync::Arc::new(shared);
            let (record, hazard, memory) = &*shared;
            record.publish(KEY, &GRANT);
            let far = shared.clone();
            let initiator = loom::thread::spawn(move || {
                far.1.around(KEY, 0, || {
                    if far.0.allows(KEY, &GRANT) {
                        far.2.swap(1, Relaxed);
                    }
                });
            });
            record.withdraw();
            while hazard.names(Guarded::Region(KEY)) {
                loom::thread::yield_now();
            }
            memory.swap(2, Relaxed);
            initiator.join().unwrap();
            assert_eq!(memory.load(Relaxed), 2);
        });
    }
}
