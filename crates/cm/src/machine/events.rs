//! What passes between the machine and its owner.

use crate::address::Side;
use crate::message::{Message, ProxyRings, Reads};
use crate::table::ConnectionId;
use fabric::{Mtu, Route, Token};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CloseReason {
    Disconnected,
    /// A queue pair failed, the peer died, or it never confirmed an accept.
    Broken,
    RejectedByPeer,
    NoListener,
    /// The consumer's own timeout passed.
    TimedOut,
    /// No REQ was answered.
    Unreachable,
}

#[derive(Debug)]
pub enum Event {
    /// Answer with [`Machine::accept`] or [`Machine::reject`]. [`Machine::request`] has the REQ.
    Request { id: ConnectionId, listener: Token },
    /// Connect the queue pairs, then call [`Machine::confirm`], or [`Machine::fail`].
    Replied {
        id: ConnectionId,
        reply: Box<Message>,
    },
    /// The passive side is connected. A DREQ that overtakes the RTU stands in for it.
    Established { id: ConnectionId, rtu: Box<Message> },
    /// Call [`Probe::advance`] for this connection, and [`Machine::probe_answered`] if it says so.
    /// A probe that fails breaks its connection, as any request does.
    Probe { id: ConnectionId },
    /// A connect has had no answer for 30 s, and goes on. Log it.
    Unanswered { id: ConnectionId, warning: String },
    /// Flush the queue pairs. The id is spent.
    Closed {
        id: ConnectionId,
        reason: CloseReason,
        /// The peer's REJ_USER or REJ_CM.
        rejection: Option<Box<Message>>,
    },
}

#[derive(Clone, Debug)]
pub struct Transmit {
    pub to: Route,
    pub bytes: Vec<u8>,
}

/// What this side says of itself in a REQ, a REP or an RTU.
#[derive(Clone, Copy, Debug)]
pub struct Offer {
    /// Its data queue pairs. Their type decides whether this is a datagram handshake.
    pub side: Side,
    pub reads_in: u8,
    /// The local one in a REQ, and the agreed one afterwards.
    pub mtu: Mtu,
    pub segment_bits: u8,
    pub rings: ProxyRings,
    pub reads: Reads,
}

impl Offer {
    pub(super) fn write_into(&self, message: &mut Message) {
        message.source = self.side;
        message.reads_in = self.reads_in;
        message.mtu = Some(self.mtu);
        message.segment_bits = self.segment_bits;
        message.rings = self.rings;
        message.reads = self.reads;
    }
}
