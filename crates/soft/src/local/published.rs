//! What a port publishes of its regions and queues, for senders on the same host to read.
//!
//! All of it is atomics, starts as zeros, and is sparse. A peer can write anything here, so a value
//! is loaded once and then checked, and the owner keeps its own copy of what it relies on.

use std::marker::PhantomData;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use fabric::{Access, Key, Mapping, Segment};
use sys::error::Result;
use sys::sync::{AtomicU32, AtomicU64, WaitFlag, fence};

use super::grant::{DomainId, Grant};

pub const KEY_BITS: u32 = 20;
pub const QUEUE_NUMBER_BITS: u32 = 19;
/// How many of a queue's next receives can be published.
pub const PUBLISHED_RECEIVES: usize = 4;

/// Every part starts on a multiple of the largest page size in use.
pub const PAGE: usize = 64 << 10;
const REGION_BYTES: usize = size_of::<RegionRecord>() << KEY_BITS;
const QUEUE_BYTES: usize = size_of::<QueueRecord>() << QUEUE_NUMBER_BITS;
pub const TABLE_BYTES: usize = PAGE + REGION_BYTES + QUEUE_BYTES;
/// How much of each table a peer maps at first.
const FIRST_MAPPED: usize = 256 << 10;

#[derive(Default)]
#[repr(C)]
pub struct RegionRecord {
    key: AtomicU32,
    domain: AtomicU32,
    access: AtomicU32,
    address: AtomicU64,
    length: AtomicU64,
}

impl RegionRecord {
    pub fn publish(&self, key: Key, grant: &Grant) {
        self.domain.store(grant.domain.0, Relaxed);
        self.access.store(grant.access.bits(), Relaxed);
        self.address.store(grant.address, Relaxed);
        self.length.store(grant.length, Relaxed);
        self.key.store(key.0, Release);
    }

    /// Then wait for the copies that have seen the key.
    pub fn withdraw(&self) {
        self.key.store(0, Relaxed);
        fence(SeqCst);
    }

    #[inline(always)]
    pub fn allows(&self, key: Key, need: &Grant) -> bool {
        key.0 != 0
            && self.key.load(Acquire) == key.0
            && Grant {
                domain: DomainId(self.domain.load(Relaxed)),
                access: Access::from_bits_retain(self.access.load(Relaxed)),
                address: self.address.load(Relaxed),
                length: self.length.load(Relaxed),
            }
            .covers(need)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PublishedState {
    Unconnected = 1,
    Open,
    Closed,
    /// Closed because a message did not fit its receive, or half of a request could not be copied.
    Refused,
    /// Closed because a write or an atomic had no right to its place.
    Denied,
}

/// A queue pair, or a shared receive queue. Its first cache line is one that the owner seldom
/// writes, and its second one that the owner writes for each message.
#[derive(Default)]
#[repr(C, align(64))]
pub struct QueueRecord {
    /// The number and the [`PublishedState`], which change together.
    state: AtomicU64,
    pub domain: AtomicU32,
    pub remote_port: AtomicU32,
    pub remote_number: AtomicU32,
    /// The shared queue that it receives from, or 0.
    pub shared_queue: AtomicU32,
    /// No receive was ever shorter.
    pub smallest: AtomicU32,
    /// On a shared queue, the receives ever promised to a message. On one of its queue pairs, those
    /// that the sender has claimed or is about to.
    pub claimed: AtomicU64,
    /// Above, how many receives of its shared queue the sender wants; below, how many are set aside.
    pub turns: AtomicU64,
    pub counts: Counts,
    receives: [PublishedReceive; PUBLISHED_RECEIVES],
}

#[derive(Default)]
#[repr(C, align(64))]
pub struct Counts {
    /// Receives ever posted, which is the senders' credit.
    pub posted: AtomicU64,
    /// Messages ever received whole.
    pub delivered: AtomicU64,
    pub awaits_credit: WaitFlag,
    /// Writes and atomics that were ever carried out. It wraps.
    pub stored: AtomicU32,
    /// What the last atomic found.
    pub fetched: AtomicU64,
}

#[derive(Default)]
#[repr(C, align(32))]
struct PublishedReceive {
    /// One more than the message that it is for.
    message: AtomicU64,
    capacity: AtomicU32,
    /// The first segment.
    address: AtomicU64,
    length: AtomicU32,
    key: AtomicU32,
}

impl QueueRecord {
    /// Readies a record that an earlier queue may have used.
    pub fn reset(&self) {
        self.state.store(0, Relaxed);
        let (counts, messages) = (&self.counts, self.receives.iter().map(|it| &it.message));
        for count in messages.chain([
            &counts.posted,
            &counts.delivered,
            &self.claimed,
            &self.turns,
        ]) {
            count.store(0, Release);
        }
        counts.stored.store(0, Release);
        self.smallest.store(u32::MAX, Release);
    }

    #[inline(always)]
    pub fn is(&self, state: PublishedState, number: u32) -> bool {
        self.state.load(Acquire) == u64::from(number) << 32 | state as u64
    }

    pub fn belongs_to(&self, number: u32) -> bool {
        (self.state.load(Acquire) >> 32) as u32 == number
    }

    /// After a close, deliver what has been sent, and wait for the copies that are under way.
    pub fn set_state(&self, state: PublishedState, number: u32) {
        self.state
            .store(u64::from(number) << 32 | state as u64, Release);
        fence(SeqCst);
    }

    pub fn publish_receive(&self, message: u64, capacity: u32, first: Segment) {
        let published = &self.receives[message as usize % PUBLISHED_RECEIVES];
        published.capacity.store(capacity, Relaxed);
        published.address.store(first.address, Relaxed);
        published.length.store(first.length, Relaxed);
        published.key.store(first.key.0, Relaxed);
        published.message.store(message + 1, Release);
    }

    /// The capacity and first segment of the receive for `message`, if it is published.
    pub fn receive_for(&self, message: u64) -> Option<(u32, Segment)> {
        let published = &self.receives[message as usize % PUBLISHED_RECEIVES];
        (published.message.load(Acquire) == message + 1).then(|| {
            let first = Segment {
                address: published.address.load(Relaxed),
                length: published.length.load(Relaxed),
                key: Key(published.key.load(Relaxed)),
            };
            (published.capacity.load(Relaxed), first)
        })
    }
}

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
    #[inline(always)]
    fn at(&self, number: u32) -> &T {
        let first = self.mapping.start().cast::<T>();
        // SAFETY: the index is masked to fit, and any bits are valid atomics.
        unsafe { &*first.add(number as usize & self.mask) }
    }

    /// Maps the record at `index`, which is inside the whole table, unless it was never used.
    #[cold]
    fn cover(&mut self, index: usize, used: impl FnOnce() -> u32) -> bool {
        if index > self.mask && index < used() as usize {
            let count = (index + 1).next_power_of_two();
            match self.mapping.extend(count * size_of::<T>()) {
                Ok(()) => self.mask = count - 1,
                Err(error) => log::error!("mapping more of a peer on shm: {error}"),
            }
        }
        index <= self.mask
    }
}

/// The records of one port. They lie at the start of a file, behind a page whose first two words say
/// how many of each kind were ever used. The rest of that page is not theirs.
pub struct Tables {
    first_page: Mapping,
    regions: Table<RegionRecord>,
    queues: Table<QueueRecord>,
}

impl Tables {
    pub fn own(file: BorrowedFd<'_>) -> Result<Self> {
        Self::map(file, REGION_BYTES, QUEUE_BYTES)
    }

    /// They are mapped only as far as they are needed.
    pub fn of_peer(file: BorrowedFd<'_>) -> Result<Self> {
        Self::map(file, FIRST_MAPPED, FIRST_MAPPED)
    }

    fn map(file: BorrowedFd<'_>, region_bytes: usize, queue_bytes: usize) -> Result<Self> {
        Ok(Self {
            first_page: Mapping::sparse(file, 0, PAGE)?,
            regions: Table::map(file, PAGE, region_bytes)?,
            queues: Table::map(file, PAGE + REGION_BYTES, queue_bytes)?,
        })
    }

    #[inline(always)]
    pub fn first_page(&self) -> &Mapping {
        &self.first_page
    }

    /// Of regions, and of queues.
    fn used(first_page: &Mapping) -> &[AtomicU32; 2] {
        // SAFETY: the page holds them, and any bits are valid atomics.
        unsafe { &*first_page.start().cast() }
    }

    #[inline(always)]
    pub fn region(&self, key: Key) -> &RegionRecord {
        self.regions.at(key.0)
    }

    #[inline(always)]
    pub fn queue(&self, number: u32) -> &QueueRecord {
        self.queues.at(number)
    }

    /// The record of a key that has just been made.
    pub fn new_region(&self, key: Key) -> &RegionRecord {
        Self::used(&self.first_page)[0].fetch_max(key.0 % (1 << KEY_BITS) + 1, Relaxed);
        self.region(key)
    }

    /// The same for a queue, reset.
    pub fn new_queue(&self, number: u32) -> &QueueRecord {
        Self::used(&self.first_page)[1].fetch_max(number % (1 << QUEUE_NUMBER_BITS) + 1, Relaxed);
        self.queue(number).reset();
        self.queue(number)
    }

    /// Whether a peer's key gives what is needed.
    #[inline(always)]
    pub fn allows(&mut self, key: Key, need: &Grant) -> bool {
        loop {
            if self.region(key).allows(key, need) {
                return true;
            }
            let index = key.0 as usize % (1 << KEY_BITS);
            let used = || Self::used(&self.first_page)[0].load(Acquire);
            if index <= self.regions.mask || !self.regions.cover(index, used) {
                return false;
            }
        }
    }

    /// Makes [`queue`](Self::queue) find a peer's record. That may move the others.
    pub fn cover_queue(&mut self, number: u32) -> bool {
        let used = || Self::used(&self.first_page)[1].load(Acquire);
        (self.queues).cover(number as usize % (1 << QUEUE_NUMBER_BITS), used)
    }
}

#[cfg(not(loom))]
const _: () = assert!(size_of::<RegionRecord>() == 32 && size_of::<QueueRecord>() == 256);
