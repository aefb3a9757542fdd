//! MIX version 5: the messages between a client and `mpxyd`.
//!
//! A [`Message`] is a header and one of the bodies of this module, which its [`Op`] fixes.
//! [`Message::decode`] checks the framing, and the methods of the bodies check their content.
//! Integers are in host order. Unused fields are sent as zeros and never read.
//!
//! We add these to the original's, on the Unix link only: [`Flags::IN_DOMAIN`], [`Flags::CONTINUED`],
//! more than its two endings of a connection, reads, atomics, shared receive queues and the [`Report`].

#[cfg(any(test, feature = "captures"))]
pub mod captures;
mod connection;
mod device;
mod header;
mod layout;
mod message;
mod objects;
mod report;
#[cfg(test)]
mod tests;
mod work;

pub use connection::{Closed, Handshake, Listen};
pub use device::{DeviceAttributes, Open, PathAttributes, PortAttributes, ProviderAttributes};
pub use header::{Direction, Flags, Malformed, OLDEST_VERSION, Op, Status, VERSION};
pub use message::Message;
pub use objects::{Domain, Queue, QueuePair, QueuePairSide, Region, Ring};
pub use report::{ClientReport, PortReport, Report, Unfinished};
pub use work::{
    Completed, Completions, INLINE_BYTES, LONGEST_LIST, MAX_SEGMENTS, MOST_POSTED,
    MOST_SHARED_QUEUES, Post, Segments,
};
