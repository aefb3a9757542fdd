//! The data path: posting and dequeuing.

use super::boundary::{
    Context, Dispatched, Input, Output, Triplets, call, call_lightly, stop_panics,
};
use crate::dat::abi::*;
use crate::dat::ep::{Ep, Ticket};
use crate::dat::evd::{Evd, Glance};
use crate::dat::refusal::{Outcome, Refusal};
use crate::dat::srq::Srq;
use crate::fabric::known::Known;
use crate::fabric::{CompletionQueue, Key, Operation, RemoteAddress, Segment};

pub extern "C" fn ep_post_send(
    ep: Dispatched,
    count: DAT_COUNT,
    local: Triplets,
    cookie: Context,
    flags: DAT_COMPLETION_FLAGS,
) -> DAT_RETURN {
    call_lightly("dat_ep_post_send", || {
        (ep.borrow::<Ep>()?).post(
            Operation::Send,
            local.list(2, count)?,
            Ticket { cookie, flags },
        )
    })
}

pub extern "C" fn ep_post_recv(
    ep: Dispatched,
    count: DAT_COUNT,
    local: Triplets,
    cookie: Context,
    _: DAT_COMPLETION_FLAGS,
) -> DAT_RETURN {
    call_lightly("dat_ep_post_recv", || {
        ep.borrow::<Ep>()?
            .post_receive(local.list(2, count)?, cookie)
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
    call_lightly("dat_ep_post_rdma_write", || {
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

/// In three stages, so that the common ones do not pay for the registers of the others. The first
/// only loads and counts, and cannot panic.
pub extern "C" fn evd_dequeue(handle: Dispatched, out: Output<DAT_EVENT>) -> DAT_RETURN {
    match handle.peek::<Evd>() {
        Some(evd) if !out.as_ptr().is_null() => match &evd.polled {
            Some(Known::Shm(queue)) => dequeue_from(evd, out, &**queue),
            Some(Known::Verbs(queue)) => dequeue_from(evd, out, &**queue),
            Some(Known::Other(queue)) => dequeue_from_other(evd, out, &**queue),
            None if evd.is_surely_idle() => evd.empty_code,
            None => dequeue_any(handle, out),
        },
        _ => dequeue_any(handle, out),
    }
}

#[inline(always)]
fn dequeue_from(
    evd: &Evd,
    out: Output<DAT_EVENT>,
    queue: &(impl CompletionQueue + ?Sized),
) -> DAT_RETURN {
    match queue.is_quiet() && evd.is_surely_idle() {
        true => evd.empty_code,
        false => dequeue_transfer(evd, out, queue),
    }
}

#[inline(never)]
fn dequeue_from_other(
    evd: &Evd,
    out: Output<DAT_EVENT>,
    queue: &dyn CompletionQueue,
) -> DAT_RETURN {
    stop_panics(|| dequeue_from(evd, out, queue))
}

#[inline(never)]
fn dequeue_transfer(
    evd: &Evd,
    out: Output<DAT_EVENT>,
    queue: &(impl CompletionQueue + ?Sized),
) -> DAT_RETURN {
    stop_panics(|| match evd.glance(queue) {
        Glance::Empty => evd.empty_code,
        Glance::Found(transfer) => {
            out.put_transfer(evd.handle, transfer);
            DAT_SUCCESS
        }
        Glance::Unsure => dequeue_any(evd.handle.into(), out),
    })
}

#[cold]
#[inline(never)]
fn dequeue_any(handle: Dispatched, out: Output<DAT_EVENT>) -> DAT_RETURN {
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
