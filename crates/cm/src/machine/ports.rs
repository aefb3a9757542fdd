//! Listeners, and the slots and ports that connections draw.

use super::events::Event;
use super::record::{Key, Peer, Record, State};
use super::state::{Listener, Machine};
use crate::table::{ConnectionId, SLOT_BITS, Width};
use fabric::Token;
use fabric::settings::Protocol;
use sys::error::{Error, ErrorKind, Result};

/// UCM's port is the slot. MCM draws its 16-bit ports from the top, as the original does. Either
/// way, this also gives the slot of a port.
fn port_of_slot(protocol: Protocol, slot: u32) -> u32 {
    match protocol {
        Protocol::Ucm => slot,
        Protocol::Mcm => (1 << 16) - slot,
    }
}

impl Machine {
    /// Raises a request for each REQ to `port`, those that have just come too early included.
    pub fn listen(&mut self, port: u16, token: Token) -> Result<()> {
        if port == 0 {
            let cause = "the low 16 bits of the qualifier are 0";
            return Err(Error::new(ErrorKind::Invalid, cause));
        }
        let slot = port_of_slot(self.config.protocol, port.into());
        let draws_it = |record: &Record| record.active && record.state != State::TimeWait;
        if self.listeners.contains_key(&port) || self.table.holder(slot).is_some_and(draws_it) {
            let cause = format!("qualifier {port} is in use");
            return Err(Error::new(ErrorKind::InUse, cause));
        }
        let slot = self.draw_slot()?;
        self.table.fill(slot, Record::new(State::Listening));
        self.listeners.insert(port, Listener { token, slot });
        self.counters.listens += 1;
        self.ever_listened = true;

        while let Some(id) = self.first_held(port) {
            self.raise_request(id, token);
        }
        Ok(())
    }

    pub fn holds_requests_for(&self, port: u16) -> bool {
        self.first_held(port).is_some()
    }

    fn first_held(&self, port: u16) -> Option<ConnectionId> {
        let range = (port.into(), ConnectionId(0))..=(port.into(), ConnectionId(u64::MAX));
        self.held.range(range).next().map(|&(_, id)| id)
    }

    /// Requests that were raised stay answerable.
    pub fn stop_listening(&mut self, port: u16) {
        if let Some(listener) = self.listeners.remove(&port) {
            self.table.remove(listener.slot);
        }
    }

    /// Whether a request is our own, and has been given up. A daemon's clients share one machine.
    fn is_withdrawn(&self, request: Key) -> bool {
        let own = self.config.address.route(self.config.address.queue_pair);
        let asker = Key {
            local_port: request.remote_port,
            remote_port: request.local_port,
            ..request
        };
        request.peer == Peer::at(own)
            && (self.by_key.get(&asker)).is_some_and(|&id| self.state(id) == Some(State::TimeWait))
    }

    pub(super) fn raise_request(&mut self, id: ConnectionId, listener: Token) {
        let key = self.record(id).key;
        if self.is_withdrawn(key) {
            return self.forget(id);
        }
        self.set_timer(id, None);
        let record = self.record(id);
        record.state = State::WaitUser;
        record.owed_close = true;
        self.held.remove(&(key.local_port, id));
        self.events.push_back(Event::Request { id, listener });
    }

    pub(super) fn port_of(&self, id: ConnectionId) -> u32 {
        port_of_slot(self.config.protocol, id.slot())
    }

    /// The top byte, which the original leaves 0, counts the slot's uses. So a port that is drawn
    /// again is told from its last connection even if the queue pairs are the same.
    pub(super) fn source_id(&self, id: ConnectionId) -> u32 {
        let base = match self.config.protocol {
            Protocol::Ucm => id.slot(),
            Protocol::Mcm => self.config.process_id,
        };
        base | (id.generation() as u32) << SLOT_BITS
    }

    /// A slot whose number becomes a port. Old peers read only 16 bits of one.
    pub(super) fn draw_port(&mut self) -> Result<ConnectionId> {
        match self.config.protocol {
            Protocol::Ucm => self.draw(&[Width::Narrow, Width::Wide], true),
            Protocol::Mcm => self.draw(&[Width::Narrow], true),
        }
    }

    /// A slot that is only a place, and so leaves the narrow ones to others if it can.
    pub(super) fn draw_slot(&mut self) -> Result<ConnectionId> {
        self.draw(&[Width::Wide, Width::Narrow], false)
    }

    fn draw(&mut self, widths: &[Width], as_port: bool) -> Result<ConnectionId> {
        loop {
            let (protocol, listeners) = (self.config.protocol, &self.listeners);
            let listened = |port| u16::try_from(port).is_ok_and(|p| listeners.contains_key(&p));
            let suitable = |slot| !(as_port && listened(port_of_slot(protocol, slot)));
            let mut choices = widths.iter();
            if let Some(id) = choices.find_map(|width| self.table.draw(*width, suitable)) {
                return Ok(id);
            }
            let grown = if widths.iter().any(|width| self.table.grows_into(*width)) {
                self.table.grow()
            } else {
                let cause = "all of MCM's 16-bit ports are in use; cm=ucm has more";
                Err(Error::new(ErrorKind::Exhausted, cause))
            };
            if let Err(full) = grown {
                let Some((_, oldest)) = self.oldest_time_wait(widths) else {
                    self.counters.table_full += 1;
                    return Err(full);
                };
                self.forget(oldest);
            }
        }
    }
}
