//! The seam between the provider and its fabrics, shaped as verbs is, and the settings and log that
//! all layers share.

mod description;
mod device;
pub mod logging;
mod memory;
pub mod readable;
mod registered;
pub mod settings;
mod work;

pub use description::*;
pub use device::*;
pub use memory::*;
pub use registered::RegisteredBuffer;
pub use sys::memory::{Buffer, Mapping};
pub use work::*;
