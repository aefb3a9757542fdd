//! A management queue pair on an open port, with its connections.
//!
//! SCIF's clients share one, as under the original. A client on the Unix link has its own, and so
//! its own address and qualifiers. A device has one at most, so that takes another open of it.

mod set;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::config::Config;
use super::counters::Counters;
use cm::mailbox::{Mailbox, MailboxConfig};
use cm::{Address, Backoff, ConnectionId, Machine, Timers, wire};
use fabric::settings::{Protocol, Settings};
use fabric::{Device, Route, Token};
use proxy::link::Place;
pub use set::{Adapters, SHARED};
use sys::error::{Error, Result};

pub const DREP_TIME: Duration = Duration::from_secs(1);
pub const DREQ_RETRIES: u32 = 5;
const SEND_BURST: u32 = 50;

/// One of a client's objects. It is what the tokens of the fabric and of the machine stand for.
#[derive(Clone, Copy, Debug)]
pub struct Owner {
    pub client: u32,
    pub object: u32,
}

impl From<Owner> for Token {
    fn from(owner: Owner) -> Self {
        Self(u64::from(owner.client) << 32 | u64::from(owner.object))
    }
}

impl From<Token> for Owner {
    fn from(Token(token): Token) -> Self {
        Self {
            client: (token >> 32) as u32,
            object: token as u32,
        }
    }
}

pub struct Adapter {
    pub mailbox: Mailbox,
    pub machine: Machine,
    /// Where the data moves. All adapters of a port share it, and the next two.
    pub device: Arc<dyn Device>,
    pub counters: Arc<Counters>,
    /// The clients that have an adapter of their own, by its management queue pair.
    pub neighbours: Arc<Mutex<HashMap<u32, u32>>>,
    /// The device of the mailbox, which also advertises listeners and looks them up.
    pub management: Arc<dyn Device>,
    /// When that wants its next service.
    pub service_due: Option<Instant>,
    pub connections: HashMap<ConnectionId, Owner>,
    pub route: Route,
    _place: Option<Place>,
}

impl Adapter {
    pub fn new(
        device: Arc<dyn Device>,
        management: Arc<dyn Device>,
        place: Option<Place>,
        config: &Config,
    ) -> Result<Self> {
        let mail = MailboxConfig {
            qkey: wire::qkey(Protocol::Mcm),
            depth: config.mcm_depth,
            completion_depth: config.mcm_depth,
            send_burst: SEND_BURST,
        };
        let mailbox = Mailbox::open(&*management, &mail)?;
        let route = Route {
            lid: device.info().lid,
            gid: device.info().gid,
            management_queue_pair: mailbox.number(),
        };
        let defaults = Settings::default();
        let machine = Machine::new(cm::Config {
            protocol: Protocol::Mcm,
            address: Address::of_port(route, None),
            process_id: 0,
            read_depth: device.info().limits.reads_in.min(cm::DAEMON_READ_DEPTH),
            timers: Timers {
                backoff: Backoff::FromLast,
                rep: config.mcm_req_timeout_ms,
                rtu: config.mcm_rep_timeout_ms,
                drep: DREP_TIME,
                tries: config.mcm_retry_count,
                dreq_retries: DREQ_RETRIES,
                time_wait: defaults.ucm_wait_time,
            },
            probe_interval: cm::probe_interval(device.info(), &Settings::from_env()),
            entry_bits: defaults.ucm_entry_bits.into(),
            array_bits: defaults.ucm_array_bits.into(),
        })?;
        Ok(Self {
            mailbox,
            machine,
            device,
            counters: Arc::default(),
            neighbours: Arc::default(),
            management,
            service_due: Some(Instant::now()),
            connections: HashMap::new(),
            route,
            _place: place,
        })
    }

    /// On a `scif` device a card has a LID of its own, but every daemon listens on the host's.
    pub fn has_card_ports(&self) -> bool {
        self.device.info().name.starts_with("scif")
    }

    /// The client of this daemon that a route leads to. Its mail needs no device.
    pub fn neighbour_at(&self, to: Route) -> Option<u32> {
        let is_this_port = to.lid == self.route.lid && (to.lid != 0 || to.gid == self.route.gid);
        let neighbour = self
            .neighbours
            .lock()
            .get(&to.management_queue_pair)
            .copied();
        neighbour.filter(|_| is_this_port)
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.machine
            .next_timeout()
            .into_iter()
            .chain(self.service_due)
            .min()
    }

    pub fn on_unreachable(&mut self, route: Route, error: &Error) {
        self.mailbox.forget(route);
        if self.machine.unreachable(Instant::now(), route) {
            log::error!("a client cannot connect: {error}");
        }
    }

    /// Ends a connection whose client must hear no more of it.
    pub fn abandon(&mut self, id: ConnectionId) {
        self.connections.remove(&id);
        (self.machine).fail(Instant::now(), id, cm::CloseReason::Disconnected);
    }

    /// Those of its mailbox and its machine.
    pub fn counter_values(&self) -> impl Iterator<Item = (&'static str, u64)> + use<> {
        let mail = self.mailbox.counters;
        let of_mailbox = [
            ("MCM_CM_TX_POLL", mail.send_polls),
            ("MCM_CM_RX_POLL", mail.receive_polls),
            ("MCM_CM_MSG_POST", mail.receives_posted),
            ("MCM_CM_REQ_FULLQ_POLL", mail.delayed),
        ];
        let of_machine = self.machine.counters().of_daemon();
        of_mailbox.into_iter().chain(of_machine)
    }

    pub fn reset_counters(&mut self) {
        self.mailbox.counters = Default::default();
        self.machine.reset_counters();
    }
}
