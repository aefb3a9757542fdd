//! The file that a client shares with the daemon. All zeroes is its first state, and any bytes are
//! a valid one.

use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::Relaxed;

use super::orders::Orders;
use super::sleepers::{Sleeper, Waiters};
use super::stream::Stream;
use fabric::Mapping;
use sys::error::Result;
use sys::sync::{AtomicU32, Padded, WaitFlag};

/// Where the pools start.
pub const CONTROL_BYTES: u64 = 256 << 10;

#[cfg(not(loom))]
const _: () = assert!(size_of::<Control>() as u64 <= CONTROL_BYTES);

#[repr(C)]
pub struct Control {
    // First, where the raw client of the C tests looks for them.
    pub requests: Stream<{ 64 << 10 }>,
    pub replies: Stream<{ 4 << 10 }>,
    /// The daemon sleeps. It is rung on the socket for a request or a finished order.
    pub daemon_sleeps: Padded<WaitFlag>,
    /// The daemon has more than fits. It is rung on the socket when the client has read.
    pub daemon_lacks_room: Padded<WaitFlag>,
    /// The client is rung on the socket for an event.
    pub client_sleeps: Padded<WaitFlag>,
    /// The consumer's threads that wait for a completion.
    pub waiters: Padded<Waiters>,
    /// Where the daemon last spun, and where the client last polled in vain.
    pub daemon_core: Padded<Core>,
    pub client_core: Padded<Core>,
    /// Set by a poll, and cleared by the daemon when an order has waited for one in vain.
    pub client_polls: Padded<AtomicU32>,
    /// Set once the daemon has ended the session, and may have put the pools to other uses.
    pub is_closed: Padded<AtomicU32>,
    pub caller: Padded<Sleeper>,
    pub copying_thread: Padded<Sleeper>,
    /// From the client, on EV.
    pub answers: Stream<{ 4 << 10 }>,
    pub events: Stream<{ 64 << 10 }>,
    pub orders: Orders,
}

pub struct Shared(Mapping);

impl Shared {
    /// The file must be sealed, and at least `CONTROL_BYTES` long.
    pub fn map(file: BorrowedFd<'_>) -> Result<Self> {
        Mapping::shared(file, 0, CONTROL_BYTES as usize).map(Self)
    }
}

impl std::ops::Deref for Shared {
    type Target = Control;

    #[inline]
    fn deref(&self) -> &Control {
        // SAFETY: the mapping is aligned and long enough, and `Control` is atomics and cells.
        unsafe { &*self.0.start().cast() }
    }
}

/// The CPU that one end was last seen on. It is only a hint.
#[repr(transparent)]
pub struct Core(AtomicU32);

impl Core {
    /// Notes the caller's CPU, and says whether `other` is the same.
    #[inline]
    pub fn is_shared_with(&self, other: &Self) -> bool {
        let core = rustix::thread::sched_getcpu() as u32;
        // Reading first keeps the cache line shared.
        if self.0.load(Relaxed) != core {
            self.0.store(core, Relaxed);
        }
        other.0.load(Relaxed) == core
    }
}
