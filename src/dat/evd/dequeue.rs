//! `dat_evd_dequeue`.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use sys::hint::unlikely;

use super::dispatcher::Evd;
use super::state::State;
use super::work_queues::Sink;
use crate::dat::counters::Tally;
use crate::dat::refusal::Outcome;
use crate::dat::sync::fence;

impl Evd {
    /// True if a dequeue would find nothing, and then it counts as one. It takes no lock.
    #[inline(always)]
    pub fn is_surely_empty(&self) -> bool {
        self.is_surely_empty_given(|| self.polled.as_ref().is_none_or(|polled| polled.is_quiet()))
    }

    /// The same, given the look at what it polls.
    #[inline(always)]
    pub fn is_surely_empty_given(&self, is_quiet: impl FnOnce() -> bool) -> bool {
        if self.has_batch.load(Relaxed) || !is_quiet() {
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
        match self.poll(&mut state, sink) {
            Some(true) => self.counters.tally(Tally::PolledAndFound),
            Some(false) => {
                self.counters.tally(Tally::Polled);
                return Ok(self.poll_again(&mut state, sink));
            }
            None => {
                self.tally_nothing();
                return Ok(false);
            }
        }
        Ok(true)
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

    /// Whether the oldest completion, if there is one, has made an event.
    #[inline(always)]
    fn poll(&self, state: &mut State, sink: &mut impl Sink) -> Option<bool> {
        self.poll_then(
            self.polled.as_ref()?,
            &mut state.batch,
            #[inline(always)]
            |completion| (state.work_queues).reap(completion, &self.ia, sink),
        )
    }

    #[inline(always)]
    fn tally_nothing(&self) {
        self.counters.tally(match self.queue {
            Some(_) => Tally::PolledInVain,
            None => Tally::NotFound,
        });
    }

    #[cold]
    #[inline(never)]
    fn poll_again(&self, state: &mut State, sink: &mut impl Sink) -> bool {
        while let Some(is_event) = self.poll(state, sink) {
            if is_event {
                self.counters.tally(Tally::PolledAndFound);
                return true;
            }
            self.counters.tally(Tally::Polled);
        }
        self.tally_nothing();
        false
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
