//! From a call to one rank's steps.

mod moving;
mod patterns;
mod plan;
mod reducing;
mod select;

pub use plan::{Plan, Step};
pub use select::schedule;
