//! The DAT objects and their rules.
//!
//! Locks are taken in this order: a connection request or service point, an endpoint's control,
//! one of its posters, an EVD, then a CNO, a shared queue's pool or the async EVD. Whatever would
//! go against it is put off through [`deferred`].

pub mod abi;
mod adapter;
pub mod address;
pub mod attributes;
pub mod cno;
pub mod counters;
pub mod cr;
pub mod deferred;
pub mod ep;
pub mod evd;
pub mod event;
mod exposed;
#[cfg(test)]
mod failures;
pub mod handle;
pub mod ia;
pub mod lmr;
#[cfg(all(test, loom))]
mod loom_tests;
pub mod process;
pub mod pz;
pub mod refusal;
mod ring;
pub mod rmr;
mod slab;
pub mod sp;
pub mod srq;
mod sync;
mod usage;
pub mod waiting;
