//! The datagram service of connection management, on any device.
//!
//! Sending never blocks and never fails: what cannot be posted waits, and what cannot be routed is
//! reported later by [`Mailbox::poll`]. The owner calls that until it gives `None`: after each
//! `Event::CompletionReady(Mailbox::TOKEN)`, and whenever [`Mailbox::needs_poll`] says so.

use std::collections::VecDeque;
use std::sync::Arc;

use foldhash::HashMap;

use crate::wire::MAX_LEN as MESSAGE_LEN;
use fabric::{
    Access, AddressHandle, CompletionQueue, Device, GRH_LEN, GRH_SOURCE, Gid, LinkLayer, Operation,
    ProtectionDomain, QueuePair, QueuePairConfig, RegisteredBuffer, Request, Route, SendFlags,
    Service, Status, Token,
};
use sys::error::{Error, Result};

/// How the line about a failed set-up step begins. Sites search their logs for it.
pub const SETUP_FAILURE: &str = "UCM: CM service: ERR";

const RECEIVE_LEN: usize = GRH_LEN + MESSAGE_LEN;
/// A device drops what finds no receive, and a burst's resends come as a burst again.
const LEAST_RECEIVES: u32 = 500;
/// The address handle cache starts afresh at this size.
const MAX_HANDLES: usize = 4096;
/// Past this many waiting datagrams, new ones are lost, and the protocol's timers mend that.
const MAX_WAITING: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct MailboxConfig {
    pub qkey: u32,
    /// Of the send queue, and of the receive queue if it is large.
    pub depth: u32,
    /// Of each completion queue. It is raised to that of the queue that it serves.
    pub completion_depth: u32,
    /// Send completions are collected once this many sends are out.
    pub send_burst: u32,
}

pub enum Mail<'a> {
    /// With its sender's GID, where the fabric vouches for that and anyone may send.
    Datagram(&'a [u8], Option<Gid>),
    /// A datagram could not be sent that way.
    Undeliverable(Route, Error),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct MailboxCounters {
    pub send_polls: u64,
    pub receive_polls: u64,
    pub receives_posted: u64,
    /// Datagrams that found the send queue full.
    pub delayed: u64,
}

pub struct Mailbox {
    // First, so that it stops before its buffers and address handles go.
    queue_pair: Arc<dyn QueuePair>,
    domain: Arc<dyn ProtectionDomain>,
    send_queue: Arc<dyn CompletionQueue>,
    receive_queue: Arc<dyn CompletionQueue>,
    send_buffers: RegisteredBuffer,
    receive_buffers: RegisteredBuffer,
    send_burst: usize,
    handles: HashMap<Route, Arc<AddressHandle>>,
    /// By send buffer. A handle must outlive the sends that name it.
    in_flight: HashMap<usize, Arc<AddressHandle>>,
    free_buffers: Vec<usize>,
    waiting: VecDeque<(Route, Box<[u8]>)>,
    undeliverable: VecDeque<(Route, Error)>,
    arrived: [u8; MESSAGE_LEN],
    knows_senders: bool,
    pub counters: MailboxCounters,
}

/// Names a failed step as the original does. Where one call of ours holds several of its steps, the
/// call that the cause names tells which.
fn step<T>(name: &str, outcome: Result<T>) -> Result<T> {
    const INNER_STEPS: [(&str, &str); 3] = [
        ("ibv_create_comp_channel", "ibv_comp_channel"),
        ("ibv_modify_qp", "modify_qp_ud"),
        ("mmap", "malloc ah,bufs"),
    ];
    outcome.map_err(|error| {
        let cause = error.to_string();
        let inner = INNER_STEPS.iter().find(|(call, _)| cause.contains(call));
        let name = inner.map_or(name, |(_, name)| name);
        error.during(format_args!("{SETUP_FAILURE} {name}"))
    })
}

impl Mailbox {
    /// The token of its queues and its queue pair.
    pub const TOKEN: Token = Token(u64::MAX);

    pub fn open(device: &dyn Device, config: &MailboxConfig) -> Result<Self> {
        let limits = &device.info().limits;
        let most = limits.queue_depth.min(limits.completion_depth);
        let depth = config.depth.min(most).max(1);
        let receives = depth.max(LEAST_RECEIVES.min(most));
        let completions = config.completion_depth.min(most);
        let new_queue = |least| device.create_completion_queue(completions.max(least), Self::TOKEN);

        let domain = step("ibv_pd", device.create_domain())?;
        let send_queue = step("ibv_cq_s", new_queue(depth))?;
        let receive_queue = step("ibv_cq_r", new_queue(receives))?;
        // A watch cannot report that notifications do not work, and arming can.
        step("ibv_notify", receive_queue.arm())?;
        receive_queue.disarm();
        let buffers =
            |count, each, access| RegisteredBuffer::new(&*domain, count as usize * each, access);
        let send_buffers = step("ibv_mr sbuf", buffers(depth, MESSAGE_LEN, Access::empty()))?;
        let receive_buffers = buffers(receives, RECEIVE_LEN, Access::LOCAL_WRITE);
        let receive_buffers = step("ibv_mr rbuf", receive_buffers)?;
        let queue_pair = domain.create_queue_pair(&QueuePairConfig {
            service: Service::Management { qkey: config.qkey },
            token: Self::TOKEN,
            send_queue: send_queue.clone(),
            receive_queue: receive_queue.clone(),
            shared_queue: None,
            send_depth: depth,
            receive_depth: receives,
            send_segments: 1,
            receive_segments: 1,
        });
        let mut mailbox = Self {
            queue_pair: step("ibv_qp", queue_pair)?,
            domain,
            send_queue,
            receive_queue,
            send_buffers,
            receive_buffers,
            send_burst: config.send_burst.min(depth) as usize,
            handles: HashMap::default(),
            in_flight: HashMap::default(),
            free_buffers: (0..depth as usize).rev().collect(),
            waiting: VecDeque::new(),
            undeliverable: VecDeque::new(),
            knows_senders: device.info().link_layer == LinkLayer::Libfabric,
            arrived: [0; MESSAGE_LEN],
            counters: MailboxCounters::default(),
        };
        mailbox.receive_queue.watch();
        for slot in 0..receives as usize {
            step("ibv_post_rcv", mailbox.post_receive(slot))?;
        }
        Ok(mailbox)
    }

    /// The management queue pair's number.
    pub fn number(&self) -> u32 {
        self.queue_pair.number()
    }

    /// Finds out now whether datagrams can be sent that way.
    pub fn prepare(&mut self, route: Route) -> Result<()> {
        self.handle(route).map(drop)
    }

    /// Lets go of the ways to a port that has gone, with and without its GID.
    pub fn forget(&mut self, gone: Route) {
        let port = |route: &Route| (route.lid, route.management_queue_pair);
        self.handles.retain(|route, _| port(route) != port(&gone));
    }

    /// Panics if `bytes` is longer than a connection message.
    pub fn send(&mut self, to: Route, bytes: &[u8]) {
        assert!(bytes.len() <= MESSAGE_LEN);
        self.send_waiting();
        if self.waiting.is_empty() && self.has_room() {
            self.post_send(to, bytes);
        } else if self.waiting.len() < MAX_WAITING {
            self.counters.delayed += 1;
            self.waiting.push_back((to, bytes.into()));
        }
    }

    /// Whether [`poll`](Self::poll) has news that no event of the device will announce.
    pub fn needs_poll(&self) -> bool {
        !self.undeliverable.is_empty()
    }

    pub fn poll(&mut self) -> Option<Mail<'_>> {
        self.send_waiting();
        loop {
            self.counters.receive_polls += 1;
            let completion = self.receive_queue.poll_unasked().or_else(|| {
                self.receive_queue.watch();
                self.receive_queue.poll_unasked()
            });
            let Some(completion) = completion else {
                let (route, error) = self.undeliverable.pop_front()?;
                return Some(Mail::Undeliverable(route, error));
            };
            // The queue pair has failed, and would only flush the buffer again.
            if completion.status == Status::Flushed {
                continue;
            }
            let slot = completion.id as usize;
            let start = slot * RECEIVE_LEN + GRH_LEN;
            self.receive_buffers.read(start, &mut self.arrived);
            let mut sender = Gid::default();
            (self.receive_buffers).read(slot * RECEIVE_LEN + GRH_SOURCE, &mut sender.0);
            if let Err(error) = self.post_receive(slot) {
                log::error!("connection management has lost a receive buffer: {error}");
            }
            if completion.status == Status::Success {
                let length = (completion.length as usize).saturating_sub(GRH_LEN);
                let sender = Some(sender).filter(|it| self.knows_senders && !it.is_zero());
                let bytes = &self.arrived[..length.min(MESSAGE_LEN)];
                return Some(Mail::Datagram(bytes, sender));
            }
        }
    }

    /// Sends what can be sent, and says whether every datagram has left. If not, the device will
    /// raise an event at the next one that does.
    pub fn flush(&mut self) -> bool {
        self.send_queue.watch();
        self.collect_sends();
        self.send_waiting();
        self.in_flight.is_empty()
    }

    fn post_receive(&mut self, slot: usize) -> Result<()> {
        let buffer = (self.receive_buffers).segment(slot * RECEIVE_LEN, RECEIVE_LEN as u32);
        self.counters.receives_posted += 1;
        Ok(self.queue_pair.post_receive(slot as u64, &[buffer])?)
    }

    fn collect_sends(&mut self) {
        self.counters.send_polls += 1;
        while let Some(completion) = self.send_queue.poll_unasked() {
            if completion.status != Status::Success {
                log::debug!("a connection message failed: {:?}", completion.status);
            }
            let slot = completion.id as usize;
            if self.in_flight.remove(&slot).is_some() {
                self.free_buffers.push(slot);
            }
        }
    }

    /// If there is none, the device will raise an event when there is.
    fn has_room(&mut self) -> bool {
        if self.in_flight.len() >= self.send_burst {
            self.collect_sends();
        }
        if self.free_buffers.is_empty() {
            self.send_queue.watch();
            self.collect_sends();
        }
        !self.free_buffers.is_empty()
    }

    fn send_waiting(&mut self) {
        while !self.waiting.is_empty() && self.has_room() {
            let (to, bytes) = self.waiting.pop_front().expect("one waits");
            self.post_send(to, &bytes);
        }
    }

    fn post_send(&mut self, to: Route, bytes: &[u8]) {
        if let Err(error) = self.try_post_send(to, bytes) {
            self.undeliverable.push_back((to, error));
        }
    }

    /// Every send is signalled, so that [`flush`](Self::flush) can tell when the last has left.
    fn try_post_send(&mut self, to: Route, bytes: &[u8]) -> Result<()> {
        let handle = self.handle(to)?;
        let slot = *self.free_buffers.last().expect("there is room");
        let length = bytes.len() as u32;
        self.send_buffers.write(slot * MESSAGE_LEN, bytes);
        let posted = self.queue_pair.post_send(&Request {
            id: slot as u64,
            operation: Operation::Datagram {
                to: &handle,
                queue_pair: to.management_queue_pair,
            },
            segments: &[self.send_buffers.segment(slot * MESSAGE_LEN, length)],
            length,
            flags: SendFlags::SIGNALLED,
        });
        posted.map_err(|error| Error::from(error).during("sending a connection message"))?;
        self.free_buffers.pop();
        self.in_flight.insert(slot, handle);
        Ok(())
    }

    fn handle(&mut self, route: Route) -> Result<Arc<AddressHandle>> {
        if let Some(handle) = self.handles.get(&route) {
            return Ok(handle.clone());
        }
        if self.handles.len() >= MAX_HANDLES {
            self.handles.clear();
        }
        let handle = self.domain.create_address_handle(&route)?;
        self.handles.insert(route, handle.clone());
        Ok(handle)
    }
}
