//! Writes and atomics, whose stores the target's process makes.
//!
//! A consumer may spin on the end of a write and clear it at once, so that end must be stored once.
//! No copy by the kernel promises that: depending on the processor, each may store some bytes again
//! after an interrupt. So a short write, the last word of a long one and every atomic go through the
//! ring, to a call that polls or else to the [delivery thread](super::delivery_thread).

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use zerocopy::IntoBytes;

use super::engine::Engine;
use super::layout::Gate;
use super::progress::Drainer;
use super::regions::{ALL_WRITABLE, Grant};
use super::ring::{Arrived, Breach, Entry, Kind, LONGEST_PAYLOAD};
use super::segments::scatter;
use super::transfer::{Sent, Stage, Step, Transfer};
use fabric::{Access, Event, Key, RemoteAddress, Status};
use sys::last_word;

type Operands = [u64; 2];

/// The initiator's side.
impl Transfer<'_> {
    pub fn write(&mut self, to: RemoteAddress, immediate: Option<u32>) -> Step {
        let length = self.work.length;
        if matches!(self.work.stage, Stage::Fresh) && length > 0 {
            if !self.far_allows(to, Access::REMOTE_WRITE) {
                return self.refuse_key();
            }
            let is_long = length as usize > LONGEST_PAYLOAD;
            self.work.stage = match is_long && self.far_allows(to, ALL_WRITABLE) {
                true => Stage::Copying(to),
                false => Stage::Copied,
            };
        }
        if let Stage::Copying(_) = self.work.stage {
            match self.copy(to, Access::REMOTE_WRITE)? {
                Status::Success => self.work.stage = Stage::Copied,
                failure => return Ok(failure),
            }
        }
        while self.work.done < length {
            let (done, mut part) = (self.work.done as usize, (length - self.work.done) as usize);
            let address = to.address + done as u64;
            if part > LONGEST_PAYLOAD {
                // It ends on a word, so that the last one is never cut.
                part = LONGEST_PAYLOAD - address as usize % last_word::LONGEST;
            }
            self.room(part)?;
            let entry = Entry::aimed(Kind::Write, self.far, RemoteAddress { address, ..to }, 0);
            self.push(&entry, done, part);
            self.count_store();
            self.work.done += part as u32;
        }
        match immediate {
            Some(value) => self.take_receive(Kind::Written, value)?,
            None if length == 0 => return Ok(Status::Success),
            None => {}
        }
        self.await_confirmation()
    }

    #[inline(never)]
    pub fn atomic(&mut self, kind: Kind, at: RemoteAddress, operands: Operands) -> Step {
        if self.work.length != 8 {
            return Ok(Status::LocalLength);
        }
        if !at.address.is_multiple_of(8) {
            return Ok(Status::RemoteResponder);
        }
        if !self.far_allows(at, Access::REMOTE_ATOMIC) {
            return self.refuse_key();
        }
        self.room(size_of::<Operands>())?;
        let entry = Entry::aimed(kind, self.far, at, 0);
        self.peer.outbound.push_bytes(&entry, operands.as_bytes());
        self.count_store();
        let sent = self.far.progress_at(self.far.data_until);
        self.work.stage = Stage::Fetching(sent);
        self.take_fetched(sent)
    }

    pub fn take_fetched(&mut self, sent: Sent) -> Step {
        self.consumed(sent.end)?;
        // Before the verdict, which shows that the record was still this pair's.
        let old = (self.peer.tables.queue(self.far.number).credit.fetched).load(Acquire);
        let status = self.confirm(sent)?;
        if status == Status::Success {
            // SAFETY: `step` has checked that the segments are writable.
            unsafe { scatter(self.segments, 0, 8, (&raw const old).cast()) };
        }
        Ok(status)
    }

    fn far_allows(&mut self, at: RemoteAddress, access: Access) -> bool {
        let need = self.need(at.address, self.work.length, access);
        self.peer.tables.allows(at.key, &need)
    }

    /// A peer that closes and then frees has broken no rule.
    #[cold]
    fn refuse_key(&mut self) -> Step {
        match self.gate_is(Gate::Open) {
            true => Ok(Status::RemoteAccess),
            false => self.await_flush(),
        }
    }

    fn count_store(&mut self) {
        self.far.stores = self.far.stores.wrapping_add(1);
        self.far.data_until = self.peer.outbound.produced();
        self.peer.announce_quietly();
    }
}

/// The target's side.
impl Engine {
    pub fn take_write(&mut self, arrived: &Arrived<'_>, drainer: Drainer) {
        let Arrived { entry, length, .. } = *arrived;
        if self.admit(&entry, length, Access::REMOTE_WRITE, drainer) {
            self.count_store(entry.queue_pair);
            // SAFETY: the range was just checked, and the ring has checked the payload.
            unsafe { last_word::copy_last(arrived.payload, entry.extent as *mut u8, length) };
        }
    }

    #[inline(never)]
    pub fn take_atomic(&mut self, arrived: &Arrived<'_>, drainer: Drainer) -> Result<(), Breach> {
        let entry = arrived.entry;
        if arrived.length != size_of::<Operands>() || !entry.extent.is_multiple_of(8) {
            return Err(Breach("a malformed atomic"));
        }
        if self.admit(&entry, 8, Access::REMOTE_ATOMIC, drainer) {
            // SAFETY: the word was just checked, and the ring has checked the payload.
            let (word, [first, second]) = unsafe {
                let word = AtomicU64::from_ptr(entry.extent as *mut u64);
                (word, arrived.payload.cast::<Operands>().read_volatile())
            };
            let (Ok(old) | Err(old)) = match entry.kind {
                Kind::FetchAndAdd => Ok(word.fetch_add(first, SeqCst)),
                _ => word.compare_exchange(first, second, SeqCst, SeqCst),
            };
            let record = self.port.home.tables.queue(entry.queue_pair);
            record.credit.fetched.store(old, Relaxed);
            self.count_store(entry.queue_pair);
        }
        Ok(())
    }

    /// Whether the entry may store that many bytes. If not, its connection ends.
    fn admit(&mut self, entry: &Entry, length: usize, access: Access, drainer: Drainer) -> bool {
        let pair = (self.queues.pair(entry.queue_pair)).expect("`deliver` found it");
        let (key, token) = (Key(entry.key), pair.token);
        let need = Grant::of(pair.zone, access, entry.extent, length as u32);
        let is_allowed = self.regions.allows(key, &need)
            && (drainer == Drainer::Consumer
                || self.regions.is_ours(key)
                || last_word::is_all_writable(entry.extent, length));
        if !is_allowed {
            self.refuse(entry.queue_pair, Gate::Denied);
            self.raise(Event::QueuePairFailed(token));
        }
        is_allowed
    }

    fn count_store(&mut self, number: u32) {
        let pair = self.queues.pair(number).expect("`deliver` found it");
        pair.count_store(self.port.home.tables.queue(number));
    }
}
