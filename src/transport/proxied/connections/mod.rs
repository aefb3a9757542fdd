//! A client's view of the connections that the daemon manages for it.

mod calls;
mod news;

use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::shared::Shared;
use super::table::{Connection, Connections, Peer, Stage};
use crate::transport::direct::addressing::sender_address;
use crate::transport::read_warning;
use crate::transport::seam::{Event, SocketAddress};
use cm::{Address, CloseReason, agree_mtu};
use fabric::Mtu;
use fabric::settings::Role;
use proxy::mix::{Handshake, Message, Op};
use sys::error::Result;
use sys::sleep::earliest;

/// How long the daemon has to report an end that we know of already. It can tell a disconnect from
/// a death, and its word says that it has let go of the buffers.
const GRACE: Duration = Duration::from_millis(250);
const READING_INTERVAL: Duration = Duration::from_millis(1);

/// The connections under their lock, which is held across a call: the daemon's next event may
/// overtake its reply.
pub struct Manager<'a> {
    shared: &'a Shared,
    all: MutexGuard<'a, Connections>,
}

impl Shared {
    /// Works on the connections for a caller, and wakes the worker if that leaves it work.
    pub fn manage<T>(&self, work: impl FnOnce(&mut Manager<'_>) -> T) -> T {
        // The daemon's answer must not wait for the worker to end a nap.
        self.daemon.link.arm();
        let all = self.connections.lock();
        let mut manager = Manager { shared: self, all };
        let outcome = work(&mut manager);
        if manager.needs_worker() {
            self.daemon.wake_up.signal();
        }
        outcome
    }
}

impl<'a> Manager<'a> {
    /// For the worker, which reads events while it waits. The lock's holder may await a reply, and
    /// the original's daemon sends none until it has got rid of its events.
    pub fn for_worker(shared: &'a Shared) -> Self {
        loop {
            if let Some(all) = shared.connections.try_lock_for(READING_INTERVAL) {
                return Self { shared, all };
            }
            shared.read_events();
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

    fn connection(&mut self, serial: u64) -> &mut Connection {
        let connection = self.all.by_serial.get_mut(&serial);
        connection.expect("an endpoint keeps its connection, and news is checked")
    }

    fn enter(&mut self, serial: u64, stage: Stage) {
        self.connection(serial).stage = stage;
        match stage {
            Stage::Idle | Stage::Connected | Stage::Closed => self.all.expectant.remove(&serial),
            _ => self.all.expectant.insert(serial),
        };
    }

    fn set_deadline(&mut self, serial: u64, after: Option<Duration>, reason: CloseReason) {
        let new = after.and_then(|after| Instant::now().checked_add(after));
        let old = std::mem::replace(&mut self.connection(serial).deadline, new.zip(Some(reason)));
        if let Some((old, _)) = old {
            self.all.deadlines.remove(&(old, serial));
        }
        self.all.deadlines.extend(new.zip(Some(serial)));
    }

    /// Sends a step that only names the connection.
    fn tell(&mut self, op: Op, serial: u64) {
        let mut step = Handshake::default();
        (step.context, step.id) = (serial, self.connection(serial).id);
        self.shared.daemon.tell(&Message::request(op, &step));
    }

    /// Tells the daemon to end the connection, unless there is none or it has been told.
    fn hang_up(&mut self, serial: u64) {
        let stage = self.connection(serial).stage;
        if let Stage::Connecting | Stage::Accepted { .. } | Stage::Connected = stage {
            self.tell(Op::Disconnect, serial);
            self.enter(serial, Stage::Disconnecting);
        }
    }

    /// Flushes, and raises the endpoint's last event, unless that was done before.
    fn close(&mut self, serial: u64, reason: CloseReason, private_data: &[u8]) {
        // Over SCIF, nothing tells a silent success from a request that came too late.
        let all = self.shared.terms.extended || self.shared.daemon.loss().is_some();
        (self.shared).with_requests(|requests| requests.end(serial, all));
        self.raise_end(serial, reason, private_data);
    }

    /// The same, but what is with the daemon is left for it to flush.
    fn raise_end(&mut self, serial: u64, reason: CloseReason, private_data: &[u8]) {
        let connection = self.connection(serial);
        if connection.stage == Stage::Closed {
            return;
        }
        let endpoint = connection.token;
        connection.own.iter().for_each(|own| own.flush());
        self.enter(serial, Stage::Closed);
        self.set_deadline(serial, None, reason);
        self.all.events.push(Event::Closed {
            endpoint,
            reason,
            private_data: private_data.to_vec(),
        });
    }

    /// Readies a connection for the sender of a REQ or a REP, and gives the path's MTU.
    fn join(&mut self, serial: u64, theirs: &cm::Message) -> Result<Mtu> {
        let terms = &self.shared.terms;
        let device = &terms.description.device;
        let mtu = agree_mtu(device.mtu, theirs.mtu, terms.mtu_chosen);
        if terms.description.advertises_read {
            read_warning::check(theirs);
        }
        if let Some(own) = &self.connection(serial).own {
            let reads_out = device.limits.reads_out.min(theirs.reads_served());
            let (to, reads_in) = (&theirs.source.send, device.limits.reads_in);
            own.connect(&theirs.path_to(to, mtu, reads_in, reads_out))?;
        }
        self.connection(serial).peer.get_or_init(|| Peer {
            is_ours: theirs.is_marked,
            takes_reads: theirs.takes_reads() && terms.extended,
        });
        Ok(mtu)
    }

    /// Where an MSS client receives. On `shm` only the GID tells its process from the daemon's.
    fn own_address(&mut self, serial: u64) -> Option<Address> {
        let device = self.shared.terms.receiving_device()?.info();
        Some(Address {
            lid: device.lid,
            gid: device.gid,
            queue_pair: self.connection(serial).own.as_ref()?.number(),
            role: Some(Role::Mss),
            queue_pair_type: Address::RELIABLE,
            ..Address::default()
        })
    }

    fn address_of(&self, theirs: &cm::Message) -> SocketAddress {
        sender_address(&self.shared.terms.description.device, theirs)
    }
}
