//! Rights to a range of memory.

use fabric::Access;
use sys::hint::unlikely;

pub const WRITING: Access = Access::LOCAL_WRITE
    .union(Access::REMOTE_WRITE)
    .union(Access::REMOTE_ATOMIC);
/// Published beside the rights of a region that has no read-only page. Only then may a peer copy
/// straight into it, since `/proc/PID/mem` writes through such pages.
pub const ALL_WRITABLE: Access = Access::from_bits_retain(1 << 31);

/// The right to name a key in a request of our own, which the key of a window lacks.
pub const LOCAL_USE: Access = Access::from_bits_retain(1 << 30);

/// A protection domain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DomainId(pub u32);

/// Rights to a range: those that a key gives, or those that a transfer needs.
#[derive(Clone, Copy)]
pub struct Grant {
    pub domain: DomainId,
    pub access: Access,
    pub address: u64,
    pub length: u64,
}

impl Grant {
    #[inline]
    pub fn of(domain: DomainId, access: Access, address: u64, length: u32) -> Self {
        Self {
            domain,
            access,
            address,
            length: length.into(),
        }
    }

    /// The same need, which if it writes can be met with no look at single pages.
    #[inline(always)]
    pub fn of_whole_region(mut self) -> Self {
        (self.access).set(ALL_WRITABLE, self.access.intersects(WRITING));
        self
    }

    #[inline(always)]
    pub fn covers(&self, need: &Self) -> bool {
        let (end, wraps) = (need.address.wrapping_sub(self.address)).overflowing_add(need.length);
        !(unlikely(self.domain != need.domain)
            || unlikely(!self.access.contains(need.access))
            || unlikely(wraps)
            || unlikely(end > self.length))
    }
}
