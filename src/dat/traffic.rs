//! What an IA has moved and waited for, by peer. It is kept only if `DAPL_COUNTERS` asks for it.

use std::collections::BTreeMap;
use std::fmt;

use dat_abi::*;

use super::counters::{EpCounters, EvdCounters};
use crate::transport::Destination;

/// The other end of a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Peer {
    pub port: Option<Destination>,
    pub process: Option<u32>,
}

impl fmt::Display for Peer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.process {
            Some(process) => write!(out, "process {process}")?,
            None => write!(out, "the peer")?,
        }
        match self.port {
            Some(Destination::Port {
                lid, queue_pair, ..
            }) => write!(out, " at LID {lid:#x}, QP {queue_pair:#x}"),
            Some(Destination::Ipv4 {
                address,
                queue_pair,
            }) => write!(out, " at {address}, QP {queue_pair:#x}"),
            None => Ok(()),
        }
    }
}

/// Each of these counters is followed by that of its bytes.
const TRANSFERS: [(&str, &[DAT_EP_COUNTERS]); 4] = [
    ("sends", &[DCNT_EP_POST_SEND, DCNT_EP_POST_SEND_UD]),
    (
        "receives",
        &[
            DCNT_EP_RECV,
            DCNT_EP_RECV_UD,
            DCNT_EP_RECV_IMM,
            DCNT_EP_RECV_RDMA_IMM,
        ],
    ),
    ("writes", &[DCNT_EP_POST_WRITE, DCNT_EP_POST_WRITE_IMM]),
    ("reads", &[DCNT_EP_POST_READ]),
];

#[derive(Clone, Copy, Default)]
pub struct Totals {
    /// For each of `TRANSFERS`, their number and their bytes.
    transfers: [[u64; 2]; TRANSFERS.len()],
    atomics: u64,
    /// Messages that had to wait for the peer to post a receive.
    pub waits: u64,
    /// Posts that found their queue full.
    pub retries: u64,
    /// Requests whose completion the consumer has not taken.
    pub outstanding: u64,
}

impl Totals {
    /// What an endpoint has counted since it had counted `earlier`.
    pub fn since(counters: &EpCounters, earlier: &[u64]) -> Self {
        let now = counters.read(0..DCNT_EP_ALL_COUNTERS as usize, false);
        // The consumer may have reset a counter.
        let growth = |counter: u32| {
            let (now, earlier) = (now[counter as usize], earlier.get(counter as usize));
            now.checked_sub(*earlier.unwrap_or(&0)).unwrap_or(now)
        };
        let sum = |counters: &[u32], offset| counters.iter().map(|it| growth(it + offset)).sum();
        Self {
            transfers: TRANSFERS.map(|(_, counters)| [sum(counters, 0), sum(counters, 1)]),
            atomics: growth(DCNT_EP_POST_FETCH_ADD) + growth(DCNT_EP_POST_CMP_SWAP),
            ..Self::default()
        }
    }

    fn add(&mut self, more: &Self) {
        let pairs =
            (self.transfers.as_flattened_mut().iter_mut()).zip(more.transfers.as_flattened());
        pairs.for_each(|(total, more)| *total += more);
        self.atomics += more.atomics;
        self.waits += more.waits;
        self.retries += more.retries;
        self.outstanding += more.outstanding;
    }
}

impl fmt::Display for Totals {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for ((name, _), [count, bytes]) in TRANSFERS.iter().zip(self.transfers) {
            write!(out, "{name} {count} ({bytes} B), ")?;
        }
        write!(
            out,
            "atomics {}, waits {}, retries {}, outstanding {}",
            self.atomics, self.waits, self.retries, self.outstanding
        )
    }
}

#[derive(Clone, Default)]
pub struct Traffic {
    /// By the peer's name.
    pub peers: BTreeMap<String, Totals>,
    pub event_waits: u64,
    pub sleeps: u64,
}

impl Traffic {
    pub fn add_connection(&mut self, (peer, totals): (String, Totals)) {
        self.peers.entry(peer).or_default().add(&totals);
    }

    pub fn add_evd(&mut self, counters: &EvdCounters) {
        let counts = counters.read(0..DCNT_EVD_ALL_COUNTERS as usize, false);
        self.event_waits += counts[DCNT_EVD_WAIT as usize];
        self.sleeps += counts[DCNT_EVD_WAIT_BLOCKED as usize];
    }
}
