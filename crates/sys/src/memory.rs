//! Pages of our own, which a device or a peer may touch at any time.

use std::os::fd::BorrowedFd;
use std::ptr::{self, NonNull};

use rustix::mm::{self, Advice, MapFlags, MremapFlags, ProtFlags};

use crate::error::{Error, Result};

/// Pages from `mmap`, readable and writable. A forked child does not inherit them.
pub struct Mapping {
    start: NonNull<u8>,
    length: usize,
}

// SAFETY: a mapping belongs to no thread, and gives out only raw pointers.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    const READ_WRITE: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

    /// Zeroed pages that cost nothing until they are touched.
    pub fn private(length: usize) -> Result<Self> {
        let flags = MapFlags::PRIVATE | MapFlags::NORESERVE;
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe { mm::mmap_anonymous(ptr::null_mut(), length, Self::READ_WRITE, flags) };
        Self::adopt(start, length)
    }

    /// The file must be sealed against shrinking, or a touch could raise `SIGBUS`.
    pub fn shared(file: BorrowedFd<'_>, offset: u64, length: usize) -> Result<Self> {
        let (anywhere, flags) = (ptr::null_mut(), MapFlags::SHARED);
        // SAFETY: the kernel chooses the address, so nothing is replaced.
        let start = unsafe { mm::mmap(anywhere, length, Self::READ_WRITE, flags, file, offset) };
        Self::adopt(start, length)
    }

    /// As `shared`, but left out of core dumps, which would fill in every page.
    pub fn sparse(file: BorrowedFd<'_>, offset: u64, length: usize) -> Result<Self> {
        let mapping = Self::shared(file, offset, length)?;
        // SAFETY: the advice changes nothing in a running process.
        let _ = unsafe { mm::madvise(mapping.start().cast(), length, Advice::LinuxDontDump) };
        Ok(mapping)
    }

    fn adopt(start: rustix::io::Result<*mut libc::c_void>, length: usize) -> Result<Self> {
        let start = start.map_err(|error| Error::system("mmap", error))?;
        let mapping = Self {
            start: NonNull::new(start.cast()).expect("mmap does not choose address 0"),
            length,
        };
        // SAFETY: the advice changes nothing in this process.
        unsafe { mm::madvise(start, length, Advice::LinuxDontFork) }
            .map_err(|error| Error::system("madvise", error))?;
        Ok(mapping)
    }

    /// Maps more of the same file. The pages may move.
    pub fn extend(&mut self, length: usize) -> Result<()> {
        let (start, flags) = (self.start().cast(), MremapFlags::MAYMOVE);
        // SAFETY: the pages are ours, and whatever points into them borrows from `self`.
        let start = unsafe { mm::mremap(start, self.length, length, flags) };
        let start = start.map_err(|error| Error::system("mremap", error))?;
        self.start = NonNull::new(start.cast()).expect("mremap does not choose address 0");
        self.length = length;
        Ok(())
    }

    #[inline]
    pub fn start(&self) -> *mut u8 {
        self.start.as_ptr()
    }

    #[inline]
    pub fn length(&self) -> usize {
        self.length
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the pages are ours, and whatever points into them borrows from `self`.
        let _ = unsafe { mm::munmap(self.start().cast(), self.length) };
    }
}

/// Zeroed memory of our own for transfers. Bytes are copied in and out, never borrowed.
pub struct Buffer(Mapping);

impl Buffer {
    pub fn new(length: usize) -> Result<Self> {
        Mapping::private(length).map(Self)
    }

    pub fn address(&self) -> u64 {
        self.0.start() as u64
    }

    pub fn length(&self) -> usize {
        self.0.length()
    }

    /// A pointer to `length` bytes at `offset`. Panics if they are not all inside.
    #[inline]
    pub fn span(&self, offset: usize, length: usize) -> *mut u8 {
        assert!(offset <= self.length() && length <= self.length() - offset);
        self.0.start().wrapping_add(offset)
    }

    pub fn read(&self, offset: usize, into: &mut [u8]) {
        let from = self.span(offset, into.len());
        // SAFETY: the span is mapped, and no slice can overlap it.
        unsafe { ptr::copy_nonoverlapping(from, into.as_mut_ptr(), into.len()) }
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        let to = self.span(offset, bytes.len());
        // SAFETY: the span is mapped, and no slice can overlap it.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), to, bytes.len()) }
    }
}

impl From<Mapping> for Buffer {
    fn from(mapping: Mapping) -> Self {
        Self(mapping)
    }
}
