//! The descriptor, which asks proxy-in to fetch and deliver one segment.
//!
//! For a read or an atomic the bytes go the other way: proxy-in writes them into the one source.

use zerocopy::big_endian::{U32, U64};
use zerocopy::{BigEndian, FromBytes, FromZeros, Immutable, IntoBytes, transmute};

use super::ring::ProtocolViolation;
use super::transfer::{Kind, WireKind};
use fabric::{Key, RemoteAddress};

/// A segment shorter than this travels inside its descriptor.
pub const INLINE_LIMIT: usize = 96;

bitflags::bitflags! {
    /// The flags that a sender may set. The original keeps private state in the other bits.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Flags: u32 {
        /// `M_SEND_CN_SIG`: the consumer waits for this segment's entry.
        const CONSUMER_SIGNAL = 0x2;
        /// `M_SEND_MP_SIG`: the sender wants an entry.
        const PROXY_SIGNAL = 0x8;
        const FIRST = 0x10;
        const LAST = 0x20;
        const PROXY_IN = 0x40;
        /// The client passed the data inside its message to the daemon.
        const FROM_MESSAGE = 0x80;
        /// The source is a daemon's copy.
        const STAGED = 0x1_0000;
        /// The source is a host's own memory.
        const DIRECT = 0x2_0000;
        /// The payload is in the descriptor.
        const INLINE = 0x4_0000;
        /// The send goes on in the next descriptor. The original is never sent this.
        const CONTINUED = 0x100_0000;
    }
}

/// Memory of the sender that proxy-in may read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Source {
    pub start: RemoteAddress,
    pub length: u32,
}

/// A descriptor whose fields are within bounds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Descriptor {
    pub kind: Kind,
    /// The verbs flags of the request. Proxy-in ignores them.
    pub send_flags: u32,
    /// Unused ones are empty.
    pub sources: [Source; 4],
    /// Echoed in the entry.
    pub id: u64,
    /// The last entry slot that the sender has consumed.
    pub entries_consumed: u32,
    pub flags: Flags,
    pub payload: [u8; INLINE_LIMIT],
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct WireSource {
    address: U64,
    length: U32,
    key: U32,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Wire {
    _request_id: U64,
    source_count: U32,
    kind: WireKind<BigEndian>,
    sources: [WireSource; 4],
    id: U64,
    _context: [u8; 12],
    entries_consumed: U32,
    _staging_index: U32,
    flags: U32,
    _profile: [u8; 8],
    payload: [u8; INLINE_LIMIT],
}

impl Descriptor {
    pub const SIZE: usize = 256;
    pub(super) const PAYLOAD_OFFSET: usize = Self::SIZE - INLINE_LIMIT;

    pub fn decode(bytes: [u8; Self::SIZE]) -> Result<Self, ProtocolViolation> {
        let wire: Wire = transmute!(bytes);
        let kind = wire.kind.kind().map_err(ProtocolViolation::Opcode)?;
        let mut flags = Flags::from_bits_truncate(wire.flags.get());
        let count = match wire.source_count.get() {
            count @ 5.. => return Err(ProtocolViolation::Sources(count)),
            count @ 2.. if kind.has_result() => return Err(ProtocolViolation::Sources(count)),
            // The original's host gives the consumer's count, but fills only the first.
            count if flags.contains(Flags::DIRECT) => count.min(1),
            count => count,
        };
        let mut sources = [Source::default(); 4];
        for (source, wire) in sources.iter_mut().zip(&wire.sources).take(count as usize) {
            source.start.address = wire.address.get();
            source.start.key = Key(wire.key.get());
            source.length = wire.length.get();
        }
        let length: u64 = sources.iter().map(|part| u64::from(part.length)).sum();
        if length != u64::from(sources[0].length) || kind.has_result() {
            // The original's daemon puts only the first source in the payload.
            flags.remove(Flags::INLINE);
        }
        let longest = match flags.contains(Flags::INLINE) {
            true => INLINE_LIMIT as u64,
            false => u32::MAX.into(),
        };
        if length > longest || !kind.allows_length(length as u32) {
            return Err(ProtocolViolation::Length(length));
        }
        Ok(Self {
            kind,
            send_flags: wire.kind.send_flags.get(),
            sources,
            id: wire.id.get(),
            entries_consumed: wire.entries_consumed.get(),
            flags,
            payload: wire.payload,
        })
    }

    pub fn encode(&self) -> [u8; Self::SIZE] {
        let mut wire = Wire::new_zeroed();
        wire.kind = WireKind::new(self.kind, self.send_flags);
        for (to, source) in wire.sources.iter_mut().zip(self.filled_sources()) {
            to.address.set(source.start.address);
            to.length.set(source.length);
            to.key.set(source.start.key.0);
            wire.source_count += 1;
        }
        wire.id.set(self.id);
        wire.entries_consumed.set(self.entries_consumed);
        wire.flags.set(self.flags.bits());
        wire.payload = self.payload;
        transmute!(wire)
    }

    pub fn filled_sources(&self) -> impl Iterator<Item = &Source> {
        self.sources.iter().filter(|source| source.length > 0)
    }

    pub fn length(&self) -> u32 {
        self.sources.iter().map(|source| source.length).sum()
    }

    pub fn inline_payload(&self) -> Option<&[u8]> {
        let inline = self.flags.contains(Flags::INLINE);
        inline.then(|| &self.payload[..self.length() as usize])
    }

    /// Whether the receive that it needs is used up with it.
    pub fn ends_receive(&self) -> bool {
        match self.kind {
            Kind::Send => !self.flags.contains(Flags::CONTINUED),
            kind => kind.consumes_receive(),
        }
    }

    /// Whether a successful delivery is answered. A failed one always is.
    pub fn wants_entry(&self) -> bool {
        self.flags.contains(Flags::PROXY_SIGNAL)
            || self.flags & (Flags::LAST | Flags::DIRECT) == Flags::LAST
    }
}
