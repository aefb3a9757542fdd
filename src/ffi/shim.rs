//! The types of `shim.h`.

#![allow(non_camel_case_types)]

use dat_abi::*;

include!(concat!(env!("OUT_DIR"), "/shim.rs"));
