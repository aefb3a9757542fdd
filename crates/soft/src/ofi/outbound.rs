//! Takes one request as far as it can go, and serves the reads of peers.

use fabric::{Access, RemoteAddress, Segment, Status};
use sys::last_word;
use zerocopy::IntoBytes;
use zerocopy::little_endian::U64;

use super::carrier::Ofi;
use super::connection::{Connection, Fetch, Response, lead};
use super::frame::{End, Header, Kind, MANAGEMENT, State};
use super::peer::Urgency;
use super::wire::{Pin, Wire};
use crate::local::delivery::{Caller, MOST_WAITING_DATAGRAMS, MTU};
use crate::local::segments::gather;
use crate::local::state::Local;
use crate::request::{Action, Sent, Stage, Step, Wait, Work};

/// Until the consumer has accepted a peer, no more datagrams wait for it.
const MOST_FOR_A_STRANGER: usize = 1024;

impl Ofi {
    /// The segments have been checked. `waiting` of the queue pair's requests take a receive.
    pub fn step(
        &mut self,
        number: u32,
        waiting: u32,
        work: &mut Work,
        segments: &[Segment],
    ) -> Step {
        let status = self.advance(number, waiting, work, segments)?;
        // A refusal may come while libfabric is still reading the buffer.
        let link = self.connection(number).link;
        let is_held = |pin: Pin| {
            pin.queue_pair == number && (pin.is_fetching || pin.request == Some(work.id))
        };
        let wire = self.links.wire(link);
        match wire.is_some_and(|wire| wire.pins().any(is_held)) {
            true => Err(Wait::Peer),
            false => Ok(status),
        }
    }

    /// The outcome of a request, if it has one. It may have succeeded unseen.
    pub fn outcome(&mut self, number: u32, work: &Work) -> Option<Status> {
        let initiator = &self.connection(number).initiator;
        match work.stage {
            Stage::Finished(status) => Some(status),
            Stage::Unconfirmed(sent) => initiator.verdict(sent.end as u32),
            Stage::Fetching(_) => initiator
                .fetch
                .and_then(|it| it.outcome)
                .or(initiator.refusal()),
            _ => initiator.refusal().filter(|_| work.before + work.done > 0),
        }
    }

    pub fn remote_has_closed(&mut self, number: u32) -> bool {
        self.connection(number).initiator.remote_state == State::Closed
    }

    /// How many of its messages have had to wait for a receive.
    pub fn waits_for_credit(&mut self, number: u32) -> u64 {
        self.connections
            .get_mut(number)
            .map_or(0, |it| it.initiator.times_asked)
    }

    pub fn waits_for_room(&mut self, number: u32) -> bool {
        self.connection(number).is_blocked
    }

    fn connection(&mut self, number: u32) -> &mut Connection {
        self.connections.get_mut(number).expect("it is connected")
    }

    fn advance(
        &mut self,
        number: u32,
        waiting: u32,
        work: &mut Work,
        segments: &[Segment],
    ) -> Step {
        if let Some(status) = self.outcome(number, work) {
            return Ok(status);
        }
        let connection = self.connection(number);
        let has_left = matches!(work.stage, Stage::Unconfirmed(_) | Stage::Fetching(_));
        if has_left || connection.initiator.remote_state != State::Open {
            return connection.initiator.await_peer();
        }
        let (mut header, length) = (connection.header(Kind::Write), work.length);
        let part = match work.action {
            Action::Complete(status) => return Ok(status),
            Action::Send if work.before + work.done > 0 => {
                header.kind = Kind::More;
                self.room_for(number, segments, work.done, length - work.done)?
            }
            Action::Send => {
                header.kind = Kind::Send;
                header.length = (length + work.after).into();
                self.begin_message(number, waiting, segments, length)?
            }
            Action::Write(_, Some(immediate)) if work.done == length => {
                header.kind = Kind::Written;
                header.length = (work.before + length).into();
                header.immediate = immediate.into();
                self.begin_message(number, waiting, &[], 0)?
            }
            Action::Write(to, _) => {
                let address = to.address.wrapping_add(work.done.into());
                let left = length - work.done;
                header = header.aimed(Kind::Write, RemoteAddress { address, ..to }, left);
                let mut part = self.room_for(number, segments, work.done, left)?;
                // The last word goes whole, in a frame, since the kernel may store a byte twice.
                if part < left || Wire::is_uncopied(part as usize) {
                    part -= last_word::length_of(address, part as usize) as u32;
                }
                part
            }
            // With no bytes it checks no key, and only waits for those before it.
            Action::Read(_) if length == 0 => self.room_for(number, &[], 0, 0)?,
            Action::Read(from) => {
                return self.fetch(header.aimed(Kind::Read, from, length), &[], work, segments);
            }
            Action::Atomic(..) if length != 8 => return Ok(Status::LocalLength),
            Action::Atomic(at, _) if !at.address.is_multiple_of(8) => {
                return Ok(Status::RemoteResponder);
            }
            Action::Atomic(at, atomic) => {
                let (kind, operands) = atomic.encode(Kind::FetchAndAdd, Kind::CompareAndSwap);
                let (header, operands) = (header.aimed(kind, at, 8), operands.map(U64::new));
                return self.fetch(header, operands.as_bytes(), work, segments);
            }
        };
        self.send_part(header, part, work, segments)
    }

    /// Takes a receive for a message, and returns how many of its bytes the first frame can take.
    fn begin_message(
        &mut self,
        number: u32,
        waiting: u32,
        segments: &[Segment],
        length: u32,
    ) -> Result<u32, Wait> {
        self.credit(number, waiting)?;
        let part = self.room_for(number, segments, 0, length)?;
        let initiator = &mut self.connection(number).initiator;
        initiator.messages = initiator.messages.wrapping_add(1);
        initiator.asked_at = None;
        Ok(part)
    }

    /// Makes sure of a receive.
    fn credit(&mut self, number: u32, waiting: u32) -> Result<(), Wait> {
        let connection = self.connection(number);
        let messages = connection.initiator.messages;
        if lead(connection.initiator.credit, messages) > 0 {
            return Ok(());
        }
        if connection.initiator.asked_at != Some(messages) {
            self.room_for(number, &[], 0, 0)?;
            let connection = self.connection(number);
            connection.initiator.asked_at = Some(messages);
            connection.initiator.times_asked += 1;
            let (link, mut header) = (connection.link, connection.header(Kind::CreditWanted));
            header.length = messages.into();
            header.immediate = waiting.max(1).into();
            self.send_or_keep(link, header, &[]);
        }
        Err(Wait::Credit)
    }

    /// How many of the `left` bytes the next frame can take. If none can go, the queue pair gets in line.
    fn room_for(
        &mut self,
        number: u32,
        segments: &[Segment],
        offset: u32,
        left: u32,
    ) -> Result<u32, Wait> {
        let connection = self.connections.get_mut(number).expect("it is connected");
        // With no link, the thread is about to fail the queue pair.
        let Some(link) = self.links.table.get_mut(connection.link) else {
            return Err(Wait::Peer);
        };
        let turn = self.turn.as_mut().filter(|(whose, _)| *whose == number);
        let wire = link
            .open_wire()
            .filter(|_| turn.is_some() || link.peer.blocked.is_empty());
        if let Some(part) =
            wire.and_then(|wire| wire.longest_part(segments, offset as usize, left as usize))
        {
            if let Some((_, has_sent)) = turn {
                *has_sent = true;
            }
            return Ok(part as u32);
        }
        // One that could not use its turn keeps its place, and the others wait behind it.
        let keeps_place = matches!(turn, Some((_, false)));
        link.peer.block(connection, keeps_place);
        link.turns *= usize::from(turn.is_none());
        self.links.list(connection.link);
        Err(Wait::Peer)
    }

    /// There must be room.
    fn send_part(
        &mut self,
        mut header: Header,
        length: u32,
        work: &mut Work,
        segments: &[Segment],
    ) -> Step {
        let number = header.from.get();
        let connection = self.connections.get_mut(number).expect("it is connected");
        let link = self.links.known(connection.link);
        let part = (segments, work.done as usize..(work.done + length) as usize);
        work.done += length;
        let has_immediate_to_come =
            header.kind == Kind::Write && matches!(work.action, Action::Write(_, Some(_)));
        if work.done == work.length && !has_immediate_to_come {
            header.end = if work.signalled {
                End::Signalled
            } else {
                End::Unsignalled
            };
            let requests = &mut connection.initiator.requests;
            *requests = requests.wrapping_add(1);
            work.stage = Stage::Unconfirmed(Sent {
                end: (*requests).into(),
                ..Sent::default()
            });
        }
        (link.peer.is_in_dialogue, self.is_busy) = (true, true);
        // SAFETY: the segments have been checked, and their region waits for the pin.
        unsafe { link.send(header, part, Some(work.id), &mut self.connections) };
        Err(if header.end == End::No {
            Wait::Nothing
        } else {
            Wait::Peer
        })
    }

    fn fetch(
        &mut self,
        header: Header,
        operands: &[u8],
        work: &mut Work,
        segments: &[Segment],
    ) -> Step {
        self.room_for(header.from.get(), &[], 0, 0)?;
        let connection = self.connection(header.from.get());
        let (initiator, link) = (&mut connection.initiator, connection.link);
        initiator.fetch = Some(Fetch {
            length: work.length as usize,
            filled: 0,
            outcome: None,
        });
        initiator.fetch_segments.clear();
        initiator.fetch_segments.extend_from_slice(segments);
        self.send_or_keep(link, header, operands);
        work.stage = Stage::Fetching(Sent::default());
        Err(Wait::Peer)
    }

    /// Sends as much as there is room for of what the peer's read or atomic has fetched.
    pub(super) fn respond(
        &mut self,
        number: u32,
        local: &mut Local,
        caller: Caller,
    ) -> Result<(), Wait> {
        loop {
            let connection = self.connection(number);
            let (link, header) = (connection.link, connection.header(Kind::Response));
            let (at, left) = match connection.target.response {
                None => return Ok(()),
                Some(Response::Bytes(at, left)) => (at, left),
                Some(Response::Word(old)) => {
                    self.room_for(number, &[], 0, 0)?;
                    self.connection(number).target.response = None;
                    self.send_or_keep(link, header, &old.to_ne_bytes());
                    return Ok(());
                }
            };
            // For each part, since the region may have been freed since the last.
            let whole = (at, left as usize);
            if !local.admit(link, number, whole, Access::REMOTE_READ, caller) {
                self.connection(number).target.response = None;
                return Ok(());
            }
            let rest = [Segment {
                address: at.address,
                length: left,
                key: at.key,
            }];
            let part = self.room_for(number, &rest, 0, left)?;
            let next = RemoteAddress {
                address: at.address + u64::from(part),
                ..at
            };
            self.connection(number).target.response =
                (part < left).then_some(Response::Bytes(next, left - part));
            let (link, part) = (self.links.known(link), (&rest[..], 0..part as usize));
            // SAFETY: the range was just checked, and its region waits for the pin.
            unsafe { link.send(header, part, None, &mut self.connections) };
            self.is_busy = true;
        }
    }

    /// A datagram never makes its queue pair wait: one that finds no room is kept for its link. False if
    /// a poll is needed to make room. With no queue pair it is for management.
    ///
    /// # Safety
    /// The segments must be readable, and hold `length` bytes.
    pub unsafe fn send_datagram(
        &mut self,
        (number, queue_pair, qkey): (u32, Option<u32>, u32),
        (segments, length): (&[Segment], usize),
    ) -> bool {
        let peer = &mut self.links.known(number).peer;
        let most = if peer.is_accepted {
            MOST_WAITING_DATAGRAMS
        } else {
            MOST_FOR_A_STRANGER
        };
        if peer.backlog.len() >= most {
            return false;
        }
        // A disconnect must not overtake the news that its connection's requests have succeeded.
        while queue_pair.is_none()
            && let peer = &mut self.links.known(number).peer
            && let Some(note) = peer.next_note(&mut self.connections, Urgency::Later)
        {
            self.send_or_keep(number, note.into(), &[]);
        }
        let mut bytes = [0; MTU.bytes() as usize];
        let bytes = &mut bytes[..length];
        // SAFETY: the caller's promise.
        unsafe { gather(segments, 0, length, bytes.as_mut_ptr()) };
        let mut header = Header::new(Kind::Datagram);
        header.to = queue_pair.unwrap_or(MANAGEMENT).into();
        header.key = qkey.into();
        self.send_or_keep(number, header, bytes);
        self.links.known(number).open_wire().is_some()
    }
}
