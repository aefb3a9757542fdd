//! A consumer's request, and the segments that it is cut into.

use fabric::{Operation, RemoteAddress, Segment, SendFlags};
use sys::last_word;

/// The segment size that a `seg_sz` field stands for, if it is from 64 bytes to 8 MiB.
pub fn segment_size(power: u8) -> Option<u32> {
    (6..=23).contains(&power).then(|| 1 << power)
}

/// The original stages a send whole, and has no room for a longer one.
pub const ORIGINALS_LONGEST_SEND: u32 = 8 << 20;

/// What a proxied path can carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Send,
    Write(RemoteAddress),
    WriteWithImmediate(RemoteAddress, u32),
}

impl Kind {
    pub fn of(operation: Operation<'_>) -> Option<Self> {
        match operation {
            Operation::Send => Some(Self::Send),
            Operation::Write(target) => Some(Self::Write(target)),
            Operation::WriteWithImmediate(target, value) => {
                Some(Self::WriteWithImmediate(target, value))
            }
            _ => None,
        }
    }

    pub fn operation(self) -> Operation<'static> {
        match self {
            Self::Send => Operation::Send,
            Self::Write(target) => Operation::Write(target),
            Self::WriteWithImmediate(target, value) => Operation::WriteWithImmediate(target, value),
        }
    }

    pub fn consumes_receive(self) -> bool {
        !matches!(self, Self::Write(_))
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
}

impl Transfer {
    /// As [`cut`](Self::cut), but a write's last word stays in one segment, so that it lands whole
    /// and once. That word alone may be longer than `longest`.
    pub fn cut_keeping_last_word(&self, offset: u32, longest: u32) -> Cut {
        let last_word = match self.kind {
            Kind::Send => 0,
            Kind::Write(target) | Kind::WriteWithImmediate(target, _) => {
                last_word::length_of(target.address, self.length as usize) as u32
            }
        };
        let rest = self.length - offset;
        let longest = if longest >= rest || rest <= last_word {
            rest
        } else {
            longest.min(rest - last_word)
        };
        self.cut(offset, longest)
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
            Kind::Send => Kind::Send,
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
