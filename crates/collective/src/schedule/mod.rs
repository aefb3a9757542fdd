//! From a call to one rank's steps.

mod listed;
mod moving;
mod patterns;
mod plan;
mod plans;
mod reducing;
mod select;

pub use plan::{Plan, SIZE_BYTES, Span, Step};
pub use plans::Plans;
