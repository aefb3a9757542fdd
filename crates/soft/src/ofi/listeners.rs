//! The ports at which we listen: that of our address, and those at which qualifiers are looked up.
//!
//! libfabric keeps a socket that calls and says nothing for ever, and does not tell us of it. Each look at
//! the queue of events may let in one at each port. So we count the looks, and search for such sockets.

use std::cmp::Reverse;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::time::{Duration, Instant};

use foldhash::HashMap;
use rustix::process::{Resource, getrlimit};

use super::provider::{Called, Listener, Provider, Request};
use super::socket::{Descriptors, Found, Socket};

/// A caller that the consumer has not accepted keeps its place at least this long.
pub const STRANGER_PATIENCE: Duration = Duration::from_secs(5);
/// A search is due once so many sockets may have come in.
const MOST_UNSEEN: usize = 64;

/// Of each of the two kinds: the sockets that have said nothing, and the links that are not accepted.
pub fn most_strangers() -> usize {
    (getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 8).min(256) as usize
}

pub struct Listeners {
    ip: Ipv4Addr,
    /// The first is that of our address.
    all: Vec<(Option<Socket>, Listener)>,
    /// Our qualifiers, each with the port at which it is found.
    pub qualifiers: HashMap<u16, u16>,
    /// The sockets that had said nothing at the last search, and since when.
    silent: HashMap<SocketAddrV4, Instant>,
    /// How many may have come in since.
    unseen: usize,
    pub search_due: Option<Instant>,
}

impl Listeners {
    pub fn new(ip: Ipv4Addr) -> Self {
        Self {
            ip,
            all: Vec::new(),
            qualifiers: HashMap::default(),
            silent: HashMap::default(),
            unseen: 0,
            search_due: None,
        }
    }

    /// Listens at the first of these ports that is free, and returns that.
    pub fn listen(
        &mut self,
        ports: impl Iterator<Item = u16>,
        provider: &Provider,
        descriptors: &mut Descriptors,
    ) -> Called<u16> {
        let mut attempts = ports.map(|port| provider.listen(port));
        let listener = attempts
            .find(|it| !matches!(it, Err(libc::EADDRINUSE)))
            .ok_or(libc::EADDRINUSE)??;
        let (port, address) = (listener.port, SocketAddrV4::new(self.ip, listener.port));
        let found = descriptors
            .sockets(|_| false)
            .find(|it| provider.is_on_tcp && it.local == address && it.remote.is_none());
        // SAFETY: it is the listener's, which is dropped after it.
        let socket = found.map(|found| unsafe { Socket::adopt(&found) });
        self.all.push((socket, listener));
        Ok(port)
    }

    pub fn count(&self) -> usize {
        self.all.len()
    }

    pub fn has(&self, socket: SocketAddrV4) -> bool {
        *socket.ip() == self.ip && self.has_port(socket.port())
    }

    pub fn has_port(&self, port: u16) -> bool {
        self.all.iter().any(|(_, listener)| listener.port == port)
    }

    pub fn reject(&self, request: Request, reason: &[u8]) {
        let mut listeners = self.all.iter().map(|(_, listener)| listener);
        if let Some(listener) = listeners.find(|it| it.endpoint.id() == request.listener) {
            listener.reject(request, reason);
        }
    }

    /// Call after each look at the queue of events. True if the search must come before the next.
    pub fn count_look(&mut self, now: Instant) -> bool {
        self.search_due.get_or_insert(now + STRANGER_PATIENCE);
        self.unseen += self.all.len();
        self.unseen >= MOST_UNSEEN
    }

    /// Takes what a search has found at our ports. Shuts down the callers that are too many or too old, and
    /// closes the ports that are no longer needed.
    pub fn turn_away(&mut self, sockets: &[Found]) {
        let now = Instant::now();
        let dated = sockets.iter().filter_map(|socket| {
            let remote = socket.remote?;
            Some((*self.silent.get(&remote).unwrap_or(&now), remote, socket))
        });
        let mut callers: Vec<_> = dated.collect();
        callers.sort_by_key(|&(since, ..)| Reverse(since));
        let young = callers.partition_point(|&(since, ..)| now - since < STRANGER_PATIENCE);
        let (kept, unwanted) = callers.split_at(young.min(most_strangers()));
        for (_, _, socket) in unwanted {
            socket.shut_down();
        }
        self.search_due = kept.last().map(|&(since, ..)| since + STRANGER_PATIENCE);
        self.silent = (callers.iter().map(|&(since, remote, _)| (remote, since))).collect();
        self.unseen = 0;

        let own = self.all[0].1.port;
        let is_listed = |port| self.qualifiers.values().any(|&it| it == port);
        // libfabric's record of a caller points to its listener.
        let is_called = |port| callers.iter().any(|(_, _, it)| it.local.port() == port);
        self.all
            .retain(|(_, it)| it.port == own || is_listed(it.port) || is_called(it.port));
    }
}
