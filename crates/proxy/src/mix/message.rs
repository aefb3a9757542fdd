//! One whole message, and its framing in a stream.

use std::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes, TryFromBytes};

use super::connection::{Closed, Handshake, Listen};
use super::device::{DeviceAttributes, Open, PortAttributes, ProviderAttributes};
use super::header::{Direction, Flags, Header, Malformed, OLDEST_VERSION, Op, Status, VERSION};
use super::objects::{Domain, OldRegion, Queue, QueuePair, Region, Ring};
use super::work::{Completions, INLINE_BYTES, Post};

const OLD_HANDSHAKE_LEN: usize = 232;
const BODY_ROOM: usize = size_of::<Post>() + INLINE_BYTES;

impl Op {
    /// The length of the body, without inline data. `None` if the op does not go that way.
    fn body_length(self, direction: Direction, header: Header) -> Option<usize> {
        use Direction::{Event, Reply, Request};
        let is_old = header.version == OLDEST_VERSION;
        let sets = Flags::from_bits_retain(header.flags).contains(Flags::SET);
        Some(match (self, direction) {
            (Self::Connect, _)
            | (Self::Reply | Self::Reject | Self::Ready, Request | Event)
            | (Self::Accept | Self::Established | Self::Disconnect, Request)
            | (Self::RejectedByUser, Event) => match is_old {
                true => OLD_HANDSHAKE_LEN,
                false => size_of::<Handshake>(),
            },
            (Self::Closed, Event) => size_of::<Closed>(),
            (Self::Completions, Event) => size_of::<Completions>(),
            (_, Event) => return None,
            (Self::Open, _) => size_of::<Open>(),
            (Self::Listen, _) => size_of::<Listen>(),
            (Self::CreateRegion, _) | (Self::FreeRegion, Request) => match is_old {
                true => size_of::<OldRegion>(),
                false => size_of::<Region>(),
            },
            (Self::CreateQueuePair, _) => size_of::<QueuePair>(),
            (Self::CreateQueue, _) => size_of::<Queue>(),
            (Self::CreateDomain | Self::FreeDomain, _) => size_of::<Domain>(),
            (Self::MapRing | Self::UnmapRing, _) => size_of::<Ring>(),
            (Self::Send | Self::Receive, Request) => size_of::<Post>(),
            (Self::ProviderAttributes, Request) if sets => size_of::<ProviderAttributes>(),
            // Only the refusal of a SET has no body.
            (Self::ProviderAttributes, Reply) if header.status == Status::Success as u8 => {
                size_of::<ProviderAttributes>()
            }
            (Self::QueryDevice, Reply) => size_of::<DeviceAttributes>(),
            (Self::QueryPort, Reply) => size_of::<PortAttributes>(),
            (Self::FreeListener | Self::FreeRegion | Self::FreeQueuePair | Self::FreeQueue, _)
            | (Self::ProviderAttributes | Self::QueryDevice | Self::QueryPort | Self::Report, _)
            | (Self::CreateSharedQueue | Self::FreeSharedQueue, _)
            | (Self::ModifyQueuePair | Self::PollQueue, Request) => 0,
            _ => return None,
        })
    }
}

#[derive(Clone, Copy, IntoBytes, Immutable)]
#[repr(C, packed)]
struct Bytes {
    header: Header,
    body: [u8; BODY_ROOM],
}

#[derive(Clone)]
pub struct Message {
    bytes: Bytes,
    op: Op,
    direction: Direction,
}

impl Message {
    pub const HEADER_LEN: usize = size_of::<Header>();
    pub const MAX_LEN: usize = size_of::<Bytes>();

    /// `body` is `&()` for an op that has none.
    pub fn request(op: Op, body: &(impl IntoBytes + Immutable)) -> Self {
        Self::new(op, Direction::Request, body.as_bytes())
    }

    pub fn event(op: Op, body: &(impl IntoBytes + Immutable)) -> Self {
        Self::new(op, Direction::Event, body.as_bytes())
    }

    /// The successful reply to this request.
    pub fn reply(&self, body: &(impl IntoBytes + Immutable)) -> Self {
        let reply = Self::new(self.op, Direction::Reply, body.as_bytes());
        reply.in_version(self.version()).with_id(self.id())
    }

    /// The reply that carries only an outcome. Where it has a body, that is the request's.
    pub fn answer(&self, status: Status) -> Self {
        self.reply(&self.bytes.body).with_status(status)
    }

    /// The successful reply to [`Op::CreateRegion`], in either version.
    pub fn region_reply(&self, id: u32) -> Self {
        match self.version() {
            OLDEST_VERSION => self.reply(&OldRegion { id, ..self.body() }),
            _ => self.reply(&Region { id, ..self.body() }),
        }
    }

    /// A send that carries its data. `gather` fills in `post.length` bytes.
    pub fn inline_send(post: &Post, gather: impl FnOnce(&mut [u8])) -> Self {
        let mut message = Self::request(Op::Send, post).with_flags(Flags::INLINE);
        gather(&mut message.bytes.body[size_of::<Post>()..][..post.length as usize]);
        message
    }

    fn new(op: Op, direction: Direction, body: &[u8]) -> Self {
        let flags = match direction {
            Direction::Reply => Flags::REPLY,
            Direction::Request | Direction::Event => Flags::REQUEST,
        };
        let header = Header {
            version: VERSION,
            op: op as u8,
            flags: flags.bits(),
            ..Header::default()
        };
        Self::assemble(header, op, direction, body)
    }

    fn assemble(header: Header, op: Op, direction: Direction, given: &[u8]) -> Self {
        let mut body = [0; BODY_ROOM];
        body[..given.len()].copy_from_slice(given);
        Self {
            bytes: Bytes { header, body },
            op,
            direction,
        }
    }

    pub fn with_id(mut self, id: u32) -> Self {
        self.bytes.header.id = id;
        self
    }

    pub fn with_flags(mut self, flags: Flags) -> Self {
        self.bytes.header.flags |= flags.bits();
        self
    }

    pub fn in_domain(self, domain: u32) -> Self {
        self.with_flags(Flags::IN_DOMAIN).with_id(domain)
    }

    pub fn with_status(mut self, status: Status) -> Self {
        self.bytes.header.status = status as u8;
        self
    }

    /// The same message for a client of that version.
    pub fn in_version(mut self, version: u8) -> Self {
        self.bytes.header.version = version;
        self
    }

    /// How many bytes the message that starts `stream` is known to have. It is whole once `stream`
    /// has as many. This lets a reader take no more than one message.
    pub fn needed(direction: Direction, stream: &[u8]) -> Result<usize, Malformed> {
        Ok(match Header::read_from_prefix(stream) {
            Ok((header, body)) => Self::HEADER_LEN + frame(direction, header, body)?.1,
            Err(_) => Self::HEADER_LEN,
        })
    }

    /// Reads one message and no more. `fill` must fill what it is given.
    pub fn read<E: From<Malformed>>(
        direction: Direction,
        mut fill: impl FnMut(&mut [u8]) -> Result<(), E>,
    ) -> Result<Self, E> {
        let (mut bytes, mut filled) = ([0; Self::MAX_LEN], 0);
        loop {
            if let Some(message) = Self::decode(direction, &bytes[..filled])? {
                return Ok(message);
            }
            let needed = Self::needed(direction, &bytes[..filled])?;
            fill(&mut bytes[filled..needed])?;
            filled = needed;
        }
    }

    /// Copies out the message that starts `stream`, if it is whole. It took `bytes().len()` bytes.
    pub fn decode(direction: Direction, stream: &[u8]) -> Result<Option<Self>, Malformed> {
        let Ok((header, rest)) = Header::read_from_prefix(stream) else {
            return Ok(None);
        };
        let (op, length) = frame(direction, header, rest)?;
        let body = rest.get(..length);
        Ok(body.map(|body| Self::assemble(header, op, direction, body)))
    }

    /// Panics if the message was built with an op that does not go its way.
    pub fn bytes(&self) -> &[u8] {
        let framed = frame(self.direction, self.bytes.header, &self.bytes.body);
        let (_, length) = framed.expect("a message is checked when it is decoded");
        &self.bytes.as_bytes()[..Self::HEADER_LEN + length]
    }

    pub fn op(&self) -> Op {
        self.op
    }

    pub fn version(&self) -> u8 {
        self.bytes.header.version
    }

    pub fn flags(&self) -> Flags {
        Flags::from_bits_retain(self.bytes.header.flags)
    }

    /// The original has more codes, and puts an `errno` here when it cannot make a queue pair.
    pub fn status(&self) -> Status {
        Status::try_read_from_bytes(&[self.bytes.header.status]).unwrap_or(Status::Failed)
    }

    pub fn id(&self) -> u32 {
        self.bytes.header.id
    }

    /// See [`Flags::IN_DOMAIN`].
    pub fn domain(&self) -> Option<u32> {
        self.flags().contains(Flags::IN_DOMAIN).then(|| self.id())
    }

    pub fn body<T: FromBytes>(&self) -> T {
        const { assert!(size_of::<T>() <= BODY_ROOM) };
        let read = T::read_from_prefix(&self.bytes.body);
        read.map_or_else(|_| T::new_zeroed(), |(body, _)| body)
    }

    /// The body of [`Op::CreateRegion`] and [`Op::FreeRegion`], in either version.
    pub fn region(&self) -> Region {
        match self.version() {
            OLDEST_VERSION => self.body::<OldRegion>().into(),
            _ => self.body(),
        }
    }

    /// The data of a send that carries it.
    pub fn inline_data(&self) -> Option<&[u8]> {
        let carries = self.op == Op::Send && self.flags().contains(Flags::INLINE);
        carries.then(|| &self.bytes()[Self::HEADER_LEN + size_of::<Post>()..])
    }
}

/// The op and the length of the body, as far as the bytes of it that have arrived tell.
fn frame(direction: Direction, header: Header, body: &[u8]) -> Result<(Op, usize), Malformed> {
    if !(OLDEST_VERSION..=VERSION).contains(&header.version) {
        return Err(Malformed::Version(header.version));
    }
    let unknown = Malformed::Op(header.op, direction);
    let op = Op::try_read_from_bytes(&[header.op]).map_err(|_| unknown)?;
    let mut length = op.body_length(direction, header).ok_or(unknown)?;
    let flags = Flags::from_bits_retain(header.flags);
    if direction != Direction::Request
        && flags.contains(Flags::REPLY) != (direction == Direction::Reply)
    {
        return Err(Malformed::Flags(header.flags));
    }
    if op == Op::Send
        && flags.contains(Flags::INLINE)
        && let Ok((post, _)) = Post::read_from_prefix(body)
    {
        if post.length as usize > INLINE_BYTES {
            return Err(Malformed::InlineLength(post.length));
        }
        length += post.length as usize;
    }
    Ok((op, length))
}

impl fmt::Debug for Message {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { op, direction, .. } = self;
        write!(formatter, "{op:?} {direction:?} {:02x?}", self.bytes())
    }
}
