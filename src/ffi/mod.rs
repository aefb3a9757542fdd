//! The C interface: three exports and the function tables.
//!
//! Every entry point checks its pointers and handles, calls [`crate::dat`], and converts the result.

mod boundary;
mod collective;
mod collective_buffers;
mod connection;
mod endpoint;
mod event;
mod exports;
mod extension;
mod ia;
mod memory;
mod notification;
mod provider;
mod shim;
mod table;
mod transfer;
mod wait;

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
compile_error!("the provider needs 64-bit Linux");
