//! The engine's lock, and the wake-ups that were asked for under it.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::time::Duration;

use fabric::{Key, PostError, Segment};
use sys::biased::{BiasedGuard, BiasedMutex};
use sys::error::{Error, ErrorKind, Result};
use sys::random;
use sys::sync::wake_all_on;

use super::posting::Tried;
use super::state::{Engine, TICK};
use crate::local::delivery::Caller;
use crate::local::key_cipher::KeyCipher;
use crate::local::news::Due;
use crate::ofi::carrier::{Config, Ofi};
use crate::request::Guarded;
use crate::request::Work;
use crate::shm::port::{Port, Watched};

pub struct Shared {
    pub port: Arc<Port>,
    engine: BiasedMutex<Engine>,
}

pub struct Locked<'a>(BiasedGuard<'a, Engine>);

fn open_on_network(config: &Config<'_>) -> Result<(Port, Ofi)> {
    let key_secret = u64::from(random::number()?) << 32 | u64::from(random::number()?) | 1;
    let ofi = Ofi::open(config, KeyCipher::new(key_secret))?;
    let port = Port::open(Some(ofi.address), key_secret)?;
    (port.watch(ofi.descriptors()[1], Watched::Network))
        .map_err(|error| Error::system("watching the network", error))?;
    // So that the thread begins to watch for frames.
    port.wake_up.signal();
    Ok((port, ofi))
}

impl Shared {
    pub fn new(network: Option<&Config<'_>>) -> Result<Self> {
        let (port, ofi) = match network {
            None => (Port::open(None, 0)?, None),
            Some(config) => {
                // Each try has another TCP port, and so another number on shared memory.
                let opened = (0..8)
                    .map(|_| open_on_network(config))
                    .find(|it| !matches!(it, Err(error) if error.kind == ErrorKind::InUse));
                opened
                    .unwrap_or_else(|| open_on_network(config))
                    .map(|(port, ofi)| (port, Some(ofi)))?
            }
        };
        let port = Arc::new(port);
        let engine = BiasedMutex::new(Engine::new(port.clone(), ofi)?);
        Ok(Self { port, engine })
    }

    /// What peers call a key.
    pub fn remote_key(&self, key: Key) -> Key {
        match self.port.key_secret {
            0 => key,
            secret => KeyCipher::new(secret).encode(key),
        }
    }

    #[inline(always)]
    pub fn lock(&self) -> Locked<'_> {
        Locked(self.engine.lock())
    }

    /// Goes on with a post that its first try has not finished. Between the chunks of a long copy, others
    /// may have the lock.
    #[inline(never)]
    pub fn finish_post(
        mut engine: Locked<'_>,
        number: u32,
        work: Work,
        segments: &[Segment],
        tried: Tried,
    ) -> std::result::Result<(), PostError> {
        let mut wants_turns = engine.finish_post(number, work, segments, tried)?;
        while wants_turns {
            engine.act_on_news();
            engine.0.give_turn();
            wants_turns = engine.drive(number, Caller::Consumer);
        }
        Ok(())
    }

    pub fn remove_key(&self, key: Key) {
        let mut engine = self.lock();
        // Sends that their sender saw completed may still be on their way into this region.
        engine.progress(Caller::Library);
        let local = &mut engine.local;
        let keys = local.regions.withdraw(&local.tables, key);
        drop(engine);
        for key in keys {
            self.await_peers(Guarded::Region(key))
                .local
                .regions
                .forget(key);
        }
    }

    pub fn remove_queue_pair(&self, number: u32) {
        self.lock().close(number);
        (self.await_peers(Guarded::Buffers(number))).remove_queue_pair(number);
    }

    /// Waits out the peers' copies without the lock, so that a stopped peer holds up nothing else.
    fn await_peers(&self, guarded: Guarded) -> Locked<'_> {
        let mut pause = Duration::from_micros(10);
        loop {
            let mut engine = self.lock();
            if !engine.is_copying(guarded) {
                return engine;
            }
            // The caller may be the thread that would have done that.
            engine.keep_up_network();
            engine.poll_network(Caller::Library);
            drop(engine);
            // Unlike libc's, it is no cancellation point.
            let _ = rustix::thread::nanosleep(&pause.try_into().expect("it is short"));
            pause = (pause * 2).min(Duration::from_millis(5));
        }
    }
}

impl Engine {
    #[cold]
    #[inline(never)]
    pub(super) fn act_on_news(&mut self) {
        self.attend_queue_pairs();
        let due = std::mem::take(&mut self.local.news.due);
        let (port, thread) = (&self.shm.port, &mut self.thread);
        let mut must_wake = due.contains(Due::WAKE_THREAD);
        // A retry that is not made at once goes back to the doorbell, for the next poll or tick.
        if due.contains(Due::RETRY) {
            port.doorbell().signal_retry();
        }
        if due.intersects(Due::RETRY | Due::TICK) {
            must_wake |= !thread.is_ticking || thread.period > TICK;
            (thread.needs_tick, thread.period) = (true, TICK);
        }
        if due.contains(Due::WAKE_WAITERS) {
            port.doorbell().interrupt_waiters();
            wake_all_on(port.doorbell().futex());
        }
        if must_wake && !std::mem::replace(&mut thread.is_awake, true) {
            port.wake_up.signal();
        }
    }
}

impl Locked<'_> {
    /// The same as a drop, which the compiler does not always inline.
    #[inline(always)]
    pub fn unlock(self) {
        let mut this = ManuallyDrop::new(self);
        this.act_on_any_news();
        // SAFETY: the guard is read once, and its owner is never dropped.
        unsafe { std::ptr::read(&this.0) }.unlock();
    }

    #[inline(always)]
    fn act_on_any_news(&mut self) {
        if sys::hint::unlikely(!self.local.news.due.is_empty()) {
            self.act_on_news();
        }
    }
}

impl Drop for Locked<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.act_on_any_news();
    }
}

impl Deref for Locked<'_> {
    type Target = Engine;

    #[inline(always)]
    fn deref(&self) -> &Engine {
        &self.0
    }
}

impl DerefMut for Locked<'_> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Engine {
        &mut self.0
    }
}
