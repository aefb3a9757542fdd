//! The data path's way down.

use std::sync::Arc;

use super::datagram::unknown_address_handle;
use super::{Ep, State};
use crate::dat::handle::Handle;
use crate::dat::refusal::{Outcome, Refusal};
use crate::dat::ring::{Record, Ring};
use crate::transport::Endpoint;
use crate::transport::express::{AnyReceiver, AnySender};
use dat_abi::*;
use fabric::{Binding, Key, Operation, PostError, Request, Segment, SendFlags, Window};

const ATOMIC_BYTES: u32 = 8;

/// What the consumer gives with every request.
#[derive(Clone, Copy)]
pub struct Ticket {
    pub cookie: u64,
    pub flags: DAT_COMPLETION_FLAGS,
}

impl Ticket {
    #[inline(always)]
    pub(super) fn is_suppressed(self) -> bool {
        self.flags & DAT_COMPLETION_SUPPRESS_FLAG != 0
    }

    #[inline(always)]
    fn send_flags(self) -> SendFlags {
        let has = |flag| self.flags & flag != 0;
        let mut flags = SendFlags::empty();
        flags.set(SendFlags::SIGNALLED, !self.is_suppressed());
        flags.set(
            SendFlags::SOLICITED,
            has(DAT_COMPLETION_SOLICITED_WAIT_FLAG),
        );
        flags.set(SendFlags::FENCE, has(DAT_COMPLETION_BARRIER_FENCE_FLAG));
        flags
    }
}

/// All that a post on one queue needs.
pub struct Poster<E> {
    pub express: E,
    pub endpoint: Arc<dyn Endpoint>,
    pub ring: Arc<Ring>,
    /// A request's id is this plus its sequence number.
    pub first_id: u64,
    pub segments: u32,
    pub longest: u32,
}

pub type RequestPoster = Poster<AnySender>;
pub type ReceivePoster = Poster<AnyReceiver>;

impl<E> Poster<E> {
    /// The segments' total length.
    #[inline]
    fn measure(&self, segments: &[Segment]) -> Outcome<u64> {
        if segments.len() > self.segments.max(1) as usize {
            return Err(too_many_segments(segments.len(), self.segments));
        }
        Ok(Segment::total(segments))
    }

    #[inline(always)]
    fn submit<T>(
        &mut self,
        record: Record,
        post: impl FnOnce(&mut Self, u64) -> Result<T, PostError>,
    ) -> Outcome<T> {
        let sequence = (self.ring.push(record)).ok_or_else(|| refuse_post(PostError::QueueFull))?;
        let id = self.first_id | u64::from(sequence);
        post(self, id).map_err(|error| {
            self.ring.take_back();
            refuse_post(error)
        })
    }
}

/// An operation's code in its completion, and its counter.
#[inline(always)]
fn classify(operation: &Operation<'_>) -> (DAT_DTOS, DAT_EP_COUNTERS) {
    match operation {
        Operation::Send => (DAT_DTO_SEND, DCNT_EP_POST_SEND),
        Operation::Write(_) => (DAT_DTO_RDMA_WRITE, DCNT_EP_POST_WRITE),
        Operation::WriteWithImmediate(..) => (DAT_IB_DTO_RDMA_WRITE_IMMED, DCNT_EP_POST_WRITE_IMM),
        Operation::Read(_) => (DAT_DTO_RDMA_READ, DCNT_EP_POST_READ),
        Operation::FetchAndAdd { .. } => (DAT_IB_DTO_FETCH_ADD, DCNT_EP_POST_FETCH_ADD),
        Operation::CompareAndSwap { .. } => (DAT_IB_DTO_CMP_SWAP, DCNT_EP_POST_CMP_SWAP),
        Operation::Datagram { .. } => (DAT_IB_DTO_SEND_UD, DCNT_EP_POST_SEND_UD),
    }
}

impl Ep {
    #[inline(always)]
    pub fn post(&self, operation: Operation<'_>, segments: &[Segment], ticket: Ticket) -> Outcome {
        let mut sender = self.sender.lock();
        let Some(poster) = &mut *sender else {
            drop(sender);
            return Err(self.refuse_request());
        };
        self.post_on(poster, operation, segments, ticket)
    }

    #[inline(always)]
    fn post_on(
        &self,
        poster: &mut RequestPoster,
        operation: Operation<'_>,
        segments: &[Segment],
        ticket: Ticket,
    ) -> Outcome {
        let (code, counter) = classify(&operation);
        let total = poster.measure(segments)?;
        if total > poster.longest.into() {
            return Err(too_long(total, poster.longest));
        }
        let (length, flags) = (total as u32, ticket.send_flags());
        let record = Record::transfer(ticket.cookie, code, length, ticket.is_suppressed());
        poster.submit(record, |poster, id| {
            let request = Request {
                id,
                operation,
                segments,
                length,
                flags,
            };
            (poster.express.post(&request)).unwrap_or_else(|| poster.endpoint.post_send(&request))
        })?;
        match code {
            DAT_IB_DTO_FETCH_ADD | DAT_IB_DTO_CMP_SWAP => self.counters.bump(counter, 1),
            _ => self.counters.bump_with_bytes(counter, total),
        }
        Ok(())
    }

    /// The old value lands at the start of `result`.
    pub fn post_atomic(
        &self,
        operation: Operation<'_>,
        result: Segment,
        ticket: Ticket,
    ) -> Outcome {
        if result.length < ATOMIC_BYTES {
            let cause = format!("an atomic needs 8 local bytes, not {}", { result.length });
            return Err(Refusal::new(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE, cause));
        }
        self.post(
            operation,
            &[Segment {
                length: ATOMIC_BYTES,
                ..result
            }],
            ticket,
        )
    }

    pub fn post_datagram(
        &self,
        address_handle: u32,
        queue_pair: u32,
        segments: &[Segment],
        ticket: Ticket,
    ) -> Outcome {
        let posted = self.sender.lock().as_mut().map(|poster| {
            let handles = self.ia.adapter.address_handles.read();
            let to = &**handles
                .get(address_handle)
                .ok_or_else(unknown_address_handle)?;
            self.post_on(
                poster,
                Operation::Datagram { to, queue_pair },
                segments,
                ticket,
            )
        });
        posted.unwrap_or_else(|| Err(self.refuse_request()))
    }

    #[inline(always)]
    pub fn post_receive(&self, segments: &[Segment], cookie: u64) -> Outcome {
        let mut receiver = self.receiver.lock();
        let Some(poster) = &mut *receiver else {
            drop(receiver);
            return Err(self.refuse_receive());
        };
        let total = poster.measure(segments)?;
        let record = Record::transfer(cookie, DAT_DTO_RECEIVE, 0, false);
        poster.submit(record, |poster, id| {
            (poster.express.post(id, segments))
                .unwrap_or_else(|| poster.endpoint.post_receive(id, segments))
        })?;
        self.counters.bump_with_bytes(DCNT_EP_POST_RECV, total);
        Ok(())
    }

    pub(in crate::dat) fn post_bind(
        &self,
        rmr: Handle,
        window: &dyn Window,
        binding: Option<Binding<'_>>,
        ticket: Ticket,
    ) -> Outcome<Key> {
        let record = Record::bind(ticket.cookie, rmr, ticket.is_suppressed());
        let posted = self.sender.lock().as_mut().map(|poster| {
            poster.submit(record, |poster, id| {
                poster
                    .endpoint
                    .bind(id, ticket.send_flags(), window, binding)
            })
        });
        posted.unwrap_or_else(|| Err(self.refuse_request()))
    }

    #[cold]
    fn refuse_request(&self) -> Refusal {
        let control = self.control.lock();
        if control.state == State::Connected && control.parts.request_evd.is_none() {
            return Refusal::state(
                DAT_INVALID_STATE_EP_EVD_REQUEST,
                "the EP has no request EVD",
            );
        }
        Refusal::state(DAT_INVALID_STATE_EP_UNCONNECTED, "the EP is not connected")
    }

    #[cold]
    fn refuse_receive(&self) -> Refusal {
        let parts = &self.control.lock().parts;
        let (subtype, cause) = match parts {
            _ if parts.srq.is_some() => {
                (DAT_INVALID_STATE_SRQ_IN_USE, "the EP receives from an SRQ")
            }
            _ if parts.pz.is_none() => (DAT_INVALID_STATE_EP_PZ, "the EP has no PZ"),
            _ => (DAT_INVALID_STATE_EP_EVD_RECV, "the EP has no receive EVD"),
        };
        Refusal::state(subtype, cause)
    }
}

#[cold]
pub fn refuse_post(error: PostError) -> Refusal {
    match error {
        // Programs post until this happens, and then reap.
        PostError::QueueFull => Refusal::silent(DAT_INSUFFICIENT_RESOURCES, DAT_RESOURCE_MEMORY),
        PostError::TooManySegments => Refusal::argument(2, error),
        PostError::TooLong => Refusal::new(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE, error),
        PostError::NotConnected => Refusal::state(DAT_INVALID_STATE_EP_UNCONNECTED, error),
        PostError::Unsupported => Refusal::unsupported(error),
        PostError::Device(libc::ENOMEM) => Refusal::exhausted(DAT_RESOURCE_MEMORY, error),
        PostError::Device(libc::EINVAL) => {
            Refusal::new(DAT_INVALID_PARAMETER, DAT_NO_SUBTYPE, error)
        }
        PostError::Device(_) => Refusal::new(DAT_INTERNAL_ERROR, DAT_NO_SUBTYPE, error),
    }
}

#[cold]
pub fn too_many_segments(given: usize, limit: u32) -> Refusal {
    Refusal::argument(
        2,
        format_args!("{given} segments, on a queue that was made for {limit}"),
    )
}

#[cold]
fn too_long(length: u64, limit: u32) -> Refusal {
    let cause = format!("{length} bytes, where the longest transfer is {limit}");
    Refusal::new(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE, cause)
}
