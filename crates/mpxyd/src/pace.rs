//! When an idle data thread spins, and when it sleeps.
//!
//! Spinning saves the clients a system call and the thread a wake-up. But the thread may share its
//! core, so it yields while it spins. A neighbour that never yields keeps the core for a whole time
//! slice, and only a thread that is woken can take it back sooner. Then sleeping is the faster way.

use std::time::{Duration, Instant};

/// How long the thread looks for more work before it sleeps.
const SPIN: Duration = Duration::from_micros(200);
/// How long it keeps its core while no client is known to need it. A client on another core answers
/// within this time.
const HOLD: Duration = Duration::from_micros(4);
/// Longer than a client's copy of a segment, and shorter than a time slice.
const LONG_YIELD: Duration = Duration::from_micros(500);
/// Spinning that has gone well for this long is forgiven its past.
const PROBATION: Duration = Duration::from_millis(10);
/// At worst, one part in this many of the time is lost to trying again.
const HIGHEST_PENALTY: u32 = 64;
const LONGEST_BAN: Duration = Duration::from_secs(1);

pub struct Pace {
    last_work: Instant,
    last_yield: Instant,
    banned_until: Instant,
    penalty: u32,
}

impl Pace {
    pub fn new(now: Instant) -> Self {
        Self {
            last_work: now,
            last_yield: now,
            banned_until: now,
            penalty: 0,
        }
    }

    pub fn worked(&mut self, now: Instant) {
        self.last_work = now;
    }

    /// Whether a neighbour has lately kept the core.
    pub fn is_crowded(&self, now: Instant) -> bool {
        now < self.banned_until
    }

    pub fn may_spin(&self, now: Instant) -> bool {
        !self.is_crowded(now) && now - self.last_work < SPIN
    }

    pub fn must_yield(&self, now: Instant) -> bool {
        now - self.last_work.max(self.last_yield) >= HOLD
    }

    pub fn yielded(&mut self, from: Instant, to: Instant) {
        self.last_yield = to;
        let lost = to - from;
        if lost > LONG_YIELD {
            self.penalty = match from < self.banned_until + PROBATION + lost {
                true => (self.penalty * 4).clamp(1, HIGHEST_PENALTY),
                false => 0,
            };
            self.banned_until = to + (lost * self.penalty).min(LONGEST_BAN);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SLICE: Duration = Duration::from_millis(3);

    /// Loses a slice at `now`, and returns when spinning is allowed again.
    fn lose_slice(pace: &mut Pace, mut now: Instant) -> Instant {
        pace.yielded(now, now + SLICE);
        now += SLICE;
        loop {
            pace.worked(now);
            if pace.may_spin(now) {
                return now;
            }
            now += SLICE;
        }
    }

    #[test]
    fn an_idle_thread_stops_spinning() {
        let start = Instant::now();
        let mut pace = Pace::new(start);
        pace.yielded(start, start + SPIN / 2);
        assert!(pace.may_spin(start + SPIN / 2) && !pace.may_spin(start + SPIN));
    }

    #[test]
    fn only_a_neighbour_that_keeps_the_core_again_and_again_ends_the_spinning() {
        let mut now = Instant::now();
        let mut pace = Pace::new(now);
        for _ in 0..2 {
            now += 10 * PROBATION;
            let bans = [(); 6].map(|()| {
                let again = lose_slice(&mut pace, now);
                (again - std::mem::replace(&mut now, again)).as_millis() / SLICE.as_millis() - 1
            });
            assert_eq!(bans, [0, 1, 4, 16, 64, 64]);
        }
    }
}
