//! Connection management: the MCM and UCM wire formats, and one state machine for both.
//!
//! The [`Machine`] does no I/O and reads no clock. The [`Driver`] runs it on a device.
//! `docs/connections.md` describes the protocols.
//!
//! The *owner* is the code that has the queue pairs and acts on the machine's events: a transport of
//! the library, or the daemon. *The original* is the C provider that this one replaces.

#![forbid(unsafe_code)]

mod address;
#[cfg(any(test, feature = "captures"))]
pub mod captures;
mod config;
mod counters;
mod driver;
mod machine;
pub mod mailbox;
mod message;
mod silence;
mod table;
#[cfg(test)]
mod tests;
pub mod wire;

pub use address::{Address, Side};
pub use config::{Config, Timers, agree_mtu, probe_interval};
pub use counters::Counters;
pub use driver::{Driver, Remote};
pub use machine::{CloseReason, Event, Machine, Offer, Probe, Transmit};
pub use message::{DAEMON_READ_DEPTH, DEFAULT_SEGMENT_BITS, Message, Op, ProxyRings, Reads};
pub use silence::{SILENCE, silence_warning};
pub use table::ConnectionId;
