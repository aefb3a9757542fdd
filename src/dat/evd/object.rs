//! The calls that make, change and free an EVD, and the events that do not come from transfers.

use std::sync::Arc;

use dat_abi::*;
use fabric::{CompletionQueue, Token};

use super::dispatcher::Evd;
use super::state::{Health, State};
use crate::dat::attributes::can_merge;
use crate::dat::cno::{Cno, Tie};
use crate::dat::counters::EvdCounters;
use crate::dat::event::Event;
use crate::dat::handle::{Handle, Object};
use crate::dat::ia::{AsyncError, AsyncEvd, Ia};
use crate::dat::refusal::{Outcome, Refusal, count, within};
use crate::dat::sync::{AtomicBool, BiasedMutex};
use crate::dat::usage::{Use, Users};
use crate::dat::waiting::Changes;
use crate::transport::back_end::Completions;

const COMPLETIONS: DAT_EVD_FLAGS = DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG;
const KNOWN_FLAGS: DAT_EVD_FLAGS =
    DAT_EVD_DEFAULT_FLAG | DAT_EVD_SOFTWARE_FLAG | DAT_IB_EVD_EXTENSION_FLAG;

impl Evd {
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
        if flags & !KNOWN_FLAGS != 0 || !can_merge(flags) {
            let cause = format!("the flags {flags:#x} cannot share an EVD");
            return Err(Refusal::argument(4, cause));
        }
        let token = ia.adapter.routes.new_token();
        let create_queue = || ia.adapter.transport.create_completion_queue(length, token);
        let queue = ((flags & COMPLETIONS != 0).then(create_queue).transpose())
            .map_err(Refusal::lacking(DAT_RESOURCE_TEVD))?;
        let evd = ia.adopt(|handle| Self::new(ia, handle, length, flags, token, queue))?;
        ia.adapter.routes.add(token, &evd);
        if let Err(refusal) = evd.set_cno(cno) {
            ia.release(evd.handle)?;
            return Err(refusal);
        }
        ia.count(DCNT_IA_EVD_CREATE);
        Ok(evd.handle)
    }

    pub(in crate::dat) fn for_async_errors(ia: &Arc<Ia>, handle: Handle, length: u32) -> Self {
        let no_token = Token::default();
        Self::new(ia, handle, length, DAT_EVD_ASYNC_FLAG, no_token, None)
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
        let mut state = State {
            length,
            ..State::default()
        };
        state.work_queues.completion_depth = length;
        let polled = queue.clone().or_else(|| ia.adapter.serving_queue.clone());
        Self {
            handle,
            counters: EvdCounters::default(),
            empty_code: class | DAT_QUEUE_EMPTY,
            ia: ia.clone(),
            polled: Completions::of(polled.clone().map(|it| it as _), polled),
            queue,
            flags,
            token,
            users: Users::default(),
            eventful: AtomicBool::new(false),
            has_batch: AtomicBool::new(false),
            changes: Changes::default(),
            state: BiasedMutex::new(state),
        }
    }

    pub(in crate::dat) fn is_async(&self) -> bool {
        self.flags == DAT_EVD_ASYNC_FLAG
    }

    /// Takes the EVD into use for one stream. `role` is the subtype of the refusal.
    pub(in crate::dat) fn use_for(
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
        let enabled = match state.disabled {
            true => DAT_EVD_STATE_DISABLED,
            false => DAT_EVD_STATE_ENABLED,
        };
        let waitable = match state.unwaitable {
            true => DAT_EVD_STATE_UNWAITABLE,
            false => DAT_EVD_STATE_WAITABLE,
        };
        DAT_EVD_PARAM {
            ia_handle: self.ia.public_handle(),
            evd_qlen: count(state.length),
            evd_state: enabled | waitable,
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
        let longest = self.ia.adapter.limits().completion_depth;
        let length = within(2, "the length", length, 1..=longest)?;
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
        self.ia.count(DCNT_IA_EVD_FREE);
        self.ia.release(self.handle)
    }

    /// Queues a connection's event. False if the EVD is full and the event is lost.
    pub(in crate::dat) fn offer(&self, event: Event) -> bool {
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

    pub(in crate::dat) fn report_overflow(&self) {
        let length = self.state.lock().length;
        log::warn!("an EVD of length {length} overflowed; make it longer, or empty it sooner");
        self.ia.count(DCNT_IA_ASYNC_CQ_ERROR);
        let (number, reason) = (DAT_ASYNC_ERROR_EVD_OVERFLOW, DAT_EVD_OVERFLOW_ERROR);
        self.ia.raise(number, self.handle.raw(), reason);
    }
}

impl AsyncEvd for Evd {
    fn handle(&self) -> Handle {
        self.handle
    }

    fn raise(&self, error: AsyncError) {
        let mut state = self.state.lock();
        let is_same =
            |event: &Event| matches!(event, Event::AsyncError(unread) if *unread == error);
        let is_repeat =
            error.number == DAT_ASYNC_ERROR_EVD_OVERFLOW && state.events.iter().any(is_same);
        if is_repeat || state.health != Health::Sound {
            return;
        }
        if state.is_full() {
            let length = state.length;
            log::warn!("the async EVD of length {length} overflowed, and is now dead");
            state.health = Health::Dead;
        } else {
            state.events.push_back(Event::AsyncError(error));
        }
        self.announce(state);
    }

    fn make_room_for(&self, errors: usize) {
        let mut state = self.state.lock();
        state.extra_room = state.extra_room.max(errors);
    }
}
