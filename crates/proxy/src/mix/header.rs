//! The header of every message.

use super::layout::layouts;
use cm::wire;
use sys::error::{Error, ErrorKind};

pub const VERSION: u8 = 5;
/// It knows no proxy-in, so its connection messages end after the private data.
pub const OLDEST_VERSION: u8 = 4;

layouts! {
    pub(super) struct Header: 8 {
        pub version: u8,
        pub op: u8,
        pub flags: u8,
        pub status: u8,
        pub id: u32,
    }
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Flags: u8 {
        /// Events have it too.
        const REQUEST = 0x01;
        const REPLY = 0x02;
        /// In [`Op::Receive`]: the [`Post`] names a shared queue, not a queue pair.
        const SHARED = 0x04;
        /// The [`Post`] only brings segments, for the next one on its queue.
        const CONTINUED = 0x08;
        /// The data follows the [`Post`].
        const INLINE = 0x10;
        /// In an open: take the port's MTU. In [`Op::ProviderAttributes`]: a body follows.
        const SET = 0x20;
        /// In an open: the user chose the MTU.
        const MTU = 0x40;
        /// In [`Op::CreateRegion`] and [`Op::CreateQueuePair`]: the header's id is the client's number
        /// for the domain, and a region's rights are filled in.
        const IN_DOMAIN = 0x80;
    }
}

/// Who reads a message: the daemon reads requests, and a client reads the other two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Request,
    Reply,
    Event,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, zerocopy::TryFromBytes)]
#[repr(u8)]
pub enum Op {
    Open = 2,
    Listen = 4,
    /// The header's id is the port.
    FreeListener = 5,
    CreateRegion = 6,
    FreeRegion = 7,
    CreateQueuePair = 8,
    /// Never sent, and ignored.
    ModifyQueuePair = 9,
    /// The header's id is the queue pair's.
    FreeQueuePair = 10,
    CreateQueue = 11,
    /// The header's id is the queue's.
    FreeQueue = 12,
    /// Never sent, and ignored.
    PollQueue = 13,
    Connect = 15,
    /// As a request it means [`Op::Accept`].
    Reply = 16,
    Accept = 17,
    Reject = 18,
    Ready = 19,
    /// It means [`Op::Ready`].
    Established = 20,
    Disconnect = 21,
    Closed = 23,
    Completions = 24,
    Send = 25,
    ProviderAttributes = 27,
    Receive = 28,
    RejectedByUser = 29,
    CreateDomain = 30,
    FreeDomain = 31,
    QueryDevice = 32,
    /// The header's id is the port.
    QueryPort = 33,
    MapRing = 34,
    UnmapRing = 35,
    /// In place of [`Op::Open`]. The reply is a [`Report`], and then the daemon hangs up.
    Report = 64,
    /// The id in the reply's header is the new queue's.
    CreateSharedQueue = 65,
    /// The header's id is the queue's.
    FreeSharedQueue = 66,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, zerocopy::TryFromBytes, thiserror::Error)]
#[repr(u8)]
pub enum Status {
    #[error("success")]
    Success = 0,
    #[error("it failed; see its log")]
    Failed = 1,
    #[error("it is out of memory, or this client's share is used up; see its log")]
    NoMemory = 2,
    #[error("the request is not valid")]
    Invalid = 3,
    #[error("it has no such device, or the port is not active")]
    NoDevice = 5,
    #[error("the qualifier is in use")]
    InUse = 9,
    #[error("the peer cannot be reached")]
    Unreachable = 10,
    #[error("the address names no port on its fabric")]
    BadAddress = 12,
}

impl From<&Error> for Status {
    fn from(error: &Error) -> Self {
        match error.kind {
            ErrorKind::NoDevice | ErrorKind::BadPort => Self::NoDevice,
            ErrorKind::BadAddress => Self::BadAddress,
            ErrorKind::InUse => Self::InUse,
            ErrorKind::Exhausted => Self::NoMemory,
            ErrorKind::Invalid | ErrorKind::Unsupported => Self::Invalid,
            ErrorKind::Unreachable => Self::Unreachable,
            ErrorKind::Failed => Self::Failed,
        }
    }
}

impl Status {
    /// The outcome of a request, as its client reports it.
    pub fn check(self, op: Op) -> Result<(), Error> {
        let kind = match self {
            Self::Success => return Ok(()),
            Self::Failed => ErrorKind::Failed,
            Self::NoMemory => ErrorKind::Exhausted,
            Self::Invalid => ErrorKind::Invalid,
            Self::NoDevice => ErrorKind::NoDevice,
            Self::InUse => ErrorKind::InUse,
            Self::Unreachable => ErrorKind::Unreachable,
            Self::BadAddress => ErrorKind::BadAddress,
        };
        Err(Error::new(kind, format!("mpxyd refused {op:?}: {self}")))
    }
}

/// What no working peer sends. The link is of no more use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("its version is {0}")]
    Version(u8),
    #[error("op {0} is no {1:?}")]
    Op(u8, Direction),
    #[error("its flags are {0:#x}")]
    Flags(u8),
    #[error("it claims {0} bytes of inline data")]
    InlineLength(u32),
    #[error("it claims {0} segments")]
    Segments(u32),
    #[error("its segments do not add up to its {0} bytes")]
    Length(u32),
    #[error("its opcode is {0}")]
    Opcode(u32),
    #[error("it claims {0} completions")]
    Completions(u32),
    #[error("its device name has no end, or is not text")]
    Name,
    #[error("its connection message is bad: {0}")]
    Embedded(#[from] wire::Malformed),
    #[error("its report cannot be read")]
    Report,
}

impl From<Malformed> for Error {
    fn from(malformed: Malformed) -> Self {
        Self::new(ErrorKind::Failed, format!("a bad MIX message: {malformed}"))
    }
}
