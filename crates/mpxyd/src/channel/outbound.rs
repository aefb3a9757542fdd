//! Proxy-out: a client's requests are staged in its send pool, and posted in order.
//!
//! A read or an atomic is given room for its result instead, and ends when that is with the client.

use std::collections::VecDeque;

use super::resources::ChannelResources;
use super::results::Results;
use super::segments::{List, SegmentLists};
use super::shared::{Activity, ClientResources, Failure, all_posted};
use super::work::{SEQUENCE_MASK, Work};
use crate::client_link::{Copies, Queue};
use crate::counters::Counter;
use crate::staging::{Place, Share};
use fabric::{PostError, Request, SendFlags, Status};
use proxy::link::{CopyKind, Progress};
use proxy::mix::{Completed, INLINE_BYTES};
use proxy::{Block, Cut, Entry, INLINE_LIMIT, Kind, Outstanding, Payload, Sender, Transfer, parts};
use sys::error::{Error, ErrorKind};

/// How many segments are copied from the client ahead of the one that is posted.
const STAGED_AHEAD: usize = 8;

/// A message that is staged whole is copied in parts of this length.
const LONGEST_COPY: u32 = 8 << 20;

#[expect(clippy::large_enum_variant, reason = "the data path allocates nothing")]
pub enum Data {
    Inline([u8; INLINE_BYTES]),
    InClient(List),
}

pub struct Order {
    pub id: u64,
    pub transfer: Transfer,
    pub data: Data,
}

impl Order {
    fn list(&self) -> List {
        match self.data {
            Data::InClient(list) => list,
            Data::Inline(_) => List::default(),
        }
    }
}

/// A segment with its room.
struct Piece {
    /// The number of its request.
    request: u64,
    cut: Cut,
    room: Room,
    copies: Copies,
    from_message: bool,
}

enum Room {
    Empty,
    /// In the send pool.
    Staged(Place),
    Result(Block),
}

#[derive(Default)]
pub struct Outbound {
    channel: u32,
    queue: Option<Queue>,
    /// Absent if the peer receives for itself.
    pub sender: Option<Sender<()>>,
    /// Whether the queue pair takes a message in parts.
    pub posts_parts: bool,
    pub peer_takes_reads: bool,
    pub share: Share,
    pub results: Results,
    pub lists: SegmentLists,
    /// The requests whose outcome the client may still be told.
    orders: Outstanding<Order>,
    /// The number of the first that is not wholly staged, and how much of it is.
    unstaged: u64,
    staged_bytes: u32,
    is_begun: bool,
    staged: VecDeque<Piece>,
    in_flight: Outstanding<Piece>,
    /// How many requests have been wholly posted, and how many the peer has finished.
    posted: u64,
    finished: u64,
    lacks_slot: bool,
    /// No more is copied from the client.
    pub cut_off: bool,
    /// Why the next order cannot be staged.
    refusal: Option<Status>,
    /// The outcome of the oldest unfinished request. It waits for the flush, since copies from the
    /// request's buffer may be under way.
    failure: Option<Status>,
    /// A segment has failed, so no later one counts.
    halted: bool,
}

impl Outbound {
    pub fn new(channel: u32, queue: Option<Queue>) -> Self {
        Self {
            channel,
            queue,
            share: Share::new(channel),
            in_flight: Outstanding::starting_at(1),
            ..Self::default()
        }
    }

    pub fn take(&mut self, order: Order, with: &mut ClientResources) {
        with.backlog += 1;
        if !order.transfer.kind.has_result() {
            with.bytes_out += u64::from(order.transfer.length);
        }
        self.orders.push(order);
    }

    pub fn unfinished(&self) -> u64 {
        self.orders.upcoming().saturating_sub(self.finished)
    }

    pub fn segments_finished(&self) -> u64 {
        self.in_flight.oldest() - 1
    }

    /// Gives the oldest unfinished request this status at the flush, unless it has one.
    pub fn blame(&mut self, status: Status) {
        self.failure.get_or_insert(status);
    }

    /// Whether everything that we hold a copy of has reached the peer, or no longer counts.
    pub fn is_drained(&self) -> bool {
        let holds_more = |order: &Order| matches!(order.data, Data::Inline(_));
        self.halted
            || self.finished == self.posted
                && self.staged.is_empty()
                && !self.orders.numbered(self.unstaged).is_some_and(holds_more)
    }

    pub fn is_copying(&mut self, with: &mut ClientResources) -> bool {
        self.staged
            .iter_mut()
            .any(|piece| with.link.is_pending(&mut piece.copies))
            || self.results.is_copying(with)
    }

    pub fn pump(
        &mut self,
        resources: &ChannelResources,
        with: &mut ClientResources,
    ) -> Result<Activity, Failure> {
        let delivering = self.report_finished(with)?;
        Ok(delivering.max(self.post_staged(resources, with)?))
    }

    fn post_staged(
        &mut self,
        resources: &ChannelResources,
        with: &mut ClientResources,
    ) -> Result<Activity, Failure> {
        for _ in 0..with.config.mcm_wr_max {
            while self.staged.len() < STAGED_AHEAD && self.stage(with) {}
            let Some(piece) = self.staged.front_mut() else {
                return match self.refusal {
                    Some(status) => self.fail_in_turn(self.posted, status),
                    None => Ok(Activity::Waiting),
                };
            };
            let request = piece.request;
            match with.link.progress(&mut piece.copies) {
                Progress::Done => {}
                Progress::Pending => return Ok(Activity::Copying),
                // Stopping now would keep the news of the death from the peer. With eager completion
                // that news waits for this piece, so it must fail.
                Progress::Failed if !with.config.mcm_eager_completion && with.link.has_died() => {
                    return Ok(Activity::Waiting);
                }
                Progress::Failed => return self.fail_in_turn(request, Status::LocalProtection),
            }
            let full = self.free_slots(resources) == 0;
            let was_short = std::mem::replace(&mut self.lacks_slot, full);
            if self.lacks_slot {
                if !was_short {
                    with.counters.count(Counter::SlotStall);
                    log::debug!(target: "perf", "queue pair {} waits for a slot", self.channel);
                }
                return Ok(Activity::Waiting);
            }
            if !all_posted(self.post(resources, with))? {
                return Ok(Activity::Waiting);
            }
        }
        Ok(Activity::Ready)
    }

    fn free_slots(&self, resources: &ChannelResources) -> usize {
        match &self.sender {
            Some(sender) => sender.room(),
            None => resources.plan.depths.send as usize - 1 - self.in_flight.len(),
        }
    }

    /// The next segment of `transfer` with its room, unless it must wait for that.
    fn find_room(
        &mut self,
        transfer: Transfer,
        with: &mut ClientResources,
    ) -> Result<Option<(Cut, Room)>, Error> {
        if !transfer.kind.has_result() {
            return self.find_place(transfer, with);
        } else if !self.peer_takes_reads {
            let cause = "its peer takes no reads or atomics from a daemon";
            return Err(Error::new(ErrorKind::Unsupported, cause));
        }
        let longest = with.config.buffer_segment_size;
        let cut = transfer.cut_for_result(self.staged_bytes, longest, self.is_begun);
        let block = self.results.take(self.channel, cut.length, with)?;
        Ok(block.map(|block| (cut, Room::Result(block))))
    }

    fn find_place(
        &mut self,
        transfer: Transfer,
        with: &mut ClientResources,
    ) -> Result<Option<(Cut, Room)>, Error> {
        let (staging, share) = (&mut with.send_pool, &mut self.share);
        let segment =
            transfer.cut_keeping_last_word(self.staged_bytes, with.config.buffer_segment_size);
        let whole = transfer.cut(0, u32::MAX);
        let cut = match &self.sender {
            _ if transfer.length == 0 => return Ok(Some((whole, Room::Empty))),
            _ if self.staged_bytes > 0 || segment.last => segment,
            Some(sender) if !sender.cuts(transfer.kind) => whole,
            // The receiver is told the length of the request that takes its receive.
            None if transfer.kind.consumes_receive() => {
                if !self.posts_parts {
                    whole
                } else if let Some(place) = staging.take_pooled(share, whole.length) {
                    // Whole, it needs one copy less.
                    return Ok(Some((whole, Room::Staged(place))));
                } else if share.holds_any() {
                    return Ok(None);
                } else {
                    segment
                }
            }
            _ => segment,
        };
        let place = staging.take(share, cut.length, (&with.config, &with.counters))?;
        Ok(place.map(|place| (cut, Room::Staged(place))))
    }

    /// Starts the copy of one more segment. False if it must wait, or is refused.
    fn stage(&mut self, with: &mut ClientResources) -> bool {
        let Some(order) = self.orders.numbered(self.unstaged) else {
            return false;
        };
        let (transfer, from_message) = (order.transfer, matches!(order.data, Data::Inline(_)));
        if self.refusal.is_some() || (self.cut_off && !from_message) {
            return false;
        }
        let is_fenced = transfer.flags.contains(SendFlags::FENCE) && !self.is_begun;
        if is_fenced && self.results.are_awaited() {
            return false;
        }
        let (cut, room) = match self.find_room(transfer, with) {
            Ok(Some(found)) => found,
            Ok(None) => return false,
            Err(error) => {
                log::error!("{}: queue pair {}: {error}", with.link, self.channel);
                self.refusal = Some(match transfer.kind.has_result() {
                    true => Status::LocalOperation,
                    false => Status::LocalLength,
                });
                return false;
            }
        };
        let copies = match &room {
            Room::Staged(place) => self.fetch(&cut, place, with),
            Room::Empty | Room::Result(_) => Copies::default(),
        };
        if cut.kind.is_write() && !from_message {
            with.counters.count(Counter::WriteSegmentStaged);
        }
        self.staged.push_back(Piece {
            request: self.unstaged,
            cut,
            room,
            copies,
            from_message,
        });
        self.staged_bytes += if cut.is_trial { 0 } else { cut.length };
        self.is_begun = !cut.last;
        if cut.last {
            self.staged_bytes = 0;
            self.unstaged += 1;
        }
        true
    }

    /// Brings a segment of the next order to its place.
    fn fetch(&self, cut: &Cut, place: &Place, with: &mut ClientResources) -> Copies {
        let (memory, offset) = with.send_pool.locate(&self.share, Some(place));
        let order = self.orders.numbered(self.unstaged).expect("it was cut");
        if let Data::Inline(bytes) = &order.data {
            memory.write(offset, &bytes[cut.offset as usize..][..cut.length as usize]);
            return Copies::default();
        }
        let starts = (0..cut.length).step_by(LONGEST_COPY as usize);
        let parts = starts.flat_map(|start| {
            let length = LONGEST_COPY.min(cut.length - start);
            parts(self.lists.get(order.list()), cut.offset + start, length)
        });
        with.link.copy(CopyKind::Fetch, 0, (memory, offset), parts)
    }

    /// Fails a request that was not wholly posted, once those before it have their own outcome.
    fn fail_in_turn(&mut self, request: u64, status: Status) -> Result<Activity, Failure> {
        if self.finished < request {
            return Ok(Activity::Waiting);
        }
        self.blame(status);
        Err(Failure::Request(status))
    }

    /// Posts the first staged segment.
    fn post(
        &mut self,
        resources: &ChannelResources,
        with: &mut ClientResources,
    ) -> Result<(), PostError> {
        let (queue_pair, piece) = (&*resources.sending_queue_pair, &self.staged[0]);
        let (request, cut, from_message) = (piece.request, piece.cut, piece.from_message);
        let (pool, offset) = match &piece.room {
            Room::Empty => with.send_pool.locate(&self.share, None),
            Room::Staged(place) => with.send_pool.locate(&self.share, Some(place)),
            Room::Result(block) => (self.results.memory(), block.offset()),
        };
        // With no successor staged, the pool may be waiting for this very segment's space.
        let urgent =
            self.staged.len() == 1 || self.free_slots(resources) == 1 || cut.kind.has_result();
        match &mut self.sender {
            Some(sender) => {
                let mut copy = [0; INLINE_LIMIT];
                let bytes = sender.inlines(cut.length).then(|| {
                    let bytes = &mut copy[..cut.length as usize];
                    pool.read(offset, bytes);
                    &*bytes
                });
                let payload = Payload {
                    source: pool.remote(offset),
                    bytes,
                    from_message,
                    urgent,
                };
                let id = Work::Descriptor.id(self.channel);
                let sent = sender.send(&cut, payload, (), |post| {
                    resources.sending.post(queue_pair, id, post)
                });
                sent.map_err(|(error, ())| error)?;
            }
            None => {
                let number = self.in_flight.upcoming();
                let due = number.is_multiple_of(with.config.mcm_rw_signal_rate.into());
                let mut flags = cut.flags;
                flags.set(SendFlags::SIGNALLED, urgent || due || cut.last);
                let request = Request {
                    id: Work::Plain(number).id(self.channel),
                    operation: cut.kind.operation(),
                    segments: &[pool.segment(offset, cut.length)][..usize::from(cut.length > 0)],
                    length: cut.length,
                    flags,
                };
                match cut.kind.consumes_receive() && (cut.offset > 0 || !cut.last) {
                    true => queue_pair.post_part(&request, cut.offset, cut.after)?,
                    false => queue_pair.post_send(&request)?,
                }
            }
        }
        self.in_flight
            .push(self.staged.pop_front().expect("it was just posted"));
        let inline = from_message && with.config.mcm_ib_inline > 0;
        with.counters.count(match (cut.kind, inline) {
            (Kind::Send, true) => Counter::InlineSendPosted,
            (Kind::Send, false) => Counter::SendPosted,
            (Kind::Read(_) | Kind::Atomic(..), _) => Counter::ReadPosted,
            (_, true) => Counter::InlineWritePosted,
            (_, false) => Counter::WritePosted,
        });
        if cut.last {
            self.posted += 1;
            let is_eager = with.config.mcm_eager_completion && !self.results.are_awaited();
            if is_eager && cut.flags.contains(SendFlags::SIGNALLED) {
                self.report_before(request + 1, Status::Success, with);
            }
        }
        Ok(())
    }

    pub fn on_entry(
        &mut self,
        slot: u16,
        entry: &Entry,
        with: &mut ClientResources,
    ) -> Result<(), Failure> {
        let sender = self.sender.as_mut().ok_or(Failure::StrayImmediate)?;
        sender.take_entry(slot, entry)?;
        let has_died = sender.peer_has_died();
        while let Some(((), status)) = self.sender.as_mut().and_then(Sender::finished) {
            self.finish(status, with)?;
        }
        if has_died {
            Err(Failure::Death)
        } else {
            Ok(())
        }
    }

    pub fn on_plain_completion(
        &mut self,
        number: u64,
        status: Status,
        with: &mut ClientResources,
    ) -> Result<(), Failure> {
        for later in (0..self.in_flight.covered_by(number, SEQUENCE_MASK)).rev() {
            self.finish(if later == 0 { status } else { Status::Success }, with)?;
        }
        Ok(())
    }

    /// Ends the oldest segment in flight.
    fn finish(&mut self, status: Status, with: &mut ClientResources) -> Result<(), Failure> {
        let piece = self.in_flight.pop().expect("a segment is in flight");
        let result = self.give_back(piece.room, with);
        if self.halted {
            return Ok(());
        }
        self.halted = status != Status::Success;
        match status {
            Status::Success => {}
            Status::Flushed => return Err(Failure::Silence),
            Status::Transport => return Err(Failure::Death),
            _ => {
                self.blame(status);
                return Err(Failure::Request(status));
            }
        }
        if let Some(block) = result {
            with.counters.count(Counter::ReadDone);
            let Some(order) = (self.orders.numbered(piece.request)).filter(|_| !self.cut_off)
            else {
                // The client has let go of its buffer.
                self.halted = true;
                return Ok(());
            };
            let list = self.lists.get(order.list());
            let targets =
                parts(list, piece.cut.offset, piece.cut.length).filter(|_| !piece.cut.is_trial);
            self.results.deliver(piece.request, block, targets, with);
        } else if piece.cut.kind.is_write() {
            with.counters.count(Counter::WriteDone);
        }
        self.finished += u64::from(piece.cut.last);
        self.report_finished(with).map(drop)
    }

    /// The room of a result is not given back, since it has yet to be delivered.
    fn give_back(&mut self, room: Room, with: &mut ClientResources) -> Option<Block> {
        match room {
            Room::Empty => {}
            Room::Staged(place) => with.send_pool.give_back(&mut self.share, Some(place)),
            Room::Result(block) => return Some(block),
        }
        None
    }

    /// Reports what has finished, up to the first request whose result is not with the client.
    fn report_finished(&mut self, with: &mut ClientResources) -> Result<Activity, Failure> {
        let undelivered = self.results.advance(with);
        let end = undelivered.map_or(self.finished, |(request, _)| request);
        self.report_before(end, Status::Success, with);
        match undelivered {
            None => Ok(Activity::Waiting),
            Some((_, Progress::Pending)) => Ok(Activity::Copying),
            Some(_) => {
                let status = Status::LocalProtection;
                (self.finished, self.halted, self.failure) = (end, true, Some(status));
                // Stopping now would keep the news of a death from the peer.
                (with.link.has_died().then_some(Activity::Waiting)).ok_or(Failure::Request(status))
            }
        }
    }

    /// Gives this outcome to the requests before `end` that have not had one.
    fn report_before(&mut self, end: u64, status: Status, with: &mut ClientResources) {
        while self.orders.oldest() < end
            && let Some(order) = self.orders.pop()
        {
            with.backlog -= 1;
            self.orders.trim();
            self.report(&order, status, with);
        }
    }

    /// Ends an order that has none before it.
    pub fn report(&mut self, order: &Order, status: Status, with: &mut ClientResources) {
        let Order { id, transfer, .. } = *order;
        self.lists.remove(order.list());
        if status != Status::Success || transfer.flags.contains(SendFlags::SIGNALLED) {
            let completed = Completed::request(id, status, transfer.kind, transfer.length);
            with.link.complete(self.queue, completed);
        }
    }

    /// No copy may be under way.
    pub fn flush(&mut self, with: &mut ClientResources) {
        self.unstaged = self.orders.upcoming();
        (self.staged_bytes, self.is_begun) = (0, false);
        // A result that could not be delivered becomes the failure.
        let _ = self.report_finished(with);
        if let Some(status) = self.failure.take() {
            self.report_before(self.finished + 1, status, with);
        }
        self.report_before(self.orders.upcoming(), Status::Flushed, with);
    }

    /// Gives back all staging space. Neither the device nor the client may still use it.
    pub fn release(&mut self, with: &mut ClientResources) {
        while let Some(piece) = self.staged.pop_front().or_else(|| self.in_flight.pop()) {
            self.give_back(piece.room, with);
        }
        self.results.release(with);
        with.send_pool.drop_overflow(&mut self.share);
    }
}
