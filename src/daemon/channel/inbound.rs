//! Proxy-in: each descriptor's data is read into the receive pool, delivered, and answered.
//!
//! The descriptors that are not yet settled form a pipeline. The first `delivering` are being
//! copied to the client, the first `admitted` have their space and their receive, and of these the
//! first `requested` have had their reads posted.

use std::collections::VecDeque;

use super::work::{Sequence, Work};
use super::{Activity, Failure, Resources};
use crate::daemon::counters::Counter;
use crate::daemon::line::{Copies, Queue};
use crate::daemon::staging::Share;
use crate::fabric::{Key, Operation, PostError, QueuePair, Request, Segment, SendFlags, Status};
use crate::link::Progress;
use crate::proxy::mix::Completed;
use crate::proxy::{Arrived, Block, Descriptor, Flags, Kind, Outbox, Receiver, Ring, parts};

pub struct Receive {
    pub id: u64,
    pub segments: [Segment; 4],
}

/// Why a descriptor cannot be delivered.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum Refusal {
    #[error("a write names memory that the client has not opened to it")]
    Target,
    #[error("a message is longer than the receive that was posted for it")]
    ReceiveTooShort,
    #[error("the memory of a receive is no longer registered")]
    ReceiveGone,
    #[error("a segment is longer than the receive pool; raise buffer_pool_mb")]
    Oversized,
    #[error("the copy into the client failed")]
    Copy,
}

#[derive(Default)]
pub struct Delivery {
    block: Option<Block>,
    /// How many of its sources have a read posted, and the number of the last.
    reads: usize,
    last_read: Option<u32>,
    copies: Copies,
    refusal: Option<Refusal>,
}

pub struct Inbound {
    channel: u32,
    queue: Option<Queue>,
    zone: u32,
    receiver: Receiver<Delivery>,
    share: Share,
    /// The first `claimed` belong to admitted descriptors, and of these the first `filling` to
    /// those that are being delivered.
    receives: VecDeque<Receive>,
    claimed: usize,
    filling: usize,
    admitted: usize,
    requested: usize,
    delivering: usize,
    reads: Sequence,
    /// The length so far of the write whose segments are being settled.
    written: u32,
    entries_in_flight: u32,
    /// Nothing more is admitted.
    closed: bool,
    /// Nothing more is copied to the client.
    cut_off: bool,
}

impl Inbound {
    pub fn new(channel: u32, queue: Option<Queue>, zone: u32, descriptors: Ring) -> Self {
        Self {
            channel,
            queue,
            zone,
            receiver: Receiver::new(descriptors),
            share: Share::new(channel),
            receives: VecDeque::new(),
            claimed: 0,
            filling: 0,
            admitted: 0,
            requested: 0,
            delivering: 0,
            reads: Sequence::default(),
            written: 0,
            entries_in_flight: 0,
            closed: false,
            cut_off: false,
        }
    }

    pub fn receiver(&mut self) -> &mut Receiver<Delivery> {
        &mut self.receiver
    }

    pub fn receives(&self) -> usize {
        self.receives.len()
    }

    pub fn take(&mut self, receive: Receive, with: &mut Resources) {
        with.backlog += 1;
        self.receives.push_back(receive);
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
        under_way == 0 && self.entries_in_flight == 0
    }

    pub fn on_entry_written(&mut self) {
        self.entries_in_flight -= 1;
    }

    pub fn on_read(&mut self, number: u32, with: &Resources) {
        for _ in 0..self.reads.complete(number) {
            with.counters.count(Counter::ReadDone);
        }
    }

    pub fn is_copying(&mut self, with: &mut Resources) -> bool {
        let mut states = self.receiver.states();
        states.any(|state| with.line.progress(&mut state.copies) == Progress::Pending)
    }

    /// Admits descriptors, and asks for the data of those that do not carry it.
    pub fn fetch(
        &mut self,
        queue_pair: &dyn QueuePair,
        with: &mut Resources,
    ) -> Result<(), Failure> {
        let most = with.config.mcm_rr_max_pending;
        while self.reads.in_flight() < most {
            // A read may go unsignalled only if another follows it at once.
            while self.admitted < self.requested + 2 && self.admit(with) {}
            if self.requested == self.admitted {
                break;
            }
            let followed = self.requested + 1 < self.admitted
                && self.reads.in_flight() + 1 < most
                && (self.receiver.pending(self.requested + 1))
                    .is_some_and(|next| Self::needs_read(next, with));
            match self.request(queue_pair, followed, with) {
                Ok(()) => self.requested += 1,
                Err(PostError::QueueFull) => break,
                Err(error) => return Err(Failure::Post(error)),
            }
        }
        Ok(())
    }

    /// Admits what needs no queue pair, once that has stopped.
    pub fn salvage(&mut self, with: &mut Resources) {
        while self.requested < self.admitted || self.admit(with) {
            match self.receiver.pending(self.requested) {
                Some(arrived) if !Self::needs_read(arrived, with) => self.requested += 1,
                _ => break,
            }
        }
    }

    fn carried<'a>(descriptor: &'a Descriptor, with: &Resources) -> Option<&'a [u8]> {
        (descriptor.inline_payload()).filter(|_| with.config.proxy_inline)
    }

    fn needs_read(arrived: &Arrived<Delivery>, with: &Resources) -> bool {
        arrived.state.block.is_some() && Self::carried(&arrived.descriptor, with).is_none()
    }

    /// A descriptor takes no space while it has no receive, so a slow client holds none.
    fn admit(&mut self, with: &mut Resources) -> bool {
        let Some(arrived) = self.receiver.pending(self.admitted) else {
            return false;
        };
        let needs_receive = arrived.descriptor.kind.consumes_receive();
        if self.closed || (needs_receive && self.claimed == self.receives.len()) {
            return false;
        }
        let length = arrived.descriptor.length();
        let carried = Self::carried(&arrived.descriptor, with);
        let staging = &mut with.receive_pool;
        if !staging.can_hold(length) {
            arrived.state.refusal = Some(Refusal::Oversized);
        } else if length > 0 {
            let Some(block) = staging.take(&mut self.share, length, &with.counters) else {
                return false;
            };
            if let Some(bytes) = carried {
                staging.pool.write(block.offset(), bytes);
            }
            arrived.state.block = Some(block);
        }
        if carried.is_some() || length == 0 {
            with.counters.count(Counter::ReadDone);
        }
        self.claimed += usize::from(needs_receive);
        self.admitted += 1;
        true
    }

    fn request(
        &mut self,
        queue_pair: &dyn QueuePair,
        followed: bool,
        with: &Resources,
    ) -> Result<(), PostError> {
        let arrived = self.receiver.pending(self.requested);
        let Some(arrived) = arrived.filter(|arrived| Self::needs_read(arrived, with)) else {
            return Ok(());
        };
        let (descriptor, state) = (&arrived.descriptor, &mut arrived.state);
        let mut offset = state.block.as_ref().map_or(0, Block::offset);
        for (index, source) in descriptor.filled_sources().enumerate() {
            if index == state.reads {
                let number = self.reads.upcoming();
                let quiet = followed
                    && source.length == descriptor.length()
                    && !number.is_multiple_of(with.read_signal_rate);
                let mut flags = SendFlags::empty();
                flags.set(SendFlags::SIGNALLED, !quiet);
                queue_pair.post_send(&Request {
                    id: Work::Read(number).id(self.channel),
                    operation: Operation::Read(source.start),
                    segments: &[with.receive_pool.pool.segment(offset, source.length)],
                    length: source.length,
                    flags,
                })?;
                with.counters.count(Counter::ReadPosted);
                self.reads.advance();
                state.reads += 1;
                state.last_read = Some(number);
            }
            offset += source.length as usize;
        }
        Ok(())
    }

    /// Starts the copies whose data is here, and settles those that have finished.
    pub fn deliver(&mut self, with: &mut Resources) -> Result<Activity, Refusal> {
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

    fn start_delivery(&mut self, with: &mut Resources) -> bool {
        let arrived = self.receiver.pending(self.delivering);
        let Some(Arrived {
            descriptor, state, ..
        }) = arrived.filter(|_| self.delivering < self.requested && !self.cut_off)
        else {
            return false;
        };
        if state
            .last_read
            .is_some_and(|read| !self.reads.is_done(read))
        {
            return false;
        }
        let length = descriptor.length();
        log::debug!(target: "data", "{}: queue pair {} gets {length} bytes", with.line, self.channel);
        let mut targets = [Segment::default(); 4];
        match descriptor.kind {
            Kind::Send => {
                targets = self.receives[self.filling].segments;
                let is_gone = |Segment { key, .. }| key != Key(0) && !with.regions.contains(key.0);
                if Segment::total(&targets) < length.into() {
                    state.refusal = Some(Refusal::ReceiveTooShort);
                } else if parts(&targets, 0, length).any(is_gone) {
                    state.refusal = Some(Refusal::ReceiveGone);
                }
            }
            _ if length == 0 => {}
            Kind::Write(target) | Kind::WriteWithImmediate(target, _) => {
                match with.regions.locate(target, length, self.zone) {
                    Some(offset) => (targets[0].address, targets[0].length) = (offset, length),
                    None => state.refusal = Some(Refusal::Target),
                }
            }
        }
        if let (None, Some(block)) = (state.refusal, &state.block) {
            let (mut offset, end) = (block.offset(), block.offset() + length as usize);
            // Consumers poll the tail of a write, but wait for the completion of a receive.
            let polled = descriptor.kind != Kind::Send && descriptor.flags.contains(Flags::LAST);
            for part in parts(&targets, 0, length) {
                let pool = &with.receive_pool.pool;
                let last = polled && offset + part.length as usize == end;
                (with.line).deliver(&mut state.copies, pool, offset, part, last);
                offset += part.length as usize;
            }
        }
        self.filling += usize::from(descriptor.kind.consumes_receive());
        self.delivering += 1;
        if state.refusal.is_some() {
            self.cut_off();
        }
        true
    }

    /// False while the first descriptor's copies are under way.
    fn settle(&mut self, with: &mut Resources) -> Result<bool, Refusal> {
        let arrived = self.receiver.pending(0).expect("a delivery is under way");
        let refusal = match with.line.progress(&mut arrived.state.copies) {
            Progress::Pending => return Ok(false),
            Progress::Done => arrived.state.refusal,
            Progress::Failed => Some(Refusal::Copy),
        };
        (with.receive_pool).give_back(&mut self.share, arrived.state.block.take());
        let Descriptor { kind, flags, .. } = arrived.descriptor;
        if kind == Kind::Send || flags.contains(Flags::FIRST) {
            self.written = 0;
        }
        self.written = self.written.saturating_add(arrived.descriptor.length());
        self.admitted -= 1;
        self.requested -= 1;
        self.delivering -= 1;

        let status = match refusal {
            None => Status::Success,
            Some(_) if kind != Kind::Send => Status::Flushed,
            Some(Refusal::ReceiveTooShort | Refusal::Oversized) => Status::LocalLength,
            Some(_) => Status::LocalProtection,
        };
        if kind.consumes_receive()
            && let Some(receive) = self.receives.pop_front()
        {
            self.claimed -= 1;
            self.filling -= 1;
            with.backlog -= 1;
            let completed = Completed::receive(receive.id, status, kind, self.written);
            with.line.complete(self.queue, completed);
        }
        let Some(refusal) = refusal else {
            self.receiver.settle(Status::Success);
            return Ok(true);
        };
        self.receiver.settle(Status::RemoteAccess);
        self.cut_off();
        (self.admitted, self.requested, self.delivering) = (0, 0, 0);
        Err(refusal)
    }

    pub fn answer(&mut self, queue_pair: &dyn QueuePair, outbox: &Outbox) -> Result<(), Failure> {
        let id = Work::Entry.id(self.channel);
        let answered = self.receiver.answer(|post| {
            outbox.post(queue_pair, id, post)?;
            self.entries_in_flight += 1;
            Ok(())
        });
        match answered {
            Ok(()) | Err(PostError::QueueFull) => Ok(()),
            Err(error) => Err(Failure::Post(error)),
        }
    }

    /// No copy may be under way.
    pub fn flush(&mut self, with: &mut Resources) {
        self.cut_off();
        (self.admitted, self.requested, self.delivering) = (0, 0, 0);
        for receive in self.receives.drain(..) {
            with.backlog -= 1;
            let completed = Completed::receive(receive.id, Status::Flushed, Kind::Send, 0);
            with.line.complete(self.queue, completed);
        }
    }

    /// Gives back all staging space. Neither the device nor the client may still use it.
    pub fn release(&mut self, with: &mut Resources) {
        for state in self.receiver.states() {
            (with.receive_pool).give_back(&mut self.share, state.block.take());
        }
    }
}
