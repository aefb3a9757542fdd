//! Finding a listener from a plain IPv4 address and a qualifier.
//!
//! A listener binds an abstract socket named after its qualifier, and tells each caller its port.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::os::fd::AsRawFd;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags};
use rustix::process::{Resource, geteuid, getrlimit};

use super::identity::{self, UNMAPPED_USER};
use super::port::{Port, Watched};
use crate::local::delivery::OTHER_PROTOCOL;
use crate::local::news::{Due, News};
use fabric::{Event, Gid, MCM_QKEY, Route, Token, UCM_QKEY};
use sys::error::{Error, ErrorKind, Result};
use sys::fork::UnsharedFd;
use sys::standard_streams;

/// Names for each qualifier, so that a second listener, or a squatter, hides nobody.
const NAMES: u32 = 4;
/// The directory never takes one of the process's last descriptors.
const RESERVE: u64 = 24;
/// Servers publish their address before they listen.
const RETRY_FOR: Duration = Duration::from_secs(1);
/// For a listener that is there, but stopped or out of descriptors.
const ANSWER_WITHIN: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Directory {
    pub entries: HashMap<u16, UnsharedFd>,
    /// One for each qualifier, however many connects wait for it.
    lookups: HashMap<u16, Lookup>,
}

struct Lookup {
    tokens: Vec<Token>,
    /// When the latest of them asked.
    since: Instant,
    socket: Option<UnsharedFd>,
}

fn names(qkey: u32, qualifier: u16) -> impl Iterator<Item = String> {
    let user = geteuid().as_raw();
    (0..NAMES).map(move |nth| format!("user-{user}/{qkey:x}/{qualifier}/{nth}"))
}

/// A bind is no test of that, since `ip_nonlocal_bind` lets any address be bound.
pub fn is_own_address(address: Ipv4Addr) -> Result<bool> {
    if address.is_loopback() || address.is_unspecified() {
        return Ok(true);
    }
    standard_streams::reserve();
    let interfaces = nix::ifaddrs::getifaddrs()
        .map_err(|error| Error::system("listing this host's addresses", error))?;
    let mut addresses = interfaces.filter_map(|it| Some(it.address?.as_sockaddr_in()?.ip()));
    Ok(addresses.any(|own| own == address))
}

fn qkey(port: &Port) -> u32 {
    port.segment.header().management_qkey.load(Relaxed)
}

fn listens_under_other_protocol(port: &Port, qualifier: u16) -> bool {
    let other = if qkey(port) == MCM_QKEY {
        UCM_QKEY
    } else {
        MCM_QKEY
    };
    names(other, qualifier).any(|name| port.identity.call(&name).is_ok())
}

impl Directory {
    pub fn is_looking(&self) -> bool {
        !self.lookups.is_empty()
    }

    pub fn advertise(&mut self, port: &Port, qualifier: u16) -> rustix::io::Result<()> {
        if self.entries.contains_key(&qualifier) {
            return Err(Errno::ADDRINUSE);
        }
        let mut attempts = names(qkey(port), qualifier).map(|name| identity::listen(&name));
        let socket = attempts
            .find(|bound| !matches!(bound, Err(Errno::ADDRINUSE)))
            .ok_or(Errno::ADDRINUSE)??;
        // A new descriptor is the lowest free one, so its number counts those in use.
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        if socket.as_raw_fd() as u64 + RESERVE.max(limit / 4) > limit {
            return Err(Errno::MFILE);
        }
        port.watch(&socket, Watched::Entry(qualifier))?;
        self.entries.insert(qualifier, socket);
        Ok(())
    }

    pub fn answer_lookup(&self, port: &Port, qualifier: u16) -> rustix::io::Result<()> {
        let caller = port
            .identity
            .answer(self.entries.get(&qualifier).ok_or(Errno::AGAIN)?)?;
        let gid = port.identity.route.gid;
        let _ = rustix::net::send(&caller, &gid.0, SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        Ok(())
    }

    pub fn resolve(
        &mut self,
        port: &Port,
        (address, qualifier): (Ipv4Addr, u16),
        token: Token,
        news: &mut News,
    ) -> Result<()> {
        let refusal = if !is_own_address(address)? {
            Some(format!(
                "{address} is another host, and this IA uses shm, which joins processes on one host only; \
                 between hosts use ofa-v2-tcp or a verbs device"
            ))
        } else {
            (port.identity.is_unmapped()).then(|| UNMAPPED_USER.to_owned())
        };
        if let Some(cause) = refusal {
            let error = Error::new(ErrorKind::Unreachable, cause);
            news.raise(Event::Resolved(token, Err(error)));
            return Ok(());
        }
        let since = Instant::now();
        let lookup = self.lookups.entry(qualifier).or_insert(Lookup {
            tokens: Vec::new(),
            since,
            socket: None,
        });
        lookup.tokens.push(token);
        lookup.since = since;
        self.continue_lookup(port, qualifier, news);
        news.due |= Due::TICK;
        Ok(())
    }

    pub fn continue_lookups(&mut self, port: &Port, news: &mut News) {
        for qualifier in self.lookups.keys().copied().collect::<Vec<_>>() {
            self.continue_lookup(port, qualifier, news);
        }
    }

    pub fn continue_lookup(&mut self, port: &Port, qualifier: u16, news: &mut News) {
        let names = names(qkey(port), qualifier);
        let Some(lookup) = self.lookups.get_mut(&qualifier) else {
            return;
        };
        let mut is_crowded = false;
        if lookup.socket.is_none() {
            let calls = names.map(|name| port.identity.call(&name));
            let mut calls = calls.inspect(|call| is_crowded |= matches!(call, Err(Errno::AGAIN)));
            let socket = calls.find_map(|call| call.ok());
            lookup.socket =
                socket.filter(|socket| port.watch(socket, Watched::Lookup(qualifier)).is_ok());
        }
        let mut answer = [0; 16];
        match lookup
            .socket
            .as_ref()
            .map(|socket| rustix::net::recv(socket, &mut answer, RecvFlags::DONTWAIT))
        {
            Some(Ok((16, _))) => {
                let route = identity::route_of(Gid(answer));
                return self.end_lookup(qualifier, Ok(route), news);
            }
            Some(Err(Errno::AGAIN)) => {}
            _ => lookup.socket = None,
        }
        let patience = if lookup.socket.is_some() || is_crowded {
            ANSWER_WITHIN
        } else {
            RETRY_FOR
        };
        if lookup.since.elapsed() > patience {
            let cause =
                format!("no process of this user on this host listens on qualifier {qualifier}");
            let error = match listens_under_other_protocol(port, qualifier) {
                true => Error::new(ErrorKind::Unreachable, OTHER_PROTOCOL),
                false => Error::new(ErrorKind::BadAddress, cause),
            };
            self.end_lookup(qualifier, Err(error), news);
        }
    }

    fn end_lookup(&mut self, qualifier: u16, outcome: Result<Route>, news: &mut News) {
        for token in self
            .lookups
            .remove(&qualifier)
            .into_iter()
            .flat_map(|lookup| lookup.tokens)
        {
            news.raise(Event::Resolved(token, outcome.clone()));
        }
    }
}
