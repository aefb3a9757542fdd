//! The calls on an IA, and those on any handle.

use std::ffi::c_char;

use super::boundary::{Context, Output, Raw, call};
use super::provider::{Provider, process};
use crate::dat::attributes::Profile;
use crate::dat::handle::{Handle, Kind};
use crate::dat::open::{self, Probe};
use crate::dat::refusal::{Outcome, Refusal};
use dat_abi::*;

pub unsafe extern "C" fn open(
    name: *const c_char,
    async_length: DAT_COUNT,
    async_evd: Output<DAT_EVD_HANDLE>,
    out: Output<DAT_IA_HANDLE>,
) -> DAT_RETURN {
    call("dat_ia_open", || {
        let given = async_evd.required(3)?.as_ptr();
        // SAFETY: the name is a C string.
        let provider = unsafe { Provider::find(name) }?;
        // SAFETY: the consumer has set the EVD handle or cleared it.
        let given = unsafe { Raw::new(given.read_unaligned()) }.given();
        let shared = given.map(|evd| evd.get_as(DAT_INVALID_HANDLE_EVD_ASYNC));
        let shared = shared.transpose()?;
        out.create(4, || {
            let ia = process().open(&provider.entry, async_length, shared)?;
            async_evd.put(Handle::raw_or_null(ia.async_evd_handle()));
            Ok(ia.handle)
        })
    })
}

pub extern "C" fn query(
    ia: Raw,
    async_evd: Output<DAT_EVD_HANDLE>,
    ia_mask: DAT_IA_ATTR_MASK,
    ia_out: Output<DAT_IA_ATTR>,
    provider_mask: DAT_PROVIDER_ATTR_MASK,
    provider_out: Output<DAT_PROVIDER_ATTR>,
) -> DAT_RETURN {
    call("dat_ia_query", || {
        let wanted = Wanted::new((ia_mask, ia_out), (provider_mask, provider_out))?;
        if let Some(probe) = ia.find::<Probe>() {
            async_evd.put(std::ptr::null_mut());
            wanted.fill(&probe.profile);
        } else {
            let ia = ia.ia()?;
            async_evd.put(Handle::raw_or_null(ia.async_evd_handle()));
            wanted.fill(ia.profile());
        }
        Ok(())
    })
}

/// The attribute structures whose mask is not 0.
pub struct Wanted(
    Option<Output<DAT_IA_ATTR>>,
    Option<Output<DAT_PROVIDER_ATTR>>,
);

impl Wanted {
    pub fn new(
        ia: (u64, Output<DAT_IA_ATTR>),
        provider: (u64, Output<DAT_PROVIDER_ATTR>),
    ) -> Outcome<Self> {
        let ia = (ia.0 != 0).then(|| ia.1.required(4));
        let provider = (provider.0 != 0).then(|| provider.1.required(6));
        Ok(Self(ia.transpose()?, provider.transpose()?))
    }

    pub fn fill(self, profile: &Profile) {
        self.0.inspect(|out| out.put(profile.ia_attributes()));
        self.1.inspect(|out| out.put(profile.provider_attributes()));
    }
}

pub extern "C" fn close(ia: Raw, flags: DAT_CLOSE_FLAGS) -> DAT_RETURN {
    call("dat_ia_close", || match ia.find::<Probe>() {
        Some(probe) => probe.free(),
        None => open::close(&*ia.ia()?, flags),
    })
}

fn live(handle: Raw) -> Outcome<(Handle, Kind)> {
    let live = handle.slot().and_then(|slot| Some((slot, slot.kind()?)));
    let cause = "the handle is freed, or inherited through fork";
    live.ok_or_else(|| Refusal::handle(DAT_NO_SUBTYPE, cause))
}

pub extern "C" fn set_context(handle: Raw, context: Context) -> DAT_RETURN {
    call("dat_set_consumer_context", || {
        live(handle).map(|(slot, _)| slot.set_context(context))
    })
}

pub extern "C" fn get_context(handle: Raw, out: Output<Context>) -> DAT_RETURN {
    call("dat_get_consumer_context", || {
        let (slot, _) = live(handle)?;
        out.required(2).map(|out| out.put(slot.context()))
    })
}

pub extern "C" fn get_handle_type(handle: Raw, out: Output<DAT_HANDLE_TYPE>) -> DAT_RETURN {
    call("dat_get_handle_type", || {
        let (_, kind) = live(handle)?;
        out.required(2).map(|out| out.put(kind.handle_type()))
    })
}
