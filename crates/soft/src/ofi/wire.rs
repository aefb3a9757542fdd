//! One endpoint of libfabric, with its bounce buffers.
//!
//! A short payload is copied into its frame. A long one goes from the consumer's memory into the
//! consumer's memory, as the message after its header. libfabric cannot give such a buffer back half-way,
//! so this is done only with as much as the socket takes at once. Then neither end has to wait for a
//! peer that is stopped before it can free a region or flush a request. If that peer has stopped just
//! between the two messages, the receive is cancelled, and its payload goes to the bounce buffer.

use std::ffi::{c_int, c_void};
use std::ops::Range;
use std::ptr::{self, slice_from_raw_parts, slice_from_raw_parts_mut};
use std::time::Instant;

use fabric::{Key, Segment};
use sys::memory::Buffer;
use zerocopy::IntoBytes;

use super::frame::{Header, Kind, LONGEST_FOLLOWING, LONGEST_FRAME, LONGEST_PAYLOAD};
use super::provider::{Called, Endpoint, Provider, Registration, Request};
use super::socket::Socket;
use crate::local::segments::{gather, piece_at};
use crate::request::Guarded;

const SENDS: usize = 8;
/// Where a message must find a receive, as on iWARP, so many are posted and no more frames are sent.
const RECEIVES: usize = 32;
pub const MOST_OWED: usize = SENDS + RECEIVES;
/// In a context: the slot is that of a receive.
const RECEIVING: u64 = 1 << 8;

/// Memory of the consumer that libfabric holds.
#[derive(Clone, Copy)]
pub struct Pin {
    pub key: Key,
    pub queue_pair: u32,
    /// The request whose buffer is being sent, if it is one's.
    pub request: Option<u64>,
    /// It is the buffer of the queue pair's read.
    pub is_fetching: bool,
}

/// A payload that follows its header, and where it goes if not into the bounce buffer.
#[derive(Clone, Copy)]
pub struct Landing {
    pub header: Header,
    pub place: Option<Segment>,
}

pub struct Wire {
    // In this order, each is dropped before what it needs.
    pub socket: Option<Socket>,
    pub endpoint: Endpoint,
    registration: Option<Registration>,
    buffer: Buffer,
    /// What the contexts of its requests begin with.
    context: u64,
    /// Only then may a payload follow its header.
    pub is_on_tcp: bool,
    /// A bit for each send's slot.
    busy: u8,
    pins: [Option<Pin>; SENDS],
    pub landing: Option<Landing>,
    /// Whether its receive has been asked back.
    is_cancelling: bool,
    /// Since when a free or a flush has waited for a pin, with no completion.
    pub awaited_since: Option<Instant>,
    /// Frames: those sent, and taken by the peer; those that we have taken, and told it of. They wrap.
    sent: u16,
    pub taken_by_peer: u16,
    taken: u16,
    told: u16,
    pub failure: Option<c_int>,
}

pub enum Finished {
    Send(Option<Pin>),
    /// The slot of a receive.
    Receive(usize),
}

/// The link that a completion is of.
pub fn link_of(context: u64) -> u32 {
    (context >> 32) as u32
}

impl Wire {
    /// Its completions will carry `tag`, which begins with its link, in the upper 48 bits of their context.
    pub fn open(provider: &Provider, request: Option<&Request>, tag: u64) -> Called<Self> {
        let is_on_tcp = provider.is_on_tcp;
        // On TCP one receive is posted at a time, so that the next can be the consumer's.
        let (receives, inbound) = if is_on_tcp {
            (1, LONGEST_FOLLOWING)
        } else {
            (RECEIVES, RECEIVES * LONGEST_FRAME)
        };
        let buffer = Buffer::new(SENDS * LONGEST_FRAME + inbound).or(Err(libc::ENOMEM))?;
        let registration = provider.register(&buffer)?;
        let mut wire = Self {
            socket: None,
            endpoint: provider.endpoint(request)?,
            registration,
            buffer,
            context: tag << 16,
            is_on_tcp,
            busy: 0,
            pins: [None; SENDS],
            landing: None,
            is_cancelling: false,
            awaited_since: None,
            sent: 0,
            taken_by_peer: 0,
            taken: 0,
            told: 0,
            failure: None,
        };
        (0..receives).for_each(|slot| wire.post_receive(slot));
        wire.failure.map_or(Ok(wire), Err)
    }

    fn descriptor(&self) -> *mut c_void {
        (self.registration.as_ref()).map_or(ptr::null_mut(), Registration::local_descriptor)
    }

    fn window(&self) -> u16 {
        if self.is_on_tcp {
            1 << 15
        } else {
            RECEIVES as u16
        }
    }

    /// `None` if the completion is of an earlier endpoint.
    pub fn finish(&mut self, context: u64) -> Option<Finished> {
        let slot = context as u8 as usize;
        if context >> 16 != self.context >> 16 {
            return None;
        }
        self.awaited_since
            .take_if(|_| context & RECEIVING != 0 || self.pins[slot].is_some());
        if context & RECEIVING != 0 {
            return Some(Finished::Receive(slot));
        }
        self.busy &= !(1 << slot);
        Some(Finished::Send(self.pins[slot].take()))
    }

    /// What has come into a slot. It is ours until the slot is posted again.
    pub fn received(&self, slot: usize, length: usize) -> &[u8] {
        let start = self.buffer.span((SENDS + slot) * LONGEST_FRAME, length);
        // SAFETY: the span is checked, and libfabric has given it back.
        unsafe { std::slice::from_raw_parts(start, length) }
    }

    /// Counts a frame, and readies its slot for the next one or for the payload that follows it.
    pub fn take(&mut self, slot: usize, landing: Option<Landing>) {
        self.taken = self.taken.wrapping_add(landing.is_none().into());
        (self.landing, self.is_cancelling) = (landing, false);
        self.post_receive(slot);
    }

    /// Asks back the receive of a payload that is to land in such memory.
    pub fn cancel_landing(&mut self, guarded: Guarded) {
        if self.landing_pin().is_some_and(|pin| pin.holds(guarded))
            && !std::mem::replace(&mut self.is_cancelling, true)
        {
            self.endpoint.cancel(self.context | RECEIVING);
        }
    }

    /// Takes a receive that was cancelled. False if that was not our doing.
    pub fn land_elsewhere(&mut self, slot: usize) -> bool {
        let landing = self.landing.filter(|_| self.is_cancelling);
        landing
            .map(|it| self.take(slot, Some(Landing { place: None, ..it })))
            .is_some()
    }

    fn post_receive(&mut self, slot: usize) {
        let length = (self.landing).map_or(LONGEST_FRAME, |it| it.header.following.get() as usize);
        let start = match self.landing.and_then(|it| it.place) {
            Some(place) => place.address as *mut u8,
            None => self.buffer.span((SENDS + slot) * LONGEST_FRAME, length),
        };
        let into = slice_from_raw_parts_mut(start, length);
        let context = self.context | RECEIVING | slot as u64;
        // SAFETY: the buffer is ours, and a place has been checked and is pinned by `landing`.
        let posted = unsafe { self.endpoint.receive(into, self.descriptor(), context) };
        self.failure = self.failure.or(posted.err());
    }

    pub fn is_uncopied(length: usize) -> bool {
        length > LONGEST_PAYLOAD
    }

    pub fn is_drained(&self) -> bool {
        self.busy == 0
    }

    /// Whether all that it has sent has reached the peer's host.
    pub fn is_flushed(&self) -> bool {
        self.is_drained() && self.socket.as_ref().is_none_or(Socket::is_flushed)
    }

    /// The last frame of the window is kept for saying that we have taken the peer's.
    pub fn has_room(&self) -> bool {
        let window = self.window() - u16::from(!self.must_tell());
        self.busy != u8::MAX
            && self.sent.wrapping_sub(self.taken_by_peer) < window
            && self.failure.is_none()
    }

    /// Whether the peer needs to hear of the frames that we have taken.
    pub fn must_tell(&self) -> bool {
        self.taken.wrapping_sub(self.told) >= self.window() / 2
    }

    /// How much of the `left` bytes from `offset` on the next frame can take. `None` if a long payload
    /// must wait for earlier sends, whose bytes may not have reached the socket yet.
    pub fn longest_part(&self, segments: &[Segment], offset: usize, left: usize) -> Option<usize> {
        let in_one_piece =
            piece_at(segments, offset).map_or(0, |piece| left.min(piece.length as usize));
        match &self.socket {
            Some(socket) if Self::is_uncopied(in_one_piece) => (self.is_drained())
                .then(|| in_one_piece.min(socket.room().clamp(LONGEST_PAYLOAD, LONGEST_FOLLOWING))),
            _ => Some(left.min(LONGEST_PAYLOAD)),
        }
    }

    /// Sends a part of the segments' bytes. There must be room, and a long part must be no longer than
    /// [`longest_part`](Self::longest_part) allows.
    ///
    /// # Safety
    /// The part must be readable, and if it is long stay so while [`pins`](Self::pins) names it.
    pub unsafe fn send(
        &mut self,
        mut header: Header,
        segments: &[Segment],
        part: Range<usize>,
        request: Option<u64>,
    ) {
        let following = piece_at(segments, part.start).filter(|_| Self::is_uncopied(part.len()));
        let copied = if following.is_some() { 0 } else { part.len() };
        header.following = ((part.len() - copied) as u32).into();
        header.taken = self.taken.into();
        (self.told, self.sent) = (self.taken, self.sent.wrapping_add(1));
        let offset = self.busy.trailing_ones() as usize * LONGEST_FRAME;
        let length = size_of::<Header>() + copied;
        self.buffer.write(offset, header.as_bytes());
        let frame = self.buffer.span(offset, length);
        // SAFETY: the caller's promise, and the slot is free.
        unsafe {
            let payload = frame.add(size_of::<Header>());
            gather(segments, part.start, copied, payload);
            self.post_send(frame, length, None);
            if let Some(piece) = following {
                assert!(part.len() <= piece.length as usize);
                let pin = Pin {
                    key: piece.key,
                    queue_pair: header.from.get(),
                    request,
                    is_fetching: false,
                };
                self.post_send(piece.address as *const u8, part.len(), Some(pin));
            }
        }
    }

    unsafe fn post_send(&mut self, start: *const u8, length: usize, pin: Option<Pin>) {
        let slot = self.busy.trailing_ones() as usize;
        if self.failure.is_none() {
            (self.busy, self.pins[slot]) = (self.busy | 1 << slot, pin);
            let (descriptor, context) = (self.descriptor(), self.context | slot as u64);
            let bytes = slice_from_raw_parts(start, length);
            // SAFETY: the caller's promise.
            self.failure = unsafe { self.endpoint.send(bytes, descriptor, context) }.err();
        }
    }

    pub fn pins(&self) -> impl Iterator<Item = Pin> {
        self.pins.into_iter().flatten().chain(self.landing_pin())
    }

    fn landing_pin(&self) -> Option<Pin> {
        let Landing { header, place } = self.landing?;
        Some(Pin {
            key: place?.key,
            queue_pair: header.to.get(),
            request: None,
            is_fetching: header.kind == Kind::Response,
        })
    }
}

impl Pin {
    pub fn holds(&self, guarded: Guarded) -> bool {
        match guarded {
            Guarded::Region(key) => self.key == key,
            Guarded::Buffers(queue_pair) => self.queue_pair == queue_pair,
        }
    }
}
