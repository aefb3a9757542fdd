//! The types of `shim.h`.

#![allow(non_camel_case_types)]

use dat_abi::*;

pub type va_list = ArgumentList;

include!(concat!(env!("OUT_DIR"), "/shim.rs"));
