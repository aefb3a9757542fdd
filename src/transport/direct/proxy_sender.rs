//! One endpoint's requests to a proxy-in: each becomes descriptors, and completes by an entry.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use crate::transport::seam::{EndpointConfig, Event, OwnCompletions};
use cm::{Message, Offer, Probe, ProxyRings};
use fabric::readable::ReadableDomain;
use fabric::{
    Access, Completion, PostError, QueuePair, RegisteredBuffer, RemoteAddress, Request, Segment,
    SendFlags, Status,
};
use proxy::{
    Block, Cut, Entry, INLINE_LIMIT, Immediate, ORIGINALS_LONGEST_SEND, Payload, ProtocolViolation,
    RESULT_BUFFER_BYTES, RingKind, RingMemory, Rings, Sender, SenderConfig, Space, Transfer, parts,
    segment_size,
};
use sys::error::{Error, ErrorKind};

/// Fewer descriptors than this are in flight. Every MCM endpoint reserves queue entries for them
/// before it knows its peer, so the number is small; it still covers 8 MiB of segments.
pub const SLOTS: u32 = 64;
/// A descriptor keeps its place in the send queue until a later signalled one is polled.
pub const SEND_DEPTH: u32 = 2 * SLOTS;
const SIGNAL_INTERVAL: u32 = SLOTS / 4;
const LEAST_STAGING: usize = 256 << 10;

struct Waiting {
    id: u64,
    transfer: Transfer,
    segments: Vec<Segment>,
    sent: u32,
    is_begun: bool,
}

impl Waiting {
    fn new(id: u64, transfer: Transfer, segments: Vec<Segment>) -> Self {
        Self {
            id,
            transfer,
            segments,
            sent: 0,
            is_begun: false,
        }
    }
}

struct InFlight {
    id: u64,
    last: bool,
    signalled: bool,
    room: Room,
}

/// What a segment holds of our own memory.
enum Room {
    None,
    Gathered(Block),
    /// With the consumer's memory that the result is for.
    Result(Block, Segment),
}

/// Memory of ours that proxy-in reaches in place of the consumer's.
struct Staging {
    buffer: RegisteredBuffer,
    space: Space,
}

impl Staging {
    fn new(domain: &ReadableDomain, size: usize, access: Access) -> Result<Self, Error> {
        Ok(Self {
            buffer: RegisteredBuffer::new(domain, size, access)?,
            space: Space::new(size),
        })
    }
}

/// Why the oldest waiting request is not being sent.
enum Halt {
    /// An entry will bring room.
    NoRoom,
    SendQueueFull,
    Failed(Status),
}

impl From<Error> for Halt {
    fn from(error: Error) -> Self {
        log::debug!("sending to a proxied peer: {error}");
        Self::Failed(match error.kind {
            ErrorKind::Invalid => Status::LocalProtection,
            _ => Status::LocalOperation,
        })
    }
}

pub struct ProxySender {
    // First, so that it stops before the memory goes.
    queue_pair: Arc<dyn QueuePair>,
    ring: Sender<InFlight>,
    memory: RingMemory,
    /// Where a send of several segments is gathered for the original, which takes only one.
    staging: Option<Staging>,
    /// Where proxy-in writes the results of reads and atomics.
    results: Option<Staging>,
    peer_takes_reads: bool,
    domain: Arc<ReadableDomain>,
    config: EndpointConfig,
    segment_size: u32,
    waiting: VecDeque<Waiting>,
    /// Segment lists to use again.
    spare: Vec<Vec<Segment>>,
    descriptors_sent: u32,
    /// Signalled requests that are wholly in flight.
    awaited: usize,
    completions: Vec<Completion>,
    handed_up: OwnCompletions,
    /// Whether the request queue holds completions of descriptors, which free the send queue.
    needs_drain: bool,
    /// What a flushed receive means: that the peer has gone, unless we flushed the queue pair.
    flushed_as: Status,
    ended: bool,
    failed: bool,
}

impl ProxySender {
    pub fn new(
        config: &EndpointConfig,
        queue_pair: Arc<dyn QueuePair>,
        offer: &mut Offer,
        peer: &Message,
    ) -> Result<Self, Error> {
        let domain: Arc<dyn Any + Send + Sync> = config.domain.clone();
        let domain: Arc<ReadableDomain> = domain.downcast().expect("only MCM has roles");
        let segment_size = segment_size(offer.segment_bits).ok_or_else(|| {
            let cause = format!("the peer's segment size is 2^{}", offer.segment_bits);
            Error::new(ErrorKind::Failed, cause)
        })?;
        let descriptors = Rings::decode(offer.rings.0).descriptors;
        let descriptors = descriptors.checked(RingKind::Descriptors)?;
        // The original daemon indexes our ring by the size of its own.
        let memory = RingMemory::of_sender(&*domain, descriptors.slots(), SLOTS)?;
        let entries = memory.ring();
        let rings = Rings {
            descriptors,
            entries,
        };
        offer.rings = ProxyRings(rings.encode());
        let sending = SenderConfig::host(SLOTS, peer.is_marked);
        Ok(Self {
            ring: Sender::new(descriptors, entries, sending)?,
            memory,
            staging: None,
            results: None,
            peer_takes_reads: peer.takes_reads(),
            domain,
            config: config.clone(),
            queue_pair,
            segment_size,
            waiting: VecDeque::new(),
            spare: Vec::new(),
            descriptors_sent: 0,
            awaited: 0,
            completions: Vec::new(),
            handed_up: OwnCompletions::default(),
            needs_drain: false,
            flushed_as: Status::Transport,
            ended: false,
            failed: false,
        })
    }

    /// Returns whether the worker must look at this connection, since no entry will make it.
    pub fn post(&mut self, request: &Request<'_>) -> Result<bool, PostError> {
        let transfer = Transfer::of(request)?;
        if transfer.kind.has_result() && !self.peer_takes_reads {
            return Err(PostError::Unsupported);
        } else if transfer.length > ORIGINALS_LONGEST_SEND && !self.ring.cuts(transfer.kind) {
            return Err(PostError::TooLong);
        } else if self.waiting.len() > self.config.request_depth as usize {
            return Err(PostError::QueueFull);
        } else if self.ended {
            self.complete(request.id, Status::Flushed);
            return Ok(true);
        }
        let mut segments = self.spare.pop().unwrap_or_default();
        request.segments.clone_into(&mut segments);
        (self.waiting).push_back(Waiting::new(request.id, transfer, segments));
        Ok(self.pump() || self.ended)
    }

    /// Sends what there is room for. Returns whether the send queue was full.
    pub fn pump(&mut self) -> bool {
        while let Some(mut request) = self.waiting.pop_front() {
            let Err(halt) = self.send_rest(&mut request) else {
                self.spare.push(request.segments);
                continue;
            };
            match halt {
                // The requests before a bad one still complete as they deserve. Silent ones ask for no
                // entry, so an empty write asks for them.
                Halt::Failed(_) if self.awaited == 0 && self.follows_others(&request) => {
                    self.waiting.push_front(request);
                    self.waiting.push_front(self.empty_write());
                    continue;
                }
                Halt::Failed(status) if self.awaited == 0 => {
                    self.queue_pair.flush();
                    self.flush_in_flight();
                    self.complete(request.id, status);
                    self.fail(Status::Flushed);
                }
                _ => self.waiting.push_front(request),
            }
            let stalled = matches!(halt, Halt::SendQueueFull);
            self.needs_drain |= stalled;
            return stalled;
        }
        false
    }

    /// Whether an empty write can go between those that are in flight and this one.
    fn follows_others(&self, request: &Waiting) -> bool {
        !self.ring.is_idle() && !request.is_begun && request.id != self.config.internal_id
    }

    fn empty_write(&self) -> Waiting {
        let request = Probe::request(self.config.internal_id);
        let transfer = Transfer::of(&request).expect("it is no datagram");
        Waiting::new(request.id, transfer, Vec::new())
    }

    fn send_rest(&mut self, request: &mut Waiting) -> Result<(), Halt> {
        let is_fenced = request.transfer.flags.contains(SendFlags::FENCE) && !request.is_begun;
        if is_fenced && self.results.as_ref().is_some_and(|it| it.space.used() > 0) {
            return Err(Halt::NoRoom);
        }
        loop {
            if self.ring.room() == 0 {
                return Err(Halt::NoRoom);
            }
            let cut = self.next_cut(request);
            // Nothing leaves of a request with a bad key.
            if !request.is_begun && !cut.last {
                parts(&request.segments, 0, request.transfer.length)
                    .try_for_each(|part| self.domain.check(part))?;
            }
            self.send_cut(request, &cut)?;
            request.sent += if cut.is_trial { 0 } else { cut.length };
            request.is_begun = true;
            if cut.last {
                return Ok(());
            }
        }
    }

    fn next_cut(&self, request: &Waiting) -> Cut {
        let Waiting { transfer, sent, .. } = *request;
        let next = parts(&request.segments, sent, self.segment_size).next();
        let longest = next.map_or(0, |part| part.length);
        if transfer.kind.has_result() {
            return transfer.cut_for_result(sent, longest, request.is_begun);
        }
        // One descriptor carries a short request, whatever its segments.
        let is_cut = self.ring.cuts(transfer.kind) && !self.ring.inlines(transfer.length);
        transfer.cut_keeping_last_word(sent, if is_cut { longest } else { u32::MAX })
    }

    fn send_cut(&mut self, request: &Waiting, cut: &Cut) -> Result<(), Halt> {
        let parts = || parts(&request.segments, cut.offset, cut.length);
        let (mut inline, mut payload) = ([0; INLINE_LIMIT], Payload::default());
        let mut room = Room::None;
        match parts().next() {
            None => {}
            Some(mut to) if cut.kind.has_result() => {
                to.length = if cut.is_trial { 0 } else { to.length };
                (room, payload.source) = self.room_for_result(cut.length, to)?;
            }
            Some(_) if self.ring.inlines(cut.length) => {
                let mut length = 0;
                for part in parts() {
                    self.domain.read(part, &mut inline[length..])?;
                    length += part.length as usize;
                }
                payload.bytes = Some(&inline[..length]);
                payload.source = self.memory.inline_source(self.ring.next_slot());
            }
            Some(first) => {
                if first.length == cut.length
                    && let Some(source) = self.domain.expose(first)?
                {
                    payload.source = source;
                } else {
                    (room, payload.source) = self.gather(parts(), cut.length)?;
                    payload.urgent = true;
                }
            }
        }

        let signalled = cut.flags.contains(SendFlags::SIGNALLED);
        let tag = InFlight {
            id: request.id,
            last: cut.last,
            signalled,
            room,
        };
        let reaps = (self.descriptors_sent + 1).is_multiple_of(SIGNAL_INTERVAL);
        let posted = self.ring.send(cut, payload, tag, |mut post| {
            post.signalled = reaps;
            self.memory
                .post(&*self.queue_pair, self.config.internal_id, post)
        });
        if let Err((error, tag)) = posted {
            self.give_back(tag.room);
            return Err(match error {
                PostError::QueueFull => Halt::SendQueueFull,
                _ => Halt::Failed(Status::LocalOperation),
            });
        }
        self.descriptors_sent = (self.descriptors_sent + 1) % SIGNAL_INTERVAL;
        self.needs_drain |= reaps;
        self.awaited += usize::from(signalled);
        Ok(())
    }

    fn room_for_result(&mut self, length: u32, to: Segment) -> Result<(Room, RemoteAddress), Halt> {
        let results = match &mut self.results {
            Some(results) => results,
            none => {
                let access = Access::LOCAL_WRITE | Access::REMOTE_WRITE;
                none.insert(Staging::new(&self.domain, RESULT_BUFFER_BYTES, access)?)
            }
        };
        let block = results.space.take(length).ok_or(Halt::NoRoom)?;
        let target = results.buffer.remote(block.offset());
        Ok((Room::Result(block, to), target))
    }

    fn give_back(&mut self, room: Room) {
        match (room, &mut self.staging, &mut self.results) {
            (Room::Gathered(block), Some(it), _) | (Room::Result(block, _), _, Some(it)) => {
                it.space.give_back(block);
            }
            _ => {}
        }
    }

    fn gather(
        &mut self,
        parts: impl Iterator<Item = Segment>,
        length: u32,
    ) -> Result<(Room, RemoteAddress), Halt> {
        let staging = match &mut self.staging {
            Some(it) if it.space.longest() >= length as usize || it.space.used() > 0 => it,
            outgrown => {
                let size = (length as usize).next_power_of_two().max(LEAST_STAGING);
                outgrown.insert(Staging::new(&self.domain, size, Access::REMOTE_READ)?)
            }
        };
        let block = staging.space.take(length).ok_or(Halt::NoRoom)?;
        let mut offset = block.offset();
        for part in parts {
            if let Err(error) = self.domain.stage(part, &staging.buffer, offset) {
                staging.space.give_back(block);
                return Err(error.into());
            }
            offset += part.length as usize;
        }
        let source = staging.buffer.remote(block.offset());
        Ok((Room::Gathered(block), source))
    }

    /// Takes a completed receive of the send queue pair.
    pub fn take_entry(&mut self, arrival: &Completion) {
        if self.ended {
            return;
        } else if arrival.status != Status::Success {
            return self.fail(self.flushed_as);
        }
        // It fails only where the queue pair has, which the other receives will show.
        let _ = self.queue_pair.post_receive(arrival.id, &[]);
        if let Err(violation) = self.read_entry(arrival.immediate) {
            log::error!("breaking a connection: {violation}");
            return self.fail(Status::Flushed);
        }
        while let Some((segment, mut status)) = self.ring.finished() {
            if let (Room::Result(block, to), Some(results)) = (&segment.room, &self.results)
                && status == Status::Success
                && (self.domain.fill(*to, &results.buffer, block.offset())).is_err()
            {
                status = Status::LocalProtection;
            }
            self.give_back(segment.room);
            self.awaited -= usize::from(segment.signalled);
            match status {
                Status::Success if segment.signalled => self.complete(segment.id, status),
                Status::Success => {}
                // No segment of its request is left to take the blame when the rest is flushed.
                _ if segment.last => {
                    self.complete(segment.id, status);
                    return self.fail(Status::Flushed);
                }
                _ => return self.fail(status),
            }
        }
        if self.ring.peer_has_died() {
            self.fail(Status::Transport);
        }
    }

    fn read_entry(&mut self, immediate: u32) -> Result<(), ProtocolViolation> {
        let Immediate { kind, slot } = Immediate::decode(immediate)?;
        if kind != RingKind::Entries {
            return Err(ProtocolViolation::Immediate(u32::from_be(immediate)));
        }
        (self.ring).take_entry(slot, &Entry::decode(self.memory.read(slot)))
    }

    /// The oldest request gets `first`. The queue pair stops before any buffer is given back, since
    /// proxy-in reads through it.
    fn fail(&mut self, first: Status) {
        self.queue_pair.flush();
        self.failed = true;
        let before = self.completions.len();
        self.end();
        if let Some(oldest) = self.completions.get_mut(before) {
            oldest.status = first;
        }
    }

    pub fn expect_flush(&mut self) {
        self.flushed_as = Status::Flushed;
    }

    /// Flushes every request, now and from now on. The queue pair must have stopped.
    pub fn end(&mut self) {
        self.ended = true;
        self.flush_in_flight();
        while let Some(request) = self.waiting.pop_front() {
            self.complete(request.id, Status::Flushed);
        }
    }

    fn flush_in_flight(&mut self) {
        let number = self.queue_pair.number();
        let flushed = |it: InFlight| Completion::plain(it.id, Status::Flushed, number);
        let requests = self.ring.abandon().filter(|segment| segment.last);
        self.completions.extend(requests.map(flushed));
    }

    fn complete(&mut self, id: u64, status: Status) {
        (self.completions).push(Completion::plain(id, status, self.queue_pair.number()));
    }

    pub fn take_completions(&mut self) -> Option<Event> {
        let needs_drain = std::mem::take(&mut self.needs_drain);
        (needs_drain || !self.completions.is_empty()).then(|| Event::Completed {
            queue: self.config.request_queue_token,
            completions: self.hand_up(),
        })
    }

    pub fn hand_up(&mut self) -> OwnCompletions {
        self.handed_up.add(&mut self.completions);
        self.handed_up.clone()
    }

    /// Whether the connection has broken since the last call.
    pub fn take_failure(&mut self) -> bool {
        std::mem::take(&mut self.failed)
    }
}
