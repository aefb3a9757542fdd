//! The ways to a fabric: directly, or through `mpxyd`.

pub mod back_end;
pub mod direct;
pub mod proxied;
mod read_warning;
mod seam;
pub mod select;
#[cfg(test)]
mod testing;

#[cfg(test)]
pub use direct::addressing::socket_address;
pub use seam::*;
