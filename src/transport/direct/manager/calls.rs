//! What endpoints ask of the manager.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::{Manager, Stage};
use crate::transport::direct::addressing::target;
use crate::transport::direct::queues::Queues;
use cm::{CloseReason, ConnectionId};
use fabric::Route;
use sys::error::{Error, ErrorKind, Result};

impl Manager {
    /// The REQ waits for [`send_request`](Self::send_request).
    pub fn begin_connect(
        &mut self,
        now: Instant,
        queues: &Arc<Queues>,
        qualifier: u16,
        private_data: &[u8],
        timeout: Option<Duration>,
    ) -> Result<ConnectionId> {
        let offer = self.offer(queues);
        let id = (self.machine).connect(now, None, qualifier, &offer, private_data, timeout)?;
        self.tie(queues, id, Stage::Connecting);
        Ok(id)
    }

    pub fn send_request(&mut self, now: Instant, id: ConnectionId, route: Route) -> Result<()> {
        let target = target(route, &self.address, &self.device);
        self.mailbox.prepare(target.route)?;
        self.machine.resolved(now, id, target);
        Ok(())
    }

    /// Ends a connect that could not start. An absent peer is news for an event, as it would be
    /// later on. Any other error is the caller's, and leaves the endpoint as it was.
    pub fn abandon_connect(&mut self, now: Instant, id: ConnectionId, error: Error) -> Result<()> {
        if error.kind == ErrorKind::Unreachable {
            self.fail_connect(now, id, &error);
            return Ok(());
        }
        self.release(now, self.connections[&id].queues.serial, id);
        Err(error)
    }

    pub(super) fn fail_connect(&mut self, now: Instant, id: ConnectionId, error: &Error) {
        log::error!("cannot connect: {error}");
        self.machine.fail(now, id, CloseReason::Unreachable);
    }

    pub fn accept(
        &mut self,
        now: Instant,
        queues: &Arc<Queues>,
        id: ConnectionId,
        private_data: &[u8],
    ) -> Result<()> {
        let Some(request) = self.machine.request(id).cloned().map(Box::new) else {
            let cause = "the peer has withdrawn its request";
            return self.accepted_too_late(queues, Error::new(ErrorKind::Unreachable, cause));
        };
        if request.source.is_datagram() != queues.config.datagram {
            let cause = "one of the request and the endpoint is UD, and the other is RC";
            return Err(Error::new(ErrorKind::Invalid, cause));
        }
        let joined = self.join(queues, &request);
        let replied = joined.and_then(|offer| self.machine.accept(now, id, &offer, private_data));
        let Err(error) = replied else {
            self.tie(queues, id, Stage::Accepted(request));
            return Ok(());
        };
        self.machine.reject(now, id, None)?;
        if queues.spent.load(Ordering::Relaxed) {
            self.close(queues, CloseReason::Broken, Vec::new());
        }
        match error.kind {
            ErrorKind::Unreachable => self.accepted_too_late(queues, error),
            // That kind would say that the request can still be answered.
            ErrorKind::Invalid => Err(Error::new(ErrorKind::Failed, error.to_string())),
            _ => Err(error),
        }
    }

    /// A peer that went before the accept ends the same way as one that goes just after it.
    fn accepted_too_late(&mut self, queues: &Queues, error: Error) -> Result<()> {
        if queues.config.datagram {
            return Err(error);
        }
        log::debug!("accepting a connection: {error}");
        self.close(queues, CloseReason::Broken, Vec::new());
        Ok(())
    }

    pub fn disconnect(&mut self, now: Instant, queues: &Queues) {
        match self.connection_of(queues.serial) {
            Some(id) => {
                self.flush(queues);
                self.machine.disconnect(now, id);
            }
            None => self.close(queues, CloseReason::Disconnected, Vec::new()),
        }
    }

    /// Ends a connection with no event. False if it is not this endpoint's.
    pub fn release(&mut self, now: Instant, serial: u64, id: ConnectionId) -> bool {
        let ours = self.untie(serial, id);
        if ours {
            self.machine.disconnect(now, id);
        }
        ours
    }

    pub fn forget_endpoint(&mut self, now: Instant, queues: &Queues) {
        self.proxy_peers.forget(queues.serial);
        (self.prober.iter()).for_each(|prober| prober.forget(queues.config.token));
        while let Some(id) = self.connection_of(queues.serial) {
            self.release(now, queues.serial, id);
        }
    }
}
