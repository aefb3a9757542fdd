//! The link to a coprocessor card, through `libscif.so.0`. The bytes on it are the original's.
//!
//! The client connects OP and names a port of its own, to which the daemon connects EV and then TX.
//! TX carries only the windows.

mod client;
mod endpoint;
mod library;
mod listener;
mod ring;
mod session;

pub use client::connect;
pub use library::own_node;
pub use listener::listen;
