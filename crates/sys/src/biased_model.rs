//! What the biased lock is built from, in loom's parts.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

pub use loom::sync::atomic::{AtomicPtr, AtomicU32, AtomicUsize, fence as light_fence};

pub fn this_thread() -> usize {
    loom::thread_local!(static PLACE: Box<u64> = Box::new(0));
    PLACE.with(|place| std::ptr::from_ref(&**place).addr())
}

pub fn heavy_fence() -> bool {
    light_fence(SeqCst);
    true
}

pub fn pause(_: &AtomicU32, _: u32) {
    loom::thread::yield_now();
}

pub fn wake(_: &AtomicU32) {}

/// loom's own cannot be unlocked without its guard.
#[derive(Default)]
pub struct Mutex<T>(AtomicU32, UnsafeCell<T>);
pub struct Guard<'a, T>(&'a Mutex<T>);

impl<T> Mutex<T> {
    pub fn is_locked(&self) -> bool {
        false
    }

    pub fn lock(&self) -> Guard<'_, T> {
        while self.0.compare_exchange(0, 1, Acquire, Relaxed).is_err() {
            loom::thread::yield_now();
        }
        Guard(self)
    }

    pub unsafe fn force_unlock(&self) {
        self.0.swap(0, Release);
    }

    pub unsafe fn force_unlock_fair(&self) {
        self.0.swap(0, Release);
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        self.0.0.swap(0, Release);
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the guard holds the lock.
        unsafe { &*self.0.1.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as above.
        unsafe { &mut *self.0.1.get() }
    }
}
