//! What the worker brings to the manager: datagrams, the device's events, and the time.

use std::collections::HashSet;
use std::time::Instant;

use super::{Manager, Stage};
use crate::transport::Event;
use crate::transport::direct::prober::Prober;
use crate::transport::direct::proxy_peers::ProxyPeers;
use cm::mailbox::{Mail, Mailbox};
use cm::{CloseReason, ConnectionId};
use fabric::{Device, Route, Token};
use sys::error::{Error, ErrorKind, Result};

/// Datagrams handled in one turn, so that events flow and callers get the lock during a burst.
const BATCH: usize = 64;

impl Manager {
    /// One turn of the worker. Returns whether there is more to do at once.
    pub fn turn(
        &mut self,
        device: &dyn Device,
        now: Instant,
        news: &mut Vec<fabric::Event>,
    ) -> bool {
        let broken = self.proxy_peers.serve(&mut self.events);
        news.extend(broken.into_iter().map(fabric::Event::QueuePairFailed));
        news.retain(|event| !self.pass_on(event));
        // A peer's last DREQ tells an orderly end from a death, so bad news waits for the mail.
        if !self.read_mail(now) {
            return true;
        }
        // Each datagram to a dead peer brings the news again, and each costs a walk over all timers.
        let mut gone = HashSet::new();
        news.retain(|it| !matches!(it, fabric::Event::Unreachable(to, _) if !gone.insert(*to)));
        for event in news.drain(..) {
            self.on_device_event(device, now, event);
            self.settle(now);
        }
        self.machine.handle_timeout(now);
        self.settle(now);
        self.mailbox.needs_poll()
    }

    /// Deals with an event about a completion queue, and says whether it was one.
    fn pass_on(&mut self, event: &fabric::Event) -> bool {
        match *event {
            fabric::Event::CompletionReady(Mailbox::TOKEN | ProxyPeers::TOKEN) => {}
            fabric::Event::CompletionReady(queue) => {
                self.events.push(Event::CompletionReady(queue));
            }
            _ => return false,
        }
        true
    }

    /// Returns whether the mailbox is empty.
    pub(super) fn read_mail(&mut self, now: Instant) -> bool {
        for _ in 0..BATCH {
            match self.mailbox.poll() {
                Some(Mail::Datagram(bytes)) => self.machine.handle_datagram(now, bytes),
                Some(Mail::Undeliverable(route, error)) => self.unreachable(now, route, &error),
                None => return true,
            }
            self.settle(now);
        }
        false
    }

    fn on_device_event(&mut self, device: &dyn Device, now: Instant, event: fabric::Event) {
        use fabric::Event::*;
        match event {
            DeviceFailed => self.fail_all(now),
            QueuePairFailed(Mailbox::TOKEN)
            | CompletionOverflow(Mailbox::TOKEN | ProxyPeers::TOKEN | Prober::TOKEN) => {
                log::error!("connection management has failed: {event:?}");
                self.fail_all(now);
            }
            QueuePairFailed(Token(serial)) => {
                let id = self.connection_of(serial);
                if let Some(id) = id.filter(|id| !self.connections[id].queues.config.datagram) {
                    self.machine.fail(now, id, CloseReason::Broken);
                }
            }
            CompletionOverflow(queue) => self.events.push(Event::CompletionOverflow(queue)),
            Unreachable(route, error) => self.unreachable(now, route, &error),
            Resolved(Token(id), route) => self.on_resolved(device, now, ConnectionId(id), route),
            PortDown => self.events.push(Event::PortDown),
            CompletionReady(_) | PortUp | PortChanged => log::debug!("{event:?}"),
        }
    }

    fn unreachable(&mut self, now: Instant, route: Route, error: &Error) {
        self.mailbox.forget(route);
        if self.machine.unreachable(now, route) {
            log::error!("cannot connect: {error}");
        }
    }

    fn on_resolved(
        &mut self,
        device: &dyn Device,
        now: Instant,
        id: ConnectionId,
        route: Result<Route>,
    ) {
        let stage = self.connections.get(&id).map(|it| &it.stage);
        if !matches!(stage, Some(Stage::Connecting)) {
            return;
        }
        match route {
            Err(error) if error.kind == ErrorKind::BadAddress => {
                log::debug!("cannot connect: {error}");
                self.machine.fail(now, id, CloseReason::NoListener);
            }
            route => {
                let next = match route {
                    Ok(route) => self.send_request(now, id, route),
                    Err(error) => self.machine.look_up_again(id, error, |address, qualifier| {
                        device.resolve(address, qualifier, Token(id.0))
                    }),
                };
                if let Err(error) = next {
                    self.fail_connect(now, id, &error);
                }
            }
        }
    }

    pub(super) fn on_probe(&mut self, now: Instant, id: ConnectionId) {
        let Some(prober) = self.prober.clone() else {
            return;
        };
        while let Some((serial, is_answered)) = prober.poll() {
            match self.connection_of(serial) {
                Some(id) if is_answered => {
                    prober.answered(self.connections[&id].queues.config.token)
                }
                Some(id) => self.machine.fail(now, id, CloseReason::Broken),
                None => {}
            }
        }
        if let Some(connection) = self.connections.get(&id)
            && prober.advance(&connection.queues, &mut self.events)
        {
            self.machine.probe_answered(id);
        }
    }

    /// The mail comes first, since it may withdraw a request that is held for this listener.
    pub fn listen(&mut self, now: Instant, qualifier: u16, token: Token) -> Result<()> {
        if self.machine.holds_requests_for(qualifier) {
            self.read_mail(now);
        }
        self.machine.listen(qualifier, token)
    }

    fn fail_all(&mut self, now: Instant) {
        self.events.push(Event::Failed);
        for &id in self.connections.keys() {
            self.machine.fail(now, id, CloseReason::Broken);
        }
    }
}
