//! What a port has of its own: regions and keys, completion queues, receive queues, and messages
//! that have arrived in part. It knows nothing of any peer, nor of how bytes move.

pub mod batch;
pub mod claims;
pub mod completions;
pub mod delivery;
pub mod grant;
pub mod key_cipher;
pub mod news;
pub mod published;
pub mod queues;
pub mod receives;
pub mod regions;
pub mod segments;
mod shared_queue;
pub mod state;
pub mod work_queue;
