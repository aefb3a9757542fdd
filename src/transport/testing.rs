//! What the tests of both transports are written with.

use std::sync::Arc;
use std::sync::mpsc::{Receiver, channel};

use super::seam::*;
use cm::Address;
use devices::testing::{PATIENCE, eventually};
use fabric::{
    Access, Completion, CompletionQueue, Gid, Operation, ProtectionDomain, RegisteredBuffer,
    Request, Segment, SendFlags, Token,
};
use sys::error::Result;

pub const PORT: u16 = 4000;
pub const INTERNAL_ID: u64 = u64::MAX;
pub const QUEUE: Token = Token(5);

/// An open transport with the objects that an endpoint needs.
pub struct Host {
    pub domain: Arc<dyn ProtectionDomain>,
    pub queue: Arc<dyn CompletionQueue>,
    pub transport: Arc<dyn Transport>,
    pub events: Receiver<Event>,
}

impl Host {
    pub fn opened(open: impl FnOnce(Observer) -> Result<Arc<dyn Transport>>) -> Result<Self> {
        let (sender, events) = channel();
        let observer = Box::new(move |event| match event {
            Event::Several(events) => events.into_iter().for_each(|it| drop(sender.send(it))),
            event => drop(sender.send(event)),
        });
        let transport = open(observer)?;
        Ok(Self {
            domain: transport.create_domain()?,
            queue: transport.create_completion_queue(4096, QUEUE)?,
            transport,
            events,
        })
    }

    pub fn try_endpoint(&self, token: u64, datagram: bool) -> Result<Arc<dyn Endpoint>> {
        self.transport.create_endpoint(&EndpointConfig {
            token: Token(token),
            datagram,
            domain: self.domain.clone(),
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

    pub fn endpoint(&self, token: u64) -> Arc<dyn Endpoint> {
        self.try_endpoint(token, false).unwrap()
    }

    pub fn buffer(&self, length: usize) -> RegisteredBuffer {
        RegisteredBuffer::new(&*self.domain, length, Access::LOCAL_WRITE).unwrap()
    }

    pub fn listen(&self) -> Listener {
        self.transport.listen(PORT, Token(9)).unwrap()
    }

    pub fn address(&self) -> Address {
        Address::from_bytes(&self.transport.description().address)
    }

    pub fn destination(&self) -> Destination {
        destination(self.address())
    }

    pub fn event(&self) -> Event {
        self.events.recv_timeout(PATIENCE).unwrap()
    }

    #[track_caller]
    pub fn request(&self) -> RequestId {
        match self.event() {
            Event::Request(_, request) => request.id,
            _ => panic!("not a request"),
        }
    }

    /// The endpoint's token, and the private data.
    #[track_caller]
    pub fn established(&self) -> (u64, Vec<u8>) {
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
    pub fn closed(&self) -> CloseReason {
        match self.event() {
            Event::Closed { reason, .. } => reason,
            // An earlier event may have brought this one's completions already.
            Event::Completed { completions, .. } => {
                assert_eq!(completions.count(), 0);
                self.closed()
            }
            _ => panic!("not closed"),
        }
    }

    pub fn completion(&self) -> Completion {
        eventually(|| self.queue.poll())
    }
}

/// As consumers pass it on: with no GID.
pub fn destination(address: Address) -> Destination {
    Destination::Port {
        lid: address.lid,
        queue_pair: address.queue_pair,
        gid: Gid::default(),
    }
}

pub fn request<'a>(id: u64, operation: Operation<'a>, segments: &'a [Segment]) -> Request<'a> {
    Request {
        id,
        operation,
        segments,
        length: Segment::total(segments) as u32,
        flags: SendFlags::SIGNALLED,
    }
}

pub fn join(client: &Host, server: &Host) -> [Arc<dyn Endpoint>; 2] {
    let _listener = server.listen();
    let (active, passive) = (client.endpoint(1), server.endpoint(2));
    (active.connect(server.destination(), PORT, b"ask", None)).unwrap();
    passive.accept(server.request(), b"answer").unwrap();
    assert_eq!(client.established(), (1, b"answer".to_vec()));
    assert_eq!(server.established(), (2, Vec::new()));
    [active, passive]
}
