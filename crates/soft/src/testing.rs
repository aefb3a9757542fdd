//! Two ports in one process, whose threads' work is done by hand.

use std::sync::Arc;

use super::device::ShmDevice;
use super::queue::ShmQueue;
use fabric::express::{Polled, Poller};
use fabric::settings::Settings;
use fabric::{
    Access, Completion, CompletionQueue, Device, Event, Mtu, Operation, Path, QueuePair,
    QueuePairConfig, RegisteredBuffer, Request, Route, SendFlags, Service, Token, Zone, own,
};
use sys::biased;

pub const BUFFER_BYTES: usize = 10 << 20;

pub struct End {
    pub device: ShmDevice,
    pub zone: Arc<dyn Zone>,
    pub sends: Arc<dyn CompletionQueue>,
    pub receives: Arc<dyn CompletionQueue>,
    pub buffer: RegisteredBuffer,
    pub pair: Arc<dyn QueuePair>,
}

impl End {
    pub fn new() -> Self {
        let device = ShmDevice::open(&Settings::default()).unwrap();
        let zone = device.create_zone().unwrap();
        let [sends, receives] =
            [1, 2].map(|token| device.create_completion_queue(64, Token(token)).unwrap());
        let config = QueuePairConfig {
            service: Service::Reliable,
            token: Token(3),
            send_queue: sends.clone(),
            receive_queue: receives.clone(),
            shared_queue: None,
            send_depth: 1024,
            receive_depth: 1024,
            send_segments: 4,
            receive_segments: 4,
        };
        let pair = zone.create_queue_pair(&config).unwrap().into();
        let buffer = RegisteredBuffer::new(&*zone, BUFFER_BYTES, Access::all()).unwrap();
        Self {
            device,
            zone,
            sends,
            receives,
            buffer,
            pair,
        }
    }

    pub fn route(&self) -> Route {
        let info = self.device.info();
        Route {
            lid: info.lid,
            gid: info.gid,
            management_queue_pair: self.device.shared.port.identity.number,
        }
    }

    pub fn connect(&self, to: &Self) {
        let path = Path {
            route: to.route(),
            queue_pair: to.pair.number(),
            mtu: Mtu::Bytes4096,
            reads_in: 1,
            reads_out: 1,
        };
        self.pair.connect(&path).unwrap();
    }

    /// Makes this thread the favourite of the engine's lock.
    pub fn earn_favour(&self) {
        biased::enable();
        let shared = &self.device.shared;
        let is_earned = (0..1000).any(|_| (drop(shared.lock()), shared.enter()).1.is_some());
        assert!(is_earned, "membarrier is not allowed here");
    }

    /// Polls for a receive as a dequeue does.
    pub fn poll_express(&self) -> Option<Completion> {
        let queue: &ShmQueue = own(&*self.receives).unwrap();
        if queue.expects_write() && queue.take_write() && queue.is_quiet() {
            return None;
        }
        let polled = match queue.stashed() {
            Some(stashed) => stashed.poll_for(|_, _| false),
            None => queue.poll_for(|_, _| false),
        };
        match polled {
            Polled::Unclaimed(completion) => Some(completion),
            _ => None,
        }
    }

    pub fn service(&self) -> Vec<Event> {
        let mut events = Vec::new();
        self.device.service(&mut events);
        events
    }

    pub fn post(&self, id: u64, operation: Operation<'_>, offset: usize, length: u32) {
        let segments = &[self.buffer.segment(offset, length)];
        let request = Request {
            id,
            operation,
            segments,
            length,
            flags: SendFlags::SIGNALLED,
        };
        self.pair.post_send(&request).unwrap();
    }

    pub fn post_receive(&self, id: u64, offset: usize, length: u32) {
        self.pair
            .post_receive(id, &[self.buffer.segment(offset, length)])
            .unwrap();
    }
}

/// The first end has yet to read the second's greeting.
pub fn half_greeted() -> [End; 2] {
    let ends = [End::new(), End::new()];
    ends[0].connect(&ends[1]);
    for _ in 0..2 {
        ends[1].service();
    }
    ends[1].connect(&ends[0]);
    ends
}

pub fn connected() -> [End; 2] {
    let ends = half_greeted();
    ends[0].service();
    ends[1].service();
    ends
}

/// Lets a peer write `bytes` over what it shares with a port, and checks that the port only touches
/// the memory that it was given, and completes each of its requests once.
pub fn fuzz(bytes: &[u8]) {
    const SPAN: usize = 4096;
    let ends = connected();
    let [victim, peer] = &ends;
    let region = RegisteredBuffer::new(&*victim.zone, SPAN, Access::LOCAL_WRITE).unwrap();
    victim.earn_favour();
    let deliver = |id, length| {
        (victim.pair.post_receive(id, &[region.segment(64, 1024)])).unwrap();
        peer.post(id, Operation::Send, 0, length);
    };
    // The first message makes the ring hot, and the second leaves an intake.
    for id in 0..2 {
        deliver(id, 8);
        assert!(victim.poll_express().is_some());
    }
    let lengths = [8, 100, 200, 0];
    for id in 0..4 {
        peer.post_receive(id, 0, 1 << 17);
        deliver(id, lengths[id as usize]);
    }

    // Each four bytes are a place, an offset in it, and a value for the byte there.
    let (victim_home, peer_home) = (
        &victim.device.shared.port.home,
        &peer.device.shared.port.home,
    );
    let places: [(*const u8, usize); 5] = [
        (std::ptr::from_ref(victim_home.ring(0)).cast(), 2048),
        (std::ptr::from_ref(peer_home.ring(0)).cast(), 2048),
        (std::ptr::from_ref(victim_home.tables.header()).cast(), 640),
        (
            std::ptr::from_ref(peer_home.tables.queue(peer.pair.number())).cast(),
            256,
        ),
        (
            std::ptr::from_ref(victim_home.tables.queue(victim.pair.number())).cast(),
            256,
        ),
    ];
    for scribble in bytes.chunks_exact(4) {
        let (start, length) = places[usize::from(scribble[0]) % places.len()];
        let offset = usize::from(u16::from_le_bytes([scribble[1], scribble[2]])) % length;
        // SAFETY: the offset lies in shared memory, for which any bits are valid.
        unsafe { start.add(offset).cast_mut().write_volatile(scribble[3]) };
    }
    // A peer that claims to be copying holds up a close by right, until it hangs up.
    victim_home
        .ring(0)
        .hazard
        .around(Default::default(), 0, || ());
    peer_home
        .ring(0)
        .hazard
        .around(Default::default(), 0, || ());

    let first_received = victim.poll_express().map(|done| done.id);
    for id in 0..4 {
        victim.post(id, Operation::Send, 0, 8 << (4 * id));
    }
    let first = victim.sends.poll().map(|done| done.id);
    victim.service();
    victim.pair.flush();
    let ids = |queue: &dyn CompletionQueue| {
        std::iter::from_fn(|| queue.poll())
            .map(|done| done.id)
            .collect::<Vec<_>>()
    };
    assert_eq!(
        [Vec::from_iter(first_received), ids(&*victim.receives)].concat(),
        [0, 1, 2, 3]
    );
    assert_eq!(
        [Vec::from_iter(first), ids(&*victim.sends)].concat(),
        [0, 1, 2, 3]
    );
    let mut contents = [0; SPAN];
    region.read(0, &mut contents);
    assert!(
        contents[..64]
            .iter()
            .chain(&contents[64 + 1024..])
            .all(|&byte| byte == 0)
    );
}
