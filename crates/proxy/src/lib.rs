//! The proxy's protocols, shared by the library and the daemon.
//!
//! A sender writes [descriptors](Descriptor) into a ring of proxy-in, which fetches the data,
//! delivers it, and writes [entries](Entry) into a ring of the sender. [`Sender`] and [`Receiver`]
//! are the two halves, and do no I/O. [`RingMemory`] is the memory between them.

mod daemon;
mod descriptor;
mod entry;
pub mod link;
mod memory;
pub mod mix;
mod outstanding;
mod receiver;
mod ring;
mod sender;
mod space;
#[cfg(test)]
mod tests;
mod transfer;

pub use daemon::Daemon;
pub use descriptor::{Descriptor, Flags, INLINE_LIMIT, Source};
pub use entry::Entry;
pub use memory::RingMemory;
pub use outstanding::Outstanding;
pub use receiver::{Arrived, Receiver};
pub use ring::{Immediate, Post, ProtocolViolation, Ring, RingKind, Rings};
pub use sender::{Origin, Payload, Sender, SenderConfig};
pub use space::{Block, Space};
pub use transfer::{
    Cut, Kind, ORIGINALS_LONGEST_SEND, RESULT_BUFFER_BYTES, Transfer, parts, segment_size,
};
