//! An EVD as the place of collective results. Its dequeues and waits do the work behind them.

use std::sync::Arc;

use dat_abi::*;
use sys::cancellation::held_off;

use super::dispatcher::Evd;
use super::state::Progress;
use crate::dat::event::{Collective, Event};
use crate::dat::refusal::{Outcome, Refusal};
use crate::dat::usage::Use;

/// One group's use of an EVD.
pub struct Subscription(Use<Evd>);

impl Evd {
    /// All groups of an EVD have the same `progress`.
    pub fn subscribe(self: Arc<Self>, progress: Arc<dyn Progress>) -> Outcome<Subscription> {
        if self.is_async() {
            let cause = "an async EVD takes no collective events";
            return Err(Refusal::handle(DAT_NO_SUBTYPE, cause));
        }
        let evd = Use::new(self)?;
        evd.change(|state| {
            state.groups += 1;
            state.progress = Some(progress);
        });
        Ok(Subscription(evd))
    }

    /// Call it with no lock held. It may leave deferred work.
    #[cold]
    #[inline(never)]
    pub(super) fn advance_groups(&self) {
        let progress = self.state.lock().progress.clone();
        progress.inspect(|it| _ = held_off(|| it.advance()));
    }

    /// As a completion, it is never dropped.
    fn raise_collective(&self, event: Collective) {
        self.change(|state| state.events.push_back(Event::Collective(event)));
    }
}

impl Subscription {
    pub fn raise(&self, event: Collective) {
        self.0.raise_collective(event);
    }

    /// The consumer may free the EVD as soon as it has this event.
    pub fn raise_last(self, event: Collective) {
        let evd = Arc::clone(&self.0);
        drop(self);
        evd.raise_collective(event);
    }

    /// The events that the EVD holds beyond its length.
    pub fn backlog(&self) -> usize {
        let state = self.0.state.lock();
        state.events.len().saturating_sub(state.length as usize)
    }

    pub fn has_cno(&self) -> bool {
        self.0.state.lock().listening_cno().is_some()
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let _dropped_outside_the_lock = self.0.change(|state| {
            state.groups -= 1;
            let is_last = state.groups == 0;
            state.progress.take_if(|_| is_last)
        });
    }
}
