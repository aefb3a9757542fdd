//! Memory that a consumer lends, and the keys and rights that it is registered with.

use std::ptr;

use zerocopy::{FromBytes, Immutable, IntoBytes};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable)]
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

    pub(crate) fn of_ours(self) -> Self {
        Self {
            is_ours: true,
            ..self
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
