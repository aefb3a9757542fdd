//! Queue pairs in software.
//!
//! | module | owns | knows nothing of |
//! |---|---|---|
//! | `local` | regions and keys, completion queues, receive queues, half-arrived messages | any peer |
//! | `shm` | the carrier on one host: shared segments, links, rings, the directory | the engine |
//! | `engine` | those two, the send queues and their order, and the port's thread | how bytes move |
//! | `objects` | the types behind the traits of `fabric` | |

mod engine;
mod local;
#[cfg(all(test, loom))]
mod loom_tests;
mod objects;
mod request;
mod shm;
#[cfg(any(all(test, not(loom)), feature = "fuzzing"))]
mod testing;
#[cfg(all(test, not(loom)))]
mod tests;

pub use objects::completion_queue::CompletionQueue;
pub use objects::device::{copy_method, open};
pub use objects::queue_pair::QueuePair;
pub use objects::shared_queue::SharedQueue;
#[cfg(feature = "fuzzing")]
pub use testing::fuzz;
