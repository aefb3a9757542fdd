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
mod events;
mod ports;
mod probes;
mod receive;
mod record;
mod state;
mod timeouts;

pub use events::{CloseReason, Event, Offer, Transmit};
pub use probes::Probe;
#[cfg(test)]
pub(super) use receive::{FIRST_HOLD, HOLD, MAX_HELD};
pub use state::Machine;
