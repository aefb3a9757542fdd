//! The daemon's end of the Unix link.

use std::cell::Cell;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::Duration;

use super::copier::Copier;
use super::layout::{CONTROL_BYTES, FILE_BYTES, Shared};
use super::orders::Way;
use super::socket::Socket;
use super::stream::{Reader, Writer};
use crate::error::Result;
use crate::fabric::remote_memory::RemoteMemory;
use crate::fabric::{Access, Buffer, Mapping, RegisteredBuffer, Segment, Zone, hand_over};
use crate::link::{Channel, Copies, Pool, Progress, Session, gone};

pub struct UnixSession {
    name: String,
    socket: Socket,
    shared: Shared,
    /// The client's file, if it has room for the pools.
    file: Option<OwnedFd>,
    next_place: u64,
    /// Keeps the pools' pages for as long as an order may name them.
    pools: Vec<Arc<RegisteredBuffer>>,
    readers: [Reader; 2],
    writers: [Writer; 2],
    copier: Copier,
    ended: Cell<bool>,
    has_news: Cell<bool>,
}

impl UnixSession {
    pub fn new(name: String, socket: Socket, memory: RemoteMemory, file: OwnedFd) -> Result<Self> {
        let roomy = hand_over::check_sealed(file.as_fd(), FILE_BYTES).is_ok();
        Ok(Self {
            name,
            socket,
            shared: Shared::map(file.as_fd())?,
            file: roomy.then_some(file),
            next_place: CONTROL_BYTES,
            pools: Vec::new(),
            readers: Default::default(),
            writers: Default::default(),
            copier: Copier::new(memory),
            ended: Cell::new(false),
            has_news: Cell::new(false),
        })
    }

    fn write(&mut self, channel: Channel, bytes: &[u8]) -> usize {
        let writer = &mut self.writers[channel as usize];
        match channel {
            Channel::Operations => self.shared.replies.write(writer, bytes),
            Channel::Events => self.shared.events.write(writer, bytes),
        }
    }

    fn copy(&mut self, copies: &mut Copies, place: (&Pool, usize), what: (Way, Segment)) {
        match self.ended.get() {
            // A client that has closed its link may have put the memory to other uses.
            true => copies.add_outcome(false),
            false => self.copier.start(&self.shared, copies, place, what),
        }
    }
}

impl Session for UnixSession {
    fn node(&self) -> Option<u16> {
        None
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn receive(&mut self, channel: Channel, into: &mut [u8]) -> Result<usize> {
        let reader = &mut self.readers[channel as usize];
        let length = match channel {
            Channel::Operations => self.shared.requests.read(reader, into),
            Channel::Events => self.shared.answers.read(reader, into),
        };
        if length == 0 && self.ended.get() {
            return Err(gone("the client"));
        }
        Ok(length)
    }

    fn send(&mut self, channel: Channel, bytes: &[u8]) -> Result<usize> {
        let mut length = self.write(channel, bytes);
        if length < bytes.len() {
            if self.ended.get() {
                return Err(gone("the client"));
            }
            self.shared.daemon_lacks_room.raise();
            length += self.write(channel, &bytes[length..]);
        }
        match channel {
            _ if length == 0 => {}
            Channel::Operations => self.shared.caller.wake(),
            Channel::Events => {
                self.has_news.set(true);
                self.shared.waiters.wake();
                if self.shared.client_rests.lower() {
                    self.socket.ring();
                }
            }
        }
        Ok(length)
    }

    fn create_pool(&mut self, zone: &dyn Zone, length: usize, access: Access) -> Result<Pool> {
        let start = self.next_place;
        let end = start + length.next_multiple_of(rustix::param::page_size()) as u64;
        let (buffer, place) = match &self.file {
            Some(file) if end <= FILE_BYTES => {
                let mapping = Mapping::shared(file.as_fd(), start, length)?;
                (mapping.into(), Some(start))
            }
            _ => (Buffer::new(length)?, None),
        };
        let buffer = Arc::new(RegisteredBuffer::register(zone, buffer, access)?);
        self.next_place = end;
        self.pools.push(buffer.clone());
        Ok(Pool {
            _registration: None,
            buffer,
            place,
        })
    }

    fn fetch(&mut self, copies: &mut Copies, pool: &Pool, offset: usize, from: Segment) {
        self.copy(copies, (pool, offset), (Way::Fetch, from));
    }

    fn deliver(
        &mut self,
        copies: &mut Copies,
        pool: &Pool,
        offset: usize,
        to: Segment,
        last: bool,
    ) {
        let way = if last { Way::DeliverLast } else { Way::Deliver };
        self.copy(copies, (pool, offset), (way, to));
    }

    fn all_copies(&self) -> Copies {
        self.copier.ledger.all()
    }

    fn progress(&mut self, copies: &mut Copies) -> Progress {
        match self.ended.get() {
            true => self.copier.abandon(&self.shared),
            false => self.copier.advance(&self.shared),
        }
        self.copier.ledger.progress(copies)
    }

    fn descriptors(&self) -> [Option<BorrowedFd<'_>>; 2] {
        [Some(self.socket.as_fd()), None]
    }

    fn notice(&self) {
        if !self.socket.answer() {
            self.ended.set(true);
        }
    }

    fn rest(&self) -> Option<Duration> {
        self.shared.daemon_rests.raise();
        self.copier.patience()
    }

    fn needs_core(&self) -> bool {
        let is_shared = (self.shared.daemon_core).is_shared_with(&self.shared.client_core);
        self.has_news.take() && is_shared
    }

    fn resume(&self) {
        self.shared.daemon_rests.lower();
    }

    fn hang_up(&mut self) {
        self.ended.set(true);
        self.socket.hang_up();
        self.shared.caller.wake();
    }
}
