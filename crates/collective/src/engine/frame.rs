//! What ranks send each other.
//!
//! A header is a kind and a credit of one byte each, two unused bytes, a 32-bit number and two
//! 64-bit ones, all little-endian. Operations are counted from 0 in a *sequence* that wraps.

use crate::topology::Rank;

pub const HEADER_BYTES: usize = 24;
/// The longest message that travels in its frame.
pub const SHORT_BYTES: usize = 4096;

/// Which operation a rank is in, and what it takes that to be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub sequence: u32,
    pub signature: u64,
}

/// At `time`, the rank `origin` set the clock to `reading`. The greatest is the one that counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Setting {
    pub time: u64,
    pub origin: Rank,
    pub reading: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Message {
    pub of: Identity,
    pub length: u64,
}

impl Message {
    #[inline]
    pub fn is_short(self) -> bool {
        self.length <= SHORT_BYTES as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Frame {
    /// Followed by its data, if that is short.
    Message(Message),
    /// Where the next piece of a long message goes.
    Ready {
        key: u32,
        address: u64,
    },
    Written,
    /// It only carries the header's credit.
    Credit,
    Question(Identity),
    /// The sender has finished the operation of this sequence.
    Finished(u32),
    Clock(Setting),
    /// The sender and all below it have the setting of this origin.
    ClockTaken(Rank),
}

impl Frame {
    /// `credit` is the number of messages that the sender has consumed since its last frame.
    #[inline(always)]
    pub fn encode(self, credit: u8) -> [u8; HEADER_BYTES] {
        let (kind, number, first, second) = match self {
            Self::Message(it) => (1, it.of.sequence, it.of.signature, it.length),
            Self::Ready { key, address } => (2, key, address, 0),
            Self::Written => (3, 0, 0, 0),
            Self::Credit => (4, 0, 0, 0),
            Self::Question(it) => (5, it.sequence, it.signature, 0),
            Self::Finished(sequence) => (6, sequence, 0, 0),
            Self::Clock(it) => (7, it.origin as u32, it.time, it.reading),
            Self::ClockTaken(origin) => (8, origin as u32, 0, 0),
        };
        let words = [
            kind | u64::from(credit) << 8 | u64::from(number) << 32,
            first,
            second,
        ];
        let mut header = [0; HEADER_BYTES];
        header.copy_from_slice(words.map(u64::to_le_bytes).as_flattened());
        header
    }

    #[inline(always)]
    pub fn decode(header: &[u8; HEADER_BYTES]) -> Option<(Self, u8)> {
        let word = |index: usize| u64::from_le_bytes(header.as_chunks().0[index]);
        let (number, first, second) = ((word(0) >> 32) as u32, word(1), word(2));
        let of = Identity {
            sequence: number,
            signature: first,
        };
        let frame = match header[0] {
            1 => Self::Message(Message { of, length: second }),
            2 => Self::Ready {
                key: number,
                address: first,
            },
            3 => Self::Written,
            4 => Self::Credit,
            5 => Self::Question(of),
            6 => Self::Finished(number),
            7 => Self::Clock(Setting {
                origin: number as Rank,
                time: first,
                reading: second,
            }),
            8 => Self::ClockTaken(number as Rank),
            _ => return None,
        };
        Some((frame, header[1]))
    }

    #[inline(always)]
    pub fn payload_bytes(self) -> usize {
        match self {
            Self::Message(it) if it.is_short() => it.length as usize,
            _ => 0,
        }
    }
}
