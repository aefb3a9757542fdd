//! What the owner asks of a connection.

use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use super::events::{CloseReason, Offer};
use super::record::{Identity, Key, Peer, Record, Refusal, State};
use super::state::Machine;
use crate::address::{Address, Side};
use crate::message::{Message, Op};
use crate::silence::SILENCE;
use crate::table::ConnectionId;
use crate::wire;
use fabric::{Gid, Route};
use sys::error::{Error, ErrorKind, Result};

/// How often a look-up may time out for a connect that has no timeout of its own.
const LOOK_UPS: u32 = 3;

impl Machine {
    /// Starts a handshake, which waits for [`resolved`](Self::resolved).
    pub fn connect(
        &mut self,
        now: Instant,
        qualifier: u16,
        offer: &Offer,
        private_data: &[u8],
        timeout: Option<Duration>,
    ) -> Result<ConnectionId> {
        let private_data = self.private_data(private_data)?;
        if qualifier == 0 {
            let cause = "the low 16 bits of the qualifier are 0";
            return Err(Error::new(ErrorKind::BadAddress, cause));
        }
        let id = self.draw_port()?;
        let mut request = Message {
            op: Op::Req,
            source_port: self.port_of(id),
            destination_port: qualifier.into(),
            source_queue_pair: self.config.address.queue_pair,
            source_id: self.source_id(id),
            private_data,
            is_marked: true,
            read_depth: self.config.read_depth,
            ..Message::default()
        };
        offer.write_into(&mut request);
        let deadline = timeout.and_then(|timeout| now.checked_add(timeout));
        let record = Record {
            active: true,
            datagram: offer.side.is_datagram(),
            local: Identity::of_source(&request),
            message: Some(Box::new(request)),
            deadline,
            warning_due: Some(now + SILENCE),
            owed_close: true,
            ..Record::new(State::Resolving)
        };
        self.counters.datagram_requests_sent += u64::from(record.datagram);
        self.table.fill(id, record);
        self.unanswered.insert((now + SILENCE, id));
        self.set_timer(id, deadline);
        Ok(id)
    }

    pub fn probe_answered(&mut self, id: ConnectionId) {
        self.probes.answered(id);
    }

    pub(crate) fn is_resolving(&self, id: ConnectionId) -> bool {
        self.state(id) == Some(State::Resolving)
    }

    /// Notes the address that the owner looks up for a connect.
    pub fn looking_up(&mut self, id: ConnectionId, address: Ipv4Addr) {
        if self.is_resolving(id) {
            self.record(id).message().destination.send.gid = Gid::from_ipv4(address);
        }
    }

    /// Has a look-up that timed out started anew, if its connect can wait. Else gives the error.
    pub fn look_up_again(
        &mut self,
        id: ConnectionId,
        error: Error,
        look_up: impl FnOnce(Ipv4Addr, u16) -> Result<()>,
    ) -> Result<()> {
        if !error.is_timeout() || !self.is_resolving(id) {
            return Err(error);
        }
        let record = self.record(id);
        record.sends += 1;
        let can_wait = record.deadline.is_some() || record.sends < LOOK_UPS;
        let request = record.message();
        let address = request.destination.send.gid.ipv4().filter(|_| can_wait);
        look_up(address.ok_or(error)?, request.destination_port as u16)
    }

    /// Sends the REQ, which repeats the `address` that the consumer gave. A look-up that finds nothing
    /// ends in [`fail`](Self::fail) instead.
    pub fn resolved(
        &mut self,
        now: Instant,
        id: ConnectionId,
        route: Route,
        address: Address,
    ) -> Result<()> {
        if route.lid == 0 && route.gid.is_zero() {
            let cause = "the address has neither a LID nor a GID";
            return Err(Error::new(ErrorKind::BadAddress, cause));
        }
        if !self.is_resolving(id) {
            return Ok(());
        }
        let record = self.record(id);
        let request = record.message();
        request.destination_queue_pair = route.management_queue_pair;
        request.destination = Side {
            receive: Address {
                queue_pair: 0,
                // No adapter has a third port, so the consumer passed on too few bytes.
                role: address.role.filter(|_| address.port <= 2),
                ..address
            },
            send: Address {
                lid: route.lid,
                gid: route.gid,
                ..address
            },
        };
        let key = Key::of_outgoing(request);
        record.key = key;
        self.by_key.insert(key, id);
        self.await_answer(now, id, State::WaitRep);
        Ok(())
    }

    /// Sends the RTU, and is the active side's moment of being connected. False if the connection
    /// has ended since [`Event::Replied`](super::Event::Replied).
    pub fn confirm(&mut self, id: ConnectionId, offer: &Offer) -> bool {
        if self.state(id) != Some(State::Replied) {
            return false;
        }
        offer.write_into(self.record(id).message());
        self.send_bare(id, Op::Rtu);
        self.establish(id);
        true
    }

    /// The REQ, for as long as it can be answered.
    pub fn request(&self, id: ConnectionId) -> Option<&Message> {
        let record = self.table.get(id)?;
        let request = record.message.as_deref();
        request.filter(|_| record.state == State::WaitUser)
    }

    /// Sends the REP. The queue pairs must be connected already.
    pub fn accept(
        &mut self,
        now: Instant,
        id: ConnectionId,
        offer: &Offer,
        private_data: &[u8],
    ) -> Result<()> {
        let private_data = self.private_data(private_data)?;
        let Some(request) = self.request(id) else {
            return Ok(());
        };
        let mut reply = Message {
            source_id: self.source_id(id),
            private_data,
            is_marked: true,
            read_depth: self.config.read_depth,
            ..request.turned().bare(Op::Rep)
        };
        offer.write_into(&mut reply);
        let record = self.record(id);
        record.local = Identity::of_source(&reply);
        *record.message() = reply;
        self.counters.accepts += 1;
        self.await_answer(now, id, State::WaitRtu);
        Ok(())
    }

    /// `Some` is the consumer's refusal, with its private data. `None` is the provider's.
    pub fn reject(
        &mut self,
        now: Instant,
        id: ConnectionId,
        private_data: Option<&[u8]>,
    ) -> Result<()> {
        let data = private_data.map(|data| self.private_data(data));
        let data = data.transpose()?;
        if self.request(id).is_some() {
            self.record(id).owed_close = false;
            self.refuse(now, id, data);
        }
        Ok(())
    }

    /// Cancels a handshake, disconnects, or lets go of a datagram handshake. The owner flushes its
    /// queue pairs first. `Closed` comes with the DREP, or at once if there is none to wait for or
    /// this is the second call.
    pub fn disconnect(&mut self, now: Instant, id: ConnectionId) {
        match self.state(id) {
            Some(State::Connected) => self.begin_disconnect(now, id),
            _ => self.fail(now, id, CloseReason::Disconnected),
        }
    }

    /// Raises `Closed` at once, and tells the peer whatever it needs to close too. A disconnect
    /// that is under way still counts as one.
    pub fn fail(&mut self, now: Instant, id: ConnectionId, reason: CloseReason) {
        let Some(state) = self.state(id) else {
            return;
        };
        match state {
            State::Listening | State::Held | State::TimeWait => {}
            State::Resolving => self.close(now, id, reason),
            State::WaitRep => {
                self.send_bare(id, Op::Withdrawal);
                self.close(now, id, reason);
            }
            State::WaitUser => {
                self.report(id, reason, None);
                self.refuse(now, id, None);
            }
            State::Replied | State::WaitRtu | State::Connected => {
                self.report(id, reason, None);
                // A peer that waits for an RTU may not act on a DREQ.
                if state == State::Replied && !self.record(id).datagram {
                    self.send_bare(id, Op::Rtu);
                }
                self.begin_disconnect(now, id);
            }
            State::WaitDrep => self.report(id, CloseReason::Disconnected, None),
        }
    }

    /// No port answers at `route`, so nothing that waits for it need wait. Returns whether that
    /// failed a connect.
    pub fn unreachable(&mut self, now: Instant, route: Route) -> bool {
        let peer = Peer::at(route);
        let waiting = self.timers.iter().filter_map(|&(_, id)| {
            let record = self.table.get(id)?;
            let reason = match record.state {
                State::WaitRep => CloseReason::Unreachable,
                State::WaitRtu => CloseReason::Broken,
                State::WaitDrep => CloseReason::Disconnected,
                _ => return None,
            };
            (record.key.peer == peer).then_some((id, reason))
        });
        let waiting: Vec<_> = waiting.collect();
        for &(id, reason) in &waiting {
            self.close(now, id, reason);
        }
        waiting.iter().any(|it| it.1 == CloseReason::Unreachable)
    }

    pub(super) fn refuse(&mut self, now: Instant, id: ConnectionId, data: Option<Vec<u8>>) {
        let record = self.record(id);
        if let Some(data) = &data {
            record.refusal = Refusal::ByConsumer(data.clone());
        }
        let request = record.message().clone();
        self.send_rejection(&request, self.source_id(id), data);
        self.enter_time_wait(now, id);
    }

    fn private_data(&self, bytes: &[u8]) -> Result<Vec<u8>> {
        let limit = wire::private_data_limit(self.config.protocol);
        if bytes.len() > limit {
            let cause = format!("{} bytes of private data, where {limit} fit", bytes.len());
            return Err(Error::new(ErrorKind::Invalid, cause));
        }
        Ok(bytes.into())
    }
}
