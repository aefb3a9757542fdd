//! What the daemon holds for one client, and the limits of that.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Instant;

use super::completions::Completions;
use crate::adapter::Adapter;
use crate::channel::{Channel, ClientResources, Depths, Phase};
use crate::client_link::{Copies, Queue};
use crate::counters::Counter;
use crate::ids::Ids;
use crate::tasks::TaskSender;
use crate::worker::Workers;
use cm::{Address, CloseReason, ConnectionId, Offer};
use fabric::{Advertisement, Mtu, ProtectionDomain};
use proxy::link::Permit;
use proxy::mix::{Message, PathAttributes, Status};
use sys::error::{Error, ErrorKind, Result};

/// A client's share, beside its two pools.
pub(super) mod limit {
    pub const DOMAINS: usize = 1 << 16;
    pub const REGIONS: usize = 1 << 18;
    pub const QUEUES: usize = 1 << 16;
    pub const QUEUE_PAIRS: usize = 4096;
    pub const LISTENERS: usize = 1024;
    /// Twice the queue pairs, for requests that wait for an answer.
    pub const CONNECTIONS: usize = 2 * QUEUE_PAIRS;
}

/// A request that no working client sends. It ends the client, unless it has a reply.
pub(super) fn violation<T>(cause: impl Into<String>) -> Result<T> {
    Err(Error::new(ErrorKind::Invalid, cause))
}

/// Refuses one more of what the client has `count` of, if that is its `limit`.
pub(super) fn within(limit: usize, count: usize, what: &str) -> Result<()> {
    if count < limit {
        return Ok(());
    }
    let cause = format!("it has {limit} {what}, which is a client's limit");
    Err(Error::new(ErrorKind::Exhausted, cause))
}

#[derive(Default)]
pub(super) struct AllIds {
    pub(super) domains: Ids,
    pub(super) regions: Ids,
    pub(super) queues: Ids,
    pub(super) shared_queues: Ids,
    pub(super) queue_pairs: Ids,
    pub(super) connections: Ids,
}

pub(super) struct Listener {
    pub(super) context: u64,
    pub(super) _advertisement: Option<Advertisement>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Presence {
    Here,
    /// Its descriptors are still watched.
    JustGone,
    Gone,
}

pub struct Client {
    // First, so that the queue pairs stop before the pools go.
    pub(super) queue_pairs: BTreeMap<u32, Box<QueuePair>>,
    pub(super) resources: ClientResources,
    pub(super) completions: Completions,
    pub(super) domain: Arc<dyn ProtectionDomain>,
    pub(super) workers: Workers,
    pub(super) task_sender: TaskSender<Client>,
    pub(super) number: u32,
    pub(super) terms: Terms,
    pub(super) depths: Depths,
    pub(super) presence: Presence,

    pub(super) ids: AllIds,
    pub(super) domains: HashSet<u32>,
    /// Each with the number of queue pairs that report to it.
    pub(super) queues: HashMap<u32, (Queue, u32)>,
    pub(super) listeners: HashMap<u16, Listener>,
    pub(super) connections: HashMap<u32, Connection>,
    /// Whether a queue pair is being made.
    pub(super) building: bool,
    /// The reply to a freed region, until the copies that were under way have finished.
    pub(super) held_reply: Option<(Message, Copies)>,

    /// The queue pairs that have work, and those that wait for the link's copies.
    pub(super) ready: VecDeque<u32>,
    pub(super) copying: Vec<u32>,
    pub(super) deadlines: BTreeSet<(Instant, u32)>,
}

/// What was agreed at the open.
pub struct Terms {
    pub process_id: u32,
    /// The daemon's port, with the client's role.
    pub address: Address,
    /// The port on which the client receives. For MSS that is its own.
    pub receiver: Address,
    pub attributes: PathAttributes,
    pub mtu: Mtu,
    pub is_mtu_chosen: bool,
}

pub struct QueuePair {
    pub channel: Channel,
    /// The queue pair on which an MSS client receives for itself.
    pub own_receiver: u32,
    pub connection: Option<u32>,
    /// The event that ends its connection. It follows the last completion.
    pub last_event: Option<Message>,
    /// The client's ids of the two queues that it reports to.
    pub(super) queues: [u32; 2],
    pub(super) device_queue: u32,
    pub(super) ownership: Ownership,
    pub(super) is_ready: bool,
    /// Its entry in the client's deadlines.
    pub(super) deadline: Option<Instant>,
    /// Its part of its user's share.
    pub(super) _permit: Option<Permit>,
}

pub(super) enum Ownership {
    Owned,
    /// Copies for the client may be under way. The reply, if one is owed, waits for them.
    Freed(Option<Box<Message>>),
    /// Only the peer is still concerned.
    Orphaned,
}

impl QueuePair {
    pub fn is_owned(&self) -> bool {
        matches!(self.ownership, Ownership::Owned)
    }

    /// Whether it has never been given to a connection.
    pub fn is_unused(&self) -> bool {
        self.is_owned() && self.connection.is_none() && self.channel.phase == Phase::Idle
    }

    /// Gives it a turn in this pass or the next.
    pub(super) fn schedule(&mut self, ready: &mut VecDeque<u32>) {
        if !std::mem::replace(&mut self.is_ready, true) {
            ready.push_back(self.channel.id);
        }
    }
}

pub struct Connection {
    pub id: ConnectionId,
    /// Absent while a request waits for the client's answer.
    pub queue_pair: Option<u32>,
    /// The client has asked for its end.
    pub is_leaving: bool,
    /// The client's name for it.
    pub(super) context: u64,
    /// What the RTU will say, from the REP on.
    pub(super) confirmation: Option<Offer>,
}

impl Connection {
    /// Tells the peer. The queue pairs have stopped.
    pub fn end(&self, is_broken: bool, adapter: &mut Adapter) {
        match self.is_leaving && !is_broken {
            true => adapter.cm.machine.disconnect(Instant::now(), self.id),
            false => (adapter.cm.machine).fail(Instant::now(), self.id, CloseReason::Broken),
        }
    }
}

impl Client {
    pub(super) fn schedule(&mut self, id: u32) {
        if let Some(queue_pair) = self.queue_pairs.get_mut(&id) {
            queue_pair.schedule(&mut self.ready);
        }
    }

    /// Sends the reply, or the refusal of the request.
    pub(super) fn reply(&mut self, request: &Message, outcome: Result<Message>) {
        let reply = outcome.unwrap_or_else(|error| {
            log::error!("{}: {:?}: {error}", self.resources.link, request.op());
            request.answer((&error).into())
        });
        self.resources.link.reply(&reply);
    }

    /// The reply to a request to free something.
    pub(super) fn freed(&self, request: &Message, freed: bool, counter: Counter) -> Message {
        if !freed {
            return request.answer(Status::Invalid);
        }
        self.resources.counters.count(counter);
        request.answer(Status::Success)
    }
}
