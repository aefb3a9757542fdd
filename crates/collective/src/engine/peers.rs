//! What has come from each rank, and what it is owed.

use std::collections::VecDeque;
use std::mem::discriminant;

use super::frame::{Frame, Message, Setting};
use super::wire::{Fault, Wire};
use crate::buffer::Buffer;
use crate::topology::Rank;

/// How many messages one rank may be ahead of another.
pub const WINDOW: u8 = 16;

#[derive(Default)]
pub struct Peer {
    /// Messages that no receive has taken yet, with their payloads.
    inbox: VecDeque<(Message, Vec<u8>)>,
    /// Messages that were sent to it, and that it has given no credit for.
    unconsumed: u8,
    credit_owed: u8,
    /// The address and key of its `Ready`.
    pub ready: Option<(u64, u32)>,
    pub has_written: bool,
    /// It says that it has finished the operation that is under way here.
    pub has_finished: bool,
    /// Nothing more will come from it.
    pub is_lost: bool,
}

pub struct Peers {
    pub all: Vec<Peer>,
    /// Frames that belong to no transfer, and wait for the wire.
    outbox: Vec<(Rank, Frame)>,
    spare_payloads: Vec<Vec<u8>>,
}

impl Peers {
    pub fn new(ranks: usize) -> Self {
        Self {
            all: (0..ranks).map(|_| Peer::default()).collect(),
            outbox: Vec::new(),
            spare_payloads: Vec::new(),
        }
    }

    /// False if it must be tried again.
    #[inline(always)]
    pub fn send(
        &mut self,
        wire: &mut impl Wire,
        to: Rank,
        frame: Frame,
        payload: Buffer,
    ) -> Result<bool, Fault> {
        let peer = &mut self.all[to];
        let is_message = matches!(frame, Frame::Message(_));
        let is_sent = !peer.is_lost
            && (!is_message || peer.unconsumed < WINDOW)
            && wire.send(to, &frame.encode(peer.credit_owed), payload)?;
        if is_sent {
            peer.credit_owed = 0;
            peer.unconsumed += u8::from(is_message);
        }
        Ok(is_sent)
    }

    /// A newer frame on the same matter replaces one that still waits, which bounds their number.
    pub fn owe(&mut self, to: Rank, frame: Frame) {
        let matter = |frame: &Frame| match *frame {
            Frame::Clock(Setting { origin, .. }) | Frame::ClockTaken(origin) => {
                (discriminant(frame), origin)
            }
            _ => (discriminant(frame), 0),
        };
        (self.outbox).retain(|(rank, older)| *rank != to || matter(older) != matter(&frame));
        self.outbox.push((to, frame));
    }

    #[inline]
    pub fn owes_nothing(&self) -> bool {
        self.outbox.is_empty()
    }

    #[inline(never)]
    pub fn send_what_is_owed(&mut self, wire: &mut impl Wire) -> Result<(), Fault> {
        let mut index = 0;
        while let Some(&(to, frame)) = self.outbox.get(index) {
            let peer = &self.all[to];
            let is_moot = peer.is_lost || frame == Frame::Credit && peer.credit_owed == 0;
            if is_moot || self.send(wire, to, frame, Buffer::default())? {
                self.outbox.remove(index);
            } else {
                index += 1;
            }
        }
        Ok(())
    }

    #[inline]
    pub fn take_credit(&mut self, from: Rank, credit: u8) -> Result<(), Fault> {
        let unconsumed = &mut self.all[from].unconsumed;
        *unconsumed = (unconsumed.checked_sub(credit)).ok_or(Fault::Violation(from))?;
        Ok(())
    }

    #[inline]
    pub fn keep(&mut self, from: Rank, message: Message, payload: Buffer) -> Result<(), Fault> {
        let peer = &mut self.all[from];
        if peer.inbox.len() + usize::from(peer.credit_owed) >= WINDOW.into() {
            return Err(Fault::Violation(from));
        }
        let mut bytes = self.spare_payloads.pop().unwrap_or_default();
        bytes.resize(payload.length(), 0);
        payload.read(&mut bytes);
        peer.inbox.push_back((message, bytes));
        Ok(())
    }

    /// Takes the next message, which must be the `expected` one. False if there is none yet.
    #[inline]
    pub fn consume(&mut self, from: Rank, expected: Message, into: Buffer) -> Result<bool, Fault> {
        let peer = &mut self.all[from];
        let Some((message, payload)) = peer.inbox.pop_front() else {
            return Ok(false);
        };
        if message != expected {
            return Err(Fault::Mismatch(from));
        }
        into.write(&payload);
        self.spare_payloads.push(payload);
        peer.credit_owed += 1;
        if peer.credit_owed == WINDOW / 2 {
            self.owe(from, Frame::Credit);
        }
        Ok(true)
    }
}
