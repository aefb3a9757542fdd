//! Where clients arrive. Each is greeted on a thread of its own, so a slow one delays nobody.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::ends::{MOST_CLIENTS, Session};
use sys::error::{ErrorKind, Result};
use sys::thread;

const TIME_TO_GREET: Duration = Duration::from_secs(10);
/// A client that cannot be accepted for want of descriptors keeps the listener readable.
const PAUSE_WHEN_EXHAUSTED: Duration = Duration::from_millis(100);

/// Takes a new session. It runs on the newcomer's thread, and may wait.
pub type Welcome = Arc<dyn Fn(Box<dyn Session>) + Send + Sync>;

/// The rest of a handshake, to be finished by a deadline.
pub(super) type Greeting = Box<dyn FnOnce(Instant) -> Result<Box<dyn Session>> + Send>;

pub(super) trait Acceptor: AsFd + Send + Sync {
    /// Never waits.
    fn accept(&self) -> Result<Option<Greeting>>;
}

pub struct Listener {
    acceptor: Box<dyn Acceptor>,
    /// Each greeting holds a clone.
    greetings: Arc<()>,
}

impl Listener {
    pub(super) fn new(acceptor: impl Acceptor + 'static) -> Self {
        Self {
            acceptor: Box::new(acceptor),
            greetings: Arc::default(),
        }
    }

    /// Call when readable. A client that fails the handshake is logged and dropped.
    pub fn accept(&self, welcome: &Welcome) {
        if let Err(error) = self.start_greeting(welcome.clone()) {
            log::error!("cannot accept a client: {error}");
            if error.kind == ErrorKind::Exhausted {
                std::thread::sleep(PAUSE_WHEN_EXHAUSTED);
            }
        }
    }

    fn start_greeting(&self, welcome: Welcome) -> Result<()> {
        let Some(greeting) = self.acceptor.accept()? else {
            return Ok(());
        };
        if Arc::strong_count(&self.greetings) > MOST_CLIENTS {
            log::error!("refused a client: {MOST_CLIENTS} others have not finished opening");
            return Ok(());
        }
        let place = self.greetings.clone();
        let greet = move || {
            match greeting(Instant::now() + TIME_TO_GREET) {
                Ok(session) => welcome(session),
                Err(error) => log::warn!("refused a client: {error}"),
            }
            drop(place);
        };
        thread::spawn("mpxyd-greet", greet).map(drop)
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.acceptor.as_fd()
    }
}
