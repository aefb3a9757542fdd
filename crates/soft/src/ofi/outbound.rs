//! Takes one request as far as it can go, and serves the reads of peers.

use fabric::{Access, RemoteAddress, Segment, Status};
use sys::last_word;
use zerocopy::IntoBytes;
use zerocopy::little_endian::U64;

use super::carrier::Ofi;
use super::connection::{Connection, Fetch, Response, lead};
use super::frame::{End, Header, Kind, MANAGEMENT, State};
use super::peer::Urgency;
use super::wire::{Part, Wire};
use crate::local::delivery::{Atomic, Caller, MOST_WAITING_DATAGRAMS, MTU};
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
        let mut pins = (self.links.table.get(link).and_then(|it| it.wire.as_ref()))
            .into_iter()
            .flat_map(Wire::pins);
        match pins.any(|pin| {
            pin.queue_pair == number && (pin.is_fetching || pin.request == Some(work.id))
        }) {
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
        let (plain, length) = (connection.header(Kind::Write), work.length);
        let aimed = |kind, at: RemoteAddress, length: u32| Header {
            kind,
            address: at.address.into(),
            key: at.key.0.into(),
            length: length.into(),
            ..plain
        };
        match work.action {
            Action::Complete(status) => Ok(status),
            Action::Send if work.before + work.done > 0 => {
                let part = self.room_for(number, segments, work.done, length - work.done)?;
                self.send_part(
                    Header {
                        kind: Kind::More,
                        ..plain
                    },
                    part,
                    work,
                    segments,
                )
            }
            Action::Send => {
                self.credit(number, waiting)?;
                let part = self.room_for(number, segments, 0, length)?;
                self.count_message(number);
                self.send_part(
                    Header {
                        kind: Kind::Send,
                        length: (length + work.after).into(),
                        ..plain
                    },
                    part,
                    work,
                    segments,
                )
            }
            Action::Write(_, Some(immediate)) if work.done == length => {
                self.credit(number, waiting)?;
                self.room_for(number, &[], 0, 0)?;
                self.count_message(number);
                let length = (work.before + length).into();
                self.send_part(
                    Header {
                        kind: Kind::Written,
                        length,
                        immediate: immediate.into(),
                        ..plain
                    },
                    0,
                    work,
                    segments,
                )
            }
            Action::Write(to, _) => {
                let (address, left) = (
                    to.address.wrapping_add(work.done.into()),
                    length - work.done,
                );
                let mut part = self.room_for(number, segments, work.done, left)?;
                // The last word goes whole, in a frame, since the kernel may store a byte twice.
                if part < left || Wire::is_uncopied(part as usize) {
                    part -= last_word::length_of(address, part as usize) as u32;
                }
                self.send_part(
                    aimed(Kind::Write, RemoteAddress { address, ..to }, left),
                    part,
                    work,
                    segments,
                )
            }
            // With no bytes it checks no key, and only waits for those before it.
            Action::Read(_) if length == 0 => {
                self.room_for(number, &[], 0, 0)?;
                self.send_part(plain, 0, work, segments)
            }
            Action::Read(from) => self.fetch(aimed(Kind::Read, from, length), &[], work, segments),
            Action::Atomic(..) if length != 8 => Ok(Status::LocalLength),
            Action::Atomic(at, _) if !at.address.is_multiple_of(8) => Ok(Status::RemoteResponder),
            Action::Atomic(at, atomic) => {
                let (kind, operands) = match atomic {
                    Atomic::FetchAndAdd(add) => (Kind::FetchAndAdd, [add, 0]),
                    Atomic::CompareAndSwap(compare, swap) => {
                        (Kind::CompareAndSwap, [compare, swap])
                    }
                };
                self.fetch(
                    aimed(kind, at, 8),
                    operands.map(U64::new).as_bytes(),
                    work,
                    segments,
                )
            }
        }
    }

    /// Makes sure of a receive.
    fn credit(&mut self, number: u32, waiting: u32) -> Result<(), Wait> {
        let connection = self.connection(number);
        let (messages, header) = (
            connection.initiator.messages,
            connection.header(Kind::CreditWanted),
        );
        if lead(connection.initiator.credit, messages) > 0 {
            return Ok(());
        }
        if connection.initiator.asked_at != Some(messages) {
            self.room_for(number, &[], 0, 0)?;
            let connection = self.connection(number);
            connection.initiator.asked_at = Some(messages);
            connection.initiator.times_asked += 1;
            let link = connection.link;
            self.send_or_keep(
                link,
                Header {
                    length: messages.into(),
                    immediate: waiting.max(1).into(),
                    ..header
                },
                &[],
            );
        }
        Err(Wait::Credit)
    }

    fn count_message(&mut self, number: u32) {
        let initiator = &mut self.connection(number).initiator;
        (initiator.messages, initiator.asked_at) = (initiator.messages.wrapping_add(1), None);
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
        let link = self
            .links
            .table
            .get_mut(connection.link)
            .ok_or(Wait::Peer)?;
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
        link.peer.block(
            connection,
            turn.as_ref().is_some_and(|(_, has_sent)| !has_sent),
        );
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
        let connection = self
            .connections
            .get_mut(header.from.get())
            .expect("it is connected");
        let (link, part) = (
            self.links.known(connection.link),
            Part::new(segments, work.done as usize, length as usize),
        );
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
            if !local.admit(
                link,
                number,
                (at, left as usize),
                Access::REMOTE_READ,
                caller,
            ) {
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
            // SAFETY: the range was just checked, and its region waits for the pin.
            unsafe {
                (self.links.known(link)).send(
                    header,
                    Part::new(&rest, 0, part as usize),
                    None,
                    &mut self.connections,
                )
            };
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
        if queue_pair.is_none() {
            while let Some(note) = self
                .links
                .known(number)
                .peer
                .next_note(&mut self.connections, Urgency::Later)
            {
                self.send_or_keep(
                    number,
                    Header {
                        note,
                        ..Header::default()
                    },
                    &[],
                );
            }
        }
        let mut bytes = [0; MTU.bytes() as usize];
        let bytes = &mut bytes[..length];
        // SAFETY: the caller's promise.
        unsafe { gather(segments, 0, length, bytes.as_mut_ptr()) };
        self.send_or_keep(
            number,
            Header {
                kind: Kind::Datagram,
                to: queue_pair.unwrap_or(MANAGEMENT).into(),
                key: qkey.into(),
                ..Header::default()
            },
            bytes,
        );
        self.links.known(number).open_wire().is_some()
    }
}
