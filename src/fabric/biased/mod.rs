//! A mutex that costs its busiest thread no atomic instruction.
//!
//! A locked instruction waits for all earlier stores, and on the data path those are on their way
//! to another core. Most queues are used by one thread, so a thread that keeps taking the lock
//! becomes its *favourite*, and from then on only raises a flag. Any other thread takes an ordinary
//! mutex, withdraws the favour, and pays for both sides' ordering with `membarrier`.

mod door;
#[cfg(not(loom))]
mod lock;

pub use door::enable;
#[cfg(loom)]
use parking_lot::RawMutex as RawBiased;
use parking_lot::lock_api;

#[cfg(not(loom))]
use self::lock::RawBiased;

pub type BiasedMutex<T> = lock_api::Mutex<RawBiased, T>;
pub type BiasedGuard<'a, T> = lock_api::MutexGuard<'a, RawBiased, T>;
