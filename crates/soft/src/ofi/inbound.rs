//! Acting on a frame. All of it is the peer's word, and is checked here or in `local`.

use fabric::{Access, Arrival, Atomic, Event, Key, RemoteAddress, Route, Segment, Status};
use sys::error::{Error, ErrorKind};

use super::connection::{Connection, Connections, Response, lead};
use super::frame::{End, Header, Kind, MANAGEMENT, Note, State};
use super::peer::{Peer, Urgency};
use crate::local::delivery::{Caller, Message, OTHER_PROTOCOL, Payload, Violation};
use crate::local::key_cipher::KeyCipher;
use crate::local::state::Local;

/// More than any message of connection management.
const LONGEST_MANAGEMENT: usize = 512;

pub struct Inbound<'a> {
    pub peer: &'a mut Peer,
    pub connections: &'a mut Connections,
    /// The queue pairs that have news, or a response to send.
    pub runnable: &'a mut Vec<u32>,
    pub local: &'a mut Local,
    pub cipher: &'a KeyCipher,
    pub caller: Caller,
}

/// A payload, or its length if it has gone straight to its place.
#[derive(Clone, Copy)]
pub enum Body {
    Here(Payload),
    Placed(usize),
}

impl Body {
    fn length(self) -> usize {
        match self {
            Self::Here(payload) => payload.length,
            Self::Placed(length) => length,
        }
    }
}

pub fn make_runnable(connection: &mut Connection, runnable: &mut Vec<u32>) {
    if !std::mem::replace(&mut connection.is_runnable, true) {
        runnable.push(connection.number);
    }
}

impl Inbound<'_> {
    /// Takes a frame that has been parsed. If the payload follows, returns the header with which to [`finish`](Self::finish) it, and where
    /// it can land uncopied.
    pub fn begin(
        &mut self,
        mut header: Header,
        bytes: &[u8],
    ) -> Result<Option<(Header, Option<Segment>)>, Violation> {
        // SAFETY: the frame outlives this call.
        let payload = unsafe { Payload::new(bytes.as_ptr(), bytes.len()) };
        if header.note.state != State::Unknown {
            self.hear(&header.note)?;
        }
        match header.kind {
            Kind::Note => {}
            Kind::Datagram => self.receive_datagram(&header, payload)?,
            Kind::OtherProtocol => {
                let error = Error::new(ErrorKind::Unreachable, OTHER_PROTOCOL);
                let route = Route::of_socket(self.peer.address);
                self.local.news.raise(Event::Unreachable(route, error));
            }
            _ if header.following == 0 => self.finish(&header, Body::Here(payload))?,
            _ if !self.peer.is_accepted => return Err(Violation("data before any connection")),
            kind => {
                if kind == Kind::Send {
                    let mut first = header;
                    first.end = End::No;
                    self.finish(&first, Body::Here(payload))?;
                    header.kind = Kind::More;
                }
                return Ok(Some((header, self.place_for(&header))));
            }
        }
        Ok(None)
    }

    fn connection(
        connections: &mut Connections,
        link: u32,
        (to, from): (u32, u32),
    ) -> Option<&mut Connection> {
        (connections.get_mut(to)).filter(|it| it.link == link && it.remote == from)
    }

    fn hear(&mut self, note: &Note) -> Result<(), Violation> {
        let (link, number) = (self.peer.link, note.to.get());
        let ends = (number, note.from.get());
        if let Some(connection) = Self::connection(self.connections, link, ends) {
            let is_first = connection.initiator.remote_state == State::Unknown;
            connection.initiator.hear(note)?;
            // Ours was dropped if it came before that queue pair was connected.
            if is_first && self.local.receivers.hearing(link, number).is_some() {
                self.peer.owe_note(connection, Urgency::Soon);
            }
            make_runnable(connection, self.runnable);
        }
        Ok(())
    }

    fn receive_datagram(&mut self, header: &Header, payload: Payload) -> Result<(), Violation> {
        let (number, qkey) = (header.to.get(), header.key.get());
        if number != MANAGEMENT {
            if (self.local.receivers.get(number))
                .is_some_and(|it| self.peer.domains.contains(&it.domain()))
            {
                self.local
                    .receive_datagram(Some(number), (qkey, None), payload, self.caller);
            }
            return Ok(());
        }
        if payload.length > LONGEST_MANAGEMENT {
            return Err(Violation("too long a datagram for connection management"));
        }
        if self.local.management_qkey() != qkey && self.peer.backlog.is_empty() {
            let answer = Header::new(Kind::OtherProtocol);
            self.peer.backlog.push_back((answer, Vec::new()));
        }
        let sender = Route::of_socket(self.peer.address).gid;
        (self.local).receive_datagram(None, (qkey, Some(sender)), payload, self.caller);
        Ok(())
    }

    fn aim(&self, header: &Header) -> RemoteAddress {
        RemoteAddress {
            address: header.address.get(),
            key: self.cipher.decode(Key(header.key.get())),
        }
    }

    /// `None` unless all of the payload may go to one place.
    fn place_for(&mut self, header: &Header) -> Option<Segment> {
        let (link, number, at) = (self.peer.link, header.to.get(), self.aim(header));
        let length = header.following.get();
        let connection = Self::connection(self.connections, link, (number, header.from.get()))?;
        let domain = self.local.receivers.hearing(link, number)?.domain();
        let (domain, segments, offset) = match header.kind {
            Kind::Write => {
                let whole = (at, header.length.get().max(length) as usize);
                self.local
                    .admit(link, number, whole, Access::REMOTE_WRITE, Caller::Consumer)
                    .then_some(())?;
                let place = Segment {
                    address: at.address,
                    length,
                    key: at.key,
                };
                return Some(place).filter(|place| self.local.may_touch(place, self.caller));
            }
            Kind::Response => {
                let initiator = &connection.initiator;
                let fetch = initiator.fetch.filter(|it| it.outcome.is_none())?;
                (domain, &initiator.fetch_segments[..], fetch.filled)
            }
            _ => {
                let receiver = self.local.receivers.0.get(number)?.as_ref()?;
                receiver.rest_of_message(length as usize)?
            }
        };
        self.local
            .place_in((domain, segments), (offset, length), self.caller)
    }

    /// Acts on a frame of a connection, once its payload is there.
    pub fn finish(&mut self, header: &Header, body: Body) -> Result<(), Violation> {
        let (link, number, at) = (self.peer.link, header.to.get(), self.aim(header));
        let (local, caller, length) = (&mut *self.local, self.caller, header.length.get());
        let connection = Self::connection(self.connections, link, (number, header.from.get()));
        let Some(connection) =
            connection.filter(|_| local.receivers.hearing(link, number).is_some())
        else {
            return Ok(());
        };
        let target = &mut connection.target;
        match (header.kind, body) {
            (Kind::CreditWanted, _) => {
                target.wanted = length.wrapping_add(header.immediate.get().min(i32::MAX as u32));
                // So that the next receive is announced, however many there are.
                (local.receivers.known(number).receives)
                    .report_next_post(local.tables.queue(number));
                self.peer.is_in_dialogue = false;
            }
            (Kind::Send | Kind::Written, Body::Here(payload)) => {
                if lead(target.credit, target.messages) == 0 {
                    return Err(Violation("a message with no credit"));
                }
                target.messages = target.messages.wrapping_add(1);
                let (arrival, payload) = match header.kind {
                    Kind::Send => (Arrival::Message, Some(payload)),
                    _ => (Arrival::WriteWithImmediate, None),
                };
                let message = Message {
                    arrival,
                    length,
                    immediate: header.immediate.get(),
                    payload,
                    shared_queue: 0,
                };
                local.receive((link, number), (message, || None), caller, &mut None)?;
            }
            (Kind::More, Body::Here(payload)) => {
                local.receive_more(link, number, payload, caller)?
            }
            (Kind::More, Body::Placed(length)) => local.count_part(number, length, Status::Success),
            (Kind::Write, Body::Here(payload)) if payload.length > 0 => {
                // The whole first, so that nothing lands of a write that does not fit.
                let whole = (at, length as usize);
                if whole.1 <= payload.length
                    || local.admit(link, number, whole, Access::REMOTE_WRITE, Caller::Consumer)
                {
                    local.write(link, number, at, payload, caller);
                }
            }
            (Kind::Read | Kind::FetchAndAdd | Kind::CompareAndSwap, Body::Here(payload)) => {
                if target.response.is_some() {
                    return Err(Violation("a second read before the first was answered"));
                }
                target.response = match payload.read::<[zerocopy::little_endian::U64; 2]>() {
                    None => Some(Response::Bytes(at, length)),
                    Some(operands) => {
                        let is_swap = header.kind != Kind::FetchAndAdd;
                        let atomic = Atomic::new(is_swap, operands.map(u64::from));
                        local
                            .apply(link, number, (at, atomic), caller)?
                            .map(Response::Word)
                    }
                };
                make_runnable(connection, self.runnable);
            }
            (Kind::Response, _) => {
                Self::take_response(connection, body, local, caller)?;
                make_runnable(connection, self.runnable);
            }
            _ => {}
        }
        // What was refused has closed the queue pair, and its last note will say so.
        if local.receivers.hearing(link, number).is_some() {
            let target = &mut connection.target;
            target.done = target.done.wrapping_add((header.end != End::No).into());
            if connection.renew_credit(local) || header.end == End::Signalled {
                self.peer.owe_note(connection, Urgency::Soon);
            } else if header.end == End::Unsignalled {
                self.peer.owe_note(connection, Urgency::Later);
            }
        }
        Ok(())
    }

    fn take_response(
        connection: &mut Connection,
        body: Body,
        local: &mut Local,
        caller: Caller,
    ) -> Result<(), Violation> {
        let initiator = &mut connection.initiator;
        let fetch = (initiator.fetch.as_mut()).filter(|it| body.length() <= it.length - it.filled);
        let fetch = fetch.ok_or(Violation("a response that was not asked for"))?;
        if let (Body::Here(payload), None) = (body, fetch.outcome) {
            let domain = local.receivers.known(connection.number).domain();
            let into = (domain, &initiator.fetch_segments[..]);
            let status = local.scatter(payload, into, fetch.filled, caller);
            fetch.outcome = Some(status).filter(|&status| status != Status::Success);
        }
        fetch.filled += body.length();
        fetch.outcome = fetch
            .outcome
            .or((fetch.filled == fetch.length).then_some(Status::Success));
        Ok(())
    }
}
