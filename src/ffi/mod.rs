//! The C interface: three exports and a function table.
//!
//! Every entry point checks its pointers and handles, calls [`crate::dat`], and converts the result.

mod boundary;
mod connection;
mod endpoint;
mod event;
mod extension;
mod ia;
mod memory;
mod notification;
mod provider;
mod table;
mod transfer;
mod wait;

use std::ffi::{CStr, c_char, c_void};

use self::boundary::{Input, call};
use self::provider::Provider;
use crate::dat::abi::*;

/// A `va_list` as it arrives in a call. Every 64-bit Linux ABI passes it in one pointer.
#[allow(non_camel_case_types)]
pub type va_list = *mut c_void;

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("the provider needs 64-bit Linux");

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
        crate::logging::init();
        // SAFETY: the caller's promise.
        let (info, instance_data) = unsafe {
            let instance_data = (!instance_data.is_null()).then(|| CStr::from_ptr(instance_data));
            (Input::new(info), instance_data.unwrap_or_default())
        };
        Provider::register(&info.required(1)?, instance_data)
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
    unsafe { extension::perform(handle, operation, arguments) }
}
