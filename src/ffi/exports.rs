//! The three symbols of the library. cbindgen makes the header from this file alone.

use std::ffi::{CStr, c_char};

use super::boundary::{Input, call};
use super::provider::Provider;
use super::shim::va_list;
use super::{extension, table};
use crate::transport::back_end::{Soft, Verbs};
use dat_abi::*;

/// Registers the function table of one dat.conf line. libdat2 calls it before the first open.
///
/// # Safety
/// `info` points to the line's key, and `instance_data` is null or a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dat_provider_init(
    info: *const DAT_PROVIDER_INFO,
    instance_data: *const c_char,
) {
    call("dat_provider_init", || {
        fabric::logging::init();
        // SAFETY: the caller's promise.
        let (info, instance_data) = unsafe {
            let instance_data = (!instance_data.is_null()).then(|| CStr::from_ptr(instance_data));
            (Input::new(info), instance_data.unwrap_or_default())
        };
        Provider::register(
            &info.required(1)?,
            instance_data,
            [table::new::<Soft>, table::new::<Verbs>],
        )
    });
}

/// Withdraws the table again, after the last close.
///
/// # Safety
/// `info` points to the line's key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dat_provider_fini(info: *const DAT_PROVIDER_INFO) {
    // SAFETY: the caller's promise.
    let info = unsafe { Input::new(info) };
    call("dat_provider_fini", || {
        Provider::withdraw(&info.required(1)?)
    });
}

/// Carries out an operation of `dat_ib_extensions.h`. Consumers call `dat_extension_op`.
///
/// # Safety
/// `handle` and `arguments` are what that header prescribes for `operation`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dapl_extensions(
    handle: DAT_HANDLE,
    operation: DAT_EXTENDED_OP,
    arguments: va_list,
) -> DAT_RETURN {
    // SAFETY: the caller's promise.
    unsafe { extension::perform::<Soft>(handle, operation, arguments) }
}
