//! InfiniBand and RoCE, through libibverbs and librdmacm.
//!
//! A post or a poll calls the adapter's driver directly, with no lock, copy or allocation of ours.

mod adapter;
mod alias;
pub mod choice;
mod completion_queue;
mod context;
mod copies;
mod device;
mod directory;
mod domain;
mod fork;
mod handle;
mod inline;
mod interfaces;
mod inventory;
mod last_receive;
mod libraries;
mod limits;
mod machine;
mod management;
mod mlx5;
mod ownership;
mod partition;
mod parts;
mod protection_domain;
mod queue_pair;
mod region;
mod shared_queue;
mod stand_in;
mod state;
#[cfg(test)]
mod testing;
mod work;

pub use completion_queue::CompletionQueue;
pub use device::{Device, open};
pub use inventory::Inventory;
pub use machine::Machine;
pub use queue_pair::QueuePair;
pub use shared_queue::SharedQueue;
