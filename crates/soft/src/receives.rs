//! A receive queue, and the credit that it publishes to senders.
//!
//! A send enters a ring only against a posted receive, so one queue pair never blocks another.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::layout::{PUBLISHED, QueueRecord};
use super::regions::{Regions, ZoneId};
use super::work_queue::WorkQueue;
use fabric::express::require;
use fabric::{Access, Key, PostError, Segment, Status};

/// A send above this may go straight into its receive.
pub const PUSH_ABOVE: u32 = 8 << 10;

#[derive(Clone, Copy)]
pub struct Receive {
    pub id: u64,
    capacity: u32,
    /// The era of the regions in which it was found valid, or 0.
    era: u64,
}

impl Receive {
    /// What becomes of a message of this length.
    #[inline]
    pub fn judge(&self, length: usize) -> Status {
        if length <= self.capacity as usize {
            Status::Success
        } else if self.era != 0 {
            Status::LocalLength
        } else {
            Status::LocalProtection
        }
    }
}

/// In this order, `posted` does not lie beside the queue's length. The compiler would raise both in
/// one wide access, which has to wait for the last narrow store to either.
#[repr(C)]
pub struct Receives {
    queue: WorkQueue<Receive>,
    pub zone: ZoneId,
    /// On a shared queue no sender can know which receive will be its own.
    shared: bool,
    posted: u64,
    taken: u64,
    smallest: u32,
    /// Some receive has been worth publishing.
    is_varied: bool,
    /// The length of the receives that may be posted with no fence, or else above any length.
    unfenced_length: u64,
}

impl Receives {
    pub fn new(zone: ZoneId, depth: u32, segments: u32, shared: bool) -> Option<Self> {
        Some(Self {
            zone,
            queue: WorkQueue::new(depth, segments)?,
            shared,
            posted: 0,
            taken: 0,
            smallest: u32::MAX,
            is_varied: false,
            unfenced_length: u64::MAX,
        })
    }

    /// Readies a record that an earlier queue may have used.
    pub fn reset(record: &QueueRecord) {
        record.identity.gate.store(0, Relaxed);
        record.credit.posted.store(0, Release);
        record.credit.claimed.store(0, Release);
        record.credit.delivered.store(0, Release);
        record.credit.stored.store(0, Release);
        record.credit.turns.cancel();
        record.identity.smallest.store(u32::MAX, Release);
        for published in &record.published {
            published.message.store(0, Release);
        }
    }

    pub fn depth(&self) -> usize {
        self.queue.depth()
    }

    pub fn stride(&self) -> usize {
        self.queue.stride()
    }

    #[inline]
    pub fn posted(&self) -> u64 {
        self.posted
    }

    pub fn is_empty(&self) -> bool {
        self.queue.len() == 0
    }

    /// Returns whether a sender has waited for it.
    #[inline(always)]
    pub fn post(
        &mut self,
        record: &QueueRecord,
        regions: &Regions,
        id: u64,
        segments: &[Segment],
    ) -> Result<bool, PostError> {
        if segments.len() > self.queue.stride() {
            return Err(PostError::TooManySegments);
        }
        if self.queue.is_full() {
            return Err(PostError::QueueFull);
        }
        // A receive that will fail promises no room, so its sender waits for the verdict.
        let (capacity, era) = match regions.allows_list(self.zone, segments, Access::LOCAL_WRITE) {
            true => (
                Segment::total(segments).min(u32::MAX.into()) as u32,
                regions.era,
            ),
            false => (0, 0),
        };
        if capacity < self.smallest {
            self.is_varied |= !self.is_empty() && !self.shared;
            self.smallest = capacity;
            record.identity.smallest.store(capacity, Relaxed);
        }
        self.queue.push(Receive { id, capacity, era }, segments);
        self.is_varied |= capacity > self.smallest.min(PUSH_ABOVE) && !self.shared;
        if self.is_varied && self.queue.len() <= PUBLISHED {
            self.publish(record, self.queue.len() - 1);
        }
        self.give_credit(record);
        Ok(record.credit.starved.lower())
    }

    /// Lets `post_unfenced` take more of the shortest receives. True if it did not before. Then call
    /// `resume_fencing` soon, and lower the `starved` flag.
    pub fn stop_fencing(&mut self) -> bool {
        let begins = self.unfenced_length == u64::MAX && self.stride() > 0;
        if begins {
            self.unfenced_length = self.smallest.into();
        }
        begins
    }

    pub fn resume_fencing(&mut self) {
        self.unfenced_length = u64::MAX;
    }

    /// A fence would wait for the credit's line, which the sender keeps reading. Without it, a
    /// sender that runs dry just now is missed until the thread looks. That is rare behind several
    /// other receives, where there is also nothing to publish yet. The segment was valid in `era`.
    #[inline(always)]
    pub fn post_unfenced(
        &mut self,
        record: &QueueRecord,
        era: u64,
        id: u64,
        segment: Segment,
    ) -> Option<()> {
        require!(
            u64::from(segment.length) == self.unfenced_length,
            self.queue.len() >= PUBLISHED,
            !self.queue.is_full(),
        );
        let capacity = segment.length;
        self.queue.push(Receive { id, capacity, era }, &[segment]);
        self.give_credit(record);
        Some(())
    }

    /// Makes every queued receive claimable, given that none of the `claimed` is still owed one.
    pub fn renew_credit(&mut self, record: &QueueRecord, claimed: u64) {
        self.posted = claimed.min(self.posted + 1) + self.queue.len() as u64;
        record.credit.posted.store(self.posted, Release);
    }

    #[inline(always)]
    fn give_credit(&mut self, record: &QueueRecord) {
        self.posted += 1;
        record.credit.posted.store(self.posted, Release);
    }

    /// Publishes a receive if that tells a sender more than `smallest` does.
    #[cold]
    #[inline(never)]
    fn publish(&mut self, record: &QueueRecord, nth: usize) {
        let message = self.taken + nth as u64;
        if let Some((receive, [first, ..])) = self.queue.get_mut(nth)
            && receive.capacity > self.smallest.min(PUSH_ABOVE)
        {
            let published = &record.published[message as usize % PUBLISHED];
            published.capacity.store(receive.capacity, Relaxed);
            published.address.store(first.address, Relaxed);
            published.length.store(first.length, Relaxed);
            published.key.store(first.key.0, Relaxed);
            published.message.store(message + 1, Release);
        }
    }

    /// Takes the next receive if it is one segment, valid and long enough: its id and address.
    #[inline(always)]
    pub fn take_plain(
        &mut self,
        record: &QueueRecord,
        era: u64,
        length: usize,
    ) -> Option<(u64, u64)> {
        require!(let Some((receive, [segment])) = self.queue.get_mut(0));
        let (id, address) = (receive.id, segment.address);
        require!(receive.era == era, length <= segment.length as usize);
        self.take(record);
        Some((id, address))
    }

    #[inline(always)]
    pub fn take(&mut self, record: &QueueRecord) -> Option<(Receive, &[Segment])> {
        if self.is_varied && self.queue.len() > PUBLISHED {
            self.publish(record, PUBLISHED);
        }
        let taken = self.queue.pop()?;
        self.taken += 1;
        Some(taken)
    }

    /// Takes a receive of a closed queue pair.
    pub fn take_to_flush(&mut self) -> Option<u64> {
        self.queue.pop().map(|(receive, _)| receive.id)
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

/// The capacity and first segment of the receive for `message`, if it is published.
pub fn published(record: &QueueRecord, message: u64) -> Option<(u32, Segment)> {
    let published = &record.published[message as usize % PUBLISHED];
    (published.message.load(Acquire) == message + 1).then(|| {
        let first = Segment {
            address: published.address.load(Relaxed),
            length: published.length.load(Relaxed),
            key: Key(published.key.load(Relaxed)),
        };
        (published.capacity.load(Relaxed), first)
    })
}

#[cfg(all(test, loom))]
mod tests {
    use super::*;

    #[test]
    fn loom_a_published_receive_is_seen_whole() {
        const SEGMENT: Segment = Segment {
            address: 64,
            length: 2 * PUSH_ABOVE,
            key: Key(7),
        };
        loom::model(|| {
            let record = loom::sync::Arc::new(QueueRecord::default());
            let far = record.clone();
            let sender = loom::thread::spawn(move || published(&far, 0));
            let mut receives = Receives::new(ZoneId(1), 1, 1, false).unwrap();
            let receive = Receive {
                id: 0,
                capacity: SEGMENT.length,
                era: 1,
            };
            receives.queue.push(receive, &[SEGMENT]);
            receives.publish(&record, 0);
            let whole = Some((SEGMENT.length, SEGMENT));
            assert!([None, whole].contains(&sender.join().unwrap()));
            assert_eq!(published(&record, 0), whole);
        });
    }
}
