//! Waiting for the other end of a link.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};

use sys::error::{Error, ErrorKind, Result};

pub(super) fn gone(who: &str) -> Error {
    Error::new(ErrorKind::Unreachable, format!("{who} has gone"))
}

pub(super) fn too_late() -> Error {
    let cause = "the other end did not go on in time";
    Error::new(ErrorKind::Unreachable, cause)
}

/// What `descriptor` is ready for within `timeout`. A hang-up is reported unasked.
pub(super) fn poll(descriptor: BorrowedFd<'_>, wanted: PollFlags, timeout: Duration) -> PollFlags {
    let mut watched = [PollFd::from_borrowed_fd(descriptor, wanted)];
    // After an interruption nothing is ready, and every caller loops.
    let _ = rustix::event::poll(&mut watched, Timespec::try_from(timeout).ok().as_ref());
    watched[0].revents()
}

pub(super) fn await_input(descriptor: BorrowedFd<'_>, deadline: Instant) -> Result<()> {
    let Some(left) = deadline.checked_duration_since(Instant::now()) else {
        return Err(too_late());
    };
    poll(descriptor, PollFlags::IN, left);
    Ok(())
}
