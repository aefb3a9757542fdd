//! The types and constants of the installed `dat2` headers.

#![allow(non_camel_case_types, non_upper_case_globals, clippy::all)]

include!(concat!(env!("OUT_DIR"), "/abi.rs"));
