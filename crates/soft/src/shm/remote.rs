//! What a sender knows of the queue pair at the other end.

use std::time::{Duration, Instant};

use fabric::RemoteAddress;

use super::ring::{CreditNote, Entry, Kind, LONGEST_PAYLOAD};
use crate::local::grant::DomainId;
use crate::request::{Action, Sent, Work};

#[derive(Default)]
pub struct Remote {
    pub port: u32,
    pub link: usize,
    pub number: u32,
    /// Set once its record is seen to name us.
    pub domain: Option<DomainId>,
    pub shared_queue: u32,
    /// Messages sent, which is also the number of the next.
    pub sent: u64,
    /// Messages for which a receive is known to be posted.
    pub credit: u64,
    /// The ring position after our last entry that carries data, which no direct copy may overtake.
    pub data_until: u64,
    /// The ring position after our last entry that takes a receive.
    pub messages_until: u64,
    /// Entries of writes and atomics that were sent. It wraps.
    pub stores: u32,
    /// What was last seen of the credit of its shared queue.
    pub shared_credit: u64,
    pub closed_since: Option<Instant>,
    pub write_run: WriteRun,
}

/// So many writes in a row are a stream, and not one message that its target waits for.
pub const STREAM_FROM: u64 = 12;

/// Longer than a loop takes between two posts, and shorter than a write's way round other peers.
const LONGEST_PAUSE: Duration = Duration::from_micros(3);

/// The short writes to a silent target that have followed each other with no pause and no wait.
#[derive(Default)]
pub struct WriteRun {
    length: u64,
    ends_signalled: bool,
}

impl WriteRun {
    /// Counts a request that waits, and says whether it is one of a stream. `pause` is the time since the last
    /// one left the library, and `is_reaped` says that the consumer has taken every earlier completion.
    pub fn count(&mut self, work: &Work, pause: Duration, is_reaped: bool) -> bool {
        let is_short = matches!(work.action, Action::Write(_, None))
            && work.length as usize <= LONGEST_PAYLOAD;
        let goes_on = is_short && pause < LONGEST_PAUSE && !(self.ends_signalled && is_reaped);
        self.length = if goes_on { self.length + 1 } else { 0 };
        self.ends_signalled = work.signalled;
        self.length >= STREAM_FROM
    }
}

impl Remote {
    #[inline(always)]
    pub fn message(&self, kind: Kind, length: u32) -> Entry {
        Entry {
            kind,
            queue_pair: self.number,
            key: self.shared_queue,
            immediate: 0,
            extent: length.into(),
        }
    }

    #[inline(always)]
    pub fn aimed(&self, kind: Kind, to: RemoteAddress, immediate: u32) -> Entry {
        Entry {
            kind,
            queue_pair: self.number,
            key: to.key.0,
            immediate,
            extent: to.address,
        }
    }

    /// Uses up the peer's latest note, if that is for our queue pair `number`. Call it before any other change
    /// of the credit: a note holds only half of a count, and so must not grow old.
    #[inline(always)]
    pub fn take_note(&mut self, number: u32, note: &mut CreditNote) {
        if note.queue_pair == number {
            let gain = note.posted.wrapping_sub(self.credit as u32) as i32;
            self.credit = self.credit.wrapping_add(gain.max(0) as u64);
            note.queue_pair = 0;
        }
    }

    /// `end` is the ring position after its last entry.
    #[inline(always)]
    pub fn count_message(&mut self, end: u64) {
        self.sent += 1;
        self.messages_until = end;
    }

    /// For a request whose last entry has just been sent, and ends at position `end`.
    #[inline(always)]
    pub fn progress_at(&self, end: u64) -> Sent {
        Sent {
            end,
            messages: self.sent,
            stores: self.stores,
        }
    }
}

#[cfg(test)]
mod tests {
    use fabric::SendFlags;

    use super::*;

    fn becomes_stream(length: u32, flags: SendFlags, pause_us: u64, is_reaped: bool) -> bool {
        let action = Action::Write(RemoteAddress::default(), None);
        let (write, mut run) = (Work::new(0, action, length, flags), WriteRun::default());
        (0..100).any(|_| run.count(&write, Duration::from_micros(pause_us), is_reaped))
    }

    #[test]
    fn only_short_writes_that_nobody_waits_for_are_a_stream() {
        let (signalled, silent) = (SendFlags::SIGNALLED, SendFlags::empty());
        assert!(becomes_stream(8, silent, 0, true) && becomes_stream(8, signalled, 0, false));
        assert!(!becomes_stream(8, signalled, 0, true), "each is awaited");
        assert!(!becomes_stream(8, silent, 5, true), "each follows a pause");
        assert!(
            !becomes_stream(1 << 20, silent, 0, true),
            "each copy waits for the last"
        );
    }
}
