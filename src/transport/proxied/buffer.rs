//! Where the daemon's completions wait for the consumer, and how a waiting thread is woken.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use parking_lot::{Mutex, MutexGuard};
use rustix::thread::futex;

use fabric::{Completion, CompletionQueue, Token};
use proxy::link::Link;
use sys::error::{Error, ErrorKind, Result};

/// Where the daemon's completions for one queue wait. It grows, so it never overflows.
pub struct CompletionBuffer {
    pub token: Token,
    pub contents: Mutex<Contents>,
    pub own: Option<Arc<dyn CompletionQueue>>,
    pub link: Arc<dyn Link>,
    /// What a waiter sleeps on, where neither of those two has a way.
    pub wake_ups: AtomicU32,
}

#[derive(Default)]
pub struct Contents {
    pub completions: VecDeque<Completion>,
    pub waiter: Option<Waiter>,
    pub woken: bool,
    pub watched: bool,
}

/// Who wakes the thread that is armed, when the daemon has an event.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Waiter {
    ByDaemon,
    ByWorker,
}

impl CompletionBuffer {
    /// Returns the queue's token if that ends a watch.
    pub fn push(&self, completion: Completion) -> Option<Token> {
        let mut contents = self.contents.lock();
        contents.completions.push_back(completion);
        let was_watched = std::mem::take(&mut contents.watched);
        self.wake(contents);
        was_watched.then_some(self.token)
    }

    pub fn pop(&self) -> Option<Completion> {
        let completions = &mut self.contents.lock().completions;
        let oldest = completions.pop_front()?;
        if completions.is_empty() {
            // Starts over at the front, which is in the cache.
            completions.clear();
        }
        Some(oldest)
    }

    pub fn wake(&self, mut contents: MutexGuard<'_, Contents>) {
        let Some(waiter) = contents.waiter.filter(|_| !contents.woken) else {
            return;
        };
        contents.woken = true;
        drop(contents);
        match (waiter, &self.own) {
            (Waiter::ByDaemon, _) => self.link.end_sleeps(),
            (Waiter::ByWorker, Some(own)) => own.wake(),
            (Waiter::ByWorker, None) => {
                self.wake_ups.fetch_add(1, SeqCst);
                // It fails only on a bad address.
                let _ = futex::wake(&self.wake_ups, futex::Flags::empty(), 1);
            }
        }
    }

    /// So that the data path need not allocate.
    pub fn reserve(&self, depth: u32) -> Result<()> {
        let completions = &mut self.contents.lock().completions;
        let more = (depth as usize).saturating_sub(completions.len());
        (completions.try_reserve(more))
            .map_err(|_| Error::new(ErrorKind::Exhausted, "no memory for a completion queue"))
    }
}
