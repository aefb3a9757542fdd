//! `mpxyd`, the proxy daemon.
//!
//! The [`Server`] hands each new client to its `node`, whose data thread does all the rest. A node
//! has a `port` for each device in use, and a port has its `client`s. A client is reached through a
//! `client_link`, and each of its queue pairs is served by a `channel`.

#![forbid(unsafe_code)]

mod adapter;
mod adapters;
mod channel;
mod client;
mod client_link;
pub mod config;
mod counters;
mod ids;
mod node;
mod pace;
pub mod placement;
mod port;
pub mod process;
mod regions;
mod server;
mod staging;
mod tasks;
mod worker;

pub use server::Server;
