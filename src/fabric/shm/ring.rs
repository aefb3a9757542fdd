//! The ring from one process to another, shared by all their queue pairs.
//!
//! An entry is one slot, whose stamp is stored last. A short payload lies in the slot, so that a
//! small message is one cache line. A longer one lies in the data area, where stale bytes can never
//! be taken for a stamp.

use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use super::bell::Heat;
use super::layout::{PAGE, RingMapping};
use super::offer::Offer;
use super::regions::Hazard;
use super::sync::{Line, WaitFlag};

pub const SLOTS: usize = 256;
const DATA_BYTES: usize = 128 << 10;
pub const RING_BYTES: usize = PAGE + DATA_BYTES;
const INLINE_BYTES: usize = 88;
pub const LONGEST_PAYLOAD: usize = DATA_BYTES / 4;

#[repr(C)]
pub struct Ring {
    pub heat: Line<Heat>,
    pub hazard: Line<Hazard>,
    consumed: Line<AtomicU64>,
    /// The producer waits for `consumed` to move.
    pub awaited: Line<WaitFlag>,
    slots: [Slot; SLOTS],
    data: UnsafeCell<[u8; DATA_BYTES]>,
}

#[repr(C, align(128))]
struct Slot {
    stamp: AtomicU32,
    offer: Offer,
    kind: AtomicU32,
    queue_pair: AtomicU32,
    payload_length: AtomicU32,
    payload_offset: AtomicU32,
    key: AtomicU32,
    immediate: AtomicU32,
    extent: AtomicU64,
    inline: UnsafeCell<[u8; INLINE_BYTES]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// The first part of a send of `extent` bytes. `key` names the shared queue whose credit it took,
    /// as in the next two.
    Send = 1,
    /// A send of `extent` bytes that is already in its published receive.
    Pushed,
    /// A write of `extent` bytes that is already in place, with its immediate.
    Written,
    /// A further part of a send.
    More,
    /// An [`Offer`] to write the payload at `extent`, under `key`.
    Write,
    WriteWithImmediate,
    /// `key` is the Q_Key.
    Datagram,
}

impl Kind {
    fn from_code(code: u32) -> Option<Self> {
        use Kind::*;
        let all = [
            Send,
            Pushed,
            Written,
            More,
            Write,
            WriteWithImmediate,
            Datagram,
        ];
        all.get(code.wrapping_sub(1) as usize).copied()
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

    #[inline]
    pub fn peek(&self, position: u64) -> Option<Result<Arrived<'_>, Breach>> {
        let (stamp, expected) = self.stamp(position);
        (stamp.load(Acquire) == expected).then(|| self.read(self.slot(position)))
    }

    #[inline]
    fn read<'a>(&'a self, slot: &'a Slot) -> Result<Arrived<'a>, Breach> {
        let length = slot.payload_length.load(Relaxed) as usize;
        let offset = slot.payload_offset.load(Relaxed) as usize;
        if length > LONGEST_PAYLOAD || offset > DATA_BYTES - length {
            return Err(Breach("a payload outside the ring"));
        }
        let entry = Entry {
            kind: Kind::from_code(slot.kind.load(Relaxed)).ok_or(Breach("an unknown entry"))?,
            queue_pair: slot.queue_pair.load(Relaxed),
            key: slot.key.load(Relaxed),
            immediate: slot.immediate.load(Relaxed),
            extent: slot.extent.load(Relaxed),
        };
        Ok(Arrived {
            entry,
            payload: self.payload(slot, offset, length),
            length,
            offer: &slot.offer,
        })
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
}

impl Producer {
    pub fn new(mapping: RingMapping) -> Self {
        Self {
            mapping,
            produced: 0,
            consumed: 0,
            data_end: 0,
            data_starts: Box::new([0; SLOTS]),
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

    #[inline]
    fn fits(&self, length: usize) -> bool {
        let in_use = self.produced - self.consumed;
        let oldest = self.data_starts[self.consumed as usize % SLOTS];
        in_use < SLOTS as u64
            && (length <= INLINE_BYTES
                || in_use == 0
                || self.data_start(length) + length as u64 - oldest <= DATA_BYTES as u64)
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

    /// Publishes an entry, for which there must be room. `fill` writes `length` bytes.
    #[inline]
    pub fn push(&mut self, entry: &Entry, length: usize, fill: impl FnOnce(*mut u8)) {
        assert!(length <= LONGEST_PAYLOAD);
        if self.consumed == self.produced {
            // Starting over keeps a lightly used ring to a few pages.
            self.data_end = 0;
        }
        self.data_starts[self.produced as usize % SLOTS] = self.data_end;
        let mut offset = 0;
        if length > INLINE_BYTES {
            let start = self.data_start(length);
            self.data_end = (start + length as u64).next_multiple_of(64);
            offset = start as usize % DATA_BYTES;
        }
        let ring = self.mapping.ring();
        let slot = ring.slot(self.produced);
        // The consumer polls the slot's line, so all stores to it come together at the end.
        fill(ring.payload(slot, offset, length));
        slot.offer.open();
        slot.kind.store(entry.kind as u32, Relaxed);
        slot.queue_pair.store(entry.queue_pair, Relaxed);
        slot.payload_length.store(length as u32, Relaxed);
        slot.payload_offset.store(offset as u32, Relaxed);
        slot.key.store(entry.key, Relaxed);
        slot.immediate.store(entry.immediate, Relaxed);
        slot.extent.store(entry.extent, Relaxed);
        self.produced += 1;
        slot.stamp.store(self.produced as u32, Release);
    }

    /// The offer at `position`, unless its slot has been reused.
    pub fn offer(&self, position: u64) -> Option<&Offer> {
        (self.produced - position <= SLOTS as u64).then(|| &self.ring().slot(position).offer)
    }
}
