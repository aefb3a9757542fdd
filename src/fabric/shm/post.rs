//! Posting, and what happens to a request that has to wait.

use std::time::{Duration, Instant};

use super::engine::{Engine, Locked};
use super::offer::Outcome;
use super::pair::{Pair, State};
use super::progress::Drainer;
use super::transfer::{Action, Stage, Step, Transfer, Wait, Work};
use crate::fabric::{Operation, PostError, Request, Segment, SendFlags, Service, Status};

pub const LONGEST_TRANSFER: u32 = 1 << 31;
/// About what the system call would have cost.
const OFFER_PATIENCE: Duration = Duration::from_micros(3);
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
        if !pair.stalled || pair.sends.len() == 1 {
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
        if receives.post(
            self.port.home.tables.queue(number),
            &self.regions,
            id,
            segments,
        )? {
            self.give_notice_to_all();
        }
        Ok(())
    }

    pub fn give_notice_to_all(&self) {
        for peer in self.links.iter().filter_map(|(_, link)| link.peer.as_ref()) {
            peer.give_notice();
        }
    }

    /// Acts on the oldest waiting request of a pair, if there is one and its peer has greeted us.
    pub fn with_oldest<T>(
        &mut self,
        number: u32,
        act: impl FnOnce(&mut Transfer<'_>) -> T,
    ) -> Option<T> {
        let pair = self.queues.pair(number)?;
        let (work, segments) = pair.sends.get_mut(0)?;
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
        let has_work = |pair: &mut Pair| pair.state == State::Ready && pair.sends.len() > 0;
        while has_work(self.queues.pair(number)?) {
            let step = self.finish_oldest(number);
            // Waiting drains our own rings, which may have closed the pair.
            let pair = self
                .queues
                .pair(number)
                .filter(|pair| pair.state == State::Ready)?;
            match step {
                Ok(status) => {
                    let (work, _) = pair.sends.pop()?;
                    pair.complete_send(&mut self.completions, &work, status);
                    if status != Status::Success {
                        self.fail_pair(number);
                    }
                }
                Err(wait) => {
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
                    return Some(wait);
                }
            }
        }
        None
    }

    /// Steps a request, and spins for as long as its peer is about to answer.
    fn finish_oldest(&mut self, number: u32) -> Step {
        let mut spin = Spin::default();
        let mut progress = None;
        loop {
            let turn = self.with_oldest(number, |transfer| {
                let wait = match transfer.step() {
                    step @ (Ok(_) | Err(Wait::Turn | Wait::Credit | Wait::Time)) => {
                        return Some(step);
                    }
                    Err(wait) => wait,
                };
                if progress.replace(transfer.work.done) != Some(transfer.work.done) {
                    spin = Spin::default();
                }
                match (wait, transfer.work.stage) {
                    (Wait::Offer, Stage::Offered(position)) => {
                        if !spin.has_lasted(OFFER_PATIENCE) {
                            return None;
                        }
                        transfer.withdraw(position);
                        let is_taken = transfer.outcome(position) == Outcome::Taken;
                        (is_taken && spin.has_lasted(COPY_PATIENCE)).then_some(Err(wait))
                    }
                    (Wait::Ring | Wait::Tail, _) => await_ring(transfer, &mut spin),
                    (Wait::Half, _) => spin.has_lasted(COPY_PATIENCE).then_some(Err(wait)),
                    _ => spin.has_lasted(RING_PATIENCE).then_some(Err(wait)),
                }
            });
            if let Some(step) = turn.unwrap_or(Some(Err(Wait::Time))) {
                return step;
            }
            // The peer may be waiting for us in the same way.
            self.drain(if self.thread.servicing {
                Drainer::Thread
            } else {
                Drainer::Consumer
            });
            if self
                .queues
                .pair(number)
                .is_none_or(|pair| pair.state != State::Ready)
            {
                return Err(Wait::Time);
            }
        }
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

/// `None` to spin on. Else the peer's thread has been woken, and will give notice.
fn await_ring(transfer: &mut Transfer<'_>, spin: &mut Spin) -> Option<Step> {
    let consumed = transfer.peer.outbound.refresh();
    let hopeless = transfer.peer.stuck_since().is_some() || !transfer.peer.bell().is_polled();
    if !hopeless && !spin.has_lasted(RING_PATIENCE) {
        return None;
    }
    transfer.peer.outbound.ring().awaited.raise();
    let step = transfer.step();
    if matches!(step, Err(Wait::Ring | Wait::Tail)) {
        transfer.peer.give_up_at(consumed);
    }
    // An offer is never left open.
    Some(step).filter(|&step| step != Err(Wait::Offer))
}
