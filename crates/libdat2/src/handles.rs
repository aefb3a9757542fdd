//! From a consumer's handle to the provider's object. Nothing here takes a lock.

use std::ffi::c_void;
use std::ptr::{null_mut, without_provenance_mut};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};

use dat_abi::*;

use crate::status::{NOT_AN_IA, bad_argument};

/// Nothing is mapped in the first page, so a handle below this is an IA's number.
pub const NUMBERS: usize = 4096;

/// The provider's IA for each number. 0 is the null handle, and stays empty.
static ADAPTERS: [AtomicPtr<c_void>; NUMBERS] = [const { AtomicPtr::new(null_mut()) }; NUMBERS];

/// Gives an IA the lowest free number.
pub fn add(ia: DAT_IA_HANDLE) -> Option<DAT_IA_HANDLE> {
    let take = |slot: &AtomicPtr<_>| {
        slot.compare_exchange(null_mut(), ia, AcqRel, Acquire)
            .is_ok()
    };
    let index = ADAPTERS[1..].iter().position(take)?;
    Some(without_provenance_mut(index + 1))
}

pub fn remove(number: DAT_IA_HANDLE) {
    ADAPTERS[number.addr()].store(null_mut(), Release);
}

#[cold]
fn search(ia: DAT_IA_HANDLE) -> Option<DAT_IA_HANDLE> {
    let index = ADAPTERS.iter().position(|it| it.load(Acquire) == ia);
    index.map(without_provenance_mut)
}

/// The number of an open IA, given that or the provider's own handle.
pub fn number(handle: DAT_IA_HANDLE) -> Option<DAT_IA_HANDLE> {
    match handle.addr() {
        ..NUMBERS => any(handle).map(|_| handle),
        _ => search(handle),
    }
}

/// A handle that cannot be an IA's.
#[inline]
pub fn object(handle: DAT_HANDLE) -> Option<DAT_HANDLE> {
    (handle.addr() >= NUMBERS).then_some(handle)
}

/// A handle of any kind.
#[inline]
pub fn any(handle: DAT_HANDLE) -> Option<DAT_HANDLE> {
    match ADAPTERS.get(handle.addr()) {
        Some(slot) => Some(slot.load(Acquire)).filter(|it| !it.is_null()),
        None => Some(handle),
    }
}

/// An open IA. The provider's own handle will do, since asynchronous events carry that.
#[inline]
pub fn adapter(handle: DAT_IA_HANDLE) -> Option<DAT_HANDLE> {
    any(number(handle)?)
}

/// # Safety
/// `object` is a provider's handle. The table may end before its last slot.
#[inline]
pub unsafe fn table(object: DAT_HANDLE) -> *const DAT_PROVIDER {
    // SAFETY: the caller's promise.
    unsafe { *object.cast() }
}

/// For providers: turns an IA's number into their handle, and their handle into its number.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dats_get_ia_handle(
    handle: DAT_IA_HANDLE,
    other: *mut DAT_IA_HANDLE,
) -> DAT_RETURN {
    let Some(found) = object(handle).map_or_else(|| any(handle), search) else {
        return NOT_AN_IA;
    };
    if other.is_null() {
        return bad_argument(2);
    }
    // SAFETY: the caller gave room for a handle.
    unsafe { other.write_unaligned(found) };
    DAT_SUCCESS
}
