//! A mutex that costs its busiest thread no atomic instruction.
//!
//! A locked instruction waits for all earlier stores, and on the data path those are on their way
//! to another core. Most queues are used by one thread, so a thread that keeps taking the lock
//! becomes its *favourite*, and from then on only raises a flag. Any other thread takes an ordinary
//! mutex, withdraws the favour, and pays for both sides' ordering with `membarrier`.

mod door;
#[cfg(not(loom))]
mod lock;

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

pub use door::enable;
#[cfg(loom)]
use parking_lot::RawMutex as RawBiased;
use parking_lot::lock_api;

#[cfg(not(loom))]
use self::lock::RawBiased;
use crate::require;

pub type BiasedMutex<T> = lock_api::Mutex<RawBiased, T>;
pub type BiasedGuard<'a, T> = lock_api::MutexGuard<'a, RawBiased, T>;

/// The favourite's guard for a short stay. It takes no call to get, and one store to drop.
pub struct Favoured<'a, T>(ManuallyDrop<BiasedGuard<'a, T>>);

/// `None` for any other thread.
#[inline(always)]
pub fn enter<T>(mutex: &BiasedMutex<T>) -> Option<Favoured<'_, T>> {
    require!(let Some(guard) = mutex.try_lock());
    Some(Favoured(ManuallyDrop::new(guard)))
}

impl<'a, T> From<Favoured<'a, T>> for BiasedGuard<'a, T> {
    #[inline(always)]
    fn from(favoured: Favoured<'a, T>) -> Self {
        // SAFETY: the emptied wrapper is not dropped.
        unsafe { ManuallyDrop::take(&mut ManuallyDrop::new(favoured).0) }
    }
}

impl<T> Drop for Favoured<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: it came from `try_lock`, and is not used again.
        unsafe {
            #[cfg(not(loom))]
            BiasedGuard::mutex(&self.0).raw().slip_out();
            #[cfg(loom)]
            ManuallyDrop::drop(&mut self.0);
        }
    }
}

impl<T> Deref for Favoured<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for Favoured<'_, T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
