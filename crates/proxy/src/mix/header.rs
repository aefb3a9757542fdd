//! The header of every message, and the length that it implies.

use super::objects::OldRegion;
use super::*;
use cm::wire;
use sys::error::{Error, ErrorKind};

pub const VERSION: u8 = 5;
/// It knows no proxy-in, so its connection messages end after the private data.
pub const OLDEST_VERSION: u8 = 4;
const OLD_HANDSHAKE_LEN: usize = 232;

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
        /// The [`Post`] only brings segments, for the next one on its queue.
        const CONTINUED = 0x08;
        /// The data follows the [`Post`].
        const INLINE = 0x10;
        /// In an open: take the port's MTU. In [`Op::ProviderAttributes`]: a body follows.
        const SET = 0x20;
        /// In an open: the user chose the MTU.
        const MTU = 0x40;
        /// In [`Op::CreateRegion`] and [`Op::CreatePair`]: the header's id is the client's number
        /// for the zone, and a region's rights are filled in.
        const ZONED = 0x80;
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
    CreatePair = 8,
    /// Never sent, and ignored.
    ModifyPair = 9,
    /// The header's id is the queue pair's.
    FreePair = 10,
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
    CreateZone = 30,
    FreeZone = 31,
    QueryDevice = 32,
    /// The header's id is the port.
    QueryPort = 33,
    MapRing = 34,
    UnmapRing = 35,
    /// In place of [`Op::Open`]. The reply is a [`Report`], and then the daemon hangs up.
    Report = 64,
}

impl Op {
    /// The length of the body, without inline data. `None` if the op does not go that way.
    pub(super) fn body_length(self, direction: Direction, header: Header) -> Option<usize> {
        use Direction::{Event, Reply, Request};
        let is_old = header.version == OLDEST_VERSION;
        let sets = Flags::from_bits_retain(header.flags).contains(Flags::SET);
        Some(match (self, direction) {
            (Self::Connect, _)
            | (Self::Reply | Self::Reject | Self::Ready, Request | Event)
            | (Self::Accept | Self::Established | Self::Disconnect, Request)
            | (Self::RejectedByUser, Event) => match is_old {
                true => OLD_HANDSHAKE_LEN,
                false => size_of::<Handshake>(),
            },
            (Self::Closed, Event) => size_of::<Closed>(),
            (Self::Completions, Event) => size_of::<Completions>(),
            (_, Event) => return None,
            (Self::Open, _) => size_of::<Open>(),
            (Self::Listen, _) => size_of::<Listen>(),
            (Self::CreateRegion, _) | (Self::FreeRegion, Request) => match is_old {
                true => size_of::<OldRegion>(),
                false => size_of::<Region>(),
            },
            (Self::CreatePair, _) => size_of::<Pair>(),
            (Self::CreateQueue, _) => size_of::<Queue>(),
            (Self::CreateZone | Self::FreeZone, _) => size_of::<Zone>(),
            (Self::MapRing | Self::UnmapRing, _) => size_of::<Ring>(),
            (Self::Send | Self::Receive, Request) => size_of::<Post>(),
            (Self::ProviderAttributes, Request) if sets => size_of::<ProviderAttributes>(),
            // Only the refusal of a SET has no body.
            (Self::ProviderAttributes, Reply) if header.status == Status::Success as u8 => {
                size_of::<ProviderAttributes>()
            }
            (Self::QueryDevice, Reply) => size_of::<DeviceAttributes>(),
            (Self::QueryPort, Reply) => size_of::<PortAttributes>(),
            (Self::FreeListener | Self::FreeRegion | Self::FreePair | Self::FreeQueue, _)
            | (Self::ProviderAttributes | Self::QueryDevice | Self::QueryPort | Self::Report, _)
            | (Self::ModifyPair | Self::PollQueue, Request) => 0,
            _ => return None,
        })
    }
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
