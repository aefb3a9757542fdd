//! A second mapping of pages that the kernel will not pin where they are.
//!
//! Before Linux 6.2 the kernel pins every region as if for writing, and refuses that for a shared
//! mapping that is read-only. A writable mapping of the same pages can be registered in its place.

use std::ffi::c_void;
use std::fs::File;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rustix::mm::{self, MprotectFlags, MremapFlags};

use super::mappings::Area;
use fabric::Mapping;

pub struct Alias {
    pages: Mapping,
    offset: usize,
    /// Some pages allow no writable mapping, such as those of a file that is open only for reading.
    pub is_copy: bool,
}

impl Alias {
    /// `areas` are those that `range` touches. `None` if it has a hole, or a copy would be of pages
    /// that the program can change.
    pub fn of(range: Range<usize>, areas: &[Area]) -> Option<Self> {
        let page = rustix::param::page_size();
        let offset = range.start % page;
        let (first, end) = (
            range.start - offset,
            range.end.checked_next_multiple_of(page)?,
        );
        let pages = Mapping::private(end - first).ok()?;
        let (mut from, mut is_copy) = (first, false);
        for area in areas {
            if !area.range.contains(&from) {
                return None;
            }
            let (to, length) = (
                pages.start().wrapping_add(from - first),
                area.range.end.min(end) - from,
            );
            // SAFETY: the target lies in our own pages, to which nothing else points.
            unsafe {
                if map_again(from as *mut _, length, to.cast()).is_err() {
                    // Unlike a load, this survives a page past the end of its file.
                    let memory = File::open("/proc/self/mem")
                        .ok()
                        .filter(|_| !area.is_writable)?;
                    let copy = std::slice::from_raw_parts_mut(to, length);
                    memory.read_exact_at(copy, from as u64).ok()?;
                    is_copy = true;
                }
            }
            from += length;
        }
        (from == end).then_some(Self {
            pages,
            offset,
            is_copy,
        })
    }

    pub fn start(&self) -> *mut c_void {
        self.pages.start().wrapping_add(self.offset).cast()
    }
}

/// Maps shared pages at `to` as well, for writing.
///
/// # Safety
/// The pages at `to` must be the caller's to replace.
unsafe fn map_again(from: *mut c_void, length: usize, to: *mut c_void) -> rustix::io::Result<()> {
    let flags = MremapFlags::MAYMOVE;
    // SAFETY: an old length of 0 leaves the first mapping alone, and the second is ours.
    unsafe {
        let second = mm::mremap(from, 0, length, flags)?;
        mm::mprotect(second, length, MprotectFlags::READ | MprotectFlags::WRITE)
            .and_then(|()| mm::mremap_fixed(second, length, length, flags, to).map(drop))
            .inspect_err(|_| _ = mm::munmap(second, length))
    }
}
