//! Keeps a forked child from harming its parent's memory, or from outliving it on the wire.

use std::os::fd::{FromRawFd, IntoRawFd, OwnedFd, RawFd};
use std::sync::Once;

use rdma_sys::{IBV_FORK_DISABLED, ibv_fork_init, ibv_is_fork_initialized};
use rustix::mm::{MapFlags, ProtFlags, mmap_anonymous};

use crate::fabric::fork::UnsharedFd;

/// Call it before any memory is registered.
pub fn prepare() {
    static PREPARED: Once = Once::new();
    // SAFETY: the calls take no pointers to data, and the library is never unmapped.
    PREPARED.call_once(|| unsafe {
        // Before Linux 5.12, the parent's next write after a fork moves a registered page.
        if ibv_is_fork_initialized() == IBV_FORK_DISABLED && ibv_fork_init() != 0 {
            log::debug!("too late for ibv_fork_init: set RDMAV_FORK_SAFE=1 if this program forks");
        }
        libc::pthread_atfork(None, None, Some(release_device_mappings));
    });
}

/// A mapped queue or doorbell holds the device file open as a descriptor does, and with it every
/// queue pair of a parent that has died. Blank pages take their place.
extern "C" fn release_device_mappings() {
    let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
    for (start, end) in String::from_utf8_lossy(&maps)
        .lines()
        .filter_map(device_range)
    {
        let (rights, flags) = (
            ProtFlags::READ | ProtFlags::WRITE,
            MapFlags::PRIVATE | MapFlags::FIXED,
        );
        // SAFETY: the pages are the parent's queues, which a child cannot use.
        let _ = unsafe { mmap_anonymous(start as *mut _, end - start, rights, flags) };
    }
}

fn device_range(line: &str) -> Option<(usize, usize)> {
    let mut fields = line.split_whitespace();
    let (start, end) = fields.next()?.split_once('-')?;
    fields
        .nth(4)
        .filter(|path| path.starts_with("/dev/infiniband/uverbs"))?;
    let address = |text| usize::from_str_radix(text, 16).ok();
    address(start).zip(address(end))
}

/// Has a forked child close a descriptor that a library owns. Drop it before that is closed.
pub struct ClosedInChild(Option<UnsharedFd>);

impl ClosedInChild {
    pub fn new(descriptor: RawFd) -> Self {
        // SAFETY: it is given back unclosed by the drop.
        Self(Some(unsafe { OwnedFd::from_raw_fd(descriptor) }.into()))
    }
}

impl Drop for ClosedInChild {
    fn drop(&mut self) {
        self.0.take().map(IntoRawFd::into_raw_fd);
    }
}

#[cfg(test)]
mod tests {
    use super::device_range;

    #[test]
    fn only_mappings_of_a_verbs_device_are_released() {
        let line = |path| format!("7f00-7f80 rw-s 00001000 00:05 312      {path}");
        let device = line("/dev/infiniband/uverbs0");
        assert_eq!(device_range(&device), Some((0x7f00, 0x7f80)));
        for other in ["", "[heap]", "/tmp/a /dev/infiniband/uverbs0"] {
            assert_eq!(device_range(&line(other)), None);
        }
    }
}
