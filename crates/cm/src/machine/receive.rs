//! What each message does in each state.

use std::time::{Duration, Instant};

use super::events::{CloseReason, Event};
use super::record::{Identity, Key, Peer, Record, Refusal, State};
use super::state::{Machine, Summary};
use crate::message::{Message, Op};
use crate::table::{ConnectionId, SLOT_BITS};
use crate::wire;
use fabric::settings::Protocol;
use fabric::{Gid, Route};

/// Servers publish their address before they listen, and clients do not retry. So a REQ waits for
/// its listener: longest in a process that is still starting up.
pub const HOLD: Duration = Duration::from_millis(250);
pub const FIRST_HOLD: Duration = Duration::from_millis(750);
/// Further requests with no listener are refused at once.
pub const MAX_HELD: usize = 1024;

/// Whether the port with that GID manages the connections of `route`. The queue pairs may be at another
/// port of its host, as with a client of the proxy.
fn speaks_for(sender: Gid, route: Route) -> bool {
    (sender.socket().zip(route.gid.socket())).is_some_and(|(manager, owner)| {
        Peer::at(Route::of_socket(manager)) == Peer::at(route) && manager.ip() == owner.ip()
    })
}

impl Machine {
    /// Takes any bytes that reached the management queue pair.
    pub fn handle_datagram(&mut self, now: Instant, bytes: &[u8]) {
        self.handle_datagram_from(now, bytes, None);
    }

    /// If the fabric knows its `sender`, a message that claims to be of another is dropped.
    pub fn handle_datagram_from(&mut self, now: Instant, bytes: &[u8], sender: Option<Gid>) {
        let message = match wire::decode(self.config.protocol, bytes) {
            Ok(message) => message,
            Err(malformed) => {
                log::debug!("dropped a datagram: {malformed}");
                return self.counters.malformed += 1;
            }
        };
        log::debug!("received {}", Summary(&message));
        self.counters.received.count(message.op);
        if message.destination_queue_pair != self.config.address.queue_pair
            || !message.source.speaker().names_a_port()
            || sender.is_some_and(|gid| !speaks_for(gid, message.source_route()))
        {
            return self.counters.unmatched += 1;
        }
        let found = self.by_key.get(&Key::of_incoming(&message)).copied();
        let ours = found.filter(|id| belongs(&message, self.record(*id)));
        match (message.op, ours) {
            (Op::Req, Some(id)) if !self.is_second_attempt(id) => {
                self.on_repeated_req(id, &message);
            }
            (Op::Req, _) => self.on_new_req(now, found, message),
            (Op::Rep, Some(id)) => self.on_rep(now, id, message),
            (Op::RejUser | Op::RejCm, Some(id)) => self.on_rej(now, id, message),
            (Op::Rtu, Some(id)) => self.on_rtu(now, id, message),
            (Op::Dreq, Some(id)) => self.on_dreq(now, id, message),
            (Op::Drep, Some(id)) => self.on_drep(now, id),
            (Op::Withdrawal, Some(id)) => self.on_withdrawal(now, id),
            (op, None) => {
                self.counters.unmatched += 1;
                if op == Op::Dreq {
                    self.send(&message.turned().bare(Op::Drep));
                }
            }
        }
    }

    /// The original's MCM connects a reset endpoint with the very REQ that it sent before. One that
    /// found no listener then must find the one that there is now.
    fn is_second_attempt(&mut self, id: ConnectionId) -> bool {
        let record = self.record(id);
        let port = record.key.local_port;
        matches!(record.refusal, Refusal::Unheard)
            && self.config.protocol == Protocol::Mcm
            && self.listeners.contains_key(&(port as u16))
    }

    fn on_new_req(&mut self, now: Instant, replaced: Option<ConnectionId>, request: Message) {
        // The peer has drawn the port again, so its old connection is over.
        if let Some(old) = replaced {
            self.report(old, CloseReason::Disconnected, None);
            self.forget(old);
        }
        let port = u16::try_from(request.destination_port).ok();
        let listener = port.and_then(|port| Some(self.listeners.get(&port)?.token));
        if listener.is_none() && self.held.len() >= MAX_HELD {
            return self.send_rejection(&request, 0, None);
        }
        let id = match self.draw_slot() {
            Ok(id) => id,
            Err(full) => {
                if !std::mem::replace(&mut self.dropping_requests, true) {
                    log::error!("connection requests must wait: {full}");
                }
                return;
            }
        };
        self.dropping_requests = false;
        let key = Key::of_incoming(&request);
        let record = Record {
            datagram: request.source.is_datagram(),
            key,
            peer_is_marked: request.is_marked,
            remote: Some(Identity::of_source(&request)),
            message: Some(Box::new(request)),
            ..Record::new(State::Held)
        };
        self.counters.datagram_requests_received += u64::from(record.datagram);
        self.table.fill(id, record);
        self.by_key.insert(key, id);
        match listener {
            Some(listener) => self.raise_request(id, listener),
            None => {
                let hold = if self.ever_listened { HOLD } else { FIRST_HOLD };
                self.held.insert((key.local_port, id));
                self.set_timer(id, Some(now + hold));
            }
        }
    }

    fn on_repeated_req(&mut self, id: ConnectionId, request: &Message) {
        self.counters.repeated.count(Op::Req);
        let protocol = self.config.protocol;
        let record = self.record(id);
        let data = match (record.state, &record.refusal) {
            (State::WaitRtu, _) if protocol == Protocol::Ucm => return self.resend(id),
            (State::WaitDrep | State::TimeWait, Refusal::ByProvider | Refusal::Unheard) => None,
            (State::TimeWait, Refusal::ByConsumer(data)) => Some(data.clone()),
            _ => return,
        };
        self.send_rejection(request, self.source_id(id), data);
    }

    /// Once the request has been raised, its accept gives a connection that the caller ends.
    fn on_withdrawal(&mut self, now: Instant, id: ConnectionId) {
        let record = self.record(id);
        if record.state == State::Held {
            record.refusal = Refusal::Needless;
            self.close(now, id, CloseReason::Broken);
        }
    }

    fn on_rep(&mut self, now: Instant, id: ConnectionId, reply: Message) {
        let record = self.record(id);
        let first = record.remote.is_none();
        record.remote = Some(Identity::of_source(&reply));
        match record.state {
            State::WaitRep => {
                record.state = State::Replied;
                let deadline = record.deadline;
                let ours = record.message();
                ours.destination_id = reply.source_id;
                ours.destination = reply.source;
                self.set_timer(id, deadline);
                self.stop_awaiting_answer(id);
                self.start_probing(now, id);
                let reply = Box::new(reply);
                return self.events.push_back(Event::Replied { id, reply });
            }
            State::Replied => {}
            State::Connected => self.repeat_rtu(id),
            State::WaitDrep => {
                self.repeat_rtu(id);
                self.resend(id);
            }
            // A datagram handshake that was given up is left to time out at the peer.
            _ if record.datagram && !matches!(record.refusal, Refusal::Needless) => {}
            _ => {
                self.send(&reply.turned().bare(Op::Rtu));
                self.disconnect_again(now, id, &reply);
            }
        }
        if !first {
            self.counters.repeated.count(Op::Rep);
        }
    }

    fn repeat_rtu(&mut self, id: ConnectionId) {
        self.counters.resent.count(Op::Rtu);
        self.send_bare(id, Op::Rtu);
    }

    /// `heard` shows that the peer knows nothing of the end of this connection, which is in time-wait.
    fn disconnect_again(&mut self, now: Instant, id: ConnectionId, heard: &Message) {
        let record = self.record(id);
        if !record.datagram && !record.peer_closed {
            record.message = Some(Box::new(heard.turned()));
            self.set_timer(id, None);
            self.begin_disconnect(now, id);
        }
    }

    fn on_rej(&mut self, now: Instant, id: ConnectionId, rejection: Message) {
        let reason = match rejection.op {
            Op::RejUser => CloseReason::RejectedByPeer,
            _ => CloseReason::NoListener,
        };
        match self.record(id).state {
            State::WaitRep => {
                self.report(id, reason, Some(rejection));
                self.enter_time_wait(now, id);
            }
            State::TimeWait => self.counters.repeated.count(rejection.op),
            _ => self.counters.out_of_turn += 1,
        }
    }

    fn on_rtu(&mut self, now: Instant, id: ConnectionId, rtu: Message) {
        let record = self.record(id);
        // Only then may the peer have missed a DREQ, by getting it before the REP.
        let first = matches!(record.refusal, Refusal::ByProvider);
        match record.state {
            State::WaitRtu => self.establish_passive(now, id, rtu),
            State::WaitDrep if first => {
                record.refusal = Refusal::Needless;
                self.resend(id);
            }
            State::TimeWait if first => {
                record.refusal = Refusal::Needless;
                self.disconnect_again(now, id, &rtu);
            }
            State::Connected | State::WaitDrep | State::TimeWait => {
                self.counters.repeated.count(Op::Rtu);
            }
            _ => self.counters.out_of_turn += 1,
        }
    }

    fn establish_passive(&mut self, now: Instant, id: ConnectionId, mut rtu: Message) {
        self.establish(id);
        self.start_probing(now, id);
        rtu.is_marked = self.record(id).peer_is_marked;
        let rtu = Box::new(rtu);
        self.events.push_back(Event::Established { id, rtu });
    }

    fn on_dreq(&mut self, now: Instant, id: ConnectionId, dreq: Message) {
        let record = self.record(id);
        match record.state {
            _ if record.datagram => return self.counters.out_of_turn += 1,
            State::WaitRtu => self.establish_passive(now, id, dreq),
            State::Replied | State::Connected | State::WaitDrep => {}
            State::TimeWait => {
                record.peer_closed = true;
                self.counters.repeated.count(Op::Dreq);
                self.counters.resent.count(Op::Drep);
                return self.send(&dreq.turned().bare(Op::Drep));
            }
            _ => return self.counters.out_of_turn += 1,
        }
        self.send_bare(id, Op::Drep);
        self.record(id).peer_closed = true;
        self.close(now, id, CloseReason::Disconnected);
    }

    fn on_drep(&mut self, now: Instant, id: ConnectionId) {
        let record = self.record(id);
        match record.state {
            State::WaitDrep => {
                record.peer_closed = true;
                self.close(now, id, CloseReason::Disconnected);
            }
            State::TimeWait => self.counters.repeated.count(Op::Drep),
            _ => self.counters.out_of_turn += 1,
        }
    }
}

/// Whether a message with the record's key is of this connection, and not of another that used the
/// same ports. Rejects echo little, so only what a message does say is held against it.
fn belongs(message: &Message, record: &Record) -> bool {
    let right_way = match message.op {
        Op::Req | Op::Withdrawal => {
            return !record.active && record.remote == Some(Identity::of_source(message));
        }
        Op::Rep | Op::RejUser | Op::RejCm => record.active,
        Op::Rtu => !record.active,
        Op::Dreq | Op::Drep => true,
    };
    let id_difference = message.destination_id ^ record.local.id;
    let other_generation = id_difference != 0 && id_difference.trailing_zeros() >= SLOT_BITS;
    let queue_pair = message.destination.send.queue_pair;
    let other_queue_pair = queue_pair != 0 && queue_pair != record.local.send_queue_pair;
    right_way && !(message.destination_id != 0 && other_generation) && !other_queue_pair
}
