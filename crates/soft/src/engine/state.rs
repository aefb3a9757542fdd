//! The engine's state, and how its queue pairs begin.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fabric::{QueuePairConfig, Service};
use sys::error::Result;
use sys::slab::SideTable;

use super::sender::{Carrier, Connection, Sender};
use crate::local::completions::QueueId;
use crate::local::grant::DomainId;
use crate::local::published::{QUEUE_NUMBER_BITS, Tables};
use crate::local::queues::no_such_queue_pair;
use crate::local::state::{Local, no_memory};
use crate::local::work_queue::WorkQueue;
use crate::ofi::carrier::Ofi;
use crate::shm::carrier::Shm;
use crate::shm::port::Port;
use crate::shm::remote::Remote;

/// How often the port's thread looks, while anything needs that.
pub const TICK: Duration = Duration::from_millis(2);

pub struct Engine {
    pub local: Local,
    pub shm: Shm,
    pub network: Option<Box<Network>>,
    pub senders: Senders,
    /// Queue pairs with a request that waits, and a second list to swap with while they are tried.
    pub stalled: [Vec<u32>; 2],
    /// Queue pairs that wait for a copy to end, by a peer or by libfabric.
    pub closing: Vec<u32>,
    pub thread: Thread,
}

/// The carrier between hosts, and [who polls it](super::network).
pub struct Network {
    pub ofi: Ofi,
    /// Whether a frame wakes the thread.
    pub is_watched: bool,
    /// When the consumer last polled it.
    pub polled_at: Instant,
    /// How often the consumer has let a frame wait, and for how many ticks the thread watches for that.
    pub misses: u32,
    pub distrusted_for: u32,
}

#[derive(Default)]
pub struct Senders(pub SideTable<Sender, QUEUE_NUMBER_BITS>);

impl Senders {
    /// One that its owner has named, or that was just found.
    #[inline(always)]
    pub fn known(&mut self, number: u32) -> &mut Sender {
        self.0
            .get_mut(number)
            .unwrap_or_else(|| no_such_queue_pair())
    }
}

/// What we know of the thread that calls `service`.
pub struct Thread {
    /// It is inside `service`, or has been woken.
    pub is_awake: bool,
    /// It sleeps with a timeout.
    pub is_ticking: bool,
    pub last_tick: Instant,
    /// Until the next tick.
    pub period: Duration,
    /// Something waits of which there will be no signal.
    pub needs_tick: bool,
    /// A request has begun to wait since the last tick.
    pub has_stalled: bool,
    /// The stalled requests are to be tried at the next tick, whenever that is.
    pub must_retry: bool,
    /// At the last tick there was traffic, and the consumer was seen to poll.
    pub consumer_polls: bool,
}

impl Engine {
    pub fn new(port: Arc<Port>, ofi: Option<Ofi>) -> Result<Self> {
        Ok(Self {
            local: Local::new(Tables::own(port.segment.file())?, port.own_memory.clone()),
            shm: Shm::new(port),
            network: ofi.map(|ofi| {
                Box::new(Network {
                    ofi,
                    is_watched: false,
                    polled_at: Instant::now(),
                    misses: 0,
                    distrusted_for: 0,
                })
            }),
            senders: Senders::default(),
            stalled: Default::default(),
            closing: Vec::new(),
            thread: Thread {
                is_awake: false,
                is_ticking: false,
                last_tick: Instant::now(),
                period: TICK,
                needs_tick: false,
                has_stalled: false,
                must_retry: false,
                consumer_polls: false,
            },
        })
    }

    pub fn add_queue_pair(
        &mut self,
        domain: DomainId,
        config: &QueuePairConfig,
        [send_queue, receive_queue]: [QueueId; 2],
        shared_queue: Option<u32>,
    ) -> Result<u32> {
        let waiting =
            WorkQueue::new(config.send_depth.max(1), config.send_segments).ok_or_else(no_memory)?;
        let number = (self.local).add_receiver(domain, config, receive_queue, shared_queue)?;
        let is_management = self.local.management == Some(number);
        (self.local.completions).attach(send_queue, waiting.depth(), is_management);
        let sender = Sender {
            connection: Connection {
                number,
                domain,
                is_ready: false,
                carrier: Carrier::Shm(Remote::default()),
                messages: 0,
            },
            waiting,
            completion_queue: send_queue,
            issued: 0,
            is_stalled: false,
            waited_for_credit_at: None,
            waits: 0,
            has_failed: false,
            is_flushing: false,
        };
        self.senders.0.insert(number, sender);
        // So that the data path need not.
        let (count, news) = (
            number as usize % (1 << QUEUE_NUMBER_BITS) + 1,
            &mut self.local.news,
        );
        for list in self.stalled.iter_mut().chain([&mut news.credited]) {
            list.reserve(count.saturating_sub(list.len()));
        }
        if let Service::Management { qkey } = config.service {
            self.shm
                .port
                .segment
                .header()
                .management_qkey
                .store(qkey, Relaxed);
        }
        Ok(number)
    }

    pub fn deepen(&mut self, number: u32, send_depth: u32, receive_depth: u32) -> Result<()> {
        self.local.deepen(number, receive_depth)?;
        let sender = self.senders.known(number);
        if let Some(gain @ 1..) = (send_depth as usize).checked_sub(sender.waiting.depth()) {
            let stride = sender.waiting.stride() as u32;
            sender.waiting = WorkQueue::new(send_depth, stride).ok_or_else(no_memory)?;
            (self.local.completions).attach(sender.completion_queue, gain, false);
        }
        Ok(())
    }
}
