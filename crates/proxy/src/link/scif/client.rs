//! The client's end of the SCIF link.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::PollFlags;

use super::endpoint::{Endpoint, Page};
use super::library::{HOST, PortId, READ, READ_WRITE};
use super::ring::Ring;
use crate::link::ends::{Channel, Link, Window, whole_pages};
use crate::link::waiting::{gone, poll, too_late};
use fabric::Memory;
use sys::error::Result;
use sys::last_word;

const TIME_TO_BE_CALLED: Duration = Duration::from_secs(30);
/// How often a poster looks at a full ring before it pauses.
const LOOKS: usize = 1000;
const PAUSE: Duration = Duration::from_micros(50);

enum SendRing {
    None,
    Offered(Page),
    Mapped(Ring),
}

struct Client {
    ring: Mutex<SendRing>,
    /// Gone after a hang-up. It closes with the last call that uses it.
    operations: Mutex<Option<Arc<Endpoint>>>,
    events: Arc<Endpoint>,
    sending: [Mutex<()>; 2],
    windows: Arc<Endpoint>,
}

pub fn connect(port: u16) -> Result<Box<dyn Link>> {
    let client = Client::connect(PortId { node: HOST, port });
    let step = format!("mpxyd at SCIF port {port}");
    Ok(Box::new(client.map_err(|error| error.during(step))?))
}

impl Client {
    fn connect(daemon: PortId) -> Result<Self> {
        let (listener, own_port) = Endpoint::listen(0, 2)?;
        let operations = Endpoint::connect(daemon)?;
        operations.send_all(&u32::from(own_port).to_le_bytes())?;
        let deadline = Instant::now() + TIME_TO_BE_CALLED;
        let accept = || {
            while poll(listener.as_fd(), PollFlags::IN, Duration::from_millis(100)).is_empty() {
                if operations.has_hung_up(Duration::ZERO) {
                    return Err(gone("it"));
                } else if Instant::now() > deadline {
                    return Err(too_late());
                }
            }
            Ok(Arc::new(listener.accept_peer()?.0))
        };
        let (events, windows) = (accept()?, accept()?);
        Ok(Self {
            ring: Mutex::new(SendRing::None),
            operations: Mutex::new(Some(Arc::new(operations))),
            events,
            sending: Default::default(),
            windows,
        })
    }

    fn operations(&self) -> Result<Arc<Endpoint>> {
        self.operations.lock().clone().ok_or_else(|| gone("mpxyd"))
    }
}

impl Link for Client {
    fn send(&self, channel: Channel, message: &[u8]) -> Result<()> {
        let _turn = self.sending[channel as usize].lock();
        match channel {
            Channel::Operations => self.operations()?.send_all(message),
            Channel::Events => self.events.send_all(message),
        }
    }

    fn post(&self, message: &[u8]) -> Result<()> {
        let SendRing::Mapped(ring) = &mut *self.ring.lock() else {
            return self.send(Channel::Operations, message);
        };
        while !(0..LOOKS).any(|_| ring.put(message)) {
            if self.operations()?.has_hung_up(PAUSE) {
                return Err(gone("mpxyd"));
            }
        }
        Ok(())
    }

    fn receive_reply(&self, reply: &mut [u8]) -> Result<()> {
        self.operations()?.receive_all(reply)
    }

    fn receive_events(&self, into: &mut [u8]) -> Result<usize> {
        self.events.receive(into, 0)
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.events.as_fd()
    }

    /// SCIF has no shutdown, so OP is closed. Or our peers would wait until the IA is.
    fn hang_up(&self) {
        *self.operations.lock() = None;
        *self.ring.lock() = SendRing::None;
    }

    fn register(&self, memory: Memory) -> Result<Window> {
        // SCIF refuses a right that the pages do not have.
        let is_writable = last_word::is_all_writable(memory.address(), memory.length() as usize);
        let rights = if is_writable { READ_WRITE } else { READ };
        let (offset, registration) = self.windows.register(memory, rights)?;
        Ok(Window {
            offset,
            lead: whole_pages(memory).lead,
            _registration: registration,
        })
    }

    fn offer_ring(&self) -> Option<u64> {
        let ring @ SendRing::None = &mut *self.ring.lock() else {
            return None;
        };
        let (tail, offset) = self.operations().ok()?.share_page().ok()?;
        *ring = SendRing::Offered(tail);
        Some(offset)
    }

    fn map_ring(&self, offset: u64) -> bool {
        let mut ring = self.ring.lock();
        let slots = self.operations().and_then(|it| it.map_page(offset));
        *ring = match (std::mem::replace(&mut *ring, SendRing::None), slots) {
            (SendRing::Offered(tail), Ok(slots)) => SendRing::Mapped(Ring::new(slots, tail)),
            (before, _) => before,
        };
        matches!(*ring, SendRing::Mapped(_))
    }
}
