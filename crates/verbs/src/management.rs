//! Keeps the management queue pair in its partition when the key moves to another index.
//!
//! Peers know the queue pair by its number, and it has receives posted, so it cannot be made anew.

use std::time::Duration;

use rdma_sys::ibv_qp_attr_mask as Mask;
use rdma_sys::ibv_qp_state::{IBV_QPS_RTS, IBV_QPS_SQD};
use rdma_sys::{ibv_qp, ibv_qp_attr};

use super::handle::blank;
use super::state::enter;
use sys::error::Result;

/// The index can change only once the datagrams that were being sent have left.
const DRAINING_PAUSE: Duration = Duration::from_millis(1);
const DRAINING_PAUSES: u32 = 100;

pub struct ManagementQueuePair {
    pub number: u32,
    pub qkey: u32,
    raw: *mut ibv_qp,
    partition_index: u16,
}

// SAFETY: a queue pair belongs to no thread.
unsafe impl Send for ManagementQueuePair {}

impl ManagementQueuePair {
    /// # Safety
    /// The result must be dropped before the queue pair is destroyed.
    pub unsafe fn new(raw: *mut ibv_qp, qkey: u32, partition_index: u16) -> Self {
        Self {
            // SAFETY: the caller's promise.
            number: unsafe { (*raw).qp_num },
            qkey,
            raw,
            partition_index,
        }
    }

    pub fn move_to(&mut self, index: u16) -> Result<()> {
        if index == self.partition_index {
            return Ok(());
        }
        let step = |state, mask| {
            let mut attributes = blank!(ibv_qp_attr);
            attributes.pkey_index = index;
            // SAFETY: the queue pair outlives `self`.
            unsafe { enter(self.raw, state, &mut attributes, mask) }
                .map_err(|error| error.during("following its partition key to another index"))
        };
        step(IBV_QPS_SQD, Mask(0))?;
        let mut moved = step(IBV_QPS_SQD, Mask::IBV_QP_PKEY_INDEX);
        for _ in 0..DRAINING_PAUSES {
            moved = moved.or_else(|_| {
                std::thread::sleep(DRAINING_PAUSE);
                step(IBV_QPS_SQD, Mask::IBV_QP_PKEY_INDEX)
            });
        }
        moved.and(step(IBV_QPS_RTS, Mask(0)))?;
        self.partition_index = index;
        Ok(())
    }
}
