//! The ids of the daemon's own work requests, which lead a completion back to its channel.

/// Sequence numbers are compared in this many bits, far more than a queue is deep.
const SEQUENCE_MASK: u32 = (1 << 28) - 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Work {
    /// An empty receive, for the peer's next write into one of our rings.
    Notice,
    Descriptor,
    Entry,
    /// A read of proxy-in, with its sequence number.
    Read(u32),
    /// A send or write to a peer that receives for itself, with its sequence number.
    Plain(u32),
    /// Asks whether the peer is alive.
    Probe,
}

impl Work {
    pub fn id(self, channel: u32) -> u64 {
        let (kind, sequence) = match self {
            Self::Notice => (0, 0),
            Self::Descriptor => (1, 0),
            Self::Entry => (2, 0),
            Self::Read(sequence) => (3, sequence),
            Self::Plain(sequence) => (4, sequence),
            Self::Probe => (5, 0),
        };
        u64::from(channel) << 32 | kind << 28 | u64::from(sequence & SEQUENCE_MASK)
    }

    pub fn channel_of(id: u64) -> u32 {
        (id >> 32) as u32
    }

    pub fn of(id: u64) -> Self {
        let sequence = id as u32 & SEQUENCE_MASK;
        match id as u32 >> 28 {
            0 => Self::Notice,
            1 => Self::Descriptor,
            2 => Self::Entry,
            3 => Self::Read(sequence),
            4 => Self::Plain(sequence),
            _ => Self::Probe,
        }
    }
}

/// Numbers requests as they are posted. A completion covers all that came before it.
#[derive(Default)]
pub struct Sequence {
    posted: u32,
    done: u32,
}

impl Sequence {
    pub fn upcoming(&self) -> u32 {
        self.posted.wrapping_add(1)
    }

    pub fn advance(&mut self) {
        self.posted = self.upcoming();
    }

    pub fn in_flight(&self) -> u32 {
        self.posted.wrapping_sub(self.done)
    }

    pub fn is_done(&self, sequence: u32) -> bool {
        self.posted.wrapping_sub(sequence) >= self.in_flight()
    }

    /// Returns how many requests that finishes.
    pub fn complete(&mut self, sequence: u32) -> u32 {
        let count = sequence.wrapping_sub(self.done) & SEQUENCE_MASK;
        let count = if count <= self.in_flight() { count } else { 0 };
        self.done = self.done.wrapping_add(count);
        count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_completion_covers_earlier_requests_across_the_wrap() {
        let start = u32::MAX - 1;
        let mut sequence = Sequence {
            posted: start,
            done: start,
        };
        let numbers = [(); 4].map(|()| {
            let number = sequence.upcoming();
            sequence.advance();
            number
        });
        let Work::Read(third) = Work::of(Work::Read(numbers[2]).id(9)) else {
            panic!("the kind was lost");
        };
        assert_eq!((sequence.complete(third), sequence.complete(third)), (3, 0));
        let done = numbers.map(|number| sequence.is_done(number));
        assert_eq!(done, [true, true, true, false]);
    }
}
