//! A port's home: the memory that its peers map.
//!
//! All of it is atomics, starts as zeros, and is sparse. A peer can write anything here, so a value
//! is loaded once and then checked, and the owner keeps its own copy of what it relies on.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};

use rustix::fs::{FallocateFlags, fallocate};

use super::bell::{Bell, MOST_LINKS};
use super::numbers::Numbering;
use super::regions::RegionRecord;
use super::ring::{RING_BYTES, Ring};
use super::sync::{AtomicU32, AtomicU64, Line, LinkLock, WaitFlag, fence};
use crate::error::Result;
use crate::fabric::fork::UnsharedFd;
use crate::fabric::{Key, Mapping, hand_over};

/// Ports of different versions refuse each other, so a release that raises it must go on speaking
/// the old one too. An addition takes a bit of [`Header::features`] instead.
pub const VERSION: u32 = 1;
/// It knows `Kind::Tail`.
pub const TAKES_TAILS: u32 = 1;

pub const KEY_BITS: u32 = 20;
pub const KEYS: Numbering<KEY_BITS> = Numbering;
pub const QUEUE_NUMBER_BITS: u32 = 19;
pub const QUEUE_NUMBERS: Numbering<QUEUE_NUMBER_BITS> = Numbering;
/// How many of a queue's next receives can be published.
pub const PUBLISHED: usize = 4;

/// Every part starts on a multiple of the largest page size in use.
pub const PAGE: usize = 64 << 10;
const REGIONS_AT: usize = PAGE;
const QUEUES_AT: usize = REGIONS_AT + KEYS.capacity() * size_of::<RegionRecord>();
const TABLE_BYTES: usize = QUEUES_AT + QUEUE_NUMBERS.capacity() * size_of::<QueueRecord>();
const HOME_BYTES: usize = TABLE_BYTES + MOST_LINKS * RING_BYTES;

#[repr(C)]
pub struct Header {
    pub bell: Bell,
    /// Held by the peer that is inside an atomic operation on this port.
    pub atomic_lock: Line<LinkLock>,
    pub management_qkey: AtomicU32,
    pub features: AtomicU32,
}

impl Header {
    pub fn has(&self, feature: u32) -> bool {
        self.features.load(Acquire) & feature != 0
    }
}

/// A queue pair, or a shared receive queue.
#[derive(Default)]
#[repr(C)]
pub struct QueueRecord {
    pub identity: Identity,
    pub credit: Credit,
    pub published: [PublishedReceive; PUBLISHED],
}

#[derive(Default)]
#[repr(C, align(64))]
pub struct Identity {
    /// The number and the [`Gate`], which change together.
    pub gate: AtomicU64,
    pub zone: AtomicU32,
    pub peer_port: AtomicU32,
    pub peer_number: AtomicU32,
    /// The shared queue that it receives from, or 0.
    pub shared_queue: AtomicU32,
    /// No receive was ever shorter. It seldom changes, so it lies apart from the credit.
    pub smallest: AtomicU32,
}

impl Identity {
    #[inline(always)]
    pub fn gate_is(&self, gate: Gate, number: u32) -> bool {
        self.gate.load(Acquire) == gate.of(number)
    }

    /// Then drain the rings, and wait until no hazard names the pair.
    pub fn shut_gate(&self, gate: Gate, number: u32) {
        self.gate.store(gate.of(number), Release);
        fence(SeqCst);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Gate {
    Unconnected = 1,
    Open,
    Closed,
    /// Closed because a message did not fit its receive, or half of a request could not be copied.
    Refused,
}

impl Gate {
    pub fn of(self, number: u32) -> u64 {
        u64::from(number) << 32 | self as u64
    }
}

#[derive(Default)]
#[repr(C, align(64))]
pub struct Credit {
    /// Receives ever posted.
    pub posted: AtomicU64,
    /// On a shared queue, receives ever promised to a message, and one for each recount. On one of
    /// its pairs, those that the peer has claimed or is about to.
    pub claimed: AtomicU64,
    /// Messages ever received whole.
    pub delivered: AtomicU64,
    pub starved: WaitFlag,
    /// The number of the last entrusted tail that was stored.
    pub last_tail: AtomicU32,
}

#[derive(Default)]
#[repr(C, align(32))]
pub struct PublishedReceive {
    /// One more than the message that it is for.
    pub message: AtomicU64,
    pub capacity: AtomicU32,
    /// The first segment.
    pub address: AtomicU64,
    pub length: AtomicU32,
    pub key: AtomicU32,
}

/// The part of a home that every peer maps.
pub struct Tables(Mapping);

impl Tables {
    pub fn of_peer(file: BorrowedFd<'_>) -> Result<Self> {
        hand_over::check_sealed(file, HOME_BYTES as u64)?;
        Mapping::sparse(file, 0, TABLE_BYTES).map(Self)
    }

    /// `T` must be atomics, and lie inside the mapping.
    #[inline]
    fn at<T>(&self, offset: usize) -> &T {
        // SAFETY: the callers' offsets are aligned and masked to fit, and any bits are valid atomics.
        unsafe { &*self.0.start().add(offset).cast() }
    }

    #[inline]
    pub fn header(&self) -> &Header {
        self.at(0)
    }

    #[inline]
    pub fn region(&self, key: Key) -> &RegionRecord {
        self.at(REGIONS_AT + KEYS.index(key.0) * size_of::<RegionRecord>())
    }

    #[inline]
    pub fn queue(&self, number: u32) -> &QueueRecord {
        self.at(QUEUES_AT + QUEUE_NUMBERS.index(number) * size_of::<QueueRecord>())
    }
}

/// The ring that a peer's home keeps for us.
pub struct RingMapping(Mapping);

impl RingMapping {
    #[cfg(all(test, loom))]
    pub fn for_model() -> Self {
        let mapping = Mapping::private(RING_BYTES).unwrap();
        // SAFETY: the mapping is one ring, and nothing refers to it yet.
        unsafe { Ring::prepare_for_model(mapping.start().cast()) };
        Self(mapping)
    }

    /// `file` has passed [`Tables::of_peer`].
    pub fn of_peer(file: BorrowedFd<'_>, link: usize) -> Result<Self> {
        Mapping::sparse(file, ring_offset(link) as u64, RING_BYTES).map(Self)
    }

    #[inline]
    pub fn ring(&self) -> &Ring {
        // SAFETY: the mapping is one ring, for which any bits are valid.
        unsafe { &*self.0.start().cast() }
    }
}

/// Our own home. Its rings stay mapped for its whole life, so a poll may look at them unlocked.
pub struct Home {
    pub tables: Tables,
    file: UnsharedFd,
}

impl Home {
    pub fn create() -> Result<Self> {
        let file = UnsharedFd::open(|| hand_over::create_sealed("daplomcm", HOME_BYTES as u64))?;
        let tables = Tables(Mapping::sparse(file.as_fd(), 0, HOME_BYTES)?);
        tables.header().features.store(TAKES_TAILS, Release);
        Ok(Self { tables, file })
    }

    pub fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    #[inline]
    pub fn bell(&self) -> &Bell {
        &self.tables.header().bell
    }

    #[inline]
    pub fn ring(&self, link: usize) -> &Ring {
        self.tables.at(ring_offset(link))
    }

    /// Zeroes a ring, and gives its pages back.
    pub fn clear_ring(&self, link: usize) -> rustix::io::Result<()> {
        let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        fallocate(
            &self.file,
            punch,
            ring_offset(link) as u64,
            RING_BYTES as u64,
        )
    }
}

#[inline]
fn ring_offset(link: usize) -> usize {
    TABLE_BYTES + link % MOST_LINKS * RING_BYTES
}

#[cfg(not(loom))]
const _: () = {
    assert!(size_of::<Header>() <= PAGE && size_of::<Ring>() <= RING_BYTES);
    assert!(size_of::<RegionRecord>() == 32 && size_of::<QueueRecord>() == 256);
    assert!(TABLE_BYTES.is_multiple_of(PAGE) && RING_BYTES.is_multiple_of(PAGE));
};
