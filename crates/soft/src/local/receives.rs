//! A receive queue, and the credit that it publishes.
//!
//! A message is sent only against a posted receive, so one queue pair never blocks another.

use std::sync::atomic::Ordering::{Relaxed, Release};

use fabric::{Access, PostError, Segment, Status};
use sys::hint::{rarely, unlikely};

use super::grant::DomainId;
use super::published::{PUBLISHED_RECEIVES, QueueRecord};
use super::regions::Regions;
use super::work_queue::WorkQueue;

/// Behind so many receives, a sender that finds no credit has long to wait anyway.
pub const SHALLOW: usize = if cfg!(loom) { 2 } else { 64 };
// So that half of a deep queue is a later message than the next.
const _: () = assert!(SHALLOW >= 2);

/// A send above this may go straight into its receive.
pub const DIRECT_ABOVE: u32 = 8 << 10;

#[derive(Clone, Copy)]
pub struct Receive {
    pub id: u64,
    capacity: u32,
    /// The generation of the regions in which it was found valid, or 0.
    generation: u64,
}

impl Receive {
    /// Stands for a list whose keys are checked when it is filled.
    pub fn unchecked(segments: &[Segment]) -> Self {
        Self {
            id: 0,
            capacity: Segment::total(segments) as u32,
            generation: 0,
        }
    }

    /// What becomes of a message of this length.
    #[inline(always)]
    pub fn judge(&self, length: usize) -> Status {
        if length <= self.capacity as usize {
            return Status::Success;
        }
        rarely();
        if self.generation == 0 {
            Status::LocalProtection
        } else {
            Status::LocalLength
        }
    }

    #[inline(always)]
    pub fn is_still_valid(
        &self,
        regions: &Regions,
        domain: DomainId,
        segments: &[Segment],
    ) -> bool {
        self.generation == regions.generation || {
            rarely();
            regions.allows_list(domain, segments, Access::LOCAL_WRITE)
        }
    }
}

/// In this order, `posted` does not lie beside the queue's length. The compiler would raise both in
/// one wide access, which has to wait for the last narrow store to either.
#[repr(C)]
pub struct Receives {
    pub queue: WorkQueue<Receive>,
    pub domain: DomainId,
    /// On a shared queue no sender can know which receive will be its own.
    is_shared: bool,
    pub posted: u64,
    smallest: u32,
    /// Some receive has been worth publishing.
    is_varied: bool,
    /// The message at which to look again for a sender that waits, or 0 for at every post.
    looks_at: u64,
}

impl Receives {
    pub fn new(domain: DomainId, depth: u32, segments: u32, is_shared: bool) -> Option<Self> {
        Some(Self {
            domain,
            queue: WorkQueue::new(depth, segments)?,
            is_shared,
            posted: 0,
            smallest: u32::MAX,
            is_varied: false,
            looks_at: 0,
        })
    }

    /// Returns whether a sender waits for it.
    #[inline(always)]
    pub fn post(
        &mut self,
        record: &QueueRecord,
        regions: &Regions,
        id: u64,
        segments: &[Segment],
    ) -> Result<bool, PostError> {
        if unlikely(!self.queue.takes(segments)) {
            return Err(PostError::TooManySegments);
        }
        if unlikely(self.queue.is_full()) {
            return Err(PostError::QueueFull);
        }
        // A receive that will fail promises no room, so its sender waits for the verdict.
        let (capacity, generation) =
            match regions.allows_list(self.domain, segments, Access::LOCAL_WRITE) {
                true => (
                    Segment::total(segments).min(u32::MAX.into()) as u32,
                    regions.generation,
                ),
                false => (0, 0),
            };
        let waiting = self.queue.len();
        self.queue.push(
            Receive {
                id,
                capacity,
                generation,
            },
            segments,
        );
        self.posted += 1;
        if unlikely(capacity != self.smallest) {
            self.note_capacity(record, capacity);
        }
        if unlikely(self.is_varied) && waiting < PUBLISHED_RECEIVES {
            self.publish(record, waiting);
        }
        record.counts.posted.store(self.posted, Release);
        Ok(self.looks_at == 0 && self.is_awaited(record))
    }

    /// Looks whether a sender waits for credit. One that begins to wait later has used all that is
    /// posted by now. So in a deep queue, the next look can wait for half of those messages.
    #[inline(always)]
    fn is_awaited(&mut self, record: &QueueRecord) -> bool {
        self.looks_at = match self.queue.len() {
            depth if depth <= SHALLOW || self.is_shared => 0,
            depth => self.posted - depth as u64 / 2,
        };
        record.counts.awaits_credit.lower()
    }

    /// Call before the `nth` message, from 1, takes its receive. True if a sender must be told of credit.
    #[inline(always)]
    pub fn is_awaited_at(&mut self, record: &QueueRecord, nth: u64) -> bool {
        unlikely(nth == self.looks_at) && self.is_awaited(record)
    }

    /// For a sender that cannot read the record, and so may wait with fewer messages on their way.
    pub fn report_next_post(&mut self, record: &QueueRecord) {
        record.counts.awaits_credit.raise();
        self.looks_at = 0;
    }

    #[inline(never)]
    fn note_capacity(&mut self, record: &QueueRecord, capacity: u32) {
        self.is_varied |= !self.is_shared && (capacity > DIRECT_ABOVE || self.smallest != u32::MAX);
        if capacity < self.smallest {
            self.smallest = capacity;
            record.smallest.store(capacity, Relaxed);
        }
    }

    /// Publishes a receive if that tells a sender more than `smallest` does.
    #[inline(never)]
    fn publish(&mut self, record: &QueueRecord, nth: usize) {
        let message = self.posted - (self.queue.len() - nth) as u64;
        if let Some((receive, [first, ..])) = self.queue.get_mut(nth)
            && receive.capacity > self.smallest.min(DIRECT_ABOVE)
        {
            record.publish_receive(message, receive.capacity, *first);
        }
    }

    #[inline(always)]
    pub fn take(&mut self, record: &QueueRecord) -> Option<(Receive, &[Segment])> {
        if unlikely(self.is_varied) && self.queue.len() > PUBLISHED_RECEIVES {
            self.publish(record, PUBLISHED_RECEIVES);
        }
        self.queue.pop()
    }

    /// Makes every queued receive claimable, given that none of the `claimed` is still owed one.
    pub fn renew_credit(&mut self, record: &QueueRecord, claimed: u64) {
        self.posted = claimed.min(self.posted + 1) + self.queue.len() as u64;
        record.counts.posted.store(self.posted, Release);
    }

    /// False if what is posted would not fit, or the memory cannot be had.
    pub fn resize(&mut self, depth: u32) -> bool {
        let resized = WorkQueue::new(depth, self.queue.stride() as u32);
        let Some(mut resized) = resized.filter(|_| depth as usize >= self.queue.len()) else {
            return false;
        };
        while let Some((receive, segments)) = self.queue.pop() {
            resized.push(receive, segments);
        }
        self.queue = resized;
        true
    }
}
