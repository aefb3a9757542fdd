//! An adapter with its clients, and the news that passes from the one to the others.

use std::collections::BTreeMap;
use std::time::Instant;

use super::adapter::{Adapter, Owner};
use super::client::Client;
use super::counters::Counter;
use super::process::log::ALWAYS;
use crate::cm::{self, ConnectionId};
use crate::error::Error;
use crate::fabric::mailbox::{Mail, Mailbox};
use crate::fabric::{Event, Route};
use crate::proxy::mix::PortReport;

/// How many names of one port are remembered. Others are looked up at each open.
const MAX_NAMES: usize = 8;

pub struct Port {
    // First, so that they let go of the device before the adapter does.
    pub clients: BTreeMap<u32, Box<Client>>,
    pub adapter: Adapter,
    names: Vec<(String, u8)>,
    events: Vec<Event>,
    service_due: Option<Instant>,
    has_failed: bool,
}

impl Port {
    pub fn new(adapter: Adapter) -> Self {
        Self {
            clients: BTreeMap::new(),
            adapter,
            names: Vec::new(),
            events: Vec::new(),
            service_due: Some(Instant::now()),
            has_failed: false,
        }
    }

    pub fn is_named(&self, name: &(String, u8)) -> bool {
        self.names.contains(name)
    }

    pub fn add_name(&mut self, name: (String, u8)) {
        if self.names.len() < MAX_NAMES && !self.is_named(&name) {
            self.names.push(name);
        }
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    /// When there is work even if nothing happens.
    pub fn deadline(&self) -> Option<Instant> {
        let of_clients = self.clients.values().filter_map(|client| client.deadline());
        let of_machine = self.adapter.machine.next_timeout();
        of_clients.chain(of_machine).chain(self.service_due).min()
    }

    /// Gives every client a turn, and says whether anything happened.
    pub fn pass(&mut self) -> bool {
        let mut busy = false;
        for client in self.clients.values_mut() {
            busy |= client.pass(&mut self.adapter);
        }
        self.dispatch(Cause::Other) || busy
    }

    pub fn on_time(&mut self, now: Instant) {
        if self.service_due.is_some_and(|due| due <= now) {
            self.service();
        }
        if self
            .adapter
            .machine
            .next_timeout()
            .is_some_and(|due| due <= now)
        {
            self.adapter.machine.handle_timeout(now);
            self.dispatch(Cause::Timer);
        }
        (self.clients.values_mut()).for_each(|client| client.on_time(now));
    }

    pub fn service(&mut self) {
        let mut events = std::mem::take(&mut self.events);
        let sleep = self.adapter.device.service(&mut events);
        self.service_due = sleep.map(|sleep| Instant::now() + sleep);
        events.drain(..).for_each(|event| self.on_event(event));
        self.events = events;
        self.dispatch(Cause::Other);
    }

    fn on_event(&mut self, event: Event) {
        let counters = &self.adapter.counters;
        match event {
            Event::CompletionReady(Mailbox::TOKEN) => self.read_mail(),
            Event::CompletionOverflow(Mailbox::TOKEN) | Event::QueuePairFailed(Mailbox::TOKEN) => {
                self.fail("its queue pair for connection messages has failed");
            }
            Event::CompletionReady(token) => {
                counters.count(Counter::QueueWoke);
                self.tell(token.into(), |client, queue, _| client.on_woken(queue));
            }
            Event::CompletionOverflow(token) => {
                counters.count(Counter::QueueError);
                self.tell(token.into(), |client, _, _| client.on_overflow());
            }
            Event::QueuePairFailed(token) => {
                counters.count(Counter::PairEvent);
                counters.count(Counter::PairError);
                self.tell(token.into(), |client, pair, _| client.on_pair_failed(pair));
            }
            Event::Unreachable(route, error) => self.on_unreachable(route, &error),
            Event::Resolved(token, outcome) => {
                if let Some(&owner) = self.adapter.connections.get(&ConnectionId(token.0)) {
                    self.tell(owner, |client, connection, adapter| {
                        client.on_resolved(connection, outcome, adapter);
                    });
                }
            }
            Event::PortUp => log::info!("{self} is up"),
            Event::PortDown => self.fail("the port is down"),
            Event::PortChanged => self.fail("its address, partitions or subnet manager changed"),
            Event::DeviceFailed => self.fail("the device has failed"),
        }
    }

    fn tell(&mut self, owner: Owner, news: impl FnOnce(&mut Client, u32, &mut Adapter)) {
        if let Some(client) = self.clients.get_mut(&owner.client) {
            news(client, owner.object, &mut self.adapter);
        }
    }

    fn fail(&mut self, cause: &str) {
        log::error!("closing {self} and its clients: {cause}");
        self.adapter.counters.count(Counter::DeviceError);
        self.has_failed = true;
    }

    fn on_unreachable(&mut self, route: Route, error: &Error) {
        self.adapter.mailbox.forget(route);
        if self.adapter.machine.unreachable(Instant::now(), route) {
            log::error!("a client cannot connect: {error}");
        }
    }

    fn read_mail(&mut self) {
        while let Some(mail) = self.adapter.mailbox.poll() {
            match mail {
                Mail::Datagram(bytes) => {
                    self.adapter.machine.handle_datagram(Instant::now(), bytes)
                }
                Mail::Undeliverable(route, error) => self.on_unreachable(route, &error),
            }
            self.relay(Cause::Other);
        }
    }

    /// Acts on all that the machine has to say. False if that was nothing.
    fn dispatch(&mut self, cause: Cause) -> bool {
        let busy = self.relay(cause);
        if self.adapter.mailbox.needs_poll() {
            self.read_mail();
        }
        busy
    }

    fn relay(&mut self, cause: Cause) -> bool {
        let mut busy = false;
        while let Some(mut event) = self.adapter.machine.poll_event() {
            busy = true;
            let connections = &mut self.adapter.connections;
            let owner = match &mut event {
                cm::Event::Request { listener, .. } => Some((*listener).into()),
                cm::Event::Replied { id, .. } | cm::Event::Established { id, .. } => {
                    connections.get(id).copied()
                }
                cm::Event::Closed { id, reason, .. } => {
                    // A daemon calls it a timeout when its last REQ goes unanswered.
                    if (cause, *reason) == (Cause::Timer, cm::CloseReason::Unreachable) {
                        *reason = cm::CloseReason::TimedOut;
                    }
                    connections.remove(id)
                }
            };
            if let Some(owner) = owner {
                self.tell(owner, |client, object, adapter| {
                    client.on_connection_event(object, event, adapter);
                });
            }
        }
        while let Some(transmit) = self.adapter.machine.poll_transmit() {
            self.adapter.mailbox.send(transmit.to, &transmit.bytes);
        }
        busy
    }

    /// Takes out one client that has gone, and whose connections have ended.
    pub fn take_departed(&mut self, logs_counters: bool) -> Option<Box<Client>> {
        let (&id, _) = (self.clients.iter()).find(|(_, client)| client.has_departed())?;
        let client = self.clients.remove(&id)?;
        client.count_departure();
        if logs_counters {
            log::info!(target: ALWAYS, "MPXYD Device Counters:");
            for (name, value) in self
                .adapter
                .counter_values()
                .filter(|(_, value)| *value > 0)
            {
                log::info!(target: ALWAYS, "{name} = {value}");
            }
            self.adapter.reset_counters();
        }
        Some(client)
    }

    pub fn report(&self, node: Option<u16>) -> PortReport {
        let (device, counters) = (self.adapter.device.info(), self.adapter.counter_values());
        PortReport {
            device: device.name.clone(),
            port: device.port,
            node,
            clients: self
                .clients
                .values()
                .map(|client| client.report())
                .collect(),
            counters: counters.map(|(name, value)| (name.into(), value)).collect(),
        }
    }

    /// Tells every peer at once that its connection is over.
    pub fn close(&mut self) {
        let connections: Vec<_> = self.adapter.connections.keys().copied().collect();
        (connections.into_iter()).for_each(|id| self.adapter.abandon(id));
        self.relay(Cause::Other);
        self.adapter.mailbox.flush();
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cause {
    Timer,
    Other,
}

impl std::fmt::Display for Port {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let info = self.adapter.device.info();
        write!(formatter, "{} port {}", info.name, info.port)
    }
}
