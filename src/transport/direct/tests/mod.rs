//! Direct transports of one process, joined by the `shm` fabric.

mod connections;
mod failures;
mod proxy_in;

use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use super::*;
use crate::cm::Address;
use crate::fabric::faulty::{PATIENCE, eventually};
use crate::fabric::{
    Access, Completion, Gid, Operation, RegisteredBuffer, Request, Segment, SendFlags, Status, shm,
};
use crate::settings::Settings;
use crate::transport::{CloseReason, Destination, Event};

const PORT: u16 = 4000;
const PROTOCOLS: [Protocol; 2] = [Protocol::Mcm, Protocol::Ucm];
const INTERNAL_ID: u64 = u64::MAX;
const QUEUE: Token = Token(5);

/// An open transport with the objects that an endpoint needs.
struct Host {
    zone: Arc<dyn Zone>,
    queue: Arc<dyn CompletionQueue>,
    transport: Arc<dyn Transport>,
    events: Receiver<Event>,
}

impl Host {
    fn new(protocol: Protocol) -> Self {
        Self::with(protocol, &Settings::default())
    }

    fn with(protocol: Protocol, settings: &Settings) -> Self {
        Self::on(shm::open(settings).unwrap(), protocol, settings).unwrap()
    }

    fn on(device: Arc<dyn Device>, protocol: Protocol, settings: &Settings) -> Result<Self> {
        let (sender, events) = channel();
        let options = Options {
            protocol,
            advertises_read: true,
            settings,
        };
        let observer = Box::new(move |event| drop(sender.send(event)));
        let transport = open(device, &options, observer)?;
        Ok(Self {
            zone: transport.create_zone()?,
            queue: transport.create_completion_queue(4096, QUEUE)?,
            transport,
            events,
        })
    }

    fn try_endpoint(&self, token: u64, datagram: bool) -> Result<Box<dyn Endpoint>> {
        self.transport.create_endpoint(&EndpointConfig {
            token: Token(token),
            datagram,
            zone: self.zone.clone(),
            request_queue: Some(self.queue.clone()),
            receive_queue: Some(self.queue.clone()),
            request_queue_token: QUEUE,
            shared_queue: None,
            request_depth: 256,
            receive_depth: 4,
            request_segments: 4,
            receive_segments: 4,
            reads_in: 4,
            reads_out: 4,
            internal_id: INTERNAL_ID,
        })
    }

    fn endpoint(&self, token: u64) -> Box<dyn Endpoint> {
        self.try_endpoint(token, false).unwrap()
    }

    fn buffer(&self, length: usize) -> RegisteredBuffer {
        RegisteredBuffer::new(&*self.zone, length, Access::LOCAL_WRITE).unwrap()
    }

    fn listen(&self) -> Listener {
        self.transport.listen(PORT, Token(9)).unwrap()
    }

    fn address(&self) -> Address {
        Address::from_bytes(&self.transport.description().address)
    }

    fn destination(&self) -> Destination {
        destination(self.address())
    }

    fn event(&self) -> Event {
        self.events.recv_timeout(PATIENCE).unwrap()
    }

    #[track_caller]
    fn request(&self) -> RequestId {
        match self.event() {
            Event::Request { request, .. } => request,
            _ => panic!("not a request"),
        }
    }

    /// The endpoint's token, and the private data.
    #[track_caller]
    fn established(&self) -> (u64, Vec<u8>) {
        match self.event() {
            Event::Established {
                endpoint,
                private_data,
                ..
            } => (endpoint.0, private_data),
            _ => panic!("not established"),
        }
    }

    #[track_caller]
    fn closed(&self) -> CloseReason {
        match self.event() {
            Event::Closed { reason, .. } => reason,
            _ => panic!("not closed"),
        }
    }

    fn completion(&self) -> Completion {
        eventually(|| self.queue.poll())
    }
}

/// As consumers pass it on: with no GID.
fn destination(address: Address) -> Destination {
    Destination::Port {
        lid: address.lid,
        queue_pair: address.queue_pair,
        gid: Gid::default(),
    }
}

fn request<'a>(id: u64, operation: Operation<'a>, segments: &'a [Segment]) -> Request<'a> {
    Request {
        id,
        operation,
        segments,
        length: Segment::total(segments) as u32,
        flags: SendFlags::SIGNALLED,
    }
}

fn join(client: &Host, server: &Host) -> [Box<dyn Endpoint>; 2] {
    let _listener = server.listen();
    let (active, passive) = (client.endpoint(1), server.endpoint(2));
    (active.connect(server.destination(), PORT, b"ask", None)).unwrap();
    passive.accept(server.request(), b"answer").unwrap();
    assert_eq!(client.established(), (1, b"answer".to_vec()));
    assert_eq!(server.established(), (2, Vec::new()));
    [active, passive]
}
