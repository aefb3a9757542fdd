//! What the log says of a connect that gets no answer.

use std::time::Duration;

use fabric::Route;

/// How long a connect goes unanswered before the log names its peer.
pub const SILENCE: Duration = Duration::from_secs(30);

/// A route with no management queue pair is an IPv4 address that is being looked up.
pub fn silence_warning(to: Route, qualifier: u16) -> String {
    let port = match to.gid.ipv4() {
        _ if to.lid != 0 => format!("LID {:#x}", to.lid),
        Some(address) => address.to_string(),
        None => format!("GID {}", to.gid),
    };
    let queue_pair = match to.management_queue_pair {
        0 => String::new(),
        number => format!(" QP {number:#x}"),
    };
    format!(
        "no answer for {} s from {port}{queue_pair}, qualifier {qualifier}; the connect goes on. \
         The peer may be gone, be slow to accept, or have another cm= option",
        SILENCE.as_secs()
    )
}
