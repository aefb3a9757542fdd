//! What the machine holds, and the steps that its calls, messages and timers share.

use std::collections::{BTreeSet, VecDeque};
use std::time::Instant;

use foldhash::HashMap;

use super::events::{CloseReason, Event, Transmit};
use super::probes::Probes;
use super::record::{Key, Record, Refusal, State};
use crate::address::Side;
use crate::config::{Config, backoff};
use crate::counters::Counters;
use crate::mailbox::SETUP_FAILURE;
use crate::message::{Message, Op, ProxyRings};
use crate::table::{ConnectionId, Table, Width};
use crate::wire;
use fabric::Token;
use sys::error::{Error, Result};

pub(super) struct Listener {
    pub(super) token: Token,
    pub(super) slot: ConnectionId,
}

/// The connections of one management queue pair.
pub struct Machine {
    pub(super) config: Config,
    pub(super) table: Table<Record>,
    pub(super) by_key: HashMap<Key, ConnectionId>,
    pub(super) listeners: HashMap<u16, Listener>,
    /// Requests that wait for a listener, by port.
    pub(super) held: BTreeSet<(u32, ConnectionId)>,
    pub(super) timers: BTreeSet<(Instant, ConnectionId)>,
    /// Oldest first, by the width of the slot.
    pub(super) time_wait: [BTreeSet<(Instant, ConnectionId)>; 2],
    pub(super) probes: Probes,
    /// The connects that have had no answer yet, by when that is worth a warning.
    pub(super) unanswered: BTreeSet<(Instant, ConnectionId)>,
    pub(super) ever_listened: bool,
    /// So that a full table is logged once, not for each request that it drops.
    pub(super) dropping_requests: bool,
    pub(super) events: VecDeque<Event>,
    pub(super) transmits: VecDeque<Transmit>,
    pub counters: Counters,
}

impl Machine {
    pub fn new(config: Config) -> Result<Self> {
        let table = Table::new(config.entry_bits, config.array_bits)
            .map_err(|error| Error::new(error.kind, format!("{SETUP_FAILURE} {error}")))?;
        Ok(Self {
            probes: Probes::new(config.probe_interval),
            unanswered: BTreeSet::new(),
            config,
            table,
            by_key: HashMap::default(),
            listeners: HashMap::default(),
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

    #[cfg(test)]
    pub(crate) fn holds_only_listeners(&self) -> bool {
        self.table.used() == self.listeners.len() && self.by_key.is_empty() && self.held.is_empty()
    }

    pub(super) fn state(&self, id: ConnectionId) -> Option<State> {
        self.table.get(id).map(|record| record.state)
    }

    pub(super) fn record(&mut self, id: ConnectionId) -> &mut Record {
        self.table.get_mut(id).expect("the connection was found")
    }

    pub(super) fn send(&mut self, message: &Message) {
        log::debug!("sending {}", Summary(message));
        self.counters.sent.count(message.op);
        self.transmits.push_back(Transmit {
            to: message.destination_route(),
            bytes: wire::encode(self.config.protocol, message),
        });
    }

    /// Sends the connection's message as `op`, with no private data.
    pub(super) fn send_bare(&mut self, id: ConnectionId, op: Op) {
        let message = self.record(id).message().bare(op);
        self.send(&message);
    }

    /// `Some` is the consumer's refusal. Every address is filled, or the original cannot match it.
    pub(super) fn send_rejection(
        &mut self,
        request: &Message,
        source_id: u32,
        data: Option<Vec<u8>>,
    ) {
        let queue_pair_type = request.source.speaker().queue_pair_type;
        let op = data.as_ref().map_or(Op::RejCm, |_| Op::RejUser);
        self.send(&Message {
            source_id,
            source: Side::both(self.config.address.of_queue_pair(0, queue_pair_type)),
            private_data: data.unwrap_or_default(),
            rings: ProxyRings::default(),
            ..request.turned().bare(op)
        });
    }

    pub(super) fn establish(&mut self, id: ConnectionId) {
        self.set_timer(id, None);
        let record = self.record(id);
        record.state = State::Connected;
        record.refusal = Refusal::Needless;
        *match (record.datagram, record.active) {
            (true, _) => &mut self.counters.datagram_peers_resolved,
            (false, true) => &mut self.counters.active_established,
            (false, false) => &mut self.counters.passive_established,
        } += 1;
    }

    /// Raises the connection's last event, unless that was done before.
    pub(super) fn report(
        &mut self,
        id: ConnectionId,
        reason: CloseReason,
        rejection: Option<Message>,
    ) {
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
    pub(super) fn close(&mut self, now: Instant, id: ConnectionId, reason: CloseReason) {
        self.report(id, reason, None);
        self.enter_time_wait(now, id);
    }

    /// Tells a peer that may think itself connected.
    pub(super) fn begin_disconnect(&mut self, now: Instant, id: ConnectionId) {
        self.stop_probing(id);
        let record = self.record(id);
        if record.datagram {
            return self.close(now, id, CloseReason::Disconnected);
        }
        let dreq = record.message().bare(Op::Dreq);
        *record.message() = dreq;
        self.await_answer(now, id, State::WaitDrep);
    }

    pub(super) fn start_probing(&mut self, now: Instant, id: ConnectionId) {
        let record = self.record(id);
        let (peer, datagram) = (record.key.peer, record.datagram);
        if !datagram {
            self.probes.start(now, peer, id);
        }
    }

    pub(super) fn stop_probing(&mut self, id: ConnectionId) {
        let peer = self.record(id).key.peer;
        self.probes.stop(peer, id);
    }

    pub(super) fn stop_awaiting_answer(&mut self, id: ConnectionId) {
        if let Some(due) = self.record(id).warning_due.take() {
            self.unanswered.remove(&(due, id));
        }
    }

    /// Sends the connection's message, now and until it is answered.
    pub(super) fn await_answer(&mut self, now: Instant, id: ConnectionId, state: State) {
        let record = self.record(id);
        record.state = state;
        record.sends = 0;
        let message = record.message().clone();
        self.send(&message);
        self.wait_again(now, id);
    }

    pub(super) fn resend(&mut self, id: ConnectionId) {
        let message = self.record(id).message();
        // The original takes a REQ that says 0 here for a new one.
        message.resends = message.resends.saturating_add(1);
        let message = message.clone();
        self.counters.resent.count(message.op);
        self.send(&message);
    }

    pub(super) fn wait_again(&mut self, now: Instant, id: ConnectionId) {
        let (protocol, timers) = (self.config.protocol, self.config.timers);
        let record = self.record(id);
        record.sends += 1;
        let (first, deadline) = match record.state {
            State::WaitRep => (timers.rep, record.deadline),
            State::WaitRtu => (timers.rtu, None),
            _ if record.sends <= timers.dreq_retries => (timers.drep, None),
            _ => return self.close(now, id, CloseReason::Disconnected),
        };
        let at = now + backoff(protocol, first, record.sends);
        self.set_timer(id, Some(deadline.map_or(at, |deadline| deadline.min(at))));
    }

    /// Replaces the connection's timer, which in time-wait is the end of that.
    pub(super) fn set_timer(&mut self, id: ConnectionId, at: Option<Instant>) {
        let record = self.record(id);
        let before = std::mem::replace(&mut record.timer, at);
        let timers = match record.state {
            State::TimeWait => &mut self.time_wait[id.width() as usize],
            _ => &mut self.timers,
        };
        if let Some(before) = before {
            timers.remove(&(before, id));
        }
        timers.extend(at.map(|at| (at, id)));
    }

    pub(super) fn enter_time_wait(&mut self, now: Instant, id: ConnectionId) {
        self.set_timer(id, None);
        self.stop_probing(id);
        let record = self.record(id);
        record.state = State::TimeWait;
        record.message = None;
        let port = record.key.local_port;
        self.held.remove(&(port, id));
        self.set_timer(id, Some(now + self.config.timers.time_wait));
    }

    pub(super) fn oldest_time_wait(&self, widths: &[Width]) -> Option<(Instant, ConnectionId)> {
        let oldest = |width: &Width| self.time_wait[*width as usize].first().copied();
        widths.iter().filter_map(oldest).min()
    }

    pub(super) fn forget(&mut self, id: ConnectionId) {
        self.set_timer(id, None);
        self.stop_probing(id);
        let key = self.record(id).key;
        self.held.remove(&(key.local_port, id));
        if self.by_key.get(&key) == Some(&id) {
            self.by_key.remove(&key);
        }
        self.table.remove(id);
    }
}

/// A message in a line of the log.
pub(super) struct Summary<'a>(pub &'a Message);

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
