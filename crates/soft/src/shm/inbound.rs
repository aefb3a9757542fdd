//! Finding the inbound rings that have entries, and delivering those into `local`.

use fabric::{Arrival, Atomic};
use sys::hint::{rarely, unlikely};

use super::active::ActiveRing;
use super::carrier::Shm;
use super::copy;
use super::link::Link;
use super::port::Port;
use super::ring::{Arrived, BATCH, Kind, Ring, SLOTS};
use crate::local::completions::Polled;
use crate::local::delivery::{Caller, Violation};
use crate::local::news::Due;
use crate::local::state::Local;

impl Shm {
    /// Delivers the next entries of an active ring, up to the end of their batch. Then another ring has
    /// its turn.
    #[inline(always)]
    pub fn deliver_batch(
        &mut self,
        active: &ActiveRing,
        local: &mut Local,
        mut polled: Polled<'_>,
    ) {
        let (port, number) = (&*self.port, active.link());
        let (Some(link), ring) = (self.links.get_mut(number), port.segment.ring(number)) else {
            return rarely();
        };
        // In a dialogue, a look at the next slot would only delay the answer. And a watcher must hear of
        // each completion that the consumer does not take at once.
        let is_dialogue = (link.peer.as_ref()).is_some_and(|it| it.outbound.streak() > 0);
        if is_dialogue || local.completions.any_watched() {
            let kind = link.deliver::<false>(ring, port, local, Caller::Consumer, &mut polled);
            if let (true, Some(_), Some(peer)) = (is_dialogue, kind, &link.peer) {
                peer.outbound.prepare_answer();
            }
        } else {
            link.deliver_stream(ring, port, local, polled);
        }
        active.look_at(ring.stamp(link.next));
        // With no fence a poll may miss a producer, but that calls our thread, which will not.
        if unlikely(link.next.is_multiple_of(BATCH)) || unlikely(ring.awaited.is_raised()) {
            link.end_batch(ring, port);
        }
    }

    /// Delivers all that has arrived.
    pub fn poll(&mut self, local: &mut Local, caller: Caller) {
        let mut nth = 0;
        while let Some(ring) = self.port.active.in_use().get(nth) {
            if caller == Caller::Library || ring.has_entry() {
                self.drain_link(ring.link(), local, caller);
            }
            nth += 1;
        }
        if !self.port.doorbell().is_silent() {
            self.answer_doorbell(local, caller);
        }
    }

    /// Leaves the active rings to the consumer's polls, unless a producer is waiting.
    pub fn poll_beside_consumer(&mut self, local: &mut Local) {
        let port = self.port.clone();
        for link in port.active.in_use().iter().map(|ring| ring.link()) {
            if port.segment.ring(link).awaited.is_raised() {
                self.drain_link(link, local, Caller::Library);
            }
        }
        self.answer_doorbell(local, Caller::Library);
    }

    #[inline(never)]
    fn answer_doorbell(&mut self, local: &mut Local, caller: Caller) {
        let (must_retry, rung) = self.port.doorbell().answer();
        rung.for_each(|link| self.drain_link(link, local, caller));
        if must_retry {
            local.news.due |= Due::RETRY;
        }
    }

    pub fn drain_port(&mut self, port: u32, local: &mut Local) {
        for nth in 0..2 {
            (self.links.to_port(port, nth))
                .inspect(|&link| self.drain_link(link, local, Caller::Library));
        }
    }

    /// Delivers at least all that was published before the call.
    pub(super) fn drain_link(&mut self, number: usize, local: &mut Local, caller: Caller) {
        let (port, ring) = (&*self.port, self.port.segment.ring(number));
        let Some(link) = self.links.get_mut(number) else {
            return;
        };
        let first = link.next;
        while link.next - first < SLOTS as u64
            && link
                .deliver::<true>(ring, port, local, caller, &mut None)
                .is_some()
        {}
        let Some(peer) = link.peer.as_ref().filter(|_| !link.cut) else {
            return port.active.remove(number);
        };
        peer.tell_of_room(ring);
        if let Some(active) = port.active.find(number) {
            active.look_at(ring.stamp(link.next));
        } else if link.busy
            && caller == Caller::Consumer
            && let Some(active) = port.active.add(number)
        {
            active.look_at(ring.stamp(link.next));
            ring.active.set();
            local.news.due |= Due::TICK;
        }
    }

    /// Stops looking at the rings that have been idle since the last call. Returns whether any ring
    /// has not.
    pub fn deactivate_idle_rings(&mut self, local: &mut Local) -> bool {
        let port = self.port.clone();
        for number in port.active.in_use().iter().rev().map(|ring| ring.link()) {
            if self.links.get_mut(number).is_none_or(|link| !link.busy) {
                port.active.remove(number);
                port.segment.ring(number).active.clear();
                self.drain_link(number, local, Caller::Library);
            }
        }
        self.links.take_busy()
    }
}

impl Link {
    #[inline(never)]
    fn deliver_stream(
        &mut self,
        ring: &Ring,
        port: &Port,
        local: &mut Local,
        mut polled: Polled<'_>,
    ) {
        // What any other kind completes is in the queue, where later completions must not overtake it.
        // So is a failed receive, but its queue pair has no later ones.
        while let Some(Kind::Send | Kind::Write) =
            self.deliver::<true>(ring, port, local, Caller::Consumer, &mut polled)
            && !self.next.is_multiple_of(BATCH)
        {}
    }

    /// Delivers the next entry, if there is one, and returns its kind. In a stream, that includes
    /// the sends of its batch that follow a send to the same queue pair.
    #[inline(always)]
    fn deliver<const IS_STREAM: bool>(
        &mut self,
        ring: &Ring,
        port: &Port,
        local: &mut Local,
        caller: Caller,
        polled: &mut Polled<'_>,
    ) -> Option<Kind> {
        // A peer may send before we have read its greeting, after which the ring is drained.
        let (Some(peer), false) = (&mut self.peer, self.cut) else {
            rarely();
            return None;
        };
        let mut position = self.next;
        let Some(slot) = ring.peek(position) else {
            rarely();
            return None;
        };
        peer.note_arrival();
        let delivered = if let Some(shape) = slot.is(Kind::Send) {
            let first = match ring.read(slot, shape) {
                Ok(arrived) => arrived,
                Err(violation) => return self.cut_for(violation, local),
            };
            let number = first.entry.queue_pair;
            self.busy = true;
            let next = || {
                if !IS_STREAM || (position + 1).is_multiple_of(BATCH) {
                    return None;
                }
                let slot = ring.peek(position + 1)?;
                let arrived = ring.read(slot, slot.is(Kind::Send)?).ok()?;
                (arrived.entry.queue_pair == number).then(|| {
                    position += 1;
                    ring.release(position);
                    arrived.send()
                })
            };
            let received = local.receive((self.port, number), (first.send(), next), caller, polled);
            peer.heard = ring.slot(position).note();
            received.map(|()| Kind::Send)
        } else if let Some(shape) = slot.is(Kind::Write)
            && let Ok(Arrived { entry, payload, .. }) = ring.read(slot, shape)
        {
            self.busy = true;
            local.write(self.port, entry.queue_pair, entry.place(), payload, caller);
            Ok(Kind::Write)
        } else {
            rarely();
            self.deliver_other(ring, port, local, caller)
        };
        let kind = match delivered {
            Ok(kind) => kind,
            Err(violation) => return self.cut_for(violation, local),
        };
        self.next = position + 1;
        ring.release(position + 1);
        Some(kind)
    }

    /// The thread does the rest, since this is the data path.
    #[inline(always)]
    fn cut_for<T>(&mut self, violation: Violation, local: &mut Local) -> Option<T> {
        rarely();
        (self.cut, self.violation) = (true, Some(violation));
        local.news.has_violation = true;
        local.news.due |= Due::WAKE_THREAD;
        None
    }

    #[inline(never)]
    fn deliver_other(
        &mut self,
        ring: &Ring,
        port: &Port,
        local: &mut Local,
        caller: Caller,
    ) -> Result<Kind, Violation> {
        let slot = ring.slot(self.next);
        let Arrived {
            entry,
            payload,
            claim,
        } = ring.read(slot, slot.shape())?;
        let (from, number, peer) = (
            self.port,
            entry.queue_pair,
            self.peer.as_mut().expect("it has greeted"),
        );
        let at = entry.place();
        let is_management = entry.kind == Kind::Datagram && number == port.identity.number;
        self.busy |= !is_management;
        match entry.kind {
            Kind::Send | Kind::Write => {
                return Err(Violation("an entry that changed as it was read"));
            }
            Kind::More => local.receive_more(from, number, payload, caller)?,
            Kind::Placed | Kind::Written => {
                let message = match entry.kind {
                    Kind::Placed => entry.message(Arrival::Message, 0),
                    _ => entry.message(Arrival::WriteWithImmediate, entry.immediate),
                };
                local.receive((from, number), (message, || None), caller, &mut None)?
            }
            Kind::FetchAndAdd | Kind::CompareAndSwap => {
                let operands = payload.read().ok_or(Violation("a malformed atomic"))?;
                let atomic = Atomic::new(entry.kind == Kind::CompareAndSwap, operands);
                local.apply(from, number, (at, atomic), caller)?;
            }
            Kind::SplitWrite | Kind::SplitSend | Kind::SplitRead => {
                let half = payload.read().ok_or(Violation("a malformed split copy"))?;
                copy::take_half(
                    (entry.kind, at, entry.immediate),
                    (half, claim),
                    (from, number, peer),
                    local,
                    caller,
                )?;
            }
            Kind::Datagram => local.receive_datagram(
                (!is_management).then_some(number),
                (entry.key, None),
                payload,
                caller,
            ),
            Kind::TurnWanted => local.put_in_line(from, number),
        }
        Ok(entry.kind)
    }

    #[inline(never)]
    fn end_batch(&mut self, ring: &Ring, port: &Port) {
        if self.next.is_multiple_of(BATCH) {
            port.active.rotate();
        }
        if let Some(peer) = &self.peer
            && ring.awaited.is_raised()
        {
            peer.tell_of_room(ring);
        }
    }
}
