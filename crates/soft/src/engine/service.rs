//! The work of the port's thread: sockets, and the rings when nobody polls.
//!
//! While a consumer polls busy rings, senders do not wake the thread. It ticks instead, to notice
//! when the polling or the traffic has stopped, and then sleeps for good.

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use fabric::Event;

use super::state::{Engine, TICK};
use crate::local::delivery::Caller;
use crate::local::news::Due;

/// A tick takes the core from a consumer that polls, so ticks grow longer while that goes on.
const LONGEST_TICK: Duration = Duration::from_millis(8);

impl Engine {
    pub fn service(&mut self, events: &mut Vec<Event>) -> Option<Duration> {
        let port = self.shm.port.clone();
        self.thread.is_awake = true;
        port.doorbell().thread_wakes();
        let was_called = self.shm.attend_sockets(&mut self.local);
        let network_due = self.keep_up_network();
        let has_found = self.poll_network(Caller::Library);
        self.fail_lost_peers();
        if self.thread.last_tick.elapsed() >= self.thread.period {
            self.tick(has_found);
        }
        port.doorbell().thread_sleeps(!self.consumer_polls());
        match was_called {
            true => self.progress(Caller::Library),
            false => self.progress_unasked(),
        }
        self.shm.end_violators(&mut self.local);
        self.fail_lost_peers();
        let may_sleep = self.watch_network();
        self.act_on_news();

        // Completions first: an orderly peer's last datagram comes before the news that it left.
        events.extend(self.local.news.ready.drain(..).map(Event::CompletionReady));
        events.append(&mut self.local.news.events);
        let thread = &mut self.thread;
        thread.is_ticking = thread.consumer_polls
            || thread.needs_tick
            || thread.must_retry
            || self.shm.needs_ticks()
            || port.network_is_active.load(Relaxed);
        thread.is_awake = false;
        if !port.doorbell().is_silent() || !may_sleep {
            return Some(Duration::ZERO);
        }
        let tick_due = thread.is_ticking.then(|| thread.last_tick + thread.period);
        let due = tick_due.into_iter().chain(network_due).min()?;
        Some(due.saturating_duration_since(Instant::now()))
    }

    fn tick(&mut self, has_found_frame: bool) {
        let network_is_busy = self.tick_network(has_found_frame);
        let (port, thread) = (&self.shm.port, &mut self.thread);
        let was_polled = port.polled_lately.swap(false, Relaxed);
        if thread.consumer_polls && !was_polled {
            port.doorbell().doubt_polling();
        }
        let is_busy = self.shm.deactivate_idle_rings(&mut self.local)
            | std::mem::take(&mut thread.has_stalled)
            | network_is_busy;
        thread.consumer_polls = is_busy && was_polled;
        let only_watches =
            thread.consumer_polls && !thread.needs_tick && !self.shm.directory.is_looking();
        thread.period = if only_watches {
            LONGEST_TICK.min(2 * thread.period)
        } else {
            TICK
        };
        thread.last_tick = Instant::now();
        if std::mem::take(&mut thread.needs_tick) | std::mem::take(&mut thread.must_retry) {
            self.local.news.due |= Due::RETRY;
        }
        self.local.take_back_turns();
        self.local.reclaim_credit();
        self.shm.tick(&mut self.local);
        self.fail_lost_peers();
    }
}
