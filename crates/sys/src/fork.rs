//! Descriptors that a forked child closes at once.
//!
//! A hang-up is how a peer learns of our death, so a child that lives on must not hold our sockets.

use std::cell::UnsafeCell;
use std::collections::BTreeSet;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::Once;

struct Registry {
    /// A pthread mutex, since it is locked before a fork and unlocked in both processes after it.
    lock: UnsafeCell<libc::pthread_mutex_t>,
    contents: UnsafeCell<Contents>,
}

struct Contents {
    descriptors: BTreeSet<RawFd>,
    /// A fork has closed them all.
    is_stale: bool,
    forks: u64,
}

// SAFETY: `contents` is touched only under `lock`.
unsafe impl Sync for Registry {}

static REGISTRY: Registry = Registry {
    lock: UnsafeCell::new(libc::PTHREAD_MUTEX_INITIALIZER),
    contents: UnsafeCell::new(Contents {
        descriptors: BTreeSet::new(),
        is_stale: false,
        forks: 0,
    }),
};

extern "C" fn lock() {
    // SAFETY: the mutex is static and initialised.
    unsafe { libc::pthread_mutex_lock(REGISTRY.lock.get()) };
}

extern "C" fn unlock() {
    // SAFETY: every caller holds the mutex.
    unsafe { libc::pthread_mutex_unlock(REGISTRY.lock.get()) };
}

extern "C" fn close_inherited() {
    // SAFETY: `lock` ran before the fork.
    let contents = unsafe { &mut *REGISTRY.contents.get() };
    contents.forks += 1;
    // The set is emptied later, since the child of a threaded process must not use the allocator.
    if !std::mem::replace(&mut contents.is_stale, true) {
        for &descriptor in &contents.descriptors {
            // SAFETY: its owner sees the new fork count, and does not close it again.
            unsafe { rustix::io::close(descriptor) };
        }
    }
    unlock();
}

fn with_registry<T>(work: impl FnOnce(&mut Contents) -> T) -> T {
    struct Unlock;
    impl Drop for Unlock {
        fn drop(&mut self) {
            unlock();
        }
    }
    static HANDLERS: Once = Once::new();
    HANDLERS.call_once(|| {
        // SAFETY: the library is never unmapped, so the handlers stay callable.
        unsafe { libc::pthread_atfork(Some(lock), Some(unlock), Some(close_inherited)) };
    });
    lock();
    let _unlock = Unlock;
    // SAFETY: the mutex is held.
    let contents = unsafe { &mut *REGISTRY.contents.get() };
    if std::mem::take(&mut contents.is_stale) {
        contents.descriptors.clear();
    }
    work(contents)
}

/// An owned descriptor that does not survive into a forked child.
#[derive(Debug)]
pub struct UnsharedFd {
    descriptor: RawFd,
    forks: u64,
    /// False if another is to close it in this process.
    is_owned: bool,
}

impl UnsharedFd {
    /// No fork can come between `open` and the registration. `open` must not block.
    pub fn open<E>(open: impl FnOnce() -> Result<OwnedFd, E>) -> Result<Self, E> {
        super::standard_streams::reserve();
        with_registry(|contents| {
            let descriptor = open()?.into_raw_fd();
            contents.descriptors.insert(descriptor);
            Ok(Self {
                descriptor,
                forks: contents.forks,
                is_owned: true,
            })
        })
    }
}

impl From<OwnedFd> for UnsharedFd {
    fn from(descriptor: OwnedFd) -> Self {
        let Ok(unshared) = Self::open(|| Ok::<_, std::convert::Infallible>(descriptor));
        unshared
    }
}

impl AsFd for UnsharedFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: it is open until the drop, and a child uses no object of its parent.
        unsafe { BorrowedFd::borrow_raw(self.descriptor) }
    }
}

impl AsRawFd for UnsharedFd {
    fn as_raw_fd(&self) -> RawFd {
        self.descriptor
    }
}

impl IntoRawFd for UnsharedFd {
    fn into_raw_fd(mut self) -> RawFd {
        self.is_owned = false;
        self.descriptor
    }
}

impl Drop for UnsharedFd {
    fn drop(&mut self) {
        with_registry(|contents| {
            if contents.forks == self.forks {
                contents.descriptors.remove(&self.descriptor);
                if self.is_owned {
                    // SAFETY: we own it, and no fork has closed it.
                    unsafe { rustix::io::close(self.descriptor) };
                }
            }
        });
    }
}

/// Has a forked child close a descriptor that a library owns.
pub struct ClosedInChild(UnsharedFd);

impl ClosedInChild {
    /// # Safety
    /// The descriptor must stay open until the result is dropped.
    pub unsafe fn new(descriptor: RawFd) -> Self {
        // SAFETY: the caller's promise, and the drop does not close it.
        let mut listed = UnsharedFd::from(unsafe { OwnedFd::from_raw_fd(descriptor) });
        listed.is_owned = false;
        Self(listed)
    }
}

impl AsFd for ClosedInChild {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
