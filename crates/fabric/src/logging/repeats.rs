//! Keeps any line of a log from flooding it: repeats are counted instead.

use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::time::{ClockId, clock_gettime};

/// So many alike are shown in a row, and after that one in each period.
const BURST: u64 = 50;
const PERIOD_SECONDS: u64 = 10;
const KINDS: usize = 256;

/// It takes no lock, so that a forked child can use it. A race may miscount a line.
pub struct Repeats([Kind; KINDS]);

/// Lines that differ only in their numbers.
struct Kind {
    hash: AtomicU64,
    /// Each line that is shown adds a period. From this second on, the kind is forgotten.
    paid_off: AtomicU64,
    left_out: AtomicU64,
}

/// How many lines were left out before this one. It reads as the end of the line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LeftOut(pub u64);

impl fmt::Display for LeftOut {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => Ok(()),
            count => write!(formatter, " ({count} more lines like this were left out)"),
        }
    }
}

impl Default for Repeats {
    fn default() -> Self {
        Self::new()
    }
}

impl Repeats {
    pub const fn new() -> Self {
        Self(
            [const {
                Kind {
                    hash: AtomicU64::new(0),
                    paid_off: AtomicU64::new(0),
                    left_out: AtomicU64::new(0),
                }
            }; KINDS],
        )
    }

    /// `None` if the line is to be left out.
    pub fn admit(&self, line: &str) -> Option<LeftOut> {
        self.admit_at(clock_gettime(ClockId::Monotonic).tv_sec as u64, line)
    }

    /// The lines that were left out and have not been reported, for the log's last line.
    pub fn take_unreported(&self) -> u64 {
        let counts = self.0.iter().map(|kind| kind.left_out.swap(0, Relaxed));
        counts.sum()
    }

    fn admit_at(&self, now: u64, line: &str) -> Option<LeftOut> {
        let kind = self.kind_of(now, line);
        let add_period = |paid_off: u64| {
            Some(paid_off.max(now) + PERIOD_SECONDS)
                .filter(|&next| next <= now + BURST * PERIOD_SECONDS)
        };
        if (kind.paid_off.fetch_update(Relaxed, Relaxed, add_period)).is_ok() {
            return Some(LeftOut(kind.left_out.swap(0, Relaxed)));
        }
        kind.left_out.fetch_add(1, Relaxed);
        None
    }

    /// When the table is full, the other kinds share its last place.
    fn kind_of(&self, now: u64, line: &str) -> &Kind {
        let mut hasher = DefaultHasher::new();
        let words = line.split(|letter: char| !letter.is_alphanumeric());
        for word in words.filter(|word| !word.contains(|letter: char| letter.is_ascii_digit())) {
            word.hash(&mut hasher);
        }
        let (hash, [kinds @ .., shared]) = (hasher.finish(), &self.0);
        let is_free =
            |kind: &&Kind| kind.paid_off.load(Relaxed) <= now && kind.left_out.load(Relaxed) == 0;
        (kinds.iter().find(|kind| kind.hash.load(Relaxed) == hash))
            .or_else(|| (kinds.iter().find(is_free)).inspect(|it| it.hash.store(hash, Relaxed)))
            .unwrap_or(shared)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flood_is_counted_and_hides_no_other_line() {
        let repeats = Repeats::new();
        let line = |nth: u64| format!("cannot register {nth} bytes at {:#x}", nth * 0xabc);
        let shown = (0..10_000).filter_map(|nth| repeats.admit_at(7, &line(nth)));
        assert_eq!(shown.collect::<Vec<_>>(), [LeftOut(0); BURST as usize]);
        assert_eq!(repeats.admit_at(7, "another line"), Some(LeftOut(0)));
        let later = [0, 1].map(|nth| repeats.admit_at(7 + PERIOD_SECONDS, &line(nth)));
        assert_eq!(later, [Some(LeftOut(10_000 - BURST)), None]);
        assert_eq!([(); 2].map(|()| repeats.take_unreported()), [1, 0]);
    }

    #[test]
    fn lines_that_all_differ_cannot_flood_either() {
        let repeats = Repeats::new();
        let shown = (0..2000).filter_map(|nth| repeats.admit_at(7, &"a".repeat(nth)));
        assert_eq!(shown.count(), KINDS - 1 + BURST as usize);
    }
}
