//! Keeps a forked child from harming its parent's memory, or from outliving it on the wire.

use std::cell::UnsafeCell;
use std::ffi::CString;
use std::ops::Range;
use std::sync::Once;

use rustix::fs::{CWD, readlinkat_raw};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

use super::libraries::{IBV_FORK_DISABLED, ibv_fork_init, ibv_fork_status, symbol};
use sys::cancellation;
use sys::mappings::areas;

/// What is mapped of these are the queues and doorbells of verbs devices.
const DEVICE_FILES: &str = "/dev/infiniband/uverbs";

/// A mapped queue or doorbell holds the device file open as a descriptor does, and with it every
/// queue pair of a parent that has died. So a child puts blank pages in their place. The parent
/// lists them, since the child of a threaded process may do little more than system calls.
struct DeviceMappings {
    /// Held for writing across a fork, and for reading while a driver may map something.
    lock: UnsafeCell<libc::pthread_rwlock_t>,
    /// Each with its link in `/proc/self/map_files`.
    listed: UnsafeCell<Vec<(Range<usize>, CString)>>,
}

// SAFETY: `listed` is touched only by the thread that forks, under `lock`.
unsafe impl Sync for DeviceMappings {}

static MAPPINGS: DeviceMappings = DeviceMappings {
    lock: UnsafeCell::new(libc::PTHREAD_RWLOCK_INITIALIZER),
    listed: UnsafeCell::new(Vec::new()),
};

/// Call it before any memory is registered.
pub fn prepare() {
    static PREPARED: Once = Once::new();
    // SAFETY: the calls take no pointers to data, and the library is never unmapped.
    PREPARED.call_once(|| unsafe {
        let status = symbol::<unsafe extern "C" fn() -> ibv_fork_status>("ibv_is_fork_initialized");
        // Before Linux 5.12, the parent's next write after a fork moves a registered page.
        if status.map_or(true, |status| status() == IBV_FORK_DISABLED) && ibv_fork_init() != 0 {
            log::debug!("too late for ibv_fork_init: set RDMAV_FORK_SAFE=1 if this program forks");
        }
        libc::pthread_atfork(Some(list_mappings), Some(unlock), Some(release_mappings));
    });
}

/// Makes a call in which a driver may map the device, with no fork in the meantime.
pub fn held_off<T>(call: impl FnOnce() -> T) -> T {
    // SAFETY: the lock is static and initialised.
    unsafe { libc::pthread_rwlock_rdlock(MAPPINGS.lock.get()) };
    let outcome = call();
    unlock();
    outcome
}

extern "C" fn list_mappings() {
    // SAFETY: the lock is static and initialised.
    unsafe { libc::pthread_rwlock_wrlock(MAPPINGS.lock.get()) };
    let all = cancellation::held_off(areas).into_iter();
    let of_devices = all.filter(|area| area.file.starts_with(DEVICE_FILES));
    let listed = of_devices.filter_map(|area| {
        let Range { start, end } = area.range;
        let link = CString::new(format!("/proc/self/map_files/{start:x}-{end:x}"));
        Some((area.range, link.ok()?))
    });
    // SAFETY: the lock is held for writing.
    unsafe { *MAPPINGS.listed.get() = listed.collect() };
}

extern "C" fn unlock() {
    // SAFETY: every caller holds the lock.
    unsafe { libc::pthread_rwlock_unlock(MAPPINGS.lock.get()) };
}

extern "C" fn release_mappings() {
    // SAFETY: this is the only thread. The lock names its holder by an id that the fork has changed.
    let listed = unsafe {
        *MAPPINGS.lock.get() = libc::PTHREAD_RWLOCK_INITIALIZER;
        &*MAPPINGS.listed.get()
    };
    let rights = ProtFlags::READ | ProtFlags::WRITE;
    let flags = MapFlags::PRIVATE | MapFlags::FIXED;
    for (range, link) in listed {
        // Another thread may have given the addresses to a new use since they were listed.
        let mut target = [0; DEVICE_FILES.len()];
        if readlinkat_raw(CWD, &**link, &mut target).is_ok() && target == DEVICE_FILES.as_bytes() {
            // SAFETY: the pages are the parent's queues, which a child cannot use.
            let _ = unsafe { mmap_anonymous(range.start as *mut _, range.len(), rights, flags) };
        }
    }
}
