//! `dat_evd_dequeue`.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use sys::hint::unlikely;

use super::dispatcher::Evd;
use super::state::State;
use super::work_queues::Sink;
use crate::dat::counters::Tally;
use crate::dat::refusal::Outcome;
#[cfg(loom)]
use crate::dat::sync::Unlock;
use crate::dat::sync::fence;
use crate::transport::back_end::Poll;

impl Evd {
    /// True if a dequeue would find nothing, and then it counts as one. It takes no lock.
    #[inline(always)]
    pub fn is_surely_empty(&self) -> bool {
        self.is_surely_empty_on(&self.polled)
    }

    /// The same, compiled for one fabric. `queue` is what `polled` holds.
    #[inline(always)]
    pub fn is_surely_empty_on(&self, queue: &impl Poll) -> bool {
        if self.has_batch.load(Relaxed) || !queue.is_idle() {
            return false;
        }
        // A thread that moves a completion on raises the flag of its next place first.
        fence(Acquire);
        let is_empty = !self.has_batch.load(Acquire) && !self.eventful.load(Relaxed);
        if is_empty {
            self.counters.tally(Tally::NotFound);
        }
        is_empty
    }

    /// False if there is no event.
    #[inline(always)]
    pub fn dequeue(&self, sink: &mut impl Sink) -> Outcome<bool> {
        self.dequeue_on(&self.polled, sink)
    }

    /// The same, compiled for one fabric. `queue` is what `polled` holds.
    #[inline(always)]
    pub fn dequeue_on(&self, queue: &impl Poll, sink: &mut impl Sink) -> Outcome<bool> {
        let mut state = self.state.lock();
        if unlikely(self.eventful.load(Relaxed)) {
            if state.progress.is_some() {
                drop(state);
                return self.dequeue_with_groups(sink);
            }
            if self.take_queued(&mut state, sink)? {
                return Ok(true);
            }
        }
        let Some(is_found) = self.poll(queue, &mut state, sink) else {
            return Ok(self.poll_again(&mut state, sink));
        };
        state.unlock();
        Ok(is_found)
    }

    #[cold]
    #[inline(never)]
    fn dequeue_with_groups(&self, sink: &mut impl Sink) -> Outcome<bool> {
        if self.advance_groups() {
            sink.note_deferred();
        }
        let mut state = self.state.lock();
        Ok(self.take_queued(&mut state, sink)? || self.poll_again(&mut state, sink))
    }

    /// Whether there is an event. `None` if the oldest completion has made none, so that the next must tell.
    #[inline(always)]
    fn poll(&self, queue: &impl Poll, state: &mut State, sink: &mut impl Sink) -> Option<bool> {
        let polled = self.poll_then(
            queue,
            &mut state.batch,
            #[inline(always)]
            |completion| {
                if (state.work_queues).reap(completion, &self.ia, sink) {
                    self.counters.tally(Tally::PolledAndFound);
                    return Some(true);
                }
                self.counters.tally(Tally::Polled);
                None
            },
        );
        polled.unwrap_or_else(|| {
            self.counters.tally(match self.queue {
                Some(_) => Tally::PolledInVain,
                None => Tally::NotFound,
            });
            Some(false)
        })
    }

    #[cold]
    #[inline(never)]
    fn poll_again(&self, state: &mut State, sink: &mut impl Sink) -> bool {
        loop {
            if let Some(is_found) = self.poll(&self.polled, state, sink) {
                return is_found;
            }
        }
    }

    #[inline(never)]
    fn take_queued(&self, state: &mut State, sink: &mut impl Sink) -> Outcome<bool> {
        state.check_health()?;
        state.check_no_waiter()?;
        let event = state.pop().inspect(|_| self.counters.tally(Tally::Found));
        self.publish(state);
        Ok(event.map(|event| sink.take(event)).is_some())
    }
}
