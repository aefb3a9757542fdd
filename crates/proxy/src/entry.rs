//! The completion entry, with which proxy-in answers a descriptor.

use zerocopy::big_endian::{U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, transmute};

use super::descriptor::Descriptor;
use super::transfer::Kind;
use fabric::Status;

/// Added to the echoed flags of a segment that reached its target.
const DELIVERED: u32 = 0x2000;
const WITH_IMMEDIATE: u32 = 2;

/// The verbs number of a status, as entries and MIX completions carry it.
pub fn status_code(status: Status) -> u32 {
    match status {
        Status::Success => 0,
        Status::LocalLength => 1,
        Status::LocalOperation => 2,
        Status::LocalProtection => 4,
        Status::Flushed => 5,
        Status::BindFailed => 6,
        Status::BadResponse => 7,
        Status::RemoteAccess => 10,
        Status::RemoteResponder => 11,
        Status::Transport => 12,
        Status::ReceiverNotReady => 13,
    }
}

pub fn status_from_code(code: u32) -> Status {
    match code {
        0 => Status::Success,
        1 => Status::LocalLength,
        2 | 3 => Status::LocalOperation,
        4 | 8 => Status::LocalProtection,
        5 => Status::Flushed,
        6 => Status::BindFailed,
        7 => Status::BadResponse,
        9 | 11 => Status::RemoteResponder,
        10 => Status::RemoteAccess,
        13 => Status::ReceiverNotReady,
        _ => Status::Transport,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Entry {
    id: U64,
    status: U32,
    opcode: U32,
    _vendor_error: U32,
    length: U32,
    _immediate_and_queue_pairs: [u8; 12],
    completion_flags: U32,
    _route_and_context: [u8; 22],
    slot: U32,
    tail: U32,
    flags: U32,
    _reserved: [u8; 6],
}

impl Entry {
    pub const SIZE: usize = 80;

    pub fn answering(slot: u16, descriptor: &Descriptor, status: Status) -> Self {
        let mut entry = Self::new_zeroed();
        entry.id.set(descriptor.id);
        entry.status.set(status_code(status));
        entry.opcode.set((descriptor.kind != Kind::Send).into());
        entry.length.set(descriptor.length());
        if let Kind::WriteWithImmediate(..) = descriptor.kind {
            entry.completion_flags.set(WITH_IMMEDIATE);
        }
        entry.slot.set(slot.into());
        entry.tail.set(slot.into());
        entry.flags.set(descriptor.flags.bits());
        if status == Status::Success {
            entry.flags |= DELIVERED;
        }
        entry
    }

    pub fn decode(bytes: [u8; Self::SIZE]) -> Self {
        transmute!(bytes)
    }

    pub fn encode(self) -> [u8; Self::SIZE] {
        transmute!(self)
    }

    /// The slot of the descriptor that it answers, unchecked.
    pub fn slot(&self) -> u32 {
        self.slot.get()
    }

    pub fn status(&self) -> Status {
        status_from_code(self.status.get())
    }
}
