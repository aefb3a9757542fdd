//! An endpoint's queue pairs, and how they are joined to a peer's.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use super::proxy_sender::{self, ProxySender};
use crate::transport::seam::EndpointConfig;
use cm::{Address, Message, Side};
use fabric::settings::Protocol;
use fabric::{
    AddressHandle, CompletionQueue, Limits, Mtu, QueuePair, QueuePairConfig, Route, Service, Token,
    UCM_QKEY,
};
use sys::error::Result;

pub struct Queues {
    pub send: Arc<dyn QueuePair>,
    /// Only a reliable MCM endpoint has a second one.
    crossed_receive: Option<Arc<dyn QueuePair>>,
    /// Set while connecting, if the daemon receives for the peer.
    pub proxy_sender: OnceLock<Box<Mutex<ProxySender>>>,
    /// As the peer's handshake gave it.
    pub peer_process: OnceLock<u32>,
    /// A datagram endpoint's, shared by its handshakes with one peer.
    handles: Mutex<HashMap<Route, Arc<AddressHandle>>>,
    /// Never used twice, unlike the consumer's token. It is the token of the queue pairs.
    pub serial: u64,
    /// Whether a reliable endpoint has had its last event. Kept under the manager's lock.
    pub closed: AtomicBool,
    /// Whether a queue pair has been joined to a peer, and so can serve no other.
    pub spent: AtomicBool,
    pub config: EndpointConfig,
}

/// Those of the send queue pair's two queues.
fn depths_for_proxy(config: &EndpointConfig, limits: &Limits) -> [u32; 2] {
    let send_depth = config.request_depth.max(proxy_sender::SEND_DEPTH);
    [send_depth.min(limits.queue_depth), proxy_sender::SLOTS]
}

impl Queues {
    pub fn new(
        serial: u64,
        config: &EndpointConfig,
        protocol: Protocol,
        limits: &Limits,
        private_queue: &Arc<dyn CompletionQueue>,
        probe_queue: Option<&Arc<dyn CompletionQueue>>,
    ) -> Result<Self> {
        let or_private = |queue: &Option<_>| queue.as_ref().unwrap_or(private_queue).clone();
        let probe_queue = probe_queue.filter(|_| !config.datagram);
        let (probe_slots, probe_queue) = probe_queue.map_or((0, private_queue), |queue| (1, queue));
        let whole = QueuePairConfig {
            service: match config.datagram {
                true => Service::Datagram {
                    // Under both protocols.
                    qkey: UCM_QKEY,
                },
                false => Service::Reliable,
            },
            token: Token(serial),
            send_queue: or_private(&config.request_queue),
            receive_queue: or_private(&config.receive_queue),
            shared_queue: config.shared_queue.clone(),
            send_depth: config.request_depth,
            receive_depth: config.receive_depth,
            send_segments: config.request_segments,
            receive_segments: config.receive_segments,
        };
        let domain = &config.domain;
        let (crossed_receive, send) = if config.datagram || protocol == Protocol::Ucm {
            let only = domain.create_queue_pair(&QueuePairConfig {
                send_queue: config.request_queue.as_ref().unwrap_or(probe_queue).clone(),
                send_depth: config.request_depth + probe_slots,
                ..whole
            })?;
            (None, only)
        } else {
            let receive = domain.create_queue_pair(&QueuePairConfig {
                send_queue: probe_queue.clone(),
                send_depth: probe_slots,
                send_segments: 1,
                ..whole.clone()
            })?;
            // The peer is not known yet, so there must be a way to send to a proxy-in.
            let [send_depth, receive_depth] = match limits.deepens_queue_pairs {
                true => [config.request_depth, 0],
                false => depths_for_proxy(config, limits),
            };
            let send = domain.create_queue_pair(&QueuePairConfig {
                receive_queue: private_queue.clone(),
                shared_queue: None,
                send_depth,
                receive_depth,
                send_segments: config.request_segments.max(1),
                receive_segments: 1,
                ..whole
            })?;
            (Some(receive), send)
        };
        Ok(Self {
            send,
            crossed_receive,
            proxy_sender: OnceLock::new(),
            peer_process: OnceLock::new(),
            handles: Mutex::default(),
            serial,
            closed: AtomicBool::new(false),
            spent: AtomicBool::new(false),
            config: config.clone(),
        })
    }

    #[inline]
    pub fn receive(&self) -> &Arc<dyn QueuePair> {
        self.crossed_receive.as_ref().unwrap_or(&self.send)
    }

    pub fn probes_on_request_queue(&self) -> bool {
        self.crossed_receive.is_none() && self.config.request_queue.is_some()
    }

    pub fn make_room_for_proxy(&self, limits: &Limits) -> Result<()> {
        let [send_depth, receive_depth] = depths_for_proxy(&self.config, limits);
        self.send.deepen(send_depth, receive_depth)
    }

    /// How a message from the port at `ours` names these queue pairs.
    pub fn side(&self, ours: &Address) -> Side {
        let queue_pair_type = match self.config.datagram {
            true => Address::DATAGRAM,
            false => Address::RELIABLE,
        };
        Side {
            receive: ours.of_queue_pair(self.receive().number(), queue_pair_type),
            send: ours.of_queue_pair(self.send.number(), queue_pair_type),
        }
    }

    /// Joins a reliable endpoint to the sender of `peer`, which is a REQ or a REP.
    pub fn connect(&self, peer: &Message, mtu: Mtu, limits: &Limits) -> Result<()> {
        let join = |ours: &dyn QueuePair, to: &Address, reads_in, reads_out| {
            ours.connect(&peer.path_to(to, mtu, reads_in, reads_out))?;
            self.spent.store(true, Ordering::Relaxed);
            Ok(())
        };
        let Side { receive, send } = &peer.source;
        if let Some(crossed) = &self.crossed_receive {
            let reads_out = limits.reads_out.min(peer.reads_served());
            join(&**crossed, send, limits.reads_in, reads_out)?;
            return join(&*self.send, receive, limits.reads_in, reads_out);
        }
        let reads_out = match peer.reads_in {
            0 => self.config.reads_out,
            served => self.config.reads_out.min(served),
        };
        join(&*self.send, receive, self.config.reads_in, reads_out)
    }

    pub fn flush(&self) {
        if let Some(crossed) = &self.crossed_receive {
            crossed.flush();
        }
        self.send.flush();
    }

    pub fn address_handle(&self, route: Route) -> Result<Arc<AddressHandle>> {
        let mut handles = self.handles.lock();
        if let Some(handle) = handles.get(&route) {
            return Ok(handle.clone());
        }
        let handle = self.config.domain.create_address_handle(&route)?;
        handles.insert(route, handle.clone());
        Ok(handle)
    }
}
