//! Attaching the work queues of endpoints to an EVD.

use std::sync::Arc;
use std::time::{Duration, Instant};

use dat_abi::*;
use fabric::{Completion, Status};

use super::dispatcher::Evd;
use super::owner::Owner;
use super::state::State;
use super::work_id::WorkId;
use crate::dat::outstanding::Outstanding;
use crate::dat::refusal::{Outcome, Refusal};
use crate::dat::shared_buffers::{Pool, Share};

/// How long a call waits for the transport to flush a queue. We flush the rest ourselves only once
/// the endpoint is gone, since until then the buffers may be in use.
const FLUSH_PATIENCE: Duration = Duration::from_millis(500);
const FLUSH_PAUSE: Duration = Duration::from_micros(50);

impl Evd {
    pub(super) fn deepen(&self, state: &mut State, depth: u32) -> sys::error::Result<()> {
        if let Some(queue) = &self.queue
            && depth > state.work_queues.completion_depth
        {
            queue.resize(depth)?;
            state.work_queues.completion_depth = depth;
        }
        Ok(())
    }

    /// Keeps the completion queue deep enough for all that is owed, whatever the EVD's length.
    fn provide(&self, state: &mut State, completions: u32) {
        state.work_queues.demand += u64::from(completions);
        let demand = state.work_queues.demand;
        if demand > state.work_queues.completion_depth.into() {
            let deepest = self.ia.adapter.limits().completion_depth;
            let depth = demand.next_power_of_two().min(deepest.into());
            if let Err(error) = self.deepen(state, depth as u32) {
                log::debug!("the completion queue stays at its depth: {error}");
            }
        }
    }

    /// Follows a change in the depth of a shared queue that completes here.
    pub(in crate::dat) fn adjust_demand(&self, from: u32, to: u32) {
        let mut state = self.state.lock();
        state.work_queues.demand -= u64::from(from);
        self.provide(&mut state, to);
    }

    pub(in crate::dat) fn attach_shared(&self, queue_pair: u32, share: &Arc<Share>, owner: Owner) {
        let mut state = self.state.lock();
        (state.work_queues.shared).insert(queue_pair, (share.clone(), owner));
        // With a watermark, each dequeue passes its event through there.
        state.events.reserve(1);
    }

    pub(in crate::dat) fn detach_shared(&self, queue_pair: u32, share: &Arc<Share>) {
        self.change(|state| {
            self.pull_unasked(state, usize::MAX);
            // The queue pair is gone by now, and another may have its number.
            let shared = &mut state.work_queues.shared;
            if (shared.get(&queue_pair)).is_some_and(|(known, _)| Arc::ptr_eq(known, share)) {
                shared.remove(&queue_pair);
            }
        });
    }

    pub(in crate::dat) fn follow_watermarks(&self, pool: &Arc<Pool>) {
        let pool = Arc::downgrade(pool);
        let mut state = self.state.lock();
        let marked = &mut state.work_queues.marked;
        if !marked.iter().any(|known| known.ptr_eq(&pool)) {
            marked.push(pool);
        }
        drop(state);
        self.attend();
    }
}

/// One queue of an endpoint, on its EVD. Dropping it flushes what the queue still owes.
pub struct Attachment {
    pub evd: Arc<Evd>,
    pub outstanding: Arc<Outstanding>,
    pub key: u32,
    demand: u32,
}

impl Attachment {
    /// `spare` is room in the completion queue beyond the consumer's own requests.
    pub fn new(evd: &Arc<Evd>, depth: u32, spare: u32, owner: Owner) -> Outcome<Self> {
        let refusal = |cause| Refusal::exhausted(DAT_RESOURCE_TEP, cause);
        let outstanding =
            Arc::new(Outstanding::new(depth).ok_or_else(|| refusal("no memory for the queue"))?);
        let mut state = evd.state.lock();
        let key = state.work_queues.own.insert((outstanding.clone(), owner));
        let key = key.ok_or_else(|| refusal("the EVD serves as many queues as it can"))?;
        let demand = depth + spare;
        evd.provide(&mut state, demand);
        Ok(Self {
            evd: evd.clone(),
            outstanding,
            key,
            demand,
        })
    }

    pub fn is_idle(&self) -> bool {
        let end = self.outstanding.end();
        self.outstanding.first_owed(end).is_none()
    }

    /// Takes in the completions that have come, and says whether any request is left. It locks even
    /// if none is: a thread that dequeues frees a request's record before it notes its failure.
    pub fn reap(&self) -> bool {
        self.evd.change(|state| {
            if self.outstanding.outstanding() > 0 {
                self.evd.pull_unasked(state, usize::MAX);
            }
            self.outstanding.outstanding() > 0
        })
    }

    /// Waits, though not for long, until all that is posted by now has completed. Call it with no
    /// lock held, since the completions may need the transport's thread.
    pub fn settle(&self) {
        let end = self.outstanding.end();
        self.wait_until(|| self.outstanding.first_owed(end).is_none());
    }

    /// Gives up after a while. Call it with no lock held.
    pub fn wait_until(&self, is_done: impl Fn() -> bool) {
        let (start, mut pause) = (Instant::now(), Duration::ZERO);
        while !is_done() && start.elapsed() < FLUSH_PATIENCE {
            std::thread::sleep(std::mem::replace(&mut pause, FLUSH_PAUSE));
            self.evd.complete([]);
        }
    }

    fn flush(&self, state: &mut State) {
        let (queue, end) = (self.key, self.outstanding.end());
        self.evd.pull_unasked(state, usize::MAX);
        while let Some(sequence) = self.outstanding.first_owed(end) {
            let id = WorkId::Own { queue, sequence }.into();
            let flushed = Completion::plain(id, Status::Flushed, 0);
            self.evd.absorb(state, flushed);
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        self.evd.change(|state| {
            self.flush(state);
            state.work_queues.own.remove(self.key);
            state.work_queues.demand -= u64::from(self.demand);
        });
    }
}
