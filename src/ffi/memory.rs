//! The calls on PZs, LMRs and RMRs.

use super::boundary::{Context, Output, Raw, Triplets, call, query};
use crate::dat::ep::{Ep, Ticket};
use crate::dat::lmr::{Lmr, Source, check_addressing};
use crate::dat::pz::Pz;
use crate::dat::refusal::Refusal;
use crate::dat::rmr::Rmr;
use dat_abi::*;
use fabric::Memory;

pub extern "C" fn pz_create(ia: Raw, out: Output<DAT_HANDLE>) -> DAT_RETURN {
    call("dat_pz_create", || out.create(2, || Pz::create(&ia.ia()?)))
}

pub extern "C" fn pz_query(pz: Raw, _: u32, out: Output<DAT_PZ_PARAM>) -> DAT_RETURN {
    query("dat_pz_query", pz, out, Pz::query)
}

pub extern "C" fn pz_free(pz: Raw) -> DAT_RETURN {
    call("dat_pz_free", || pz.get::<Pz>()?.free())
}

pub unsafe extern "C" fn lmr_create(
    ia: Raw,
    memory_type: DAT_MEM_TYPE,
    region: DAT_REGION_DESCRIPTION,
    length: DAT_VLEN,
    pz: Raw,
    privileges: DAT_MEM_PRIV_FLAGS,
    va_type: DAT_VA_TYPE,
    out: Output<DAT_HANDLE>,
    lmr_context: Output<DAT_LMR_CONTEXT>,
    rmr_context: Output<DAT_RMR_CONTEXT>,
    registered_length: Output<DAT_VLEN>,
    registered_address: Output<DAT_VADDR>,
) -> DAT_RETURN {
    call("dat_lmr_create", || {
        let (ia, pz) = (ia.ia()?, pz.get()?);
        check_addressing(va_type, 7)?;
        let source = match memory_type {
            DAT_MEM_TYPE_VIRTUAL => {
                // SAFETY: the type names the union's member, and the memory is the consumer's to lend.
                Source::Virtual(unsafe { Memory::lend(region.for_va as u64, length) })
            }
            // SAFETY: the type names the union's member.
            DAT_MEM_TYPE_LMR => Source::Lmr(unsafe { Raw::new(region.for_lmr_handle) }.get()?),
            DAT_MEM_TYPE_SHARED_VIRTUAL => {
                let cause = "shared regions are not supported; register the memory as virtual";
                return Err(Refusal::exhausted(DAT_RESOURCE_MEMORY_REGION, cause));
            }
            other => return Err(Refusal::unknown(2, other, "memory type")),
        };
        out.create(8, || {
            let lmr = Lmr::create(&ia, source, pz, privileges)?;
            let made = lmr.query();
            lmr_context.put(made.lmr_context);
            rmr_context.put(made.rmr_context);
            registered_length.put(made.registered_size);
            registered_address.put(made.registered_address);
            Ok(lmr.handle)
        })
    })
}

pub extern "C" fn lmr_query(lmr: Raw, _: u32, out: Output<DAT_LMR_PARAM>) -> DAT_RETURN {
    query("dat_lmr_query", lmr, out, Lmr::query)
}

pub extern "C" fn lmr_free(lmr: Raw) -> DAT_RETURN {
    call("dat_lmr_free", || lmr.get::<Lmr>()?.free())
}

/// Memory is coherent with every fabric, so there is nothing to do.
pub extern "C" fn lmr_sync(ia: Raw, _: Triplets, _: DAT_VLEN) -> DAT_RETURN {
    call("dat_lmr_sync", || ia.ia().map(drop))
}

pub extern "C" fn rmr_create(pz: Raw, out: Output<DAT_HANDLE>) -> DAT_RETURN {
    call("dat_rmr_create", || {
        out.create(2, || Rmr::create(pz.get()?))
    })
}

pub extern "C" fn rmr_query(rmr: Raw, _: u32, out: Output<DAT_RMR_PARAM>) -> DAT_RETURN {
    query("dat_rmr_query", rmr, out, Rmr::query)
}

pub extern "C" fn rmr_bind(
    rmr: Raw,
    lmr: Raw,
    range: Triplets,
    privileges: DAT_MEM_PRIV_FLAGS,
    va_type: DAT_VA_TYPE,
    ep: Raw,
    cookie: Context,
    flags: DAT_COMPLETION_FLAGS,
    key: Output<DAT_RMR_CONTEXT>,
) -> DAT_RETURN {
    call("dat_rmr_bind", || {
        let (rmr, ep, range) = (rmr.get::<Rmr>()?, ep.get::<Ep>()?, range.required(3)?);
        check_addressing(va_type, 5)?;
        let lmr = (range.length > 0).then(|| lmr.get()).transpose()?;
        let target = lmr.map(|lmr| (lmr, range));
        let bound = rmr.bind(target, privileges, &ep, Ticket { cookie, flags })?;
        key.put(bound.0);
        Ok(())
    })
}

pub extern "C" fn rmr_free(rmr: Raw) -> DAT_RETURN {
    call("dat_rmr_free", || rmr.get::<Rmr>()?.free())
}
