//! How queue pairs, regions and links end.

use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::Shutdown;

use super::engine::{Engine, Queue, Shared};
use super::layout::Gate;
use super::pair::State;
use super::progress::Drainer;
use super::regions::Guarded;
use super::transfer::Transfer;
use fabric::{Event, Key, Service, Status};
use sys::error::{Error, ErrorKind};

impl Shared {
    pub fn remove_key(&self, key: Key) {
        let mut engine = self.lock();
        // Sends that their sender saw completed may still be on their way into this region.
        engine.progress(Drainer::Thread);
        let keys = engine.regions.withdraw(&self.port.home.tables, key);
        drop(engine);
        for key in keys {
            self.await_peers(Guarded::Region(key)).regions.forget(key);
        }
    }

    pub fn remove_pair(&self, number: u32) {
        self.lock().close_pair(number, Gate::Closed);
        let mut engine = self.await_peers(Guarded::Buffers(number));
        engine.flush_sends(number, Status::Flushed);
        engine.flush_receives(number);
        if let Some(Queue::Pair(pair)) = engine.queues.remove(number) {
            engine
                .completions
                .detach(pair.send_queue, pair.sends.depth());
            engine
                .completions
                .detach(pair.receive_queue, pair.receive_depth());
            if pair.stalled {
                // So that the list does not keep its number for ever.
                engine.port.home.bell().give_notice();
            }
        }
        engine
            .management
            .take_if(|management| *management == number);
    }

    /// Waits out the peers' copies without the lock, so that a stopped peer holds up nothing else.
    fn await_peers(&self, guarded: Guarded) -> super::engine::Locked<'_> {
        let mut pause = Duration::from_micros(10);
        loop {
            let engine = self.lock();
            if !engine.is_copying(guarded) {
                return engine;
            }
            drop(engine);
            let _ = rustix::thread::nanosleep(&Timespec {
                tv_sec: 0,
                tv_nsec: pause.subsec_nanos().into(),
            });
            pause = (pause * 2).min(Duration::from_millis(5));
        }
    }
}

impl Engine {
    /// Looks for a hang-up itself, since the caller may be the thread that would have seen it.
    fn is_copying(&self, guarded: Guarded) -> bool {
        self.links.iter().any(|(number, link)| {
            self.port.home.ring(number).hazard.names(guarded) && {
                let mut socket = [PollFd::new(&*link.socket, PollFlags::RDHUP)];
                poll(&mut socket, Some(&Timespec::default())) != Ok(1)
            }
        })
    }

    pub fn shut_gate(&self, number: u32, gate: Gate) {
        let record = self.port.home.tables.queue(number);
        record.identity.shut_gate(gate, number);
    }

    /// Puts a pair in the error state. Messages that their sender saw completed are delivered first.
    #[cold]
    pub fn close_pair(&mut self, number: u32, gate: Gate) {
        let Some(pair) = self.queues.pair(number) else {
            return;
        };
        if matches!(pair.state, State::Unconnected | State::Ready) {
            let port = pair.far.port;
            self.shut_gate(number, gate);
            self.drain_port(port);
            self.flush_pair(number, Status::Flushed);
        }
    }

    #[cold]
    pub fn fail_pair(&mut self, number: u32) {
        self.note_failure(number);
        self.close_pair(number, Gate::Closed);
    }

    pub fn note_failure(&mut self, number: u32) {
        if let Some(pair) = self.queues.pair(number) {
            pair.has_failed = true;
        }
    }

    fn drain_port(&mut self, port: u32) {
        let mut nth = 0;
        while let Some(link) = self.links.to_port(port, nth) {
            self.drain_link(link, Drainer::Thread);
            nth += 1;
        }
    }

    /// The oldest request that has not had its answer gets `first`.
    #[cold]
    pub fn flush_pair(&mut self, number: u32, first: Status) {
        let is_copying = self.is_copying(Guarded::Buffers(number));
        if is_copying {
            self.closing.push(number);
            self.need_tick();
        }
        let newest = self.queues.pair(number).map_or(0, |pair| pair.issued);
        let is_halved = |transfer: &mut Transfer<'_>| transfer.is_halved();
        if !is_copying || self.with_request(number, newest, is_halved) != Some(true) {
            self.flush_sends(number, first);
        }
        match self.queues.pair(number) {
            Some(pair) if is_copying => pair.state = State::Closing,
            _ => self.flush_receives(number),
        }
    }

    fn flush_sends(&mut self, number: u32, first: Status) {
        let mut all_succeeded = true;
        loop {
            let status = match all_succeeded {
                true => {
                    (self.with_request(number, 0, |it| it.abandon()).flatten()).unwrap_or(first)
                }
                false => Status::Flushed,
            };
            let Some(pair) = self.queues.pair(number) else {
                return;
            };
            pair.issued = 0;
            let Some((work, _)) = pair.sends.pop() else {
                return;
            };
            pair.complete_send(&mut self.completions, &work, status);
            all_succeeded = status == Status::Success;
        }
    }

    fn flush_receives(&mut self, number: u32) {
        let Some(pair) = self.queues.pair(number) else {
            return;
        };
        pair.state = State::Closed;
        pair.held.clear();
        let mut begun = pair.partial.take().map(|partial| partial.receive.id);
        while let Some(id) = begun.take().or_else(|| pair.receives.take_to_flush()) {
            pair.fail_receive(&mut self.completions, id, Status::Flushed);
        }
        if let Some(shared_queue) = pair.shared_queue {
            self.ask_for_recount(shared_queue);
        }
    }

    pub fn finish_closing(&mut self) {
        for number in std::mem::take(&mut self.closing) {
            self.flush_pair(number, Status::Flushed);
        }
    }

    /// Fails all that is connected to the peer of a link, and tells the peer.
    pub fn lose_peer(&mut self, number: usize, cause: &str) {
        let Some(port) = self.links.get_mut(number).map(|link| link.port) else {
            return;
        };
        let mut links = vec![number];
        if (0..2).any(|nth| self.links.to_port(port, nth) == Some(number)) {
            self.drain_port(port);
            links = self.links.forget(port);
            for &number in &links {
                self.links
                    .peer(number)
                    .into_iter()
                    .for_each(|peer| peer.is_lost = true);
            }
            self.fail_pairs_to(port);
            let error = Error::new(
                ErrorKind::Unreachable,
                format!("shm port {port:#x} {cause}"),
            );
            self.raise(Event::Unreachable(self.port.identity.route_to(port), error));
        }
        for number in links {
            if let Some(link) = self.links.get_mut(number) {
                link.cut = true;
                link.backlog.clear();
                let _ = rustix::net::shutdown(&*link.socket, Shutdown::Write);
            }
            self.port.hot.remove(number);
        }
    }

    /// A pair that has failed is reported too, since its owner may never take the completion.
    fn fail_pairs_to(&mut self, port: u32) {
        let connected = self.queues.pairs().filter(|pair| {
            pair.service == Service::Reliable
                && pair.far.port == port
                && (pair.state == State::Ready || pair.has_failed)
        });
        for (number, token, state) in connected
            .map(|pair| (pair.number, pair.token, pair.state))
            .collect::<Vec<_>>()
        {
            if state == State::Ready {
                // A peer that closed its end before it left has only disconnected.
                let first =
                    match self.with_request(number, 0, |oldest| oldest.gate_is(Gate::Closed)) {
                        Some(true) => Status::Flushed,
                        _ => Status::Transport,
                    };
                self.shut_gate(number, Gate::Closed);
                self.flush_pair(number, first);
            }
            self.raise(Event::QueuePairFailed(token));
        }
    }

    /// The peer has hung up, and so has let go of all that it held here.
    pub fn remove_link(&mut self, number: usize) {
        self.lose_peer(number, "has closed, or its process has died");
        if let Some(link) = self.links.remove(number) {
            let _ = rustix::event::epoll::delete(&self.port.epoll, &*link.socket);
        }
    }
}
