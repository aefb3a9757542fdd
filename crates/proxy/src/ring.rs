//! How a ring is described to the peer, and how a write into one is announced.

use zerocopy::big_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

use fabric::{Key, RemoteAddress};
use sys::error::{Error, ErrorKind};

/// A rule that the peer broke. It ends the connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProtocolViolation {
    #[error("the peer's ring description is missing or malformed")]
    Ring,
    #[error("immediate data {0:#x} names no ring of this connection")]
    Immediate(u32),
    #[error("the peer wrote slot {found} where {expected} was next")]
    Slot { found: u16, expected: u16 },
    #[error("the peer wrote into a full ring")]
    Overrun,
    #[error("a descriptor has opcode {0}")]
    Opcode(u32),
    #[error("a descriptor has {0} segments")]
    Sources(u32),
    #[error("a descriptor has an impossible length, {0}")]
    Length(u64),
    #[error("a descriptor frees entry slot {0}, which was not written")]
    Credit(u32),
}

impl From<ProtocolViolation> for Error {
    fn from(violation: ProtocolViolation) -> Self {
        Self::new(ErrorKind::Failed, violation.to_string())
    }
}

/// The numbers are those of the immediate data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RingKind {
    Descriptors = 1,
    Entries = 2,
}

impl RingKind {
    /// The stride of the rings that we own.
    pub const fn stride(self) -> u16 {
        match self {
            Self::Descriptors => 256,
            Self::Entries => 128,
        }
    }

    const fn shortest_stride(self) -> u16 {
        match self {
            Self::Descriptors => 160,
            Self::Entries => 80,
        }
    }
}

/// A ring as its owner describes it. All zeros stand for none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Ring {
    address: U64,
    key: U32,
    length: U32,
    stride: U16,
    last_slot: U16,
}

impl Ring {
    /// `slots` is a power of two from 2 to 65536.
    pub fn new(start: RemoteAddress, stride: u16, slots: u32) -> Self {
        Self {
            address: start.address.into(),
            key: start.key.0.into(),
            length: (slots * u32::from(stride)).into(),
            stride: stride.into(),
            last_slot: ((slots - 1) as u16).into(),
        }
    }

    pub fn checked(self, kind: RingKind) -> Result<Self, ProtocolViolation> {
        let needed = u64::from(self.slots()) * u64::from(self.stride());
        let sound = self.slots() >= 2
            && self.slots().is_power_of_two()
            && self.stride() >= kind.shortest_stride()
            && needed <= u64::from(self.length.get())
            && self.address.get().checked_add(needed).is_some();
        sound.then_some(self).ok_or(ProtocolViolation::Ring)
    }

    pub fn slots(self) -> u32 {
        u32::from(self.mask()) + 1
    }

    pub(super) fn mask(self) -> u16 {
        self.last_slot.get()
    }

    pub(super) fn stride(self) -> u16 {
        self.stride.get()
    }

    pub(super) fn after(self, slot: u16) -> u16 {
        slot.wrapping_add(1) & self.mask()
    }

    /// How many steps lead from slot `from` to slot `to`.
    pub(super) fn distance(self, from: u16, to: u16) -> u16 {
        to.wrapping_sub(from) & self.mask()
    }

    /// Moves `head` to `slot`, which must be the next one.
    pub(super) fn advance(self, head: &mut u16, slot: u16) -> Result<(), ProtocolViolation> {
        let (found, expected) = (slot, self.after(*head));
        if found != expected {
            return Err(ProtocolViolation::Slot { found, expected });
        }
        *head = slot;
        Ok(())
    }

    pub(super) fn slot(self, slot: u16) -> RemoteAddress {
        RemoteAddress {
            address: self.address.get() + u64::from(slot) * u64::from(self.stride()),
            key: Key(self.key.get()),
        }
    }
}

/// The `p_proxy` field of a connection message. A half that its sender does not own may be an
/// echo, so the peer's role says which halves count.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Rings {
    pub descriptors: Ring,
    pub entries: Ring,
}

impl Rings {
    pub fn decode(bytes: [u8; 40]) -> Self {
        transmute!(bytes)
    }

    pub fn encode(self) -> [u8; 40] {
        transmute!(self)
    }
}

/// The immediate data of a write into a ring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Immediate {
    pub kind: RingKind,
    pub slot: u16,
}

impl Immediate {
    /// Takes the immediate as the fabric gives it, in the order of the wire.
    pub fn decode(immediate: u32) -> Result<Self, ProtocolViolation> {
        let value = u32::from_be(immediate);
        let kind = match (value >> 16) as u8 {
            1 => RingKind::Descriptors,
            2 => RingKind::Entries,
            _ => return Err(ProtocolViolation::Immediate(value)),
        };
        let slot = value as u16;
        Ok(Self { kind, slot })
    }

    pub fn encode(self) -> u32 {
        (u32::from(self.slot) | (self.kind as u32) << 16).to_be()
    }
}

/// One RDMA write with immediate into the peer's ring.
#[derive(Clone, Copy, Debug)]
pub struct Post<'a> {
    pub bytes: &'a [u8],
    pub target: RemoteAddress,
    pub immediate: Immediate,
    /// The descriptor's slot, also for an entry. No other post in flight from this half has it.
    pub outbox_slot: u16,
    pub signalled: bool,
}
