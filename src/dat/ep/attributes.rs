//! An endpoint's attributes, checked against the IA's limits.

use super::parts::Parts;
use crate::dat::refusal::{Outcome, Refusal, count, within};
use crate::transport::Description;
use dat_abi::*;

const STANDARD_DEPTH: u32 = 16;
const STANDARD_SEGMENTS: u32 = 4;
const STANDARD_READS: u8 = 4;
/// InfiniBand's own limit, which MVAPICH2 asks for whatever the IA's is.
const LONGEST_POSSIBLE: u32 = 1 << 31;

/// The size limits and completion flags are only reported back: programs set them carelessly, and
/// rely on their not being enforced.
#[derive(Clone, Copy, Default)]
pub struct Attributes(pub DAT_EP_ATTR);

/// What the attributes ask of the transport's endpoint.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Shape {
    pub datagram: bool,
    pub request_depth: u32,
    pub receive_depth: u32,
    pub request_segments: u32,
    pub receive_segments: u32,
    pub reads_in: u8,
    pub reads_out: u8,
}

impl Attributes {
    pub fn standard(description: &Description) -> Self {
        let limits = &description.device.limits;
        let depth = STANDARD_DEPTH.min(limits.queue_depth);
        let segments = STANDARD_SEGMENTS.min(limits.segments);
        Self(DAT_EP_ATTR {
            service_type: DAT_SERVICE_TYPE_RC,
            srq_soft_hw: DAT_WATERMARK_INFINITE,
            max_message_size: limits.message_bytes,
            max_rdma_size: limits.message_bytes,
            qos: DAT_QOS_BEST_EFFORT,
            max_recv_dtos: count(depth),
            max_request_dtos: count(depth),
            max_recv_iov: count(segments),
            max_request_iov: count(segments),
            max_rdma_read_in: STANDARD_READS.min(limits.reads_in).into(),
            max_rdma_read_out: STANDARD_READS.min(limits.reads_out).into(),
            max_rdma_read_iov: count(segments.min(limits.read_segments)),
            max_rdma_write_iov: count(segments),
            ..DAT_EP_ATTR::default()
        })
    }

    pub(super) fn for_creation(
        wanted: &DAT_EP_ATTR,
        description: &Description,
        parts: &Parts,
    ) -> Outcome<Self> {
        let position = if parts.srq.is_some() { 7 } else { 6 };
        let attributes = Self::default()
            .with(u64::MAX, wanted)
            .check(position, description)?;
        let receives_agree = (wanted.max_recv_dtos > 0) == parts.receive_evd.is_some();
        let requests_agree = (wanted.max_request_dtos > 0) == parts.request_evd.is_some();
        if !requests_agree || !(receives_agree || parts.srq.is_some()) {
            let cause = "a queue needs both its EVD and a depth above 0, or neither";
            return Err(Refusal::argument(position, cause));
        }
        Ok(attributes)
    }

    pub fn check(mut self, position: u32, description: &Description) -> Outcome<Self> {
        let (limits, it) = (&description.device.limits, &mut self.0);
        let longest = match it.service_type {
            DAT_SERVICE_TYPE_RC => limits.message_bytes,
            DAT_IB_SERVICE_TYPE_UD if description.datagrams => description.device.mtu.bytes(),
            DAT_IB_SERVICE_TYPE_UD => {
                return Err(Refusal::unsupported("this IA has no UD endpoints"));
            }
            other => return Err(Refusal::unknown(position, other, "service type")),
        };
        if it.max_message_size == LONGEST_POSSIBLE {
            it.max_message_size = longest;
        }
        for (name, value, limit) in [
            ("max_message_size", it.max_message_size, longest),
            ("max_rdma_size", it.max_rdma_size, limits.message_bytes),
        ] {
            within(position, name, value, 0..=limit)?;
        }
        let (reads_in, reads_out) = (limits.reads_in.into(), limits.reads_out.into());
        for (name, value, limit) in [
            ("max_recv_dtos", it.max_recv_dtos, limits.queue_depth),
            ("max_request_dtos", it.max_request_dtos, limits.queue_depth),
            ("max_recv_iov", it.max_recv_iov, limits.segments),
            ("max_request_iov", it.max_request_iov, limits.segments),
            ("max_rdma_read_in", it.max_rdma_read_in, reads_in),
            ("max_rdma_read_out", it.max_rdma_read_out, reads_out),
            ("max_rdma_read_iov", it.max_rdma_read_iov, limits.segments),
            ("max_rdma_write_iov", it.max_rdma_write_iov, limits.segments),
        ] {
            within(position, name, value, 0..=limit)?;
        }
        Ok(self)
    }

    /// These attributes, with the fields that `mask` selects taken from `wanted`. Check them next.
    pub fn with(mut self, mask: u64, wanted: &DAT_EP_ATTR) -> Self {
        macro_rules! take {
            ($($field:ident $bit:ident)*) => {
                $(if mask & $bit != 0 {
                    self.0.$field = wanted.$field;
                })*
            };
        }
        take! {
            service_type DAT_EP_FIELD_EP_ATTR_SERVICE_TYPE
            max_message_size DAT_EP_FIELD_EP_ATTR_MAX_MESSAGE_SIZE
            max_rdma_size DAT_EP_FIELD_EP_ATTR_MAX_RDMA_SIZE
            qos DAT_EP_FIELD_EP_ATTR_QOS
            recv_completion_flags DAT_EP_FIELD_EP_ATTR_RECV_COMPLETION_FLAGS
            request_completion_flags DAT_EP_FIELD_EP_ATTR_REQUEST_COMPLETION_FLAGS
            max_recv_dtos DAT_EP_FIELD_EP_ATTR_MAX_RECV_DTOS
            max_request_dtos DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_DTOS
            max_recv_iov DAT_EP_FIELD_EP_ATTR_MAX_RECV_IOV
            max_request_iov DAT_EP_FIELD_EP_ATTR_MAX_REQUEST_IOV
            max_rdma_read_in DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IN
            max_rdma_read_out DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_OUT
            srq_soft_hw DAT_EP_FIELD_EP_ATTR_SRQ_SOFT_HW
            max_rdma_read_iov DAT_EP_FIELD_EP_ATTR_MAX_RDMA_READ_IOV
            max_rdma_write_iov DAT_EP_FIELD_EP_ATTR_MAX_RDMA_WRITE_IOV
        }
        self
    }

    pub fn is_datagram(&self) -> bool {
        self.0.service_type == DAT_IB_SERVICE_TYPE_UD
    }

    /// Zeroed attributes ask for no watermark.
    pub fn soft_watermark(&self) -> Option<u32> {
        self.0.srq_soft_hw.try_into().ok().filter(|&mark| mark > 0)
    }

    pub fn shape(&self) -> Shape {
        let it = &self.0;
        // Programs ask for 0 segments, and then post one.
        let rdma_segments = it.max_rdma_read_iov.max(it.max_rdma_write_iov);
        Shape {
            datagram: self.is_datagram(),
            request_depth: it.max_request_dtos as u32,
            receive_depth: it.max_recv_dtos as u32,
            request_segments: it.max_request_iov.max(rdma_segments).max(1) as u32,
            receive_segments: it.max_recv_iov.max(1) as u32,
            reads_in: it.max_rdma_read_in as u8,
            reads_out: it.max_rdma_read_out as u8,
        }
    }
}
