//! Copies through segment lists.

use libc::iovec;

use fabric::Segment;
use sys::cache::copy_short;
use sys::remote_memory::{MOST_PIECES, piece};

pub const MOST_SEGMENTS: usize = MOST_PIECES;

/// Visits the pieces that make up `length` bytes of a list, from `offset` on.
#[inline(always)]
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

/// The rest of the segment in which the byte at `offset` lies.
pub fn piece_at(segments: &[Segment], mut offset: usize) -> Option<Segment> {
    segments.iter().find_map(
        |&segment| match offset.checked_sub(segment.length as usize) {
            Some(rest) => {
                offset = rest;
                None
            }
            None => Some(Segment {
                address: segment.address + offset as u64,
                length: segment.length - offset as u32,
                ..segment
            }),
        },
    )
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
#[inline(always)]
pub unsafe fn gather(segments: &[Segment], offset: usize, length: usize, mut to: *mut u8) {
    if let [only] = segments {
        // SAFETY: the caller's promise.
        return unsafe { copy_short((only.address as *const u8).add(offset), to, length) };
    }
    visit(
        segments,
        offset,
        length,
        #[inline(always)]
        |address, length| {
            // SAFETY: the pieces add up to at most `length`.
            unsafe {
                copy_short(address as *const u8, to, length);
                to = to.add(length);
            }
        },
    );
}

/// # Safety
/// The segments must be registered as writable and hold the range, and `from` must hold `length` bytes.
#[inline(always)]
pub unsafe fn scatter(segments: &[Segment], offset: usize, length: usize, mut from: *const u8) {
    if let [only] = segments {
        // SAFETY: the caller's promise.
        return unsafe { copy_short(from, (only.address as *mut u8).add(offset), length) };
    }
    visit(segments, offset, length, |address, length| {
        // SAFETY: the pieces add up to at most `length`.
        unsafe {
            copy_short(from, address as *mut u8, length);
            from = from.add(length);
        }
    });
}
