//! How links begin: our calls, and those of others.
//!
//! Anyone may call. Until the consumer accepts it, a caller can send datagrams to connection management
//! and nothing more, and only so many such callers are kept.

use std::ffi::c_int;
use std::io;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use fabric::Token;
use foldhash::HashSet;
use sys::error::Result;
use zerocopy::IntoBytes;

use super::carrier::{MOST_LINKS_OFF_TCP, Ofi};
use super::greeting::{BadGreeting, Greeting, Purpose};
use super::library;
use super::link::{LINK_BITS, Phase};
use super::listeners::{STRANGER_PATIENCE, most_strangers};
use super::provider::{Called, Event, Request};
use super::socket::{Found, Socket};
use super::wire::Wire;
use crate::local::delivery::Caller;
use crate::local::state::{Local, exhausted};

const CALL_AGAIN_AFTER: Duration = Duration::from_millis(200);
const MOST_CALLS: u32 = 200;
/// Each takes a descriptor. Further qualifiers are reached only by the IA's own address.
const MOST_LISTENERS: usize = 64;

impl Ofi {
    /// Begins a link to a port that has none.
    pub fn call(&mut self, address: SocketAddrV4, local: &mut Local) -> Result<u32> {
        let is_stranger = self.departed.contains(&address);
        if is_stranger && !self.make_room_for_stranger(local) {
            let what = "links to callers that are not accepted";
            return Err(exhausted(most_strangers(), what));
        }
        let number = self.add_link(address, is_stranger)?;
        self.dial(number).map(|()| number).map_err(|code| {
            self.links.remove(number);
            library::call_failed(address, code)
        })
    }

    fn add_link(&mut self, address: SocketAddrV4, was_called: bool) -> Result<u32> {
        let most = if self.provider.is_on_tcp {
            1 << LINK_BITS
        } else {
            MOST_LINKS_OFF_TCP
        };
        self.watch_hosts_soon();
        let has_room = self.links.by_address.len() < most;
        let Some(Some(number)) = has_room.then(|| self.links.insert(address, was_called)) else {
            return Err(exhausted(most, "links to other hosts"));
        };
        if let Some(domains) = self.datagram_peers.get(&address) {
            let peer = &mut self.links.known(number).peer;
            (peer.is_accepted, peer.domains) = (true, domains.clone());
        }
        Ok(number)
    }

    pub(super) fn watch_hosts_soon(&mut self) {
        self.watch_due
            .get_or_insert_with(|| Instant::now() + Duration::from_secs(4));
    }

    fn new_wire(&mut self, number: u32, request: Option<&Request>) -> Called<Wire> {
        sys::standard_streams::reserve();
        self.endpoints_opened = self.endpoints_opened.wrapping_add(1);
        let tag = u64::from(number) << 16 | u64::from(self.endpoints_opened);
        Wire::open(&self.provider, request, tag)
    }

    /// The TCP sockets of the process that are not those of links.
    fn other_sockets(&mut self) -> impl Iterator<Item = Found> {
        let links = self.links.table.iter();
        let sockets = links.filter_map(|(_, link)| link.wire.as_ref()?.socket.as_ref());
        let known: HashSet<RawFd> = sockets.map(Socket::number).collect();
        self.descriptors
            .sockets(move |number| known.contains(&number))
    }

    /// Those of them that are our listeners, or have called one and not yet said who they are.
    pub(super) fn sockets_at_listeners(&mut self) -> Vec<Found> {
        let mut sockets: Vec<_> = self.other_sockets().collect();
        sockets.retain(|it| self.provider.is_on_tcp && self.listeners.has(it.local));
        sockets
    }

    fn adopt_socket(&mut self, wire: &mut Wire, remote: Option<SocketAddrV4>) -> Called {
        if self.provider.is_on_tcp {
            let local = wire.endpoint.local_address()?;
            let is_it = |it: &Found| {
                it.local == local && remote.is_none_or(|remote| it.remote == Some(remote))
            };
            let found = self.other_sockets().find(is_it).ok_or(libc::ENOTCONN)?;
            // SAFETY: it is the endpoint's, which is dropped after it.
            wire.socket = Some(unsafe { Socket::adopt(&found) });
        }
        Ok(())
    }

    pub(super) fn dial(&mut self, number: u32) -> Called {
        let (mut wire, link) = (self.new_wire(number, None)?, self.links.known(number));
        let address = link.peer.address;
        let mut greeting = Greeting::new(Purpose::Call, self.address);
        greeting.wanted = u32::from(address.port()).into();
        link.calls += 1;
        wire.endpoint.connect(address, greeting.as_bytes())?;
        self.adopt_socket(&mut wire, None)?;
        self.links
            .known(number)
            .set_wire(Some(wire), Phase::Calling);
        Ok(())
    }

    pub(super) fn take_event(&mut self, event: Event, local: &mut Local) {
        match event {
            Event::Request(request, data) => {
                let refusal = match Greeting::parse(&data) {
                    Ok((greeting, sender)) => self.answer(&request, &greeting, sender, local),
                    Err(_) => Some(Purpose::NotHere),
                };
                if let Some(purpose) = refusal {
                    let reason = Greeting::new(purpose, self.address);
                    self.listeners.reject(request, reason.as_bytes());
                }
            }
            Event::Connected(id) => match self.links.find(|it| it.endpoint.id() == id) {
                Some(number) => {
                    self.links.known(number).phase = Phase::Open;
                    self.links.list(number);
                    self.is_busy = true;
                }
                None => self.directory.hear(id, 0, &[]),
            },
            Event::Ended(id, code, reason) => match self.links.find(|it| it.endpoint.id() == id) {
                Some(number) if self.links.known(number).phase == Phase::Calling => {
                    self.take_refusal(number, code, &reason, local)
                }
                Some(number) => {
                    // Its last frames first.
                    self.poll(local, Caller::Library, false);
                    self.lose_to_hang_up(number, local);
                }
                None => self.directory.hear(id, code, &reason),
            },
        }
    }

    /// `None` if the request needs no rejection.
    fn answer(
        &mut self,
        request: &Request,
        greeting: &Greeting,
        sender: SocketAddrV4,
        local: &mut Local,
    ) -> Option<Purpose> {
        let is_listed = (self.listeners.qualifiers).contains_key(&greeting.qualifier.get());
        let is_our_protocol = local.management_qkey() == greeting.wanted.get();
        match greeting.purpose {
            Purpose::LookUp if is_listed && is_our_protocol => return Some(Purpose::Found),
            Purpose::LookUp if is_listed => return Some(Purpose::OtherProtocol),
            Purpose::Call if greeting.wanted == u32::from(self.address.port()) => {}
            _ => return Some(Purpose::NotHere),
        }
        // Or it could take the place of a peer on another host.
        if request.from.is_none_or(|from| from.ip() != sender.ip()) {
            return Some(Purpose::Translated);
        }
        // The same for a peer on this host, where shared memory checks the user.
        if sender == self.address || self.prefers_shm && (self.is_on_shm)(sender) {
            return Some(Purpose::UseSharedMemory);
        }
        let existing = self.link_to(&sender);
        let number = match existing.map(|number| (number, self.links.known(number).phase)) {
            // Of two calls that cross, that of the lower address stays.
            Some((number, Phase::Calling)) if sender < self.address => number,
            Some((number, Phase::Resting)) => number,
            None if self.make_room_for_stranger(local)
                && let Ok(number) = self.add_link(sender, true) =>
            {
                number
            }
            _ => return Some(Purpose::Later),
        };
        let answered = self.new_wire(number, Some(request)).and_then(|mut wire| {
            self.adopt_socket(&mut wire, request.from)?;
            wire.endpoint.accept().map(|()| wire)
        });
        match answered {
            Ok(wire) => self
                .links
                .known(number)
                .set_wire(Some(wire), Phase::Answering),
            // The endpoint has taken the request with it, so the caller sees a hang-up and calls again.
            Err(code) => {
                log::debug!("{}", library::error(&format!("answering {sender}"), code));
                existing.is_none().then(|| self.links.remove(number));
            }
        }
        None
    }

    fn make_room_for_stranger(&mut self, local: &mut Local) -> bool {
        let links = self.links.table.iter();
        let strangers = links.filter(|(_, link)| link.is_stranger());
        let strangers: Vec<_> = strangers.map(|(number, it)| (it.since, number)).collect();
        match strangers.iter().min() {
            _ if strangers.len() < most_strangers() => true,
            Some(&(since, oldest)) if since.elapsed() > STRANGER_PATIENCE => {
                self.lose(oldest, "has made no connection", local);
                true
            }
            _ => false,
        }
    }

    fn take_refusal(&mut self, number: u32, code: c_int, reason: &[u8], local: &mut Local) {
        use libc::{ECONNREFUSED, EHOSTUNREACH, ENETUNREACH, ETIMEDOUT};
        let has_tried_enough = self.links.known(number).calls >= MOST_CALLS;
        let cause = match Greeting::parse(reason).map(|(greeting, _)| greeting.purpose) {
            Ok(Purpose::Translated) => {
                "sees our call come from another IP address; ofi= does not work through NAT"
            }
            Ok(Purpose::UseSharedMemory) => {
                "takes this host's callers only on shared memory; both ends need the same DAPL_OFI_SHM"
            }
            Ok(purpose) if purpose != Purpose::Later => "has ended",
            Err(BadGreeting::Release(cause)) => return self.lose(number, &cause, local),
            Err(_) if matches!(code, ECONNREFUSED | EHOSTUNREACH | ENETUNREACH | ETIMEDOUT) => {
                &format!("was not reached: {}", io::Error::from_raw_os_error(code))
            }
            _ if has_tried_enough => "takes none of our calls",
            _ => {
                self.links.known(number).set_wire(None, Phase::Resting);
                return (self.resting).push_back((Instant::now() + CALL_AGAIN_AFTER, number));
            }
        };
        self.lose(number, cause, local);
    }

    /// Lets our IPv4 address and `qualifier` find this port.
    pub fn advertise(&mut self, qualifier: u16) -> Result<()> {
        sys::standard_streams::reserve();
        let ports = || self.directory.ports_for(qualifier);
        let port = match ports().find(|&port| self.listeners.has_port(port)) {
            Some(port) => port,
            None if self.listeners.count() > MOST_LISTENERS => {
                return Err(exhausted(MOST_LISTENERS, "ports for qualifiers"));
            }
            None => (self.listeners)
                .listen(ports(), &self.provider, &mut self.descriptors)
                .map_err(|code| library::error("listening for its callers", code))?,
        };
        self.listeners.qualifiers.insert(qualifier, port);
        Ok(())
    }

    /// Its port is closed at the next search for strangers.
    pub fn withdraw(&mut self, qualifier: u16) {
        self.listeners.qualifiers.remove(&qualifier);
        self.listeners.search_due = Some(Instant::now());
    }

    pub fn resolve(&mut self, listener: (Ipv4Addr, u16), token: Token, local: &mut Local) {
        sys::standard_streams::reserve();
        self.directory
            .resolve(listener, (self.address, local.management_qkey()), token);
    }
}
