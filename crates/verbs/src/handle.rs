//! Ownership of the libraries' objects, and the meaning of their failures.

use std::ffi::c_int;
use std::io;
use std::os::fd::{BorrowedFd, RawFd};
use std::ptr::NonNull;

use rustix::process::{Resource, getrlimit};

use sys::error::{Error, ErrorKind, Result};

type Destroy<T> = unsafe fn(*mut T) -> c_int;

/// An object of libibverbs or librdmacm. Its holder keeps alive whatever it was made from.
pub struct Handle<T> {
    object: NonNull<T>,
    destroy: Destroy<T>,
    creator: u32,
}

// SAFETY: both libraries are thread-safe, and their objects belong to no thread.
unsafe impl<T> Send for Handle<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for Handle<T> {}

impl<T> Handle<T> {
    /// Takes what `call` has just returned: an object that `destroy` frees, or null with `errno` set.
    pub fn new(call: &str, object: *mut T, destroy: Destroy<T>) -> Result<Self> {
        let object = NonNull::new(object).ok_or_else(|| failure(call, last_errno()))?;
        let creator = std::process::id();
        Ok(Self {
            object,
            destroy,
            creator,
        })
    }

    #[inline(always)]
    pub fn raw(&self) -> *mut T {
        self.object.as_ptr()
    }
}

impl<T> Drop for Handle<T> {
    fn drop(&mut self) {
        // A forked child must not destroy what its parent still uses.
        if self.creator != std::process::id() {
            return;
        }
        // SAFETY: the object is ours, and is not used again.
        let status = unsafe { (self.destroy)(self.raw()) };
        if let Err(error) = check(std::any::type_name::<T>(), status) {
            log::debug!("could not free {error}");
        }
    }
}

/// A zeroed attribute structure, as C callers of verbs start from.
macro_rules! blank {
    ($type:ty) => {
        // SAFETY: it holds only integers and raw pointers.
        unsafe { std::mem::zeroed::<$type>() }
    };
}
pub(super) use blank;

fn last_errno() -> i32 {
    io::Error::last_os_error().raw_os_error().unwrap_or(0)
}

/// Asked after a read of events has failed. A removed device's descriptors stay readable for ever.
pub fn device_is_gone() -> bool {
    !matches!(last_errno(), libc::EAGAIN | libc::EINTR)
}

/// The error number in a call's status: the libraries return it, negate it, or leave it in `errno`.
pub fn errno_of(status: c_int) -> i32 {
    if status == -1 {
        last_errno()
    } else {
        status.abs()
    }
}

pub fn check(call: &str, status: c_int) -> Result<()> {
    match status {
        0 => Ok(()),
        _ => Err(failure(call, errno_of(status))),
    }
}

/// For a question that may have no answer. A lack of descriptors or memory is not such a "no".
pub fn unless_exhausted<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind == ErrorKind::Exhausted => Err(error),
        _ => Ok(outcome.ok()),
    }
}

/// Regions and queues are pinned, so a lack of memory is nearly always the locked-memory limit.
fn failure(call: &str, errno: i32) -> Error {
    let error = Error::system(call, io::Error::from_raw_os_error(errno));
    let kind = match (errno, getrlimit(Resource::Memlock).current) {
        (libc::ENOMEM, Some(limit)) | (libc::EPERM, Some(limit @ 0)) => {
            let kibibytes = limit / 1024;
            let advice = "raise the locked-memory limit, `ulimit -l` (RLIMIT_MEMLOCK)";
            let cause = format!("{error}; {advice}, which is {kibibytes} KiB");
            return Error::new(ErrorKind::Exhausted, cause);
        }
        (libc::EINVAL | libc::EFAULT, _) => ErrorKind::Invalid,
        (libc::EHOSTUNREACH | libc::ENETUNREACH | libc::ETIMEDOUT, _) => ErrorKind::Unreachable,
        (libc::EOPNOTSUPP | libc::ENOSYS, _) => ErrorKind::Unsupported,
        _ => error.kind,
    };
    Error::new(kind, error.to_string())
}

/// # Safety
/// The descriptor must stay open for `'a`.
pub unsafe fn non_blocking<'a>(descriptor: RawFd) -> Result<BorrowedFd<'a>> {
    // SAFETY: the caller's promise.
    let descriptor = unsafe { BorrowedFd::borrow_raw(descriptor) };
    rustix::io::ioctl_fionbio(descriptor, true).map_err(|error| Error::system("ioctl", error))?;
    Ok(descriptor)
}
