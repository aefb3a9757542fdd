//! What the carrier knows of one connected queue pair, and of the one at the other end.

use std::time::Instant;

use fabric::{RemoteAddress, Segment, Status};
use sys::slab::SideTable;

use super::frame::{Header, Kind, Note, State};
use crate::local::claims;
use crate::local::delivery::Violation;
use crate::local::published::QUEUE_NUMBER_BITS;
use crate::local::state::Local;
use crate::request::{CLOSED_PATIENCE, Step, Wait};

/// How many receives of a shared queue one sender may hold. They cannot be taken back.
const MOST_SHARED: u32 = 16;

/// By the number of their queue pair.
pub type Connections = SideTable<Connection, QUEUE_NUMBER_BITS>;

/// The counts wrap.
#[derive(Default)]
pub struct Connection {
    pub number: u32,
    pub link: u32,
    pub remote: u32,
    pub initiator: Initiator,
    pub target: Target,
    /// Its last note has been made.
    pub is_closed: bool,
    /// Whether it is on its peer's list of those that wait for room, and on those of notes.
    pub is_blocked: bool,
    pub is_listed: [bool; 2],
    /// Whether it is on the carrier's list of those that can go on.
    pub is_runnable: bool,
}

#[derive(Default)]
pub struct Initiator {
    pub remote_state: State,
    /// The sends and writes that have left whole, and those of them that were carried out.
    pub requests: u32,
    pub confirmed: u32,
    /// The messages that have begun to leave, and those that have a receive.
    pub messages: u32,
    pub credit: u32,
    /// `messages` when it last asked for credit.
    pub asked_at: Option<u32>,
    pub times_asked: u64,
    pub fetch: Option<Fetch>,
    pub fetch_segments: Vec<Segment>,
    closed_since: Option<Instant>,
}

/// The one read or atomic that may be outstanding.
#[derive(Clone, Copy)]
pub struct Fetch {
    pub length: usize,
    pub filled: usize,
    pub outcome: Option<Status>,
}

#[derive(Default)]
pub struct Target {
    pub done: u32,
    /// The messages that have begun to arrive, and those that have a receive.
    pub messages: u32,
    pub credit: u32,
    /// The credit that the sender knows of, and what it wants of a shared queue.
    pub told_credit: u32,
    pub wanted: u32,
    pub owes_note: bool,
    pub response: Option<Response>,
}

#[derive(Clone, Copy)]
pub enum Response {
    /// What is left of a read.
    Bytes(RemoteAddress, u32),
    Word(u64),
}

/// How far one wrapping count is ahead of another, or 0.
pub fn lead(count: u32, over: u32) -> u32 {
    (count.wrapping_sub(over) as i32).max(0) as u32
}

impl Connection {
    pub fn header(&self, kind: Kind) -> Header {
        Header {
            to: self.remote.into(),
            from: self.number.into(),
            ..Header::new(kind)
        }
    }

    /// Makes the note that it owes.
    pub fn note(&mut self, state: State) -> Note {
        let target = &mut self.target;
        (target.owes_note, target.told_credit) = (false, target.credit);
        Note {
            state,
            unused: [0; 3],
            to: self.remote.into(),
            from: self.number.into(),
            credit: target.credit.into(),
            done: target.done.into(),
        }
    }

    /// Brings the credit up to date. True if the sender should hear soon, since that more than doubles
    /// what it has left.
    pub fn renew_credit(&mut self, local: &mut Local) -> bool {
        let (target, number) = (&mut self.target, self.number);
        let Some(receiver) = local.receivers.hearing(self.link, number) else {
            return false;
        };
        let (record, delivered) = (local.tables.queue(number), receiver.delivered);
        if let Some(shared) = receiver.shared_queue.map(|it| local.tables.queue(it)) {
            // We claim for the sender as one on this host does for itself.
            let held = |target: &Target| target.credit.wrapping_sub(delivered as u32);
            while lead(target.wanted, target.credit) > 0
                && held(target) < MOST_SHARED
                && claims::declare_and_claim(
                    (record, number),
                    (shared, &mut 0),
                    delivered + u64::from(held(target)),
                )
            {
                target.credit = target.credit.wrapping_add(1);
            }
            // One turn at a time, so that a sender which is stopped in the line holds only one.
            if lead(target.wanted, target.credit) > 0
                && target.credit == target.messages
                && claims::want_turns(record, 1)
            {
                local.put_in_line(self.link, number);
            }
        } else {
            target.credit = receiver.receives.posted as u32;
        }
        lead(target.credit, target.told_credit) > lead(target.told_credit, target.messages)
    }
}

impl Initiator {
    pub fn hear(&mut self, note: &Note) -> Result<(), Violation> {
        let gain = note.done.get().wrapping_sub(self.confirmed);
        if gain > self.requests.wrapping_sub(self.confirmed) {
            return Err(Violation("word of a request that was never sent"));
        }
        if matches!(self.remote_state, State::Unknown | State::Open) {
            (self.remote_state, self.confirmed, self.credit) =
                (note.state, note.done.get(), note.credit.get());
        }
        Ok(())
    }

    /// Why the peer has closed, if that was for a request of ours.
    pub fn refusal(&self) -> Option<Status> {
        match self.remote_state {
            State::Refused => Some(Status::RemoteResponder),
            State::Denied => Some(Status::RemoteAccess),
            _ => None,
        }
    }

    /// The outcome of the `nth` send or write, if it has one.
    pub fn verdict(&self, nth: u32) -> Option<Status> {
        match lead(nth, self.confirmed) {
            0 => Some(Status::Success),
            _ => self.refusal(),
        }
    }

    /// What a request with no outcome waits for.
    pub fn await_peer(&mut self) -> Step {
        match self.remote_state {
            State::Unknown | State::Open => Err(Wait::Peer),
            _ if self.closed_since.get_or_insert_with(Instant::now).elapsed() < CLOSED_PATIENCE => {
                Err(Wait::Time)
            }
            _ => Ok(Status::Transport),
        }
    }
}
