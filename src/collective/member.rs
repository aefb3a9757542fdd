//! An IA's member, and who advances its groups when.

use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::{JoinHandle, park_timeout};
use std::time::{Duration, Instant};

use dat_abi::*;
use parking_lot::Mutex;
use sys::biased::BiasedMutex;
use sys::thread;

use super::address::Address;
use super::groups::Groups;
use super::links::LONGEST_BACKOFF;
use super::site::{Listener, Site};
use crate::dat::cno::Agent;
use crate::dat::evd::Progress;
use crate::dat::handle::{Handle, Kind, Object};
use crate::dat::ia::Ia;
use crate::dat::refusal::{Outcome, Refusal};
use crate::dat::{deferred, dispatch, open};

/// How often the thread looks whether the consumer still advances the operations.
const TICK: Duration = Duration::from_millis(2);
const UNTIL_WOKEN: Duration = Duration::MAX;
const PROBE_INTERVAL: Duration = Duration::from_millis(100);
/// A waiter that sees nothing move for this many yields leaves the work to the thread, and sleeps.
/// That is about a millisecond of its own processor time, however many ranks share the core.
const MOST_YIELDS: u32 = 400;
/// About two microseconds, in which a peer on another core answers.
const SPINS: u32 = 48;
/// A yield that takes longer has run another thread.
const LONE_YIELD: Duration = Duration::from_micros(3);

pub struct Member {
    handle: Handle,
    pub(super) ia: Arc<Ia>,
    hidden_ia: Arc<Ia>,
    pub address: Address,
    listener: Option<Listener>,
    /// How often the consumer has created it, and not freed it.
    uses: AtomicUsize,
    groups: BiasedMutex<Groups>,
    /// The thread is at work on the groups, maybe in a long copy that no dequeue should wait for.
    is_thread_at_work: AtomicBool,
    is_busy: AtomicBool,
    /// The consumer has advanced the groups since the thread's last turn.
    consumer_polls: AtomicBool,
    /// A consumer is in `drive`, even if it has lost its core.
    is_driven: AtomicBool,
    /// The last yield of a waiter found another thread that wanted the core.
    is_crowded: AtomicBool,
    /// It starts when it is first woken.
    thread: Mutex<Option<JoinHandle<()>>>,
    /// Each completion wakes the thread.
    is_watching: AtomicBool,
    has_news: AtomicBool,
    /// The thread has no timer running.
    is_dormant: AtomicBool,
    is_closed: AtomicBool,
    next_probe: Mutex<Instant>,
}

impl Object for Member {
    const KIND: Kind = Kind::Member;

    fn close(&self) {
        self.is_closed.store(true, Release);
        let running = self.thread.lock().take();
        running.iter().for_each(|it| it.thread().unpark());
        thread::join_if_another(running);
        *self.groups.lock() = Groups::default();
        let _ = open::close(&self.hidden_ia, DAT_CLOSE_ABRUPT_FLAG);
    }
}

impl Member {
    pub fn of(ia: &Ia) -> Option<Arc<Self>> {
        ia.member.lock().and_then(Handle::get)
    }

    /// An MPI calls this at every start, and gives up if it fails. So a member that cannot listen
    /// is still made, and only its groups are refused.
    pub fn create(ia: &Arc<Ia>) -> Outcome<Arc<Self>> {
        let mut known = ia.member.lock();
        if let Some(member) = known.and_then(Handle::get::<Self>) {
            member.uses.fetch_add(1, Relaxed);
            return Ok(member);
        }
        let hidden_ia = ia.sibling();
        let listener = Listener::open(&hidden_ia).inspect_err(|refusal| {
            let cause = refusal.cause.as_ref().map_or("", |it| &it.1);
            log::warn!("this member cannot join a collective group: {cause}");
        });
        let listener = listener.ok();
        let qualifier = listener.as_ref().map_or(0, |it| it.qualifier);
        let address = Address::new(ia.profile().description.address, qualifier);
        let member = ia.adopt(|handle| Self {
            handle,
            ia: ia.clone(),
            hidden_ia: hidden_ia.clone(),
            address,
            listener,
            uses: AtomicUsize::new(1),
            groups: BiasedMutex::default(),
            is_thread_at_work: AtomicBool::new(false),
            is_busy: AtomicBool::new(false),
            consumer_polls: AtomicBool::new(false),
            is_driven: AtomicBool::new(false),
            is_crowded: AtomicBool::new(false),
            thread: Mutex::default(),
            is_watching: AtomicBool::new(true),
            has_news: AtomicBool::new(false),
            is_dormant: AtomicBool::new(true),
            is_closed: AtomicBool::new(false),
            next_probe: Mutex::new(Instant::now()),
        });
        let member =
            member.inspect_err(|_| drop(open::close(&hidden_ia, DAT_CLOSE_ABRUPT_FLAG)))?;
        *known = Some(member.handle);
        member.await_news();
        Ok(member)
    }

    pub fn free(&self) -> Outcome {
        let mut known = self.ia.member.lock();
        if self.uses.load(Relaxed) == 1 && !self.groups.lock().is_empty() {
            let cause = "the member is still in a group";
            return Err(Refusal::state(DAT_NO_SUBTYPE, cause));
        }
        if self.uses.fetch_sub(1, Relaxed) > 1 {
            return Ok(());
        }
        *known = None;
        drop(known);
        self.ia.release(self.handle)
    }

    /// Also starts the thread.
    pub(super) fn site(&self) -> Outcome<Arc<Site>> {
        let listener = self.listener.as_ref().ok_or_else(|| Self::KIND.invalid())?;
        (self.wake_thread()).map_err(Refusal::lacking(DAT_RESOURCE_MEMORY))?;
        let site = &mut self.groups.lock().site;
        if site.is_none() {
            *site = Some(Arc::new(Site::open(&self.hidden_ia, listener)?));
            self.is_watching.store(true, Relaxed);
        }
        Ok(site.clone().expect("it was just made"))
    }

    /// Acts on the groups, and then takes them as far as they go at once.
    pub(super) fn with_groups<T>(&self, act: impl FnOnce(&mut Groups) -> T) -> T {
        let mut groups = self.groups.lock();
        let result = act(&mut groups);
        self.advance_locked(&mut groups);
        if groups.is_busy() && self.is_dormant.load(Relaxed) {
            self.is_dormant.store(false, Relaxed);
            self.wake();
        }
        result
    }

    fn advance_locked(&self, groups: &mut Groups) -> bool {
        let has_moved = groups.advance();
        self.is_busy.store(groups.is_busy(), Relaxed);
        while let Some(handle) = groups.handles_to_free.pop() {
            let ia = self.ia.clone();
            deferred::defer(move || drop(ia.release(handle)));
        }
        has_moved
    }

    pub(super) fn note_attended(&self) {
        self.consumer_polls.store(true, Relaxed);
    }

    /// The consumer is going to sleep.
    pub(super) fn hand_over(&self) {
        self.consumer_polls.store(false, Relaxed);
        if !self.is_watching.load(Relaxed) {
            self.wake();
        }
    }

    fn wake(&self) {
        self.has_news.store(true, Release);
        if let Err(error) = self.wake_thread() {
            log::error!("collective groups cannot answer their peers: {error}");
        }
    }

    fn wake_thread(&self) -> sys::error::Result<()> {
        let (mut running, handle) = (self.thread.lock(), self.handle);
        match &*running {
            Some(running) => running.thread().unpark(),
            None if self.is_closed.load(Acquire) => {}
            None => *running = Some(thread::spawn("dapl-collective", move || run(handle))?),
        }
        Ok(())
    }

    /// Has the next event of the hidden IA wake the thread.
    fn await_news(self: &Arc<Self>) {
        if let Some(listener) = &self.listener {
            let member = Arc::downgrade(self);
            listener.cno.set_agent(Some(Agent {
                notify: Box::new(move |_| member.upgrade().iter().for_each(|it| it.wake())),
                given: DAT_OS_WAIT_PROXY_AGENT::default(),
            }));
        }
    }

    /// How long the thread may then sleep. `None` ends it.
    fn turn(self: Arc<Self>) -> Option<Duration> {
        let is_open = !self.is_closed.load(Acquire);
        let listener = self.listener.as_ref().filter(|_| is_open)?;
        let (now, mut next_probe) = (Instant::now(), self.next_probe.lock());
        let consumer_polls =
            self.consumer_polls.swap(false, Relaxed) || self.is_driven.load(Relaxed);
        let has_news = self.has_news.swap(false, AcqRel);
        // Taking the locks would make the consumer's calls slower.
        if consumer_polls && !has_news && !self.is_watching.load(Relaxed) && now < *next_probe {
            return Some(TICK);
        }
        self.await_news();
        let mut groups = self.groups.lock();
        self.is_thread_at_work.store(true, Relaxed);
        if let Some(site) = &groups.site
            && self.is_watching.swap(!consumer_polls, Relaxed) == consumer_polls
        {
            site.transfers.set_enabled(!consumer_polls);
        }
        groups.schedule_all();
        groups.take_connection_events(&listener.connections);
        let is_probing = now >= *next_probe;
        if is_probing {
            groups.probe();
            *next_probe = now + PROBE_INTERVAL;
        }
        let has_moved = self.advance_locked(&mut groups);
        let is_calling_again = groups
            .last_rejection
            .is_some_and(|it| now < it + 2 * LONGEST_BACKOFF);
        let pause = if has_moved && !consumer_polls {
            Duration::ZERO
        } else if consumer_polls || is_calling_again && groups.is_busy() {
            TICK
        } else if groups.is_busy() || !is_probing {
            *next_probe - now
        } else {
            UNTIL_WOKEN
        };
        self.is_dormant.store(pause == UNTIL_WOKEN, Relaxed);
        self.is_thread_at_work.store(false, Relaxed);
        drop((groups, next_probe));
        dispatch::run_deferred();
        Some(pause)
    }
}

/// The thread, which holds its member only for a turn.
fn run(member: Handle) {
    while let Some(pause) = member.get().and_then(Member::turn) {
        park_timeout(pause);
    }
}

impl Progress for Member {
    fn advance(&self) -> bool {
        self.is_busy.load(Relaxed) && {
            self.note_attended();
            !self.is_thread_at_work.load(Relaxed) && self.advance_locked(&mut self.groups.lock())
        }
    }

    fn drive(&self, is_over: &mut dyn FnMut() -> bool) {
        let (mut spins, mut yields) = (0, 0);
        while self.is_busy.load(Relaxed) && yields < MOST_YIELDS {
            self.is_driven.store(true, Relaxed);
            let has_moved = self.advance();
            if is_over() {
                break;
            }
            if has_moved {
                (spins, yields) = (0, 0);
                dispatch::run_deferred();
            } else if spins < SPINS && !self.is_crowded.load(Relaxed) {
                spins += 1;
                std::hint::spin_loop();
            } else {
                let start = Instant::now();
                std::thread::yield_now();
                self.is_crowded.store(start.elapsed() > LONE_YIELD, Relaxed);
                (spins, yields) = (0, yields + 1);
            }
        }
        self.is_driven.store(false, Relaxed);
        if yields == MOST_YIELDS {
            self.hand_over();
        }
    }
}
