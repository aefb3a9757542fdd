//! Finds out whether the peers of idle connections are alive.
//!
//! A probe is an RDMA write of no bytes. The peer's adapter acknowledges it by itself, so a peer
//! that is stopped, or is the original, passes without knowing. Each round probes one connection of
//! each peer process, and they take turns. One failure says nothing sure of the other connections,
//! and takes long. So when an answer is late, all connections to that process are probed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::time::{Duration, Instant};

use foldhash::HashMap;

use super::record::Peer;
use crate::table::ConnectionId;
use fabric::{Operation, RemoteAddress, Request, SendFlags};
use sys::sleep::earliest;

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
    /// `None` if nothing is probed.
    interval: Option<Duration>,
    peers: HashMap<Peer, Connections>,
    /// Those whose answer is missing. A round's own probe counts the checks until it is late.
    awaited: BTreeMap<ConnectionId, Option<(Peer, u32)>>,
    next_round: Option<Instant>,
    next_check: Option<Instant>,
}

struct Connections {
    all: BTreeSet<ConnectionId>,
    last_probed: ConnectionId,
}

impl Probes {
    pub fn new(interval: Option<Duration>) -> Self {
        Self {
            interval,
            ..Self::default()
        }
    }

    pub fn next_timeout(&self) -> Option<Instant> {
        let round = self.next_round.filter(|_| !self.peers.is_empty());
        let check = self.next_check.filter(|_| !self.awaited.is_empty());
        earliest(round, check)
    }

    fn begin_round(&mut self) {
        for (&peer, Connections { all, last_probed }) in &mut self.peers {
            let later = all.range((Bound::Excluded(*last_probed), Bound::Unbounded));
            if let Some(&id) = later.chain(&*all).find(|id| !self.awaited.contains_key(id)) {
                *last_probed = id;
                self.awaited.insert(id, Some((peer, LATE_AFTER_CHECKS)));
            }
        }
    }

    fn probe_all(&mut self, peer: Peer) {
        for &id in self.peers.get(&peer).iter().flat_map(|peer| &peer.all) {
            self.awaited.insert(id, None);
        }
    }

    pub fn answered(&mut self, id: ConnectionId) {
        self.awaited.remove(&id);
    }

    pub fn start(&mut self, now: Instant, peer: Peer, id: ConnectionId) {
        let Some(interval) = self.interval else {
            return;
        };
        if self.peers.is_empty() {
            self.next_round = Some(now + interval);
        }
        let connections = self.peers.entry(peer).or_insert(Connections {
            all: BTreeSet::new(),
            last_probed: id,
        });
        connections.all.insert(id);
    }

    pub fn stop(&mut self, peer: Peer, id: ConnectionId) {
        let Some(connections) = self.peers.get_mut(&peer) else {
            return;
        };
        connections.all.remove(&id);
        if connections.all.is_empty() {
            self.peers.remove(&peer);
        }
        // The answer that the other connections relied on will never come.
        if let Some(Some(_)) = self.awaited.remove(&id) {
            self.probe_all(peer);
        }
    }

    /// The connections whose owner must now post a probe, or look for its answer.
    pub fn take_due(&mut self, now: Instant) -> impl Iterator<Item = ConnectionId> {
        let is_due = self.next_timeout().is_some_and(|due| due <= now);
        if let Some(interval) = self.interval.filter(|_| is_due) {
            self.check(now, interval);
        }
        self.awaited.keys().copied().take_while(move |_| is_due)
    }

    fn check(&mut self, now: Instant, interval: Duration) {
        let mut late = Vec::new();
        for (peer, checks_left) in self.awaited.values_mut().flatten() {
            *checks_left -= 1;
            late.extend((*checks_left == 0).then_some(*peer));
        }
        late.into_iter().for_each(|peer| self.probe_all(peer));
        if self.next_round.is_some_and(|round| round <= now) {
            self.next_round = Some(now + interval);
            self.begin_round();
        }
        self.next_check = Some(now + interval / CHECKS_PER_ROUND);
    }
}
