//! Moves a queue pair from one state to the next.

use std::ffi::c_int;

use rdma_sys::ibv_qp_attr_mask as Mask;

use super::handle::{blank, check};
use super::libraries::*;
use sys::error::Result;

/// # Safety
/// The queue pair must be alive.
pub unsafe fn enter(
    qp: *mut ibv_qp,
    state: ibv_qp_state::Type,
    attributes: &mut ibv_qp_attr,
    mask: Mask,
) -> Result<()> {
    attributes.qp_state = state;
    let mask = (mask | Mask::IBV_QP_STATE).0 as c_int;
    // SAFETY: the caller's promise.
    let status = unsafe { ibv_modify_qp(qp, attributes, mask) };
    check("ibv_modify_qp", status)
}

/// Enters the error state.
///
/// # Safety
/// The queue pair must be alive.
#[cold]
#[inline(never)]
pub unsafe fn flush(qp: *mut ibv_qp) {
    let mut attributes = blank!(ibv_qp_attr);
    // SAFETY: the caller's promise.
    if let Err(error) = unsafe { enter(qp, ibv_qp_state::IBV_QPS_ERR, &mut attributes, Mask(0)) } {
        log::debug!("a queue pair cannot be flushed: {error}");
    }
}
