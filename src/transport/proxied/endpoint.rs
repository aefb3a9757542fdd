//! An endpoint: a queue pair in the daemon, and for MSS one of its own that receives.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::domain::ProxiedDomain;
use super::queue::ProxiedQueue;
use super::requests::WorkQueueId;
use super::shared::Shared;
use super::shared_queue::ProxiedSharedQueue;
use super::table::{Connection, Peer};
use crate::transport::seam::{Destination, Endpoint, EndpointConfig, RequestId};
use cm::Address;
use fabric::{
    CompletionQueue, PostError, QueuePair, QueuePairConfig, Request, Segment, SendFlags, Service,
    Token, own,
};
use proxy::mix::{self, Flags, INLINE_BYTES, MAX_SEGMENTS, Message, Op, Post, QueuePairSide};
use proxy::{Kind, Transfer};
use sys::error::{Error, ErrorKind, Result};

pub struct ProxiedEndpoint {
    shared: Arc<Shared>,
    serial: u64,
    /// The daemon's id.
    queue_pair: u32,
    inline_threshold: u32,
    own: Option<Arc<dyn QueuePair>>,
    peer: Arc<OnceLock<Peer>>,
    /// A connect, an accept or a disconnect was made. Before that a send would upset the daemon.
    begun: AtomicBool,
    /// The daemon's queue pair has been freed.
    is_freed: AtomicBool,
    domain: Arc<ProxiedDomain>,
    /// The daemon's queues must outlive its queue pair.
    _config: EndpointConfig,
}

fn proxied(queue: &Option<Arc<dyn CompletionQueue>>) -> Result<Option<&ProxiedQueue>> {
    queue.as_deref().map(|queue| own(queue)).transpose()
}

impl ProxiedEndpoint {
    pub fn new(shared: &Arc<Shared>, config: &EndpointConfig) -> Result<Self> {
        let domain: Arc<dyn std::any::Any + Send + Sync> = config.domain.clone();
        let domain: Arc<ProxiedDomain> = (domain.downcast().ok().filter(|_| !config.datagram))
            .ok_or_else(|| Error::new(ErrorKind::Unsupported, "mpxyd cannot serve this EP"))?;
        let requests = proxied(&config.request_queue)?;
        let receives = proxied(&config.receive_queue)?;
        let serial = shared.new_serial();
        let own = own_queue_pair(shared, &domain, config, receives.or(requests), serial)?;
        let shared_queue = config.shared_queue.as_deref().filter(|_| own.is_none());
        let shared_queue: Option<&ProxiedSharedQueue> =
            shared_queue.map(|it| fabric::own(it)).transpose()?;

        let side = QueuePairSide {
            kind: Address::RELIABLE,
            send_depth: config.request_depth,
            receive_depth: config.receive_depth,
            send_segments: config.request_segments,
            receive_segments: config.receive_segments,
            ..QueuePairSide::default()
        };
        let queue_pair = mix::QueuePair {
            send: QueuePairSide {
                send_queue: requests.or(receives).map_or(0, |queue| queue.id),
                ..side
            },
            receive: QueuePairSide {
                number: own.as_ref().map_or(0, |own| own.number()),
                receive_queue: receives.map_or(0, |queue| queue.id),
                id: shared_queue.map_or(0, |queue| queue.id),
                ..side
            },
            ..mix::QueuePair::default()
        };
        let request = (shared.terms).in_domain(
            Message::request(Op::CreateQueuePair, &queue_pair),
            domain.number,
        );
        let made: mix::QueuePair = shared.daemon.call(&request)?.body();

        shared.with_requests(|all| {
            if let Some(ProxiedQueue { buffer, .. }) = requests {
                all.open(WorkQueueId::requests(serial), buffer, config.request_depth);
            }
            if let Some(ProxiedQueue { buffer, .. }) = receives {
                all.open(WorkQueueId::receives(serial), buffer, config.receive_depth);
                if shared_queue.is_some() {
                    all.sharers.insert(made.send.id, buffer.clone());
                }
            }
        });
        let connection = Connection {
            token: config.token,
            queue_pair: made.send.id,
            own: own.clone(),
            reads_in: config.reads_in,
            ..Connection::default()
        };
        let peer = connection.peer.clone();
        shared.manage(|connections| connections.add(serial, connection));
        Ok(Self {
            shared: shared.clone(),
            serial,
            queue_pair: made.send.id,
            inline_threshold: made.inline_threshold.min(INLINE_BYTES as u32),
            own,
            peer,
            begun: AtomicBool::new(false),
            is_freed: AtomicBool::new(false),
            domain,
            _config: config.clone(),
        })
    }

    fn check_count(&self, segments: &[Segment]) -> Result<(), PostError> {
        match segments.len() > self.shared.terms.description.device.limits.segments as usize {
            true => Err(PostError::TooManySegments),
            false => Ok(()),
        }
    }

    /// Refuses what the peer does not take.
    fn check_peer(&self, Transfer { kind, length, .. }: Transfer) -> Result<(), PostError> {
        let (peer, terms) = (self.peer.get(), &self.shared.terms);
        if kind.has_result() && (!terms.extended || peer.is_some_and(|it| !it.takes_reads)) {
            return Err(PostError::Unsupported);
        }
        let is_long = kind == Kind::Send && length > terms.originals_send_bytes;
        match is_long && peer.is_some_and(|it| !it.is_ours) {
            true => Err(PostError::TooLong),
            false => Ok(()),
        }
    }

    /// When it returns, the daemon has let go of all buffers, and its last completions are taken.
    fn free_queue_pair(&self) {
        if !self.is_freed.swap(true, Relaxed) {
            (self.shared.daemon)
                .free(&Message::request(Op::FreeQueuePair, &()).with_id(self.queue_pair));
            self.shared.read_events();
        }
    }
}

/// `None` unless the client is MSS.
fn own_queue_pair(
    shared: &Shared,
    domain: &ProxiedDomain,
    config: &EndpointConfig,
    queue: Option<&ProxiedQueue>,
    serial: u64,
) -> Result<Option<Arc<dyn QueuePair>>> {
    let Some((device, domain)) = shared.terms.receiving_device().zip(domain.own.as_ref()) else {
        return Ok(None);
    };
    let queue = match queue.and_then(|queue| queue.buffer.own.clone()) {
        Some(queue) => queue,
        None => device.create_completion_queue(1, Token::default())?,
    };
    let queue_pair = domain.create_queue_pair(&QueuePairConfig {
        service: Service::Reliable,
        token: Token(serial),
        send_queue: queue.clone(),
        receive_queue: queue,
        shared_queue: config.shared_queue.clone(),
        send_depth: 0,
        receive_depth: config.receive_depth,
        send_segments: 1,
        receive_segments: config.receive_segments,
    })?;
    Ok(Some(queue_pair))
}

impl Endpoint for ProxiedEndpoint {
    fn receiver_number(&self) -> u32 {
        self.own
            .as_ref()
            .map_or(self.queue_pair, |own| own.number())
    }

    fn connect(
        &self,
        to: Destination,
        qualifier: u16,
        private_data: &[u8],
        timeout: Option<Duration>,
    ) -> Result<()> {
        self.shared.manage(|connections| {
            connections.connect(self.serial, to, qualifier, private_data, timeout)?;
            self.begun.store(true, Relaxed);
            Ok(())
        })
    }

    fn accept(&self, request: RequestId, private_data: &[u8]) -> Result<()> {
        self.shared.manage(|connections| {
            connections.accept(self.serial, request, private_data)?;
            self.begun.store(true, Relaxed);
            Ok(())
        })
    }

    fn disconnect(&self) {
        (self.shared).manage(|connections| connections.disconnect(self.serial));
        self.begun.store(true, Relaxed);
    }

    fn receive_queue_pair(&self) -> Option<Arc<dyn QueuePair>> {
        self.own.clone()
    }

    fn drain(&self) {
        match &self.own {
            Some(own) => own.drain(),
            None => self.free_queue_pair(),
        }
    }

    fn post_send(&self, request: &Request<'_>) -> Result<(), PostError> {
        let (transfer, segments) = (Transfer::of(request)?, request.segments);
        let Transfer { kind, flags, .. } = transfer;
        self.check_count(segments)?;
        if !self.begun.load(Relaxed) {
            return Err(PostError::NotConnected);
        }
        self.check_peer(transfer)?;
        let queue = WorkQueueId::requests(self.serial);
        let (id, signalled) = (request.id, flags.contains(SendFlags::SIGNALLED));
        let Some(id) = (self.shared).with_requests(|it| it.enter(queue, id, signalled))? else {
            return Ok(());
        };
        // The bytes of a fenced request may be the result of a read that is still under way.
        let is_ready = !kind.has_result() && !flags.contains(SendFlags::FENCE);
        if transfer.length <= self.inline_threshold && is_ready {
            let (empty, mut gathered) = ([Segment::default(); MAX_SEGMENTS], false);
            let unnamed = &empty[..segments.len().min(MAX_SEGMENTS)];
            let post = Post::send(self.queue_pair, id, transfer, unnamed);
            let message = Message::inline_send(&post, |room| {
                gathered = self.domain.regions.gather(segments, room);
            });
            if gathered {
                self.shared.daemon.tell(&message);
                return Ok(());
            }
        }
        (self.domain.regions).post(segments, kind.has_result(), |named| {
            let length = Segment::total(named) as u32;
            let post = Post::send(self.queue_pair, id, Transfer { length, ..transfer }, named);
            Message::request(Op::Send, &post)
        });
        Ok(())
    }

    fn post_receive(&self, id: u64, segments: &[Segment]) -> Result<(), PostError> {
        if let Some(own) = &self.own {
            return own.post_receive(id, segments);
        }
        self.check_count(segments)?;
        let queue = WorkQueueId::receives(self.serial);
        if let Some(id) = (self.shared).with_requests(|it| it.enter(queue, id, true))? {
            (self.domain.regions).post_receive(self.queue_pair, Flags::empty(), id, segments);
        }
        Ok(())
    }
}

impl Drop for ProxiedEndpoint {
    fn drop(&mut self) {
        (self.shared).manage(|connections| connections.remove(self.serial));
        self.free_queue_pair();
        (self.shared).with_requests(|it| it.forget(self.serial, self.queue_pair));
    }
}
