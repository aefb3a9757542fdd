//! An EVD, how completions enter it, and who is told of its events.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use dat_abi::*;
use fabric::{Completion, CompletionQueue, Token};

use super::state::{Health, State};
use crate::dat::counters::EvdCounters;
use crate::dat::deferred;
use crate::dat::event::Event;
use crate::dat::handle::{Handle, Kind, Object};
use crate::dat::ia::Ia;
use crate::dat::sync::{AtomicBool, BiasedGuard, BiasedMutex, fence};
use crate::dat::usage::{Usable, Users};
use crate::dat::waiting::Changes;
use crate::transport::back_end::{Batch, Completions, Poll};

pub struct Evd {
    pub handle: Handle,
    pub counters: EvdCounters,
    /// What a dequeue returns when there is nothing.
    pub empty_code: DAT_RETURN,
    pub ia: Arc<Ia>,
    pub(in crate::dat) queue: Option<Arc<dyn CompletionQueue>>,
    /// What a dequeue polls: `queue`, or else the adapter's serving queue.
    pub polled: Completions,
    pub(super) flags: DAT_EVD_FLAGS,
    pub(in crate::dat) token: Token,
    pub(super) users: Users,
    /// A dequeue has more to look at than the completion queue. Written under the lock.
    pub(super) eventful: AtomicBool,
    /// The state's batch may hold something. Written under the lock.
    pub(super) has_batch: AtomicBool,
    pub(in crate::dat) changes: Changes,
    pub(super) state: BiasedMutex<State>,
}

impl Object for Evd {
    const KIND: Kind = Kind::Evd;

    fn close(&self) {
        self.ia.adapter.routes.remove(self.token);
        (self.ia.traffic.iter()).for_each(|it| it.lock().add_evd(&self.counters));
        let mut state = self.state.lock();
        state.health = Health::Closed;
        state.tie = None;
        let unread = std::mem::take(&mut state.events);
        self.announce(state);
        for event in unread {
            if let Event::Request(request) = event {
                request.abandon();
            }
        }
    }
}

impl Usable for Evd {
    fn users(&self) -> &Users {
        &self.users
    }
}

/// Call before the completion queue can look empty to a dequeue that takes no lock.
#[inline(always)]
fn publish_early(flag: &AtomicBool, value: bool) {
    flag.store(value, Release);
    fence(Release);
}

impl Evd {
    #[inline(always)]
    pub(in crate::dat) fn is_queue_quiet(&self) -> bool {
        self.queue.as_ref().is_none_or(|queue| queue.is_quiet())
    }

    /// Moves completions into our own queue until that holds `enough` events. Publish afterwards.
    pub(super) fn pull(&self, state: &mut State, enough: usize) {
        let poll = |batch: &mut Batch| self.poll_then(&self.polled, batch, |it| *it);
        while self.queue.is_some()
            && state.events.len() < enough
            && !(state.batch.is_empty() && self.polled.is_quiet())
            && self.pull_one(state, poll)
        {}
    }

    /// As `pull`, outside a consumer's dequeue or wait.
    pub(super) fn pull_unasked(&self, state: &mut State, enough: usize) {
        let Some(queue) = &self.queue else { return };
        let poll = |batch: &mut Batch| batch.pop().or_else(|| queue.poll_unasked());
        while state.events.len() < enough && self.pull_one(state, poll) {}
    }

    #[inline]
    fn pull_one(
        &self,
        state: &mut State,
        poll: impl FnOnce(&mut Batch) -> Option<Completion>,
    ) -> bool {
        publish_early(&self.eventful, true);
        poll(&mut state.batch)
            .map(|completion| self.absorb(state, completion))
            .is_some()
    }

    #[inline(always)]
    pub(super) fn poll_then<T>(
        &self,
        queue: &impl Poll,
        batch: &mut Batch,
        take: impl FnOnce(&Completion) -> T,
    ) -> Option<T> {
        queue.poll_then(batch, |has| publish_early(&self.has_batch, has), take)
    }

    #[inline(never)]
    pub(super) fn absorb(&self, state: &mut State, completion: Completion) {
        let (events, mut success) = (&mut state.events, None);
        (state.work_queues).reap(&completion, &self.ia, events, true, |it| success = Some(it));
        events.extend(success.map(Event::from));
    }

    /// Takes in all that the completion queue holds, and then `made`.
    pub(in crate::dat) fn complete(&self, made: impl IntoIterator<Item = Completion>) {
        self.change(|state| {
            self.pull_unasked(state, usize::MAX);
            for completion in made {
                self.absorb(state, completion);
            }
        });
    }

    /// Looks after the completion queue for those who do not poll it: a CNO and watermarks.
    pub(in crate::dat) fn attend(&self) {
        let Some(queue) = &self.queue else { return };
        let mut state = self.state.lock();
        (state.work_queues.marked).retain(|pool| {
            pool.upgrade()
                .is_some_and(|pool| pool.stock.lock().is_marked())
        });
        let enough = match (state.work_queues.marked.is_empty(), state.listening_cno()) {
            (false, _) => usize::MAX,
            (true, Some(_)) => state.length as usize,
            (true, None) => return,
        };
        self.counters.bump(DCNT_EVD_DTO_CALLBACK);
        queue.watch();
        let before = state.events.len();
        self.pull_unasked(&mut state, enough);
        if state.events.len() > before || state.is_full() {
            self.announce(state);
        } else {
            self.publish(&state);
        }
    }

    /// Acts under the lock, and announces the events that this added.
    pub(super) fn change<R>(&self, act: impl FnOnce(&mut State) -> R) -> R {
        let mut state = self.state.lock();
        let before = state.events.len();
        let result = act(&mut state);
        if state.events.len() > before {
            self.announce(state);
        } else {
            self.publish(&state);
        }
        result
    }

    pub(super) fn publish(&self, state: &State) {
        let is_plain =
            state.events.is_empty() && state.waiter.is_none() && state.progress.is_none();
        (self.eventful).store(!is_plain || state.health != Health::Sound, Relaxed);
    }

    /// Tells the waiter, or else the CNO, that there is something new.
    pub(super) fn announce(&self, mut state: BiasedGuard<'_, State>) {
        self.publish(&state);
        self.changes.note_change();
        let Some(waiter) = &mut state.waiter else {
            if let Some(tie) = state.listening_cno() {
                tie.trigger();
            }
            return;
        };
        let was_asleep = std::mem::take(&mut waiter.is_asleep);
        // A burst must not overflow a short EVD while its waiter is left to sleep.
        let is_filling = state.events.len() >= state.length as usize / 2;
        drop(state);
        let later = || self.handle.get::<Self>().map(|evd| move || evd.wake());
        if was_asleep && !deferred::hold_wake_up(later) {
            self.wake();
        } else if is_filling {
            deferred::wake_held();
        }
    }

    pub(super) fn wake(&self) {
        match &self.queue {
            Some(queue) => queue.wake(),
            None => self.changes.wake_all(),
        }
    }
}
