//! The daemon's limits, and the ways in which it ends.

use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::process::{Resource, getrlimit, setrlimit};

use sys::error::{Error, Result};

/// Readable once SIGINT or SIGTERM has come. Call it before any thread is started.
pub fn stop_signals() -> Result<SignalFd> {
    let stopping = SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM]);
    // There is no reload, and a log that outgrows `ulimit -f` must not stop the traffic.
    let blocked = stopping | Signal::SIGHUP | Signal::SIGXFSZ;
    (blocked.thread_block())
        .and_then(|()| SignalFd::with_flags(&stopping, SfdFlags::SFD_CLOEXEC))
        .map_err(|error| Error::system("signalfd", error))
}

/// With one thread gone, clients would wait for ever. With the process gone, they are told.
pub fn abort_on_panic() {
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        log::error!("{panic}");
        report(panic);
        std::process::abort();
    }));
}

/// Takes all the descriptors and locked memory that the hard limits allow.
pub fn raise_limits() {
    for resource in [Resource::Nofile, Resource::Memlock] {
        let mut limit = getrlimit(resource);
        limit.current = limit.maximum;
        // The client that meets the old limit is refused with its name.
        let _ = setrlimit(resource, limit);
    }
}
