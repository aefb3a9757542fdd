//! A group's connections, each made when it is first sent on.
//!
//! A member rejects a call that it cannot take yet, and the caller tries again. When two call each
//! other at once, the call of the lower rank wins.

use std::sync::Arc;
use std::time::{Duration, Instant};

use collective::{Buffer, Fault, HEADER_BYTES, Rank, Wire};
use dat_abi::*;
use fabric::{Key, RemoteAddress};
use zerocopy::IntoBytes;

use super::address::{Address, Greeting, digest};
use super::link::{Link, Registered};
use super::site::Site;
use crate::dat::cr::Cr;
use crate::dat::handle::Handle;
use crate::dat::refusal::Refusal;

const SHORTEST_BACKOFF: Duration = Duration::from_millis(1);
pub const LONGEST_BACKOFF: Duration = Duration::from_millis(64);

#[derive(Default)]
enum Connection {
    #[default]
    Absent,
    /// With how long to wait if it is rejected.
    Calling(Box<Link>, Duration),
    BackingOff(Instant, Duration),
    Accepted(Box<Link>),
    Established(Box<Link>),
    Ended,
}

pub struct Links {
    site: Arc<Site>,
    group: u32,
    me: Rank,
    addresses: Vec<Address>,
    /// A digest of `addresses`.
    members: u64,
    pub is_formed: bool,
    connections: Vec<Connection>,
    sends_under_way: usize,
}

/// The group and the rank that an endpoint serves.
pub fn owner_of(ep: Handle) -> (u32, Rank) {
    ((ep.context() >> 32) as u32, ep.context() as u32 as Rank)
}

fn fault(rank: Rank) -> impl Fn(Refusal) -> Fault {
    move |Refusal { code, cause }| {
        let cause = cause.map_or(format!("error {code:#x}"), |it| it.1);
        Fault::Local(format!("on the connection to rank {rank}: {cause}"))
    }
}

impl Links {
    pub fn new(site: Arc<Site>, group: u32, me: Rank, addresses: Vec<Address>) -> Self {
        Self {
            site,
            group,
            me,
            members: digest(&addresses),
            is_formed: false,
            connections: addresses.iter().map(|_| Connection::Absent).collect(),
            addresses,
            sends_under_way: 0,
        }
    }

    fn new_link(&self, rank: Rank) -> Result<Box<Link>, Fault> {
        let context = u64::from(self.group) << 32 | rank as u64;
        (Link::new(&self.site, context).map(Box::new)).map_err(fault(rank))
    }

    #[cold]
    fn call(&mut self, to: Rank) -> Result<(), Fault> {
        let backoff = match self.connections[to] {
            Connection::Absent => SHORTEST_BACKOFF,
            Connection::BackingOff(end, backoff) if end <= Instant::now() => {
                LONGEST_BACKOFF.min(2 * backoff)
            }
            _ => return Ok(()),
        };
        let greeting = Greeting {
            group: self.group.into(),
            from: (self.me as u32).into(),
            to: (to as u32).into(),
            is_formed: u32::from(self.is_formed).into(),
            members: self.members.into(),
        };
        let (link, address) = (self.new_link(to)?, &self.addresses[to]);
        let (qualifier, greeting) = (address.qualifier.get().into(), greeting.as_bytes());
        (link
            .ep
            .connect(&address.port, qualifier, DAT_TIMEOUT_INFINITE, greeting))
        .map_err(fault(to))?;
        self.connections[to] = Connection::Calling(link, backoff);
        Ok(())
    }

    pub fn is_for_this_member(&self, greeting: &Greeting) -> bool {
        let (from, to) = (greeting.from.get() as Rank, greeting.to.get() as Rank);
        greeting.members == self.members
            && to == self.me
            && from != to
            && from < self.addresses.len()
    }

    /// False if the caller is to try again.
    pub fn accept(&mut self, request: &Cr, from: Rank) -> Result<bool, Fault> {
        match self.connections[from] {
            Connection::Absent | Connection::BackingOff(..) => {}
            Connection::Calling(..) if from < self.me => {}
            _ => return Ok(false),
        }
        let link = self.new_link(from)?;
        (request.accept(Some(link.ep.clone()), &[])).map_err(fault(from))?;
        self.connections[from] = Connection::Accepted(link);
        Ok(true)
    }

    /// `None` for the late events of an endpoint that is gone.
    pub fn find(&mut self, rank: Rank, ep: Handle) -> Option<&mut Link> {
        self.link(rank).filter(|link| link.ep.handle == ep)
    }

    fn link(&mut self, rank: Rank) -> Option<&mut Link> {
        match self.connections.get_mut(rank)? {
            Connection::Calling(link, _) | Connection::Accepted(link) => Some(link),
            Connection::Established(link) => Some(link),
            _ => None,
        }
    }

    pub fn note_established(&mut self, rank: Rank) {
        let connection = &mut self.connections[rank];
        *connection = match std::mem::take(connection) {
            Connection::Calling(link, _) | Connection::Accepted(link) => {
                Connection::Established(link)
            }
            other => other,
        };
    }

    pub fn note_rejected(&mut self, rank: Rank) {
        if let Connection::Calling(_, backoff) = self.connections[rank] {
            self.connections[rank] = Connection::BackingOff(Instant::now() + backoff, backoff);
        }
    }

    pub fn note_sent(&mut self, rank: Rank) {
        self.link(rank).into_iter().for_each(Link::note_sent);
        self.sends_under_way -= 1;
    }

    pub fn end(&mut self, rank: Rank) {
        self.sends_under_way -= self.link(rank).map_or(0, |it| it.sends_under_way());
        self.connections[rank] = Connection::Ended;
    }

    pub fn end_all(&mut self) {
        (0..self.connections.len()).for_each(|rank| self.end(rank));
    }
}

impl Wire for Links {
    fn send(
        &mut self,
        to: Rank,
        header: &[u8; HEADER_BYTES],
        payload: Buffer,
    ) -> Result<bool, Fault> {
        let Connection::Established(link) = &mut self.connections[to] else {
            return self.call(to).map(|()| false);
        };
        let is_sent = link.send(header, payload).map_err(fault(to))?;
        self.sends_under_way += usize::from(is_sent);
        Ok(is_sent)
    }

    fn expose(&mut self, to: Rank, buffer: Buffer) -> Result<u32, Fault> {
        let exposed = Registered::new(&self.site, buffer, DAT_MEM_PRIV_REMOTE_WRITE_FLAG);
        let exposed = exposed.map_err(fault(to))?;
        let link = self.link(to).ok_or(Fault::Lost(to))?;
        Ok(link.exposed.insert(exposed).remote_key)
    }

    fn conceal(&mut self, from: Rank) {
        self.link(from).into_iter().for_each(|it| it.exposed = None);
    }

    fn write(&mut self, to: Rank, buffer: Buffer, address: u64, key: u32) -> Result<bool, Fault> {
        let Connection::Established(link) = &mut self.connections[to] else {
            return Ok(false);
        };
        let key = Key(key);
        let target = RemoteAddress { address, key };
        link.write(&self.site, buffer, target).map_err(fault(to))?;
        Ok(true)
    }

    fn is_writing(&self, to: Rank) -> bool {
        matches!(&self.connections[to], Connection::Established(link) if link.is_writing())
    }

    fn is_idle(&self) -> bool {
        self.sends_under_way == 0
    }
}
