//! Connection management on a client's behalf: its listeners, its handshakes and their events.

use std::time::{Duration, Instant};

use super::state::{Client, Connection, Listener, QueuePair, limit, violation, within};
use crate::adapter::{Adapter, Owner};
use crate::counters::Counter;
use cm::{Address, CloseReason, ConnectionId, Offer, ProxyRings, Remote, Side};
use fabric::Mtu;
use proxy::mix::{Closed, Handshake, Listen, Message, Op, Status};
use sys::error::{Error, ErrorKind, Result};

impl Client {
    pub(super) fn listen(&mut self, request: &Message, adapter: &mut Adapter) -> Result<Message> {
        let Listen { context, port, .. } = request.body();
        within(limit::LISTENERS, self.listeners.len(), "listeners")?;
        let owner = self.owner(port.into());
        // Clients look for a free qualifier by trying, so this is not worth a line.
        match adapter.cm.machine.listen(port, owner.into()) {
            Err(error) if error.kind != ErrorKind::Exhausted => {
                return Ok(request.answer(Status::InUse));
            }
            listening => listening?,
        }
        let listener = Listener {
            context,
            _advertisement: adapter.cm.device.advertise(port),
        };
        self.listeners.insert(port, listener);
        self.resources.counters.count(Counter::ListenerCreated);
        Ok(request.answer(Status::Success))
    }

    pub(super) fn free_listener(&mut self, request: &Message, adapter: &mut Adapter) -> Message {
        let freed =
            u16::try_from(request.id()).is_ok_and(|port| self.stop_listening(port, adapter));
        self.freed(request, freed, Counter::ListenerFreed)
    }

    /// False if the port is not this client's.
    pub(super) fn stop_listening(&mut self, port: u16, adapter: &mut Adapter) -> bool {
        let listener = self.listeners.remove(&port);
        (listener.map(|_| adapter.cm.machine.stop_listening(port))).is_some()
    }

    pub(super) fn connect(&mut self, request: &Message, adapter: &mut Adapter) -> Result<Message> {
        let handshake: Handshake = request.body();
        let (asked, queue_pair) = (handshake.message(cm::Op::Req)?, handshake.queue_pair);
        within(limit::CONNECTIONS, self.connections.len(), "connections")?;
        let unused = self
            .queue_pairs
            .get_mut(&queue_pair)
            .filter(|queue_pair| queue_pair.is_unused());
        let Some(resources) = unused.and_then(|queue_pair| queue_pair.channel.resources.as_mut())
        else {
            return violation(format!("it has no unused queue pair {queue_pair}"));
        };
        // The role in the address cannot be relied on, since consumers pass on only its start.
        resources.expect_peer(false)?;

        let address = asked.destination.receive;
        let to = match (asked.destination_queue_pair, address.gid.ipv4()) {
            (0, Some(ipv4)) => Remote::LookUp(ipv4),
            (number @ 1.., _) if address.names_a_port() => Remote::Known(address.route(number)),
            _ => {
                let cause = "the address names no port";
                return Err(Error::new(ErrorKind::BadAddress, cause));
            }
        };
        let (now, qualifier) = (Instant::now(), asked.destination_port as u16);
        let offer = self.offer(queue_pair, &asked, self.terms.mtu);
        let is_timed = asked.destination_queue_pair == 0 && handshake.listener != 0;
        let timeout = is_timed.then(|| Duration::from_micros(handshake.listener));
        let (cm, data) = (&mut adapter.cm, &asked.private_data);
        let id = cm.connect(now, (to, qualifier), Some(address), &offer, data, timeout)?;
        let number = self.add_connection(id, Some(queue_pair), handshake.context, adapter);
        Ok(request.reply(&Handshake {
            context: number.into(),
            id: number,
            ..handshake
        }))
    }

    pub(super) fn accept(&mut self, request: &Message, adapter: &mut Adapter) -> Result<()> {
        let handshake: Handshake = request.body();
        let answer = handshake.message(cm::Op::Rep)?;
        let (number, queue_pair_id, context) =
            (handshake.id, handshake.queue_pair, handshake.listener);
        let Some(queue_pair) = self
            .queue_pairs
            .get_mut(&queue_pair_id)
            .filter(|queue_pair| queue_pair.is_unused())
        else {
            return violation(format!(
                "it accepted on queue pair {queue_pair_id}, which is not free"
            ));
        };
        let Some(connection) = self.connections.get_mut(&number) else {
            // A peer that went before the accept ends as one that goes just after it.
            self.close_queue_pair(queue_pair_id, (context, number), CloseReason::Broken, None);
            return Ok(());
        };
        if connection.queue_pair.is_some() {
            return violation(format!(
                "it accepted connection {number}, which is no request"
            ));
        }
        (connection.queue_pair, connection.context) = (Some(queue_pair_id), context);
        queue_pair.connection = Some(number);
        let id = connection.id;
        // The client's copy of the request says nothing that we rely on.
        let Some(theirs) = adapter.cm.machine.request(id).cloned() else {
            return Ok(());
        };
        let replied = self
            .join(queue_pair_id, &theirs, &answer)
            .and_then(|offer| {
                let reads_in = answer.reads_in;
                let offer = Offer { reads_in, ..offer };
                (adapter.cm.machine).accept(Instant::now(), id, &offer, &answer.private_data)
            });
        if let Err(error) = replied {
            self.fail_connection(id, &error, adapter);
        }
        Ok(())
    }

    pub(super) fn reject(&mut self, request: &Message, adapter: &mut Adapter) -> Result<()> {
        let handshake: Handshake = request.body();
        let (number, answer) = (handshake.id, handshake.message(cm::Op::RejUser)?);
        if let Some(&Connection {
            id,
            queue_pair: None,
            ..
        }) = self.connections.get(&number)
        {
            self.connections.remove(&number);
            adapter.connections.remove(&id);
            let data = (!handshake.is_providers_refusal()).then_some(&*answer.private_data);
            adapter.cm.machine.reject(Instant::now(), id, data)?;
        }
        Ok(())
    }

    /// The original's clients give 0 for the id if they are passive, or if the REP has overtaken the
    /// reply that tells it.
    fn connection_named_in(&self, request: &Message) -> Option<u32> {
        let Handshake { id, context, .. } = request.body();
        let mut all = self.connections.iter();
        match id {
            0 => Some(*all.find(|(_, own)| own.context == context)?.0),
            _ => Some(id),
        }
    }

    pub(super) fn confirm(&mut self, request: &Message, adapter: &mut Adapter) {
        if let Some(number) = self.connection_named_in(request)
            && let Some(connection) = self.connections.get_mut(&number)
            && let Some(offer) = connection.confirmation.take()
            && adapter.cm.machine.confirm(connection.id, &offer)
        {
            self.establish(number, None, adapter);
        }
    }

    pub(super) fn disconnect(&mut self, request: &Message, adapter: &mut Adapter) {
        let number = self.connection_named_in(request);
        if let Some(queue_pair) = number.and_then(|number| self.queue_pair_of(number)) {
            self.hang_up(queue_pair, adapter);
        }
    }

    /// `object` is the port of a listener for a request, and else the number of a connection.
    pub fn on_connection_event(&mut self, object: u32, event: cm::Event, adapter: &mut Adapter) {
        match event {
            cm::Event::Request { id, .. } => self.on_request(object as u16, id, adapter),
            cm::Event::Replied { id, reply } => {
                if let Err(error) = self.on_reply(object, &reply) {
                    self.fail_connection(id, &error, adapter);
                }
            }
            cm::Event::Established { rtu, .. } => {
                if self.establish(object, Some(&rtu), adapter) {
                    self.announce_step(Op::Ready, object, &rtu);
                }
            }
            cm::Event::Probe { id } => {
                if let Some(queue_pair) = self.queue_pair_of(object)
                    && self.tied_queue_pair(queue_pair).channel.probe()
                {
                    adapter.cm.machine.probe_answered(id);
                }
            }
            cm::Event::Unanswered { warning, .. } => {
                log::warn!("{}: {warning}", self.resources.link);
            }
            cm::Event::Closed {
                reason, rejection, ..
            } => {
                if let Some(connection) = self.connections.remove(&object)
                    && let Some(queue_pair) = connection.queue_pair
                {
                    self.close_queue_pair(
                        queue_pair,
                        (connection.context, object),
                        reason,
                        rejection,
                    );
                }
            }
        }
    }

    fn on_request(&mut self, port: u16, id: ConnectionId, adapter: &mut Adapter) {
        let Some(request) = adapter.cm.machine.request(id) else {
            return;
        };
        let servable = !request.source.is_datagram() && self.connections.len() < limit::CONNECTIONS;
        let Some(listener) = self.listeners.get(&port).filter(|_| servable) else {
            let link = &self.resources.link;
            log::warn!("{link}: a request to port {port} is for UD, or is one too many");
            return adapter.abandon(id);
        };
        let mut handshake = Handshake::carrying(&request.turned());
        handshake.listener = listener.context;
        handshake.id = self.add_connection(id, None, 0, adapter);
        handshake.context = handshake.id.into();
        (self.resources.link).announce(Message::event(Op::Connect, &handshake));
    }

    fn on_reply(&mut self, number: u32, reply: &cm::Message) -> Result<()> {
        let Some(queue_pair) = self.queue_pair_of(number) else {
            return Ok(());
        };
        let offer = self.join(queue_pair, reply, &reply.turned())?;
        (self.connections.entry(number)).and_modify(|own| own.confirmation = Some(offer));
        self.announce_step(Op::Reply, number, reply);
        Ok(())
    }

    /// False if the connection has failed instead.
    fn establish(&mut self, number: u32, rtu: Option<&cm::Message>, adapter: &mut Adapter) -> bool {
        let Some(queue_pair) = self.queue_pair_of(number) else {
            return false;
        };
        self.schedule(queue_pair);
        let established = self.tied_queue_pair(queue_pair).channel.establish(rtu);
        let failed = |error| self.fail_connection(self.connections[&number].id, &error, adapter);
        established.map_err(failed).is_ok()
    }

    /// Stops a queue pair whose connection is over. The client hears of it after the last completion.
    fn close_queue_pair(
        &mut self,
        id: u32,
        (context, number): (u64, u32),
        reason: CloseReason,
        rejection: Option<Box<cm::Message>>,
    ) {
        use CloseReason::*;
        let rejected = |op, inner| {
            let message = cm::Message {
                op: inner,
                ..rejection.as_deref().cloned().unwrap_or_default()
            };
            step(op, context, number, &message)
        };
        let closed = |reason| Message::event(Op::Closed, &Closed::new(context, number, reason));
        // The original's clients know only two endings.
        let is_plain = self.resources.link.is_scif;
        let queue_pair = self.tied_queue_pair(id);
        queue_pair.last_event = Some(match reason {
            RejectedByPeer => rejected(Op::RejectedByUser, cm::Op::RejUser),
            NoListener => rejected(Op::Reject, cm::Op::RejCm),
            Broken | Disconnected if is_plain => closed(Disconnected),
            Unreachable if is_plain => closed(TimedOut),
            Disconnected if queue_pair.channel.is_broken => closed(Broken),
            reason => closed(reason),
        });
        queue_pair.connection = None;
        queue_pair.channel.stop();
        self.schedule(id);
    }

    /// Connects a queue pair to the sender of a REQ or a REP, and gives what to answer.
    fn join(&mut self, id: u32, theirs: &cm::Message, ours: &cm::Message) -> Result<Offer> {
        let mtu = cm::agree_mtu(self.terms.mtu, theirs.mtu, self.terms.is_mtu_chosen);
        let (config, takes_reads) = (self.resources.config.clone(), !self.resources.link.is_scif);
        self.tied_queue_pair(id)
            .channel
            .join(theirs, mtu, takes_reads, &config)?;
        Ok(self.offer(id, ours, mtu))
    }

    /// `ours` is the message as the client has it, where MSS names its own queue pair.
    fn offer(&mut self, id: u32, ours: &cm::Message, mtu: Mtu) -> Offer {
        let (daemon, receiver) = (self.terms.address, self.terms.receiver);
        let segment_bits = self.resources.config.buffer_segment_size.ilog2() as u8;
        let reads = match self.resources.link.is_scif {
            true if daemon.is_proxy_in() => cm::Reads::Refused,
            true => cm::Reads::Unadvertised,
            false => cm::Reads::served(ours.reads == cm::Reads::Advertised),
        };
        let queue_pair = self.tied_queue_pair(id);
        let own_receiver = match queue_pair.own_receiver {
            0 => ours.source.receive.queue_pair,
            number => number,
        };
        let resources = queue_pair
            .channel
            .resources
            .as_ref()
            .expect("it has not been flushed");
        let receiving = match resources.receiving {
            Some(_) => resources.receiving_queue_pair().number(),
            None => own_receiver,
        };
        Offer {
            side: Side {
                receive: receiver.of_queue_pair(receiving, Address::RELIABLE),
                send: daemon
                    .of_queue_pair(resources.sending_queue_pair.number(), Address::RELIABLE),
            },
            reads_in: 0,
            mtu,
            segment_bits,
            rings: ProxyRings(resources.rings().encode()),
            reads,
        }
    }

    fn add_connection(
        &mut self,
        id: ConnectionId,
        queue_pair: Option<u32>,
        context: u64,
        adapter: &mut Adapter,
    ) -> u32 {
        let number = (self.ids.connections).next(|id| self.connections.contains_key(&id));
        if let Some(queue_pair) = queue_pair {
            self.tied_queue_pair(queue_pair).connection = Some(number);
        }
        adapter.connections.insert(id, self.owner(number));
        let connection = Connection {
            id,
            queue_pair,
            is_leaving: false,
            context,
            confirmation: None,
        };
        self.connections.insert(number, connection);
        number
    }

    fn fail_connection(&self, id: ConnectionId, error: &Error, adapter: &mut Adapter) {
        log::error!("{}: cannot connect: {error}", self.resources.link);
        (adapter.cm.machine).fail(Instant::now(), id, CloseReason::Broken);
    }

    fn announce_step(&mut self, op: Op, number: u32, message: &cm::Message) {
        if let Some(connection) = self.connections.get(&number) {
            (self.resources.link).announce(step(op, connection.context, number, message));
        }
    }

    fn queue_pair_of(&self, connection: u32) -> Option<u32> {
        self.connections.get(&connection)?.queue_pair
    }

    fn tied_queue_pair(&mut self, id: u32) -> &mut QueuePair {
        (self.queue_pairs.get_mut(&id)).expect("a queue pair outlives its connection")
    }

    fn owner(&self, object: u32) -> Owner {
        let client = self.number;
        Owner { client, object }
    }
}

fn step(op: Op, context: u64, id: u32, message: &cm::Message) -> Message {
    let mut handshake = Handshake::carrying(message);
    (handshake.context, handshake.id) = (context, id);
    Message::event(op, &handshake)
}
