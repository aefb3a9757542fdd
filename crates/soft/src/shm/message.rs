//! The steps of requests that take a receive.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use fabric::{Access, RemoteAddress, Status};

use sys::hint::unlikely;

use super::copy::SPLIT_FROM;
use super::remote::Remote;
use super::ring::{Entry, Kind};
use super::transfer::Transfer;
use crate::local::claims;
use crate::local::published::{PublishedState, QueueRecord};
use crate::local::receives::DIRECT_ABOVE;
use crate::request::{Stage, Step, Wait, Work};

/// A send goes through the ring in parts of this size, so that both sides copy at once. Shorter ones
/// cost more than that gains.
const PART: u32 = 8 << 10;
/// Toward a polling peer, two copies through the ring beat one by the kernel until that can be split.
const STREAM_UP_TO: u32 = SPLIT_FROM as u32 - 1;
/// A send that is posted in parts always takes the ring.
const IN_PARTS: Stage = Stage::Streaming { fits: false };

impl<const FIRST_TRY: bool> Transfer<'_, FIRST_TRY> {
    #[inline(always)]
    pub(super) fn send(&mut self) -> Step {
        let Work {
            length,
            before,
            after,
            stage,
            ..
        } = *self.work;
        if matches!(stage, Stage::Fresh) && !unlikely(length > PART) && before == 0 && after == 0 {
            self.credit(length as usize)?;
            if !unlikely(length > self.credit_source().smallest.load(Relaxed)) {
                return self.send_part(length, true);
            }
        }
        self.after_first_try(|it| it.send_next_part())
    }

    /// There must be credit and room. `fits` says that the whole is known to fit its receive.
    #[inline(always)]
    fn send_part(&mut self, part: u32, fits: bool) -> Step {
        let Work {
            length,
            done,
            before,
            after,
            ..
        } = *self.work;
        let entry = |remote: &Remote, note| match before + done {
            0 => (remote.message(Kind::Send, length + after)).with_note(note),
            _ => remote.message(Kind::More, 0),
        };
        let end = self.push(entry, done as usize, part as usize);
        self.remote.data_until = end;
        self.peer.announce();
        self.work.done += part;
        if self.work.done < length || after > 0 {
            return Err(Wait::Nothing);
        }
        self.remote.count_message(end);
        self.finish_message(fits)
    }

    fn send_next_part(&mut self) -> Step {
        if let Stage::Fresh = self.work.stage {
            self.work.stage = self.plan_long_send()?;
        }
        let Stage::Streaming { fits } = self.work.stage else {
            return self.send_directly();
        };
        let part = PART.min(self.work.length - self.work.done);
        if part == 0 && self.work.after > 0 {
            return self.finish_part();
        }
        self.room(part as usize)?;
        self.send_part(part, fits)
    }

    /// Takes the credit, and chooses how the send moves.
    fn plan_long_send(&mut self) -> Result<Stage, Wait> {
        if self.work.before > 0 {
            return Ok(IN_PARTS);
        }
        self.credit(self.work.length.min(PART) as usize)?;
        if self.work.after > 0 {
            return Ok(IN_PARTS);
        }
        let smallest = self.credit_source().smallest.load(Relaxed);
        let length = self.work.length;
        let streaming = |capacity| Stage::Streaming {
            fits: length <= capacity,
        };
        let limit = match self.peer.doorbell().is_polled() {
            true => STREAM_UP_TO,
            false => DIRECT_ABOVE,
        };
        if length <= smallest.min(limit) {
            return Ok(streaming(smallest));
        }
        let Some((capacity, first)) = self.record().receive_for(self.remote.sent) else {
            if length > limit && self.remote.shared_queue == 0 {
                // It is published when the receiver gets nearer to it.
                self.consumed(self.remote.messages_until)?;
            }
            return Ok(streaming(smallest));
        };
        let (address, key) = (first.address, first.key);
        let need = self.need(address, Access::LOCAL_WRITE).of_whole_region();
        Ok(
            match length > limit && length <= first.length && self.peer.tables.allows(key, &need) {
                true => Stage::Copying(RemoteAddress { address, key }),
                false => streaming(capacity),
            },
        )
    }

    fn send_directly(&mut self) -> Step {
        if let Stage::Copying(to) = self.work.stage {
            match self.copy(to, Access::LOCAL_WRITE)? {
                Status::Success => self.work.stage = Stage::Copied,
                Status::RemoteAccess => return Ok(Status::RemoteResponder),
                failure => return Ok(failure),
            }
        }
        self.take_receive(Kind::Placed, 0)?;
        self.finish_message(true)
    }

    pub(super) fn take_receive(&mut self, kind: Kind, immediate: u32) -> Result<(), Wait> {
        self.credit(0)?;
        let entry = self
            .remote
            .message(kind, self.work.before + self.work.length);
        let end = self.push(|_, _| Entry { immediate, ..entry }, 0, 0);
        self.peer.announce();
        self.remote.count_message(end);
        Ok(())
    }

    /// A receiver publishes its close and then drains the ring. So if it is still open after the
    /// announcement's fence, the message will be delivered.
    #[inline(always)]
    fn finish_message(&mut self, fits: bool) -> Step {
        if fits && self.remote_is(PublishedState::Open) {
            return Ok(Status::Success);
        }
        sys::hint::rarely();
        self.await_confirmation()
    }

    /// The first part waits until the receiver has seen the length, so that a refusal finds a
    /// request to fail.
    fn finish_part(&mut self) -> Step {
        if self.work.before == 0 {
            self.consumed(self.remote.data_until)?;
            if !self.remote_is(PublishedState::Open) {
                return self.await_flush();
            }
        }
        Ok(Status::Success)
    }

    #[inline(always)]
    fn credit_source(&self) -> &QueueRecord {
        match self.remote.shared_queue {
            0 => self.record(),
            shared_queue => {
                sys::hint::rarely();
                self.peer.tables.queue(shared_queue)
            }
        }
    }

    /// Makes sure of a receive, and of room for an entry with a payload of that length.
    #[inline(always)]
    fn credit(&mut self, length: usize) -> Result<(), Wait> {
        let (remote, tables) = (&mut *self.remote, &self.peer.tables);
        if unlikely(!self.peer.outbound.fits(length)) {
            return self.after_first_try(|it| it.ask_for_credit(length));
        }
        if unlikely(remote.credit <= remote.sent) {
            if remote.shared_queue == 0 {
                remote.take_note(self.number, &mut self.peer.heard);
            } else {
                let shared = (tables.queue(remote.shared_queue), &mut remote.shared_credit);
                let record = (tables.queue(remote.number), remote.number);
                remote.credit =
                    remote.sent + u64::from(claims::declare_and_claim(record, shared, remote.sent));
            }
            if remote.credit <= remote.sent {
                return self.after_first_try(|it| it.ask_for_credit(length));
            }
        }
        Ok(())
    }

    fn ask_for_credit(&mut self, length: usize) -> Result<(), Wait> {
        let (remote, tables) = (&mut *self.remote, &self.peer.tables);
        let record = tables.queue(remote.number);
        if remote.credit <= remote.sent && remote.shared_queue == 0 {
            // Before the room, since a wait for that would wake the peer's thread in vain.
            remote.credit = record.counts.posted.load(Acquire);
            if remote.credit <= remote.sent {
                record.counts.awaits_credit.raise();
                remote.credit = record.counts.posted.load(Acquire);
            }
            if remote.credit <= remote.sent {
                return Err(Wait::Credit);
            }
        }
        if !self.peer.outbound.has_room(length) {
            return Err(Wait::Peer);
        }
        if remote.credit <= remote.sent {
            let shared = (tables.queue(remote.shared_queue), &mut remote.shared_credit);
            if !claims::declare_and_claim((record, remote.number), shared, remote.sent) {
                return Err(self.ask_for_turn());
            }
            remote.credit = remote.sent + 1;
        }
        Ok(())
    }

    /// Call when no shared receive could be claimed, and the ring has room.
    fn ask_for_turn(&mut self) -> Wait {
        if claims::want_turns(self.record(), (*self.messages_waiting).max(1)) {
            self.push(|remote, _| remote.message(Kind::TurnWanted, 0), 0, 0);
            self.peer.announce();
            // The next post of a receive finds the entry, but one may have come just before it.
            let shared = self.credit_source();
            shared.counts.awaits_credit.raise();
            if shared.claimed.load(Acquire) < shared.counts.posted.load(Acquire) {
                self.peer.wake_thread();
            }
        }
        Wait::Credit
    }
}
