//! What an EVD's lock guards.

use std::collections::VecDeque;
use std::sync::Arc;

use dat_abi::*;

use super::work_queues::WorkQueues;
use crate::dat::cno::Tie;
use crate::dat::event::Event;
use crate::dat::refusal::{Outcome, Refusal};
use crate::transport::back_end::Batch;

const LONGEST_REST: u32 = 1024;

const DEAD: Refusal = Refusal::silent(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_ASYNC);
const HAS_WAITER: Refusal = Refusal::silent(DAT_INVALID_STATE, DAT_INVALID_STATE_EVD_WAITER);

#[derive(Default)]
pub(super) struct State {
    /// Completions may take it past `length`, since they are never dropped.
    pub events: VecDeque<Event>,
    /// Completions that a poll has brought. They come after `events`, and before the queue's.
    pub batch: Batch,
    pub length: u32,
    /// The async EVD's room for one error from each endpoint of a shared queue.
    pub extra_room: usize,
    pub health: Health,
    pub waiter: Option<Waiter>,
    pub spinning: Backoff,
    pub unwaitable: bool,
    pub disabled: bool,
    pub tie: Option<Tie>,
    pub work_queues: WorkQueues,
    /// The collective groups that report here, and what advances them.
    pub groups: usize,
    pub progress: Option<Arc<dyn Progress>>,
}

/// Work that leads to events, and that the consumer's thread does while it looks for them.
pub trait Progress: Send + Sync {
    /// Does what needs no waiting. True if anything has moved.
    fn advance(&self) -> bool;
    /// Goes on until `is_over`, or until it is better to sleep.
    fn drive(&self, is_over: &mut dyn FnMut() -> bool);
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Health {
    #[default]
    Sound,
    /// It has lost an event since it was last empty, and has said so.
    Overflowed,
    /// The async EVD has lost an error, and can no longer be trusted.
    Dead,
    Closed,
}

impl State {
    pub fn is_full(&self) -> bool {
        self.events.len() >= self.length as usize + self.extra_room
    }

    pub fn check_health(&self) -> Outcome {
        match self.health {
            Health::Sound | Health::Overflowed => Ok(()),
            Health::Dead => Err(DEAD),
            Health::Closed => Err(Refusal::silent(DAT_ABORT, DAT_NO_SUBTYPE)),
        }
    }

    pub fn check_no_waiter(&self) -> Outcome {
        match self.waiter {
            Some(_) => Err(HAS_WAITER),
            None => Ok(()),
        }
    }

    pub fn pop(&mut self) -> Option<Event> {
        let event = self.events.pop_front();
        if self.events.is_empty() && self.health == Health::Overflowed {
            self.health = Health::Sound;
        }
        event
    }

    pub fn listening_cno(&self) -> Option<&Tie> {
        self.tie.as_ref().filter(|_| !self.disabled)
    }
}

#[derive(Default)]
pub(super) struct Waiter {
    /// It needs a system call to wake.
    pub is_asleep: bool,
    /// The EVD was made unwaitable, however briefly.
    pub is_evicted: bool,
}

/// Spinning only delays a peer that needs this core, so each vain spin doubles the number of waits
/// that go without.
#[derive(Default)]
pub(super) struct Backoff {
    rest: u32,
    rested: u32,
}

impl Backoff {
    pub fn may_spin(&mut self) -> bool {
        self.rested += 1;
        self.rested > self.rest
    }

    pub fn learn(&mut self, paid_off: bool) {
        let rest = if paid_off {
            0
        } else {
            (self.rest * 2).clamp(1, LONGEST_REST)
        };
        *self = Self { rest, rested: 0 };
    }
}
