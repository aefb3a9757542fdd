//! An event dispatcher: a queue of events of our own, in front of a completion queue.

mod attachment;
mod dequeue;
mod dispatcher;
mod object;
mod owner;
mod state;
mod subscription;
mod wait;
mod work_id;
mod work_queues;

pub(super) use attachment::Attachment;
pub use dequeue::{Begun, Unfinished};
pub use dispatcher::Evd;
pub(super) use owner::Owner;
pub use state::Progress;
pub use subscription::Subscription;
pub use wait::{Delivery, EvdWait};
pub(super) use work_id::WorkId;
