//! The original's send ring: slots in a page of the daemon, and their tail in a page of the client.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::fence;

use super::endpoint::Page;
use crate::link::ends::POSTED_BYTES;

const SLOTS: usize = 8;
const SLOT_BYTES: usize = 448;
/// Where a slot has the word that says it is filled.
const VALID: usize = POSTED_BYTES;

pub struct Ring {
    slots: Page,
    tail: Page,
    /// The client's head, or the daemon's tail.
    next: usize,
}

impl Ring {
    pub fn new(slots: Page, tail: Page) -> Self {
        tail.word(0).store(0, Relaxed);
        let next = 0;
        Self { slots, tail, next }
    }

    /// False if the ring is full.
    pub fn put(&mut self, message: &[u8]) -> bool {
        assert!(message.len() <= POSTED_BYTES);
        let (start, following) = (self.next * SLOT_BYTES, (self.next + 1) % SLOTS);
        if self.tail.word(0).load(Acquire) as usize == following {
            return false;
        }
        let slot = self.slots.start().wrapping_add(start);
        // SAFETY: every slot lies in the page, into which no slice points.
        unsafe { ptr::copy_nonoverlapping(message.as_ptr(), slot, message.len()) };
        // A card's memory is mapped write-combining, which only a full barrier orders and flushes.
        fence(SeqCst);
        self.slots.word(start + VALID).store(1, SeqCst);
        self.next = following;
        true
    }

    /// False if the ring is empty.
    pub fn take(&mut self, into: &mut [u8; POSTED_BYTES]) -> bool {
        let start = self.next * SLOT_BYTES;
        let valid = self.slots.word(start + VALID);
        if valid.load(Acquire) == 0 {
            return false;
        }
        let slot = self.slots.start().wrapping_add(start);
        // SAFETY: every slot lies in the page, into which no slice points.
        unsafe { ptr::copy_nonoverlapping(slot, into.as_mut_ptr(), into.len()) };
        valid.store(0, Relaxed);
        self.next = (self.next + 1) % SLOTS;
        self.tail.word(0).store(self.next as u32, SeqCst);
        true
    }
}
