//! Every interleaving of the lock-free structures, and of each way to put a thread to sleep and
//! wake it. No sleep here has a timeout, so loom reports a lost wake-up as a deadlock.

mod bench;
mod lock_free;
mod waking;
