//! The queues of endpoints that complete on an EVD.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::{Evd, Owner, State, WorkId};
use crate::dat::refusal::{Outcome, Refusal};
use crate::dat::ring::Ring;
use crate::dat::slab::Slab;
use crate::dat::srq::{Pool, Share};
use dat_abi::*;
use fabric::{Completion, Status};

/// How long a call waits for the transport to flush a queue. We flush the rest ourselves only once
/// the endpoint is gone, since until then the buffers may be in use.
const FLUSH_PATIENCE: Duration = Duration::from_millis(500);
const FLUSH_PAUSE: Duration = Duration::from_micros(50);

pub(super) struct Lane {
    pub ring: Arc<Ring>,
    pub owner: Owner,
}

#[derive(Default)]
pub(super) struct Lanes {
    pub own: Slab<Lane>,
    /// The endpoints that receive from a shared queue, by their queue pair.
    pub shared: BTreeMap<u32, (Arc<Share>, Owner)>,
    /// Shared queues with a watermark, which must be checked whether or not the consumer polls.
    pub marked: Vec<Weak<Pool>>,
    /// How many completions the lanes can owe at once.
    demand: u64,
    queue_depth: u32,
}

impl Lanes {
    pub fn new(queue_depth: u32) -> Self {
        Self {
            queue_depth,
            ..Self::default()
        }
    }
}

impl Evd {
    pub(super) fn deepen(&self, state: &mut State, depth: u32) -> sys::error::Result<()> {
        if let Some(queue) = self
            .queue
            .as_ref()
            .filter(|_| depth > state.lanes.queue_depth)
        {
            queue.resize(depth)?;
            state.lanes.queue_depth = depth;
        }
        Ok(())
    }

    /// Keeps the completion queue deep enough for all that is owed, whatever the EVD's length.
    fn provide(&self, state: &mut State, completions: u32) {
        state.lanes.demand += u64::from(completions);
        if state.lanes.demand > state.lanes.queue_depth.into() {
            let deepest = self.ia.adapter.limits().completion_depth;
            let depth = state.lanes.demand.next_power_of_two().min(deepest.into());
            if let Err(error) = self.deepen(state, depth as u32) {
                log::debug!("the completion queue stays at its depth: {error}");
            }
        }
    }

    /// Follows a change in the depth of a shared queue that completes here.
    pub(in crate::dat) fn adjust_demand(&self, from: u32, to: u32) {
        let mut state = self.state.lock();
        state.lanes.demand -= u64::from(from);
        self.provide(&mut state, to);
    }

    pub(in crate::dat) fn follow_watermarks(&self, pool: &Arc<Pool>) {
        let pool = Arc::downgrade(pool);
        let mut state = self.state.lock();
        if !state.lanes.marked.iter().any(|known| known.ptr_eq(&pool)) {
            state.lanes.marked.push(pool);
        }
        drop(state);
        self.attend();
    }
}

/// One queue of an endpoint, on its EVD. Dropping it flushes what the queue still owes.
pub struct Attachment {
    pub evd: Arc<Evd>,
    pub ring: Arc<Ring>,
    pub key: u32,
    demand: u32,
}

impl Attachment {
    /// `spare` is room in the completion queue beyond the consumer's own requests.
    pub fn new(evd: &Arc<Evd>, depth: u32, spare: u32, owner: Owner) -> Outcome<Self> {
        let refusal = |cause| Refusal::exhausted(DAT_RESOURCE_TEP, cause);
        let ring = Arc::new(Ring::new(depth).ok_or_else(|| refusal("no memory for the queue"))?);
        let mut state = evd.state.lock();
        let key = state.lanes.own.insert(Lane {
            ring: ring.clone(),
            owner,
        });
        let key = key.ok_or_else(|| refusal("the EVD serves as many queues as it can"))?;
        let demand = depth + spare;
        evd.provide(&mut state, demand);
        Ok(Self {
            evd: evd.clone(),
            ring,
            key,
            demand,
        })
    }

    /// Waits, though not for long, until all that is posted by now has completed. Call it with no
    /// lock held, since the completions may need the transport's thread.
    pub fn settle(&self) {
        let (end, start) = (self.ring.end(), Instant::now());
        let mut pause = Duration::ZERO;
        while self.ring.first_owed(end).is_some() && start.elapsed() < FLUSH_PATIENCE {
            std::thread::sleep(std::mem::replace(&mut pause, FLUSH_PAUSE));
            self.evd.complete(&[]);
        }
    }

    fn flush(&self, state: &mut State) {
        let end = self.ring.end();
        self.evd.pull_unasked(state, usize::MAX);
        while let Some(sequence) = self.ring.first_owed(end) {
            let id = WorkId::Own {
                lane: self.key,
                sequence,
            }
            .into();
            self.evd
                .absorb(state, &Completion::plain(id, Status::Flushed, 0));
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.evd.change(|state| {
            self.flush(state);
            state.lanes.own.remove(self.key);
            state.lanes.demand -= u64::from(self.demand);
        });
    }
}

/// The receiving side of an endpoint that has a shared queue, on its EVD.
pub struct SharedAttachment {
    pub evd: Arc<Evd>,
    share: Arc<Share>,
    queue_pair: u32,
}

impl SharedAttachment {
    pub fn new(evd: &Arc<Evd>, share: &Arc<Share>, queue_pair: u32, owner: Owner) -> Self {
        (evd.state.lock().lanes.shared).insert(queue_pair, (share.clone(), owner));
        share.pool.join(evd);
        Self {
            evd: evd.clone(),
            share: share.clone(),
            queue_pair,
        }
    }
}

impl Drop for SharedAttachment {
    fn drop(&mut self) {
        self.evd.change(|state| {
            self.evd.pull_unasked(state, usize::MAX);
            // The queue pair is gone by now, and another may have its number.
            let known = state.lanes.shared.get(&self.queue_pair);
            if known.is_some_and(|(share, _)| Arc::ptr_eq(share, &self.share)) {
                state.lanes.shared.remove(&self.queue_pair);
            }
        });
        self.share.pool.leave(&self.evd);
    }
}
