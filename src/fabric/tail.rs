//! The end of a write, which lands last, whole and once: consumers spin on it and clear it at once.
//!
//! How the kernel stores a few bytes depends on the processor. With "fast short `rep movsb`" that
//! instruction makes every copy. Without it, a write to `/proc/PID/mem` copies from both ends, so
//! it stores a single word twice, and an interrupt in between lets the second store bring back a
//! flag that the target has cleared. Only of [`ENDING`] bytes does the last word land once.
//! `process_vm_writev` then stores whole words once, and the rest byte by byte. What neither call
//! can do is left to the target process.

use std::sync::atomic::Ordering::Release;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use std::time::Duration;

use super::cache::copy_short;

pub const LONGEST: usize = 8;
pub const ENDING: usize = 24;
/// How long a tail waits for a target that was woken to store it. One that takes longer is taken to
/// be stopped, and so clears no flag.
pub const PATIENCE: Duration = Duration::from_millis(50);
/// No kernel splits a copy more often.
const SMALLEST_PAGE: u64 = 4096;

/// How many of a write's bytes lie in its last aligned word.
#[inline]
pub fn length_of(address: u64, length: usize) -> usize {
    let last = address.wrapping_add(length as u64).wrapping_sub(1);
    length.min(last as usize % LONGEST + 1)
}

/// Whether a write's last `count` bytes can go in one copy.
#[inline]
pub fn ends_in_one_piece(address: u64, length: usize, count: usize) -> bool {
    let last = address.wrapping_add(length as u64).wrapping_sub(1);
    count <= length && count as u64 <= last % SMALLEST_PAGE + 1
}

/// Whether tails may be left to the kernel's copies.
pub fn kernel_stores_once() -> bool {
    has_fast_short_moves()
}

fn has_fast_short_moves() -> bool {
    #[cfg(target_arch = "x86_64")]
    #[allow(unused_unsafe, reason = "older compilers need it")]
    // SAFETY: ERMS is reported in the same leaf, which therefore exists.
    return is_x86_feature_detected!("ermsb")
        && unsafe { std::arch::x86_64::__cpuid_count(7, 0) }.edx & 1 << 4 != 0;
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Whether a copy byte by byte could show a consumer half of a 32-bit flag.
pub fn could_tear(address: u64, length: usize) -> bool {
    (4..LONGEST).contains(&length) && address.wrapping_add(length as u64).is_multiple_of(4)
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
    length == 0 || is_writable(address) && later_pages.step_by(page).all(is_writable)
}

/// Copies so that the tail lands last, in whole stores, each byte once.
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
    use super::*;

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
        for (address, length, tail) in cases {
            assert_eq!(length_of(address, length), tail, "{length} at {address}");
        }
    }

    #[test]
    fn an_ending_is_one_piece_only_inside_the_write_and_one_page() {
        let is_whole = |(address, length)| ends_in_one_piece(address, length, 24);
        let writes = [(0, 24), (0, 23), (4000, 96), (4000, 119), (4000, 120)];
        assert_eq!(writes.map(is_whole), [true, false, true, false, true]);
    }

    #[test]
    fn only_a_part_that_ends_in_a_whole_half_word_can_tear() {
        let tails = (0..8).flat_map(|start| (1..=8 - start as usize).map(move |n| (start, n)));
        let torn: Vec<_> = tails.filter(|&(start, n)| could_tear(start, n)).collect();
        assert_eq!(torn, [(0, 4), (1, 7), (2, 6), (3, 5), (4, 4)]);
    }
}
