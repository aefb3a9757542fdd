//! The steps of writes and atomics, whose stores the target's process makes. A short write, the last
//! word of a long one and every atomic go through the ring.

use std::sync::atomic::Ordering::Acquire;

use fabric::{Access, Atomic, RemoteAddress, Status};
use sys::hint::unlikely;
use sys::last_word;
use zerocopy::IntoBytes;

use super::ring::{Kind, LONGEST_PAYLOAD};
use super::transfer::Transfer;
use crate::local::grant::ALL_WRITABLE;
use crate::local::published::PublishedState;
use crate::local::segments::scatter;
use crate::request::{Sent, Stage, Step, Wait};

impl<const FIRST_TRY: bool> Transfer<'_, FIRST_TRY> {
    #[inline(always)]
    pub(super) fn write(&mut self, to: RemoteAddress, immediate: Option<u32>) -> Step {
        let length = self.work.length;
        if matches!(self.work.stage, Stage::Fresh) && length > 0 {
            let need = self.need(to.address, Access::REMOTE_WRITE);
            let is_allowed = self.peer.tables.region(to.key).allows(to.key, &need);
            if unlikely(!is_allowed) {
                // The key's record may not be mapped yet.
                let refusal = |it: &mut Self| {
                    (!it.remote_allows(to, Access::REMOTE_WRITE)).then(|| it.refuse_key())
                };
                if let Some(step) = self.after_first_try(|it| Ok(refusal(it)))? {
                    return step;
                }
            }
            if length as usize > LONGEST_PAYLOAD
                && self.after_first_try(|it| Ok(it.remote_allows(to, ALL_WRITABLE)))?
            {
                self.work.stage = Stage::Copying(to);
            }
        }
        if let Stage::Copying(_) = self.work.stage {
            match self.after_first_try(|it| it.copy(to, Access::REMOTE_WRITE))? {
                Status::Success => self.work.stage = Stage::Copied,
                failure => return Ok(failure),
            }
        }
        if self.work.done < length {
            let (done, mut part) = (self.work.done as usize, (length - self.work.done) as usize);
            let address = to.address + done as u64;
            if part > LONGEST_PAYLOAD {
                // It ends on a word, so that the last one is never cut.
                part = LONGEST_PAYLOAD - address as usize % last_word::LONGEST;
            }
            self.room(part)?;
            self.push(
                |remote, _| remote.aimed(Kind::Write, RemoteAddress { address, ..to }, 0),
                done,
                part,
            );
            self.count_store();
            (self.work.stage, self.work.done) = (Stage::Copied, (done + part) as u32);
            if self.work.done < length {
                return Err(Wait::Nothing);
            }
        }
        match immediate {
            Some(value) => self.after_first_try(|it| it.take_receive(Kind::Written, value))?,
            None if length == 0 => return Ok(Status::Success),
            None => {}
        }
        self.await_confirmation()
    }

    pub(super) fn atomic(&mut self, at: RemoteAddress, atomic: Atomic) -> Step {
        if self.work.length != 8 {
            return Ok(Status::LocalLength);
        }
        if !at.address.is_multiple_of(8) {
            return Ok(Status::RemoteResponder);
        }
        if !self.remote_allows(at, Access::REMOTE_ATOMIC) {
            return self.refuse_key();
        }
        let (kind, operands) = atomic.encode(Kind::FetchAndAdd, Kind::CompareAndSwap);
        self.room(size_of_val(&operands))?;
        (self.peer.outbound).push_bytes(&self.remote.aimed(kind, at, 0), operands.as_bytes());
        self.count_store();
        self.work.stage = Stage::Fetching(self.remote.progress_at(self.remote.data_until));
        Err(Wait::Peer)
    }

    pub(super) fn take_fetched(&mut self, sent: Sent) -> Step {
        self.consumed(sent.end)?;
        // Before the verdict, which shows that the record was still this queue pair's.
        let old = self.record().counts.fetched.load(Acquire);
        let status = self.confirm(sent)?;
        if status == Status::Success {
            // SAFETY: the segments have been checked.
            unsafe { scatter(self.segments, 0, 8, (&raw const old).cast()) };
        }
        Ok(status)
    }

    #[inline(always)]
    fn remote_allows(&mut self, at: RemoteAddress, access: Access) -> bool {
        let need = self.need(at.address, access);
        self.peer.tables.allows(at.key, &need)
    }

    /// A peer that closes and then frees has broken no rule.
    fn refuse_key(&mut self) -> Step {
        match self.remote_is(PublishedState::Open) {
            true => Ok(Status::RemoteAccess),
            false => self.await_flush(),
        }
    }

    #[inline(always)]
    fn count_store(&mut self) {
        self.remote.stores = self.remote.stores.wrapping_add(1);
        self.remote.data_until = self.peer.outbound.produced();
        self.peer.announce_quietly();
    }
}
