//! The data path, compiled for one fabric. What it cannot do, it passes on to [`transfer`].
//!
//! Being `extern "C"`, the functions here and there cannot unwind, so one can jump to the next.

use super::boundary::{self, Context, Dispatched, Input, Output, Triplets, stop_panics};
use super::transfer::{self, RECEIVE, SEND, WRITE, conclude_dequeue};
use crate::dat::ep::{Ep, Posted, Ticket, refuse_post};
use crate::dat::evd::Evd;
use crate::transport::express::{Express, Fabric, Poller, Shm, Verbs, rarely, require};
use dat_abi::*;
use fabric::{CompletionQueue, PostError, Segment};
use soft::{ShmQueue, Stashed};

#[inline(always)]
fn post(
    name: &'static str,
    (ep, count, local): (Dispatched, DAT_COUNT, Triplets),
    express: impl FnOnce(&Ep, &Segment) -> Option<Posted>,
    otherwise: impl FnOnce(DAT_COUNT) -> DAT_RETURN,
) -> DAT_RETURN {
    let Some(only) = local.only(count) else {
        rarely();
        return otherwise(count);
    };
    stop_panics(
        #[inline(always)]
        || match ep.peek().and_then(|ep| express(ep, only)) {
            Some(Posted::Done) => DAT_SUCCESS,
            Some(Posted::Refused(error)) => refuse(name, error),
            None => {
                rarely();
                otherwise(1)
            }
        },
    )
}

#[cold]
#[inline(never)]
fn refuse(name: &str, error: PostError) -> DAT_RETURN {
    boundary::refuse(name, refuse_post(error))
}

pub extern "C" fn ep_post_send<F: Fabric>(
    ep: Dispatched,
    count: DAT_COUNT,
    local: Triplets,
    cookie: Context,
    flags: DAT_COMPLETION_FLAGS,
) -> DAT_RETURN {
    post(
        SEND,
        (ep, count, local),
        #[inline(always)]
        move |ep, from| ep.request_express::<F>(from, None::<fn() -> _>, Ticket { cookie, flags }),
        #[inline(always)]
        move |count| transfer::ep_post_send(ep, count, local, cookie, flags),
    )
}

pub extern "C" fn ep_post_recv<F: Fabric>(
    ep: Dispatched,
    count: DAT_COUNT,
    local: Triplets,
    cookie: Context,
    flags: DAT_COMPLETION_FLAGS,
) -> DAT_RETURN {
    post(
        RECEIVE,
        (ep, count, local),
        #[inline(always)]
        move |ep, into| ep.receive_express::<F>(into, cookie),
        #[inline(always)]
        move |count| transfer::ep_post_recv(ep, count, local, cookie, flags),
    )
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
        WRITE,
        (ep, count, local),
        #[inline(always)]
        move |ep, from| {
            require!(let Some(read) = remote.reader());
            require!(
                remote
                    .optional()
                    .is_some_and(|it| transfer::has_room(&it, from.length.into()))
            );
            ep.request_express::<F>(
                from,
                Some(|| transfer::target_of(read())),
                Ticket { cookie, flags },
            )
        },
        #[inline(always)]
        move |count| transfer::ep_post_rdma_write(ep, count, local, cookie, remote, flags),
    )
}

pub trait Dequeue {
    extern "C" fn evd_dequeue(handle: Dispatched, out: Output<DAT_EVENT>) -> DAT_RETURN;
}

#[inline(always)]
fn evd_for(handle: &Dispatched, out: Output<DAT_EVENT>) -> Option<&Evd> {
    require!(!out.as_ptr().is_null());
    handle.peek()
}

impl Dequeue for Verbs {
    extern "C" fn evd_dequeue(handle: Dispatched, out: Output<DAT_EVENT>) -> DAT_RETURN {
        if let Some(evd) = evd_for(&handle, out)
            && let Express::Verbs(queue) = &evd.express
        {
            return dequeue(evd, out, &**queue);
        }
        rarely();
        transfer::evd_dequeue(handle, out)
    }
}

impl Dequeue for Shm {
    /// It only loads and counts, so that an empty EVD does not pay for the registers of the rest.
    extern "C" fn evd_dequeue(handle: Dispatched, out: Output<DAT_EVENT>) -> DAT_RETURN {
        if let Some(evd) = evd_for(&handle, out)
            && let Express::Shm(queue) = &evd.express
        {
            return if let Some(stashed) = queue.stashed() {
                dequeue_stashed(evd, out, stashed)
            } else if queue.is_quiet() && evd.is_surely_idle() {
                evd.empty_code
            } else if queue.expects_write() {
                serve_on_shm(evd, out, queue)
            } else {
                dequeue_on_shm(evd, out, queue)
            };
        }
        rarely();
        transfer::evd_dequeue(handle, out)
    }
}

#[inline(never)]
extern "C" fn serve_on_shm(evd: &Evd, out: Output<DAT_EVENT>, queue: &ShmQueue) -> DAT_RETURN {
    stop_panics(
        #[inline(always)]
        || match queue.take_write() && queue.is_quiet() && evd.is_surely_idle() {
            true => evd.empty_code,
            false => dequeue_on_shm(evd, out, queue),
        },
    )
}

#[inline(never)]
extern "C" fn dequeue_on_shm(evd: &Evd, out: Output<DAT_EVENT>, queue: &ShmQueue) -> DAT_RETURN {
    dequeue(evd, out, queue)
}

#[inline(never)]
extern "C" fn dequeue_stashed(evd: &Evd, out: Output<DAT_EVENT>, queue: Stashed<'_>) -> DAT_RETURN {
    dequeue(evd, out, queue)
}

#[inline(always)]
fn dequeue(evd: &Evd, out: Output<DAT_EVENT>, queue: impl Poller) -> DAT_RETURN {
    // SAFETY: `evd_for` has checked it.
    unsafe { std::hint::assert_unchecked(!out.as_ptr().is_null()) };
    stop_panics(
        #[inline(always)]
        || {
            let glance = evd.glance_express(
                queue,
                #[inline(always)]
                move |transfer| out.put_transfer(evd.handle, transfer),
            );
            match glance {
                Some(glance) => conclude_dequeue(evd, out, glance),
                None => transfer::evd_dequeue(evd.handle.into(), out),
            }
        },
    )
}
