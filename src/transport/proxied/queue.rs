//! Completion queues. An MSS client's also has one of its own device, for the receives.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use parking_lot::{Mutex, MutexGuard};
use rustix::thread::futex;

use super::shared::Shared;
use fabric::{Completion, CompletionQueue, Sleep, Token};
use proxy::link::Link;
use proxy::mix::{self, Message, Op};
use sys::error::{Error, ErrorKind, Result};

/// Where the daemon's completions for one queue wait. It grows, so it never overflows.
pub struct Tray {
    token: Token,
    contents: Mutex<Contents>,
    pub own: Option<Arc<dyn CompletionQueue>>,
    link: Arc<dyn Link>,
    /// What a waiter sleeps on, where neither of those two has a way.
    wake_ups: AtomicU32,
}

#[derive(Default)]
struct Contents {
    completions: VecDeque<Completion>,
    waiter: Option<Waiter>,
    woken: bool,
    watched: bool,
}

/// Who wakes the thread that is armed, when the daemon has an event.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Waiter {
    ByDaemon,
    ByWorker,
}

impl Tray {
    /// Returns the queue's token if that ends a watch.
    pub fn push(&self, completion: Completion) -> Option<Token> {
        let mut contents = self.contents.lock();
        contents.completions.push_back(completion);
        let was_watched = std::mem::take(&mut contents.watched);
        self.wake(contents);
        was_watched.then_some(self.token)
    }

    fn pop(&self) -> Option<Completion> {
        let completions = &mut self.contents.lock().completions;
        let oldest = completions.pop_front()?;
        if completions.is_empty() {
            // Starts over at the front, which is in the cache.
            completions.clear();
        }
        Some(oldest)
    }

    fn wake(&self, mut contents: MutexGuard<'_, Contents>) {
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
    fn reserve(&self, depth: u32) -> Result<()> {
        let completions = &mut self.contents.lock().completions;
        let more = (depth as usize).saturating_sub(completions.len());
        (completions.try_reserve(more))
            .map_err(|_| Error::new(ErrorKind::Exhausted, "no memory for a completion queue"))
    }
}

pub struct ProxiedQueue {
    shared: Arc<Shared>,
    pub tray: Arc<Tray>,
    /// The daemon's.
    pub id: u32,
    vain_polls: AtomicU32,
}

impl ProxiedQueue {
    pub fn new(shared: &Arc<Shared>, depth: u32, token: Token) -> Result<Self> {
        let device = shared.terms.receiving_device();
        let own = device.map(|device| device.create_completion_queue(depth, token));
        let tray = Arc::new(Tray {
            token,
            contents: Mutex::default(),
            wake_ups: AtomicU32::new(0),
            own: own.transpose()?,
            link: shared.daemon.link.clone(),
        });
        tray.reserve(depth)?;
        let queue = mix::Queue {
            context: shared.new_serial(),
            depth,
            ..Default::default()
        };
        let reply = (shared.daemon).call(&Message::request(Op::CreateQueue, &queue))?;
        Ok(Self {
            shared: shared.clone(),
            tray,
            id: reply.body::<mix::Queue>().id,
            vain_polls: AtomicU32::new(0),
        })
    }

    #[inline]
    fn next(
        &self,
        poll: impl Fn(&dyn CompletionQueue) -> Option<Completion>,
    ) -> Option<Completion> {
        self.tray.pop().or_else(|| {
            self.shared.poll();
            (self.tray.pop()).or_else(|| poll(self.tray.own.as_deref()?))
        })
    }
}

impl CompletionQueue for ProxiedQueue {
    fn poll_unasked(&self) -> Option<Completion> {
        self.next(CompletionQueue::poll_unasked)
    }

    fn poll(&self) -> Option<Completion> {
        let completion = self.next(CompletionQueue::poll);
        // The first empty poll only ends a batch.
        let vain_polls = match completion {
            Some(_) => 0,
            None => self.vain_polls.load(Relaxed).wrapping_add(1),
        };
        self.vain_polls.store(vain_polls, Relaxed);
        if vain_polls > 1 {
            self.tray.link.give_way(vain_polls);
        }
        completion
    }

    fn resize(&self, depth: u32) -> Result<()> {
        self.tray.reserve(depth)?;
        (self.tray.own.as_ref()).map_or(Ok(()), |own| own.resize(depth))
    }

    fn arm(&self) -> Result<Sleep> {
        let tray = &*self.tray;
        let (sleep, waiter) = if let Some(own) = &tray.own {
            (own.arm()?, Waiter::ByWorker)
        } else if let Some(sleep) = tray.link.sleep_until_event() {
            (sleep, Waiter::ByDaemon)
        } else {
            let (address, expected) = (tray.wake_ups.as_ptr() as usize, tray.wake_ups.load(SeqCst));
            (Sleep::Futex { address, expected }, Waiter::ByWorker)
        };
        let mut contents = tray.contents.lock();
        contents.woken = false;
        if contents.waiter.replace(waiter).is_none() && waiter == Waiter::ByWorker {
            self.shared.add_listener();
        }
        Ok(sleep)
    }

    fn disarm(&self) {
        if self.tray.contents.lock().waiter.take() == Some(Waiter::ByWorker) {
            self.shared.remove_listener();
        }
        self.tray.own.iter().for_each(|own| own.disarm());
    }

    fn wake(&self) {
        self.tray.wake(self.tray.contents.lock());
    }

    fn watch(&self) {
        self.tray.own.iter().for_each(|own| own.watch());
        let mut contents = self.tray.contents.lock();
        if !std::mem::replace(&mut contents.watched, true) {
            self.shared.add_listener();
        }
    }
}

impl Drop for ProxiedQueue {
    fn drop(&mut self) {
        if std::mem::take(&mut self.tray.contents.lock().watched) {
            self.shared.remove_listener();
        }
        (self.shared.daemon).free(&Message::request(Op::FreeQueue, &()).with_id(self.id));
    }
}
