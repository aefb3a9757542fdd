//! What a link carries: a header, and up to [`LONGEST_PAYLOAD`] bytes. All numbers are little-endian.

use fabric::RemoteAddress;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{Immutable, IntoBytes, KnownLayout, TryFromBytes};

use crate::local::delivery::{MTU, Violation};

/// In place of a queue pair: that of connection management.
pub const MANAGEMENT: u32 = 0;
pub const LONGEST_PAYLOAD: usize = 32 << 10;
pub const LONGEST_FRAME: usize = size_of::<Header>() + LONGEST_PAYLOAD;
/// The longest payload that follows its header as a message of its own.
pub const LONGEST_FOLLOWING: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable)]
#[repr(u8)]
pub enum Kind {
    /// Nothing but the header's note.
    #[default]
    Note,
    /// The sender has no credit after `length` messages, and `immediate` more are waiting.
    CreditWanted,
    /// The first part of a send of `length` bytes.
    Send,
    /// A further part of a send.
    More,
    /// Bytes to write at `address`, under `key`. The write has `length` bytes from there on.
    Write,
    /// A write of `length` bytes has ended, with its immediate.
    Written,
    /// A read of `length` bytes at `address`, under `key`.
    Read,
    /// An atomic on the word at `address`, under `key`. The payload is its two operands.
    FetchAndAdd,
    CompareAndSwap,
    /// The next bytes that a read or an atomic has fetched.
    Response,
    /// `key` is the Q_Key.
    Datagram,
    /// Connection management has had a datagram with the Q_Key of the other protocol.
    OtherProtocol,
}

/// Whether a frame ends a request, which the target then counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable)]
#[repr(u8)]
pub enum End {
    #[default]
    No,
    Unsignalled,
    /// The initiator waits for the note.
    Signalled,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable)]
#[repr(u8)]
pub enum State {
    /// In a note: there is none. Of a remote queue pair: it has sent none yet.
    #[default]
    Unknown,
    Open,
    Closed,
    /// Closed because a message did not fit its receive.
    Refused,
    /// Closed because a request had no right to its place.
    Denied,
}

/// How far a queue pair has got. It may be any of the link, so that an answer on one queue pair can
/// carry the acknowledgement for another. The counts wrap.
#[derive(Clone, Copy, Debug, Default, TryFromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Note {
    pub state: State,
    pub unused: [u8; 3],
    pub to: U32,
    pub from: U32,
    /// The messages that it has ever had a receive for.
    pub credit: U32,
    /// The sends and writes that it has carried out.
    pub done: U32,
}

#[derive(Clone, Copy, Debug, Default, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Header {
    pub kind: Kind,
    pub end: End,
    /// The frames that its sender has taken from this link, which frees their receives.
    pub taken: U16,
    pub note: Note,
    /// The two queue pairs.
    pub to: U32,
    pub from: U32,
    /// If not 0, the length of the payload, which is then the link's next message.
    pub following: U32,
    pub length: U32,
    pub key: U32,
    pub immediate: U32,
    pub address: U64,
}

impl From<Note> for Header {
    fn from(note: Note) -> Self {
        Self {
            note,
            ..Self::default()
        }
    }
}

impl Header {
    pub fn new(kind: Kind) -> Self {
        Self {
            kind,
            ..Self::default()
        }
    }

    /// The same for a request about `length` bytes of the target's memory.
    pub fn aimed(self, kind: Kind, at: RemoteAddress, length: u32) -> Self {
        Self {
            kind,
            address: at.address.into(),
            key: at.key.0.into(),
            length: length.into(),
            ..self
        }
    }

    /// Splits a frame, and checks all that does not depend on the state of its link.
    pub fn parse(frame: &[u8]) -> Result<(Self, &[u8]), Violation> {
        let (header, payload) =
            Self::try_read_from_prefix(frame).or(Err(Violation("a malformed frame")))?;
        let (lengths, longest_following) = match header.kind {
            Kind::Send | Kind::More | Kind::Write | Kind::Response if header.following == 0 => {
                (0..=LONGEST_PAYLOAD, 0)
            }
            Kind::Send | Kind::More | Kind::Write | Kind::Response => (0..=0, LONGEST_FOLLOWING),
            Kind::FetchAndAdd | Kind::CompareAndSwap => (16..=16, 0),
            Kind::Datagram => (0..=MTU.bytes() as usize, 0),
            _ => (0..=0, 0),
        };
        match lengths.contains(&payload.len())
            && header.following.get() as usize <= longest_following
        {
            true => Ok((header, payload)),
            false => Err(Violation("a frame of the wrong length")),
        }
    }
}
