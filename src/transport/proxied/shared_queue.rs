//! A shared receive queue that the daemon keeps for an MXS or MFO client.

use std::sync::Arc;

use parking_lot::Mutex;

use super::lent::LentRegions;
use super::shared::{PostResult, Shared};
use fabric::{PostError, Segment, SharedQueue};
use proxy::mix::{Flags, LONGEST_LIST, Message, Op};
use sys::error::Result;

pub struct ProxiedSharedQueue {
    shared: Arc<Shared>,
    regions: Arc<LentRegions>,
    /// The daemon's.
    pub id: u32,
    /// A receive may take several messages, which those of another must not come between.
    posting: Mutex<()>,
}

impl ProxiedSharedQueue {
    pub fn new(shared: &Arc<Shared>, regions: &Arc<LentRegions>) -> Result<Self> {
        let reply = shared
            .daemon
            .call(&Message::request(Op::CreateSharedQueue, &()))?;
        Ok(Self {
            shared: shared.clone(),
            regions: regions.clone(),
            id: reply.id(),
            posting: Mutex::default(),
        })
    }
}

impl SharedQueue for ProxiedSharedQueue {
    fn post_receive(&self, id: u64, segments: &[Segment]) -> PostResult<()> {
        if segments.len() > LONGEST_LIST {
            return Err(PostError::TooManySegments);
        }
        let _turn = self.posting.lock();
        let id = self
            .shared
            .traffic
            .lock()
            .requests
            .enter_shared(self.id, id)?;
        let queue = (self.id, Flags::SHARED);
        (self.regions).post_receive(&self.shared.daemon, queue, id, segments, u32::MAX);
        Ok(())
    }

    /// The daemon's queue grows as it is filled.
    fn resize(&self, _depth: u32) -> Result<()> {
        Ok(())
    }
}

impl Drop for ProxiedSharedQueue {
    fn drop(&mut self) {
        (self.shared.daemon).free(&Message::request(Op::FreeSharedQueue, &()).with_id(self.id));
        self.shared.traffic.lock().requests.forget_shared(self.id);
    }
}
