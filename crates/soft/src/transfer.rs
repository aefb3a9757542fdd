//! One step of one request on a reliable queue pair. A step never waits: it says what for.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::{Duration, Instant};

use super::engine::Port;
use super::layout::Gate;
use super::link::Peer;
use super::pair::{Far, Pair};
use super::regions::{Grant, Regions, ZoneId};
use super::ring::{Entry, Kind};
use fabric::{Access, RemoteAddress, Segment, Status};

/// A closed peer is about to say so, and then our requests are flushed. This is the wait for that.
const CLOSED_PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy)]
pub enum Action {
    Send,
    Write(RemoteAddress, Option<u32>),
    Read(RemoteAddress),
    FetchAndAdd(RemoteAddress, u64),
    CompareAndSwap(RemoteAddress, u64, u64),
    /// A bind takes effect when it is posted, and only completes in its turn.
    Complete(Status),
}

#[derive(Clone, Copy)]
pub enum Stage {
    Fresh,
    /// Going through the ring. Unless it is known to fit, the receiver's verdict is awaited.
    Streaming {
        fits: bool,
        part: u32,
    },
    /// Going straight to this address.
    Copying(RemoteAddress),
    /// In place, but for the entry that takes a receive.
    Copied,
    /// The peer copies its half, up to `done`, for the slot at `position`.
    Halved {
        at: RemoteAddress,
        position: u64,
        our_half: Status,
    },
    /// All in the ring.
    Unconfirmed(Sent),
    /// An atomic in the ring. Its answer must be read before another may follow.
    Fetching(Sent),
    /// It waits only for the requests before it.
    Finished(Status),
}

/// What its queue pair had sent when a request's last entry went into the ring.
#[derive(Clone, Copy)]
pub struct Sent {
    pub end: u64,
    pub messages: u64,
    pub stores: u32,
}

impl Action {
    pub fn takes_receive(self) -> bool {
        matches!(self, Self::Send | Self::Write(_, Some(_)))
    }
}

#[derive(Clone, Copy)]
pub struct Work {
    pub id: u64,
    pub action: Action,
    pub length: u32,
    /// The bytes of its message that other requests carry, ahead of it and behind it.
    pub before: u32,
    pub after: u32,
    pub signalled: bool,
    pub stage: Stage,
    pub done: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// For nothing: others should have a turn at the lock.
    Turn,
    /// For a receive. The peer gives notice.
    Credit,
    /// For the peer to consume ring entries.
    Ring,
    /// For the peer to copy its half.
    Half,
    /// For something of which there will be no notice.
    Time,
}

pub type Step = Result<Status, Wait>;

pub struct Transfer<'a> {
    pub port: u32,
    pub number: u32,
    pub zone: ZoneId,
    pub regions: &'a Regions,
    pub far: &'a mut Far,
    pub peer: &'a mut Peer,
    pub work: &'a mut Work,
    pub segments: &'a [Segment],
}

impl Pair {
    /// A request that is not in its queue.
    #[inline(always)]
    pub fn transfer<'a>(
        &'a mut self,
        (port, regions, peer): (&Port, &'a Regions, &'a mut Peer),
        work: &'a mut Work,
        segments: &'a [Segment],
    ) -> Transfer<'a> {
        Transfer {
            port: port.identity.number,
            number: self.number,
            zone: self.zone,
            regions,
            far: &mut self.far,
            peer,
            work,
            segments,
        }
    }
}

impl Transfer<'_> {
    #[inline]
    pub fn step(&mut self) -> Step {
        let access = match (self.work.stage, self.work.action) {
            (Stage::Unconfirmed(sent), _) => return self.confirm(sent),
            (Stage::Finished(status), _) => return Ok(status),
            (
                Stage::Halved {
                    at,
                    position,
                    our_half,
                },
                _,
            ) => return self.await_half(at, position, our_half),
            (_, Action::Send | Action::Write(..) | Action::Complete(_)) => Access::empty(),
            _ => Access::LOCAL_WRITE,
        };
        if !self.regions.allows_list(self.zone, self.segments, access) {
            return Ok(Status::LocalProtection);
        }
        if let Stage::Fetching(sent) = self.work.stage {
            return self.take_fetched(sent);
        }
        if !self.far_is_open() {
            return self.await_flush();
        }
        match self.work.action {
            Action::Send => self.send(),
            Action::Write(to, immediate) => self.write(to, immediate),
            Action::Read(from) => self.copy(from, Access::REMOTE_READ),
            Action::FetchAndAdd(at, add) => self.atomic(Kind::FetchAndAdd, at, [add, 0]),
            Action::CompareAndSwap(at, compare, swap) => {
                self.atomic(Kind::CompareAndSwap, at, [compare, swap])
            }
            Action::Complete(status) => Ok(status),
        }
    }

    /// The status of a request that is cut short: it may have succeeded unseen.
    pub fn abandon(&mut self) -> Option<Status> {
        match self.work.stage {
            Stage::Unconfirmed(sent) => self.verdict(sent),
            Stage::Fetching(sent) => self.verdict(sent).filter(|&it| it != Status::Success),
            Stage::Finished(status) => Some(status),
            _ => self.refusal(),
        }
    }

    /// Waits for the peer to act on a request that is all in the ring.
    #[inline(never)]
    pub fn confirm(&mut self, sent: Sent) -> Step {
        self.consumed(sent.end)?;
        // A peer closes its gate before it refuses or discards an entry.
        if self.gate_is(Gate::Open) {
            return Ok(Status::Success);
        }
        self.verdict(sent).map_or_else(|| self.await_flush(), Ok)
    }

    fn verdict(&mut self, sent: Sent) -> Option<Status> {
        // The count of stores runs ahead of them.
        let has_ended =
            self.peer.is_lost || !self.gate_is(Gate::Open) || self.consumed(sent.end).is_ok();
        let record = self.peer.tables.queue(self.far.number);
        let stores_ahead = (record.credit.stored.load(Acquire)).wrapping_sub(sent.stores) as i32;
        let is_done = stores_ahead >= 0 && record.credit.delivered.load(Acquire) >= sent.messages;
        let same_pair = (record.identity.gate.load(Acquire) >> 32) as u32 == self.far.number;
        if has_ended && is_done && same_pair {
            return Some(Status::Success);
        }
        self.reason_for_closing()
    }

    /// The status of a request that the peer has refused half-way.
    fn refusal(&self) -> Option<Status> {
        (self.reason_for_closing()).filter(|_| self.work.before + self.work.done > 0)
    }

    fn reason_for_closing(&self) -> Option<Status> {
        let reasons = [
            (Gate::Refused, Status::RemoteResponder),
            (Gate::Denied, Status::RemoteAccess),
        ];
        let (_, status) = reasons.into_iter().find(|&(gate, _)| self.gate_is(gate))?;
        Some(status)
    }

    #[inline]
    pub fn gate_is(&self, gate: Gate) -> bool {
        let record = self.peer.tables.queue(self.far.number);
        record.identity.gate_is(gate, self.far.number)
    }

    #[inline]
    fn far_is_open(&mut self) -> bool {
        (self.far.zone.is_some() || self.meet_far()) && self.gate_is(Gate::Open)
    }

    #[cold]
    fn meet_far(&mut self) -> bool {
        if !self.peer.tables.cover_queue(self.far.number) || !self.gate_is(Gate::Open) {
            return false;
        }
        let identity = &self.peer.tables.queue(self.far.number).identity;
        let zone = ZoneId(identity.zone.load(Relaxed));
        self.far.shared_queue = identity.shared_queue.load(Relaxed);
        let ours = identity.peer_port.load(Relaxed) == self.port
            && identity.peer_number.load(Relaxed) == self.number
            && self.peer.tables.cover_queue(self.far.shared_queue);
        self.far.zone = ours.then_some(zone);
        // The wait for it to open must not count against the wait after it closes.
        self.far.closed_since.take_if(|_| ours);
        ours
    }

    #[cold]
    pub fn await_flush(&mut self) -> Step {
        if let Some(refusal) = self.refusal() {
            return Ok(refusal);
        }
        let since = self.far.closed_since.get_or_insert_with(Instant::now);
        if since.elapsed() < CLOSED_PATIENCE {
            Err(Wait::Time)
        } else {
            Ok(Status::Transport)
        }
    }

    pub fn need(&self, address: u64, length: u32, access: Access) -> Grant {
        Grant::of(self.far.zone.unwrap_or(ZoneId(0)), access, address, length)
    }

    #[inline]
    pub fn room(&mut self, length: usize) -> Result<(), Wait> {
        if self.peer.outbound.has_room(length) {
            Ok(())
        } else {
            Err(Wait::Ring)
        }
    }

    #[inline]
    pub fn consumed(&mut self, position: u64) -> Result<(), Wait> {
        if self.peer.outbound.has_consumed(position) {
            Ok(())
        } else {
            Err(Wait::Ring)
        }
    }

    #[inline(always)]
    pub fn push(&mut self, entry: &Entry, offset: usize, length: usize) {
        // SAFETY: `step` has checked the segments.
        unsafe {
            self.peer
                .outbound
                .push(entry, self.segments, offset, length)
        };
    }
}
