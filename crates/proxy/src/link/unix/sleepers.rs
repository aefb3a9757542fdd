//! The words in shared memory on which a client's threads sleep, so that they need no descriptor.

use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::Duration;

use fabric::Sleep;
use sys::sync::{AtomicU32, WaitFlag, fence, sleep_on, wake_all_on};

/// A wait flag that one thread sleeps on.
#[repr(transparent)]
pub struct Sleeper(WaitFlag);

impl Sleeper {
    /// Sleeps unless `look` finds what is awaited. It may return early.
    pub fn sleep_unless(&self, longest: Option<Duration>, look: impl FnOnce() -> bool) {
        self.0.raise();
        if !look() {
            sleep_on(self.0.word(), 1, longest);
        }
        self.0.word().store(0, Relaxed);
    }

    /// Call after the change.
    pub fn wake(&self) {
        if self.0.lower() {
            wake_all_on(self.0.word());
        }
    }
}

/// A word that any number of threads sleep on. Its lowest bit says that one may, and the others
/// count the wake-ups.
#[derive(Default)]
#[repr(transparent)]
pub struct Waiters(AtomicU32);

impl Waiters {
    /// Look once more afterwards.
    pub fn join(&self) -> Sleep {
        let expected = self.0.fetch_or(1, SeqCst) | 1;
        fence(SeqCst);
        let address = ptr::from_ref(&self.0) as usize;
        Sleep::Futex { address, expected }
    }

    /// Call after the change.
    pub fn wake(&self) {
        if self.end_sleeps() {
            wake_all_on(&self.0);
        }
    }

    fn end_sleeps(&self) -> bool {
        fence(SeqCst);
        let seen = self.0.load(Relaxed);
        // If the exchange fails, another has woken them, or the client scribbles.
        let woken = || (self.0).compare_exchange(seen, seen.wrapping_add(1), SeqCst, Relaxed);
        seen & 1 != 0 && woken().is_ok()
    }
}

#[cfg(all(test, loom))]
mod tests {
    use super::*;

    #[test]
    fn loom_a_waiter_sees_each_change_or_has_its_sleep_ended() {
        loom::model(|| {
            let shared = loom::sync::Arc::new((Waiters::default(), AtomicU32::new(0)));
            let changers = [(); 2].map(|()| {
                let remote = shared.clone();
                loom::thread::spawn(move || {
                    remote.1.fetch_add(1, Relaxed);
                    remote.0.end_sleeps()
                })
            });
            let Sleep::Futex { expected, .. } = shared.0.join() else {
                unreachable!()
            };
            let seen = shared.1.load(Relaxed);
            let calls = changers.map(|changer| changer.join().unwrap());
            let is_ended = calls.contains(&true) && shared.0.0.load(Relaxed) != expected;
            assert!(seen == 2 || is_ended);
        });
    }
}
