//! A consumer notification object: one latch that remembers one EVD.

use std::sync::Arc;

use super::deferred::defer;
use super::handle::{Handle, Kind, Object};
use super::ia::Ia;
use super::refusal::{Outcome, Refusal};
use super::sync::Mutex;
use super::waiting::{Changes, Deadline, Nap, Step};
use dat_abi::*;

/// A function to be called at the next trigger, with the EVD.
pub struct Agent {
    pub notify: Box<dyn FnOnce(Handle) + Send>,
    /// What a query reports.
    pub given: DAT_OS_WAIT_PROXY_AGENT,
}

pub struct Cno {
    pub handle: Handle,
    pub(super) ia: Arc<Ia>,
    state: Mutex<State>,
    pub(super) changes: Changes,
}

#[derive(Default)]
struct State {
    latch: Option<Handle>,
    agent: Option<Agent>,
    evds: usize,
    waiters: usize,
    /// How often the last EVD has left.
    desertions: u64,
    closed: bool,
}

impl Object for Cno {
    const KIND: Kind = Kind::Cno;

    fn close(&self) {
        self.change(|state| state.closed = true);
    }
}

impl Cno {
    pub fn create(ia: &Arc<Ia>, agent: Option<Agent>) -> Outcome<Handle> {
        let state = Mutex::new(State {
            agent,
            ..State::default()
        });
        let cno = ia.adopt(|handle| Self {
            handle,
            ia: ia.clone(),
            state,
            changes: Changes::default(),
        })?;
        Ok(cno.handle)
    }

    pub fn set_agent(&self, agent: Option<Agent>) {
        self.state.lock().agent = agent;
    }

    pub fn query(&self) -> DAT_CNO_PARAM {
        let given = self.state.lock().agent.as_ref().map(|it| it.given);
        DAT_CNO_PARAM {
            ia_handle: self.ia.public_handle(),
            proxy_type: given.map_or(DAT_PROXY_TYPE_NONE, |_| DAT_PROXY_TYPE_AGENT),
            proxy: dat_cno_proxy {
                agent: given.unwrap_or_default(),
            },
        }
    }

    pub fn free(&self) -> Outcome {
        let mut state = self.state.lock();
        if state.evds > 0 || state.waiters > 0 {
            let cause = "the CNO still has an EVD or a waiter";
            return Err(Refusal::state(DAT_INVALID_STATE_CNO_IN_USE, cause));
        }
        state.closed = true;
        drop(state);
        self.ia.release(self.handle)
    }

    fn change(&self, act: impl FnOnce(&mut State)) {
        let mut state = self.state.lock();
        act(&mut state);
        self.changes.note_change();
        let is_awaited = state.waiters > 0;
        drop(state);
        if is_awaited {
            self.changes.wake_all();
        }
    }
}

/// An EVD's tie to its CNO.
pub(super) struct Tie {
    pub cno: Arc<Cno>,
    evd: Handle,
}

impl Tie {
    pub fn new(cno: Arc<Cno>, evd: Handle) -> Outcome<Self> {
        let mut state = cno.state.lock();
        if state.closed {
            return Err(Cno::KIND.invalid());
        }
        state.evds += 1;
        drop(state);
        Ok(Self { cno, evd })
    }

    pub fn trigger(&self) {
        let evd = self.evd;
        self.cno.change(|state| {
            state.latch.get_or_insert(evd);
            if let Some(agent) = state.agent.take() {
                defer(move || (agent.notify)(evd));
            }
        });
    }
}

impl Drop for Tie {
    fn drop(&mut self) {
        self.cno.change(|state| {
            state.latch.take_if(|latched| *latched == self.evd);
            state.evds -= 1;
            state.desertions += u64::from(state.evds == 0);
        });
    }
}

/// One thread's `dat_cno_wait`. Dropping it ends the wait.
pub struct CnoWait {
    cno: Arc<Cno>,
    deadline: Deadline,
    desertions: u64,
}

impl CnoWait {
    pub fn begin(cno: Arc<Cno>, timeout: DAT_TIMEOUT) -> Self {
        let mut state = cno.state.lock();
        state.waiters += 1;
        let desertions = state.desertions;
        drop(state);
        Self {
            cno,
            deadline: Deadline::after(timeout),
            desertions,
        }
    }

    /// Ends with no EVD if the last one was freed.
    pub fn resume(&self) -> Outcome<Step<Option<Handle>>> {
        let mut state = self.cno.state.lock();
        if state.closed {
            Err(Refusal::silent(DAT_ABORT, DAT_NO_SUBTYPE))
        } else if state.latch.is_some() || state.desertions != self.desertions {
            Ok(Step::Done(state.latch.take()))
        } else if self.deadline.has_passed() {
            // Consumers know a CNO's timeout as this code.
            Err(Refusal::silent(DAT_QUEUE_EMPTY, DAT_NO_SUBTYPE).bare())
        } else {
            let (sleep, at_most) = (self.cno.changes.sleep(), self.deadline.left());
            Ok(Step::Nap(Nap { sleep, at_most }))
        }
    }
}

impl Drop for CnoWait {
    fn drop(&mut self) {
        self.cno.state.lock().waiters -= 1;
    }
}
