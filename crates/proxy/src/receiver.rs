//! The proxy-in half: it checks descriptors as they arrive, and answers them in order.

use std::collections::VecDeque;

use super::descriptor::Descriptor;
use super::entry::Entry;
use super::ring::{Immediate, Post, ProtocolViolation, Ring, RingKind};
use super::transfer::WireKind;
use fabric::Status;

/// A descriptor that has not been retired, with what its owner keeps about it.
pub struct Arrived<T> {
    pub descriptor: Descriptor,
    pub state: T,
    slot: u16,
    status: Status,
}

#[derive(Default)]
pub struct Receiver<T> {
    descriptors: Ring,
    /// An active host describes its ring only in the RTU, which its first descriptors may overtake.
    entries: Option<Ring>,
    head: u16,
    entry_head: u16,
    entry_tail: u16,
    /// Oldest first. The first `settled` have their outcome, and wait only for room for an entry.
    queue: VecDeque<Arrived<T>>,
    settled: usize,
    failed: bool,
    /// The next slot has been answered in advance, so no more is taken.
    ended: bool,
    takes_reads: bool,
}

impl<T: Default> Receiver<T> {
    /// `descriptors` is our own ring.
    pub fn new(descriptors: Ring) -> Self {
        Self {
            descriptors,
            ..Self::default()
        }
    }

    /// Learns the peer's ring of entries.
    pub fn answer_into(&mut self, entries: Ring) -> Result<(), ProtocolViolation> {
        self.entries = Some(entries.checked(RingKind::Entries)?);
        Ok(())
    }

    /// Until this call, a read or an atomic is a violation.
    pub fn take_reads(&mut self) {
        self.takes_reads = true;
    }

    pub fn can_answer(&self) -> bool {
        self.entries.is_some()
    }

    /// Takes a copy of what arrived in `slot` of our ring.
    pub fn accept(
        &mut self,
        slot: u16,
        bytes: [u8; Descriptor::SIZE],
    ) -> Result<(), ProtocolViolation> {
        if self.ended {
            return Ok(());
        }
        self.descriptors.advance(&mut self.head, slot)?;
        if self.queue.len() == usize::from(self.descriptors.mask()) {
            return Err(ProtocolViolation::Overrun);
        }
        let descriptor = Descriptor::decode(bytes)?;
        if descriptor.kind.has_result() && !self.takes_reads {
            let wire = WireKind::<zerocopy::BigEndian>::new(descriptor.kind, 0);
            return Err(ProtocolViolation::Opcode(wire.opcode.get()));
        }
        self.take_credit(descriptor.entries_consumed)?;
        self.push(slot, descriptor);
        Ok(())
    }

    fn push(&mut self, slot: u16, descriptor: Descriptor) {
        self.queue.push_back(Arrived {
            descriptor,
            state: T::default(),
            slot,
            status: Status::Flushed,
        });
    }

    fn take_credit(&mut self, consumed: u32) -> Result<(), ProtocolViolation> {
        let ring = self.entries.unwrap_or_default();
        let from_tail = |slot| ring.distance(self.entry_tail, slot);
        if consumed >= ring.slots() || from_tail(consumed as u16) > from_tail(self.entry_head) {
            return Err(ProtocolViolation::Credit(consumed));
        }
        self.entry_tail = consumed as u16;
        Ok(())
    }

    /// The descriptor that is `index` places behind the next one to deliver. After a failure there
    /// is none: the rest are flushed.
    pub fn pending(&mut self, index: usize) -> Option<&mut Arrived<T>> {
        let arrived = self.queue.get_mut(self.settled + index);
        arrived.filter(|_| !self.failed)
    }

    /// Records the outcome of the first pending descriptor.
    pub fn settle(&mut self, status: Status) {
        self.queue[self.settled].status = status;
        self.settled += 1;
        self.failed |= status != Status::Success;
    }

    /// Fails the first pending descriptor because its target has died. With none, a peer of ours
    /// gets that answer for the slot that it would use next.
    pub fn report_death(&mut self, peer_is_ours: bool) {
        if peer_is_ours
            && !self.failed
            && self.settled == self.queue.len()
            && let Ok(blank) = Descriptor::decode([0; Descriptor::SIZE])
        {
            self.ended = true;
            self.push(self.descriptors.after(self.head), blank);
        }
        if self.pending(0).is_some() {
            self.settle(Status::Transport);
        }
    }

    /// Hands each entry that is due to `post`, while the peer's ring has room. One that `post`
    /// refuses stays due. None is ever merged or skipped: the sender frees space by them.
    pub fn answer<E>(&mut self, mut post: impl FnMut(Post<'_>) -> Result<(), E>) -> Result<(), E> {
        while let Some(oldest) = self.queue.front()
            && (self.settled > 0 || self.failed)
        {
            let is_failure = self.settled > 0 && oldest.status != Status::Success;
            if is_failure || oldest.descriptor.wants_entry() {
                let Some(ring) = self.entries else { break };
                let slot = ring.after(self.entry_head);
                if slot == self.entry_tail {
                    break;
                }
                let kind = RingKind::Entries;
                post(Post {
                    bytes: &Entry::answering(oldest.slot, &oldest.descriptor, oldest.status)
                        .encode(),
                    target: ring.slot(slot),
                    immediate: Immediate { kind, slot },
                    outbox_slot: oldest.slot,
                    signalled: true,
                })?;
                self.entry_head = slot;
            }
            self.queue.pop_front();
            self.settled = self.settled.saturating_sub(1);
        }
        Ok(())
    }

    /// The states of all that is not retired, so that their owner can let go of what they hold.
    pub fn states(&mut self) -> impl Iterator<Item = &mut T> {
        self.queue.iter_mut().map(|arrived| &mut arrived.state)
    }
}
