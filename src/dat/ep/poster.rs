//! What a post on one work queue needs.

use std::sync::Arc;

use dat_abi::*;
use fabric::{PostError, Segment, SendFlags};

use crate::dat::outstanding::{Outstanding, Record};
use crate::dat::refusal::{Outcome, refuse_post, too_many_segments};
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

    /// Records a request, and posts it under its id.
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
        post(self.first_id | u64::from(sequence)).map_err(|error| {
            self.outstanding.take_back();
            refuse_post(error)
        })
    }
}
