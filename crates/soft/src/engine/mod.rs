//! The engine works through a port's queues one request at a time, under one lock, as an adapter does.

mod closing;
pub mod delivery_thread;
pub mod lock;
pub mod network;
pub mod posting;
pub mod sender;
mod service;
pub mod state;
