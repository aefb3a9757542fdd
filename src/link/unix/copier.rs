//! The daemon's copies on the Unix link: small ones on the spot, large ones by order to the client.
//! So is the end of a write, where only the client can store its [`tail`] once.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use super::layout::Control;
use super::orders::{Order, SLOTS, Way};
use crate::fabric::remote_memory::{RemoteMemory, piece};
use crate::fabric::{Segment, tail};
use crate::link::copies::Ledger;
use crate::link::{Copies, Pool};

/// From here on, waking the client costs less than the slower copy.
const LARGE: u32 = 32 << 10;
/// How long an order waits for a client that may be stopped, before the daemon carries it out.
const PATIENCE: Duration = Duration::from_millis(4);

pub struct Copier {
    memory: RemoteMemory,
    pub ledger: Ledger,
    /// The unfinished orders, each with our address of its place.
    queue: VecDeque<(Order, u64)>,
    given: u64,
    /// When the client last finished an order, or was given one with none before it.
    last_move: Instant,
    /// The client has been seen to hold the turn for longer than our patience.
    stuck: bool,
}

impl Copier {
    pub fn new(memory: RemoteMemory) -> Self {
        Self {
            memory,
            ledger: Ledger::default(),
            queue: VecDeque::with_capacity(SLOTS as usize),
            given: 0,
            last_move: Instant::now(),
            stuck: false,
        }
    }

    pub fn start(
        &mut self,
        control: &Control,
        copies: &mut Copies,
        (pool, offset): (&Pool, usize),
        (way, segment): (Way, Segment),
    ) {
        let local = pool.span(offset, segment.length as usize) as u64;
        let order = Order {
            way,
            place: pool.place.unwrap_or(0) + offset as u64,
            address: segment.address,
            length: segment.length,
        };
        let must_queue = (way != Way::Fetch && !self.queue.is_empty()) || self.needs_client(order);
        if pool.place.is_none() || (order.length < LARGE && !must_queue) {
            return copies.add_outcome(self.copy(order, local));
        }
        if self.queue.is_empty() {
            self.last_move = Instant::now();
        }
        self.ledger.start(copies);
        self.queue.push_back((order, local));
        self.give(control);
    }

    /// Takes note of finished orders, and gives more.
    pub fn advance(&mut self, control: &Control) {
        if self.queue.is_empty() {
            return;
        }
        if self.reap(control) {
            self.last_move = Instant::now();
        } else if self.last_move.elapsed() > self.patience_with_first() {
            // One at a time, since other clients wait. The next call takes the next.
            let (order, local) = self.queue[0];
            let copy = || self.copy(order, local);
            self.stuck = !control.orders.carry_out(self.ledger.finished(), copy);
            if self.reap(control) && !self.queue.is_empty() {
                control.copier.wake();
            }
        }
        self.give(control);
    }

    /// How long the daemon may sleep if the client does not ring.
    pub fn patience(&self) -> Option<Duration> {
        let waiting = !self.queue.is_empty() && !self.stuck;
        waiting.then(|| (self.patience_with_first()).saturating_sub(self.last_move.elapsed()))
    }

    fn patience_with_first(&self) -> Duration {
        match self.needs_client(self.queue[0].0) {
            true => tail::PATIENCE,
            false => PATIENCE,
        }
    }

    fn needs_client(&self, order: Order) -> bool {
        order.way == Way::DeliverLast && self.ending(order).is_none()
    }

    /// Fails what a client that has gone has left undone.
    pub fn abandon(&mut self, control: &Control) {
        self.reap(control);
        while !self.queue.is_empty() {
            self.finish(true);
        }
        self.given = self.ledger.finished();
    }

    fn give(&mut self, control: &Control) {
        let (first, before) = (self.ledger.finished(), self.given);
        let end = first + SLOTS.min(self.queue.len() as u64);
        while self.given < end {
            let (order, _) = &self.queue[(self.given - first) as usize];
            control.orders.give(self.given, order);
            self.given += 1;
        }
        if self.given > before {
            control.copier.wake();
        }
    }

    fn reap(&mut self, control: &Control) -> bool {
        let numbers = self.ledger.finished()..control.orders.finished().min(self.given);
        let any = !numbers.is_empty();
        numbers.for_each(|number| self.finish(control.orders.has_failed(number)));
        any
    }

    fn finish(&mut self, failed: bool) {
        let number = self.ledger.finished();
        if failed {
            self.ledger.fail(number);
        }
        self.ledger.finish_before(number + 1);
        self.queue.pop_front();
        self.stuck = false;
    }

    fn ending(&self, order: Order) -> Option<usize> {
        (self.memory).ending_by_file(order.address, order.length as usize)
    }

    fn copy(&self, order: Order, local: u64) -> bool {
        let length = order.length as usize;
        let write = |start: usize, end: usize| {
            let part = [piece(local + start as u64, end - start)];
            (self.memory).write(&part, order.address.wrapping_add(start as u64))
        };
        let copied = match order.way {
            // SAFETY: the piece lies in a pool, which lends no references and outlives its copies.
            Way::Fetch => unsafe { self.memory.read(&[piece(local, length)], order.address) },
            Way::Deliver => write(0, length),
            Way::DeliverLast => {
                let body = length - tail::length_of(order.address, length);
                let ending = self.ending(order).map_or(body, |count| length - count);
                write(0, body).and_then(|()| write(ending, length))
            }
        };
        copied.is_ok()
    }
}
