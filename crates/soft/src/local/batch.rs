//! The completions that one poll has brought, as the array of `ibv_poll_cq` holds them.

use fabric::{Completion, Status};

pub const LONGEST: usize = 16;

/// The poller keeps it, and takes the completions with no lock of ours.
pub struct Batch {
    completions: [Completion; LONGEST],
    next: usize,
    end: usize,
}

impl Default for Batch {
    fn default() -> Self {
        Self {
            completions: [Completion::plain(0, Status::Flushed, 0); LONGEST],
            next: 0,
            end: 0,
        }
    }
}

impl Batch {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.next == self.end
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.end - self.next
    }

    /// There must be room.
    #[inline(always)]
    pub(crate) fn push(&mut self, completion: Completion) {
        debug_assert!(self.len() < LONGEST);
        self.completions[self.end % LONGEST] = completion;
        self.end += 1;
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<Completion> {
        (!self.is_empty()).then(|| {
            self.next += 1;
            self.completions[(self.next - 1) % LONGEST]
        })
    }
}
