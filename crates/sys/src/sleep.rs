//! How a transport's thread sleeps.

use std::os::fd::BorrowedFd;
use std::time::Instant;

use rustix::event::{PollFd, PollFlags, Timespec, poll};

pub fn earliest(one: Option<Instant>, other: Option<Instant>) -> Option<Instant> {
    one.into_iter().chain(other).min()
}

/// Sleeps until there is input or the time has come, and says which descriptors have input.
pub fn sleep<const N: usize>(
    descriptors: [BorrowedFd<'_>; N],
    until: Option<Instant>,
) -> [bool; N] {
    let mut descriptors = descriptors.map(|it| PollFd::from_borrowed_fd(it, PollFlags::IN));
    let timeout = until.map(|until| until.saturating_duration_since(Instant::now()));
    let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
    // Any failure is a sleep that ended early.
    let _ = poll(&mut descriptors, timeout.as_ref());
    descriptors.map(|descriptor| !descriptor.revents().is_empty())
}
