//! The completion queues of one port.
//!
//! A queue holds all that its queue pairs can have outstanding, so it never overflows.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::numbers::{Numbered, Numbering};
use fabric::{Completion, Token};

const QUEUE_BITS: u32 = 20;
pub const QUEUES: Numbering<QUEUE_BITS> = Numbering;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct QueueId(u32);

impl QueueId {
    pub const NONE: Self = Self(0);
}

struct Queue {
    token: Token,
    entries: VecDeque<Completion>,
    /// Mirrors `entries`, for a look without the lock.
    filled: Arc<AtomicBool>,
    attached_depth: usize,
    armed: bool,
    watched: bool,
    /// Datagrams for management wake the thread anyway, so watching their queue costs senders nothing.
    management: bool,
}

pub struct Completions {
    queues: Numbered<Queue, QUEUE_BITS>,
    armed: usize,
    watched: usize,
    /// An armed queue has got a completion.
    pub wake_waiters: bool,
    /// The watched queues that have got a completion.
    pub ready: Vec<Token>,
}

impl Completions {
    pub fn new() -> Self {
        Self {
            queues: Numbered::new(QUEUES),
            armed: 0,
            watched: 0,
            wake_waiters: false,
            ready: Vec::with_capacity(64),
        }
    }

    pub fn add(&mut self, token: Token, filled: Arc<AtomicBool>) -> Option<QueueId> {
        let queue = Queue {
            token,
            entries: VecDeque::new(),
            filled,
            attached_depth: 0,
            armed: false,
            watched: false,
            management: false,
        };
        self.queues.insert(|_| queue).map(QueueId)
    }

    pub fn remove(&mut self, id: QueueId) {
        if let Some(queue) = self.queues.remove(id.0) {
            self.armed -= usize::from(queue.armed);
            self.watched -= usize::from(queue.watched && !queue.management);
        }
    }

    #[inline]
    fn queue(&mut self, id: QueueId) -> &mut Queue {
        self.queues
            .get_mut(id.0)
            .expect("a queue outlives its users")
    }

    pub fn attach(&mut self, id: QueueId, depth: usize, management: bool) {
        let queue = self.queue(id);
        queue.attached_depth += depth;
        // Should this fail, the queue grows when it has to.
        let _ = queue
            .entries
            .try_reserve(queue.attached_depth.saturating_sub(queue.entries.len()));
        if management && !std::mem::replace(&mut queue.management, true) && queue.watched {
            self.watched -= 1;
        }
    }

    pub fn detach(&mut self, id: QueueId, depth: usize) {
        self.queue(id).attached_depth -= depth;
    }

    #[inline]
    pub fn push(&mut self, id: QueueId, completion: Completion) {
        let queue = self.queue(id);
        queue.entries.push_back(completion);
        queue.filled.store(true, Relaxed);
        if queue.armed || queue.watched {
            self.alert(id);
        }
    }

    fn alert(&mut self, id: QueueId) {
        let queue = self.queue(id);
        let (token, armed, management) = (queue.token, queue.armed, queue.management);
        if std::mem::take(&mut queue.watched) {
            self.watched -= usize::from(!management);
            self.ready.push(token);
        }
        self.wake_waiters |= armed;
    }

    #[inline]
    pub fn pop(&mut self, id: QueueId) -> Option<Completion> {
        let queue = self.queue(id);
        let completion = queue.entries.pop_front()?;
        if queue.entries.is_empty() {
            // Starts over at the front, which is in the cache.
            queue.entries.clear();
            queue.filled.store(false, Relaxed);
        }
        Some(completion)
    }

    pub fn set_armed(&mut self, id: QueueId, armed: bool) {
        let before = std::mem::replace(&mut self.queue(id).armed, armed);
        self.armed = self.armed + usize::from(armed) - usize::from(before);
    }

    pub fn is_armed(&mut self, id: QueueId) -> bool {
        self.queue(id).armed
    }

    /// Whether anyone must be told of its next completion.
    pub fn is_heeded(&mut self, id: QueueId) -> bool {
        let queue = self.queue(id);
        queue.armed || queue.watched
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
