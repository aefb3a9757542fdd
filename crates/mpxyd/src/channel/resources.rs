//! A channel's queue pairs and rings, and how they are joined to a peer's.

use std::sync::Arc;

use super::work::Work;
use crate::config::Config;
use cm::{DAEMON_READ_DEPTH, Message};
use fabric::{
    CompletionQueue, Limits, Mtu, ProtectionDomain, QueuePair, QueuePairConfig, Service, Token,
};
use proxy::{RingMemory, Rings};
use sys::error::Result;

/// The sending queue pair's slots for probes of its peer.
const PROBES: u32 = 1;

/// The depths of the device's queues: those of the rings, as far as the device allows.
#[derive(Clone, Copy)]
pub struct Depths {
    pub send: u32,
    pub receive: u32,
    reads_in: u8,
    reads_out: u8,
}

impl Depths {
    pub fn new(config: &Config, limits: &Limits) -> Self {
        let most = ((limits.queue_depth - PROBES) / 2).min((limits.completion_depth - PROBES) / 4);
        Self {
            send: config.proxy_tx_depth.min(most),
            receive: config.proxy_rx_depth.min(most),
            reads_in: limits.reads_in.min(DAEMON_READ_DEPTH),
            reads_out: limits.reads_out.min(DAEMON_READ_DEPTH),
        }
    }

    /// The most completions that one channel can have outstanding.
    pub fn completions(self) -> u32 {
        self.send + 3 * self.receive + PROBES
    }
}

/// What it takes to make a channel's resources, on any thread.
pub struct Plan {
    pub domain: Arc<dyn ProtectionDomain>,
    pub completions: Arc<dyn CompletionQueue>,
    pub token: Token,
    pub depths: Depths,
    pub proxy_in: bool,
}

pub struct ChannelResources {
    // The queue pairs come first, so that they stop before the rings go.
    pub sending_queue_pair: Arc<dyn QueuePair>,
    /// Absent between two proxy-ins, where one queue pair carries both directions.
    own_receiving_queue_pair: Option<Arc<dyn QueuePair>>,
    pub sending: RingMemory,
    pub receiving: Option<RingMemory>,
    pub plan: Plan,
}

impl Plan {
    pub fn build(self, config: &Config) -> Result<ChannelResources> {
        let (domain, slots) = (&*self.domain, config.proxy_rx_depth);
        let receiving = || RingMemory::of_receiver(domain, slots);
        let Depths { send, receive, .. } = self.depths;
        Ok(ChannelResources {
            sending: RingMemory::of_sender(domain, slots, config.proxy_tx_depth)?,
            receiving: self.proxy_in.then(receiving).transpose()?,
            sending_queue_pair: self.queue_pair(send + receive + PROBES, 2 * receive)?,
            own_receiving_queue_pair: None,
            plan: self,
        })
    }

    fn queue_pair(&self, send_depth: u32, receive_depth: u32) -> Result<Arc<dyn QueuePair>> {
        self.domain.create_queue_pair(&QueuePairConfig {
            service: Service::Reliable,
            token: self.token,
            send_queue: self.completions.clone(),
            receive_queue: self.completions.clone(),
            shared_queue: None,
            send_depth,
            receive_depth,
            send_segments: 1,
            receive_segments: 1,
        })
    }
}

impl ChannelResources {
    pub fn receiving_queue_pair(&self) -> &dyn QueuePair {
        &**(self.own_receiving_queue_pair.as_ref()).unwrap_or(&self.sending_queue_pair)
    }

    pub fn queue_pair_numbered(&self, number: u32) -> &dyn QueuePair {
        match self.sending_queue_pair.number() == number {
            true => &*self.sending_queue_pair,
            false => self.receiving_queue_pair(),
        }
    }

    pub fn rings(&self) -> Rings {
        let descriptors = self.receiving.as_ref().map(RingMemory::ring);
        Rings {
            descriptors: descriptors.unwrap_or_default(),
            entries: self.sending.ring(),
        }
    }

    /// Gets ready for a peer that is, or may not be, a proxy-in.
    pub fn expect_peer(&mut self, proxy_in: bool) -> Result<()> {
        if proxy_in || self.receiving.is_none() {
            self.own_receiving_queue_pair = None;
        } else if self.own_receiving_queue_pair.is_none() {
            let depth = self.plan.depths.receive;
            self.own_receiving_queue_pair = Some(self.plan.queue_pair(depth, depth)?);
        }
        Ok(())
    }

    /// Connects to the sender of a REQ or a REP.
    pub fn join(&self, channel: u32, peer: &Message, mtu: Mtu) -> Result<()> {
        let depths = self.plan.depths;
        let connect = |queue_pair: &dyn QueuePair, to: &cm::Address, rings: u32| {
            for _ in 0..rings * depths.receive {
                queue_pair.post_receive(Work::RingReceive.id(channel), &[])?;
            }
            let reads_out = depths.reads_out.min(peer.reads_served());
            queue_pair.connect(&peer.path_to(to, mtu, depths.reads_in, reads_out))
        };
        let (theirs, to_proxy_in) = (&peer.source, peer.source.receive.is_proxy_in());
        match (&self.own_receiving_queue_pair, self.receiving.is_some()) {
            (_, true) if to_proxy_in => connect(&*self.sending_queue_pair, &theirs.send, 2),
            (Some(receiving_queue_pair), _) => {
                connect(&**receiving_queue_pair, &theirs.send, 1)?;
                connect(&*self.sending_queue_pair, &theirs.receive, 0)
            }
            (None, _) => connect(
                &*self.sending_queue_pair,
                &theirs.receive,
                to_proxy_in.into(),
            ),
        }
    }

    pub fn flush(&self) {
        self.sending_queue_pair.flush();
        if let Some(queue_pair) = &self.own_receiving_queue_pair {
            queue_pair.flush();
        }
    }

    /// Destroys the queue pairs. What is left may be dropped at leisure.
    pub fn dismantle(self) -> impl Send + 'static {
        (self.sending, self.receiving)
    }
}
