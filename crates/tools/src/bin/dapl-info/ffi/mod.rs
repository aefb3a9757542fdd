//! The tool's calls into C. It is a consumer like any other: it reaches the provider through libdat2.

mod adapter;
mod endpoint;
mod libdat;

pub use adapter::{Adapter, Address, Listener};
pub use endpoint::{Endpoint, Remote};
pub use libdat::{Failure, describe_libdat2, load_provider};
