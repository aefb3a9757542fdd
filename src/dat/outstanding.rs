//! The requests that one queue of an endpoint has posted and not yet seen complete.
//!
//! One poster and one reaper use it at a time, each under its own lock, and share no lock.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::handle::Handle;
use super::sync::{AtomicU32, AtomicU64};
use dat_abi::*;
use sys::hint::rarely;
use sys::slab::Wrapping;

/// Added to the operation of a request whose success makes no event.
const SUPPRESSED: u32 = 1 << 7;

#[derive(Clone, Copy)]
pub struct Record {
    pub cookie: u64,
    /// For a bind, the lower half of its RMR's handle.
    pub length: u32,
    /// In the low byte the operation, and `SUPPRESSED`. Above it, the rest of an RMR's handle.
    kind: u32,
}

impl Record {
    #[inline(always)]
    pub fn transfer(cookie: u64, operation: DAT_DTOS, length: u32, suppressed: bool) -> Self {
        Self {
            cookie,
            length,
            kind: operation | if suppressed { SUPPRESSED } else { 0 },
        }
    }

    /// Stands for a buffer of a shared queue.
    #[inline(always)]
    pub fn shared(cookie: u64) -> Self {
        Self::transfer(cookie, DAT_DTO_RECEIVE, 0, false)
    }

    pub fn bind(cookie: u64, rmr: Handle, suppressed: bool) -> Self {
        let rmr = rmr.raw() as u64;
        let operation = DAT_DTO_BIND_MW | ((rmr >> 32) as u32) << 8;
        Self::transfer(cookie, operation, rmr as u32, suppressed)
    }

    #[inline(always)]
    pub fn operation(self) -> DAT_DTOS {
        self.kind % SUPPRESSED
    }

    #[inline(always)]
    pub fn is_suppressed(self) -> bool {
        self.kind & SUPPRESSED != 0
    }

    /// Its operation if that is a transfer whose success makes an event. Any other gives a number above
    /// those of the operations, or that of a bind.
    #[inline(always)]
    pub fn signalled_operation(self) -> DAT_DTOS {
        self.kind
    }

    pub fn rmr(self) -> usize {
        (u64::from(self.kind >> 8) << 32 | u64::from(self.length)) as usize
    }
}

#[derive(Default)]
#[cfg_attr(not(loom), derive(zerocopy::FromZeros))]
struct Cell {
    cookie: AtomicU64,
    length: AtomicU32,
    kind: AtomicU32,
}

/// Sequence numbers count posts, and wrap.
pub struct Outstanding {
    cells: Wrapping<Cell>,
    depth: u32,
    posted: AtomicU32,
    reaped: AtomicU32,
    times_full: std::sync::atomic::AtomicU64,
}

/// Zeroed by the allocator, so that a deep queue costs only the pages that it reaches.
#[cfg(not(loom))]
fn cells(count: usize) -> Option<Box<[Cell]>> {
    zerocopy::FromZeros::new_box_zeroed_with_elems(count).ok()
}

#[cfg(loom)]
fn cells(count: usize) -> Option<Box<[Cell]>> {
    Some((0..count).map(|_| Default::default()).collect())
}

impl Outstanding {
    /// `None` if memory is short.
    pub fn new(depth: u32) -> Option<Self> {
        Some(Self {
            cells: Wrapping::new(cells(depth.next_power_of_two() as usize)?),
            depth,
            posted: AtomicU32::new(0),
            reaped: AtomicU32::new(0),
            times_full: 0.into(),
        })
    }

    #[cold]
    pub fn note_full(&self) {
        self.times_full.fetch_add(1, Relaxed);
    }

    pub fn times_full(&self) -> u64 {
        self.times_full.load(Relaxed)
    }

    pub fn depth(&self) -> u32 {
        self.depth
    }

    #[inline(always)]
    fn record(&self, sequence: u32) -> Record {
        let cell = self.cells.at(sequence);
        Record {
            cookie: cell.cookie.load(Relaxed),
            length: cell.length.load(Relaxed),
            kind: cell.kind.load(Relaxed),
        }
    }

    /// For the poster, before it posts. Returns the sequence number, or `None` if there is no room.
    #[inline(always)]
    pub fn push(&self, record: Record) -> Option<u32> {
        let sequence = self.posted.load(Relaxed);
        if sequence == self.reaped.load(Acquire).wrapping_add(self.depth) {
            rarely();
            return None;
        }
        let cell = self.cells.at(sequence);
        cell.cookie.store(record.cookie, Relaxed);
        cell.length.store(record.length, Relaxed);
        cell.kind.store(record.kind, Relaxed);
        self.posted.store(sequence.wrapping_add(1), Release);
        Some(sequence)
    }

    /// For the poster, when the post of its last record was refused.
    pub fn take_back(&self) -> Record {
        let last = self.posted.load(Relaxed).wrapping_sub(1);
        self.posted.store(last, Release);
        self.record(last)
    }

    /// For the reaper. It also frees the earlier records, which succeeded in silence. `None` if
    /// the request is not outstanding.
    #[inline(always)]
    pub fn reap(&self, sequence: u32) -> Option<Record> {
        let oldest = self.reaped.load(Relaxed);
        if sequence.wrapping_sub(oldest) >= self.posted.load(Acquire).wrapping_sub(oldest) {
            rarely();
            return None;
        }
        let record = self.record(sequence);
        self.reaped.store(sequence.wrapping_add(1), Release);
        Some(record)
    }

    /// The sequence number that the next post will get.
    pub fn end(&self) -> u32 {
        self.posted.load(Acquire)
    }

    /// The oldest request before `end` that is owed a completion even if it succeeds.
    pub fn first_owed(&self, end: u32) -> Option<u32> {
        let oldest = self.reaped.load(Acquire);
        let span = Some(end.wrapping_sub(oldest)).filter(|span| *span <= self.depth)?;
        let mut sequences = (0..span).map(|step| oldest.wrapping_add(step));
        sequences.find(|&sequence| !self.record(sequence).is_suppressed())
    }

    /// The bytes that must move before the next completion.
    pub fn bytes_before_completion(&self) -> u64 {
        let (oldest, end) = (self.reaped.load(Acquire), self.end());
        let end = self.first_owed(end).map_or(end, |it| it.wrapping_add(1));
        let steps = 0..end.wrapping_sub(oldest).min(self.depth);
        let records = steps.map(|step| self.record(oldest.wrapping_add(step)));
        let transfers = records.filter(|record| record.operation() != DAT_DTO_BIND_MW);
        transfers.map(|record| u64::from(record.length)).sum()
    }

    /// Whether the request before `end` is outstanding, and will not be heard of if it succeeds.
    pub fn ends_in_silence(&self, end: u32) -> bool {
        self.outstanding_before(end) > 0 && self.record(end.wrapping_sub(1)).is_suppressed()
    }

    pub fn outstanding_before(&self, end: u32) -> u32 {
        let count = end.wrapping_sub(self.reaped.load(Acquire));
        if count <= self.depth { count } else { 0 }
    }

    pub fn outstanding(&self) -> u32 {
        let oldest = self.reaped.load(Acquire);
        self.end().wrapping_sub(oldest).min(self.depth)
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn a_record_keeps_every_operation_beside_the_longest_length() {
        for operation in 0..=DAT_IB_DTO_COLLECTIVES {
            let record = Record::transfer(7, operation, u32::MAX, true);
            assert_eq!(
                (record.operation(), record.length, record.is_suppressed()),
                (operation, u32::MAX, true)
            );
        }
    }
}
