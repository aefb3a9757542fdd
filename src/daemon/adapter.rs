//! One open port of a device, with the connection management that its clients share.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::config::Config;
use super::counters::Counters;
use crate::cm::{self, Address, Backoff, ConnectionId, Machine, Timers, wire};
use crate::error::Result;
use crate::fabric::mailbox::{Mailbox, MailboxConfig};
use crate::fabric::{Device, Route, Token};
use crate::settings::{Protocol, Settings};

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
    pub device: Arc<dyn Device>,
    pub counters: Arc<Counters>,
    pub connections: HashMap<ConnectionId, Owner>,
    pub route: Route,
}

impl Adapter {
    pub fn new(device: Arc<dyn Device>, config: &Config) -> Result<Self> {
        let mail = MailboxConfig {
            qkey: wire::qkey(Protocol::Mcm),
            depth: config.mcm_depth,
            completion_depth: config.mcm_depth,
            send_burst: SEND_BURST,
        };
        let mailbox = Mailbox::open(&*device, &mail)?;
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
            entry_bits: defaults.ucm_entry_bits.into(),
            array_bits: defaults.ucm_array_bits.into(),
        })?;
        Ok(Self {
            mailbox,
            machine,
            device,
            counters: Arc::default(),
            connections: HashMap::new(),
            route,
        })
    }

    /// On a `scif` device a card has a LID of its own, but every daemon listens on the host's.
    pub fn has_card_ports(&self) -> bool {
        self.device.info().name.starts_with("scif")
    }

    /// Ends a connection whose client must hear no more of it.
    pub fn abandon(&mut self, id: ConnectionId) {
        self.connections.remove(&id);
        (self.machine).fail(Instant::now(), id, cm::CloseReason::Disconnected);
    }

    pub fn counter_values(&self) -> impl Iterator<Item = (&'static str, u64)> {
        let mail = self.mailbox.counters;
        let of_mailbox = [
            ("MCM_CM_TX_POLL", mail.send_polls),
            ("MCM_CM_RX_POLL", mail.receive_polls),
            ("MCM_CM_MSG_POST", mail.receives_posted),
            ("MCM_CM_REQ_FULLQ_POLL", mail.delayed),
        ];
        let of_machine = self.machine.counters().of_daemon();
        self.counters.values().chain(of_mailbox).chain(of_machine)
    }

    pub fn reset_counters(&mut self) {
        self.counters.reset();
        self.mailbox.counters = Default::default();
        self.machine.reset_counters();
    }
}
