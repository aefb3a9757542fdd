//! A completion queue, whose polls also do the port's work.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, fence};

use fabric::{Completion, Sleep, Token};
use sys::error::Result;
use sys::hint::unlikely;

use crate::engine::lock::Shared;
use crate::local::batch::Batch;
use crate::local::completions::{QUEUE_BITS, QueueId};
use crate::local::delivery::Caller;
use crate::local::news::Due;
use crate::local::state::exhausted;
use crate::shm::port::Port;

pub struct CompletionQueue {
    pub(crate) shared: Arc<Shared>,
    pub(crate) id: QueueId,
    /// That of `shared`, one load nearer.
    port: Arc<Port>,
    filled: Arc<AtomicBool>,
}

impl CompletionQueue {
    pub(crate) fn new(shared: Arc<Shared>, token: Token) -> Result<Self> {
        let filled = Arc::new(AtomicBool::new(false));
        let id = shared.lock().local.completions.add(token, filled.clone());
        let id = id.ok_or_else(|| exhausted(1 << QUEUE_BITS, "completion queues"))?;
        Ok(Self {
            port: shared.port.clone(),
            shared,
            id,
            filled,
        })
    }

    /// Fills an empty batch with the oldest completions. Receives that this very poll fills go there with
    /// no detour through the queue.
    #[inline(never)]
    pub fn poll_batch(&self, batch: &mut Batch) {
        debug_assert!(batch.is_empty());
        batch.clear();
        let mut locked = self.shared.lock();
        let (engine, port) = (&mut *locked, &*self.port);
        if !self.filled.load(Relaxed) {
            if !unlikely(!port.doorbell().is_silent())
                && let Some(active) = port.active.most_promising()
            {
                (engine.shm).deliver_batch(active, &mut engine.local, Some((self.id, batch)));
            }
            if batch.is_empty() && !port.is_quiet() {
                engine.progress(Caller::Consumer);
            }
        }
        if batch.is_empty() && self.filled.load(Relaxed) {
            engine.local.completions.pop_batch(self.id, batch);
        }
        locked.unlock();
    }
}

impl fabric::CompletionQueue for CompletionQueue {
    #[inline(always)]
    fn is_quiet(&self) -> bool {
        self.port.note_poll();
        !self.filled.load(Relaxed) && self.port.is_quiet() && {
            // What has just left a ring is seen in its new place.
            fence(Acquire);
            !self.filled.load(Relaxed)
        }
    }

    fn poll(&self) -> Option<Completion> {
        let mut engine = self.shared.lock();
        if !self.filled.load(Relaxed) && !self.port.is_quiet() {
            engine.progress(Caller::Consumer);
        }
        engine.local.completions.pop(self.id)
    }

    fn poll_unasked(&self) -> Option<Completion> {
        let mut engine = self.shared.lock();
        if !self.filled.load(Relaxed) {
            engine.progress_unasked();
            engine.hasten_closing();
        }
        engine.local.completions.pop(self.id)
    }

    fn resize(&self, _depth: u32) -> Result<()> {
        Ok(())
    }

    fn arm(&self) -> Result<Sleep> {
        let (doorbell, mut engine) = (self.port.doorbell(), self.shared.lock());
        engine.local.completions.set_armed(self.id, true);
        engine.leave_network_to_thread();
        Ok(Sleep::Futex {
            address: ptr::from_ref(doorbell.futex()) as usize,
            expected: doorbell.add_waiter(),
        })
    }

    fn disarm(&self) {
        let mut engine = self.shared.lock();
        engine.local.completions.set_armed(self.id, false);
        (self.port.doorbell()).remove_waiter(!engine.local.completions.any_armed());
        // A sender that woke us has woken nobody else, whichever queue its entry is for.
        engine.progress(Caller::Consumer);
    }

    fn wake(&self) {
        let local = &mut self.shared.lock().local;
        if local.completions.is_armed(self.id) {
            local.news.due |= Due::WAKE_WAITERS;
        }
    }

    fn watch(&self) {
        let mut engine = self.shared.lock();
        engine.local.completions.watch(self.id);
        if engine.local.completions.any_watched() && engine.thread.consumer_polls {
            self.port.doorbell().thread_sleeps(true);
            engine.leave_network_to_thread();
        }
    }
}

impl Drop for CompletionQueue {
    fn drop(&mut self) {
        self.shared.lock().local.completions.remove(self.id);
    }
}
