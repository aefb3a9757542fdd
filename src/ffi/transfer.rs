//! The data path: posting and dequeuing.

use super::boundary::{
    Context, Dispatched, Input, Output, Triplets, call, call_lightly, stop_panics,
};
use crate::dat::ep::{Ep, Ticket};
use crate::dat::evd::{Evd, Glance};
use crate::dat::refusal::{Outcome, Refusal};
use crate::dat::srq::Srq;
use dat_abi::*;
use fabric::{Key, Operation, RemoteAddress, Segment};

pub const SEND: &str = "dat_ep_post_send";
pub const RECEIVE: &str = "dat_ep_post_recv";
pub const WRITE: &str = "dat_ep_post_rdma_write";

#[inline(never)]
pub extern "C" fn ep_post_send(
    ep: Dispatched,
    count: DAT_COUNT,
    local: Triplets,
    cookie: Context,
    flags: DAT_COMPLETION_FLAGS,
) -> DAT_RETURN {
    call_lightly(SEND, || {
        let (ep, segments) = (ep.borrow::<Ep>()?, local.list(2, count)?);
        ep.post(Operation::Send, segments, Ticket { cookie, flags })
    })
}

#[inline(never)]
pub extern "C" fn ep_post_recv(
    ep: Dispatched,
    count: DAT_COUNT,
    local: Triplets,
    cookie: Context,
    _: DAT_COMPLETION_FLAGS,
) -> DAT_RETURN {
    call_lightly(RECEIVE, || {
        (ep.borrow::<Ep>()?).post_receive(local.list(2, count)?, cookie)
    })
}

pub extern "C" fn srq_post_recv(
    srq: Dispatched,
    count: DAT_COUNT,
    local: Triplets,
    cookie: Context,
) -> DAT_RETURN {
    call_lightly("dat_srq_post_recv", || {
        srq.borrow::<Srq>()?
            .post_receive(local.list(2, count)?, cookie)
    })
}

/// With no segments the remote triplet is not read.
#[inline(always)]
pub fn remote_address(
    remote: &Input<DAT_RMR_TRIPLET>,
    segments: &[Segment],
) -> Outcome<RemoteAddress> {
    if segments.is_empty() {
        return Ok(RemoteAddress::default());
    }
    let (remote, length) = (remote.required(5)?, Segment::total(segments));
    if !has_room(&remote, length) {
        return Err(too_long_for(remote.segment_length, length));
    }
    Ok(target_of(remote))
}

/// A length of 0 states none: Intel MPI leaves it so in some of its writes.
#[inline(always)]
pub fn has_room(remote: &DAT_RMR_TRIPLET, length: u64) -> bool {
    length <= remote.segment_length.into() || remote.segment_length == 0
}

#[cold]
fn too_long_for(room: u32, length: u64) -> Refusal {
    let cause = format!("{length} bytes, where the remote triplet has only {room}");
    Refusal::new(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE, cause)
}

pub fn target_of(remote: DAT_RMR_TRIPLET) -> RemoteAddress {
    RemoteAddress {
        address: remote.virtual_address,
        key: Key(remote.rmr_context),
    }
}

#[inline(never)]
pub extern "C" fn ep_post_rdma_write(
    ep: Dispatched,
    count: DAT_COUNT,
    local: Triplets,
    cookie: Context,
    remote: Input<DAT_RMR_TRIPLET>,
    flags: DAT_COMPLETION_FLAGS,
) -> DAT_RETURN {
    call_lightly(WRITE, || {
        let (ep, segments) = (ep.borrow::<Ep>()?, local.list(2, count)?);
        let write = Operation::Write(remote_address(&remote, segments)?);
        ep.post(write, segments, Ticket { cookie, flags })
    })
}

pub extern "C" fn ep_post_rdma_read(
    ep: Dispatched,
    count: DAT_COUNT,
    local: Triplets,
    cookie: Context,
    remote: Input<DAT_RMR_TRIPLET>,
    flags: DAT_COMPLETION_FLAGS,
) -> DAT_RETURN {
    call_lightly("dat_ep_post_rdma_read", || {
        let (ep, segments) = (ep.borrow::<Ep>()?, local.list(2, count)?);
        let read = Operation::Read(remote_address(&remote, segments)?);
        ep.post(read, segments, Ticket { cookie, flags })
    })
}

#[inline(never)]
pub extern "C" fn evd_dequeue(handle: Dispatched, out: Output<DAT_EVENT>) -> DAT_RETURN {
    let Some(evd) = handle.peek::<Evd>().filter(|_| !out.as_ptr().is_null()) else {
        return dequeue_any(handle, out);
    };
    stop_panics(|| {
        let glance = evd.glance(|transfer| out.put_transfer(evd.handle, transfer));
        conclude_dequeue(evd, out, glance)
    })
}

#[inline(always)]
pub fn conclude_dequeue(evd: &Evd, out: Output<DAT_EVENT>, glance: Glance) -> DAT_RETURN {
    match glance {
        Glance::Empty => evd.empty_code,
        Glance::Found => DAT_SUCCESS,
        Glance::Unsure => dequeue_any(evd.handle.into(), out),
    }
}

#[cold]
#[inline(never)]
extern "C" fn dequeue_any(handle: Dispatched, out: Output<DAT_EVENT>) -> DAT_RETURN {
    call("dat_evd_dequeue", || {
        let (evd, out) = (handle.raw().get::<Evd>()?, out.required(2)?);
        let empty = Refusal {
            code: evd.empty_code,
            cause: None,
        };
        out.put_event(evd.handle, evd.dequeue()?.ok_or(empty)?);
        Ok(())
    })
}
