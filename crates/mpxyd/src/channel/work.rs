//! The ids of the daemon's own work requests, which lead a completion back to its channel.

/// Sequence numbers are compared in this many bits, far more than a queue is deep.
pub const SEQUENCE_MASK: u64 = (1 << 28) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// An empty receive, for the peer's next write into one of our rings.
    RingReceive,
    Descriptor,
    Entry,
    /// A read of proxy-in, with its sequence number.
    Read(u64),
    /// The write that returns the result of a peer's read or atomic.
    Result,
    /// A request to a peer that receives for itself, with its sequence number.
    Plain(u64),
    /// Asks whether the peer is alive.
    Probe,
}

impl Work {
    pub fn id(self, channel: u32) -> u64 {
        let (kind, sequence) = match self {
            Self::RingReceive => (0, 0),
            Self::Descriptor => (1, 0),
            Self::Entry => (2, 0),
            Self::Read(sequence) => (3, sequence),
            Self::Plain(sequence) => (4, sequence),
            Self::Result => (5, 0),
            Self::Probe => (6, 0),
        };
        u64::from(channel) << 32 | kind << 28 | sequence & SEQUENCE_MASK
    }

    pub fn channel_of(id: u64) -> u32 {
        (id >> 32) as u32
    }

    pub fn of(id: u64) -> Self {
        let sequence = id & SEQUENCE_MASK;
        match id as u32 >> 28 {
            0 => Self::RingReceive,
            1 => Self::Descriptor,
            2 => Self::Entry,
            3 => Self::Read(sequence),
            4 => Self::Plain(sequence),
            5 => Self::Result,
            _ => Self::Probe,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proxy::Outstanding;

    #[test]
    fn a_completion_covers_earlier_requests_across_the_wrap() {
        for first in [0, SEQUENCE_MASK - 1, u64::from(u32::MAX) - 1] {
            let mut reads = Outstanding::starting_at(first);
            (first..first + 4).for_each(|number| assert_eq!(reads.push(()), number));
            let Work::Read(third) = Work::of(Work::Read(first + 2).id(9)) else {
                panic!("the kind was lost");
            };
            assert_eq!(
                reads.take(reads.covered_by(third, SEQUENCE_MASK)).count(),
                3
            );
            assert_eq!(reads.covered_by(third, SEQUENCE_MASK), 0);
            assert_eq!((reads.oldest(), reads.len()), (first + 3, 1));
        }
    }
}
