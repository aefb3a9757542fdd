//! All of a port's own state, and how its queues begin and end.

use std::collections::{BTreeSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use fabric::{Completion, Event, PostError, QueuePairConfig, Segment, Service, Status};
use sys::error::{Error, ErrorKind, Result};
use sys::remote_memory::RemoteMemory;
use sys::slab::SideTable;

use super::completions::{Completions, QueueId};
use super::grant::DomainId;
use super::news::{Due, News};
use super::published::{PublishedState, QUEUE_NUMBER_BITS, Tables};
use super::queues::{Receiver, Receivers, SharedReceives, Source, State};
use super::receives::{Receives, SHALLOW};
use super::regions::Regions;

pub struct Local {
    pub tables: Tables,
    pub regions: Regions,
    pub receivers: Receivers,
    pub shared_queues: SideTable<SharedReceives, QUEUE_NUMBER_BITS>,
    pub completions: Completions,
    pub news: News,
    /// Lets the library's threads copy into receives without trusting that they are still mapped.
    pub own_memory: Arc<RemoteMemory>,
    pub management: Option<u32>,
    /// Shared receive queues that may have lost credit.
    pub to_reclaim: BTreeSet<u32>,
    /// When to look for senders that leave their turn unused, while any may hold one.
    pub turns_due: Option<Instant>,
}

/// A receive has been posted, of which this sender may have to hear.
pub struct Credit {
    pub to: Source,
    pub posted: u64,
    pub is_awaited: bool,
}

pub fn exhausted(count: usize, things: &str) -> Error {
    Error::new(
        ErrorKind::Exhausted,
        format!("a port has {count} {things}, and all are in use"),
    )
}

pub fn no_memory() -> Error {
    Error::new(ErrorKind::Exhausted, "no memory for a queue of that depth")
}

impl Local {
    pub fn new(tables: Tables, own_memory: Arc<RemoteMemory>) -> Self {
        Self {
            tables,
            regions: Regions::new(),
            receivers: Receivers::default(),
            shared_queues: SideTable::default(),
            completions: Completions::default(),
            news: News::default(),
            own_memory,
            management: None,
            to_reclaim: BTreeSet::new(),
            turns_due: None,
        }
    }

    fn add_queue(&mut self, receiver: Option<Box<Receiver>>) -> Result<u32> {
        let number = self.receivers.0.insert(receiver);
        let number = number.ok_or_else(|| exhausted(1 << QUEUE_NUMBER_BITS, "queue pairs"))?;
        self.tables.new_queue(number);
        Ok(number)
    }

    pub fn add_shared_queue(&mut self, domain: DomainId, depth: u32, segments: u32) -> Result<u32> {
        let receives = Receives::new(domain, depth, segments, true).ok_or_else(no_memory)?;
        let (number, line) = (self.add_queue(None)?, VecDeque::with_capacity(1024));
        self.shared_queues
            .insert(number, SharedReceives { receives, line });
        Ok(number)
    }

    pub fn remove_shared_queue(&mut self, number: u32) {
        self.shared_queues.remove(number);
        self.receivers.0.remove(number);
    }

    pub fn add_receiver(
        &mut self,
        domain: DomainId,
        config: &QueuePairConfig,
        completion_queue: QueueId,
        shared_queue: Option<u32>,
    ) -> Result<u32> {
        let is_management = matches!(config.service, Service::Management { .. });
        if is_management && self.management.is_some() {
            return Err(Error::new(
                ErrorKind::InUse,
                "the port has its management queue pair",
            ));
        }
        let (depth, segments) = match shared_queue.and_then(|it| self.shared_queues.get_mut(it)) {
            Some(shared) => (0, shared.receives.queue.stride() as u32),
            None => (config.receive_depth, config.receive_segments),
        };
        let receiver = Box::new(Receiver {
            receives: Receives::new(domain, depth, segments, false).ok_or_else(no_memory)?,
            shared_queue,
            state: match config.service {
                Service::Reliable => State::Unconnected,
                _ => State::Ready,
            },
            source: Source::default(),
            completion_queue,
            delivered: 0,
            stored: 0,
            partial: None,
            partial_segments: Vec::with_capacity(segments as usize),
            service: config.service,
            token: config.token,
            is_in_line: false,
            held_turn_at: None,
            held: VecDeque::new(),
        });
        let depth = receiver.depth();
        let number = self.add_queue(Some(receiver))?;
        self.completions
            .attach(completion_queue, depth, is_management);
        let record = self.tables.queue(number);
        record.domain.store(domain.0, Relaxed);
        record
            .shared_queue
            .store(shared_queue.unwrap_or(0), Relaxed);
        record.set_state(PublishedState::Unconnected, number);
        if is_management {
            self.management = Some(number);
        }
        Ok(number)
    }

    pub fn remove_receiver(&mut self, number: u32) {
        self.flush_receives(number);
        if let Some(Some(receiver)) = self.receivers.0.remove(number) {
            self.completions
                .detach(receiver.completion_queue, receiver.depth());
        }
        self.management.take_if(|management| *management == number);
    }

    /// 0 if the port has no connection management.
    pub fn management_qkey(&mut self) -> u32 {
        match self.management.map(|it| self.receivers.known(it).service) {
            Some(Service::Management { qkey }) => qkey,
            _ => 0,
        }
    }

    pub fn unconnected(&mut self, number: u32) -> Result<&mut Receiver> {
        (self.receivers.get(number))
            .filter(|receiver| receiver.state == State::Unconnected)
            .ok_or_else(|| Error::new(ErrorKind::Invalid, "the queue pair is connected or closed"))
    }

    pub fn deepen(&mut self, number: u32, depth: u32) -> Result<()> {
        let receiver = self.unconnected(number)?;
        let before = receiver.depth();
        if depth as usize > receiver.receives.queue.depth() && !receiver.receives.resize(depth) {
            return Err(no_memory());
        }
        let (queue, gain) = (receiver.completion_queue, receiver.depth() - before);
        self.completions.attach(queue, gain, false);
        Ok(())
    }

    pub fn connect(&mut self, number: u32, source: Source) -> Result<()> {
        let receiver = self.unconnected(number)?;
        (receiver.source, receiver.state) = (source, State::Ready);
        let record = self.tables.queue(number);
        record.remote_port.store(source.port, Relaxed);
        record.remote_number.store(source.queue_pair, Relaxed);
        record.set_state(PublishedState::Open, number);
        Ok(())
    }

    /// `None` if nobody need hear of it: a sender finds the credit of a deep queue by itself.
    #[inline(always)]
    pub fn post_receive(
        &mut self,
        number: u32,
        id: u64,
        segments: &[Segment],
    ) -> std::result::Result<Option<Credit>, PostError> {
        let receiver = self.receivers.known(number);
        if sys::hint::unlikely(receiver.state == State::Closed) {
            self.flush_receive(number, id);
            return Ok(None);
        }
        let (receives, record) = (&mut receiver.receives, self.tables.queue(number));
        let is_awaited = receives.post(record, &self.regions, id, segments)?;
        Ok(
            (is_awaited || receives.queue.len() <= SHALLOW).then_some(Credit {
                to: receiver.source,
                posted: receives.posted,
                is_awaited,
            }),
        )
    }

    /// Closes a queue pair because of what has arrived for it.
    #[cold]
    pub fn refuse(&mut self, number: u32, state: PublishedState) {
        self.receivers.known(number).state = State::Closing;
        self.tables.queue(number).set_state(state, number);
        self.news.refused.push(number);
        self.news.due |= Due::QUEUE_PAIRS;
    }

    /// The same where no failed completion tells its owner.
    #[cold]
    pub fn refuse_and_report(&mut self, number: u32, state: PublishedState) {
        self.refuse(number, state);
        self.news
            .raise(Event::QueuePairFailed(self.receivers.known(number).token));
    }

    pub fn flush_receives(&mut self, number: u32) {
        let receiver = self.receivers.known(number);
        receiver.state = State::Closed;
        receiver.held.clear();
        let (begun, shared_queue) = (receiver.partial.take(), receiver.shared_queue);
        begun.inspect(|partial| self.flush_receive(number, partial.receive.id));
        while let Some((receive, _)) = self.receivers.known(number).receives.queue.pop() {
            self.flush_receive(number, receive.id);
        }
        shared_queue.inspect(|&shared_queue| self.reclaim_credit_soon(shared_queue));
    }

    #[cold]
    fn flush_receive(&mut self, number: u32, id: u64) {
        let queue = self.receivers.known(number).completion_queue;
        let flushed = Completion::plain(id, Status::Flushed, number);
        self.completions.push(queue, flushed, &mut self.news);
    }

    #[cold]
    pub fn reclaim_credit_soon(&mut self, shared_queue: u32) {
        if self.shared_queues.get_mut(shared_queue).is_some() {
            self.to_reclaim.insert(shared_queue);
            self.news.due |= Due::TICK;
        }
    }
}
