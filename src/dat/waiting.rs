//! What waits have in common. They never sleep here: each hands its caller a [`Nap`].

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::sync::Futex;
use dat_abi::*;
use fabric::Sleep;

pub enum Step<T> {
    Done(T),
    /// Sleep like this, then resume the wait.
    Nap(Nap),
}

pub struct Nap {
    pub sleep: Sleep,
    pub at_most: Option<Duration>,
}

#[derive(Clone, Copy)]
pub(super) struct Deadline(Option<Instant>);

pub(super) fn duration(timeout: DAT_TIMEOUT) -> Option<Duration> {
    (timeout != DAT_TIMEOUT::MAX).then(|| Duration::from_micros(timeout.into()))
}

impl Deadline {
    pub fn after(timeout: DAT_TIMEOUT) -> Self {
        Self(duration(timeout).map(|duration| Instant::now() + duration))
    }

    pub fn left(self) -> Option<Duration> {
        (self.0).map(|end| end.saturating_duration_since(Instant::now()))
    }

    pub fn has_passed(self) -> bool {
        self.left() == Some(Duration::ZERO)
    }
}

/// Counts changes to what a lock guards, so that a thread can sleep until the next one.
#[derive(Default)]
pub(super) struct Changes(pub Futex);

impl Changes {
    /// Call it under the lock.
    pub fn note_change(&self) {
        self.0.word.store(self.count().wrapping_add(1), Relaxed);
    }

    #[inline]
    pub fn count(&self) -> u32 {
        self.0.word.load(Relaxed)
    }

    /// A sleep that ends at the next change.
    pub fn sleep(&self) -> Sleep {
        let (address, expected) = (self.0.address(), self.count());
        Sleep::Futex { address, expected }
    }

    pub fn wake_all(&self) {
        self.0.wake_all();
    }
}
