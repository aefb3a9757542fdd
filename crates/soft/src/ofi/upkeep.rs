//! The carrier's part of the work of the port's thread: links that begin and end, strangers, and hosts
//! that have gone silent.

use std::time::{Duration, Instant};

use sys::sleep::sleep;

use super::carrier::Ofi;
use super::library;
use super::link::Phase;
use super::provider::Queue;
use super::socket::LONGEST_SILENCE;
use super::wire::link_of;
use crate::local::state::Local;

/// So that a flood of callers cannot keep the lock for ever.
const MOST_WAKE_UPS: u32 = 32;
const SOON: Duration = Duration::from_millis(1);
/// How long a close waits for its last frames to be acknowledged.
const LINGER: Duration = Duration::from_secs(1);

impl Ofi {
    /// Returns when to call it again, unless the descriptor of events becomes readable first.
    pub fn keep_up(&mut self, local: &mut Local) -> Option<Instant> {
        let now = Instant::now();
        if self.is_busy {
            self.watch_hosts_soon();
        }
        self.call_again(now, local);
        let has_more = self.take_events(now, local);
        if self.listeners.search_due.is_some_and(|due| due <= now) {
            self.turn_away_strangers();
        }
        if self.watch_due.take_if(|due| *due <= now).is_some() {
            self.watch_hosts(now, local);
        }
        let lookups = (self.directory).continue_lookups(&self.provider, now, &mut local.news);
        let rests = self.resting.front().map(|&(until, _)| until);
        let (more, search) = (has_more.then_some(now + SOON), self.listeners.search_due);
        let all = [lookups, rests, search, self.watch_due, more];
        all.into_iter().flatten().min()
    }

    /// Looks at the queue only when woken, since every look must be counted. True if there may be more.
    fn take_events(&mut self, now: Instant, local: &mut Local) -> bool {
        let mut may_sleep = true;
        for _ in 0..MOST_WAKE_UPS {
            let [is_readable] = sleep([self.provider.descriptor(Queue::Events)], Some(now));
            if may_sleep && !is_readable {
                return false;
            }
            // Only this resets the descriptor. It is a look too.
            may_sleep = self.provider.may_sleep(Queue::Events);
            self.count_look(now);
            while let Some(event) = self.provider.next_event() {
                self.take_event(event, local);
                self.count_look(now);
            }
            self.count_look(now);
        }
        true
    }

    fn count_look(&mut self, now: Instant) {
        if self.listeners.count_look(now) {
            self.turn_away_strangers();
        }
    }

    fn turn_away_strangers(&mut self) {
        let sockets = self.sockets_at_listeners();
        self.listeners.turn_away(&sockets);
    }

    fn call_again(&mut self, now: Instant, local: &mut Local) {
        while let Some((_, number)) = self.resting.pop_front_if(|(until, _)| *until <= now) {
            // The peer's own call may have come meanwhile.
            if (self.links.table.get(number)).is_some_and(|it| it.phase == Phase::Resting) {
                if let Err(code) = self.dial(number) {
                    let error = library::error("calling it", code);
                    self.lose(number, &format!("was not reached: {error}"), local);
                }
                self.watch_hosts_soon();
            }
        }
    }

    /// Keep-alive watches the idle sockets, and this the others.
    fn watch_hosts(&mut self, now: Instant, local: &mut Local) {
        let watched = self.links.table.iter().filter(|(_, link)| {
            link.has_sent || link.wire.as_ref().is_some_and(|it| it.failure.is_some())
        });
        for number in watched.map(|(number, _)| number).collect::<Vec<_>>() {
            let link = self.links.known(number);
            let Some(wire) = &mut link.wire else { continue };
            if let Some(code) = wire.failure {
                self.lose_to_error(number, code, local);
            } else if let Some(socket) = &mut wire.socket {
                if link.phase == Phase::Open && socket.unacknowledged() == 0 {
                    socket.forget_segments();
                    link.has_sent = false;
                } else if socket.silence(now) > LONGEST_SILENCE {
                    let seconds = LONGEST_SILENCE.as_secs();
                    let cause = format!("is on a host that has not answered for {seconds} s");
                    self.lose(number, &cause, local);
                } else {
                    self.watch_hosts_soon();
                }
            }
        }
    }

    /// Whether every frame has reached its peer's host.
    fn has_flushed(&mut self) -> bool {
        self.send_all_notes();
        for (context, outcome) in self.provider.poll() {
            if let Some(wire) = self.links.wire(link_of(context)) {
                wire.failure = wire.finish(context).and(outcome.err()).or(wire.failure);
            }
        }
        let links = self.links.table.iter();
        let open = links.filter(|(_, link)| link.phase == Phase::Open);
        let mut wires = open.filter_map(|(_, link)| link.wire.as_ref());
        wires.all(|wire| wire.failure.is_some() || wire.is_flushed())
    }
}

impl Drop for Ofi {
    /// A socket that is closed while its peer still sends is reset, and loses what it has not delivered.
    fn drop(&mut self) {
        let start = Instant::now();
        while !self.has_flushed() && start.elapsed() < LINGER {
            // Unlike `thread::sleep`, it is no cancellation point.
            sleep([], Some(Instant::now() + Duration::from_micros(200)));
        }
        // libfabric would leave their sockets open.
        let sockets = self.sockets_at_listeners();
        for socket in sockets.iter().filter(|it| it.remote.is_some()) {
            socket.shut_down();
            while self.provider.next_event().is_some() {}
        }
    }
}
