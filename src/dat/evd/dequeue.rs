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

/// How far a dequeue gets by its first poll.
pub enum Begun<'a> {
    /// A transfer has succeeded, and its event has been passed on.
    Found,
    Empty,
    Unfinished(Unfinished<'a>),
}

/// A dequeue that has more to do, and still holds the lock.
pub struct Unfinished<'a>(BiasedGuard<'a, State>);

enum Polled {
    /// As in [`Begun`].
    Found,
    Empty,
    /// The completion has queued its event, or made none.
    Other,
}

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
            Begun::Found | Begun::Empty => Ok(found.map(Event::from)),
            Begun::Unfinished(rest) => self.finish_dequeue(rest),
        }
    }

    /// `queue` is what `polled` holds, and `take` gets the event if one is found.
    #[inline(always)]
    pub fn begin_dequeue(&self, queue: &impl Poll, take: impl FnOnce(Transfer)) -> Begun<'_> {
        let Some(mut state) = self.state.lock_by_bias() else {
            return Begun::Unfinished(Unfinished(self.state.lock()));
        };
        if unlikely(self.eventful.load(Relaxed)) {
            return Begun::Unfinished(Unfinished(state));
        }
        let begun = match self.poll(queue, &mut state, take) {
            Polled::Found => Begun::Found,
            Polled::Empty => Begun::Empty,
            Polled::Other => return Begun::Unfinished(Unfinished(state)),
        };
        state.unlock();
        begun
    }

    /// It may leave [`deferred`](crate::dat::deferred) work.
    #[inline(never)]
    pub fn finish_dequeue(&self, Unfinished(mut state): Unfinished<'_>) -> Outcome<Option<Event>> {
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
            match self.poll(&self.polled, &mut state, |it| found = Some(it)) {
                Polled::Found | Polled::Empty => break found.map(Event::from),
                Polled::Other => {}
            }
        };
        self.publish(&state);
        Ok(event)
    }

    #[inline(always)]
    fn poll(&self, queue: &impl Poll, state: &mut State, take: impl FnOnce(Transfer)) -> Polled {
        let polled = self.poll_then(
            queue,
            &mut state.batch,
            #[inline(always)]
            |completion| {
                let events = &mut state.events;
                if (state.work_queues).reap(completion, &self.ia, events, false, take) {
                    self.counters.tally(Tally::PolledAndFound);
                    return Polled::Found;
                }
                rarely();
                apart(|| self.counters.tally(Tally::Polled));
                Polled::Other
            },
        );
        polled.unwrap_or_else(|| {
            self.counters.tally(match self.queue {
                Some(_) => Tally::PolledInVain,
                None => Tally::NotFound,
            });
            Polled::Empty
        })
    }
}
