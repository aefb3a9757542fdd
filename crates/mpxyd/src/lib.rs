//! `mpxyd`, the proxy daemon.
//!
//! The [`Server`] hands each new client to its `node`, whose data thread does all the rest. A node
//! has a `port` for each device in use, and a port has its `client`s. A client is reached through a
//! `line`, and each of its queue pairs is served by a `channel`.

mod adapter;
mod channel;
mod client;
pub mod config;
mod counters;
mod crew;
mod line;
mod node;
mod pace;
pub mod placement;
mod port;
pub mod process;
mod regions;
mod server;
mod staging;
mod worker;

pub use server::Server;
