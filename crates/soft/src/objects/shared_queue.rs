//! A shared receive queue.

use std::sync::Arc;

use fabric::{PostError, Segment};
use sys::error::{Error, ErrorKind, Result};

use super::limits::{LIMITS, within};
use crate::engine::lock::Shared;

pub struct SharedQueue {
    pub(crate) shared: Arc<Shared>,
    pub(crate) number: u32,
}

impl fabric::SharedQueue for SharedQueue {
    #[inline(always)]
    fn post_receive(&self, id: u64, segments: &[Segment]) -> std::result::Result<(), PostError> {
        let mut engine = self.shared.lock();
        engine.post_shared_receive(self.number, id, segments)?;
        engine.unlock();
        Ok(())
    }

    fn resize(&self, depth: u32) -> Result<()> {
        within("a depth", depth, LIMITS.shared_queue_depth)?;
        let queues = &mut self.shared.lock().local.shared_queues;
        if queues
            .get_mut(self.number)
            .is_some_and(|it| it.receives.resize(depth))
        {
            return Ok(());
        }
        let cause = format!("the posted receives cannot be moved to a queue of {depth}");
        Err(Error::new(ErrorKind::Exhausted, cause))
    }
}

impl Drop for SharedQueue {
    fn drop(&mut self) {
        self.shared.lock().local.remove_shared_queue(self.number);
    }
}
