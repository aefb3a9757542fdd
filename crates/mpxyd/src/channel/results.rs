//! The results of a client's reads and atomics, from their arrival until they are in its memory.

use std::collections::VecDeque;

use super::shared::ClientResources;
use crate::client_link::{Copies, new_connection_number};
use fabric::Segment;
use proxy::link::{CopyKind, Pool, Progress};
use proxy::{Block, Space};
use sys::error::{Error, Result};

/// It is made for the connection's first read or atomic.
#[derive(Default)]
enum Buffer {
    #[default]
    None,
    Wanted,
    Failed(Error),
    Made(Pool, Space),
}

struct Delivery {
    /// The number of its request.
    request: u64,
    block: Block,
    copies: Copies,
}

pub struct Results {
    buffer: Buffer,
    connection: u64,
    /// Oldest first. One that has failed stays.
    deliveries: VecDeque<Delivery>,
}

impl Default for Results {
    fn default() -> Self {
        Self {
            buffer: Buffer::None,
            connection: new_connection_number(),
            deliveries: VecDeque::new(),
        }
    }
}

impl Results {
    /// Room for one segment. `None` means that the channel gets a turn when it is worth trying again.
    pub fn take(
        &mut self,
        channel: u32,
        length: u32,
        with: &mut ClientResources,
    ) -> Result<Option<Block>> {
        match &mut self.buffer {
            Buffer::Made(_, space) => return Ok(space.take(length)),
            Buffer::Failed(error) => return Err(error.clone()),
            Buffer::Wanted => {}
            Buffer::None => {
                self.buffer = Buffer::Wanted;
                with.wanting_results.push(channel);
            }
        }
        Ok(None)
    }

    /// Gives the buffer back if the connection no longer waits for it.
    pub fn on_made(&mut self, made: Result<Pool>) -> Option<Pool> {
        self.buffer = match (&self.buffer, made) {
            (Buffer::Wanted, Ok(pool)) => {
                let space = Space::new(pool.length());
                Buffer::Made(pool, space)
            }
            (Buffer::Wanted, Err(error)) => Buffer::Failed(error.during("a buffer for reads")),
            (_, made) => return made.ok(),
        };
        None
    }

    /// Panics unless a block has been taken.
    pub fn memory(&self) -> &Pool {
        match &self.buffer {
            Buffer::Made(pool, _) => pool,
            _ => unreachable!("a block comes from the buffer"),
        }
    }

    /// Whether a segment has its room, and is not yet with the client.
    pub fn are_awaited(&self) -> bool {
        matches!(&self.buffer, Buffer::Made(_, space) if space.used() > 0)
    }

    /// Starts the copies of a segment that has arrived in `block`.
    pub fn deliver(
        &mut self,
        request: u64,
        block: Block,
        targets: impl Iterator<Item = Segment>,
        with: &mut ClientResources,
    ) {
        let from = (self.memory(), block.offset());
        let copies = with
            .link
            .copy(CopyKind::Deliver, self.connection, from, targets);
        self.deliveries.push_back(Delivery {
            request,
            block,
            copies,
        });
    }

    /// Retires the deliveries that are done. Gives the request of the first that is not, and its state.
    pub fn advance(&mut self, with: &mut ClientResources) -> Option<(u64, Progress)> {
        loop {
            let oldest = self.deliveries.front_mut()?;
            match with.link.progress(&mut oldest.copies) {
                Progress::Done => {}
                other => return Some((oldest.request, other)),
            }
            if let Buffer::Made(_, space) = &mut self.buffer {
                space.give_back(self.deliveries.pop_front()?.block);
            }
        }
    }

    pub fn is_copying(&mut self, with: &mut ClientResources) -> bool {
        self.deliveries
            .iter_mut()
            .any(|it| with.link.is_pending(&mut it.copies))
    }

    /// Neither the device nor the client may still use the buffer.
    pub fn release(&mut self, with: &mut ClientResources) {
        self.deliveries.clear();
        if let Buffer::Made(pool, _) = std::mem::take(&mut self.buffer) {
            with.send_pool.unwanted.push(pool);
        }
    }
}
