//! The transport's thread, and the lock and wake-up that callers share with it.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::{EventfdFlags, eventfd};

use super::manager::Manager;
use crate::transport::{Event, Observer};
use fabric::Device;
use sys::error::{Error, Result};
use sys::sleep::{earliest, join_if_another, sleep};

/// How long a close waits for its last datagrams to leave.
const CLOSING_PATIENCE: Duration = Duration::from_secs(1);

struct State {
    manager: Manager,
    /// When the worker will next take a turn unasked. It stays as it is when a timer is cancelled,
    /// so that the timers of later calls need no wake-up.
    next_turn: Option<Instant>,
    woken: bool,
    stopping: bool,
}

pub struct Shared {
    state: Mutex<State>,
    wake_up: OwnedFd,
    pub device: Arc<dyn Device>,
}

impl Shared {
    pub fn new(device: Arc<dyn Device>, manager: Manager) -> Result<Self> {
        let wake_up = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
            .map_err(|error| Error::system("eventfd", error))?;
        let state = Mutex::new(State {
            manager,
            next_turn: None,
            woken: false,
            stopping: false,
        });
        Ok(Self {
            state,
            wake_up,
            device,
        })
    }

    /// Runs `work` on the calling thread and sends what it has to say. The worker is woken only
    /// for an event to deliver, or a timer that it would oversleep.
    pub fn call<T>(&self, work: impl FnOnce(&mut Manager, Instant) -> T) -> T {
        let mut state = self.state.lock();
        let (manager, now) = (&mut state.manager, Instant::now());
        let outcome = work(manager, now);
        manager.settle(now);
        let has_news = !manager.events.is_empty()
            || manager.mailbox.needs_poll()
            || manager.proxy_peers.needs_serving();
        let due = earliest(manager.machine.next_timeout(), state.next_turn);
        let sooner = std::mem::replace(&mut state.next_turn, due) != due;
        if (has_news || sooner) && !std::mem::replace(&mut state.woken, true) {
            drop(state);
            self.wake();
        }
        outcome
    }

    fn wake(&self) {
        // It fails only if the count is full, and then the worker is woken already.
        let _ = rustix::io::write(&self.wake_up, &1u64.to_ne_bytes());
    }

    fn run(&self, observer: &Observer) {
        let (mut news, mut events) = (Vec::new(), Vec::new());
        loop {
            let patience = self.device.service(&mut news);
            let mut state = self.state.lock();
            if state.stopping {
                return;
            }
            let (manager, now) = (&mut state.manager, Instant::now());
            let busy = manager.turn(&*self.device, now, &mut news);
            std::mem::swap(&mut manager.events, &mut events);
            let retry = manager.proxy_peers.retry_after();
            let planned = manager.machine.next_timeout();
            state.next_turn = earliest(planned, state.next_turn.filter(|at| *at > now));
            state.woken = false;
            let pause = patience.into_iter().chain(retry).min();
            let until = earliest(state.next_turn, pause.map(|pause| now + pause));
            drop(state);

            match events.len() {
                ..=1 => events.drain(..).for_each(observer),
                _ => observer(Event::Several(std::mem::take(&mut events))),
            }
            let descriptors = [self.device.descriptor(), self.wake_up.as_fd()];
            if !busy && let [_, true] = sleep(descriptors, until) {
                let _ = rustix::io::read(&self.wake_up, &mut [0; 8]);
            }
        }
    }
}

impl Drop for Shared {
    /// A last DREQ or DREP must leave before its queue pair goes.
    fn drop(&mut self) {
        let mailbox = &mut self.state.get_mut().manager.mailbox;
        let deadline = Instant::now() + CLOSING_PATIENCE;
        while !mailbox.flush() && Instant::now() < deadline {
            let patience = self.device.service(&mut Vec::new());
            // A peer that is closing too waits for us to make room.
            while mailbox.poll().is_some() && Instant::now() < deadline {}
            if !mailbox.flush() {
                let until = patience.map(|patience| Instant::now() + patience);
                sleep([self.device.descriptor()], earliest(until, Some(deadline)));
            }
        }
    }
}

pub struct Worker {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

impl Worker {
    pub fn start(shared: Arc<Shared>, observer: Observer) -> Result<Self> {
        let its_own = shared.clone();
        let thread = sys::thread::spawn("dapl-cm", move || {
            // It may have to store a tail for a consumer that spins on its core.
            sys::thread::ask_for_short_slices(true);
            its_own.run(&observer)
        })?;
        let thread = Some(thread);
        Ok(Self { shared, thread })
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.shared.state.lock().stopping = true;
        self.shared.wake();
        join_if_another(self.thread.take());
    }
}
