//! The C interface: three exports and a function table.
//!
//! Every entry point checks its pointers and handles, calls [`crate::dat`], and converts the result.

mod boundary;
mod connection;
mod endpoint;
mod event;
mod exports;
mod express;
mod extension;
mod ia;
mod memory;
mod notification;
mod provider;
mod shim;
mod table;
mod transfer;
mod wait;

use std::ffi::c_void;

/// A `va_list` as it arrives in a call. Every 64-bit Linux ABI passes it in one pointer.
#[allow(non_camel_case_types)]
pub type va_list = *mut c_void;

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("the provider needs 64-bit Linux");
