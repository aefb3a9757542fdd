//! The record of a session's copies, which are numbered as they start and finish in that order.

use std::collections::BTreeSet;
use std::ops::Range;

use super::pool::Pool;
use fabric::{Atomic, Segment};

/// Past this many, a set of [`Failures`] forgets its oldest.
const MOST_FAILURES: usize = 1 << 16;

/// The numbers of the copies, or of the connections, that have failed.
#[derive(Default)]
pub struct Failures(BTreeSet<u64>);

impl Failures {
    pub fn insert(&mut self, number: u64) {
        self.0.insert(number);
        if self.0.len() > MOST_FAILURES {
            self.0.pop_first();
        }
    }

    pub fn contains(&self, number: u64) -> bool {
        self.0.contains(&number)
    }

    /// Forgets these, and says whether any had failed.
    pub fn take_any(&mut self, numbers: Range<u64>) -> bool {
        !self.0.is_empty() && numbers.filter(|number| self.0.remove(number)).count() > 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyKind {
    /// From the client.
    Fetch,
    /// To the client. Deliveries that overlap land in order.
    Deliver,
    /// The last word lands once, and after everything that was delivered before.
    DeliverLast,
    /// A fetch for a peer, in order with the deliveries. SCIF cannot do this or the next.
    Read,
    /// The word's old value goes to the pool.
    Atomic(Atomic),
}

/// One copy between `offset` in a pool and the client's `memory`.
pub struct CopyRequest<'a> {
    pub kind: CopyKind,
    /// A number that no other connection has. Once one of its copies has failed, the later ones
    /// fail without a copy. It does not count for a `Fetch`.
    pub connection: u64,
    pub pool: &'a Pool,
    pub offset: usize,
    pub memory: Segment,
}

impl CopyRequest<'_> {
    /// The link's name for its part of the pool. Panics if that is not all inside.
    pub(super) fn link_offset(&self) -> u64 {
        self.pool.span(self.offset, self.memory.length as usize);
        self.pool.link_offset + self.offset as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Pending,
    Done,
    Failed,
}

/// Some copies that are awaited together. With none, they are done.
#[derive(Clone, Debug, Default)]
pub struct Copies {
    pub(super) unfinished: Range<u64>,
    pub(super) failed: bool,
    /// The failures belong to others.
    ignores_failures: bool,
}

#[derive(Default)]
pub struct CopyTracker {
    started: u64,
    finished: u64,
    pub failures: Failures,
}

impl CopyTracker {
    pub fn start(&mut self, copies: &mut Copies) -> u64 {
        let number = self.started;
        self.started += 1;
        if copies.unfinished.is_empty() {
            copies.unfinished.start = number;
        }
        copies.unfinished.end = self.started;
        number
    }

    pub fn finished(&self) -> u64 {
        self.finished
    }

    pub fn finish_before(&mut self, number: u64) {
        self.finished = number.clamp(self.finished, self.started);
    }

    pub fn is_idle(&self) -> bool {
        self.finished == self.started
    }

    pub fn all(&self) -> Copies {
        Copies {
            unfinished: self.finished..self.started,
            failed: false,
            ignores_failures: true,
        }
    }

    pub fn progress(&mut self, copies: &mut Copies) -> Progress {
        if copies.unfinished.end > self.finished {
            return Progress::Pending;
        }
        let numbers = std::mem::take(&mut copies.unfinished);
        copies.failed |= !copies.ignores_failures && self.failures.take_any(numbers);
        match copies.failed {
            true => Progress::Failed,
            false => Progress::Done,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_stays_with_its_own_copies() {
        let mut tracker = CopyTracker::default();
        let [mut good, mut bad] = [Copies::default(), Copies::default()];
        assert_eq!(tracker.progress(&mut good), Progress::Done);
        tracker.start(&mut good);
        let failure = tracker.start(&mut bad);
        tracker.start(&mut bad);
        let mut all = tracker.all();
        tracker.failures.insert(failure);
        tracker.finish_before(2);
        assert_eq!(tracker.progress(&mut good), Progress::Done);
        assert_eq!(tracker.progress(&mut bad), Progress::Pending);
        tracker.finish_before(u64::MAX);
        assert_eq!(tracker.progress(&mut all), Progress::Done);
        for _ in 0..2 {
            assert_eq!(tracker.progress(&mut bad), Progress::Failed);
        }
        assert!(tracker.is_idle() && tracker.failures.0.is_empty());
    }
}
