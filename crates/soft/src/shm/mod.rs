//! The carrier between processes of one user on one host. It knows nothing of the engine.
//!
//! Each port has a shared [`segment`]: one sealed memfd with its published tables, its [`doorbell`]
//! and an inbound [`ring`] for each peer. A [`link`] to a peer is one Unix socket, over which each
//! side hands the other its segment and its `/proc/self/mem` in a [`handshake`].
//!
//! A request goes out by [`step`], as a [`message`], as [`stores`], or in a [`copy`] straight into
//! the peer. At the other end [`inbound`] finds it in the ring, and delivers it into `local`.
//!
//! # Who may touch shared memory
//! A port writes its own segment, but for the rings and the doorbell, which its peers write. All of
//! it is atomics or payload bytes. A peer may write anything at any time, so each value is loaded
//! once and then checked, and no reference to payload bytes is ever made.

mod active;
pub mod carrier;
pub mod claim;
mod copy;
mod datagram;
pub mod directory;
pub mod doorbell;
mod ending;
mod handshake;
pub mod hazard;
pub mod identity;
mod inbound;
mod link;
mod message;
pub mod patience;
mod peer;
pub mod port;
pub mod remote;
pub mod ring;
pub mod segment;
mod sockets;
mod step;
mod stores;
pub mod transfer;
