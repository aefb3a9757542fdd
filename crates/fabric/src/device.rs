//! A device and its objects.
//!
//! Every object is thread-safe, keeps alive what it was made from, and is freed by `Drop`. When one
//! is made from others, an implementation finds its own types through [`own`]. The owner of a
//! [`Device`] sleeps on its descriptor and calls [`Device::service`].

use std::any::Any;
use std::net::Ipv4Addr;
use std::os::fd::{BorrowedFd, RawFd};
use std::sync::Arc;
use std::time::Duration;

use crate::description::{DeviceInfo, Mtu, Route};
use crate::memory::{Access, Key, Memory};
use crate::settings::Settings;
use crate::work::{AddressHandle, Completion, PostError, Request, Segment, SendFlags};
use sys::error::{Error, ErrorKind, Result};

/// The Q_Keys of the management queue pair under the two connection protocols.
pub const MCM_QKEY: u32 = 0x7865_5322;
pub const UCM_QKEY: u32 = 0x7865_4321;

/// Chosen by the creator of an object, and given back in the events about it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Token(pub u64);

/// One open port.
pub trait Device: Any + Send + Sync {
    fn info(&self) -> &DeviceInfo;
    fn create_domain(&self) -> Result<Arc<dyn ProtectionDomain>>;
    /// A protection domain whose queue pairs follow other settings than those of the open: the timers, routing,
    /// partition and inline size of a client of `mpxyd`.
    fn create_domain_with(&self, _settings: &Settings) -> Result<Arc<dyn ProtectionDomain>> {
        self.create_domain()
    }
    fn create_completion_queue(&self, depth: u32, token: Token)
    -> Result<Arc<dyn CompletionQueue>>;
    /// Whether a poll of any queue also serves peers, sooner than they could serve themselves.
    fn polls_serve_peers(&self) -> bool {
        false
    }

    /// Lets a plain IPv4 address and `qualifier` find the management queue pair, until the result
    /// is dropped. Best effort: a failure is only logged, at debug level.
    fn advertise(&self, qualifier: u16) -> Option<Advertisement>;
    /// Starts the look-up that `advertise` answers. It does not block, retries briefly, and ends
    /// in one [`Event::Resolved`].
    fn resolve(&self, address: Ipv4Addr, qualifier: u16, token: Token) -> Result<()>;

    /// Whether `process` made the queue pair `number` of the port at `route`. It may block.
    fn is_queue_pair_of(&self, _process: u32, _route: &Route, _number: u32) -> Result<bool> {
        Ok(false)
    }

    /// Readable when `service` has work.
    fn descriptor(&self) -> BorrowedFd<'_>;
    /// Does the background work without blocking. Returns the longest that the owner may sleep on
    /// `descriptor` before it calls again.
    fn service(&self, events: &mut Vec<Event>) -> Option<Duration>;
}

pub type Advertisement = Box<dyn Send + Sync>;

#[derive(Debug)]
pub enum Event {
    /// A queue that was [watched](CompletionQueue::watch) has a completion.
    CompletionReady(Token),
    /// A completion queue overflowed, and completions are lost.
    CompletionOverflow(Token),
    /// A queue pair entered the error state by no act of its owner: its peer died or broke a rule.
    QueuePairFailed(Token),
    /// No port answers at this route (on `shm`: it is absent, or on another host). Datagrams to it
    /// are lost. The error says why.
    Unreachable(Route, Error),
    /// The outcome of [`Device::resolve`]. `Unreachable` means no such host, and `BadAddress`
    /// that the host has no such listener.
    Resolved(Token, Result<Route>),
    PortDown,
    PortUp,
    /// The port has lost the LID, GID or partition key that it was opened with.
    PortChanged,
    DeviceFailed,
}

/// A protection domain.
pub trait ProtectionDomain: Any + Send + Sync {
    fn register(&self, memory: Memory, access: Access) -> Result<Box<dyn Region>>;
    fn create_window(&self) -> Result<Box<dyn Window>>;
    fn create_shared_queue(&self, depth: u32, segments: u32) -> Result<Arc<dyn SharedQueue>>;
    fn create_queue_pair(&self, config: &QueuePairConfig) -> Result<Arc<dyn QueuePair>>;
    fn create_address_handle(&self, route: &Route) -> Result<Arc<AddressHandle>>;
}

/// Registered memory. Once it is dropped, no copy into it is under way or can start.
pub trait Region: Any + Send + Sync {
    fn local_key(&self) -> Key;
    fn remote_key(&self) -> Key;
    /// No peer can read these pages, whatever rights a registration asks for.
    fn is_hidden_from_peers(&self) -> bool {
        false
    }
}

/// A memory window: remote rights to part of a region, given by [`QueuePair::bind`].
pub trait Window: Any + Send + Sync {}

pub struct Binding<'a> {
    pub region: &'a dyn Region,
    pub address: u64,
    pub length: u64,
    pub access: Access,
}

/// A shared receive queue. Its completions go to the queue of the queue pair that received.
pub trait SharedQueue: Any + Send + Sync {
    fn post_receive(&self, id: u64, segments: &[Segment]) -> std::result::Result<(), PostError>;
    fn resize(&self, depth: u32) -> Result<()>;
}

pub trait CompletionQueue: Any + Send + Sync {
    /// True only if `poll` would find nothing and has nothing to do. It takes no lock.
    #[inline]
    fn is_quiet(&self) -> bool {
        false
    }
    /// Takes the oldest completion.
    fn poll(&self) -> Option<Completion>;
    /// The same outside a consumer's dequeue or wait. It survives receives that were unmapped.
    fn poll_unasked(&self) -> Option<Completion> {
        self.poll()
    }
    /// Keeps the completions that are queued.
    fn resize(&self, depth: u32) -> Result<()>;

    /// Prepares one thread to sleep. It then looks once more at everything that it waits for,
    /// sleeps if there is nothing, and calls `disarm` either way. A sleep may end for no reason.
    fn arm(&self) -> Result<Sleep>;
    fn disarm(&self);
    /// Ends the sleep of an armed thread, also if that has not begun yet.
    fn wake(&self);

    /// Asks for one [`Event::CompletionReady`] at the next completion. Poll once more afterwards:
    /// completions that are already queued need not raise it.
    fn watch(&self);
}

/// How to sleep. The caller does it, since a DAT wait must sleep in C to survive `pthread_cancel`.
#[derive(Clone, Copy, Debug)]
pub enum Sleep {
    /// `FUTEX_WAIT`, without `FUTEX_PRIVATE_FLAG`, on the word at this address.
    Futex { address: usize, expected: u32 },
    /// `poll` for input. A negative descriptor is skipped.
    Descriptors([RawFd; 2]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Service {
    Reliable,
    Datagram {
        qkey: u32,
    },
    /// The datagram queue pair of connection management, one for each device. Its number is part
    /// of the port's address, and it stays in the partition of the port's name, whatever a protection domain's
    /// settings say.
    Management {
        qkey: u32,
    },
}

#[derive(Clone)]
pub struct QueuePairConfig {
    pub service: Service,
    pub token: Token,
    pub send_queue: Arc<dyn CompletionQueue>,
    pub receive_queue: Arc<dyn CompletionQueue>,
    pub shared_queue: Option<Arc<dyn SharedQueue>>,
    /// Either depth may be 0.
    pub send_depth: u32,
    pub receive_depth: u32,
    pub send_segments: u32,
    pub receive_segments: u32,
}

/// The far end of a reliable connection, and what was agreed with it.
#[derive(Clone, Copy, Debug)]
pub struct Path {
    pub route: Route,
    pub queue_pair: u32,
    pub mtu: Mtu,
    pub reads_in: u8,
    pub reads_out: u8,
}

/// What is known of the other end of a connection, for the log.
#[derive(Clone, Copy, Debug, Default)]
pub struct PeerReport {
    pub process: Option<u32>,
    /// The messages that have had to wait for it to post a receive.
    pub waits: u64,
}

/// A reliable one takes receives at once, and sends after `connect`. A datagram one is born ready.
///
/// As in verbs, a failed request puts the queue pair in the error state, and in that state every
/// request, old or new, signalled or not, completes as [`Status::Flushed`].
pub trait QueuePair: Any + Send + Sync {
    fn number(&self) -> u32;
    /// Raises the depths of a queue pair that is not connected yet, where the limits say that it can.
    fn deepen(&self, _send_depth: u32, _receive_depth: u32) -> Result<()> {
        Ok(())
    }
    fn connect(&self, path: &Path) -> Result<()>;
    /// Enters the error state. What the peer saw completed is delivered first. A read or a write of
    /// the peer that is under way ends before any receive is flushed, and before the drop returns.
    fn flush(&self);
    /// Enters the error state, and waits until every receive that the queue pair took from a shared queue
    /// is in the completion queue. Poll that before the drop, which forgets them. Hold no lock.
    fn drain(&self) {}
    fn peer(&self) -> PeerReport {
        PeerReport::default()
    }

    fn post_send(&self, request: &Request<'_>) -> std::result::Result<(), PostError>;
    /// Whether [`post_part`](Self::post_part) works. An adapter needs a message whole.
    fn takes_parts(&self) -> bool {
        false
    }
    /// Posts a part of a send, or the last part of a write with immediate, whose message has `before`
    /// and `after` more bytes. The parts follow each other with no other request between, and none
    /// is empty.
    fn post_part(
        &self,
        _request: &Request<'_>,
        _before: u32,
        _after: u32,
    ) -> std::result::Result<(), PostError> {
        Err(PostError::Unsupported)
    }
    fn post_receive(&self, id: u64, segments: &[Segment]) -> std::result::Result<(), PostError>;
    /// Posts a bind (`None` unbinds) on the send queue, and returns the window's new key.
    fn bind(
        &self,
        id: u64,
        flags: SendFlags,
        window: &dyn Window,
        binding: Option<Binding<'_>>,
    ) -> std::result::Result<Key, PostError>;
}

/// The implementation's own type behind one of the traits above.
pub fn own<T: Any>(object: &dyn Any) -> Result<&T> {
    object
        .downcast_ref()
        .ok_or_else(|| Error::new(ErrorKind::Invalid, "the object belongs to another fabric"))
}
