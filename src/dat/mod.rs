//! The DAT objects and their rules.
//!
//! Objects hold their [`ia`], which knows them only by handle. Events reach them from above, through
//! [`dispatch`].
//!
//! Locks are taken in this order: a connection request or service point, an endpoint's control,
//! one of its posters, an EVD, then a CNO, a shared queue's pool or the async EVD. Whatever would
//! go against it is put off through [`deferred`].

mod adapter;
pub mod address;
pub mod attributes;
pub mod cno;
pub mod counter_reports;
mod counters;
pub mod cr;
pub mod deferred;
pub mod disconnect;
pub mod dispatch;
pub mod ep;
pub mod evd;
pub mod event;
mod exposed;
pub mod handle;
pub mod ia;
pub mod lmr;
#[cfg(all(test, loom))]
mod loom_tests;
pub mod open;
mod outstanding;
pub mod pz;
pub mod refusal;
mod repeater;
pub mod rmr;
mod routes;
mod shared_buffers;
pub mod sp;
pub mod srq;
mod sync;
#[cfg(test)]
mod tests;
mod traffic;
mod traffic_log;
pub mod usage;
pub mod waiting;
