//! The books of a session's copies, which are numbered as they start and finish in that order.

use std::collections::BTreeSet;
use std::ops::Range;

/// Failures that nobody has asked about. Past this, the oldest is forgotten.
pub const MOST_FAILURES: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Pending,
    Done,
    Failed,
}

/// Some copies that are awaited together. With none, they are done.
#[derive(Clone, Debug, Default)]
pub struct Copies {
    unfinished: Range<u64>,
    failed: bool,
    /// The failures belong to others.
    onlooker: bool,
}

impl Copies {
    pub(super) fn unfinished(&self) -> Range<u64> {
        self.unfinished.clone()
    }

    /// Adds a copy that could not be started.
    pub(super) fn add_failure(&mut self) {
        self.failed = true;
    }
}

#[derive(Default)]
pub struct Ledger {
    started: u64,
    finished: u64,
    failures: BTreeSet<u64>,
}

impl Ledger {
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

    pub fn fail(&mut self, number: u64) {
        self.failures.insert(number);
        if self.failures.len() > MOST_FAILURES {
            self.failures.pop_first();
        }
    }

    pub fn is_idle(&self) -> bool {
        self.finished == self.started
    }

    pub fn all(&self) -> Copies {
        Copies {
            unfinished: self.finished..self.started,
            failed: false,
            onlooker: true,
        }
    }

    pub fn progress(&mut self, copies: &mut Copies) -> Progress {
        if copies.unfinished.end > self.finished {
            return Progress::Pending;
        }
        let numbers = std::mem::take(&mut copies.unfinished);
        if !copies.onlooker && !self.failures.is_empty() {
            numbers.for_each(|number| copies.failed |= self.failures.remove(&number));
        }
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
        let mut ledger = Ledger::default();
        let [mut good, mut bad] = [Copies::default(), Copies::default()];
        assert_eq!(ledger.progress(&mut good), Progress::Done);
        ledger.start(&mut good);
        let failure = ledger.start(&mut bad);
        ledger.start(&mut bad);
        let mut all = ledger.all();
        ledger.fail(failure);
        ledger.finish_before(2);
        assert_eq!(ledger.progress(&mut good), Progress::Done);
        assert_eq!(ledger.progress(&mut bad), Progress::Pending);
        ledger.finish_before(u64::MAX);
        assert_eq!(ledger.progress(&mut all), Progress::Done);
        for _ in 0..2 {
            assert_eq!(ledger.progress(&mut bad), Progress::Failed);
        }
        assert!(ledger.is_idle() && ledger.failures.is_empty());
    }
}
