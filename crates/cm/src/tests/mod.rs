//! Machines joined in memory, on a virtual clock.

mod chaos;
mod duplication;
mod encoding;
mod loss;
mod mark;
mod ports;
mod probes;
mod races;
mod waiting;

use std::collections::{HashMap, VecDeque};
use std::net::Ipv4Addr;
use std::time::{Duration, Instant};

use super::*;
use fabric::settings::{Protocol, Role, Settings};
use fabric::{Gid, Mtu, Route, Token};

const PORT: u16 = 0xb0c0;
/// The usual active and passive nodes.
const A: usize = 0;
const B: usize = 1;

fn both_protocols(test: impl Fn(Protocol)) {
    test(Protocol::Mcm);
    test(Protocol::Ucm);
}

fn route(lid: u16, host: u8, management_queue_pair: u32) -> Route {
    Route {
        lid,
        gid: Gid::from_ipv4(Ipv4Addr::new(192, 0, 2, host)),
        management_queue_pair,
    }
}

fn config(protocol: Protocol, route: Route) -> Config {
    Config {
        protocol,
        address: Address::of_port(route, (protocol == Protocol::Mcm).then_some(Role::Hst)),
        process_id: 77,
        read_depth: 16,
        probe_interval: None,
        timers: Timers::from_settings(protocol, &Settings::default()),
        entry_bits: 4,
        array_bits: 18,
    }
}

/// What an owner has been told of one connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Seen {
    Request,
    Established,
    Closed(CloseReason),
}
use Seen::{Closed, Established, Request};
const DISCONNECTED: Seen = Closed(CloseReason::Disconnected);

struct Node {
    machine: Machine,
    config: Config,
    seen: HashMap<ConnectionId, Vec<Seen>>,
    /// The private data of the REQ, the REP or the reject.
    data: HashMap<ConnectionId, Vec<u8>>,
    offers: HashMap<ConnectionId, Offer>,
    requests: Vec<ConnectionId>,
    warnings: Vec<String>,
    /// Every probe that was posted, and those that are out.
    probed: Vec<ConnectionId>,
    probes: HashMap<ConnectionId, Probe>,
    /// Whether its peers' adapters answer probes.
    is_answered: bool,
    queue_pairs_made: u32,
    /// Makes its endpoints one datagram endpoint.
    datagram: bool,
    /// Whether its queue pairs can be connected when a REP comes.
    confirms: bool,
}

impl Node {
    fn route(&self) -> Route {
        self.config.address.route(self.config.address.queue_pair)
    }

    fn offer(&mut self) -> Offer {
        let ours = &self.config.address;
        self.queue_pairs_made += 2;
        let reliable = |n| ours.of_queue_pair(self.queue_pairs_made + n, Address::RELIABLE);
        let side = match self.config.protocol {
            _ if self.datagram => Side::both(ours.of_queue_pair(9, Address::DATAGRAM)),
            Protocol::Ucm => Side::both(reliable(100)),
            Protocol::Mcm => Side {
                receive: reliable(100),
                send: reliable(101),
            },
        };
        Offer {
            side,
            reads_in: 4,
            mtu: Mtu::Bytes4096,
            segment_bits: DEFAULT_SEGMENT_BITS,
            rings: ProxyRings::default(),
            reads: crate::Reads::Advertised,
        }
    }

    fn probe(&mut self, id: ConnectionId) {
        let probe = self.probes.entry(id).or_default();
        let post = || {
            self.probed.push(id);
            true
        };
        if probe.advance(post) {
            self.machine.probe_answered(id);
        } else if self.is_answered {
            *probe = Probe::Answered;
        }
    }

    fn take_events(&mut self, now: Instant) {
        while let Some(event) = self.machine.poll_event() {
            let (id, seen, message) = match event {
                Event::Request { id, .. } => {
                    self.requests.push(id);
                    (id, Request, self.machine.request(id).cloned())
                }
                Event::Replied { id, .. } if !self.confirms => {
                    self.machine.fail(now, id, CloseReason::Broken);
                    continue;
                }
                Event::Replied { id, reply } => {
                    assert!(self.machine.confirm(id, &self.offers[&id]));
                    (id, Established, Some(*reply))
                }
                Event::Established { id, .. } => (id, Established, None),
                Event::Unanswered { warning, .. } => {
                    self.warnings.push(warning);
                    continue;
                }
                Event::Probe { id } => {
                    self.probe(id);
                    continue;
                }
                Event::Closed {
                    id,
                    reason,
                    rejection,
                } => (id, Closed(reason), rejection.map(|it| *it)),
            };
            self.seen.entry(id).or_default().push(seen);
            (self.data).extend(message.map(|message| (id, message.private_data.to_vec())));
        }
    }
}

struct Net {
    protocol: Protocol,
    nodes: Vec<Node>,
    start: Instant,
    now: Instant,
    in_flight: VecDeque<Message>,
    /// Everything that was sent, and when.
    sent: Vec<(Duration, Message)>,
    /// How many more of each op are lost.
    losses: Vec<(Op, u32)>,
}

impl Net {
    /// `B` listens on `PORT`.
    fn new(protocol: Protocol) -> Self {
        Self::tuned(protocol, |_| {})
    }

    fn tuned(protocol: Protocol, tune: impl Fn(&mut Config)) -> Self {
        let mut net = Self::of(protocol, &[route(1, 1, 0x10), route(2, 2, 0x20)], tune);
        net.listen(B, PORT).unwrap();
        net
    }

    fn of(protocol: Protocol, routes: &[Route], tune: impl Fn(&mut Config)) -> Self {
        let node = |route: &Route| {
            let mut config = config(protocol, *route);
            tune(&mut config);
            Node {
                machine: Machine::new(config.clone()).unwrap(),
                config,
                seen: HashMap::new(),
                data: HashMap::new(),
                offers: HashMap::new(),
                requests: Vec::new(),
                warnings: Vec::new(),
                probed: Vec::new(),
                probes: HashMap::new(),
                is_answered: true,
                queue_pairs_made: 0,
                datagram: false,
                confirms: true,
            }
        };
        let start = Instant::now();
        Self {
            protocol,
            nodes: routes.iter().map(node).collect(),
            start,
            now: start,
            in_flight: VecDeque::new(),
            sent: Vec::new(),
            losses: Vec::new(),
        }
    }

    /// Calls a machine, and puts what it sends in flight.
    fn with<T>(&mut self, node: usize, call: impl FnOnce(&mut Machine, Instant) -> T) -> T {
        let node = &mut self.nodes[node];
        let outcome = call(&mut node.machine, self.now);
        node.take_events(self.now);
        while let Some(transmit) = node.machine.poll_transmit() {
            let message = wire::decode(self.protocol, &transmit.bytes).unwrap();
            assert_eq!(transmit.to, message.destination_route());
            self.sent.push((self.now - self.start, message.clone()));
            let mut losses = self.losses.iter_mut();
            match losses.find(|(op, left)| *op == message.op && *left > 0) {
                Some((_, left)) => *left -= 1,
                None => self.in_flight.push_back(message),
            }
        }
        outcome
    }

    fn lose(&mut self, op: Op, times: u32) {
        self.losses.push((op, times));
    }

    fn listen(&mut self, node: usize, port: u16) -> sys::error::Result<()> {
        self.with(node, |machine, _| machine.listen(port, Token(1)))
    }

    fn try_connect(
        &mut self,
        (from, to): (usize, usize),
        port: u16,
        data: &[u8],
        timeout: Option<Duration>,
    ) -> sys::error::Result<ConnectionId> {
        let (route, address) = (self.nodes[to].route(), self.nodes[to].config.address);
        let offer = self.nodes[from].offer();
        let id = self.with(from, |machine, now| {
            let id = machine.connect(now, port, &offer, data, timeout)?;
            machine.resolved(now, id, route, address).map(|()| id)
        })?;
        self.nodes[from].offers.insert(id, offer);
        Ok(id)
    }

    fn connect(&mut self, from: usize, to: usize) -> ConnectionId {
        self.try_connect((from, to), PORT, &[], None).unwrap()
    }

    fn accept(&mut self, node: usize, id: ConnectionId, data: &[u8]) {
        let offer = self.nodes[node].offer();
        let accepted = self.with(node, |machine, now| machine.accept(now, id, &offer, data));
        accepted.unwrap();
    }

    fn reject(&mut self, node: usize, id: ConnectionId, data: Option<&[u8]>) {
        let rejected = self.with(node, |machine, now| machine.reject(now, id, data));
        rejected.unwrap();
    }

    fn disconnect(&mut self, node: usize, id: ConnectionId) {
        self.with(node, |machine, now| machine.disconnect(now, id));
    }

    /// `A` connects and `B` gets the request.
    fn requested(&mut self) -> (ConnectionId, ConnectionId) {
        let active = self.connect(A, B);
        self.deliver_all();
        (active, self.last_request(B))
    }

    /// The REP is in flight.
    fn accepted(&mut self) -> (ConnectionId, ConnectionId) {
        let ids = self.requested();
        self.accept(B, ids.1, &[]);
        ids
    }

    fn established(&mut self) -> (ConnectionId, ConnectionId) {
        let ids = self.accepted();
        self.deliver_all();
        ids
    }

    fn last_request(&self, node: usize) -> ConnectionId {
        *self.nodes[node].requests.last().unwrap()
    }

    fn deliver(&mut self, message: &Message) {
        let to = message.destination_route();
        if let Some(node) = self.nodes.iter().position(|node| node.route() == to) {
            let bytes = wire::encode(self.protocol, message);
            self.with(node, |machine, now| machine.handle_datagram(now, &bytes));
        }
    }

    fn deliver_all(&mut self) {
        while let Some(message) = self.in_flight.pop_front() {
            self.deliver(&message);
        }
    }

    fn next_timeout(&self) -> Option<Instant> {
        let machines = self.nodes.iter().map(|node| &node.machine);
        machines.filter_map(Machine::next_timeout).min()
    }

    fn fire_timers(&mut self, at: Instant) {
        self.now = at;
        for node in 0..self.nodes.len() {
            self.with(node, Machine::handle_timeout);
        }
    }

    fn run_for(&mut self, time: Duration) {
        let end = self.now + time;
        self.deliver_all();
        while let Some(at) = self.next_timeout().filter(|at| *at <= end) {
            self.fire_timers(at);
            self.deliver_all();
        }
        self.now = end;
    }

    /// Until no timer is left.
    fn run(&mut self) {
        self.deliver_all();
        while let Some(at) = self.next_timeout() {
            self.run_for(at - self.now);
        }
    }

    fn seen(&self, node: usize, id: ConnectionId) -> &[Seen] {
        self.nodes[node].seen.get(&id).map_or(&[], Vec::as_slice)
    }

    fn times_of(&self, op: Op) -> Vec<u128> {
        let sent = self.sent.iter().filter(|(_, message)| message.op == op);
        sent.map(|(time, _)| time.as_millis()).collect()
    }

    fn first(&self, op: Op) -> Message {
        let mut sent = self.sent.iter().map(|(_, message)| message);
        sent.find(|message| message.op == op).unwrap().clone()
    }

    /// Delivers a message, and gives the ops that it is answered with at once.
    fn answers_to(&mut self, message: &Message) -> Vec<Op> {
        let before = self.sent.len();
        self.deliver(message);
        self.sent[before..].iter().map(|(_, it)| it.op).collect()
    }

    fn counter(&self, node: usize, name: &str) -> u64 {
        let counters = self.nodes[node].machine.counters;
        let mut all = counters
            .of_library()
            .into_iter()
            .chain(counters.of_daemon());
        all.find(|(its, _)| *its == name).unwrap().1
    }

    /// Runs to the end, and checks that nothing is left and that no event came twice.
    #[track_caller]
    fn finish(&mut self) {
        self.run();
        for node in &self.nodes {
            assert!(node.machine.holds_only_listeners());
            for seen in node.seen.values() {
                let after_request = seen.strip_prefix(&[Request]).unwrap_or(seen);
                let orderly = matches!(after_request, [] | [Closed(_)] | [Established, Closed(_)]);
                assert!(orderly, "{seen:?}");
            }
        }
    }

    #[track_caller]
    fn finish_both_disconnected(&mut self, (active, passive): (ConnectionId, ConnectionId)) {
        self.finish();
        assert_eq!(self.seen(A, active), [Established, DISCONNECTED]);
        assert_eq!(self.seen(B, passive), [Request, Established, DISCONNECTED]);
        assert_eq!(self.nodes[B].requests.len(), 1);
    }
}
