//! The daemon's side of the [`orders`](super::orders): it gives them, and takes note of their ends.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use super::layout::Control;
use super::orders::{Order, SLOTS};
use crate::link::copies::{Copies, CopyKind, CopyRequest, CopyTracker};
use sys::last_word;

/// How long an order waits for a client that has been polling, before its thread is woken.
const WAIT_FOR_POLL: Duration = Duration::from_micros(10);

pub struct OrderQueue {
    pub tracker: CopyTracker,
    /// The unfinished orders. Each keeps its pool's pages.
    queue: VecDeque<(Order, Option<Arc<dyn Send + Sync>>)>,
    pub given: u64,
    /// Since when an order has been left to a poll.
    left_since: Option<Instant>,
}

impl OrderQueue {
    pub fn new() -> Self {
        Self {
            tracker: CopyTracker::default(),
            queue: VecDeque::with_capacity(SLOTS as usize),
            given: 0,
            left_since: None,
        }
    }

    pub fn start(&mut self, control: &Control, copies: &mut Copies, request: CopyRequest<'_>) {
        let mut order = Order {
            kind: request.kind,
            connection: request.connection,
            file_offset: request.link_offset(),
            name: request.memory.address,
            length: request.memory.length,
            last_bytes: [0; last_word::LONGEST],
        };
        if order.kind == CopyKind::DeliverLast {
            let length = order.length as usize;
            let count = length.min(last_word::LONGEST);
            let last_bytes = &mut order.last_bytes[last_word::LONGEST - count..];
            request
                .pool
                .read(request.offset + length - count, last_bytes);
        }
        self.tracker.start(copies);
        self.queue.push_back((order, request.pool.extent.clone()));
        self.give(control);
    }

    /// Takes note of finished orders, and gives more.
    pub fn advance(&mut self, control: &Control) {
        if self.queue.is_empty() {
            return;
        }
        if self.reap(control) {
            self.give(control);
        } else if self
            .left_since
            .is_some_and(|since| since.elapsed() > WAIT_FOR_POLL)
        {
            self.stop_waiting_for_poll(control);
        }
    }

    /// Makes sure that some thread of the client carries out all that it has been given.
    pub fn stop_waiting_for_poll(&mut self, control: &Control) {
        if self.left_since.take().is_some() && control.orders.is_unattended(self.given) {
            control.client_polls.store(0, Relaxed);
            control.copying_thread.wake();
        }
    }

    /// Fails what a client that has gone has left undone.
    pub fn abandon(&mut self, control: &Control) {
        self.reap(control);
        while !self.queue.is_empty() {
            self.finish(true);
        }
        self.given = self.tracker.finished();
    }

    fn give(&mut self, control: &Control) {
        let (first, before) = (self.tracker.finished(), self.given);
        let end = first + SLOTS.min(self.queue.len() as u64);
        while self.given < end {
            let (order, _) = &self.queue[(self.given - first) as usize];
            control.orders.give(self.given, order);
            self.given += 1;
        }
        if self.given == before {
            return;
        }
        if control.client_polls.load(Relaxed) == 0 {
            control.copying_thread.wake();
        } else {
            self.left_since.get_or_insert_with(Instant::now);
        }
    }

    fn reap(&mut self, control: &Control) -> bool {
        let numbers = self.tracker.finished()..control.orders.finished().min(self.given);
        let any = !numbers.is_empty();
        numbers.for_each(|number| self.finish(control.orders.has_failed(number)));
        any
    }

    fn finish(&mut self, failed: bool) {
        let number = self.tracker.finished();
        if failed {
            self.tracker.failures.insert(number);
        }
        self.tracker.finish_before(number + 1);
        self.queue.pop_front();
        if self.queue.is_empty() {
            self.left_since = None;
        }
    }
}
