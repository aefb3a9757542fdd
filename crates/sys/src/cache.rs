//! Stores that suit the distance to the core that will read them.
//!
//! Between cores that share no cache, taking lines from the reader can be several times slower than
//! writing to memory past both caches. Between near cores it is the other way round. Processes and
//! virtual processors move, so the two ways are timed against each other now and then.

use std::ptr;
use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::Instant;

pub const LINE: usize = 64;
pub const SHORT: usize = 96;
/// A copy of up to this gains more from asking for its lines early than from going past the cache.
pub const LONGEST_PLAIN: usize = 2048;
const LONGEST_PERIOD: u32 = 1024;

pub struct Stores {
    bypasses: bool,
    /// The last trial went against the present way. One may be a fluke, such as a page fault.
    is_doubted: bool,
    /// Copies between trials, and since the last one.
    period: u32,
    copies: u32,
}

impl Default for Stores {
    fn default() -> Self {
        Self {
            bypasses: false,
            is_doubted: false,
            // The first copies would time page faults.
            period: LONGEST_PERIOD / 8,
            copies: 0,
        }
    }
}

impl Stores {
    /// # Safety
    /// Both ranges must hold `length` bytes, and a long copy's `to` must start a cache line.
    #[inline(always)]
    pub unsafe fn copy(&mut self, from: *const u8, to: *mut u8, length: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            if length <= LONGEST_PLAIN || !cfg!(target_arch = "x86_64") {
                copy_short(from, to, length);
            } else {
                self.copy_long(from, to, length);
            }
        }
    }

    #[inline(never)]
    unsafe fn copy_long(&mut self, from: *const u8, to: *mut u8, length: usize) {
        self.copies += 1;
        // SAFETY: as for `copy`. The second half starts a line too.
        unsafe {
            if self.copies <= self.period {
                return match self.bypasses {
                    true => copy_past_cache(from, to, length),
                    false => ptr::copy_nonoverlapping(from, to, length),
                };
            }
            let half = length / 2 / LINE * LINE;
            let start = Instant::now();
            ptr::copy_nonoverlapping(from, to, half);
            fence(SeqCst);
            let middle = Instant::now();
            copy_past_cache(from.add(half), to.add(half), length - half);
            fence(SeqCst);
            // The reader's share: this trip to memory, or one between the cores like the first half's.
            for offset in (half..length).step_by(LINE) {
                to.add(offset).read_volatile();
            }
            fence(SeqCst);
            self.learn(middle.elapsed() < 2 * (middle - start));
        }
    }

    fn learn(&mut self, bypass_won: bool) {
        let agrees = bypass_won == self.bypasses;
        self.bypasses ^= !agrees && self.is_doubted;
        self.is_doubted = !agrees && !self.is_doubted;
        self.period = if agrees {
            (2 * self.period + 1).min(LONGEST_PERIOD)
        } else {
            0
        };
        self.copies = 0;
    }
}

/// Makes no call for up to [`SHORT`] bytes. It may store a byte twice.
///
/// # Safety
/// Both ranges must hold `length` bytes.
#[inline(always)]
pub unsafe fn copy_short(from: *const u8, to: *mut u8, length: usize) {
    // SAFETY: every access lies in the ranges.
    let ends = |each: usize| unsafe {
        ptr::copy_nonoverlapping(from, to, each);
        ptr::copy_nonoverlapping(from.add(length - each), to.add(length - each), each);
    };
    match length {
        8..=16 => ends(8),
        ..8 => match length {
            4.. => ends(4),
            2.. => ends(2),
            1 => ends(1),
            0 => {}
        },
        17..=32 => ends(16),
        33..=64 => ends(32),
        65..=SHORT => ends(48),
        // SAFETY: the caller's promise.
        _ => unsafe { ptr::copy_nonoverlapping(from, to, length) },
    }
}

/// # Safety
/// As for [`Stores::copy`].
unsafe fn copy_past_cache(from: *const u8, to: *mut u8, length: usize) {
    let lines = if cfg!(target_arch = "x86_64") {
        length / LINE * LINE
    } else {
        0
    };
    // SAFETY: every access lies in the ranges, the stores are aligned, and the fence orders them.
    unsafe {
        ptr::copy_nonoverlapping(from.add(lines), to.add(lines), length - lines);
        #[cfg(target_arch = "x86_64")]
        {
            use std::arch::x86_64::{_mm_loadu_si128, _mm_sfence, _mm_stream_si128};
            for line in 0..lines / LINE {
                for offset in [0, 16, 32, 48].map(|within| line * LINE + within) {
                    let bytes = _mm_loadu_si128(from.add(offset).cast());
                    _mm_stream_si128(to.add(offset).cast(), bytes);
                }
            }
            _mm_sfence();
        }
    }
}

/// Starts fetching a line.
#[inline(always)]
pub fn prepare_to_read<T>(_place: *const T) {
    // SAFETY: a prefetch has no effect but on the cache.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(_place.cast());
    }
}

/// Starts taking a line from the other cores.
#[inline(always)]
pub fn prepare_to_write<T>(_place: *const T) {
    // SAFETY: a prefetch has no effect but on the cache. Processors that lack this one ignore it.
    #[cfg(target_arch = "x86_64")]
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) _place, options(readonly, nostack, preserves_flags));
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::memory::Buffer;

    #[test]
    fn the_way_changes_only_after_two_lost_trials_in_a_row() {
        let mut stores = Stores::default();
        let verdicts = [true, false, true, true, false, true, false, false];
        let ways = verdicts.map(|verdict| {
            stores.learn(verdict);
            stores.bypasses
        });
        assert_eq!(ways, [false, false, false, true, true, true, true, false]);
    }

    #[test]
    fn every_way_copies_exactly_its_bytes() {
        let source: Vec<u8> = (0..5000).map(|index| (index % 251) as u8 + 1).collect();
        for (bypasses, period) in [(false, 0), (false, 1), (true, 1)] {
            for length in (0..=SHORT + 1).chain([1023, 1024, 1025, 4159]) {
                let target = Buffer::new(5000).unwrap();
                let mut stores = Stores {
                    bypasses,
                    period,
                    ..Stores::default()
                };
                // SAFETY: both hold 5000 bytes, and a buffer starts a page.
                unsafe { stores.copy(&source[3], target.address() as *mut u8, length) };
                let mut copied = vec![0; 5000];
                target.read(0, &mut copied);
                assert!(copied[..length] == source[3..3 + length], "{length} bytes");
                assert!(copied[length..].iter().all(|&byte| byte == 0));
            }
        }
    }
}
