//! The one table of mpxyd.conf's keys. The shipped file and `docs/settings.md` come from it.

mod field;
mod file;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::time::Duration;

pub use field::Affinity;
use field::{Field, Group, Path};

use fabric::settings::DEFAULT_PROXY_SOCKET;
use fabric::settings::value::Accepts::{Mask, Mode, Number, Switch};

/// One row of the table.
pub struct Key {
    pub name: &'static str,
    pub meaning: &'static str,
    pub accepts: fn() -> String,
    /// `None` where the key is unset.
    pub get: fn(&Config) -> Option<String>,
    /// `None` if the text is not acceptable.
    set: fn(&mut Config, &str) -> Option<()>,
}

macro_rules! table {
    ($($field:ident: $type:ty = $default:expr, $accepts:expr, $meaning:literal;)*) => {
        #[derive(Clone, Debug, PartialEq, Eq)]
        pub struct Config {
            $(#[doc = $meaning] pub $field: $type,)*
        }

        impl Default for Config {
            fn default() -> Self {
                Self { $($field: $default,)* }
            }
        }

        pub static KEYS: &[Key] = &[$(Key {
            name: stringify!($field),
            meaning: $meaning,
            accepts: || $accepts.to_string(),
            get: |config| $accepts.format(&config.$field),
            set: |config, text| $accepts.parse(text).map(|value| config.$field = value),
        },)*];
    };
}

const C_INT_MAX: u64 = i32::MAX as u64;

table! {
    log_file: PathBuf = std::env::temp_dir().join("mpxyd.log"), Path,
        "The log, emptied at each start: a path, `stdout` or `stderr`. If it cannot be opened, the log \
         says so and goes to standard output.";
    log_level: u32 = 0, Mask(0xffff_ffff),
        "What is logged beside errors: 0x1 warnings, 0x2 connections, 0x4 data, 0x8 information, \
         0x10 performance, 0x20 threads, 0x40 everything else.";
    lock_file: PathBuf = "/var/run/mpxyd.pid".into(), Path,
        "Holds the daemon's process id, and is locked while it runs.";
    socket_path: PathBuf = DEFAULT_PROXY_SOCKET.into(), Path,
        "The Unix socket that clients connect to. They name it with `proxy=` in dat.conf.";
    socket_group: Option<u32> = None, Group,
        "The group that owns the socket. Unset, it is the daemon's own.";
    socket_mode: u32 = 0o660, Mode,
        "The socket's permissions. Whoever may write to it may use the daemon.";
    scif_port_id: u16 = 68, Number(1, 65535),
        "The SCIF port that cards connect to.";
    scif_listen_qlen: u32 = 240, Number(1, 65535),
        "How many clients may wait to be accepted.";

    mcm_affinity: Option<Affinity> = None, Number(0, 2),
        "0 pins no thread, 1 gives each the next CPU from the base, and 2 puts all on the base and \
         sets `mcm_op_poll`. Unset, it is 1 for cards and 0 for Unix clients.";
    mcm_affinity_base_mic: u32 = 0, Number(0, 65535),
        "The base CPU. With 0 it is the first CPU that is local to the card.";
    mcm_op_poll: bool = false, Switch,
        "Spin while any client is open, and offer the send ring to cards.";

    mcm_depth: u32 = 500, Number(1, 1 << 20),
        "The depth of the queue pair that carries connection messages.";
    mcm_req_timeout_ms: Duration = Duration::from_secs(4), Number(1, 3_600_000),
        "The first wait for a connection reply.";
    mcm_rep_timeout_ms: Duration = Duration::from_secs(2), Number(1, 3_600_000),
        "The first wait for the confirmation of a reply.";
    mcm_retry_count: u32 = 10, Number(1, 255),
        "How often a connection request or reply is sent. The wait doubles each time.";

    max_message_mb: u32 = 16, Number(1, 2047),
        "The largest transfer that the daemon reports to cards, in MiB.";
    buffer_pool_mb: u32 = 32, Number(0, 2040),
        "Each client has a send pool and a receive pool of 8 MiB more than this.";
    buffer_overflow_mb: u32 = 4096, Number(0, 1 << 20),
        "What a client may hold beyond each pool, in MiB, for messages that must be staged whole.";
    buffer_segment_size: u32 = 128 << 10, Number(256, C_INT_MAX),
        "Transfers are cut into segments of this many bytes. Rounded up to a power of 2, and \
         capped at 8 MiB.";
    buffer_inline_threshold: u32 = 256, Number(0, C_INT_MAX),
        "A client's transfers up to this size travel in the request itself. Capped at 256.";
    proxy_tx_depth: u32 = 512, Number(2, 32768),
        "Send slots for each connection. Rounded up to a power of 2.";
    proxy_rx_depth: u32 = 512, Number(2, 32768),
        "Ring slots for each connection. Rounded up to a power of 2.";
    proxy_inline: bool = true, Switch,
        "Carry a segment under 96 bytes in its descriptor, which saves an RDMA read.";

    mcm_rw_signal_rate: u32 = 1, Number(1, 65535),
        "Ask for a completion for every nth segment written.";
    mcm_rr_signal_rate: u32 = 1, Number(1, 65535),
        "Ask for a completion for every nth RDMA read.";
    mcm_rr_max_pending: u32 = 40, Number(1, 65535),
        "RDMA reads in flight for each connection.";
    mcm_wr_max: u32 = 10, Number(1, 65535),
        "Requests handled in one pass.";
    mcm_wc_max: u32 = 10, Number(1, 65535),
        "Completions handled in one pass.";
    mcm_ib_inline: u32 = 256, Number(0, 4096),
        "The verbs inline size. 0 is off, and any other value is raised to at least 256.";
    mcm_eager_completion: bool = false, Switch,
        "With 0, success means that the bytes were delivered. 1 completes a request once it is posted.";

    mcm_proxy_in: bool = true, Switch,
        "With 0, a client that would be MXS is MSS.";
    mcm_mic0_mss: bool = true, Switch,
        "Make mic0 MSS where the adapter's NUMA node is -1.";
    mcm_mic1_mss: bool = false, Switch,
        "The same for mic1.";
    mcm_counters: bool = false, Switch,
        "Log and reset a device's counters whenever a client closes it.";

    mcm_perf_profile: bool = false, Switch, "Accepted, with no effect.";
    buffer_alignment: u32 = 64, Number(0, C_INT_MAX), "Accepted, with no effect.";
    mcm_affinity_base_hca: u32 = 0, Number(0, C_INT_MAX), "Accepted, with no effect.";
    buffer_pool_shared: bool = false, Switch, "Accepted, with no effect.";
}

impl Config {
    /// Applies the rounding and the caps that the table describes.
    fn round(&mut self) {
        self.buffer_segment_size = self.buffer_segment_size.min(8 << 20).next_power_of_two();
        self.buffer_inline_threshold = self.buffer_inline_threshold.min(256);
        self.proxy_tx_depth = self.proxy_tx_depth.next_power_of_two();
        self.proxy_rx_depth = self.proxy_rx_depth.next_power_of_two();
        if self.mcm_ib_inline != 0 {
            self.mcm_ib_inline = self.mcm_ib_inline.max(256);
        }
    }
}
