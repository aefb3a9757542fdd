//! Copies that the daemon asks the client to make, between a pool and the client's own memory.
//!
//! The client makes them all. So its page faults hold up nobody else, and the end of a write is
//! stored by a plain instruction, once. Orders are carried out one at a time, in order, by whichever
//! of its threads claims the turn. That thread goes on until there are no more.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use crate::link::copies::CopyKind;
use fabric::Atomic;
use sys::last_word;
use sys::sync::{AtomicU32, AtomicU64, Padded, fence};

pub const SLOTS: u64 = if cfg!(loom) { 2 } else { 256 };

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Order {
    pub kind: CopyKind,
    /// Of all but a `Fetch`.
    pub connection: u64,
    pub file_offset: u64,
    /// In one of the client's windows.
    pub name: u64,
    pub length: u32,
    /// Of a `DeliverLast`, which saves the client a system call.
    pub last_bytes: [u8; last_word::LONGEST],
}

#[derive(Default)]
#[repr(C)]
struct Slot {
    connection: AtomicU64,
    file_offset: AtomicU64,
    name: AtomicU64,
    last_bytes: AtomicU64,
    operands: [AtomicU64; 2],
    length: AtomicU32,
    kind: AtomicU32,
    failed: AtomicU32,
}

#[repr(C)]
pub struct Orders {
    given: Padded<AtomicU64>,
    /// Twice the number of finished orders, plus 1 while the next is being carried out.
    turn: Padded<AtomicU64>,
    slots: [Slot; SLOTS as usize],
}

impl Orders {
    fn slot(&self, number: u64) -> &Slot {
        &self.slots[(number % SLOTS) as usize]
    }

    /// The order that had the slot before must have finished.
    pub fn give(&self, number: u64, order: &Order) {
        let slot = self.slot(number);
        slot.connection.store(order.connection, Relaxed);
        slot.file_offset.store(order.file_offset, Relaxed);
        slot.name.store(order.name, Relaxed);
        (slot.last_bytes).store(u64::from_ne_bytes(order.last_bytes), Relaxed);
        slot.length.store(order.length, Relaxed);
        let (kind, operands) = match order.kind {
            CopyKind::Fetch => (0, [0; 2]),
            CopyKind::Deliver => (1, [0; 2]),
            CopyKind::DeliverLast => (2, [0; 2]),
            CopyKind::Read => (3, [0; 2]),
            CopyKind::Atomic(atomic) => atomic.encode(4, 5),
        };
        slot.kind.store(kind, Relaxed);
        slot.operands[0].store(operands[0], Relaxed);
        slot.operands[1].store(operands[1], Relaxed);
        self.given.store(number + 1, Release);
    }

    pub fn given(&self) -> u64 {
        self.given.load(Acquire)
    }

    pub fn finished(&self) -> u64 {
        self.turn.load(Acquire) / 2
    }

    pub fn has_failed(&self, number: u64) -> bool {
        self.slot(number).failed.load(Relaxed) != 0
    }

    /// Whether some of the `given` orders are left, and no thread is sure to come to them.
    pub fn is_unattended(&self, given: u64) -> bool {
        fence(SeqCst);
        let turn = self.turn.load(Relaxed);
        turn.is_multiple_of(2) && turn / 2 < given
    }

    /// Carries out the next order with `copy`, which gets its number. False if there is none to be had.
    #[inline]
    pub fn serve(&self, copy: impl FnOnce(u64, Order) -> bool) -> bool {
        let number = self.finished();
        let turn = 2 * number;
        let claimed = number < self.given()
            && (self.turn.compare_exchange(turn, turn + 1, Acquire, Relaxed)).is_ok();
        if claimed {
            let failed = !copy(number, self.order(number));
            self.slot(number).failed.store(failed.into(), Relaxed);
            self.turn.store(turn + 2, Release);
            fence(SeqCst);
        }
        claimed
    }

    fn order(&self, number: u64) -> Order {
        let slot = self.slot(number);
        let operands = slot.operands.each_ref().map(|it| it.load(Relaxed));
        Order {
            kind: match slot.kind.load(Relaxed) {
                0 => CopyKind::Fetch,
                1 => CopyKind::Deliver,
                2 => CopyKind::DeliverLast,
                3 => CopyKind::Read,
                code => CopyKind::Atomic(Atomic::new(code != 4, operands)),
            },
            connection: slot.connection.load(Relaxed),
            file_offset: slot.file_offset.load(Relaxed),
            name: slot.name.load(Relaxed),
            last_bytes: slot.last_bytes.load(Relaxed).to_ne_bytes(),
            length: slot.length.load(Relaxed),
        }
    }
}

#[cfg(all(test, loom))]
mod tests {
    use super::*;

    const ORDER: Order = Order {
        kind: CopyKind::DeliverLast,
        connection: 5,
        file_offset: 1,
        name: 2,
        length: 3,
        last_bytes: [4; last_word::LONGEST],
    };

    fn orders() -> loom::sync::Arc<Orders> {
        loom::sync::Arc::new(Orders {
            given: Padded::default(),
            turn: Padded::default(),
            slots: Default::default(),
        })
    }

    #[test]
    fn loom_an_order_is_carried_out_once() {
        loom::model(|| {
            let orders = orders();
            let client = orders.clone();
            let client = loom::thread::spawn(move || client.serve(|_, seen| seen == ORDER));
            orders.give(0, &ORDER);
            let by_another = orders.serve(|_, seen| seen == ORDER);
            assert_ne!(by_another, client.join().unwrap());
            assert!(orders.finished() == 1 && !orders.has_failed(0));
        });
    }

    #[test]
    fn loom_an_order_is_carried_out_or_seen_to_be_unattended() {
        loom::model(|| {
            let orders = orders();
            orders.give(0, &ORDER);
            let client = orders.clone();
            let client = loom::thread::spawn(move || while client.serve(|_, _| true) {});
            orders.give(1, &ORDER);
            let is_unattended = orders.is_unattended(2);
            client.join().unwrap();
            assert!(is_unattended || orders.finished() == 2);
        });
    }
}
