//! What happens when a timer ends: a resend, giving up, a warning, or a probe.

use std::time::{Duration, Instant};

use super::events::{CloseReason, Event};
use super::record::{Refusal, State};
use super::state::Machine;
use crate::silence::silence_warning;
use crate::table::{ConnectionId, Width};

const ANY_WIDTH: [Width; 2] = [Width::Narrow, Width::Wide];
/// How late a time-wait may end, so that many end in one wake-up.
const SWEEP_DELAY: Duration = Duration::from_secs(1);

impl Machine {
    /// Whether no message waits for an answer, or to be given one.
    pub fn is_at_rest(&self) -> bool {
        self.timers.is_empty()
    }

    pub fn next_timeout(&self) -> Option<Instant> {
        let sweep = self
            .oldest_time_wait(&ANY_WIDTH)
            .map(|(at, _)| at + SWEEP_DELAY);
        let timer = self.timers.first().map(|&(at, _)| at);
        let warning = self.unanswered.first().map(|&(at, _)| at);
        let all = [timer, sweep, warning, self.probes.next_timeout()];
        all.into_iter().flatten().min()
    }

    pub fn handle_timeout(&mut self, now: Instant) {
        while let Some(&(_, id)) = self.timers.first().filter(|(at, _)| *at <= now) {
            self.expire(now, id);
        }
        let over = |&(at, _): &(Instant, _)| at <= now;
        while let Some((_, id)) = self.oldest_time_wait(&ANY_WIDTH).filter(over) {
            self.forget(id);
        }
        while let Some((_, id)) = self.unanswered.first().copied().filter(over) {
            self.stop_awaiting_answer(id);
            let request = self.record(id).message();
            let warning =
                silence_warning(request.destination_route(), request.destination_port as u16);
            self.events.push_back(Event::Unanswered { id, warning });
        }
        let due = self.probes.take_due(now);
        self.events.extend(due.map(|id| Event::Probe { id }));
    }

    fn expire(&mut self, now: Instant, id: ConnectionId) {
        let tries = self.config.timers.tries;
        let record = self.record(id);
        let overdue = record.deadline.is_some_and(|deadline| deadline <= now);
        let spent = record.sends >= tries;
        let reason = match record.state {
            State::Held => {
                record.refusal = Refusal::Unheard;
                return self.refuse(now, id, None);
            }
            State::Resolving | State::WaitRep | State::Replied if overdue => CloseReason::TimedOut,
            State::WaitRep if spent => CloseReason::Unreachable,
            State::WaitRtu if spent => CloseReason::Broken,
            _ => {
                self.resend(id);
                return self.wait_again(now, id);
            }
        };
        self.counters.timeouts += 1;
        self.fail(now, id, reason);
    }
}
