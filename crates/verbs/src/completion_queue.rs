//! Completion queues: polling, sleeping and watching.

use std::collections::HashMap;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::ptr;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::context::Context;
use super::handle::device_is_gone;
use super::libraries::*;
use super::parts::Parts;
use super::work::poll_then;
use fabric::{Completion, Event, Sleep, Token};
use sys::error::Result;
use sys::event_fd::EventFd;

/// The queues that are in a device's epoll set, by their channel's descriptor.
pub type Monitored = Arc<Mutex<HashMap<RawFd, Weak<CompletionQueue>>>>;

pub struct CompletionQueue {
    pub(super) parts: Arc<Parts>,
    listeners: Mutex<Listeners>,
    this: Weak<Self>,
    monitored: Monitored,
    context: Arc<Context>,
}

/// Who waits for the channel. While the queue is watched, only the device's owner reads the
/// channel, and passes the news on to a sleeper. At other times only a sleeper does.
#[derive(Default)]
struct Listeners {
    sleeper: Option<Sleeper>,
    watched: bool,
    /// In the device's epoll set. It stays there between watches, until it is found in the way.
    monitored: bool,
}

struct Sleeper {
    waker: EventFd,
    woken: bool,
}

impl CompletionQueue {
    pub fn new(
        context: &Arc<Context>,
        monitored: Monitored,
        depth: u32,
        token: Token,
    ) -> Result<Arc<Self>> {
        let parts = Parts::new(context, depth, token)?;
        Ok(Arc::new_cyclic(|this| Self {
            parts,
            listeners: Mutex::default(),
            this: this.clone(),
            monitored,
            context: context.clone(),
        }))
    }

    /// Passes the oldest completion to `take`.
    #[inline(always)]
    pub fn poll_then<T>(&self, take: impl FnOnce(&Completion) -> T) -> Option<T> {
        // SAFETY: the entry is writable, and is taken only if the driver has filled it.
        unsafe {
            poll_then(
                #[inline(always)]
                |entry| self.parts.take(entry),
                take,
            )
        }
    }

    /// Called when the device's epoll set finds the channel readable.
    pub fn service(&self) -> Option<Event> {
        let mut listeners = self.listeners.lock();
        if !listeners.watched {
            self.stop_monitoring(&mut listeners);
            return None;
        }
        if !self.take_notification() {
            if device_is_gone() {
                self.stop_monitoring(&mut listeners);
            }
            return None;
        }
        listeners.watched = false;
        listeners.wake();
        Some(Event::CompletionReady(*self.parts.token))
    }

    fn channel(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel lives as long as `self`.
        unsafe { BorrowedFd::borrow_raw((*self.parts.channel.raw()).fd) }
    }

    fn take_notification(&self) -> bool {
        let (mut queue, mut token) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the channel is open, and serves only our parts.
        let taken =
            unsafe { ibv_get_cq_event(self.parts.channel.raw(), &mut queue, &mut token) } == 0;
        if taken {
            // SAFETY: one event was taken. Destroying the queue would wait for this.
            unsafe { ibv_ack_cq_events(queue, 1) };
        }
        taken
    }

    fn start_monitoring(&self, listeners: &mut Listeners) -> Result<()> {
        if !listeners.monitored {
            let mut monitored = self.monitored.lock();
            self.context.monitor(self.channel())?;
            monitored.insert(self.channel().as_raw_fd(), self.this.clone());
            listeners.monitored = true;
        }
        Ok(())
    }

    fn stop_monitoring(&self, listeners: &mut Listeners) {
        if std::mem::take(&mut listeners.monitored) {
            self.context.stop_monitoring(self.channel());
            self.monitored.lock().remove(&self.channel().as_raw_fd());
        }
    }
}

impl Listeners {
    fn wake(&mut self) {
        if let Some(sleeper) = self.sleeper.as_mut().filter(|sleeper| !sleeper.woken) {
            sleeper.waker.signal();
            sleeper.woken = true;
        }
    }
}

impl fabric::CompletionQueue for CompletionQueue {
    #[inline(always)]
    fn poll(&self) -> Option<Completion> {
        self.poll_then(|it| *it)
    }

    /// Room is made by the work queues that need it.
    fn resize(&self, _depth: u32) -> Result<()> {
        Ok(())
    }

    fn arm(&self) -> Result<Sleep> {
        let mut listeners = self.listeners.lock();
        self.parts.request_notification()?;
        let channel = if listeners.watched {
            -1
        } else {
            self.channel().as_raw_fd()
        };
        let waker = self.context.borrow_waker()?;
        let sleep = Sleep::Descriptors([channel, waker.as_fd().as_raw_fd()]);
        listeners.sleeper = Some(Sleeper {
            waker,
            woken: false,
        });
        Ok(sleep)
    }

    fn disarm(&self) {
        let mut listeners = self.listeners.lock();
        let Some(Sleeper { waker, woken }) = listeners.sleeper.take() else {
            return;
        };
        if woken {
            waker.clear();
        }
        self.context.return_waker(waker);
        if !listeners.watched {
            self.take_notification();
        }
    }

    fn wake(&self) {
        self.listeners.lock().wake();
    }

    fn watch(&self) {
        let mut listeners = self.listeners.lock();
        match self
            .start_monitoring(&mut listeners)
            .and_then(|()| self.parts.request_notification())
        {
            Ok(()) => listeners.watched = true,
            Err(error) => log::error!("a completion queue cannot be watched: {error}"),
        }
    }
}

impl Drop for CompletionQueue {
    fn drop(&mut self) {
        self.stop_monitoring(&mut self.listeners.lock());
    }
}
