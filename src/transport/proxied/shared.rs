//! What a client's objects and its worker share, and the reading of the daemon's events.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use parking_lot::Mutex;

use super::opening::Terms;
use super::requests::OutstandingRequests;
use super::table::Connections;
use fabric::{Event, Token};
use proxy::Daemon;
use proxy::mix::{Completions, Direction, Message, Op};
use sys::error::Result;

/// How many bytes of events are taken at a time.
const INBOX_BYTES: usize = 4096;

/// The locks nest in this order: `connections`, `traffic`, a buffer. Nothing is sent under `traffic`,
/// since a daemon may wait for its events to be read before it reads.
pub struct Shared {
    pub daemon: Daemon,
    pub terms: Terms,
    pub connections: Mutex<Connections>,
    traffic: Mutex<Traffic>,
    serials: AtomicU64,
    /// A consumer has polled since the worker last looked.
    polled: AtomicBool,
    /// The waits and watches for which an event must wake the worker.
    listeners: AtomicU32,
    pub stopping: AtomicBool,
}

struct Traffic {
    inbox: Box<[u8; INBOX_BYTES]>,
    /// The start of a message, left from the last reading.
    filled: usize,
    requests: OutstandingRequests,
    /// The events that are the worker's.
    news: VecDeque<Message>,
    /// A completion has come since the worker last looked.
    flowing: bool,
    /// The worker is sure to look.
    woken: bool,
}

impl Shared {
    pub fn new(daemon: Daemon, terms: Terms) -> Self {
        Self {
            daemon,
            terms,
            connections: Mutex::default(),
            traffic: Mutex::new(Traffic {
                inbox: Box::new([0; INBOX_BYTES]),
                filled: 0,
                requests: OutstandingRequests::default(),
                news: VecDeque::new(),
                flowing: false,
                woken: false,
            }),
            serials: AtomicU64::new(1),
            polled: AtomicBool::new(false),
            listeners: AtomicU32::new(0),
            stopping: AtomicBool::new(false),
        }
    }

    /// Never 0, and never the same twice.
    pub fn new_serial(&self) -> u64 {
        self.serials.fetch_add(1, Relaxed)
    }

    /// Works on the traffic, and wakes the worker if that leaves it work.
    #[inline]
    fn with_traffic<T>(&self, work: impl FnOnce(&mut Traffic) -> T) -> T {
        let mut traffic = self.traffic.lock();
        let outcome = work(&mut traffic);
        if traffic.has_news() && !std::mem::replace(&mut traffic.woken, true) {
            drop(traffic);
            self.daemon.wake_up.signal();
        }
        outcome
    }

    #[inline]
    pub fn with_requests<T>(&self, work: impl FnOnce(&mut OutstandingRequests) -> T) -> T {
        self.with_traffic(|traffic| work(&mut traffic.requests))
    }

    /// Reads events for a consumer that polls.
    #[inline]
    pub fn poll(&self) {
        // Reading first keeps the cache line shared.
        if !self.polled.load(Relaxed) {
            self.polled.store(true, Relaxed);
        }
        self.read_events();
    }

    #[inline]
    pub fn read_events(&self) {
        self.with_traffic(|traffic| traffic.read(&self.daemon));
    }

    /// Poll once more afterwards.
    pub fn add_listener(&self) {
        self.listeners.fetch_add(1, SeqCst);
        self.daemon.link.arm();
    }

    pub fn remove_listener(&self) {
        self.listeners.fetch_sub(1, SeqCst);
    }

    /// Whether completions flow, and are all taken by polling. Each look starts a new period.
    pub fn consumer_polls(&self) -> bool {
        let flowing = std::mem::take(&mut self.traffic.lock().flowing);
        self.polled.swap(false, Relaxed) && flowing && self.listeners.load(SeqCst) == 0
    }

    /// Reads events for the worker, and hands over those that are its own.
    pub fn collect(
        &self,
        news: &mut VecDeque<Message>,
        ready: &mut Vec<Token>,
        failures: &mut Vec<Event>,
    ) {
        let mut traffic = self.traffic.lock();
        traffic.read(&self.daemon);
        traffic.woken = false;
        news.append(&mut traffic.news);
        (self.listeners).fetch_sub(traffic.requests.ready.len() as u32, SeqCst);
        ready.append(&mut traffic.requests.ready);
        failures.append(&mut traffic.requests.failed);
    }
}

impl Traffic {
    #[inline]
    fn has_news(&self) -> bool {
        !(self.news.is_empty() && self.requests.ready.is_empty() && self.requests.failed.is_empty())
    }

    /// Takes all that has arrived. A failure is the loss of the daemon.
    #[inline]
    fn read(&mut self, daemon: &Daemon) {
        if daemon.loss().is_none()
            && let Err(error) = self.take_events(daemon)
        {
            daemon.lose(&error);
        }
    }

    #[inline]
    fn take_events(&mut self, daemon: &Daemon) -> Result<()> {
        while let taken @ 1.. = daemon.link.receive_events(&mut self.inbox[self.filled..])? {
            self.filled += taken;
            let was_all = self.filled < INBOX_BYTES;
            self.sort(daemon)?;
            if was_all {
                break;
            }
        }
        Ok(())
    }

    fn sort(&mut self, daemon: &Daemon) -> Result<()> {
        let mut start = 0;
        while let Some(event) = Message::decode(Direction::Event, &self.inbox[start..self.filled])?
        {
            start += event.bytes().len();
            if event.op() == Op::Completions {
                self.flowing = true;
                let batch: Completions = event.body();
                // A success may come ahead of its copies. If one fails, the daemon reports that.
                let orders = batch.context..batch.context.saturating_add(event.id().into());
                if orders.is_empty() || daemon.link.finish_orders(orders) {
                    for entry in batch.entries()? {
                        self.requests.complete(entry);
                    }
                }
            } else {
                self.news.push_back(event);
            }
        }
        self.inbox.copy_within(start..self.filled, 0);
        self.filled -= start;
        Ok(())
    }
}
