//! The one table of the library's variables. Parsing, `dapl-info settings` and `docs/settings.md`
//! all come from it.

mod instance;
pub mod value;

use std::ffi::OsString;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

pub use instance::{DEFAULT_PROXY_SOCKET, InstanceData, Network, OPTIONS, Protocol, Role};
use value::Accepts::{self, Mask, Mtu, Number, Switch};
use value::Numeric;

/// One row of the table.
pub struct Variable {
    pub name: &'static str,
    pub accepts: Accepts,
    pub meaning: &'static str,
    /// The default in words, where it depends on the protocol or the device.
    varying_default: Option<&'static str>,
    get: fn(&Settings) -> Option<u64>,
    set: fn(&mut Settings, u64),
    warned: AtomicBool,
}

macro_rules! table {
    (@words) => { None };
    (@words $words:literal) => { Some($words) };
    ($($name:literal $field:ident: $type:ty = $default:expr $(=> $words:literal)?,
        $accepts:expr, $meaning:literal;)*) => {
        /// A field is `None` where its default depends on the protocol or the device.
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct Settings {
            $(#[doc = $meaning] pub $field: $type,)*
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        pub static VARIABLES: [Variable; [$($name),*].len()] = [$(Variable {
            name: $name,
            accepts: $accepts,
            meaning: $meaning,
            varying_default: table!(@words $($words)?),
            get: |settings| settings.$field.to_number(),
            set: |settings, number| settings.$field = Numeric::from_number(number),
            warned: AtomicBool::new(false),
        },)*];
    };
}

const HOUR_MS: u64 = 3_600_000;
const C_INT_MAX: u64 = i32::MAX as u64;

table! {
    "DAPL_DBG_TYPE" dbg_type: u32 = 3, Mask(0xffff_ffff),
        "What is logged: 0x1 errors, 0x2 warnings, 0x4 events, 0x8 connections, 0x10 endpoints, \
         0x20 devices and the proxy link, 0x100 other calls, 0x20000 extensions, 0x1000000 the version.";
    "DAPL_DBG_LEVEL" dbg_level: u32 = 0, Mask(0xffff_ffff),
        "A second mask, added to `DAPL_DBG_TYPE`.";
    "DAPL_DBG_DEST" dbg_dest: u8 = 1, Number(0, 3),
        "Where the log goes: 1 standard error, 2 syslog, 3 both.";
    "DAPL_COUNTERS" counters: bool = false, Switch,
        "Log an IA's messages, bytes, waits and retries for each peer, when it is closed.";
    "DAPL_COUNTERS_TIME" counters_time: Duration = Duration::ZERO, Number(0, HOUR_MS),
        "Log them at this interval too, in ms. Any value but 0 turns `DAPL_COUNTERS` on.";
    "DAPL_DBG_SYS_MEM" dbg_sys_mem: u8 = 5, Number(0, 100),
        "Accepted, with no effect.";
    "DAPL_LOOPBACK" loopback: bool = false, Switch,
        "Accepted, with no effect.";

    "DAPL_ACK_TIMER" ack_timer: u8 = 20, Number(0, 31),
        "The adapter waits 4.096 µs times 2 to this power for an acknowledgement.";
    "DAPL_ACK_RETRY" ack_retry: u8 = 7, Number(0, 7),
        "Resends of an unacknowledged packet.";
    "DAPL_RNR_TIMER" rnr_timer: u8 = 12, Number(0, 31),
        "The verbs code for the pause when the receiver is not ready; 12 is 0.64 ms.";
    "DAPL_RNR_RETRY" rnr_retry: u8 = 7, Number(0, 7),
        "Resends when the receiver is not ready; 7 is endless.";
    "DAPL_GLOBAL_ROUTING" global_routing: bool = false, Switch,
        "Send a global route header on InfiniBand. RoCE always has one.";
    "DAPL_HOP_LIMIT" hop_limit: u8 = 255, Number(0, 255),
        "The hop limit in the global route header.";
    "DAPL_TCLASS" tclass: u8 = 0, Number(0, 255),
        "The traffic class in the global route header.";
    "DAPL_GID_INDEX" gid_index: Option<u8> = None => "the RoCE v2 GID of the IPv4 address; 0 on InfiniBand",
        Number(0, 255), "The entry of the port's GID table to send from.";
    "DAPL_IB_MTU" ib_mtu: Option<u32> = None => "the port's", Mtu,
        "An upper bound on the path MTU, in bytes. Any other value means 4096.";
    "DAPL_IB_PKEY" ib_pkey: u16 = 0, Mask(0xffff),
        "The partition key of data queue pairs, membership bit included; 0 is the port's first.";
    "DAPL_IB_SL" ib_sl: u8 = 0, Number(0, 15),
        "The service level.";
    "DAPL_MAX_INLINE" max_inline: Option<u32> = None => "256 for MCM, 64 for UCM", Number(0, 4096),
        "The most bytes to put in the work request itself.";
    "DAPL_WR_MAX" wr_max: Option<u32> = None => "the device's", Number(1, 1 << 24),
        "A cap on the depth of an endpoint's queues.";
    "DAPL_DISCONNECT_TIME" disconnect_time: Duration = Duration::from_secs(10), Number(0, HOUR_MS),
        "How long a graceful disconnect waits for the next of its requests to complete, in ms.";

    "DAPL_MCM_WR_MAX" mcm_wr_max: Option<u32> = None => "the device's; 500 on a card",
        Number(1, 1 << 24), "A cap on the depth of an endpoint's queues under MCM.";
    "DAPL_MCM_MSG_MAX" mcm_msg_max: Option<u32> = None => "the device's; 8388608 on a card",
        Number(1, 1 << 31), "A cap on the bytes of one transfer under MCM.";
    "DAPL_MCM_PORT_ID" mcm_port_id: u16 = 68, Number(1, 65535),
        "The SCIF port of mpxyd.";
    "DAPL_MCM_ALWAYS_PROXY" mcm_always_proxy: bool = false, Switch,
        "Use mpxyd on a host too.";
    "DAPL_MCM_MFO" mcm_mfo: bool = false, Switch,
        "Ask for full offload on a card. Automatic for `qib` and `hfi` devices.";
    "DAPL_MCM_RDMA_READ" mcm_rdma_read: Option<bool> = None => "on; off where SCIF is present", Switch,
        "Whether an IA advertises `DAT_IB_RDMA_READ`. The `read=` option overrides it.";

    "DAPL_OFI_SHM" ofi_shm: bool = true, Switch,
        "Whether an IA with `ofi=` reaches the peers on its own host through shared memory. Turn it \
         off to try libfabric on one machine.";

    "DAPL_UCM_RETRY" ucm_retry: u32 = 10, Number(1, 255),
        "How often a connection request or reply is sent. The wait doubles each time.";
    "DAPL_UCM_REP_TIME" ucm_rep_time: Option<Duration> = None
        => "4000 for MCM, 800 for UCM (16000 in a large job)",
        Number(1, HOUR_MS), "The first wait for a connection reply, in ms.";
    "DAPL_UCM_RTU_TIME" ucm_rtu_time: Option<Duration> = None
        => "2000 for MCM, 800 for UCM (16000 in a large job)",
        Number(1, HOUR_MS), "The first wait for the confirmation of a reply, in ms.";
    "DAPL_UCM_DREQ_RETRY" ucm_dreq_retry: u32 = 1, Number(0, 255),
        "Resends of a disconnect request.";
    "DAPL_UCM_DREP_TIME" ucm_drep_time: Option<Duration> = None
        => "DAPL_UCM_RTU_TIME for MCM, 200 for UCM (400 in a large job)",
        Number(1, HOUR_MS), "The first wait for a disconnect reply, in ms.";
    "DAPL_UCM_WAIT_TIME" ucm_wait_time: Duration = Duration::from_secs(60), Number(0, HOUR_MS),
        "How long a closed connection is remembered, to answer late messages, in ms.";
    "DAPL_UCM_TIMER" ucm_timer: Duration = Duration::from_millis(200), Number(1, HOUR_MS),
        "Accepted, with no effect: timers fire when they are due, not on a tick.";
    "DAPL_UCM_QP_SIZE" ucm_qp_size: Option<u32> = None => "500 (5000 in a large UCM job)",
        Number(1, 1 << 20), "The depth of the queue pair that carries connection messages. It keeps at least 500 receives.";
    "DAPL_UCM_CQ_SIZE" ucm_cq_size: Option<u32> = None => "500 (5000 in a large UCM job)",
        Number(1, 1 << 20), "The depth of its completion queues.";
    "DAPL_UCM_TX_BURST" ucm_tx_burst: Option<u32> = None => "50 (100 in a large UCM job)",
        Number(1, 1 << 20), "Connection messages sent before their completions are collected.";
    "DAPL_UCM_ENTRY_BITS" ucm_entry_bits: u8 = 11, Number(1, 24),
        "The port table grows by 2 to this power slots at a time.";
    "DAPL_UCM_ARRAY_BITS" ucm_array_bits: u8 = 18, Number(1, 24),
        "The port table holds 2 to this power slots; raised to at least `DAPL_UCM_ENTRY_BITS`.";

    "DAPL_NETWORK_NODES" network_nodes: u32 = 32, Number(1, C_INT_MAX),
        "The nodes in the job.";
    "DAPL_NETWORK_PPN" network_ppn: u32 = 32, Number(1, C_INT_MAX),
        "The processes on each node.";
    "DAPL_NETWORK_PROCESS_NUM" network_process_num: Option<u32> = None
        => "DAPL_NETWORK_NODES times DAPL_NETWORK_PPN",
        Number(1, C_INT_MAX), "The processes in the job.";
    "DAPL_NETWORK_TRESHOLD" network_treshold: u32 = 1024, Number(0, C_INT_MAX),
        "A job with more processes than this is large, which matters only to UCM. The spelling is the original's.";
}

/// A variable whose text was not acceptable.
pub struct Complaint {
    pub variable: &'static Variable,
    pub message: String,
}

impl Variable {
    /// Its value in `settings`, as a person would write it.
    pub fn show(&self, settings: &Settings) -> String {
        match (self.get)(settings) {
            Some(number) => self.accepts.show(number),
            None => self.varying_default.unwrap_or_default().to_owned(),
        }
    }

    pub fn default_value(&self) -> String {
        self.show(&Settings::default())
    }
}

impl Settings {
    /// Reads the environment. Each bad variable draws one warning in the life of the process.
    pub fn from_env() -> Self {
        let (settings, complaints) = Self::read(std::env::var_os);
        for Complaint { variable, message } in complaints {
            if !variable.warned.swap(true, Ordering::Relaxed) {
                log::warn!("{message}");
            }
        }
        settings
    }

    /// Reads the variables that `look_up` knows, and logs nothing.
    pub fn read(look_up: impl Fn(&'static str) -> Option<OsString>) -> (Self, Vec<Complaint>) {
        let mut settings = Self::default();
        let mut complaints = Vec::new();
        for variable in &VARIABLES {
            let Variable { name, accepts, .. } = variable;
            let Some(text) = look_up(name) else { continue };
            let text = text.to_string_lossy();
            if let Some(number) = accepts.read(&text) {
                (variable.set)(&mut settings, number);
                continue;
            }
            if *accepts == Mtu {
                // As in the original, where it also changes the MTU agreed with an old peer.
                (variable.set)(&mut settings, 4096);
            }
            let used = variable.show(&settings);
            let message = format!("{name}={text:?} is not {accepts}; using {used}");
            complaints.push(Complaint { variable, message });
        }
        settings.counters |= !settings.counters_time.is_zero();
        (settings, complaints)
    }

    /// Whether UCM's defaults for a large job apply.
    pub fn is_large_job(&self) -> bool {
        let product = self.network_nodes.saturating_mul(self.network_ppn);
        self.network_process_num.unwrap_or(product) > self.network_treshold
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, text: &str) -> (Settings, Vec<Complaint>) {
        Settings::read(|asked| (asked == name).then(|| text.into()))
    }

    #[test]
    fn both_ends_of_every_range_reach_their_field() {
        for variable in &VARIABLES {
            let Number(least, most) = variable.accepts else {
                continue;
            };
            for number in [least, most] {
                let (settings, complaints) = with(variable.name, &number.to_string());
                assert!(complaints.is_empty(), "{}", variable.name);
                assert_eq!((variable.get)(&settings), Some(number));
            }
        }
    }

    #[test]
    fn a_bad_value_draws_one_complaint_with_name_range_and_value_used() {
        for variable in &VARIABLES {
            for text in ["", " ", "junk", "-1", "12x", "99999999999", &"9".repeat(40)] {
                let (settings, complaints) = with(variable.name, text);
                let [Complaint { message, .. }] = &complaints[..] else {
                    panic!("{}={text}", variable.name);
                };
                assert!(message.starts_with(variable.name));
                assert!(message.contains(&variable.accepts.to_string()));
                assert!(!variable.show(&settings).is_empty());
                assert!(message.ends_with(&variable.show(&settings)));
                assert!(variable.accepts == Mtu || settings == Settings::default());
            }
        }
    }

    #[test]
    fn an_unknown_mtu_means_4096() {
        assert_eq!(with("DAPL_IB_MTU", "1500").0.ib_mtu, Some(4096));
        assert_eq!(with("DAPL_IB_MTU", "0x400").0.ib_mtu, Some(1024));
    }

    #[test]
    fn a_job_is_large_from_1025_processes() {
        assert!(!Settings::default().is_large_job());
        assert!(!with("DAPL_NETWORK_PROCESS_NUM", "1024").0.is_large_job());
        assert!(with("DAPL_NETWORK_PROCESS_NUM", "1025").0.is_large_job());
        assert!(with("DAPL_NETWORK_NODES", "2147483647").0.is_large_job());
    }
}
