//! A port's shared segment: its published tables, its header in their first page, and its rings.

use std::os::fd::{AsFd, BorrowedFd};

use fabric::Mapping;
use rustix::fs::{FallocateFlags, fallocate};
use sys::error::Result;
use sys::fork::UnsharedFd;
use sys::hand_over;
use sys::sync::{AtomicU32, Padded};

use super::doorbell::{Doorbell, MOST_LINKS};
use super::ring::{Producer, RING_BYTES, Ring};
use crate::local::published::{PAGE, TABLE_BYTES, Tables};

const SEGMENT_BYTES: usize = TABLE_BYTES + MOST_LINKS * RING_BYTES;

#[repr(C)]
pub struct Header {
    /// The tables' own.
    _used: Padded<[AtomicU32; 2]>,
    pub doorbell: Doorbell,
    pub management_qkey: AtomicU32,
}

impl Header {
    #[inline(always)]
    fn in_page(first_page: &Mapping) -> &Self {
        // SAFETY: each caller passes a first page, and any bits are valid atomics.
        unsafe { &*first_page.start().cast() }
    }

    #[inline(always)]
    pub fn beside(tables: &Tables) -> &Self {
        Self::in_page(tables.first_page())
    }
}

/// A peer's tables, and the ring that it keeps for us.
pub fn map_peer(file: BorrowedFd<'_>, link: usize) -> Result<(Tables, Producer)> {
    hand_over::check_sealed(file, SEGMENT_BYTES as u64)?;
    let ring = Mapping::sparse(file, ring_offset(link) as u64, RING_BYTES)?;
    Ok((Tables::of_peer(file)?, Producer::new(ring)))
}

/// Our own. Its rings stay mapped for its whole life, so a poll may look at them unlocked.
pub struct SharedSegment {
    first_page: Mapping,
    rings: Mapping,
    file: UnsharedFd,
}

impl SharedSegment {
    pub fn create() -> Result<Self> {
        let file = UnsharedFd::open(|| hand_over::create_sealed("daplomcm", SEGMENT_BYTES as u64))?;
        Ok(Self {
            first_page: Mapping::sparse(file.as_fd(), 0, PAGE)?,
            rings: Mapping::sparse(
                file.as_fd(),
                TABLE_BYTES as u64,
                SEGMENT_BYTES - TABLE_BYTES,
            )?,
            file,
        })
    }

    pub fn file(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }

    #[inline(always)]
    pub fn header(&self) -> &Header {
        Header::in_page(&self.first_page)
    }

    #[inline]
    pub fn ring(&self, link: usize) -> &Ring {
        let offset = ring_offset(link) - TABLE_BYTES;
        // SAFETY: the offset is that of a ring, for which any bits are valid.
        unsafe { &*self.rings.start().add(offset).cast() }
    }

    /// Zeroes a ring, and gives its pages back.
    pub fn clear_ring(&self, link: usize) -> rustix::io::Result<()> {
        let punch = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        fallocate(
            &self.file,
            punch,
            ring_offset(link) as u64,
            RING_BYTES as u64,
        )
    }
}

#[inline]
fn ring_offset(link: usize) -> usize {
    TABLE_BYTES + link % MOST_LINKS * RING_BYTES
}

#[cfg(not(loom))]
const _: () = {
    assert!(size_of::<Header>() <= PAGE && size_of::<Ring>() <= RING_BYTES);
    assert!(TABLE_BYTES.is_multiple_of(PAGE) && RING_BYTES.is_multiple_of(PAGE));
};
