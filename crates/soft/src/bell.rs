//! How a port learns that a ring has an entry, and who is woken for it.
//!
//! A few busy rings are *hot*: the port looks straight at their next slot. The sender to any other
//! ring sets that ring's bit here. So an empty poll costs the same with any number of idle peers.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};

use sys::sync::{AtomicU32, AtomicU64, Line, fence};

pub const MOST_LINKS: usize = 1024;
const WORDS: usize = MOST_LINKS / 64;
/// The summary's bit for "something that a stalled request waits for has changed".
const NOTICE: u64 = 1 << 63;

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

/// The way to the [delivery thread](super::delivery_thread).
#[derive(Default)]
#[repr(C)]
pub struct DeliveryBell {
    /// Counts the calls for it. It sleeps on this word.
    pub calls: AtomicU32,
    pub is_running: AtomicU32,
    /// One more than the processor of the last caller, and than the one that the thread keeps to.
    pub caller_cpu: AtomicU32,
    pub thread_cpu: AtomicU32,
}

#[derive(Default)]
#[repr(C)]
pub struct Bell {
    rung: Line<Rung>,
    sleepers: Line<Sleepers>,
    polled: Line<AtomicU32>,
    pub delivery: Line<DeliveryBell>,
}

/// Whether the port looks straight at a ring.
#[derive(Default)]
#[repr(transparent)]
pub struct Heat(AtomicU32);

impl Heat {
    pub fn warm(&self) {
        self.0.store(1, Relaxed);
    }

    /// Drain the ring once more afterwards.
    pub fn cool(&self) {
        self.0.store(0, Relaxed);
        fence(SeqCst);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wake {
    /// Wake the futex at [`Bell::futex`].
    Waiters,
    /// Write to the port's socket, and then call [`Bell::thread_woken`] with this.
    Thread(u32),
}

/// The sender's side.
impl Bell {
    /// Call after publishing an entry.
    #[inline(always)]
    pub fn announce(&self, heat: &Heat, link: usize) {
        fence(SeqCst);
        if heat.0.load(Relaxed) == 0 {
            self.rung.links[link / 64].fetch_or(1 << (link % 64), Release);
            self.rung.summary.fetch_or(1 << (link / 64), Release);
            fence(SeqCst);
        }
    }

    pub fn give_notice(&self) {
        self.rung.summary.fetch_or(NOTICE, Release);
        fence(SeqCst);
    }

    /// Who must be woken for what was just announced.
    #[inline]
    pub fn sleeper(&self) -> Option<Wake> {
        let waiters = self.sleepers.waiters.load(Relaxed);
        if waiters & WAITING != 0 {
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

    #[inline]
    fn thread_in(&self, state: u32) -> Option<Wake> {
        let thread = self.sleepers.thread.load(Relaxed);
        (thread & state != 0).then_some(Wake::Thread(thread))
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
    #[inline]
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

/// The owner's side. After each change of who sleeps, it looks at the bell and the hot rings again.
impl Bell {
    #[inline]
    pub fn note_poll(&self) {
        // Reading first keeps the line shared.
        if !self.is_polled() {
            self.polled.store(1, Relaxed);
        }
    }

    #[inline]
    pub fn is_silent(&self) -> bool {
        self.rung.summary.load(Relaxed) == 0
    }

    /// Takes the rung links, and says whether there was a notice.
    pub fn answer(&self, mut rung: impl FnMut(usize)) -> bool {
        let summary = self.rung.summary.swap(0, Acquire);
        for word in bits(summary).take_while(|&word| word < WORDS) {
            bits(self.rung.links[word].swap(0, Acquire)).for_each(|bit| rung(word * 64 + bit));
        }
        summary & NOTICE != 0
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
        bell: Bell,
        heat: Heat,
        entry: AtomicU32,
    }

    impl Port {
        fn send(&self) -> Option<Wake> {
            self.entry.store(1, Release);
            self.bell.announce(&self.heat, 70);
            self.bell.sleeper()
        }

        fn finds_entry(&self, hot: bool) -> bool {
            let mut looks = hot;
            self.bell.answer(|link| looks |= link == 70);
            looks && self.entry.load(Acquire) == 1
        }
    }

    /// Runs `owner` against one sender, on a hot and on a cold ring.
    fn race(owner: fn(&Port, bool) -> bool, judge: fn(&Port, bool, Option<Wake>) -> bool) {
        for hot in [false, true] {
            loom::model(move || {
                let port = Arc::new(Port::default());
                if hot {
                    port.heat.warm();
                }
                let far = port.clone();
                let sender = loom::thread::spawn(move || far.send());
                let found = owner(&port, hot);
                let wake = sender.join().unwrap();
                assert!(judge(&port, found, wake));
            });
        }
    }

    #[test]
    fn loom_a_waiter_finds_the_entry_or_is_woken() {
        race(
            |port, hot| {
                port.bell.add_waiter();
                port.finds_entry(hot)
            },
            |_, found, wake| found || wake == Some(Wake::Waiters),
        );
    }

    #[test]
    fn loom_the_thread_finds_the_entry_or_is_woken() {
        race(
            |port, hot| {
                port.bell.thread_sleeps(true);
                port.finds_entry(hot)
            },
            |_, found, wake| found || matches!(wake, Some(Wake::Thread(_))),
        );
    }

    #[test]
    fn loom_a_waiter_that_leaves_hands_over_to_the_thread() {
        race(
            |port, hot| {
                port.bell.thread_sleeps(true);
                port.bell.add_waiter();
                port.bell.remove_waiter(true);
                port.finds_entry(hot)
            },
            |_, found, wake| found || matches!(wake, Some(Wake::Thread(_))),
        );
    }

    #[test]
    fn loom_a_ring_that_cools_loses_no_entry() {
        race(
            |port, _| {
                port.heat.cool();
                port.finds_entry(true)
            },
            |port, found, _| found || port.finds_entry(false),
        );
    }

    #[test]
    fn loom_a_late_sender_leaves_the_next_sleep_armed() {
        loom::model(|| {
            let port = Arc::new(Port::default());
            port.bell.thread_sleeps(true);
            let Some(Wake::Thread(seen)) = port.send() else {
                panic!("the thread sleeps");
            };
            let far = port.clone();
            let sender = loom::thread::spawn(move || far.bell.thread_woken(seen));
            port.bell.thread_sleeps(true);
            sender.join().unwrap();
            assert!(port.bell.sleeper().is_some());
        });
    }
}
