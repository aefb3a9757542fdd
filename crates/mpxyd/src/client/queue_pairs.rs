//! The making of a client's queue pairs.

use super::state::{Client, Ownership, Presence, QueuePair, limit, violation, within};
use crate::adapter::{Adapter, Owner};
use crate::channel::{Channel, ChannelResources, Plan};
use crate::counters::Counter;
use cm::Address;
use fabric::{Device, Route};
use proxy::link::{Identity, Permit};
use proxy::mix::{self, MAX_SEGMENTS, Message, QueuePairSide};
use sys::error::Result;

/// Peers will send to the queue pair that an MSS client names.
fn check_claim(device: &dyn Device, process: u32, port: &Route, number: u32) -> Result<()> {
    if number != 0 && device.is_queue_pair_of(process, port, number)? {
        return Ok(());
    }
    violation(format!(
        "it would receive on queue pair {number:#x}, which is not seen to be its own"
    ))
}

/// Only our own clients name a domain, and fill this in.
fn shared_queue_of(request: &Message) -> Option<u32> {
    let id = request.body::<mix::QueuePair>().receive.id;
    request.domain().and(Some(id)).filter(|id| *id != 0)
}

impl Client {
    /// Unless it fails, the reply follows when the queue pair has been made.
    pub(super) fn begin_queue_pair(&mut self, request: &Message, adapter: &Adapter) -> Result<()> {
        within(limit::QUEUE_PAIRS, self.queue_pairs.len(), "queue pairs")?;
        let asked: mix::QueuePair = request.body();
        let proxy_in = self.terms.address.is_proxy_in();
        let receive_queue = proxy_in.then_some(asked.receive.receive_queue);
        let queues = [asked.send.send_queue, receive_queue.unwrap_or(0)];
        if (queues.iter()).any(|id| *id != 0 && !self.queues.contains_key(id)) {
            return violation("a queue pair names a completion queue that does not exist");
        }
        if shared_queue_of(request).is_some_and(|id| !self.resources.shared_queues.contains(id)) {
            return violation("a queue pair names a shared receive queue that does not exist");
        }
        let &Identity { user, process, .. } = self.resources.link.session.client();
        let quotas = &self.workers.endpoint_quotas;
        let permit = user.map(|user| quotas.take(adapter.device.info(), user));
        let permit = permit.transpose()?;
        let (client, each) = (self.number, self.depths.completions());
        let (completions, device_queue) =
            self.completions.reserve(&*adapter.device, client, each)?;
        let object = self
            .ids
            .queue_pairs
            .next(|id| self.queue_pairs.contains_key(&id));
        let plan = Plan {
            domain: self.domain.clone(),
            completions,
            token: Owner { client, object }.into(),
            depths: self.depths,
            proxy_in,
        };
        self.building = true;
        let (request, config) = (request.clone(), self.workers.config.clone());
        let (task_sender, device) = (self.task_sender.clone(), adapter.device.clone());
        // A card's processes are not ours to see.
        let claimant = process.filter(|_| !proxy_in);
        let port_claimed = self.terms.receiver.route(self.terms.receiver.queue_pair);
        self.workers.builder.run(move || {
            let check =
                |process| check_claim(&*device, process, &port_claimed, asked.receive.number);
            let built = claimant
                .map_or(Ok(()), check)
                .and_then(|()| Ok((plan.build(&config)?, permit)));
            task_sender.send(move |client| {
                let reply = client.finish_queue_pair(&request, object, built, queues, device_queue);
                client.reply(&request, reply);
            });
        });
        Ok(())
    }

    fn finish_queue_pair(
        &mut self,
        request: &Message,
        id: u32,
        built: Result<(ChannelResources, Option<Permit>)>,
        queues: [u32; 2],
        device_queue: u32,
    ) -> Result<Message> {
        self.building = false;
        let (resources, permit) = built.inspect_err(|_| self.completions.release(device_queue))?;
        let asked: mix::QueuePair = request.body();
        let reply = self.describe_queue_pair(asked, id, &resources);
        let reporting = queues.map(|id| {
            let (queue, users) = self.queues.get_mut(&id)?;
            *users += 1;
            Some(*queue)
        });
        let (domain, shared_queue) = (request.domain().unwrap_or(0), shared_queue_of(request));
        let queue_pair = QueuePair {
            channel: Channel::new(id, resources, reporting, domain, shared_queue),
            own_receiver: asked.receive.number,
            connection: None,
            last_event: None,
            queues,
            device_queue,
            ownership: match self.presence {
                Presence::Here => Ownership::Owned,
                _ => Ownership::Freed(None),
            },
            is_ready: false,
            deadline: None,
            _permit: permit,
        };
        self.queue_pairs.insert(id, Box::new(queue_pair));
        self.schedule(id);
        self.resources.counters.count(Counter::QueuePairCreated);
        self.resources.counters.count(Counter::RingsAllocated);
        Ok(request.reply(&reply))
    }

    fn describe_queue_pair(
        &self,
        asked: mix::QueuePair,
        id: u32,
        resources: &ChannelResources,
    ) -> mix::QueuePair {
        const INITIALISED: u8 = 1;
        let config = &self.resources.config;
        let side = QueuePairSide {
            kind: Address::RELIABLE,
            state: INITIALISED,
            current_state: INITIALISED,
            number: resources.sending_queue_pair.number(),
            send_depth: config.proxy_tx_depth,
            receive_depth: config.proxy_rx_depth,
            send_segments: MAX_SEGMENTS as u32,
            receive_segments: MAX_SEGMENTS as u32,
            max_inline: config.mcm_ib_inline,
            id,
            context: id.into(),
            ..QueuePairSide::default()
        };
        mix::QueuePair {
            send: side,
            receive: resources.receiving.as_ref().map_or(asked.receive, |_| side),
            last_slot: config.proxy_tx_depth - 1,
            inline_threshold: config.buffer_inline_threshold,
            ..mix::QueuePair::default()
        }
    }
}
