//! The registered memory that ring traffic leaves from and arrives in.

use super::descriptor::Descriptor;
use super::ring::{Post, Ring, RingKind};
use fabric::{
    Access, Operation, PostError, ProtectionDomain, QueuePair, RegisteredBuffer, RemoteAddress,
    Request, SendFlags,
};
use sys::error::Error;

struct Slots {
    buffer: RegisteredBuffer,
    stride: u16,
    count: u32,
}

impl Slots {
    fn new(
        domain: &dyn ProtectionDomain,
        kind: RingKind,
        count: u32,
        access: Access,
    ) -> Result<Self, Error> {
        let stride = kind.stride();
        let buffer = RegisteredBuffer::new(domain, count as usize * usize::from(stride), access)?;
        Ok(Self {
            buffer,
            stride,
            count,
        })
    }

    fn offset(&self, slot: u16) -> usize {
        (u32::from(slot) & (self.count - 1)) as usize * usize::from(self.stride)
    }
}

/// A ring of our own, which the peer writes.
pub struct Inbox(Slots);

impl Inbox {
    /// `slots` is a power of two from 2 to 65536.
    pub fn new(domain: &dyn ProtectionDomain, kind: RingKind, slots: u32) -> Result<Self, Error> {
        let access = Access::LOCAL_WRITE | Access::REMOTE_WRITE;
        Slots::new(domain, kind, slots, access).map(Self)
    }

    pub fn ring(&self) -> Ring {
        Ring::new(self.0.buffer.remote(0), self.0.stride, self.0.count)
    }

    /// A copy of the start of a slot, which the peer can no longer change.
    pub fn read<const SIZE: usize>(&self, slot: u16) -> [u8; SIZE] {
        let mut bytes = [0; SIZE];
        self.0.buffer.read(self.0.offset(slot), &mut bytes);
        bytes
    }
}

/// Holds what we write into the peer's ring, until the peer has it.
pub struct Outbox(Slots);

impl Outbox {
    /// `slots` is a power of two above the number of descriptors that can be in flight.
    pub fn new(domain: &dyn ProtectionDomain, kind: RingKind, slots: u32) -> Result<Self, Error> {
        let access = match kind {
            RingKind::Descriptors => Access::REMOTE_READ,
            RingKind::Entries => Access::empty(),
        };
        Slots::new(domain, kind, slots, access).map(Self)
    }

    /// Where the peer can read the payload of the inline descriptor in `slot`. With that as its
    /// source, an inline segment needs no other staging.
    pub fn inline_source(&self, slot: u16) -> RemoteAddress {
        let offset = self.0.offset(slot) + Descriptor::PAYLOAD_OFFSET;
        self.0.buffer.remote(offset)
    }

    pub fn post(
        &self,
        queue_pair: &dyn QueuePair,
        id: u64,
        post: Post<'_>,
    ) -> Result<(), PostError> {
        let (offset, length) = (self.0.offset(post.place), post.bytes.len() as u32);
        self.0.buffer.write(offset, post.bytes);
        let mut flags = SendFlags::empty();
        flags.set(SendFlags::SIGNALLED, post.signalled);
        queue_pair.post_send(&Request {
            id,
            operation: Operation::WriteWithImmediate(post.target, post.immediate.encode()),
            segments: &[self.0.buffer.segment(offset, length)],
            length,
            flags,
        })
    }
}
