//! The receiving sides of queue pairs, and shared receive queues. They share their numbers.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Release;

use fabric::{Gid, Segment, Service, Status, Token};
use sys::slab::Slab;

use super::completions::QueueId;
use super::grant::DomainId;
use super::published::{QUEUE_NUMBER_BITS, QueueRecord};
use super::receives::{Receive, Receives};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Unconnected,
    Ready,
    /// In error, but a peer may still be copying, so its requests cannot all be flushed yet.
    Closing,
    Closed,
}

/// The other end of a connection, in a carrier's terms. Only that end's messages are heard.
#[derive(Clone, Copy, Default)]
pub struct Source {
    /// Its port on `shm`, or the number of its link on libfabric. Never 0 for a peer.
    pub port: u32,
    /// Its link on `shm`, or else `u32::MAX`.
    pub link: u32,
    pub queue_pair: u32,
}

pub struct Receiver {
    /// Empty if it receives from `shared_queue`.
    pub receives: Receives,
    pub shared_queue: Option<u32>,
    pub state: State,
    pub source: Source,
    pub completion_queue: QueueId,
    pub delivered: u64,
    pub stored: u32,
    pub partial: Option<Partial>,
    pub partial_segments: Vec<Segment>,
    pub service: Service,
    pub token: Token,
    /// Whether it is in line for a receive of `shared_queue`.
    pub is_in_line: bool,
    /// `delivered` at the thread's last look, if receives were set aside for it then.
    pub held_turn_at: Option<u64>,
    /// Management datagrams that wait for a receive, with their senders.
    pub held: VecDeque<(Gid, Vec<u8>)>,
}

/// A send that has arrived in part.
#[derive(Clone, Copy)]
pub struct Partial {
    pub receive: Receive,
    pub domain: DomainId,
    pub length: usize,
    pub filled: usize,
}

impl Receiver {
    #[inline(always)]
    pub fn domain(&self) -> DomainId {
        self.receives.domain
    }

    #[inline(always)]
    pub fn set_delivered(&mut self, record: &QueueRecord, count: u64) {
        self.delivered = count;
        record.counts.delivered.store(count, Release);
    }

    #[inline(always)]
    pub fn count_store(&mut self, record: &QueueRecord) {
        self.stored = self.stored.wrapping_add(1);
        record.counts.stored.store(self.stored, Release);
    }

    /// Where the next bytes of a send that has arrived in part go, if its receive takes them.
    pub fn rest_of_message(&self, length: usize) -> Option<(DomainId, &[Segment], usize)> {
        let partial = self
            .partial
            .filter(|it| it.receive.judge(it.length) == Status::Success)?;
        (length <= partial.length - partial.filled).then_some((
            partial.domain,
            &self.partial_segments,
            partial.filled,
        ))
    }

    /// The depth that it adds to its completion queue.
    pub fn depth(&self) -> usize {
        self.receives.queue.depth().max(1)
    }
}

pub struct SharedReceives {
    pub receives: Receives,
    /// The queue pairs that wait for their [turn](super::claims), the next one first.
    pub line: VecDeque<u32>,
}

#[cold]
#[inline(never)]
pub fn no_such_queue_pair() -> ! {
    unreachable!("a queue pair exists until its owner drops it")
}

/// A number with no receiver is that of a shared queue.
#[derive(Default)]
pub struct Receivers(pub Slab<Option<Box<Receiver>>, QUEUE_NUMBER_BITS>);

impl Receivers {
    #[inline(always)]
    pub fn get(&mut self, number: u32) -> Option<&mut Receiver> {
        self.0.get_mut(number)?.as_deref_mut()
    }

    /// One that its owner has named, or that was just found.
    #[inline(always)]
    pub fn known(&mut self, number: u32) -> &mut Receiver {
        self.get(number).unwrap_or_else(|| no_such_queue_pair())
    }

    /// One that is ready, and connected to that port.
    #[inline(always)]
    pub fn hearing(&mut self, port: u32, number: u32) -> Option<&mut Receiver> {
        if let Some(receiver) = self.get(number)
            && receiver.source.port == port
            && receiver.state == State::Ready
        {
            return Some(receiver);
        }
        sys::hint::rarely();
        None
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, &Receiver)> {
        (self.0.iter()).filter_map(|(number, receiver)| Some((number, receiver.as_deref()?)))
    }
}
