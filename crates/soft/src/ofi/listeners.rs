//! The ports at which we listen: that of our address, and those at which qualifiers are looked up.

use std::net::{Ipv4Addr, SocketAddrV4};

use super::provider::{Called, Listener, Provider};
use super::socket::{Descriptors, Socket};

pub struct Listeners {
    ip: Ipv4Addr,
    /// The first is that of our address.
    all: Vec<(Option<Socket>, Listener)>,
}

impl Listeners {
    pub fn new(ip: Ipv4Addr) -> Self {
        Self {
            ip,
            all: Vec::new(),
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

    pub fn find(&self, id: usize) -> Option<&Listener> {
        let mut listeners = self.all.iter().map(|(_, listener)| listener);
        listeners.find(|it| it.endpoint.id() == id)
    }

    /// Closes the others, but never that of our address.
    pub fn keep(&mut self, is_wanted: impl Fn(u16) -> bool) {
        let first = self.all[0].1.port;
        self.all
            .retain(|(_, listener)| listener.port == first || is_wanted(listener.port));
    }
}
