//! What a port has of another: its tables, a ring to it and its memory, and how to get its attention.

use std::ops::RangeInclusive;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::{Duration, Instant};

use crate::local::key_cipher::KeyCipher;
use fabric::RemoteAddress;
use rustix::net::SendFlags;
use sys::fork::UnsharedFd;
use sys::hint::unlikely;
use sys::remote_memory::RemoteMemory;
use sys::sync::{sleep_on, wake_all_on};

use super::doorbell::{Doorbell, Wake};
use super::remote::{STREAM_FROM, WriteRun};
use super::ring::{CreditNote, Producer, Ring};
use super::segment::Header;
use crate::local::published::Tables;
use crate::request::Work;

/// After this many vain waits in a row, the peer is waited for only once in 2^n times.
const MOST_MISSES: u32 = 6;
/// In waits. At the upper end, a tick that is lost to misplaced trust adds little to their cost.
const TRUSTED_AFTER: RangeInclusive<u32> = 64..=16384;
/// Far longer than a consumer that polls and yields has to wait for its core.
const LONGEST_UNWATCHED: Duration = Duration::from_micros(500);
/// The longest that a post lends its core to the peer's delivery thread.
const LONGEST_LOAN: Duration = Duration::from_micros(200);
/// A yield that outlasts `LONGEST_LOAN` has given the core to a third thread. So many calls then go without one.
const CROWDED_FOR: u32 = 4096;

pub struct Peer {
    pub tables: Tables,
    pub outbound: Producer,
    pub memory: RemoteMemory,
    /// The peer's number for this link.
    pub our_link: usize,
    /// That of its remote keys, if it is on the network.
    key_cipher: Option<Box<KeyCipher>>,
    /// How much it had consumed when we gave up waiting for it and woke its thread.
    stuck: Option<u64>,
    /// It has hung up, or was cut off, so what it has begun is all that it will do.
    pub is_lost: bool,
    /// It does not poll, and we send it a stream of short writes. Its thread then goes back to its own cores
    /// and stores many at a time, while we go on.
    gets_stream: bool,
    /// When our last call for its thread returned.
    called_at: Option<Instant>,
    /// For our next send to carry.
    pub note: CreditNote,
    /// What its last send carried.
    pub heard: CreditNote,
    socket: Arc<UnsharedFd>,
    misses: u32,
    waits_to_skip: u32,
    yields_to_skip: u32,
    /// How many waits have found its consumer polling, and how many make it [trusted](Self::is_trusted).
    polled_waits: u32,
    polled_waits_needed: u32,
    /// The end in the ring of the last write that was left to its consumer.
    unwatched_until: u64,
    /// How much it had consumed when the library first found such a write still lying, and when that was.
    found_lying: Option<(u64, Instant)>,
}

impl Peer {
    pub fn new(
        socket: Arc<UnsharedFd>,
        tables: Tables,
        outbound: Producer,
        memory: RemoteMemory,
        our_link: usize,
        key_cipher: Option<KeyCipher>,
    ) -> Self {
        Self {
            tables,
            outbound,
            memory,
            our_link,
            key_cipher: key_cipher.map(Box::new),
            stuck: None,
            is_lost: false,
            gets_stream: false,
            called_at: None,
            note: CreditNote::default(),
            heard: CreditNote::default(),
            socket,
            misses: 0,
            waits_to_skip: 0,
            yields_to_skip: 0,
            polled_waits: 0,
            polled_waits_needed: *TRUSTED_AFTER.start(),
            unwatched_until: 0,
            found_lying: None,
        }
    }

    #[inline(always)]
    pub fn doorbell(&self) -> &Doorbell {
        &Header::beside(&self.tables).doorbell
    }

    /// The same place, under the key by which the peer's tables know it.
    #[inline(always)]
    pub fn decode(&self, at: RemoteAddress) -> RemoteAddress {
        let Some(cipher) = &self.key_cipher else {
            return at;
        };
        sys::hint::rarely();
        RemoteAddress {
            key: cipher.decode(at.key),
            ..at
        }
    }

    /// Tells a polling peer of a new entry, and wakes nobody.
    #[inline(always)]
    pub fn announce_quietly(&self) {
        self.doorbell()
            .announce(&self.outbound.ring().active, self.our_link);
    }

    #[inline(always)]
    pub fn announce(&self) {
        let doorbell = self.doorbell();
        doorbell.announce(&self.outbound.ring().active, self.our_link);
        if unlikely(doorbell.has_sleeper()) {
            self.wake_sleeper();
        }
    }

    #[inline(never)]
    fn wake_sleeper(&self) {
        if let Some(sleeper) = self.doorbell().sleeper() {
            self.wake(sleeper);
        }
    }

    /// Tells the peer to try its stalled requests again.
    #[inline(never)]
    pub fn signal_retry(&self) {
        self.doorbell().signal_retry();
        self.wake_sleeper();
    }

    /// Call after giving back entries of `ring`, the one from this peer.
    pub fn tell_of_room(&self, ring: &Ring) {
        if ring.awaited.lower() {
            self.signal_retry();
        }
    }

    pub fn wake_thread(&self) {
        if let Some(thread) = self.doorbell().sleeping_thread() {
            self.wake(thread);
        }
    }

    #[cold]
    #[inline(never)]
    fn wake(&self, sleeper: Wake) {
        match sleeper {
            Wake::Waiters => wake_all_on(self.doorbell().futex()),
            Wake::Thread(seen) => {
                // A full socket has woken it already, and a closed one is news for our own thread.
                let _ = rustix::net::send(
                    &*self.socket,
                    &[0],
                    SendFlags::DONTWAIT | SendFlags::NOSIGNAL,
                );
                self.doorbell().thread_woken(seen);
            }
        }
    }

    /// Has a thread of the peer consume the ring, since its consumer does not. True if that thread needs our core.
    #[cold]
    pub fn call_for_delivery(&mut self) -> bool {
        let doorbell = &*self.doorbell().delivery;
        // SAFETY: it has no preconditions.
        let cpu = (unsafe { libc::sched_getcpu() } + 1) as u32;
        let needs_our_core = cpu != 0 && doorbell.thread_cpu.load(Relaxed) == cpu;
        doorbell
            .caller_cpu
            .store(if self.gets_stream { 0 } else { cpu }, Relaxed);
        doorbell.calls.fetch_add(1, Release);
        match doorbell.is_running.load(Relaxed) {
            0 => self.wake_thread(),
            _ => wake_all_on(&doorbell.calls),
        }
        self.called_at = Some(Instant::now());
        needs_our_core
    }

    /// Lets its delivery thread have our core for a moment, while it has consumed no more than `consumed`.
    #[cold]
    pub fn lend_core(&mut self, consumed: u64, our_doorbell: &Doorbell) {
        let doorbell = &*Header::beside(&self.tables).doorbell.delivery;
        let ring = self.outbound.ring();
        // Each way to lend it the core costs more than the one before: its wake-up may have taken the core
        // already, a yield may be ignored, and a sleep has to set a timer.
        let is_owed = || ring.consumed() == consumed;
        self.yields_to_skip = self.yields_to_skip.saturating_sub(1);
        if self.yields_to_skip == 0 && is_owed() {
            let start = Instant::now();
            rustix::thread::sched_yield();
            if start.elapsed() > LONGEST_LOAN {
                self.yields_to_skip = CROWDED_FOR;
            }
        }
        if is_owed() {
            doorbell.lender.raise();
            // One who lends a core to our own thread waits for the lock that we hold, and may be this peer.
            if is_owed() && !our_doorbell.delivery.lender.is_raised() {
                sleep_on(doorbell.lender.word(), 1, Some(LONGEST_LOAN));
            }
        }
        self.called_at = Some(Instant::now());
    }

    /// Finds out whether a request that waits is one of a stream of writes. `is_alone` says that no other
    /// waits, and `is_reaped` that the consumer has also taken every earlier completion.
    pub fn note_waiting(
        &mut self,
        work: &Work,
        run: &mut WriteRun,
        is_alone: bool,
        is_reaped: bool,
    ) {
        self.gets_stream = !self.doorbell().is_polled() && {
            let pause = self.called_at.filter(|_| is_alone).map(|it| it.elapsed());
            run.count(work, pause.unwrap_or_default(), is_reaped)
                && self.outbound.streak() >= STREAM_FROM
        };
    }

    /// Whether its thread has gone back to its own cores for our stream, and needs no loan of ours.
    pub fn stores_beside_us(&self) -> bool {
        self.gets_stream && self.doorbell().delivery.thread_cpu.load(Relaxed) == 0
    }

    /// Stops waiting for it to consume what follows `consumed`.
    pub fn give_up_at(&mut self, consumed: u64) {
        self.stuck = Some(consumed);
        self.call_for_delivery();
    }

    /// Whether it has consumed nothing since we last gave up on it.
    pub fn is_stuck(&mut self) -> bool {
        self.stuck == Some(self.outbound.refresh())
    }

    /// A target that polls now and then, but waits for writes by watching memory, looks polled and
    /// consumes nothing. Backing off spares most writes the wait for it.
    pub fn is_worth_waiting_for(&mut self) -> bool {
        let is_polled = self.doorbell().is_polled();
        let is_eager = self.waits_to_skip == 0 && is_polled;
        self.polled_waits = self.polled_waits.saturating_add(is_polled.into());
        self.waits_to_skip = self.waits_to_skip.saturating_sub(1);
        is_eager
    }

    /// An entry has come, so what goes to it is no stream.
    #[inline(always)]
    pub fn note_arrival(&mut self) {
        self.outbound.answered_at = self.outbound.produced();
    }

    /// Its consumer has acted on what we waited for.
    #[inline(always)]
    pub fn note_answer(&mut self) {
        self.misses = 0;
    }

    /// Whether its consumer can be left to store a write, now or when it next has a core.
    #[inline(always)]
    pub fn is_trusted(&self) -> bool {
        self.polled_waits >= self.polled_waits_needed && self.doorbell().is_polled()
    }

    #[inline(always)]
    pub fn note_unwatched(&mut self) {
        self.unwatched_until = self.outbound.produced();
    }

    /// Whether the library should still leave the unwatched writes to the peer's consumer. Their time runs from
    /// its first look, so that a post reads no clock. Each time that it runs out makes trust harder to earn.
    pub fn may_leave_lying(&mut self) -> bool {
        let consumed = self.outbound.refresh();
        if consumed >= self.unwatched_until {
            return false;
        }
        self.found_lying.take_if(|(then, _)| *then != consumed);
        let (_, since) = self.found_lying.get_or_insert((consumed, Instant::now()));
        if since.elapsed() <= LONGEST_UNWATCHED {
            return true;
        }
        (self.unwatched_until, self.polled_waits) = (0, 0);
        self.polled_waits_needed = (16 * self.polled_waits_needed).min(*TRUSTED_AFTER.end());
        false
    }

    pub fn note_miss(&mut self) {
        self.doorbell().doubt_polling();
        self.waits_to_skip = (1 << self.misses) - 1;
        self.misses = (self.misses + 1).min(MOST_MISSES);
    }
}
