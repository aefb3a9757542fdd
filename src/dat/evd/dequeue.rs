//! `dat_evd_dequeue`.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use sys::hint::{apart, rarely, unlikely};

use super::dispatcher::Evd;
use super::state::State;
use crate::dat::counters::Tally;
use crate::dat::event::{Event, Transfer};
use crate::dat::refusal::Outcome;
#[cfg(loom)]
use crate::dat::sync::Unlock;
use crate::dat::sync::{BiasedGuard, fence};
use crate::transport::back_end::Poll;

/// An EVD whose dequeue has more to do than to take one completion.
pub struct Locked<'a>(BiasedGuard<'a, State>);

impl Evd {
    /// True if a dequeue would find nothing, and then it counts as one. It takes no lock.
    #[inline(always)]
    pub fn is_surely_empty(&self) -> bool {
        self.is_surely_empty_on(&self.polled)
    }

    /// The same, compiled for one fabric. `queue` is what `polled` holds.
    #[inline(always)]
    pub fn is_surely_empty_on(&self, queue: &impl Poll) -> bool {
        if self.has_batch.load(Relaxed) || !queue.is_quiet() {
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

    #[inline(always)]
    pub fn dequeue(&self) -> Outcome<Option<Event>> {
        let mut found = None;
        match self.begin_dequeue(&self.polled, |transfer| found = Some(transfer)) {
            Ok(_) => Ok(found.map(Event::from)),
            Err(locked) => self.finish_dequeue(locked),
        }
    }

    /// True if `take` has got the event of a transfer that has succeeded, and false if there is no event.
    /// Anything else is left to `finish_dequeue`. `queue` is what `polled` holds.
    #[inline(always)]
    pub fn begin_dequeue(
        &self,
        queue: &impl Poll,
        take: impl FnOnce(Transfer),
    ) -> Result<bool, Locked<'_>> {
        let Some(mut state) = self.state.lock_by_bias() else {
            return Err(Locked(self.state.lock()));
        };
        if !unlikely(self.eventful.load(Relaxed))
            && let Some(is_found) = self.poll(queue, &mut state, take)
        {
            state.unlock();
            return Ok(is_found);
        }
        Err(Locked(state))
    }

    /// It may leave [`deferred`](crate::dat::deferred) work.
    #[inline(never)]
    pub fn finish_dequeue(&self, Locked(mut state): Locked<'_>) -> Outcome<Option<Event>> {
        if state.progress.is_some() {
            drop(state);
            self.advance_groups();
            state = self.state.lock();
        }
        state.check_health()?;
        state.check_no_waiter()?;
        let event = loop {
            if let Some(queued) = state.pop() {
                self.counters.tally(Tally::Found);
                break Some(queued);
            }
            let mut found = None;
            if (self.poll(&self.polled, &mut state, |it| found = Some(it))).is_some() {
                break found.map(Event::from);
            }
        };
        self.publish(&state);
        Ok(event)
    }

    /// Whether `take` has got an event. `None` if the oldest completion has queued its own, or made none.
    #[inline(always)]
    fn poll(
        &self,
        queue: &impl Poll,
        state: &mut State,
        take: impl FnOnce(Transfer),
    ) -> Option<bool> {
        let polled = self.poll_then(
            queue,
            &mut state.batch,
            #[inline(always)]
            |completion| {
                let events = &mut state.events;
                if (state.work_queues).reap(completion, &self.ia, events, false, take) {
                    self.counters.tally(Tally::PolledAndFound);
                    return Some(true);
                }
                rarely();
                apart(|| self.counters.tally(Tally::Polled));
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
}
