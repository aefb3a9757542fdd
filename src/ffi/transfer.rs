//! The data path: posting and dequeuing.

use std::slice;

use super::boundary::{
    Context, Dispatched, Input, Output, Triplets, call, call_lightly, stop_panics,
};
use crate::dat::abi::*;
use crate::dat::ep::{Ep, Ticket};
use crate::dat::evd::{Evd, Glance};
use crate::dat::refusal::{Outcome, Refusal};
use crate::dat::srq::Srq;
use crate::fabric::known::Known;
use crate::fabric::shm::ShmQueue;
use crate::fabric::{CompletionQueue, Key, Operation, RemoteAddress, Segment};

/// Compiles a post twice: in line for one segment, and apart for any list.
#[inline(always)]
fn post(
    name: &'static str,
    (ep, count, local): (Dispatched, DAT_COUNT, Triplets),
    post: impl Fn(&Ep, &[Segment]) -> Outcome + Copy,
) -> DAT_RETURN {
    match (ep.peek::<Ep>(), local.only(count)) {
        (Some(ep), Some(only)) => call_lightly(name, || post(ep, slice::from_ref(only))),
        _ => post_list(name, ep, count, local, post),
    }
}

#[inline(never)]
fn post_list(
    name: &str,
    ep: Dispatched,
    count: DAT_COUNT,
    local: Triplets,
    post: impl Fn(&Ep, &[Segment]) -> Outcome,
) -> DAT_RETURN {
    call_lightly(name, || post(ep.borrow()?, local.list(2, count)?))
}

pub extern "C" fn ep_post_send(
    ep: Dispatched,
    count: DAT_COUNT,
    local: Triplets,
    cookie: Context,
    flags: DAT_COMPLETION_FLAGS,
) -> DAT_RETURN {
    post(
        "dat_ep_post_send",
        (ep, count, local),
        #[inline(always)]
        move |ep, segments| ep.post(Operation::Send, segments, Ticket { cookie, flags }),
    )
}

pub extern "C" fn ep_post_recv(
    ep: Dispatched,
    count: DAT_COUNT,
    local: Triplets,
    cookie: Context,
    _: DAT_COMPLETION_FLAGS,
) -> DAT_RETURN {
    post(
        "dat_ep_post_recv",
        (ep, count, local),
        #[inline(always)]
        move |ep, segments| ep.post_receive(segments, cookie),
    )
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
    let remote = remote.required(5)?;
    Ok(RemoteAddress {
        address: remote.virtual_address,
        key: Key(remote.rmr_context),
    })
}

pub extern "C" fn ep_post_rdma_write(
    ep: Dispatched,
    count: DAT_COUNT,
    local: Triplets,
    cookie: Context,
    remote: Input<DAT_RMR_TRIPLET>,
    flags: DAT_COMPLETION_FLAGS,
) -> DAT_RETURN {
    post(
        "dat_ep_post_rdma_write",
        (ep, count, local),
        #[inline(always)]
        move |ep, segments| {
            let write = Operation::Write(remote_address(&remote, segments)?);
            ep.post(write, segments, Ticket { cookie, flags })
        },
    )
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

/// In three stages, so that the common ones do not pay for the registers of the others. The first
/// only loads and counts, and cannot panic.
pub extern "C" fn evd_dequeue(handle: Dispatched, out: Output<DAT_EVENT>) -> DAT_RETURN {
    let Some(evd) = handle.peek::<Evd>().filter(|_| !out.as_ptr().is_null()) else {
        return dequeue_any(handle, out);
    };
    match &evd.polled {
        Some(Known::Shm(queue)) if queue.is_quiet() && evd.is_surely_idle() => evd.empty_code,
        Some(Known::Shm(queue)) => dequeue_from_shm(evd, out, queue),
        _ => dequeue_elsewhere(evd, out),
    }
}

/// Being `extern "C"`, it cannot unwind, so its caller can jump to it. So is the next.
#[inline(never)]
extern "C" fn dequeue_from_shm(evd: &Evd, out: Output<DAT_EVENT>, queue: &ShmQueue) -> DAT_RETURN {
    dequeue_transfer(evd, out, queue)
}

#[inline(never)]
extern "C" fn dequeue_elsewhere(evd: &Evd, out: Output<DAT_EVENT>) -> DAT_RETURN {
    match &evd.polled {
        Some(Known::Verbs(queue)) => dequeue_transfer(evd, out, &**queue),
        _ => dequeue_from_other(evd, out),
    }
}

#[inline(never)]
fn dequeue_from_other(evd: &Evd, out: Output<DAT_EVENT>) -> DAT_RETURN {
    stop_panics(|| match &evd.polled {
        Some(Known::Other(queue)) if queue.is_quiet() && evd.is_surely_idle() => evd.empty_code,
        Some(Known::Other(queue)) => dequeue_transfer(evd, out, &**queue),
        None if evd.is_surely_idle() => evd.empty_code,
        _ => dequeue_any(evd.handle.into(), out),
    })
}

#[inline(always)]
fn dequeue_transfer(
    evd: &Evd,
    out: Output<DAT_EVENT>,
    queue: &(impl CompletionQueue + ?Sized),
) -> DAT_RETURN {
    stop_panics(
        #[inline(always)]
        || match evd.glance(queue, |transfer| out.put_transfer(evd.handle, transfer)) {
            Glance::Empty => evd.empty_code,
            Glance::Found => DAT_SUCCESS,
            Glance::Unsure => dequeue_any(evd.handle.into(), out),
        },
    )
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
