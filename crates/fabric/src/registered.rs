//! A buffer of our own, registered for transfers.

use sys::error::Result;
use sys::memory::Buffer;

use crate::device::{ProtectionDomain, Region};
use crate::memory::{Access, Memory};
use crate::work::{RemoteAddress, Segment};

pub struct RegisteredBuffer {
    // First, so that it is dropped before the pages.
    region: Box<dyn Region>,
    buffer: Buffer,
}

impl RegisteredBuffer {
    pub fn new(domain: &dyn ProtectionDomain, length: usize, access: Access) -> Result<Self> {
        Self::register(domain, Buffer::new(length)?, access)
    }

    pub fn register(domain: &dyn ProtectionDomain, buffer: Buffer, access: Access) -> Result<Self> {
        // SAFETY: a buffer lends no references, and outlives the region.
        let memory = unsafe { Memory::lend(buffer.address(), buffer.length() as u64) };
        let region = domain.register(memory.of_ours(), access)?;
        Ok(Self { region, buffer })
    }

    pub fn segment(&self, offset: usize, length: u32) -> Segment {
        Segment {
            address: self.span(offset, length as usize) as u64,
            length,
            key: self.region.local_key(),
        }
    }

    pub fn remote(&self, offset: usize) -> RemoteAddress {
        RemoteAddress {
            address: self.span(offset, 0) as u64,
            key: self.region.remote_key(),
        }
    }
}

impl std::ops::Deref for RegisteredBuffer {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        &self.buffer
    }
}
