//! What the other crates need of Linux and of the processor. It knows nothing of RDMA.

pub mod biased;
pub mod cache;
pub mod cancellation;
pub mod error;
pub mod event_fd;
pub mod fork;
pub mod hand_over;
pub mod hint;
pub mod installation;
pub mod last_word;
pub mod mappings;
pub mod memory;
pub mod on_drop;
pub mod page_rights;
pub mod random;
pub mod remote_memory;
pub mod sigpipe;
pub mod slab;
pub mod sleep;
pub mod standard_streams;
pub mod sync;
pub mod thread;

/// Processes that share memory must be of one release, and name theirs when they meet.
pub const RELEASE: &str = env!("CARGO_PKG_VERSION");
