//! How queue pairs end.

use fabric::{Event, Status};

use super::sender::Carrier;
use super::state::Engine;
use crate::local::delivery::Caller;
use crate::local::news::{Due, Lost};
use crate::local::published::PublishedState;
use crate::local::queues::State;
use crate::request::Guarded;
use crate::request::Stage;
use crate::shm::identity::is_port_number;
use crate::shm::transfer::Transfer;

impl Engine {
    /// Puts a queue pair in the error state. Messages that their sender saw completed are delivered first.
    #[cold]
    pub fn close(&mut self, number: u32) {
        let receiver = self.local.receivers.known(number);
        if matches!(receiver.state, State::Unconnected | State::Ready) {
            let port = receiver.source.port;
            (self.local.tables.queue(number)).set_state(PublishedState::Closed, number);
            self.shm.drain_port(port, &mut self.local);
            self.flush(number, Status::Flushed);
        }
    }

    #[cold]
    pub(super) fn fail(&mut self, number: u32) {
        self.senders.known(number).has_failed = true;
        self.close(number);
    }

    /// Call once no peer copies through it.
    pub(super) fn remove_queue_pair(&mut self, number: u32) {
        self.flush_requests(number, Status::Flushed);
        self.local.remove_receiver(number);
        self.network.iter_mut().for_each(|it| it.ofi.remove(number));
        if let Some(sender) = self.senders.0.remove(number) {
            (self.local.completions).detach(sender.completion_queue, sender.waiting.depth());
            // So that the list of stalled ones does not keep its number for ever.
            if sender.is_stalled {
                self.local.news.due |= Due::RETRY;
            }
        }
    }

    /// Acts on what `local` has to say of queue pairs. It follows every delivery.
    #[inline(always)]
    pub(super) fn attend_queue_pairs(&mut self) {
        if self.local.news.due.contains(Due::QUEUE_PAIRS) {
            self.signal_and_flush();
        }
    }

    #[cold]
    fn signal_and_flush(&mut self) {
        self.local.news.due.remove(Due::QUEUE_PAIRS);
        while let Some(number) = self.local.news.credited.pop() {
            match self.local.receivers.get(number).map(|it| it.source) {
                Some(source) if is_port_number(source.port) => self.shm.signal_retry(source),
                _ => self.give_network_credit(number, true),
            }
        }
        while let Some(number) = self.local.news.refused.pop() {
            if let Some(sender) = self.senders.0.get_mut(number) {
                sender.has_failed = true;
                self.flush(number, Status::Flushed);
            }
        }
    }

    /// The oldest request that has not had its answer gets `first`.
    #[cold]
    fn flush(&mut self, number: u32, first: Status) {
        if let Some(network) = self.network.as_deref_mut() {
            network.ofi.close(number, &self.local);
            self.note_network_use();
        }
        let (is_copying, sender) = (
            self.is_copying(Guarded::Buffers(number)),
            self.senders.known(number),
        );
        sender.connection.is_ready = false;
        // A completion would give back a buffer that libfabric holds, or that of a split copy.
        let is_held = matches!(sender.connection.carrier, Carrier::Ofi)
            || (sender.waiting.get_mut(sender.issued))
                .is_some_and(|(work, _)| matches!(work.stage, Stage::Split { .. }));
        if !(is_copying && is_held) {
            self.flush_requests(number, first);
        }
        if is_copying {
            self.local.receivers.known(number).state = State::Closing;
            self.closing.push(number);
            self.local.news.due |= Due::TICK;
        } else {
            self.local.flush_receives(number);
        }
    }

    fn flush_requests(&mut self, number: u32, first: Status) {
        while !self.senders.known(number).waiting.is_empty() {
            let status = match self.senders.known(number).is_flushing {
                true => Status::Flushed,
                false => self.outcome_of_oldest(number).unwrap_or(first),
            };
            self.senders
                .known(number)
                .complete_oldest(status, &mut self.local);
        }
    }

    pub(super) fn is_copying(&mut self, guarded: Guarded) -> bool {
        self.shm.is_copying(guarded)
            || self
                .network
                .as_mut()
                .is_some_and(|it| it.ofi.is_copying(guarded))
    }

    /// The status of a request that is cut short: it may have succeeded unseen.
    fn outcome_of_oldest(&mut self, number: u32) -> Option<Status> {
        let sender = self.senders.known(number);
        match sender.connection.carrier {
            Carrier::Ofi => {
                (self.network.as_mut()?.ofi).outcome(number, sender.waiting.get_mut(0)?.0)
            }
            Carrier::Shm(_) => self.oldest_on_shm(number)?.abandon(),
        }
    }

    fn remote_has_closed(&mut self, number: u32) -> bool {
        match self.senders.known(number).connection.carrier {
            Carrier::Ofi => self
                .network
                .as_mut()
                .is_some_and(|it| it.ofi.remote_has_closed(number)),
            Carrier::Shm(_) => self
                .oldest_on_shm(number)
                .is_some_and(|it| it.remote_is(PublishedState::Closed)),
        }
    }

    fn oldest_on_shm(&mut self, number: u32) -> Option<Transfer<'_>> {
        let (sender, source) = (
            self.senders.known(number),
            self.local.receivers.known(number).source,
        );
        let (work, segments) = sender.waiting.get_mut(0)?;
        // Its link may have gone to another peer.
        (self.shm.links.get_mut(source.link as usize)).filter(|it| it.port == source.port)?;
        (sender.connection).transfer((&self.local, &mut self.shm), work, segments)
    }

    /// For a caller that waits for a flush, and may be the thread whose service would bring it.
    pub fn hasten_closing(&mut self) {
        if !self.closing.is_empty() {
            self.keep_up_network();
            self.poll_network(Caller::Library);
        }
    }

    pub(super) fn finish_closing(&mut self) {
        for number in std::mem::take(&mut self.closing) {
            if self.senders.0.get_mut(number).is_some() {
                self.flush(number, Status::Flushed);
            }
        }
    }

    /// Fails all that was connected to the peers that the carriers have lost.
    pub(super) fn fail_lost_peers(&mut self) {
        self.attend_queue_pairs();
        for Lost { port, route, error } in std::mem::take(&mut self.local.news.lost) {
            let connected = self
                .local
                .receivers
                .iter()
                .filter(|(_, it)| it.source.port == port);
            for (number, token) in connected
                .map(|(number, it)| (number, it.token))
                .collect::<Vec<_>>()
            {
                let sender = self.senders.known(number);
                // One that has failed is reported too, since its owner may never take the completion.
                if sender.connection.is_ready || sender.has_failed {
                    self.local.news.raise(Event::QueuePairFailed(token));
                }
                if sender.connection.is_ready {
                    // A peer that closed its end before it left has only disconnected.
                    let first = if self.remote_has_closed(number) {
                        Status::Flushed
                    } else {
                        Status::Transport
                    };
                    (self.local.tables.queue(number)).set_state(PublishedState::Closed, number);
                    self.flush(number, first);
                }
            }
            self.local.news.raise(Event::Unreachable(route, error));
        }
        self.shm.remove_ended();
    }
}
