//! Resends, giving up, and time-wait.

use std::time::{Duration, Instant};

use super::record::{Refusal, State};
use super::{CloseReason, Event, Machine};
use crate::table::Width;
use crate::{ConnectionId, silence_warning};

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
        self.probe(now);
    }

    pub(super) fn stop_awaiting_answer(&mut self, id: ConnectionId) {
        if let Some(due) = self.record(id).warning_due.take() {
            self.unanswered.remove(&(due, id));
        }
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

    /// Sends the connection's message, now and until it is answered.
    pub(super) fn await_answer(&mut self, now: Instant, id: ConnectionId, state: State) {
        let record = self.record(id);
        record.state = state;
        record.sends = 0;
        let message = record.message().clone();
        self.send(&message);
        self.wait_again(now, id);
    }

    pub(super) fn resend(&mut self, id: ConnectionId) {
        let message = self.record(id).message();
        // The original takes a REQ that says 0 here for a new one.
        message.resends = message.resends.saturating_add(1);
        let message = message.clone();
        self.counters.resent.count(message.op);
        self.send(&message);
    }

    fn wait_again(&mut self, now: Instant, id: ConnectionId) {
        let timers = self.config.timers;
        let record = self.record(id);
        record.sends += 1;
        let (first, deadline) = match record.state {
            State::WaitRep => (timers.rep, record.deadline),
            State::WaitRtu => (timers.rtu, None),
            _ if record.sends <= timers.dreq_retries => (timers.drep, None),
            _ => return self.close(now, id, CloseReason::Disconnected),
        };
        let at = now + timers.wait(first, record.sends);
        self.set_timer(id, Some(deadline.map_or(at, |deadline| deadline.min(at))));
    }

    /// Replaces the connection's timer, which in time-wait is the end of that.
    pub(super) fn set_timer(&mut self, id: ConnectionId, at: Option<Instant>) {
        let record = self.record(id);
        let before = std::mem::replace(&mut record.timer, at);
        let timers = match record.state {
            State::TimeWait => &mut self.time_wait[id.width() as usize],
            _ => &mut self.timers,
        };
        if let Some(before) = before {
            timers.remove(&(before, id));
        }
        timers.extend(at.map(|at| (at, id)));
    }

    pub(super) fn enter_time_wait(&mut self, now: Instant, id: ConnectionId) {
        self.set_timer(id, None);
        self.stop_probing(id);
        let record = self.record(id);
        record.state = State::TimeWait;
        record.message = None;
        let port = record.key.local_port;
        self.held.remove(&(port, id));
        self.set_timer(id, Some(now + self.config.timers.time_wait));
    }

    pub(super) fn oldest_time_wait(&self, widths: &[Width]) -> Option<(Instant, ConnectionId)> {
        let oldest = |width: &Width| self.time_wait[*width as usize].first().copied();
        widths.iter().filter_map(oldest).min()
    }

    pub(super) fn forget(&mut self, id: ConnectionId) {
        self.set_timer(id, None);
        self.stop_probing(id);
        let key = self.record(id).key;
        self.held.remove(&(key.local_port, id));
        if self.by_key.get(&key) == Some(&id) {
            self.by_key.remove(&key);
        }
        self.table.remove(id);
    }
}
