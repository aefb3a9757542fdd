//! The owner's table of regions and keys.

use std::ops::Range;

use fabric::{Access, Key, Memory, Segment};
use sys::hint::rarely;
use sys::slab::Slab;

use super::grant::{ALL_WRITABLE, DomainId, Grant, LOCAL_USE, WRITING};
use super::published::{KEY_BITS, Tables};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    Consumer,
    /// A buffer of ours, which is sure to stay mapped.
    Library,
    /// A window onto this region.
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
        self.grant.covers(&need.of_whole_region()) || self.allows_beside_read_only(*need)
    }

    #[inline(always)]
    fn allows_beside_read_only(&self, need: Grant) -> bool {
        let touches = |part: &Range<u64>| {
            part.start.max(need.address) < part.end.min(need.address + need.length)
        };
        need.access.intersects(WRITING)
            && self.grant.covers(&need)
            && !self.read_only.iter().any(touches)
    }
}

pub struct Regions {
    table: Slab<Entry, KEY_BITS>,
    /// Grows whenever a key ends, so a check holds for as long as this stays. It is never 0.
    pub generation: u64,
}

impl Regions {
    pub fn new() -> Self {
        Self {
            table: Slab::default(),
            generation: 1,
        }
    }

    /// `None` if the table is full.
    pub fn add(
        &mut self,
        tables: &Tables,
        mut grant: Grant,
        origin: Origin,
        read_only: Vec<Range<u64>>,
    ) -> Option<Key> {
        grant.access.set(ALL_WRITABLE, read_only.is_empty());
        grant
            .access
            .set(LOCAL_USE, !matches!(origin, Origin::Window(_)));
        let key = Key(self.table.insert(Entry {
            grant,
            origin,
            windows: Vec::new(),
            read_only,
        })?);
        if let Some(region) = self.region_under(origin) {
            region.windows.push(key);
        }
        tables.new_region(key).publish(key, &grant);
        Some(key)
    }

    /// Ends a key and its windows, and returns them all. Each is to be passed to `forget` once no
    /// copy uses it: until then its record must not be reused.
    pub fn withdraw(&mut self, tables: &Tables, key: Key) -> Vec<Key> {
        let Some(entry) = self.table.get_mut(key.0) else {
            return Vec::new();
        };
        let (mut keys, origin) = (std::mem::take(&mut entry.windows), entry.origin);
        keys.push(key);
        self.generation += 1;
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

    /// Whether every segment lies in a region of the domain that gives `access`.
    #[inline(always)]
    pub fn allows_list(&self, domain: DomainId, segments: &[Segment], access: Access) -> bool {
        for segment in segments {
            let need = Grant::of(domain, access | LOCAL_USE, segment.address, segment.length);
            if !self.allows(segment.key, &need) {
                rarely();
                if segment.length != 0 {
                    return false;
                }
            }
        }
        true
    }
}
