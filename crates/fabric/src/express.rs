//! The short way to a fabric.

pub use sys::hint::rarely;
pub use sys::require;

use crate::work::{Completion, PostError, RemoteAddress, Segment, SendFlags};

/// The caller has checked the segment's length against the device's limit.
pub trait Sender {
    fn send(&mut self, id: u64, from: &Segment, flags: SendFlags) -> Result<(), PostError>;
    fn write(
        &mut self,
        id: u64,
        from: &Segment,
        to: RemoteAddress,
        flags: SendFlags,
    ) -> Result<(), PostError>;
}

pub trait Receiver {
    fn receive(&mut self, id: u64, into: &Segment) -> Result<(), PostError>;
}

/// While a queue is polled this way, all of its polls must come one at a time.
pub trait Poller {
    /// Takes the oldest completion. One that is plain may first be offered to `claim`, as its id
    /// and the length of a message that was received.
    fn poll_for(self, claim: impl Fn(u64, Option<u32>) -> bool) -> Polled;
}

pub enum Polled {
    Empty,
    Claimed,
    Unclaimed(Completion),
}
