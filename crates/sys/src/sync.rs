//! The atomics of the hand-overs between processes, which loom replaces to check them.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

#[cfg(loom)]
pub use loom::sync::atomic::{AtomicU32, AtomicU64, fence};
use rustix::thread::futex;
#[cfg(not(loom))]
pub use std::sync::atomic::{AtomicU32, AtomicU64, fence};

/// Sleeps while the word is `expected`. It may return early, and is no cancellation point.
pub fn sleep_on(word: &AtomicU32, expected: u32, longest: Option<Duration>) {
    let longest = longest.and_then(|longest| longest.try_into().ok());
    let flags = futex::Flags::empty();
    let _ = futex::wait(for_kernel(word), flags, expected, longest.as_ref());
}

pub fn wake_all_on(word: &AtomicU32) {
    // It fails only on a bad address.
    let _ = futex::wake(for_kernel(word), futex::Flags::empty(), i32::MAX as u32);
}

fn for_kernel(word: &AtomicU32) -> &std::sync::atomic::AtomicU32 {
    (word as &dyn std::any::Any)
        .downcast_ref()
        .expect("no model sleeps in the kernel")
}

/// Keeps a value clear of its neighbours' cache lines, and of the prefetcher that pairs them.
#[derive(Default)]
#[repr(C, align(128))]
pub struct Padded<T>(T);

impl<T> std::ops::Deref for Padded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// Raised by one who will wait for a value to change, and lowered by who changes it.
#[derive(Default)]
#[repr(transparent)]
pub struct WaitFlag(AtomicU32);

impl WaitFlag {
    /// Look at the value once more afterwards.
    pub fn raise(&self) {
        self.0.store(1, Relaxed);
        fence(SeqCst);
    }

    /// 1 while it is raised.
    pub fn word(&self) -> &AtomicU32 {
        &self.0
    }

    /// Only a hint, since it orders nothing.
    #[inline]
    pub fn is_raised(&self) -> bool {
        self.0.load(Relaxed) != 0
    }

    /// Call after the change. True if the waiter must be told.
    #[inline]
    pub fn lower(&self) -> bool {
        fence(SeqCst);
        self.0.load(Relaxed) != 0 && self.0.swap(0, Relaxed) != 0
    }
}

#[cfg(all(test, loom))]
mod tests {

    use super::*;

    #[test]
    fn loom_a_waiter_sees_the_change_or_is_told() {
        loom::model(|| {
            let shared = loom::sync::Arc::new((WaitFlag::default(), AtomicU32::new(0)));
            let other = shared.clone();
            let changer = loom::thread::spawn(move || {
                other.1.store(1, Relaxed);
                other.0.lower()
            });
            shared.0.raise();
            let seen = shared.1.load(Relaxed) == 1;
            assert!(changer.join().unwrap() || seen);
        });
    }
}
