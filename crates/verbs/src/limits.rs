//! The limits that a port reports. An endpoint can be made with all of them at once.

use super::adapter::Adapter;
use super::handle::blank;
use super::libraries::*;
use super::work::MOST_SEGMENTS;
use fabric::Limits;

/// `max_qp_wr` may count blocks of 64 bytes. A request takes at most this many of them.
const MOST_BLOCKS: u32 = 16;
/// Where depth and segments compete, depth is worth more than segments beyond these.
const AMPLE_SEGMENTS: u32 = 16;
/// If a queue of this depth cannot be made, then its depth is not the cause.
const SHALLOWEST_TRIAL: u32 = 256;

pub fn limits(adapter: &Adapter, port: &ibv_port_attr) -> Limits {
    let device = &adapter.attributes;
    let count = |value: i32| value.max(0) as u32;
    let read_depth = |value: i32| value.clamp(0, u8::MAX.into()) as u8;
    let has_windows = device.device_cap_flags & ibv_device_cap_flags::IBV_DEVICE_MEM_WINDOW.0 != 0;
    // Drivers round a depth up, and all of it must fit one completion queue.
    let completable = count(device.max_cqe) / 2;
    let mut depth = count(device.max_qp_wr).min(completable);
    let mut segments = count(device.max_sge).min(MOST_SEGMENTS as u32);
    if depth > count(device.max_qp_wr) / MOST_BLOCKS {
        (depth, segments) = try_out(adapter, depth, segments).unwrap_or((depth, segments));
    }
    Limits {
        domains: count(device.max_pd),
        regions: count(device.max_mr),
        region_bytes: device.max_mr_size,
        windows: if has_windows { count(device.max_mw) } else { 0 },
        completion_queues: count(device.max_cq),
        completion_depth: count(device.max_cqe),
        queue_pairs: count(device.max_qp),
        queue_depth: depth,
        segments,
        // Some drivers take the field to be about reliable datagrams, and leave it 0.
        read_segments: match count(device.max_sge_rd) {
            0 => segments,
            given => given.min(segments),
        },
        message_bytes: port.max_msg_sz,
        reads_in: read_depth(device.max_qp_rd_atom),
        reads_out: read_depth(device.max_qp_init_rd_atom),
        shared_queues: count(device.max_srq),
        shared_queue_depth: count(device.max_srq_wr).min(completable),
        shared_queue_segments: count(device.max_srq_sge).min(MOST_SEGMENTS as u32),
        atomics: device.atomic_cap != ibv_atomic_cap::IBV_ATOMIC_NONE,
        deepens_queue_pairs: false,
    }
}

/// The depth and segments of the largest queue pair that the device makes. No attribute tells.
fn try_out(adapter: &Adapter, depth: u32, segments: u32) -> Option<(u32, u32)> {
    let domain = adapter.create_domain().ok()?;
    let (no_token, no_channel) = (std::ptr::null_mut(), std::ptr::null_mut());
    // SAFETY: nothing is pointed to.
    let queue = unsafe { adapter.create_completion_queue(1, no_token, no_channel) }.ok()?;
    let is_granted = |&(depth, segments): &(u32, u32)| {
        let mut request = blank!(ibv_qp_init_attr);
        request.qp_type = ibv_qp_type::IBV_QPT_RC;
        (request.send_cq, request.recv_cq) = (queue.raw(), queue.raw());
        (request.cap.max_send_wr, request.cap.max_send_sge) = (depth, segments);
        (request.cap.max_recv_wr, request.cap.max_recv_sge) = (depth, segments);
        // SAFETY: the domain and the queue outlive the queue pair.
        unsafe { adapter.create_queue_pair(domain.raw(), &mut request) }.is_ok()
    };
    let powers_of_two = (SHALLOWEST_TRIAL.ilog2()..=depth.max(1).ilog2()).map(|bits| 1 << bits);
    let smaller = (powers_of_two.rev()).map(|depth| (depth, segments.min(AMPLE_SEGMENTS)));
    let mut trials = std::iter::once((depth, segments)).chain(smaller);
    trials.find(is_granted)
}
