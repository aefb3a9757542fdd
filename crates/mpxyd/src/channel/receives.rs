//! The receives that a client has posted, for one queue pair or for several.

use std::collections::{HashMap, VecDeque};

use super::segments::{List, SegmentLists};
use proxy::Outstanding;

pub struct Receive {
    pub id: u64,
    pub list: List,
}

/// Oldest first.
#[derive(Default)]
pub struct Receives {
    pub lists: SegmentLists,
    queue: Outstanding<Receive>,
}

impl Receives {
    /// Takes a receive whose segments have arrived in [`lists`](Self::lists).
    pub fn push(&mut self, id: u64) {
        let list = self.lists.close();
        self.queue.push(Receive { id, list });
    }

    /// Gives the id of the oldest.
    pub fn pop(&mut self) -> Option<u64> {
        let Receive { id, list } = self.queue.pop()?;
        self.lists.remove(list);
        self.queue.trim();
        Some(id)
    }

    /// Moves the oldest to the end of `other`. False if there is none.
    pub fn pass(&mut self, other: &mut Self) -> bool {
        let Some(Receive { id, list }) = self.queue.pop() else {
            return false;
        };
        let list = self.lists.pass(list, &mut other.lists);
        other.queue.push(Receive { id, list });
        self.queue.trim();
        true
    }
}

impl std::ops::Deref for Receives {
    type Target = VecDeque<Receive>;

    fn deref(&self) -> &VecDeque<Receive> {
        &self.queue
    }
}

#[derive(Default)]
struct SharedQueue {
    /// Apart from `posted`, since a receive may come back while the list of another is arriving.
    arriving: Receives,
    posted: Receives,
    /// The queue pairs that have a message and no receive, the one that has waited longest first.
    waiting: VecDeque<u32>,
}

/// A client's shared receive queues. A queue pair takes a receive when a message is there for it.
#[derive(Default)]
pub struct SharedQueues {
    by_id: HashMap<u32, SharedQueue>,
    /// Those that may have both receives and waiting queue pairs.
    to_serve: Vec<u32>,
}

impl SharedQueues {
    pub fn count(&self) -> usize {
        self.by_id.len()
    }

    pub fn contains(&self, id: u32) -> bool {
        self.by_id.contains_key(&id)
    }

    pub fn insert(&mut self, id: u32) {
        self.by_id.insert(id, SharedQueue::default());
    }

    /// Gives the number of receives that go with it.
    pub fn remove(&mut self, id: u32) -> Option<usize> {
        Some(self.by_id.remove(&id)?.posted.len())
    }

    /// Where the segments of the next receive go.
    pub fn lists(&mut self, id: u32) -> Option<&mut SegmentLists> {
        Some(&mut self.by_id.get_mut(&id)?.arriving.lists)
    }

    pub fn post(&mut self, id: u32, receive: u64) {
        if let Some(queue) = self.by_id.get_mut(&id) {
            queue.arriving.push(receive);
            queue.arriving.pass(&mut queue.posted);
            self.to_serve.extend(queue.waiting.front().map(|_| id));
        }
    }

    /// Puts `queue_pair` in line for one receive. It does so even if there are some, since the queue pair whose
    /// turn comes first would otherwise take them all.
    pub fn wait(&mut self, id: u32, queue_pair: u32) {
        if let Some(queue) = self.by_id.get_mut(&id) {
            queue.waiting.push_back(queue_pair);
            self.to_serve.push(id);
        }
    }

    /// The next queue pair whose wait is over, and the receives of which it may take one.
    pub fn next_to_serve(&mut self) -> Option<(u32, &mut Receives)> {
        let can_serve = |it: &SharedQueue| !it.posted.is_empty() && !it.waiting.is_empty();
        while !self.by_id.get(self.to_serve.last()?).is_some_and(can_serve) {
            self.to_serve.pop();
        }
        let queue = self.by_id.get_mut(self.to_serve.last()?)?;
        Some((queue.waiting.pop_front()?, &mut queue.posted))
    }

    /// Takes back what a queue pair has not used, when its connection is over.
    pub fn leave(&mut self, id: u32, queue_pair: u32, own: &mut Receives) {
        if let Some(queue) = self.by_id.get_mut(&id) {
            queue.waiting.retain(|waiting| *waiting != queue_pair);
            while own.pass(&mut queue.posted) {}
            self.to_serve.push(id);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use fabric::Segment;

    const QUEUE: u32 = 1;

    fn begin(queues: &mut SharedQueues, length: u32) {
        let segment = Segment {
            length,
            ..Segment::default()
        };
        queues.lists(QUEUE).unwrap().extend(&[segment]).unwrap();
    }

    #[test]
    fn nobody_passes_a_queue_pair_that_waits_and_an_unused_receive_comes_back_whole() {
        let (mut queues, mut first) = (SharedQueues::default(), Receives::default());
        queues.insert(QUEUE);
        queues.wait(QUEUE, 1);
        begin(&mut queues, 10);
        queues.post(QUEUE, 77);
        queues.wait(QUEUE, 2);
        let (queue_pair, posted) = queues.next_to_serve().unwrap();
        assert!(queue_pair == 1 && posted.pass(&mut first));
        assert!(queues.next_to_serve().is_none());

        begin(&mut queues, 5);
        queues.leave(QUEUE, 1, &mut first);
        queues.post(QUEUE, 78);
        let (queue_pair, posted) = queues.next_to_serve().unwrap();
        let left = Vec::from_iter(posted.iter().map(|it| (it.id, it.list.length)));
        assert_eq!((queue_pair, left), (2, vec![(77, 10), (78, 5)]));
        assert_eq!(queues.remove(QUEUE), Some(2));
    }
}
