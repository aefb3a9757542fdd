//! DAT's C types and constants, and the file dat.conf.
//!
//! These are the definitions: `build.rs` has cbindgen write the C headers from them. It adds the
//! tags that C's types have, such as `struct dat_event` for `DAT_EVENT`.

#![allow(non_camel_case_types)]

#[macro_use]
mod c_enum;

mod adapter;
mod basic;
pub mod calls;
mod collective;
pub mod conf;
mod connection;
mod counters;
mod endpoint;
mod event;
mod extension;
mod memory;
mod provider;
mod status;

pub use adapter::*;
pub use basic::*;
pub use collective::*;
pub use connection::*;
pub use counters::*;
pub use endpoint::*;
pub use event::*;
pub use extension::*;
pub use memory::*;
pub use provider::*;
pub use status::*;
