//! Memory that a device or a peer may write, so that no Rust reference can point into it.
//!
//! A [`Buffer`] is only an address and a length. Whoever makes one promises that the memory
//! outlasts its use. Every part that is taken of it is checked against its length.

use std::alloc::{self, Layout};
use std::ptr;

use fabric::Memory;

const PAGE: usize = 4096;

#[derive(Clone, Copy, Debug, Default)]
pub struct Buffer {
    address: usize,
    length: usize,
}

impl Buffer {
    /// # Safety
    /// The range stays valid until the operation that is given it has ended, and nothing else
    /// writes it meanwhile. It is writable, unless the operation only sends from it.
    pub unsafe fn lend(address: *mut u8, length: usize) -> Self {
        let address = address.expose_provenance();
        Self { address, length }
    }

    pub fn address(self) -> u64 {
        self.address as u64
    }

    #[inline]
    pub fn length(self) -> usize {
        self.length
    }

    pub fn memory(self) -> Memory {
        // SAFETY: the maker's promise.
        unsafe { Memory::lend(self.address(), self.length as u64) }
    }

    #[inline]
    pub fn part(self, offset: usize, length: usize) -> Self {
        assert!(offset <= self.length && length <= self.length - offset);
        let address = self.address + offset;
        Self { address, length }
    }

    pub(crate) fn pointer(self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.address)
    }

    /// The two may overlap.
    #[inline]
    pub fn copy_from(self, from: Self) {
        assert_eq!(self.length, from.length);
        // SAFETY: the makers' promise.
        unsafe { ptr::copy(from.pointer(), self.pointer(), self.length) };
    }

    #[inline]
    pub fn write(self, bytes: &[u8]) {
        assert_eq!(self.length, bytes.len());
        // SAFETY: the maker's promise, by which the slice lies elsewhere.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), self.pointer(), self.length) };
    }

    pub(crate) fn clear(self) {
        // SAFETY: the maker's promise.
        unsafe { self.pointer().write_bytes(0, self.length) };
    }

    #[inline]
    pub fn read(self, bytes: &mut [u8]) {
        assert_eq!(self.length, bytes.len());
        // SAFETY: as in `write`.
        unsafe { ptr::copy_nonoverlapping(self.pointer(), bytes.as_mut_ptr(), self.length) };
    }
}

/// Memory of our own, in whole pages. Its owner ends every use of its buffer before it drops it.
#[derive(Default)]
pub struct Block(Buffer);

impl Block {
    fn layout(length: usize) -> Option<Layout> {
        let layout = Layout::from_size_align(length, PAGE).ok();
        layout.filter(|_| length > 0).map(|it| it.pad_to_align())
    }

    /// `None` if there is no memory. The contents are undefined until they are written.
    pub fn new(length: usize) -> Option<Self> {
        // SAFETY: the layout is not empty.
        let start = unsafe { alloc::alloc(Self::layout(length)?) };
        // SAFETY: the type's promise.
        (!start.is_null()).then(|| Self(unsafe { Buffer::lend(start, length) }))
    }

    pub fn buffer(&self) -> Buffer {
        self.0
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Some(layout) = Self::layout(self.0.length) {
            // SAFETY: `new` allocated it with this layout.
            unsafe { alloc::dealloc(self.0.pointer(), layout) };
        }
    }
}
