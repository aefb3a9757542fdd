//! The turns of a client's queue pairs on the data thread, and their end.

use std::time::{Duration, Instant};

use super::state::{Client, Ownership};
use crate::adapter::Adapter;
use crate::channel::{Activity, Failure, Phase, Work};
use crate::counters::Counter;
use proxy::mix::{Closed, Message, Op, Status};

/// How long a disconnect waits for a peer that takes none of what was completed early.
const PATIENCE: Duration = Duration::from_secs(1);

impl Client {
    pub(super) fn free_pair(&mut self, request: &Message, adapter: &mut Adapter) {
        match (self.pairs.get(&request.id())).is_some_and(|pair| pair.is_owned()) {
            true => self.give_up_pair(request.id(), Some(request.answer(Status::Success)), adapter),
            false => self.resources.link.reply(&request.answer(Status::Invalid)),
        }
    }

    /// The pair outlives the call while what the client saw completed is still on its way. A client
    /// that has died gets no `reply`.
    pub(super) fn give_up_pair(&mut self, id: u32, reply: Option<Message>, adapter: &mut Adapter) {
        let Some(pair) = self.pairs.get_mut(&id).filter(|pair| pair.is_owned()) else {
            return;
        };
        pair.channel.leave_client_alone(reply.is_none());
        pair.ownership = Ownership::Freed(reply.map(Box::new));
        self.hang_up(id, adapter);
    }

    /// Starts the orderly end of a pair's connection.
    pub(super) fn hang_up(&mut self, id: u32, adapter: &mut Adapter) {
        let Some(pair) = self.pairs.get_mut(&id) else {
            return;
        };
        if let Some(connection) = pair.connection.and_then(|id| self.connections.get_mut(&id)) {
            connection.is_leaving = true;
            pair.channel.drain(PATIENCE);
            if !matches!(pair.channel.phase, Phase::Draining { .. }) {
                pair.channel.stop();
                connection.end(pair.channel.is_broken, adapter);
            }
        }
        self.schedule(id);
    }

    pub(super) fn take_completions(&mut self, most: u32) -> bool {
        let (pairs, ready, with) = (&mut self.pairs, &mut self.ready, &mut self.resources);
        self.completions.poll(most, with, |completion, with| {
            if let Some(pair) = pairs.get_mut(&Work::channel_of(completion.id)) {
                pair.channel.on_completion(&completion, with);
                pair.schedule(ready);
            }
        })
    }

    /// Gives each pair that has work one turn. False if none has.
    pub(super) fn run_pairs(&mut self, adapter: &mut Adapter) -> bool {
        // Waiting for a copy is no work: a client that is stopped must not keep the thread awake.
        let busy = !self.ready.is_empty();
        while let Some(id) = self.copying.pop() {
            self.schedule(id);
        }
        for _ in 0..self.ready.len() {
            let id = self.ready.pop_front().expect("turns only add to the list");
            match self.turn(id, adapter) {
                Activity::Waiting => {}
                Activity::Copying => self.copying.push(id),
                Activity::Ready => self.schedule(id),
            }
        }
        self.attend_pools();
        self.serve_waiting_pairs();
        busy || !self.ready.is_empty()
    }

    fn turn(&mut self, id: u32, adapter: &mut Adapter) -> Activity {
        let Some(pair) = self.pairs.get_mut(&id) else {
            return Activity::Waiting;
        };
        pair.is_ready = false;
        let mut activity = pair.channel.pump(&mut self.resources);
        if pair.channel.phase == Phase::Connected {
            return activity;
        }
        if let Ownership::Freed(reply) = &mut pair.ownership {
            if !pair.channel.part_from_client(&mut self.resources) {
                return Activity::Copying;
            }
            if let Some(reply) = reply {
                self.resources.link.reply(reply);
            }
            pair.ownership = Ownership::Orphaned;
            for id in pair.queues {
                (self.queues.entry(id)).and_modify(|(_, users)| *users -= 1);
            }
        }
        let connection = pair.connection.and_then(|id| self.connections.get(&id));
        if pair
            .channel
            .is_due(self.resources.config.mcm_eager_completion)
        {
            pair.channel.stop();
            connection.inspect(|connection| connection.end(pair.channel.is_broken, adapter));
        } else if connection.is_none() && !pair.is_owned() {
            pair.channel.stop();
        }
        let deadline = pair.channel.deadline;
        if let Some(old) = std::mem::replace(&mut pair.deadline, deadline) {
            self.deadlines.remove(&(old, id));
        }
        self.deadlines.extend(deadline.zip(Some(id)));
        if pair.channel.can_wind_down() {
            activity = self.wind_down(id);
        }
        activity
    }

    /// Flushes a pair that has stopped, and frees what nobody needs any more.
    fn wind_down(&mut self, id: u32) -> Activity {
        if self.pairs[&id].channel.phase == Phase::Stopped {
            self.take_completions(u32::MAX);
        }
        let pair = self.pairs.get_mut(&id).expect("it is the pair's turn");
        if pair.channel.phase == Phase::Stopped {
            let activity = pair.channel.wind_down(&mut self.resources);
            if activity != Activity::Waiting {
                return activity;
            }
        }
        if pair.connection.is_some() {
            return Activity::Waiting;
        }
        if let Some(mut event) = pair.last_event.take().filter(|_| pair.is_owned()) {
            // The client flushes those that are still on their way here.
            if event.op() == Op::Closed && !self.resources.link.is_scif {
                let mut closed: Closed = event.body();
                closed.last_request = pair.channel.last_request;
                event = Message::event(Op::Closed, &closed);
            }
            self.resources.link.announce(event);
        }
        if let Some(garbage) = pair.channel.retire(&mut self.resources) {
            self.workers.sweeper.dispose(garbage);
            self.completions.release(pair.device_queue);
            self.resources.counters.count(Counter::MemoryFreed);
        }
        if !pair.is_owned() {
            self.pairs.remove(&id);
            self.resources.counters.count(Counter::PairFreed);
        }
        Activity::Waiting
    }

    pub fn on_pair_failed(&mut self, id: u32) {
        if let Some(pair) = self.pairs.get_mut(&id) {
            pair.channel.fail(Failure::Silence, &self.resources.link);
            self.schedule(id);
        }
    }

    /// When a pair has work even if nothing happens.
    pub fn deadline(&self) -> Option<Instant> {
        self.deadlines.first().map(|&(deadline, _)| deadline)
    }

    pub fn on_time(&mut self, now: Instant) {
        while self.deadline().is_some_and(|due| due <= now)
            && let Some((_, id)) = self.deadlines.pop_first()
        {
            self.schedule(id);
        }
    }
}
