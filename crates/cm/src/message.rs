//! A connection message, whichever protocol carries it.

use super::address::{Address, Side};
use fabric::settings::Role;
use fabric::{Mtu, Path, Route};

/// The base-2 logarithm of the proxy segment size that a side starts with.
pub const DEFAULT_SEGMENT_BITS: u8 = 17;
/// How many RDMA reads a queue pair of the daemon serves at once, as in the original's.
pub const DAEMON_READ_DEPTH: u8 = 16;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Op {
    #[default]
    Req = 1,
    Rep,
    RejUser,
    RejCm,
    Rtu,
    Dreq,
    Drep,
    /// The caller of a REQ has given up. The original has no such op, and drops this one.
    Withdrawal,
}

impl Op {
    /// Those that have a code on the wire.
    pub const ALL: [Self; 7] = [
        Self::Req,
        Self::Rep,
        Self::RejUser,
        Self::RejCm,
        Self::Rtu,
        Self::Dreq,
        Self::Drep,
    ];

    pub fn from_code(code: u16) -> Option<Self> {
        Self::ALL.into_iter().find(|op| *op as u16 == code)
    }

    pub fn carries_private_data(self) -> bool {
        matches!(self, Self::Req | Self::Rep | Self::RejUser)
    }
}

/// MCM's `p_proxy`: the descriptions of two rings, which only `proxy` reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ProxyRings(pub [u8; 40]);

impl Default for ProxyRings {
    fn default() -> Self {
        Self([0; 40])
    }
}

/// "Source" is always the sender of this message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Message {
    pub op: Op,
    /// 24 bits in UCM, 16 in MCM.
    pub source_port: u32,
    pub destination_port: u32,
    /// The management queue pairs.
    pub source_queue_pair: u32,
    pub destination_queue_pair: u32,
    /// Chosen by each side, and echoed by the other.
    pub source_id: u32,
    pub destination_id: u32,
    /// How many RDMA reads the sender serves at once. 0 is not given.
    pub reads_in: u8,
    pub mtu: Option<Mtu>,
    pub source: Side,
    pub destination: Side,
    /// The consumer's bytes: no more than [`private_data_limit`](crate::wire::private_data_limit).
    pub private_data: Vec<u8>,
    /// UCM only: how often this REQ or REP was sent before.
    pub resends: u8,
    /// MCM only: the base-2 logarithm of the proxy segment size. 0 is not given.
    pub segment_bits: u8,
    /// MCM only.
    pub rings: ProxyRings,
    /// The *mark*: the sender is this library or its daemon, not the original. A REQ and a REP say so
    /// on the wire, and the machine repeats it in the RTU that it hands to its owner.
    pub is_marked: bool,
    /// With the mark: how many RDMA reads each of the sender's MCM queue pairs serves at once.
    pub read_depth: u8,
    /// With the mark.
    pub reads: Reads,
}

/// What the sender of a REQ or a REP does about RDMA reads and atomics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reads {
    #[default]
    Advertised,
    /// It serves them, but tells its consumer that it has no RDMA read.
    Unadvertised,
    /// Its proxy-in delivers over SCIF, which has neither.
    Refused,
}

impl Reads {
    pub fn served(is_advertised: bool) -> Self {
        match is_advertised {
            true => Self::Advertised,
            false => Self::Unadvertised,
        }
    }
}

impl Message {
    /// Whether the sender of an MCM REQ or REP may be sent reads and atomics by way of a daemon.
    pub fn takes_reads(&self) -> bool {
        self.is_marked && self.reads != Reads::Refused
    }

    /// How many RDMA reads the sender of an MCM REQ or REP is sure to serve at once. The original's
    /// hosts serve as many as their adapter can, but tell only what the consumer asked for.
    pub fn reads_served(&self) -> u8 {
        let served = match self.source.send.role {
            _ if self.is_marked => self.read_depth,
            Some(Role::Mss | Role::Mxs | Role::Mfo) => DAEMON_READ_DEPTH,
            _ => self.reads_in,
        };
        served.max(1)
    }

    /// The path to `to`, which is one of the sender's queue pairs.
    pub fn path_to(&self, to: &Address, mtu: Mtu, reads_in: u8, reads_out: u8) -> Path {
        Path {
            route: to.route(self.source_queue_pair),
            queue_pair: to.queue_pair,
            mtu,
            reads_in,
            reads_out,
        }
    }

    pub fn source_route(&self) -> Route {
        self.source.speaker().route(self.source_queue_pair)
    }

    pub fn destination_route(&self) -> Route {
        let port = self.destination.speaker();
        port.route(self.destination_queue_pair)
    }

    /// The same message with source and destination swapped.
    pub fn turned(&self) -> Self {
        Self {
            source_port: self.destination_port,
            destination_port: self.source_port,
            source_queue_pair: self.destination_queue_pair,
            destination_queue_pair: self.source_queue_pair,
            source_id: self.destination_id,
            destination_id: self.source_id,
            source: self.destination,
            destination: self.source,
            ..self.clone()
        }
    }

    /// The same message as another op, with nothing left over.
    pub(super) fn bare(&self, op: Op) -> Self {
        Self {
            op,
            private_data: Vec::new(),
            resends: 0,
            ..self.clone()
        }
    }
}
