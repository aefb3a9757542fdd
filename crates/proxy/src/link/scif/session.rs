//! The daemon's end of the SCIF link.

use std::cell::Cell;
use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Acquire};
use std::time::Duration;

use super::endpoint::{Endpoint, OwnPage, Page};
use super::library::{PortId, RMA_ORDERED, RMA_USECPU};
use super::ring::Consumer;
use crate::link::copies::{Copies, CopyTracker, Failures, Progress, Target};
use crate::link::ends::{Channel, POSTED_BYTES, Session};
use crate::link::pool::{Pool, PoolMaker};
use fabric::{Access, ProtectionDomain, RegisteredBuffer, Segment};
use sys::error::{ErrorKind, Result};
use sys::last_word;

/// Below this, the CPU beats the DMA engine.
const SMALL: u32 = 256;
/// How soon a send that found no room is tried again.
const RETRY: Duration = Duration::from_millis(2);

struct Transfer {
    number: u64,
    /// Of a delivery. A fetch has none.
    connection: Option<u64>,
    local: u64,
    remote: u64,
    length: u32,
    /// SCIF does not order copies, so this one starts only when all before it have finished.
    waits: bool,
}

pub struct ScifSession {
    name: String,
    node: u16,
    ring: Option<Consumer>,
    channels: [Arc<Endpoint>; 2],
    /// Whether a channel may have input. It saves idle clients a system call for each pass.
    readable: [Cell<bool>; 2],
    lacks_room: [bool; 2],

    windows: Arc<Endpoint>,
    tracker: CopyTracker,
    waiting: VecDeque<Transfer>,
    /// The connections of which a delivery has failed.
    broken: Failures,
    /// How many copies SCIF has been given, and how many of them a signal will follow.
    issued: u64,
    fenced: u64,
    signal: OwnPage,
    /// Where a delivery starts if it continues the one before.
    delivered_to: u64,
    /// A call on `windows` has found the card gone.
    has_died: bool,
}

impl ScifSession {
    pub fn new(client: PortId, channels: [Endpoint; 2], windows: Endpoint) -> Result<Self> {
        let windows = Arc::new(windows);
        Ok(Self {
            name: format!("port {} of SCIF node {}", client.port, client.node),
            node: client.node,
            ring: None,
            channels: channels.map(Arc::new),
            readable: [true, true].map(Cell::new),
            lacks_room: [false; 2],
            signal: OwnPage::new(&windows)?,
            windows,
            tracker: CopyTracker::default(),
            waiting: VecDeque::new(),
            broken: Failures::default(),
            issued: 0,
            fenced: 0,
            delivered_to: 0,
            has_died: false,
        })
    }

    fn start(
        &mut self,
        copies: &mut Copies,
        local: u64,
        remote: Segment,
        connection: Option<u64>,
        waits: bool,
    ) {
        if remote.length > 0 {
            self.waiting.push_back(Transfer {
                number: self.tracker.start(copies),
                connection,
                local,
                remote: remote.address,
                length: remote.length,
                waits,
            });
        }
    }

    fn advance(&mut self) {
        while let Some(transfer) = self.waiting.front() {
            let waits = transfer.waits;
            if waits && !self.settle() {
                return;
            }
            let transfer = self.waiting.pop_front().expect("it was just seen");
            let by_cpu = if transfer.length < SMALL {
                RMA_USECPU
            } else {
                0
            };
            let flags = by_cpu | if waits { RMA_ORDERED } else { 0 };
            let places = (transfer.local, transfer.remote);
            let (connection, length) = (transfer.connection, transfer.length);
            let has_failed = connection.is_some_and(|it| self.broken.contains(it))
                || (self
                    .windows
                    .copy(connection.is_some(), places, length, flags))
                .inspect_err(|error| self.has_died |= error.kind == ErrorKind::Unreachable)
                .is_err();
            if has_failed {
                self.tracker.fail(transfer.number);
                connection.inspect(|it| self.broken.insert(*it));
            }
            self.issued += 1;
        }
    }

    /// Takes note of finished copies. True if no issued one is left.
    fn settle(&mut self) -> bool {
        if self.tracker.finished() == self.fenced && self.fenced < self.issued {
            self.fenced = self.issued;
            if (self
                .windows
                .signal(self.signal.registration.offset, self.fenced))
            .is_err()
            {
                self.give_up();
            }
        }
        // SAFETY: the page is aligned, and mapped for as long as `self` lives.
        let signalled = unsafe { AtomicU64::from_ptr(self.signal.start().cast()) }.load(Acquire);
        // The client can reach that window too.
        self.tracker.finish_before(signalled.min(self.fenced));
        self.tracker.finished() == self.issued
    }

    fn give_up(&mut self) {
        (self.tracker.finished()..self.issued).for_each(|number| self.tracker.fail(number));
        self.tracker.finish_before(self.issued);
        self.fenced = self.issued;
    }
}

struct Pools(Arc<Endpoint>);

impl PoolMaker for Pools {
    fn create(&self, domain: &dyn ProtectionDomain, length: usize, access: Access) -> Result<Pool> {
        let buffer = RegisteredBuffer::new(domain, length, access)?;
        let registration = self.0.register_buffer(&buffer)?;
        Ok(Pool {
            place: registration.offset,
            _registration: Some(Box::new(registration)),
            buffer,
            extent: None,
        })
    }
}

impl Session for ScifSession {
    fn node(&self) -> Option<u16> {
        Some(self.node)
    }

    fn name(&self) -> &str {
        &self.name
    }

    fn has_died(&self) -> bool {
        self.has_died || self.windows.has_hung_up(Duration::ZERO)
    }

    fn receive(&mut self, channel: Channel, into: &mut [u8]) -> Result<usize> {
        let readable = &self.readable[channel as usize];
        if !readable.get() || into.is_empty() {
            return Ok(0);
        }
        let length = self.channels[channel as usize].receive_some(into)?;
        readable.set(length > 0);
        Ok(length)
    }

    fn send(&mut self, channel: Channel, bytes: &[u8]) -> Result<usize> {
        let length = self.channels[channel as usize].send_some(bytes)?;
        self.lacks_room[channel as usize] = length < bytes.len();
        Ok(length)
    }

    fn grant_ring(&mut self, tail: u64) -> Option<u64> {
        let operations = &self.channels[Channel::Operations as usize];
        let (tail, slots) = (
            operations.map_page(tail).ok()?,
            OwnPage::new(operations).ok()?,
        );
        let offset = slots.registration.offset;
        self.ring = Some(Consumer::new(slots, tail));
        Some(offset)
    }

    fn withdraw_ring(&mut self) {
        self.ring = None;
    }

    fn take_posted(&mut self, into: &mut [u8; POSTED_BYTES]) -> bool {
        self.ring.as_mut().is_some_and(|ring| ring.take(into))
    }

    fn pool_maker(&self) -> Arc<dyn PoolMaker> {
        Arc::new(Pools(self.windows.clone()))
    }

    fn fetch(&mut self, copies: &mut Copies, pool: &Pool, offset: usize, from: Segment) {
        self.start(
            copies,
            pool.place_of(offset, from.length),
            from,
            None,
            false,
        );
        self.advance();
    }

    fn deliver(&mut self, copies: &mut Copies, pool: &Pool, offset: usize, to: Target) {
        let (connection, last, to) = (Some(to.connection), to.last, to.segment);
        let local = pool.place_of(offset, to.length);
        let word =
            last_word::length_of(to.address, if last { to.length as usize } else { 0 }) as u32;
        let (mut body, mut end) = (to, to);
        body.length -= word;
        (end.address, end.length) = (to.address.wrapping_add(body.length.into()), word);
        self.start(
            copies,
            local,
            body,
            connection,
            to.address != self.delivered_to,
        );
        self.start(
            copies,
            local + u64::from(body.length),
            end,
            connection,
            true,
        );
        self.delivered_to = to.address.wrapping_add(to.length.into());
        self.advance();
    }

    fn all_copies(&self) -> Copies {
        self.tracker.all()
    }

    fn progress(&mut self, copies: &mut Copies) -> Progress {
        if !self.tracker.is_idle() {
            self.advance();
            // No signal comes from a card that has gone.
            if !self.settle() && self.windows.has_hung_up(Duration::ZERO) {
                self.give_up();
            }
        }
        self.tracker.progress(copies)
    }

    fn descriptors(&self) -> [Option<BorrowedFd<'_>>; 2] {
        self.channels
            .each_ref()
            .map(|channel| Some(channel.as_fd()))
    }

    fn on_readable(&self) {
        self.readable.iter().for_each(|readable| readable.set(true));
    }

    fn rest(&self) -> Option<Duration> {
        // Neither a finished copy nor the send ring makes a descriptor readable.
        if !self.tracker.is_idle() || self.ring.is_some() {
            return Some(Duration::ZERO);
        }
        self.lacks_room.contains(&true).then_some(RETRY)
    }
}
