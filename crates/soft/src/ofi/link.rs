//! The links to other ports.

use std::net::SocketAddrV4;
use std::ops::Range;
use std::time::Instant;

use fabric::{Key, Segment};
use foldhash::HashMap;
use sys::slab::Slab;

use super::connection::Connections;
use super::frame::{Header, State};
use super::peer::{Peer, Urgency};
use super::wire::Wire;

pub const LINK_BITS: u32 = 14;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Calling,
    /// The peer has had no room for our call, or its own has crossed it. We call again later.
    Resting,
    Answering,
    Open,
}

pub struct Link {
    pub peer: Peer,
    pub phase: Phase,
    /// `None` while it rests.
    pub wire: Option<Wire>,
    pub since: Instant,
    pub calls: u32,
    /// How many of the queue pairs that wait for room may try now.
    pub turns: usize,
    /// The peer has called us, and so may be anyone.
    pub was_called: bool,
    /// Whether it is on the list of those that need attention.
    pub is_listed: bool,
    /// Its socket may hold bytes that are not acknowledged, so keep-alive does not watch it.
    pub has_sent: bool,
}

impl Link {
    /// It has called us, and the consumer has not accepted it.
    pub fn is_stranger(&self) -> bool {
        self.was_called && !self.peer.is_accepted
    }

    /// Closes its endpoint, if it has one, and gives it another.
    pub fn set_wire(&mut self, wire: Option<Wire>, phase: Phase) {
        (self.wire, self.phase, self.has_sent) = (wire, phase, true);
    }

    fn wire_with_room(&self) -> Option<&Wire> {
        (self.wire.as_ref()).filter(|wire| self.phase == Phase::Open && wire.has_room())
    }

    /// Its wire, if a frame of a request could go now.
    pub fn open_wire(&self) -> Option<&Wire> {
        (self.wire_with_room()).filter(|_| self.peer.backlog.is_empty())
    }

    /// Sends a frame, with a note if one is owed. There must be room.
    ///
    /// # Safety
    /// As for [`Wire::send`].
    pub unsafe fn send(
        &mut self,
        mut header: Header,
        (segments, part): (&[Segment], Range<usize>),
        request: Option<u64>,
        connections: &mut Connections,
    ) {
        // The backlog may hold an older note, which this one must not overtake.
        if header.note.state == State::Unknown && self.peer.backlog.is_empty() {
            header.note = (self.peer.next_note(connections, Urgency::Later)).unwrap_or_default();
        }
        self.has_sent = true;
        let wire = self.wire.as_mut().expect("it has room");
        // SAFETY: the caller's promise.
        unsafe { wire.send(header, segments, part, request) };
    }

    /// The same with a short payload of ours.
    pub fn send_bytes(&mut self, header: Header, bytes: &[u8], connections: &mut Connections) {
        let whole = [Segment {
            address: bytes.as_ptr() as u64,
            length: bytes.len() as u32,
            key: Key(0),
        }];
        // SAFETY: the segment is the slice, and is copied.
        unsafe { self.send(header, (&whole, 0..bytes.len()), None, connections) };
    }

    /// Sends what there is room for of the backlog, and of the notes down to `least`.
    pub fn send_owed(&mut self, least: Option<Urgency>, connections: &mut Connections) {
        while let Some(must_tell) = self.wire_with_room().map(Wire::must_tell) {
            if let Some((header, bytes)) = self.peer.backlog.pop_front() {
                self.send_bytes(header, &bytes, connections);
            } else if let Some(note) = least.and_then(|it| self.peer.next_note(connections, it)) {
                self.send_bytes(note.into(), &[], connections);
            } else if must_tell {
                self.send_bytes(Header::default(), &[], connections);
            } else {
                return;
            }
        }
    }
}

/// The number of a link is below those of the ports on `shm`, so `local` can tell all peers apart.
#[derive(Default)]
pub struct Links {
    pub table: Slab<Link, LINK_BITS, 24>,
    pub by_address: HashMap<SocketAddrV4, u32>,
    /// Those with a backlog, a note or a queue pair that waits for room.
    pub listed: Vec<u32>,
}

impl Links {
    pub fn insert(&mut self, address: SocketAddrV4, was_called: bool) -> Option<u32> {
        let link = Link {
            peer: Peer::new(0, address),
            phase: Phase::Resting,
            wire: None,
            since: Instant::now(),
            calls: 0,
            turns: 0,
            was_called,
            is_listed: false,
            has_sent: false,
        };
        let number = self.table.insert(link)?;
        self.known(number).peer.link = number;
        self.by_address.insert(address, number);
        Some(number)
    }

    /// One that was just found.
    pub fn known(&mut self, number: u32) -> &mut Link {
        self.table.get_mut(number).expect("the link exists")
    }

    pub fn wire(&mut self, number: u32) -> Option<&mut Wire> {
        self.table.get_mut(number)?.wire.as_mut()
    }

    /// The first that has such a wire.
    pub fn find(&self, is_it: impl Fn(&Wire) -> bool) -> Option<u32> {
        let mut links = self.table.iter();
        let (number, _) = links.find(|(_, link)| link.wire.as_ref().is_some_and(&is_it))?;
        Some(number)
    }

    pub fn remove(&mut self, number: u32) -> Option<Link> {
        let link = self.table.remove(number)?;
        self.by_address.remove(&link.peer.address);
        Some(link)
    }

    /// Call after anything that may have left a link something to send.
    pub fn list(&mut self, number: u32) {
        if let Some(link) = self.table.get_mut(number)
            && !std::mem::replace(&mut link.is_listed, true)
        {
            self.listed.push(number);
        }
    }
}
