//! The steps of requests that take a receive.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::halves::SHARE_FROM;
use super::layout::Gate;
use super::pace;
use super::receives::{self, PUSH_ABOVE};
use super::recount;
use super::regions::ALL_WRITABLE;
use super::ring::{Entry, Kind};
use super::transfer::{Stage, Step, Transfer, Wait};
use fabric::{Access, RemoteAddress, Status};

/// A send goes through the ring in parts of these sizes, so that both sides copy at once.
pub const SHORTEST_PART: u32 = 4 << 10;
const LONGEST_PART: u32 = 8 << 10;
/// Above this, one copy by the kernel beats two through the ring, even toward a polling peer.
const STREAM_UP_TO: u32 = 24 << 10;
/// But in a dialogue between near cores, the ring is faster until a copy can go in halves.
const ANSWER_UP_TO: u32 = SHARE_FROM as u32 - 1;
/// A send that is posted in parts always takes the ring.
const IN_PARTS: Stage = Stage::Streaming {
    fits: false,
    part: LONGEST_PART,
};

impl Transfer<'_> {
    #[inline]
    fn credit(&mut self) -> Result<(), Wait> {
        if self.has_credit() {
            return Ok(());
        }
        if self.far.shared_queue != 0 {
            return Err(self.ask_for_turn());
        }
        let record = self.peer.tables.queue(self.far.number);
        record.credit.starved.raise();
        if self.has_credit() {
            Ok(())
        } else {
            Err(Wait::Credit)
        }
    }

    fn credit_source(&self) -> u32 {
        if self.far.shared_queue == 0 {
            self.far.number
        } else {
            self.far.shared_queue
        }
    }

    #[inline]
    fn has_credit(&mut self) -> bool {
        self.far.take_note(self.number, &mut self.peer.heard);
        if self.far.credit <= self.far.sent {
            let credit = &self.peer.tables.queue(self.credit_source()).credit;
            self.far.credit = match self.far.shared_queue {
                0 => credit.posted.load(Acquire),
                _ => {
                    let pair = self.peer.tables.queue(self.far.number);
                    recount::declare_and_claim(pair, self.far.number, credit, self.far.sent)
                }
            };
        }
        self.far.credit > self.far.sent
    }

    /// The least that a receive holds. Ask once there is credit.
    #[inline]
    fn smallest(&self) -> u32 {
        let record = self.peer.tables.queue(self.credit_source());
        record.identity.smallest.load(Relaxed)
    }

    pub fn send(&mut self) -> Step {
        let length = self.work.length;
        if matches!(self.work.stage, Stage::Fresh) && self.work.before > 0 {
            self.work.stage = IN_PARTS;
        }
        if let Stage::Fresh = self.work.stage {
            if self.far.shared_queue == 0 {
                self.far.take_note(self.number, &mut self.peer.heard);
                if self.far.credit <= self.far.sent {
                    pace::let_consumer_catch_up(&mut self.peer.outbound);
                }
                // First, since a wait for room would wake the peer's thread in vain.
                self.credit()?;
            }
            self.room(length.min(LONGEST_PART) as usize)?;
            self.credit()?;
            self.work.stage = match self.work.after {
                0 => self.plan_send()?,
                _ => IN_PARTS,
            };
        }
        let Stage::Streaming { fits, part } = self.work.stage else {
            return self.send_directly();
        };
        if self.work.after > 0 && self.work.done == length {
            return self.finish_part();
        }
        loop {
            let part = part.min(length - self.work.done);
            self.room(part as usize)?;
            self.push_part(self.work.done, part);
            self.work.done += part;
            if self.work.done == length {
                return match self.work.after {
                    0 => {
                        self.far.count_message(self.peer.outbound.produced());
                        self.finish_message(fits)
                    }
                    _ => self.finish_part(),
                };
            }
        }
    }

    /// The first part waits until the receiver has seen the length, so that a refusal finds a
    /// request to fail.
    fn finish_part(&mut self) -> Step {
        if self.work.before == 0 {
            self.consumed(self.far.data_until)?;
            if !self.gate_is(Gate::Open) {
                return self.await_flush();
            }
        }
        Ok(Status::Success)
    }

    #[inline(always)]
    fn push_part(&mut self, offset: u32, length: u32) {
        let whole = self.work.length + self.work.after;
        let entry = match self.work.before + offset {
            0 => Entry::message(Kind::Send, self.far, whole).with_note(self.peer.note),
            _ => Entry::message(Kind::More, self.far, 0),
        };
        self.push(&entry, offset as usize, length as usize);
        self.peer.announce();
        self.far.data_until = self.peer.outbound.produced();
    }

    fn streaming(&self, capacity: u32) -> Stage {
        Stage::Streaming {
            fits: self.work.length <= capacity,
            part: (self.work.length.div_ceil(128) * 64).clamp(SHORTEST_PART, LONGEST_PART),
        }
    }

    fn plan_send(&mut self) -> Result<Stage, Wait> {
        let (length, smallest) = (self.work.length, self.smallest());
        let outbound = &self.peer.outbound;
        let limit = match self.peer.bell().is_polled() {
            true if outbound.streak == 0 && outbound.stores.use_cache() => ANSWER_UP_TO,
            true => STREAM_UP_TO,
            false => PUSH_ABOVE,
        };
        if length <= smallest.min(limit) {
            return Ok(self.streaming(smallest));
        }
        let record = self.peer.tables.queue(self.far.number);
        let Some((capacity, first)) = receives::published(record, self.far.sent) else {
            if length > limit && self.far.shared_queue == 0 {
                // It is published when the receiver gets nearer to it.
                self.consumed(self.far.messages_until)?;
            }
            return Ok(self.streaming(smallest));
        };
        let need = self.need(first.address, length, Access::LOCAL_WRITE | ALL_WRITABLE);
        let mut valid = || self.peer.tables.allows(first.key, &need);
        Ok(if length > limit && length <= first.length && valid() {
            Stage::Copying(RemoteAddress {
                address: first.address,
                key: first.key,
            })
        } else {
            self.streaming(capacity)
        })
    }

    fn send_directly(&mut self) -> Step {
        if let Stage::Copying(to) = self.work.stage {
            match self.copy(to, Access::LOCAL_WRITE)? {
                Status::Success => self.work.stage = Stage::Copied,
                Status::RemoteAccess => return Ok(Status::RemoteResponder),
                failure => return Ok(failure),
            }
        }
        self.take_receive(Kind::Pushed, 0)?;
        self.finish_message(true)
    }

    pub fn take_receive(&mut self, kind: Kind, immediate: u32) -> Result<(), Wait> {
        self.room(0)?;
        self.credit()?;
        let entry = Entry::message(kind, self.far, self.work.before + self.work.length);
        self.push(&Entry { immediate, ..entry }, 0, 0);
        self.peer.announce();
        self.far.count_message(self.peer.outbound.produced());
        Ok(())
    }

    /// A receiver closes its gate and then drains the ring. So if the gate is still open after the
    /// announcement's fence, the message will be delivered.
    #[inline]
    fn finish_message(&mut self, fits: bool) -> Step {
        if fits && self.gate_is(Gate::Open) {
            return Ok(Status::Success);
        }
        self.await_confirmation()
    }

    /// Call when the request's last entry has been sent.
    pub fn await_confirmation(&mut self) -> Step {
        let end = self.far.data_until.max(self.far.messages_until);
        let sent = self.far.progress_at(end);
        self.work.stage = Stage::Unconfirmed(sent);
        self.confirm(sent)
    }
}
