//! `dat_evd_dequeue`.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use sys::hint::{rarely, unlikely};

use super::dispatcher::Evd;
use super::state::State;
use super::work_queues::Sink;
use crate::dat::counters::Tally;
use crate::dat::refusal::Outcome;
use crate::dat::sync::fence;
use crate::transport::back_end::Completions;

impl Evd {
    #[inline(always)]
    pub fn is_proxied(&self) -> bool {
        matches!(self.polled, Some(Completions::Proxied(_)))
    }

    /// True if a dequeue would find nothing, and then it counts as one. It takes no lock.
    #[inline(always)]
    pub fn is_surely_empty(&self) -> bool {
        !self.has_batch.load(Relaxed)
            && self.polled.as_ref().is_none_or(|polled| polled.is_quiet())
            && {
                // A thread that moves a completion on raises the flag of its next place first.
                fence(Acquire);
                let is_empty = !self.has_batch.load(Acquire) && !self.eventful.load(Relaxed);
                if is_empty {
                    self.counters.tally(Tally::NotFound);
                }
                is_empty
            }
    }

    /// False if there is no event.
    #[inline(always)]
    pub fn dequeue(&self, sink: &mut impl Sink) -> Outcome<bool> {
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
        Ok(self
            .poll(&mut state, sink)
            .unwrap_or_else(|| self.poll_again(&mut state, sink)))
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

    /// `None` if a completion has made no event.
    #[inline(always)]
    fn poll(&self, state: &mut State, sink: &mut impl Sink) -> Option<bool> {
        let Some(polled) = &self.polled else {
            rarely();
            self.counters.tally(Tally::NotFound);
            return Some(false);
        };
        let reaped = self.poll_then(
            polled,
            &mut state.batch,
            #[inline(always)]
            |completion| {
                let is_event = (state.work_queues).reap(completion, &self.ia, sink);
                self.counters.tally(if is_event {
                    Tally::PolledAndFound
                } else {
                    Tally::Polled
                });
                is_event.then_some(true)
            },
        );
        reaped.unwrap_or_else(|| {
            self.counters.tally(if self.queue.is_some() {
                Tally::PolledInVain
            } else {
                Tally::NotFound
            });
            Some(false)
        })
    }

    #[cold]
    #[inline(never)]
    fn poll_again(&self, state: &mut State, sink: &mut impl Sink) -> bool {
        loop {
            if let Some(is_event) = self.poll(state, sink) {
                return is_event;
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
