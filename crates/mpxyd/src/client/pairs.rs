//! A client's queue pairs: their making, their turns, and their end.

use std::time::{Duration, Instant};

use super::{Client, Presence, limit, within};
use crate::adapter::{Adapter, Owner};
use crate::channel::{Activity, Channel, Equipment, Failure, Phase, Plan, Work};
use crate::counters::Counter;
use cm::Address;
use fabric::{Device, Route};
use proxy::link::Place;
use proxy::mix::{self, MAX_SEGMENTS, Message, PairSide, Status};
use sys::error::{Error, ErrorKind, Result};

/// How long a disconnect waits for a peer that takes none of what was completed early.
const PATIENCE: Duration = Duration::from_secs(1);

pub struct Pair {
    pub channel: Channel,
    /// The queue pair on which an MSS client receives for itself.
    pub own_receiver: u32,
    pub connection: Option<u32>,
    /// The event that ends its connection. It follows the last completion.
    pub farewell: Option<Message>,
    /// The client's ids of the two queues that it reports to.
    queues: [u32; 2],
    device_queue: u32,
    ownership: Ownership,
    pub(super) is_ready: bool,
    /// Its entry in the client's deadlines.
    deadline: Option<Instant>,
    /// Its part of its user's share.
    _place: Option<Place>,
}

enum Ownership {
    Owned,
    /// Copies for the client may be under way. The reply, if one is owed, waits for them.
    Freed(Option<Box<Message>>),
    /// Only the peer is still concerned.
    Orphaned,
}

impl Pair {
    pub fn is_owned(&self) -> bool {
        matches!(self.ownership, Ownership::Owned)
    }

    /// Whether it has never been given to a connection.
    pub fn is_unused(&self) -> bool {
        self.is_owned() && self.connection.is_none() && self.channel.phase() == Phase::Idle
    }
}

/// Peers will send to the queue pair that an MSS client names.
fn check_claim(device: &dyn Device, process: u32, port: &Route, number: u32) -> Result<()> {
    if number != 0 && device.is_queue_pair_of(process, port, number)? {
        return Ok(());
    }
    let cause =
        format!("it would receive on queue pair {number:#x}, which is not seen to be its own");
    Err(Error::new(ErrorKind::Invalid, cause))
}

impl Client {
    pub(super) fn create_pair(&mut self, request: &Message, adapter: &Adapter) -> Option<Message> {
        let begun = self.begin_pair(request, adapter);
        begun.err().map(|error| self.refusal(request, &error))
    }

    fn begin_pair(&mut self, request: &Message, adapter: &Adapter) -> Result<()> {
        within(limit::PAIRS, self.pairs.len(), "queue pairs")?;
        let asked: mix::Pair = request.body();
        let proxy_in = self.terms.address.is_proxy_in();
        let receive_queue = if proxy_in {
            asked.receive.receive_queue
        } else {
            0
        };
        let queues = [asked.send.send_queue, receive_queue];
        if (queues.iter()).any(|id| *id != 0 && !self.queues.contains_key(id)) {
            let cause = "a queue pair names a completion queue that does not exist";
            return Err(Error::new(ErrorKind::Invalid, cause));
        }
        let user = self.resources.line.session().user();
        let place = user.map(|user| self.crew.pair_places.take(adapter.device.info(), user));
        let place = place.transpose()?;
        let (port, client, each) = (self.port, self.number, self.depths.completions());
        let (completions, device_queue) =
            self.completions.reserve(&*adapter.device, client, each)?;
        let object = self.ids.pairs.next(|id| self.pairs.contains_key(&id));
        let plan = Plan {
            zone: self.zone.clone(),
            completions,
            token: Owner { client, object }.into(),
            depths: self.depths,
            proxy_in,
        };
        self.building = true;
        let (request, config) = (request.clone(), self.crew.config.clone());
        let (courier, device) = (self.crew.courier.clone(), adapter.device.clone());
        // A card's processes are not ours to see.
        let claimant = self
            .resources
            .line
            .session()
            .process()
            .filter(|_| !proxy_in);
        let port_claimed = self.terms.receiver.route(self.terms.receiver.queue_pair);
        self.crew.builder.run(move || {
            let check =
                |process| check_claim(&*device, process, &port_claimed, asked.receive.number);
            let built = claimant
                .map_or(Ok(()), check)
                .and_then(|()| Ok((plan.build(&config)?, place)));
            courier.send(move |node| {
                if let Some(client) = node.client(port, client) {
                    let reply = client.finish_pair(&request, object, built, queues, device_queue);
                    client.resources.line.reply(&reply);
                }
            });
        });
        Ok(())
    }

    fn finish_pair(
        &mut self,
        request: &Message,
        id: u32,
        built: Result<(Equipment, Option<Place>)>,
        queues: [u32; 2],
        device_queue: u32,
    ) -> Message {
        self.building = false;
        let (equipment, place) = match built {
            Ok(built) => built,
            Err(error) => {
                self.completions.release(device_queue);
                return self.refusal(request, &error);
            }
        };
        let asked: mix::Pair = request.body();
        let reply = self.describe_pair(asked, id, &equipment);
        let reporting = queues.map(|id| {
            let (queue, users) = self.queues.get_mut(&id)?;
            *users += 1;
            Some(*queue)
        });
        let pair = Pair {
            channel: Channel::new(id, equipment, reporting, request.zone().unwrap_or(0)),
            own_receiver: asked.receive.number,
            connection: None,
            farewell: None,
            queues,
            device_queue,
            ownership: match self.presence {
                Presence::Here => Ownership::Owned,
                _ => Ownership::Freed(None),
            },
            is_ready: false,
            deadline: None,
            _place: place,
        };
        self.pairs.insert(id, Box::new(pair));
        self.schedule(id);
        self.resources.counters.count(Counter::PairCreated);
        self.resources.counters.count(Counter::RingsAllocated);
        request.reply(&reply)
    }

    fn describe_pair(&self, asked: mix::Pair, id: u32, equipment: &Equipment) -> mix::Pair {
        const INITIALISED: u8 = 1;
        let config = &self.resources.config;
        let side = PairSide {
            kind: Address::RELIABLE,
            state: INITIALISED,
            current_state: INITIALISED,
            number: equipment.sending_pair.number(),
            send_depth: config.proxy_tx_depth,
            receive_depth: config.proxy_rx_depth,
            send_segments: MAX_SEGMENTS as u32,
            receive_segments: MAX_SEGMENTS as u32,
            max_inline: config.mcm_ib_inline,
            id,
            context: id.into(),
            ..PairSide::default()
        };
        mix::Pair {
            send: side,
            receive: equipment.receiving.as_ref().map_or(asked.receive, |_| side),
            last_slot: config.proxy_tx_depth - 1,
            inline_threshold: config.buffer_inline_threshold,
            ..mix::Pair::default()
        }
    }

    pub(super) fn free_pair(
        &mut self,
        request: &Message,
        adapter: &mut Adapter,
    ) -> Option<Message> {
        if !(self.pairs.get(&request.id())).is_some_and(|pair| pair.is_owned()) {
            return Some(request.answer(Status::Invalid));
        }
        self.give_up_pair(request.id(), Some(request.answer(Status::Success)), adapter);
        None
    }

    /// The pair outlives the call while what the client saw completed is still on its way. A client
    /// that has died gets no `reply`.
    pub(super) fn give_up_pair(&mut self, id: u32, reply: Option<Message>, adapter: &mut Adapter) {
        let Some(pair) = self.pairs.get_mut(&id).filter(|pair| pair.is_owned()) else {
            return;
        };
        if reply.is_none() {
            pair.channel.on_client_death();
        }
        pair.ownership = Ownership::Freed(reply.map(Box::new));
        pair.channel.leave_client_alone();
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
            if !matches!(pair.channel.phase(), Phase::Draining { .. }) {
                pair.channel.stop();
                connection.end(pair.channel.is_broken(), adapter);
            }
        }
        self.schedule(id);
    }

    /// Gives the pair a turn in this pass or the next.
    pub(super) fn schedule(&mut self, id: u32) {
        if let Some(pair) = self.pairs.get_mut(&id)
            && !std::mem::replace(&mut pair.is_ready, true)
        {
            self.ready.push_back(id);
        }
    }

    pub(super) fn take_completions(&mut self, most: u32) -> bool {
        let (pairs, ready, with) = (&mut self.pairs, &mut self.ready, &mut self.resources);
        self.completions.poll(most, with, |completion, with| {
            let id = Work::channel_of(completion.id);
            if let Some(pair) = pairs.get_mut(&id) {
                pair.channel.on_completion(&completion, with);
                if !std::mem::replace(&mut pair.is_ready, true) {
                    ready.push_back(id);
                }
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
        busy || !self.ready.is_empty()
    }

    fn turn(&mut self, id: u32, adapter: &mut Adapter) -> Activity {
        let Some(pair) = self.pairs.get_mut(&id) else {
            return Activity::Waiting;
        };
        pair.is_ready = false;
        let mut activity = pair.channel.pump(&mut self.resources);
        if pair.channel.phase() == Phase::Connected {
            return activity;
        }
        if let Ownership::Freed(reply) = &mut pair.ownership {
            if !pair.channel.part_from_client(&mut self.resources) {
                return Activity::Copying;
            }
            if let Some(reply) = reply {
                self.resources.line.reply(reply);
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
            connection.inspect(|connection| connection.end(pair.channel.is_broken(), adapter));
        } else if connection.is_none() && !pair.is_owned() {
            pair.channel.stop();
        }
        let deadline = pair.channel.deadline();
        if let Some(old) = std::mem::replace(&mut pair.deadline, deadline) {
            self.deadlines.remove(&(old, id));
        }
        self.deadlines
            .extend(deadline.map(|deadline| (deadline, id)));
        if pair.channel.can_wind_down() {
            activity = self.wind_down(id);
        }
        activity
    }

    /// Flushes a pair that has stopped, and frees what nobody needs any more.
    fn wind_down(&mut self, id: u32) -> Activity {
        if self.pairs[&id].channel.phase() == Phase::Stopped {
            self.take_completions(u32::MAX);
        }
        let pair = self.pairs.get_mut(&id).expect("it is the pair's turn");
        if pair.channel.phase() == Phase::Stopped {
            let activity = pair.channel.wind_down(&mut self.resources);
            if activity != Activity::Waiting {
                return activity;
            }
        }
        if pair.connection.is_some() {
            return Activity::Waiting;
        }
        if let Some(event) = pair.farewell.take().filter(|_| pair.is_owned()) {
            self.resources.line.announce(event);
        }
        if let Some(garbage) = pair.channel.retire(&mut self.resources) {
            self.crew.sweeper.dispose(garbage);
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
            pair.channel.fail(Failure::Silence);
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
