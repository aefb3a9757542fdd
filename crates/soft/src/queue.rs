//! The seam's completion queue, and the ways in which a poll finds its work.

use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, fence};

use super::completions::{QUEUES, QueueId};
use super::engine::{Locked, Port, Shared, exhausted};
use super::intake::Message;
use super::progress::Drainer;
use super::ring::Kind;
use super::stash::Stash;
use fabric::express::{Polled, Poller, require};
use fabric::{Completion, CompletionQueue, Sleep, Token};
use sys::error::Result;

pub struct ShmQueue {
    pub(super) shared: Arc<Shared>,
    pub(super) id: QueueId,
    /// That of `shared`, one load nearer.
    port: Arc<Port>,
    filled: Arc<AtomicBool>,
    stash: Stash,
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
            stash: Stash::default(),
        })
    }

    /// The last entry was a write, and so the next is likely to be.
    #[inline(always)]
    pub fn expects_write(&self) -> bool {
        self.port.hot.expect_write()
    }

    /// Does the copy of a short write that is next, with no poll. False if there is none.
    #[inline(always)]
    pub fn take_write(&self) -> bool {
        let engine = self.shared.enter();
        engine.is_some_and(|mut engine| {
            engine
                .take_another(self.id, Kind::Write, &self.stash)
                .is_some()
        })
    }

    #[inline(always)]
    fn take_send(&self) -> Option<Message> {
        let mut engine = self.shared.enter()?;
        require!(!self.filled.load(Relaxed), self.stash.is_empty());
        engine.take_another(self.id, Kind::Send, &self.stash)?
    }

    /// A faster way to poll, while there is a stash.
    #[inline(always)]
    pub fn stashed(&self) -> Option<Stashed<'_>> {
        (!self.stash.is_empty()).then_some(Stashed(self))
    }

    #[inline(always)]
    fn offer(&self, message: Option<Message>, claim: impl Fn(u64, Option<u32>) -> bool) -> Polled {
        match message {
            Some(message) if claim(message.id, Some(message.length)) => Polled::Claimed,
            Some(message) => Polled::Unclaimed(message.into()),
            None => self.poll().map_or(Polled::Empty, Polled::Unclaimed),
        }
    }
}

impl Poller for &ShmQueue {
    #[inline(always)]
    fn poll_for(self, claim: impl Fn(u64, Option<u32>) -> bool) -> Polled {
        self.offer(self.take_send(), claim)
    }
}

#[repr(transparent)]
pub struct Stashed<'a>(&'a ShmQueue);

impl Poller for Stashed<'_> {
    #[inline(always)]
    fn poll_for(self, claim: impl Fn(u64, Option<u32>) -> bool) -> Polled {
        self.0.offer(self.0.stash.pop(), claim)
    }
}

impl CompletionQueue for ShmQueue {
    #[inline(always)]
    fn is_quiet(&self) -> bool {
        let port = &*self.port;
        port.note_poll();
        port.is_quiet() && {
            // What has just left a ring is seen in its new place.
            fence(Acquire);
            !self.filled.load(Relaxed) && self.stash.is_empty()
        }
    }

    #[inline(never)]
    fn poll(&self) -> Option<Completion> {
        let mut engine = self.shared.lock_lightly();
        if !self.stash.is_empty() {
            return self.stash.pop().map(Message::into);
        }
        if self.filled.load(Relaxed) {
            return engine.completions.pop(self.id);
        }
        match engine.take_any(self.id) {
            // More may be waiting behind a write.
            Some(taken) if taken.is_some() || self.port.is_quiet() => taken.map(Message::into),
            _ => {
                let mut engine = Locked::from(engine);
                engine.progress(Drainer::Consumer);
                engine.completions.pop(self.id)
            }
        }
    }

    fn poll_unasked(&self) -> Option<Completion> {
        let mut engine = self.shared.lock();
        if !self.stash.is_empty() {
            return self.stash.pop().map(Message::into);
        }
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
        let mut engine = self.shared.lock_lightly();
        engine.completions.set_armed(self.id, true);
        Ok(Sleep::Futex {
            address: ptr::from_ref(bell.futex()) as usize,
            expected: bell.add_waiter(),
        })
    }

    fn disarm(&self) {
        let mut engine = self.shared.lock_lightly();
        engine.completions.set_armed(self.id, false);
        (self.port.home.bell()).remove_waiter(!engine.completions.any_armed());
        // A sender that woke us has woken nobody else, whichever queue its entry is for.
        if let Some(Some(message)) = engine.take_any(self.id) {
            engine.completions.push(self.id, message.into());
        }
        match self.port.is_quiet() {
            true => engine.wake_sleepers(),
            false => Locked::from(engine).progress(Drainer::Consumer),
        }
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
