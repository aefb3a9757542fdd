//! A channel serves one queue pair of a client, from its creation to its last completion.

mod inbound;
mod outbound;
mod receives;
mod resources;
mod results;
mod segments;
mod shared;
mod work;

use std::time::{Duration, Instant};

use super::client_link::{ClientLink, Queue};
use super::config::Config;
use super::staging::Share;
use cm::{Message, Probe};
use fabric::settings::Role;
use fabric::{Arrival, Completion, Mtu, Status};
use inbound::{Inbound, Refusal};
use outbound::Outbound;
use proxy::mix::Unfinished;
use proxy::{Entry, Immediate, Origin, RingKind, RingMemory, Rings, Sender, SenderConfig};
use shared::all_posted;
use sys::error::Error;

pub use outbound::{Data, Order};
pub use receives::SharedQueues;
pub use resources::{ChannelResources, Depths, Plan};
pub use segments::SegmentLists;
pub use shared::{Activity, ClientResources, Direction, Failure};
pub use work::Work;

/// A peer that disconnects stops its queue pairs before its DREQ leaves. Silence counts as a
/// failure only if no DREQ follows within this time.
const WAIT_FOR_DREQ: Duration = Duration::from_millis(25);

/// A peer that sends to an MSS client must see its death for itself before our DREQ flushes it.
const WAIT_AFTER_DEATH: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Idle,
    /// The queue pairs are connected, but the RTU is outstanding.
    Joined,
    Connected,
    /// What the client saw completed is still on its way. It may stand still for `patience`.
    Draining {
        patience: Duration,
        progress: u64,
    },
    /// The queue pairs have stopped, and the client's requests are about to be flushed.
    Stopped,
    Flushed,
}

pub struct Channel {
    pub id: u32,
    /// Until it has been [retired](Self::retire).
    pub resources: Option<ChannelResources>,
    pub outbound: Outbound,
    /// An MSS client receives for itself.
    pub inbound: Option<Inbound>,
    pub phase: Phase,
    /// The client's id for it.
    pub last_request: u64,
    probe: Probe,
    /// When a drain is given up, or a failure is made known.
    pub deadline: Option<Instant>,
    /// The connection ends for a fault, however the peer takes its leave.
    pub is_broken: bool,
    peer_is_ours: bool,
    /// The peer fell silent, and has until the deadline to say that it has disconnected.
    awaits_dreq: bool,
    /// The client has died while connected, and the peer has yet to learn that.
    owes_death: bool,
}

impl Channel {
    pub fn new(
        id: u32,
        resources: ChannelResources,
        queues: [Option<Queue>; 2],
        domain: u32,
        shared_queue: Option<u32>,
    ) -> Self {
        let [requests, receives] = queues;
        let ring = resources.receiving.as_ref().map(RingMemory::ring);
        Self {
            id,
            outbound: Outbound::new(id, requests),
            inbound: ring.map(|ring| Inbound::new(id, receives, domain, shared_queue, ring)),
            resources: Some(resources),
            phase: Phase::Idle,
            last_request: 0,
            probe: Probe::Idle,
            deadline: None,
            is_broken: false,
            peer_is_ours: false,
            awaits_dreq: false,
            owes_death: false,
        }
    }

    pub fn unfinished(&self) -> Option<Unfinished> {
        let requests = self.outbound.unfinished();
        (self.phase == Phase::Connected && requests > 0).then(|| Unfinished {
            queue_pair: self.id,
            requests,
            segments_finished: self.outbound.segments_finished(),
        })
    }

    fn has_stopped(&self) -> bool {
        matches!(self.phase, Phase::Stopped | Phase::Flushed)
    }

    pub fn share(&mut self, direction: Direction) -> Option<&mut Share> {
        match direction {
            Direction::Outbound => Some(&mut self.outbound.share),
            Direction::Inbound => Some(&mut self.inbound.as_mut()?.share),
        }
    }

    /// Where the segments of the next request or receive go. An MSS client posts no receives here.
    pub fn lists(&mut self, direction: Direction) -> Option<&mut SegmentLists> {
        match direction {
            Direction::Outbound => Some(&mut self.outbound.lists),
            Direction::Inbound => self.inbound.as_mut()?.lists(),
        }
    }

    /// Connects to the sender of a REQ or a REP. After a failure it must be stopped.
    pub fn join(
        &mut self,
        peer: &Message,
        mtu: Mtu,
        takes_reads: bool,
        config: &Config,
    ) -> Result<(), Error> {
        if let (Some(inbound), true) = (&mut self.inbound, takes_reads && peer.is_marked) {
            inbound.receiver.take_reads();
        }
        self.phase = Phase::Joined;
        self.peer_is_ours = peer.is_marked;
        let resources = self.resources.as_mut().expect("an idle channel has it");
        resources.expect_peer(peer.source.receive.is_proxy_in())?;
        self.outbound.peer_takes_reads = peer.takes_reads();
        self.outbound.posts_parts = resources.sending_queue_pair.takes_parts();
        if peer.source.receive.is_proxy_in() {
            let eager = config.mcm_eager_completion;
            let sending = SenderConfig {
                origin: Origin::Daemon { eager },
                signal_rate: config.mcm_rw_signal_rate,
                inline: config.proxy_inline,
                slots: config.proxy_tx_depth,
                peer_is_ours: self.peer_is_ours,
            };
            let theirs = Rings::decode(peer.rings.0).descriptors;
            self.outbound.sender = Some(Sender::new(theirs, resources.sending.ring(), sending)?);
        }
        resources.join(self.id, peer, mtu)?;
        // An active host describes its ring in the RTU.
        let role = peer.source.send.role;
        if matches!(role, Some(Role::Mss | Role::Mxs | Role::Mfo)) || peer.op == cm::Op::Rep {
            self.learn_ring(peer)?;
        }
        Ok(())
    }

    fn learn_ring(&mut self, peer: &Message) -> Result<(), Error> {
        if let Some(half) = (self.inbound.as_mut()).filter(|half| !half.receiver.can_answer()) {
            half.receiver
                .answer_into(Rings::decode(peer.rings.0).entries)?;
        }
        Ok(())
    }

    pub fn establish(&mut self, rtu: Option<&Message>) -> Result<(), Error> {
        if self.phase == Phase::Joined {
            rtu.map_or(Ok(()), |rtu| self.learn_ring(rtu))?;
            self.phase = Phase::Connected;
        }
        Ok(())
    }

    pub fn send(&mut self, order: Order, with: &mut ClientResources) {
        self.last_request = order.id;
        match self.phase {
            Phase::Idle | Phase::Flushed => self.outbound.report(&order, Status::Flushed, with),
            _ => self.outbound.take(order, with),
        }
    }

    pub fn receive(&mut self, id: u64, with: &mut ClientResources) {
        if let Some(inbound) = &mut self.inbound {
            inbound.take(id, with);
            if self.phase == Phase::Flushed {
                inbound.flush(with);
            }
        }
    }

    pub fn on_completion(&mut self, completion: &Completion, with: &mut ClientResources) {
        if let Err(failure) = self.take_completion(completion, with) {
            self.fail(failure, &with.link);
        }
    }

    fn take_completion(
        &mut self,
        completion: &Completion,
        with: &mut ClientResources,
    ) -> Result<(), Failure> {
        let (Some(resources), false) = (&self.resources, self.phase == Phase::Flushed) else {
            return Ok(());
        };
        let work = Work::of(completion.id);
        match (work, completion.status, &mut self.inbound) {
            (Work::Plain(number), status, _) => {
                return self.outbound.on_plain_completion(number, status, with);
            }
            (_, Status::Flushed, _) => return Err(Failure::Silence),
            (_, Status::Transport, _) => return Err(Failure::Death),
            (Work::RingReceive, Status::Success, inbound) => {
                if completion.arrival != Arrival::WriteWithImmediate {
                    return Err(Failure::StrayImmediate);
                }
                let Immediate { kind, slot } = Immediate::decode(completion.immediate)?;
                if self.phase != Phase::Stopped {
                    let queue_pair = resources.queue_pair_numbered(completion.queue_pair);
                    (queue_pair.post_receive(completion.id, &[])).map_err(Failure::Post)?;
                }
                match (kind, inbound, &resources.receiving) {
                    (RingKind::Entries, ..) => {
                        let entry = Entry::decode(resources.sending.read(slot));
                        self.outbound.on_entry(slot, &entry, with)?;
                    }
                    (_, Some(inbound), Some(ring)) => {
                        inbound.receiver.accept(slot, ring.read(slot))?
                    }
                    _ => return Err(Failure::StrayImmediate),
                }
            }
            (Work::Read(number), Status::Success, Some(inbound)) => inbound.on_read(number, with),
            (Work::Entry, Status::Success, Some(inbound)) => inbound.on_entry_written(),
            (Work::Result, Status::Success, Some(inbound)) => inbound.on_result_written(with),
            (Work::Probe, Status::Success, _) => self.probe = Probe::Answered,
            (_, Status::Success, _) => {}
            (_, status, _) => return Err(Failure::Request(status)),
        }
        Ok(())
    }

    /// See [`Probe::advance`].
    pub fn probe(&mut self) -> bool {
        let (Some(resources), Phase::Connected) = (&self.resources, &self.phase) else {
            return false;
        };
        let request = Probe::request(Work::Probe.id(self.id));
        (self.probe).advance(|| resources.sending_queue_pair.post_send(&request).is_ok())
    }

    /// Moves data both ways, for one turn.
    pub fn pump(&mut self, with: &mut ClientResources) -> Activity {
        if !matches!(self.phase, Phase::Connected | Phase::Draining { .. }) {
            return Activity::Waiting;
        }
        self.move_data(with).unwrap_or_else(|failure| {
            self.fail(failure, &with.link);
            Activity::Waiting
        })
    }

    fn move_data(&mut self, with: &mut ClientResources) -> Result<Activity, Failure> {
        let resources = self.resources.as_ref().expect("a connected channel has it");
        let mut activity = self.outbound.pump(resources, with)?;
        let (Some(inbound), Some(ring)) = (&mut self.inbound, &resources.receiving) else {
            return Ok(activity);
        };
        if self.phase != Phase::Connected && self.outbound.is_drained() {
            inbound.close();
        }
        all_posted(inbound.fetch(resources.receiving_queue_pair(), with))?;
        let delivered = inbound.deliver(with);
        // The peer stops when it hears of it, so what was completed early must have got there.
        if self.owes_death && (!with.config.mcm_eager_completion || self.outbound.is_drained()) {
            self.owes_death = !inbound.report_death(self.peer_is_ours);
        }
        // A receive completes before its sender hears of it.
        with.link.flush();
        all_posted(inbound.answer(resources.receiving_queue_pair(), ring, with))?;
        match delivered {
            Ok(more) => activity = activity.max(more),
            Err(refusal) => {
                if !matches!(refusal, Refusal::Death) {
                    log::warn!("{}: queue pair {}: {refusal}", with.link, self.id);
                }
                self.is_broken = true;
                self.drain(WAIT_FOR_DREQ * 10);
            }
        }
        Ok(activity)
    }

    pub fn fail(&mut self, failure: Failure, client: &ClientLink) {
        let is_fault = !matches!(failure, Failure::Silence);
        if matches!(failure, Failure::Death) {
            self.outbound.blame(Status::Transport);
            self.is_broken = true;
        } else if is_fault && !std::mem::replace(&mut self.is_broken, true) {
            log::warn!("{client}: queue pair {}: {failure}", self.id);
        }
        if !self.has_stopped() {
            let leaving = matches!(self.phase, Phase::Draining { .. });
            self.stop();
            self.awaits_dreq = !is_fault && !leaving;
            self.deadline = Some(Instant::now() + WAIT_FOR_DREQ * self.awaits_dreq.into());
        }
    }

    /// The client has freed the queue pair, or has died. No further copy to it starts.
    pub fn leave_client_alone(&mut self, has_died: bool) {
        self.owes_death = has_died && self.phase == Phase::Connected;
        self.inbound.iter_mut().for_each(Inbound::cut_off);
    }

    /// Starts a disconnect. It is [over](Self::is_due) when nothing is left on its way.
    pub fn drain(&mut self, patience: Duration) {
        self.outbound.cut_off = true;
        if self.phase == Phase::Connected {
            let progress = self.outbound.segments_finished();
            self.phase = Phase::Draining { patience, progress };
            self.deadline = Some(Instant::now() + patience);
        }
    }

    /// Flushes all that a client that has let go still waits for. False while copies are under way.
    pub fn part_from_client(&mut self, with: &mut ClientResources) -> bool {
        let can_part = !self.is_copying(with);
        if can_part {
            self.outbound.flush(with);
            self.inbound.iter_mut().for_each(|half| half.flush(with));
        }
        can_part
    }

    /// Whether it is time to tell the peer of the end. It says so once.
    pub fn is_due(&mut self, eager: bool) -> bool {
        let Some(deadline) = self.deadline else {
            return false;
        };
        let now = Instant::now();
        let mut due = now >= deadline;
        if let Phase::Draining { patience, progress } = &mut self.phase {
            let finished = self.outbound.segments_finished();
            if due && std::mem::replace(progress, finished) != finished {
                (due, self.deadline) = (false, Some(now + *patience));
            }
            // Without eager completion, the client has been promised nothing that is on its way.
            due |= (!eager || self.outbound.is_drained())
                && (self.inbound.as_ref()).is_none_or(|half| half.is_drained() && !self.owes_death);
            if due && self.owes_death && self.inbound.is_none() {
                self.stop();
                (due, self.deadline) = (false, Some(now + WAIT_AFTER_DEATH));
            }
        }
        if due {
            self.deadline = None;
            if self.awaits_dreq {
                self.outbound.blame(Status::Transport);
            }
        }
        due
    }

    /// Whether it has stopped, and the outcome of its requests is known.
    pub fn can_wind_down(&self) -> bool {
        self.has_stopped() && !self.awaits_dreq
    }

    pub fn stop(&mut self) {
        (self.deadline, self.awaits_dreq) = (None, false);
        if !self.has_stopped() {
            self.resources.iter().for_each(ChannelResources::flush);
            self.phase = Phase::Stopped;
        }
    }

    fn is_copying(&mut self, with: &mut ClientResources) -> bool {
        !with.link.is_cut()
            && (self.outbound.is_copying(with)
                || (self.inbound.as_mut()).is_some_and(|inbound| inbound.is_copying(with)))
    }

    /// Delivers what has fully arrived at a stopped channel, then flushes the rest. Its completions
    /// must have been taken.
    pub fn wind_down(&mut self, with: &mut ClientResources) -> Activity {
        if let Some(inbound) = &mut self.inbound {
            inbound.salvage(with);
            match inbound.deliver(with) {
                Ok(Activity::Ready) => return Activity::Ready,
                // If the copies ended just now, the flush would take the receives that they filled.
                Ok(Activity::Copying) if !with.link.is_cut() => return Activity::Copying,
                _ => {}
            }
        }
        if !self.part_from_client(with) {
            return Activity::Copying;
        }
        self.phase = Phase::Flushed;
        Activity::Waiting
    }

    /// Destroys a flushed channel's queue pairs, and gives back its space. The result is garbage.
    pub fn retire(&mut self, with: &mut ClientResources) -> Option<impl Send + use<>> {
        let garbage = self.resources.take()?.dismantle();
        self.outbound.release(with);
        self.inbound.iter_mut().for_each(|half| half.release(with));
        Some(garbage)
    }
}
