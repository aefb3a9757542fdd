//! Posting and polling, and what happens to a request that has to wait.

use std::sync::atomic::Ordering::Relaxed;

use fabric::{Access, AddressHandle, Event, PostError, Segment, Service, Status};
use sys::error::ErrorKind;
use sys::hint::{rarely, unlikely};

use super::network::Reached;
use super::sender::{Carrier, Sender};
use super::state::Engine;
use crate::local::delivery::{Caller, MTU};
use crate::local::news::Due;
use crate::local::queues::State;
use crate::request::{LONGEST_TRANSFER, Stage, Wait, Work};
use crate::shm::identity::is_port_number;
use crate::shm::patience::{Advice, Patience};
use crate::shm::remote::Remote;

/// So many writes with no signal may be on their way before a post looks whether they have landed.
const MOST_UNWATCHED: usize = 32;

type Posted<T = ()> = Result<T, PostError>;

/// What a post has done with a request that it has not completed.
#[derive(Clone, Copy)]
pub enum Tried {
    /// It is malformed, or must wait for others.
    Not,
    /// It has failed, or must complete after others.
    Ended(Status),
    Waits(Wait),
}

#[inline(always)]
fn check(sender: &Sender, length: u32, segments: &[Segment]) -> Posted {
    if unlikely(!sender.waiting.takes(segments)) {
        return Err(PostError::TooManySegments);
    }
    if unlikely(length > LONGEST_TRANSFER || Segment::total(segments) != length.into()) {
        return Err(PostError::TooLong);
    }
    Ok(())
}

impl Engine {
    /// Takes a request's first step. Unless that completes it, call `finish_post`.
    #[inline(always)]
    pub fn post(&mut self, number: u32, work: &mut Work, segments: &[Segment]) -> Option<Tried> {
        let sender = self.senders.known(number);
        if check(sender, work.length, segments).is_err()
            || unlikely(!sender.connection.is_ready)
            || unlikely(sender.waiting.len() != sender.issued)
            || unlikely(sender.waiting.is_full())
        {
            return Some(Tried::Not);
        }
        match (sender.connection).step::<true>((&self.local, &mut self.shm, None), work, segments) {
            Ok(Status::Success) if !unlikely(sender.issued != 0) => {
                sender.complete(work, Status::Success, &mut self.local)
            }
            Ok(status) => return Some(Tried::Ended(status)),
            Err(_) if self.leave_unwatched(number, work, segments) => {}
            Err(wait) => return Some(Tried::Waits(wait)),
        }
        None
    }

    pub fn describe_peer(&mut self, number: u32) -> fabric::PeerReport {
        let source = self.local.receivers.known(number).source;
        let link =
            (self.shm.links.get_mut(source.link as usize)).filter(|it| it.port == source.port);
        let on_network = self
            .network
            .as_mut()
            .map_or(0, |it| it.ofi.waits_for_credit(number));
        fabric::PeerReport {
            process: link.and_then(|it| it.process()),
            waits: self.senders.known(number).waits + on_network,
        }
    }

    /// Refuses a queue pair that takes no reliable requests, or none yet.
    pub fn check_connected(&mut self, number: u32) -> Posted {
        match self.local.receivers.known(number) {
            receiver if receiver.service != Service::Reliable => Err(PostError::Unsupported),
            receiver if receiver.state == State::Unconnected => Err(PostError::NotConnected),
            _ if self.senders.known(number).waiting.is_full() => Err(PostError::QueueFull),
            _ => Ok(()),
        }
    }

    /// True if others should have a turn at the lock, after which it is to be [driven](Self::drive) on.
    #[inline(always)]
    pub fn finish_post(
        &mut self,
        number: u32,
        mut work: Work,
        segments: &[Segment],
        tried: Tried,
    ) -> Posted<bool> {
        let sender = self.senders.known(number);
        match tried {
            Tried::Not => {
                check(sender, work.length, segments).and_then(|()| self.check_connected(number))?
            }
            Tried::Ended(status) => work.stage = Stage::Finished(status),
            Tried::Waits(Wait::Nothing) => {
                let ofi = self.network.as_mut().map(|it| &mut it.ofi);
                match (sender.connection).resume(
                    (&self.local, &mut self.shm, ofi),
                    &mut work,
                    segments,
                ) {
                    Ok(Status::Success) if sender.issued == 0 => {
                        sender.complete(&work, Status::Success, &mut self.local);
                        return Ok(false);
                    }
                    Ok(status) => work.stage = Stage::Finished(status),
                    Err(_) if self.leave_unwatched(number, &work, segments) => return Ok(false),
                    Err(_) => {}
                }
            }
            Tried::Waits(_) => {}
        }
        let sender = self.senders.known(number);
        if !sender.connection.is_ready && sender.waiting.is_empty() {
            sender.complete(&work, Status::Flushed, &mut self.local);
            return Ok(false);
        }
        sender.push(work, segments);
        let Carrier::Shm(remote) = &mut sender.connection.carrier else {
            self.drive(number, Caller::Consumer);
            // Its earlier frames have most likely left, which only a poll shows.
            if (self.network.as_mut()).is_some_and(|it| it.ofi.waits_for_room(number)) {
                self.poll_network(Caller::Consumer);
            }
            return Ok(false);
        };
        if let Some(peer) = self.shm.links.peer(remote.link) {
            let is_alone = sender.waiting.len() == 1;
            let is_reaped = is_alone && self.local.completions.is_empty(sender.completion_queue);
            peer.note_waiting(&work, &mut remote.write_run, is_alone, is_reaped);
        }
        // One that waits for a receive is signalled. Looking for one now would only take the
        // credit's cache line from the receiver. But a shared queue must hear how many it wants.
        let is_next = !sender.is_stalled || sender.waiting.len() == sender.issued + 1;
        Ok((is_next || remote.shared_queue != 0) && self.drive(number, Caller::Consumer))
    }

    /// Queues a write that is all in the ring of a target that polls, if its success makes no event.
    /// Watching for the target to store it would take a cache line from that target, or its core. So nobody
    /// looks at it until a later post or the thread's next tick.
    #[inline(always)]
    fn leave_unwatched(&mut self, number: u32, work: &Work, segments: &[Segment]) -> bool {
        if !work.is_silent_write_on_its_way() {
            return false;
        }
        let sender = self.senders.known(number);
        let Carrier::Shm(remote) = &sender.connection.carrier else {
            return false;
        };
        let has_room = sender.waiting.len() + 1 < MOST_UNWATCHED.min(sender.waiting.depth() / 2);
        let peer = self.shm.links.peer(remote.link);
        let Some(peer) = peer.filter(|it| has_room && it.is_trusted()) else {
            return false;
        };
        sender.push(*work, segments);
        sender.issued = sender.waiting.len();
        sender.stall(&mut self.stalled[0]);
        (self.thread.has_stalled, self.thread.must_retry) = (true, true);
        if !self.thread.is_ticking {
            self.local.news.due |= Due::WAKE_THREAD;
        }
        peer.note_unwatched();
        true
    }

    #[inline(never)]
    pub fn post_datagram(
        &mut self,
        number: u32,
        work: Work,
        segments: &[Segment],
        to: (&AddressHandle, u32),
    ) -> Posted {
        let (receiver, sender) = (
            self.local.receivers.known(number),
            self.senders.known(number),
        );
        let (Service::Datagram { qkey } | Service::Management { qkey }) = receiver.service else {
            return Err(PostError::Unsupported);
        };
        if !sender.waiting.takes(segments) {
            return Err(PostError::TooManySegments);
        }
        if work.length > MTU.bytes() || Segment::total(segments) < work.length.into() {
            return Err(PostError::TooLong);
        }
        let status = if receiver.state != State::Ready {
            Status::Flushed
        } else if (self.local.regions).allows_list(
            sender.connection.domain,
            segments,
            Access::empty(),
        ) {
            Status::Success
        } else {
            Status::LocalProtection
        };
        sender.complete(&work, status, &mut self.local);
        if status != Status::Success {
            return Ok(());
        }
        let queue_pair = Some(to.1).filter(|_| self.local.management != Some(number));
        let (route, bytes) = (&to.0.route, (segments, work.length as usize));
        match (self.reach_manager(route), self.network.as_deref_mut()) {
            // SAFETY: the segments were just checked.
            (Ok(Reached::Shm(link)), _) => unsafe {
                (self.shm).send_datagram((link, queue_pair, qkey), bytes, &mut self.local.news)
            },
            (Ok(Reached::Ofi(link)), Some(network)) => {
                // SAFETY: as above.
                if !unsafe { network.ofi.send_datagram((link, queue_pair, qkey), bytes) } {
                    self.poll_network(Caller::Library);
                }
                self.note_network_use();
            }
            (Err(error), _) if error.kind == ErrorKind::Unreachable => {
                self.local.news.raise(Event::Unreachable(*route, error))
            }
            // Lost for now. Management sends it again.
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    pub fn post_receive(&mut self, number: u32, id: u64, segments: &[Segment]) -> Posted {
        match self.local.post_receive(number, id, segments)? {
            Some(credit) if credit.to.port == 0 => self.local.receive_held_datagram(number),
            Some(credit) if unlikely(!is_port_number(credit.to.port)) => {
                self.give_network_credit(number, credit.is_awaited)
            }
            Some(credit) => self.shm.give_credit(credit),
            None => {}
        }
        Ok(())
    }

    #[inline(always)]
    pub fn post_shared_receive(&mut self, number: u32, id: u64, segments: &[Segment]) -> Posted {
        if self.local.post_shared_receive(number, id, segments)? {
            rarely();
            // It finds the senders that have asked for their turn.
            self.deliver(Caller::Library);
            self.local.give_turns(number);
        }
        Ok(())
    }

    /// Delivers what has arrived, and tries the stalled requests again if a peer has said so.
    #[inline(never)]
    pub fn progress(&mut self, caller: Caller) {
        self.shm.poll(&mut self.local, caller);
        if self.shm.port.network_is_active.load(Relaxed) {
            self.poll_network(caller);
        }
        if (self.local.news.due).intersects(Due::RETRY | Due::QUEUE_PAIRS) {
            self.retry_stalled(caller);
        }
    }

    #[inline(never)]
    pub fn deliver(&mut self, caller: Caller) {
        self.shm.poll(&mut self.local, caller);
        self.attend_queue_pairs();
    }

    /// Delivers what has come over the network, and goes on with the requests that waited for it.
    /// Returns whether anything had come.
    pub fn poll_network(&mut self, caller: Caller) -> bool {
        let has_found = self.deliver_from_network(caller);
        // libfabric may have given back the buffers that they wait for.
        self.finish_closing();
        self.attend_queue_pairs();
        while let Some(number) =
            (self.network.as_mut()).and_then(|it| it.ofi.next_runnable(&mut self.local, caller))
        {
            self.drive(number, caller);
        }
        self.attend_queue_pairs();
        self.finish_network_poll(caller);
        has_found
    }

    /// Whether the consumer's polls can be left to find new entries.
    pub fn consumer_polls(&self) -> bool {
        self.thread.consumer_polls && !self.local.completions.any_watched()
    }

    /// Progress that nobody has asked for. A consumer that polls copies many times faster than the
    /// library can, so the busy rings are left to it.
    pub fn progress_unasked(&mut self) {
        if !self.consumer_polls() {
            return self.progress(Caller::Library);
        }
        self.shm.poll_beside_consumer(&mut self.local);
        self.retry_stalled(Caller::Library);
    }

    #[inline(never)]
    fn retry_stalled(&mut self, caller: Caller) {
        self.attend_queue_pairs();
        if !self.local.news.due.contains(Due::RETRY) {
            return;
        }
        self.local.news.due.remove(Due::RETRY);
        let mut waiting = std::mem::take(&mut self.stalled[1]);
        std::mem::swap(&mut waiting, &mut self.stalled[0]);
        for number in waiting.drain(..) {
            if let Some(sender) = self.senders.0.get_mut(number) {
                sender.is_stalled = false;
                self.drive(number, caller);
            }
        }
        self.stalled[1] = waiting;
        self.shm.send_backlogs(&mut self.local.news);
    }

    /// Works through a queue pair's waiting requests. True if they wait only for others to have a
    /// turn at the lock.
    pub fn drive(&mut self, number: u32, caller: Caller) -> bool {
        let wait = match &self.senders.known(number).connection.carrier {
            &Carrier::Shm(Remote { link, .. }) => self.advance_while_answered(number, link, caller),
            Carrier::Ofi => {
                // It knows by itself which queue pairs a frame lets go on.
                let wait = self.advance(number).filter(|&wait| wait == Wait::Time);
                self.note_network_use();
                wait
            }
        };
        let Some(wait) = wait else { return false };
        let sender = self.senders.known(number);
        sender.stall(&mut self.stalled[0]);
        let sent = sender.messages_sent();
        if wait == Wait::Credit && sender.waited_for_credit_at.replace(sent) != Some(sent) {
            sender.waits += 1;
        }
        self.thread.has_stalled = true;
        self.local.news.due |= match wait {
            Wait::Credit | Wait::Peer => Due::empty(),
            Wait::Nothing | Wait::Turn => Due::RETRY,
            Wait::Half | Wait::Time => Due::TICK,
        };
        wait == Wait::Turn
    }

    /// Advances a queue pair, and spins for as long as its peer is about to answer.
    #[inline(always)]
    fn advance_while_answered(&mut self, number: u32, link: usize, caller: Caller) -> Option<Wait> {
        let (mut patience, mut advice) = (None, Advice::Retry);
        loop {
            // First, so that whatever the peer does during the turn counts as an answer.
            let consumed = (self.shm.links.peer(link)).map_or(0, |peer| peer.outbound.refresh());
            (self.senders.known(number)).complete_consumed(
                consumed,
                &mut self.shm,
                &mut self.local,
            );
            let wait = self.advance(number);
            let Some(peer) = self.shm.links.peer(link) else {
                return wait;
            };
            if (caller, wait) == (Caller::Library, Some(Wait::Peer))
                && self.senders.known(number).has_only_silent_writes()
                && peer.may_leave_lying()
            {
                return Some(Wait::Time);
            }
            if advice == Advice::LastTry {
                if let (Some(Wait::Peer), Some(patience)) = (wait, patience) {
                    Patience::give_up(patience, peer);
                }
                return wait;
            }
            let oldest = self.senders.known(number).waiting.get_mut(0);
            let is_store = oldest.is_some_and(|(it, _)| {
                matches!(it.stage, Stage::Unconfirmed(_) | Stage::Fetching(_))
            });
            advice = Patience::advise(
                &mut patience,
                (wait, consumed),
                is_store,
                (&self.shm.port, peer),
            );
            match advice {
                Advice::Stop => return wait,
                Advice::Retry if !self.shm.port.is_quiet_on_shm() => self.deliver(caller),
                _ => {}
            }
        }
    }

    /// Takes a queue pair's waiting requests as far as they go, and returns what the rest wait for.
    fn advance(&mut self, number: u32) -> Option<Wait> {
        let sender = self.senders.known(number);
        // Those that have left need no step, but for the oldest. Later ones may follow them.
        let (mut nth, mut oldest_wait) = (0, None);
        while sender.connection.is_ready
            && let Some((work, segments)) = sender.waiting.get_mut(nth)
        {
            let needed_receive = work.needs_receive();
            let ofi = self.network.as_mut().map(|it| &mut it.ofi);
            let step =
                (sender.connection).resume((&self.local, &mut self.shm, ofi), work, segments);
            if let Ok(status) = step {
                work.stage = Stage::Finished(status);
            }
            sender.connection.messages -= u32::from(needed_receive && !work.needs_receive());
            match step {
                Ok(status) if nth == 0 => {
                    sender.complete_oldest(status, &mut self.local);
                    if status != Status::Success {
                        self.fail(number);
                        return None;
                    }
                    continue;
                }
                Ok(_) => {}
                Err(Wait::Turn) => return Some(Wait::Turn),
                Err(wait) => oldest_wait = oldest_wait.or(Some(wait)),
            }
            if !matches!(
                work.stage,
                Stage::Unconfirmed(_) | Stage::Finished(Status::Success)
            ) {
                break;
            }
            sender.issued = sender.issued.max(nth + 1);
            nth = sender.issued;
        }
        oldest_wait
    }
}
