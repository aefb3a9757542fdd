//! The daemon's end of the Unix link.

use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::file::ClientFile;
use super::layout::Shared;
use super::order_queue::OrderQueue;
use super::socket::Socket;
use super::stream::{Reader, Writer};
use crate::link::copies::{Copies, CopyRequest, Progress};
use crate::link::ends::{Channel, Identity, Session};
use crate::link::pool::PoolMaker;
use crate::link::waiting::gone;
use sys::error::Result;

pub struct UnixSession {
    client: Identity,
    socket: Socket,
    shared: Shared,
    file: ClientFile,
    readers: [Reader; 2],
    writers: [Writer; 2],
    order_queue: OrderQueue,
    ended: bool,
    /// The client has got events or orders.
    has_news: bool,
}

impl UnixSession {
    pub fn new(client: Identity, socket: Socket, shared: Shared, file: ClientFile) -> Self {
        Self {
            client,
            socket,
            shared,
            file,
            readers: Default::default(),
            writers: Default::default(),
            order_queue: OrderQueue::new(),
            ended: false,
            has_news: false,
        }
    }

    fn end(&mut self) {
        self.ended = true;
        self.shared.is_closed.swap(1, SeqCst);
    }

    fn write(&mut self, channel: Channel, bytes: &[u8]) -> usize {
        let writer = &mut self.writers[channel as usize];
        match channel {
            Channel::Operations => self.shared.replies.write(writer, bytes),
            Channel::Events => self.shared.events.write(writer, bytes),
        }
    }
}

impl Session for UnixSession {
    fn client(&self) -> &Identity {
        &self.client
    }

    fn has_died(&self) -> bool {
        self.ended
    }

    fn receive(&mut self, channel: Channel, into: &mut [u8]) -> Result<usize> {
        let reader = &mut self.readers[channel as usize];
        let length = match channel {
            Channel::Operations => self.shared.requests.read(reader, into),
            Channel::Events => self.shared.answers.read(reader, into),
        };
        if length == 0 && self.ended {
            return Err(gone("the client"));
        }
        Ok(length)
    }

    fn send(&mut self, channel: Channel, bytes: &[u8]) -> Result<usize> {
        let mut length = self.write(channel, bytes);
        if length < bytes.len() {
            if self.ended {
                return Err(gone("the client"));
            }
            self.shared.daemon_lacks_room.raise();
            length += self.write(channel, &bytes[length..]);
        }
        match channel {
            _ if length == 0 => {}
            Channel::Operations => self.shared.caller.wake(),
            Channel::Events => {
                self.has_news = true;
                self.shared.waiters.wake();
                if self.shared.client_sleeps.lower() {
                    self.socket.ring();
                }
            }
        }
        Ok(length)
    }

    fn pool_maker(&self) -> Arc<dyn PoolMaker> {
        Arc::new(self.file.clone())
    }

    fn copy(&mut self, copies: &mut Copies, request: CopyRequest<'_>) {
        self.has_news = true;
        match self.ended {
            true => copies.failed = true,
            false => self.order_queue.start(&self.shared, copies, request),
        }
    }

    fn all_copies(&self) -> Copies {
        self.order_queue.tracker.all()
    }

    fn orders_of(&self, copies: &Copies) -> Option<Range<u64>> {
        Some(copies.unfinished.clone()).filter(|numbers| numbers.end <= self.order_queue.given)
    }

    fn progress(&mut self, copies: &mut Copies) -> Progress {
        match self.ended {
            true => self.order_queue.abandon(&self.shared),
            false => self.order_queue.advance(&self.shared),
        }
        self.order_queue.tracker.progress(copies)
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        vec![self.socket.as_fd()]
    }

    fn on_readable(&mut self) {
        if !self.socket.clear_doorbell() {
            self.end();
        }
    }

    fn arm(&mut self) -> Option<Duration> {
        self.shared.daemon_sleeps.raise();
        self.order_queue.stop_waiting_for_poll(&self.shared);
        None
    }

    fn needs_core(&mut self) -> bool {
        let is_shared = (self.shared.daemon_core).is_shared_with(&self.shared.client_core);
        std::mem::take(&mut self.has_news) && is_shared
    }

    fn disarm(&self) {
        self.shared.daemon_sleeps.lower();
    }

    fn hang_up(&mut self) {
        self.end();
        self.socket.hang_up();
        self.shared.caller.wake();
    }
}

impl Drop for UnixSession {
    fn drop(&mut self) {
        self.end();
    }
}
