//! The copies that go straight between two processes' memory: reads, and long writes and sends.
//!
//! The initiator makes them through the kernel. With a target that polls, a long one is *split*, so
//! that each of the two cores copies a half.

use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::fence;

use fabric::{Access, Key, RemoteAddress, Status};
use sys::cache::LINE;
use sys::last_word;
use sys::remote_memory::{CopyError, Direction, piece};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::claim::{Claim, Outcome};
use super::hazard::Hazard;
use super::peer::Peer;
use super::ring::Kind;
use super::transfer::Transfer;
use crate::local::delivery::{Caller, Violation};
use crate::local::grant::{DomainId, Grant};
use crate::local::published::PublishedState;
use crate::local::segments::with_pieces;
use crate::local::state::Local;
use crate::request::{Stage, Step, Wait};

/// The most that is copied under the engine's lock at a time.
const CHUNK: usize = 4 << 20;
/// Below this, a second system call costs more than it saves.
pub const SPLIT_FROM: usize = 48 << 10;

/// The initiator's end of the target's half.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Half {
    address: u64,
    key: u64,
    /// The claim for a read, and else a finished one. The target's system call ends by copying the
    /// one over the other.
    flag: u64,
}

impl<const FIRST_TRY: bool> Transfer<'_, FIRST_TRY> {
    /// Runs `copy` while the peer can neither free the region nor finish closing the queue pair.
    fn guarded(
        &mut self,
        at: RemoteAddress,
        access: Access,
        copy: impl FnOnce(&mut Self) -> Step,
    ) -> Step {
        self.consumed(self.remote.data_until)?;
        let need = self.need(at.address, access).of_whole_region();
        let hazard: *const Hazard = &*self.peer.outbound.ring().hazard;
        // SAFETY: the ring stays mapped while the peer is borrowed.
        unsafe { &*hazard }.around(at.key, self.remote.number, || {
            let allowed = self.peer.tables.allows(at.key, &need);
            // After the key: a peer that closes and then frees has broken no rule.
            if !self.remote_is(PublishedState::Open) {
                return Err(Wait::Time);
            }
            if !allowed {
                return Ok(Status::RemoteAccess);
            }
            let step = copy(self);
            // A peer that has closed meanwhile may have reused what was read.
            fence(Acquire);
            match step {
                Ok(_) if access == Access::REMOTE_READ && !self.remote_is(PublishedState::Open) => {
                    Err(Wait::Time)
                }
                step => step,
            }
        })
    }

    /// Copies the next chunk, but not the last word of a write. `access` is the right that it takes, and
    /// so tells the direction.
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

    fn copy_chunk(&mut self, at: RemoteAddress, access: Access, left: usize) -> Step {
        let (chunk, last) = (left.min(CHUNK), left <= CHUNK);
        self.guarded(at, access, |transfer| {
            let end = transfer.work.done as usize + chunk;
            if chunk >= SPLIT_FROM {
                if access == Access::REMOTE_READ && last && transfer.read_own_buffer(at) {
                    return Ok(Status::Success);
                }
                if let Some(step) = transfer.split(at, access, chunk) {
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
        let need = self.need(from.address, Access::REMOTE_READ);
        let is_plain = self.remote.port == *self.port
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

    fn copy_next(&mut self, at: RemoteAddress, access: Access, length: usize) -> Status {
        let done = self.work.done as usize;
        let (memory, remote) = (&self.peer.memory, at.address.wrapping_add(done as u64));
        // SAFETY: the segments have been checked.
        let copied = with_pieces(self.segments, done, length, |local| unsafe {
            match access {
                Access::REMOTE_READ => memory.read(local, remote),
                _ => memory.write(local, remote),
            }
        });
        self.work.done += length as u32;
        status_of(copied)
    }

    /// Lets the target claim the second half of the next `length` bytes, and copies the first. `None` if the rest
    /// is ours to copy.
    fn split(&mut self, at: RemoteAddress, access: Access, length: usize) -> Option<Step> {
        let (first, second) = (length / 2, length - length / 2);
        let middle = (self.work.done as usize + first) as u64;
        let [segment] = self.segments else {
            return None;
        };
        if !self.peer.memory.copies_by_process()
            || !self.peer.is_worth_waiting_for()
            || !self.peer.outbound.has_room(size_of::<Half>())
        {
            return None;
        }
        let position = self.peer.outbound.produced();
        let (kind, flag) = match access {
            Access::REMOTE_READ => (
                Kind::SplitRead,
                address_of(self.peer.outbound.claim(position)?),
            ),
            Access::REMOTE_WRITE => (Kind::SplitWrite, address_of(Claim::finished())),
            _ => (Kind::SplitSend, address_of(Claim::finished())),
        };
        let half = Half {
            address: segment.address + middle,
            key: segment.key.0.into(),
            flag,
        };
        let address = at.address.wrapping_add(middle);
        let entry = self
            .remote
            .aimed(kind, RemoteAddress { address, ..at }, second as u32);
        self.peer.outbound.push_bytes(&entry, half.as_bytes());
        self.peer.announce_quietly();

        let our_half = self.copy_next(at, access, first);
        self.withdraw(position);
        if self.outcome(position) == Outcome::Void {
            self.peer.note_miss();
            return (our_half != Status::Success).then_some(Ok(our_half));
        }
        self.peer.note_answer();
        self.work.done += second as u32;
        self.work.stage = Stage::Split {
            at,
            position,
            our_half,
        };
        Some(Err(Wait::Half))
    }

    /// A target that fails in its half publishes its close first, which the next step finds.
    pub(super) fn await_half(
        &mut self,
        at: RemoteAddress,
        position: u64,
        our_half: Status,
    ) -> Step {
        if self.outcome(position) != Outcome::Done {
            return Err(Wait::Half);
        }
        self.work.stage = Stage::Copying(at);
        match our_half {
            Status::Success if self.work.length - self.work.done > last_word::LONGEST as u32 => {
                Err(Wait::Turn)
            }
            Status::Success => Err(Wait::Nothing),
            failure => Ok(failure),
        }
    }

    fn withdraw(&mut self, position: u64) {
        if let Some(claim) = self.peer.outbound.claim(position) {
            claim.void();
        }
    }

    /// Only a claim that was taken can be left waiting until its slot is reused.
    fn outcome(&self, position: u64) -> Outcome {
        (self.peer.outbound.claim(position)).map_or(Outcome::Done, |claim| claim.outcome())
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

fn address_of<T>(place: &T) -> u64 {
    std::ptr::from_ref(place) as u64
}

/// The target's side of a split copy. What it declines, the initiator copies, and so finds any error.
#[inline(never)]
pub fn take_half(
    (kind, at, length): (Kind, RemoteAddress, u32),
    (half, claim): (Half, &Claim),
    (from, number, peer): (u32, u32, &mut Peer),
    local: &mut Local,
    caller: Caller,
) -> Result<(), Violation> {
    if length as usize > CHUNK {
        return Err(Violation("a malformed split copy"));
    }
    let (ours, theirs, direction, flag) = match kind {
        Kind::SplitRead => (
            Access::REMOTE_READ,
            Access::LOCAL_WRITE,
            Direction::Write,
            address_of(Claim::finished()),
        ),
        Kind::SplitWrite => (
            Access::REMOTE_WRITE,
            Access::empty(),
            Direction::Read,
            address_of(claim),
        ),
        _ => (
            Access::LOCAL_WRITE,
            Access::empty(),
            Direction::Read,
            address_of(claim),
        ),
    };
    let receiver = local.receivers.hearing(from, number).filter(|receiver| {
        let need = Grant::of(receiver.domain(), ours, at.address, length);
        local.regions.allows(at.key, &need)
            && caller == Caller::Consumer
            && peer.memory.copies_by_process()
    });
    let Some(initiator) = receiver.map(|receiver| receiver.source.queue_pair) else {
        claim.void();
        return Ok(());
    };
    let key = Key(half.key as u32);
    peer.tables.cover_queue(initiator);
    let copied = peer.outbound.ring().hazard.around(key, initiator, || {
        let record = peer.tables.queue(initiator);
        let need = Grant::of(
            DomainId(record.domain.load(Relaxed)),
            theirs,
            half.address,
            length,
        );
        if !record.is(PublishedState::Open, initiator) || !peer.tables.allows(key, &need) {
            claim.void();
            return None;
        }
        let pieces = [
            piece(at.address, length as usize),
            piece(flag, size_of::<u32>()),
        ];
        // SAFETY: our range was checked above, and the claim is shared memory.
        let copy =
            || unsafe { (peer.memory).copy_and_flag(direction, pieces, [half.address, half.flag]) };
        claim.take().then(copy)
    });
    if let Some(Err(_)) = copied {
        local.refuse_and_report(number, PublishedState::Refused);
        claim.finish();
    }
    Ok(())
}
