//! A host sends to a small proxy-in that the test steps by hand. It has no mark, like the original.

use super::failures::faulty_host;
use super::*;
use cm::mailbox::{Mail, Mailbox};
use cm::{Machine, Offer, ProxyRings, Side};
use devices::testing::with_each_call_failing;
use fabric::settings::Role;
use fabric::{Key, Path, PostError, QueuePair, QueuePairConfig, RemoteAddress, Service};
use proxy::{Descriptor, Flags, Immediate, Kind, RingKind, RingMemory, Rings};
use sys::error::{Error, ErrorKind};

const SEGMENT_BITS: u8 = 12;
const SEGMENT: u32 = 1 << SEGMENT_BITS;
const MARK: std::ops::Range<usize> = 28..31;
const LONGEST: usize = 1 << 20;
const TARGET: RemoteAddress = RemoteAddress {
    address: 0x10000,
    key: Key(7),
};

struct ProxyIn {
    receive: Arc<dyn QueuePair>,
    _send: Arc<dyn QueuePair>,
    queue: Arc<dyn CompletionQueue>,
    reads: Arc<dyn CompletionQueue>,
    receiver: proxy::Receiver<()>,
    memory: RingMemory,
    pool: RegisteredBuffer,
    machine: Machine,
    mailbox: Mailbox,
    offer: Offer,
    device: Arc<dyn Device>,
}

impl ProxyIn {
    fn new(slots: u32) -> Self {
        let settings = Settings::default();
        let options = Options {
            protocol: Protocol::Mcm,
            advertises_read: false,
            settings: &settings,
        };
        let device = shm::open(&settings).unwrap();
        let mailbox = Mailbox::open(&*device, &options.mailbox()).unwrap();
        let mut config = options.machine(device.info(), mailbox.number());
        config.address.role = Some(Role::Mfo);
        let domain = device.create_domain().unwrap();
        let [queue, reads] =
            [1, 2].map(|n| device.create_completion_queue(2048, Token(n)).unwrap());
        let [receive, send] = [(); 2].map(|()| {
            let made = domain.create_queue_pair(&QueuePairConfig {
                service: Service::Reliable,
                token: Token(3),
                send_queue: reads.clone(),
                receive_queue: queue.clone(),
                shared_queue: None,
                send_depth: 512,
                receive_depth: slots,
                send_segments: 1,
                receive_segments: 1,
            });
            made.unwrap()
        });
        (0..slots).for_each(|_| receive.post_receive(0, &[]).unwrap());
        let memory = RingMemory::of_receiver(&*domain, slots).unwrap();
        let rings = Rings {
            descriptors: memory.ring(),
            ..Rings::default()
        };
        let named =
            |it: &dyn QueuePair| (config.address).of_queue_pair(it.number(), Address::RELIABLE);
        Self {
            offer: Offer {
                side: Side {
                    receive: named(&*receive),
                    send: named(&*send),
                },
                reads_in: 4,
                mtu: device.info().mtu,
                segment_bits: SEGMENT_BITS,
                rings: ProxyRings(rings.encode()),
                reads: cm::Reads::Advertised,
            },
            receiver: proxy::Receiver::new(memory.ring()),
            memory,
            pool: RegisteredBuffer::new(&*domain, LONGEST, Access::LOCAL_WRITE).unwrap(),
            machine: Machine::new(config).unwrap(),
            receive,
            _send: send,
            queue,
            reads,
            mailbox,
            device,
        }
    }

    fn try_event(&mut self) -> Option<cm::Event> {
        self.device.service(&mut Vec::new());
        while let Some(Mail::Datagram(bytes, _)) = self.mailbox.poll() {
            self.machine.handle_datagram(Instant::now(), bytes);
        }
        while let Some(transmit) = self.machine.poll_transmit() {
            let mut bytes = transmit.bytes.to_vec();
            bytes[MARK].fill(0);
            self.mailbox.send(transmit.to, &bytes);
        }
        self.machine.poll_event()
    }

    fn event(&mut self) -> cm::Event {
        eventually(|| self.try_event())
    }

    fn join(&self, theirs: &cm::Message) {
        let path = Path {
            route: theirs.source_route(),
            queue_pair: theirs.source.send.queue_pair,
            mtu: self.offer.mtu,
            reads_in: 4,
            reads_out: 4,
        };
        self.receive.connect(&path).unwrap();
    }

    fn answer_into(&mut self, theirs: &cm::Message) {
        let entries = Rings::decode(theirs.rings.0).entries;
        self.receiver.answer_into(entries).unwrap();
    }

    /// The host is passive, and describes its ring in the REP.
    fn connect_to(&mut self, host: &Host) -> Result<Arc<dyn Endpoint>> {
        let (_listener, endpoint) = (host.listen(), host.try_endpoint(1, false)?);
        let address = host.address();
        let route = address.route(address.queue_pair);
        let now = Instant::now();
        let id = self.machine.connect(now, PORT, &self.offer, &[], None)?;
        self.machine.resolved(now, id, route, address)?;
        let asked = eventually(|| {
            self.try_event();
            host.events.try_recv().ok()
        });
        let Event::Request(_, request) = asked else {
            panic!("not a request");
        };
        endpoint.accept(request.id, &[])?;
        loop {
            if let Some(cm::Event::Replied { id, reply }) = self.try_event() {
                self.join(&reply);
                self.answer_into(&reply);
                self.machine.confirm(id, &self.offer);
            }
            match host.events.recv_timeout(Duration::from_micros(100)) {
                Ok(Event::Established { .. }) => return Ok(endpoint),
                Ok(_) => return Err(Error::new(ErrorKind::Failed, "closed")),
                Err(_) => {}
            }
        }
    }

    /// The host is active, and describes its ring in the RTU.
    fn accept_from(&mut self, host: &Host) -> Arc<dyn Endpoint> {
        self.machine.listen(PORT, Token(0)).unwrap();
        let to = destination(Address {
            queue_pair: self.mailbox.number(),
            ..self.offer.side.send
        });
        let endpoint = host.endpoint(1);
        endpoint.connect(to, PORT, &[], None).unwrap();
        let cm::Event::Request { id, .. } = self.event() else {
            panic!("not a request");
        };
        self.join(self.machine.request(id).unwrap());
        (self.machine.accept(Instant::now(), id, &self.offer, &[])).unwrap();
        let cm::Event::Established { rtu, .. } = self.event() else {
            panic!("not established");
        };
        self.answer_into(&rtu);
        host.established();
        endpoint
    }

    /// Takes the next descriptor and reads its source, inline or not, as the original before 2.1.7 does.
    fn fetch(&mut self) -> (Descriptor, Vec<u8>) {
        let arrival = eventually(|| self.queue.poll());
        self.receive.post_receive(0, &[]).unwrap();
        let slot = Immediate::decode(arrival.immediate).unwrap().slot;
        let descriptor = Descriptor::decode(self.memory.read(slot)).unwrap();
        self.receiver.accept(slot, self.memory.read(slot)).unwrap();
        let mut bytes = vec![0; descriptor.length() as usize];
        if !bytes.is_empty() {
            let (read, into) = (Operation::Read(descriptor.sources[0].start), 0);
            let into = [self.pool.segment(into, descriptor.length())];
            self.receive.post_send(&request(1, read, &into)).unwrap();
            let done = eventually(|| self.reads.poll().filter(|done| done.id == 1));
            assert_eq!(done.status, Status::Success);
            self.pool.read(0, &mut bytes);
        }
        let inline = (bytes.len() < proxy::INLINE_LIMIT).then_some(&*bytes);
        assert_eq!(descriptor.inline_payload(), inline);
        (descriptor, bytes)
    }

    fn answer(&mut self, status: Status) {
        self.receiver.settle(status);
        let answered = (self.receiver).answer(|post| self.memory.post(&*self.receive, 2, post));
        answered.unwrap();
    }

    /// Delivers one whole request, and gives the kinds of its segments and its bytes.
    fn deliver(&mut self) -> (Vec<Kind>, Vec<u8>) {
        let (mut kinds, mut all) = (Vec::new(), Vec::new());
        loop {
            let (descriptor, bytes) = self.fetch();
            self.answer(Status::Success);
            if let Kind::Write(at) | Kind::WriteWithImmediate(at, _) = descriptor.kind {
                assert_eq!(at.address, TARGET.address + all.len() as u64);
                assert!(descriptor.length() <= SEGMENT);
            }
            kinds.push(descriptor.kind);
            all.extend(bytes);
            if descriptor.flags.contains(Flags::LAST) {
                return (kinds, all);
            }
        }
    }
}

/// The ids and statuses of the next `count` completions, taken as the DAT layer takes them.
fn completions(host: &Host, count: usize) -> Vec<(u64, Status)> {
    let mut all = Vec::new();
    while all.len() < count {
        let Event::Completed { queue, completions } = host.event() else {
            panic!("not completions");
        };
        assert_eq!(queue, QUEUE);
        while let Some(own) = host.queue.poll() {
            assert_eq!(own.id, INTERNAL_ID);
        }
        all.extend(completions.map(|it| (it.id, it.status)));
    }
    all
}

fn patterned(host: &Host) -> (RegisteredBuffer, Vec<u8>) {
    let bytes: Vec<_> = (0..LONGEST).map(|at| (at % 251) as u8).collect();
    let buffer = host.buffer(LONGEST);
    buffer.write(0, &bytes);
    (buffer, bytes)
}

#[test]
fn every_shape_of_request_arrives_whole_and_completes_once() {
    let shapes: [&[u32]; 11] = [
        &[],
        &[0, 0],
        &[1],
        &[95],
        &[96],
        &[40, 0, 55, 0],
        &[50, 50],
        &[SEGMENT - 1],
        &[SEGMENT + 1],
        &[3, SEGMENT, 70_000],
        &[300_000, 1],
    ];
    for (slots, host_is_active) in [(512, true), (4, false)] {
        let (host, mut peer) = (Host::new(Protocol::Mcm), ProxyIn::new(slots));
        let endpoint = match host_is_active {
            true => peer.accept_from(&host),
            false => peer.connect_to(&host).unwrap(),
        };
        let (buffer, pattern) = patterned(&host);
        let write = Operation::WriteWithImmediate(TARGET, 77);
        for (shape, operation) in shapes
            .iter()
            .flat_map(|it| [(it, Operation::Send), (it, write)])
        {
            let places = || (1..).step_by(1001).zip(shape.iter().copied());
            let segments: Vec<_> = places().map(|(at, n)| buffer.segment(at, n)).collect();
            let expected = places().flat_map(|(at, n)| &pattern[at..at + n as usize]);
            endpoint
                .post_send(&request(8, operation, &segments))
                .unwrap();
            // The send queue empties only as the observer polls.
            let (kinds, bytes) = std::thread::scope(|scope| {
                let delivery = scope.spawn(|| peer.deliver());
                assert_eq!(completions(&host, 1), [(8, Status::Success)]);
                delivery.join().unwrap()
            });
            assert!(bytes.iter().eq(expected), "{shape:?}");
            let consuming = kinds.iter().position(|kind| kind.consumes_receive());
            assert_eq!(consuming, Some(kinds.len() - 1));
        }
    }
}

#[test]
fn requests_wait_for_room_in_order_and_only_signalled_ones_complete() {
    let (host, mut peer) = (Host::new(Protocol::Mcm), ProxyIn::new(8));
    let endpoint = peer.accept_from(&host);
    let (buffer, pattern) = patterned(&host);
    let length = |id: usize| if id.is_multiple_of(3) { 100_000 } else { 20 };
    for id in 0..200 {
        let halves = [0, length(id)].map(|at| buffer.segment(id + at, length(id) as u32));
        let mut request = request(id as u64, Operation::Send, &halves);
        request.flags.set(SendFlags::SIGNALLED, id % 50 == 49);
        endpoint.post_send(&request).unwrap();
    }
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..200).for_each(|id| assert!(peer.deliver().1 == pattern[id..id + 2 * length(id)]));
        });
        let expected = [49, 99, 149, 199].map(|id| (id, Status::Success));
        assert_eq!(completions(&host, 4), expected);
    });
}

#[test]
fn only_a_send_above_8_mib_is_refused() {
    let (host, mut peer) = (Host::new(Protocol::Mcm), ProxyIn::new(8));
    let (endpoint, buffer) = (peer.accept_from(&host), host.buffer(9 << 20));
    let post = |operation, length| {
        endpoint.post_send(&request(1, operation, &[buffer.segment(0, length)]))
    };
    assert_eq!(
        post(Operation::Send, (8 << 20) + 1),
        Err(PostError::TooLong)
    );
    assert_eq!(post(Operation::Send, 8 << 20), Ok(()));
    assert_eq!(post(Operation::Write(TARGET), 9 << 20), Ok(()));
}

#[test]
fn the_consumers_own_key_gains_no_right_to_read() {
    let (host, mut peer) = (Host::new(Protocol::Mcm), ProxyIn::new(8));
    let endpoint = peer.accept_from(&host);
    let buffer = host.buffer(4096);
    let whole = [buffer.segment(0, 4096)];
    let refused = endpoint.post_send(&request(1, Operation::Read(TARGET), &whole));
    assert_eq!(refused, Err(PostError::Unsupported));
    (endpoint.post_send(&request(1, Operation::Send, &whole))).unwrap();
    let source = peer.fetch().0.sources[0].start;
    assert_eq!(source.address, buffer.address());
    assert_ne!(source.key, buffer.remote(0).key);

    drop(buffer);
    let into = [peer.pool.segment(0, 8)];
    (peer
        .receive
        .post_send(&request(1, Operation::Read(source), &into)))
    .unwrap();
    assert_eq!(
        eventually(|| peer.reads.poll()).status,
        Status::RemoteAccess
    );
}

#[test]
fn a_failed_request_is_blamed_once_and_the_rest_are_flushed() {
    for blame in [Status::RemoteAccess, Status::LocalProtection] {
        let (host, mut peer) = (Host::new(Protocol::Mcm), ProxyIn::new(8));
        let endpoint = peer.accept_from(&host);
        let buffer = host.buffer(LONGEST);
        let (good, mut bad) = (buffer.segment(0, 8), buffer.segment(0, 20 * SEGMENT));
        if blame == Status::LocalProtection {
            bad.address -= 1;
        }
        for (id, segment) in [(1, good), (2, bad), (3, good)] {
            (endpoint.post_send(&request(id, Operation::Write(TARGET), &[segment]))).unwrap();
        }
        peer.deliver();
        if blame == Status::RemoteAccess {
            peer.fetch();
            peer.answer(blame);
        }
        let expected = [(1, Status::Success), (2, blame), (3, Status::Flushed)];
        assert_eq!(completions(&host, 3), expected);
        assert_eq!(host.closed(), CloseReason::Broken);
        (endpoint.post_send(&request(4, Operation::Send, &[good]))).unwrap();
        assert_eq!(completions(&host, 1), [(4, Status::Flushed)]);
    }
}

#[test]
fn a_disconnect_completes_what_was_answered_and_flushes_the_rest() {
    let (host, mut peer) = (Host::new(Protocol::Mcm), ProxyIn::new(4));
    let endpoint = peer.accept_from(&host);
    for id in 0..6 {
        (endpoint.post_send(&request(id, Operation::Send, &[]))).unwrap();
    }
    peer.deliver();
    endpoint.disconnect();
    let status = |id| [Status::Flushed, Status::Success][usize::from(id == 0)];
    let expected: Vec<_> = (0..6).map(|id| (id, status(id))).collect();
    assert_eq!(completions(&host, 6), expected);
}

#[test]
fn a_peer_that_breaks_the_rules_loses_only_its_connection() {
    let host = Host::new(Protocol::Mcm);
    let spoilers: [fn(&mut Offer); 2] = [
        |offer| offer.segment_bits = 40,
        |offer| offer.rings = ProxyRings::default(),
    ];
    for spoil in spoilers {
        let mut peer = ProxyIn::new(8);
        spoil(&mut peer.offer);
        assert!(peer.connect_to(&host).is_err());
    }
    let mut peer = ProxyIn::new(8);
    let _endpoint = peer.accept_from(&host);
    let out_of_turn = Immediate {
        kind: RingKind::Entries,
        slot: 5,
    };
    let write = Operation::WriteWithImmediate(TARGET, out_of_turn.encode());
    peer.receive.post_send(&request(2, write, &[])).unwrap();
    assert_eq!(host.closed(), CloseReason::Broken);
}

#[test]
fn a_failed_call_on_the_way_to_a_proxy_in_is_clean() {
    let calls = with_each_call_failing(|plan| {
        let (host, mut peer) = (faulty_host(Protocol::Mcm, plan)?, ProxyIn::new(8));
        let buffer = RegisteredBuffer::new(&*host.domain, 4096, Access::empty())?;
        let endpoint = peer.connect_to(&host)?;
        let part = buffer.segment(0, 200);
        for (id, segments) in [(1, &[part][..]), (2, &[part, part])] {
            (endpoint.post_send(&request(id, Operation::Send, segments))).unwrap();
        }
        endpoint.disconnect();
        // A failed first request may close the connection before the second is posted.
        let mut ids = Vec::new();
        while ids.len() < 2 {
            if let Event::Completed { completions, .. } = host.event() {
                ids.extend(completions.map(|it| it.id));
            }
        }
        assert_eq!(ids, [1, 2]);
        Ok(())
    });
    assert!(calls.contains(&"resize"));
}
