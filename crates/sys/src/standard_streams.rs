//! Keeps our descriptors, and those of the libraries that we use, off the numbers 0 to 2.
//!
//! A program may have closed its standard streams, and any library in it may print all the same.

use std::os::fd::{AsRawFd, IntoRawFd};

use rustix::fs::{Mode, OFlags, open};

/// Call before anything that opens a descriptor. It fills each closed standard stream with a
/// placeholder, on which reads and writes fail as they did before, and which no `exec` passes on.
pub fn reserve() {
    // SAFETY: the call only looks the number up.
    let is_closed = |number| unsafe { libc::fcntl(number, libc::F_GETFD) } < 0;
    if !(0..=libc::STDERR_FILENO).any(is_closed) {
        return;
    }
    while let Ok(placeholder) = open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
        && placeholder.as_raw_fd() <= libc::STDERR_FILENO
    {
        let _kept = placeholder.into_raw_fd();
    }
}
