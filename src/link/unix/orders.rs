//! Copies that the daemon asks the client to make, between a pool and the client's own memory.
//!
//! The client makes a large copy three times as fast as the daemon can through `/proc/PID/mem`, and
//! on another core. Orders are carried out one at a time, in order, by whoever claims the turn: a
//! thread of the client, or the daemon if none comes.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::fabric::shm::sync::{AtomicU32, AtomicU64, Line};

pub const SLOTS: u64 = if cfg!(loom) { 2 } else { 256 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    Fetch,
    Deliver,
    /// The tail lands last, and once.
    DeliverLast,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    pub way: Way,
    /// In the shared file.
    pub place: u64,
    /// In the client.
    pub address: u64,
    pub length: u32,
}

#[derive(Default)]
#[repr(C)]
struct Slot {
    place: AtomicU64,
    address: AtomicU64,
    length: AtomicU32,
    way: AtomicU32,
    failed: AtomicU32,
}

#[repr(C)]
pub struct Orders {
    given: Line<AtomicU64>,
    /// Twice the number of finished orders, plus 1 while the next is being carried out.
    turn: Line<AtomicU64>,
    slots: [Slot; SLOTS as usize],
}

impl Orders {
    fn slot(&self, number: u64) -> &Slot {
        &self.slots[(number % SLOTS) as usize]
    }

    /// The order that had the slot before must have finished.
    pub fn give(&self, number: u64, order: &Order) {
        let slot = self.slot(number);
        slot.place.store(order.place, Relaxed);
        slot.address.store(order.address, Relaxed);
        slot.length.store(order.length, Relaxed);
        slot.way.store(order.way as u32, Relaxed);
        self.given.store(number + 1, Release);
    }

    pub fn finished(&self) -> u64 {
        self.turn.load(Acquire) / 2
    }

    pub fn has_failed(&self, number: u64) -> bool {
        self.slot(number).failed.load(Relaxed) != 0
    }

    /// Carries out order `number` with `copy`, if it is the next and nobody else has it.
    pub fn carry_out(&self, number: u64, copy: impl FnOnce() -> bool) -> bool {
        let turn = 2 * number;
        let claimed = (self.turn.compare_exchange(turn, turn + 1, Acquire, Relaxed)).is_ok();
        if claimed {
            let failed = !copy();
            self.slot(number).failed.store(failed.into(), Relaxed);
            self.turn.store(turn + 2, Release);
        }
        claimed
    }

    /// The client's way to carry out the next order. False if there is none to be had.
    #[inline]
    pub fn serve(&self, copy: impl FnOnce(Order) -> bool) -> bool {
        let number = self.finished();
        number < self.given.load(Acquire) && self.carry_out(number, || copy(self.order(number)))
    }

    fn order(&self, number: u64) -> Order {
        let slot = self.slot(number);
        Order {
            way: [Way::Fetch, Way::Deliver, Way::DeliverLast][slot.way.load(Relaxed) as usize % 3],
            place: slot.place.load(Relaxed),
            address: slot.address.load(Relaxed),
            length: slot.length.load(Relaxed),
        }
    }
}

#[cfg(all(test, loom))]
mod tests {
    use super::*;

    #[test]
    fn loom_an_order_is_carried_out_once() {
        loom::model(|| {
            let order = Order {
                way: Way::DeliverLast,
                place: 1,
                address: 2,
                length: 3,
            };
            let orders = loom::sync::Arc::new(Orders {
                given: Line::default(),
                turn: Line::default(),
                slots: Default::default(),
            });
            let client = orders.clone();
            let client = loom::thread::spawn(move || client.serve(|seen| seen == order));
            orders.give(0, &order);
            let by_daemon = orders.carry_out(0, || true);
            assert_ne!(by_daemon, client.join().unwrap());
            assert!(orders.finished() == 1 && !orders.has_failed(0));
        });
    }
}
