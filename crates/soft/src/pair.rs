//! A queue pair's private state.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Release;
use std::time::Instant;

use super::completions::{Completions, QueueId};
use super::layout::QueueRecord;
use super::receives::{Receive, Receives};
use super::regions::ZoneId;
use super::ring::CreditNote;
use super::transfer::{Sent, Work};
use super::work_queue::WorkQueue;
use fabric::{Completion, Segment, Service, Status, Token};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum State {
    Unconnected,
    Ready,
    /// In error, but a peer may still be copying for a request, which cannot be flushed until it stops.
    Closing,
    Closed,
}

pub struct Pair {
    pub number: u32,
    pub service: Service,
    pub token: Token,
    pub zone: ZoneId,
    pub state: State,
    pub send_queue: QueueId,
    pub receive_queue: QueueId,
    /// Requests that have had to wait. Most never get here.
    pub sends: WorkQueue<Work>,
    /// How many of them are all in the ring, or done, and wait only to complete in their order.
    pub issued: usize,
    /// Whether it is on the engine's list of pairs to try again.
    pub stalled: bool,
    /// A request of its own has closed it, which the owner learns only from the completion.
    pub has_failed: bool,
    pub far: Far,
    /// Empty if it receives from `shared_queue`.
    pub receives: Receives,
    pub shared_queue: Option<u32>,
    pub delivered: u64,
    pub stored: u32,
    /// Whether it is in line for a receive of `shared_queue`.
    pub wants_turn: bool,
    /// `delivered` at the thread's last look, if receives were set aside for it then.
    pub held_turn_at: Option<u64>,
    pub partial: Option<Partial>,
    pub partial_segments: Vec<Segment>,
    /// Management datagrams that wait for a receive.
    pub held: VecDeque<Vec<u8>>,
}

/// A send that has arrived in part.
#[derive(Clone, Copy)]
pub struct Partial {
    pub receive: Receive,
    pub zone: ZoneId,
    pub length: usize,
    pub filled: usize,
}

/// What we know of the queue pair at the other end.
#[derive(Default)]
pub struct Far {
    pub port: u32,
    pub link: usize,
    pub number: u32,
    /// Set once its record is seen to name us.
    pub zone: Option<ZoneId>,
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
    /// Requests in the send queue that have yet to take a receive.
    pub unsent: u32,
    pub closed_since: Option<Instant>,
}

impl Far {
    /// Uses up the peer's latest note, if that is for pair `number`. Call it before any other change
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
        self.unsent = self.unsent.saturating_sub(1);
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

impl Pair {
    /// Whether entries from that port may be for it.
    #[inline(always)]
    pub fn hears(&self, port: u32) -> bool {
        self.state == State::Ready && self.service == Service::Reliable && self.far.port == port
    }

    /// The credit of its receives, for the next send to its peer to carry.
    #[inline(always)]
    pub fn note(&self) -> CreditNote {
        CreditNote {
            queue_pair: self.far.number,
            posted: self.receives.posted() as u32,
        }
    }

    #[inline(always)]
    pub fn count_deliveries(&mut self, record: &QueueRecord, count: u64) {
        self.delivered += count;
        record.credit.delivered.store(self.delivered, Release);
    }

    /// Call before the store, which the consumer may answer by closing or exiting.
    #[inline(always)]
    pub fn count_store(&mut self, record: &QueueRecord) {
        self.stored = self.stored.wrapping_add(1);
        record.credit.stored.store(self.stored, Release);
    }

    /// The depth that it adds to its receive completion queue.
    pub fn receive_depth(&self) -> usize {
        self.receives.depth().max(1)
    }

    #[inline]
    pub fn complete_send(&self, completions: &mut Completions, work: &Work, status: Status) {
        if work.signalled || status != Status::Success {
            completions.push(
                self.send_queue,
                Completion::plain(work.id, status, self.number),
            );
        }
    }

    pub fn fail_receive(&self, completions: &mut Completions, id: u64, status: Status) {
        completions.push(
            self.receive_queue,
            Completion::plain(id, status, self.number),
        );
    }
}
