//! An endpoint: posts go to its queue pairs, and all else to the manager.

use std::sync::Arc;
use std::time::Duration;

use super::addressing::remote_of;
use super::queues::Queues;
use super::worker::Shared;
use crate::transport::seam::{Destination, Endpoint, ExchangeId, OwnCompletions, RequestId};
use cm::ConnectionId;
use fabric::readable::ReadableDomain;
use fabric::{Binding, Key, PostError, QueuePair, Request, Segment, SendFlags, Window};
use sys::error::Result;

pub struct DirectEndpoint {
    /// The manager uses its references only under its lock, and gives them up in `drop`. So the
    /// queue pairs are gone when that returns.
    pub queues: Arc<Queues>,
    pub shared: Arc<Shared>,
}

impl Endpoint for DirectEndpoint {
    fn receiver_number(&self) -> u32 {
        self.queues.receive().number()
    }

    fn connect(
        &self,
        to: Destination,
        qualifier: u16,
        private_data: &[u8],
        timeout: Option<Duration>,
    ) -> Result<()> {
        let to = (remote_of(to, self.shared.device.info())?, qualifier);
        (self.shared)
            .call(|manager, now| manager.connect(now, &self.queues, to, private_data, timeout))
    }

    fn accept(&self, request: RequestId, private_data: &[u8]) -> Result<()> {
        let id = ConnectionId(request.0);
        (self.shared).call(|manager, now| manager.accept(now, &self.queues, id, private_data))
    }

    fn disconnect(&self) {
        if !self.queues.config.datagram {
            (self.shared).call(|manager, now| manager.disconnect(now, &self.queues));
        }
    }

    fn own_completions(&self) -> Option<OwnCompletions> {
        Some(self.queues.proxy_sender.get()?.lock().hand_up())
    }

    fn drain(&self) {
        self.queues.receive().drain();
    }

    fn release_exchange(&self, exchange: ExchangeId) -> bool {
        let id = ConnectionId(exchange.0);
        (self.shared).call(|manager, now| manager.release(now, self.queues.serial, id))
    }

    fn peer(&self) -> fabric::PeerReport {
        // Where a daemon receives for the peer, the queue pair leads to that.
        let mut report = self
            .send_queue_pair()
            .map(|it| it.peer())
            .unwrap_or_default();
        report.process = report.process.or(self.queues.peer_process.get().copied());
        report
    }

    fn send_queue_pair(&self) -> Option<Arc<dyn QueuePair>> {
        (self.queues.proxy_sender.get().is_none()).then(|| self.queues.send.clone())
    }

    fn receive_queue_pair(&self) -> Option<Arc<dyn QueuePair>> {
        Some(self.queues.receive().clone())
    }

    fn post_send(&self, request: &Request<'_>) -> Result<(), PostError> {
        let Some(sender) = self.queues.proxy_sender.get() else {
            return self.queues.send.post_send(request);
        };
        let has_news = sender.lock().post(request)?;
        if has_news {
            (self.shared).call(|manager, _| manager.proxy_peers.attend(self.queues.serial));
        }
        Ok(())
    }

    fn post_receive(&self, id: u64, segments: &[Segment]) -> Result<(), PostError> {
        self.queues.receive().post_receive(id, segments)
    }

    fn bind(
        &self,
        id: u64,
        flags: SendFlags,
        window: &dyn Window,
        binding: Option<Binding<'_>>,
    ) -> Result<Key, PostError> {
        // It would complete before the requests that wait for the daemon.
        if self.queues.proxy_sender.get().is_some() {
            return Err(PostError::Unsupported);
        }
        let binding = binding.map(|binding| Binding {
            region: ReadableDomain::underlying(binding.region),
            ..binding
        });
        self.queues.send.bind(id, flags, window, binding)
    }
}

impl Drop for DirectEndpoint {
    fn drop(&mut self) {
        (self.shared).call(|manager, now| manager.forget_endpoint(now, &self.queues));
    }
}
