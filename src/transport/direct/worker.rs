//! The transport's thread, and the lock and wake-up that callers share with it.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::manager::Manager;
use crate::transport::seam::{Event, Observer};
use fabric::Device;
use sys::error::Result;
use sys::event_fd::EventFd;
use sys::on_drop::OnDrop;
use sys::sleep::{earliest, sleep};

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
    wake_up: EventFd,
    pub device: Arc<dyn Device>,
}

impl Shared {
    pub fn new(device: Arc<dyn Device>, manager: Manager) -> Result<Self> {
        let wake_up = EventFd::new()?;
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
            || manager.cm.mailbox.needs_poll()
            || manager.proxy_peers.needs_serving();
        let due = earliest(manager.cm.machine.next_timeout(), state.next_turn);
        let sooner = std::mem::replace(&mut state.next_turn, due) != due;
        if (has_news || sooner) && !std::mem::replace(&mut state.woken, true) {
            drop(state);
            self.wake_up.signal();
        }
        outcome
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
            let busy = manager.turn(now, &mut news);
            std::mem::swap(&mut manager.events, &mut events);
            let retry = manager.proxy_peers.retry_after();
            let planned = manager.cm.machine.next_timeout();
            state.next_turn = earliest(planned, state.next_turn.filter(|at| *at > now));
            state.woken = false;
            let pause = patience.into_iter().chain(retry).min();
            let until = earliest(state.next_turn, pause.map(|pause| now + pause));
            drop(state);

            match events.len() {
                ..=1 => events.drain(..).for_each(observer),
                _ => observer(Event::Several(events.split_off(0))),
            }
            let descriptors = [self.device.descriptor(), self.wake_up.as_fd()];
            if !busy && let [_, true] = sleep(descriptors, until) {
                self.wake_up.clear();
            }
        }
    }
}

impl Drop for Shared {
    /// A last DREQ or DREP must leave before its queue pair goes.
    fn drop(&mut self) {
        let cm = &mut self.state.get_mut().manager.cm;
        cm.finish_sending(Instant::now() + CLOSING_PATIENCE);
    }
}

pub fn start(shared: Arc<Shared>, observer: Observer) -> Result<OnDrop> {
    let run = move |shared: &Shared| {
        // It may have to store a last word for a consumer that spins on its core.
        sys::thread::ask_for_short_slices(true);
        shared.run(&observer)
    };
    OnDrop::thread("dapl-cm", shared, run, |shared| {
        shared.state.lock().stopping = true;
        shared.wake_up.signal();
    })
}
