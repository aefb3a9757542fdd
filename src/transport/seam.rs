//! What `dat` needs from below: register, post, poll, listen, connect.
//!
//! Protection domains, regions and completion queues keep the fabric's traits, so that `direct` hands out the
//! fabric's own objects and adds nothing to a poll.
//!
//! Events come in order, from the transport's thread, never from inside a call and never under a
//! lock of the transport. So `dat` may hold its locks across a call, and may call from an event.
//! An event may name a token whose object has just been dropped. The last reference to any object,
//! the transport included, may be dropped from inside an event.

use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

pub use cm::CloseReason;
use fabric::{
    AddressHandle, Binding, Completion, CompletionQueue, DeviceInfo, Gid, Key, PostError,
    ProtectionDomain, QueuePair, Request, Segment, SendFlags, SharedQueue, Token, Window,
};
use parking_lot::Mutex;
use sys::error::Result;

/// A port's address as consumers see it, posing as a `sockaddr_in6` or a `sockaddr_in`.
pub type SocketAddress = [u8; 28];

/// One open IA name.
pub trait Transport: Send + Sync {
    fn description(&self) -> &Description;
    fn create_domain(&self) -> Result<Arc<dyn ProtectionDomain>>;
    fn create_completion_queue(&self, depth: u32, token: Token)
    -> Result<Arc<dyn CompletionQueue>>;
    /// Whether the process itself posts to a verbs device.
    fn is_on_verbs(&self) -> bool {
        false
    }
    /// As [`Device::polls_serve_peers`](fabric::Device::polls_serve_peers).
    fn polls_serve_peers(&self) -> bool {
        false
    }
    fn create_endpoint(&self, config: &EndpointConfig) -> Result<Arc<dyn Endpoint>>;
    /// A request with [`PROBE_BIT`] has succeeded. It takes no lock that is held elsewhere for long.
    fn probe_answered(&self, _endpoint: Token) {}
    /// Requests stop when the result is dropped. Those already raised stay answerable.
    fn listen(&self, qualifier: u16, token: Token) -> Result<Listener>;
    /// `Some` is the consumer's refusal, with its private data. `None` is the provider's.
    fn reject(&self, request: RequestId, private_data: Option<&[u8]>);
    /// The connection manager's counters, by their `DCNT_IA_CM_*` names.
    fn counters(&self) -> Vec<(&'static str, u64)>;
}

pub type Listener = Box<dyn Send + Sync>;
pub type Observer = Box<dyn Fn(Event) + Send + Sync>;

#[derive(Clone, Debug)]
pub struct Description {
    /// Its limits are those of this transport, with the `DAPL_*` caps applied.
    pub device: DeviceInfo,
    pub address: SocketAddress,
    /// `MCM` or `UCM`.
    pub protocol: &'static str,
    pub private_data_limit: usize,
    pub advertises_read: bool,
    pub datagrams: bool,
    /// Set for a client of `mpxyd`.
    pub proxy: Option<ProxyHost>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ProxyHost {
    pub cpu_family: u32,
    pub cpu_model: u32,
}

#[derive(Clone)]
pub struct EndpointConfig {
    pub token: Token,
    pub datagram: bool,
    pub domain: Arc<dyn ProtectionDomain>,
    /// Absent only where the matching depth is 0.
    pub request_queue: Option<Arc<dyn CompletionQueue>>,
    pub receive_queue: Option<Arc<dyn CompletionQueue>>,
    /// What [`Event::Completed`] calls the request queue.
    pub request_queue_token: Token,
    pub shared_queue: Option<Arc<dyn SharedQueue>>,
    pub request_depth: u32,
    pub receive_depth: u32,
    pub request_segments: u32,
    pub receive_segments: u32,
    pub reads_in: u8,
    pub reads_out: u8,
    /// The id of requests that the transport posts for itself. Their success means nothing to the
    /// consumer, and their failure breaks the connection.
    pub internal_id: u64,
}

/// Added to an endpoint's `internal_id` in a probe of its peer.
pub const PROBE_BIT: u64 = 1 << 60;

/// As much of a consumer's address as is needed to reach its port.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Destination {
    /// The GID is read only where the device routes by it. Else it is zero.
    Port { lid: u16, queue_pair: u32, gid: Gid },
    /// A `queue_pair` of 0 is looked up by the qualifier.
    Ipv4 { address: Ipv4Addr, queue_pair: u32 },
}

/// A request that waits for `accept` or `reject`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RequestId(pub u64);

#[derive(Clone)]
pub struct ConnectionRequest {
    pub id: RequestId,
    pub datagram: bool,
    pub peer: SocketAddress,
    pub private_data: Vec<u8>,
}

/// A datagram endpoint's handshake with one peer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ExchangeId(pub u64);

/// A reliable endpoint serves one connection in its life: `dat_ep_reset` makes a new one. A
/// datagram endpoint connects and accepts any number of times.
///
/// Every posted request completes once, in order for its queue: as flushed, if it is still pending
/// or is posted after the connection has ended. Dropping the endpoint cancels a handshake or
/// disconnects, with no event, and ends all access to the buffers of its requests.
pub trait Endpoint: Send + Sync {
    /// What [`Completion::queue_pair`] says for this endpoint's receives.
    fn receiver_number(&self) -> u32;

    fn connect(
        &self,
        to: Destination,
        qualifier: u16,
        private_data: &[u8],
        timeout: Option<Duration>,
    ) -> Result<()>;
    /// The request is spent, unless the error is `Invalid` (a request of the other service type).
    fn accept(&self, request: RequestId, private_data: &[u8]) -> Result<()>;
    /// Flushes, cancels a handshake or tells the peer, and ends in one [`Event::Closed`] unless one
    /// was raised already. It is also the answer to a failed completion.
    fn disconnect(&self);
    /// What [`Event::Completed`] has yet to bring, for a caller that cannot wait for the transport's thread.
    fn own_completions(&self) -> Option<OwnCompletions> {
        None
    }
    /// As [`QueuePair::drain`], for an endpoint on a shared queue. Only the drop may follow.
    fn drain(&self);
    /// Lets go of a datagram handshake's record. False if it is not this endpoint's.
    fn release_exchange(&self, _exchange: ExchangeId) -> bool {
        false
    }

    /// Ask once it is connected.
    fn peer(&self) -> fabric::PeerReport {
        fabric::PeerReport::default()
    }

    /// The queue pair to which `post_send` only passes requests on. Ask once it is connected.
    fn send_queue_pair(&self) -> Option<Arc<dyn QueuePair>> {
        None
    }
    /// The same for `post_receive`, at any time.
    fn receive_queue_pair(&self) -> Option<Arc<dyn QueuePair>> {
        None
    }

    fn post_send(&self, request: &Request<'_>) -> Result<(), PostError>;
    fn post_receive(&self, id: u64, segments: &[Segment]) -> Result<(), PostError>;
    fn bind(
        &self,
        _id: u64,
        _flags: SendFlags,
        _window: &dyn Window,
        _binding: Option<Binding<'_>>,
    ) -> Result<Key, PostError> {
        Err(PostError::Unsupported)
    }
}

pub enum Event {
    /// With the token of its listener.
    Request(Token, ConnectionRequest),
    /// The private data is the reply's on the active side, and empty on the passive side.
    Established {
        endpoint: Token,
        peer: SocketAddress,
        private_data: Vec<u8>,
    },
    /// A reliable endpoint's last event. Its queues have been told to flush.
    Closed {
        endpoint: Token,
        reason: CloseReason,
        /// From a rejection.
        private_data: Vec<u8>,
    },
    /// The end of one handshake of a datagram endpoint.
    Exchanged {
        endpoint: Token,
        exchange: ExchangeId,
        passive: bool,
        outcome: Result<DatagramPeer, CloseReason>,
        /// The reply's or rejection's on the active side, and the request's on the passive side.
        private_data: Vec<u8>,
    },
    /// A watched queue has a completion.
    CompletionReady(Token),
    CompletionOverflow(Token),
    /// Completions that the transport made itself. They come after all that the queue holds, so
    /// the observer empties the queue first, also when there are none.
    Completed {
        queue: Token,
        completions: OwnCompletions,
    },
    /// Events that are ready together, in order. A waiter need be woken only after the last.
    Several(Vec<Event>),
    PortDown,
    /// The device or the daemon is gone for good.
    Failed,
}

/// Completions that the transport made itself for one endpoint. Its clones share them, and each is taken once.
#[derive(Clone, Default)]
pub struct OwnCompletions(Arc<Mutex<VecDeque<Completion>>>);

impl OwnCompletions {
    pub fn add(&self, completions: &mut Vec<Completion>) {
        self.0.lock().extend(completions.drain(..));
    }
}

impl Iterator for OwnCompletions {
    type Item = Completion;

    fn next(&mut self) -> Option<Completion> {
        self.0.lock().pop_front()
    }
}

pub struct DatagramPeer {
    pub handle: Arc<AddressHandle>,
    pub queue_pair: u32,
    /// With the number of the peer's management queue pair, so that it can be connected to.
    pub address: SocketAddress,
}
