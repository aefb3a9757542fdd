//! The client's copies between its own memory and the pools.
//!
//! Memory that the consumer has unmapped, or that may not be written, is an error and no crash.

use std::os::fd::{AsFd, AsRawFd};
use std::ptr;
use std::sync::atomic::AtomicU64;

use rustix::mm::{Advice, madvise};
use rustix::param::page_size;

use super::orders::Order;
use super::windows::Windows;
use crate::link::copies::{CopyKind, Failures};
use fabric::{Atomic, Mapping};
use sys::cache::{LINE, Stores};
use sys::fork::UnsharedFd;
use sys::last_word;

/// The file is mapped in parts as they are used, since address space may be limited.
const VIEW_BYTES: u64 = 8 << 20;
const VIEWS: usize = 16;

pub struct Copier {
    pub windows: Windows,
    file: UnsharedFd,
    file_bytes: u64,
    /// Each with its offset in the file.
    views: [Option<(u64, Mapping)>; VIEWS],
    stores: Stores,
    /// The connections of which a delivery has failed.
    broken: Failures,
}

impl Copier {
    pub fn new(file: UnsharedFd, file_bytes: u64) -> Self {
        Self {
            windows: Windows::default(),
            file,
            file_bytes,
            views: Default::default(),
            stores: Stores::default(),
            broken: Failures::default(),
        }
    }

    /// `is_valid` says whether the pools still hold what the daemon put there.
    pub fn copy(&mut self, order: Order, is_valid: impl Fn() -> bool) -> bool {
        if order.kind == CopyKind::Fetch {
            return self.carry_out(order, is_valid);
        }
        let has_landed = !self.broken.contains(order.connection) && self.carry_out(order, is_valid);
        if !has_landed {
            self.broken.insert(order.connection);
        }
        has_landed
    }

    fn carry_out(&mut self, order: Order, is_valid: impl Fn() -> bool) -> bool {
        let (file_offset, length) = (order.file_offset, order.length as usize);
        let Some(address) = self.windows.locate(order.name, order.length) else {
            return length == 0;
        };
        if file_offset.saturating_add(length as u64) > self.file_bytes || !is_valid() {
            return false;
        }
        match order.kind {
            CopyKind::Fetch | CopyKind::Read => {
                is_readable(address, length) && self.fetch(address, length, file_offset)
            }
            CopyKind::Atomic(atomic) => apply(atomic, address, length)
                .is_some_and(|old| self.fetch(&raw const old as u64, length, file_offset)),
            CopyKind::Deliver => self.deliver(address, length, file_offset),
            CopyKind::DeliverLast => {
                let count = last_word::length_of(address, length);
                let end = address + (length - count) as u64;
                // The kernel has just shown that it can write to a page in which the rest ended.
                let is_tried = count < length && !end.is_multiple_of(page_size() as u64);
                let may_end = self.deliver(address, length - count, file_offset)
                    && (is_tried || count == 0 || last_word::is_writable(end))
                    && is_valid();
                if may_end {
                    let bytes = &order.last_bytes[last_word::LONGEST - count..];
                    // SAFETY: the word lies in an open window, and in a page that is writable.
                    unsafe { last_word::copy_last(bytes.as_ptr(), end as *mut u8, count) };
                }
                may_end
            }
        }
    }

    /// By our own stores, which can go past the cache, and which `ulimit -f` does not concern.
    fn fetch(&mut self, mut address: u64, mut length: usize, mut file_offset: u64) -> bool {
        while length > 0 {
            let offset = (file_offset % VIEW_BYTES) as usize;
            let part = length.min(VIEW_BYTES as usize - offset);
            let Some(view) = self.view(file_offset - offset as u64) else {
                return false;
            };
            // SAFETY: the source is ours or in an open window, and the target in the view and the file.
            unsafe {
                let (from, to) = (address as *const u8, view.add(offset));
                match offset.is_multiple_of(LINE) {
                    true => self.stores.copy(from, to, part),
                    false => ptr::copy_nonoverlapping(from, to, part),
                }
            }
            (address, length, file_offset) = (
                address + part as u64,
                length - part,
                file_offset + part as u64,
            );
        }
        true
    }

    fn view(&mut self, file_offset: u64) -> Option<*mut u8> {
        let index = (file_offset / VIEW_BYTES) as usize % VIEWS;
        if let Some((_, view)) = self.views[index]
            .as_ref()
            .filter(|(at, _)| *at == file_offset)
        {
            return Some(view.start());
        }
        let map = || Mapping::sparse(self.file.as_fd(), file_offset, VIEW_BYTES as usize);
        let view = map().or_else(|_| {
            self.views = Default::default();
            map()
        });
        let view = view.inspect_err(|error| log::error!("cannot reach mpxyd's pool: {error}"));
        Some(
            self.views[index]
                .insert((file_offset, view.ok()?))
                .1
                .start(),
        )
    }

    /// By the kernel, which heeds the rights of the pages.
    fn deliver(&self, address: u64, length: usize, file_offset: u64) -> bool {
        let (file, mut done) = (self.file.as_raw_fd(), 0);
        while done < length as u64 {
            let (to, left, from) = (address + done, length as u64 - done, file_offset + done);
            // SAFETY: the range lies in an open window. A raw call is no cancellation point.
            match unsafe { libc::syscall(libc::SYS_pread64, file, to, left, from) } {
                moved @ 1.. => done += moved as u64,
                _ => return false,
            }
        }
        true
    }
}

/// Gives the old value of the word, which lies in an open window.
fn apply(atomic: Atomic, address: u64, length: usize) -> Option<u64> {
    let is_word = length == size_of::<u64>() && address.is_multiple_of(length as u64);
    if !is_word || !last_word::is_writable(address) {
        return None;
    }
    // SAFETY: the word is lent and aligned, and its page is writable.
    Some(atomic.apply(unsafe { AtomicU64::from_ptr(address as *mut u64) }))
}

fn is_readable(address: u64, length: usize) -> bool {
    let pages = address as usize & !(page_size() - 1)..address as usize + length;
    // Every kernel has this call, which reads a word, and is told to wake and move nobody.
    let is_page_readable = |page: usize| {
        let (call, unused) = (libc::FUTEX_CMP_REQUEUE | libc::FUTEX_PRIVATE_FLAG, 0u32);
        // SAFETY: the kernel checks the address, and no byte changes.
        let result =
            unsafe { libc::syscall(libc::SYS_futex, page, call, 0, 0usize, &raw const unused, 1) };
        result >= 0 || std::io::Error::last_os_error().raw_os_error() == Some(libc::EAGAIN)
    };
    // SAFETY: the advice changes no byte.
    let populated = unsafe { madvise(pages.start as _, pages.len(), Advice::LinuxPopulateRead) };
    populated.is_ok() || pages.step_by(page_size()).all(is_page_readable)
}
