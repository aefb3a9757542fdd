//! What endpoints ask of the manager.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::{Manager, Stage};
use crate::transport::direct::queues::Queues;
use cm::{CloseReason, ConnectionId, Remote};
use fabric::Token;
use sys::error::{Error, ErrorKind, Result};

impl Manager {
    pub fn connect(
        &mut self,
        now: Instant,
        queues: &Arc<Queues>,
        (to, qualifier): (Remote, u16),
        private_data: &[u8],
        timeout: Option<Duration>,
    ) -> Result<()> {
        let offer = self.offer(queues);
        let id = (self.cm).connect(now, (to, qualifier), None, &offer, private_data, timeout)?;
        self.tie(queues, id, Stage::Connecting);
        Ok(())
    }

    /// The mail comes first, since it may withdraw a request that is held for this listener.
    pub fn listen(&mut self, now: Instant, qualifier: u16, token: Token) -> Result<()> {
        if self.cm.machine.holds_requests_for(qualifier) {
            self.read_mail(now);
        }
        self.cm.machine.listen(qualifier, token)
    }

    pub fn accept(
        &mut self,
        now: Instant,
        queues: &Arc<Queues>,
        id: ConnectionId,
        private_data: &[u8],
    ) -> Result<()> {
        let Some(request) = self.cm.machine.request(id).cloned().map(Box::new) else {
            let cause = "the peer has withdrawn its request";
            return self.accepted_too_late(queues, Error::new(ErrorKind::Unreachable, cause));
        };
        if request.source.is_datagram() != queues.config.datagram {
            let cause = "one of the request and the endpoint is UD, and the other is RC";
            return Err(Error::new(ErrorKind::Invalid, cause));
        }
        let joined = self.join(queues, &request);
        let replied =
            joined.and_then(|offer| self.cm.machine.accept(now, id, &offer, private_data));
        let Err(error) = replied else {
            self.tie(queues, id, Stage::Accepted(request));
            return Ok(());
        };
        self.cm.machine.reject(now, id, None)?;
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
                self.cm.machine.disconnect(now, id);
            }
            None => self.close(queues, CloseReason::Disconnected, Vec::new()),
        }
    }

    /// Ends a connection with no event. False if it is not this endpoint's.
    pub fn release(&mut self, now: Instant, serial: u64, id: ConnectionId) -> bool {
        let ours = self.untie(serial, id);
        if ours {
            self.cm.machine.disconnect(now, id);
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
