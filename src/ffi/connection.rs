//! The calls that listen, connect, answer and disconnect.

use super::boundary::{Address, Input, Output, Raw, call, query};
use crate::dat::cr::Cr;
use crate::dat::disconnect;
use crate::dat::ep::Ep;
use crate::dat::ia::is_graceful;
use crate::dat::refusal::{Outcome, Refusal};
use crate::dat::sp::{Psp, Rsp};
use dat_abi::*;

pub extern "C" fn psp_create(
    ia: Raw,
    qualifier: DAT_CONN_QUAL,
    evd: Raw,
    flags: DAT_PSP_FLAGS,
    out: Output<DAT_HANDLE>,
) -> DAT_RETURN {
    call("dat_psp_create", || {
        let (ia, evd) = (ia.ia()?, evd.get_as(DAT_INVALID_HANDLE_EVD_CR)?);
        out.create(5, || {
            Ok(Psp::create(&ia, Some(qualifier), evd, flags)?.handle)
        })
    })
}

pub extern "C" fn psp_create_any(
    ia: Raw,
    qualifier: Output<DAT_CONN_QUAL>,
    evd: Raw,
    flags: DAT_PSP_FLAGS,
    out: Output<DAT_HANDLE>,
) -> DAT_RETURN {
    call("dat_psp_create_any", || {
        let (ia, evd) = (ia.ia()?, evd.get_as(DAT_INVALID_HANDLE_EVD_CR)?);
        let qualifier = qualifier.required(2)?;
        out.create(5, || {
            let psp = Psp::create(&ia, None, evd, flags)?;
            qualifier.put(psp.qualifier());
            Ok(psp.handle)
        })
    })
}

pub extern "C" fn psp_query(psp: Raw, _: u32, out: Output<DAT_PSP_PARAM>) -> DAT_RETURN {
    query("dat_psp_query", psp, out, Psp::query)
}

pub extern "C" fn psp_free(psp: Raw) -> DAT_RETURN {
    call("dat_psp_free", || psp.get::<Psp>()?.free())
}

pub extern "C" fn rsp_create(
    ia: Raw,
    qualifier: DAT_CONN_QUAL,
    ep: Raw,
    evd: Raw,
    out: Output<DAT_HANDLE>,
) -> DAT_RETURN {
    call("dat_rsp_create", || {
        let (ia, ep, evd) = (ia.ia()?, ep.get()?, evd.get_as(DAT_INVALID_HANDLE_EVD_CR)?);
        out.create(5, || Rsp::create(&ia, qualifier, ep, evd))
    })
}

pub extern "C" fn rsp_query(rsp: Raw, _: u32, out: Output<DAT_RSP_PARAM>) -> DAT_RETURN {
    query("dat_rsp_query", rsp, out, Rsp::query)
}

pub extern "C" fn rsp_free(rsp: Raw) -> DAT_RETURN {
    call("dat_rsp_free", || rsp.get::<Rsp>()?.free())
}

pub extern "C" fn cr_query(cr: Raw, _: u32, out: Output<DAT_CR_PARAM>) -> DAT_RETURN {
    query("dat_cr_query", cr, out, Cr::query)
}

pub extern "C" fn cr_accept(cr: Raw, ep: Raw, size: DAT_COUNT, data: Input<u8>) -> DAT_RETURN {
    call("dat_cr_accept", || {
        cr.get::<Cr>()?.accept(ep.optional()?, data.list(3, size)?)
    })
}

pub extern "C" fn cr_reject(cr: Raw, size: DAT_COUNT, data: Input<u8>) -> DAT_RETURN {
    call("dat_cr_reject", || {
        cr.get::<Cr>()?.reject(data.list(2, size)?)
    })
}

pub extern "C" fn cr_handoff(cr: Raw, qualifier: DAT_CONN_QUAL) -> DAT_RETURN {
    call("dat_cr_handoff", || cr.get::<Cr>()?.hand_off(qualifier))
}

fn require_defaults(qos: DAT_QOS, flags: DAT_CONNECT_FLAGS) -> Outcome {
    if qos != DAT_QOS_BEST_EFFORT || flags != DAT_CONNECT_DEFAULT_FLAG {
        let cause = "only best effort on a single path is supported";
        return Err(Refusal::unsupported(cause));
    }
    Ok(())
}

pub extern "C" fn ep_connect(
    ep: Raw,
    address: Address,
    qualifier: DAT_CONN_QUAL,
    timeout: DAT_TIMEOUT,
    size: DAT_COUNT,
    data: Input<u8>,
    qos: DAT_QOS,
    flags: DAT_CONNECT_FLAGS,
) -> DAT_RETURN {
    call("dat_ep_connect", || {
        let ep = ep.get::<Ep>()?;
        require_defaults(qos, flags)?;
        let (address, data) = (address.required(2)?, data.list(5, size)?);
        ep.connect(address, qualifier, timeout, data)
    })
}

pub extern "C" fn ep_dup_connect(
    ep: Raw,
    model: Raw,
    timeout: DAT_TIMEOUT,
    size: DAT_COUNT,
    data: Input<u8>,
    qos: DAT_QOS,
) -> DAT_RETURN {
    call("dat_ep_dup_connect", || {
        let (ep, model) = (ep.get::<Ep>()?, model.get::<Ep>()?);
        require_defaults(qos, DAT_CONNECT_DEFAULT_FLAG)?;
        ep.connect_like(&model, timeout, data.list(4, size)?)
    })
}

pub extern "C" fn ep_disconnect(ep: Raw, flags: DAT_CLOSE_FLAGS) -> DAT_RETURN {
    call("dat_ep_disconnect", || {
        let ep = ep.get::<Ep>()?;
        match is_graceful(flags)? {
            true => disconnect::gracefully(&ep),
            false => ep.disconnect(),
        }
    })
}
