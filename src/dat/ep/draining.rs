//! A graceful disconnect, which waits until the endpoint's requests have completed.
//!
//! The consumer need not poll meanwhile, so a thread looks after such endpoints while there are any.

use std::sync::{Arc, Weak};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::{Control, Ep, State};
use crate::dat::adapter::Router;
use crate::dat::deferred;
use crate::dat::evd::WorkId;
use fabric::{Operation, RemoteAddress, Request, SendFlags, Token};
use sys::error::Result;
use sys::thread;

/// A long transfer shows no progress until it ends, so the wait grows by its time at this speed.
const SLOWEST_BYTES_PER_SECOND: u64 = 10 << 20;
const SHORTEST_PAUSE: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

/// The wait of one endpoint.
pub(super) struct Drain {
    /// The requests from here on were posted after the call, and are not waited for.
    end: u32,
    needs_marker: bool,
    /// As last seen, and how long it may stay so.
    outstanding: u32,
    until: Instant,
}

impl Ep {
    /// Does nothing if there is nothing to wait for.
    pub(super) fn begin_draining(self: &Arc<Self>, control: &mut Control) {
        let Some(requests) = control.channel.as_ref().and_then(|it| it.requests.as_ref()) else {
            return;
        };
        if requests.ring.outstanding() > 0 {
            requests.evd.complete(&[]);
        }
        if requests.ring.outstanding() == 0 {
            return;
        }
        if let Err(error) = self.ia.adapter.drainer.add(self) {
            return log::error!("a graceful disconnect cannot wait for its requests: {error}");
        }
        let end = requests.ring.end();
        control.drain = Some(Drain {
            end,
            needs_marker: requests.ring.ends_in_silence(end),
            outstanding: 0,
            until: Instant::now(),
        });
        control.state = State::Draining;
    }

    /// The marker has completed, and so has all that came before it.
    pub(in crate::dat) fn drained(&self, token: Token) {
        let mut control = self.control.lock();
        if control.state == State::Draining && control.is_current(token) {
            self.end_draining(&mut control);
        }
    }

    fn end_draining(&self, control: &mut Control) {
        control.state = State::DisconnectPending;
        (control.channel.iter()).for_each(|channel| channel.endpoint.disconnect());
    }

    /// False once the wait is over.
    fn keep_draining(&self) -> bool {
        let control = self.control.lock();
        let requests = control.channel.as_ref().and_then(|it| it.requests.as_ref());
        (requests.iter()).for_each(|requests| requests.evd.complete(&[]));
        drop(control);
        // A request that has failed breaks the connection first.
        deferred::run();

        let control = &mut *self.control.lock();
        let (State::Draining, Some(drain), Some(channel)) =
            (control.state, &mut control.drain, &control.channel)
        else {
            return false;
        };
        let ring = &channel.requests.as_ref().expect("it had requests").ring;
        if drain.needs_marker {
            let marker = Request {
                id: WorkId::Marker(channel.token).into(),
                operation: Operation::Write(RemoteAddress::default()),
                segments: &[],
                length: 0,
                flags: SendFlags::SIGNALLED,
            };
            drain.needs_marker = channel.endpoint.post_send(&marker).is_err();
        }
        let (now, outstanding) = (Instant::now(), ring.outstanding_before(drain.end));
        if std::mem::replace(&mut drain.outstanding, outstanding) != outstanding {
            let transfer = ring.bytes_before_completion() / SLOWEST_BYTES_PER_SECOND;
            drain.until = now + self.ia.adapter.drainer.patience + Duration::from_secs(transfer);
        }
        if outstanding > 0 {
            if now < drain.until {
                return true;
            }
            log::warn!(
                "a graceful disconnect of EP {:p} gives up on {outstanding} requests, of which none \
                 has completed within DAPL_DISCONNECT_TIME",
                self.handle.raw()
            );
        }
        self.end_draining(control);
        false
    }
}

/// The endpoints of one transport that wait, and their thread.
pub struct Drainer {
    patience: Duration,
    shared: Arc<Shared>,
    thread: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    router: Arc<Router>,
    work: Mutex<Work>,
    news: Condvar,
}

#[derive(Default)]
struct Work {
    added: Vec<Weak<Ep>>,
    is_stopping: bool,
}

impl Drainer {
    pub fn new(router: Arc<Router>, patience: Duration) -> Self {
        let (work, news) = Default::default();
        Self {
            patience,
            shared: Arc::new(Shared { router, work, news }),
            thread: Mutex::new(None),
        }
    }

    fn add(&self, ep: &Arc<Ep>) -> Result<()> {
        let mut thread = self.thread.lock();
        if thread.is_none() {
            let shared = self.shared.clone();
            *thread = Some(thread::spawn("dapl-disconnect", move || shared.run())?);
        }
        self.shared.work.lock().added.push(Arc::downgrade(ep));
        self.shared.news.notify_one();
        Ok(())
    }
}

impl Drop for Drainer {
    fn drop(&mut self) {
        self.shared.work.lock().is_stopping = true;
        self.shared.news.notify_one();
        thread::join_if_another(self.thread.get_mut().take());
    }
}

impl Shared {
    fn run(&self) {
        let (mut waiting, mut pause) = (Vec::new(), SHORTEST_PAUSE);
        loop {
            let mut work = self.work.lock();
            if work.added.is_empty() && !work.is_stopping {
                if waiting.is_empty() {
                    self.news.wait(&mut work);
                } else {
                    self.news.wait_for(&mut work, pause);
                }
            }
            if work.is_stopping {
                return;
            }
            pause = match work.added.is_empty() {
                true => LONGEST_PAUSE.min(2 * pause),
                false => SHORTEST_PAUSE,
            };
            waiting.append(&mut work.added);
            drop(work);
            let _holds_objects = self.router.draining.lock();
            waiting.retain(|ep| ep.upgrade().is_some_and(|ep| ep.keep_draining()));
            deferred::run();
        }
    }
}
