//! How a port learns that a ring has an entry, and who is woken for it.
//!
//! A few busy rings are *active*: the port looks straight at their next slot. The sender to any other
//! ring sets that ring's bit here. So an empty poll costs the same with any number of idle peers.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use sys::hint::unlikely;
use sys::sync::{AtomicU32, AtomicU64, Padded, WaitFlag, fence};

pub const MOST_LINKS: usize = 1024;
const WORDS: usize = MOST_LINKS / 64;
/// The summary's bit for "something that a stalled request waits for has changed".
const RETRY: u64 = 1 << 63;

/// In `waiters`: a consumer's thread sleeps on this word. The bits above count its wake-ups.
const WAITING: u32 = 1;
/// In `thread`: the device's thread sleeps, and urgent news must wake it.
const ASLEEP: u32 = 1;
/// In `thread`: nobody is known to poll, so any entry must wake it.
const UNATTENDED: u32 = 2;
/// In `thread`: the bits from here up count its sleeps.
const SLEEP: u32 = 4;

#[derive(Default)]
#[repr(C)]
struct Rung {
    summary: AtomicU64,
    links: [AtomicU64; WORDS],
}

#[derive(Default)]
#[repr(C)]
struct Sleepers {
    waiters: AtomicU32,
    thread: AtomicU32,
}

/// How peers call the thread that delivers for a consumer who makes no call.
#[derive(Default)]
#[repr(C)]
pub struct DeliveryDoorbell {
    /// Counts the calls for it. It sleeps on this word.
    pub calls: AtomicU32,
    pub is_running: AtomicU32,
    /// One more than the processor of the last caller, and than the one that the thread keeps to. 0 is none.
    pub caller_cpu: AtomicU32,
    pub thread_cpu: AtomicU32,
    /// A caller has lent it a core, and may sleep on this word until it has delivered. The port's own posts
    /// meanwhile keep awake, since they hold the lock that it needs.
    pub lender: WaitFlag,
}

#[derive(Default)]
#[repr(C)]
pub struct Doorbell {
    rung: Padded<Rung>,
    sleepers: Padded<Sleepers>,
    polled: Padded<AtomicU32>,
    pub delivery: Padded<DeliveryDoorbell>,
}

/// Whether the port looks straight at a ring.
#[derive(Default)]
#[repr(transparent)]
pub struct ActiveFlag(AtomicU32);

impl ActiveFlag {
    pub fn set(&self) {
        self.0.store(1, Relaxed);
    }

    /// Drain the ring once more afterwards.
    pub fn clear(&self) {
        self.0.store(0, Relaxed);
        fence(SeqCst);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    /// Wake the futex at [`Doorbell::futex`].
    Waiters,
    /// Write to the port's socket, and then call [`Doorbell::thread_woken`] with this.
    Thread(u32),
}

/// The sender's side.
impl Doorbell {
    /// Call after publishing an entry.
    #[inline(always)]
    pub fn announce(&self, active: &ActiveFlag, link: usize) {
        fence(SeqCst);
        if unlikely(active.0.load(Relaxed) == 0) {
            self.rung.links[link / 64].fetch_or(1 << (link % 64), Release);
            self.rung.summary.fetch_or(1 << (link / 64), Release);
            fence(SeqCst);
        }
    }

    pub fn signal_retry(&self) {
        self.rung.summary.fetch_or(RETRY, Release);
        fence(SeqCst);
    }

    #[inline(always)]
    pub fn has_sleeper(&self) -> bool {
        let Sleepers { waiters, thread } = &*self.sleepers;
        waiters.load(Relaxed) & WAITING | thread.load(Relaxed) & UNATTENDED != 0
    }

    /// Who must be woken for what was just announced.
    #[inline(always)]
    pub fn sleeper(&self) -> Option<Wake> {
        let waiters = self.sleepers.waiters.load(Relaxed);
        if unlikely(waiters & WAITING != 0) {
            // If this fails, another sender has just woken them, or they woke by themselves. Either
            // way they drain after our announcement.
            let woken = waiters.wrapping_add(1);
            let won = self
                .sleepers
                .waiters
                .compare_exchange(waiters, woken, AcqRel, Relaxed);
            return won.is_ok().then_some(Wake::Waiters);
        }
        self.thread_in(UNATTENDED)
    }

    /// For what only the device's thread can act on, or what the pollers have left lying.
    pub fn sleeping_thread(&self) -> Option<Wake> {
        self.thread_in(ASLEEP)
    }

    #[inline(always)]
    fn thread_in(&self, state: u32) -> Option<Wake> {
        let thread = self.sleepers.thread.load(Relaxed);
        unlikely(thread & state != 0).then_some(Wake::Thread(thread))
    }

    /// Spares other senders the call. It comes after the wake-up, so that a sender that is stopped
    /// in between holds up nobody, and it does nothing if the thread has gone to sleep again.
    pub fn thread_woken(&self, seen: u32) {
        let awake = seen & !(ASLEEP | UNATTENDED);
        let _ = self
            .sleepers
            .thread
            .compare_exchange(seen, awake, Relaxed, Relaxed);
    }

    /// A hint that the port's consumer polls.
    #[inline(always)]
    pub fn is_polled(&self) -> bool {
        self.polled.load(Relaxed) != 0
    }

    pub fn doubt_polling(&self) {
        self.polled.store(0, Relaxed);
    }

    pub fn futex(&self) -> &AtomicU32 {
        &self.sleepers.waiters
    }
}

/// The owner's side. After each change of who sleeps, it looks at the doorbell and the active rings again.
impl Doorbell {
    #[inline(always)]
    pub fn note_poll(&self) {
        // Reading first keeps the line shared.
        if !self.is_polled() {
            self.polled.store(1, Relaxed);
        }
    }

    #[inline(always)]
    pub fn is_silent(&self) -> bool {
        self.rung.summary.load(Relaxed) == 0
    }

    /// Says whether there was a retry signal, and takes the rung links.
    pub fn answer(&self) -> (bool, impl Iterator<Item = usize> + use<>) {
        let (summary, mut rung) = (self.rung.summary.swap(0, Acquire), [0; WORDS]);
        let words = move || bits(summary).take_while(|&word| word < WORDS);
        words().for_each(|word| rung[word] = self.rung.links[word].swap(0, Acquire));
        let links = words().flat_map(move |word| bits(rung[word]).map(move |bit| word * 64 + bit));
        (summary & RETRY != 0, links)
    }

    /// Returns the value to sleep on.
    pub fn add_waiter(&self) -> u32 {
        let value = self.sleepers.waiters.fetch_or(WAITING, AcqRel) | WAITING;
        fence(SeqCst);
        value
    }

    pub fn remove_waiter(&self, last: bool) {
        if last {
            self.sleepers.waiters.fetch_and(!WAITING, AcqRel);
        }
        fence(SeqCst);
    }

    /// Wake the futex afterwards.
    pub fn interrupt_waiters(&self) {
        self.sleepers.waiters.fetch_add(2 * WAITING, AcqRel);
    }

    pub fn thread_sleeps(&self, unattended: bool) {
        let sleeps = self.sleepers.thread.load(Relaxed) & !(ASLEEP | UNATTENDED);
        let state = if unattended {
            ASLEEP | UNATTENDED
        } else {
            ASLEEP
        };
        self.sleepers
            .thread
            .swap(sleeps.wrapping_add(SLEEP) | state, Relaxed);
        fence(SeqCst);
    }

    pub fn thread_wakes(&self) {
        self.thread_woken(self.sleepers.thread.load(Relaxed));
    }
}

fn bits(mut word: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (word != 0).then_some(word.trailing_zeros() as usize);
        word &= word.wrapping_sub(1);
        lowest
    })
}

#[cfg(all(test, loom))]
mod tests {
    use loom::sync::Arc;

    use super::*;

    #[derive(Default)]
    struct Port {
        doorbell: Doorbell,
        active: ActiveFlag,
        entry: AtomicU32,
    }

    impl Port {
        fn send(&self) -> Option<Wake> {
            self.entry.store(1, Release);
            self.doorbell.announce(&self.active, 70);
            self.doorbell.sleeper()
        }

        fn finds_entry(&self, active: bool) -> bool {
            let looks = self.doorbell.answer().1.any(|link| link == 70) || active;
            looks && self.entry.load(Acquire) == 1
        }
    }

    /// Runs `owner` against one sender, on an active and on an idle ring.
    fn race(owner: fn(&Port, bool) -> bool, judge: fn(&Port, bool, Option<Wake>) -> bool) {
        for active in [false, true] {
            loom::model(move || {
                let port = Arc::new(Port::default());
                if active {
                    port.active.set();
                }
                let far = port.clone();
                let sender = loom::thread::spawn(move || far.send());
                let found = owner(&port, active);
                let wake = sender.join().unwrap();
                assert!(judge(&port, found, wake));
            });
        }
    }

    #[test]
    fn loom_a_waiter_finds_the_entry_or_is_woken() {
        race(
            |port, active| {
                port.doorbell.add_waiter();
                port.finds_entry(active)
            },
            |_, found, wake| found || wake == Some(Wake::Waiters),
        );
    }

    #[test]
    fn loom_the_thread_finds_the_entry_or_is_woken() {
        race(
            |port, active| {
                port.doorbell.thread_sleeps(true);
                port.finds_entry(active)
            },
            |_, found, wake| found || matches!(wake, Some(Wake::Thread(_))),
        );
    }

    #[test]
    fn loom_a_waiter_that_leaves_hands_over_to_the_thread() {
        race(
            |port, active| {
                port.doorbell.thread_sleeps(true);
                port.doorbell.add_waiter();
                port.doorbell.remove_waiter(true);
                port.finds_entry(active)
            },
            |_, found, wake| found || matches!(wake, Some(Wake::Thread(_))),
        );
    }

    #[test]
    fn loom_a_ring_that_goes_idle_loses_no_entry() {
        race(
            |port, _| {
                port.active.clear();
                port.finds_entry(true)
            },
            |port, found, _| found || port.finds_entry(false),
        );
    }

    #[test]
    fn loom_a_late_sender_leaves_the_next_sleep_armed() {
        loom::model(|| {
            let port = Arc::new(Port::default());
            port.doorbell.thread_sleeps(true);
            let Some(Wake::Thread(seen)) = port.send() else {
                panic!("the thread sleeps");
            };
            let far = port.clone();
            let sender = loom::thread::spawn(move || far.doorbell.thread_woken(seen));
            port.doorbell.thread_sleeps(true);
            sender.join().unwrap();
            assert!(port.doorbell.sleeper().is_some());
        });
    }
}
