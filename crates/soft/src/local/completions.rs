//! The completion queues of one port.
//!
//! A queue holds all that its queue pairs can have outstanding, so it never overflows.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, Release};

use fabric::{Completion, Token};
use sys::hint::unlikely;
use sys::slab::Slab;

use super::batch::Batch;
use super::news::{Due, News};

pub const QUEUE_BITS: u32 = 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct QueueId(u32);

struct Queue {
    token: Token,
    entries: Batch,
    /// Mirrors `entries`, for a look without the lock.
    filled: Arc<AtomicBool>,
    attached_depth: usize,
    armed: bool,
    watched: bool,
    /// Datagrams for management wake the thread anyway, so watching their queue costs senders nothing.
    management: bool,
}

impl Queue {
    /// True if someone waits to hear of it.
    #[inline(always)]
    fn mark_filled(&self) -> bool {
        self.filled.store(true, Relaxed);
        self.armed | self.watched
    }

    #[inline(always)]
    fn take<T>(&mut self, take: impl FnOnce(&mut Batch) -> T) -> T {
        let taken = take(&mut self.entries);
        if self.entries.is_empty() {
            // After the poller has said that it has a batch.
            self.filled.store(false, Release);
        }
        taken
    }
}

/// The queue that the consumer polls, which is empty, and the batch that takes its completions.
pub type Polled<'a> = Option<(QueueId, &'a mut Batch)>;

#[derive(Default)]
pub struct Completions {
    queues: Slab<Queue, QUEUE_BITS>,
    armed: usize,
    watched: usize,
}

impl Completions {
    pub fn add(&mut self, token: Token, filled: Arc<AtomicBool>) -> Option<QueueId> {
        let queue = Queue {
            token,
            entries: Batch::default(),
            filled,
            attached_depth: 0,
            armed: false,
            watched: false,
            management: false,
        };
        self.queues.insert(queue).map(QueueId)
    }

    pub fn remove(&mut self, id: QueueId) {
        if let Some(queue) = self.queues.remove(id.0) {
            self.armed -= usize::from(queue.armed);
            self.watched -= usize::from(queue.watched && !queue.management);
        }
    }

    #[inline(always)]
    fn queue(&mut self, id: QueueId) -> &mut Queue {
        self.queues
            .get_mut(id.0)
            .expect("a queue outlives its users")
    }

    pub fn attach(&mut self, id: QueueId, depth: usize, management: bool) {
        let queue = self.queue(id);
        queue.attached_depth += depth;
        queue.entries.reserve(queue.attached_depth);
        if management && !std::mem::replace(&mut queue.management, true) && queue.watched {
            self.watched -= 1;
        }
    }

    pub fn detach(&mut self, id: QueueId, depth: usize) {
        self.queue(id).attached_depth -= depth;
    }

    #[inline(always)]
    pub fn push(&mut self, id: QueueId, completion: Completion, news: &mut News) {
        let queue = self.queue(id);
        queue.entries.push(completion);
        if unlikely(queue.mark_filled()) {
            self.alert(id, news);
        }
    }

    /// Call `note_filled` after a push.
    #[inline(always)]
    pub fn entries(&mut self, id: QueueId) -> &mut Batch {
        &mut self.queue(id).entries
    }

    #[inline(always)]
    pub fn note_filled(&mut self, id: QueueId, news: &mut News) {
        if unlikely(self.queue(id).mark_filled()) {
            self.alert(id, news);
        }
    }

    #[cold]
    fn alert(&mut self, id: QueueId, news: &mut News) {
        let queue = self.queue(id);
        let (token, management) = (queue.token, queue.management);
        if queue.armed {
            news.due |= Due::WAKE_WAITERS;
        }
        if std::mem::take(&mut queue.watched) {
            self.watched -= usize::from(!management);
            news.ready.push(token);
            news.due |= Due::WAKE_THREAD;
        }
    }

    #[inline(always)]
    pub fn pop(&mut self, id: QueueId) -> Option<Completion> {
        self.queue(id).take(Batch::pop)
    }

    /// The batch must be empty.
    #[inline(always)]
    pub fn pop_batch(&mut self, id: QueueId, batch: &mut Batch) {
        self.queue(id).take(|entries| batch.fill_from(entries));
    }

    pub fn is_empty(&mut self, id: QueueId) -> bool {
        self.queue(id).entries.is_empty()
    }

    pub fn set_armed(&mut self, id: QueueId, armed: bool) {
        let before = std::mem::replace(&mut self.queue(id).armed, armed);
        self.armed = self.armed + usize::from(armed) - usize::from(before);
    }

    pub fn is_armed(&mut self, id: QueueId) -> bool {
        self.queue(id).armed
    }

    pub fn any_armed(&self) -> bool {
        self.armed > 0
    }

    pub fn watch(&mut self, id: QueueId) {
        let queue = self.queue(id);
        if !std::mem::replace(&mut queue.watched, true) && !queue.management {
            self.watched += 1;
        }
    }

    pub fn any_watched(&self) -> bool {
        self.watched > 0
    }
}
