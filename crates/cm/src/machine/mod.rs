//! The connection state machine.
//!
//! After any call, the owner takes all [events](Machine::poll_event), then sends all
//! [transmits](Machine::poll_transmit), and calls [`Machine::handle_timeout`] no later than
//! [`Machine::next_timeout`]. Events come first so that queue pairs stop before a DREP leaves.
//!
//! A call on a connection that has ended, or is not at that step, does nothing: its
//! [`Event::Closed`] is on its way. Every connection that the owner knows of ends in exactly one
//! such event, unless the owner rejects it.

mod calls;
mod ports;
mod probes;
mod receive;
mod record;
mod timeouts;

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::time::Instant;

use super::table::Table;
use super::{Address, Config, ConnectionId, Counters, Message, Op, PrivateData};
use super::{ProxyRings, Side, wire};
use crate::mailbox::SETUP_FAILURE;
use fabric::{Mtu, Route, Token};
pub use probes::Probe;
use probes::Probes;
#[cfg(test)]
pub(super) use receive::{FIRST_HOLD, HOLD, MAX_HELD};
use record::{Key, Record, State};
use sys::error::{Error, Result};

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
    pub bytes: wire::Encoded,
}

/// Where a connect goes.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub route: Route,
    /// The address that the consumer gave, which the REQ repeats.
    pub address: Address,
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
}

impl Offer {
    fn write_into(&self, message: &mut Message) {
        message.source = self.side;
        message.reads_in = self.reads_in;
        message.mtu = Some(self.mtu);
        message.segment_bits = self.segment_bits;
        message.rings = self.rings;
    }
}

struct Listener {
    token: Token,
    slot: ConnectionId,
}

/// The connections of one management queue pair.
pub struct Machine {
    config: Config,
    table: Table<Record>,
    by_key: HashMap<Key, ConnectionId>,
    listeners: HashMap<u16, Listener>,
    /// Requests that wait for a listener, by port.
    held: BTreeSet<(u32, ConnectionId)>,
    timers: BTreeSet<(Instant, ConnectionId)>,
    /// Oldest first, by the width of the slot.
    time_wait: [BTreeSet<(Instant, ConnectionId)>; 2],
    probes: Probes,
    /// The connects that have had no answer yet, by when that is worth a warning.
    unanswered: BTreeSet<(Instant, ConnectionId)>,
    ever_listened: bool,
    /// So that a full table is logged once, not for each request that it drops.
    dropping_requests: bool,
    events: VecDeque<Event>,
    transmits: VecDeque<Transmit>,
    counters: Counters,
}

impl Machine {
    pub fn new(config: Config) -> Result<Self> {
        let table = Table::new(config.entry_bits, config.array_bits)
            .map_err(|error| Error::new(error.kind, format!("{SETUP_FAILURE} {error}")))?;
        Ok(Self {
            probes: Probes::default(),
            unanswered: BTreeSet::new(),
            config,
            table,
            by_key: HashMap::new(),
            listeners: HashMap::new(),
            held: BTreeSet::new(),
            timers: BTreeSet::new(),
            time_wait: Default::default(),
            ever_listened: false,
            dropping_requests: false,
            events: VecDeque::new(),
            transmits: VecDeque::new(),
            counters: Counters::default(),
        })
    }

    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    pub fn poll_transmit(&mut self) -> Option<Transmit> {
        self.transmits.pop_front()
    }

    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    pub fn reset_counters(&mut self) {
        self.counters = Counters::default();
    }

    #[cfg(test)]
    pub(super) fn holds_only_listeners(&self) -> bool {
        self.table.used() == self.listeners.len() && self.by_key.is_empty() && self.held.is_empty()
    }

    fn state(&self, id: ConnectionId) -> Option<State> {
        self.table.get(id).map(|record| record.state)
    }

    fn record(&mut self, id: ConnectionId) -> &mut Record {
        self.table.get_mut(id).expect("the connection was found")
    }

    fn send(&mut self, message: &Message) {
        log::debug!("sending {}", Summary(message));
        self.counters.sent.count(message.op);
        self.transmits.push_back(Transmit {
            to: message.destination_route(),
            bytes: wire::encode(self.config.protocol, message),
        });
    }

    /// Sends the connection's message as `op`, with no private data.
    fn send_bare(&mut self, id: ConnectionId, op: Op) {
        let message = self.record(id).message().bare(op);
        self.send(&message);
    }

    /// `Some` is the consumer's refusal. Every address is filled, or the original cannot match it.
    fn send_rejection(&mut self, request: &Message, source_id: u32, data: Option<PrivateData>) {
        let queue_pair_type = request.source.speaker().queue_pair_type;
        let op = data.map_or(Op::RejCm, |_| Op::RejUser);
        self.send(&Message {
            source_id,
            source: Side::both(self.config.address.of_queue_pair(0, queue_pair_type)),
            private_data: data.unwrap_or_default(),
            rings: ProxyRings::default(),
            ..request.turned().bare(op)
        });
    }

    fn establish(&mut self, id: ConnectionId) {
        self.set_timer(id, None);
        let record = self.record(id);
        record.state = State::Connected;
        record.refusal = record::Refusal::Needless;
        *match (record.datagram, record.active) {
            (true, _) => &mut self.counters.datagram_peers_resolved,
            (false, true) => &mut self.counters.active_established,
            (false, false) => &mut self.counters.passive_established,
        } += 1;
    }

    /// Raises the connection's last event, unless that was done before.
    fn report(&mut self, id: ConnectionId, reason: CloseReason, rejection: Option<Message>) {
        self.stop_awaiting_answer(id);
        if !std::mem::take(&mut self.record(id).owed_close) {
            return;
        }
        match reason {
            CloseReason::Disconnected => self.counters.disconnects += 1,
            CloseReason::Broken => self.counters.failures += 1,
            _ => {}
        }
        self.events.push_back(Event::Closed {
            id,
            reason,
            rejection: rejection.map(Box::new),
        });
    }

    /// Ends the connection with no word to the peer.
    fn close(&mut self, now: Instant, id: ConnectionId, reason: CloseReason) {
        self.report(id, reason, None);
        self.enter_time_wait(now, id);
    }

    /// Tells a peer that may think itself connected.
    fn take_leave(&mut self, now: Instant, id: ConnectionId) {
        self.stop_probing(id);
        let record = self.record(id);
        if record.datagram {
            return self.close(now, id, CloseReason::Disconnected);
        }
        let dreq = record.message().bare(Op::Dreq);
        *record.message() = dreq;
        self.await_answer(now, id, State::WaitDrep);
    }
}

/// A message in a line of the log.
struct Summary<'a>(&'a Message);

impl std::fmt::Display for Summary<'_> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self(message) = self;
        write!(
            formatter,
            "{:?} from LID {:#x} QP {:#x} port {} to LID {:#x} QP {:#x} port {}",
            message.op,
            message.source.speaker().lid,
            message.source_queue_pair,
            message.source_port,
            message.destination.speaker().lid,
            message.destination_queue_pair,
            message.destination_port,
        )
    }
}
