//! The bodies of the data path: posted requests and their completions.

use zerocopy::NativeEndian;

use super::header::Malformed;
use super::layout::layouts;
use crate::entry::{status_code, status_from_code};
use crate::transfer::{Kind, Transfer, WireKind};
use fabric::{Arrival, Atomic, Segment, SendFlags};

/// The most data that a send carries itself.
pub const INLINE_BYTES: usize = 256;
/// The segments of one [`Post`], and of a request that is [continued](super::Flags::CONTINUED).
pub const MAX_SEGMENTS: usize = 4;
pub const LONGEST_LIST: usize = 32;
/// The requests and receives that a client may have with the daemon, over all queue pairs.
pub const MOST_POSTED: usize = 1 << 19;
/// The shared receive queues that the daemon keeps for one client.
pub const MOST_SHARED_QUEUES: u32 = 1 << 16;

/// Addresses are the link's names for the memory. A key is 0, or on the Unix link the id of the
/// region. Unused segments are empty.
pub type Segments = [Segment; MAX_SEGMENTS];

/// The opcode of a receive. Those of requests are the numbers of verbs.
const RECEIVE: u32 = 7;

mod completed {
    pub const SEND: u32 = 0;
    pub const WRITE: u32 = 1;
    pub const READ: u32 = 2;
    pub const COMPARE_AND_SWAP: u32 = 3;
    pub const FETCH_AND_ADD: u32 = 4;
    pub const RECEIVE: u32 = 128;
    pub const RECEIVE_OF_WRITE: u32 = 129;
    pub const WITH_IMMEDIATE: u32 = 2;
}

layouts! {
    /// A request or a receive.
    pub struct Post: 136 {
        queue_pair_context: u64,
        pub queue_pair: u32,
        pub length: u32,
        /// The original's daemon takes 0 for a free slot.
        pub id: u64,
        segment_count: u32,
        kind: WireKind<NativeEndian>,
        segments: Segments,
    }

    pub struct Completions: 200 {
        /// The client's, for the queue.
        pub context: u64,
        pub queue: u32,
        count: u32,
        entries: [Completed; 4],
    }

    pub struct Completed: 46 {
        pub id: u64,
        status: u32,
        opcode: u32,
        vendor_error: u32,
        length: u32,
        immediate: u32,
        /// The one that took a receive from a shared queue, or 0.
        pub queue_pair: u32,
        source_queue_pair: u32,
        flags: u32,
        route: [u8; 6],
    }
}

impl Post {
    /// Panics with more than [`MAX_SEGMENTS`].
    pub fn send(queue_pair: u32, id: u64, transfer: Transfer, segments: &[Segment]) -> Self {
        Self {
            length: transfer.length,
            kind: WireKind::new(transfer.kind, transfer.flags.bits()),
            ..Self::receive(queue_pair, id, segments)
        }
    }

    /// Panics with more than [`MAX_SEGMENTS`]. Their total must fit in 32 bits.
    pub fn receive(queue_pair: u32, id: u64, segments: &[Segment]) -> Self {
        let mut post = Self {
            queue_pair,
            length: Segment::total(segments) as u32,
            id,
            segment_count: segments.len() as u32,
            ..Self::default()
        };
        post.kind.opcode.set(RECEIVE);
        post.segments[..segments.len()].copy_from_slice(segments);
        post
    }

    pub fn transfer(&self) -> Result<Transfer, Malformed> {
        Ok(Transfer {
            kind: self.kind.kind().map_err(Malformed::Opcode)?,
            flags: SendFlags::from_bits_truncate(self.kind.send_flags.get()),
            length: self.length,
        })
    }

    /// They add up to the length, and none wraps. Those of an inline send are junk.
    pub fn segments(&self) -> Result<&[Segment], Malformed> {
        let segments = self.segments.get(..self.segment_count as usize);
        let segments = segments.ok_or(Malformed::Segments(self.segment_count))?;
        let wraps = |part: &Segment| part.address.checked_add(part.length.into()).is_none();
        if Segment::total(segments) != u64::from(self.length) || segments.iter().any(wraps) {
            return Err(Malformed::Length(self.length));
        }
        Ok(segments)
    }
}

impl Completions {
    pub fn new(context: u64, queue: u32) -> Self {
        Self {
            context,
            queue,
            ..Self::default()
        }
    }

    /// False if there is no room.
    pub fn push(&mut self, completed: Completed) -> bool {
        let Some(entry) = self.entries.get_mut(self.count as usize) else {
            return false;
        };
        *entry = completed;
        self.count += 1;
        true
    }

    pub fn entries(&self) -> Result<&[Completed], Malformed> {
        let entries = self.entries.get(..self.count as usize);
        entries.ok_or(Malformed::Completions(self.count))
    }
}

impl Completed {
    /// The outcome of a request.
    pub fn request(id: u64, status: fabric::Status, kind: Kind, length: u32) -> Self {
        let (opcode, flags) = match kind {
            Kind::Send => (completed::SEND, 0),
            Kind::Write(_) => (completed::WRITE, 0),
            Kind::WriteWithImmediate(..) => (completed::WRITE, completed::WITH_IMMEDIATE),
            Kind::Read(_) => (completed::READ, 0),
            Kind::Atomic(_, Atomic::CompareAndSwap { .. }) => (completed::COMPARE_AND_SWAP, 0),
            Kind::Atomic(_, Atomic::FetchAndAdd(_)) => (completed::FETCH_AND_ADD, 0),
        };
        Self {
            id,
            status: status_code(status),
            opcode,
            length,
            flags,
            ..Self::default()
        }
    }

    /// The outcome of a receive that a transfer of this kind consumed.
    pub fn receive(id: u64, status: fabric::Status, kind: Kind, length: u32) -> Self {
        let (opcode, immediate) = match kind {
            Kind::WriteWithImmediate(_, value) => (completed::RECEIVE_OF_WRITE, value),
            _ => (completed::RECEIVE, 0),
        };
        Self {
            opcode,
            immediate,
            ..Self::request(id, status, kind, length)
        }
    }

    /// With 0 for the queue pair.
    pub fn completion(&self) -> fabric::Completion {
        let plain = fabric::Completion::plain(self.id, status_from_code(self.status), 0);
        if plain.status != fabric::Status::Success {
            return plain;
        }
        let has_immediate = self.flags & completed::WITH_IMMEDIATE != 0;
        fabric::Completion {
            arrival: match self.opcode {
                completed::RECEIVE_OF_WRITE => Arrival::WriteWithImmediate,
                completed::RECEIVE if has_immediate => Arrival::MessageWithImmediate,
                _ => Arrival::Message,
            },
            length: self.length,
            immediate: self.immediate,
            ..plain
        }
    }
}
