//! Datagrams of either protocol reach a state machine, between its owner's calls.
//!
//! Beside raw bytes, the peer sends damaged answers to what the machine said, since those match its
//! records.

#![no_main]

use std::collections::HashSet;
use std::time::{Duration, Instant};

use cm::{
    Address, CloseReason, Config, ConnectionId, Event, Machine, Message, Offer, Op, Side, Timers,
    wire,
};
use daplomcm_fuzz::{Result, Unstructured, scribble};
use fabric::settings::{Protocol, Settings};
use fabric::{Mtu, Route, Token};

/// UCM's first ports and MCM's, so that listeners and drawn ports collide.
const PORTS: [u16; 4] = [1, 2, 0xffff, 4000];

struct Owner {
    protocol: Protocol,
    machine: Machine,
    now: Instant,
    sent: Vec<Message>,
    known: Vec<ConnectionId>,
    /// Those that are owed their last event.
    open: HashSet<ConnectionId>,
    established: HashSet<ConnectionId>,
}

/// Ours has LID 1.
fn route(lid: u16) -> Route {
    Route {
        lid,
        management_queue_pair: 9,
        ..Route::default()
    }
}

fn address(lid: u16) -> Address {
    Address::of_port(route(lid), None)
}

fn offer(input: &mut Unstructured<'_>) -> Result<Offer> {
    let service = *input.choose(&[Address::RELIABLE, Address::DATAGRAM])?;
    Ok(Offer {
        side: Side::both(address(1).of_queue_pair(input.int_in_range(1..=3)?, service)),
        reads_in: 4,
        mtu: Mtu::Bytes4096,
        segment_bits: 17,
        rings: Default::default(),
        reads: cm::Reads::Advertised,
    })
}

impl Owner {
    fn new(protocol: Protocol) -> Self {
        let timers = Timers {
            tries: 3,
            ..Timers::from_settings(protocol, &Settings::default())
        };
        let config = Config {
            protocol,
            address: address(1),
            process_id: 77,
            read_depth: 16,
            probe_interval: Some(Duration::from_secs(10)),
            timers,
            entry_bits: 2,
            array_bits: 3,
        };
        Self {
            protocol,
            machine: Machine::new(config).unwrap(),
            now: Instant::now(),
            sent: Vec::new(),
            known: Vec::new(),
            open: HashSet::new(),
            established: HashSet::new(),
        }
    }

    fn receive(&mut self, bytes: &[u8]) {
        if let Ok(message) = wire::decode(self.protocol, bytes) {
            let again = wire::encode(self.protocol, &message);
            assert_eq!(wire::decode(self.protocol, &again), Ok(message));
        }
        self.machine.handle_datagram(self.now, bytes);
    }

    fn step(&mut self, input: &mut Unstructured<'_>) -> Result<()> {
        let (machine, now) = (&mut self.machine, self.now);
        let id = *input.choose(&self.known).unwrap_or(&ConnectionId(0));
        match input.int_in_range(0..=13)? {
            0 => {
                let length = input.int_in_range(0..=wire::MAX_LEN)?;
                self.receive(input.bytes(length)?);
            }
            1..=4 if !self.sent.is_empty() => {
                let said = input.choose(&self.sent)?;
                let mut answer = if input.arbitrary()? {
                    said.turned()
                } else {
                    said.clone()
                };
                answer.op = *input.choose(&Op::ALL)?;
                let mut bytes = wire::encode(self.protocol, &answer).to_vec();
                scribble(input, &mut bytes)?;
                self.receive(&bytes);
            }
            1..=5 => {
                let target = input
                    .arbitrary::<bool>()?
                    .then_some(input.int_in_range(1..=2)?);
                let timeout = input.arbitrary::<Option<u8>>()?;
                let timeout = timeout.map(|seconds| Duration::from_secs(seconds.into()));
                let (qualifier, offer) = (*input.choose(&PORTS)?, offer(input)?);
                if let Ok(id) = machine.connect(now, qualifier, &offer, b"ask", timeout) {
                    if let Some(lid) = target {
                        machine.resolved(now, id, route(lid), address(lid)).unwrap();
                    }
                    self.learn(id);
                }
            }
            6 => machine.accept(now, id, &offer(input)?, b"yes").unwrap(),
            7 => {
                if machine.request(id).is_some() {
                    self.open.remove(&id);
                }
                let data = input.arbitrary::<bool>()?.then_some(&b"no"[..]);
                machine.reject(now, id, data).unwrap();
            }
            8 => match input.int_in_range(0..=2)? {
                0 => machine.disconnect(now, id),
                1 => machine.fail(now, id, CloseReason::Broken),
                _ => machine.resolved(now, id, route(2), address(2)).unwrap(),
            },
            9 => drop(machine.confirm(id, &offer(input)?)),
            10 => drop(machine.listen(*input.choose(&PORTS)?, Token(0))),
            11 => machine.stop_listening(*input.choose(&PORTS)?),
            12 => drop(machine.unreachable(now, route(input.int_in_range(1..=2)?))),
            _ => drop(self.wait()),
        }
        Ok(())
    }

    /// False if there is no timer to wait for.
    fn wait(&mut self) -> bool {
        let due = self.machine.next_timeout();
        self.now = due.unwrap_or(self.now).max(self.now);
        self.machine.handle_timeout(self.now);
        due.is_some()
    }

    fn learn(&mut self, id: ConnectionId) {
        assert!(!self.known.contains(&id));
        self.known.push(id);
        self.open.insert(id);
    }

    fn settle(&mut self) {
        while let Some(event) = self.machine.poll_event() {
            match event {
                Event::Request { id, .. } => self.learn(id),
                Event::Replied { id, .. } | Event::Established { id, .. } => {
                    assert!(self.open.contains(&id) && self.established.insert(id));
                }
                Event::Probe { id } | Event::Unanswered { id, .. } => {
                    assert!(self.open.contains(&id));
                }
                Event::Closed { id, .. } => assert!(self.open.remove(&id)),
            }
        }
        while let Some(transmit) = self.machine.poll_transmit() {
            (self.sent).push(wire::decode(self.protocol, &transmit.bytes).unwrap());
        }
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut input = Unstructured::new(bytes);
    let mut owner = Owner::new(*input.choose(&[Protocol::Mcm, Protocol::Ucm]).unwrap());
    while !input.is_empty() && owner.step(&mut input).is_ok() {
        owner.settle();
    }

    // Whatever the peer said, every connection can be ended and every timer runs out.
    for id in owner.known.clone() {
        owner.machine.disconnect(owner.now, id);
    }
    while owner.wait() {}
    owner.settle();
    assert!(owner.open.is_empty());
});
