//! A long copy on two cores: the initiator does one half, and offers the other to a polling target.

use std::sync::atomic::Ordering::Relaxed;

use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::engine::Engine;
use super::layout::Gate;
use super::offer::{Offer, Outcome};
use super::one_sided::CHUNK;
use super::progress::Drainer;
use super::regions::{Grant, ZoneId};
use super::ring::{Arrived, Breach, Entry, Kind};
use super::transfer::{Stage, Step, Transfer, Wait};
use fabric::{Access, Event, Key, RemoteAddress, Status};
use sys::last_word;
use sys::remote_memory::{Direction, piece};

/// Below this, a second system call costs more than it saves.
pub const SHARE_FROM: usize = 48 << 10;

/// The initiator's end of the target's half.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Half {
    address: u64,
    key: u64,
    /// The offer for a read, and else a finished one. The target's system call ends by copying the
    /// one over the other.
    flag: u64,
}

impl Transfer<'_> {
    /// Offers the second half of the next `length` bytes, and copies the first. `None` if the rest
    /// is ours to copy.
    pub fn share(&mut self, at: RemoteAddress, access: Access, length: usize) -> Option<Step> {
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
                Kind::HalfRead,
                address_of(self.peer.outbound.offer(position)?),
            ),
            Access::REMOTE_WRITE => (Kind::HalfWrite, address_of(Offer::finished())),
            _ => (Kind::HalfSend, address_of(Offer::finished())),
        };
        let half = Half {
            address: segment.address + middle,
            key: segment.key.0.into(),
            flag,
        };
        let address = at.address.wrapping_add(middle);
        let entry = Entry::aimed(
            kind,
            self.far,
            RemoteAddress { address, ..at },
            second as u32,
        );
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
        self.work.stage = Stage::Halved {
            at,
            position,
            our_half,
        };
        Some(Err(Wait::Half))
    }

    /// A target that fails in its half closes its gate first, which the next step finds.
    #[inline(never)]
    pub fn await_half(&mut self, at: RemoteAddress, position: u64, our_half: Status) -> Step {
        if self.outcome(position) != Outcome::Done {
            return Err(Wait::Half);
        }
        self.work.stage = Stage::Copying(at);
        match our_half {
            Status::Success if self.work.length - self.work.done > last_word::LONGEST as u32 => {
                Err(Wait::Turn)
            }
            Status::Success => self.step(),
            failure => Ok(failure),
        }
    }

    fn withdraw(&mut self, position: u64) {
        if let Some(offer) = self.peer.outbound.offer(position) {
            offer.void();
        }
    }

    /// Only an offer that was taken can be left waiting until its slot is reused.
    fn outcome(&self, position: u64) -> Outcome {
        (self.peer.outbound.offer(position)).map_or(Outcome::Done, |offer| offer.outcome())
    }

    /// Whether the target may be using this request's buffer, which its completion would give back.
    pub fn is_halved(&self) -> bool {
        matches!(self.work.stage, Stage::Halved { .. })
    }
}

fn address_of<T>(place: &T) -> u64 {
    std::ptr::from_ref(place) as u64
}

impl Engine {
    /// The target's side. What it declines, the initiator copies, and so finds any error.
    #[inline(never)]
    pub fn copy_half(&mut self, arrived: &Arrived<'_>, drainer: Drainer) -> Result<(), Breach> {
        let (entry, offer, length) = (&arrived.entry, arrived.offer, arrived.entry.immediate);
        if arrived.length != size_of::<Half>() || length as usize > CHUNK {
            return Err(Breach("a malformed offer"));
        }
        // SAFETY: the ring has checked the payload, and any bits are valid.
        let half = unsafe { arrived.payload.cast::<Half>().read_volatile() };
        let pair = self
            .queues
            .pair(entry.queue_pair)
            .expect("`deliver` found it");
        let (token, initiator, key) = (pair.token, pair.far.number, Key(half.key as u32));
        let (ours, theirs, direction, flag) = match entry.kind {
            Kind::HalfRead => (
                Access::REMOTE_READ,
                Access::LOCAL_WRITE,
                Direction::Write,
                address_of(Offer::finished()),
            ),
            Kind::HalfWrite => (
                Access::REMOTE_WRITE,
                Access::empty(),
                Direction::Read,
                address_of(offer),
            ),
            _ => (
                Access::LOCAL_WRITE,
                Access::empty(),
                Direction::Read,
                address_of(offer),
            ),
        };
        let need = Grant::of(pair.zone, ours, entry.extent, length);
        let is_allowed = drainer == Drainer::Consumer && self.regions.allows(Key(entry.key), &need);
        let peer = self.links.peer(pair.far.link);
        let Some(peer) = peer.filter(|peer| is_allowed && peer.memory.copies_by_process()) else {
            offer.void();
            return Ok(());
        };

        peer.tables.cover_queue(initiator);
        let copied = peer.outbound.ring().hazard.around(key, initiator, || {
            let identity = &peer.tables.queue(initiator).identity;
            let need = Grant::of(
                ZoneId(identity.zone.load(Relaxed)),
                theirs,
                half.address,
                length,
            );
            if !identity.gate_is(Gate::Open, initiator) || !peer.tables.allows(key, &need) {
                offer.void();
                return None;
            }
            let local = [
                piece(entry.extent, length as usize),
                piece(flag, size_of::<u32>()),
            ];
            // SAFETY: our range was checked above, and the offer is shared memory.
            let copy = || unsafe {
                peer.memory
                    .copy_and_flag(direction, local, [half.address, half.flag])
            };
            offer.take().then(copy)
        });
        if let Some(Err(_)) = copied {
            self.refuse(entry.queue_pair, Gate::Refused);
            self.raise(Event::QueuePairFailed(token));
            offer.finish();
        }
        Ok(())
    }
}
