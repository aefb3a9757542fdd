//! The carrier between hosts, on libfabric. It knows nothing of the engine.
//!
//! A [`link`] to a peer port is one connected endpoint of libfabric, which all queue pairs to that
//! port share. It carries [`frame`]s. The target checks each key and places the bytes itself, and
//! tells the initiator in a *note* how many requests it has carried out and how many receives it has.
//!
//! | modules | their job |
//! |---|---|
//! | [`library`], [`provider`], [`socket`] | what we use of libfabric, and of the sockets beneath it |
//! | [`frame`], [`connection`], [`peer`], [`inbound`] | the protocol, with no I/O |
//! | [`wire`], [`link`], [`carrier`], [`outbound`], [`polling`] | moving frames |
//! | [`listeners`], [`greeting`], [`calls`], [`directory`], [`upkeep`] | how links begin and end |

mod calls;
pub mod carrier;
pub mod connection;
mod directory;
pub mod frame;
pub mod greeting;
pub mod inbound;
pub mod interface;
pub mod library;
mod link;
mod listeners;
mod outbound;
pub mod peer;
mod polling;
mod provider;
mod socket;
mod upkeep;
mod wire;
