//! A client's pool for one direction, shared fairly by its connections.

use super::counters::{Counter, Counters};
use crate::link::Pool;
use crate::proxy::{Block, Space};

/// What one connection may hold, beyond one block. More would fill no wire, and leave the cache.
const WINDOW_BYTES: usize = 2 << 20;

pub struct Staging {
    pub pool: Pool,
    space: Space,
    stall: Counter,
    /// The queue pairs that were refused, and whether space has come back since.
    starved: Vec<u32>,
    relieved: bool,
}

/// What one connection holds of a pool.
pub struct Share {
    owner: u32,
    held: usize,
    /// Refused, and not served since. A stall is counted once, however often it is tried.
    stalled: bool,
    listed_in: Option<usize>,
}

impl Share {
    pub fn new(owner: u32) -> Self {
        Self {
            owner,
            held: 0,
            stalled: false,
            listed_in: None,
        }
    }
}

impl Staging {
    pub fn new(pool: Pool, stall: Counter) -> Self {
        Self {
            space: Space::new(pool.length()),
            pool,
            stall,
            starved: Vec::new(),
            relieved: false,
        }
    }

    pub fn used(&self) -> usize {
        self.space.used()
    }

    /// Whether a segment that long can ever be staged.
    pub fn can_hold(&self, length: u32) -> bool {
        length as usize <= self.space.longest()
    }

    /// Past its first block, a connection gets no more than it leaves free. So peers that stop
    /// answering cannot take the pool from those that go on.
    pub fn take(&mut self, share: &mut Share, length: u32, counters: &Counters) -> Option<Block> {
        if share.held >= WINDOW_BYTES {
            return None;
        }
        let fair = share.held == 0 || share.held + 2 * length as usize <= self.space.free();
        let Some(block) = fair.then(|| self.space.take(length)).flatten() else {
            if !std::mem::replace(&mut share.stalled, true) {
                counters.count(self.stall);
                log::debug!(target: "perf", "queue pair {} waits for pool space", share.owner);
            }
            if share.listed_in.and_then(|place| self.starved.get(place)) != Some(&share.owner) {
                share.listed_in = Some(self.starved.len());
                self.starved.push(share.owner);
            }
            return None;
        };
        share.held += block.size();
        share.stalled = false;
        Some(block)
    }

    pub fn give_back(&mut self, share: &mut Share, block: Option<Block>) {
        if let Some(block) = block {
            share.held -= block.size();
            self.space.give_back(block);
            self.relieved = !self.starved.is_empty();
        }
    }

    /// The queue pairs that should try again, the longest starved first.
    pub fn take_relieved(&mut self) -> Option<Vec<u32>> {
        std::mem::take(&mut self.relieved).then(|| std::mem::take(&mut self.starved))
    }
}
