//! `dat_extension_op`, once `variadic.c` has made a list of its arguments.

use std::ffi::c_char;
use std::sync::atomic::Ordering::Relaxed;

use dat_abi::*;

use crate::adapters::{HAS_EXTENSION, usual_key};
use crate::boundary::uncancelled;
use crate::status::{NOT_AN_IA, NOT_IMPLEMENTED, bad_argument, error, outcome};
use crate::{handles, providers};

unsafe fn perform(
    table: *const DAT_PROVIDER,
    handle: DAT_HANDLE,
    operation: DAT_EXTENDED_OP,
    arguments: ArgumentList,
) -> DAT_RETURN {
    // SAFETY: the table has the slot, and the arguments are the consumer's.
    unsafe {
        let function = (*table).handle_extendedop_func;
        function.map_or(NOT_IMPLEMENTED, |it| it(handle, operation, arguments))
    }
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn registry_extension(
    handle: DAT_HANDLE,
    operation: DAT_EXTENDED_OP,
    arguments: ArgumentList,
) -> DAT_RETURN {
    // SAFETY: the handle is a provider's.
    unsafe {
        if operation as u32 & DAT_CLOSE_EXTENSION_BASE != 0 {
            return close_query(handle, operation, arguments);
        }
        match handles::any(handle) {
            None => error(DAT_INVALID_HANDLE, DAT_INVALID_HANDLE1),
            Some(_) if !HAS_EXTENSION.load(Relaxed) => NOT_IMPLEMENTED,
            Some(object) => perform(handles::table(object), object, operation, arguments),
        }
    }
}

/// The IA that this makes gets no number.
#[unsafe(no_mangle)]
unsafe extern "C" fn registry_open_query(
    name: *const c_char,
    operation: DAT_EXTENDED_OP,
    arguments: ArgumentList,
    opened: *mut DAT_IA_HANDLE,
) -> DAT_RETURN {
    // SAFETY: the pointers are the caller's, and the provider has written its IA on success.
    let open = || unsafe {
        let key = usual_key(name)?;
        if opened.is_null() {
            return Err(bad_argument(2));
        }
        let make = |table| {
            outcome(perform(table, name.cast_mut().cast(), operation, arguments))?;
            Ok(opened.read_unaligned())
        };
        providers::open(&key, make).map(drop)
    };
    uncancelled(open)
}

#[cold]
#[inline(never)]
unsafe extern "C" fn close_query(
    ia: DAT_IA_HANDLE,
    operation: DAT_EXTENDED_OP,
    arguments: ArgumentList,
) -> DAT_RETURN {
    // Its number would be left pointing to nothing.
    if handles::number(ia).is_some() {
        return NOT_AN_IA;
    }
    // SAFETY: this runs only for an IA that is open.
    let end = || outcome(unsafe { perform(handles::table(ia), ia, operation, arguments) });
    uncancelled(|| providers::close(ia, end))
}
