//! The calls that make, change and free EPs and SRQs.

use std::ptr::null_mut;

use super::boundary::{Input, Output, Raw, call, query};
use crate::dat::ep::{Ep, Given};
use crate::dat::refusal::Outcome;
use crate::dat::srq::Srq;
use dat_abi::*;

fn given([pz, receive, request, connect]: [Raw; 4]) -> Outcome<Given> {
    let evd = |evd: Raw, role| evd.given().map(|evd| evd.get_as(role)).transpose();
    Ok(Given {
        pz: pz.optional()?,
        receive_evd: evd(receive, DAT_INVALID_HANDLE_EVD_RECV)?,
        request_evd: evd(request, DAT_INVALID_HANDLE_EVD_REQUEST)?,
        connect_evd: evd(connect, DAT_INVALID_HANDLE_EVD_CONN)?,
        srq: None,
    })
}

pub extern "C" fn ep_create(
    ia: Raw,
    pz: Raw,
    receive_evd: Raw,
    request_evd: Raw,
    connect_evd: Raw,
    attributes: Input<DAT_EP_ATTR>,
    out: Output<DAT_HANDLE>,
) -> DAT_RETURN {
    call("dat_ep_create", || {
        let ia = ia.ia()?;
        let given = given([pz, receive_evd, request_evd, connect_evd])?;
        out.create(7, || Ep::create(&ia, given, attributes.optional().as_ref()))
    })
}

pub extern "C" fn ep_create_with_srq(
    ia: Raw,
    pz: Raw,
    receive_evd: Raw,
    request_evd: Raw,
    connect_evd: Raw,
    srq: Raw,
    attributes: Input<DAT_EP_ATTR>,
    out: Output<DAT_HANDLE>,
) -> DAT_RETURN {
    call("dat_ep_create_with_srq", || {
        let ia = ia.ia()?;
        let mut given = given([pz, receive_evd, request_evd, connect_evd])?;
        given.srq = Some(srq.get()?);
        out.create(8, || Ep::create(&ia, given, attributes.optional().as_ref()))
    })
}

pub extern "C" fn ep_query(ep: Raw, _: DAT_EP_PARAM_MASK, out: Output<DAT_EP_PARAM>) -> DAT_RETURN {
    query("dat_ep_query", ep, out, Ep::query)
}

pub unsafe extern "C" fn ep_modify(
    ep: Raw,
    mask: DAT_EP_PARAM_MASK,
    wanted: Input<DAT_EP_PARAM>,
) -> DAT_RETURN {
    call("dat_ep_modify", || {
        let (ep, wanted) = (ep.get::<Ep>()?, wanted.required(3)?);
        let fields = [
            (DAT_EP_FIELD_PZ_HANDLE, &wanted.pz_handle),
            (DAT_EP_FIELD_RECV_EVD_HANDLE, &wanted.recv_evd_handle),
            (DAT_EP_FIELD_REQUEST_EVD_HANDLE, &wanted.request_evd_handle),
            (DAT_EP_FIELD_CONNECT_EVD_HANDLE, &wanted.connect_evd_handle),
        ];
        let selected = fields.map(|(bit, it)| if mask & bit != 0 { *it } else { null_mut() });
        // SAFETY: the fields that the mask selects hold handles.
        let handles = selected.map(|handle| unsafe { Raw::new(handle) });
        ep.modify(mask, given(handles)?, &wanted.ep_attr)
    })
}

pub extern "C" fn ep_get_status(
    ep: Raw,
    state: Output<DAT_EP_STATE>,
    receives_idle: Output<DAT_BOOLEAN>,
    requests_idle: Output<DAT_BOOLEAN>,
) -> DAT_RETURN {
    call("dat_ep_get_status", || {
        let (current, [receives, requests]) = ep.get::<Ep>()?.status();
        state.put(current);
        receives_idle.put(receives.into());
        requests_idle.put(requests.into());
        Ok(())
    })
}

pub extern "C" fn ep_recv_query(
    ep: Raw,
    buffers: Output<DAT_COUNT>,
    span: Output<DAT_COUNT>,
) -> DAT_RETURN {
    call("dat_ep_recv_query", || {
        // Messages arrive in order, so the buffers have no gaps between them.
        let held = ep.get::<Ep>()?.buffers_held();
        buffers.put(held);
        span.put(held);
        Ok(())
    })
}

pub extern "C" fn ep_set_watermark(ep: Raw, soft: DAT_COUNT, hard: DAT_COUNT) -> DAT_RETURN {
    call("dat_ep_set_watermark", || {
        ep.get::<Ep>()?.set_watermarks(soft, hard)
    })
}

pub extern "C" fn ep_reset(ep: Raw) -> DAT_RETURN {
    call("dat_ep_reset", || ep.get::<Ep>()?.reset())
}

pub extern "C" fn ep_free(ep: Raw) -> DAT_RETURN {
    call("dat_ep_free", || ep.get::<Ep>()?.free())
}

pub extern "C" fn srq_create(
    ia: Raw,
    pz: Raw,
    attributes: Input<DAT_SRQ_ATTR>,
    out: Output<DAT_HANDLE>,
) -> DAT_RETURN {
    call("dat_srq_create", || {
        out.create(4, || {
            Srq::create(&ia.ia()?, pz.get()?, &attributes.required(3)?)
        })
    })
}

pub extern "C" fn srq_query(srq: Raw, _: u32, out: Output<DAT_SRQ_PARAM>) -> DAT_RETURN {
    query("dat_srq_query", srq, out, Srq::query)
}

pub extern "C" fn srq_resize(srq: Raw, depth: DAT_COUNT) -> DAT_RETURN {
    call("dat_srq_resize", || srq.get::<Srq>()?.resize(depth))
}

pub extern "C" fn srq_set_lw(srq: Raw, watermark: DAT_COUNT) -> DAT_RETURN {
    call("dat_srq_set_lw", || {
        srq.get::<Srq>()?.set_low_watermark(watermark)
    })
}

pub extern "C" fn srq_free(srq: Raw) -> DAT_RETURN {
    call("dat_srq_free", || srq.get::<Srq>()?.free())
}
