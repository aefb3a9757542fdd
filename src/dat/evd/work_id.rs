//! What the 64-bit id of a work request stands for.

use fabric::Token;

use crate::transport::PROBE_BIT;

#[derive(Clone, Copy)]
pub enum WorkId {
    /// A work queue's key has 31 bits, which leaves the top bit for the others.
    Own { queue: u32, sequence: u32 },
    /// A request that the transport posts for itself.
    Internal(Token),
    /// The empty write that shows when an endpoint's suppressed requests have ended.
    Marker(Token),
    /// A buffer of a shared queue.
    Shared(u32),
}

const INTERNAL: u64 = 0b10 << 62;
const MARKER: u64 = 0b101 << 61;
const SHARED: u64 = 0b11 << 62;
// A probe must read as the transport's own request.
const _: () = assert!(INTERNAL + PROBE_BIT < MARKER);

impl From<WorkId> for u64 {
    #[inline(always)]
    fn from(id: WorkId) -> u64 {
        match id {
            WorkId::Own { queue, sequence } => u64::from(queue) << 32 | u64::from(sequence),
            WorkId::Internal(token) => INTERNAL | token.0,
            WorkId::Marker(token) => MARKER | token.0,
            WorkId::Shared(buffer) => SHARED | u64::from(buffer),
        }
    }
}

impl From<u64> for WorkId {
    #[inline(always)]
    fn from(id: u64) -> Self {
        match id {
            ..INTERNAL => Self::Own {
                queue: (id >> 32) as u32,
                sequence: id as u32,
            },
            INTERNAL..MARKER => Self::Internal(Token(id - INTERNAL)),
            MARKER..SHARED => Self::Marker(Token(id - MARKER)),
            SHARED.. => Self::Shared(id as u32),
        }
    }
}
