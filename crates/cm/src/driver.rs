//! Runs the [`Machine`] on a device, for the library and for the daemon.
//!
//! The driver carries the machine's datagrams, looks peers up, and ends what waits for a peer that
//! cannot be reached. Its owner has the queue pairs: after every input, it acts on what
//! [`Driver::poll_event`] gives.

use std::collections::VecDeque;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::address::Address;
use crate::config::Config;
use crate::machine::{CloseReason, Event, Machine, Offer};
use crate::mailbox::{Mail, Mailbox, MailboxConfig};
use crate::table::ConnectionId;
use fabric::{Device, Route, Token};
use sys::error::{Error, ErrorKind, Result};
use sys::sleep::{earliest, sleep};

/// Whom a connect asks for.
#[derive(Debug, PartialEq, Eq)]
pub enum Remote {
    Known(Route),
    LookUp(Ipv4Addr),
}

pub struct Driver {
    pub mailbox: Mailbox,
    pub machine: Machine,
    /// The device of the mailbox, which also advertises listeners and looks them up.
    pub device: Arc<dyn Device>,
    /// This port, with its management queue pair.
    pub address: Address,
    /// The owner's other drivers on this port: its number for each, by LID and management queue pair.
    pub neighbours: Arc<Mutex<HashMap<(u16, u32), u32>>>,
    /// Datagrams for those need no device. The owner hands them over.
    pub local_mail: VecDeque<(u32, Vec<u8>)>,
    /// Says in the log whose connect has failed.
    pub log_prefix: String,
}

impl Driver {
    /// `config` is given the number of the management queue pair.
    pub fn open(
        device: Arc<dyn Device>,
        sizes: &MailboxConfig,
        config: impl FnOnce(u32) -> Config,
    ) -> Result<Self> {
        let mailbox = Mailbox::open(&*device, sizes)?;
        let config = config(mailbox.number());
        log::debug!(
            "{:?}, queues {} and {}, burst {}, entry bits {}, array bits {}, {} ports",
            config.timers,
            sizes.depth,
            sizes.completion_depth,
            sizes.send_burst,
            config.entry_bits,
            config.array_bits,
            1u32 << config.array_bits,
        );
        Ok(Self {
            mailbox,
            address: config.address,
            machine: Machine::new(config)?,
            device,
            neighbours: Arc::default(),
            local_mail: VecDeque::new(),
            log_prefix: String::new(),
        })
    }

    /// The machine's next event. When there is none, its datagrams are sent.
    pub fn poll_event(&mut self) -> Option<Event> {
        let event = self.machine.poll_event();
        while event.is_none()
            && let Some(transmit) = self.machine.poll_transmit()
        {
            match self.neighbour_at(transmit.to) {
                Some(receiver) => self.local_mail.push_back((receiver, transmit.bytes)),
                None => self.mailbox.send(transmit.to, &transmit.bytes),
            }
        }
        event
    }

    fn neighbour_at(&self, to: Route) -> Option<u32> {
        let is_this_port = to.lid != 0 || to.gid == self.address.gid;
        let place = (to.lid, to.management_queue_pair);
        is_this_port.then(|| self.neighbours.lock().get(&place).copied())?
    }

    /// Gives the machine one thing from the mailbox. False if that is empty.
    pub fn receive(&mut self, now: Instant) -> bool {
        match self.mailbox.poll() {
            Some(Mail::Datagram(bytes, sender)) => {
                self.machine.handle_datagram_from(now, bytes, sender)
            }
            Some(Mail::Undeliverable(route, error)) => self.on_unreachable(now, route, &error),
            None => return false,
        }
        true
    }

    /// On a `scif` device a card has a LID of its own, but every daemon listens on the host's.
    pub fn has_card_ports(&self) -> bool {
        self.device.info().name.starts_with("scif")
    }

    /// Sends a REQ, or starts its look-up. `given` is the consumer's whole address, where that was read.
    ///
    /// An absent peer ends the connect with an event, as it would later on. Any other error is the
    /// caller's, who ignores the connection's events.
    pub fn connect(
        &mut self,
        now: Instant,
        (to, qualifier): (Remote, u16),
        given: Option<Address>,
        offer: &Offer,
        private_data: &[u8],
        timeout: Option<Duration>,
    ) -> Result<ConnectionId> {
        let id = (self.machine).connect(now, qualifier, offer, private_data, timeout)?;
        let started = match to {
            Remote::Known(route) => self.send_request(now, id, route, given),
            Remote::LookUp(address) => {
                self.machine.looking_up(id, address);
                self.device.resolve(address, qualifier, Token(id.0))
            }
        };
        if let Err(error) = started {
            if error.kind != ErrorKind::Unreachable {
                self.machine.fail(now, id, CloseReason::Disconnected);
                return Err(error);
            }
            self.fail_connect(now, id, &error);
        }
        Ok(id)
    }

    fn send_request(
        &mut self,
        now: Instant,
        id: ConnectionId,
        to: Route,
        given: Option<Address>,
    ) -> Result<()> {
        // With none, the REQ says what a peer like us would have published.
        let address = given.unwrap_or(Address::of_port(to, self.address.role));
        let route = match self.has_card_ports() {
            true => self.address.route(to.management_queue_pair),
            false => to,
        };
        if self.neighbour_at(route).is_none() {
            self.mailbox.prepare(route)?;
        }
        self.machine.resolved(now, id, route, address)
    }

    fn fail_connect(&mut self, now: Instant, id: ConnectionId, error: &Error) {
        log::error!("{}cannot connect: {error}", self.log_prefix);
        self.machine.fail(now, id, CloseReason::Unreachable);
    }

    /// Takes the device's `Unreachable`.
    pub fn on_unreachable(&mut self, now: Instant, route: Route, error: &Error) {
        self.mailbox.forget(route);
        if self.machine.unreachable(now, route) {
            log::error!("{}cannot connect: {error}", self.log_prefix);
        }
    }

    /// Takes the device's `Resolved`.
    pub fn on_resolved(&mut self, now: Instant, token: Token, outcome: Result<Route>) {
        let id = ConnectionId(token.0);
        let next = match outcome {
            _ if !self.machine.is_resolving(id) => return,
            Ok(route) => self.send_request(now, id, route, None),
            Err(error) if error.kind == ErrorKind::BadAddress => {
                log::debug!("{}cannot connect: {error}", self.log_prefix);
                return self.machine.fail(now, id, CloseReason::NoListener);
            }
            Err(error) => self.machine.look_up_again(id, error, |address, qualifier| {
                self.device.resolve(address, qualifier, token)
            }),
        };
        if let Err(error) = next {
            self.fail_connect(now, id, &error);
        }
    }

    /// Waits until the last datagram has left. Nobody else may be servicing the device.
    pub fn finish_sending(&mut self, deadline: Instant) {
        while !self.mailbox.flush() && Instant::now() < deadline {
            let patience = self.device.service(&mut Vec::new());
            // A peer that is closing too waits for us to make room.
            while self.mailbox.poll().is_some() && Instant::now() < deadline {}
            if !self.mailbox.flush() {
                let until = patience.map(|patience| Instant::now() + patience);
                sleep([self.device.descriptor()], earliest(until, Some(deadline)));
            }
        }
    }

    pub fn library_counters(&self) -> Vec<(&'static str, u64)> {
        let mut counters = self.machine.counters.of_library();
        counters.push(("DCNT_IA_CM_REQ_FULLQ_POLL", self.mailbox.counters.delayed));
        counters
    }

    pub fn daemon_counters(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        let mail = self.mailbox.counters;
        let of_mailbox = [
            ("MCM_CM_TX_POLL", mail.send_polls),
            ("MCM_CM_RX_POLL", mail.receive_polls),
            ("MCM_CM_MSG_POST", mail.receives_posted),
            ("MCM_CM_REQ_FULLQ_POLL", mail.delayed),
        ];
        (of_mailbox.into_iter()).chain(self.machine.counters.of_daemon())
    }

    pub fn reset_counters(&mut self) {
        self.mailbox.counters = Default::default();
        self.machine.counters = Default::default();
    }
}
