//! Whole messages and copies on a client's link. Nothing here waits for the client.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use super::counters::{Counter, Counters};
use fabric::Segment;
use proxy::link::{self, Channel, CopyKind, CopyRequest, POSTED_BYTES, Pool, Progress, Session};
use proxy::mix::{Completed, Completions, Direction, Message, Op};
use sys::error::{Error, ErrorKind, Result};

/// The most that is kept for a client that does not read. It holds the completions of a full backlog.
const MAX_UNSENT: usize = 32 << 20;
/// The most that is read from EV at a time. It holds an RTU for each queue pair.
const MAX_ANSWERS: usize = 2 << 20;
/// What a buffer keeps of its room after a burst.
const BUFFER_BYTES: usize = 4096;
/// All that the send ring can have held when a request was sent.
const RING_SLOTS: u32 = 8;

/// A number for [`CopyRequest::connection`]. Unlike a channel's id, it is never used again.
pub fn new_connection_number() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Relaxed)
}

/// One of the client's completion queues.
#[derive(Clone, Copy, Debug)]
pub struct Queue {
    pub context: u64,
    pub id: u32,
}

/// Some copies that are awaited together.
#[derive(Default)]
pub struct Copies {
    link: link::Copies,
    /// How many they are, and what they will be counted as when they are done.
    uncounted: Option<(Counter, u32)>,
}

/// Bytes that are added at the back and taken from the front.
struct Stream {
    bytes: Vec<u8>,
    start: usize,
    end: usize,
}

impl Stream {
    fn new() -> Self {
        Self {
            bytes: vec![0; BUFFER_BYTES],
            start: 0,
            end: 0,
        }
    }

    fn content(&self) -> &[u8] {
        &self.bytes[self.start..self.end]
    }

    fn is_empty(&self) -> bool {
        self.start == self.end
    }

    fn consume(&mut self, length: usize) {
        self.start += length;
        if self.is_empty() {
            (self.start, self.end) = (0, 0);
            self.bytes.truncate(BUFFER_BYTES);
            self.bytes.shrink_to(16 * BUFFER_BYTES);
        }
    }

    /// Room for a message at least.
    fn room(&mut self) -> &mut [u8] {
        if self.bytes.len() - self.end < Message::MAX_LEN {
            if self.start >= self.bytes.len() / 2 {
                self.bytes.copy_within(self.start..self.end, 0);
                (self.start, self.end) = (0, self.end - self.start);
            } else {
                self.bytes.resize(self.bytes.len() + BUFFER_BYTES, 0);
            }
        }
        &mut self.bytes[self.end..]
    }

    fn push(&mut self, message: &[u8]) {
        self.room()[..message.len()].copy_from_slice(message);
        self.end += message.len();
    }

    fn pop_request(&mut self) -> Result<Option<Message>> {
        if self.is_empty() {
            return Ok(None);
        }
        let request = Message::decode(Direction::Request, self.content())?;
        Ok(request.inspect(|request| self.consume(request.bytes().len())))
    }
}

pub struct ClientLink {
    pub session: Box<dyn Session>,
    counters: Arc<Counters>,
    version: u8,
    pub is_scif: bool,
    /// Both by [`Channel`].
    input: [Stream; 2],
    output: [Stream; 2],
    /// The completions that wait for more of the same queue, until the next flush.
    batch: Option<Completions>,
    /// How many sends the ring has put ahead of the request that waits.
    overtaken: u32,
    has_progressed: bool,
    is_cut: bool,
}

impl ClientLink {
    pub fn new(session: Box<dyn Session>, version: u8, counters: Arc<Counters>) -> Self {
        Self {
            is_scif: session.client().scif_node.is_some(),
            session,
            counters,
            version,
            input: [Stream::new(), Stream::new()],
            output: [Stream::new(), Stream::new()],
            batch: None,
            overtaken: 0,
            has_progressed: false,
            is_cut: false,
        }
    }

    pub fn is_cut(&self) -> bool {
        self.is_cut
    }

    /// Whether the client has gone, so that its copies fail through no fault of their requests.
    pub fn has_died(&self) -> bool {
        self.is_cut || self.session.has_died()
    }

    /// Ends the client. Nothing more is read from it or sent to it.
    pub fn cut(&mut self, cause: &Error) {
        if !std::mem::replace(&mut self.is_cut, true) {
            match cause.kind {
                ErrorKind::Unreachable => log::info!("{self} has closed"),
                _ => log::error!("{self} is closed: {cause}"),
            }
            self.session.hang_up();
        }
    }

    pub fn next_request(&mut self) -> Option<Message> {
        if self.is_cut {
            return None;
        }
        let request = self.read_request().map_err(|error| self.cut(&error));
        let request = request.ok().flatten()?;
        self.counters.count(Counter::MessageReceived);
        Some(request)
    }

    fn read_request(&mut self) -> Result<Option<Message>> {
        match self.buffered_request()? {
            None if self.refill()? => self.buffered_request(),
            request => Ok(request),
        }
    }

    /// An RTU and the sends in the ring go ahead of a request, since they may have been sent first.
    fn buffered_request(&mut self) -> Result<Option<Message>> {
        let [operations, events] = &mut self.input;
        if let Some(request) = events.pop_request()? {
            return Ok(Some(request));
        }
        if self.is_scif && self.overtaken < RING_SLOTS {
            let mut slot = [0; POSTED_BYTES];
            if self.session.take_posted(&mut slot) {
                self.overtaken += 1;
                let send = Message::decode(Direction::Request, &slot)?;
                let stray = || Error::new(ErrorKind::Invalid, "its send ring holds no send");
                let send = send.filter(|send| send.op() == Op::Send);
                return send.map(Some).ok_or_else(stray);
            }
        }
        self.overtaken = 0;
        operations.pop_request()
    }

    /// False if nothing has come. It fails only when all that the client sent has been taken.
    fn refill(&mut self) -> Result<bool> {
        let mut outcome = Ok(false);
        for channel in [Channel::Operations, Channel::Events] {
            let input = &mut self.input[channel as usize];
            // All of EV is taken, or a request could overtake the RTUs that were sent before it.
            let enough = match channel {
                Channel::Operations => input.content().len() + 1,
                Channel::Events => MAX_ANSWERS,
            };
            while input.content().len() < enough {
                match self.session.receive(channel, input.room()) {
                    Ok(length @ 1..) => (input.end, outcome) = (input.end + length, Ok(true)),
                    Err(error) if matches!(outcome, Ok(false)) => {
                        outcome = Err(error);
                        break;
                    }
                    _ => break,
                }
            }
        }
        outcome
    }

    /// It follows all events so far.
    pub fn reply(&mut self, reply: &Message) {
        self.queue(Channel::Operations, reply);
        self.flush();
    }

    pub fn announce(&mut self, event: Message) {
        self.close_batch();
        self.queue_event(event);
        self.flush();
    }

    /// The client hears of it at the next flush. With no queue, it does not.
    pub fn complete(&mut self, queue: Option<Queue>, completed: Completed) {
        let Some(Queue { context, id }) = queue else {
            return;
        };
        let batch = self.batch.as_mut().filter(|batch| batch.queue == id);
        if !batch.is_some_and(|batch| batch.push(completed)) {
            self.close_batch();
            let batch = self.batch.insert(Completions::new(context, id));
            batch.push(completed);
        }
    }

    /// Sends a success ahead of the `copies` that it stands on, which saves a trip to the client and
    /// back. The client takes it only if they succeed. False if nothing was sent.
    pub fn complete_ahead(
        &mut self,
        queue: Option<Queue>,
        completed: Completed,
        copies: &Copies,
    ) -> bool {
        let Some((queue, orders)) = queue.zip(self.session.orders_of(&copies.link)) else {
            return false;
        };
        self.close_batch();
        // Our clients need no context, so that and the header's id name the orders.
        let mut batch = Completions::new(orders.start, queue.id);
        batch.push(completed);
        let count = (orders.end - orders.start) as u32;
        self.queue_event(Message::event(Op::Completions, &batch).with_id(count));
        true
    }

    fn close_batch(&mut self) {
        if let Some(batch) = self.batch.take() {
            self.queue_event(Message::event(Op::Completions, &batch));
        }
    }

    fn queue_event(&mut self, event: Message) {
        self.queue(Channel::Events, &event.in_version(self.version));
    }

    fn queue(&mut self, channel: Channel, message: &Message) {
        let output = &mut self.output[channel as usize];
        if output.content().len() > MAX_UNSENT {
            let cause = format!("it has left {} MiB of messages unread", MAX_UNSENT >> 20);
            self.cut(&Error::new(ErrorKind::Exhausted, cause));
        } else if !self.is_cut {
            output.push(message.bytes());
            self.counters.count(Counter::MessageSent);
        }
    }

    /// Sends what there is room for, with one wake-up at most for each channel.
    #[inline]
    pub fn flush(&mut self) {
        if self.batch.is_some() || self.output.iter().any(|output| !output.is_empty()) {
            self.send_output();
        }
    }

    fn send_output(&mut self) {
        self.close_batch();
        for channel in [Channel::Events, Channel::Operations] {
            let output = &mut self.output[channel as usize];
            if !output.is_empty() && !self.is_cut {
                match self.session.send(channel, output.content()) {
                    Ok(length) => {
                        output.consume(length);
                        self.has_progressed |= length > 0;
                    }
                    Err(error) => self.cut(&error),
                }
            }
        }
    }

    /// Starts the copies between `parts` of the client's memory and the pool from `offset` on.
    pub fn copy(
        &mut self,
        kind: CopyKind,
        connection: u64,
        (pool, mut offset): (&Pool, usize),
        parts: impl Iterator<Item = Segment>,
    ) -> Copies {
        let (started, done) = match kind {
            CopyKind::Deliver | CopyKind::DeliverLast => {
                (Counter::DeliveryStarted, Counter::DeliveryDone)
            }
            _ => (Counter::FetchStarted, Counter::FetchDone),
        };
        let mut copies = Copies::default();
        for (memory, count) in parts.zip(1..) {
            let request = CopyRequest {
                kind,
                connection,
                pool,
                offset,
                memory,
            };
            self.session.copy(&mut copies.link, request);
            self.counters.count(started);
            copies.uncounted = Some((done, count));
            offset += memory.length as usize;
        }
        copies
    }

    pub fn copies_so_far(&self) -> Copies {
        Copies {
            link: self.session.all_copies(),
            uncounted: None,
        }
    }

    pub fn progress(&mut self, copies: &mut Copies) -> Progress {
        let progress = self.session.progress(&mut copies.link);
        if let Some((done, count)) = copies.uncounted.take_if(|_| progress != Progress::Pending) {
            self.counters.add(done, count);
            self.counters.count(Counter::CopySignalled);
            self.has_progressed = true;
        }
        progress
    }

    pub fn is_pending(&mut self, copies: &mut Copies) -> bool {
        self.progress(copies) == Progress::Pending
    }

    /// Whether a copy has finished, or output has left, since the last call.
    pub fn take_progress(&mut self) -> bool {
        std::mem::take(&mut self.has_progressed)
    }
}

impl fmt::Display for ClientLink {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.session.client().name)
    }
}
