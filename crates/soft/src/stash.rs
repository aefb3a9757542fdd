//! The receives that one poll of a stream has completed for the next polls to give out.
//!
//! They come before all else in their queue, and are taken without the engine's lock. Polls that
//! may use a stash must therefore come one at a time, as they do under an EVD's lock.

use std::sync::atomic::Ordering::{Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize, fence};

use super::intake::Message;
use super::pace::BATCH;
use fabric::express::require;

const ROOM: usize = BATCH as usize;

#[derive(Default)]
pub struct Stash {
    left: AtomicUsize,
    end: AtomicUsize,
    queue_pair: AtomicU32,
    /// Each message's id and length.
    cells: [(AtomicU64, AtomicU32); ROOM],
}

impl Stash {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.left.load(Relaxed) == 0
    }

    /// Puts all but the last of a batch for one pair into an empty stash, and returns how many.
    #[inline(always)]
    pub fn fill(&self, queue_pair: u32, mut next: impl FnMut(u64) -> Option<(u64, u32)>) -> u64 {
        let mut count = 0;
        for (id, length) in &self.cells[..ROOM - 1] {
            let Some(message) = next(count as u64) else {
                break;
            };
            id.store(message.0, Relaxed);
            length.store(message.1, Relaxed);
            count += 1;
        }
        self.queue_pair.store(queue_pair, Relaxed);
        self.end.store(count, Relaxed);
        self.left.store(count, Relaxed);
        // Before their ring can look empty to a poll that takes no lock.
        fence(Release);
        count as u64
    }

    #[inline(always)]
    pub fn pop(&self) -> Option<Message> {
        let left = self.left.load(Relaxed);
        require!(left > 0);
        self.left.store(left - 1, Relaxed);
        let (id, length) = &self.cells[self.end.load(Relaxed).wrapping_sub(left) % ROOM];
        Some(Message {
            id: id.load(Relaxed),
            length: length.load(Relaxed),
            queue_pair: self.queue_pair.load(Relaxed),
        })
    }
}
