//! Runs a group's operations on one rank, in the order in which they were started.
//!
//! A short message travels in its frame, against credit. A long one is only announced: the receiver
//! then registers its buffer, a piece at a time, and the sender writes into that.
//!
//! Ranks that disagree may each wait for a message that never comes. So a rank that has stalled
//! sends its peer a question with its own signature. The peer finds a mismatch, or answers that it
//! has finished that operation, or else is only late. A rank that fails closes its connections,
//! and so fails those that wait for it.

mod clock;
mod frame;
mod group;
mod peers;
mod transfer;
mod wire;

pub use frame::{HEADER_BYTES, SHORT_BYTES};
pub use group::{Ended, Engine, Request};
pub use peers::WINDOW;
pub use wire::{Fault, Wire};
