//! The transport's endpoint with its queues. It serves one connection; a reset makes a new one.

use std::sync::Arc;

use dat_abi::*;
use fabric::{QueuePair, Token};

use super::attributes::Shape;
use super::parts::Parts;
use super::poster::Poster;
use crate::dat::adapter::Adapter;
use crate::dat::counters::EpCounters;
use crate::dat::evd::{Attachment, Evd, Owner, WorkId};
use crate::dat::pz::Pz;
use crate::dat::refusal::{Outcome, Refusal};
use crate::dat::shared_buffers::Share;
use crate::dat::srq::SharedAttachment;
use crate::dat::usage::Use;
use crate::transport::back_end::WorkQueue;
use crate::transport::{Endpoint, EndpointConfig};

/// How many requests a transport may have posted for itself on one endpoint.
const INTERNAL_REQUESTS: u32 = 64;

pub struct Channel {
    pub token: Token,
    /// A handshake was begun, so the transport has work to flush.
    pub is_used: bool,
    // Before the queues: a buffer is reported flushed only when nothing can touch it any more.
    pub endpoint: Arc<dyn Endpoint>,
    pub requests: Option<Attachment>,
    pub receives: Option<Arc<Attachment>>,
    shared: Option<SharedAttachment>,
    shape: Shape,
    counters: Arc<EpCounters>,
    adapter: Arc<Adapter>,
}

impl Channel {
    pub(super) fn open(
        owner: Owner,
        pz: &Pz,
        parts: &Parts,
        shape: Shape,
        share: &Option<Arc<Share>>,
    ) -> Outcome<Self> {
        let (adapter, token, datagram) = (&pz.ia.adapter, owner.token, shape.datagram);
        let counters = owner.counters.clone();
        let attach = |evd: Option<&Use<Evd>>, depth, spare| {
            evd.map(|evd| Attachment::new(evd, depth, spare, owner.clone()))
                .transpose()
        };
        let request_evd = parts.request_evd.as_ref();
        let requests = attach(request_evd, shape.request_depth, INTERNAL_REQUESTS)?;
        let own_receive_evd = parts.receive_evd.as_ref().filter(|_| share.is_none());
        let receives = attach(own_receive_evd, shape.receive_depth, 0)?;
        let depth =
            |queue: &Option<Attachment>| queue.as_ref().map_or(0, |it| it.outstanding.depth());
        let queue = |evd: &Option<Use<Evd>>| evd.as_ref()?.queue.clone();
        let config = EndpointConfig {
            token,
            datagram,
            domain: pz.domain.clone(),
            request_queue: queue(&parts.request_evd),
            request_queue_token: request_evd.map_or(Token::default(), |evd| evd.token),
            receive_queue: queue(&parts.receive_evd),
            shared_queue: parts.srq.as_ref().map(|srq| srq.queue.clone()),
            // With room for a marker.
            request_depth: (depth(&requests) + u32::from(requests.is_some() && !datagram))
                .min(adapter.limits().queue_depth),
            receive_depth: depth(&receives),
            request_segments: shape.request_segments,
            receive_segments: shape.receive_segments,
            reads_in: shape.reads_in,
            reads_out: shape.reads_out,
            internal_id: WorkId::Internal(token).into(),
        };
        let endpoint = (adapter.transport.create_endpoint(&config))
            .map_err(Refusal::lacking(DAT_RESOURCE_TEP))?;
        let shared = match (&parts.srq, share, &parts.receive_evd) {
            (Some(srq), Some(share), Some(evd)) => {
                let queue_pair = endpoint.receiver_number();
                Some(SharedAttachment::new(evd, srq, share, queue_pair, owner))
            }
            _ => None,
        };
        Ok(Self {
            token,
            is_used: false,
            endpoint,
            requests,
            receives: receives.map(Arc::new),
            shared,
            shape,
            counters,
            adapter: adapter.clone(),
        })
    }

    fn poster(
        &self,
        queue: &Attachment,
        segments: u32,
        queue_pair: Option<Arc<dyn QueuePair>>,
    ) -> Poster {
        let device = &self.adapter.profile.description.device;
        Poster {
            back_end: WorkQueue::of(queue_pair.map(|it| it as _), ()),
            endpoint: self.endpoint.clone(),
            outstanding: queue.outstanding.clone(),
            counters: self.counters.clone(),
            first_id: WorkId::Own {
                queue: queue.key,
                sequence: 0,
            }
            .into(),
            segments,
            longest: if self.shape.datagram {
                device.mtu.bytes()
            } else {
                device.limits.message_bytes
            },
        }
    }

    pub fn reap_receives(&self) {
        let own = self.receives.as_ref().map(|queue| &queue.evd);
        if let Some(evd) = own.or(self.shared.as_ref().map(|shared| &shared.evd)) {
            evd.complete([]);
        }
    }

    pub fn sender(&self) -> Option<Poster> {
        Some(self.poster(
            self.requests.as_ref()?,
            self.shape.request_segments,
            self.endpoint.send_queue_pair(),
        ))
    }

    pub fn receiver(&self) -> Option<Poster> {
        Some(self.poster(
            self.receives.as_ref()?,
            self.shape.receive_segments,
            self.endpoint.receive_queue_pair(),
        ))
    }

    /// Collects the real outcome of each request first: a device forgets a queue pair's completions
    /// when that is destroyed.
    pub fn close(self) {
        self.adapter.routes.remove(self.token);
        if self.is_used && !self.shape.datagram {
            self.endpoint.disconnect();
            self.receives.iter().for_each(|queue| queue.settle());
            self.take_own_completions();
            self.settle_suppressed();
        }
        self.requests.iter().for_each(Attachment::settle);
        if self.shared.is_some() {
            self.endpoint.drain();
        }
        self.reap_receives();
    }

    /// The transport's thread would bring them, but it may be inside an agent, or be this one.
    fn take_own_completions(&self) {
        if let (Some(requests), Some(made)) = (&self.requests, self.endpoint.own_completions()) {
            requests.evd.complete(made);
        }
    }

    /// A flush takes time, and only a completion behind suppressed requests shows that theirs have come.
    fn settle_suppressed(&self) {
        let is_silent = |it: &&Attachment| it.outstanding.ends_in_silence(it.outstanding.end());
        let Some(requests) = self.requests.as_ref().filter(is_silent) else {
            return;
        };
        let (token, awaited) = (self.token, &self.adapter.routes.last_markers);
        awaited.lock().insert(token);
        if self.post_marker() {
            self.take_own_completions();
            requests.wait_until(|| !awaited.lock().contains(&token));
        }
        awaited.lock().remove(&token);
    }

    /// Posts a write of no bytes, which changes nothing at the peer. False if it was refused.
    pub fn post_marker(&self) -> bool {
        let marker = cm::Probe::request(WorkId::Marker(self.token).into());
        self.endpoint.post_send(&marker).is_ok()
    }
}
