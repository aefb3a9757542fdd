//! The fabric between processes of one user on one host.
//!
//! Each port has a *home*: one sealed memfd with its bell, its tables and an inbound ring for each
//! peer ([`layout`]). A [`link`] to a peer is one Unix socket, over which each side hands the other
//! its home and its `/proc/self/mem`. All private state is the [`engine`], under one lock.
//!
//! A request goes from [`objects`] through [`post`] to [`transfer`]. As a [`message`] it fills a
//! [`ring`] slot and rings the [`bell`]; a [`one_sided`] one copies straight into the peer,
//! in [`halves`] if that polls, and a write ends in [`stores`]. At the other end [`progress`] finds
//! the slot and [`deliver`] acts on it. [`express`], [`quick`] and [`intake`] are the short way for
//! the commonest work.

mod bell;
mod closing;
mod completions;
mod datagram;
mod deliver;
mod delivery_thread;
mod device;
mod directory;
mod engine;
mod express;
mod halves;
mod handshake;
mod identity;
mod intake;
mod layout;
mod link;
#[cfg(all(test, loom))]
mod loom_tests;
mod message;
mod numbers;
mod objects;
mod offer;
mod one_sided;
mod pace;
mod pair;
mod post;
mod progress;
mod queue;
mod quick;
mod receives;
mod recount;
mod regions;
mod ring;
mod segments;
mod service;
mod stash;
mod stores;
#[cfg(any(all(test, not(loom)), feature = "fuzzing"))]
mod testing;
#[cfg(all(test, not(loom)))]
mod tests;
mod transfer;
mod turns;
mod work_queue;

pub use device::{copy_method, open};
pub use express::{Receiver, Sender};
pub use queue::{ShmQueue, Stashed};
#[cfg(feature = "fuzzing")]
pub use testing::fuzz;
