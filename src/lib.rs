//! The MCM provider of uDAPL (DAT 2.0). `docs/architecture.md` is the map.
//!
//! Only the C interface is stable. The modules are public for `mpxyd`, `dapl-info` and the tests.

#![deny(unsafe_code)]

#[cfg(test)]
mod captures;
pub mod cm;
pub mod daemon;
pub mod dat;
pub mod error;
#[allow(unsafe_code)]
pub mod fabric;
#[allow(unsafe_code)]
mod ffi;
pub mod layout;
#[allow(unsafe_code)]
pub mod link;
pub mod logging;
pub mod proxy;
pub mod settings;
pub mod transport;

/// Processes that share memory must be of one release, and name theirs when they meet.
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");
