//! The requests that are with the daemon. It sees to it that each completes once and in order,
//! whatever the daemon says, and also when the daemon says no more.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::queue::Tray;
use fabric::{Completion, PostError, Status, Token};
use proxy::mix::MOST_POSTED;

/// The daemon knows a request by its lane, above this many bits of its sequence number.
const SEQUENCE_BITS: u32 = 24;
const SEQUENCE_MASK: u64 = (1 << SEQUENCE_BITS) - 1;

/// One queue of an endpoint, whose serial is never 0.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LaneId(u64);

impl LaneId {
    pub fn requests(serial: u64) -> Self {
        Self(2 * serial)
    }

    pub fn receives(serial: u64) -> Self {
        Self(2 * serial + 1)
    }

    fn serial(self) -> u64 {
        self.0 / 2
    }

    fn both(serial: u64) -> [Self; 2] {
        [Self::receives(serial), Self::requests(serial)]
    }
}

#[derive(Clone, Copy)]
pub struct Posted {
    pub id: u64,
    pub signalled: bool,
}

struct Lane {
    tray: Arc<Tray>,
    posted: VecDeque<Posted>,
    /// The sequence number of the first.
    oldest: u64,
    ended: bool,
    faces_original: bool,
}

#[derive(Default)]
pub struct Ledger {
    lanes: BTreeMap<LaneId, Lane>,
    /// The requests of all lanes that have not ended.
    posted: usize,
    /// The watched queues that have got a completion.
    pub ready: Vec<Token>,
    /// The serials of the endpoints of which a request has failed after its completion.
    pub failed: Vec<Token>,
}

impl Lane {
    /// Its part of [`Ledger::posted`].
    fn counted(&self) -> usize {
        if self.ended { 0 } else { self.posted.len() }
    }

    /// Takes out the request at `place`, and those before it, which succeeded in silence.
    fn take(&mut self, place: usize) -> Option<Posted> {
        let request = *self.posted.get(place)?;
        self.posted.drain(..=place);
        self.oldest += place as u64 + 1;
        Some(request)
    }

    /// An unsignalled request may well have succeeded, so it is flushed only if `all`.
    fn flush(&mut self, all: bool, ready: &mut Vec<Token>) {
        self.ended = true;
        while let Some(place) = self.posted.iter().position(|it| all || it.signalled)
            && let Some(request) = self.take(place)
        {
            ready.extend(
                self.tray
                    .push(Completion::plain(request.id, Status::Flushed, 0)),
            );
        }
    }
}

impl Ledger {
    pub fn open(&mut self, id: LaneId, tray: Arc<Tray>, depth: u32) {
        let lane = Lane {
            tray,
            posted: VecDeque::with_capacity(depth as usize),
            oldest: 0,
            ended: false,
            faces_original: false,
        };
        self.lanes.insert(id, lane);
    }

    pub fn forget(&mut self, serial: u64) {
        for id in LaneId::both(serial) {
            self.posted -= self.lanes.remove(&id).map_or(0, |lane| lane.counted());
        }
    }

    /// Notes that an endpoint's peer is the original.
    pub fn meet_original(&mut self, serial: u64) {
        (self.lanes.entry(LaneId::requests(serial))).and_modify(|lane| lane.faces_original = true);
    }

    pub fn faces_original(&self, serial: u64) -> bool {
        (self.lanes.get(&LaneId::requests(serial))).is_some_and(|lane| lane.faces_original)
    }

    /// The daemon's name for the request. `None` if the lane has ended, and it is flushed already.
    pub fn enter(&mut self, id: LaneId, request: Posted) -> Result<Option<u64>, PostError> {
        let lane = self.lanes.get_mut(&id).ok_or(PostError::QueueFull)?;
        if lane.ended {
            lane.take(lane.posted.len().saturating_sub(1));
            lane.posted.push_back(request);
            lane.flush(true, &mut self.ready);
            return Ok(None);
        } else if self.posted == MOST_POSTED {
            return Err(PostError::QueueFull);
        }
        self.posted += 1;
        let sequence = lane.oldest + lane.posted.len() as u64;
        lane.posted.push_back(request);
        Ok(Some(id.0 << SEQUENCE_BITS | sequence & SEQUENCE_MASK))
    }

    /// `None` for a request that is not with the daemon: it is flushed, or its endpoint has gone.
    pub fn complete(&mut self, completion: Completion) -> Option<()> {
        let lane_id = LaneId(completion.id >> SEQUENCE_BITS);
        let lane = self.lanes.get_mut(&lane_id)?;
        let place = (completion.id.wrapping_sub(lane.oldest) & SEQUENCE_MASK) as usize;
        if place >= lane.posted.len() {
            // The original's daemon reports an error after an eager success, and stays connected.
            if !matches!(completion.status, Status::Success | Status::Flushed) {
                self.failed.push(Token(lane_id.serial()));
            }
            return None;
        }
        self.posted -= lane.counted().min(place + 1);
        // The original's daemon may report an error ahead of its turn. Those that it passes over
        // are owed an outcome all the same.
        for _ in 0..place {
            let skipped = lane.take(0)?;
            if skipped.signalled {
                let flushed = Completion::plain(skipped.id, Status::Flushed, 0);
                self.ready.extend(lane.tray.push(flushed));
            }
        }
        let id = lane.take(0)?.id;
        (self.ready).extend(lane.tray.push(Completion { id, ..completion }));
        Some(())
    }

    /// Flushes what an endpoint whose connection has ended is still owed.
    pub fn end(&mut self, serial: u64, all: bool) {
        for id in LaneId::both(serial) {
            if let Some(lane) = self.lanes.get_mut(&id) {
                self.posted -= lane.counted();
                lane.flush(all, &mut self.ready);
            }
        }
    }
}
