//! The DAT objects and their rules.
//!
//! Locks are taken in this order: a connection request or service point, an endpoint's control,
//! one of its posters, an EVD, then a CNO, a shared queue's pool or the async EVD. Whatever would
//! go against it is put off through [`deferred`].

mod adapter;
pub(crate) mod address;
pub(crate) mod attributes;
pub(crate) mod cno;
pub(crate) mod counters;
pub(crate) mod cr;
pub(crate) mod deferred;
pub(crate) mod ep;
pub(crate) mod evd;
pub(crate) mod event;
mod exposed;
#[cfg(test)]
mod failures;
pub(crate) mod handle;
pub(crate) mod ia;
pub(crate) mod lmr;
#[cfg(all(test, loom))]
mod loom_tests;
pub(crate) mod process;
pub(crate) mod pz;
pub(crate) mod refusal;
mod ring;
pub(crate) mod rmr;
mod slab;
pub(crate) mod sp;
pub(crate) mod srq;
mod sync;
mod usage;
pub(crate) mod waiting;
