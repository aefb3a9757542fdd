//! The copies that an initiator makes itself: those of reads, and of long writes and sends.

use std::sync::atomic::Ordering::Acquire;
use std::sync::atomic::fence;

use super::halves::SHARE_FROM;
use super::layout::Gate;
use super::regions::{ALL_WRITABLE, Hazard, WRITING};
use super::segments::with_pieces;
use super::transfer::{Step, Transfer, Wait};
use fabric::{Access, RemoteAddress, Status};
use sys::cache::LINE;
use sys::last_word;
use sys::remote_memory::CopyError;

/// The most that is copied under the engine's lock at a time.
pub const CHUNK: usize = 4 << 20;

impl Transfer<'_> {
    /// Runs `copy` while the peer can neither free the region nor finish closing the queue pair.
    #[inline]
    fn guarded(
        &mut self,
        at: RemoteAddress,
        access: Access,
        copy: impl FnOnce(&mut Self) -> Step,
    ) -> Step {
        self.consumed(self.far.data_until)?;
        let mut need = self.need(at.address, self.work.length, access);
        need.access.set(ALL_WRITABLE, access.intersects(WRITING));
        let hazard: *const Hazard = &*self.peer.outbound.ring().hazard;
        // SAFETY: the ring stays mapped while the peer is borrowed.
        unsafe { &*hazard }.around(at.key, self.far.number, || {
            let allowed = self.peer.tables.allows(at.key, &need);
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
            end -= last_word::length_of(at.address, end);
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
}

fn status_of(copied: Result<(), CopyError>) -> Status {
    match copied {
        Ok(()) => Status::Success,
        Err(CopyError::Gone) => Status::Transport,
        Err(CopyError::RemoteFault) => Status::RemoteAccess,
        Err(CopyError::LocalFault) => Status::LocalProtection,
    }
}
