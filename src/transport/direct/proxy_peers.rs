//! The connections whose peer has the daemon receive for it (MXS and MFO).
//!
//! Their entries all arrive on one completion queue, which is watched only while there are any.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use parking_lot::Mutex;

use super::proxy_sender::{ProxySender, SLOTS};
use super::queues::Queues;
use crate::transport::seam::Event;
use cm::{Message, Offer};
use fabric::{CompletionQueue, Device, Limits, Token};
use sys::error::{Error, Result};

/// The pause before a descriptor is offered again to a full send queue.
const RETRY_PAUSE: Duration = Duration::from_micros(200);

pub struct ProxyPeers {
    pub queue: Arc<dyn CompletionQueue>,
    depth: u32,
    /// By serial, which is also the id of their receives. They stay until the endpoint is dropped,
    /// since later posts must still be flushed.
    endpoints: HashMap<u64, Arc<Queues>>,
    /// Those with completions to hand up, or with descriptors to send.
    with_news: BTreeSet<u64>,
    /// Those that found their send queue full.
    stalled: BTreeSet<u64>,
}

impl ProxyPeers {
    pub const TOKEN: Token = Token(u64::MAX - 1);

    pub fn new(device: &dyn Device) -> Result<Self> {
        let depth = 1;
        Ok(Self {
            queue: device.create_completion_queue(depth, Self::TOKEN)?,
            depth,
            endpoints: HashMap::default(),
            with_news: BTreeSet::new(),
            stalled: BTreeSet::new(),
        })
    }

    /// Connects an endpoint, and takes over its sends. It puts our ring into `offer`, which has the
    /// peer's.
    pub fn join(
        &mut self,
        queues: &Arc<Queues>,
        offer: &mut Offer,
        peer: &Message,
        limits: &Limits,
    ) -> Result<()> {
        queues.make_room_for_proxy(limits)?;
        // Endpoints that are gone may have left their flushed receives.
        self.take_entries();
        let needed = (self.endpoints.len() as u32 + 1) * SLOTS;
        if needed > self.depth {
            self.queue.resize(needed.next_power_of_two())?;
            self.depth = needed.next_power_of_two();
        }
        let sender = ProxySender::new(&queues.config, queues.send.clone(), offer, peer)?;
        queues.connect(peer, offer.mtu, limits)?;
        (queues.proxy_sender).get_or_init(|| Box::new(Mutex::new(sender)));
        self.endpoints.insert(queues.serial, queues.clone());
        self.queue.watch();
        let posted = (0..SLOTS).try_for_each(|_| queues.send.post_receive(queues.serial, &[]));
        posted.map_err(|error| Error::from(error).during("posting a receive for entries"))
    }

    /// Completes what was answered, and flushes the rest. The queue pairs have just been flushed.
    pub fn end(&mut self, queues: &Queues, events: &mut Vec<Event>) {
        if let Some(sender) = queues.proxy_sender.get() {
            sender.lock().expect_flush();
            self.take_entries();
            let mut sender = sender.lock();
            sender.end();
            events.extend(sender.take_completions());
        }
    }

    pub fn forget(&mut self, serial: u64) {
        self.endpoints.remove(&serial);
    }

    pub fn attend(&mut self, serial: u64) {
        self.with_news.insert(serial);
    }

    pub fn needs_serving(&self) -> bool {
        !self.with_news.is_empty()
    }

    pub fn retry_after(&self) -> Option<Duration> {
        let stalled = !self.stalled.is_empty();
        (self.needs_serving().then_some(Duration::ZERO)).or(stalled.then_some(RETRY_PAUSE))
    }

    /// Takes entries, sends what waited for them, and hands completions up. Returns the queue pair
    /// tokens of the connections that have broken.
    pub fn serve(&mut self, events: &mut Vec<Event>) -> Vec<Token> {
        if !self.endpoints.is_empty() {
            self.queue.watch();
            self.take_entries();
        }
        self.with_news.append(&mut self.stalled);
        let mut broken = Vec::new();
        while let Some(serial) = self.with_news.pop_first() {
            let Some(sender) = self.find(serial) else {
                continue;
            };
            let mut sender = sender.lock();
            let stalled = sender.pump();
            events.extend(sender.take_completions());
            broken.extend(sender.take_failure().then_some(Token(serial)));
            drop(sender);
            self.stalled.extend(stalled.then_some(serial));
        }
        broken
    }

    fn take_entries(&mut self) {
        while let Some(arrival) = self.queue.poll_unasked() {
            if let Some(sender) = self.find(arrival.id) {
                sender.lock().take_entry(&arrival);
                self.with_news.insert(arrival.id);
            }
        }
    }

    fn find(&self, serial: u64) -> Option<&Mutex<ProxySender>> {
        Some(self.endpoints.get(&serial)?.proxy_sender.get()?)
    }
}
