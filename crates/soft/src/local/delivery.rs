//! Acting on what a carrier has brought. `from` is the port that sent it, as the carrier knows it;
//! everything else is the sender's word, and is checked here.
//!
//! A consumer may spin on the end of a write and clear it at once, so that end must be stored once.
//! No copy by the kernel promises that, and so the target's own process stores it, here.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use fabric::{
    Access, Arrival, Atomic, Completion, GRH_LEN, GRH_SOURCE, Gid, Mtu, RemoteAddress, Segment,
    Service, Status,
};
use sys::hint::{rarely, unlikely};
use sys::last_word;
use sys::remote_memory::RemoteMemory;

use super::claims;
use super::completions::Polled;
use super::grant::{DomainId, Grant};
use super::published::PublishedState;
use super::queues::{Partial, State};
use super::receives::Receive;
use super::regions::Regions;
use super::segments::{piece_at, scatter, with_pieces};
use super::state::Local;

pub const MTU: Mtu = Mtu::Bytes4096;
/// The most datagrams that wait for one peer, or for management's receives. More are dropped.
pub const MOST_WAITING_DATAGRAMS: usize = 1 << 14;

pub const OTHER_PROTOCOL: &str =
    "the peer speaks the other connection protocol; both ends need the same cm= option";

/// The peer has broken the protocol.
#[derive(Clone, Copy, Debug)]
pub struct Violation(pub &'static str);

const NO_CREDIT: Violation = Violation("a message with no receive posted");
const OUT_OF_ORDER: Violation = Violation("the parts of a send out of order");

/// On whose behalf memory is touched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    /// A call of the consumer, which answers for its memory being mapped.
    Consumer,
    /// Work that nobody has asked for. It touches no memory that it has not had the kernel check.
    Library,
}

impl Caller {
    #[inline(always)]
    fn needs(self, own_memory: &Arc<RemoteMemory>) -> Option<&RemoteMemory> {
        (self == Self::Library).then_some(own_memory)
    }
}

/// Bytes that a peer may still be changing.
#[derive(Clone, Copy)]
pub struct Payload {
    start: *const u8,
    pub length: usize,
}

impl Payload {
    /// # Safety
    /// The bytes must stay readable while it is used.
    #[inline(always)]
    pub unsafe fn new(start: *const u8, length: usize) -> Self {
        Self { start, length }
    }

    /// `None` unless it has just that size.
    pub fn read<T: zerocopy::FromBytes>(self) -> Option<T> {
        // SAFETY: the bytes are readable, and any bits are valid.
        (self.length == size_of::<T>()).then(|| unsafe { self.start.cast::<T>().read_unaligned() })
    }

    /// Copies it to `offset` in a receive, unless that is too short for `whole` bytes or not valid.
    #[inline(always)]
    fn fill(
        self,
        (receive, segments): (Receive, &[Segment]),
        (offset, whole): (usize, usize),
        (regions, domain): (&Regions, DomainId),
        checked_by: Option<&RemoteMemory>,
    ) -> Status {
        assert!(offset + self.length <= whole);
        let status = receive.judge(whole);
        if status != Status::Success {
            return status;
        }
        if !receive.is_still_valid(regions, domain, segments) {
            return Status::LocalProtection;
        }
        // SAFETY: the receive is valid and long enough.
        unsafe {
            if let Some(own_memory) = checked_by {
                return self.fill_by_kernel(segments, offset, own_memory);
            }
            scatter(segments, offset, self.length, self.start);
        }
        Status::Success
    }

    /// # Safety
    /// The segments must be registered as writable.
    #[cold]
    #[inline(never)]
    unsafe fn fill_by_kernel(
        self,
        segments: &[Segment],
        offset: usize,
        own: &RemoteMemory,
    ) -> Status {
        // SAFETY: the caller's promise.
        let read = |pieces: &[libc::iovec]| unsafe { own.read(pieces, self.start as u64) };
        with_pieces(segments, offset, self.length, read)
            .map_or(Status::LocalProtection, |()| Status::Success)
    }
}

/// What takes a receive.
#[derive(Clone, Copy)]
pub struct Message {
    pub arrival: Arrival,
    pub length: u32,
    pub immediate: u32,
    /// Its first bytes. `None` if all of it is in place already.
    pub payload: Option<Payload>,
    /// The shared queue whose credit it took, or 0.
    pub shared_queue: u32,
}

/// A message that does not simply fill a receive, and so ends a run of them.
enum Stop {
    NoReceive,
    FirstPart(Payload),
    /// With the receive's id, and the message's length.
    Failed(u64, Status, usize),
}

impl Local {
    /// Takes the next receive for a message, and so on for each that `next` gives. Those are for the same
    /// queue pair.
    #[inline(always)]
    pub fn receive(
        &mut self,
        (from, number): (u32, u32),
        (mut message, mut next): (Message, impl FnMut() -> Option<Message>),
        caller: Caller,
        polled: &mut Polled<'_>,
    ) -> Result<(), Violation> {
        let Some(receiver) = self.receivers.hearing(from, number) else {
            self.reclaim_credit_soon(message.shared_queue);
            return Ok(());
        };
        if unlikely(receiver.partial.is_some()) {
            return Err(OUT_OF_ORDER);
        }
        let record = self.tables.queue(number);
        let (receives, source) = match receiver.shared_queue {
            None => (&mut receiver.receives, record),
            Some(shared) => {
                let queue = self.shared_queues.get_mut(shared).ok_or(NO_CREDIT)?;
                (&mut queue.receives, self.tables.queue(shared))
            }
        };
        let (domain, queue) = (receives.domain, receiver.completion_queue);
        let (batch, is_polled) = match polled {
            Some((polled, batch)) if *polled == queue => (&mut **batch, true),
            _ => (self.completions.entries(queue), false),
        };
        let mut delivered = receiver.delivered;
        let stop = loop {
            if receives.is_awaited_at(record, delivered + 1) {
                self.news.note_credit(number);
            }
            let length = message.length as usize;
            let Some(taken @ (receive, segments)) = receives.take(source) else {
                break Some(Stop::NoReceive);
            };
            let status = match message.payload {
                None if message.arrival == Arrival::Message => receive.judge(length),
                None => receive.judge(0),
                Some(payload) if unlikely(payload.length != length) => {
                    receiver.partial_segments.clear();
                    receiver.partial_segments.extend_from_slice(segments);
                    receiver.partial = Some(Partial {
                        receive,
                        domain,
                        length,
                        filled: 0,
                    });
                    break Some(Stop::FirstPart(payload));
                }
                Some(payload) => {
                    let checked_by = caller.needs(&self.own_memory);
                    payload.fill(taken, (0, length), (&self.regions, domain), checked_by)
                }
            };
            if unlikely(status != Status::Success) {
                break Some(Stop::Failed(receive.id, status, length));
            }
            delivered += 1;
            batch.push(Completion {
                arrival: message.arrival,
                length: message.length,
                immediate: message.immediate,
                ..Completion::plain(receive.id, Status::Success, number)
            });
            let Some(following) = next() else { break None };
            message = following;
        };
        if !is_polled && delivered != receiver.delivered {
            self.completions.note_filled(queue, &mut self.news);
        }
        receiver.set_delivered(record, delivered);
        match stop {
            None => {}
            Some(Stop::NoReceive) => return Err(NO_CREDIT),
            Some(Stop::FirstPart(payload)) => self.receive_more(from, number, payload, caller)?,
            Some(Stop::Failed(id, status, length)) => {
                self.complete_receive(number, id, status, length)
            }
        }
        Ok(())
    }

    /// A further part of a send.
    #[inline(never)]
    pub fn receive_more(
        &mut self,
        from: u32,
        number: u32,
        payload: Payload,
        caller: Caller,
    ) -> Result<(), Violation> {
        let Some(receiver) = self.receivers.hearing(from, number) else {
            return Ok(());
        };
        let partial = receiver.partial.as_mut().ok_or(OUT_OF_ORDER)?;
        if payload.length > partial.length - partial.filled {
            return Err(Violation("a send longer than it said"));
        }
        let status = payload.fill(
            (partial.receive, &receiver.partial_segments),
            (partial.filled, partial.length),
            (&self.regions, partial.domain),
            caller.needs(&self.own_memory),
        );
        self.count_part(number, payload.length, status);
        Ok(())
    }

    /// Counts bytes of a send that has arrived in part, now that they are in place.
    pub fn count_part(&mut self, number: u32, length: usize, status: Status) {
        let receiver = self.receivers.known(number);
        let is_over = |partial: &mut Partial| {
            partial.filled += length;
            status != Status::Success || partial.filled == partial.length
        };
        if let Some(partial) = receiver.partial.take_if(is_over) {
            self.complete_receive(number, partial.receive.id, status, partial.length);
        }
    }

    /// Whether a registered range may be written without the kernel's check.
    pub fn may_touch(&self, place: &Segment, caller: Caller) -> bool {
        caller == Caller::Consumer
            || self.regions.is_ours(place.key)
            || last_word::is_all_writable(place.address, place.length as usize)
    }

    /// The place of `length` bytes at `offset` in a list, if that is in one piece and may be written.
    pub fn place_in(
        &self,
        (domain, segments): (DomainId, &[Segment]),
        (offset, length): (usize, u32),
        caller: Caller,
    ) -> Option<Segment> {
        let place = Segment {
            length,
            ..piece_at(segments, offset).filter(|it| it.length >= length)?
        };
        (self
            .regions
            .allows_list(domain, &[place], Access::LOCAL_WRITE)
            && self.may_touch(&place, caller))
        .then_some(place)
    }

    /// Copies a payload to `offset` in the list of a read or an atomic.
    pub fn scatter(
        &self,
        payload: Payload,
        (domain, segments): (DomainId, &[Segment]),
        offset: usize,
        caller: Caller,
    ) -> Status {
        let whole = offset + payload.length;
        payload.fill(
            (Receive::unchecked(segments), segments),
            (offset, whole),
            (&self.regions, domain),
            caller.needs(&self.own_memory),
        )
    }

    #[inline(never)]
    fn complete_receive(&mut self, number: u32, id: u64, status: Status, length: usize) {
        let receiver = self.receivers.known(number);
        let completion = Completion {
            length: length as u32,
            ..Completion::plain(id, status, number)
        };
        (self.completions).push(receiver.completion_queue, completion, &mut self.news);
        if status == Status::Success {
            receiver.set_delivered(self.tables.queue(number), receiver.delivered + 1);
        } else if receiver.service == Service::Reliable {
            self.refuse(number, PublishedState::Refused);
        }
    }

    /// Whether the sender has the right to a range. If not, its connection ends. A write is counted
    /// here, since the consumer may answer it by closing or exiting.
    #[inline(always)]
    pub fn admit(
        &mut self,
        from: u32,
        number: u32,
        (at, length): (RemoteAddress, usize),
        access: Access,
        caller: Caller,
    ) -> bool {
        let Some(receiver) = self.receivers.hearing(from, number) else {
            return false;
        };
        let need = Grant::of(receiver.domain(), access, at.address, length as u32);
        let is_allowed = self.regions.allows(at.key, &need)
            && (caller == Caller::Consumer
                || self.regions.is_ours(at.key)
                || match access {
                    Access::REMOTE_READ => last_word::is_all_mapped(at.address, length),
                    _ => last_word::is_all_writable(at.address, length),
                });
        if !is_allowed {
            rarely();
            self.refuse_and_report(number, PublishedState::Denied);
        } else if access == Access::REMOTE_WRITE {
            receiver.count_store(self.tables.queue(number));
        }
        is_allowed
    }

    #[inline(always)]
    pub fn write(
        &mut self,
        from: u32,
        number: u32,
        to: RemoteAddress,
        payload: Payload,
        caller: Caller,
    ) {
        let range = (to, payload.length);
        if self.admit(from, number, range, Access::REMOTE_WRITE, caller) {
            // SAFETY: the range was just checked.
            unsafe { last_word::copy_last(payload.start, to.address as *mut u8, payload.length) };
        }
    }

    /// Returns what the word held, unless the atomic was refused.
    #[inline(never)]
    pub fn apply(
        &mut self,
        from: u32,
        number: u32,
        (at, atomic): (RemoteAddress, Atomic),
        caller: Caller,
    ) -> Result<Option<u64>, Violation> {
        if !at.address.is_multiple_of(8) {
            return Err(Violation("an atomic that is not aligned"));
        }
        if !self.admit(from, number, (at, 8), Access::REMOTE_ATOMIC, caller) {
            return Ok(None);
        }
        // SAFETY: the word was just checked.
        let old = atomic.apply(unsafe { AtomicU64::from_ptr(at.address as *mut u64) });
        let record = self.tables.queue(number);
        record.counts.fetched.store(old, Relaxed);
        self.receivers.known(number).count_store(record);
        Ok(Some(old))
    }

    /// With no `number` it is for management. One that finds no receive is dropped, unless it is.
    /// Management also learns the GID of a `sender` that could claim to be another.
    #[inline(never)]
    pub fn receive_datagram(
        &mut self,
        number: Option<u32>,
        (qkey, sender): (u32, Option<Gid>),
        payload: Payload,
        caller: Caller,
    ) {
        let number = number.or(self.management).unwrap_or(0);
        let Some(receiver) = self
            .receivers
            .get(number)
            .filter(|it| it.state == State::Ready)
        else {
            return;
        };
        if receiver.service == (Service::Datagram { qkey }) {
            let claim = |shared| claims::claim_if(self.tables.queue(shared), &mut 0, || true);
            if receiver.shared_queue.is_none_or(claim) {
                self.fill_with_datagram(number, (payload, None), caller);
            }
        } else if receiver.service != (Service::Management { qkey }) {
        } else if !receiver.receives.queue.is_empty() {
            // These receives are the library's own, and cannot have been unmapped.
            self.fill_with_datagram(
                number,
                (payload, sender.or(Some(Gid::default()))),
                Caller::Consumer,
            );
        } else if receiver.held.len() < MOST_WAITING_DATAGRAMS
            && payload.length <= MTU.bytes() as usize
        {
            let mut bytes = vec![0; payload.length];
            // SAFETY: the payload is readable.
            unsafe { payload.start.copy_to(bytes.as_mut_ptr(), bytes.len()) };
            receiver.held.push_back((sender.unwrap_or_default(), bytes));
        }
    }

    /// Call when a datagram queue pair has got a receive.
    #[inline(never)]
    pub fn receive_held_datagram(&mut self, number: u32) {
        if let Some((sender, bytes)) = self.receivers.known(number).held.pop_front() {
            // SAFETY: the bytes outlive the call.
            let payload = unsafe { Payload::new(bytes.as_ptr(), bytes.len()) };
            self.fill_with_datagram(number, (payload, Some(sender)), Caller::Consumer);
        }
    }

    fn fill_with_datagram(
        &mut self,
        number: u32,
        (payload, sender): (Payload, Option<Gid>),
        caller: Caller,
    ) {
        let receiver = self.receivers.known(number);
        let (source, length) = (
            receiver.shared_queue.unwrap_or(number),
            GRH_LEN + payload.length,
        );
        let shared = self.shared_queues.get_mut(source);
        let receives = shared.map_or(&mut receiver.receives, |shared| &mut shared.receives);
        let domain = receives.domain;
        if let Some(taken @ (receive, _)) = receives.take(self.tables.queue(source)) {
            let (keys, checked_by) = ((&self.regions, domain), caller.needs(&self.own_memory));
            let fill =
                |bytes: Payload, offset| bytes.fill(taken, (offset, length), keys, checked_by);
            if let Some(Gid(gid)) = &sender {
                // SAFETY: the GID outlives the call.
                fill(unsafe { Payload::new(gid.as_ptr(), gid.len()) }, GRH_SOURCE);
            }
            let status = fill(payload, GRH_LEN);
            self.complete_receive(number, receive.id, status, length);
        }
    }
}
