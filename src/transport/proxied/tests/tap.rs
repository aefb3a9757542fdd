//! A link that records what passes, and fails the call that it is told to.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use parking_lot::Mutex;

use devices::testing::{Plan, eventually};
use fabric::Memory;
use proxy::link::{Channel, Link, Window};
use proxy::mix::{Direction, Handshake, Message, Op};
use sys::error::Result;

pub struct Tap {
    link: Box<dyn Link>,
    /// The bytes of each [`Direction`].
    streams: Mutex<[Vec<u8>; 3]>,
    loses_posts: AtomicBool,
    holds_reply: AtomicBool,
    forgets_ids: AtomicBool,
    forged: Mutex<Vec<u8>>,
}

struct Tapped {
    tap: Arc<Tap>,
    plan: Arc<Plan>,
}

/// Its waiters are woken by the worker, as on SCIF.
pub fn on(link: Box<dyn Link>, plan: &Arc<Plan>) -> (Box<dyn Link>, Arc<Tap>) {
    let tap = Arc::new(Tap {
        link,
        streams: Mutex::default(),
        loses_posts: AtomicBool::new(false),
        holds_reply: AtomicBool::new(false),
        forgets_ids: AtomicBool::new(false),
        forged: Mutex::default(),
    });
    let (shared, plan) = (tap.clone(), plan.clone());
    (Box::new(Tapped { tap, plan }), shared)
}

impl Tap {
    pub fn lose_posts(&self) {
        self.loses_posts.store(true, Relaxed);
    }

    /// The next reply comes only once an event has been read, as from the original's daemon.
    pub fn hold_reply(&self) {
        self.holds_reply.store(true, Relaxed);
    }

    /// An RTU or a disconnect names its connection by the context alone, as the original's may.
    pub fn forget_ids(&self) {
        self.forgets_ids.store(true, Relaxed);
    }

    /// The next look at the events finds these bytes.
    pub fn forge(&self, event: &[u8]) {
        self.forged.lock().extend(event);
    }

    pub fn cut(&self) {
        self.link.hang_up();
    }

    pub fn messages(&self, direction: Direction) -> Vec<Message> {
        let streams = self.streams.lock();
        let mut rest = &streams[direction as usize][..];
        let next = || {
            let message = Message::decode(direction, rest).unwrap()?;
            rest = &rest[message.bytes().len()..];
            Some(message)
        };
        std::iter::from_fn(next).collect()
    }

    fn record(&self, direction: Direction, bytes: &[u8]) {
        self.streams.lock()[direction as usize].extend(bytes);
    }
}

impl Link for Tapped {
    fn send(&self, channel: Channel, message: &[u8]) -> Result<()> {
        self.plan.check("link send")?;
        self.tap.record(Direction::Request, message);
        match Message::decode(Direction::Request, message)? {
            Some(step)
                if self.tap.forgets_ids.load(Relaxed)
                    && matches!(step.op(), Op::Ready | Op::Disconnect) =>
            {
                let nameless = Handshake {
                    id: 0,
                    ..step.body()
                };
                (self.tap.link).send(channel, Message::request(step.op(), &nameless).bytes())
            }
            _ => self.tap.link.send(channel, message),
        }
    }

    fn post(&self, message: &[u8]) -> Result<()> {
        self.plan.check("link post")?;
        self.tap.record(Direction::Request, message);
        match self.tap.loses_posts.load(Relaxed) {
            true => Ok(()),
            false => self.tap.link.post(message),
        }
    }

    fn receive_reply(&self, reply: &mut [u8]) -> Result<()> {
        self.plan.check("link reply")?;
        if self.tap.holds_reply.swap(false, Relaxed) {
            eventually(|| self.tap.messages(Direction::Event).pop());
        }
        self.tap.link.receive_reply(reply)?;
        self.tap.record(Direction::Reply, reply);
        Ok(())
    }

    fn receive_events(&self, into: &mut [u8]) -> Result<usize> {
        let forged = std::mem::take(&mut *self.tap.forged.lock());
        into[..forged.len()].copy_from_slice(&forged);
        let length = forged.len() + self.tap.link.receive_events(&mut into[forged.len()..])?;
        // Empty looks are without number.
        if length > 0 {
            self.plan.check("link events")?;
        }
        self.tap.record(Direction::Event, &into[..length]);
        Ok(length)
    }

    fn finish_orders(&self, numbers: std::ops::Range<u64>) -> bool {
        self.tap.link.finish_orders(numbers)
    }

    fn register(&self, memory: Memory) -> Result<Window> {
        self.plan.check("link window")?;
        self.tap.link.register(memory)
    }

    fn arm(&self) {
        self.tap.link.arm();
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.tap.link.descriptor()
    }

    fn on_readable(&self) {
        self.tap.link.on_readable();
    }

    fn hang_up(&self) {
        self.tap.cut();
    }
}
