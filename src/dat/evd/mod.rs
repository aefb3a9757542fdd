//! An event dispatcher: a queue of events of our own, in front of a completion queue.

mod glance;
mod lane;
mod reap;
mod wait;

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

pub use glance::Glance;
pub(super) use lane::{Attachment, SharedAttachment};
pub(super) use reap::{Owner, WorkId};
pub use wait::{Delivery, EvdWait};

use super::cno::{Cno, Tie};
use super::counters::EvdCounters;
use super::deferred;
use super::event::{Alarm, Event};
use super::handle::{Handle, Kind, Object, Typed};
use super::ia::Ia;
use super::refusal::{Outcome, Refusal, count, within};
use super::sync::{AtomicBool, BiasedGuard, BiasedMutex};
use super::usage::{Usable, Use, Users};
use super::waiting::Bell;
use crate::transport::express::AnyPoller;
use dat_abi::*;
use fabric::{CompletionQueue, Token};

const COMPLETIONS: DAT_EVD_FLAGS = DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG;
const KNOWN_FLAGS: DAT_EVD_FLAGS =
    DAT_EVD_DEFAULT_FLAG | DAT_EVD_SOFTWARE_FLAG | DAT_IB_EVD_EXTENSION_FLAG;

pub struct Evd {
    pub handle: Handle,
    pub counters: EvdCounters,
    /// What a dequeue returns when there is nothing.
    pub empty_code: DAT_RETURN,
    pub(super) ia: Arc<Ia>,
    pub(super) queue: Option<Arc<dyn CompletionQueue>>,
    /// What a dequeue polls: `queue`, or else the adapter's serving queue.
    polled: Option<Arc<dyn CompletionQueue>>,
    pub express: AnyPoller,
    flags: DAT_EVD_FLAGS,
    pub(super) token: Token,
    users: Users,
    /// A dequeue has more to look at than the completion queue. Written under the lock.
    eventful: AtomicBool,
    pub(super) bell: Bell,
    state: BiasedMutex<State>,
}

#[derive(Default)]
struct State {
    /// Completions may take it past `length`, since they are never dropped.
    events: VecDeque<Event>,
    length: u32,
    /// The async EVD's room for one alarm from each endpoint of a shared queue.
    extra_room: usize,
    health: Health,
    waiter: Option<wait::Waiter>,
    spinning: wait::Backoff,
    unwaitable: bool,
    disabled: bool,
    tie: Option<Tie>,
    lanes: lane::Lanes,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Health {
    #[default]
    Sound,
    /// It has lost an event since it was last empty, and has said so.
    Overflowed,
    /// The async EVD has lost an alarm, and can no longer be trusted.
    Dead,
    Closed,
}

impl State {
    fn is_full(&self) -> bool {
        self.events.len() >= self.length as usize + self.extra_room
    }

    fn check_health(&self) -> Outcome {
        match self.health {
            Health::Sound | Health::Overflowed => Ok(()),
            Health::Dead => Err(Refusal::silent(
                DAT_INVALID_STATE,
                DAT_INVALID_STATE_EVD_ASYNC,
            )),
            Health::Closed => Err(Refusal::silent(DAT_ABORT, DAT_NO_SUBTYPE)),
        }
    }

    fn check_no_waiter(&self) -> Outcome {
        match self.waiter {
            Some(_) => Err(Refusal::silent(
                DAT_INVALID_STATE,
                DAT_INVALID_STATE_EVD_WAITER,
            )),
            None => Ok(()),
        }
    }

    fn pop(&mut self) -> Option<Event> {
        let event = self.events.pop_front();
        if self.events.is_empty() && self.health == Health::Overflowed {
            self.health = Health::Sound;
        }
        event
    }

    fn listening_cno(&self) -> Option<&Tie> {
        self.tie.as_ref().filter(|_| !self.disabled)
    }
}

impl Object for Evd {
    fn close(&self) {
        self.ia.adapter.router.remove(self.token);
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

impl Typed for Evd {
    const KIND: Kind = Kind::Evd;
}

impl Usable for Evd {
    fn users(&self) -> &Users {
        &self.users
    }
}

impl Evd {
    /// Whether a consumer may ask for these streams on one EVD.
    pub(super) fn can_merge(flags: DAT_EVD_FLAGS) -> bool {
        let clash = DAT_EVD_DTO_FLAG | DAT_EVD_CONNECTION_FLAG;
        flags & DAT_EVD_ASYNC_FLAG == 0 && flags & clash != clash
    }

    pub fn create(
        ia: &Arc<Ia>,
        length: DAT_COUNT,
        cno: Option<Arc<Cno>>,
        flags: DAT_EVD_FLAGS,
    ) -> Outcome<Handle> {
        let length = within(2, "the length", length, 1..=u32::MAX)?;
        let longest = ia.adapter.limits().completion_depth;
        if length > longest {
            let cause = format!("the length {length} is above max_evd_qlen, {longest}");
            return Err(Refusal::exhausted(DAT_RESOURCE_TEVD, cause));
        }
        if flags & !KNOWN_FLAGS != 0 || !Self::can_merge(flags) {
            let cause = format!("the flags {flags:#x} cannot share an EVD");
            return Err(Refusal::argument(4, cause));
        }
        let token = ia.adapter.router.new_token();
        let create_queue = || ia.adapter.transport.create_completion_queue(length, token);
        let queue = ((flags & COMPLETIONS != 0).then(create_queue).transpose())
            .map_err(Refusal::lacking(DAT_RESOURCE_TEVD))?;
        let evd = ia.adopt(|handle| Self::new(ia, handle, length, flags, token, queue))?;
        ia.adapter.router.add(token, &evd);
        if let Err(refusal) = evd.set_cno(cno) {
            ia.release(evd.handle)?;
            return Err(refusal);
        }
        ia.counters.own.add(DCNT_IA_EVD_CREATE);
        Ok(evd.handle)
    }

    pub(super) fn for_alarms(ia: &Arc<Ia>, handle: Handle, length: u32) -> Self {
        Self::new(
            ia,
            handle,
            length,
            DAT_EVD_ASYNC_FLAG,
            Token::default(),
            None,
        )
    }

    fn new(
        ia: &Arc<Ia>,
        handle: Handle,
        length: u32,
        flags: DAT_EVD_FLAGS,
        token: Token,
        queue: Option<Arc<dyn CompletionQueue>>,
    ) -> Self {
        // Programs compare a DTO EVD's answer with the bare code.
        let class = if queue.is_some() { 0 } else { DAT_CLASS_ERROR };
        let lanes = lane::Lanes::new(length);
        let polled = queue.clone().or_else(|| ia.adapter.serving_queue.clone());
        Self {
            handle,
            counters: EvdCounters::default(),
            empty_code: class | DAT_QUEUE_EMPTY,
            ia: ia.clone(),
            express: AnyPoller::of(polled.clone()),
            polled,
            queue,
            flags,
            token,
            users: Users::default(),
            eventful: AtomicBool::new(false),
            bell: Bell::default(),
            state: BiasedMutex::new(State {
                length,
                lanes,
                ..State::default()
            }),
        }
    }

    pub(super) fn is_async(&self) -> bool {
        self.flags == DAT_EVD_ASYNC_FLAG
    }

    /// Takes the EVD into use for one stream. `role` is the subtype of the refusal.
    pub(super) fn use_for(
        self: Arc<Self>,
        ia: &Ia,
        stream: DAT_EVD_FLAGS,
        role: DAT_RETURN_SUBTYPE,
    ) -> Outcome<Use<Self>> {
        if self.ia.handle != ia.handle || self.flags & stream == 0 {
            let cause = format!("the EVD lacks the flag {stream:#x}, or belongs to another IA");
            return Err(Refusal::handle(role, cause));
        }
        Use::new(self)
    }

    pub fn query(&self) -> DAT_EVD_PARAM {
        let state = self.state.lock();
        let either = |condition, yes, no| if condition { yes } else { no };
        DAT_EVD_PARAM {
            ia_handle: self.ia.public_handle(),
            evd_qlen: count(state.length),
            evd_state: either(
                state.disabled,
                DAT_EVD_STATE_DISABLED,
                DAT_EVD_STATE_ENABLED,
            ) | either(
                state.unwaitable,
                DAT_EVD_STATE_UNWAITABLE,
                DAT_EVD_STATE_WAITABLE,
            ),
            cno_handle: Handle::raw_or_null(state.tie.as_ref().map(|tie| tie.cno.handle)),
            evd_flags: self.flags,
        }
    }

    pub fn set_cno(&self, cno: Option<Arc<Cno>>) -> Outcome {
        let tie = cno.map(|cno| {
            self.ia.must_be(&cno.ia, Cno::KIND)?;
            Tie::new(cno, self.handle)
        });
        self.state.lock().tie = tie.transpose()?;
        self.attend();
        Ok(())
    }

    pub fn set_enabled(&self, enabled: bool) {
        self.state.lock().disabled = !enabled;
        self.attend();
    }

    pub fn resize(&self, length: DAT_COUNT) -> Outcome {
        let length = within(
            2,
            "the length",
            length,
            1..=self.ia.adapter.limits().completion_depth,
        )?;
        self.change(|state| {
            state.check_no_waiter()?;
            self.pull_unasked(state, usize::MAX);
            let queued = state.events.len();
            if queued > length as usize {
                let cause = format!("{queued} events are queued, more than {length}");
                return Err(Refusal::state(DAT_NO_SUBTYPE, cause));
            }
            (self.deepen(state, length)).map_err(Refusal::lacking(DAT_RESOURCE_TEVD))?;
            state.length = length;
            Ok(())
        })
    }

    pub fn post_software_event(&self, pointer: usize) -> Outcome {
        if self.flags & DAT_EVD_SOFTWARE_FLAG == 0 {
            return Err(Refusal::argument(1, "the EVD lacks DAT_EVD_SOFTWARE_FLAG"));
        }
        self.change(|state| {
            if state.is_full() {
                return Err(Refusal::silent(DAT_QUEUE_FULL, DAT_NO_SUBTYPE));
            }
            state.events.push_back(Event::Software(pointer));
            Ok(())
        })
    }

    pub fn free(&self) -> Outcome {
        if !self.users.retire() {
            let cause = "an EP, a service point or an IA still uses the EVD";
            return Err(Refusal::state(DAT_INVALID_STATE_EVD_IN_USE, cause));
        }
        self.ia.counters.own.add(DCNT_IA_EVD_FREE);
        self.ia.release(self.handle)
    }

    /// Queues a connection's event. False if the EVD is full and the event is lost.
    pub(super) fn offer(&self, event: Event) -> bool {
        let (has_room, is_first_loss) = self.change(|state| {
            self.counters.bump(DCNT_EVD_CONN_CALLBACK);
            if !state.is_full() && state.health != Health::Closed {
                state.events.push_back(event);
                return (true, false);
            }
            let is_first_loss = state.health == Health::Sound;
            if is_first_loss {
                state.health = Health::Overflowed;
            }
            (false, is_first_loss)
        });
        if is_first_loss {
            self.report_overflow();
        }
        has_room
    }

    pub(super) fn report_overflow(&self) {
        let length = self.state.lock().length;
        log::warn!("an EVD of length {length} overflowed; make it longer, or empty it sooner");
        self.ia.counters.own.add(DCNT_IA_ASYNC_CQ_ERROR);
        let (number, reason) = (DAT_ASYNC_ERROR_EVD_OVERFLOW, DAT_EVD_OVERFLOW_ERROR);
        self.ia.raise(number, self.handle.raw(), reason);
    }

    /// Queues an alarm on the async EVD.
    pub(super) fn sound(&self, alarm: Alarm) {
        let mut state = self.state.lock();
        let is_same = |event: &Event| matches!(event, Event::Alarm(unread) if *unread == alarm);
        let is_repeat =
            alarm.number == DAT_ASYNC_ERROR_EVD_OVERFLOW && state.events.iter().any(is_same);
        if is_repeat || state.health != Health::Sound {
            return;
        }
        if state.is_full() {
            log::warn!(
                "the async EVD of length {} overflowed, and is now dead",
                state.length
            );
            state.health = Health::Dead;
        } else {
            state.events.push_back(Event::Alarm(alarm));
        }
        self.announce(state);
    }

    pub(super) fn make_room_for(&self, alarms: usize) {
        let mut state = self.state.lock();
        state.extra_room = state.extra_room.max(alarms);
    }

    /// Acts under the lock, and announces the events that this added.
    fn change<R>(&self, act: impl FnOnce(&mut State) -> R) -> R {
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

    fn publish(&self, state: &State) {
        let is_plain = state.events.is_empty() && state.waiter.is_none();
        (self.eventful).store(!is_plain || state.health != Health::Sound, Relaxed);
    }

    /// Tells the waiter, or else the CNO, that there is something new.
    fn announce(&self, mut state: BiasedGuard<'_, State>) {
        self.publish(&state);
        self.bell.note_change();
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
        if was_asleep && !deferred::hold_wake_up(self.handle) {
            self.wake();
        } else if is_filling {
            deferred::wake_held();
        }
    }

    pub(super) fn wake(&self) {
        match &self.queue {
            Some(queue) => queue.wake(),
            None => self.bell.wake_all(),
        }
    }
}
