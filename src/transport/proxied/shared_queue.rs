//! A shared receive queue that the daemon keeps for an MXS or MFO client.

use std::sync::Arc;

use parking_lot::Mutex;

use super::lent::LentRegions;
use fabric::{PostError, Segment, SharedQueue};
use proxy::mix::{Flags, LONGEST_LIST, Message, Op};
use sys::error::Result;

pub struct ProxiedSharedQueue {
    regions: Arc<LentRegions>,
    /// The daemon's.
    pub id: u32,
    /// A receive may take several messages, which those of another must not come between.
    posting: Mutex<()>,
}

impl ProxiedSharedQueue {
    pub fn new(regions: &Arc<LentRegions>) -> Result<Self> {
        let request = Message::request(Op::CreateSharedQueue, &());
        Ok(Self {
            regions: regions.clone(),
            id: regions.shared.daemon.call(&request)?.id(),
            posting: Mutex::default(),
        })
    }
}

impl SharedQueue for ProxiedSharedQueue {
    fn post_receive(&self, id: u64, segments: &[Segment]) -> Result<(), PostError> {
        if segments.len() > LONGEST_LIST {
            return Err(PostError::TooManySegments);
        }
        let _turn = self.posting.lock();
        let id = (self.regions.shared).with_requests(|it| it.enter_shared(self.id, id))?;
        (self.regions).post_receive(self.id, Flags::SHARED, id, segments);
        Ok(())
    }

    /// The daemon's queue grows as it is filled.
    fn resize(&self, _depth: u32) -> Result<()> {
        Ok(())
    }
}

impl Drop for ProxiedSharedQueue {
    fn drop(&mut self) {
        let shared = &self.regions.shared;
        (shared.daemon).free(&Message::request(Op::FreeSharedQueue, &()).with_id(self.id));
        shared.with_requests(|it| it.forget_shared(self.id));
    }
}
