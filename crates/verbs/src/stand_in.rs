//! Flushes the requests of a queue pair that entered the error state before it could send.
//!
//! mlx5 refuses those with `ENOMEM`. But every driver flushes a receive, and a failed completion
//! does not say what it was for. So each becomes a receive of a second queue pair, which completes where
//! the requests would, and wakes whoever waits there.

use rdma_sys::ibv_qp_attr_mask as Mask;
use rdma_sys::ibv_qp_state::IBV_QPS_INIT;

use super::domain::Domain;
use super::handle::{Handle, blank};
use super::libraries::*;
use super::state;
use super::work::{self, PostReceive, Posted};
use fabric::Token;
use sys::error::Result;

pub struct StandIn {
    qp: Handle<ibv_qp>,
    receive: PostReceive<ibv_qp>,
}

impl StandIn {
    /// # Safety
    /// The domain, the queue and the token must outlive it.
    pub unsafe fn new(
        domain: &Domain,
        queue: *mut ibv_cq,
        depth: u32,
        token: &Token,
    ) -> Result<Self> {
        let adapter = &domain.context.adapter;
        let mut request = blank!(ibv_qp_init_attr);
        request.qp_context = std::ptr::from_ref(token).cast_mut().cast();
        request.qp_type = ibv_qp_type::IBV_QPT_RC;
        (request.send_cq, request.recv_cq) = (queue, queue);
        (request.cap.max_send_wr, request.cap.max_send_sge) = (1, 1);
        (request.cap.max_recv_wr, request.cap.max_recv_sge) = (depth.max(1), 1);
        let mut attributes = blank!(ibv_qp_attr);
        attributes.port_num = domain.context.info.port;
        let placement = Mask::IBV_QP_PORT | Mask::IBV_QP_PKEY_INDEX | Mask::IBV_QP_ACCESS_FLAGS;
        // SAFETY: the caller's promise, and the device is open.
        unsafe {
            let qp = adapter.create_queue_pair(domain.raw(), &mut request)?;
            state::enter(qp.raw(), IBV_QPS_INIT, &mut attributes, placement)?;
            let receive = adapter.operations().post_recv;
            let receive = receive.expect("libibverbs fills every operation");
            Ok(Self { qp, receive })
        }
    }

    #[inline(always)]
    pub fn flush(&self, id: u64) -> Posted {
        let qp = self.qp.raw();
        // SAFETY: the queue pair is alive, and the function is its driver's.
        unsafe { work::post_receive(self.receive, qp, id, &[]) }?;
        // Each time, since Soft-RoCE flushes receives only on entering the state.
        // SAFETY: the queue pair is alive.
        unsafe { state::flush(qp) };
        Ok(())
    }
}
