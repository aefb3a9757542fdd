//! Overflow buffers are made and freed off the data thread.

use super::state::Client;
use crate::channel::Direction;
use fabric::Access;
use proxy::link::Pool;
use sys::error::Result;

impl Client {
    /// Acts on what the turns have left with the two pools.
    pub(super) fn attend_pools(&mut self) {
        for direction in [Direction::Outbound, Direction::Inbound] {
            let staging = self.resources.staging(direction);
            let relieved = staging.take_relieved();
            if !staging.unwanted.is_empty() {
                (self.workers.sweeper).dispose(std::mem::take(&mut staging.unwanted));
            }
            while let Some((pair, length)) = self.resources.staging(direction).wanted.pop() {
                self.make_overflow(pair, direction, length);
            }
            (relieved.into_iter().flatten()).for_each(|pair| self.schedule(pair));
        }
    }

    fn make_overflow(&self, pair: u32, direction: Direction, length: usize) {
        let access = match direction {
            Direction::Outbound => Access::REMOTE_READ,
            Direction::Inbound => Access::LOCAL_WRITE,
        };
        // A short one must not wait while a long one is registered.
        let worker = match length > self.workers.config.buffer_segment_size as usize {
            true => &self.workers.opener,
            false => &self.workers.builder,
        };
        let (maker, domain) = (
            self.resources.link.session.pool_maker(),
            self.domain.clone(),
        );
        let task_sender = self.task_sender.clone();
        worker.run(move || {
            let made = maker.create(&*domain, length, access);
            let made = made.map_err(|error| error.during("an overflow buffer"));
            task_sender.send(move |client| client.on_overflow_made(pair, direction, made));
        });
    }

    fn on_overflow_made(&mut self, id: u32, direction: Direction, made: Result<Pool>) {
        let share = (self.pairs.get_mut(&id)).and_then(|pair| pair.channel.share(direction));
        (self.resources.staging(direction)).on_overflow_made(share, made);
        self.schedule(id);
    }
}
