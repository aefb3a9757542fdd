//! A second mapping of pages that the kernel will not pin where they are.
//!
//! Before Linux 6.2 the kernel pins every region as if for writing, and refuses that for a shared
//! mapping that is read-only. A writable mapping of the same pages can be registered in its place.

use std::ffi::c_void;
use std::ops::Range;

use rustix::mm::{self, MprotectFlags, MremapFlags};

use fabric::Mapping;
use sys::mappings::Area;
use sys::remote_memory::{CopyError, RemoteMemory, piece};

pub struct Alias {
    pages: Mapping,
    /// The address of the first page that it stands for.
    first: usize,
    offset: usize,
    /// The addresses that allow no writable mapping, as those of a file that is open only for
    /// reading. The alias has a copy of them.
    copied: Vec<Range<usize>>,
}

impl Alias {
    /// `areas` are those that `range` touches. `None` if it has a hole, or a copy would be of pages
    /// that the program can write. A copy is empty until it is refreshed.
    pub fn of(range: Range<usize>, areas: &[Area]) -> Option<Self> {
        let page = rustix::param::page_size();
        let offset = range.start % page;
        let first = range.start - offset;
        let end = range.end.checked_next_multiple_of(page)?;
        let pages = Mapping::private(end - first).ok()?;
        let (mut from, mut copied) = (first, Vec::new());
        for area in areas {
            if !area.range.contains(&from) {
                return None;
            }
            let to = pages.start().wrapping_add(from - first);
            let length = area.range.end.min(end) - from;
            // SAFETY: the target lies in our own pages, to which nothing else points.
            if unsafe { map_again(from as *mut _, length, to.cast()) }.is_err() {
                copied.push((!area.is_writable).then_some(from..from + length)?);
            }
            from += length;
        }
        (from == end).then_some(Self {
            pages,
            first,
            offset,
            copied,
        })
    }

    pub fn is_copy(&self) -> bool {
        !self.copied.is_empty()
    }

    /// Brings what is copied of `range` up to date. Unlike a load, reading through `own_memory`
    /// survives a page past the end of its file.
    pub fn refresh(&self, own_memory: &RemoteMemory, range: Range<usize>) -> Result<(), CopyError> {
        for copied in &self.copied {
            let (start, end) = (copied.start.max(range.start), copied.end.min(range.end));
            if start < end {
                let to = self.pages.start().wrapping_add(start - self.first);
                let to = [piece(to as u64, end - start)];
                // SAFETY: the target lies in our own pages, to which no reference points.
                unsafe { own_memory.read(&to, start as u64) }?;
            }
        }
        Ok(())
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
