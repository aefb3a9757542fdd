//! The seam between the engine and its carriers: one request, and how far it has got.

use std::time::Duration;

use fabric::{Atomic, Key, RemoteAddress, SendFlags, Status};

pub const LONGEST_TRANSFER: u32 = 1 << 31;
/// A closed peer is about to say so, and then our requests are flushed. This is the wait for that.
pub const CLOSED_PATIENCE: Duration = Duration::from_secs(10);

/// Memory that must not be given back while a carrier or a peer copies it.
#[derive(Clone, Copy)]
pub enum Guarded {
    Region(Key),
    /// All that is reached through a queue pair.
    Buffers(u32),
}

#[derive(Clone, Copy)]
pub enum Action {
    Send,
    Write(RemoteAddress, Option<u32>),
    Read(RemoteAddress),
    Atomic(RemoteAddress, Atomic),
    /// A bind takes effect when it is posted, and only completes in its turn.
    Complete(Status),
}

#[derive(Clone, Copy)]
pub enum Stage {
    Fresh,
    /// Leaving in parts. Unless it is known to fit, the receiver's verdict is awaited.
    Streaming {
        fits: bool,
    },
    /// Going straight to this address.
    Copying(RemoteAddress),
    /// In place, but for its last word or the entry that takes a receive.
    Copied,
    /// The peer copies its half, up to `done`, for the ring slot at `position`.
    Split {
        at: RemoteAddress,
        position: u64,
        our_half: Status,
    },
    /// All of it has left, and later requests may follow.
    Unconfirmed(Sent),
    /// An atomic has left, or a read over the network. Its answer must be read before another may follow.
    Fetching(Sent),
    /// It waits only for the requests before it.
    Finished(Status),
}

/// What its queue pair had sent when a request's last part left.
#[derive(Clone, Copy, Default)]
pub struct Sent {
    pub end: u64,
    pub messages: u64,
    pub stores: u32,
}

#[derive(Clone, Copy)]
pub struct Work {
    pub id: u64,
    pub action: Action,
    pub length: u32,
    /// The bytes of its message that other requests carry, ahead of it and behind it.
    pub before: u32,
    pub after: u32,
    pub signalled: bool,
    pub stage: Stage,
    pub done: u32,
}

impl Work {
    /// Whether it has yet to take a receive.
    pub fn needs_receive(&self) -> bool {
        matches!(self.action, Action::Send | Action::Write(_, Some(_)))
            && self.after == 0
            && !matches!(self.stage, Stage::Unconfirmed(_) | Stage::Finished(_))
    }

    /// Whether it is a write that has all left, and whose success makes no completion.
    #[inline(always)]
    pub fn is_silent_write_on_its_way(&self) -> bool {
        matches!(
            (self.action, self.stage, self.signalled),
            (Action::Write(..), Stage::Unconfirmed(_), false)
        )
    }

    #[inline(always)]
    pub fn new(id: u64, action: Action, length: u32, flags: SendFlags) -> Self {
        let signalled = flags.contains(SendFlags::SIGNALLED);
        Self {
            id,
            action,
            length,
            before: 0,
            after: 0,
            signalled,
            stage: Stage::Fresh,
            done: 0,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    /// For nothing: its next step may follow at once.
    Nothing,
    /// The same, but others should have a turn at the lock.
    Turn,
    /// For a receive. The peer sends a retry signal.
    Credit,
    /// For the peer to act on what has been sent.
    Peer,
    /// For the peer to copy its half.
    Half,
    /// For something of which there will be no signal.
    Time,
}

/// A carrier takes a request as far as it can go without waiting, and says how it ended or what it
/// waits for.
pub type Step = Result<Status, Wait>;
