//! The link on one host: one Unix socket, and one memfd that the client hands over on it.
//!
//! That [`file`] holds the [`layout`] of the [`stream`]s and the copy [`orders`], and then the pools.
//! After the [`handshake`] the socket carries only doorbells, and its hang-up is the news that the
//! other end has gone. The daemon has no way into the rest of the client's memory.

mod client;
mod copier;
mod file;
mod handshake;
mod layout;
mod listener;
mod order_queue;
mod orders;
mod session;
mod sleepers;
mod socket;
mod stream;
#[cfg(all(test, not(loom)))]
mod tests;
mod windows;

pub use client::connect;
pub use listener::{listen, most_own_addresses};
