//! A graceful disconnect, which waits until the endpoint's requests have completed. The consumer
//! need not poll meanwhile, so a thread looks after the endpoint.

use std::sync::Arc;

use super::dispatch::run_deferred;
use super::ep::Ep;
use super::refusal::Outcome;

pub fn gracefully(ep: &Arc<Ep>) -> Outcome {
    let (waiting, routes) = (Arc::downgrade(ep), ep.ia.adapter.routes.clone());
    let look = move || {
        let _holds_objects = routes.draining.lock();
        let goes_on = waiting.upgrade().is_some_and(|ep| {
            ep.reap_transfers();
            run_deferred();
            ep.keep_draining()
        });
        run_deferred();
        goes_on
    };
    match ep.begin_draining(|| ep.ia.adapter.repeater.add(Box::new(look))) {
        true => Ok(()),
        false => ep.disconnect(),
    }
}
