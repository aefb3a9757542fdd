//! `dat_evd_wait`: look, spin for a moment, then sleep.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::dispatcher::Evd;
use super::state::{Progress, State, Waiter};
use crate::dat::event::Event;
use crate::dat::refusal::{Outcome, Refusal, within};
use crate::dat::waiting::{Deadline, Nap, Step};
use dat_abi::*;

/// Long enough for a sleeping peer to wake and answer. Loom cannot follow a clock.
const SPIN: Duration = Duration::from_micros(if cfg!(loom) { 0 } else { 25 });
const TURNS_PER_CLOCK_READING: u32 = 32;

const UNWAITABLE: Refusal = Refusal::silent(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_UNWAITABLE);

pub struct Delivery {
    /// `None` after a timeout.
    pub event: Option<Event>,
    pub still_queued: usize,
}

/// One thread's wait. Dropping it ends the wait.
pub struct EvdWait {
    pub evd: Arc<Evd>,
    threshold: usize,
    deadline: Deadline,
    /// It is the EVD's waiter.
    is_seated: bool,
    is_armed: bool,
}

impl Evd {
    pub fn set_waitable(&self, waitable: bool) {
        let mut state = self.state.lock();
        state.unwaitable = !waitable;
        if let Some(waiter) = state.waiter.as_mut().filter(|_| !waitable) {
            waiter.is_evicted = true;
            self.announce(state);
        }
    }
}

impl EvdWait {
    pub fn begin(
        evd: Arc<Evd>,
        timeout: DAT_TIMEOUT,
        threshold: DAT_COUNT,
    ) -> Outcome<(Self, Step<Delivery>)> {
        let mut state = evd.state.lock();
        if timeout == 0 && state.progress.is_some() {
            drop(state);
            evd.advance_groups();
            state = evd.state.lock();
        }
        let threshold = within(3, "the threshold", threshold, 1..=state.length)? as usize;
        state.check_health()?;
        if state.unwaitable {
            return Err(UNWAITABLE);
        }
        state.check_no_waiter()?;
        evd.counters.bump(DCNT_EVD_WAIT);
        let announced = state.events.len();
        let mut delivery = evd.deliver(&mut state, threshold, timeout == 0);
        // What this look took from the completion queue came with no waiter, and `attend` will
        // not find it.
        if let (Some(tie), Some(delivery)) = (state.listening_cno(), &delivery)
            && delivery.still_queued > announced.saturating_sub(delivery.event.iter().len())
        {
            tie.trigger();
        }
        let is_seated = delivery.is_none();
        state.waiter = is_seated.then(Waiter::default);
        let progress = state.progress.as_ref().filter(|_| is_seated).cloned();
        let may_spin = is_seated && state.spinning.may_spin();
        let changes = evd.changes.count();
        evd.publish(&state);
        drop(state);

        let deadline = Deadline::after(if is_seated { timeout } else { DAT_TIMEOUT::MAX });
        let mut wait = Self {
            evd,
            threshold,
            deadline,
            is_seated,
            is_armed: false,
        };
        if let Some(progress) = progress {
            delivery = wait.drive(&*progress, changes)?;
        }
        if may_spin && delivery.is_none() {
            delivery = wait.spin(changes)?;
        }
        let step = match delivery {
            Some(delivery) => Step::Done(delivery),
            None => wait.prepare_to_sleep()?,
        };
        Ok((wait, step))
    }

    pub fn resume(&mut self) -> Outcome<Step<Delivery>> {
        self.disarm();
        self.evd.counters.bump(DCNT_EVD_WAIT_NOTIFY);
        match self.look(|state| state.seat().is_asleep = false)? {
            Some(delivery) => Ok(Step::Done(delivery)),
            None => self.prepare_to_sleep(),
        }
    }

    fn spin(&mut self, changes: u32) -> Outcome<Option<Delivery>> {
        let start = Instant::now();
        while start.elapsed() < SPIN {
            for _ in 0..TURNS_PER_CLOCK_READING {
                if self.evd.is_queue_quiet() && self.evd.changes.count() == changes {
                    std::hint::spin_loop();
                    continue;
                }
                // An event that came while this thread was preempted is no credit to spinning.
                let paid_off = start.elapsed() < SPIN;
                if let Some(delivery) = self.look(|_| ())? {
                    self.evd.state.lock().spinning.learn(paid_off);
                    return Ok(Some(delivery));
                }
            }
        }
        self.evd.state.lock().spinning.learn(false);
        Ok(None)
    }

    #[inline(never)]
    fn drive(&mut self, progress: &dyn Progress, mut changes: u32) -> Outcome<Option<Delivery>> {
        let mut found = Ok(None);
        progress.drive(&mut || {
            let before = std::mem::replace(&mut changes, self.evd.changes.count());
            if changes != before || !self.evd.is_queue_quiet() || self.deadline.has_passed() {
                found = self.look(|_| ());
            }
            !matches!(found, Ok(None))
        });
        found
    }

    /// Arms before the last look, so that whatever comes after that look ends the sleep.
    fn prepare_to_sleep(&mut self) -> Outcome<Step<Delivery>> {
        let armed = self.evd.queue.as_ref().map(|queue| queue.arm()).transpose();
        let armed = armed.map_err(Refusal::lacking(DAT_RESOURCE_TEVD))?;
        self.is_armed = armed.is_some();
        // Read early: a change since then only cuts the sleep short.
        let sleep = armed.unwrap_or_else(|| self.evd.changes.sleep());
        if let Some(delivery) = self.look(|state| state.seat().is_asleep = true)? {
            return Ok(Step::Done(delivery));
        }
        self.evd.counters.bump(DCNT_EVD_WAIT_BLOCKED);
        let at_most = self.deadline.left();
        Ok(Step::Nap(Nap { sleep, at_most }))
    }

    /// Does `first` under the same hold of the lock.
    fn look(&mut self, first: impl FnOnce(&mut State)) -> Outcome<Option<Delivery>> {
        let mut state = self.evd.state.lock();
        first(&mut state);
        state.check_health()?;
        if state.seat().is_evicted {
            return Err(UNWAITABLE);
        }
        let delivery = (self.evd).deliver(&mut state, self.threshold, self.deadline.has_passed());
        // An armed wait keeps its seat until it has disarmed, or it would disarm its successor.
        if delivery.is_some() && !self.is_armed {
            (state.waiter, self.is_seated) = (None, false);
            self.evd.publish(&state);
        }
        Ok(delivery)
    }

    fn disarm(&mut self) {
        if std::mem::take(&mut self.is_armed)
            && let Some(queue) = &self.evd.queue
        {
            queue.disarm();
        }
    }
}

impl Drop for EvdWait {
    fn drop(&mut self) {
        self.disarm();
        if self.is_seated {
            self.evd.change(|state| state.waiter = None);
        }
    }
}

impl State {
    fn seat(&mut self) -> &mut Waiter {
        self.waiter
            .as_mut()
            .expect("only the waiter leaves its seat")
    }
}

impl Evd {
    fn deliver(&self, state: &mut State, threshold: usize, is_late: bool) -> Option<Delivery> {
        self.pull(state, state.length as usize);
        let event = (state.events.len() >= threshold)
            .then(|| state.pop())
            .flatten();
        let still_queued = state.events.len();
        (event.is_some() || is_late).then_some(Delivery {
            event,
            still_queued,
        })
    }
}
