//! The MCM provider of uDAPL (DAT 2.0). `docs/architecture.md` is the map.
//!
//! Only the C interface is stable.

#![deny(unsafe_code)]

mod collective;
mod dat;
#[allow(unsafe_code)]
mod ffi;
mod transport;
