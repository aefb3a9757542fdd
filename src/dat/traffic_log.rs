//! The lines that `DAPL_COUNTERS` and `DAPL_COUNTERS_TIME` ask for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use fabric::logging::COUNTERS;

use super::ep::Ep;
use super::evd::Evd;
use super::ia::Ia;

pub fn write(ia: &Ia, occasion: &str) {
    let Some(mut traffic) = ia.traffic.as_ref().map(|it| it.lock().clone()) else {
        return;
    };
    for child in ia.children() {
        if let Some(connection) = child.get::<Ep>().and_then(|ep| ep.traffic()) {
            traffic.add_connection(connection);
        } else if let Some(evd) = child.get::<Evd>() {
            traffic.add_evd(&evd.counters);
        }
    }
    // An MPI opens several names before it picks one.
    if traffic.peers.is_empty() {
        return;
    }
    let counters = ia.adapter.transport.counters().into_iter();
    let retries = counters.filter(|(name, _)| name.ends_with("_RETRY"));
    let resent: u64 = retries.map(|(_, count)| count).sum();
    let name = ia.profile().name();
    log::info!(
        target: COUNTERS,
        "{name} {occasion}: peers {}, waits for events {}, sleeps {}, connection messages resent {resent}",
        traffic.peers.len(),
        traffic.event_waits,
        traffic.sleeps,
    );
    for (peer, totals) in &traffic.peers {
        log::info!(target: COUNTERS, "{name} with {peer}: {totals}");
    }
}

/// Until the IA is closed.
pub fn repeat(ia: &Arc<Ia>, period: Duration) {
    let (handle, mut last) = (ia.handle, Instant::now());
    let known = Arc::downgrade(ia);
    let job = move || {
        // The job of a closed IA must not keep it, nor take a later one with its handle for it.
        if known.strong_count() == 0 {
            return false;
        }
        if last.elapsed() >= period {
            last = Instant::now();
            handle.get::<Ia>().inspect(|ia| write(ia, "so far"));
        }
        true
    };
    if let Err(error) = ia.adapter.repeater.add(Box::new(job)) {
        log::warn!("DAPL_COUNTERS_TIME has no effect: {error}");
    }
}
