//! The guard between a peer's copy and the end of a region or a queue pair.

use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};

use fabric::Key;
use sys::sync::{AtomicU64, fence};

use crate::request::Guarded;

/// What a peer is copying into or out of: a key, and the queue pair through which it does so.
#[derive(Default)]
#[repr(transparent)]
pub struct Hazard(AtomicU64);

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

#[cfg(all(test, loom))]
mod tests {
    use std::sync::atomic::Ordering::Relaxed;

    use fabric::Access;
    use sys::sync::AtomicU32;

    use super::*;
    use crate::local::grant::{DomainId, Grant};
    use crate::local::published::RegionRecord;

    #[test]
    fn loom_no_copy_follows_the_end_of_a_region() {
        const KEY: Key = Key(7);
        const GRANT: Grant = Grant {
            domain: DomainId(1),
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
