//! Overflow and result buffers are made and freed off the data thread.

use super::state::Client;
use crate::channel::Direction;
use fabric::Access;
use proxy::RESULT_BUFFER_BYTES;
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
            while let Some((queue_pair, length)) = self.resources.staging(direction).wanted.pop() {
                self.make_buffer(length, direction.access(), move |client, made| {
                    client.on_overflow_made(queue_pair, direction, made);
                });
            }
            (relieved.into_iter().flatten()).for_each(|queue_pair| self.schedule(queue_pair));
        }
        while let Some(queue_pair) = self.resources.wanting_results.pop() {
            let access = Access::LOCAL_WRITE | Access::REMOTE_WRITE;
            self.make_buffer(RESULT_BUFFER_BYTES, access, move |client, made| {
                client.on_results_made(queue_pair, made);
            });
        }
    }

    fn make_buffer(
        &self,
        length: usize,
        access: Access,
        take: impl FnOnce(&mut Self, Result<Pool>) + Send + 'static,
    ) {
        // A short one must not wait while a long one is registered.
        let short = RESULT_BUFFER_BYTES.max(self.workers.config.buffer_segment_size as usize);
        let worker = match length > short {
            true => &self.workers.opener,
            false => &self.workers.builder,
        };
        let maker = self.resources.link.session.pool_maker();
        let (domain, task_sender) = (self.domain.clone(), self.task_sender.clone());
        worker.run(move || {
            let made = maker.create(&*domain, length, access);
            task_sender.send(move |client| take(client, made));
        });
    }

    fn on_results_made(&mut self, id: u32, made: Result<Pool>) {
        let unwanted = match self.queue_pairs.get_mut(&id) {
            Some(queue_pair) => queue_pair.channel.outbound.results.on_made(made),
            None => made.ok(),
        };
        self.resources.send_pool.unwanted.extend(unwanted);
        self.schedule(id);
    }

    fn on_overflow_made(&mut self, id: u32, direction: Direction, made: Result<Pool>) {
        let made = made.map_err(|error| error.during("an overflow buffer"));
        let share = (self.queue_pairs.get_mut(&id))
            .and_then(|queue_pair| queue_pair.channel.share(direction));
        (self.resources.staging(direction)).on_overflow_made(share, made);
        self.schedule(id);
    }
}
