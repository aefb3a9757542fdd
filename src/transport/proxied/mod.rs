//! The transport of a client of `mpxyd`, in the role MSS, MXS or MFO.
//!
//! The daemon sends for all three, and manages their connections. An MSS client receives on a
//! device of its own. An MXS client has one only to make its keys, and an MFO client has none.
//!
//! Whoever polls a completion queue also reads the daemon's events, so a completion needs no other
//! thread. The [`worker`] reads them when nobody polls, and acts on all that are no completions.

mod buffer;
mod connections;
mod domain;
mod endpoint;
mod lent;
mod opening;
mod queue;
mod requests;
mod shared;
mod shared_queue;
mod table;
#[cfg(test)]
mod tests;
mod worker;

use std::sync::Arc;

use crate::transport::seam::{
    Description, Endpoint, EndpointConfig, Listener, Observer, RequestId, Transport,
};
use domain::ProxiedDomain;
use endpoint::ProxiedEndpoint;
use fabric::{CompletionQueue, ProtectionDomain, Token};
use proxy::Daemon;
use proxy::link::Link;
use proxy::mix::{Listen, Message, Op};
use queue::ProxiedQueue;
use shared::Shared;
use sys::error::Result;
use sys::on_drop::OnDrop;

pub use opening::Options;

/// What the original's clients ask for. No daemon heeds it.
const BACKLOG: u16 = 64;

struct Proxied {
    // First, so that the thread has ended when the link closes.
    _worker: OnDrop,
    shared: Arc<Shared>,
}

pub fn open(
    link: Box<dyn Link>,
    options: Options<'_>,
    observer: Observer,
) -> Result<Arc<dyn Transport>> {
    let daemon = Daemon::new(link)?;
    let terms = options.agree(&daemon)?;
    let shared = Arc::new(Shared::new(daemon, terms));
    Ok(Arc::new(Proxied {
        _worker: worker::start(shared.clone(), observer)?,
        shared,
    }))
}

/// What `open` would report, with no thread.
pub fn describe(link: Box<dyn Link>, options: Options<'_>) -> Result<Description> {
    Ok(options.agree(&Daemon::new(link)?)?.description)
}

impl Transport for Proxied {
    fn description(&self) -> &Description {
        &self.shared.terms.description
    }

    fn create_domain(&self) -> Result<Arc<dyn ProtectionDomain>> {
        Ok(Arc::new(ProxiedDomain::new(&self.shared)?))
    }

    fn create_completion_queue(
        &self,
        depth: u32,
        token: Token,
    ) -> Result<Arc<dyn CompletionQueue>> {
        Ok(Arc::new(ProxiedQueue::new(&self.shared, depth, token)?))
    }

    /// An MSS client receives on its own device.
    fn is_on_verbs(&self) -> bool {
        (self.shared.terms.receiving_device()).is_some_and(|it| devices::is_verbs(&**it))
    }

    /// On the Unix link a poll carries out the daemon's orders.
    fn polls_serve_peers(&self) -> bool {
        self.shared.terms.extended
    }

    fn create_endpoint(&self, config: &EndpointConfig) -> Result<Arc<dyn Endpoint>> {
        Ok(Arc::new(ProxiedEndpoint::new(&self.shared, config)?))
    }

    fn listen(&self, qualifier: u16, token: Token) -> Result<Listener> {
        let listen = Listen {
            context: token.0,
            port: qualifier,
            backlog: BACKLOG,
        };
        (self.shared.daemon).call(&Message::request(Op::Listen, &listen))?;
        let shared = self.shared.clone();
        let free = Message::request(Op::FreeListener, &()).with_id(qualifier.into());
        Ok(Box::new(OnDrop::new(move || shared.daemon.free(&free))))
    }

    fn reject(&self, request: RequestId, private_data: Option<&[u8]>) {
        (self.shared).manage(|connections| connections.reject(request, private_data));
    }

    /// The daemon does the counting.
    fn counters(&self) -> Vec<(&'static str, u64)> {
        Vec::new()
    }
}
