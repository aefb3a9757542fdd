//! Connection management: the MCM and UCM wire formats, and one state machine for both.
//!
//! Nothing here does I/O or reads a clock. `docs/connections.md` describes the protocols.

mod address;
#[cfg(any(test, feature = "captures"))]
pub mod captures;
mod config;
mod counters;
mod machine;
pub mod mailbox;
mod message;
mod silence;
mod table;
#[cfg(test)]
mod tests;
pub mod wire;

pub use address::{Address, Side};
pub use config::{Backoff, Config, Timers, agree_mtu, probe_interval};
pub use counters::Counters;
pub use machine::{CloseReason, Event, Machine, Offer, Probe, Target, Transmit};
pub use message::{Message, Op, PrivateData, ProxyRings};
pub use silence::{SILENCE, silence_warning};
pub use table::ConnectionId;

/// The Q_Key of datagram endpoints, under both protocols.
pub const DATAGRAM_QKEY: u32 = wire::UCM_QKEY;
/// The base-2 logarithm of the proxy segment size that a side starts with.
pub const DEFAULT_SEGMENT_BITS: u8 = 17;
/// How many RDMA reads a queue pair of the daemon serves at once, as in the original's.
pub const DAEMON_READ_DEPTH: u8 = 16;
