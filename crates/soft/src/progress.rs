//! Finding the inbound rings that have entries, and draining them.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use super::engine::{Engine, Port};
use super::ring::{Breach, Kind, SLOTS};
use sys::cache;
use sys::sync::AtomicU32;

const MOST_HOT: usize = 8;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Drainer {
    /// A call of the consumer, which answers for its memory being mapped.
    Consumer,
    /// A thread of the library. It takes no offer, and touches no memory that it has not had the
    /// kernel check.
    Thread,
}

#[derive(Default)]
pub struct HotRing {
    link: AtomicUsize,
    stamp: AtomicPtr<AtomicU32>,
    expected: AtomicU32,
}

/// Changed under the engine's lock and read without it. A reader that races a change is wrong for
/// one poll. If it then sleeps, the thread finds the entry, since it ticks while a ring is hot.
#[derive(Default)]
pub struct HotRings {
    count: AtomicUsize,
    /// The last entry was a write, and so the next is likely to be.
    expect_write: AtomicBool,
    rings: [HotRing; MOST_HOT],
}

impl HotRing {
    #[inline]
    fn has_entry(&self) -> bool {
        // SAFETY: the pointer is null, or into the home, which is mapped while the port lives.
        let stamp = unsafe { self.stamp.load(Relaxed).as_ref() };
        stamp.is_some_and(|stamp| {
            // So that both lines of the slot travel at once.
            cache::prepare_to_read(std::ptr::from_ref(stamp).wrapping_byte_add(cache::LINE));
            stamp.load(Relaxed) == self.expected.load(Relaxed)
        })
    }

    #[inline]
    pub fn look_at(&self, (stamp, expected): (&AtomicU32, u32)) {
        (self.stamp).store(std::ptr::from_ref(stamp).cast_mut(), Relaxed);
        self.expected.store(expected, Relaxed);
    }
}

impl HotRings {
    #[inline]
    fn in_use(&self) -> &[HotRing] {
        &self.rings[..self.count.load(Relaxed).min(MOST_HOT)]
    }

    #[inline(always)]
    pub fn expect_write(&self) -> bool {
        self.expect_write.load(Relaxed)
    }

    #[inline(always)]
    pub fn note_kind(&self, kind: Kind) {
        self.expect_write.store(kind == Kind::Write, Relaxed);
    }

    #[inline(always)]
    fn any_ready(&self) -> bool {
        match self.count.load(Relaxed) {
            1 => self.rings[0].has_entry(),
            _ => self.in_use().iter().any(HotRing::has_entry),
        }
    }

    #[inline(always)]
    pub fn is_one(&self) -> bool {
        self.count.load(Relaxed) == 1
    }

    pub fn is_empty(&self) -> bool {
        self.in_use().is_empty()
    }

    #[inline]
    fn find(&self, link: usize) -> Option<&HotRing> {
        self.in_use()
            .iter()
            .find(|ring| ring.link.load(Relaxed) == link)
    }

    #[inline(always)]
    fn only_ready(&self) -> Option<&HotRing> {
        let mut ready = self.in_use().iter().filter(|ring| ring.has_entry());
        ready.next().filter(|_| ready.next().is_none())
    }

    fn add(&self, link: usize) -> Option<&HotRing> {
        let count = self.count.load(Relaxed);
        let ring = self.rings.get(count)?;
        ring.link.store(link, Relaxed);
        self.count.store(count + 1, Relaxed);
        Some(ring)
    }

    pub fn remove(&self, link: usize) {
        if let (Some(ring), Some(last)) = (self.find(link), self.in_use().last()) {
            ring.link.store(last.link.load(Relaxed), Relaxed);
            ring.stamp.store(last.stamp.load(Relaxed), Relaxed);
            ring.expected.store(last.expected.load(Relaxed), Relaxed);
            self.count.fetch_sub(1, Relaxed);
        }
    }
}

impl Port {
    #[inline(always)]
    pub fn note_poll(&self) {
        self.polled_lately.store(true, Relaxed);
        self.home.bell().note_poll();
    }

    #[inline(always)]
    pub fn is_quiet(&self) -> bool {
        !self.hot.any_ready() && self.home.bell().is_silent()
    }

    /// The one hot ring, and its link, that can have an entry.
    #[inline(always)]
    pub fn only_ready_ring(&self) -> Option<(&HotRing, usize)> {
        let ring = match self.hot.count.load(Relaxed) {
            1 => &self.hot.rings[0],
            _ => self.hot.only_ready()?,
        };
        (self.home.bell().is_silent()).then(|| (ring, ring.link.load(Relaxed)))
    }
}

impl Engine {
    /// Lends the port beside `&mut self`, without touching its reference count.
    #[inline]
    pub fn port<'a>(&self) -> &'a Port {
        // SAFETY: `Shared` owns the port beside the engine, and callers keep the reference no longer
        // than they hold the engine.
        unsafe { &*std::sync::Arc::as_ptr(&self.port) }
    }

    #[inline]
    pub fn progress(&mut self, drainer: Drainer) {
        self.drain(drainer);
        if self.noticed {
            self.retry_stalled();
        }
    }

    #[inline]
    pub fn drain(&mut self, drainer: Drainer) {
        let port = self.port();
        for ring in port.hot.in_use() {
            if drainer == Drainer::Thread || ring.has_entry() {
                self.drain_link(ring.link.load(Relaxed), drainer);
            }
        }
        self.answer_bell(drainer);
    }

    /// Whether the consumer's polls can be left to find new entries.
    pub fn is_attended(&self) -> bool {
        self.thread.attended && !self.completions.any_watched()
    }

    /// Progress that nobody has asked for. A consumer that polls copies many times faster than the
    /// thread can, so the hot rings are left to it, unless a producer is waiting.
    pub fn progress_unasked(&mut self) {
        if !self.is_attended() {
            return self.progress(Drainer::Thread);
        }
        let port = self.port();
        for number in port.hot.in_use().iter().map(|ring| ring.link.load(Relaxed)) {
            if port.home.ring(number).awaited.is_raised() {
                self.drain_link(number, Drainer::Thread);
            }
        }
        self.answer_bell(Drainer::Thread);
        if self.noticed {
            self.retry_stalled();
        }
    }

    #[inline]
    fn answer_bell(&mut self, drainer: Drainer) {
        let bell = self.port().home.bell();
        if !bell.is_silent() {
            self.noticed |= bell.answer(|link| self.drain_link(link, drainer));
        }
    }

    /// Drains at least all that was published before the call.
    #[inline(never)]
    pub fn drain_link(&mut self, number: usize, drainer: Drainer) {
        let port = self.port();
        let ring = port.home.ring(number);
        // A peer may send before we have read its greeting, after which the ring is drained.
        let Some(link) = self
            .links
            .get_mut(number)
            .filter(|link| link.peer.is_some() && !link.cut)
        else {
            return;
        };
        let (from, first, mut next) = (link.port, link.next, link.next);
        let mut busy = false;
        while next - first < SLOTS as u64
            && let Some(arrived) = ring.peek(next)
        {
            let delivered = arrived.and_then(|arrived| {
                busy |= arrived.entry.kind != Kind::Datagram
                    || arrived.entry.queue_pair != port.identity.number;
                self.deliver(from, &arrived, drainer)
                    .map(|()| arrived.length)
            });
            next += 1;
            match delivered {
                // The producer of a long send waits for this room.
                Ok(length) if length >= 4096 => ring.release(next),
                Ok(_) => {}
                Err(breach) => return self.cut(number, breach),
            }
        }
        let link = self
            .links
            .get_mut(number)
            .expect("only the thread removes links");
        if next == first {
            // The quick path may have emptied the ring, and missed its producer.
            return link.catch_up(ring, false);
        }
        link.busy |= busy;
        link.advance(ring, next);
        if let Some(hot) = port.hot.find(number) {
            hot.look_at(ring.stamp(next));
        } else if busy
            && drainer == Drainer::Consumer
            && let Some(hot) = port.hot.add(number)
        {
            hot.look_at(ring.stamp(next));
            ring.heat.warm();
            self.need_tick();
        }
    }

    /// The thread does the rest, since this may be the data path.
    #[cold]
    fn cut(&mut self, number: usize, breach: Breach) {
        if let Some(link) = self.links.get_mut(number) {
            link.cut = true;
        }
        self.port.hot.remove(number);
        self.breaches.push((number, breach.0));
        self.thread.must_wake = true;
    }

    /// Cools the rings that have been idle since the last call. Returns whether any ring has not.
    pub fn cool_idle_rings(&mut self) -> bool {
        let port = self.port();
        for ring in port.hot.in_use().iter().rev() {
            let number = ring.link.load(Relaxed);
            if self.links.get_mut(number).is_none_or(|link| !link.busy) {
                port.hot.remove(number);
                port.home.ring(number).heat.cool();
                self.drain_link(number, Drainer::Thread);
            }
        }
        self.links.take_busy()
    }
}
