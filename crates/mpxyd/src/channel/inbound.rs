//! Proxy-in: each descriptor's data is read into the receive pool, delivered, and answered.
//!
//! The descriptors that are not yet settled form a pipeline. The first `delivering` are being
//! copied to the client, the first `admitted` have their space and their receive, and of these the
//! first `requested` have had their reads posted.
//!
//! A peer's read or atomic goes through the same pipeline, with a copy from the client. Its result
//! is then written to the peer, ahead of the entry.

use std::collections::VecDeque;

use super::receives::Receives;
use super::segments::SegmentLists;
use super::shared::{Activity, ClientResources};
use super::work::{SEQUENCE_MASK, Work};
use crate::client_link::{Copies, Queue, new_connection_number};
use crate::counters::Counter;
use crate::staging::{Place, Share};
use fabric::{Access, Operation, PostError, QueuePair, Request, Segment, SendFlags, Status};
use proxy::link::{CopyKind, Progress};
use proxy::mix::Completed;
use proxy::{
    Arrived, Descriptor, Flags, Kind, Outstanding, Receiver, Ring, RingMemory, Source, parts,
};

/// The result of a peer's read or atomic.
struct Returning {
    place: Place,
    to: Source,
}

/// Why a descriptor cannot be delivered.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Refusal {
    #[error("a request names memory that the client has not opened to it")]
    Target,
    #[error("a message is longer than the receive that was posted for it")]
    ReceiveTooShort,
    #[error("a segment is longer than the receive pool; raise buffer_pool_mb")]
    Oversized,
    #[error("the copy into the client failed; its memory may no longer be registered")]
    Copy,
    #[error("the client has died")]
    Death,
}

#[derive(Default)]
pub struct Delivery {
    place: Option<Place>,
    /// How many of its sources have a read posted, and the number of the last, or 0.
    reads: usize,
    last_read: u64,
    copies: Copies,
    refusal: Option<Refusal>,
}

#[derive(Default)]
pub struct Inbound {
    channel: u32,
    connection: u64,
    queue: Option<Queue>,
    domain: u32,
    pub receiver: Receiver<Delivery>,
    /// The states of the descriptors from a refusal on, whose reads and copies may be under way.
    abandoned: Vec<Delivery>,
    pub share: Share,
    shared_queue: Option<u32>,
    /// The queue pair that its completions name: its own with a shared queue, and else 0.
    taker: u32,
    waits_for_shared: bool,
    /// The first `claimed` are used up by admitted descriptors, and of these the first `filling` by
    /// those that are being delivered. The next of those has `filled` bytes of a continued send.
    receives: Receives,
    claimed: usize,
    filling: usize,
    filled: u32,
    /// The outcome of the first receive. It waits for the flush, when no copy is under way.
    failure: Option<Status>,
    /// The success of the first receive has been sent ahead of its copies.
    is_sent_ahead: bool,
    admitted: usize,
    requested: usize,
    delivering: usize,
    reads: Outstanding<()>,
    /// The length so far of the transfer whose segments are being settled.
    written: u32,
    /// The last segment that was settled was of a send that goes on.
    continues: bool,
    /// The first `results_posted` are being written to the peer.
    results: VecDeque<Returning>,
    results_posted: usize,
    entries_in_flight: u32,
    /// Nothing more is admitted.
    closed: bool,
    /// Nothing more is copied to the client.
    cut_off: bool,
}

impl Inbound {
    pub fn new(
        channel: u32,
        queue: Option<Queue>,
        domain: u32,
        shared_queue: Option<u32>,
        descriptors: Ring,
    ) -> Self {
        Self {
            channel,
            connection: new_connection_number(),
            shared_queue,
            taker: shared_queue.map_or(0, |_| channel),
            queue,
            domain,
            receiver: Receiver::new(descriptors),
            share: Share::new(channel),
            reads: Outstanding::starting_at(1),
            ..Self::default()
        }
    }

    /// Where the segments of the next receive go, unless it receives from a shared queue.
    pub fn lists(&mut self) -> Option<&mut SegmentLists> {
        self.shared_queue
            .is_none()
            .then_some(&mut self.receives.lists)
    }

    /// Takes a receive whose segments are in [`lists`](Self::lists).
    pub fn take(&mut self, id: u64, with: &mut ClientResources) {
        with.backlog += 1;
        self.receives.push(id);
    }

    /// Ends its wait for a receive of the shared queue.
    pub fn take_shared(&mut self, posted: &mut Receives) {
        self.waits_for_shared = false;
        if !self.closed {
            posted.pass(&mut self.receives);
        }
    }

    /// Whether there is a receive that no admitted descriptor has used up.
    fn find_receive(&mut self, with: &mut ClientResources) -> bool {
        if self.claimed == self.receives.len()
            && !self.waits_for_shared
            && let Some(queue) = self.shared_queue
        {
            with.shared_queues.wait(queue, self.channel);
            self.waits_for_shared = true;
        }
        self.claimed < self.receives.len()
    }

    /// Tells the sender that the client has died. False while a delivery is still to be settled.
    pub fn report_death(&mut self, peer_is_ours: bool) -> bool {
        let can_report = self.delivering == 0;
        if can_report {
            self.receiver.report_death(peer_is_ours);
            self.abandon();
        }
        can_report
    }

    /// The receiver is about to let go of all that is pending.
    fn abandon(&mut self) {
        self.cut_off();
        (self.admitted, self.requested, self.delivering) = (0, 0, 0);
        let staged = self.receiver.states().filter(|state| state.place.is_some());
        self.abandoned.extend(staged.map(std::mem::take));
    }

    pub fn close(&mut self) {
        self.closed = true;
    }

    pub fn cut_off(&mut self) {
        (self.closed, self.cut_off) = (true, true);
    }

    /// Whether the sender has been told of all that is or will be delivered.
    pub fn is_drained(&self) -> bool {
        let under_way = match self.cut_off {
            true => self.delivering,
            false => self.admitted,
        };
        under_way == 0 && self.results.is_empty() && self.entries_in_flight == 0
    }

    pub fn on_entry_written(&mut self) {
        self.entries_in_flight -= 1;
    }

    pub fn on_result_written(&mut self, with: &mut ClientResources) {
        self.results_posted -= 1;
        let place = self.results.pop_front().map(|result| result.place);
        with.receive_pool.give_back(&mut self.share, place);
    }

    pub fn on_read(&mut self, number: u64, with: &ClientResources) {
        let count = self.reads.covered_by(number, SEQUENCE_MASK);
        drop(self.reads.take(count));
        with.counters.add(Counter::ReadDone, count as u32);
    }

    pub fn is_copying(&mut self, with: &mut ClientResources) -> bool {
        let mut states = self.receiver.states().chain(&mut self.abandoned);
        states.any(|state| with.link.is_pending(&mut state.copies))
    }

    /// Admits descriptors, and asks for the data of those that do not carry it.
    pub fn fetch(
        &mut self,
        queue_pair: &dyn QueuePair,
        with: &mut ClientResources,
    ) -> Result<(), PostError> {
        let most = with.config.mcm_rr_max_pending as usize;
        while self.reads.len() < most {
            // A read may go unsignalled only if another follows it at once.
            while self.admitted < self.requested + 2 && self.admit(with) {}
            if self.requested == self.admitted {
                break;
            }
            let followed = self.requested + 1 < self.admitted
                && self.reads.len() + 1 < most
                && (self.receiver.pending(self.requested + 1))
                    .is_some_and(|next| Self::needs_read(next, with));
            self.request(queue_pair, followed, with)?;
            self.requested += 1;
        }
        Ok(())
    }

    /// Admits what needs no queue pair, once that has stopped.
    pub fn salvage(&mut self, with: &mut ClientResources) {
        while self.requested < self.admitted || self.admit(with) {
            match self.receiver.pending(self.requested) {
                Some(arrived) if !Self::needs_read(arrived, with) => self.requested += 1,
                _ => break,
            }
        }
    }

    fn carried<'a>(descriptor: &'a Descriptor, with: &ClientResources) -> Option<&'a [u8]> {
        (descriptor.inline_payload()).filter(|_| with.config.proxy_inline)
    }

    fn needs_read(arrived: &Arrived<Delivery>, with: &ClientResources) -> bool {
        arrived.state.place.is_some()
            && !arrived.descriptor.kind.has_result()
            && Self::carried(&arrived.descriptor, with).is_none()
    }

    /// A descriptor takes no space while it has no receive, so a slow client holds none.
    fn admit(&mut self, with: &mut ClientResources) -> bool {
        let next = self.receiver.pending(self.admitted);
        let needs_receive = next.is_some_and(|next| next.descriptor.kind.consumes_receive());
        if self.closed || (needs_receive && !self.find_receive(with)) {
            return false;
        }
        let Some(arrived) = self.receiver.pending(self.admitted) else {
            return false;
        };
        let length = arrived.descriptor.length();
        let carried = Self::carried(&arrived.descriptor, with);
        let staging = &mut with.receive_pool;
        if !staging.can_hold(length) {
            arrived.state.refusal = Some(Refusal::Oversized);
        } else if length > 0 {
            // What the pool can hold is never refused.
            let taken = staging.take(&mut self.share, length, (&with.config, &with.counters));
            let Ok(Some(place)) = taken else {
                return false;
            };
            if let Some(bytes) = carried {
                let (memory, offset) = staging.locate(&self.share, Some(&place));
                memory.write(offset, bytes);
            }
            arrived.state.place = Some(place);
        }
        if carried.is_some() || length == 0 {
            with.counters.count(Counter::ReadDone);
        }
        self.claimed += usize::from(arrived.descriptor.ends_receive());
        self.admitted += 1;
        true
    }

    fn request(
        &mut self,
        queue_pair: &dyn QueuePair,
        followed: bool,
        with: &ClientResources,
    ) -> Result<(), PostError> {
        let arrived = self.receiver.pending(self.requested);
        let Some(arrived) = arrived.filter(|arrived| Self::needs_read(arrived, with)) else {
            return Ok(());
        };
        let (descriptor, state) = (&arrived.descriptor, &mut arrived.state);
        let (memory, mut offset) = with.receive_pool.locate(&self.share, state.place.as_ref());
        for (index, source) in descriptor.filled_sources().enumerate() {
            if index == state.reads {
                let number = self.reads.upcoming();
                let quiet = followed
                    && source.length == descriptor.length()
                    && !number.is_multiple_of(with.read_signal_rate.into());
                let mut flags = SendFlags::empty();
                flags.set(SendFlags::SIGNALLED, !quiet);
                queue_pair.post_send(&Request {
                    id: Work::Read(number).id(self.channel),
                    operation: Operation::Read(source.start),
                    segments: &[memory.segment(offset, source.length)],
                    length: source.length,
                    flags,
                })?;
                with.counters.count(Counter::ReadPosted);
                self.reads.push(());
                state.reads += 1;
                state.last_read = number;
            }
            offset += source.length as usize;
        }
        Ok(())
    }

    /// Starts the copies whose data is here, and settles those that have finished.
    pub fn deliver(&mut self, with: &mut ClientResources) -> Result<Activity, Refusal> {
        let mut budget = with.config.mcm_wr_max;
        while budget > 0 && self.start_delivery(with) {
            budget -= 1;
        }
        let mut activity = Activity::Waiting;
        while self.delivering > 0 {
            if !self.settle(with)? {
                return Ok(Activity::Copying);
            }
            activity = Activity::Ready;
        }
        let more = self.receiver.pending(0).is_some();
        Ok(if more { activity } else { Activity::Waiting })
    }

    fn start_delivery(&mut self, with: &mut ClientResources) -> bool {
        let arrived = self.receiver.pending(self.delivering);
        let arrived = arrived.filter(|_| self.delivering < self.requested && !self.cut_off);
        let is_read = |it: &&mut Arrived<Delivery>| it.state.last_read < self.reads.oldest();
        let Some(arrived) = arrived.filter(is_read) else {
            return false;
        };
        let (descriptor, state) = (&arrived.descriptor, &mut arrived.state);
        let length = descriptor.length();
        log::debug!(target: "data", "{}: queue pair {} gets {length} bytes", with.link, self.channel);
        // Consumers poll the last word of a write, but wait for the completion of a receive.
        let ends_write = descriptor.kind.is_write() && descriptor.flags.contains(Flags::LAST);
        let (kind, right) = match descriptor.kind {
            Kind::Read(_) => (CopyKind::Read, Access::REMOTE_READ),
            Kind::Atomic(_, atomic) => (CopyKind::Atomic(atomic), Access::REMOTE_ATOMIC),
            _ if ends_write => (CopyKind::DeliverLast, Access::REMOTE_WRITE),
            _ => (CopyKind::Deliver, Access::REMOTE_WRITE),
        };
        let (mut received, mut named) = (None, None);
        match descriptor.kind.target() {
            None => {
                let list = self.receives[self.filling].list;
                if u64::from(list.length) < u64::from(self.filled) + u64::from(length) {
                    state.refusal = Some(Refusal::ReceiveTooShort);
                }
                received = Some(parts(self.receives.lists.get(list), self.filled, length));
                self.filled = self.filled.saturating_add(length);
            }
            Some(_) if length == 0 => {}
            Some(target) => match with.regions.locate(target, length, right, self.domain) {
                Some(address) => {
                    named = Some(Segment {
                        address,
                        length,
                        key: target.key,
                    })
                }
                None => state.refusal = Some(Refusal::Target),
            },
        }
        let targets = received.into_iter().flatten().chain(named);
        let targets = targets.filter(|_| state.refusal.is_none());
        let staged = with.receive_pool.locate(&self.share, state.place.as_ref());
        state.copies = with.link.copy(kind, self.connection, staged, targets);
        if descriptor.ends_receive() {
            (self.filling, self.filled) = (self.filling + 1, 0);
        }
        self.delivering += 1;
        if state.refusal.is_some() {
            self.cut_off();
        }
        true
    }

    /// False while the first descriptor's copies are under way.
    fn settle(&mut self, with: &mut ClientResources) -> Result<bool, Refusal> {
        let arrived = self.receiver.pending(0).expect("a delivery is under way");
        let Descriptor { kind, flags, .. } = arrived.descriptor;
        let ends_receive = arrived.descriptor.ends_receive();
        let is_first = (kind == Kind::Send && !self.continues) || flags.contains(Flags::FIRST);
        let before = if is_first { 0 } else { self.written };
        let written = before.saturating_add(arrived.descriptor.length());
        let refusal = match with.link.progress(&mut arrived.state.copies) {
            // Only a client that names its domain knows our additions to MIX.
            Progress::Pending if ends_receive && !self.is_sent_ahead && self.domain != 0 => {
                let mut success =
                    Completed::receive(self.receives[0].id, Status::Success, kind, written);
                success.queue_pair = self.taker;
                self.is_sent_ahead =
                    (with.link).complete_ahead(self.queue, success, &arrived.state.copies);
                return Ok(false);
            }
            Progress::Pending => return Ok(false),
            Progress::Done => arrived.state.refusal,
            Progress::Failed if with.link.has_died() => Some(Refusal::Death),
            Progress::Failed => Some(Refusal::Copy),
        };
        match arrived.state.place.take() {
            Some(place) if kind.has_result() && refusal.is_none() => {
                let to = arrived.descriptor.sources[0];
                self.results.push_back(Returning { place, to });
            }
            place => with.receive_pool.give_back(&mut self.share, place),
        }
        if let Some(refusal) = refusal {
            self.refuse(kind, refusal);
            return Err(refusal);
        }
        self.continues = kind == Kind::Send && !ends_receive;
        self.written = written;
        if !kind.has_result() {
            with.bytes_in += u64::from(written - before);
        }
        self.admitted -= 1;
        self.requested -= 1;
        self.delivering -= 1;
        if ends_receive {
            self.claimed -= 1;
            self.filling -= 1;
            self.complete(Status::Success, kind, self.written, with);
        }
        self.receiver.settle(Status::Success);
        Ok(true)
    }

    fn refuse(&mut self, kind: Kind, refusal: Refusal) {
        self.failure = (kind == Kind::Send).then_some(match refusal {
            Refusal::ReceiveTooShort | Refusal::Oversized => Status::LocalLength,
            _ => Status::LocalProtection,
        });
        self.receiver.settle(match refusal {
            Refusal::Death => Status::Transport,
            _ => Status::RemoteAccess,
        });
        self.abandon();
    }

    /// Completes the first receive.
    fn complete(&mut self, status: Status, kind: Kind, length: u32, with: &mut ClientResources) {
        if let Some(id) = self.receives.pop() {
            with.backlog -= 1;
            if !std::mem::take(&mut self.is_sent_ahead) || status != Status::Success {
                let mut outcome = Completed::receive(id, status, kind, length);
                outcome.queue_pair = self.taker;
                with.link.complete(self.queue, outcome);
            }
        }
    }

    /// Writes the results and the entries that are due.
    pub fn answer(
        &mut self,
        queue_pair: &dyn QueuePair,
        ring: &RingMemory,
        with: &ClientResources,
    ) -> Result<(), PostError> {
        while let Some(Returning { place, to }) = self.results.get(self.results_posted) {
            let (memory, offset) = with.receive_pool.locate(&self.share, Some(place));
            queue_pair.post_send(&Request {
                id: Work::Result.id(self.channel),
                operation: Operation::Write(to.start),
                segments: &[memory.segment(offset, to.length)],
                length: to.length,
                flags: SendFlags::SIGNALLED,
            })?;
            self.results_posted += 1;
        }
        // An entry says that the results before it have arrived.
        self.receiver.answer(|post| {
            ring.post(queue_pair, Work::Entry.id(self.channel), post)?;
            self.entries_in_flight += 1;
            Ok(())
        })
    }

    /// No copy may be under way.
    pub fn flush(&mut self, with: &mut ClientResources) {
        self.cut_off();
        (self.admitted, self.requested, self.delivering) = (0, 0, 0);
        if let Some(queue) = self.shared_queue {
            if self.failure.is_some() || self.is_sent_ahead {
                self.flush_receive(with);
            }
            // The client has heard nothing of the others, so they can serve another connection.
            with.shared_queues
                .leave(queue, self.channel, &mut self.receives);
        }
        while !self.receives.is_empty() {
            self.flush_receive(with);
        }
    }

    fn flush_receive(&mut self, with: &mut ClientResources) {
        let status = self.failure.take().unwrap_or(Status::Flushed);
        self.complete(status, Kind::Send, 0, with);
    }

    /// Gives back all staging space. Neither the device nor the client may still use it.
    pub fn release(&mut self, with: &mut ClientResources) {
        for state in self.receiver.states().chain(&mut self.abandoned) {
            (with.receive_pool).give_back(&mut self.share, state.place.take());
        }
        for Returning { place, .. } in self.results.drain(..) {
            with.receive_pool.give_back(&mut self.share, Some(place));
        }
        with.receive_pool.drop_overflow(&mut self.share);
    }
}
