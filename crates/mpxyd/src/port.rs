//! An open port with its clients, and the news that passes from its adapters to them.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use super::adapter::{Adapter, Owner};
use super::adapters::{Adapters, SHARED};
use super::client::Client;
use super::counters::Counter;
use super::process::log::ALWAYS;
use cm::mailbox::Mailbox;
use fabric::{Device, Event};
use proxy::link::Permit;
use proxy::mix::PortReport;

/// How many names of one port are remembered. Others are looked up at each open.
const MAX_NAMES: usize = 8;

pub struct Port {
    // First, so that they let go of the device before the adapter does.
    pub clients: BTreeMap<u32, Box<Client>>,
    pub adapters: Adapters,
    /// Part of the share of the user who had it opened, until it is closed.
    pub permit: Option<Permit>,
    /// They keep it open, as its clients do.
    pub pending_opens: usize,
    pub names: Vec<(String, u8)>,
    events: Vec<Event>,
    /// Messages from one client to another, by the receiver.
    local_mail: VecDeque<(u32, Vec<u8>)>,
    pub has_failed: bool,
}

impl Port {
    pub fn new(adapter: Adapter, permit: Permit) -> Self {
        Self {
            clients: BTreeMap::new(),
            adapters: Adapters::new(adapter),
            permit: Some(permit),
            pending_opens: 0,
            names: Vec::new(),
            events: Vec::new(),
            local_mail: VecDeque::new(),
            has_failed: false,
        }
    }

    pub fn device(&self) -> &Arc<dyn Device> {
        &self.adapters.shared.device
    }

    pub fn add_name(&mut self, name: &(String, u8)) {
        if self.names.len() < MAX_NAMES && !self.names.contains(name) {
            self.names.push(name.clone());
        }
    }

    /// When there is work even if nothing happens.
    pub fn deadline(&self) -> Option<Instant> {
        let of_clients = self.clients.values().filter_map(|client| client.deadline());
        of_clients.chain(self.adapters.deadline()).min()
    }

    fn for_each_adapter(&mut self, mut work: impl FnMut(&mut Self, u32)) {
        let mut next = Some(SHARED);
        while let Some(number) = next {
            work(self, number);
            next = self.adapters.after(number);
        }
    }

    /// Gives every client a turn, and says whether anything happened.
    pub fn pass(&mut self) -> bool {
        let mut busy = false;
        let mut next = 0;
        // What one client sends to another arrives before the other's turn.
        while let Some((&number, client)) = self.clients.range_mut(next..).next() {
            busy |= client.pass(self.adapters.of(number));
            busy |= self.dispatch(number, Cause::Other);
            next = number + 1;
        }
        busy
    }

    pub fn on_time(&mut self, now: Instant) {
        let is_due = |due: Option<Instant>| due.is_some_and(|due| due <= now);
        self.for_each_adapter(|port, number| {
            if is_due(port.adapters.of(number).service_due) {
                port.service_adapter(number);
            }
            let machine = &mut port.adapters.of(number).cm.machine;
            if is_due(machine.next_timeout()) {
                machine.handle_timeout(now);
                port.dispatch(number, Cause::Timer);
            }
        });
        (self.clients.values_mut()).for_each(|client| client.on_time(now));
    }

    /// Call when the descriptor of an adapter is readable.
    pub fn service(&mut self, number: u32) {
        // The data first: on libfabric, a disconnect could overtake the news that requests have succeeded.
        self.service_adapter(SHARED);
        if number != SHARED {
            self.service_adapter(number);
        }
    }

    fn service_adapter(&mut self, number: u32) {
        let (mut events, adapter) = (std::mem::take(&mut self.events), self.adapters.of(number));
        let sleep = adapter.cm.device.service(&mut events);
        adapter.service_due = sleep.map(|sleep| Instant::now() + sleep);
        for event in events.drain(..) {
            self.on_event(number, event);
        }
        self.events = events;
        self.dispatch(number, Cause::Other);
    }

    fn on_event(&mut self, number: u32, event: Event) {
        let adapter = self.adapters.of(number);
        let counters = &adapter.counters;
        match event {
            // Every open of the port is told of these.
            Event::PortUp | Event::PortDown | Event::PortChanged | Event::DeviceFailed
                if number != SHARED => {}
            Event::CompletionReady(Mailbox::TOKEN) => self.read_mail(number),
            Event::CompletionOverflow(Mailbox::TOKEN) | Event::QueuePairFailed(Mailbox::TOKEN) => {
                self.fail("its queue pair for connection messages has failed");
            }
            Event::CompletionReady(token) => {
                counters.count(Counter::QueueWoke);
                self.tell(token.into(), |client, queue| client.on_woken(queue));
            }
            Event::CompletionOverflow(token) => {
                counters.count(Counter::QueueError);
                self.tell(token.into(), |client, _| client.on_overflow());
            }
            Event::QueuePairFailed(token) => {
                counters.count(Counter::QueuePairEvent);
                counters.count(Counter::QueuePairError);
                self.tell(token.into(), Client::on_queue_pair_failed);
            }
            Event::Unreachable(route, error) => {
                adapter.cm.on_unreachable(Instant::now(), route, &error)
            }
            Event::Resolved(token, route) => adapter.cm.on_resolved(Instant::now(), token, route),
            Event::PortUp => log::info!("{self} is up"),
            Event::PortDown => self.fail("the port is down"),
            Event::PortChanged => self.fail("it has lost its LID, its GID or its partition"),
            Event::DeviceFailed => self.fail("the device has failed"),
        }
    }

    fn tell(&mut self, owner: Owner, news: impl FnOnce(&mut Client, u32)) {
        if let Some(client) = self.clients.get_mut(&owner.client) {
            news(client, owner.object);
        }
    }

    fn fail(&mut self, cause: &str) {
        log::error!("closing {self} and its clients: {cause}");
        self.adapters.shared.counters.count(Counter::DeviceError);
        self.has_failed = true;
    }

    fn read_mail(&mut self, number: u32) {
        while self.adapters.of(number).cm.receive(Instant::now()) {
            self.relay(number, Cause::Other);
        }
    }

    /// Acts on all that a machine has to say. False if that was nothing.
    fn dispatch(&mut self, number: u32, cause: Cause) -> bool {
        let mut busy = self.relay(number, cause);
        if self.adapters.of(number).cm.mailbox.needs_poll() {
            self.read_mail(number);
        }
        while let Some((receiver, bytes)) = self.local_mail.pop_front() {
            (self.adapters.of(receiver).cm.machine).handle_datagram(Instant::now(), &bytes);
            self.relay(receiver, Cause::Other);
            busy = true;
        }
        busy
    }

    fn relay(&mut self, number: u32, cause: Cause) -> bool {
        let (mut busy, adapter) = (false, self.adapters.of(number));
        while let Some(mut event) = adapter.cm.poll_event() {
            busy = true;
            let connections = &mut adapter.connections;
            let owner = match &mut event {
                cm::Event::Request { listener, .. } => Some((*listener).into()),
                cm::Event::Replied { id, .. }
                | cm::Event::Established { id, .. }
                | cm::Event::Probe { id }
                | cm::Event::Unanswered { id, .. } => connections.get(id).copied(),
                cm::Event::Closed { id, reason, .. } => {
                    // A daemon calls it a timeout when its last REQ goes unanswered.
                    if (cause, *reason) == (Cause::Timer, cm::CloseReason::Unreachable) {
                        *reason = cm::CloseReason::TimedOut;
                    }
                    connections.remove(id)
                }
            };
            if let Some(Owner { client, object }) = owner
                && let Some(client) = self.clients.get_mut(&client)
            {
                client.on_connection_event(object, event, adapter);
            }
        }
        self.local_mail.append(&mut adapter.cm.local_mail);
        busy
    }

    /// Takes out one client that has gone, and whose connections have ended.
    pub fn take_departed(&mut self, logs_counters: bool) -> Option<Box<Client>> {
        let (&id, _) = (self.clients.iter()).find(|(_, client)| client.has_departed())?;
        let client = self.clients.remove(&id)?;
        client.count_departure();
        self.adapters.release(id);
        if logs_counters {
            log::info!(target: ALWAYS, "MPXYD Device Counters:");
            let values = self.adapters.counter_values();
            for (name, value) in values.filter(|(_, value)| *value > 0) {
                log::info!(target: ALWAYS, "{name} = {value}");
            }
            self.adapters.reset_counters();
        }
        Some(client)
    }

    pub fn report(&self, node: Option<u16>) -> PortReport {
        let (device, counters) = (self.device().info(), self.adapters.counter_values());
        PortReport {
            device: device.name.clone(),
            port: device.port,
            node,
            clients: self.clients.values().map(|it| it.report()).collect(),
            counters: counters.map(|(name, value)| (name.into(), value)).collect(),
        }
    }

    /// Tells every peer at once that its connection is over.
    pub fn close(&mut self) {
        self.for_each_adapter(|port, number| {
            let adapter = port.adapters.of(number);
            let connections: Vec<_> = adapter.connections.keys().copied().collect();
            (connections.into_iter()).for_each(|id| adapter.abandon(id));
            port.relay(number, Cause::Other);
            port.adapters.of(number).cm.mailbox.flush();
        });
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Timer,
    Other,
}

impl std::fmt::Display for Port {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let info = self.device().info();
        write!(formatter, "{} port {}", info.name, info.port)
    }
}
