//! A group's queue of operations, and the frames that arrive for it.

use std::collections::VecDeque;

use super::clock::Clock;
use super::frame::{Frame, HEADER_BYTES, Identity, Setting};
use super::peers::Peers;
use super::transfer::Transfer;
use super::wire::{Fault, Wire};
use crate::buffer::{Block, Buffer};
use crate::call::Call;
use crate::reduction::Reduction;
use crate::schedule::{Plan, Plans, SIZE_BYTES, Span, Step};
use crate::topology::{Rank, Topology};

/// Each buffer is exactly as long as the call needs, and `None` if this rank has no use for it.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub call: Call<'a>,
    pub source: Option<Buffer>,
    pub target: Option<Buffer>,
}

/// The tag of an operation that is over, and whether it has succeeded.
pub type Ended<Tag> = (Tag, bool);

struct Operation<Tag> {
    tag: Tag,
    plan: Box<Plan>,
    reduction: Option<Reduction>,
    source: Buffer,
    target: Buffer,
}

impl<Tag> Operation<Tag> {
    fn identity(&self, sequence: u32) -> Identity {
        Identity {
            sequence,
            signature: self.plan.signature,
        }
    }
}

pub struct Engine<Tag> {
    topology: Topology,
    peers: Peers,
    /// The first is under way.
    operations: VecDeque<Operation<Tag>>,
    sequence: u32,
    next_step: usize,
    round: Vec<Transfer>,
    /// The sequence and step at the last `probe`, and whether it has asked about them.
    probed: (u32, usize, bool),
    /// Questions about operations that have not begun here, with who asks.
    questions: Vec<(Rank, Identity)>,
    scratch: Block,
    plans: Plans,
    clock: Clock,
    clock_tag: Option<Tag>,
}

impl<Tag> Engine<Tag> {
    pub fn new(topology: Topology) -> Self {
        Self {
            peers: Peers::new(topology.ranks()),
            topology,
            operations: VecDeque::new(),
            sequence: 0,
            next_step: 0,
            round: Vec::new(),
            probed: (0, usize::MAX, false),
            questions: Vec::new(),
            scratch: Block::default(),
            plans: Plans::default(),
            clock: Clock::default(),
            clock_tag: None,
        }
    }

    /// The operations that have been started and have not ended.
    pub fn in_flight(&self) -> usize {
        self.operations.len() + usize::from(self.clock_tag.is_some())
    }

    /// It has nothing to do until a frame arrives.
    pub fn is_idle(&self) -> bool {
        self.in_flight() == 0 && self.peers.owes_nothing() && self.clock.is_idle()
    }

    /// It has messages under way, so the wire's becoming idle would not end an operation.
    pub fn is_in_a_round(&self) -> bool {
        !self.round.is_empty()
    }

    #[inline]
    pub fn start(&mut self, request: Request, tag: Tag) {
        let (call, source, target) = (request.call, request.source, request.target);
        let lengths = (source.map(Buffer::length), target.map(Buffer::length));
        let plan = self.plans.take(&self.topology, call, lengths);
        self.operations.push_back(Operation {
            tag,
            plan,
            reduction: call.reduction(),
            source: source.unwrap_or_default(),
            target: target.unwrap_or_default(),
        });
    }

    /// False if this rank's last setting is still under way.
    pub fn set_clock(&mut self, time: u64, reading: u64, tag: Tag) -> bool {
        let is_free = self.clock_tag.is_none();
        if is_free {
            self.clock_tag = Some(tag);
            let setting = Setting {
                time,
                origin: self.topology.me,
                reading,
            };
            self.clock.set(&self.topology, &mut self.peers, setting);
        }
        is_free
    }

    /// The time of the clock's latest setting, and the reading at that time.
    pub fn clock(&self) -> Option<(u64, u64)> {
        self.clock.setting()
    }

    /// The bytes are copied, and then checked.
    pub fn receive(&mut self, from: Rank, bytes: Buffer) -> Result<(), Fault> {
        let violation = || Fault::Violation(from);
        let payload_bytes = (bytes.length().checked_sub(HEADER_BYTES)).ok_or_else(violation)?;
        let mut header = [0; HEADER_BYTES];
        bytes.part(0, HEADER_BYTES).read(&mut header);
        let decoded = Frame::decode(&header).filter(|it| it.0.payload_bytes() == payload_bytes);
        let (frame, credit) = decoded.ok_or_else(violation)?;
        self.peers.take_credit(from, credit)?;
        let peer = &mut self.peers.all[from];
        match frame {
            Frame::Message(message) => {
                (self.peers).keep(from, message, bytes.part(HEADER_BYTES, payload_bytes))?;
            }
            Frame::Ready { key, address } => peer.ready = Some((address, key)),
            Frame::Written => peer.has_written = true,
            Frame::Credit => {}
            Frame::Question(question) => {
                self.questions.retain(|it| it.0 != from);
                self.questions.push((from, question));
            }
            Frame::Finished(sequence) if sequence == self.sequence => {
                // Only a transfer that still waits for that rank makes this a mismatch.
                peer.has_finished = self.round.iter().any(|it| it.peer == from);
            }
            Frame::Finished(_) => {}
            Frame::Clock(setting @ Setting { origin, .. }) => {
                if origin >= self.topology.ranks() || self.clock.is_relaying(origin) {
                    return Err(violation());
                }
                self.clock.set(&self.topology, &mut self.peers, setting);
            }
            Frame::ClockTaken(origin) => self.clock.taken(origin, from),
        }
        Ok(())
    }

    /// The connection has ended, and all that came through it has been received. That is a fault
    /// only if more is needed, since a rank may leave as soon as its own part is done.
    pub fn lose(&mut self, rank: Rank) {
        self.peers.all[rank].is_lost = true;
    }

    /// Call it now and then. If the same round waits as at the last call, it asks its peers why.
    pub fn probe(&mut self) {
        let Some(operation) = self.operations.front() else {
            return;
        };
        let (sequence, step, has_asked) = self.probed;
        let is_stalled = (sequence, step) == (self.sequence, self.next_step);
        self.probed = (self.sequence, self.next_step, is_stalled);
        for transfer in self.round.iter().filter(|_| is_stalled && !has_asked) {
            let question = Frame::Question(operation.identity(sequence));
            self.peers.owe(transfer.peer, question);
        }
    }

    /// Does all that needs no waiting. After a fault, close the wire and call `abandon`.
    pub fn advance(
        &mut self,
        wire: &mut impl Wire,
        mut ended: impl FnMut(Ended<Tag>),
    ) -> Result<(), Fault> {
        loop {
            if !self.questions.is_empty() {
                self.answer_questions()?;
            }
            if !(self.run(wire)? && wire.is_idle()) {
                break;
            }
            let operation = self.operations.pop_front().expect("it has just run");
            (self.sequence, self.next_step) = (self.sequence.wrapping_add(1), 0);
            self.plans.give_back(operation.plan);
            ended((operation.tag, true));
        }
        if !self.clock.is_idle() {
            self.clock.advance(&self.topology, &mut self.peers)?;
            let is_set = !self.clock.is_relaying(self.topology.me);
            (self.clock_tag.take_if(|_| is_set).into_iter()).for_each(|tag| ended((tag, true)));
        }
        match self.peers.owes_nothing() {
            true => Ok(()),
            false => self.peers.send_what_is_owed(wire),
        }
    }

    /// Ends all that is in flight as failed. The wire must have let go of every buffer.
    pub fn abandon(&mut self) -> impl Iterator<Item = Ended<Tag>> {
        self.round.clear();
        let tags = self.operations.drain(..).map(|it| it.tag);
        tags.chain(self.clock_tag.take()).map(|tag| (tag, false))
    }

    #[cold]
    fn answer_questions(&mut self) -> Result<(), Fault> {
        let mut index = 0;
        while let Some(&(asker, theirs)) = self.questions.get(index) {
            let ahead = theirs.sequence.wrapping_sub(self.sequence) as i32;
            match self.operations.front() {
                _ if ahead < 0 => self.peers.owe(asker, Frame::Finished(theirs.sequence)),
                Some(own) if own.identity(self.sequence) == theirs => {}
                Some(_) if ahead == 0 => return Err(Fault::Mismatch(asker)),
                _ => {
                    index += 1;
                    continue;
                }
            }
            self.questions.swap_remove(index);
        }
        Ok(())
    }

    /// True when the first operation has done all its steps.
    fn run(&mut self, wire: &mut impl Wire) -> Result<bool, Fault> {
        let Some(operation) = self.operations.front() else {
            return Ok(false);
        };
        let needed = operation.plan.scratch_bytes;
        if needed > self.scratch.buffer().length() {
            let lack = || Fault::Local(format!("there is no memory for {needed} bytes"));
            self.scratch = Block::new(needed).ok_or_else(lack)?;
        }
        let buffers = [operation.source, operation.target, self.scratch.buffer()];
        // A round that this call has begun has been tried already.
        let mut is_tried = self.round.is_empty();
        loop {
            let step = operation.plan.steps.get(self.next_step);
            if !self.round.is_empty() && !matches!(step, Some(Step::Send(..) | Step::Receive(..))) {
                finish_transfers(&mut self.round, is_tried, &mut self.peers, wire)?;
                if !self.round.is_empty() {
                    return Ok(false);
                }
                is_tried = true;
            }
            let Some(step) = step else { return Ok(true) };
            match *step {
                Step::Send(peer, span) | Step::Receive(peer, span) => {
                    let is_send = matches!(step, Step::Send(..));
                    let identity = operation.identity(self.sequence);
                    self.peers.all[peer].has_finished = false;
                    let mut transfer =
                        Transfer::new(is_send, peer, span.within(&buffers), identity);
                    if !transfer.advance(&mut self.peers, wire)? {
                        self.round.push(transfer);
                    }
                }
                Step::Wait => {}
                Step::Copy { to, from } => to.within(&buffers).copy_from(from.within(&buffers)),
                Step::Combine { to, left, right } => {
                    let reduction = operation.reduction.expect("only a reduction combines");
                    let within = |span: Span| span.within(&buffers);
                    reduction.combine(within(to), within(left), within(right));
                }
                Step::Transpose {
                    to,
                    from,
                    rows,
                    columns,
                } => transpose(to.within(&buffers), from.within(&buffers), rows, columns),
                Step::Clear(span) => span.within(&buffers).clear(),
                Step::StateSize { at, size } => at.within(&buffers).write(&size.to_le_bytes()),
                Step::CheckSize { at, size, sender } => {
                    let mut stated = [0; SIZE_BYTES];
                    at.within(&buffers).read(&mut stated);
                    if stated != size.to_le_bytes() {
                        return Err(Fault::Mismatch(sender));
                    }
                }
            }
            self.next_step += 1;
        }
    }
}

/// Leaves in the round those that must wait. Writes come last: one may keep this thread busy until
/// its last byte, and a peer that still lacked our `Ready` would be idle for all that time.
#[inline(always)]
fn finish_transfers(
    round: &mut Vec<Transfer>,
    is_tried: bool,
    peers: &mut Peers,
    wire: &mut impl Wire,
) -> Result<(), Fault> {
    if !is_tried {
        drop_finished(round, |it| it.advance(peers, wire))?;
    }
    drop_finished(round, |it| Ok(it.awaits_ready() && it.write(peers, wire)?))
}

#[inline(always)]
fn drop_finished(
    round: &mut Vec<Transfer>,
    mut finish: impl FnMut(&mut Transfer) -> Result<bool, Fault>,
) -> Result<(), Fault> {
    let mut index = 0;
    while let Some(transfer) = round.get_mut(index) {
        match finish(transfer)? {
            true => _ = round.swap_remove(index),
            false => index += 1,
        }
    }
    Ok(())
}

#[inline(never)]
fn transpose(to: Buffer, from: Buffer, rows: usize, columns: usize) {
    let size = from.length() / (rows * columns);
    for row in 0..rows {
        for column in 0..columns {
            let part = from.part((row * columns + column) * size, size);
            to.part((column * rows + row) * size, size).copy_from(part);
        }
    }
}
