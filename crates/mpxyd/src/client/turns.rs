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
    pub(super) fn free_queue_pair(&mut self, request: &Message, adapter: &mut Adapter) {
        match (self.queue_pairs.get(&request.id())).is_some_and(|queue_pair| queue_pair.is_owned())
        {
            true => self.give_up_queue_pair(
                request.id(),
                Some(request.answer(Status::Success)),
                adapter,
            ),
            false => self.resources.link.reply(&request.answer(Status::Invalid)),
        }
    }

    /// The queue pair outlives the call while what the client saw completed is still on its way. A client
    /// that has died gets no `reply`.
    pub(super) fn give_up_queue_pair(
        &mut self,
        id: u32,
        reply: Option<Message>,
        adapter: &mut Adapter,
    ) {
        let Some(queue_pair) = self
            .queue_pairs
            .get_mut(&id)
            .filter(|queue_pair| queue_pair.is_owned())
        else {
            return;
        };
        queue_pair.channel.leave_client_alone(reply.is_none());
        queue_pair.ownership = Ownership::Freed(reply.map(Box::new));
        self.hang_up(id, adapter);
    }

    /// Starts the orderly end of a queue pair's connection.
    pub(super) fn hang_up(&mut self, id: u32, adapter: &mut Adapter) {
        let Some(queue_pair) = self.queue_pairs.get_mut(&id) else {
            return;
        };
        if let Some(connection) = queue_pair
            .connection
            .and_then(|id| self.connections.get_mut(&id))
        {
            connection.is_leaving = true;
            queue_pair.channel.drain(PATIENCE);
            if !matches!(queue_pair.channel.phase, Phase::Draining { .. }) {
                queue_pair.channel.stop();
                connection.end(queue_pair.channel.is_broken, adapter);
            }
        }
        self.schedule(id);
    }

    pub(super) fn take_completions(&mut self, most: u32) -> bool {
        let (queue_pairs, ready, with) =
            (&mut self.queue_pairs, &mut self.ready, &mut self.resources);
        self.completions.poll(most, with, |completion, with| {
            if let Some(queue_pair) = queue_pairs.get_mut(&Work::channel_of(completion.id)) {
                queue_pair.channel.on_completion(&completion, with);
                queue_pair.schedule(ready);
            }
        })
    }

    /// Gives each queue pair that has work one turn. False if none has.
    pub(super) fn run_queue_pairs(&mut self, adapter: &mut Adapter) -> bool {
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
        self.serve_waiting_queue_pairs();
        busy || !self.ready.is_empty()
    }

    fn turn(&mut self, id: u32, adapter: &mut Adapter) -> Activity {
        let Some(queue_pair) = self.queue_pairs.get_mut(&id) else {
            return Activity::Waiting;
        };
        queue_pair.is_ready = false;
        let mut activity = queue_pair.channel.pump(&mut self.resources);
        if queue_pair.channel.phase == Phase::Connected {
            return activity;
        }
        if let Ownership::Freed(reply) = &mut queue_pair.ownership {
            if !queue_pair.channel.part_from_client(&mut self.resources) {
                return Activity::Copying;
            }
            if let Some(reply) = reply {
                self.resources.link.reply(reply);
            }
            queue_pair.ownership = Ownership::Orphaned;
            for id in queue_pair.queues {
                (self.queues.entry(id)).and_modify(|(_, users)| *users -= 1);
            }
        }
        let connection = queue_pair
            .connection
            .and_then(|id| self.connections.get(&id));
        if queue_pair
            .channel
            .is_due(self.resources.config.mcm_eager_completion)
        {
            queue_pair.channel.stop();
            connection.inspect(|connection| connection.end(queue_pair.channel.is_broken, adapter));
        } else if connection.is_none() && !queue_pair.is_owned() {
            queue_pair.channel.stop();
        }
        let deadline = queue_pair.channel.deadline;
        if let Some(old) = std::mem::replace(&mut queue_pair.deadline, deadline) {
            self.deadlines.remove(&(old, id));
        }
        self.deadlines.extend(deadline.zip(Some(id)));
        if queue_pair.channel.can_wind_down() {
            activity = self.wind_down(id);
        }
        activity
    }

    /// Flushes a queue pair that has stopped, and frees what nobody needs any more.
    fn wind_down(&mut self, id: u32) -> Activity {
        if self.queue_pairs[&id].channel.phase == Phase::Stopped {
            self.take_completions(u32::MAX);
        }
        let queue_pair = self
            .queue_pairs
            .get_mut(&id)
            .expect("it is the queue pair's turn");
        if queue_pair.channel.phase == Phase::Stopped {
            let activity = queue_pair.channel.wind_down(&mut self.resources);
            if activity != Activity::Waiting {
                return activity;
            }
        }
        if queue_pair.connection.is_some() {
            return Activity::Waiting;
        }
        if let Some(mut event) = queue_pair
            .last_event
            .take()
            .filter(|_| queue_pair.is_owned())
        {
            // The client flushes those that are still on their way here.
            if event.op() == Op::Closed && !self.resources.link.is_scif {
                let mut closed: Closed = event.body();
                closed.last_request = queue_pair.channel.last_request;
                event = Message::event(Op::Closed, &closed);
            }
            self.resources.link.announce(event);
        }
        if let Some(garbage) = queue_pair.channel.retire(&mut self.resources) {
            self.workers.sweeper.dispose(garbage);
            self.completions.release(queue_pair.device_queue);
            self.resources.counters.count(Counter::MemoryFreed);
        }
        if !queue_pair.is_owned() {
            self.queue_pairs.remove(&id);
            self.resources.counters.count(Counter::QueuePairFreed);
        }
        Activity::Waiting
    }

    pub fn on_queue_pair_failed(&mut self, id: u32) {
        if let Some(queue_pair) = self.queue_pairs.get_mut(&id) {
            queue_pair
                .channel
                .fail(Failure::Silence, &self.resources.link);
            self.schedule(id);
        }
    }

    /// When a queue pair has work even if nothing happens.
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
