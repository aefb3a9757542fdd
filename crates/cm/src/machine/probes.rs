//! Finds out whether the peers of idle connections are alive.
//!
//! A probe is an RDMA write of no bytes. The peer's adapter acknowledges it by itself, so a peer
//! that is stopped, or is the original, passes without knowing. Each round probes one connection of
//! each peer process, and they take turns. One failure says nothing sure of the other connections,
//! and takes long. So when an answer is late, all connections to that process are probed.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;
use std::time::Instant;

use super::record::Peer;
use super::{Event, Machine};
use crate::ConnectionId;
use fabric::{Operation, RemoteAddress, Request, SendFlags};

/// Owners are asked for answers this often in a round, while any is missing.
const CHECKS_PER_ROUND: u32 = 10;
/// An owner may need one check to poll for the answer, and the next to see it.
const LATE_AFTER_CHECKS: u32 = 3;

/// What an owner keeps for a connection, so that it never has two probes in its send queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Probe {
    #[default]
    Idle,
    Posted,
    /// Set by the owner, when the request succeeds.
    Answered,
}

impl Probe {
    /// No key is checked for a write of no bytes.
    pub fn request(id: u64) -> Request<'static> {
        Request {
            id,
            operation: Operation::Write(RemoteAddress::default()),
            segments: &[],
            length: 0,
            flags: SendFlags::SIGNALLED,
        }
    }

    /// Calls `post` unless a probe is out. True, once, when that has been answered.
    pub fn advance(&mut self, post: impl FnOnce() -> bool) -> bool {
        let before = *self;
        *self = match before {
            Self::Idle if post() => Self::Posted,
            Self::Posted => Self::Posted,
            Self::Idle | Self::Answered => Self::Idle,
        };
        before == Self::Answered
    }
}

#[derive(Default)]
pub struct Probes {
    peers: HashMap<Peer, Connections>,
    /// Those whose answer is missing. A round's own probe counts the checks until it is late.
    awaited: BTreeMap<ConnectionId, Option<u32>>,
    next_round: Option<Instant>,
    next_check: Option<Instant>,
}

struct Connections {
    all: BTreeSet<ConnectionId>,
    last_probed: ConnectionId,
}

impl Probes {
    pub fn next_timeout(&self) -> Option<Instant> {
        let round = self.next_round.filter(|_| !self.peers.is_empty());
        let check = self.next_check.filter(|_| !self.awaited.is_empty());
        round.into_iter().chain(check).min()
    }

    fn begin_round(&mut self) {
        for Connections { all, last_probed } in self.peers.values_mut() {
            let later = all.range((Bound::Excluded(*last_probed), Bound::Unbounded));
            if let Some(&id) = later.chain(&*all).find(|id| !self.awaited.contains_key(id)) {
                *last_probed = id;
                self.awaited.insert(id, Some(LATE_AFTER_CHECKS));
            }
        }
    }

    fn probe_all(&mut self, peer: Peer) {
        for &id in self.peers.get(&peer).iter().flat_map(|peer| &peer.all) {
            self.awaited.insert(id, None);
        }
    }
}

impl Machine {
    pub fn probe_answered(&mut self, id: ConnectionId) {
        self.probes.awaited.remove(&id);
    }

    pub(super) fn start_probing(&mut self, now: Instant, id: ConnectionId) {
        let record = self.record(id);
        let (peer, datagram) = (record.key.peer, record.datagram);
        let Some(interval) = self.config.probe_interval.filter(|_| !datagram) else {
            return;
        };
        if self.probes.peers.is_empty() {
            self.probes.next_round = Some(now + interval);
        }
        let connections = self.probes.peers.entry(peer).or_insert(Connections {
            all: BTreeSet::new(),
            last_probed: id,
        });
        connections.all.insert(id);
    }

    pub(super) fn stop_probing(&mut self, id: ConnectionId) {
        let peer = self.record(id).key.peer;
        let Some(connections) = self.probes.peers.get_mut(&peer) else {
            return;
        };
        connections.all.remove(&id);
        if connections.all.is_empty() {
            self.probes.peers.remove(&peer);
        }
        // The answer that the other connections relied on will never come.
        if let Some(Some(_)) = self.probes.awaited.remove(&id) {
            self.probes.probe_all(peer);
        }
    }

    pub(super) fn probe(&mut self, now: Instant) {
        let (Some(interval), Some(due)) = (self.config.probe_interval, self.probes.next_timeout())
        else {
            return;
        };
        if now < due {
            return;
        }
        let mut late = Vec::new();
        for (&id, checks_left) in &mut self.probes.awaited {
            *checks_left = checks_left.map(|checks| checks - 1);
            late.extend((*checks_left == Some(0)).then_some(id));
        }
        for id in late {
            let peer = self.record(id).key.peer;
            self.probes.probe_all(peer);
        }
        if self.probes.next_round.is_some_and(|round| round <= now) {
            self.probes.next_round = Some(now + interval);
            self.probes.begin_round();
        }
        self.probes.next_check = Some(now + interval / CHECKS_PER_ROUND);
        let awaited = self.probes.awaited.keys();
        self.events.extend(awaited.map(|&id| Event::Probe { id }));
    }
}
