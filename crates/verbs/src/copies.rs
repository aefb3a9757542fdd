//! The regions of a protection domain that are registered as a copy, and must follow their pages.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use once_cell::sync::OnceCell;
use parking_lot::RwLock;

use super::alias::Alias;
use fabric::{Key, Segment};
use sys::remote_memory::RemoteMemory;

#[derive(Default)]
pub struct Copies {
    /// Whoever posts with a key has seen its registration, and so this too.
    has_any: AtomicBool,
    by_key: RwLock<HashMap<Key, Arc<Alias>>>,
    own_memory: OnceCell<RemoteMemory>,
}

impl Copies {
    /// False if some of the pages cannot be read.
    pub fn fill(&self, alias: &Alias, range: Range<usize>) -> bool {
        let own_memory = self.own_memory.get_or_try_init(RemoteMemory::own);
        own_memory.is_ok_and(|it| alias.refresh(it, range).is_ok())
    }

    pub fn insert(&self, key: Key, alias: Arc<Alias>) {
        let mut by_key = self.by_key.write();
        by_key.insert(key, alias);
        self.has_any.store(true, Relaxed);
    }

    pub fn remove(&self, key: Key) {
        let mut by_key = self.by_key.write();
        by_key.remove(&key);
        self.has_any.store(!by_key.is_empty(), Relaxed);
    }

    #[inline(always)]
    pub fn has_any(&self) -> bool {
        self.has_any.load(Relaxed)
    }

    /// Call it before the adapter is told to read these.
    pub fn refresh(&self, segments: &[Segment]) {
        let by_key = self.by_key.read();
        for segment in segments {
            if let Some(alias) = by_key.get(&{ segment.key }) {
                let start = segment.address as usize;
                // Pages that their file has lost keep their last bytes, as pinned ones do.
                self.fill(alias, start..start.saturating_add(segment.length as usize));
            }
        }
    }
}
