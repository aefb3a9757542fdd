//! The few busy rings, whose next slot a poll looks at straight.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicUsize};

use sys::cache;
use sys::sync::AtomicU32;

const MOST_ACTIVE: usize = 8;

pub struct ActiveRing {
    link: AtomicUsize,
    stamp: AtomicPtr<AtomicU32>,
    expected: AtomicU32,
}

/// Changed under the engine's lock and read without it. A reader that races a change is wrong for
/// one poll. If it then sleeps, the thread finds the entry, since it ticks while a ring is active.
pub struct ActiveRings {
    count: AtomicUsize,
    first: AtomicUsize,
    rings: [ActiveRing; MOST_ACTIVE],
}

impl ActiveRing {
    #[inline(always)]
    pub fn link(&self) -> usize {
        self.link.load(Relaxed)
    }

    #[inline(always)]
    pub fn has_entry(&self) -> bool {
        let stamp = self.stamp.load(Relaxed);
        // So that both lines of the slot travel at once.
        cache::prepare_to_read(stamp.wrapping_byte_add(cache::LINE));
        // SAFETY: it points into the segment, which is mapped while the port lives.
        unsafe { &*stamp }.load(Relaxed) == self.expected.load(Relaxed)
    }

    #[inline(always)]
    pub fn look_at(&self, (stamp, expected): (&AtomicU32, u32)) {
        (self.stamp).store(std::ptr::from_ref(stamp).cast_mut(), Relaxed);
        // After the completions of the entries that it passes over.
        self.expected.store(expected, Release);
    }
}

impl ActiveRings {
    /// A reader that races the first use of an entry looks at `any_stamp` of the port's segment.
    pub fn new(any_stamp: &AtomicU32) -> Self {
        let unused = |_| ActiveRing {
            link: AtomicUsize::new(0),
            stamp: AtomicPtr::new(std::ptr::from_ref(any_stamp).cast_mut()),
            expected: AtomicU32::new(0),
        };
        Self {
            count: AtomicUsize::new(0),
            first: AtomicUsize::new(0),
            rings: std::array::from_fn(unused),
        }
    }

    #[inline(always)]
    pub fn in_use(&self) -> &[ActiveRing] {
        &self.rings[..self.count.load(Relaxed).min(MOST_ACTIVE)]
    }

    #[inline(always)]
    pub fn any_ready(&self) -> bool {
        match self.count.load(Relaxed) {
            0 => false,
            1 => self.rings[0].has_entry(),
            _ => self.in_use().iter().any(ActiveRing::has_entry),
        }
    }

    /// The ring to look at first. If it is the only one, its consumer finds out whether it has an entry.
    #[inline(always)]
    pub fn most_promising(&self) -> Option<&ActiveRing> {
        if self.count.load(Relaxed) == 1 {
            return Some(&self.rings[0]);
        }
        sys::hint::rarely();
        self.first_ready()
    }

    #[inline(never)]
    fn first_ready(&self) -> Option<&ActiveRing> {
        let (rings, first) = (self.in_use(), self.first.load(Relaxed));
        let mut order = (first..rings.len()).chain(0..first.min(rings.len()));
        let nth = order.find(|&nth| rings[nth].has_entry())?;
        self.first.store(nth, Relaxed);
        Some(&rings[nth])
    }

    /// Lets the next ring come first, so that a busy one cannot shut out the others.
    pub fn rotate(&self) {
        self.first.store(
            (self.first.load(Relaxed) + 1) % self.count.load(Relaxed).max(1),
            Relaxed,
        );
    }

    pub fn is_empty(&self) -> bool {
        self.in_use().is_empty()
    }

    #[inline(always)]
    pub fn find(&self, link: usize) -> Option<&ActiveRing> {
        self.in_use()
            .iter()
            .find(|ring| ring.link.load(Relaxed) == link)
    }

    pub fn add(&self, link: usize) -> Option<&ActiveRing> {
        let count = self.count.load(Relaxed);
        let ring = self.rings.get(count)?;
        ring.link.store(link, Relaxed);
        self.count.store(count + 1, Relaxed);
        Some(ring)
    }

    pub fn remove(&self, link: usize) {
        if let (Some(ring), Some(last)) = (self.find(link), self.in_use().last()) {
            ring.link.store(last.link.load(Relaxed), Relaxed);
            ring.stamp.store(last.stamp.load(Relaxed), Relaxed);
            ring.expected.store(last.expected.load(Relaxed), Relaxed);
            self.count.fetch_sub(1, Relaxed);
        }
    }
}
