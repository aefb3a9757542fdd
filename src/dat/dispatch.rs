//! Brings the transport's events, and what EVDs have found out, to the objects that they concern.

use std::sync::atomic::Ordering::Relaxed;

use dat_abi::*;

use super::deferred::{self, Report};
use super::ep::Ep;
use super::evd::Evd;
use super::ia::Ia;
use super::routes::Routes;
use super::sp;
use crate::transport::Event;

/// Runs at the end of every call and of every transport event.
pub fn run_deferred() {
    deferred::run(|routes, token, report| {
        if let Some(ep) = routes.find::<Ep>(token) {
            match report {
                Report::Failed => ep.act_on_failure(),
                Report::AboveHardWatermark => ep.exceed_hard_watermark(token),
                Report::Drained => ep.drained(token),
            }
        }
        if let Report::Failed = report {
            routes.failures.lock().remove(&token);
        }
    });
}

pub fn dispatch(routes: &Routes, event: Event) {
    let _dispatching = routes.dispatching.lock();
    deliver(routes, event);
    run_deferred();
}

/// `None` if the event's object is gone.
fn deliver(routes: &Routes, event: Event) -> Option<()> {
    match event {
        Event::Request(listener, request) => {
            if sp::receive(routes, listener, &request).is_err() {
                let transport = routes.transport.lock().as_ref()?.upgrade()?;
                transport.reject(request.id, None);
            }
        }
        Event::Established {
            endpoint,
            peer,
            private_data,
        } => (routes.find::<Ep>(endpoint)?).established(endpoint, &peer, &private_data),
        Event::Closed {
            endpoint,
            reason,
            private_data,
        } => {
            let ep = routes.find::<Ep>(endpoint)?;
            // A peer that has refused a request disconnects at once, and that is no orderly end.
            ep.reap_transfers();
            run_deferred();
            ep.closed(endpoint, reason, &private_data);
        }
        Event::Exchanged {
            endpoint,
            exchange,
            passive,
            outcome,
            private_data,
        } => {
            let ep = routes.find::<Ep>(endpoint)?;
            ep.exchanged(endpoint, exchange, passive, outcome, &private_data);
        }
        Event::CompletionReady(queue) => routes.find::<Evd>(queue)?.attend(),
        Event::CompletionOverflow(queue) => routes.find::<Evd>(queue)?.report_overflow(),
        Event::Completed { queue, completions } => {
            routes.find::<Evd>(queue)?.complete(completions);
        }
        Event::Several(events) => deferred::sharing_wake_ups(|| {
            for event in events {
                dispatch(routes, event);
            }
        }),
        Event::PortDown => report_catastrophe(routes, DAT_IA_OTHER_ERROR),
        Event::Failed => {
            routes.has_failed.store(true, Relaxed);
            report_catastrophe(routes, DAT_IA_CATASTROPHIC_ERROR);
        }
    }
    Some(())
}

fn report_catastrophe(routes: &Routes, reason: DAT_IA_ASYNC_ERROR_REASON) {
    let ias: Vec<_> = routes.ias.lock().values().cloned().collect();
    for ia in ias
        .iter()
        .filter_map(|ia| ia.upgrade()?.downcast::<Ia>().ok())
    {
        ia.raise(DAT_ASYNC_ERROR_IA_CATASTROPHIC, ia.public_handle(), reason);
    }
}
