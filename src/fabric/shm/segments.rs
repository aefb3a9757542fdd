//! Copies through segment lists.

use std::ptr;
use std::sync::atomic::Ordering::Release;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use libc::iovec;

use crate::fabric::Segment;
use crate::fabric::cache::copy_short;
use crate::fabric::remote_memory::{MOST_PIECES, piece, tail_length};

pub const MOST_SEGMENTS: usize = MOST_PIECES;

/// Visits the pieces that make up `length` bytes of a list, from `offset` on.
#[inline]
fn visit(
    segments: &[Segment],
    mut offset: usize,
    mut length: usize,
    mut each: impl FnMut(u64, usize),
) {
    for segment in segments {
        let skipped = offset.min(segment.length as usize);
        let taken = length.min(segment.length as usize - skipped);
        if taken > 0 {
            each(segment.address + skipped as u64, taken);
        }
        offset -= skipped;
        length -= taken;
    }
}

/// Calls `copy` with `length` bytes of a list, from `offset` on, as the kernel takes them. The list
/// must hold them.
#[inline(always)]
pub fn with_pieces<T>(
    segments: &[Segment],
    offset: usize,
    length: usize,
    copy: impl FnOnce(&[iovec]) -> T,
) -> T {
    if let [only] = segments {
        return copy(&[piece(only.address + offset as u64, length)]);
    }
    let mut pieces = [piece(0, 0); MOST_SEGMENTS];
    let mut count = 0;
    visit(segments, offset, length, |address, length| {
        pieces[count] = piece(address, length);
        count += 1;
    });
    copy(&pieces[..count])
}

/// # Safety
/// The segments must be registered, and `to` must hold `length` bytes.
#[inline]
pub unsafe fn gather(segments: &[Segment], offset: usize, length: usize, mut to: *mut u8) {
    visit(segments, offset, length, |address, length| {
        // SAFETY: the pieces add up to at most `length`.
        unsafe {
            ptr::copy_nonoverlapping(address as *const u8, to, length);
            to = to.add(length);
        }
    });
}

/// # Safety
/// The segments must be registered as writable and hold the range, and `from` must hold `length` bytes.
#[inline]
pub unsafe fn scatter(segments: &[Segment], offset: usize, length: usize, mut from: *const u8) {
    if let [only] = segments {
        // SAFETY: the caller's promise.
        return unsafe { copy_short(from, (only.address as *mut u8).add(offset), length) };
    }
    visit(segments, offset, length, |address, length| {
        // SAFETY: the pieces add up to at most `length`.
        unsafe {
            ptr::copy_nonoverlapping(from, address as *mut u8, length);
            from = from.add(length);
        }
    });
}

/// Copies so that the last aligned word, or its part, lands last, in whole stores, each byte once.
///
/// # Safety
/// Both ranges must hold `length` bytes, and `to` must be registered as writable.
#[inline]
pub unsafe fn copy_tail_last(from: *const u8, to: *mut u8, length: usize) {
    let mut done = length - tail_length(to as u64, length);
    // SAFETY: every access lies in the ranges, and each store is aligned to its width.
    unsafe {
        if done > 0 {
            ptr::copy_nonoverlapping(from, to, done);
        }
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
