//! The collective extension: it gives the engines of `crates/collective` ordinary endpoints.
//!
//! An IA's *member* is one listener and one thread, on a second IA that the consumer never sees.
//! A consumer that dequeues or waits on a group's EVD advances the operations itself. The thread
//! does so when nobody else does, and makes and ends all connections.
//!
//! A member has a [`membership`] in each of its [`groups`], and a membership has a [`link`] to each rank
//! that it exchanges frames with. The consumer holds a group by its [`handle`].
//!
//! The member's lock is taken before any lock of `dat`.

mod address;
mod groups;
mod handle;
mod link;
mod links;
mod member;
mod membership;
mod site;

pub use address::{ADDRESS_BYTES, Address};
pub use handle::{Group, MOST_RANKS};
pub use member::Member;
pub use membership::Ticket;
