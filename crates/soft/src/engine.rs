//! A port's state. [`Port`] is what never changes or is atomic; [`Engine`] is the rest, under one
//! lock, as an adapter works through its queues one request at a time.

use std::collections::{BTreeSet, VecDeque};
use std::ops::{Deref, DerefMut};
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};

use super::bell::MOST_LINKS;
use super::completions::{Completions, QueueId};
use super::directory::Directory;
use super::identity::Identity;
use super::intake::Intake;
use super::layout::{Gate, Home, QUEUE_NUMBER_BITS, QUEUE_NUMBERS};
use super::link::Links;
use super::numbers::Numbered;
use super::pair::{Far, Pair, State};
use super::progress::HotRings;
use super::receives::Receives;
use super::regions::{Regions, ZoneId};
use super::service::{Source, TICK};
use super::work_queue::WorkQueue;
use fabric::{Event, Path, QueuePairConfig, Service};
use sys::biased::{self, BiasedGuard, BiasedMutex, Favoured};
use sys::error::{Error, ErrorKind, Result};
use sys::fork::UnsharedFd;
use sys::remote_memory::RemoteMemory;
use sys::sync::wake_all_on;

pub struct Port {
    pub home: Home,
    pub hot: HotRings,
    /// The consumer has polled since the thread's last tick.
    pub polled_lately: AtomicBool,
    pub identity: Identity,
    /// Lets the thread copy into receives without trusting that they are still mapped.
    pub own_memory: RemoteMemory,
    pub epoll: UnsharedFd,
    /// Wakes our own thread.
    pub poke: OwnedFd,
}

pub enum Queue {
    Pair(Box<Pair>),
    Shared(Box<SharedReceives>),
}

pub struct SharedReceives {
    pub receives: Receives,
    /// The pairs that wait for their [turn](super::turns), the next one first.
    pub waiting: VecDeque<u32>,
}

pub struct Queues(Numbered<Queue, QUEUE_NUMBER_BITS>);

impl Queues {
    #[inline]
    pub fn pair(&mut self, number: u32) -> Option<&mut Pair> {
        match self.0.get_mut(number)? {
            Queue::Pair(pair) => Some(pair),
            Queue::Shared(_) => None,
        }
    }

    fn unconnected(&mut self, number: u32) -> Result<&mut Pair> {
        let cause = "the queue pair is connected or closed";
        (self.pair(number))
            .filter(|pair| pair.state == State::Unconnected)
            .ok_or_else(|| Error::new(ErrorKind::Invalid, cause))
    }

    pub fn shared(&mut self, number: u32) -> Option<&mut Receives> {
        Some(&mut self.shared_with_waiters(number)?.receives)
    }

    pub fn shared_with_waiters(&mut self, number: u32) -> Option<&mut SharedReceives> {
        match self.0.get_mut(number)? {
            Queue::Shared(shared) => Some(shared),
            Queue::Pair(_) => None,
        }
    }

    pub fn pairs(&self) -> impl Iterator<Item = &Pair> {
        self.0.values().filter_map(|queue| match queue {
            Queue::Pair(pair) => Some(&**pair),
            Queue::Shared(_) => None,
        })
    }

    pub fn remove(&mut self, number: u32) -> Option<Queue> {
        self.0.remove(number)
    }

    fn insert(&mut self, make: impl FnOnce(u32) -> Queue) -> Result<u32> {
        let limit = QUEUE_NUMBERS.capacity();
        self.0
            .insert(make)
            .ok_or_else(|| exhausted(format!("shm has {limit} queue pairs")))
    }
}

pub struct Engine {
    pub port: Arc<Port>,
    /// Grows whenever the engine becomes [`Locked`]. It is never 0.
    pub epoch: u64,
    pub intake: Intake,
    pub queues: Queues,
    pub regions: Regions,
    pub completions: Completions,
    pub links: Links,
    pub directory: Directory,
    pub management: Option<u32>,
    /// Pairs with a request that waits, and a second list to swap with while they are tried.
    pub stalled: [Vec<u32>; 2],
    /// A peer has said that something which they wait for has changed.
    pub noticed: bool,
    /// Something waits of which there will be no notice, so the thread must tick.
    pub impatient: bool,
    /// Pairs that post receives with no fence until the thread's next turn. It never grows.
    pub unfenced: Vec<u32>,
    pub closing: Vec<u32>,
    /// Shared receive queues that may have lost credit.
    pub recounts: BTreeSet<u32>,
    /// When to look for senders that leave their turn unused, while any may hold one.
    pub turns_due: Option<Instant>,
    /// Whether the kernel had no room for some link's call or greeting.
    pub handshakes_wait: bool,
    pub breaches: Vec<(usize, &'static str)>,
    /// Whether any link has a backlog.
    pub backlogged: bool,
    pub events: Vec<Event>,
    pub thread: Thread,
}

/// What we know of the thread that calls `service`.
pub struct Thread {
    /// It is inside `service`, or has been poked.
    pub awake: bool,
    pub servicing: bool,
    /// It sleeps with a timeout.
    pub ticking: bool,
    pub must_wake: bool,
    pub last_tick: Instant,
    /// Until the next tick.
    pub period: Duration,
    /// A request has had to wait since the last tick.
    pub has_stalled: bool,
    /// At the last tick there was traffic, and the consumer was seen to poll.
    pub attended: bool,
    /// Sources that are left out of the epoll set until descriptors may be had again.
    pub parked: Vec<Source>,
    pub warned_of_descriptors: bool,
}

pub struct Shared {
    pub port: Arc<Port>,
    engine: BiasedMutex<Engine>,
}

/// The engine, for any work. It makes the wake-ups that were asked for under the lock.
pub struct Locked<'a>(BiasedGuard<'a, Engine>);

impl Shared {
    pub fn new(port: Port) -> Self {
        let port = Arc::new(port);
        let engine = Engine {
            port: port.clone(),
            epoch: 1,
            intake: Intake::UNKNOWN,
            queues: Queues(Numbered::new(QUEUE_NUMBERS)),
            regions: Regions::new(),
            completions: Completions::new(),
            links: Links::default(),
            directory: Directory::default(),
            management: None,
            stalled: Default::default(),
            noticed: false,
            impatient: false,
            unfenced: Vec::with_capacity(64),
            closing: Vec::new(),
            recounts: BTreeSet::new(),
            turns_due: None,
            handshakes_wait: false,
            breaches: Vec::new(),
            backlogged: false,
            events: Vec::new(),
            thread: Thread {
                awake: false,
                servicing: false,
                ticking: false,
                must_wake: false,
                last_tick: Instant::now(),
                period: TICK,
                has_stalled: false,
                attended: false,
                parked: Vec::new(),
                warned_of_descriptors: false,
            },
        };
        port.home.bell().thread_sleeps(true);
        Self {
            port,
            engine: BiasedMutex::new(engine),
        }
    }

    #[inline]
    pub fn lock(&self) -> Locked<'_> {
        self.engine.lock().into()
    }

    /// For work that outdates no [way](super::quick).
    #[inline(always)]
    pub fn lock_lightly(&self) -> BiasedGuard<'_, Engine> {
        self.engine.lock()
    }

    /// The same for the lock's favourite.
    #[inline(always)]
    pub fn enter(&self) -> Option<Favoured<'_, Engine>> {
        biased::enter(&self.engine)
    }
}

impl<'a> From<BiasedGuard<'a, Engine>> for Locked<'a> {
    #[inline(always)]
    fn from(mut guard: BiasedGuard<'a, Engine>) -> Self {
        guard.epoch += 1;
        Self(guard)
    }
}

impl Locked<'_> {
    /// Lets in a thread that waits for the lock.
    pub fn give_turn(&mut self) {
        self.wake_sleepers();
        BiasedGuard::bump(&mut self.0);
        self.epoch += 1;
    }
}

impl Drop for Locked<'_> {
    #[inline]
    fn drop(&mut self) {
        self.wake_sleepers();
    }
}

impl Deref for Locked<'_> {
    type Target = Engine;

    #[inline]
    fn deref(&self) -> &Engine {
        &self.0
    }
}

impl DerefMut for Locked<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Engine {
        &mut self.0
    }
}

pub fn exhausted(limit: String) -> Error {
    Error::new(ErrorKind::Exhausted, format!("{limit}, and all are in use"))
}

fn no_memory() -> Error {
    Error::new(ErrorKind::Exhausted, "no memory for a queue of that depth")
}

impl Engine {
    #[inline]
    pub fn wake_sleepers(&mut self) {
        if self.completions.wake_waiters
            || self.noticed
            || self.thread.must_wake
            || !self.completions.ready.is_empty()
        {
            self.make_wake_ups();
        }
    }

    #[inline(never)]
    fn make_wake_ups(&mut self) {
        // A notice that was taken from the bell during a spin goes back, for the next poll or tick.
        if std::mem::take(&mut self.noticed) {
            self.port.home.bell().give_notice();
            self.need_tick();
        }
        if std::mem::take(&mut self.completions.wake_waiters) {
            self.port.home.bell().interrupt_waiters();
            wake_all_on(self.port.home.bell().futex());
        }
        let news = std::mem::take(&mut self.thread.must_wake) || !self.completions.ready.is_empty();
        if news && !std::mem::replace(&mut self.thread.awake, true) {
            let _ = rustix::io::write(&self.port.poke, &1u64.to_ne_bytes());
        }
    }

    pub fn raise(&mut self, event: Event) {
        self.events.push(event);
        self.thread.must_wake = true;
    }

    /// Makes sure that the thread looks again soon.
    pub fn need_tick(&mut self) {
        self.impatient = true;
        self.thread.must_wake |= !self.thread.ticking || self.thread.period > TICK;
        self.thread.period = TICK;
    }

    pub fn add_shared_queue(&mut self, zone: ZoneId, depth: u32, segments: u32) -> Result<u32> {
        let receives = Receives::new(zone, depth, segments, true).ok_or_else(no_memory)?;
        let waiting = VecDeque::with_capacity(MOST_LINKS);
        let shared = Box::new(SharedReceives { receives, waiting });
        let number = self.queues.insert(|_| Queue::Shared(shared))?;
        Receives::reset(self.port.home.tables.new_queue(number));
        Ok(number)
    }

    pub fn add_pair(
        &mut self,
        zone: ZoneId,
        config: &QueuePairConfig,
        [send_queue, receive_queue]: [QueueId; 2],
        shared_queue: Option<u32>,
    ) -> Result<u32> {
        let management = matches!(config.service, Service::Management { .. });
        if management && self.management.is_some() {
            return Err(Error::new(
                ErrorKind::InUse,
                "the port has its management queue pair",
            ));
        }
        let shared_stride =
            shared_queue.and_then(|queue| Some(self.queues.shared(queue)?.stride()));
        let own_depth = if shared_queue.is_some() {
            0
        } else {
            config.receive_depth
        };
        let receives =
            Receives::new(zone, own_depth, config.receive_segments, false).ok_or_else(no_memory)?;
        let sends =
            WorkQueue::new(config.send_depth, config.send_segments).ok_or_else(no_memory)?;
        let mut pair = Box::new(Pair {
            number: 0,
            service: config.service,
            token: config.token,
            zone,
            state: if config.service == Service::Reliable {
                State::Unconnected
            } else {
                State::Ready
            },
            send_queue,
            receive_queue,
            sends,
            issued: 0,
            stalled: false,
            has_failed: false,
            far: Far::default(),
            partial_segments: Vec::with_capacity(shared_stride.unwrap_or(receives.stride())),
            receives,
            shared_queue,
            delivered: 0,
            stored: 0,
            wants_turn: false,
            held_turn_at: None,
            partial: None,
            held: Default::default(),
        });
        let receive_depth = pair.receive_depth();
        let number = self.queues.insert(|number| {
            pair.number = number;
            Queue::Pair(pair)
        })?;
        self.completions
            .attach(send_queue, config.send_depth as usize, management);
        self.completions
            .attach(receive_queue, receive_depth, management);
        for list in &mut self.stalled {
            list.reserve(QUEUE_NUMBERS.index(number).saturating_sub(list.len()) + 1);
        }

        let tables = &self.port.home.tables;
        Receives::reset(tables.new_queue(number));
        let identity = &tables.queue(number).identity;
        identity.zone.store(zone.0, Relaxed);
        identity
            .shared_queue
            .store(shared_queue.unwrap_or(0), Relaxed);
        identity.gate.store(Gate::Unconnected.of(number), Release);
        if let Service::Management { qkey } = config.service {
            tables.header().management_qkey.store(qkey, Relaxed);
            self.management = Some(number);
        }
        Ok(number)
    }

    pub fn deepen_pair(&mut self, number: u32, send_depth: u32, receive_depth: u32) -> Result<()> {
        let pair = self.queues.unconnected(number)?;
        if let Some(gain @ 1..) = (send_depth as usize).checked_sub(pair.sends.depth()) {
            let stride = pair.sends.stride() as u32;
            pair.sends = WorkQueue::new(send_depth, stride).ok_or_else(no_memory)?;
            self.completions.attach(pair.send_queue, gain, false);
        }
        let before = pair.receive_depth();
        if receive_depth as usize > pair.receives.depth() && !pair.receives.resize(receive_depth) {
            return Err(no_memory());
        }
        (self.completions).attach(pair.receive_queue, pair.receive_depth() - before, false);
        Ok(())
    }

    pub fn connect_pair(&mut self, number: u32, path: &Path) -> Result<()> {
        let port = self.port.identity.owner_of_pair(&path.route);
        let link = self.reach(&path.route, port)?;
        let pair = self.queues.unconnected(number)?;
        pair.far = Far {
            port,
            link,
            number: path.queue_pair,
            ..Far::default()
        };
        pair.state = State::Ready;
        let identity = &self.port.home.tables.queue(number).identity;
        identity.peer_port.store(port, Relaxed);
        identity.peer_number.store(path.queue_pair, Relaxed);
        identity.gate.store(Gate::Open.of(number), Release);
        Ok(())
    }
}
