//! What a [`Machine`](super::Machine) is told once.

use std::time::Duration;

use super::address::Address;
use fabric::settings::{Protocol, Settings};
use fabric::{DeviceInfo, Mtu};

#[derive(Clone, Debug)]
pub struct Config {
    pub protocol: Protocol,
    /// This port, with its management queue pair and its role. Rejects carry it.
    pub address: Address,
    /// MCM's source id: a host's process id, and 0 in the daemon.
    pub process_id: u32,
    /// How many RDMA reads each of the owner's MCM queue pairs serves at once.
    pub read_depth: u8,
    pub timers: Timers,
    /// How often each peer process is probed. `None` where the fabric tells of a peer's death.
    pub probe_interval: Option<Duration>,
    /// The port table grows by 2 to this power.
    pub entry_bits: u32,
    /// It ends at 2 to this power: no less than `entry_bits`, and no more than 24.
    pub array_bits: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timers {
    /// The first waits for a REP, an RTU and a DREP.
    pub rep: Duration,
    pub rtu: Duration,
    pub drep: Duration,
    /// How often a REQ or a REP is sent in all.
    pub tries: u32,
    /// How often a DREQ is sent again. The last one is not waited for.
    pub dreq_retries: u32,
    /// How long a closed connection still answers repeated messages.
    pub time_wait: Duration,
}

impl Timers {
    /// Those of a host process.
    pub fn from_settings(protocol: Protocol, settings: &Settings) -> Self {
        let (rep, rtu, drep) = match protocol {
            Protocol::Mcm => (4000, 2000, None),
            Protocol::Ucm if settings.is_large_job() => (16000, 16000, Some(400)),
            Protocol::Ucm => (800, 800, Some(200)),
        };
        let rtu = settings.ucm_rtu_time.unwrap_or(Duration::from_millis(rtu));
        let drep = drep.map_or(rtu, Duration::from_millis);
        Self {
            rep: settings.ucm_rep_time.unwrap_or(Duration::from_millis(rep)),
            rtu,
            drep: settings.ucm_drep_time.unwrap_or(drep),
            tries: settings.ucm_retry,
            dreq_retries: settings.ucm_dreq_retry,
            time_wait: settings.ucm_wait_time,
        }
    }
}

/// The wait after a message has been sent `sends` times. It doubles from one resend to the next.
pub(super) fn backoff(protocol: Protocol, first: Duration, sends: u32) -> Duration {
    let doublings = match protocol {
        // UCM doubles the time since the first send, so its first two waits are equal.
        Protocol::Ucm => sends.saturating_sub(2),
        Protocol::Mcm => sends.saturating_sub(1),
    };
    // A day is for ever, and keeps the clock's arithmetic from overflowing.
    let wait = first.saturating_mul(2u32.saturating_pow(doublings));
    wait.min(Duration::from_secs(24 * 60 * 60))
}

/// A peer that names no MTU uses 2048, unless the site has `chosen` one with `DAPL_IB_MTU`.
pub fn agree_mtu(local: Mtu, peer: Option<Mtu>, chosen: bool) -> Mtu {
    local.min(peer.unwrap_or(if chosen { local } else { Mtu::Bytes2048 }))
}

/// By default 10 s. It scales with `DAPL_ACK_TIMER`, as do the 35 s that a probe takes to fail.
pub fn probe_interval(device: &DeviceInfo, settings: &Settings) -> Option<Duration> {
    let ack_timeout = Duration::from_nanos(4096 << settings.ack_timer);
    (!device.link_layer.is_in_software())
        .then(|| (3 * ack_timeout).clamp(Duration::from_secs(1), Duration::from_secs(10)))
}
