//! The transport of a process that has a device of its own.
//!
//! Posts and polls go straight to the fabric. Connections are the [`manager`]'s, behind one lock. A
//! calling thread sends its own connection message; the transport's [`worker`] thread does the rest.

pub(super) mod addressing;
mod endpoint;
mod manager;
mod options;
mod prober;
mod proxy_peers;
mod proxy_sender;
mod queues;
#[cfg(test)]
mod tests;
mod worker;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::transport::seam::{
    Description, Endpoint, EndpointConfig, Listener, Observer, RequestId, Transport,
};
use cm::ConnectionId;
use endpoint::DirectEndpoint;
use fabric::readable::ReadableDomain;
use fabric::settings::Protocol;
use fabric::{CompletionQueue, Device, ProtectionDomain, Token};
use manager::Manager;
use prober::Prober;
use queues::Queues;
use sys::error::Result;
use sys::on_drop::OnDrop;
use worker::Shared;

pub use options::Options;

struct Direct {
    // First, so that the thread has ended when the device closes.
    _worker: OnDrop,
    shared: Arc<Shared>,
    description: Description,
    protocol: Protocol,
    /// Takes the entries of proxy-in peers, and stands in for the queues that an endpoint lacks.
    private_queue: Arc<dyn CompletionQueue>,
    prober: Option<Arc<Prober>>,
    endpoints_made: AtomicU64,
}

pub fn open(
    device: Arc<dyn Device>,
    options: &Options<'_>,
    observer: Observer,
) -> Result<Arc<dyn Transport>> {
    let manager = Manager::new(&device, options)?;
    let private_queue = manager.proxy_peers.queue.clone();
    let prober = manager.prober.clone();
    let (info, number) = (device.info(), manager.cm.mailbox.number());
    log::debug!(
        "{} opened {} port {}: GID {}, LID {:#x}, QP {number:#x}, SL {}",
        options.protocol,
        info.name,
        info.port,
        info.gid,
        info.lid,
        info.service_level,
    );
    let description = options.describe(info, number);
    let shared = Arc::new(Shared::new(device, manager)?);
    Ok(Arc::new(Direct {
        _worker: worker::start(shared.clone(), observer)?,
        shared,
        description,
        protocol: options.protocol,
        private_queue,
        prober,
        endpoints_made: AtomicU64::new(0),
    }))
}

impl Transport for Direct {
    fn description(&self) -> &Description {
        &self.description
    }

    fn create_domain(&self) -> Result<Arc<dyn ProtectionDomain>> {
        let domain = self.shared.device.create_domain()?;
        Ok(match self.protocol {
            Protocol::Mcm => Arc::new(ReadableDomain::new(domain)),
            Protocol::Ucm => domain,
        })
    }

    fn create_completion_queue(
        &self,
        depth: u32,
        token: Token,
    ) -> Result<Arc<dyn CompletionQueue>> {
        self.shared.device.create_completion_queue(depth, token)
    }

    fn is_on_verbs(&self) -> bool {
        devices::is_verbs(&*self.shared.device)
    }

    fn polls_serve_peers(&self) -> bool {
        self.shared.device.polls_serve_peers()
    }

    fn create_endpoint(&self, config: &EndpointConfig) -> Result<Arc<dyn Endpoint>> {
        let serial = self.endpoints_made.fetch_add(1, Ordering::Relaxed);
        let limits = &self.shared.device.info().limits;
        let probe_queue = self.prober.as_ref().map(|prober| &prober.queue);
        let queues = Queues::new(
            serial,
            config,
            self.protocol,
            limits,
            &self.private_queue,
            probe_queue,
        )?;
        let (queues, shared) = (Arc::new(queues), self.shared.clone());
        Ok(Arc::new(DirectEndpoint { queues, shared }))
    }

    fn probe_answered(&self, endpoint: Token) {
        self.prober.iter().for_each(|it| it.answered(endpoint));
    }

    fn listen(&self, qualifier: u16, token: Token) -> Result<Listener> {
        (self.shared).call(|manager, now| manager.listen(now, qualifier, token))?;
        let (advertisement, shared) =
            (self.shared.device.advertise(qualifier), self.shared.clone());
        Ok(Box::new(OnDrop::new(move || {
            shared.call(|manager, _| manager.cm.machine.stop_listening(qualifier));
            drop(advertisement);
        })))
    }

    fn reject(&self, request: RequestId, private_data: Option<&[u8]>) {
        self.shared.call(|manager, now| {
            let id = ConnectionId(request.0);
            if let Err(error) = manager.cm.machine.reject(now, id, private_data) {
                log::error!("rejecting a connection: {error}");
            }
        });
    }

    fn counters(&self) -> Vec<(&'static str, u64)> {
        self.shared.call(|manager, _| manager.cm.library_counters())
    }
}
