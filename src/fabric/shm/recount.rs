//! Winning back the credit of a shared receive queue that was claimed and will never be used.
//!
//! A sender may die, or find its pair closed, between its claim and its message. So it declares
//! each claim beforehand in the pair's record. Once no open pair has one outstanding, every receive
//! that is still in the queue is free.

use std::sync::atomic::Ordering::SeqCst;

use super::engine::Engine;
use super::pair::State;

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
            // Before the declarations, so that they cover every claim that it counts.
            let claimed = record.credit.claimed.load(SeqCst);
            let is_in_use = self.queues.pairs().any(|pair| {
                pair.shared_queue == Some(number)
                    && pair.state == State::Ready
                    && tables.queue(pair.number).credit.claimed.load(SeqCst) > pair.delivered
            });
            if is_in_use {
                self.ask_for_recount(number);
            } else if let Some(receives) = self.queues.shared(number)
                && receives.renew_credit(record, claimed)
            {
                self.give_notice_to_all();
            }
        }
    }
}
