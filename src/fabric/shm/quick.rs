//! The commonest requests, with every table looked at once: a send, a write or a receive of one
//! segment when nothing waits, and an arrival at a consumer who polls for it.
//!
//! Each function changes nothing unless all is plain. The general path takes the rest, and names
//! what is wrong. With `SHORT`, the payload fits its slot, and the code makes no call.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::completions::QueueId;
use super::engine::Engine;
use super::layout::Gate;
use super::link::Peer;
use super::message::SHORTEST_PART;
use super::pace;
use super::pair::{Pair, State};
use super::regions::Grant;
use super::ring::{Arrived, Entry, INLINE_BYTES, Kind};
use super::transfer::Stage;
use crate::fabric::cache::copy_short;
use crate::fabric::{Access, Completion, Key, RemoteAddress, Segment, Service, Status, tail};

/// How far a request got.
pub enum Posted {
    Complete,
    /// It is in the ring, and has to wait at this stage.
    Begun(Stage),
    Untouched,
}

impl Engine {
    /// A pair's way to its peer, if a request from that segment could enter the ring at once.
    #[inline(always)]
    fn way_out<const SHORT: bool>(
        &mut self,
        number: u32,
        segment: &Segment,
    ) -> Option<(&mut Pair, &mut Peer)> {
        let pair = self.queues.pair(number)?;
        let peer = self.links.peer(pair.far.link)?;
        let longest = [SHORTEST_PART as usize, INLINE_BYTES][usize::from(SHORT)];
        let is_plain = segment.length as usize <= longest
            && pair.state == State::Ready
            && pair.sends.len() == 0
            && pair.far.zone.is_some()
            && (self.regions).holds(pair.zone, segment, Access::empty());
        is_plain.then_some((pair, peer))
    }

    #[inline(always)]
    pub fn send_quickly<const SHORT: bool>(&mut self, number: u32, segment: Segment) -> Posted {
        let Some((Pair { far, .. }, peer)) = self.way_out::<SHORT>(number, &segment) else {
            return Posted::Untouched;
        };
        let length = segment.length as usize;
        far.take_note(number, &mut peer.heard);
        if far.credit <= far.sent || !peer.outbound.fits(length) {
            if SHORT || far.shared_queue != 0 {
                return Posted::Untouched;
            }
            pace::let_consumer_catch_up(&mut peer.outbound);
            far.credit = peer.tables.queue(far.number).credit.posted.load(Acquire);
            if far.credit <= far.sent || !peer.outbound.has_room(length) {
                return Posted::Untouched;
            }
        }
        let identity = &peer.tables.queue(far.number).identity;
        if !identity.gate_is(Gate::Open, far.number)
            || far.shared_queue != 0
            || segment.length > identity.smallest.load(Relaxed)
        {
            return Posted::Untouched;
        }
        let entry = Entry::message(Kind::Send, far, segment.length).with_note(peer.note);
        // SAFETY: the segment was just checked.
        unsafe { peer.outbound.push(&entry, &[segment], 0, length) };
        far.data_until = peer.outbound.produced();
        far.count_message(peer.outbound.produced());
        peer.announce();
        peer.outbound.prepare_for_more(length);
        // As in `finish_message`.
        match identity.gate_is(Gate::Open, far.number) {
            true => Posted::Complete,
            false => Posted::Begun(Stage::Unconfirmed),
        }
    }

    #[inline(always)]
    pub fn write_quickly<const SHORT: bool>(
        &mut self,
        number: u32,
        segment: Segment,
        to: RemoteAddress,
    ) -> Posted {
        let Some((Pair { far, .. }, peer)) = self.way_out::<SHORT>(number, &segment) else {
            return Posted::Untouched;
        };
        let length = segment.length as usize;
        let need = |zone| Grant::of(zone, Access::REMOTE_WRITE, to.address, segment.length);
        let is_allowed = |zone| peer.tables.region(to.key).allows(to.key, &need(zone));
        if length == 0
            || !peer.is_eager()
            || !peer.outbound.fits(length)
            || !(peer.tables.queue(far.number).identity).gate_is(Gate::Open, far.number)
            || !far.zone.is_some_and(is_allowed)
        {
            return Posted::Untouched;
        }
        let position = peer.outbound.produced();
        let entry = Entry::offer(Kind::Write, far, to, 0);
        // SAFETY: as above.
        unsafe { peer.outbound.push(&entry, &[segment], 0, length) };
        peer.announce_quietly();
        peer.outbound.prepare_for_more(length);
        if !(peer.tact).is_done_at_first_look(peer.outbound.offer(position)) {
            return Posted::Begun(Stage::Offered(position));
        }
        peer.offer_done(position);
        Posted::Complete
    }

    /// `Some(true)` if a sender may be waiting for it.
    #[inline(always)]
    pub fn receive_quickly(&mut self, number: u32, id: u64, segment: Segment) -> Option<bool> {
        let pair = self.queues.pair(number)?;
        let peer = self.links.peer(pair.far.link)?;
        if pair.state != State::Ready {
            return None;
        }
        let record = self.port.home.tables.queue(number);
        (pair.receives).post_unfenced(record, &self.regions, id, segment)?;
        peer.note = pair.note();
        Some(record.credit.starved.is_raised())
    }

    /// Acts on the next entry, if just one ring has any. A receive that it completes on `queue`,
    /// which must be empty, is the result. With `only`, the entry must be short and of that kind.
    #[inline(always)]
    pub fn take_quickly(
        &mut self,
        queue: QueueId,
        only: Option<Kind>,
    ) -> Option<Option<Completion>> {
        let port = self.port();
        let (hot, number) = port.only_ready_ring()?;
        let (ring, link) = (port.home.ring(number), self.links.get_mut(number)?);
        let (next, peer) = (link.next, link.peer.as_mut()?);
        let arrived = match only {
            Some(kind) => ring.peek_short(next, kind)?,
            None => ring.peek(next)?.ok()?,
        };
        let Arrived { entry, length, .. } = arrived;
        let pair = self.queues.pair(entry.queue_pair)?;
        if !pair.takes_a_new_entry_from(link.port) {
            return None;
        }

        let completion = match entry.kind {
            Kind::Send if pair.receive_queue == queue && entry.extent as u32 as usize == length => {
                let record = port.home.tables.queue(entry.queue_pair);
                let (id, to) = (pair.receives).take_plain(record, &self.regions, length)?;
                // SAFETY: the receive is valid and long enough, and the ring has checked the payload.
                unsafe { copy_short(arrived.payload, to as *mut u8, length) };
                pair.count_delivery(record);
                peer.heard = entry.note();
                Some(Completion {
                    length: length as u32,
                    ..Completion::plain(id, Status::Success, entry.queue_pair)
                })
            }
            Kind::Write => {
                let need = Grant::of(pair.zone, Access::REMOTE_WRITE, entry.extent, length as u32);
                if !self.regions.allows(Key(entry.key), &need) || !arrived.offer.take() {
                    return None;
                }
                // SAFETY: the range was just checked, and the ring has checked the payload.
                unsafe { tail::copy_last(arrived.payload, entry.extent as *mut u8, length) };
                arrived.offer.finish();
                None
            }
            _ => return None,
        };
        hot.look_at(ring.stamp(next + 1));
        if only.is_none() {
            port.hot.note_kind(entry.kind);
        }
        // The initiator of a write waits for each, so only sends make a stream.
        let ends_batch = peer.count_arrivals(completion.is_some());
        (link.busy, link.next) = (true, next + 1);
        ring.release(next + 1);
        // With no fence this may miss a producer, but that wakes our thread, which will not.
        if ends_batch || ring.awaited.is_raised() {
            link.catch_up(ring, ends_batch);
        }
        Some(completion)
    }
}

impl Pair {
    #[inline(always)]
    fn takes_a_new_entry_from(&self, port: u32) -> bool {
        self.state == State::Ready
            && self.far.port == port
            && self.service == Service::Reliable
            && self.partial.is_none()
    }
}
