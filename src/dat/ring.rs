//! The requests that one queue of an endpoint has posted and not yet seen complete.
//!
//! One poster and one reaper use it at a time, each under its own lock, and share no lock.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::handle::Handle;
use super::sync::{AtomicU32, AtomicU64};
use crate::transport::express::require;
use dat_abi::*;
use sys::wheel::Wheel;

const OPERATION: u32 = 0xf << 1;
const SUPPRESSED: u32 = 1;

/// For a bind, the other bits of `kind` and `length` are the halves of an RMR's aligned handle.
#[derive(Clone, Copy)]
pub struct Record {
    pub cookie: u64,
    kind: u32,
    pub length: u32,
}

impl Record {
    #[inline]
    pub fn transfer(cookie: u64, operation: DAT_DTOS, length: u32, suppressed: bool) -> Self {
        Self {
            cookie,
            kind: operation << 1 | u32::from(suppressed),
            length,
        }
    }

    pub fn bind(cookie: u64, rmr: Handle, suppressed: bool) -> Self {
        let rmr = rmr.raw() as u64;
        let mut record = Self::transfer(cookie, DAT_DTO_BIND_MW, (rmr >> 32) as u32, suppressed);
        record.kind |= rmr as u32;
        record
    }

    #[inline]
    pub fn operation(self) -> DAT_DTOS {
        (self.kind & OPERATION) >> 1
    }

    #[inline]
    pub fn is_suppressed(self) -> bool {
        self.kind & SUPPRESSED != 0
    }

    /// A send, a write, a read or a receive, whose success is an event.
    #[inline]
    pub fn is_plain(self) -> bool {
        const { assert!(DAT_DTO_RECEIVE == 3) };
        self.kind & !(DAT_DTO_RECEIVE << 1) == 0
    }

    pub fn rmr(self) -> usize {
        (self.length as usize) << 32 | (self.kind & !(OPERATION | SUPPRESSED)) as usize
    }
}

#[derive(Default)]
#[cfg_attr(not(loom), derive(zerocopy::FromZeros))]
struct Cell {
    cookie: AtomicU64,
    kind: AtomicU32,
    length: AtomicU32,
}

/// Sequence numbers count posts, and wrap.
pub struct Ring {
    cells: Wheel<Cell>,
    depth: u32,
    posted: AtomicU32,
    reaped: AtomicU32,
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

impl Ring {
    /// `None` if memory is short.
    pub fn new(depth: u32) -> Option<Self> {
        Some(Self {
            cells: Wheel::new(cells(depth.next_power_of_two() as usize)?),
            depth,
            posted: AtomicU32::new(0),
            reaped: AtomicU32::new(0),
        })
    }

    pub fn depth(&self) -> u32 {
        self.depth
    }

    #[inline(always)]
    fn record(&self, sequence: u32) -> Record {
        let cell = self.cells.at(sequence);
        Record {
            cookie: cell.cookie.load(Relaxed),
            kind: cell.kind.load(Relaxed),
            length: cell.length.load(Relaxed),
        }
    }

    /// For the poster, before it posts. Returns the sequence number, or `None` if there is no room.
    #[inline(always)]
    pub fn push(&self, record: Record) -> Option<u32> {
        let sequence = self.posted.load(Relaxed);
        require!(sequence != self.reaped.load(Acquire).wrapping_add(self.depth));
        let cell = self.cells.at(sequence);
        cell.cookie.store(record.cookie, Relaxed);
        cell.kind.store(record.kind, Relaxed);
        cell.length.store(record.length, Relaxed);
        self.posted.store(sequence.wrapping_add(1), Release);
        Some(sequence)
    }

    /// For the poster, when the post of its last record was refused.
    pub fn take_back(&self) -> Record {
        let sequence = self.posted.load(Relaxed).wrapping_sub(1);
        self.posted.store(sequence, Release);
        self.record(sequence)
    }

    /// For the reaper. It also frees the earlier records, which succeeded in silence. `None` if
    /// the request is not outstanding, or is not `wanted`.
    #[inline(always)]
    pub fn reap_if(&self, sequence: u32, wanted: impl Fn(Record) -> bool) -> Option<Record> {
        let oldest = self.reaped.load(Relaxed);
        require!(sequence.wrapping_sub(oldest) < self.posted.load(Acquire).wrapping_sub(oldest));
        let record = self.record(sequence);
        require!(wanted(record));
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
