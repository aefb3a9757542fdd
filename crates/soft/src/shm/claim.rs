//! The claim on the second half of a split copy.
//!
//! The target may have stopped polling, so the initiator voids the claim when its own half is done.
//! Whichever side acts first makes the one and only copy.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use sys::sync::AtomicU32;

const OPEN: u32 = 1;
const TAKEN: u32 = 2;
const DONE: u32 = 3;
const VOID: u32 = 4;

#[derive(Default)]
#[repr(transparent)]
pub struct Claim(AtomicU32);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Open,
    /// The target is copying.
    Taken,
    Done,
    /// The initiator must copy.
    Void,
}

impl Claim {
    /// Before the slot is published.
    pub fn open(&self) {
        self.0.store(OPEN, Relaxed);
    }

    /// True if the target is to copy, and then to call `finish`.
    pub fn take(&self) -> bool {
        self.0
            .compare_exchange(OPEN, TAKEN, Relaxed, Relaxed)
            .is_ok()
    }

    pub fn finish(&self) {
        self.0.store(DONE, Release);
    }

    /// Copying these bytes over the claim is as good as `finish`.
    pub fn finished() -> &'static u32 {
        &DONE
    }

    /// The initiator withdraws, or the target declines. Too late if it was taken.
    pub fn void(&self) {
        let _ = self.0.compare_exchange(OPEN, VOID, Relaxed, Relaxed);
    }

    pub fn outcome(&self) -> Outcome {
        match self.0.load(Acquire) {
            OPEN => Outcome::Open,
            TAKEN => Outcome::Taken,
            DONE => Outcome::Done,
            _ => Outcome::Void,
        }
    }
}

#[cfg(all(test, loom))]
mod tests {
    use super::*;

    #[test]
    fn loom_each_byte_is_stored_once_and_before_the_completion() {
        loom::model(|| {
            let shared = loom::sync::Arc::new((Claim::default(), AtomicU32::new(0)));
            let (claim, stores) = &*shared;
            claim.open();
            let far = shared.clone();
            let target = loom::thread::spawn(move || {
                if far.0.take() {
                    far.1.fetch_add(1, Relaxed);
                    far.0.finish();
                }
            });
            claim.void();
            loop {
                match claim.outcome() {
                    Outcome::Open => panic!("a claim stayed open after it was withdrawn"),
                    Outcome::Taken => loom::thread::yield_now(),
                    Outcome::Done => break,
                    Outcome::Void => {
                        stores.fetch_add(1, Relaxed);
                        break;
                    }
                }
            }
            assert_eq!(stores.load(Relaxed), 1);
            target.join().unwrap();
            assert_eq!(stores.load(Relaxed), 1);
        });
    }
}
