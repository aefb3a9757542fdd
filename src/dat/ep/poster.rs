//! What a post on one work queue needs.

use std::sync::Arc;

use dat_abi::*;
use fabric::{PostError, Segment, SendFlags};

use crate::dat::counters::EpCounters;
use crate::dat::outstanding::{Outstanding, Record};
use crate::dat::refusal::{Outcome, Refusal, refuse_post, too_many_segments};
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
    /// A request's id is this plus its sequence number.
    pub first_id: u64,
    /// At least 1.
    pub segments: u32,
    pub longest: u32,
}

impl Poster {
    /// The segments' total length.
    #[inline(always)]
    pub fn measure(&self, segments: &[Segment]) -> Outcome<u64> {
        if segments.len() > 1 && segments.len() > self.segments as usize {
            return Err(too_many_segments(segments.len(), self.segments));
        }
        Ok(Segment::total(segments))
    }

    #[inline(always)]
    pub fn receive(&self, segments: &[Segment], cookie: u64) -> Outcome<Record> {
        // No message is longer, so more room is of no use.
        let room = self.measure(segments)?.min(u32::MAX.into()) as u32;
        Ok(Record::transfer(cookie, DAT_DTO_RECEIVE, room, false))
    }

    /// Records and counts a request, and posts it under its id.
    #[inline(always)]
    pub fn submit<T>(
        &self,
        record: Record,
        counters: &EpCounters,
        post: impl FnOnce(u64) -> Result<T, PostError>,
    ) -> Outcome<T> {
        let Some(sequence) = self.outstanding.push(record) else {
            self.outstanding.note_full();
            return Err(refuse_post(PostError::QueueFull));
        };
        // First, so that little need be kept across the post.
        count(counters, record, 1);
        post(self.first_id | u64::from(sequence)).map_err(|error| self.take_back(counters, error))
    }

    #[cold]
    #[inline(never)]
    fn take_back(&self, counters: &EpCounters, error: PostError) -> Refusal {
        count(counters, self.outstanding.take_back(), -1);
        refuse_post(error)
    }
}

#[inline(always)]
fn count(counters: &EpCounters, record: Record, times: i64) {
    let times = times as u64;
    let counter = match record.operation() {
        DAT_DTO_SEND => DCNT_EP_POST_SEND,
        DAT_DTO_RECEIVE => DCNT_EP_POST_RECV,
        DAT_DTO_RDMA_WRITE => DCNT_EP_POST_WRITE,
        DAT_DTO_RDMA_READ => DCNT_EP_POST_READ,
        DAT_IB_DTO_RDMA_WRITE_IMMED => DCNT_EP_POST_WRITE_IMM,
        DAT_IB_DTO_SEND_UD => DCNT_EP_POST_SEND_UD,
        DAT_IB_DTO_FETCH_ADD => return counters.bump(DCNT_EP_POST_FETCH_ADD, times),
        DAT_IB_DTO_CMP_SWAP => return counters.bump(DCNT_EP_POST_CMP_SWAP, times),
        _ => return,
    };
    counters.bump(counter, times);
    counters.bump(counter + 1, u64::from(record.length).wrapping_mul(times));
}
