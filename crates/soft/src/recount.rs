//! Winning back the credit of a shared receive queue that was claimed and will never be used.
//!
//! A sender may die, or find its pair closed, between its claim and its message. So it declares
//! each claim beforehand in the pair's record. Once no open pair has one outstanding, every receive
//! that is still in the queue is free.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use super::engine::Engine;
use super::layout::{Credit, Gate, QueueRecord};
use super::pair::State;

/// Reserves one receive of a shared queue.
pub fn claim_if(shared: &Credit, is_wanted: impl Fn() -> bool) -> bool {
    let next =
        |claimed| (claimed < shared.posted.load(Acquire) && is_wanted()).then(|| claimed + 1);
    shared.claimed.fetch_update(SeqCst, SeqCst, next).is_ok()
}

/// Reserves one receive for an open pair. Returns how many messages that then has credit for.
pub fn declare_and_claim(pair: &QueueRecord, number: u32, shared: &Credit, sent: u64) -> u64 {
    pair.credit.claimed.store(sent + 1, SeqCst);
    let is_open = || pair.identity.gate_is(Gate::Open, number);
    let turns = &pair.credit.turns;
    let held = sent + u64::from(turns.take() || !turns.is_in_line() && claim_if(shared, is_open));
    pair.credit.claimed.store(held, Relaxed);
    held
}

/// The claims ever made, unless one is outstanding. Each open pair comes with its delivered count.
///
/// The last claim is its own, which fails that of a sender who has yet to see its pair closed.
pub fn settle_claims<'a>(
    shared: &Credit,
    mut pairs: impl Iterator<Item = (&'a Credit, u64)>,
) -> Option<u64> {
    // Before the declarations, so that they cover every claim that it counts.
    let claimed = shared.claimed.load(SeqCst);
    let with_ours = claimed.wrapping_add(1);
    let claim = || (shared.claimed).compare_exchange(claimed, with_ours, SeqCst, Relaxed);
    // In this order, since a sender declares a receive that was set aside before it takes that.
    let is_settled = pairs
        .all(|(pair, delivered)| !pair.turns.holds_any() && pair.claimed.load(SeqCst) <= delivered);
    (is_settled && claim().is_ok()).then_some(with_ours)
}

impl Engine {
    pub fn ask_for_recount(&mut self, shared_queue: u32) {
        if self.queues.shared(shared_queue).is_some() {
            self.recounts.insert(shared_queue);
            self.need_tick();
        }
    }

    pub fn make_recounts(&mut self) {
        let tables = &self.port().home.tables;
        for number in std::mem::take(&mut self.recounts) {
            // A queue that has gone may have left its record to another.
            if self.queues.shared(number).is_none() {
                continue;
            }
            let record = tables.queue(number);
            let pairs = (self.queues.pairs())
                .filter(|pair| pair.shared_queue == Some(number) && pair.state == State::Ready)
                .map(|pair| (&tables.queue(pair.number).credit, pair.delivered));
            let Some(claimed) = settle_claims(&record.credit, pairs) else {
                self.ask_for_recount(number);
                continue;
            };
            if let Some(receives) = self.queues.shared(number) {
                receives.renew_credit(record, claimed);
            }
            self.give_turns(number);
        }
    }
}
