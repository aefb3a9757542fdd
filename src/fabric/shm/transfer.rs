//! One step of one request on a reliable queue pair. A step never waits: it says what for.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use super::layout::Gate;
use super::link::Peer;
use super::offer::Outcome;
use super::pair::Far;
use super::receives::{self, PUSH_ABOVE};
use super::regions::{Grant, Regions, ZoneId};
use super::ring::{Entry, Kind, LONGEST_PAYLOAD};
use super::segments::{gather, scatter, with_pieces};
use crate::fabric::remote_memory::{CopyError, piece};
use crate::fabric::{Access, RemoteAddress, Segment, Status};

/// A send goes through the ring in parts of this size, so that both sides copy at once.
const PART: usize = 8 << 10;
/// Above this, one copy by the kernel beats two through the ring, even toward a polling peer.
const STREAM_UP_TO: u32 = 64 << 10;
/// The most that is copied under the engine's lock at a time.
const CHUNK: usize = 4 << 20;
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
    },
    /// Going straight to this address.
    Copying(RemoteAddress),
    /// In place, but for the entry that takes a receive.
    Copied,
    /// Offered in the slot at this position.
    Offered(u64),
    /// All in the ring.
    Unconfirmed,
}

#[derive(Clone, Copy)]
pub struct Work {
    pub id: u64,
    pub action: Action,
    pub length: u32,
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
    /// For the peer to take an offer.
    Offer,
    /// For the peer's atomic lock.
    Lock,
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

impl Transfer<'_> {
    #[inline]
    pub fn step(&mut self) -> Step {
        let access = match (self.work.stage, self.work.action) {
            (Stage::Unconfirmed, _) => return self.confirm(),
            (Stage::Offered(position), _) => return self.await_offer(position),
            (_, Action::Send | Action::Write(..) | Action::Complete(_)) => Access::empty(),
            _ => Access::LOCAL_WRITE,
        };
        if !self.regions.allow_local(self.zone, self.segments, access) {
            return Ok(Status::LocalProtection);
        }
        if !self.far_is_open() {
            return self.await_flush();
        }
        match self.work.action {
            Action::Send => self.send(),
            Action::Write(to, immediate) => self.write(to, immediate),
            Action::Read(from) => self.copy(from, Access::REMOTE_READ),
            Action::FetchAndAdd(at, add) => self.atomic(at, |old| Some(old.wrapping_add(add))),
            Action::CompareAndSwap(at, compare, swap) => {
                self.atomic(at, |old| (old == compare).then_some(swap))
            }
            Action::Complete(status) => Ok(status),
        }
    }

    /// The status of a request that is cut short: it may have succeeded unseen.
    pub fn abandon(&mut self) -> Option<Status> {
        match self.work.stage {
            Stage::Unconfirmed => self.verdict(),
            Stage::Offered(position) => {
                self.withdraw(position);
                (self.outcome(position) == Outcome::Done).then_some(Status::Success)
            }
            _ => self.refusal(),
        }
    }

    /// The status of a request that the peer has refused half-way.
    fn refusal(&self) -> Option<Status> {
        (self.work.done > 0 && self.gate_is(Gate::Refused)).then_some(Status::RemoteResponder)
    }

    #[inline]
    pub fn gate_is(&self, gate: Gate) -> bool {
        self.peer
            .tables
            .queue(self.far.number)
            .identity
            .gate
            .load(Acquire)
            == gate.of(self.far.number)
    }

    #[inline]
    fn far_is_open(&mut self) -> bool {
        self.gate_is(Gate::Open) && (self.far.zone.is_some() || self.meet_far())
    }

    #[cold]
    fn meet_far(&mut self) -> bool {
        let identity = &self.peer.tables.queue(self.far.number).identity;
        let ours = identity.peer_port.load(Relaxed) == self.port
            && identity.peer_number.load(Relaxed) == self.number;
        self.far.zone = ours.then(|| ZoneId(identity.zone.load(Relaxed)));
        self.far.shared_queue = identity.shared_queue.load(Relaxed);
        ours
    }

    #[cold]
    fn await_flush(&mut self) -> Step {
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

    fn need(&self, address: u64, length: u32, access: Access) -> Grant {
        let zone = self.far.zone.unwrap_or(ZoneId(0));
        Grant {
            zone,
            access,
            address,
            length: length.into(),
        }
    }

    #[inline]
    fn room(&mut self, length: usize) -> Result<(), Wait> {
        if self.peer.outbound.has_room(length) {
            Ok(())
        } else {
            Err(Wait::Ring)
        }
    }

    #[inline]
    fn consumed(&mut self, position: u64) -> Result<(), Wait> {
        if self.peer.outbound.has_consumed(position) {
            Ok(())
        } else {
            Err(Wait::Ring)
        }
    }

    fn entry(&self, kind: Kind, immediate: u32) -> Entry {
        Entry {
            kind,
            queue_pair: self.far.number,
            key: self.far.shared_queue,
            immediate,
            extent: self.work.length.into(),
        }
    }

    #[inline]
    fn push(&mut self, entry: &Entry, offset: usize, length: usize) {
        let segments = self.segments;
        // SAFETY: `step` has checked the segments, and the ring gives `length` bytes.
        self.peer.outbound.push(entry, length, |to| unsafe {
            gather(segments, offset, length, to)
        });
    }
}

/// Requests that take a receive.
impl Transfer<'_> {
    #[inline]
    fn credit(&mut self) -> Result<(), Wait> {
        if self.has_credit() {
            return Ok(());
        }
        self.peer
            .tables
            .queue(self.credit_source())
            .credit
            .starved
            .raise();
        if self.has_credit() {
            Ok(())
        } else {
            Err(Wait::Credit)
        }
    }

    fn credit_source(&self) -> u32 {
        if self.far.shared_queue == 0 {
            self.far.number
        } else {
            self.far.shared_queue
        }
    }

    #[inline]
    fn has_credit(&mut self) -> bool {
        if self.far.credit <= self.far.sent {
            let credit = &self.peer.tables.queue(self.credit_source()).credit;
            self.far.credit = match self.far.shared_queue {
                0 => credit.posted.load(Acquire),
                _ => self.far.sent + u64::from(receives::claim(credit)),
            };
            self.far.smallest = credit.smallest.load(Relaxed);
        }
        self.far.credit > self.far.sent
    }

    #[inline]
    fn send(&mut self) -> Step {
        let length = self.work.length as usize;
        if let Stage::Fresh = self.work.stage {
            self.room(length.min(PART))?;
            self.credit()?;
            self.work.stage = if self.work.length <= self.far.smallest.min(PUSH_ABOVE) {
                Stage::Streaming { fits: true }
            } else {
                self.plan_long_send()?
            };
        }
        let Stage::Streaming { fits } = self.work.stage else {
            return self.send_directly();
        };
        loop {
            let done = self.work.done as usize;
            let part = (length - done).min(PART);
            self.room(part)?;
            self.push(
                &self.entry(if done == 0 { Kind::Send } else { Kind::More }, 0),
                done,
                part,
            );
            self.peer.announce();
            self.work.done += part as u32;
            self.far.data_until = self.peer.outbound.produced();
            if done + part == length {
                return self.finish_message(fits);
            }
        }
    }

    fn plan_long_send(&mut self) -> Result<Stage, Wait> {
        let length = self.work.length;
        let limit = if self.peer.bell().is_polled() {
            STREAM_UP_TO
        } else {
            PUSH_ABOVE
        };
        let record = self.peer.tables.queue(self.far.number);
        let Some((capacity, first)) = receives::published(record, self.far.sent) else {
            if length > limit && self.far.shared_queue == 0 {
                // It is published when the receiver gets nearer to it.
                self.consumed(self.far.messages_until)?;
            }
            return Ok(Stage::Streaming {
                fits: length <= self.far.smallest,
            });
        };
        let need = self.need(first.address, length, Access::LOCAL_WRITE);
        let valid = || self.peer.tables.region(first.key).allows(first.key, &need);
        Ok(if length > limit && length <= first.length && valid() {
            Stage::Copying(RemoteAddress {
                address: first.address,
                key: first.key,
            })
        } else {
            Stage::Streaming {
                fits: length <= capacity,
            }
        })
    }

    fn send_directly(&mut self) -> Step {
        if let Stage::Copying(to) = self.work.stage {
            match self.copy(to, Access::LOCAL_WRITE)? {
                Status::Success => self.work.stage = Stage::Copied,
                Status::RemoteAccess => return Ok(Status::RemoteResponder),
                failure => return Ok(failure),
            }
        }
        self.take_receive(Kind::Pushed, 0)
    }

    fn take_receive(&mut self, kind: Kind, immediate: u32) -> Step {
        self.room(0)?;
        self.credit()?;
        self.push(&self.entry(kind, immediate), 0, 0);
        self.peer.announce();
        self.finish_message(true)
    }

    /// A receiver closes its gate and then drains the ring. So if the gate is still open after the
    /// announcement's fence, the message will be delivered.
    #[inline]
    fn finish_message(&mut self, fits: bool) -> Step {
        self.far.sent += 1;
        self.far.messages_until = self.peer.outbound.produced();
        if fits && self.gate_is(Gate::Open) {
            return Ok(Status::Success);
        }
        self.work.stage = Stage::Unconfirmed;
        self.confirm()
    }

    fn confirm(&mut self) -> Step {
        self.consumed(self.far.messages_until)?;
        self.verdict().map_or_else(|| self.await_flush(), Ok)
    }

    fn verdict(&self) -> Option<Status> {
        let record = self.peer.tables.queue(self.far.number);
        let delivered = record.credit.delivered.load(Acquire) >= self.far.sent;
        let same_pair = (record.identity.gate.load(Acquire) >> 32) as u32 == self.far.number;
        if delivered && same_pair {
            return Some(Status::Success);
        }
        self.gate_is(Gate::Refused)
            .then_some(Status::RemoteResponder)
    }
}

/// One-sided requests.
impl Transfer<'_> {
    fn write(&mut self, to: RemoteAddress, immediate: Option<u32>) -> Step {
        if let Stage::Fresh = self.work.stage {
            if self.can_offer(to, immediate) {
                return self.offer(to, immediate);
            }
            self.work.stage = Stage::Copying(to);
        }
        if let Stage::Copying(_) = self.work.stage {
            match self.copy(to, Access::REMOTE_WRITE)? {
                Status::Success => self.work.stage = Stage::Copied,
                failure => return Ok(failure),
            }
        }
        immediate.map_or(Ok(Status::Success), |value| {
            self.take_receive(Kind::Written, value)
        })
    }

    fn can_offer(&mut self, to: RemoteAddress, immediate: Option<u32>) -> bool {
        let length = self.work.length as usize;
        (1..=LONGEST_PAYLOAD).contains(&length)
            && self.peer.takes_offers()
            && self.peer.outbound.has_room(length)
            && self.peer.tables.region(to.key).allows(
                to.key,
                &self.need(to.address, self.work.length, Access::REMOTE_WRITE),
            )
            && (immediate.is_none() || self.has_credit())
    }

    fn offer(&mut self, to: RemoteAddress, immediate: Option<u32>) -> Step {
        let entry = Entry {
            kind: immediate.map_or(Kind::Write, |_| Kind::WriteWithImmediate),
            queue_pair: self.far.number,
            key: to.key.0,
            immediate: immediate.unwrap_or(0),
            extent: to.address,
        };
        self.work.stage = Stage::Offered(self.peer.outbound.produced());
        self.push(&entry, 0, self.work.length as usize);
        self.peer.announce_quietly();
        Err(Wait::Offer)
    }

    /// Only an offer that was taken can be left waiting until its slot is reused.
    fn outcome(&self, position: u64) -> Outcome {
        self.peer
            .outbound
            .offer(position)
            .map_or(Outcome::Done, |offer| offer.outcome())
    }

    pub fn withdraw(&mut self, position: u64) {
        if let Some(offer) = self.peer.outbound.offer(position) {
            offer.void();
        }
    }

    fn await_offer(&mut self, position: u64) -> Step {
        let Action::Write(to, immediate) = self.work.action else {
            unreachable!("only writes are offered");
        };
        match self.outcome(position) {
            Outcome::Open => Err(Wait::Offer),
            Outcome::Taken => Err(Wait::Ring),
            Outcome::Done => {
                self.peer.outbound.note_consumed(position + 1);
                self.peer.offer_taken();
                self.far.sent += u64::from(immediate.is_some());
                Ok(Status::Success)
            }
            Outcome::Void => {
                self.peer.offer_missed();
                self.work.stage = Stage::Copying(to);
                self.step()
            }
        }
    }

    /// Runs `copy` while the peer can neither free the region nor, for a send, flush the receive.
    fn guarded(
        &mut self,
        at: RemoteAddress,
        access: Access,
        copy: impl FnOnce(&Self) -> Step,
    ) -> Step {
        self.consumed(self.far.data_until)?;
        let fills_receive = access == Access::LOCAL_WRITE;
        let need = self.need(at.address, self.work.length, access);
        let queue_pair = if fills_receive { self.far.number } else { 0 };
        self.peer
            .outbound
            .ring()
            .hazard
            .around(at.key, queue_pair, || {
                let allowed = self.peer.tables.region(at.key).allows(at.key, &need);
                // After the key: a peer that closes and then frees has broken no rule.
                if !self.gate_is(Gate::Open) {
                    return Err(Wait::Time);
                }
                if allowed {
                    copy(self)
                } else {
                    Ok(Status::RemoteAccess)
                }
            })
    }

    /// Copies the next chunk. `access` is the right that it takes, and so tells the direction.
    fn copy(&mut self, at: RemoteAddress, access: Access) -> Step {
        let (length, done) = (self.work.length as usize, self.work.done as usize);
        if length == 0 {
            return Ok(Status::Success);
        }
        // The last chunk is never so short that the tail could straddle two.
        let last = length - done <= CHUNK + 8;
        let chunk = if last { length - done } else { CHUNK };
        let status = self.guarded(at, access, |transfer| {
            let (memory, remote) = (&transfer.peer.memory, at.address.wrapping_add(done as u64));
            // SAFETY: `step` has checked the segments, for a read also that they are writable.
            let copied = with_pieces(transfer.segments, done, chunk, |local| unsafe {
                match access {
                    Access::REMOTE_READ => memory.read(local, remote),
                    Access::REMOTE_WRITE if last => memory.write_tail_last(local, remote),
                    _ => memory.write(local, remote),
                }
            });
            Ok(status_of(copied))
        })?;
        self.work.done += chunk as u32;
        if last || status != Status::Success {
            Ok(status)
        } else {
            Err(Wait::Turn)
        }
    }

    fn atomic(&mut self, at: RemoteAddress, change: impl FnOnce(u64) -> Option<u64>) -> Step {
        if self.work.length != 8 {
            return Ok(Status::LocalLength);
        }
        if !at.address.is_multiple_of(8) {
            return Ok(Status::RemoteResponder);
        }
        self.guarded(at, Access::REMOTE_ATOMIC, |transfer| {
            let (lock, memory) = (
                &transfer.peer.tables.header().atomic_lock,
                &transfer.peer.memory,
            );
            let holder = transfer.peer.our_link as u32 + 1;
            lock.compare_exchange(0, holder, Acquire, Relaxed)
                .map_err(|_| Wait::Lock)?;
            let mut old = 0u64;
            // SAFETY: the piece is `old`.
            let mut result = unsafe { memory.read(&[piece(&raw mut old as u64, 8)], at.address) };
            if let (Ok(()), Some(new)) = (result, change(old)) {
                result = memory.write(&[piece(&raw const new as u64, 8)], at.address);
            }
            lock.store(0, Release);
            if result.is_ok() {
                // SAFETY: `step` has checked that the segments are writable.
                unsafe { scatter(transfer.segments, 0, 8, (&raw const old).cast()) };
            }
            Ok(status_of(result))
        })
    }
}

fn status_of(copied: Result<(), CopyError>) -> Status {
    match copied {
        Ok(()) => Status::Success,
        Err(CopyError::Gone) => Status::Transport,
        Err(CopyError::RemoteFault) => Status::RemoteAccess,
        Err(CopyError::LocalFault) => Status::LocalProtection,
    }
}
