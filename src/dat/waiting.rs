//! What waits have in common. They never sleep here: each hands its caller a [`Nap`].

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::thread::futex;

use super::abi::*;
use crate::fabric::Sleep;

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
pub(super) struct Bell(AtomicU32);

impl Bell {
    /// Call it under the lock.
    pub fn note_change(&self) {
        self.0.store(self.changes().wrapping_add(1), Relaxed);
    }

    #[inline]
    pub fn changes(&self) -> u32 {
        self.0.load(Relaxed)
    }

    /// A sleep that ends at the next change.
    pub fn sleep(&self) -> Sleep {
        let (address, expected) = (self.0.as_ptr() as usize, self.changes());
        Sleep::Futex { address, expected }
    }

    pub fn wake_all(&self) {
        // It fails only on a bad address.
        let _ = futex::wake(&self.0, futex::Flags::empty(), i32::MAX as u32);
    }
}
