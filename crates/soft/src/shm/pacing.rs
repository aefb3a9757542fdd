//! Keeps the two ends of a ring off each other's cache lines.
//!
//! A consumer at the producer's heels takes each slot's line before it is written, and a producer
//! at the limit of its credit takes the consumer's counters after each message. Either way every
//! message costs a trip between the cores. A microsecond's pause turns that into one trip a batch.

use std::time::{Duration, Instant};

use super::ring::{BATCH, Producer, Ring};
use sys::cache;

const PAUSE: Duration = Duration::from_micros(1);
/// With more, a fast consumer could empty a full ring meanwhile.
const MOST_PAUSES: u64 = 4;
/// Batches that take longer than this are no stream, and are never held up.
const SLOWEST_BATCH: Duration = Duration::from_micros(8);

fn pause(since: Instant, span: Duration) {
    while since.elapsed() < span {
        std::hint::spin_loop();
    }
}

/// The consumer's side.
#[derive(Default)]
pub struct Inflow {
    /// Batches of sends since anything else came or went.
    batches: u32,
    batch_began: Option<Instant>,
    /// At its start, the last batch was all there.
    is_behind: bool,
}

impl Inflow {
    #[inline(always)]
    pub fn interrupt(&mut self) {
        self.batches = 0;
    }

    pub fn begin_batch(&mut self, ring: &Ring, next: u64) {
        self.batches = self.batches.saturating_add(1);
        if self.batches == 1 {
            return;
        }
        let fetch = || {
            (next..next + BATCH).for_each(|position| cache::prepare_to_read(ring.stamp(position).0))
        };
        let was_behind = self.is_behind && self.batches > 2;
        if was_behind {
            fetch();
            if ring.peek(next + BATCH).is_some() {
                return;
            }
        }
        let now = Instant::now();
        let began = self.batch_began.replace(now);
        let is_fast = self.batches > 2 && began.is_some_and(|at| now - at <= SLOWEST_BATCH);
        self.is_behind = is_fast && ring.peek(next + BATCH).is_some();
        if is_fast || was_behind {
            if !self.is_behind {
                pause(now, PAUSE);
            }
            fetch();
        }
    }
}

/// Call when out of room or credit. It pauses only if the consumer has work for longer than that.
#[inline(never)]
pub fn let_consumer_catch_up(outbound: &mut Producer) {
    if outbound.streak > 1 {
        let pauses = (outbound.produced() - outbound.refresh()) / (2 * BATCH);
        if pauses > 0 {
            pause(Instant::now(), PAUSE * pauses.min(MOST_PAUSES) as u32);
            outbound.refresh();
        }
    }
}
