//! Staging memory that both the device and the link can reach.

use std::sync::Arc;

use super::scif::Registration;
use crate::fabric::RegisteredBuffer;

pub struct Pool {
    // First, so that it ends before the pages go.
    pub(super) _registration: Option<Registration>,
    pub(super) buffer: Arc<RegisteredBuffer>,
    /// The link's name for the first byte: a SCIF offset, or a place in the client's shared file.
    pub(super) place: Option<u64>,
}

impl std::ops::Deref for Pool {
    type Target = RegisteredBuffer;

    fn deref(&self) -> &RegisteredBuffer {
        &self.buffer
    }
}
