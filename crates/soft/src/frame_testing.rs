//! A port that is handed frames as if a link had brought them.

use std::net::{Ipv4Addr, SocketAddrV4};

use fabric::{Access, Key, Memory, RegisteredBuffer, Segment};
use zerocopy::{IntoBytes, TryFromBytes};

use crate::local::delivery::{Caller, Payload, Violation};
use crate::local::key_cipher::KeyCipher;
use crate::local::queues::Source;
use crate::ofi::connection::{Connection, Connections, Fetch};
use crate::ofi::frame::{Header, Kind, State};
use crate::ofi::greeting::Greeting;
use crate::ofi::inbound::{Body, Inbound};
use crate::ofi::peer::Peer;
use crate::testing::End;

pub const LINK: u32 = 1;
pub const REMOTE: u32 = 77;

pub struct Target {
    pub end: End,
    pub peer: Peer,
    pub cipher: KeyCipher,
    pub caller: Caller,
    connections: Connections,
}

impl Target {
    /// Its queue pair is connected to the queue pair [`REMOTE`] of the peer.
    pub fn new() -> Self {
        let (end, mut connections) = (End::new(), Connections::default());
        let number = end.queue_pair.number();
        let source = Source {
            port: LINK,
            link: u32::MAX,
            queue_pair: REMOTE,
        };
        (end.device.shared.lock().local.connect(number, source)).unwrap();
        let mut connection = Connection::default();
        (connection.number, connection.link, connection.remote) = (number, LINK, REMOTE);
        connections.insert(number, connection);
        let mut peer = Peer::new(LINK, SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, 2), 5000));
        peer.is_accepted = true;
        Self {
            end,
            peer,
            cipher: KeyCipher::new(0x0123_4567_89ab_cdef),
            caller: Caller::Consumer,
            connections,
        }
    }

    pub fn connection(&mut self) -> &mut Connection {
        self.connections
            .get_mut(self.end.queue_pair.number())
            .unwrap()
    }

    /// Posts a receive, and gives the peer credit for it.
    pub fn post_receive(&mut self, id: u64, into: Segment) {
        self.end.queue_pair.post_receive(id, &[into]).unwrap();
        let connection = self
            .connections
            .get_mut(self.end.queue_pair.number())
            .unwrap();
        connection.renew_credit(&mut self.end.device.shared.lock().local);
    }

    /// As if it had sent a read.
    pub fn fetch(&mut self, into: Segment) {
        let initiator = &mut self.connection().initiator;
        initiator.fetch = Some(Fetch {
            length: into.length as usize,
            filled: 0,
            outcome: None,
        });
        initiator.fetch_segments = vec![into];
    }

    /// A frame of its connection that is aimed at `at`.
    pub fn header(&self, kind: Kind, at: Segment) -> Header {
        Header {
            kind,
            to: self.end.queue_pair.number().into(),
            from: REMOTE.into(),
            length: at.length.into(),
            key: self.cipher.encode(at.key).0.into(),
            address: at.address.into(),
            ..Header::default()
        }
    }

    /// Takes a frame, and a payload of ones if it says that one follows.
    pub fn take(&mut self, frame: &[u8]) -> Result<(), Violation> {
        let mut inbound = Inbound {
            peer: &mut self.peer,
            connections: &mut self.connections,
            runnable: &mut Vec::new(),
            local: &mut self.end.device.shared.lock().local,
            cipher: &self.cipher,
            caller: self.caller,
        };
        let (header, payload) = Header::parse(frame)?;
        let Some((header, place)) = inbound.begin(header, payload)? else {
            return Ok(());
        };
        let length = header.following.get() as usize;
        if let Some(place) = place {
            // SAFETY: that this is so is what the callers check.
            unsafe { (place.address as *mut u8).write_bytes(1, length) };
            return inbound.finish(&header, Body::Placed(length));
        }
        let ones = vec![1; length];
        // SAFETY: the bytes outlive the call.
        inbound.finish(
            &header,
            Body::Here(unsafe { Payload::new(ones.as_ptr(), length) }),
        )
    }
}

/// With `length` ones, in the frame or following it.
pub fn frame(mut header: Header, length: usize, follows: bool) -> Vec<u8> {
    let following = if follows { length } else { 0 };
    header.following = (following as u32).into();
    [header.as_bytes(), &vec![1; length - following]].concat()
}

/// Lets a peer send the frames that `bytes` describe, and checks that they touch only the memory that it
/// was given, and that each receive completes once.
pub fn fuzz_frames(bytes: &[u8]) {
    const SPAN: usize = 256;
    let _ = Greeting::parse(bytes);
    if let Ok((header, payload)) = Header::parse(bytes) {
        assert_eq!([header.as_bytes(), payload].concat(), bytes);
    }

    // Spans 1, 3 and 5 are given to the peer: for its writes, for its sends and for our read.
    let mut target = Target::new();
    let memory = RegisteredBuffer::new(&*target.end.domain, 7 * SPAN, Access::LOCAL_WRITE).unwrap();
    let span = |nth: usize| memory.segment(nth * SPAN, SPAN as u32);
    // SAFETY: a buffer lends no references.
    let open = unsafe { Memory::lend(span(1).address, SPAN as u64) };
    let open = target.end.domain.register(open, Access::all()).unwrap();
    (0..4).for_each(|id| target.post_receive(id, span(3)));
    target.fetch(span(5));

    // A sound frame of some kind, of which one byte may then be changed.
    for &[kind, flags, length, part, offset, at, value] in bytes.as_chunks().0 {
        let kind = Kind::try_read_from_bytes(&[kind % 12]).unwrap();
        let aim = Segment {
            address: span(1).address + u64::from(offset) - 8 * u64::from(flags & 1),
            length: length.into(),
            key: [
                open.local_key(),
                span(0).key,
                Key(value.into()),
                open.local_key(),
            ][usize::from(flags >> 1 & 3)],
        };
        let mut header = target.header(kind, aim);
        if flags & 8 != 0 {
            (header.note.state, header.note.to, header.note.from) =
                (State::Open, header.to, header.from);
        }
        let mut frame = match kind {
            Kind::FetchAndAdd | Kind::CompareAndSwap => frame(header, 16, false),
            Kind::Datagram => frame(header, part.into(), false),
            Kind::Send | Kind::More | Kind::Write | Kind::Response => frame(
                header,
                (if flags & 16 == 0 { length } else { part }).into(),
                flags & 32 != 0,
            ),
            _ => frame(header, 0, false),
        };
        if flags & 64 != 0 {
            frame[usize::from(at) % size_of::<Header>()] = value;
        }
        target.caller = if flags & 128 == 0 {
            Caller::Consumer
        } else {
            Caller::Library
        };
        if target.take(&frame).is_err() {
            break;
        }
    }

    target.end.queue_pair.flush();
    let ids = std::iter::from_fn(|| target.end.receives.poll()).map(|done| done.id);
    assert_eq!(ids.collect::<Vec<_>>(), [0, 1, 2, 3]);
    let mut contents = [0; 7 * SPAN];
    memory.read(0, &mut contents);
    assert!(
        contents
            .chunks(SPAN)
            .step_by(2)
            .flatten()
            .all(|&byte| byte == 0)
    );
}
