//! The commonest arrivals, at a consumer who polls for them: a send or a write in one entry.
//!
//! An intake is a [way](super::quick) from a hot ring to one pair, and follows the same rules.

use std::ptr::NonNull;

use super::completions::QueueId;
use super::engine::Engine;
use super::layout::QueueRecord;
use super::link::Link;
use super::pair::Pair;
use super::progress::HotRing;
use super::regions::Grant;
use super::ring::{Arrived, Kind, Ring};
use super::stash::Stash;
use fabric::express::require;
use fabric::{Access, Completion, Key, Status};
use sys::cache::copy_short;
use sys::last_word;

/// It also stands for a link that has its peer, and a pair that is ready for a new entry from it.
pub struct Intake {
    /// 0 if other rings are hot too, since those must have their turn.
    epoch: u64,
    hot: NonNull<HotRing>,
    ring: NonNull<Ring>,
    link: NonNull<Link>,
    pair: NonNull<Pair>,
    record: NonNull<QueueRecord>,
    number: u32,
    queue: QueueId,
}

// SAFETY: the pointers are followed only with the engine in hand.
unsafe impl Send for Intake {}

/// A message that has filled a receive.
pub struct Message {
    pub id: u64,
    pub length: u32,
    pub queue_pair: u32,
}

impl From<Message> for Completion {
    #[inline(always)]
    fn from(message: Message) -> Self {
        Self {
            length: message.length,
            ..Self::plain(message.id, Status::Success, message.queue_pair)
        }
    }
}

impl Intake {
    pub const UNKNOWN: Self = Self {
        epoch: 0,
        hot: NonNull::dangling(),
        ring: NonNull::dangling(),
        link: NonNull::dangling(),
        pair: NonNull::dangling(),
        record: NonNull::dangling(),
        number: 0,
        queue: QueueId::NONE,
    };

    /// The entry that follows `skipped` others, if it is short, of that kind and for this pair.
    ///
    /// # Safety
    /// The intake must be up to date.
    #[inline(always)]
    unsafe fn peek<'a>(&self, skipped: u64, kind: Kind) -> Option<Arrived<'a>> {
        // SAFETY: the caller's promise.
        let (ring, next) = unsafe { (self.ring.as_ref(), self.link.as_ref().next) };
        let arrived = ring.peek_short(next + skipped, kind)?;
        require!(arrived.entry.queue_pair == self.number);
        Some(arrived)
    }

    /// Copies a send into the next receive, if that was valid in `era`, and gives the receive's id.
    ///
    /// # Safety
    /// The intake must be up to date, and `arrived` for its pair.
    #[inline(always)]
    unsafe fn fill(&mut self, arrived: &Arrived<'_>, era: u64) -> Option<(u64, u32)> {
        let length = arrived.length;
        require!(arrived.entry.extent as u32 as usize == length);
        // SAFETY: the caller's promise. The receive is valid and long enough, and the ring has
        // checked the payload.
        unsafe {
            self.link.as_mut().peer.as_mut().unwrap_unchecked().heard = arrived.entry.note();
            let receives = &mut self.pair.as_mut().receives;
            let (id, to) = receives.take_plain(self.record.as_ref(), era, length)?;
            copy_short(arrived.payload, to as *mut u8, length);
            Some((id, length as u32))
        }
    }

    /// Gives back entries, of which `messages` were sends. True at the end of a stream's batch.
    ///
    /// # Safety
    /// The intake must be up to date.
    #[inline(always)]
    unsafe fn advance(&mut self, entries: u64, messages: u64) -> bool {
        // SAFETY: the caller's promise.
        unsafe {
            if messages > 0 {
                (self.pair.as_mut()).count_deliveries(self.record.as_ref(), messages);
            }
            let (link, ring) = (self.link.as_mut(), self.ring.as_ref());
            // The initiator of a write waits for each, so only sends make a stream.
            let ends_batch = (link.peer.as_mut().unwrap_unchecked()).count_arrivals(messages);
            let next = link.next + entries;
            (link.busy, link.next) = (true, next);
            self.hot.as_ref().look_at(ring.stamp(next));
            ring.release(next);
            // With no fence this may miss a producer, but that wakes our thread, which will not.
            if ends_batch || ring.awaited.is_raised() {
                link.catch_up(ring, ends_batch);
            }
            ends_batch
        }
    }
}

impl Engine {
    /// Acts on the next entry, if it is short, of that kind, and for the pair that had the last. A
    /// receive that it completes on `queue`, which must be empty, is the result. Of a stream, more
    /// may go into the queue's `stash`.
    #[inline(always)]
    pub fn take_another(
        &mut self,
        queue: QueueId,
        kind: Kind,
        stash: &Stash,
    ) -> Option<Option<Message>> {
        require!(
            self.intake.epoch == self.epoch,
            self.port.home.bell().is_silent()
        );
        // SAFETY: the intake is of this epoch.
        unsafe {
            let (message, ends_batch) = self.take(queue, &self.intake.peek(0, kind)?)?;
            if ends_batch {
                self.take_batch(stash);
            }
            Some(message)
        }
    }

    /// The same for any send or write in one entry, if just one ring has any.
    #[inline(always)]
    pub fn take_any(&mut self, queue: QueueId) -> Option<Option<Message>> {
        let port = self.port();
        let (hot, number) = port.only_ready_ring()?;
        let (ring, link) = (port.home.ring(number), self.links.get_mut(number)?);
        let arrived = ring.peek(link.next)?.ok()?;
        let number = arrived.entry.queue_pair;
        let pair = self.queues.pair(number)?;
        require!(
            link.peer.is_some(),
            pair.hears(link.port),
            pair.partial.is_none()
        );
        self.intake = Intake {
            epoch: if port.hot.is_one() { self.epoch } else { 0 },
            hot: hot.into(),
            ring: ring.into(),
            link: link.into(),
            record: port.home.tables.queue(number).into(),
            number,
            queue: pair.receive_queue,
            pair: pair.into(),
        };
        // SAFETY: the intake was just found.
        Some(unsafe { self.take(queue, &arrived) }?.0)
    }

    /// Also says whether a batch has ended.
    ///
    /// # Safety
    /// The intake must be up to date, and `arrived` its next entry and for its pair.
    #[inline(always)]
    unsafe fn take(
        &mut self,
        queue: QueueId,
        arrived: &Arrived<'_>,
    ) -> Option<(Option<Message>, bool)> {
        let (intake, entry, length) = (&mut self.intake, arrived.entry, arrived.length);
        // SAFETY: the caller's promise.
        unsafe {
            let filled = match entry.kind {
                Kind::Send => {
                    require!(intake.queue == queue);
                    Some(intake.fill(arrived, self.regions.era)?)
                }
                Kind::Write => {
                    let (zone, to) = (intake.pair.as_ref().zone, entry.extent);
                    let need = Grant::of(zone, Access::REMOTE_WRITE, to, length as u32);
                    require!(self.regions.allows(Key(entry.key), &need));
                    intake.pair.as_mut().count_store(intake.record.as_ref());
                    // The range was just checked, and the ring has checked the payload.
                    last_word::copy_last(arrived.payload, to as *mut u8, length);
                    None
                }
                _ => return None,
            };
            self.port.hot.note_kind(entry.kind);
            let ends_batch = intake.advance(1, filled.is_some().into());
            let message = filled.map(|(id, length)| Message {
                id,
                length,
                queue_pair: intake.number,
            });
            Some((message, ends_batch))
        }
    }

    /// Takes all but the last of the next batch, which shares the book-keeping among them.
    ///
    /// # Safety
    /// The intake must be up to date.
    #[cold]
    #[inline(never)]
    unsafe fn take_batch(&mut self, stash: &Stash) {
        // Nobody is told of what a stash holds.
        if self.completions.is_heeded(self.intake.queue) {
            return;
        }
        // A copy, which no store through its pointers can change.
        let (mut intake, era) = (Intake { ..self.intake }, self.regions.era);
        // SAFETY: the caller's promise.
        unsafe {
            let count = stash.fill(
                intake.number,
                #[inline(always)]
                |skipped| intake.fill(&intake.peek(skipped, Kind::Send)?, era),
            );
            intake.advance(count, count);
        }
    }
}
