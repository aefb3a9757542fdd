//! The seam's completion queue, and the ways in which a poll finds its work.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::completions::{QUEUES, QueueId};
use super::engine::{Engine, Locked, Port, Shared, exhausted};
use super::progress::Drainer;
use super::ring::Kind;
use crate::error::Result;
use crate::fabric::biased::BiasedGuard;
use crate::fabric::{Completion, CompletionQueue, Sleep, Token};

pub struct ShmQueue {
    pub(super) shared: Arc<Shared>,
    pub(super) id: QueueId,
    /// That of `shared`, one load nearer.
    port: Arc<Port>,
    filled: Arc<AtomicBool>,
}

impl ShmQueue {
    pub(super) fn new(shared: Arc<Shared>, token: Token) -> Result<Self> {
        let filled = Arc::new(AtomicBool::new(false));
        let id = shared.lock().completions.add(token, filled.clone());
        let id = id
            .ok_or_else(|| exhausted(format!("shm has {} completion queues", QUEUES.capacity())))?;
        Ok(Self {
            port: shared.port.clone(),
            shared,
            id,
            filled,
        })
    }

    /// `Some` is the poll's answer. After a write, more may be waiting behind it.
    #[inline(always)]
    fn take(&self, engine: &mut Engine, only: Option<Kind>) -> Option<Option<Completion>> {
        match engine.take_quickly(self.id, only)? {
            None if !self.port.is_quiet() => None,
            taken => Some(taken),
        }
    }

    #[inline(always)]
    fn poll_for_short(&self, kind: Kind) -> Option<Completion> {
        let mut engine = self.shared.lock_lightly();
        if !self.filled.load(Relaxed)
            && let Some(taken) = self.take(&mut engine, Some(kind))
        {
            return taken;
        }
        self.poll_further(engine)
    }

    /// One function for each kind, or their values would crowd each other out of the registers.
    #[inline(never)]
    fn poll_for_send(&self) -> Option<Completion> {
        self.poll_for_short(Kind::Send)
    }

    #[inline(never)]
    fn poll_for_write(&self) -> Option<Completion> {
        self.poll_for_short(Kind::Write)
    }

    #[inline(never)]
    fn poll_further(&self, engine: BiasedGuard<'_, Engine>) -> Option<Completion> {
        let mut engine = Locked::from(engine);
        if !self.filled.load(Relaxed) {
            if let Some(taken) = self.take(&mut engine, None) {
                return taken;
            }
            engine.progress(Drainer::Consumer);
        }
        engine.completions.pop(self.id)
    }
}

impl CompletionQueue for ShmQueue {
    #[inline(always)]
    fn is_quiet(&self) -> bool {
        self.port.note_poll();
        self.port.is_quiet() && !self.filled.load(Relaxed)
    }

    #[inline(always)]
    fn poll(&self) -> Option<Completion> {
        match self.port.hot.expect_write() {
            true => self.poll_for_write(),
            false => self.poll_for_send(),
        }
    }

    fn poll_unasked(&self) -> Option<Completion> {
        let mut engine = self.shared.lock();
        if !self.filled.load(Relaxed) {
            engine.progress_unasked();
        }
        engine.completions.pop(self.id)
    }

    fn resize(&self, _depth: u32) -> Result<()> {
        Ok(())
    }

    fn arm(&self) -> Result<Sleep> {
        let bell = self.port.home.bell();
        let mut engine = self.shared.lock();
        engine.completions.set_armed(self.id, true);
        Ok(Sleep::Futex {
            address: ptr::from_ref(bell.futex()) as usize,
            expected: bell.add_waiter(),
        })
    }

    fn disarm(&self) {
        let mut engine = self.shared.lock();
        engine.completions.set_armed(self.id, false);
        (self.port.home.bell()).remove_waiter(!engine.completions.any_armed());
        // A sender that woke us has woken nobody else, whichever queue its entry is for.
        engine.progress(Drainer::Consumer);
    }

    fn wake(&self) {
        let mut engine = self.shared.lock();
        engine.completions.wake_waiters |= engine.completions.is_armed(self.id);
    }

    fn watch(&self) {
        let mut engine = self.shared.lock();
        engine.completions.watch(self.id);
        if engine.completions.any_watched() && engine.thread.attended {
            self.port.home.bell().thread_sleeps(true);
        }
    }
}

impl Drop for ShmQueue {
    fn drop(&mut self) {
        self.shared.lock().completions.remove(self.id);
    }
}
