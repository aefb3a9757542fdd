//! libdat2, the registry: it loads the provider of an IA name, and passes each call on to it.
//!
//! Every export is unsafe in the same way: its arguments must be what the DAT headers prescribe.
//! An *object* is a provider's handle, whose first word points to the provider's function table. A
//! consumer holds an IA by a small *number* instead.

#![allow(clippy::missing_safety_doc)]

mod adapters;
mod boundary;
mod catalogue;
mod extension;
mod forward;
mod handles;
mod library;
mod lock;
mod log;
mod providers;
mod registration;
mod status;
