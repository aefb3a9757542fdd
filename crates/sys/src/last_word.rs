//! The end of a write, which lands last, whole and once: consumers spin on it and clear it at once.
//!
//! No copy by the kernel may be given that end. Depending on the processor, both `process_vm_writev`
//! and a write to `/proc/PID/mem` store some bytes twice, and the second store can bring back a flag
//! that the target has cleared. So the target's own process stores it, with [`copy_last`].

use std::sync::atomic::Ordering::Release;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use super::cache::copy_short;

pub const LONGEST: usize = 8;

/// How many of a write's bytes lie in its last aligned word.
#[inline]
pub fn length_of(address: u64, length: usize) -> usize {
    let last = address.wrapping_add(length as u64).wrapping_sub(1);
    length.min(last as usize % LONGEST + 1)
}

/// Lets a thread of the library store into a consumer's memory, which may have been unmapped.
pub fn is_writable(address: u64) -> bool {
    // Every kernel has this call, which fails where a store would fault. It atomically sets no bit of
    // a word. A waiter on that word could be woken in vain, which every futex has to bear.
    let operation = libc::FUTEX_OP(libc::FUTEX_OP_OR, 0, libc::FUTEX_OP_CMP_EQ, 0x7ff);
    let (call, unused) = (libc::FUTEX_WAKE_OP | libc::FUTEX_PRIVATE_FLAG, 0u32);
    let (first, word) = (&raw const unused, address as usize & !3);
    // SAFETY: the kernel checks the address, and no byte changes.
    unsafe { libc::syscall(libc::SYS_futex, first, call, 0, 0usize, word, operation) >= 0 }
}

/// The same for a range.
pub fn is_all_writable(address: u64, length: usize) -> bool {
    let (page, end) = (rustix::param::page_size(), address + length as u64);
    let later_pages = (address + 1).next_multiple_of(page as u64)..end;
    let offset = address as usize % page;
    let start = (address as usize - offset) as *mut _;
    let advice = rustix::mm::Advice::LinuxPopulateWrite;
    // One call for all pages, since Linux 5.14. Where it fails, for whatever reason, each page decides.
    // SAFETY: it faults pages in as a store would, and no byte changes.
    let populate = || unsafe { rustix::mm::madvise(start, offset + length, advice) }.is_ok();
    length == 0
        || !later_pages.is_empty() && populate()
        || is_writable(address) && later_pages.step_by(page).all(is_writable)
}

/// Lets a thread of the library read a consumer's memory, which may have been unmapped.
pub fn is_all_mapped(address: u64, length: usize) -> bool {
    let offset = address as usize % rustix::param::page_size();
    let start = (address as usize - offset) as *mut _;
    // SAFETY: with this flag the kernel only looks the range up.
    unsafe { rustix::mm::msync(start, offset + length, rustix::mm::MsyncFlags::ASYNC) }.is_ok()
}

/// Copies so that the last word lands last, in whole stores, each byte once.
///
/// # Safety
/// Both ranges must hold `length` bytes, and `to` must be writable.
#[inline(always)]
pub unsafe fn copy_last(from: *const u8, to: *mut u8, length: usize) {
    let mut done = length - length_of(to as u64, length);
    // SAFETY: every access lies in the ranges, and each store is aligned to its width.
    unsafe {
        copy_short(from, to, done);
        while done < length {
            let (from, to) = (from.add(done), to.add(done));
            let width = 1 << (length - done).ilog2().min(to.addr().trailing_zeros());
            match width {
                8 => AtomicU64::from_ptr(to.cast())
                    .store(from.cast::<u64>().read_unaligned(), Release),
                4 => AtomicU32::from_ptr(to.cast())
                    .store(from.cast::<u32>().read_unaligned(), Release),
                2 => AtomicU16::from_ptr(to.cast())
                    .store(from.cast::<u16>().read_unaligned(), Release),
                _ => AtomicU8::from_ptr(to).store(from.read(), Release),
            }
            done += width;
        }
    }
}

#[cfg(test)]
mod tests {
    use rustix::mm::{MprotectFlags, mprotect};

    use super::*;
    use crate::memory::Buffer;

    #[test]
    fn the_tail_is_the_part_in_the_last_aligned_word() {
        let cases = [
            (0, 0, 0),
            (0, 8, 8),
            (0, 9, 1),
            (3, 2, 2),
            (6, 4, 2),
            (4, 100, 8),
        ];
        for (address, length, last) in cases {
            assert_eq!(length_of(address, length), last, "{length} at {address}");
        }
    }

    #[test]
    fn a_range_is_writable_only_if_each_of_its_pages_is() {
        let page = rustix::param::page_size();
        let buffer = Buffer::new(3 * page).unwrap();
        // SAFETY: nothing refers to the buffer.
        unsafe { mprotect(buffer.span(page, page).cast(), page, MprotectFlags::READ) }.unwrap();
        let ranges = [
            (1, page - 1),
            (1, page),
            (0, 3 * page),
            (2 * page - 1, 2),
            (2 * page, page),
        ];
        let found =
            ranges.map(|(at, length)| is_all_writable(buffer.address() + at as u64, length));
        assert_eq!(found, [true, false, false, false, true]);
        assert!(!is_writable(8));
    }
}
