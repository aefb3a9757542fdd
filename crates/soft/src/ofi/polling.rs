//! Taking libfabric's completions, and finding the queue pairs that can go on.

use std::ffi::c_int;

use fabric::Route;
use sys::error::{Error, ErrorKind};

use super::carrier::Ofi;
use super::frame::Header;
use super::inbound::{Body, Inbound, make_runnable};
use super::library;
use super::link::Phase;
use super::provider::Called;
use super::wire::{Finished, Landing, link_of};
use crate::local::delivery::{Caller, Payload, Violation};
use crate::local::news::{Due, Lost};
use crate::local::state::Local;

/// So that a busy peer cannot keep the lock for ever.
const MOST_ROUNDS: usize = 64;
const MOST_DEPARTED: usize = 4096;

impl Ofi {
    /// Delivers what has arrived. A caller that `comes_back` is spared the look that finds nothing.
    /// Returns whether any frame came.
    pub fn poll(&mut self, local: &mut Local, caller: Caller, comes_back: bool) -> bool {
        let mut has_received = false;
        for _ in 0..MOST_ROUNDS {
            let completions = self.provider.poll();
            let is_empty = completions.len() == 0;
            for (context, outcome) in completions {
                has_received |= self.complete(context, outcome, local, caller);
            }
            if is_empty || has_received && comes_back {
                break;
            }
        }
        self.is_busy |= has_received;
        for &number in &self.links.listed {
            if let Some(link) = self.links.table.get_mut(number) {
                link.send_owed(None, &mut self.connections);
                let is_drained = link.open_wire().is_some_and(|wire| wire.is_drained());
                link.turns = link.peer.blocked.len() * usize::from(is_drained);
            }
        }
        has_received
    }

    /// The next queue pair whose requests should be tried again. Its response has had its try.
    pub fn next_runnable(&mut self, local: &mut Local, caller: Caller) -> Option<u32> {
        loop {
            let number = self.next_in_line().or_else(|| self.runnable.pop())?;
            if let Some(connection) = self.connections.get_mut(number) {
                connection.is_runnable &= self.turn.is_some();
                let _ = self.respond(number, local, caller);
                return Some(number);
            }
        }
    }

    fn next_in_line(&mut self) -> Option<u32> {
        self.turn = self.links.listed.iter().find_map(|&number| {
            let link = self.links.table.get_mut(number)?;
            link.turns = link.turns.checked_sub(1)?;
            Some((link.peer.blocked.pop_front()?, false))
        });
        let (number, _) = self.turn?;
        if let Some(connection) = self.connections.get_mut(number) {
            connection.is_blocked = false;
        }
        Some(number)
    }

    /// True if it was that of a frame.
    fn complete(
        &mut self,
        context: u64,
        outcome: Called<usize>,
        local: &mut Local,
        caller: Caller,
    ) -> bool {
        let number = link_of(context);
        let Some(link) = self.links.table.get_mut(number) else {
            return false;
        };
        let finished = link.wire.as_mut().and_then(|wire| wire.finish(context));
        match (finished, outcome) {
            (None, _) => {}
            // The queue of events will say why.
            (_, Err(_)) if link.phase == Phase::Calling => {}
            (Some(Finished::Receive(slot)), Err(libc::ECANCELED))
                if link.wire.as_mut().is_some_and(|it| it.land_elsewhere(slot)) => {}
            (_, Err(libc::ECANCELED | libc::ENOTCONN)) => self.lose_to_hang_up(number, local),
            (_, Err(code)) => self.lose_to_error(number, code, local),
            (Some(Finished::Send(pin)), Ok(_)) => {
                if let Some(connection) =
                    pin.and_then(|pin| self.connections.get_mut(pin.queue_pair))
                {
                    make_runnable(connection, &mut self.runnable);
                }
            }
            (Some(Finished::Receive(slot)), Ok(length)) => {
                if let Err(Violation(what)) = self.receive(number, slot, length, local, caller) {
                    let address = self.links.known(number).peer.address;
                    log::error!("the peer at {address} sent {what}; its connections are closed");
                    self.lose(number, "broke the protocol", local);
                }
                return true;
            }
        }
        false
    }

    fn receive(
        &mut self,
        number: u32,
        slot: usize,
        length: usize,
        local: &mut Local,
        caller: Caller,
    ) -> Result<(), Violation> {
        self.links.list(number);
        let link = self.links.known(number);
        let wire = link.wire.as_mut().expect("it has just received");
        let mut inbound = Inbound {
            peer: &mut link.peer,
            connections: &mut self.connections,
            runnable: &mut self.runnable,
            local,
            cipher: &self.cipher,
            caller,
        };
        let bytes = wire.received(slot, length);
        if let Some(Landing { header, place }) = wire.landing {
            if length != header.following.get() as usize {
                return Err(Violation("a payload shorter than it said"));
            }
            // SAFETY: the bytes stay until the slot is posted again.
            let here = Body::Here(unsafe { Payload::new(bytes.as_ptr(), length) });
            inbound.finish(&header, place.map_or(here, |_| Body::Placed(length)))?;
            wire.take(slot, None);
            return Ok(());
        }
        let (header, payload) = Header::parse(bytes)?;
        if header.following != 0 && !wire.is_on_tcp {
            return Err(Violation("a payload with no receive"));
        }
        let landing = inbound.begin(header, payload)?;
        wire.taken_by_peer = header.taken.get();
        let landing = landing.map(|(header, place)| Landing { header, place });
        wire.take(slot, landing);
        Ok(())
    }

    pub(super) fn lose_to_hang_up(&mut self, number: u32, local: &mut Local) {
        let cause = "has closed, or its process has died, or its host no longer answers";
        self.lose(number, cause, local);
    }

    pub(super) fn lose_to_error(&mut self, number: u32, code: c_int, local: &mut Local) {
        let cause = format!("was lost: {}", library::error("libfabric", code));
        self.lose(number, &cause, local);
    }

    /// Ends a link. libfabric lets go of its buffers at once.
    pub(super) fn lose(&mut self, number: u32, cause: &str, local: &mut Local) {
        if let Some(link) = self.links.remove(number) {
            let address = link.peer.address;
            if link.is_stranger() {
                self.departed.truncate(MOST_DEPARTED);
                self.departed.push_front(address);
            }
            let cause = format!("the port at {address} {cause}");
            local.news.lost.push(Lost {
                port: number,
                route: Route::of_socket(address),
                error: Error::new(ErrorKind::Unreachable, cause),
            });
            local.news.due |= Due::WAKE_THREAD;
        }
    }
}
