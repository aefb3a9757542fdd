//! Memory that a device or a peer may touch at any time.

use std::os::fd::BorrowedFd;
use std::ptr::{self, NonNull};

use rustix::mm::{self, Advice, MapFlags, MremapFlags, ProtFlags};

use super::{Region, RemoteAddress, Segment, Zone};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Key(pub u32);

bitflags::bitflags! {
    /// Local read is always allowed. The bits are those of verbs.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Access: u32 {
        const LOCAL_WRITE = 1;
        const REMOTE_WRITE = 2;
        const REMOTE_READ = 4;
        const REMOTE_ATOMIC = 8;
        const BIND = 16;
    }
}

/// A range that its owner lends out. Making one is the unsafe step; registering and posting are safe.
#[derive(Clone, Copy, Debug)]
pub struct Memory {
    address: u64,
    length: u64,
    is_ours: bool,
}

impl Memory {
    /// # Safety
    /// While the range is registered, no Rust reference may point into it, and it must not be
    /// given to other uses.
    pub unsafe fn lend(address: u64, length: u64) -> Self {
        Self {
            address,
            length,
            is_ours: false,
        }
    }

    /// A buffer of ours, which unlike a consumer's is sure to stay mapped.
    pub fn is_ours(self) -> bool {
        self.is_ours
    }

    pub fn address(self) -> u64 {
        self.address
    }

    pub fn length(self) -> u64 {
        self.length
    }

    /// Copies out of the range, which is registered. False if the bytes are not all inside.
    #[inline]
    pub fn read(self, address: u64, into: &mut [u8]) -> bool {
        let inside = self.offset_of(address, into.len() as u64).is_some();
        if inside {
            // SAFETY: the bytes are lent, so no reference points into them.
            unsafe { ptr::copy_nonoverlapping(address as *const u8, into.as_mut_ptr(), into.len()) }
        }
        inside
    }

    /// Where `length` bytes at `address` start in the range, if they are all inside.
    #[inline]
    pub fn offset_of(self, address: u64, length: u64) -> Option<u64> {
        let offset = address.checked_sub(self.address)?;
        (offset.checked_add(length)? <= self.length).then_some(offset)
    }
}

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

pub struct RegisteredBuffer {
    // First, so that it is dropped before the pages.
    region: Box<dyn Region>,
    buffer: Buffer,
}

impl RegisteredBuffer {
    pub fn new(zone: &dyn Zone, length: usize, access: Access) -> Result<Self> {
        Self::register(zone, Buffer::new(length)?, access)
    }

    pub fn register(zone: &dyn Zone, buffer: Buffer, access: Access) -> Result<Self> {
        // SAFETY: a buffer lends no references, and outlives the region.
        let memory = unsafe { Memory::lend(buffer.address(), buffer.length() as u64) };
        let region = zone.register(
            Memory {
                is_ours: true,
                ..memory
            },
            access,
        )?;
        Ok(Self { region, buffer })
    }

    pub fn segment(&self, offset: usize, length: u32) -> Segment {
        Segment {
            address: self.span(offset, length as usize) as u64,
            length,
            key: self.region.local_key(),
        }
    }

    pub fn remote(&self, offset: usize) -> RemoteAddress {
        RemoteAddress {
            address: self.span(offset, 0) as u64,
            key: self.region.remote_key(),
        }
    }
}

impl std::ops::Deref for RegisteredBuffer {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        &self.buffer
    }
}
