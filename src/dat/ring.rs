//! The requests that one queue of an endpoint has posted and not yet seen complete.
//!
//! One poster and one reaper use it at a time, each under its own lock, and share no lock.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::abi::*;
use super::handle::Handle;
use super::sync::{AtomicU32, AtomicU64};

const OPERATION: u64 = 0xf;
const SUPPRESSED: u64 = 0x10;

#[derive(Clone, Copy)]
pub struct Record {
    pub cookie: u64,
    /// The operation and the suppressed bit, below either a length or an RMR's aligned handle.
    detail: u64,
}

impl Record {
    #[inline]
    pub fn transfer(cookie: u64, operation: DAT_DTOS, length: u32, suppressed: bool) -> Self {
        let flag = if suppressed { SUPPRESSED } else { 0 };
        let detail = u64::from(length) << 32 | flag | u64::from(operation);
        Self { cookie, detail }
    }

    pub fn bind(cookie: u64, rmr: Handle, suppressed: bool) -> Self {
        let mut record = Self::transfer(cookie, DAT_DTO_BIND_MW, 0, suppressed);
        record.detail |= rmr.raw() as u64;
        record
    }

    #[inline]
    pub fn operation(self) -> DAT_DTOS {
        (self.detail & OPERATION) as DAT_DTOS
    }

    #[inline]
    pub fn is_suppressed(self) -> bool {
        self.detail & SUPPRESSED != 0
    }

    /// A send, a write, a read or a receive, whose success is an event.
    #[inline]
    pub fn is_plain(self) -> bool {
        const { assert!(DAT_DTO_RECEIVE == 3) };
        self.detail & (SUPPRESSED | OPERATION) <= DAT_DTO_RECEIVE.into()
    }

    #[inline]
    pub fn length(self) -> u32 {
        (self.detail >> 32) as u32
    }

    pub fn rmr(self) -> usize {
        (self.detail & !(OPERATION | SUPPRESSED)) as usize
    }
}

/// Sequence numbers count posts, and wrap.
pub struct Ring {
    cells: Box<[[AtomicU64; 2]]>,
    depth: u32,
    posted: AtomicU32,
    reaped: AtomicU32,
}

/// Zeroed by the allocator, so that a deep queue costs only the pages that it reaches.
#[cfg(not(loom))]
fn cells(count: usize) -> Option<Box<[[AtomicU64; 2]]>> {
    zerocopy::FromZeros::new_box_zeroed_with_elems(count).ok()
}

#[cfg(loom)]
fn cells(count: usize) -> Option<Box<[[AtomicU64; 2]]>> {
    Some((0..count).map(|_| Default::default()).collect())
}

impl Ring {
    /// `None` if memory is short.
    pub fn new(depth: u32) -> Option<Self> {
        Some(Self {
            cells: cells(depth.next_power_of_two() as usize)?,
            depth,
            posted: AtomicU32::new(0),
            reaped: AtomicU32::new(0),
        })
    }

    pub fn depth(&self) -> u32 {
        self.depth
    }

    #[inline]
    fn cell(&self, sequence: u32) -> &[AtomicU64; 2] {
        &self.cells[sequence as usize & (self.cells.len() - 1)]
    }

    #[inline]
    fn record(&self, sequence: u32) -> Record {
        let [cookie, detail] = self.cell(sequence);
        let (cookie, detail) = (cookie.load(Relaxed), detail.load(Relaxed));
        Record { cookie, detail }
    }

    /// For the poster, before it posts. Returns the sequence number, or `None` if there is no room.
    #[inline]
    pub fn push(&self, record: Record) -> Option<u32> {
        let sequence = self.posted.load(Relaxed);
        if sequence.wrapping_sub(self.reaped.load(Acquire)) >= self.depth {
            return None;
        }
        let [cookie, detail] = self.cell(sequence);
        cookie.store(record.cookie, Relaxed);
        detail.store(record.detail, Relaxed);
        self.posted.store(sequence.wrapping_add(1), Release);
        Some(sequence)
    }

    /// For the poster, when the post of its last record was refused.
    pub fn take_back(&self, sequence: u32) {
        self.posted.store(sequence, Release);
    }

    /// For the reaper. It also frees the earlier records, which succeeded in silence. `None` if
    /// the request is not outstanding, or is not `wanted`.
    #[inline]
    pub fn reap_if(&self, sequence: u32, wanted: impl Fn(Record) -> bool) -> Option<Record> {
        let oldest = self.reaped.load(Relaxed);
        if sequence.wrapping_sub(oldest) >= self.posted.load(Acquire).wrapping_sub(oldest) {
            return None;
        }
        let record = Some(self.record(sequence)).filter(|record| wanted(*record))?;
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

    pub fn outstanding(&self) -> u32 {
        let oldest = self.reaped.load(Acquire);
        self.end().wrapping_sub(oldest).min(self.depth)
    }
}
