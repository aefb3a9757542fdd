//! The ring from one process to another, shared by all their queue pairs.
//!
//! An entry is one slot, whose stamp is stored last. A short payload lies in the slot, so that a
//! small message is one cache line. A longer one lies in the data area, where stale bytes can never
//! be taken for a stamp.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use zerocopy::TryFromBytes;

use super::bell::Heat;
use super::layout::{PAGE, RingMapping};
use super::offer::Offer;
use super::pace::BATCH;
use super::pair::Far;
use super::regions::Hazard;
use super::segments::gather;
use fabric::express::require;
use fabric::{RemoteAddress, Segment};
use sys::cache::{self, LINE, Stores};
use sys::sync::{AtomicU32, AtomicU64, Line, WaitFlag};

pub const SLOTS: usize = if cfg!(loom) { 2 } else { 256 };
const DATA_BYTES: usize = 128 << 10;
pub const RING_BYTES: usize = PAGE + DATA_BYTES;
pub const INLINE_BYTES: usize = cache::SHORT;
pub const LONGEST_PAYLOAD: usize = DATA_BYTES / 8;

#[repr(C)]
pub struct Ring {
    pub heat: Line<Heat>,
    pub hazard: Line<Hazard>,
    consumed: Line<AtomicU64>,
    /// The producer waits for `consumed` to move.
    pub awaited: Line<WaitFlag>,
    /// The same, asleep on this word.
    pub slept_on: Line<WaitFlag>,
    slots: [Slot; SLOTS],
    data: UnsafeCell<[u8; DATA_BYTES]>,
}

#[repr(C, align(128))]
struct Slot {
    stamp: AtomicU32,
    offer: Offer,
    /// From the top: 4 bits of kind, 12 of the payload's offset in lines, 16 of its length.
    shape: AtomicU32,
    queue_pair: AtomicU32,
    key: AtomicU32,
    immediate: AtomicU32,
    extent: AtomicU64,
    inline: UnsafeCell<[u8; INLINE_BYTES]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes)]
#[repr(u8)]
pub enum Kind {
    /// The first part of a send, whose length is the lower half of `extent`. `key` names the shared
    /// queue whose credit it took, as in the next two. It also carries a [`CreditNote`].
    Send = 1,
    /// A send of `extent` bytes that is already in its published receive.
    Pushed,
    /// A write of `extent` bytes that is already in place, with its immediate.
    Written,
    /// A further part of a send.
    More,
    /// Bytes to write at `extent`, under `key`.
    Write,
    /// An atomic on the word at `extent`, under `key`. The payload is its operands.
    FetchAndAdd,
    CompareAndSwap,
    /// An [`Offer`] to copy half of a long request, at `extent` under `key`. `immediate` is its
    /// length, and the payload is the initiator's end of it.
    HalfWrite,
    HalfSend,
    HalfRead,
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
    #[inline]
    pub fn message(kind: Kind, far: &Far, length: u32) -> Self {
        Self {
            kind,
            queue_pair: far.number,
            key: far.shared_queue,
            immediate: 0,
            extent: length.into(),
        }
    }

    #[inline]
    pub fn aimed(kind: Kind, far: &Far, to: RemoteAddress, immediate: u32) -> Self {
        Self {
            kind,
            queue_pair: far.number,
            key: to.key.0,
            immediate,
            extent: to.address,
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

    #[inline]
    pub fn note(&self) -> CreditNote {
        CreditNote {
            queue_pair: (self.extent >> 32) as u32,
            posted: self.immediate,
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
pub struct Arrived<'a> {
    pub entry: Entry,
    pub payload: *const u8,
    pub length: usize,
    pub offer: &'a Offer,
}

/// The peer broke the ring's rules.
#[derive(Clone, Copy, Debug)]
pub struct Breach(pub &'static str);

impl Ring {
    /// Zeros are not valid as the atomics of loom.
    ///
    /// # Safety
    /// `ring` must be zeroed memory to which nothing refers.
    #[cfg(all(test, loom))]
    pub unsafe fn prepare_for_model(ring: *mut Self) {
        let slot = |_| Slot {
            stamp: Default::default(),
            offer: Default::default(),
            shape: Default::default(),
            queue_pair: Default::default(),
            key: Default::default(),
            immediate: Default::default(),
            extent: Default::default(),
            inline: [0; INLINE_BYTES].into(),
        };
        // SAFETY: the caller's promise.
        unsafe {
            (&raw mut (*ring).heat).write(Default::default());
            (&raw mut (*ring).hazard).write(Default::default());
            (&raw mut (*ring).consumed).write(Default::default());
            (&raw mut (*ring).awaited).write(Default::default());
            (&raw mut (*ring).slept_on).write(Default::default());
            (&raw mut (*ring).slots).write(std::array::from_fn(slot));
        }
    }

    #[inline]
    fn slot(&self, position: u64) -> &Slot {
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

    #[inline(always)]
    pub fn peek(&self, position: u64) -> Option<Result<Arrived<'_>, Breach>> {
        let (stamp, expected) = self.stamp(position);
        if stamp.load(Acquire) != expected {
            return None;
        }
        Some(self.read(self.slot(position)))
    }

    /// As `peek`, for an entry of that kind whose payload lies in its slot.
    #[inline(always)]
    pub fn peek_short(&self, position: u64, kind: Kind) -> Option<Arrived<'_>> {
        let ((stamp, expected), slot) = (self.stamp(position), self.slot(position));
        require!(stamp.load(Acquire) == expected);
        let length = (slot.shape.load(Relaxed)).wrapping_sub((kind as u32) << 28) as usize;
        require!(length <= INLINE_BYTES);
        Some(self.arrived(slot, kind, 0, length))
    }

    #[inline(always)]
    fn read<'a>(&'a self, slot: &'a Slot) -> Result<Arrived<'a>, Breach> {
        let shape = slot.shape.load(Relaxed) as usize;
        let (offset, length) = ((shape >> 16 & 0xfff) * LINE, shape & 0xffff);
        if offset + length > DATA_BYTES {
            return Err(Breach("a payload outside the ring"));
        }
        let kind = zerocopy::try_transmute!((shape >> 28) as u8);
        Ok(self.arrived(
            slot,
            kind.or(Err(Breach("an unknown entry")))?,
            offset,
            length,
        ))
    }

    #[inline(always)]
    fn arrived<'a>(
        &'a self,
        slot: &'a Slot,
        kind: Kind,
        offset: usize,
        length: usize,
    ) -> Arrived<'a> {
        let entry = Entry {
            kind,
            queue_pair: slot.queue_pair.load(Relaxed),
            key: slot.key.load(Relaxed),
            immediate: slot.immediate.load(Relaxed),
            extent: slot.extent.load(Relaxed),
        };
        Arrived {
            entry,
            payload: self.payload(slot, offset, length),
            length,
            offer: &slot.offer,
        }
    }

    #[inline]
    fn payload(&self, slot: &Slot, offset: usize, length: usize) -> *mut u8 {
        if length <= INLINE_BYTES {
            slot.inline.get().cast()
        } else {
            self.data.get().cast::<u8>().wrapping_add(offset)
        }
    }

    /// Gives the producer back everything before `position`.
    #[inline]
    pub fn release(&self, position: u64) {
        self.consumed.store(position, Release);
    }
}

pub struct Producer {
    mapping: RingMapping,
    produced: u64,
    /// What is known to be consumed. The shared count is read only when this is not enough.
    consumed: u64,
    /// Counts data bytes without wrapping.
    data_end: u64,
    /// `data_end` before each slot in use was filled.
    data_starts: Box<[u64; SLOTS]>,
    /// Entries since the peer last sent one.
    pub streak: u64,
    pub stores: Stores,
}

impl Producer {
    pub fn new(mapping: RingMapping) -> Self {
        Self {
            mapping,
            produced: 0,
            consumed: 0,
            data_end: 0,
            data_starts: Box::new([0; SLOTS]),
            streak: 0,
            stores: Stores::default(),
        }
    }

    #[inline]
    pub fn ring(&self) -> &Ring {
        self.mapping.ring()
    }

    /// The position after the last entry.
    #[inline]
    pub fn produced(&self) -> u64 {
        self.produced
    }

    pub fn refresh(&mut self) -> u64 {
        self.note_consumed(self.ring().consumed.load(Acquire));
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

    #[inline]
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
        in_use < SLOTS as u64
            && (length <= INLINE_BYTES
                || in_use == 0
                || self.data_start(length) + length as u64 - oldest() <= DATA_BYTES as u64)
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
        entry: &Entry,
        segments: &[Segment],
        offset: usize,
        length: usize,
    ) -> u64 {
        assert!(length <= LONGEST_PAYLOAD);
        let (position, end) = (self.produced, self.produced + 1);
        self.data_starts[position as usize % SLOTS] = self.data_end;
        let mut place = 0;
        if length > INLINE_BYTES {
            let start = self.data_start(length);
            self.data_end = (start + length as u64).next_multiple_of(LINE as u64);
            place = start as usize % DATA_BYTES;
        }
        let ring = self.mapping.ring();
        let slot = ring.slot(position);
        let to = ring.payload(slot, place, length);
        // SAFETY: the caller's promise, and the ring has just given `length` bytes.
        unsafe {
            match segments {
                [only] => (self.stores).copy((only.address as *const u8).add(offset), to, length),
                _ => gather(segments, offset, length, to),
            }
        }
        // The consumer polls the slot's line, so all stores to it come together at the end.
        let shape = (entry.kind as usize) << 28 | (place / LINE) << 16 | length;
        slot.offer.open();
        slot.shape.store(shape as u32, Relaxed);
        slot.queue_pair.store(entry.queue_pair, Relaxed);
        slot.key.store(entry.key, Relaxed);
        slot.immediate.store(entry.immediate, Relaxed);
        slot.extent.store(entry.extent, Relaxed);
        slot.stamp.store(end as u32, Release);
        self.produced = end;
        self.streak += 1;
        if self.streak.is_multiple_of(BATCH) {
            self.claim_lines();
        }
        end
    }

    /// Takes the lines of the next free slots from the consumer, all in one trip. In a dialogue that
    /// would only cost the consumer a miss on each empty slot.
    #[cold]
    #[inline(never)]
    fn claim_lines(&self) {
        let end = (self.produced + BATCH).min(self.consumed + SLOTS as u64);
        for position in self.produced..end {
            self.ring().slot(position).key.store(0, Relaxed);
        }
    }

    /// In a dialogue, takes the lines for another such payload from the consumer, while the answer
    /// is on its way.
    #[inline(always)]
    pub fn prepare_for_more(&self, length: usize) {
        if length > INLINE_BYTES && self.streak == 1 && self.stores.use_cache() {
            let start = self.data_start(length) as usize % DATA_BYTES;
            let data = self.ring().data.get().cast::<u8>();
            for offset in (start..start + length).step_by(LINE) {
                cache::prepare_to_write(data.wrapping_add(offset));
            }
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
        unsafe { self.push(entry, &[whole], 0, bytes.len()) };
    }

    /// The offer at `position`, unless its slot has been reused.
    pub fn offer(&self, position: u64) -> Option<&Offer> {
        (self.produced - position <= SLOTS as u64).then(|| &self.ring().slot(position).offer)
    }
}
