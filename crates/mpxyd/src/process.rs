//! What makes mpxyd a well-behaved process.

pub mod detach;
pub mod life;
pub mod lock;
pub mod log;
