//! The library's threads, which never take a signal meant for the program.

use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};

use crate::error::{Error, Result};

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    with_signals_blocked(|| Builder::new().name(name.to_owned()).spawn(work))
        .map_err(|error| Error::system("starting a thread", error))
}

/// A thread inherits its mask, so those that `work` starts never take a signal.
pub fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    let mut all = MaybeUninit::uninit();
    let mut before = MaybeUninit::uninit();
    // SAFETY: `sigfillset` fills `all`, and `pthread_sigmask` fills `before`.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let outcome = work();
    // SAFETY: `before` was filled above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    outcome
}

/// With short time slices, the calling thread takes a core from a busy one as soon as it wakes. It
/// gets no larger share. Kernels before 6.12 ignore the wish.
pub fn ask_for_short_slices(short: bool) {
    const SHORTEST_NANOSECONDS: u64 = 100_000;
    let size = size_of::<libc::sched_attr>();
    // SAFETY: the structure is all integers, and the kernel touches no more than `size` of it.
    unsafe {
        let mut attributes: libc::sched_attr = std::mem::zeroed();
        if libc::syscall(libc::SYS_sched_getattr, 0, &raw mut attributes, size, 0) == 0
            && attributes.sched_policy == libc::SCHED_OTHER as u32
        {
            attributes.sched_runtime = if short { SHORTEST_NANOSECONDS } else { 0 };
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const attributes, 0);
        }
    }
}

/// An event may drop a thread's owner, and a thread cannot wait for itself.
pub fn join_if_another(thread: Option<JoinHandle<()>>) {
    if let Some(thread) = thread.filter(|it| it.thread().id() != std::thread::current().id()) {
        let _ = thread.join();
    }
}

/// Those of the whole host, whatever this process is bound to.
pub fn processors() -> u16 {
    // SAFETY: it takes and gives only numbers.
    unsafe { libc::sysconf(libc::_SC_NPROCESSORS_ONLN) }.clamp(1, u16::MAX.into()) as u16
}
