//! The registered memory that ring traffic leaves from and arrives in.

use super::descriptor::Descriptor;
use super::ring::{Post, Ring, RingKind};
use fabric::{
    Access, Operation, PostError, ProtectionDomain, QueuePair, RegisteredBuffer, RemoteAddress,
    Request, SendFlags,
};
use sys::error::Result;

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
    ) -> Result<Self> {
        let stride = kind.stride();
        Ok(Self {
            buffer: RegisteredBuffer::new(domain, count as usize * usize::from(stride), access)?,
            stride,
            count,
        })
    }

    fn offset(&self, slot: u16) -> usize {
        (u32::from(slot) & (self.count - 1)) as usize * usize::from(self.stride)
    }
}

/// That of a sender, or of a proxy-in. Each count of slots is a power of two from 2 to 65536.
pub struct RingMemory {
    /// Our own ring, which the peer writes.
    inbox: Slots,
    /// Holds what we write into the peer's ring, until the peer has it.
    outbox: Slots,
}

impl RingMemory {
    const WRITABLE: Access = Access::LOCAL_WRITE.union(Access::REMOTE_WRITE);

    /// Fewer than `descriptors` may be in flight.
    pub fn of_sender(
        domain: &dyn ProtectionDomain,
        entries: u32,
        descriptors: u32,
    ) -> Result<Self> {
        Ok(Self {
            inbox: Slots::new(domain, RingKind::Entries, entries, Self::WRITABLE)?,
            outbox: Slots::new(
                domain,
                RingKind::Descriptors,
                descriptors,
                Access::REMOTE_READ,
            )?,
        })
    }

    pub fn of_receiver(domain: &dyn ProtectionDomain, slots: u32) -> Result<Self> {
        Ok(Self {
            inbox: Slots::new(domain, RingKind::Descriptors, slots, Self::WRITABLE)?,
            outbox: Slots::new(domain, RingKind::Entries, slots, Access::empty())?,
        })
    }

    pub fn ring(&self) -> Ring {
        Ring::new(
            self.inbox.buffer.remote(0),
            self.inbox.stride,
            self.inbox.count,
        )
    }

    /// A copy of the start of a slot of our ring, which the peer can no longer change.
    pub fn read<const SIZE: usize>(&self, slot: u16) -> [u8; SIZE] {
        let mut bytes = [0; SIZE];
        self.inbox.buffer.read(self.inbox.offset(slot), &mut bytes);
        bytes
    }

    /// Where the peer can read the payload of the inline descriptor in `slot`. With that as its
    /// source, an inline segment needs no other staging.
    pub fn inline_source(&self, slot: u16) -> RemoteAddress {
        let offset = self.outbox.offset(slot) + Descriptor::PAYLOAD_OFFSET;
        self.outbox.buffer.remote(offset)
    }

    pub fn post(
        &self,
        queue_pair: &dyn QueuePair,
        id: u64,
        post: Post<'_>,
    ) -> Result<(), PostError> {
        let offset = self.outbox.offset(post.outbox_slot);
        let length = post.bytes.len() as u32;
        self.outbox.buffer.write(offset, post.bytes);
        let mut flags = SendFlags::empty();
        flags.set(SendFlags::SIGNALLED, post.signalled);
        queue_pair.post_send(&Request {
            id,
            operation: Operation::WriteWithImmediate(post.target, post.immediate.encode()),
            segments: &[self.outbox.buffer.segment(offset, length)],
            length,
            flags,
        })
    }
}
