//! The ring from one process to another, shared by all their queue pairs.
//!
//! An entry is one slot, whose stamp is stored last. A short payload lies in the slot, so that a
//! small message is one cache line. A longer one lies in the data area, where stale bytes can never
//! be taken for a stamp.

use std::cell::UnsafeCell;
use std::mem::offset_of;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use zerocopy::TryFromBytes;

use super::claim::Claim;
use super::doorbell::ActiveFlag;
use super::hazard::Hazard;
use crate::local::batch;
use crate::local::delivery::{Message, Payload, Violation};
use crate::local::published::PAGE;
use crate::local::segments::gather;
use fabric::{Arrival, Key, Mapping, RemoteAddress, Segment};
use sys::cache::{self, LINE, Stores};
use sys::hint::{rarely, unlikely};
use sys::sync::{AtomicU32, AtomicU64, Padded, WaitFlag};

/// After so many entries of one ring, a poll hands out their completions and turns to the next ring.
pub const BATCH: u64 = if cfg!(loom) { 2 } else { batch::LONGEST as u64 };
pub const SLOTS: usize = if cfg!(loom) { 2 } else { 256 };
const DATA_BYTES: usize = 128 << 10;
/// A processor that reads so many bytes in a row fetches about as many more. It would take the lines of the next
/// payload from the sender, so a gap follows.
const READ_AHEAD: usize = 1024;
pub const RING_BYTES: usize = PAGE + DATA_BYTES;
pub const INLINE_BYTES: usize = cache::SHORT;
const IN_FIRST_LINE: usize = LINE - offset_of!(Slot, inline);
pub const LONGEST_PAYLOAD: usize = DATA_BYTES / 8;

#[repr(C)]
pub struct Ring {
    pub active: Padded<ActiveFlag>,
    pub hazard: Padded<Hazard>,
    consumed: Padded<AtomicU64>,
    /// The producer waits for `consumed` to move.
    pub awaited: Padded<WaitFlag>,
    slots: [Slot; SLOTS],
    data: UnsafeCell<[u8; DATA_BYTES]>,
}

#[repr(C, align(128))]
pub struct Slot {
    stamp: AtomicU32,
    claim: Claim,
    /// From the top: 4 bits of kind, 12 of the payload's offset in lines, 16 of its length.
    shape: AtomicU32,
    queue_pair: AtomicU32,
    key: AtomicU32,
    immediate: AtomicU32,
    extent: AtomicU64,
    inline: UnsafeCell<[u8; INLINE_BYTES]>,
}

/// A slot's kind and the place of its payload, as they were read once.
#[derive(Clone, Copy)]
pub struct Shape(u32);

impl Slot {
    /// What a send carries beside its message.
    #[inline(always)]
    pub fn note(&self) -> CreditNote {
        CreditNote {
            queue_pair: (self.extent.load(Relaxed) >> 32) as u32,
            posted: self.immediate.load(Relaxed),
        }
    }

    #[inline(always)]
    pub fn shape(&self) -> Shape {
        Shape(self.shape.load(Relaxed))
    }

    #[inline(always)]
    pub fn is(&self, kind: Kind) -> Option<Shape> {
        Some(self.shape()).filter(|shape| shape.0 >> 28 == kind as u32)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes)]
#[repr(u8)]
pub enum Kind {
    /// The first part of a send, whose length is the lower half of `extent`. `key` names the shared
    /// queue whose credit it took, as in the next two. It also carries a [`CreditNote`].
    Send = 1,
    /// A send of `extent` bytes that is already in its published receive.
    Placed,
    /// A write of `extent` bytes that is already in place, with its immediate.
    Written,
    /// A further part of a send.
    More,
    /// Bytes to write at `extent`, under `key`.
    Write,
    /// An atomic on the word at `extent`, under `key`. The payload is its operands.
    FetchAndAdd,
    CompareAndSwap,
    /// A [`Claim`] on the copy of half of a long request, at `extent` under `key`. `immediate` is its
    /// length, and the payload is the initiator's end of it.
    SplitWrite,
    SplitSend,
    SplitRead,
    /// `key` is the Q_Key.
    Datagram,
    /// The sender waits for its turn at a shared receive queue.
    TurnWanted,
}

/// The latest credit for traffic the other way, which spares both ends a shared line.
#[derive(Clone, Copy, Default)]
pub struct CreditNote {
    /// The queue pair that may send, or 0.
    pub queue_pair: u32,
    /// The lower half of the count of receives ever posted.
    pub posted: u32,
}

impl Entry {
    /// The place that it is aimed at.
    #[inline(always)]
    pub fn place(&self) -> RemoteAddress {
        RemoteAddress {
            address: self.extent,
            key: Key(self.key),
        }
    }

    /// The message that it announces, without a payload.
    #[inline(always)]
    pub fn message(&self, arrival: Arrival, immediate: u32) -> Message {
        Message {
            arrival,
            length: self.extent as u32,
            immediate,
            payload: None,
            shared_queue: self.key,
        }
    }

    #[inline]
    pub fn with_note(self, note: CreditNote) -> Self {
        Self {
            immediate: note.posted,
            extent: u64::from(note.queue_pair) << 32 | self.extent,
            ..self
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Entry {
    pub kind: Kind,
    pub queue_pair: u32,
    pub key: u32,
    pub immediate: u32,
    pub extent: u64,
}

/// An entry that was copied out and checked. Its payload is still shared.
#[derive(Clone, Copy)]
pub struct Arrived<'a> {
    pub entry: Entry,
    pub payload: Payload,
    pub claim: &'a Claim,
}

impl Arrived<'_> {
    #[inline(always)]
    pub fn send(&self) -> Message {
        Message {
            payload: Some(self.payload),
            ..self.entry.message(Arrival::Message, 0)
        }
    }
}

impl Ring {
    /// Zeros are not valid as the atomics of loom.
    ///
    /// # Safety
    /// `ring` must be zeroed memory to which nothing refers.
    #[cfg(all(test, loom))]
    pub unsafe fn prepare_for_model(ring: *mut Self) {
        let slot = |_| Slot {
            stamp: Default::default(),
            claim: Default::default(),
            shape: Default::default(),
            queue_pair: Default::default(),
            key: Default::default(),
            immediate: Default::default(),
            extent: Default::default(),
            inline: [0; INLINE_BYTES].into(),
        };
        // SAFETY: the caller's promise.
        unsafe {
            (&raw mut (*ring).active).write(Default::default());
            (&raw mut (*ring).hazard).write(Default::default());
            (&raw mut (*ring).consumed).write(Default::default());
            (&raw mut (*ring).awaited).write(Default::default());
            (&raw mut (*ring).slots).write(std::array::from_fn(slot));
        }
    }

    #[inline]
    pub fn slot(&self, position: u64) -> &Slot {
        &self.slots[position as usize % SLOTS]
    }

    /// The word to watch for the entry at `position`, and its value once that is there.
    #[inline]
    pub fn stamp(&self, position: u64) -> (&AtomicU32, u32) {
        (
            &self.slot(position).stamp,
            (position as u32).wrapping_add(1),
        )
    }

    /// The slot of the entry at `position`, once that is there.
    #[inline(always)]
    pub fn peek(&self, position: u64) -> Option<&Slot> {
        let (stamp, expected) = self.stamp(position);
        (stamp.load(Acquire) == expected).then(|| self.slot(position))
    }

    #[inline(always)]
    pub fn read<'a>(
        &'a self,
        slot: &'a Slot,
        Shape(shape): Shape,
    ) -> Result<Arrived<'a>, Violation> {
        let shape = shape as usize;
        let (mut start, length) = (slot.inline.get().cast::<u8>(), shape & 0xffff);
        if unlikely(length > INLINE_BYTES) {
            let offset = (shape >> 16 & 0xfff) * LINE;
            if offset + length > DATA_BYTES {
                return Err(Violation("a payload outside the ring"));
            }
            start = self.data.get().cast::<u8>().wrapping_add(offset);
        }
        let kind = zerocopy::try_transmute!((shape >> 28) as u8);
        let entry = Entry {
            kind: kind.or(Err(Violation("an unknown entry")))?,
            queue_pair: slot.queue_pair.load(Relaxed),
            key: slot.key.load(Relaxed),
            immediate: slot.immediate.load(Relaxed),
            extent: slot.extent.load(Relaxed),
        };
        // SAFETY: the bytes lie in the ring, as just checked.
        let payload = unsafe { Payload::new(start, length) };
        Ok(Arrived {
            entry,
            payload,
            claim: &slot.claim,
        })
    }

    #[inline]
    pub fn consumed(&self) -> u64 {
        self.consumed.load(Acquire)
    }

    /// Gives the producer back everything before `position`.
    #[inline]
    pub fn release(&self, position: u64) {
        self.consumed.store(position, Release);
    }
}

pub struct Producer {
    mapping: Mapping,
    produced: u64,
    /// What is known to be consumed. The shared count is read only when this is not enough.
    consumed: u64,
    /// Counts data bytes without wrapping.
    data_end: u64,
    /// `data_end` before each slot in use was filled.
    data_starts: Box<[u64; SLOTS]>,
    /// `produced` when the peer last sent an entry.
    pub answered_at: u64,
    pub stores: Stores,
}

impl Producer {
    /// Panics unless the mapping can hold a ring.
    pub fn new(mapping: Mapping) -> Self {
        assert!(mapping.length() >= size_of::<Ring>());
        Self {
            mapping,
            produced: 0,
            consumed: 0,
            data_end: 0,
            data_starts: Box::new([0; SLOTS]),
            answered_at: 0,
            stores: Stores::default(),
        }
    }

    #[inline]
    pub fn ring(&self) -> &Ring {
        // SAFETY: the mapping is one ring, for which any bits are valid.
        unsafe { &*self.mapping.start().cast() }
    }

    /// The position after the last entry.
    #[inline]
    pub fn produced(&self) -> u64 {
        self.produced
    }

    /// Entries since the peer last sent one.
    #[inline]
    pub fn streak(&self) -> u64 {
        self.produced - self.answered_at
    }

    #[inline]
    pub fn refresh(&mut self) -> u64 {
        self.note_consumed(self.ring().consumed());
        self.consumed
    }

    #[inline]
    pub fn note_consumed(&mut self, position: u64) {
        self.consumed = position.clamp(self.consumed, self.produced);
    }

    #[inline]
    pub fn has_consumed(&mut self, position: u64) -> bool {
        self.consumed >= position || self.refresh() >= position
    }

    #[inline(always)]
    pub fn has_room(&mut self, length: usize) -> bool {
        self.fits(length) || {
            self.refresh();
            self.fits(length)
        }
    }

    /// As `has_room`, by what is known already.
    #[inline(always)]
    pub fn fits(&self, length: usize) -> bool {
        let in_use = self.produced - self.consumed;
        let oldest = || self.data_starts[self.consumed as usize % SLOTS];
        if unlikely(in_use >= SLOTS as u64) {
            return false;
        }
        if length <= INLINE_BYTES {
            return true;
        }
        rarely();
        in_use == 0 || self.data_start(length) + length as u64 - oldest() <= DATA_BYTES as u64
    }

    /// A payload never wraps.
    #[inline]
    fn data_start(&self, length: usize) -> u64 {
        if self.data_end as usize % DATA_BYTES + length > DATA_BYTES {
            self.data_end.next_multiple_of(DATA_BYTES as u64)
        } else {
            self.data_end
        }
    }

    /// Publishes an entry, for which there must be room, with `length` bytes from `offset` on.
    /// Returns the position after it.
    ///
    /// # Safety
    /// The segments must be readable, and hold that range.
    #[inline(always)]
    pub unsafe fn push(
        &mut self,
        entry: impl FnOnce() -> Entry,
        segments: &[Segment],
        offset: usize,
        length: usize,
    ) -> u64 {
        let (position, end) = (self.produced, self.produced + 1);
        self.data_starts[position as usize % SLOTS] = self.data_end;
        // SAFETY: as in `ring`.
        let ring = unsafe { &*self.mapping.start().cast::<Ring>() };
        let (slot, mut place) = (ring.slot(position), 0);
        // SAFETY: the caller's promise, and the ring gives `length` bytes.
        unsafe {
            if unlikely(length > INLINE_BYTES) {
                place = self.fill_data_area(segments, offset, length);
            } else {
                gather(segments, offset, length, slot.inline.get().cast());
            }
        }
        // The consumer polls the slot's line, so all stores to it come together at the end.
        let entry = entry();
        let shape = (entry.kind as usize) << 28 | (place / LINE) << 16 | length;
        if matches!(
            entry.kind,
            Kind::SplitWrite | Kind::SplitSend | Kind::SplitRead
        ) {
            slot.claim.open();
        }
        slot.shape.store(shape as u32, Relaxed);
        slot.queue_pair.store(entry.queue_pair, Relaxed);
        slot.key.store(entry.key, Relaxed);
        slot.immediate.store(entry.immediate, Relaxed);
        slot.extent.store(entry.extent, Relaxed);
        slot.stamp.store(end as u32, Release);
        self.produced = end;
        if self.streak() > 1 {
            // Their lines then travel while the announcement's fence waits for this one.
            // Where the ring wraps these are the wrong lines, which costs less than to find the right ones.
            let ahead = |slots| std::ptr::from_ref(slot).wrapping_add(slots);
            (1..=3).for_each(|slots| cache::prepare_to_write(ahead(slots)));
            if (IN_FIRST_LINE + 1..=INLINE_BYTES).contains(&length) {
                cache::prepare_to_write(ahead(3).wrapping_byte_add(LINE));
            }
        }
        end
    }

    /// Returns the payload's place.
    ///
    /// # Safety
    /// As for `push`.
    #[inline(never)]
    unsafe fn fill_data_area(
        &mut self,
        segments: &[Segment],
        offset: usize,
        length: usize,
    ) -> usize {
        assert!(length <= LONGEST_PAYLOAD);
        let start = self.data_start(length);
        let has_gap = (READ_AHEAD..=cache::LONGEST_PLAIN).contains(&length);
        let stride = length.next_multiple_of(LINE) + if has_gap { READ_AHEAD } else { 0 };
        self.data_end = start + stride as u64;
        let place = start as usize % DATA_BYTES;
        // SAFETY: the caller's promise, and a payload never wraps.
        unsafe {
            let to = self.ring().data.get().cast::<u8>().add(place);
            match segments {
                [only] => (self.stores).copy((only.address as *const u8).add(offset), to, length),
                _ => gather(segments, offset, length, to),
            }
        }
        // A stream asks for the lines of its third payload from now. A longer copy takes them faster by itself.
        if length <= cache::LONGEST_PLAIN && self.streak() > 0 {
            let data = self.ring().data.get().cast::<u8>();
            let next = place + 3 * stride;
            for offset in (next..next + length).step_by(LINE) {
                cache::prepare_to_write(data.wrapping_add(offset % DATA_BYTES));
            }
        }
        place
    }

    /// Starts taking the next slot from the peer, who polls it, so that an answer need not wait for that.
    /// Only if our last payload was inline: the peer would have the slot back before a longer one is copied.
    #[inline(always)]
    pub fn prepare_answer(&self) {
        if self.data_starts[self.produced.wrapping_sub(1) as usize % SLOTS] == self.data_end {
            let slot = self.ring().slot(self.produced);
            cache::prepare_to_write(slot);
            cache::prepare_to_write(std::ptr::from_ref(slot).wrapping_byte_add(LINE));
        }
    }

    /// Publishes an entry whose payload is ours.
    pub fn push_bytes(&mut self, entry: &Entry, bytes: &[u8]) {
        let whole = Segment {
            address: bytes.as_ptr() as u64,
            length: bytes.len() as u32,
            key: Default::default(),
        };
        // SAFETY: the segment is the slice.
        unsafe { self.push(|| *entry, &[whole], 0, bytes.len()) };
    }

    /// The claim at `position`, unless its slot has been reused.
    pub fn claim(&self, position: u64) -> Option<&Claim> {
        (self.produced - position <= SLOTS as u64).then(|| &self.ring().slot(position).claim)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_payload_must_end_inside_the_ring() {
        // SAFETY: a new ring is all zeros.
        let ring = unsafe { Box::<Ring>::new_zeroed().assume_init() };
        let is_read = |offset: usize, length: usize| {
            let shape = (Kind::Send as usize) << 28 | (offset / LINE) << 16 | length;
            ring.read(ring.slot(0), Shape(shape as u32)).is_ok()
        };
        assert!(is_read(DATA_BYTES - 1024, 1024));
        assert!(!is_read(DATA_BYTES - 1024, 1025));
        assert!(!is_read(DATA_BYTES + LINE, 1024));
    }
}
