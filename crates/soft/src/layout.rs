//! A port's home: the memory that its peers map.
//!
//! All of it is atomics, starts as zeros, and is sparse. A peer can write anything here, so a value
//! is loaded once and then checked, and the owner keeps its own copy of what it relies on.

use std::marker::PhantomData;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use rustix::fs::{FallocateFlags, fallocate};

use super::bell::{Bell, MOST_LINKS};
use super::numbers::Numbering;
use super::regions::{Grant, RegionRecord};
use super::ring::{RING_BYTES, Ring};
use super::turns::Turns;
use fabric::{Key, Mapping};
use sys::error::Result;
use sys::fork::UnsharedFd;
use sys::hand_over;
use sys::sync::{AtomicU32, AtomicU64, WaitFlag, fence};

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
    pub management_qkey: AtomicU32,
    /// How many records of keys, and of queues, have ever been used. Peers map no more.
    pub keys_used: AtomicU32,
    pub queues_used: AtomicU32,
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
    /// Closed because a write or an atomic had no right to its place.
    Denied,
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
    /// Entries of writes and atomics that were ever carried out. It wraps.
    pub stored: AtomicU32,
    /// What the last atomic found.
    pub fetched: AtomicU64,
    pub turns: Turns,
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

/// How much of each table a peer maps at first.
const FIRST_MAPPED: usize = 256 << 10;

/// The start of an array of records, which are all atomics. Its length is a power of two.
struct Table<T> {
    mapping: Mapping,
    mask: usize,
    records: PhantomData<T>,
}

impl<T> Table<T> {
    fn map(file: BorrowedFd<'_>, offset: usize, bytes: usize) -> Result<Self> {
        Ok(Self {
            mapping: Mapping::sparse(file, offset as u64, bytes)?,
            mask: bytes / size_of::<T>() - 1,
            records: PhantomData,
        })
    }

    /// A number whose record is not mapped gives the record of another, which does not name it.
    #[inline]
    fn at(&self, number: u32) -> &T {
        let first = self.mapping.start().cast::<T>();
        // SAFETY: the index is masked to fit, and any bits are valid atomics.
        unsafe { &*first.add(number as usize & self.mask) }
    }

    /// Maps the record at `index`, which is inside the whole table, unless it was never used.
    #[cold]
    fn cover(&mut self, index: usize, used: &AtomicU32) -> bool {
        if index > self.mask && index < used.load(Acquire) as usize {
            let count = (index + 1).next_power_of_two();
            match self.mapping.extend(count * size_of::<T>()) {
                Ok(()) => self.mask = count - 1,
                Err(error) => log::error!("mapping more of a peer on shm: {error}"),
            }
        }
        index <= self.mask
    }
}

/// The part of a home that peers read. They map it only as far as they need.
pub struct Tables {
    header: Mapping,
    regions: Table<RegionRecord>,
    queues: Table<QueueRecord>,
}

impl Tables {
    pub fn of_peer(file: BorrowedFd<'_>) -> Result<Self> {
        hand_over::check_sealed(file, HOME_BYTES as u64)?;
        Self::map(file, FIRST_MAPPED, FIRST_MAPPED)
    }

    fn map(file: BorrowedFd<'_>, region_bytes: usize, queue_bytes: usize) -> Result<Self> {
        Ok(Self {
            header: Mapping::sparse(file, 0, PAGE)?,
            regions: Table::map(file, REGIONS_AT, region_bytes)?,
            queues: Table::map(file, QUEUES_AT, queue_bytes)?,
        })
    }

    #[inline]
    pub fn header(&self) -> &Header {
        // SAFETY: the mapping holds it, and any bits are valid atomics.
        unsafe { &*self.header.start().cast() }
    }

    #[inline]
    pub fn region(&self, key: Key) -> &RegionRecord {
        self.regions.at(key.0)
    }

    #[inline]
    pub fn queue(&self, number: u32) -> &QueueRecord {
        self.queues.at(number)
    }

    /// The record of a key that has just been made.
    pub fn new_region(&self, key: Key) -> &RegionRecord {
        (self.header().keys_used).fetch_max(KEYS.index(key.0) as u32 + 1, Relaxed);
        self.region(key)
    }

    /// The same for a queue.
    pub fn new_queue(&self, number: u32) -> &QueueRecord {
        (self.header().queues_used).fetch_max(QUEUE_NUMBERS.index(number) as u32 + 1, Relaxed);
        self.queue(number)
    }

    /// Whether a peer's key gives what is needed.
    #[inline]
    pub fn allows(&mut self, key: Key, need: &Grant) -> bool {
        self.region(key).allows(key, need) || {
            // SAFETY: as in `header`.
            let header = unsafe { &*self.header.start().cast::<Header>() };
            self.regions.cover(KEYS.index(key.0), &header.keys_used)
                && self.region(key).allows(key, need)
        }
    }

    /// Makes [`queue`](Self::queue) find a peer's record. That may move the others.
    pub fn cover_queue(&mut self, number: u32) -> bool {
        // SAFETY: as in `header`.
        let header = unsafe { &*self.header.start().cast::<Header>() };
        (self.queues).cover(QUEUE_NUMBERS.index(number), &header.queues_used)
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
    rings: Mapping,
    file: UnsharedFd,
}

impl Home {
    pub fn create() -> Result<Self> {
        let file = UnsharedFd::open(|| hand_over::create_sealed("daplomcm", HOME_BYTES as u64))?;
        let region_bytes = QUEUES_AT - REGIONS_AT;
        Ok(Self {
            tables: Tables::map(file.as_fd(), region_bytes, TABLE_BYTES - QUEUES_AT)?,
            rings: Mapping::sparse(file.as_fd(), TABLE_BYTES as u64, HOME_BYTES - TABLE_BYTES)?,
            file,
        })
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
        let offset = ring_offset(link) - TABLE_BYTES;
        // SAFETY: the offset is that of a ring, for which any bits are valid.
        unsafe { &*self.rings.start().add(offset).cast() }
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
