//! The daemon's end of the SCIF link.

use std::collections::VecDeque;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Acquire};
use std::time::Duration;

use super::endpoint::{Endpoint, Page};
use super::library::{PortId, RMA_ORDERED, RMA_USECPU};
use super::ring::Ring;
use crate::link::copies::{Copies, CopyKind, CopyRequest, CopyTracker, Failures, Progress};
use crate::link::ends::{Channel, Identity, POSTED_BYTES, Session};
use crate::link::pool::{Pool, PoolMaker};
use fabric::{Access, ProtectionDomain, RegisteredBuffer};
use sys::error::{ErrorKind, Result};
use sys::last_word;

/// Below this, the CPU beats the DMA engine.
const SMALL: u32 = 256;
/// How soon a send that found no room is tried again.
const RETRY: Duration = Duration::from_millis(2);

#[derive(Clone, Copy)]
struct Transfer {
    /// Of a delivery. A fetch has none.
    connection: Option<u64>,
    local: u64,
    remote: u64,
    length: u32,
    /// SCIF does not order copies, so this one starts only when all before it have finished.
    waits: bool,
}

pub struct ScifSession {
    client: Identity,
    ring: Option<Ring>,
    channels: [Arc<Endpoint>; 2],
    /// Whether a channel may have input. It saves idle clients a system call for each pass.
    readable: [bool; 2],
    lacks_room: [bool; 2],

    windows: Arc<Endpoint>,
    tracker: CopyTracker,
    /// The first has the number `issued`.
    waiting: VecDeque<Transfer>,
    /// The connections of which a delivery has failed.
    broken: Failures,
    /// How many copies SCIF has been given, and how many of them a signal will follow.
    issued: u64,
    fenced: u64,
    /// With its offset.
    signal: (Page, u64),
    /// Where a delivery starts if it continues the one before.
    delivered_to: u64,
    /// A call on `windows` has found the card gone.
    has_died: bool,
}

impl ScifSession {
    pub fn new(client: PortId, channels: [Endpoint; 2], windows: Endpoint) -> Result<Self> {
        let windows = Arc::new(windows);
        Ok(Self {
            client: Identity {
                name: format!("port {} of SCIF node {}", client.port, client.node),
                scif_node: Some(client.node),
                user: None,
                process: None,
            },
            ring: None,
            channels: channels.map(Arc::new),
            readable: [true; 2],
            lacks_room: [false; 2],
            signal: windows.share_page()?,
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

    fn start(&mut self, copies: &mut Copies, transfer: Transfer) {
        if transfer.length > 0 {
            self.tracker.start(copies);
            self.waiting.push_back(transfer);
        }
    }

    fn advance(&mut self) {
        while let Some(&transfer) = self.waiting.front()
            && (!transfer.waits || self.settle())
        {
            self.waiting.pop_front();
            let connection = transfer.connection;
            if connection.is_some_and(|it| self.broken.contains(it)) || !self.issue(transfer) {
                self.tracker.failures.insert(self.issued);
                connection.inspect(|it| self.broken.insert(*it));
            }
            self.issued += 1;
        }
    }

    /// False if SCIF refuses it.
    fn issue(&mut self, transfer: Transfer) -> bool {
        let (length, is_delivery) = (transfer.length, transfer.connection.is_some());
        let by_cpu = if length < SMALL { RMA_USECPU } else { 0 };
        let flags = by_cpu | if transfer.waits { RMA_ORDERED } else { 0 };
        let offsets = (transfer.local, transfer.remote);
        let copied = self.windows.copy(is_delivery, offsets, length, flags);
        (copied.inspect_err(|error| self.has_died |= error.kind == ErrorKind::Unreachable)).is_ok()
    }

    /// Takes note of finished copies. True if no issued one is left.
    fn settle(&mut self) -> bool {
        if self.tracker.finished() == self.fenced && self.fenced < self.issued {
            self.fenced = self.issued;
            if self.windows.signal(self.signal.1, self.fenced).is_err() {
                self.give_up();
            }
        }
        // SAFETY: the page is aligned, and mapped for as long as `self` lives.
        let signalled = unsafe { AtomicU64::from_ptr(self.signal.0.start().cast()) }.load(Acquire);
        // The client can reach that window too.
        self.tracker.finish_before(signalled.min(self.fenced));
        self.tracker.finished() == self.issued
    }

    fn give_up(&mut self) {
        (self.tracker.finished()..self.issued).for_each(|it| self.tracker.failures.insert(it));
        self.tracker.finish_before(self.issued);
        self.fenced = self.issued;
    }
}

struct Pools(Arc<Endpoint>);

impl PoolMaker for Pools {
    fn create(&self, domain: &dyn ProtectionDomain, length: usize, access: Access) -> Result<Pool> {
        let buffer = RegisteredBuffer::new(domain, length, access)?;
        let (link_offset, registration) = self.0.register_buffer(&buffer)?;
        Ok(Pool {
            link_offset,
            _registration: Some(registration),
            buffer,
            extent: None,
        })
    }
}

impl Session for ScifSession {
    fn client(&self) -> &Identity {
        &self.client
    }

    fn has_died(&self) -> bool {
        self.has_died || self.windows.has_hung_up(Duration::ZERO)
    }

    fn receive(&mut self, channel: Channel, into: &mut [u8]) -> Result<usize> {
        if !self.readable[channel as usize] || into.is_empty() {
            return Ok(0);
        }
        let length = self.channels[channel as usize].receive(into, 0)?;
        self.readable[channel as usize] = length > 0;
        Ok(length)
    }

    fn send(&mut self, channel: Channel, bytes: &[u8]) -> Result<usize> {
        let length = self.channels[channel as usize].send(bytes, 0)?;
        self.lacks_room[channel as usize] = length < bytes.len();
        Ok(length)
    }

    fn grant_ring(&mut self, tail: u64) -> Option<u64> {
        let operations = &self.channels[Channel::Operations as usize];
        let tail = operations.map_page(tail).ok()?;
        let (slots, offset) = operations.share_page().ok()?;
        self.ring = Some(Ring::new(slots, tail));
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

    fn copy(&mut self, copies: &mut Copies, request: CopyRequest<'_>) {
        let (address, length) = (request.memory.address, request.memory.length);
        let mut body = Transfer {
            connection: None,
            local: request.link_offset(),
            remote: address,
            length,
            waits: false,
        };
        match request.kind {
            CopyKind::Fetch => self.start(copies, body),
            CopyKind::Read | CopyKind::Atomic(_) => copies.failed = true,
            CopyKind::Deliver | CopyKind::DeliverLast => {
                (body.connection, body.waits) =
                    (Some(request.connection), address != self.delivered_to);
                if request.kind == CopyKind::DeliverLast {
                    body.length -= last_word::length_of(address, length as usize) as u32;
                }
                let last_word = Transfer {
                    local: body.local + u64::from(body.length),
                    remote: address.wrapping_add(body.length.into()),
                    length: length - body.length,
                    waits: true,
                    ..body
                };
                self.start(copies, body);
                self.start(copies, last_word);
                self.delivered_to = address.wrapping_add(length.into());
            }
        }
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

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        self.channels.iter().map(AsFd::as_fd).collect()
    }

    fn on_readable(&mut self) {
        self.readable = [true; 2];
    }

    fn arm(&mut self) -> Option<Duration> {
        // Neither a finished copy nor the send ring makes a descriptor readable.
        if !self.tracker.is_idle() || self.ring.is_some() {
            return Some(Duration::ZERO);
        }
        self.lacks_room.contains(&true).then_some(RETRY)
    }
}
