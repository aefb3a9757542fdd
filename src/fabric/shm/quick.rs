//! The commonest requests, with every table looked at once: a short send or write of one segment
//! when nothing waits, and its arrival at a consumer who polls for it.
//!
//! Each function changes nothing unless all is plain. The general path takes the rest, and names
//! what is wrong.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::completions::{Completions, QueueId};
use super::engine::Engine;
use super::layout::Gate;
use super::message::SHORTEST_PART;
use super::pace;
use super::pair::{Pair, State};
use super::regions::Grant;
use super::ring::{Arrived, Entry, Kind};
use super::segments::copy_tail_last;
use super::transfer::{Action, Stage, Work};
use crate::fabric::cache::copy_short;
use crate::fabric::{
    Access, Arrival, Completion, Key, Operation, Request, SendFlags, Service, Status,
};

pub enum Posted {
    Complete,
    /// It is the pair's one waiting request.
    Waiting,
}

impl Pair {
    #[inline(always)]
    fn complete_quickly(&self, completions: &mut Completions, request: &Request<'_>) -> Posted {
        if request.flags.contains(SendFlags::SIGNALLED) {
            let completion = Completion::plain(request.id, Status::Success, self.number);
            completions.push(self.send_queue, completion);
        }
        Posted::Complete
    }
}

impl Engine {
    #[inline(always)]
    pub fn post_quickly(&mut self, number: u32, request: &Request<'_>) -> Option<Posted> {
        let (&[segment], length) = (request.segments, request.length) else {
            return None;
        };
        let pair = self.queues.pair(number)?;
        let (far_zone, far) = (pair.far.zone?, &mut pair.far);
        let peer = self.links.peer(far.link)?;
        let is_open = |peer: &super::link::Peer, far: u32| {
            peer.tables.queue(far).identity.gate_is(Gate::Open, far)
        };
        let is_plain = length <= SHORTEST_PART
            && length == segment.length
            && pair.state == State::Ready
            && pair.sends.len() == 0
            && self
                .regions
                .allows_local(pair.zone, &segment, Access::empty())
            && is_open(peer, far.number);
        if !is_plain {
            return None;
        }

        let (action, stage) = match request.operation {
            Operation::Send => {
                let record = peer.tables.queue(far.number);
                if far.shared_queue != 0 {
                    return None;
                }
                if far.credit <= far.sent || !peer.outbound.fits(length as usize) {
                    pace::let_consumer_catch_up(&mut peer.outbound);
                    far.credit = record.credit.posted.load(Acquire);
                    if far.credit <= far.sent || !peer.outbound.fits(length as usize) {
                        return None;
                    }
                }
                if length > record.identity.smallest.load(Relaxed) {
                    return None;
                }
                let entry = Entry::message(Kind::Send, far, length).with_note(peer.note);
                // SAFETY: the segment was just checked.
                unsafe { peer.outbound.push(&entry, &[segment], 0, length as usize) };
                peer.announce();
                let produced = peer.outbound.produced();
                (far.sent, far.data_until, far.messages_until) = (far.sent + 1, produced, produced);
                // As in `finish_message`.
                if is_open(peer, far.number) {
                    return Some(pair.complete_quickly(&mut self.completions, request));
                }
                (Action::Send, Stage::Unconfirmed)
            }
            Operation::Write(to) => {
                let need = Grant::of(far_zone, Access::REMOTE_WRITE, to.address, length);
                if length == 0
                    || !peer.is_eager()
                    || !peer.outbound.fits(length as usize)
                    || !peer.tables.region(to.key).allows(to.key, &need)
                {
                    return None;
                }
                let position = peer.outbound.produced();
                let entry = Entry::offer(Kind::Write, far, to, 0);
                // SAFETY: as above.
                unsafe { peer.outbound.push(&entry, &[segment], 0, length as usize) };
                peer.announce_quietly();
                if peer
                    .tact
                    .is_done_at_first_look(peer.outbound.offer(position))
                {
                    peer.outbound.note_consumed(position + 1);
                    peer.offer_taken();
                    return Some(pair.complete_quickly(&mut self.completions, request));
                }
                (Action::Write(to, None), Stage::Offered(position))
            }
            _ => return None,
        };
        let work = Work::new(request.id, action, length, request.flags);
        pair.sends.push(Work { stage, ..work }, &[segment]);
        Some(Posted::Waiting)
    }

    /// Acts on the next entry, if just one ring has any. A receive that it completes on `queue`,
    /// which must be empty, is the result.
    #[inline(always)]
    pub fn take_quickly(&mut self, queue: QueueId) -> Option<Option<Completion>> {
        let port = self.port();
        let (hot, number) = port.only_ready_ring()?;
        let (ring, link) = (port.home.ring(number), self.links.get_mut(number)?);
        let arrived = ring.peek(link.next)?.ok()?;
        let Arrived { entry, length, .. } = arrived;
        let pair = self.queues.pair(entry.queue_pair)?;
        if pair.state != State::Ready
            || pair.service != Service::Reliable
            || pair.far.port != link.port
            || pair.partial.is_some()
        {
            return None;
        }

        let completion = match entry.kind {
            Kind::Send if pair.receive_queue == queue && entry.extent as u32 as usize == length => {
                let (receive, &[segment]) = pair.receives.next()? else {
                    return None;
                };
                if length > segment.length as usize || !receive.is_valid_in(&self.regions) {
                    return None;
                }
                // SAFETY: the receive is valid and long enough, and the ring has checked the payload.
                unsafe { copy_short(arrived.payload, segment.address as *mut u8, length) };
                let record = port.home.tables.queue(entry.queue_pair);
                pair.receives.take(record);
                pair.delivered += 1;
                record.credit.delivered.store(pair.delivered, Release);
                self.queues.take_note(link.port, entry.note());
                Some(Completion {
                    id: receive.id,
                    status: Status::Success,
                    arrival: Arrival::Message,
                    length: length as u32,
                    immediate: 0,
                    queue_pair: entry.queue_pair,
                })
            }
            Kind::Write => {
                let need = Grant::of(pair.zone, Access::REMOTE_WRITE, entry.extent, length as u32);
                if !self.regions.allows(Key(entry.key), &need) || !arrived.offer.take() {
                    return None;
                }
                // SAFETY: the range was just checked, and the ring has checked the payload.
                unsafe { copy_tail_last(arrived.payload, entry.extent as *mut u8, length) };
                arrived.offer.finish();
                None
            }
            _ => return None,
        };
        link.busy = true;
        link.advance(ring, link.next + 1);
        hot.look_at(ring.stamp(link.next));
        // The initiator of a write waits for each, so only sends make a stream.
        if let Some(peer) = link.peer.as_mut().filter(|_| completion.is_some()) {
            peer.inflow.count(ring, link.next);
        }
        Some(completion)
    }
}
