//! Queue pairs in software.
//!
//! | module | owns | knows nothing of |
//! |---|---|---|
//! | `local` | regions and keys, completion queues, receive queues, half-arrived messages | any peer |
//! | `shm` | the carrier on one host: shared segments, links, rings, the directory | the engine |
//! | `ofi` | the carrier between hosts: the endpoints of libfabric, bounce buffers, credit | the engine |
//! | `engine` | those three, the send queues and their order, and the port's thread | how bytes move |
//! | `objects` | the types behind the traits of `fabric` | |

mod engine;
#[cfg(any(all(test, not(loom)), feature = "fuzzing"))]
mod frame_testing;
mod local;
#[cfg(all(test, loom))]
mod loom_tests;
mod objects;
mod ofi;
mod request;
mod shm;
#[cfg(any(all(test, not(loom)), feature = "fuzzing"))]
mod testing;
#[cfg(all(test, not(loom)))]
mod tests;

#[cfg(feature = "fuzzing")]
pub use frame_testing::fuzz_frames;
pub use local::batch::Batch;
pub use objects::completion_queue::CompletionQueue;
pub use objects::device::{copy_method, describe_network, open, open_network};
pub use objects::queue_pair::QueuePair;
pub use objects::shared_queue::SharedQueue;
pub use ofi::interface::{Interface, choose as choose_interface, list as interfaces};
pub use ofi::library::version as libfabric_version;
#[cfg(feature = "fuzzing")]
pub use testing::fuzz;
