//! The carrier's state, and how its connections begin and end.

use std::collections::VecDeque;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::ops::RangeInclusive;
use std::os::fd::BorrowedFd;
use std::time::Instant;

use foldhash::HashMap;
use sys::error::{Error, ErrorKind, Result};
use sys::random;

use super::connection::{Connection, Connections};
use super::directory::Directory;
use super::frame::{Header, State};
use super::library;
use super::link::Links;
use super::listeners::Listeners;
use super::peer::Urgency;
use super::provider::{Provider, Queue};
use super::socket::{Descriptors, LONGEST_SILENCE};
use super::wire::{MOST_OWED, Wire};
use crate::local::grant::DomainId;
use crate::local::key_cipher::KeyCipher;
use crate::local::published::PublishedState;
use crate::local::state::Local;
use crate::request::Guarded;

/// Unless the provider is on TCP, its completion queue has a fixed depth, which serves so many links.
pub(super) const MOST_LINKS_OFF_TCP: usize = 1024;

pub struct Ofi {
    pub(super) connections: Connections,
    /// The queue pairs that have news, or a response to send.
    pub(super) runnable: Vec<u32>,
    /// The queue pair that has just had its turn at a link with little room, and whether it has sent.
    pub(super) turn: Option<(u32, bool)>,
    pub(super) cipher: KeyCipher,
    /// A frame has come or gone since the last tick.
    pub is_busy: bool,
    /// Tells an endpoint's completions from those of an earlier one.
    pub(super) endpoints_opened: u16,
    /// The links that are to call again, and when. The earliest is first.
    pub(super) resting: VecDeque<(Instant, u32)>,
    /// Who hears the datagrams of each peer. An address handle outlasts a link.
    pub(super) datagram_peers: HashMap<SocketAddrV4, Vec<DomainId>>,
    /// The latest callers that have left unaccepted. A link that we make to answer one is a stranger's too.
    pub(super) departed: VecDeque<SocketAddrV4>,
    /// When to look for hosts that have gone silent.
    pub(super) watch_due: Option<Instant>,
    pub address: SocketAddrV4,
    pub prefers_shm: bool,
    pub(super) is_on_shm: fn(SocketAddrV4) -> bool,
    pub(super) descriptors: Descriptors,
    // In this order, each is dropped before what it needs.
    pub(super) links: Links,
    pub(super) directory: Directory,
    pub(super) listeners: Listeners,
    pub(super) provider: Provider,
}

/// What an `ofi=` line asks for.
pub struct Config<'a> {
    pub provider: &'a str,
    pub ip: Ipv4Addr,
    pub ports: Option<RangeInclusive<u16>>,
    /// Peers on this host are left to the other carrier.
    pub prefers_shm: bool,
    /// Whether that carrier reaches the port with such an address.
    pub is_on_shm: fn(SocketAddrV4) -> bool,
}

impl Config<'_> {
    /// Whether it could be opened. This opens no port.
    pub fn check(&self) -> Result<()> {
        Provider::check(self.provider, self.ip)
    }
}

impl Ofi {
    pub fn open(config: &Config<'_>, cipher: KeyCipher) -> Result<Self> {
        let (mut listeners, mut descriptors) = (Listeners::new(config.ip), Descriptors::open()?);
        config.check()?;
        let provider = descriptors.keep_from_exec(|| {
            Provider::open(config.provider, config.ip, MOST_LINKS_OFF_TCP * MOST_OWED)
        })?;
        let ports = config.ports.clone().unwrap_or(0..=0);
        // From a random one on, so that a process seldom has the address of the one before it.
        let first = random::number()? as usize % ports.len();
        let in_turn = ports.clone().cycle().skip(first).take(ports.len());
        let port = listeners
            .listen(in_turn, &provider, &mut descriptors)
            .map_err(|code| match code {
                libc::EADDRINUSE => {
                    let (first, last) = (ports.start(), ports.end());
                    let cause =
                        format!("every port from {first} to {last} is in use; widen ports=");
                    Error::new(ErrorKind::Exhausted, cause)
                }
                _ => library::error(&format!("listening at {}", config.ip), code),
            })?;
        Ok(Self {
            connections: Connections::default(),
            runnable: Vec::with_capacity(1024),
            turn: None,
            cipher,
            is_busy: false,
            endpoints_opened: 0,
            resting: VecDeque::new(),
            datagram_peers: HashMap::default(),
            departed: VecDeque::new(),
            watch_due: None,
            address: SocketAddrV4::new(config.ip, port),
            prefers_shm: config.prefers_shm,
            is_on_shm: config.is_on_shm,
            descriptors,
            links: Links::default(),
            directory: Directory::new(config.ports.clone()),
            listeners,
            provider,
        })
    }

    /// Readable when frames may have come, and when links may begin or end.
    pub fn descriptors(&self) -> [BorrowedFd<'_>; 2] {
        [Queue::Completions, Queue::Events].map(|queue| self.provider.descriptor(queue))
    }

    /// Readies the first of those for a sleep. False if there is more to poll.
    pub fn may_sleep(&self) -> bool {
        self.provider.may_sleep(Queue::Completions)
    }

    pub fn link_to(&self, address: &SocketAddrV4) -> Option<u32> {
        self.links.by_address.get(address).copied()
    }

    /// Whether the other end of a link is yet to be accepted, and has our own IP address.
    pub fn is_local_stranger(&self, link: u32) -> bool {
        (self.links.table.get(link))
            .is_some_and(|it| it.is_stranger() && it.peer.address.ip() == self.address.ip())
    }

    /// Lets the datagram queue pairs of a domain hear a peer.
    pub fn accept_datagrams(&mut self, link: u32, domain: DomainId) {
        let peer = &mut self.links.known(link).peer;
        peer.is_accepted = true;
        if !peer.domains.contains(&domain) {
            peer.domains.push(domain);
            self.datagram_peers
                .insert(peer.address, peer.domains.clone());
        }
    }

    /// Call once `local` has connected it. Its note goes with the next frame, which is management's.
    pub fn connect(&mut self, number: u32, (link, remote): (u32, u32), local: &mut Local) {
        let mut connection = Connection {
            number,
            link,
            remote,
            ..Connection::default()
        };
        connection.renew_credit(local);
        let peer = &mut self.links.known(link).peer;
        peer.is_accepted = true;
        peer.owe_note(&mut connection, Urgency::Soon);
        self.connections.insert(number, connection);
        self.links.list(link);
        self.is_busy = true;
    }

    /// Call when a queue pair has got a receive, or a turn at a shared one.
    pub fn give_credit(&mut self, number: u32, is_awaited: bool, local: &mut Local) {
        let Some(connection) = self.connections.get_mut(number) else {
            return;
        };
        let is_urgent = connection.renew_credit(local) || is_awaited;
        if connection.target.credit != connection.target.told_credit
            && let Some(link) = self.links.table.get_mut(connection.link)
        {
            let urgency = match is_urgent {
                true => Urgency::Soon,
                false => Urgency::Later,
            };
            link.peer.owe_note(connection, urgency);
            self.links.list(connection.link);
            if is_urgent {
                self.is_busy = true;
                self.send_notes(Some(Instant::now()));
            }
        }
    }

    /// Tells the peer, once, that a queue pair has closed and how far it had got.
    pub fn close(&mut self, number: u32, local: &Local) {
        let Some(connection) = self.connections.get_mut(number).filter(|it| !it.is_closed) else {
            return;
        };
        let is = |state| local.tables.queue(number).is(state, number);
        let state = match () {
            () if is(PublishedState::Refused) => State::Refused,
            () if is(PublishedState::Denied) => State::Denied,
            () => State::Closed,
        };
        (connection.is_closed, connection.target.response) = (true, None);
        let (note, link) = (connection.note(state), connection.link);
        self.send_or_keep(link, note.into(), &[]);
    }

    pub fn remove(&mut self, number: u32) {
        self.connections.remove(number);
    }

    /// Sends a frame that does not wait for its queue pair.
    pub(super) fn send_or_keep(&mut self, number: u32, header: Header, bytes: &[u8]) {
        let Some(link) = self.links.table.get_mut(number) else {
            return;
        };
        self.is_busy = true;
        if link.open_wire().is_some() {
            link.send_bytes(header, bytes, &mut self.connections);
        } else {
            link.peer.backlog.push_back((header, bytes.to_vec()));
            self.links.list(number);
        }
    }

    /// Whether libfabric holds any such memory. A link that keeps the caller waiting for too long is ended.
    pub fn is_copying(&mut self, guarded: Guarded) -> bool {
        let holds = |wire: &Wire| wire.pins().any(|pin| pin.holds(guarded));
        let link = match guarded {
            Guarded::Region(_) => self.links.find(holds),
            Guarded::Buffers(number) => self.connections.get_mut(number).map(|it| it.link),
        };
        let wire = link.and_then(|link| self.links.wire(link));
        let Some(wire) = wire.filter(|wire| holds(wire)) else {
            return false;
        };
        wire.cancel_landing(guarded);
        let since = wire.awaited_since.get_or_insert_with(Instant::now);
        if since.elapsed() > LONGEST_SILENCE {
            wire.failure = Some(libc::ETIMEDOUT);
            self.watch_due = Some(Instant::now());
        }
        true
    }

    /// Sends the urgent notes that are due by then, or all of them.
    pub fn send_notes(&mut self, now: Option<Instant>) {
        let (table, connections) = (&mut self.links.table, &mut self.connections);
        self.links.listed.retain(|&number| {
            let Some(link) = table.get_mut(number) else {
                return false;
            };
            let due = link.peer.notes_due;
            let is_due = due.is_some_and(|due| now.is_none_or(|now| due <= now));
            link.peer.is_in_dialogue &= !is_due;
            link.send_owed(is_due.then_some(Urgency::Soon), connections);
            link.is_listed = link.peer.needs_attention();
            link.is_listed
        });
    }

    /// Sends every note, and returns whether a frame has come or gone since the last call.
    pub fn tick(&mut self) -> bool {
        self.send_all_notes();
        if self.is_busy {
            self.watch_hosts_soon();
        }
        std::mem::take(&mut self.is_busy)
    }

    pub(super) fn send_all_notes(&mut self) {
        for &number in &self.links.listed {
            if let Some(link) = self.links.table.get_mut(number) {
                link.send_owed(Some(Urgency::Later), &mut self.connections);
            }
        }
        self.send_notes(None);
    }
}
