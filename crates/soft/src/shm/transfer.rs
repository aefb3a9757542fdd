//! One request on its way to a peer, and what its steps have in common.

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::time::Instant;

use fabric::{Access, Segment, Status};

use super::peer::Peer;
use super::remote::Remote;
use super::ring::{CreditNote, Entry};
use crate::local::grant::{DomainId, Grant};
use crate::local::published::{PublishedState, QueueRecord};
use crate::local::regions::Regions;
use crate::request::{CLOSED_PATIENCE, Sent, Stage, Step, Wait, Work};

/// A `FIRST_TRY` is part of the post itself.
pub struct Transfer<'a, const FIRST_TRY: bool = false> {
    /// Our port, and our queue pair.
    pub port: &'a u32,
    pub number: u32,
    pub regions: &'a Regions,
    pub remote: &'a mut Remote,
    pub peer: &'a mut Peer,
    /// That of the remote queue pair. The peer's tables move only in `meet_remote`, which finds it anew.
    pub record: NonNull<QueueRecord>,
    pub work: &'a mut Work,
    /// They have been checked, and for a read or an atomic also that they are writable.
    pub segments: &'a [Segment],
    /// How many requests in its send queue have yet to take a receive.
    pub messages_waiting: &'a u32,
}

impl<const FIRST_TRY: bool> Transfer<'_, FIRST_TRY> {
    /// Runs a long or rare part of a step. A first try leaves that to the second, which follows at once,
    /// so that a post is compiled without it.
    #[inline(always)]
    pub(super) fn after_first_try<T>(
        &mut self,
        part: impl FnOnce(&mut Self) -> Result<T, Wait>,
    ) -> Result<T, Wait> {
        if FIRST_TRY {
            sys::hint::rarely();
            Err(Wait::Nothing)
        } else {
            part(self)
        }
    }

    #[inline(always)]
    pub(super) fn record(&self) -> &QueueRecord {
        // SAFETY: the tables stay mapped while the peer is borrowed.
        unsafe { self.record.as_ref() }
    }

    #[inline(always)]
    pub fn remote_is(&self, state: PublishedState) -> bool {
        self.record().is(state, self.remote.number)
    }

    fn cover_queue(&mut self, number: u32) -> bool {
        let is_covered = self.peer.tables.cover_queue(number);
        self.record = self.peer.tables.queue(self.remote.number).into();
        is_covered
    }

    /// Reads the remote queue pair's record, once that is open and names ours.
    pub(super) fn meet_remote(&mut self) -> bool {
        if !self.cover_queue(self.remote.number) || !self.remote_is(PublishedState::Open) {
            return false;
        }
        let record = self.record();
        let (domain, shared_queue) = (
            DomainId(record.domain.load(Relaxed)),
            record.shared_queue.load(Relaxed),
        );
        let is_ours = record.remote_port.load(Relaxed) == *self.port
            && record.remote_number.load(Relaxed) == self.number
            && self.cover_queue(shared_queue);
        (self.remote.domain, self.remote.shared_queue) = (is_ours.then_some(domain), shared_queue);
        // The wait for it to open must not count against the wait after it closes.
        self.remote.closed_since.take_if(|_| is_ours);
        is_ours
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

    /// Call when the request's last entry has been sent.
    #[inline(always)]
    pub(super) fn await_confirmation(&mut self) -> Step {
        let end = self.remote.data_until.max(self.remote.messages_until);
        self.work.stage = Stage::Unconfirmed(self.remote.progress_at(end));
        Err(Wait::Peer)
    }

    /// Waits for the peer to act on a request that is all in the ring.
    #[inline(always)]
    pub(super) fn confirm(&mut self, sent: Sent) -> Step {
        self.consumed(sent.end)?;
        self.after_first_try(|it| it.verdict(sent).map_or_else(|| it.await_flush(), Ok))
    }

    fn verdict(&mut self, sent: Sent) -> Option<Status> {
        let is_consumed = self.consumed(sent.end).is_ok();
        let is_open = self.remote_is(PublishedState::Open);
        // A peer publishes its close before it refuses or discards an entry. Its counts are exact only then.
        if is_consumed && is_open {
            return Some(Status::Success);
        }
        let has_ended = self.peer.is_lost || !is_open;
        let (record, counts) = (self.record(), &self.record().counts);
        let stores_ahead = counts.stored.load(Acquire).wrapping_sub(sent.stores) as i32;
        let is_done = stores_ahead >= 0 && counts.delivered.load(Acquire) >= sent.messages;
        if has_ended && is_done && record.belongs_to(self.remote.number) {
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
            (PublishedState::Refused, Status::RemoteResponder),
            (PublishedState::Denied, Status::RemoteAccess),
        ];
        let (_, status) = reasons
            .into_iter()
            .find(|&(state, _)| self.remote_is(state))?;
        Some(status)
    }

    pub(super) fn await_flush(&mut self) -> Step {
        if let Some(refusal) = self.refusal() {
            return Ok(refusal);
        }
        match self
            .remote
            .closed_since
            .get_or_insert_with(Instant::now)
            .elapsed()
            < CLOSED_PATIENCE
        {
            true => Err(Wait::Time),
            false => Ok(Status::Transport),
        }
    }

    /// What the whole request needs of a remote key.
    #[inline(always)]
    pub(super) fn need(&self, address: u64, access: Access) -> Grant {
        Grant::of(
            self.remote.domain.unwrap_or(DomainId(0)),
            access,
            address,
            self.work.length,
        )
    }

    #[inline(always)]
    pub(super) fn room(&mut self, length: usize) -> Result<(), Wait> {
        self.peer
            .outbound
            .has_room(length)
            .then_some(())
            .ok_or(Wait::Peer)
    }

    #[inline(always)]
    pub(super) fn consumed(&mut self, position: u64) -> Result<(), Wait> {
        self.peer
            .outbound
            .has_consumed(position)
            .then_some(())
            .ok_or(Wait::Peer)
    }

    /// Returns the ring's position after the entry.
    #[inline(always)]
    pub(super) fn push(
        &mut self,
        entry: impl FnOnce(&Remote, CreditNote) -> Entry,
        offset: usize,
        length: usize,
    ) -> u64 {
        let (remote, note) = (&*self.remote, &self.peer.note);
        // SAFETY: the segments have been checked.
        unsafe { (self.peer.outbound).push(|| entry(remote, *note), self.segments, offset, length) }
    }
}
