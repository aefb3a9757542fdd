//! The device's completion queues of one client. Its channels share as few as can hold them.

use std::sync::Arc;

use crate::adapter::Owner;
use crate::channel::ClientResources;
use crate::counters::{Counter, Counters};
use fabric::{Completion, CompletionQueue, Device};
use sys::error::Result;

/// Each queue holds twice the channels of the one before, between these bounds.
const FEWEST_CHANNELS: u32 = 4;
const MOST_CHANNELS: u32 = 256;

struct Shared {
    queue: Arc<dyn CompletionQueue>,
    number: u32,
    depth: u32,
    capacity: u32,
    channels: u32,
    watched: bool,
}

#[derive(Default)]
pub struct Completions {
    queues: Vec<Shared>,
    last_number: u32,
}

impl Completions {
    /// A queue with room for one more channel of `each` completions, and its number.
    pub fn reserve(
        &mut self,
        device: &dyn Device,
        client: u32,
        each: u32,
    ) -> Result<(Arc<dyn CompletionQueue>, u32)> {
        let has_room = |shared: &Shared| shared.channels < shared.capacity;
        let place = match self.queues.iter().position(has_room) {
            Some(place) => place,
            None => {
                let wanted = FEWEST_CHANNELS << self.queues.len().min(16);
                let possible = device.info().limits.completion_depth / each;
                let capacity = wanted.min(MOST_CHANNELS).min(possible);
                self.last_number = self.last_number.wrapping_add(1);
                let (object, depth) = (self.last_number, capacity * each);
                self.queues.push(Shared {
                    queue: device
                        .create_completion_queue(depth, Owner { client, object }.into())?,
                    number: object,
                    depth,
                    capacity,
                    channels: 0,
                    watched: false,
                });
                self.queues.len() - 1
            }
        };
        let shared = &mut self.queues[place];
        shared.channels += 1;
        Ok((shared.queue.clone(), shared.number))
    }

    /// The first queue stays, so that a client that reconnects all the time does not remake it.
    pub fn release(&mut self, number: u32) {
        if let Some(place) = self.queues.iter().position(|own| own.number == number) {
            self.queues[place].channels -= 1;
            if place > 0 && self.queues[place].channels == 0 {
                self.queues.remove(place);
            }
        }
    }

    /// Hands over up to `most` completions of each queue, and says whether there were any.
    pub fn poll(
        &self,
        most: u32,
        with: &mut ClientResources,
        mut take: impl FnMut(Completion, &mut ClientResources),
    ) -> bool {
        let mut found = false;
        for shared in self.queues.iter().filter(|own| !own.queue.is_quiet()) {
            with.counters.count(Counter::QueuePolled);
            let completions = std::iter::from_fn(|| shared.queue.poll());
            for completion in completions.take(most.min(shared.depth) as usize) {
                found = true;
                take(completion, with);
            }
        }
        found
    }

    /// Makes the next completion wake the device's owner.
    pub fn watch(&mut self, counters: &Counters) {
        for shared in self.queues.iter_mut().filter(|own| !own.watched) {
            counters.count(Counter::QueueArmed);
            shared.queue.watch();
            shared.watched = true;
        }
    }

    pub fn on_woken(&mut self, number: u32) {
        let woken = self.queues.iter_mut().filter(|own| own.number == number);
        woken.for_each(|shared| shared.watched = false);
    }
}
