//! Ties the connections of the `cm` driver to endpoints.

mod calls;
mod news;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use foldhash::HashMap;

use super::addressing::sender_address;
use super::options::Options;
use super::prober::Prober;
use super::proxy_peers::ProxyPeers;
use super::queues::Queues;
use crate::transport::read_warning;
use crate::transport::seam::{ConnectionRequest, DatagramPeer, Event, ExchangeId, RequestId};
use cm::{
    CloseReason, ConnectionId, Driver, Message, Offer, ProxyRings, agree_mtu, probe_interval,
};
use fabric::settings::Protocol;
use fabric::{Device, DeviceInfo};
use sys::error::Result;

struct Connection {
    queues: Arc<Queues>,
    stage: Stage,
}

enum Stage {
    Connecting,
    /// Waiting for the RTU. A datagram endpoint's event repeats the REQ's private data.
    Accepted(Box<Message>),
    Established,
}

pub struct Manager {
    pub cm: Driver,
    pub proxy_peers: ProxyPeers,
    /// Absent where the fabric tells of a peer's death.
    pub prober: Option<Arc<Prober>>,
    /// For the worker to deliver.
    pub events: Vec<Event>,
    connections: HashMap<ConnectionId, Connection>,
    /// By the endpoint's serial. A reliable one has one at most.
    by_endpoint: BTreeSet<(u64, ConnectionId)>,
    device: DeviceInfo,
    protocol: Protocol,
    mtu_chosen: bool,
    advertises_read: bool,
}

impl Manager {
    pub fn new(device: &Arc<dyn Device>, options: &Options<'_>) -> Result<Self> {
        let config = |number| options.machine(device.info(), number);
        let cm = Driver::open(device.clone(), &options.mailbox(), config)?;
        let prober =
            probe_interval(device.info(), options.settings).map(|_| Prober::new(&**device));
        Ok(Self {
            prober: prober.transpose()?.map(Arc::new),
            cm,
            protocol: options.protocol,
            proxy_peers: ProxyPeers::new(&**device)?,
            events: Vec::new(),
            connections: HashMap::default(),
            by_endpoint: BTreeSet::new(),
            device: device.info().clone(),
            mtu_chosen: options.settings.ib_mtu.is_some(),
            advertises_read: options.advertises_read,
        })
    }

    /// Acts on all that the machine has to say. It follows every input.
    pub fn settle(&mut self, now: Instant) {
        while let Some(event) = self.cm.poll_event() {
            match event {
                cm::Event::Request { id, listener } => {
                    let Some(request) = self.cm.machine.request(id) else {
                        continue;
                    };
                    let request = ConnectionRequest {
                        id: RequestId(id.0),
                        datagram: request.source.is_datagram(),
                        peer: sender_address(&self.device, request),
                        private_data: request.private_data.to_vec(),
                    };
                    self.events.push(Event::Request(listener, request));
                }
                cm::Event::Replied { id, reply } => {
                    if let Err(error) = self.on_reply(id, &reply) {
                        log::error!("completing a connection: {error}");
                        self.cm.machine.fail(now, id, CloseReason::Broken);
                    }
                }
                cm::Event::Established { id, .. } => self.on_established(id),
                cm::Event::Probe { id } => self.on_probe(now, id),
                cm::Event::Unanswered { warning, .. } => log::error!("{warning}"),
                cm::Event::Closed {
                    id,
                    reason,
                    rejection,
                } => self.on_closed(id, reason, rejection.as_deref()),
            }
        }
    }

    fn on_probe(&mut self, now: Instant, id: ConnectionId) {
        let Some(prober) = self.prober.clone() else {
            return;
        };
        while let Some((serial, is_answered)) = prober.poll() {
            match self.connection_of(serial) {
                Some(id) if is_answered => {
                    prober.answered(self.connections[&id].queues.config.token)
                }
                Some(id) => self.cm.machine.fail(now, id, CloseReason::Broken),
                None => {}
            }
        }
        if let Some(connection) = self.connections.get(&id)
            && prober.advance(&connection.queues, &mut self.events)
        {
            self.cm.machine.probe_answered(id);
        }
    }

    fn on_reply(&mut self, id: ConnectionId, reply: &Message) -> Result<()> {
        let Some(connection) = self.connections.get_mut(&id) else {
            return Ok(());
        };
        let queues = connection.queues.clone();
        let offer = self.join(&queues, reply)?;
        if self.cm.machine.confirm(id, &offer) {
            self.announce(id, false, reply);
        }
        Ok(())
    }

    fn on_established(&mut self, id: ConnectionId) {
        if let Some(Stage::Accepted(request)) = self.connections.get(&id).map(|it| &it.stage) {
            self.announce(id, true, &request.clone());
        }
    }

    /// Raises the event of a completed handshake, in which the peer said `theirs`.
    fn announce(&mut self, id: ConnectionId, passive: bool, theirs: &Message) {
        let address = sender_address(&self.device, theirs);
        let Some(Connection { queues, stage }) = self.connections.get_mut(&id) else {
            return;
        };
        *stage = Stage::Established;
        // Only in MCM is that id a process's, and there a daemon gives 0.
        if self.protocol == Protocol::Mcm && theirs.source_id != 0 {
            queues.peer_process.get_or_init(|| theirs.source_id);
        }
        let endpoint = queues.config.token;
        let private_data = theirs.private_data.to_vec();
        self.events.push(if queues.config.datagram {
            let handle = queues.address_handle(theirs.source_route());
            let peer = handle.map(|handle| DatagramPeer {
                handle,
                queue_pair: theirs.source.receive.queue_pair,
                address,
            });
            Event::Exchanged {
                endpoint,
                exchange: ExchangeId(id.0),
                passive,
                outcome: peer.map_err(|_| CloseReason::Broken),
                private_data,
            }
        } else {
            Event::Established {
                endpoint,
                peer: address,
                private_data: if passive { Vec::new() } else { private_data },
            }
        });
    }

    fn on_closed(&mut self, id: ConnectionId, reason: CloseReason, rejection: Option<&Message>) {
        let Some(Connection { queues, stage }) = self.connections.get(&id) else {
            return;
        };
        let queues = queues.clone();
        let data = |message: Option<&Message>| {
            message.map_or(Vec::new(), |message| message.private_data.to_vec())
        };
        if queues.config.datagram {
            let (passive, private_data) = match stage {
                Stage::Connecting => (false, data(rejection)),
                Stage::Accepted(request) => (true, data(Some(request))),
                // The peer has reused its port. What was resolved stays good until it is released.
                Stage::Established => return,
            };
            self.events.push(Event::Exchanged {
                endpoint: queues.config.token,
                exchange: ExchangeId(id.0),
                passive,
                outcome: Err(reason),
                private_data,
            });
        } else {
            self.close(&queues, reason, data(rejection));
        }
        self.untie(queues.serial, id);
    }

    /// Raises a reliable endpoint's last event, unless that was done before.
    fn close(&mut self, queues: &Queues, reason: CloseReason, private_data: Vec<u8>) {
        if !queues.closed.swap(true, Ordering::Relaxed) {
            self.flush(queues);
            self.events.push(Event::Closed {
                endpoint: queues.config.token,
                reason,
                private_data,
            });
        }
    }

    fn flush(&mut self, queues: &Queues) {
        queues.flush();
        self.proxy_peers.end(queues, &mut self.events);
    }

    /// Readies an endpoint for the sender of a REQ or a REP, and gives what to answer.
    fn join(&mut self, queues: &Arc<Queues>, theirs: &Message) -> Result<Offer> {
        let mut offer = self.offer(queues);
        offer.mtu = agree_mtu(self.device.mtu, theirs.mtu, self.mtu_chosen);
        offer.rings = theirs.rings;
        if theirs.segment_bits != 0 {
            offer.segment_bits = theirs.segment_bits;
        }
        // The original's UCM advertises reads too.
        let may_differ = theirs.is_marked || self.protocol == Protocol::Mcm;
        if self.advertises_read && may_differ && !queues.config.datagram {
            read_warning::check(theirs);
        }
        if queues.config.datagram {
            queues.address_handle(theirs.source_route())?;
        } else if theirs.source.receive.is_proxy_in() {
            (self.proxy_peers).join(queues, &mut offer, theirs, &self.device.limits)?;
        } else {
            queues.connect(theirs, offer.mtu, &self.device.limits)?;
        }
        Ok(offer)
    }

    fn offer(&self, queues: &Queues) -> Offer {
        Offer {
            side: queues.side(&self.cm.address),
            reads_in: queues.config.reads_in,
            mtu: self.device.mtu,
            segment_bits: cm::DEFAULT_SEGMENT_BITS,
            rings: ProxyRings::default(),
            reads: cm::Reads::served(self.advertises_read),
        }
    }

    fn tie(&mut self, queues: &Arc<Queues>, id: ConnectionId, stage: Stage) {
        self.by_endpoint.insert((queues.serial, id));
        let queues = queues.clone();
        self.connections.insert(id, Connection { queues, stage });
    }

    /// The machine's later events about `id` are ignored. False if it is not this endpoint's.
    fn untie(&mut self, serial: u64, id: ConnectionId) -> bool {
        self.by_endpoint.remove(&(serial, id)) && self.connections.remove(&id).is_some()
    }

    fn connection_of(&self, serial: u64) -> Option<ConnectionId> {
        let first = self.by_endpoint.range((serial, ConnectionId(0))..).next();
        first.filter(|(of, _)| *of == serial).map(|&(_, id)| id)
    }
}
