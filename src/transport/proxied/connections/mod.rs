//! A client's view of the connections that the daemon manages for it.

mod calls;
mod news;

use std::collections::{BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::shared::Shared;
use crate::transport::direct::addressing::socket_address;
use crate::transport::{Event, RequestId, SocketAddress};
use cm::{Address, CloseReason, agree_mtu};
use fabric::settings::Role;
use fabric::{Mtu, Path, QueuePair, Route, Token};
use proxy::mix::{Handshake, Message, Op};
use sys::error::Result;
use sys::sleep::earliest;

/// How long the daemon has to report an end that we know of already. It can tell a disconnect from
/// a death, and its word says that it has let go of the buffers.
const GRACE: Duration = Duration::from_millis(250);
const READING_INTERVAL: Duration = Duration::from_millis(1);

/// An endpoint, as far as its connection goes. Its serial is its context in messages.
pub struct Party {
    token: Token,
    pair: u32,
    own: Option<Arc<dyn QueuePair>>,
    reads_in: u8,
    stage: Stage,
    /// The daemon's id for the connection.
    id: u32,
    /// When we end the connection ourselves, and as what.
    deadline: Option<(Instant, CloseReason)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Idle,
    Connecting,
    Accepted { peer: SocketAddress },
    Connected,
    Disconnecting,
    Closed,
}

impl Party {
    pub fn new(token: Token, pair: u32, own: Option<Arc<dyn QueuePair>>, reads_in: u8) -> Self {
        Self {
            token,
            pair,
            own,
            reads_in,
            stage: Stage::Idle,
            id: 0,
            deadline: None,
        }
    }

    /// A step that only names the connection.
    fn step(&self, op: Op, serial: u64) -> Message {
        let step = Handshake {
            context: serial,
            id: self.id,
            ..Handshake::default()
        };
        Message::request(op, &step)
    }
}

/// A request that waits for its answer, turned round as the daemon gave it.
struct Request {
    step: Handshake,
    turned: cm::Message,
}

#[derive(Default)]
pub struct Connections {
    parties: HashMap<u64, Party>,
    requests: HashMap<RequestId, Request>,
    deadlines: BTreeSet<(Instant, u64)>,
    /// Connects that may still be unanswered when it is time to say so, oldest first.
    unanswered: VecDeque<(Instant, u64, Route, u16)>,
    /// The parties that wait for a word from the daemon.
    expectant: HashSet<u64>,
    /// For the worker to deliver.
    events: Vec<Event>,
    /// When the worker will next take a turn unasked.
    next_turn: Option<Instant>,
    /// The loss of the daemon or the device has been made known.
    failed: bool,
}

/// The connections under their lock, which is held across a call: the daemon's next event may
/// overtake its reply.
pub struct Manager<'a> {
    shared: &'a Shared,
    all: MutexGuard<'a, Connections>,
}

impl<'a> Manager<'a> {
    pub fn new(shared: &'a Shared) -> Self {
        let all = shared.connections.lock();
        Self { shared, all }
    }

    /// For the worker, which reads events while it waits. The lock's holder may await a reply, and
    /// the original's daemon sends none until it has got rid of its events.
    pub fn for_worker(shared: &'a Shared) -> Self {
        loop {
            if let Some(all) = shared.connections.try_lock_for(READING_INTERVAL) {
                return Self { shared, all };
            }
            shared.with_traffic(|traffic| traffic.read(&shared.daemon));
        }
    }

    /// Whether there is an event to deliver, or a deadline that the worker would oversleep.
    pub fn needs_worker(&mut self) -> bool {
        let before = self.all.next_turn;
        self.all.next_turn = earliest(self.next_deadline(), before);
        self.all.next_turn != before || !self.all.events.is_empty()
    }

    pub fn is_expectant(&self) -> bool {
        !self.all.expectant.is_empty()
    }

    fn next_deadline(&self) -> Option<Instant> {
        let deadline = self.all.deadlines.first().map(|&(deadline, _)| deadline);
        earliest(deadline, self.all.unanswered.front().map(|&(due, ..)| due))
    }

    fn party(&mut self, serial: u64) -> &mut Party {
        let party = self.all.parties.get_mut(&serial);
        party.expect("an endpoint keeps its party, and news is checked")
    }

    fn enter(&mut self, serial: u64, stage: Stage) {
        self.party(serial).stage = stage;
        match stage {
            Stage::Idle | Stage::Connected | Stage::Closed => self.all.expectant.remove(&serial),
            _ => self.all.expectant.insert(serial),
        };
    }

    fn set_deadline(&mut self, serial: u64, after: Option<Duration>, reason: CloseReason) {
        let new = after.and_then(|after| Instant::now().checked_add(after));
        let old = std::mem::replace(&mut self.party(serial).deadline, new.zip(Some(reason)));
        if let Some((old, _)) = old {
            self.all.deadlines.remove(&(old, serial));
        }
        self.all.deadlines.extend(new.zip(Some(serial)));
    }

    /// Tells the daemon to end the connection, unless there is none or it has been told.
    fn hang_up(&mut self, serial: u64) {
        let (daemon, party) = (&self.shared.daemon, self.party(serial));
        if let Stage::Connecting | Stage::Accepted { .. } | Stage::Connected = party.stage {
            daemon.tell(&party.step(Op::Disconnect, serial));
            self.enter(serial, Stage::Disconnecting);
        }
    }

    /// Flushes, and raises the endpoint's last event, unless that was done before.
    fn close(&mut self, serial: u64, reason: CloseReason, private_data: &[u8]) {
        let is_lost = self.shared.daemon.loss().is_some();
        (self.shared).with_traffic(|traffic| traffic.ledger.end(serial, is_lost));
        self.raise_end(serial, reason, private_data);
    }

    /// The same, but what is with the daemon is left for it to flush.
    fn raise_end(&mut self, serial: u64, reason: CloseReason, private_data: &[u8]) {
        let party = self.party(serial);
        if party.stage == Stage::Closed {
            return;
        }
        let endpoint = party.token;
        party.own.iter().for_each(|own| own.flush());
        self.enter(serial, Stage::Closed);
        self.set_deadline(serial, None, reason);
        self.all.events.push(Event::Closed {
            endpoint,
            reason,
            private_data: private_data.to_vec(),
        });
    }

    /// Readies a party for the sender of a REQ or a REP, and gives the path's MTU.
    fn join(&mut self, serial: u64, theirs: &cm::Message) -> Result<Mtu> {
        let terms = &self.shared.terms;
        let device = &terms.description.device;
        let mtu = agree_mtu(device.mtu, theirs.mtu, terms.mtu_chosen);
        if !theirs.is_marked {
            (self.shared).with_traffic(|traffic| traffic.ledger.meet_original(serial));
        }
        if let Some(own) = &self.party(serial).own {
            let sender = &theirs.source.send;
            own.connect(&Path {
                route: sender.route(theirs.source_queue_pair),
                queue_pair: sender.queue_pair,
                mtu,
                reads_in: device.limits.reads_in,
                reads_out: device.limits.reads_out.min(theirs.reads_served()),
            })?;
        }
        Ok(mtu)
    }

    /// Where an MSS client receives. On `shm` only the GID tells its process from the daemon's.
    fn own_address(&mut self, serial: u64) -> Option<Address> {
        let device = self.shared.terms.receiving_device()?.info();
        Some(Address {
            lid: device.lid,
            gid: device.gid,
            queue_pair: self.party(serial).own.as_ref()?.number(),
            role: Some(Role::Mss),
            queue_pair_type: Address::RELIABLE,
            ..Address::default()
        })
    }

    /// The address that the sender's `dat_ia_query` gives, so that it can be connected to.
    fn address_of(&self, theirs: &cm::Message) -> SocketAddress {
        let port = Address::of_port(theirs.source_route(), theirs.source.receive.role);
        socket_address(&self.shared.terms.description.device, &port)
    }
}
