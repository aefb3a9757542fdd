//! The hand-over between a lock's favourite and any other thread.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
#[cfg(not(loom))]
use std::sync::atomic::{AtomicU32, AtomicUsize, compiler_fence as favourites_fence};
use std::time::Duration;

#[cfg(loom)]
use loom::sync::atomic::{AtomicU32, AtomicUsize, fence as favourites_fence};
use rustix::thread::{MembarrierCommand, membarrier};

use crate::hint::rarely;

pub const NOBODY: usize = 0;

static KERNEL_CAN_FENCE: AtomicBool = AtomicBool::new(false);

/// Lets locks have favourites, if the kernel allows. It is quickest before the first thread starts.
pub fn enable() {
    let registered = membarrier(MembarrierCommand::RegisterPrivateExpedited);
    KERNEL_CAN_FENCE.store(registered.is_ok(), Relaxed);
}

/// Turns the compiler's fence in every other thread into a real one.
fn fence_all_threads() {
    if cfg!(loom) {
        favourites_fence(SeqCst);
    } else if membarrier(MembarrierCommand::PrivateExpedited).is_err() {
        // A seccomp filter has come since. No processor holds a store back for this long.
        KERNEL_CAN_FENCE.store(false, Relaxed);
        crate::cancellation::held_off(|| std::thread::sleep(Duration::from_millis(20)));
    }
}

pub struct Door {
    /// The favourite, for as long as it may come in.
    pub admits: AtomicUsize,
    /// 1 while the favourite is inside, or about to find out that it may not be.
    pub occupied: AtomicU32,
}

#[derive(PartialEq, Eq)]
pub enum Entry {
    Admitted,
    Refused,
    /// Refused on the threshold. The thread must leave.
    TooLate,
}

impl Door {
    #[inline(always)]
    pub fn enter(&self, thread: usize) -> Entry {
        if (self.admits.load(Relaxed) ^ thread) | self.occupied.load(Relaxed) as usize != 0 {
            rarely();
            return Entry::Refused;
        }
        self.occupied.store(1, Relaxed);
        favourites_fence(SeqCst);
        if self.admits.load(Relaxed) != thread {
            rarely();
            return Entry::TooLate;
        }
        Entry::Admitted
    }

    /// Leaves without a look at who may be waiting.
    #[inline(always)]
    pub fn slip_out(&self) {
        self.occupied.store(0, Release);
    }

    /// False if the door is shut, so that somebody may be waiting for it to be empty.
    #[inline(always)]
    pub fn leave(&self) -> bool {
        self.slip_out();
        favourites_fence(SeqCst);
        self.admits.load(Relaxed) != NOBODY
    }

    /// Makes the thread that holds the lock its favourite, if the door could be shut again.
    pub fn open_to(&self, thread: usize) -> bool {
        let can_be_shut = cfg!(loom) || KERNEL_CAN_FENCE.load(Relaxed);
        if can_be_shut {
            self.occupied.store(1, Relaxed);
            self.admits.store(thread, Relaxed);
        }
        can_be_shut
    }

    /// True if it was open. Then wait until it is empty.
    pub fn shut(&self) -> bool {
        let was_open = self.admits.load(Relaxed) != NOBODY;
        if was_open {
            self.admits.store(NOBODY, Relaxed);
            fence_all_threads();
        }
        was_open
    }

    pub fn is_empty(&self) -> bool {
        self.occupied.load(Acquire) == 0
    }
}

#[cfg(all(test, loom))]
mod tests {
    use loom::cell::UnsafeCell;
    use loom::sync::Arc;

    use super::*;

    const FAVOURITE: usize = 7;

    #[test]
    fn loom_a_stranger_is_alone_inside_and_is_not_left_waiting() {
        loom::model(|| {
            let door = Arc::new(Door {
                admits: AtomicUsize::new(NOBODY),
                occupied: AtomicU32::new(0),
            });
            let guarded = Arc::new(UnsafeCell::new(()));
            assert!(door.open_to(FAVOURITE) && door.leave());
            let (far_door, far_guarded) = (door.clone(), guarded.clone());
            let favourite = loom::thread::spawn(move || {
                let entry = far_door.enter(FAVOURITE);
                if entry == Entry::Admitted {
                    far_guarded.with_mut(|_| ());
                }
                entry != Entry::Refused && !far_door.leave()
            });
            assert!(door.shut());
            let sleeps = !door.is_empty();
            while !door.is_empty() {
                loom::thread::yield_now();
            }
            guarded.with_mut(|_| ());
            let is_woken = favourite.join().unwrap();
            assert!(is_woken || !sleeps);
        });
    }
}
