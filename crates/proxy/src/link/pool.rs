//! Staging memory that both the device and the link can reach.

use std::sync::Arc;

use fabric::{Access, ProtectionDomain, RegisteredBuffer};
use sys::error::Result;
use sys::on_drop::OnDrop;

/// Makes the pools of one session, on any thread.
pub trait PoolMaker: Send + Sync {
    /// It can take long.
    fn create(&self, domain: &dyn ProtectionDomain, length: usize, access: Access) -> Result<Pool>;
}

pub struct Pool {
    // First, so that it ends before the pages go.
    pub(super) _registration: Option<OnDrop>,
    pub(super) buffer: RegisteredBuffer,
    /// The link's name for the first byte: a SCIF offset, or an offset in the client's shared file.
    pub(super) link_offset: u64,
    /// Keeps the pool's pages in that file.
    pub(super) extent: Option<Arc<dyn Send + Sync>>,
}

impl std::ops::Deref for Pool {
    type Target = RegisteredBuffer;

    fn deref(&self) -> &RegisteredBuffer {
        &self.buffer
    }
}
