//! Completion queues. An MSS client's also has one of its own device, for the receives.

use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use parking_lot::Mutex;

use super::buffer::{CompletionBuffer, Waiter};
use super::shared::Shared;
use fabric::{Completion, CompletionQueue, Sleep, Token};
use proxy::mix::{self, Message, Op};
use sys::error::Result;

pub struct ProxiedQueue {
    shared: Arc<Shared>,
    pub buffer: Arc<CompletionBuffer>,
    /// The daemon's.
    pub id: u32,
    vain_polls: AtomicU32,
}

impl ProxiedQueue {
    pub fn new(shared: &Arc<Shared>, depth: u32, token: Token) -> Result<Self> {
        let device = shared.terms.receiving_device();
        let own = device.map(|device| device.create_completion_queue(depth, token));
        let buffer = Arc::new(CompletionBuffer {
            token,
            contents: Mutex::default(),
            wake_ups: AtomicU32::new(0),
            own: own.transpose()?,
            link: shared.daemon.link.clone(),
        });
        buffer.reserve(depth)?;
        let queue = mix::Queue {
            context: shared.new_serial(),
            depth,
            ..Default::default()
        };
        let reply = (shared.daemon).call(&Message::request(Op::CreateQueue, &queue))?;
        Ok(Self {
            shared: shared.clone(),
            buffer,
            id: reply.body::<mix::Queue>().id,
            vain_polls: AtomicU32::new(0),
        })
    }

    #[inline]
    fn next(
        &self,
        poll: impl Fn(&dyn CompletionQueue) -> Option<Completion>,
    ) -> Option<Completion> {
        self.buffer.pop().or_else(|| {
            self.shared.poll();
            (self.buffer.pop()).or_else(|| poll(self.buffer.own.as_deref()?))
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
            self.buffer.link.give_way(vain_polls);
        }
        completion
    }

    fn resize(&self, depth: u32) -> Result<()> {
        self.buffer.reserve(depth)?;
        (self.buffer.own.as_ref()).map_or(Ok(()), |own| own.resize(depth))
    }

    fn arm(&self) -> Result<Sleep> {
        let buffer = &*self.buffer;
        let (sleep, waiter) = if let Some(own) = &buffer.own {
            (own.arm()?, Waiter::ByWorker)
        } else if let Some(sleep) = buffer.link.sleep_until_event() {
            (sleep, Waiter::ByDaemon)
        } else {
            let address = buffer.wake_ups.as_ptr() as usize;
            let expected = buffer.wake_ups.load(SeqCst);
            (Sleep::Futex { address, expected }, Waiter::ByWorker)
        };
        let mut contents = buffer.contents.lock();
        contents.woken = false;
        if contents.waiter.replace(waiter).is_none() && waiter == Waiter::ByWorker {
            self.shared.add_listener();
        }
        Ok(sleep)
    }

    fn disarm(&self) {
        if self.buffer.contents.lock().waiter.take() == Some(Waiter::ByWorker) {
            self.shared.remove_listener();
        }
        self.buffer.own.iter().for_each(|own| own.disarm());
    }

    fn wake(&self) {
        self.buffer.wake(self.buffer.contents.lock());
    }

    fn watch(&self) {
        self.buffer.own.iter().for_each(|own| own.watch());
        let mut contents = self.buffer.contents.lock();
        if !std::mem::replace(&mut contents.watched, true) {
            self.shared.add_listener();
        }
    }
}

impl Drop for ProxiedQueue {
    fn drop(&mut self) {
        if std::mem::take(&mut self.buffer.contents.lock().watched) {
            self.shared.remove_listener();
        }
        (self.shared.daemon).free(&Message::request(Op::FreeQueue, &()).with_id(self.id));
    }
}
