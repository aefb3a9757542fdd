//! A consumer's request, and the segments that it is cut into.

use zerocopy::{ByteOrder, FromBytes, Immutable, IntoBytes, U32, U64};

use fabric::{Atomic, Key, Operation, PostError, RemoteAddress, Request, Segment, SendFlags};
use sys::last_word;

/// The segment size that a `seg_sz` field stands for, if it is from 64 bytes to 8 MiB.
pub fn segment_size(power: u8) -> Option<u32> {
    (6..=23).contains(&power).then(|| 1 << power)
}

/// The original stages a send whole, and has no room for a longer one.
pub const ORIGINALS_LONGEST_SEND: u32 = 8 << 20;

/// The results of a connection's reads and atomics arrive in a buffer of its own, so that the peer
/// is given the right to write nothing else. They are cut so that several segments fit.
pub const RESULT_BUFFER_BYTES: usize = 512 << 10;
const LONGEST_RESULT: u32 = RESULT_BUFFER_BYTES as u32 / 4;

const ATOMIC_BYTES: u32 = 8;

/// What a proxied path can carry. The original knows only the first three.
///
/// It is [`Operation`] without datagrams. So it borrows nothing, can be queued and compared, and has
/// an encoding for each value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Send,
    Write(RemoteAddress),
    WriteWithImmediate(RemoteAddress, u32),
    Read(RemoteAddress),
    Atomic(RemoteAddress, Atomic),
}

/// The numbers of verbs.
mod opcode {
    pub const WRITE: u32 = 0;
    pub const WRITE_WITH_IMMEDIATE: u32 = 1;
    pub const SEND: u32 = 2;
    pub const READ: u32 = 4;
    pub const COMPARE_AND_SWAP: u32 = 5;
    pub const FETCH_AND_ADD: u32 = 6;
}

/// The middle of the original's work request, which is big-endian in a descriptor and in host order
/// in MIX. The fields that its kind does not use are 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct WireKind<Order: ByteOrder> {
    pub opcode: U32<Order>,
    pub send_flags: U32<Order>,
    immediate: U32<Order>,
    address: U64<Order>,
    key: U32<Order>,
    _unused: [u8; 4],
    operands: [U64<Order>; 2],
}

impl<Order: ByteOrder> WireKind<Order> {
    pub fn new(kind: Kind, send_flags: u32) -> Self {
        let (opcode, immediate, operands) = match kind {
            Kind::Send => (opcode::SEND, 0, [0; 2]),
            Kind::Write(_) => (opcode::WRITE, 0, [0; 2]),
            Kind::WriteWithImmediate(_, value) => (opcode::WRITE_WITH_IMMEDIATE, value, [0; 2]),
            Kind::Read(_) => (opcode::READ, 0, [0; 2]),
            Kind::Atomic(_, atomic) => {
                let (code, operands) =
                    atomic.encode(opcode::FETCH_AND_ADD, opcode::COMPARE_AND_SWAP);
                (code, 0, operands)
            }
        };
        let target = kind.target().unwrap_or_default();
        Self {
            opcode: opcode.into(),
            send_flags: send_flags.into(),
            immediate: immediate.into(),
            address: target.address.into(),
            key: target.key.0.into(),
            _unused: [0; 4],
            operands: operands.map(U64::new),
        }
    }

    /// It fails with an unknown opcode.
    pub fn kind(self) -> Result<Kind, u32> {
        let (address, key) = (self.address.get(), Key(self.key.get()));
        let (target, operands) = (RemoteAddress { address, key }, self.operands.map(U64::get));
        Ok(match self.opcode.get() {
            opcode::SEND => Kind::Send,
            opcode::WRITE => Kind::Write(target),
            opcode::WRITE_WITH_IMMEDIATE => Kind::WriteWithImmediate(target, self.immediate.get()),
            opcode::READ => Kind::Read(target),
            opcode::FETCH_AND_ADD => Kind::Atomic(target, Atomic::new(false, operands)),
            opcode::COMPARE_AND_SWAP => Kind::Atomic(target, Atomic::new(true, operands)),
            unknown => return Err(unknown),
        })
    }
}

impl Kind {
    pub fn operation(self) -> Operation<'static> {
        match self {
            Self::Send => Operation::Send,
            Self::Write(target) => Operation::Write(target),
            Self::WriteWithImmediate(target, value) => Operation::WriteWithImmediate(target, value),
            Self::Read(target) => Operation::Read(target),
            Self::Atomic(target, atomic) => Operation::Atomic(target, atomic),
        }
    }

    /// The peer's memory that it names.
    pub fn target(self) -> Option<RemoteAddress> {
        match self {
            Self::Send => None,
            Self::Write(target)
            | Self::WriteWithImmediate(target, _)
            | Self::Read(target)
            | Self::Atomic(target, _) => Some(target),
        }
    }

    pub fn consumes_receive(self) -> bool {
        matches!(self, Self::Send | Self::WriteWithImmediate(..))
    }

    pub fn is_write(self) -> bool {
        matches!(self, Self::Write(_) | Self::WriteWithImmediate(..))
    }

    /// Whether bytes come back to the requester: it is a read or an atomic.
    pub fn has_result(self) -> bool {
        matches!(self, Self::Read(_) | Self::Atomic(..))
    }

    pub fn allows_length(self, length: u32) -> bool {
        length == ATOMIC_BYTES || !matches!(self, Self::Atomic(..))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Transfer {
    pub kind: Kind,
    pub flags: SendFlags,
    pub length: u32,
}

/// One segment of a transfer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cut {
    pub kind: Kind,
    /// The transfer's, on the last segment. The others have none.
    pub flags: SendFlags,
    pub offset: u32,
    pub length: u32,
    /// The bytes of the transfer that follow it.
    pub after: u32,
    pub last: bool,
    /// It only tries the range, and its result is dropped.
    pub is_trial: bool,
}

impl Transfer {
    pub fn of(request: &Request<'_>) -> Result<Self, PostError> {
        let kind = match request.operation {
            Operation::Send => Kind::Send,
            Operation::Write(target) => Kind::Write(target),
            Operation::WriteWithImmediate(target, value) => Kind::WriteWithImmediate(target, value),
            Operation::Read(target) => Kind::Read(target),
            Operation::Atomic(target, atomic) => Kind::Atomic(target, atomic),
            Operation::Datagram { .. } => return Err(PostError::Unsupported),
        };
        Ok(Self {
            kind,
            flags: request.flags,
            length: request.length,
        })
    }

    /// As [`cut`](Self::cut), but a write's last word stays in one segment, so that it lands whole
    /// and once. That word alone may be longer than `longest`.
    pub fn cut_keeping_last_word(&self, offset: u32, longest: u32) -> Cut {
        let target = self.kind.target().filter(|_| self.kind.is_write());
        let last_word = target.map_or(0, |it| {
            last_word::length_of(it.address, self.length as usize) as u32
        });
        let rest = self.length - offset;
        let longest = if longest >= rest || rest <= last_word {
            rest
        } else {
            longest.min(rest - last_word)
        };
        self.cut(offset, longest)
    }

    /// As [`cut`](Self::cut), for a read or an atomic. A read of several segments begins with a trial
    /// of its last byte, so that nothing lands of one that leaves its region, as on an adapter.
    pub fn cut_for_result(&self, offset: u32, longest: u32, is_tried: bool) -> Cut {
        let cut = self.cut(offset, longest.min(LONGEST_RESULT));
        if cut.last || is_tried {
            return cut;
        }
        Cut {
            flags: SendFlags::empty(),
            last: false,
            is_trial: true,
            ..self.cut(self.length - 1, 1)
        }
    }

    /// The segment of at most `longest` bytes that starts at `offset`.
    pub fn cut(&self, offset: u32, longest: u32) -> Cut {
        let rest = self.length - offset;
        let length = rest.min(longest);
        let last = length == rest;
        let advanced = |target: RemoteAddress| RemoteAddress {
            // A target that wraps has failed at its first segment.
            address: target.address.wrapping_add(offset.into()),
            ..target
        };
        let kind = match self.kind {
            Kind::Send | Kind::Atomic(..) => self.kind,
            Kind::Read(target) => Kind::Read(advanced(target)),
            Kind::WriteWithImmediate(target, value) if last => {
                Kind::WriteWithImmediate(advanced(target), value)
            }
            Kind::Write(target) | Kind::WriteWithImmediate(target, _) => {
                Kind::Write(advanced(target))
            }
        };
        let flags = if last { self.flags } else { SendFlags::empty() };
        Cut {
            kind,
            flags,
            offset,
            length,
            after: rest - length,
            last,
            is_trial: false,
        }
    }
}

/// The non-empty parts of `segments` that hold `length` bytes from `offset` on.
pub fn parts<'a>(
    segments: impl IntoIterator<Item = &'a Segment>,
    offset: u32,
    length: u32,
) -> impl Iterator<Item = Segment> {
    let (mut skip, mut wanted) = (offset, length);
    segments.into_iter().filter_map(move |segment| {
        let skipped = skip.min(segment.length);
        let taken = wanted.min(segment.length - skipped);
        skip -= skipped;
        wanted -= taken;
        (taken > 0).then(|| Segment {
            address: segment.address.wrapping_add(skipped.into()),
            length: taken,
            key: segment.key,
        })
    })
}
