//! The objects behind the traits of `fabric`. Each is a number in the engine, which it frees when it
//! is dropped.

pub mod completion_queue;
pub mod device;
mod domain;
mod limits;
pub mod queue_pair;
mod region;
pub mod shared_queue;
