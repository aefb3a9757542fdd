//! The last step of a direct write. Where the kernel cannot store its [`tail`] whole and once, it
//! is entrusted to the target: to a call that polls, or else to the device's thread.

use std::sync::atomic::Ordering::{Acquire, Release};

use super::engine::Engine;
use super::layout::TAKES_TAILS;
use super::offer::Outcome;
use super::one_sided::status_of;
use super::progress::Drainer;
use super::regions::{Grant, ZoneId};
use super::ring::{Arrived, Breach, Entry, Kind};
use super::segments::{gather, with_pieces};
use super::transfer::{Stage, Step, Transfer, Wait};
use crate::fabric::{Access, Key, RemoteAddress, Status, tail};

impl Transfer<'_> {
    /// All before the tail is in place.
    #[inline]
    pub fn store_tail(&mut self, to: RemoteAddress) -> Step {
        let length = self.work.length as usize;
        if length == 0 {
            return Ok(Status::Success);
        }
        self.guarded(to, Access::REMOTE_WRITE, |transfer| {
            let mut bytes = [0; tail::ENDING];
            let offset = length.saturating_sub(tail::ENDING);
            let bytes = &mut bytes[..length - offset];
            // SAFETY: `step` has checked the segments, and the slice is as long as their rest.
            unsafe { gather(transfer.segments, offset, bytes.len(), bytes.as_mut_ptr()) };
            let address = to.address.wrapping_add(offset as u64);
            match transfer.peer.memory.write_tail(bytes, address, length) {
                Some(copied) => Ok(status_of(copied)),
                None => transfer.entrust(to),
            }
        })
    }

    /// The offset and length of what is not yet copied.
    fn rest(&self) -> (usize, usize) {
        let done = self.work.done as usize;
        (done, self.work.length as usize - done)
    }

    #[inline(never)]
    fn entrust(&mut self, to: RemoteAddress) -> Step {
        if !self.peer.tables.header().has(TAKES_TAILS) || self.peer.seems_stopped() {
            return Ok(self.force_tail(to));
        }
        let (offset, length) = self.rest();
        if self.peer.outbound.has_room(length) {
            self.far.tails = self.far.tails.wrapping_add(1);
            self.work.stage = Stage::Entrusted(self.peer.outbound.produced());
            let address = to.address.wrapping_add(offset as u64);
            let at = RemoteAddress { address, ..to };
            let entry = Entry::offer(Kind::Tail, self.far, at, self.far.tails);
            self.push(&entry, offset, length);
            self.peer.announce_quietly();
        }
        Err(Wait::Tail)
    }

    /// A target that is stopped clears no flag, and for one that has declined this finds the error.
    fn force_tail(&self, to: RemoteAddress) -> Status {
        let (offset, length) = self.rest();
        let address = to.address.wrapping_add(offset as u64);
        let write = |local: &[libc::iovec]| self.peer.memory.write(local, address);
        status_of(with_pieces(self.segments, offset, length, write))
    }

    #[inline(never)]
    pub fn await_tail(&mut self, to: RemoteAddress, position: u64) -> Step {
        if !self.peer.outbound.has_consumed(position + 1) {
            if self.peer.seems_stopped() {
                self.withdraw(position);
            }
            if matches!(self.outcome(position), Outcome::Open | Outcome::Taken) {
                return Err(Wait::Tail);
            }
        }
        if self.tail_has_landed() {
            return Ok(Status::Success);
        }
        self.guarded(to, Access::REMOTE_WRITE, |transfer| {
            Ok(transfer.force_tail(to))
        })
    }

    /// The slot cannot tell, since it may have been reused while the request waited.
    pub fn tail_has_landed(&self) -> bool {
        let record = self.peer.tables.queue(self.far.number);
        record.credit.last_tail.load(Acquire) == self.far.tails
    }
}

impl Engine {
    /// The target's side.
    #[inline(never)]
    pub fn take_tail(
        &mut self,
        zone: ZoneId,
        arrived: &Arrived<'_>,
        drainer: Drainer,
    ) -> Result<(), Breach> {
        let (entry, length) = (&arrived.entry, arrived.length);
        if length == 0 || tail::length_of(entry.extent, length) != length {
            return Err(Breach("a tail outside one word"));
        }
        let need = Grant::of(zone, Access::REMOTE_WRITE, entry.extent, length as u32);
        if !self.regions.allows(Key(entry.key), &need)
            || (drainer == Drainer::Thread && !tail::is_writable(entry.extent))
        {
            arrived.offer.void();
        }
        if arrived.offer.take() {
            // Before the tail, which the consumer may answer by closing or exiting.
            let record = self.port.home.tables.queue(entry.queue_pair);
            record.credit.last_tail.store(entry.immediate, Release);
            // SAFETY: the range was just checked, and the ring has checked the payload.
            unsafe { tail::copy_last(arrived.payload, entry.extent as *mut u8, length) };
            arrived.offer.finish();
        }
        Ok(())
    }
}
