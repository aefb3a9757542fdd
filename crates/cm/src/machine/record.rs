//! What is remembered of one connection.

use std::time::Instant;

use crate::message::Message;
use fabric::{Gid, Route};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// A listener, which only holds its slot.
    #[default]
    Listening,
    /// Active: the owner is looking the peer up.
    Resolving,
    WaitRep,
    /// Active: the owner is connecting its queue pairs.
    Replied,
    /// Passive: nobody listens yet.
    Held,
    WaitUser,
    WaitRtu,
    Connected,
    WaitDrep,
    TimeWait,
}

/// A peer's management queue pair. Its GID counts only where there are no LIDs, since consumers
/// drop it from the addresses that they swap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Peer(Route);

impl Peer {
    pub fn at(route: Route) -> Self {
        let gid = match route.lid {
            0 => route.gid,
            _ => Gid::default(),
        };
        Self(Route { gid, ..route })
    }
}

/// What a message is matched by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Key {
    pub local_port: u32,
    pub remote_port: u32,
    pub peer: Peer,
}

impl Key {
    pub fn of_incoming(message: &Message) -> Self {
        Self {
            local_port: message.destination_port,
            remote_port: message.source_port,
            peer: Peer::at(message.source_route()),
        }
    }

    pub fn of_outgoing(message: &Message) -> Self {
        Self {
            local_port: message.source_port,
            remote_port: message.destination_port,
            peer: Peer::at(message.destination_route()),
        }
    }
}

/// What tells apart two connections that used one port, one after the other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub id: u32,
    pub send_queue_pair: u32,
}

impl Identity {
    pub fn of_source(message: &Message) -> Self {
        Self {
            id: message.source_id,
            send_queue_pair: message.source.send.queue_pair,
        }
    }
}

/// What a repeated REQ gets once the connection is over.
#[derive(Clone, Debug, Default)]
pub enum Refusal {
    /// The handshake was completed or withdrawn, so the peer is not asking any more.
    Needless,
    /// Nothing listened, so no request was raised.
    Unheard,
    /// A REJ_CM. It holds until the handshake gives a reason for another.
    #[default]
    ByProvider,
    ByConsumer(Vec<u8>),
}

#[derive(Default)]
pub struct Record {
    pub state: State,
    pub active: bool,
    pub datagram: bool,
    pub key: Key,
    pub local: Identity,
    /// Known from the REQ or the REP on.
    pub remote: Option<Identity>,
    /// The REQ while it waits for an answer; else what was last sent. Time-wait needs none, which
    /// keeps the many records in that state small.
    pub message: Option<Box<Message>>,
    pub refusal: Refusal,
    /// How often the message whose answer is awaited has been sent, or the peer looked up.
    pub sends: u32,
    pub timer: Option<Instant>,
    /// The consumer's own limit on a connect.
    pub deadline: Option<Instant>,
    /// Its entry among the machine's unanswered connects.
    pub warning_due: Option<Instant>,
    /// Whether the owner knows of this connection and has not had its last event.
    pub owed_close: bool,
    /// Whether the peer is known to have closed its end.
    pub peer_closed: bool,
    /// Passive: whether the REQ was marked.
    pub peer_is_marked: bool,
}

impl Record {
    pub fn new(state: State) -> Self {
        Self {
            state,
            ..Self::default()
        }
    }

    pub fn message(&mut self) -> &mut Message {
        let message = self.message.as_deref_mut();
        message.expect("a live connection has a message")
    }
}
