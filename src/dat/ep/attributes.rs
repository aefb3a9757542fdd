//! An endpoint's attributes, checked against the IA's limits.

use super::parts::Parts;
use crate::dat::refusal::{Outcome, Refusal, count, within};
use crate::transport::Description;
use dat_abi::*;

pub const WATERMARK_INFINITE: DAT_COUNT = -1;
const STANDARD_DEPTH: u32 = 16;
const STANDARD_SEGMENTS: u32 = 4;
const STANDARD_READS: u8 = 4;
/// InfiniBand's own limit, which MVAPICH2 asks for whatever the IA's is.
const LONGEST_POSSIBLE: u32 = 1 << 31;

/// The size limits and completion flags are only reported back: programs set them carelessly, and
/// rely on their not being enforced.
#[derive(Clone, Copy)]
pub struct Attributes {
    pub datagram: bool,
    pub srq_soft_hw: DAT_COUNT,
    max_message_size: u32,
    max_rdma_size: u32,
    qos: DAT_QOS,
    recv_completion_flags: DAT_COMPLETION_FLAGS,
    request_completion_flags: DAT_COMPLETION_FLAGS,
    max_recv_dtos: u32,
    max_request_dtos: u32,
    max_recv_iov: u32,
    max_request_iov: u32,
    max_rdma_read_in: u32,
    max_rdma_read_out: u32,
    max_rdma_read_iov: u32,
    max_rdma_write_iov: u32,
}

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
        Self {
            datagram: false,
            srq_soft_hw: WATERMARK_INFINITE,
            max_message_size: limits.message_bytes,
            max_rdma_size: limits.message_bytes,
            qos: DAT_QOS_BEST_EFFORT,
            recv_completion_flags: DAT_COMPLETION_DEFAULT_FLAG,
            request_completion_flags: DAT_COMPLETION_DEFAULT_FLAG,
            max_recv_dtos: depth,
            max_request_dtos: depth,
            max_recv_iov: segments,
            max_request_iov: segments,
            max_rdma_read_in: STANDARD_READS.min(limits.reads_in).into(),
            max_rdma_read_out: STANDARD_READS.min(limits.reads_out).into(),
            max_rdma_read_iov: segments.min(limits.read_segments),
            max_rdma_write_iov: segments,
        }
    }

    pub(super) fn for_creation(
        wanted: &DAT_EP_ATTR,
        description: &Description,
        parts: &Parts,
    ) -> Outcome<Self> {
        let position = if parts.srq.is_some() { 7 } else { 6 };
        let attributes = Self::check(position, wanted, description)?;
        let receives_agree = (attributes.max_recv_dtos > 0) == parts.receive_evd.is_some();
        let requests_agree = (attributes.max_request_dtos > 0) == parts.request_evd.is_some();
        if !requests_agree || !(receives_agree || parts.srq.is_some()) {
            let cause = "a queue needs both its EVD and a depth above 0, or neither";
            return Err(Refusal::argument(position, cause));
        }
        Ok(attributes)
    }

    fn check(position: u32, wanted: &DAT_EP_ATTR, description: &Description) -> Outcome<Self> {
        let limits = &description.device.limits;
        let (datagram, longest) = match wanted.service_type {
            DAT_SERVICE_TYPE_RC => (false, limits.message_bytes),
            DAT_IB_SERVICE_TYPE_UD if description.datagrams => {
                (true, description.device.mtu.bytes())
            }
            DAT_IB_SERVICE_TYPE_UD => {
                return Err(Refusal::unsupported("this IA has no UD endpoints"));
            }
            other => {
                return Err(Refusal::argument(
                    position,
                    format!("{other} is no service type"),
                ));
            }
        };
        macro_rules! at_most {
            ($field:ident, $limit:expr) => {
                within(
                    position,
                    stringify!($field),
                    wanted.$field,
                    0..=u32::from($limit),
                )?
            };
        }
        Ok(Self {
            datagram,
            srq_soft_hw: wanted.srq_soft_hw,
            max_message_size: match wanted.max_message_size {
                LONGEST_POSSIBLE => longest,
                _ => at_most!(max_message_size, longest),
            },
            max_rdma_size: at_most!(max_rdma_size, limits.message_bytes),
            qos: wanted.qos,
            recv_completion_flags: wanted.recv_completion_flags,
            request_completion_flags: wanted.request_completion_flags,
            max_recv_dtos: at_most!(max_recv_dtos, limits.queue_depth),
            max_request_dtos: at_most!(max_request_dtos, limits.queue_depth),
            max_recv_iov: at_most!(max_recv_iov, limits.segments),
            max_request_iov: at_most!(max_request_iov, limits.segments),
            max_rdma_read_in: at_most!(max_rdma_read_in, limits.reads_in),
            max_rdma_read_out: at_most!(max_rdma_read_out, limits.reads_out),
            max_rdma_read_iov: at_most!(max_rdma_read_iov, limits.segments),
            max_rdma_write_iov: at_most!(max_rdma_write_iov, limits.segments),
        })
    }

    /// These attributes, with the fields that `mask` selects taken from `wanted`.
    pub fn with(
        &self,
        mask: u64,
        wanted: &DAT_EP_ATTR,
        description: &Description,
    ) -> Outcome<Self> {
        let mut merged = self.describe();
        macro_rules! take {
            ($($field:ident $bit:ident)*) => {
                $(if mask & $bit != 0 {
                    merged.$field = wanted.$field;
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
        Self::check(3, &merged, description)
    }

    pub fn describe(&self) -> DAT_EP_ATTR {
        DAT_EP_ATTR {
            service_type: if self.datagram {
                DAT_IB_SERVICE_TYPE_UD
            } else {
                DAT_SERVICE_TYPE_RC
            },
            max_message_size: self.max_message_size,
            max_rdma_size: self.max_rdma_size,
            qos: self.qos,
            recv_completion_flags: self.recv_completion_flags,
            request_completion_flags: self.request_completion_flags,
            max_recv_dtos: count(self.max_recv_dtos),
            max_request_dtos: count(self.max_request_dtos),
            max_recv_iov: count(self.max_recv_iov),
            max_request_iov: count(self.max_request_iov),
            max_rdma_read_in: count(self.max_rdma_read_in),
            max_rdma_read_out: count(self.max_rdma_read_out),
            srq_soft_hw: self.srq_soft_hw,
            max_rdma_read_iov: count(self.max_rdma_read_iov),
            max_rdma_write_iov: count(self.max_rdma_write_iov),
            ep_transport_specific_count: 0,
            ep_transport_specific: std::ptr::null_mut(),
            ep_provider_specific_count: 0,
            ep_provider_specific: std::ptr::null_mut(),
        }
    }

    /// Zeroed attributes ask for no watermark.
    pub fn soft_watermark(&self) -> Option<u32> {
        self.srq_soft_hw.try_into().ok().filter(|&mark| mark > 0)
    }

    pub fn shape(&self) -> Shape {
        // Programs ask for 0 segments, and then post one.
        let rdma_segments = self.max_rdma_read_iov.max(self.max_rdma_write_iov);
        Shape {
            datagram: self.datagram,
            request_depth: self.max_request_dtos,
            receive_depth: self.max_recv_dtos,
            request_segments: self.max_request_iov.max(rdma_segments).max(1),
            receive_segments: self.max_recv_iov.max(1),
            reads_in: self.max_rdma_read_in as u8,
            reads_out: self.max_rdma_read_out as u8,
        }
    }
}
