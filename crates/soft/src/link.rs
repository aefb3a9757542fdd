//! What a port keeps for each peer process.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

use foldhash::HashMap;
use rustix::net::SendFlags;

use super::bell::{Bell, MOST_LINKS, Wake};
use super::datagram::Datagram;
use super::layout::{QueueRecord, Tables};
use super::pace::Inflow;
use super::ring::{CreditNote, Producer, Ring};
use sys::fork::UnsharedFd;
use sys::remote_memory::RemoteMemory;
use sys::sync::{sleep_on, wake_all_on};

/// After this many vain waits in a row, the peer is waited for only once in 2^n times.
const MOST_MISSES: u32 = 6;
/// The longest that a post lends its core to the peer's delivery thread.
const LONGEST_LOAN: Duration = Duration::from_micros(200);

/// How far our own greeting has got.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Greeting {
    /// The peer's queue of callers was full.
    Calling,
    /// The peer has called, and speaks first.
    Listening,
    Owed,
    Sent,
}

pub struct Link {
    pub socket: Arc<UnsharedFd>,
    /// 0 until the peer that called us has said who it is.
    pub port: u32,
    pub greeting: Greeting,
    /// `None` until the peer's greeting has come.
    pub peer: Option<Peer>,
    /// After a breach the link only waits for the peer to hang up, and so to let go of its ring.
    pub cut: bool,
    /// The position of the next inbound entry.
    pub next: u64,
    /// Whether data has come since the thread's last tick.
    pub busy: bool,
    /// Datagrams that wait for the greeting or for room.
    pub backlog: VecDeque<Datagram>,
}

impl Link {
    /// Gives the peer back all of its ring before `next`.
    pub fn advance(&mut self, ring: &Ring, next: u64) {
        self.next = next;
        ring.release(next);
        if let Some(peer) = &mut self.peer {
            peer.count_arrivals(0);
        }
        self.catch_up(ring, false);
    }

    /// Tells a producer that waits for room, and paces a stream.
    #[cold]
    #[inline(never)]
    pub fn catch_up(&mut self, ring: &Ring, ends_batch: bool) {
        if let Some(peer) = &mut self.peer {
            if ends_batch {
                peer.inflow.begin_batch(ring, self.next);
            }
            if ring.awaited.lower() {
                peer.give_notice();
            }
            if ring.slept_on.lower() {
                wake_all_on(ring.slept_on.word());
            }
        }
    }
}

/// The way into a peer.
pub struct Peer {
    pub tables: Tables,
    pub outbound: Producer,
    pub memory: RemoteMemory,
    /// The peer's number for this link.
    pub our_link: usize,
    /// How much it had consumed when we gave up waiting for it and woke its thread.
    stuck: Option<u64>,
    /// It has hung up, or was cut off, so what it has begun is all that it will do.
    pub is_lost: bool,
    /// For our next send to carry.
    pub note: CreditNote,
    /// What its last send carried.
    pub heard: CreditNote,
    pub inflow: Inflow,
    socket: Arc<UnsharedFd>,
    misses: u32,
    waits_to_skip: u32,
}

impl Peer {
    pub fn new(
        socket: Arc<UnsharedFd>,
        tables: Tables,
        outbound: Producer,
        memory: RemoteMemory,
        our_link: usize,
    ) -> Self {
        Self {
            tables,
            outbound,
            memory,
            our_link,
            stuck: None,
            inflow: Inflow::default(),
            is_lost: false,
            note: CreditNote::default(),
            heard: CreditNote::default(),
            socket,
            misses: 0,
            waits_to_skip: 0,
        }
    }

    #[inline]
    pub fn bell(&self) -> &Bell {
        &self.tables.header().bell
    }

    /// Tells a polling peer of a new entry, and wakes nobody.
    #[inline(always)]
    pub fn announce_quietly(&self) {
        self.bell()
            .announce(&self.outbound.ring().heat, self.our_link);
    }

    #[inline(always)]
    pub fn announce(&self) {
        self.announce_quietly();
        if let Some(sleeper) = self.bell().sleeper() {
            self.wake(sleeper);
        }
    }

    /// Tells the peer to try its stalled requests again.
    #[inline(never)]
    pub fn give_notice(&self) {
        self.bell().give_notice();
        if let Some(sleeper) = self.bell().sleeper() {
            self.wake(sleeper);
        }
    }

    /// `record` is that of one of our receive queues, which has just got credit.
    #[cold]
    #[inline(never)]
    pub fn tell_if_starved(&self, record: &QueueRecord) {
        if record.credit.starved.lower() {
            self.give_notice();
        }
    }

    pub fn wake_thread(&self) {
        if let Some(thread) = self.bell().sleeping_thread() {
            self.wake(thread);
        }
    }

    #[cold]
    #[inline(never)]
    fn wake(&self, sleeper: Wake) {
        match sleeper {
            Wake::Waiters => wake_all_on(self.bell().futex()),
            Wake::Thread(seen) => {
                // A full socket has woken it already, and a closed one is news for our own thread.
                let _ = rustix::net::send(
                    &*self.socket,
                    &[0],
                    SendFlags::DONTWAIT | SendFlags::NOSIGNAL,
                );
                self.bell().thread_woken(seen);
            }
        }
    }

    /// Has a thread of the peer consume the ring, since its consumer does not. If that thread needs
    /// our core, `may_sleep` lets it have that for a moment.
    #[cold]
    pub fn call_for_delivery(&mut self, may_sleep: bool) {
        let (bell, ring) = (&*self.bell().delivery, self.outbound.ring());
        // SAFETY: it has no preconditions.
        let cpu = (unsafe { libc::sched_getcpu() } + 1) as u32;
        let sleeps = may_sleep && cpu != 0 && bell.thread_cpu.load(Relaxed) == cpu;
        if sleeps {
            ring.slept_on.raise();
        }
        bell.caller_cpu.store(cpu, Relaxed);
        bell.calls.fetch_add(1, Release);
        match bell.is_running.load(Relaxed) {
            0 => self.wake_thread(),
            _ => wake_all_on(&bell.calls),
        }
        if sleeps && ring.slept_on.is_raised() {
            sleep_on(ring.slept_on.word(), 1, Some(LONGEST_LOAN));
        }
    }

    /// Stops waiting for it to consume what follows `consumed`.
    pub fn give_up_at(&mut self, consumed: u64) {
        self.stuck = Some(consumed);
        self.call_for_delivery(false);
    }

    /// Whether it has consumed nothing since we last gave up on it.
    pub fn is_stuck(&mut self) -> bool {
        self.stuck == Some(self.outbound.refresh())
    }

    /// A target that polls now and then, but waits for writes by watching memory, looks polled and
    /// consumes nothing. Backing off spares most writes the wait for it.
    pub fn is_worth_waiting_for(&mut self) -> bool {
        let is_eager = self.is_eager();
        self.waits_to_skip = self.waits_to_skip.saturating_sub(1);
        is_eager
    }

    #[inline]
    pub fn is_eager(&self) -> bool {
        self.waits_to_skip == 0 && self.bell().is_polled()
    }

    /// Notes that entries came. True if those that may be part of a stream end a batch.
    #[inline(always)]
    pub fn count_arrivals(&mut self, streamed: u64) -> bool {
        if std::mem::take(&mut self.outbound.streak) != 0 {
            self.inflow.streak = 0;
        }
        streamed > 0 && self.inflow.count(streamed)
    }

    /// Its consumer has acted on what we waited for.
    #[inline]
    pub fn note_answer(&mut self) {
        self.misses = 0;
    }

    pub fn note_miss(&mut self) {
        self.bell().doubt_polling();
        self.waits_to_skip = (1 << self.misses) - 1;
        self.misses = (self.misses + 1).min(MOST_MISSES);
    }
}

/// Links by their number, which is also that of their inbound ring.
#[derive(Default)]
pub struct Links {
    slots: Vec<Option<Link>>,
    /// A port that calls itself has both ends, and sends on the first. Any other has one link.
    by_port: HashMap<u32, Vec<usize>>,
}

impl Links {
    pub fn vacancy(&self) -> Option<usize> {
        let free = self.slots.iter().position(Option::is_none);
        Some(free.unwrap_or(self.slots.len())).filter(|&number| number < MOST_LINKS)
    }

    pub fn insert(&mut self, number: usize, socket: UnsharedFd, greeting: Greeting) {
        if number == self.slots.len() {
            self.slots.push(None);
        }
        self.slots[number] = Some(Link {
            socket: Arc::new(socket),
            port: 0,
            greeting,
            peer: None,
            cut: false,
            next: 0,
            busy: false,
            backlog: VecDeque::new(),
        });
    }

    pub fn identify(&mut self, number: usize, port: u32) {
        if let Some(link) = self.get_mut(number).filter(|link| link.port == 0) {
            link.port = port;
            self.by_port.entry(port).or_default().push(number);
        }
    }

    /// Stops a port from being found, and gives its links. They stay until they are removed.
    pub fn forget(&mut self, port: u32) -> Vec<usize> {
        self.by_port.remove(&port);
        let links = self.iter().filter(|(_, link)| link.port == port);
        links.map(|(number, _)| number).collect()
    }

    pub fn remove(&mut self, number: usize) -> Option<Link> {
        self.slots.get_mut(number)?.take()
    }

    /// The `nth` link with a port. We send on the first.
    pub fn to_port(&self, port: u32, nth: usize) -> Option<usize> {
        self.by_port.get(&port)?.get(nth).copied()
    }

    #[inline]
    pub fn get_mut(&mut self, number: usize) -> Option<&mut Link> {
        self.slots.get_mut(number)?.as_mut()
    }

    #[inline]
    pub fn peer(&mut self, number: usize) -> Option<&mut Peer> {
        self.get_mut(number)?.peer.as_mut()
    }

    /// One more than the highest number in use.
    pub fn span(&self) -> usize {
        self.slots.len()
    }

    /// Whether any link has been busy since the last call.
    pub fn take_busy(&mut self) -> bool {
        let links = self.slots.iter_mut().flatten();
        links.fold(false, |any, link| any | std::mem::take(&mut link.busy))
    }

    pub fn iter(&self) -> impl Iterator<Item = (usize, &Link)> {
        let slots = self.slots.iter().enumerate();
        slots.filter_map(|(number, link)| Some((number, link.as_ref()?)))
    }
}
