//! Senders take turns at a shared receive queue that has run dry.
//!
//! While it has receives, any sender claims one for itself. A sender that finds none says how many it
//! wants, and gets in line. The receiver then sets each new receive aside for the next in line, so
//! the sender that wakes first cannot take them all.

use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::time::{Duration, Instant};

use super::engine::Engine;
use super::pair::State;
use super::recount;
use super::ring::{Entry, Kind};
use super::transfer::{Transfer, Wait};
use sys::sync::AtomicU64;

/// A sender that uses none of its receives for this long loses them, since it may be stopped.
const PATIENCE: Duration = Duration::from_millis(40);
const WANTED: u64 = 1 << 32;

/// For one queue pair: above, how many receives its sender wants; below, how many are set aside.
/// The pair is in line, or on its way there, while it wants any.
#[derive(Default)]
#[repr(transparent)]
pub struct Turns(AtomicU64);

impl Turns {
    /// Takes a receive that was set aside.
    pub fn take(&self) -> bool {
        let take = |turns: u64| (turns as u32 > 0).then(|| turns - 1);
        self.0.fetch_update(SeqCst, SeqCst, take).is_ok()
    }

    pub fn is_in_line(&self) -> bool {
        self.0.load(SeqCst) >= WANTED
    }

    pub fn holds_any(&self) -> bool {
        self.0.load(SeqCst) as u32 > 0
    }

    /// Says how many are wanted. True if the sender must now get in line. If one has been set aside
    /// meanwhile, nothing changes, and the sender has notice of it.
    fn want(&self, count: u32) -> bool {
        let want = |turns: u64| (turns as u32 == 0).then_some(u64::from(count) * WANTED);
        self.0.fetch_update(SeqCst, SeqCst, want) == Ok(0)
    }

    /// Sets one aside for a sender that is in line. True if it wants more.
    fn give(&self) -> bool {
        self.0.fetch_sub(WANTED - 1, SeqCst) >= 2 * WANTED
    }

    pub fn cancel(&self) {
        self.0.store(0, SeqCst);
    }
}

impl Transfer<'_> {
    /// Call when no receive could be claimed.
    #[cold]
    pub fn ask_for_turn(&mut self) -> Wait {
        if let Err(wait) = self.room(0) {
            return wait;
        }
        let turns = &self.peer.tables.queue(self.far.number).credit.turns;
        if turns.want(self.far.unsent.max(1)) {
            self.push(&Entry::message(Kind::TurnWanted, self.far, 0), 0, 0);
            self.peer.announce();
            // The next post of a receive finds the entry, but one may have come just before it.
            let shared = &self.peer.tables.queue(self.far.shared_queue).credit;
            shared.starved.raise();
            if shared.claimed.load(Acquire) < shared.posted.load(Acquire) {
                self.peer.wake_thread();
            }
        }
        Wait::Credit
    }
}

impl Engine {
    pub fn put_in_line(&mut self, number: u32) {
        let pair = self.queues.pair(number).expect("`deliver` found it");
        let Some(shared_queue) = pair.shared_queue else {
            return;
        };
        if !std::mem::replace(&mut pair.wants_turn, true)
            && let Some(shared) = self.queues.shared_with_waiters(shared_queue)
        {
            shared.waiting.push_back(number);
        }
        self.give_turns(shared_queue);
    }

    /// Sets the queue's free receives aside for those in line, one for each in turn.
    #[inline]
    pub fn give_turns(&mut self, shared_queue: u32) {
        while let Some(shared) = self.queues.shared_with_waiters(shared_queue)
            && let Some(&number) = shared.waiting.front()
            && let Some(wants_more) = self.give_receive(shared_queue, number)
            && let Some(shared) = self.queues.shared_with_waiters(shared_queue)
        {
            shared.waiting.pop_front();
            shared.waiting.extend(wants_more.then_some(number));
        }
    }

    /// Whether the pair stays in line. `None` if there is no receive to give.
    fn give_receive(&mut self, shared_queue: u32, number: u32) -> Option<bool> {
        let tables = &self.port.home.tables;
        let turns = &tables.queue(number).credit.turns;
        let Some(pair) = self.queues.pair(number) else {
            return Some(false);
        };
        if pair.state != State::Ready || !turns.is_in_line() {
            pair.wants_turn = false;
            return Some(false);
        }
        recount::claim_if(&tables.queue(shared_queue).credit, || true).then_some(())?;
        let wants_more = turns.give();
        pair.wants_turn = wants_more;
        if let Some(peer) = self.links.peer(pair.far.link) {
            peer.give_notice();
        }
        if self.turns_due.is_none() {
            self.turns_due = Some(Instant::now() + PATIENCE);
            self.need_tick();
        }
        Some(wants_more)
    }

    /// The thread's part: it takes back what a sender has held unused between two of its looks.
    pub fn take_back_turns(&mut self) {
        let now = Instant::now();
        if self.turns_due.take_if(|due| *due <= now).is_some() {
            let tables = &self.port().home.tables;
            let pairs = self
                .queues
                .pairs()
                .filter(|pair| pair.state == State::Ready);
            let pairs = pairs.filter_map(|pair| Some((pair.number, pair.shared_queue?)));
            for (number, shared_queue) in pairs.collect::<Vec<_>>() {
                let pair = self.queues.pair(number).expect("it was just listed");
                let turns = &tables.queue(number).credit.turns;
                let held_at = turns.holds_any().then_some(pair.delivered);
                let held_before = std::mem::replace(&mut pair.held_turn_at, held_at);
                if held_at.is_some() {
                    self.turns_due = Some(now + PATIENCE);
                }
                if held_at.is_some() && held_at == held_before {
                    turns.cancel();
                    // It may have used them and asked for more just now, and must ask again.
                    if let Some(peer) = self.links.peer(pair.far.link) {
                        peer.give_notice();
                    }
                    self.ask_for_recount(shared_queue);
                }
            }
        }
        if self.turns_due.is_some() {
            self.need_tick();
        }
    }
}
