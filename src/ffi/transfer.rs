//! The data path: posting and dequeuing.

use super::boundary::{
    Context, Dispatched, Input, Output, Triplets, call, call_lightly, refuse, stop_panics,
};
use super::event::EventWriter;
use crate::dat::ep::{Ep, Ticket};
use crate::dat::evd::Evd;
use crate::dat::refusal::{Outcome, Refusal};
use crate::dat::srq::Srq;
use crate::transport::back_end::{Completions, Poll};
use dat_abi::*;
use fabric::{Key, Operation, RemoteAddress, Segment};
use sys::hint::{apart, unlikely};

/// Runs a post. Its one source is compiled twice, since for one segment every loop falls away.
#[inline(always)]
fn post(
    name: &'static str,
    count: DAT_COUNT,
    body: impl FnOnce(DAT_COUNT) -> Outcome,
) -> DAT_RETURN {
    match unlikely(count != 1) {
        false => call_lightly(
            name,
            #[inline(always)]
            move || body(1),
        ),
        true => apart(move || {
            call_lightly(
                name,
                #[inline(always)]
                move || body(count),
            )
        }),
    }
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
        count,
        #[inline(always)]
        move |count| {
            let (ep, segments) = (ep.borrow::<Ep>()?, local.list(2, count)?);
            ep.post(Operation::Send, segments, Ticket { cookie, flags })
        },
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
        count,
        #[inline(always)]
        move |count| (ep.borrow::<Ep>()?).post_receive(local.list(2, count)?, cookie),
    )
}

pub extern "C" fn srq_post_recv(
    srq: Dispatched,
    count: DAT_COUNT,
    local: Triplets,
    cookie: Context,
) -> DAT_RETURN {
    post(
        "dat_srq_post_recv",
        count,
        #[inline(always)]
        move |count| (srq.borrow::<Srq>()?).post_receive(local.list(2, count)?, cookie),
    )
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
    // A length of 0 states none: Intel MPI leaves it so in some of its writes.
    if length > remote.segment_length.into() && remote.segment_length != 0 {
        return Err(too_long_for(remote.segment_length, length));
    }
    Ok(RemoteAddress {
        address: remote.virtual_address,
        key: Key(remote.rmr_context),
    })
}

#[cold]
fn too_long_for(room: u32, length: u64) -> Refusal {
    let cause = format!("{length} bytes, where the remote triplet has only {room}");
    Refusal::new(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE, cause)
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
        count,
        #[inline(always)]
        move |count| {
            let (ep, segments) = (ep.borrow::<Ep>()?, local.list(2, count)?);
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
    call_lightly(
        "dat_ep_post_rdma_read",
        #[inline(always)]
        || {
            let (ep, segments) = (ep.borrow::<Ep>()?, local.list(2, count)?);
            let read = Operation::Read(remote_address(&remote, segments)?);
            ep.post(read, segments, Ticket { cookie, flags })
        },
    )
}

/// It only loads and counts, so that an empty EVD does not pay for the registers of the rest.
pub extern "C" fn evd_dequeue(handle: Dispatched, out: Output<DAT_EVENT>) -> DAT_RETURN {
    match handle.peek::<Evd>() {
        Some(evd) if !out.as_ptr().is_null() => match &evd.polled {
            Some(Completions::Soft(queue)) => match evd.is_surely_empty_on(queue) {
                true => evd.empty_code,
                false => dequeue(evd, out, queue),
            },
            _ => dequeue_elsewhere(evd, out),
        },
        _ => refuse_dequeue(handle, out),
    }
}

/// Verbs has no first look, and through the proxy that is a call.
#[inline(never)]
extern "C" fn dequeue_elsewhere(evd: &Evd, out: Output<DAT_EVENT>) -> DAT_RETURN {
    match &evd.polled {
        Some(Completions::Verbs(queue)) => dequeue(evd, out, queue),
        _ => look_and_dequeue(evd, out),
    }
}

#[inline(never)]
extern "C" fn look_and_dequeue(evd: &Evd, out: Output<DAT_EVENT>) -> DAT_RETURN {
    stop_panics(|| match evd.is_surely_empty_on(&evd.polled) {
        true => evd.empty_code,
        false => dequeue(evd, out, &evd.polled),
    })
}

const DEQUEUE: &str = "dat_evd_dequeue";

#[cold]
extern "C" fn refuse_dequeue(handle: Dispatched, out: Output<DAT_EVENT>) -> DAT_RETURN {
    call(DEQUEUE, || {
        handle
            .borrow::<Evd>()
            .and_then(|_| out.required(2))
            .map(drop)
    })
}

/// Being `extern "C"` it cannot unwind, so its caller can jump to it.
#[inline(never)]
extern "C" fn dequeue(evd: &Evd, out: Output<DAT_EVENT>, queue: &impl Poll) -> DAT_RETURN {
    stop_panics(
        #[inline(always)]
        || {
            let mut sink = EventWriter {
                out,
                evd: evd.handle,
                has_deferred: false,
            };
            let code = match evd.dequeue_on(queue, &mut sink) {
                Ok(true) => DAT_SUCCESS,
                Ok(false) => evd.empty_code,
                Err(refusal) => return refuse(DEQUEUE, refusal),
            };
            if unlikely(sink.has_deferred) {
                call(DEQUEUE, || Ok(()));
            }
            code
        },
    )
}
