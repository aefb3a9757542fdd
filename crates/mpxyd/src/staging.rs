//! A client's pool for one direction, shared fairly by its connections.
//!
//! A connection whose peer takes nothing keeps what it has staged, and enough of those fill any
//! pool. So one that gets no room at all is given an overflow buffer of its own.

use super::config::Config;
use super::counters::{Counter, Counters};
use proxy::link::Pool;
use proxy::{Block, Space};
use sys::error::{Error, ErrorKind, Result};

/// What one connection may hold, beyond one block. More would fill no wire, and leave the cache.
const WINDOW_BYTES: usize = 2 << 20;

pub struct Staging {
    pool: Pool,
    space: Space,
    stall: Counter,
    /// The queue pairs that were refused, and whether space has come back since.
    waiting: Vec<u32>,
    relieved: bool,
    /// The size of the overflow buffers that are longer than a segment.
    long_overflow_bytes: usize,
    /// The overflow buffers to make, by queue pair and length, and to free. Both can take long.
    pub wanted: Vec<(u32, usize)>,
    pub unwanted: Vec<Pool>,
}

/// Where a segment is staged. It must be given back.
#[must_use]
pub enum Place {
    Pooled(Block),
    Overflow,
}

#[derive(Default)]
enum Overflow {
    #[default]
    None,
    Wanted,
    Failed(Error),
    Free(Pool),
    Used(Pool),
}

/// What one connection holds.
#[derive(Default)]
pub struct Share {
    owner: u32,
    pooled_bytes: usize,
    overflow: Overflow,
    /// Its part of [`Staging::long_overflow_bytes`].
    long_overflow_bytes: usize,
    /// Refused, and not served since. A stall is counted once, however often it is tried.
    stalled: bool,
    listed_in: Option<usize>,
}

impl Share {
    pub fn new(owner: u32) -> Self {
        Self {
            owner,
            ..Self::default()
        }
    }

    /// If so, its own traffic will bring it room.
    pub fn holds_any(&self) -> bool {
        self.pooled_bytes > 0 || matches!(self.overflow, Overflow::Used(_))
    }
}

impl Staging {
    pub fn new(pool: Pool, stall: Counter) -> Self {
        Self {
            space: Space::new(pool.length()),
            pool,
            stall,
            waiting: Vec::new(),
            relieved: false,
            long_overflow_bytes: 0,
            wanted: Vec::new(),
            unwanted: Vec::new(),
        }
    }

    pub fn used(&self) -> usize {
        self.space.used() + self.long_overflow_bytes
    }

    /// Whether the pool has room for a segment that long when it is empty.
    pub fn can_hold(&self, length: u32) -> bool {
        length as usize <= self.space.longest()
    }

    /// The memory that holds `place`, and the offset in it. An empty segment has no place.
    pub fn locate<'a>(&'a self, share: &'a Share, place: Option<&Place>) -> (&'a Pool, usize) {
        match (place, &share.overflow) {
            (Some(Place::Pooled(block)), _) => (&self.pool, block.offset()),
            (Some(Place::Overflow), Overflow::Used(buffer)) => (buffer, 0),
            _ => (&self.pool, 0),
        }
    }

    /// Past its first block, a connection gets no more than it leaves free.
    pub fn take_pooled(&mut self, share: &mut Share, length: u32) -> Option<Place> {
        if matches!(share.overflow, Overflow::Wanted) {
            return None;
        }
        let held = share.pooled_bytes;
        let fair =
            held == 0 || (held < WINDOW_BYTES && held + 2 * length as usize <= self.space.free());
        let block = fair.then(|| self.space.take(length))??;
        share.pooled_bytes += block.size();
        share.stalled = false;
        if matches!(share.overflow, Overflow::Free(_) | Overflow::Failed(_)) {
            self.drop_overflow(share);
        }
        Some(Place::Pooled(block))
    }

    /// `None` means that the queue pair gets a turn when it is worth trying again. An error means
    /// that there will be no room.
    pub fn take(
        &mut self,
        share: &mut Share,
        length: u32,
        (config, counters): (&Config, &Counters),
    ) -> Result<Option<Place>> {
        if let Some(place) = self.take_pooled(share, length) {
            return Ok(Some(place));
        }
        if share.pooled_bytes < WINDOW_BYTES && !std::mem::replace(&mut share.stalled, true) {
            counters.count(self.stall);
            log::debug!(target: "perf", "queue pair {} waits for pool space", share.owner);
        }
        if share.holds_any() {
            return Ok(None);
        }
        match std::mem::take(&mut share.overflow) {
            Overflow::Free(buffer) if buffer.length() >= length as usize => {
                share.overflow = Overflow::Used(buffer);
                return Ok(Some(Place::Overflow));
            }
            Overflow::Failed(error) if !self.can_hold(length) => return Err(error),
            waiting @ (Overflow::Wanted | Overflow::Failed(_)) => share.overflow = waiting,
            outgrown => {
                share.overflow = outgrown;
                self.drop_overflow(share);
                self.want_overflow(share, length, config)?;
            }
        }
        if share.listed_in.and_then(|place| self.waiting.get(place)) != Some(&share.owner) {
            share.listed_in = Some(self.waiting.len());
            self.waiting.push(share.owner);
        }
        Ok(None)
    }

    /// Every connection may have one of a segment. Longer ones wait for `buffer_overflow_mb`.
    fn want_overflow(&mut self, share: &mut Share, length: u32, config: &Config) -> Result<()> {
        let most = (config.buffer_overflow_mb as usize) << 20;
        if length > config.buffer_segment_size {
            if length as usize > most && !self.can_hold(length) {
                let cause = format!("a message of {length} bytes is above buffer_overflow_mb");
                return Err(Error::new(ErrorKind::Exhausted, cause));
            } else if self.long_overflow_bytes + length as usize > most {
                return Ok(());
            }
            share.long_overflow_bytes = length as usize;
            self.long_overflow_bytes += length as usize;
        }
        share.overflow = Overflow::Wanted;
        let length = length.max(config.buffer_segment_size);
        self.wanted.push((share.owner, length as usize));
        Ok(())
    }

    /// Takes a buffer that was [`wanted`](Self::wanted), if its connection still waits for it.
    pub fn on_overflow_made(&mut self, share: Option<&mut Share>, made: Result<Pool>) {
        let share = share.filter(|share| matches!(share.overflow, Overflow::Wanted));
        match (share, made) {
            (Some(share), Ok(buffer)) => share.overflow = Overflow::Free(buffer),
            (Some(share), Err(error)) => {
                log::warn!("queue pair {}: {error}", share.owner);
                self.drop_overflow(share);
                share.overflow = Overflow::Failed(error);
            }
            (None, made) => self.unwanted.extend(made.ok()),
        }
    }

    pub fn give_back(&mut self, share: &mut Share, place: Option<Place>) {
        match place {
            Some(Place::Pooled(block)) => {
                share.pooled_bytes -= block.size();
                self.space.give_back(block);
                self.relieved = !self.waiting.is_empty();
            }
            // Others may wait for a long one's bytes.
            Some(Place::Overflow) if share.long_overflow_bytes > 0 => self.drop_overflow(share),
            Some(Place::Overflow) => {
                share.overflow = match std::mem::take(&mut share.overflow) {
                    Overflow::Used(buffer) => Overflow::Free(buffer),
                    other => other,
                }
            }
            None => {}
        }
    }

    /// Nothing may be staged in it.
    pub fn drop_overflow(&mut self, share: &mut Share) {
        let overflow = std::mem::take(&mut share.overflow);
        if let Overflow::Free(buffer) | Overflow::Used(buffer) = overflow {
            self.unwanted.push(buffer);
        }
        if share.long_overflow_bytes > 0 {
            self.long_overflow_bytes -= std::mem::take(&mut share.long_overflow_bytes);
            self.relieved = !self.waiting.is_empty();
        }
    }

    /// The queue pairs that should try again, the one that has waited longest first.
    pub fn take_relieved(&mut self) -> Option<Vec<u32>> {
        std::mem::take(&mut self.relieved).then(|| std::mem::take(&mut self.waiting))
    }
}
