//! A lock that can be held across `fork`.

use std::cell::UnsafeCell;

pub struct Lock<T> {
    mutex: UnsafeCell<libc::pthread_mutex_t>,
    /// Only the holder of `mutex` touches it.
    value: UnsafeCell<T>,
}

// SAFETY: one thread at a time reaches the value.
unsafe impl<T: Send> Sync for Lock<T> {}

impl<T> Lock<T> {
    pub const fn new(value: T) -> Self {
        Self {
            mutex: UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER),
            value: UnsafeCell::new(value),
        }
    }

    pub fn with<R>(&self, body: impl FnOnce(&mut T) -> R) -> R {
        struct Held<'a, T>(&'a Lock<T>);
        impl<T> Drop for Held<'_, T> {
            fn drop(&mut self) {
                // SAFETY: this thread took it below.
                unsafe { self.0.release() };
            }
        }
        self.take();
        let _held = Held(self);
        // SAFETY: the mutex is held, and is not recursive.
        body(unsafe { &mut *self.value.get() })
    }

    pub fn take(&self) {
        // SAFETY: the mutex is initialised, and cannot move while it is borrowed.
        unsafe { libc::pthread_mutex_lock(self.mutex.get()) };
    }

    /// # Safety
    /// This thread has taken it.
    pub unsafe fn release(&self) {
        // SAFETY: the caller's promise.
        unsafe { libc::pthread_mutex_unlock(self.mutex.get()) };
    }

    /// # Safety
    /// The process has just been forked, so whoever held the lock is gone.
    pub unsafe fn reset(&self) {
        // SAFETY: there is no other thread.
        unsafe { self.mutex.get().write(libc::PTHREAD_MUTEX_INITIALIZER) };
    }
}
