//! A management queue pair on an open port, with its connections.
//!
//! SCIF's clients share one, as under the original. A client on the Unix link has its own, and so
//! its own address and qualifiers. A device has one at most, so that takes another open of it.

use std::collections::HashMap;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::config::Config;
use super::counters::Counters;
use cm::mailbox::MailboxConfig;
use cm::{Address, ConnectionId, Driver, Timers, wire};
use fabric::settings::{Protocol, Settings};
use fabric::{Device, Route, Token};
use proxy::link::Permit;
use sys::error::Result;
use sys::sleep::earliest;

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
    pub cm: Driver,
    /// Where the data moves. All adapters of a port share it, and the counters.
    pub device: Arc<dyn Device>,
    pub counters: Arc<Counters>,
    /// When the driver's device wants its next service.
    pub service_due: Option<Instant>,
    pub connections: HashMap<ConnectionId, Owner>,
    _permit: Option<Permit>,
}

impl Adapter {
    pub fn new(
        device: Arc<dyn Device>,
        management: Arc<dyn Device>,
        permit: Option<Permit>,
        config: &Config,
    ) -> Result<Self> {
        let mail = MailboxConfig {
            qkey: wire::qkey(Protocol::Mcm),
            depth: config.mcm_depth,
            completion_depth: config.mcm_depth,
            send_burst: SEND_BURST,
        };
        // On libfabric the LID tells one open from another, and the GID leads to the data.
        let lid = management.info().lid;
        let route = |management_queue_pair| Route {
            lid,
            gid: device.info().gid,
            management_queue_pair,
        };
        let defaults = Settings::default();
        let mut cm = Driver::open(management, &mail, |number| cm::Config {
            protocol: Protocol::Mcm,
            address: Address::of_port(route(number), None),
            process_id: 0,
            read_depth: device.info().limits.reads_in.min(cm::DAEMON_READ_DEPTH),
            timers: Timers {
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
        cm.log_prefix = "a client ".into();
        Ok(Self {
            cm,
            device,
            counters: Arc::default(),
            service_due: Some(Instant::now()),
            connections: HashMap::new(),
            _permit: permit,
        })
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.cm.device.descriptor()
    }

    pub fn deadline(&self) -> Option<Instant> {
        earliest(self.cm.machine.next_timeout(), self.service_due)
    }

    /// Ends a connection whose client must hear no more of it.
    pub fn abandon(&mut self, id: ConnectionId) {
        self.connections.remove(&id);
        self.cm
            .machine
            .fail(Instant::now(), id, cm::CloseReason::Disconnected);
    }
}
