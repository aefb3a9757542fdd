//! Winning back the credit of a shared receive queue that was claimed and will never be used.
//!
//! A sender may die, or find its pair closed, between its claim and its message. So it declares
//! each claim beforehand in the pair's record. Once no open pair has one outstanding, every receive
//! that is still in the queue is free.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::engine::Engine;
use super::layout::Credit;
use super::pair::State;
use super::receives;

/// Returns how many messages the pair then has credit for.
pub fn declare_and_claim(pair: &Credit, shared: &Credit, sent: u64) -> u64 {
    pair.claimed.store(sent + 1, SeqCst);
    let held = sent + u64::from(receives::claim(shared));
    pair.claimed.store(held, Relaxed);
    held
}

/// The claims ever made, unless one is outstanding. Each open pair comes with its delivered count.
pub fn settled_claims<'a>(
    shared: &Credit,
    mut pairs: impl Iterator<Item = (&'a Credit, u64)>,
) -> Option<u64> {
    // Before the declarations, so that they cover every claim that it counts.
    let claimed = shared.claimed.load(SeqCst);
    let is_settled = pairs.all(|(pair, delivered)| pair.claimed.load(SeqCst) <= delivered);
    is_settled.then_some(claimed)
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
            let record = tables.queue(number);
            let pairs = (self.queues.pairs())
                .filter(|pair| pair.shared_queue == Some(number) && pair.state == State::Ready)
                .map(|pair| (&tables.queue(pair.number).credit, pair.delivered));
            let Some(claimed) = settled_claims(&record.credit, pairs) else {
                self.ask_for_recount(number);
                continue;
            };
            if let Some(receives) = self.queues.shared(number)
                && receives.renew_credit(record, claimed)
            {
                self.give_notice_to_all();
            }
        }
    }
}
