//! One endpoint's requests to a proxy-in: each becomes descriptors, and completes by an entry.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;

use crate::transport::seam::{EndpointConfig, Event};
use cm::{Message, Offer, ProxyRings};
use fabric::readable::ReadableDomain;
use fabric::{
    Access, Completion, PostError, QueuePair, RegisteredBuffer, RemoteAddress, Request, Segment,
    SendFlags, Status,
};
use proxy::{
    Block, Cut, Entry, INLINE_LIMIT, Immediate, Inbox, Kind, ORIGINALS_LONGEST_SEND, Outbox,
    Payload, Post, ProtocolViolation, RESULT_BUFFER_BYTES, RingKind, Rings, Sender, SenderConfig,
    Space, Transfer, parts, segment_size,
};
use sys::error::{Error, ErrorKind, Result};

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

struct InFlight {
    id: u64,
    last: bool,
    signalled: bool,
    staged: bool,
    /// Where the result of a read or an atomic goes.
    result: Option<Segment>,
}

/// Memory of ours that proxy-in reaches in place of the consumer's.
struct Staging {
    buffer: RegisteredBuffer,
    space: Space,
    /// Oldest first.
    in_flight: VecDeque<Block>,
}

impl Staging {
    fn new(domain: &ReadableDomain, size: usize, access: Access) -> Result<Self> {
        Ok(Self {
            buffer: RegisteredBuffer::new(domain, size, access)?,
            space: Space::new(size),
            in_flight: VecDeque::new(),
        })
    }

    fn retire_oldest(&mut self) {
        if let Some(block) = self.in_flight.pop_front() {
            self.space.give_back(block);
        }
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
    ring: Sender<InFlight>,
    inbox: Inbox,
    outbox: Outbox,
    /// Where a send of several segments is gathered for the original, which takes only one.
    staging: Option<Staging>,
    /// Where proxy-in writes the results of reads and atomics.
    results: Option<Staging>,
    peer_takes_reads: bool,
    domain: Arc<ReadableDomain>,
    config: EndpointConfig,
    queue_pair: u32,
    segment_size: u32,
    waiting: VecDeque<Waiting>,
    /// Segment lists to use again.
    spare: Vec<Vec<Segment>>,
    descriptors_sent: u32,
    /// Signalled requests that are wholly in flight.
    awaited: usize,
    completions: Vec<Completion>,
    /// Whether the request queue holds completions of descriptors, which free the send queue.
    needs_drain: bool,
    /// We have flushed the queue pair, so a flushed receive says nothing about the peer.
    expects_flush: bool,
    ended: bool,
    failed: bool,
}

impl ProxySender {
    pub fn new(
        config: &EndpointConfig,
        queue_pair: u32,
        offer: &mut Offer,
        peer: &Message,
    ) -> Result<Self> {
        let violation =
            |violation: ProtocolViolation| Error::new(ErrorKind::Failed, violation.to_string());
        let domain: Arc<dyn Any + Send + Sync> = config.domain.clone();
        let domain: Arc<ReadableDomain> = domain.downcast().expect("only MCM has roles");
        let segment_size = segment_size(offer.segment_bits).ok_or_else(|| {
            let cause = format!("the peer's segment size is 2^{}", offer.segment_bits);
            Error::new(ErrorKind::Failed, cause)
        })?;
        let descriptors = Rings::decode(offer.rings.0).descriptors;
        let descriptors = descriptors
            .checked(RingKind::Descriptors)
            .map_err(violation)?;
        // The original daemon indexes our ring by the size of its own.
        let inbox = Inbox::new(&*domain, RingKind::Entries, descriptors.slots())?;
        let entries = inbox.ring();
        let rings = Rings {
            descriptors,
            entries,
        };
        offer.rings = ProxyRings(rings.encode());
        Ok(Self {
            ring: Sender::new(
                descriptors,
                entries,
                SenderConfig::host(SLOTS, peer.is_marked),
            )
            .map_err(violation)?,
            inbox,
            outbox: Outbox::new(&*domain, RingKind::Descriptors, SLOTS)?,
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
            needs_drain: false,
            expects_flush: false,
            ended: false,
            failed: false,
        })
    }

    /// Returns whether the worker must look at this connection, since no entry will make it.
    pub fn post(
        &mut self,
        queue_pair: &dyn QueuePair,
        request: &Request<'_>,
    ) -> std::result::Result<bool, PostError> {
        let kind =
            Kind::of(request.operation).filter(|it| self.peer_takes_reads || !it.has_result());
        let kind = kind.ok_or(PostError::Unsupported)?;
        if request.length > ORIGINALS_LONGEST_SEND && !self.ring.cuts(kind) {
            return Err(PostError::TooLong);
        } else if self.waiting.len() > self.config.request_depth as usize {
            return Err(PostError::QueueFull);
        } else if self.ended {
            self.complete(request.id, Status::Flushed);
            return Ok(true);
        }
        let mut segments = self.spare.pop().unwrap_or_default();
        request.segments.clone_into(&mut segments);
        self.waiting.push_back(Waiting {
            id: request.id,
            transfer: Transfer {
                kind,
                flags: request.flags,
                length: request.length,
            },
            segments,
            sent: 0,
            is_begun: false,
        });
        Ok(self.pump(queue_pair) || self.ended)
    }

    /// Sends what there is room for. Returns whether the send queue was full.
    pub fn pump(&mut self, queue_pair: &dyn QueuePair) -> bool {
        while let Some(mut request) = self.waiting.pop_front() {
            let Err(halt) = self.send_rest(queue_pair, &mut request) else {
                self.spare.push(request.segments);
                continue;
            };
            match halt {
                // The requests before a bad one still complete as they deserve.
                Halt::Failed(status) if self.awaited == 0 => {
                    queue_pair.flush();
                    self.flush_in_flight();
                    self.complete(request.id, status);
                    self.fail(queue_pair, Status::Flushed);
                }
                _ => self.waiting.push_front(request),
            }
            let stalled = matches!(halt, Halt::SendQueueFull);
            self.needs_drain |= stalled;
            return stalled;
        }
        false
    }

    fn send_rest(
        &mut self,
        queue_pair: &dyn QueuePair,
        request: &mut Waiting,
    ) -> std::result::Result<(), Halt> {
        let is_fenced = request.transfer.flags.contains(SendFlags::FENCE) && !request.is_begun;
        if is_fenced
            && self
                .results
                .as_ref()
                .is_some_and(|it| !it.in_flight.is_empty())
        {
            return Err(Halt::NoRoom);
        }
        loop {
            if self.ring.room() == 0 {
                return Err(Halt::NoRoom);
            }
            let cut = self.next_cut(request);
            self.send_cut(queue_pair, request, &cut)?;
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

    fn send_cut(
        &mut self,
        queue_pair: &dyn QueuePair,
        request: &Waiting,
        cut: &Cut,
    ) -> std::result::Result<(), Halt> {
        let parts = || parts(&request.segments, cut.offset, cut.length);
        let mut inline = [0; INLINE_LIMIT];
        let mut payload = Payload::default();
        let mut staged = None;
        let result = parts().next().filter(|_| cut.kind.has_result());
        match parts().next() {
            None => {}
            Some(_) if result.is_some() => {
                let (block, source) = self.room_for_result(cut.length)?;
                (staged, payload.source) = (Some(block), source);
            }
            Some(_) if self.ring.inlines(cut.length) => {
                let mut length = 0;
                for part in parts() {
                    self.domain.read(part, &mut inline[length..])?;
                    length += part.length as usize;
                }
                payload.bytes = Some(&inline[..length]);
                payload.source = self.outbox.inline_source(self.ring.next_slot());
            }
            Some(first) => {
                let exposed = match first.length == cut.length {
                    true => self.domain.expose(first)?,
                    false => None,
                };
                if let Some(source) = exposed {
                    payload.source = source;
                } else {
                    let (block, source) = self.gather(parts(), cut.length)?;
                    (staged, payload.source, payload.urgent) = (Some(block), source, true);
                }
            }
        }

        let signalled = cut.flags.contains(SendFlags::SIGNALLED);
        let tag = InFlight {
            id: request.id,
            last: cut.last,
            signalled,
            staged: staged.is_some() && result.is_none(),
            result: result.map(|part| Segment {
                length: if cut.is_trial { 0 } else { part.length },
                ..part
            }),
        };
        let reaps = (self.descriptors_sent + 1).is_multiple_of(SIGNAL_INTERVAL);
        let posted = self.ring.send(cut, payload, tag, |post| {
            let signalled = reaps;
            (self.outbox).post(
                queue_pair,
                self.config.internal_id,
                Post { signalled, ..post },
            )
        });
        let staging = result.map_or(&mut self.staging, |_| &mut self.results);
        if let Some((staging, block)) = staging.as_mut().zip(staged) {
            match posted {
                Ok(()) => staging.in_flight.push_back(block),
                Err(_) => staging.space.give_back(block),
            }
        }
        match posted {
            Err(PostError::QueueFull) => return Err(Halt::SendQueueFull),
            Err(_) => return Err(Halt::Failed(Status::LocalOperation)),
            Ok(()) => {}
        }
        self.descriptors_sent = (self.descriptors_sent + 1) % SIGNAL_INTERVAL;
        self.needs_drain |= reaps;
        self.awaited += usize::from(signalled);
        Ok(())
    }

    fn room_for_result(
        &mut self,
        length: u32,
    ) -> std::result::Result<(Block, RemoteAddress), Halt> {
        let results = match &mut self.results {
            Some(results) => results,
            none => {
                let access = Access::LOCAL_WRITE | Access::REMOTE_WRITE;
                none.insert(Staging::new(&self.domain, RESULT_BUFFER_BYTES, access)?)
            }
        };
        let block = results.space.take(length).ok_or(Halt::NoRoom)?;
        let target = results.buffer.remote(block.offset());
        Ok((block, target))
    }

    /// Copies the oldest result to the consumer.
    fn deliver(&mut self, to: Segment) -> Status {
        let results = self.results.as_mut().expect("the result has its room");
        let filled = (self.domain).fill(to, &results.buffer, results.in_flight[0].offset());
        results.retire_oldest();
        filled.map_or(Status::LocalProtection, |()| Status::Success)
    }

    fn gather(
        &mut self,
        parts: impl Iterator<Item = Segment>,
        length: u32,
    ) -> std::result::Result<(Block, RemoteAddress), Halt> {
        let staging = match &mut self.staging {
            Some(it) if it.space.longest() >= length as usize || !it.in_flight.is_empty() => it,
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
        Ok((block, source))
    }

    /// Takes a completed receive of the send queue pair.
    pub fn take_entry(&mut self, queue_pair: &dyn QueuePair, arrival: &Completion) {
        if self.ended {
            return;
        } else if arrival.status != Status::Success {
            let status = if self.expects_flush {
                Status::Flushed
            } else {
                Status::Transport
            };
            return self.fail(queue_pair, status);
        }
        // It fails only where the queue pair has, which the other receives will show.
        let _ = queue_pair.post_receive(arrival.id, &[]);
        if let Err(violation) = self.read_entry(arrival.immediate) {
            log::error!("breaking a connection: {violation}");
            return self.fail(queue_pair, Status::Flushed);
        }
        while let Some((segment, mut status)) = self.ring.finished() {
            if let Some(staging) = self.staging.as_mut().filter(|_| segment.staged) {
                staging.retire_oldest();
            }
            if let (Some(to), Status::Success) = (segment.result, status) {
                status = self.deliver(to);
            }
            self.awaited -= usize::from(segment.signalled);
            if status != Status::Success {
                return self.fail_request(queue_pair, &segment, status);
            } else if segment.signalled {
                self.complete(segment.id, status);
            }
        }
        if self.ring.peer_has_died() {
            self.fail(queue_pair, Status::Transport);
        }
    }

    fn read_entry(&mut self, immediate: u32) -> std::result::Result<(), ProtocolViolation> {
        match Immediate::decode(immediate)? {
            Immediate {
                kind: RingKind::Entries,
                slot,
            } => (self.ring).take_entry(slot, &Entry::decode(self.inbox.read(slot))),
            _ => Err(ProtocolViolation::Immediate(u32::from_be(immediate))),
        }
    }

    /// The request of `segment` completes with `status`, and not again when the rest is flushed.
    fn fail_request(&mut self, queue_pair: &dyn QueuePair, segment: &InFlight, status: Status) {
        if segment.last {
            self.complete(segment.id, status);
        }
        self.fail(
            queue_pair,
            if segment.last {
                Status::Flushed
            } else {
                status
            },
        );
    }

    /// The oldest request gets `first`. The queue pair stops before any buffer is given back, since
    /// proxy-in reads through it.
    fn fail(&mut self, queue_pair: &dyn QueuePair, first: Status) {
        queue_pair.flush();
        self.failed = true;
        let before = self.completions.len();
        self.end();
        if let Some(oldest) = self.completions.get_mut(before) {
            oldest.status = first;
        }
    }

    pub fn expect_flush(&mut self) {
        self.expects_flush = true;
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
        let flushed = |it: InFlight| Completion::plain(it.id, Status::Flushed, self.queue_pair);
        let requests = self.ring.abandon().filter(|segment| segment.last);
        self.completions.extend(requests.map(flushed));
    }

    fn complete(&mut self, id: u64, status: Status) {
        (self.completions).push(Completion::plain(id, status, self.queue_pair));
    }

    pub fn take_completions(&mut self) -> Option<Event> {
        let needs_drain = std::mem::take(&mut self.needs_drain);
        (needs_drain || !self.completions.is_empty()).then(|| Event::Completed {
            queue: self.config.request_queue_token,
            completions: std::mem::take(&mut self.completions),
        })
    }

    /// Whether the connection has broken since the last call.
    pub fn take_failure(&mut self) -> bool {
        std::mem::take(&mut self.failed)
    }
}
