//! The proxy's protocols, shared by the library and the daemon.
//!
//! A client and its daemon exchange the messages of [`mix`] over a [`link`].
//!
//! The rest is the protocol of *proxy-in*, the part of a daemon that receives for a client. A sender
//! cuts each [`Transfer`] into *segments*, which here are stretches of its bytes and not the pieces
//! of its memory. It writes a [`Descriptor`] for each into a ring of proxy-in. That fetches the data,
//! delivers it, and answers with an [`Entry`] in a ring of the sender. [`Sender`] and [`Receiver`]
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
