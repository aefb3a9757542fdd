//! The requests that are with the daemon. It sees to it that each completes once and in order,
//! whatever the daemon says, and also when the daemon says no more.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::buffer::CompletionBuffer;
use fabric::{Completion, Event, PostError, Status, Token};
use proxy::Outstanding;
use proxy::mix::{Completed, MOST_POSTED};
use sys::slab::Slab;

/// The daemon knows a request by its work queue, above this many bits of its sequence number.
const SEQUENCE_BITS: u32 = 24;
const SEQUENCE_MASK: u64 = (1 << SEQUENCE_BITS) - 1;
/// It knows a receive of a shared queue by this bit, above its number.
const SHARED: u64 = 1 << 63;

/// One queue of an endpoint, whose serial is never 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct WorkQueueId(u64);

impl WorkQueueId {
    pub fn requests(serial: u64) -> Self {
        Self(2 * serial)
    }

    pub fn receives(serial: u64) -> Self {
        Self(2 * serial + 1)
    }

    fn serial(self) -> u64 {
        self.0 / 2
    }

    fn both(serial: u64) -> [Self; 2] {
        [Self::receives(serial), Self::requests(serial)]
    }
}

struct Posted {
    id: u64,
    signalled: bool,
}

struct SharedReceive {
    /// The daemon's id.
    queue: u32,
    id: u64,
}

struct WorkQueue {
    buffer: Arc<CompletionBuffer>,
    posted: Outstanding<Posted>,
    /// A request has failed, so no later one can succeed.
    has_failed: bool,
    ended: bool,
}

#[derive(Default)]
pub struct OutstandingRequests {
    queues: BTreeMap<WorkQueueId, WorkQueue>,
    shared_receives: Slab<SharedReceive, { MOST_POSTED.ilog2() }>,
    /// Where the queue pairs that receive from a shared queue complete, by the daemon's id.
    pub sharers: BTreeMap<u32, Arc<CompletionBuffer>>,
    /// The shared receives, and the requests of all work queues that have not ended.
    posted: usize,
    /// The watched queues that have got a completion.
    pub ready: Vec<Token>,
    /// The endpoints of which a request has failed after its completion.
    pub failed: Vec<Event>,
}

impl WorkQueue {
    /// Its part of [`OutstandingRequests::posted`].
    fn counted(&self) -> usize {
        if self.ended { 0 } else { self.posted.len() }
    }

    /// Unless `all`, an unsignalled request that may have succeeded is passed over.
    fn flush(&mut self, all: bool, ready: &mut Vec<Token>) {
        self.ended = true;
        let all = all || self.has_failed;
        while let Some(place) = self.posted.iter().position(|it| all || it.signalled)
            && let Some(request) = self.posted.take(place + 1).next_back()
        {
            let flushed = Completion::plain(request.id, Status::Flushed, 0);
            ready.extend(self.buffer.push(flushed));
        }
    }
}

impl OutstandingRequests {
    pub fn open(&mut self, id: WorkQueueId, buffer: &Arc<CompletionBuffer>, depth: u32) {
        let work_queue = WorkQueue {
            buffer: buffer.clone(),
            posted: Outstanding::with_capacity(depth as usize),
            has_failed: false,
            ended: false,
        };
        self.queues.insert(id, work_queue);
    }

    pub fn forget(&mut self, serial: u64, queue_pair: u32) {
        self.sharers.remove(&queue_pair);
        for id in WorkQueueId::both(serial) {
            self.posted -= self.queues.remove(&id).map_or(0, |it| it.counted());
        }
    }

    /// The daemon's name for a receive of a shared queue.
    pub fn enter_shared(&mut self, queue: u32, id: u64) -> Result<u64, PostError> {
        let has_room = self.posted < MOST_POSTED;
        let number = has_room.then(|| self.shared_receives.insert(SharedReceive { queue, id }));
        let number = number.flatten().ok_or(PostError::QueueFull)?;
        self.posted += 1;
        Ok(SHARED | u64::from(number))
    }

    /// Drops the receives of a shared queue that has been freed.
    pub fn forget_shared(&mut self, queue: u32) {
        let unused = (self.shared_receives.iter()).filter(|(_, it)| it.queue == queue);
        for number in Vec::from_iter(unused.map(|(number, _)| number)) {
            self.shared_receives.remove(number);
            self.posted -= 1;
        }
    }

    /// The daemon's name for the request. `None` if the work queue has ended, and it is flushed already.
    pub fn enter(
        &mut self,
        queue: WorkQueueId,
        id: u64,
        signalled: bool,
    ) -> Result<Option<u64>, PostError> {
        let work_queue = self.queues.get_mut(&queue).ok_or(PostError::QueueFull)?;
        if work_queue.ended {
            drop(work_queue.posted.take(work_queue.posted.len()));
            work_queue.posted.push(Posted { id, signalled });
            work_queue.flush(true, &mut self.ready);
            return Ok(None);
        } else if self.posted == MOST_POSTED {
            return Err(PostError::QueueFull);
        }
        self.posted += 1;
        let sequence = work_queue.posted.push(Posted { id, signalled });
        Ok(Some(queue.0 << SEQUENCE_BITS | sequence & SEQUENCE_MASK))
    }

    /// `None` for a request that is not with the daemon: it is flushed, or its endpoint has gone.
    pub fn complete(&mut self, completed: &Completed) -> Option<()> {
        let completion = completed.completion();
        if completion.id & SHARED != 0 {
            return self.complete_shared(completion, completed.queue_pair);
        }
        let queue_id = WorkQueueId(completion.id >> SEQUENCE_BITS);
        let work_queue = self.queues.get_mut(&queue_id)?;
        let count = work_queue.posted.covered_by(completion.id, SEQUENCE_MASK);
        if count == 0 {
            // The original's daemon reports an error after an eager success, and stays connected.
            if !matches!(completion.status, Status::Success | Status::Flushed) {
                self.failed
                    .push(Event::QueuePairFailed(Token(queue_id.serial())));
            }
            return None;
        }
        self.posted -= work_queue.counted().min(count);
        // The original's daemon may report an error ahead of its turn. Those that it passes over
        // are owed an outcome all the same.
        for skipped in work_queue.posted.take(count - 1).filter(|it| it.signalled) {
            let flushed = Completion::plain(skipped.id, Status::Flushed, 0);
            self.ready.extend(work_queue.buffer.push(flushed));
        }
        work_queue.has_failed |= completion.status != Status::Success;
        let id = work_queue.posted.pop()?.id;
        (self.ready).extend(work_queue.buffer.push(Completion { id, ..completion }));
        Some(())
    }

    fn complete_shared(&mut self, completion: Completion, queue_pair: u32) -> Option<()> {
        let id = self.shared_receives.remove(completion.id as u32)?.id;
        self.posted -= 1;
        let completion = Completion {
            id,
            queue_pair,
            ..completion
        };
        self.ready
            .extend(self.sharers.get(&queue_pair)?.push(completion));
        Some(())
    }

    /// The daemon has reported all that it had to, up to the request with this name.
    pub fn forget_through(&mut self, name: u64) {
        if let Some(work_queue) = self.queues.get_mut(&WorkQueueId(name >> SEQUENCE_BITS)) {
            let covered = work_queue.posted.covered_by(name, SEQUENCE_MASK);
            let requests = work_queue.posted.iter().take(covered);
            let count = requests.take_while(|it| !it.signalled).count();
            self.posted -= work_queue.counted().min(count);
            drop(work_queue.posted.take(count));
        }
    }

    /// Flushes what an endpoint whose connection has ended is still owed.
    pub fn end(&mut self, serial: u64, all: bool) {
        for id in WorkQueueId::both(serial) {
            if let Some(work_queue) = self.queues.get_mut(&id) {
                self.posted -= work_queue.counted();
                work_queue.flush(all, &mut self.ready);
            }
        }
    }
}
