//! What a client remembers of its connections.

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use crate::transport::seam::{Event, RequestId, SocketAddress};
use cm::CloseReason;
use fabric::{QueuePair, Route, Token};
use proxy::mix::Handshake;

/// An endpoint, as far as its connection goes. Its serial is its context in messages.
#[derive(Default)]
pub struct Connection {
    pub token: Token,
    pub queue_pair: u32,
    pub own: Option<Arc<dyn QueuePair>>,
    pub reads_in: u8,
    /// The endpoint reads it when it posts.
    pub peer: Arc<OnceLock<Peer>>,
    pub stage: Stage,
    /// The daemon's id for the connection.
    pub id: u32,
    /// When we end the connection ourselves, and as what.
    pub deadline: Option<(Instant, CloseReason)>,
}

/// What an endpoint's peer takes, by its mark.
pub struct Peer {
    pub is_ours: bool,
    pub takes_reads: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Stage {
    #[default]
    Idle,
    Connecting,
    Accepted {
        peer: SocketAddress,
    },
    Connected,
    Disconnecting,
    Closed,
}

/// A request that waits for its answer, turned round as the daemon gave it.
pub struct Request {
    pub step: Handshake,
    pub turned: cm::Message,
}

#[derive(Default)]
pub struct Connections {
    pub by_serial: HashMap<u64, Connection>,
    pub requests: HashMap<RequestId, Request>,
    pub deadlines: BTreeSet<(Instant, u64)>,
    /// Connects that may still be unanswered when it is time to say so, oldest first.
    pub unanswered: VecDeque<(Instant, u64, Route, u16)>,
    /// The connections that wait for a word from the daemon.
    pub expectant: HashSet<u64>,
    /// For the worker to deliver.
    pub events: Vec<Event>,
    /// When the worker will next take a turn unasked.
    pub next_turn: Option<Instant>,
    /// The loss of the daemon or the device has been made known.
    pub failed: bool,
}
