//! What the worker brings to the manager: datagrams, the device's events, and the time.

use std::collections::HashSet;
use std::time::Instant;

use super::Manager;
use crate::transport::direct::prober::Prober;
use crate::transport::direct::proxy_peers::ProxyPeers;
use crate::transport::seam::Event;
use cm::CloseReason;
use cm::mailbox::Mailbox;
use fabric::Token;

/// Datagrams handled in one turn, so that events flow and callers get the lock during a burst.
const BATCH: usize = 64;

impl Manager {
    /// One turn of the worker. Returns whether there is more to do at once.
    pub fn turn(&mut self, now: Instant, news: &mut Vec<fabric::Event>) -> bool {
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
            self.on_device_event(now, event);
            self.settle(now);
        }
        self.cm.machine.handle_timeout(now);
        self.settle(now);
        self.cm.mailbox.needs_poll()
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
            if !self.cm.receive(now) {
                return true;
            }
            self.settle(now);
        }
        false
    }

    fn on_device_event(&mut self, now: Instant, event: fabric::Event) {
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
                    self.cm.machine.fail(now, id, CloseReason::Broken);
                }
            }
            CompletionOverflow(queue) => self.events.push(Event::CompletionOverflow(queue)),
            Unreachable(route, error) => self.cm.on_unreachable(now, route, &error),
            Resolved(token, route) => self.cm.on_resolved(now, token, route),
            PortDown => self.events.push(Event::PortDown),
            CompletionReady(_) | PortUp | PortChanged => log::debug!("{event:?}"),
        }
    }

    fn fail_all(&mut self, now: Instant) {
        self.events.push(Event::Failed);
        for &id in self.connections.keys() {
            self.cm.machine.fail(now, id, CloseReason::Broken);
        }
    }
}
