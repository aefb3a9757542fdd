//! The data path: posting and dequeuing.

use super::boundary::{
    Context, Dispatched, Input, Output, Triplets, call, call_lightly, refuse, stop_panics,
};
use crate::dat::deferred;
use crate::dat::ep::{Ep, Ticket};
use crate::dat::evd::{Begun, Evd, Unfinished};
use crate::dat::handle::Object;
use crate::dat::refusal::{Outcome, Refusal};
use crate::dat::srq::Srq;
use crate::transport::back_end::{Fabric, Poll};
use dat_abi::*;
use fabric::{Key, Operation, RemoteAddress, Segment};
use sys::biased::{BiasedGuard, BiasedMutex};
use sys::hint::{apart, rarely, unlikely};

/// Runs a post under the lock of its queue. Its one source is compiled twice: for one segment every loop
/// falls away, and with the lock's bias every call but the fabric's.
#[inline(always)]
fn post<T: Object, Queue>(
    name: &'static str,
    (handle, count): (Dispatched, DAT_COUNT),
    queue: impl Fn(&T) -> &BiasedMutex<Queue>,
    body: impl FnOnce(&T, BiasedGuard<'_, Queue>, DAT_COUNT) -> Outcome,
) -> DAT_RETURN {
    if !unlikely(count != 1)
        && let Some(object) = handle.peek()
        && let Some(locked) = queue(object).lock_by_bias()
    {
        return call_lightly(
            name,
            #[inline(always)]
            move || body(object, locked, 1),
        );
    }
    rarely();
    apart(move || {
        call_lightly(
            name,
            #[inline(always)]
            move || {
                let object = handle.borrow()?;
                body(object, queue(object).lock(), count)
            },
        )
    })
}

pub extern "C" fn ep_post_send<F: Fabric>(
    ep: Dispatched,
    count: DAT_COUNT,
    local: Triplets,
    cookie: Context,
    flags: DAT_COMPLETION_FLAGS,
) -> DAT_RETURN {
    post(
        "dat_ep_post_send",
        (ep, count),
        |ep: &Ep| &ep.sender,
        #[inline(always)]
        move |ep, sender, count| {
            let ticket = Ticket { cookie, flags };
            ep.post::<F>(sender, Operation::Send, local.list(2, count)?, ticket)
        },
    )
}

pub extern "C" fn ep_post_recv<F: Fabric>(
    ep: Dispatched,
    count: DAT_COUNT,
    local: Triplets,
    cookie: Context,
    _: DAT_COMPLETION_FLAGS,
) -> DAT_RETURN {
    post(
        "dat_ep_post_recv",
        (ep, count),
        |ep: &Ep| &ep.receiver,
        #[inline(always)]
        move |ep, receiver, count| ep.post_receive::<F>(receiver, local.list(2, count)?, cookie),
    )
}

pub extern "C" fn srq_post_recv<F: Fabric>(
    srq: Dispatched,
    count: DAT_COUNT,
    local: Triplets,
    cookie: Context,
) -> DAT_RETURN {
    post(
        "dat_srq_post_recv",
        (srq, count),
        Srq::stock,
        #[inline(always)]
        move |srq, stock, count| srq.post_receive::<F>(stock, local.list(2, count)?, cookie),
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
    if unlikely(length > remote.segment_length.into()) && remote.segment_length != 0 {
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

pub extern "C" fn ep_post_rdma_write<F: Fabric>(
    ep: Dispatched,
    count: DAT_COUNT,
    local: Triplets,
    cookie: Context,
    remote: Input<DAT_RMR_TRIPLET>,
    flags: DAT_COMPLETION_FLAGS,
) -> DAT_RETURN {
    post(
        "dat_ep_post_rdma_write",
        (ep, count),
        |ep: &Ep| &ep.sender,
        #[inline(always)]
        move |ep, sender, count| {
            let segments = local.list(2, count)?;
            let write = Operation::Write(remote_address(&remote, segments)?);
            ep.post::<F>(sender, write, segments, Ticket { cookie, flags })
        },
    )
}

pub extern "C" fn ep_post_rdma_read<F: Fabric>(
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
            ep.post::<F>(ep.sender.lock(), read, segments, Ticket { cookie, flags })
        },
    )
}

/// Its first look only loads and counts, so that an empty EVD does not pay for the registers of the rest.
pub extern "C" fn evd_dequeue<F: Fabric>(handle: Dispatched, out: Output<DAT_EVENT>) -> DAT_RETURN {
    match handle.peek::<Evd>() {
        Some(evd) if !out.as_ptr().is_null() => match F::completions(&evd.polled) {
            Some(queue) if !queue.can_be_quiet() => dequeue(evd, out, queue),
            Some(queue) if evd.is_surely_empty_on(queue) => evd.empty_code,
            Some(queue) => dequeue_apart(evd, out, queue),
            None => look_and_dequeue(evd, out),
        },
        _ => refuse_dequeue(handle, out),
    }
}

/// Through the proxy, the first look is a call.
#[inline(never)]
extern "C" fn look_and_dequeue(evd: &Evd, out: Output<DAT_EVENT>) -> DAT_RETURN {
    stop_panics(|| match evd.is_surely_empty() {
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
extern "C" fn dequeue_apart(evd: &Evd, out: Output<DAT_EVENT>, queue: &impl Poll) -> DAT_RETURN {
    dequeue(evd, out, queue)
}

#[inline(always)]
fn dequeue(evd: &Evd, out: Output<DAT_EVENT>, queue: &impl Poll) -> DAT_RETURN {
    stop_panics(
        #[inline(always)]
        || match evd.begin_dequeue(
            queue,
            #[inline(always)]
            |it| out.put_transfer(evd.handle, it),
        ) {
            Begun::Found => DAT_SUCCESS,
            Begun::Empty => evd.empty_code,
            Begun::Unfinished(rest) => finish_dequeue(evd, out, rest),
        },
    )
}

#[cold]
#[inline(never)]
fn finish_dequeue(evd: &Evd, out: Output<DAT_EVENT>, rest: Unfinished<'_>) -> DAT_RETURN {
    let code = match evd.finish_dequeue(rest) {
        Ok(Some(event)) => {
            out.put_event(evd.handle, event);
            DAT_SUCCESS
        }
        Ok(None) => evd.empty_code,
        Err(refusal) => return refuse(DEQUEUE, refusal),
    };
    if deferred::is_due() {
        call(DEQUEUE, || Ok(()));
    }
    code
}
