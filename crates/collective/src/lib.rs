//! Collective operations, with no I/O and no clock.
//!
//! A [`Call`] becomes a list of steps for one rank. An [`Engine`] runs those lists in order, and
//! talks to the other ranks through the [`Wire`] that it is given.

#![deny(unsafe_code)]

#[allow(unsafe_code)]
mod buffer;
mod call;
mod digest;
mod engine;
#[allow(unsafe_code)]
mod reduction;
mod schedule;
mod topology;

pub use buffer::{Block, Buffer};
pub use call::{Call, Parts};
pub use digest::Digest;
pub use engine::{Ended, Engine, Fault, HEADER_BYTES, Request, SHORT_BYTES, WINDOW, Wire};
pub use reduction::Reduction;
pub use topology::{Rank, Topology};
