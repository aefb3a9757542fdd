//! The types of `shim.h`.

#![allow(non_camel_case_types)]

use dat_abi::*;

/// A `va_list` as it arrives in a call. Every 64-bit Linux ABI passes it in one pointer.
pub type va_list = *mut std::ffi::c_void;

include!(concat!(env!("OUT_DIR"), "/shim.rs"));
