//! The link on one host: one Unix socket, and what the client hands over on it.
//!
//! The client passes its `/proc/self/mem` and one sealed memfd. That file holds the [`layout`] of
//! the [`stream`]s and the copy [`orders`], and then the two pools. From then on the socket carries
//! only doorbells, and its hang-up is the news that the other end has gone.

mod client;
mod copier;
mod door;
mod layout;
mod orders;
mod session;
mod sleepers;
mod socket;
mod stager;
mod stream;
#[cfg(all(test, not(loom)))]
mod tests;

pub use client::connect;
pub use door::listen;

/// The client's first bytes, which come with its descriptors. The digit is the layout's version.
const HELLO: [u8; 8] = *b"mpxyd 1\n";
