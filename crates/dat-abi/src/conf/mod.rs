//! dat.conf: where it is, how it is read, and which names need no line in it.

pub mod names;
pub mod places;
pub mod syntax;
