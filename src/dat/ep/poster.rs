//! What a post on one work queue needs.

use std::sync::Arc;

use dat_abi::*;
use fabric::{Atomic, Operation, PostError, Request, Segment, SendFlags};

use crate::dat::counters::EpCounters;
use crate::dat::outstanding::{Outstanding, Record};
use crate::dat::refusal::{Outcome, Refusal, refuse_post, too_long, too_many_segments};
use crate::transport::Endpoint;
use crate::transport::back_end::WorkQueue;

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
    pub(super) fn send_flags(self) -> SendFlags {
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

pub struct Poster {
    pub back_end: WorkQueue,
    pub endpoint: Arc<dyn Endpoint>,
    pub outstanding: Arc<Outstanding>,
    pub counters: Arc<EpCounters>,
    /// A request's id is this plus its sequence number.
    pub first_id: u64,
    /// At least 1.
    pub segments: u32,
    pub longest: u32,
}

impl Poster {
    #[inline(always)]
    pub fn post(
        &self,
        operation: Operation<'_>,
        segments: &[Segment],
        ticket: Ticket,
        post: impl FnOnce(&Request<'_>) -> Result<(), PostError>,
    ) -> Outcome {
        let total = self.measure(segments)?;
        if total > self.longest.into() {
            return Err(too_long(total, self.longest));
        }
        let (code, length, flags) = (code_of(&operation), total as u32, ticket.send_flags());
        let record = Record::transfer(ticket.cookie, code, length, ticket.is_suppressed());
        self.submit(
            record,
            #[inline(always)]
            |id| {
                post(&Request {
                    id,
                    operation,
                    segments,
                    length,
                    flags,
                })
            },
        )
    }

    #[inline(always)]
    pub fn post_receive(
        &self,
        segments: &[Segment],
        cookie: u64,
        post: impl FnOnce(u64) -> Result<(), PostError>,
    ) -> Outcome {
        // No message is longer, so more room is of no use.
        let room = self.measure(segments)?.min(u32::MAX.into()) as u32;
        self.submit(Record::transfer(cookie, DAT_DTO_RECEIVE, room, false), post)
    }

    /// The segments' total length.
    #[inline(always)]
    fn measure(&self, segments: &[Segment]) -> Outcome<u64> {
        if segments.len() > 1 && segments.len() > self.segments as usize {
            return Err(too_many_segments(segments.len(), self.segments));
        }
        Ok(Segment::total(segments))
    }

    /// Records and counts a request, and posts it under its id.
    #[inline(always)]
    pub fn submit<T>(
        &self,
        record: Record,
        post: impl FnOnce(u64) -> Result<T, PostError>,
    ) -> Outcome<T> {
        let Some(sequence) = self.outstanding.push(record) else {
            self.outstanding.note_full();
            return Err(refuse_post(PostError::QueueFull));
        };
        // First, so that little need be kept across the post.
        let counters = &*self.counters;
        count(record, |counter, amount| counters.bump(counter, amount));
        post(self.first_id | u64::from(sequence)).map_err(|error| self.take_back(error))
    }

    #[cold]
    #[inline(never)]
    fn take_back(&self, error: PostError) -> Refusal {
        let record = self.outstanding.take_back();
        count(record, |counter, amount| {
            self.counters.take_back(counter, amount)
        });
        refuse_post(error)
    }
}

#[inline(always)]
fn code_of(operation: &Operation<'_>) -> DAT_DTOS {
    match operation {
        Operation::Send => DAT_DTO_SEND,
        Operation::Write(_) => DAT_DTO_RDMA_WRITE,
        Operation::WriteWithImmediate(..) => DAT_IB_DTO_RDMA_WRITE_IMMED,
        Operation::Read(_) => DAT_DTO_RDMA_READ,
        Operation::Atomic(_, Atomic::FetchAndAdd(_)) => DAT_IB_DTO_FETCH_ADD,
        Operation::Atomic(..) => DAT_IB_DTO_CMP_SWAP,
        Operation::Datagram { .. } => DAT_IB_DTO_SEND_UD,
    }
}

/// Gives each counter that a post changes, with its amount.
#[inline(always)]
fn count(record: Record, change: impl Fn(DAT_EP_COUNTERS, u64)) {
    let counter = match record.operation() {
        DAT_DTO_SEND => DCNT_EP_POST_SEND,
        DAT_DTO_RECEIVE => DCNT_EP_POST_RECV,
        DAT_DTO_RDMA_WRITE => DCNT_EP_POST_WRITE,
        DAT_DTO_RDMA_READ => DCNT_EP_POST_READ,
        DAT_IB_DTO_RDMA_WRITE_IMMED => DCNT_EP_POST_WRITE_IMM,
        DAT_IB_DTO_SEND_UD => DCNT_EP_POST_SEND_UD,
        DAT_IB_DTO_FETCH_ADD => return change(DCNT_EP_POST_FETCH_ADD, 1),
        DAT_IB_DTO_CMP_SWAP => return change(DCNT_EP_POST_CMP_SWAP, 1),
        _ => return,
    };
    change(counter, 1);
    change(counter + 1, record.length.into());
}
