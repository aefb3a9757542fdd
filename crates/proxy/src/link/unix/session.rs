//! The daemon's end of the Unix link.

use std::cell::Cell;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use super::copier::Copier;
use super::file::ClientFile;
use super::layout::Shared;
use super::orders::CopyKind;
use super::socket::Socket;
use super::stream::{Reader, Writer};
use crate::link::copies::{Copies, Progress, Target};
use crate::link::ends::{Channel, Session};
use crate::link::pool::{Pool, PoolMaker};
use crate::link::waiting::gone;
use crate::transfer::Atomic;
use fabric::Segment;
use sys::error::Result;

pub struct UnixSession {
    name: String,
    peer: libc::ucred,
    socket: Socket,
    shared: Shared,
    file: ClientFile,
    readers: [Reader; 2],
    writers: [Writer; 2],
    copier: Copier,
    ended: Cell<bool>,
    /// The client has got events or orders.
    has_news: Cell<bool>,
}

impl UnixSession {
    pub fn new(
        name: String,
        peer: libc::ucred,
        socket: Socket,
        shared: Shared,
        file: ClientFile,
    ) -> Self {
        Self {
            name,
            peer,
            socket,
            shared,
            file,
            readers: Default::default(),
            writers: Default::default(),
            copier: Copier::new(),
            ended: Cell::new(false),
            has_news: Cell::new(false),
        }
    }

    fn end(&self) {
        self.ended.set(true);
        self.shared.is_closed.swap(1, SeqCst);
    }

    fn write(&mut self, channel: Channel, bytes: &[u8]) -> usize {
        let writer = &mut self.writers[channel as usize];
        match channel {
            Channel::Operations => self.shared.replies.write(writer, bytes),
            Channel::Events => self.shared.events.write(writer, bytes),
        }
    }

    fn copy(&mut self, copies: &mut Copies, place: (&Pool, usize), what: (CopyKind, Segment, u64)) {
        self.has_news.set(true);
        match self.ended.get() {
            true => copies.add_failure(),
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

    fn user(&self) -> Option<u32> {
        Some(self.peer.uid)
    }

    fn process(&self) -> Option<u32> {
        Some(self.peer.pid as u32)
    }

    fn has_died(&self) -> bool {
        self.ended.get()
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

    fn pool_maker(&self) -> Arc<dyn PoolMaker> {
        Arc::new(self.file.clone())
    }

    fn fetch(&mut self, copies: &mut Copies, pool: &Pool, offset: usize, from: Segment) {
        self.copy(copies, (pool, offset), (CopyKind::Fetch, from, 0));
    }

    fn deliver(&mut self, copies: &mut Copies, pool: &Pool, offset: usize, to: Target) {
        let kind = if to.last {
            CopyKind::DeliverLast
        } else {
            CopyKind::Deliver
        };
        self.copy(copies, (pool, offset), (kind, to.segment, to.connection));
    }

    fn serve(
        &mut self,
        copies: &mut Copies,
        result: (&Pool, usize),
        of: Target,
        atomic: Option<Atomic>,
    ) {
        let kind = atomic.map_or(CopyKind::Read, CopyKind::Atomic);
        self.copy(copies, result, (kind, of.segment, of.connection));
    }

    fn all_copies(&self) -> Copies {
        self.copier.tracker.all()
    }

    fn orders_of(&self, copies: &Copies) -> Option<Range<u64>> {
        Some(copies.unfinished()).filter(|numbers| numbers.end <= self.copier.given)
    }

    fn progress(&mut self, copies: &mut Copies) -> Progress {
        match self.ended.get() {
            true => self.copier.abandon(&self.shared),
            false => self.copier.advance(&self.shared),
        }
        self.copier.tracker.progress(copies)
    }

    fn descriptors(&self) -> [Option<BorrowedFd<'_>>; 2] {
        [Some(self.socket.as_fd()), None]
    }

    fn on_readable(&self) {
        if !self.socket.answer() {
            self.end();
        }
    }

    fn rest(&self) -> Option<Duration> {
        self.shared.daemon_rests.raise();
        self.copier.stop_waiting_for_poll(&self.shared);
        None
    }

    fn needs_core(&self) -> bool {
        let is_shared = (self.shared.daemon_core).is_shared_with(&self.shared.client_core);
        self.has_news.take() && is_shared
    }

    fn resume(&self) {
        self.shared.daemon_rests.lower();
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
