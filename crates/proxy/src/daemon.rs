//! The daemon, as a client sees it: calls, one-way messages, and its loss.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;

use crate::link::{Channel, Link};
use crate::mix::{Direction, Message, Op, Report};
use sys::error::{Error, ErrorKind, Result};
use sys::event_fd::EventFd;

pub struct Daemon {
    pub link: Arc<dyn Link>,
    /// One call is under way at a time.
    calling: Mutex<()>,
    /// Why the daemon is of no more use. After that nothing is sent, and nothing is believed.
    loss: OnceLock<Error>,
    /// Wakes the worker.
    pub wake_up: EventFd,
}

impl Daemon {
    pub fn new(link: Box<dyn Link>) -> Result<Self> {
        Ok(Self {
            link: link.into(),
            calling: Mutex::default(),
            loss: OnceLock::new(),
            wake_up: EventFd::new()?,
        })
    }

    /// The successful reply to `request`.
    pub fn call(&self, request: &Message) -> Result<Message> {
        let reply = self.ask(request)?;
        reply.status().check(request.op())?;
        Ok(reply)
    }

    /// The reply to `request`, whatever its status.
    pub fn ask(&self, request: &Message) -> Result<Message> {
        let _turn = self.calling.lock();
        self.attempt(|| {
            self.link.send(Channel::Operations, request.bytes())?;
            let reply = Message::read(Direction::Reply, |into| self.link.receive_reply(into))?;
            if reply.op() != request.op() {
                let cause = format!("mpxyd answered {:?} with {:?}", request.op(), reply.op());
                return Err(Error::new(ErrorKind::Failed, cause));
            }
            Ok(reply)
        })
    }

    /// Frees an object. A lost daemon has freed everything.
    pub fn free(&self, request: &Message) {
        if let (Err(error), None) = (self.call(request), self.loss()) {
            log::warn!("{error}");
        }
    }

    /// Sends a message that has no reply. A failure is the loss of the daemon, which the worker
    /// makes known.
    pub fn tell(&self, message: &Message) {
        let bytes = message.bytes();
        let _ = self.attempt(|| match message.op() {
            Op::Send => self.link.post(bytes),
            Op::Ready | Op::Reject => self.link.send(Channel::Events, bytes),
            _ => self.link.send(Channel::Operations, bytes),
        });
    }

    pub fn report(&self) -> Result<Report> {
        let reply = self.call(&Message::request(Op::Report, &()))?;
        let mut text = vec![0; Report::length(&reply)?];
        self.link.receive_reply(&mut text)?;
        Ok(Report::decode(&text)?)
    }

    /// Does `work` on the link, unless the daemon is lost. If it fails, the daemon is.
    #[inline]
    fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        match self.loss() {
            Some(error) => Err(error.clone()),
            None => work().inspect_err(|error| self.lose(error)),
        }
    }

    #[cold]
    pub fn lose(&self, error: &Error) {
        let mut is_first = false;
        self.loss.get_or_init(|| {
            // Whoever sees the loss flushes, so the copies must have ended by then.
            self.link.hang_up();
            is_first = true;
            error.clone()
        });
        if is_first {
            self.wake_up.signal();
        }
    }

    #[inline]
    pub fn loss(&self) -> Option<&Error> {
        self.loss.get()
    }
}
