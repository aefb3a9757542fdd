//! Two ports in one process, whose threads' work is done by hand.

use std::ptr::from_ref;
use std::sync::Arc;

use fabric::settings::Settings;
use fabric::{
    Access, CompletionQueue, Device as _, Event, Mtu, Operation, Path, ProtectionDomain, QueuePair,
    QueuePairConfig, RegisteredBuffer, Request, Route, Segment, SendFlags, Service, Token,
};

use crate::local::published::QueueRecord;
use crate::objects::device::Device;

pub const BUFFER_BYTES: usize = 10 << 20;

pub struct End {
    pub device: Device,
    pub domain: Arc<dyn ProtectionDomain>,
    pub sends: Arc<dyn CompletionQueue>,
    pub receives: Arc<dyn CompletionQueue>,
    pub buffer: RegisteredBuffer,
    pub queue_pair: Arc<dyn QueuePair>,
}

fn config(
    sends: &Arc<dyn CompletionQueue>,
    receives: &Arc<dyn CompletionQueue>,
) -> QueuePairConfig {
    QueuePairConfig {
        service: Service::Reliable,
        token: Token(3),
        send_queue: sends.clone(),
        receive_queue: receives.clone(),
        shared_queue: None,
        send_depth: 1024,
        receive_depth: 1024,
        send_segments: 4,
        receive_segments: 4,
    }
}

impl End {
    pub fn new() -> Self {
        let device = Device::open(None, &Settings::default()).unwrap();
        let domain = device.create_domain().unwrap();
        let [sends, receives] =
            [1, 2].map(|token| device.create_completion_queue(64, Token(token)).unwrap());
        let queue_pair = domain
            .create_queue_pair(&config(&sends, &receives))
            .unwrap();
        let buffer = RegisteredBuffer::new(&*domain, BUFFER_BYTES, Access::all()).unwrap();
        Self {
            device,
            domain,
            sends,
            receives,
            buffer,
            queue_pair,
        }
    }

    #[cfg(test)]
    pub fn config(&self) -> QueuePairConfig {
        config(&self.sends, &self.receives)
    }

    pub fn route(&self) -> Route {
        self.device.shared.port.identity.route
    }

    pub fn connect(&self, to: &Self) {
        let path = Path {
            route: to.route(),
            queue_pair: to.queue_pair.number(),
            mtu: Mtu::Bytes4096,
            reads_in: 1,
            reads_out: 1,
        };
        self.queue_pair.connect(&path).unwrap();
    }

    /// What it publishes of its queue pair.
    pub fn record(&self) -> &QueueRecord {
        let record = std::ptr::from_ref(
            self.device
                .shared
                .lock()
                .local
                .tables
                .queue(self.queue_pair.number()),
        );
        // SAFETY: a port's own tables stay where they are.
        unsafe { &*record }
    }

    pub fn service(&self) -> Vec<Event> {
        let mut events = Vec::new();
        self.device.service(&mut events);
        events
    }

    pub fn post(&self, id: u64, operation: Operation<'_>, offset: usize, length: u32) {
        self.post_from(id, operation, self.buffer.segment(offset, length));
    }

    pub fn post_from(&self, id: u64, operation: Operation<'_>, segment: Segment) {
        let (segments, length) = (&[segment], segment.length);
        let request = Request {
            id,
            operation,
            segments,
            length,
            flags: SendFlags::SIGNALLED,
        };
        self.queue_pair.post_send(&request).unwrap();
    }

    pub fn post_receive(&self, id: u64, offset: usize, length: u32) {
        self.queue_pair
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
    let region = RegisteredBuffer::new(&*victim.domain, SPAN, Access::LOCAL_WRITE).unwrap();
    let deliver = |id, length| {
        (victim
            .queue_pair
            .post_receive(id, &[region.segment(64, 1024)]))
        .unwrap();
        peer.post(id, Operation::Send, 0, length);
    };
    // The first message makes the ring active.
    deliver(0, 8);
    assert!(victim.receives.poll().is_some());
    let lengths = [8, 100, 200, 0];
    for id in 0..4 {
        peer.post_receive(id, 0, 1 << 17);
        deliver(id, lengths[id as usize]);
    }

    // Each four bytes are a place, an offset in it, and a value for the byte there.
    let segments = ends.each_ref().map(|end| &end.device.shared.port.segment);
    let places: [(*const u8, usize); 5] = [
        (from_ref(segments[0].ring(0)).cast(), 2048),
        (from_ref(segments[1].ring(0)).cast(), 2048),
        (from_ref(segments[0].header()).cast(), 640),
        (from_ref(peer.record()).cast(), 256),
        (from_ref(victim.record()).cast(), 256),
    ];
    for scribble in bytes.chunks_exact(4) {
        let (start, length) = places[usize::from(scribble[0]) % places.len()];
        let offset = usize::from(u16::from_le_bytes([scribble[1], scribble[2]])) % length;
        // SAFETY: the offset lies in shared memory, for which any bits are valid.
        unsafe { start.add(offset).cast_mut().write_volatile(scribble[3]) };
    }
    // A peer that claims to be copying holds up a close by right, until it hangs up.
    for segment in segments {
        segment.ring(0).hazard.around(Default::default(), 0, || ());
    }

    let first_received = victim.receives.poll().map(|done| done.id);
    for id in 0..4 {
        victim.post(id, Operation::Send, 0, 8 << (4 * id));
    }
    let first = victim.sends.poll().map(|done| done.id);
    victim.service();
    victim.queue_pair.flush();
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
