//! `mpxyd`, the proxy daemon.

pub mod config;
pub mod placement;
pub mod process;
