//! What makes mpxyd a well-behaved process: its lock file and its log.

pub mod lock;
pub mod log;
