//! One open of one client: its objects, and its turn on the data thread.

mod completions;
mod connections;
mod describe;
mod objects;
mod open;
mod overflow;
mod pairs;
mod posts;

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

pub use open::{Applicant, Outfit};

use super::adapter::Adapter;
use super::channel::{Depths, Direction, Resources};
use super::counters::Counter;
use super::crew::Crew;
use super::line::{Copies, Queue};
use completions::Completions;
use connections::Connection;
use fabric::{Advertisement, Zone};
use open::Terms;
use pairs::Pair;
use proxy::link::Progress;
use proxy::mix::{Message, Op, Ring, Status};
use sys::error::{Error, ErrorKind, Result};

/// A client's share, beside its two pools.
mod limit {
    pub const ZONES: usize = 1 << 16;
    pub const REGIONS: usize = 1 << 18;
    pub const QUEUES: usize = 1 << 16;
    pub const PAIRS: usize = 4096;
    pub const LISTENERS: usize = 1024;
    /// Twice the queue pairs, for requests that wait for an answer.
    pub const CONNECTIONS: usize = 2 * PAIRS;
}

/// A request that no working client sends. It ends the client.
fn breach<T>(cause: impl Into<String>) -> Result<T> {
    Err(Error::new(ErrorKind::Invalid, cause))
}

/// Refuses one more of what the client has `count` of, if that is its `limit`.
fn within(limit: usize, count: usize, what: &str) -> Result<()> {
    if count < limit {
        return Ok(());
    }
    let cause = format!("it has {limit} {what}, which is a client's limit");
    Err(Error::new(ErrorKind::Exhausted, cause))
}

/// Hands out the ids of one kind of object, from 1 on.
#[derive(Default)]
struct Ids(u32);

impl Ids {
    fn next(&mut self, in_use: impl Fn(u32) -> bool) -> u32 {
        loop {
            self.0 = self.0 % u32::MAX + 1;
            if !in_use(self.0) {
                return self.0;
            }
        }
    }
}

#[derive(Default)]
struct AllIds {
    zones: Ids,
    regions: Ids,
    queues: Ids,
    pairs: Ids,
    connections: Ids,
}

struct Listener {
    context: u64,
    _advertisement: Option<Advertisement>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Presence {
    Here,
    /// Its descriptors are still watched.
    JustGone,
    Gone,
}

pub struct Client {
    // First, so that the queue pairs stop before the pools go.
    pairs: BTreeMap<u32, Box<Pair>>,
    resources: Resources,
    completions: Completions,
    zone: Arc<dyn Zone>,
    crew: Crew,
    port: u32,
    number: u32,
    terms: Terms,
    depths: Depths,
    presence: Presence,

    ids: AllIds,
    zones: HashSet<u32>,
    /// Each with the number of queue pairs that report to it.
    queues: HashMap<u32, (Queue, u32)>,
    listeners: HashMap<u16, Listener>,
    connections: HashMap<u32, Connection>,
    /// Whether a queue pair is being made.
    building: bool,
    /// The reply to a freed region, until the copies that were under way have finished.
    held_reply: Option<(Message, Copies)>,

    /// The pairs that have work, and those that wait for the link's copies.
    ready: VecDeque<u32>,
    copying: Vec<u32>,
    deadlines: BTreeSet<(Instant, u32)>,
}

impl Client {
    /// Takes some requests and completions, and moves the data. False if nothing happened.
    pub fn pass(&mut self, adapter: &mut Adapter) -> bool {
        let mut busy = self.take_requests(adapter);
        busy |= self.take_completions(self.resources.config.mcm_wc_max);
        busy |= self.run_pairs(adapter);
        let line = &mut self.resources.line;
        if let Some((reply, copies)) = &mut self.held_reply
            && line.progress(copies) != Progress::Pending
        {
            line.reply(reply);
            self.held_reply = None;
        }
        line.flush();
        busy |= line.take_progress();
        if line.is_cut() && self.presence == Presence::Here {
            self.presence = Presence::JustGone;
            self.leave(adapter);
            return true;
        }
        busy
    }

    fn take_requests(&mut self, adapter: &mut Adapter) -> bool {
        for taken in 0..self.resources.config.mcm_wr_max {
            let Some(request) = self.resources.line.next_request() else {
                return taken > 0;
            };
            if let Err(error) = self.serve(&request, adapter) {
                self.resources.line.cut(&error);
            }
        }
        true
    }

    fn serve(&mut self, request: &Message, adapter: &mut Adapter) -> Result<()> {
        let op = request.op();
        let reply = match op {
            Op::Send => return self.post(request, Direction::Outbound),
            Op::Receive => return self.post(request, Direction::Inbound),
            Op::Accept | Op::Reply => return self.accept(request, adapter),
            Op::Reject => return self.reject(request, adapter),
            Op::Ready | Op::Established => {
                self.confirm(request, adapter);
                None
            }
            Op::Disconnect => {
                self.disconnect(request, adapter);
                None
            }
            Op::ModifyPair | Op::PollQueue => None,
            _ if self.building || self.held_reply.is_some() => {
                return breach("it did not wait for a reply");
            }
            Op::CreatePair => self.create_pair(request, adapter),
            Op::FreePair => self.free_pair(request, adapter),
            Op::FreeRegion => {
                self.free_region(request);
                None
            }
            Op::Open | Op::Report => return breach(format!("{op:?} must be a first message")),
            _ => {
                let reply = self.answer(request, adapter);
                Some(reply.unwrap_or_else(|error| self.refusal(request, &error)))
            }
        };
        if let Some(reply) = reply {
            self.resources.line.reply(&reply);
        }
        Ok(())
    }

    /// The requests whose reply never waits.
    fn answer(&mut self, request: &Message, adapter: &mut Adapter) -> Result<Message> {
        Ok(match request.op() {
            Op::Listen => self.listen(request, adapter)?,
            Op::FreeListener => self.free_listener(request, adapter),
            Op::CreateRegion => self.create_region(request)?,
            Op::CreateQueue => self.create_queue(request)?,
            Op::FreeQueue => self.free_queue(request),
            Op::CreateZone => self.create_zone(request)?,
            Op::FreeZone => self.free_zone(request),
            Op::Connect => self.connect(request, adapter)?,
            Op::MapRing => self.map_ring(request),
            Op::UnmapRing => {
                self.resources.line.session_mut().withdraw_ring();
                request.answer(Status::Success)
            }
            Op::ProviderAttributes => self.describe_provider(request, adapter),
            Op::QueryDevice => self.describe_device(request, adapter),
            Op::QueryPort => Self::describe_port(request, adapter),
            other => return breach(format!("{other:?} is no request")),
        })
    }

    fn refusal(&self, request: &Message, error: &Error) -> Message {
        log::error!("{}: {:?}: {error}", self.resources.line, request.op());
        request.answer(error.into())
    }

    /// SCIF's ring has no doorbell, so it is only for a daemon that never sleeps.
    fn map_ring(&mut self, request: &Message) -> Message {
        let Ring { window } = request.body();
        let session = self.resources.line.session_mut();
        match (self.resources.config.mcm_op_poll).then(|| session.grant_ring(window)) {
            Some(Some(window)) => request.reply(&Ring { window }),
            _ => request.answer(Status::NoMemory),
        }
    }

    /// Ends everything that a client that has gone still has.
    fn leave(&mut self, adapter: &mut Adapter) {
        let ports: Vec<_> = self.listeners.keys().copied().collect();
        for port in ports {
            self.stop_listening(port, adapter);
            self.resources.counters.count(Counter::ListenerFreed);
        }
        self.connections.retain(|_, connection| {
            if connection.pair.is_none() {
                adapter.abandon(connection.id);
            }
            connection.pair.is_some()
        });
        let pairs: Vec<_> = self.pairs.keys().copied().collect();
        for pair in pairs {
            self.give_up_pair(pair, None, adapter);
        }
    }

    /// The descriptors of a client that has just gone, which would be readable for ever.
    pub fn take_dead_descriptors(&mut self) -> impl Iterator<Item = BorrowedFd<'_>> {
        let just_gone = self.presence == Presence::JustGone;
        if just_gone {
            self.presence = Presence::Gone;
        }
        self.descriptors().filter(move |_| just_gone)
    }

    pub fn has_departed(&self) -> bool {
        self.presence == Presence::Gone && self.pairs.is_empty() && !self.building
    }

    /// Counts what is freed with the client.
    pub fn count_departure(&self) {
        for (counter, times) in [
            (Counter::ZoneFreed, self.zones.len()),
            (Counter::RegionFreed, self.resources.regions.count()),
            (Counter::QueueFreed, self.queues.len()),
            (Counter::MemoryFreed, 2),
            (Counter::Closed, 1),
        ] {
            self.resources.counters.add(counter, times as u32);
        }
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.resources.line.descriptors()
    }

    pub fn notice(&self) {
        self.resources.line.session().notice();
    }

    /// Asks to be woken for any work, and says how long the thread may sleep.
    pub fn rest(&mut self) -> Option<Duration> {
        self.completions.watch(&self.resources.counters);
        let line = &self.resources.line;
        (!line.is_cut()).then(|| line.session().rest())?
    }

    pub fn needs_core(&self) -> bool {
        self.resources.line.session().needs_core()
    }

    pub fn resume(&self) {
        self.resources.line.session().resume();
    }

    pub fn on_woken(&mut self, queue: u32) {
        self.completions.on_woken(queue);
    }

    pub fn on_overflow(&mut self) {
        let cause = "one of its completion queues overflowed";
        (self.resources.line).cut(&Error::new(ErrorKind::Failed, cause));
    }
}
