//! The owner's part in the [claims](super::claims) on a shared receive queue.

use std::time::{Duration, Instant};

use fabric::{PostError, Segment};

use super::claims;
use super::news::Due;
use super::queues::State;
use super::state::Local;

/// A sender that uses none of its receives for this long loses them, since it may be stopped.
const PATIENCE: Duration = Duration::from_millis(40);

impl Local {
    /// Returns whether a sender waits for it. Then deliver what has arrived, and call `give_turns`.
    #[inline(always)]
    pub fn post_shared_receive(
        &mut self,
        number: u32,
        id: u64,
        segments: &[Segment],
    ) -> Result<bool, PostError> {
        let shared = (self.shared_queues.get_mut(number)).expect("the caller owns the queue");
        let is_awaited =
            (shared.receives).post(self.tables.queue(number), &self.regions, id, segments)?;
        Ok(is_awaited || !shared.line.is_empty())
    }

    #[cold]
    pub fn put_in_line(&mut self, from: u32, number: u32) {
        if let Some(receiver) = self.receivers.hearing(from, number)
            && let Some(shared_queue) = receiver.shared_queue
            && let Some(shared) = self.shared_queues.get_mut(shared_queue)
        {
            if !std::mem::replace(&mut receiver.is_in_line, true) {
                shared.line.push_back(number);
            }
            self.give_turns(shared_queue);
        }
    }

    /// Sets the queue's free receives aside for those in line, one for each in turn.
    pub fn give_turns(&mut self, shared_queue: u32) {
        let Some(shared) = self.shared_queues.get_mut(shared_queue) else {
            return;
        };
        while let Some(number) = shared.line.pop_front() {
            let (Some(receiver), record) = (self.receivers.get(number), self.tables.queue(number))
            else {
                continue;
            };
            if receiver.state != State::Ready || !claims::wants_turn(record) {
                receiver.is_in_line = false;
                continue;
            }
            if !claims::claim_if(self.tables.queue(shared_queue), &mut 0, || true) {
                return shared.line.push_front(number);
            }
            receiver.is_in_line = claims::give_turn(record);
            shared.line.extend(receiver.is_in_line.then_some(number));
            self.news.note_credit(number);
            if self.turns_due.is_none() {
                self.turns_due = Some(Instant::now() + PATIENCE);
                self.news.due |= Due::TICK;
            }
        }
    }

    /// Takes back what a sender has held unused between two of the thread's looks.
    pub fn take_back_turns(&mut self) {
        let now = Instant::now();
        if self.turns_due.take_if(|due| *due <= now).is_some() {
            let ready = self
                .receivers
                .iter()
                .filter(|(_, it)| it.state == State::Ready);
            let sharing = ready.filter_map(|(number, it)| Some((number, it.shared_queue?)));
            for (number, shared_queue) in sharing.collect::<Vec<_>>() {
                let (receiver, record) = (self.receivers.known(number), self.tables.queue(number));
                let held_at = claims::holds_turn(record).then_some(receiver.delivered);
                let held_before = std::mem::replace(&mut receiver.held_turn_at, held_at);
                if held_at.is_some() {
                    self.turns_due = Some(now + PATIENCE);
                }
                if held_at.is_some() && held_at == held_before {
                    claims::cancel_turns(record);
                    // It may have asked for more just now, and must then ask again.
                    self.news.note_credit(number);
                    self.reclaim_credit_soon(shared_queue);
                }
            }
        }
        if self.turns_due.is_some() {
            self.news.due |= Due::TICK;
        }
    }

    /// Wins back credit that was claimed and will never be used.
    pub fn reclaim_credit(&mut self) {
        for number in std::mem::take(&mut self.to_reclaim) {
            // A queue that has gone may have left its record to another.
            let Some(shared) = self.shared_queues.get_mut(number) else {
                continue;
            };
            let open = (self.receivers.iter())
                .filter(|(_, it)| it.shared_queue == Some(number) && it.state == State::Ready)
                .map(|(number, it)| (self.tables.queue(number), it.delivered));
            let record = self.tables.queue(number);
            match claims::settle(record, open) {
                Some(claimed) => shared.receives.renew_credit(record, claimed),
                None => self.reclaim_credit_soon(number),
            }
            self.give_turns(number);
        }
    }
}
