//! The links to other ports.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use fabric::Route;
use foldhash::HashMap;
use sys::fork::UnsharedFd;

use super::doorbell::MOST_LINKS;
use super::peer::Peer;
use super::ring::Entry;
use super::segment::Header;
use crate::local::delivery::Violation;

/// How far our own greeting has got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Greeting {
    /// The peer's queue of callers was full.
    Calling,
    /// The peer has called, and speaks first.
    Listening,
    Owed,
    Sent,
}

pub struct Link {
    pub socket: Arc<UnsharedFd>,
    /// 0 until the peer that called us has said who it is.
    pub port: u32,
    pub route: Route,
    /// 0 until it is known. Each of its connections asks for it.
    process: Cell<u32>,
    pub greeting: Greeting,
    /// `None` until the peer's greeting has come.
    pub peer: Option<Peer>,
    /// After a violation the link only waits for the peer to hang up, and so to let go of its ring.
    pub cut: bool,
    /// The violation, until the thread has acted on it.
    pub violation: Option<Violation>,
    /// The position of the next inbound entry.
    pub next: u64,
    /// Whether data has come since the thread's last tick.
    pub busy: bool,
    /// Datagrams that wait for the greeting or for room.
    pub backlog: VecDeque<(Entry, Vec<u8>)>,
}

impl Link {
    /// `None` if the peer is outside our PID namespace.
    pub fn process(&self) -> Option<u32> {
        if self.process.get() == 0 {
            (self.process).set(sys::hand_over::credentials(&self.socket).ok()?.pid as u32);
        }
        Some(self.process.get()).filter(|&process| process != 0)
    }

    pub fn peer_name(&self) -> String {
        (self.process()).map_or("a peer".into(), |it| format!("process {it}"))
    }

    /// Announces a datagram that has just gone into the ring. False if it is for management, which
    /// will not hear it.
    pub fn announce_datagram(peer: &Peer, port: u32, entry: &Entry) -> bool {
        if entry.queue_pair != port {
            peer.announce();
            return true;
        }
        peer.announce_quietly();
        peer.wake_thread();
        Header::beside(&peer.tables).management_qkey.load(Relaxed) == entry.key
    }

    /// Sends what there is room for. False as above.
    pub fn send_backlog(&mut self) -> bool {
        let mut is_heard = true;
        while let (Some(peer), Some((entry, bytes))) = (&mut self.peer, self.backlog.front()) {
            if !peer.outbound.has_room(bytes.len()) {
                peer.outbound.ring().awaited.raise();
                if !peer.outbound.has_room(bytes.len()) {
                    peer.wake_thread();
                    break;
                }
            }
            peer.outbound.push_bytes(entry, bytes);
            is_heard &= Self::announce_datagram(peer, self.port, entry);
            self.backlog.pop_front();
        }
        is_heard
    }
}

/// Links by their number, which is also that of their inbound ring.
#[derive(Default)]
pub struct Links {
    slots: Vec<Option<Link>>,
    /// A port that calls itself has both ends, and sends on the first. Any other has one link.
    by_port: HashMap<u32, Vec<usize>>,
}

impl Links {
    pub fn vacancy(&self) -> Option<usize> {
        let free = self.slots.iter().position(Option::is_none);
        Some(free.unwrap_or(self.slots.len())).filter(|&number| number < MOST_LINKS)
    }

    pub fn insert(&mut self, number: usize, socket: UnsharedFd, greeting: Greeting) {
        if number == self.slots.len() {
            self.slots.push(None);
        }
        self.slots[number] = Some(Link {
            socket: Arc::new(socket),
            port: 0,
            route: Route::default(),
            process: Cell::new(0),
            greeting,
            peer: None,
            cut: false,
            violation: None,
            next: 0,
            busy: false,
            backlog: VecDeque::new(),
        });
    }

    pub fn identify(&mut self, number: usize, port: u32, route: Route) {
        if let Some(link) = self.get_mut(number).filter(|link| link.port == 0) {
            (link.port, link.route) = (port, route);
            self.by_port.entry(port).or_default().push(number);
        }
    }

    /// Stops a port from being found, and gives its links. They stay until they are removed.
    pub fn forget(&mut self, port: u32) -> Vec<usize> {
        self.by_port.remove(&port);
        let links = self.iter().filter(|(_, link)| link.port == port);
        links.map(|(number, _)| number).collect()
    }

    pub fn remove(&mut self, number: usize) -> Option<Link> {
        self.slots.get_mut(number)?.take()
    }

    /// The `nth` link with a port. We send on the first.
    pub fn to_port(&self, port: u32, nth: usize) -> Option<usize> {
        self.by_port.get(&port)?.get(nth).copied()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, number: usize) -> Option<&mut Link> {
        self.slots.get_mut(number)?.as_mut()
    }

    #[inline(always)]
    pub fn peer(&mut self, number: usize) -> Option<&mut Peer> {
        self.get_mut(number)?.peer.as_mut()
    }

    /// One more than the highest number in use.
    pub fn span(&self) -> usize {
        self.slots.len()
    }

    /// Whether any link has been busy since the last call.
    pub fn take_busy(&mut self) -> bool {
        let links = self.slots.iter_mut().flatten();
        links.fold(false, |any, link| any | std::mem::take(&mut link.busy))
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Link)> {
        let slots = self.slots.iter().enumerate();
        slots.filter_map(|(number, link)| Some((number, link.as_ref()?)))
    }
}
