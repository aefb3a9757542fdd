//! The client's own copies into the send pool, with no system call.
//!
//! The daemon reads the pool from another core, and only our own stores can go past the cache.

use std::collections::BTreeSet;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use parking_lot::Mutex;

use super::layout::CONTROL_BYTES;
use super::orders::Order;
use crate::fabric::cache::{LINE, Stores};
use crate::fabric::{Mapping, Memory, hand_over};

/// The send pool comes first in the file, and steady traffic keeps to its start.
const MAPPED_BYTES: u64 = 32 << 20;

pub struct Stager {
    pool: Mapping,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The start, end and number of each window. Memory outside them may have been unmapped.
    windows: BTreeSet<(u64, u64, u64)>,
    windows_made: u64,
    stores: Stores,
}

/// Once it is dropped, no copy of the stager reads its memory.
pub struct Loan {
    stager: Arc<Stager>,
    window: (u64, u64, u64),
}

impl Stager {
    /// `None` if the file has no pools, or the address space no room.
    pub fn new(file: BorrowedFd<'_>) -> Option<Arc<Self>> {
        hand_over::check_sealed(file, super::layout::FILE_BYTES).ok()?;
        let pool = Mapping::sparse(file, CONTROL_BYTES, MAPPED_BYTES as usize).ok()?;
        let state = Mutex::default();
        Some(Arc::new(Self { pool, state }))
    }

    pub fn borrow(self: &Arc<Self>, memory: Memory) -> Loan {
        let mut state = self.state.lock();
        state.windows_made += 1;
        let end = memory.address().saturating_add(memory.length());
        let window = (memory.address(), end, state.windows_made);
        state.windows.insert(window);
        let stager = self.clone();
        Loan { stager, window }
    }

    /// False if the order must go through the kernel.
    pub fn fetch(&self, order: Order) -> bool {
        let (offset, length) = (
            order.place.wrapping_sub(CONTROL_BYTES),
            u64::from(order.length),
        );
        let mut state = self.state.lock();
        let nearest = state
            .windows
            .range(..=(order.address, u64::MAX, u64::MAX))
            .next_back();
        let is_plain = nearest
            .is_some_and(|&(_, end, _)| order.address.saturating_add(length) <= end)
            && offset.saturating_add(length) <= MAPPED_BYTES
            && offset.is_multiple_of(LINE as u64);
        if is_plain {
            // SAFETY: the source is lent while the lock is held, and the target starts a mapped line.
            unsafe {
                let to = self.pool.start().add(offset as usize);
                state
                    .stores
                    .copy(order.address as *const u8, to, length as usize);
            }
        }
        is_plain
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.stager.state.lock().windows.remove(&self.window);
    }
}
