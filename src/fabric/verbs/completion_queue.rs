//! Completion queues: polling, sleeping, watching and growing.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::ptr;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use rdma_sys::*;

use super::context::Context;
use super::handle::{Handle, check, device_is_gone, non_blocking};
use super::work::{completion, offer_if_plain};
use crate::error::{Error, ErrorKind, Result};
use crate::fabric::express::{Polled, Poller, rarely};
use crate::fabric::{self, Completion, Event, Sleep, Token};

/// A queue grows by itself to at most this depth: 16 MiB of locked memory on common adapters.
const GROWTH_LIMIT: u32 = 1 << 18;

pub struct CompletionQueue {
    queue: Handle<ibv_cq>,
    poll: unsafe extern "C" fn(*mut ibv_cq, c_int, *mut ibv_wc) -> c_int,
    channel: Handle<ibv_comp_channel>,
    /// Boxed, since the queue's async events point to it.
    token: Box<Token>,
    listeners: Mutex<Listeners>,
    room: Mutex<Room>,
    this: Weak<Self>,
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
    waker: OwnedFd,
    woken: bool,
}

struct Room {
    capacity: u32,
    reserved: u64,
    ceiling: u32,
}

/// Room for the completions of one work queue, which may all be flushed at once.
pub struct Reservation {
    pub queue: Weak<CompletionQueue>,
    depth: u32,
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if let Some(queue) = self.queue.upgrade() {
            queue.room.lock().reserved -= u64::from(self.depth);
        }
    }
}

impl CompletionQueue {
    pub fn new(context: &Arc<Context>, depth: u32, token: Token) -> Result<Arc<Self>> {
        let device = context.adapter.raw();
        let depth = checked_depth(context, depth)?;
        // SAFETY: the device is open.
        let (channel, poll) = unsafe { (ibv_create_comp_channel(device), (*device).ops.poll_cq) };
        let channel = Handle::new("ibv_create_comp_channel", channel, ibv_destroy_comp_channel)?;
        // SAFETY: the channel is open.
        unsafe { non_blocking((*channel.raw()).fd) }?;
        let token = Box::new(token);
        // SAFETY: the channel and the token outlive the queue.
        let queue = unsafe {
            ibv_create_cq(
                device,
                depth,
                (&raw const *token).cast_mut().cast(),
                channel.raw(),
                0,
            )
        };
        let queue = Handle::new("ibv_create_cq", queue, ibv_destroy_cq)?;
        let room = Room {
            // SAFETY: the queue was just made.
            capacity: unsafe { (*queue.raw()).cqe } as u32,
            reserved: 0,
            ceiling: GROWTH_LIMIT.min(context.info.limits.completion_depth),
        };
        Ok(Arc::new_cyclic(|this| Self {
            queue,
            poll: poll.expect("libibverbs fills every operation"),
            channel,
            token,
            listeners: Mutex::default(),
            room: Mutex::new(room),
            this: this.clone(),
            context: context.clone(),
        }))
    }

    pub fn raw(&self) -> *mut ibv_cq {
        self.queue.raw()
    }

    /// Growth is best effort: a consumer that sized its queue well needs none.
    pub fn reserve(&self, depth: u32) -> Reservation {
        let mut room = self.room.lock();
        room.reserved += u64::from(depth);
        let needed = room.reserved.min(room.ceiling.into()) as u32;
        if needed > room.capacity {
            let depth = needed.max(room.capacity * 2).min(room.ceiling);
            if let Err(error) = self.grow(&mut room, depth) {
                log::debug!(
                    "a completion queue stays at {} entries: {error}",
                    room.capacity
                );
                room.ceiling = room.capacity;
            }
        }
        Reservation {
            queue: self.this.clone(),
            depth,
        }
    }

    fn grow(&self, room: &mut Room, depth: u32) -> Result<()> {
        let depth = checked_depth(&self.context, depth)?;
        // SAFETY: the queue is alive, and the driver locks it against polls.
        check("ibv_resize_cq", unsafe { ibv_resize_cq(self.raw(), depth) })?;
        // SAFETY: only a resize writes the field, under `room`.
        room.capacity = unsafe { (*self.raw()).cqe } as u32;
        Ok(())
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
        Some(Event::CompletionReady(*self.token))
    }

    fn channel(&self) -> BorrowedFd<'_> {
        // SAFETY: the channel lives as long as `self`.
        unsafe { BorrowedFd::borrow_raw((*self.channel.raw()).fd) }
    }

    fn request_notification(&self) -> Result<()> {
        // SAFETY: the queue is alive.
        check("ibv_req_notify_cq", unsafe {
            ibv_req_notify_cq(self.raw(), 0)
        })
    }

    fn take_notification(&self) -> bool {
        let (mut queue, mut token) = (ptr::null_mut(), ptr::null_mut());
        // SAFETY: the channel is open, and serves only our queue.
        let taken = unsafe { ibv_get_cq_event(self.channel.raw(), &mut queue, &mut token) } == 0;
        if taken {
            // SAFETY: one event was taken. Destroying the queue would wait for this.
            unsafe { ibv_ack_cq_events(queue, 1) };
        }
        taken
    }

    fn start_monitoring(&self, listeners: &mut Listeners) -> Result<()> {
        if !listeners.monitored {
            let mut watched = self.context.watched.lock();
            self.context.monitor(self.channel())?;
            watched.insert(self.channel().as_raw_fd(), self.this.clone());
            listeners.monitored = true;
        }
        Ok(())
    }

    fn stop_monitoring(&self, listeners: &mut Listeners) {
        if std::mem::take(&mut listeners.monitored) {
            self.context.stop_monitoring(self.channel());
            self.context
                .watched
                .lock()
                .remove(&self.channel().as_raw_fd());
        }
    }
}

impl Listeners {
    fn wake(&mut self) {
        if let Some(sleeper) = self.sleeper.as_mut().filter(|sleeper| !sleeper.woken) {
            sleeper.woken = rustix::io::write(&sleeper.waker, &1u64.to_ne_bytes()).is_ok();
        }
    }
}

impl Poller for &CompletionQueue {
    #[inline(always)]
    fn poll_for(self, claim: impl Fn(u64, Option<u32>) -> bool) -> Polled {
        let mut entry = MaybeUninit::uninit();
        let entry = entry.as_mut_ptr();
        // SAFETY: the queue is alive, and the entry is read only after the driver has filled it.
        unsafe {
            if (self.poll)(self.raw(), 1, entry) <= 0 {
                return Polled::Empty;
            }
            if offer_if_plain(entry, claim) {
                return Polled::Claimed;
            }
            rarely();
            Polled::Unclaimed(completion(entry))
        }
    }
}

impl fabric::CompletionQueue for CompletionQueue {
    fn poll(&self) -> Option<Completion> {
        match self.poll_for(|_, _| false) {
            Polled::Unclaimed(completion) => Some(completion),
            _ => None,
        }
    }

    fn resize(&self, depth: u32) -> Result<()> {
        let mut room = self.room.lock();
        if depth > room.capacity {
            self.grow(&mut room, depth)?;
        }
        Ok(())
    }

    fn arm(&self) -> Result<Sleep> {
        let mut listeners = self.listeners.lock();
        self.request_notification()?;
        let channel = if listeners.watched {
            -1
        } else {
            self.channel().as_raw_fd()
        };
        let waker = self.context.borrow_waker()?;
        let sleep = Sleep::Descriptors([channel, waker.as_raw_fd()]);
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
            let _ = rustix::io::read(&waker, &mut [0; 8]);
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
            .and_then(|()| self.request_notification())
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

fn checked_depth(context: &Context, depth: u32) -> Result<c_int> {
    let most = context.info.limits.completion_depth;
    if depth > most {
        let cause = format!("a completion queue of {depth} entries is over the device's {most}");
        return Err(Error::new(ErrorKind::Exhausted, cause));
    }
    Ok(depth.max(1) as c_int)
}
