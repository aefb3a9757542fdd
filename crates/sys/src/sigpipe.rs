//! Writing to a descriptor whose reader may be gone, in a process whose signals are not ours.

use std::mem;
use std::os::fd::AsFd;
use std::ptr;

use rustix::io::Errno;

/// The size of the kernel's signal set, which is smaller than the C library's.
const KERNEL_SET_BYTES: usize = 8;

/// `write(2)`, except that a closed pipe gives only `EPIPE`.
pub fn write(target: impl AsFd, bytes: &[u8]) -> rustix::io::Result<usize> {
    // SAFETY: zeroes are valid signal sets and a valid time, and every pointer is to a local.
    unsafe {
        let (mut sigpipe, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigemptyset(&mut sigpipe);
        libc::sigaddset(&mut sigpipe, libc::SIGPIPE);
        libc::pthread_sigmask(libc::SIG_BLOCK, &sigpipe, &mut before);
        let written = rustix::io::write(target, bytes);
        if written == Err(Errno::PIPE) {
            // Takes the pending signal. The C library's wrapper would be a cancellation point.
            let at_once: libc::timespec = mem::zeroed();
            libc::syscall(
                libc::SYS_rt_sigtimedwait,
                &raw const sigpipe,
                ptr::null_mut::<libc::siginfo_t>(),
                &raw const at_once,
                KERNEL_SET_BYTES,
            );
        }
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut());
        written
    }
}
