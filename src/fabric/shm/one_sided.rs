//! The steps of writes, reads and atomics, and of the copy that a long send shares with them.

use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::fence;

use super::halves::SHARE_FROM;
use super::layout::Gate;
use super::offer::Outcome;
use super::regions::Hazard;
use super::ring::{Entry, Kind, LONGEST_PAYLOAD};
use super::segments::{scatter, with_pieces};
use super::transfer::{Action, Stage, Step, Transfer, Wait};
use crate::fabric::cache::LINE;
use crate::fabric::remote_memory::{CopyError, piece};
use crate::fabric::{Access, RemoteAddress, Status, tail};

/// The most that is copied under the engine's lock at a time.
pub const CHUNK: usize = 4 << 20;

impl Transfer<'_> {
    pub fn write(&mut self, to: RemoteAddress, immediate: Option<u32>) -> Step {
        if let Stage::Fresh = self.work.stage {
            if self.can_offer(to, immediate) {
                return self.offer(to, immediate);
            }
            self.work.stage = Stage::Copying(to);
        }
        let status = match self.work.stage {
            Stage::Copying(_) => match self.copy(to, Access::REMOTE_WRITE)? {
                Status::Success => self.store_tail(to)?,
                failure => failure,
            },
            Stage::Entrusted(position) => self.await_tail(to, position)?,
            _ => Status::Success,
        };
        if status != Status::Success {
            return Ok(status);
        }
        self.work.stage = Stage::Copied;
        immediate.map_or(Ok(Status::Success), |value| {
            self.take_receive(Kind::Written, value)
        })
    }

    fn can_offer(&mut self, to: RemoteAddress, immediate: Option<u32>) -> bool {
        let length = self.work.length as usize;
        (1..=LONGEST_PAYLOAD).contains(&length)
            && self.peer.takes_offers()
            && self.peer.outbound.has_room(length)
            && self.peer.tables.region(to.key).allows(
                to.key,
                &self.need(to.address, self.work.length, Access::REMOTE_WRITE),
            )
            && (immediate.is_none() || self.has_credit())
    }

    fn offer(&mut self, to: RemoteAddress, immediate: Option<u32>) -> Step {
        let kind = immediate.map_or(Kind::Write, |_| Kind::WriteWithImmediate);
        let entry = Entry::offer(kind, self.far, to, immediate.unwrap_or(0));
        self.work.stage = Stage::Offered(self.peer.outbound.produced());
        self.push(&entry, 0, self.work.length as usize);
        self.peer.announce_quietly();
        Err(Wait::Offer)
    }

    /// Only an offer that was taken can be left waiting until its slot is reused.
    pub fn outcome(&self, position: u64) -> Outcome {
        self.peer
            .outbound
            .offer(position)
            .map_or(Outcome::Done, |offer| offer.outcome())
    }

    pub fn withdraw(&mut self, position: u64) {
        if let Some(offer) = self.peer.outbound.offer(position) {
            offer.void();
        }
    }

    #[inline(never)]
    pub fn await_offer(&mut self, position: u64) -> Step {
        let Action::Write(to, immediate) = self.work.action else {
            unreachable!("only writes are offered");
        };
        match self.outcome(position) {
            Outcome::Open | Outcome::Taken => Err(Wait::Offer),
            Outcome::Done => {
                self.peer.offer_done(position);
                self.far.sent += u64::from(immediate.is_some());
                Ok(Status::Success)
            }
            Outcome::Void => {
                self.peer.offer_missed();
                self.work.stage = Stage::Copying(to);
                self.step()
            }
        }
    }

    /// Runs `copy` while the peer can neither free the region nor finish closing the queue pair.
    #[inline]
    pub fn guarded(
        &mut self,
        at: RemoteAddress,
        access: Access,
        copy: impl FnOnce(&mut Self) -> Step,
    ) -> Step {
        self.consumed(self.far.data_until)?;
        let need = self.need(at.address, self.work.length, access);
        let hazard: *const Hazard = &*self.peer.outbound.ring().hazard;
        // SAFETY: the ring stays mapped while the peer is borrowed.
        unsafe { &*hazard }.around(at.key, self.far.number, || {
            let allowed = self.peer.tables.region(at.key).allows(at.key, &need);
            // After the key: a peer that closes and then frees has broken no rule.
            if !self.gate_is(Gate::Open) {
                return Err(Wait::Time);
            }
            if !allowed {
                return Ok(Status::RemoteAccess);
            }
            let step = copy(self);
            // A peer that has closed meanwhile may have reused what was read.
            fence(Acquire);
            match step {
                Ok(_) if access == Access::REMOTE_READ && !self.gate_is(Gate::Open) => {
                    Err(Wait::Time)
                }
                step => step,
            }
        })
    }

    /// Copies the next chunk, but not the tail of a write. `access` is the right that it takes, and
    /// so tells the direction.
    #[inline]
    pub fn copy(&mut self, at: RemoteAddress, access: Access) -> Step {
        let mut end = self.work.length as usize;
        if access == Access::REMOTE_WRITE {
            end -= tail::length_of(at.address, end);
        }
        match end - self.work.done as usize {
            0 => Ok(Status::Success),
            left => self.copy_chunk(at, access, left),
        }
    }

    #[inline(never)]
    fn copy_chunk(&mut self, at: RemoteAddress, access: Access, left: usize) -> Step {
        let (chunk, last) = (left.min(CHUNK), left <= CHUNK);
        self.guarded(at, access, |transfer| {
            let end = transfer.work.done as usize + chunk;
            if chunk >= SHARE_FROM {
                if access == Access::REMOTE_READ && last && transfer.read_own_buffer(at) {
                    return Ok(Status::Success);
                }
                if let Some(step) = transfer.share(at, access, chunk) {
                    return step;
                }
            }
            match transfer.copy_next(at, access, end - transfer.work.done as usize) {
                Status::Success if !last => Err(Wait::Turn),
                status => Ok(status),
            }
        })
    }

    /// Reads the rest without the kernel, if both ends are buffers of this port: `mpxyd` does that
    /// between two of its clients.
    fn read_own_buffer(&mut self, from: RemoteAddress) -> bool {
        let (&[into], done) = (self.segments, u64::from(self.work.done)) else {
            return false;
        };
        let need = self.need(from.address, into.length, Access::REMOTE_READ);
        let is_plain = self.far.port == self.port
            && { into.key } != from.key
            && [into.key, from.key]
                .iter()
                .all(|&key| self.regions.is_ours(key))
            && self.regions.allows(from.key, &need)
            && (into.address + done).is_multiple_of(LINE as u64);
        if is_plain {
            let (from, to) = (
                (from.address + done) as *const u8,
                (into.address + done) as *mut u8,
            );
            let length = into.length - self.work.done;
            // SAFETY: our own table has both ranges, in two buffers that stay mapped.
            unsafe { self.peer.outbound.stores.copy(from, to, length as usize) };
            self.work.done += length;
        }
        is_plain
    }

    pub fn copy_next(&mut self, at: RemoteAddress, access: Access, length: usize) -> Status {
        let done = self.work.done as usize;
        let (memory, remote) = (&self.peer.memory, at.address.wrapping_add(done as u64));
        // SAFETY: `step` has checked the segments, for a read also that they are writable.
        let copied = with_pieces(self.segments, done, length, |local| unsafe {
            match access {
                Access::REMOTE_READ => memory.read(local, remote),
                _ => memory.write(local, remote),
            }
        });
        self.work.done += length as u32;
        status_of(copied)
    }

    #[inline(never)]
    pub fn atomic(&mut self, at: RemoteAddress, change: impl FnOnce(u64) -> Option<u64>) -> Step {
        if self.work.length != 8 {
            return Ok(Status::LocalLength);
        }
        if !at.address.is_multiple_of(8) {
            return Ok(Status::RemoteResponder);
        }
        self.guarded(at, Access::REMOTE_ATOMIC, |transfer| {
            let (lock, memory) = (
                &transfer.peer.tables.header().atomic_lock,
                &transfer.peer.memory,
            );
            if !lock.try_lock(transfer.peer.our_link) {
                return Err(Wait::Lock);
            }
            let mut old = 0u64;
            // SAFETY: the piece is `old`.
            let mut result = unsafe { memory.read(&[piece(&raw mut old as u64, 8)], at.address) };
            if let (Ok(()), Some(new)) = (result, change(old)) {
                result = memory.write(&[piece(&raw const new as u64, 8)], at.address);
            }
            lock.unlock(transfer.peer.our_link);
            if result.is_ok() {
                // SAFETY: `step` has checked that the segments are writable.
                unsafe { scatter(transfer.segments, 0, 8, (&raw const old).cast()) };
            }
            Ok(status_of(result))
        })
    }
}

pub fn status_of(copied: Result<(), CopyError>) -> Status {
    match copied {
        Ok(()) => Status::Success,
        Err(CopyError::Gone) => Status::Transport,
        Err(CopyError::RemoteFault) => Status::RemoteAccess,
        Err(CopyError::LocalFault) => Status::LocalProtection,
    }
}
