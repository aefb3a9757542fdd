//! What the hand-overs between threads are built from. `make test-loom` puts loom in its place.

#[cfg(loom)]
pub use model::*;
#[cfg(not(loom))]
pub use real::*;

#[cfg(not(loom))]
mod real {
    pub use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, fence};

    pub use parking_lot::Mutex;

    pub use sys::biased::{BiasedGuard, BiasedMutex};

    /// A word that threads sleep on.
    #[derive(Default)]
    pub struct Futex {
        pub word: AtomicU32,
    }

    impl Futex {
        pub fn address(&self) -> usize {
            self.word.as_ptr() as usize
        }

        pub fn wake_all(&self) {
            sys::sync::wake_all_on(&self.word);
        }
    }
}

#[cfg(loom)]
mod model {
    use std::sync::atomic::Ordering::Relaxed;

    pub use loom::sync::MutexGuard as BiasedGuard;
    pub use loom::sync::atomic::{AtomicBool, AtomicPtr, AtomicU32, AtomicU64, AtomicUsize, fence};

    pub type BiasedMutex<T> = Mutex<T>;

    /// What the real guard has of its own.
    pub trait Unlock: Sized {
        fn unlock(self) {}
    }

    impl<T> Unlock for BiasedGuard<'_, T> {}

    #[derive(Default)]
    pub struct Mutex<T>(loom::sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn new(value: T) -> Self {
            Self(loom::sync::Mutex::new(value))
        }

        pub fn lock(&self) -> BiasedGuard<'_, T> {
            self.0.lock().unwrap()
        }

        pub fn lock_by_bias(&self) -> Option<BiasedGuard<'_, T>> {
            self.0.try_lock().ok()
        }
    }

    #[derive(Default)]
    pub struct Futex {
        pub word: AtomicU32,
        kernel: Mutex<()>,
        sleepers: loom::sync::Condvar,
    }

    impl Futex {
        pub fn address(&self) -> usize {
            std::ptr::from_ref(self) as usize
        }

        pub fn wake_all(&self) {
            let _kernel = self.kernel.lock();
            self.sleepers.notify_all();
        }

        /// As `FUTEX_WAIT` with no timeout, so that a lost wake-up is a deadlock.
        pub fn wait(&self, expected: u32) {
            let kernel = self.kernel.lock();
            if self.word.load(Relaxed) == expected {
                drop(self.sleepers.wait(kernel));
            }
        }
    }
}
