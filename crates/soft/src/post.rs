//! Posting, and what happens to a request that has to wait.

use std::time::{Duration, Instant};

use super::engine::{Engine, Locked};
use super::pair::{Pair, State};
use super::progress::Drainer;
use super::transfer::{Action, Stage, Transfer, Wait, Work};
use fabric::{Operation, PostError, Request, Segment, SendFlags, Service, Status};

pub const LONGEST_TRANSFER: u32 = 1 << 31;
/// About what it costs to have the peer's delivery thread make a store.
const STORE_PATIENCE: Duration = Duration::from_micros(5);
/// A peer that consumes nothing for this long is not polling.
const RING_PATIENCE: Duration = Duration::from_micros(20);
/// Longer than the peer needs for an offer that it took, unless it has lost its core.
const COPY_PATIENCE: Duration = Duration::from_micros(500);

impl Work {
    #[inline]
    pub fn new(id: u64, action: Action, length: u32, flags: SendFlags) -> Self {
        let signalled = flags.contains(SendFlags::SIGNALLED);
        Self {
            id,
            action,
            length,
            before: 0,
            after: 0,
            signalled,
            stage: Stage::Fresh,
            done: 0,
        }
    }
}

/// A short spin, whose first turns do not read the clock.
#[derive(Default)]
struct Spin {
    turns: u32,
    since: Option<Instant>,
}

impl Spin {
    fn has_lasted(&mut self, patience: Duration) -> bool {
        std::hint::spin_loop();
        self.turns += 1;
        self.turns >= 8 && self.since.get_or_insert_with(Instant::now).elapsed() > patience
    }
}

/// One wait for a peer to consume more of its ring.
struct Patience {
    wait: Wait,
    consumed: u64,
    spin: Spin,
    /// Its consumer is expected to do so.
    is_polled: bool,
    /// Its thread was called to do so.
    has_called: bool,
}

impl Locked<'_> {
    pub fn post_send(
        &mut self,
        number: u32,
        request: &Request<'_>,
        [before, after]: [u32; 2],
    ) -> Result<(), PostError> {
        let action = match request.operation {
            Operation::Send => Action::Send,
            Operation::Write(to) => Action::Write(to, None),
            Operation::WriteWithImmediate(to, value) => Action::Write(to, Some(value)),
            Operation::Read(from) => Action::Read(from),
            Operation::FetchAndAdd { target, add } => Action::FetchAndAdd(target, add),
            Operation::CompareAndSwap {
                target,
                compare,
                swap,
            } => Action::CompareAndSwap(target, compare, swap),
            Operation::Datagram { to, queue_pair } => {
                return self.post_datagram(number, request, to, queue_pair);
            }
        };
        let work = Work {
            before,
            after,
            ..Work::new(request.id, action, request.length, request.flags)
        };
        self.post(number, work, request.segments)
    }

    #[inline(never)]
    pub fn post(
        &mut self,
        number: u32,
        mut work: Work,
        segments: &[Segment],
    ) -> Result<(), PostError> {
        self.check_post(number, work.length, segments)?;
        let engine = &mut **self;
        let pair = engine
            .queues
            .pair(number)
            .expect("the caller owns the pair");
        if pair.state != State::Ready {
            match pair.sends.len() {
                0 => pair.complete_send(&mut engine.completions, &work, Status::Flushed),
                _ => pair.sends.push(work, segments),
            }
            return Ok(());
        }
        pair.far.unsent += u32::from(work.action.takes_receive() && work.after == 0);
        let step = match engine.links.peer(pair.far.link) {
            Some(peer) if pair.sends.len() == 0 => {
                let surroundings = (&*engine.port, &engine.regions, peer);
                pair.transfer(surroundings, &mut work, segments).step()
            }
            _ => Err(Wait::Time),
        };
        self.go_on(number, work, segments, step.ok());
        Ok(())
    }

    /// Completes a new request that has its status, and else queues it.
    #[inline(never)]
    pub fn go_on(&mut self, number: u32, work: Work, segments: &[Segment], status: Option<Status>) {
        let engine = &mut **self;
        let pair = (engine.queues.pair(number)).expect("the caller owns the pair");
        if let Some(status) = status {
            pair.complete_send(&mut engine.completions, &work, status);
            if status != Status::Success {
                engine.fail_pair(number);
            }
            return;
        }
        pair.sends.push(work, segments);
        // A pair that waits for a receive gets notice. Looking for one now would only take the
        // line from the receiver.
        if !pair.stalled || pair.sends.len() == pair.issued + 1 {
            while self.drive(number) == Some(Wait::Turn) {
                self.give_turn();
            }
        }
    }
}

impl Engine {
    #[inline]
    pub fn check_post(
        &mut self,
        number: u32,
        length: u32,
        segments: &[Segment],
    ) -> Result<(), PostError> {
        let pair = self.queues.pair(number).expect("the caller owns the pair");
        if pair.service != Service::Reliable {
            Err(PostError::Unsupported)
        } else if pair.state == State::Unconnected {
            Err(PostError::NotConnected)
        } else if segments.len() > pair.sends.stride() {
            Err(PostError::TooManySegments)
        } else if length > LONGEST_TRANSFER || Segment::total(segments) != u64::from(length) {
            Err(PostError::TooLong)
        } else if pair.sends.is_full() {
            Err(PostError::QueueFull)
        } else {
            Ok(())
        }
    }

    #[inline(never)]
    pub fn post_receive(
        &mut self,
        number: u32,
        id: u64,
        segments: &[Segment],
    ) -> Result<(), PostError> {
        let pair = self.queues.pair(number).expect("the caller owns the pair");
        if pair.state == State::Closed {
            pair.fail_receive(&mut self.completions, id, Status::Flushed);
            return Ok(());
        }
        let awaited = pair.receives.post(
            self.port.home.tables.queue(number),
            &self.regions,
            id,
            segments,
        )?;
        if pair.state == State::Ready
            && pair.service == Service::Reliable
            && let Some(peer) = self.links.peer(pair.far.link)
        {
            peer.note = pair.note();
            if awaited {
                peer.give_notice();
            }
            if self.thread.ticking
                && self.unfenced.len() < self.unfenced.capacity()
                && pair.receives.stop_fencing()
            {
                self.unfenced.push(number);
            }
        }
        if !pair.held.is_empty() {
            self.deliver_held(number);
        }
        Ok(())
    }

    /// The thread's part in posting receives with no fence: it finds the senders that were missed.
    pub fn fence_receives(&mut self) {
        while let Some(number) = self.unfenced.pop() {
            if let Some(pair) = self.queues.pair(number) {
                pair.receives.resume_fencing();
                if let Some(peer) = self.links.peer(pair.far.link) {
                    peer.tell_if_starved(self.port.home.tables.queue(number));
                }
            }
        }
    }

    pub fn post_shared_receive(
        &mut self,
        number: u32,
        id: u64,
        segments: &[Segment],
    ) -> Result<(), PostError> {
        let receives = self
            .queues
            .shared(number)
            .expect("the caller owns the queue");
        let record = self.port.home.tables.queue(number);
        if receives.post(record, &self.regions, id, segments)? {
            // A sender has asked for its turn.
            self.drain(Drainer::Thread);
        }
        self.give_turns(number);
        Ok(())
    }

    /// Acts on a pair's `nth` waiting request, if there is one and its peer has greeted us.
    pub fn with_request<T>(
        &mut self,
        number: u32,
        nth: usize,
        act: impl FnOnce(&mut Transfer<'_>) -> T,
    ) -> Option<T> {
        let pair = self.queues.pair(number)?;
        let (work, segments) = pair.sends.get_mut(nth)?;
        Some(act(&mut Transfer {
            port: self.port.identity.number,
            number,
            zone: pair.zone,
            regions: &self.regions,
            peer: self.links.peer(pair.far.link)?,
            far: &mut pair.far,
            work,
            segments,
        }))
    }

    /// Works through a pair's waiting requests, and returns what the rest wait for.
    fn drive(&mut self, number: u32) -> Option<Wait> {
        let wait = self.advance_while_answered(number).err()?;
        let pair = self.queues.pair(number)?;
        if !std::mem::replace(&mut pair.stalled, true) {
            self.stalled[0].push(number);
        }
        self.thread.has_stalled = true;
        if wait == Wait::Turn {
            self.port.home.bell().give_notice();
        }
        if !matches!(wait, Wait::Credit | Wait::Ring) {
            self.need_tick();
        }
        Some(wait)
    }

    /// Takes a pair's waiting requests as far as they go without waiting.
    fn advance(&mut self, number: u32) -> Result<(), Wait> {
        let has_work = |pair: &mut Pair| pair.state == State::Ready && pair.sends.len() > 0;
        while self.queues.pair(number).is_some_and(has_work) {
            let step = self.with_request(number, 0, |oldest| oldest.step());
            let status = match step.ok_or(Wait::Time)? {
                Ok(status) => status,
                Err(wait) => return Err(self.issue_more(number).unwrap_or(wait)),
            };
            let pair = self.queues.pair(number).expect("it was just found");
            let (work, _) = pair.sends.pop().expect("it was just stepped");
            pair.issued = pair.issued.saturating_sub(1);
            pair.complete_send(&mut self.completions, &work, status);
            if status != Status::Success {
                self.fail_pair(number);
            }
        }
        Ok(())
    }

    /// Sends what follows requests that only wait for the peer. `Some` if others should have a turn.
    fn issue_more(&mut self, number: u32) -> Option<Wait> {
        loop {
            let nth = self.queues.pair(number)?.issued;
            let outcome = self.with_request(number, nth, |next| {
                // The oldest has just had its step.
                let step = if nth == 0 {
                    Err(Wait::Ring)
                } else {
                    next.step()
                };
                if let Ok(status) = step {
                    next.work.stage = Stage::Finished(status);
                }
                match next.work.stage {
                    Stage::Unconfirmed(_) | Stage::Finished(Status::Success) => Ok(()),
                    _ => Err(step.err().filter(|&wait| wait == Wait::Turn)),
                }
            });
            if let Err(turn) = outcome? {
                return turn;
            }
            self.queues.pair(number)?.issued += 1;
        }
    }

    /// Advances a pair, and spins for as long as its peer is about to answer.
    fn advance_while_answered(&mut self, number: u32) -> Result<(), Wait> {
        let mut patience: Option<Patience> = None;
        loop {
            let link = self.queues.pair(number).map_or(0, |pair| pair.far.link);
            // First, so that whatever the peer does during the turn counts as an answer.
            let consumed = (self.links.peer(link)).map_or(0, |peer| peer.outbound.refresh());
            let outcome = self.advance(number);
            let (Some(pair), Some(peer)) = (self.queues.pair(number), self.links.peer(link)) else {
                return outcome;
            };
            let is_store = (pair.sends.get_mut(0)).is_some_and(|(oldest, _)| {
                matches!(oldest.stage, Stage::Unconfirmed(_) | Stage::Fetching(_))
            });
            if let Some(over) =
                patience.take_if(|it| it.consumed != consumed || outcome != Err(it.wait))
                && !over.has_called
            {
                peer.note_answer();
            }
            let Err(wait @ (Wait::Ring | Wait::Half)) = outcome else {
                return outcome;
            };
            let patience = patience.get_or_insert_with(|| Patience {
                wait,
                consumed,
                spin: Spin::default(),
                is_polled: wait == Wait::Ring && !peer.is_stuck() && peer.is_worth_waiting_for(),
                has_called: false,
            });
            if wait == Wait::Half {
                if patience.spin.has_lasted(COPY_PATIENCE) {
                    return outcome;
                }
            } else if patience.has_called || peer.is_stuck() {
                // From here on the peer gives notice.
                peer.outbound.ring().awaited.raise();
                let outcome = self.advance(number);
                if let (Err(Wait::Ring), Some(peer)) = (outcome, self.links.peer(link)) {
                    peer.give_up_at(consumed);
                }
                return outcome;
            } else if !patience.is_polled
                || (patience.spin).has_lasted(if is_store {
                    STORE_PATIENCE
                } else {
                    RING_PATIENCE
                })
            {
                if patience.is_polled {
                    peer.note_miss();
                }
                // First, since the peer may be about to sleep for us in the same way.
                self.drain_as_caller();
                if let Some(peer) = self.links.peer(link)
                    && peer.outbound.refresh() == consumed
                {
                    peer.call_for_delivery(true);
                }
                patience.has_called = true;
                continue;
            }
            self.drain_as_caller();
        }
    }

    fn drain_as_caller(&mut self) {
        self.drain(match self.thread.servicing {
            true => Drainer::Thread,
            false => Drainer::Consumer,
        });
    }

    #[inline(never)]
    pub fn retry_stalled(&mut self) {
        self.noticed = false;
        let mut waiting = std::mem::take(&mut self.stalled[1]);
        std::mem::swap(&mut waiting, &mut self.stalled[0]);
        for number in waiting.drain(..) {
            if let Some(pair) = self.queues.pair(number) {
                pair.stalled = false;
                self.drive(number);
            }
        }
        self.stalled[1] = waiting;
        if self.backlogged {
            self.send_backlogs();
        }
    }
}
