//! The two codecs. A decoder ignores the original's leftovers, and an encoder writes zeros.

use zerocopy::byteorder::big_endian::{U16, U32};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes, transmute};

use super::address::{Address, Side};
use super::message::{Message, Op, ProxyRings, Reads};
use fabric::settings::Protocol;
use fabric::{MCM_QKEY, Mtu, UCM_QKEY};

/// The size of an MCM message. No UCM message is longer.
pub const MAX_LEN: usize = 256;

const MCM_PRIVATE_DATA: usize = 64;
const UCM_PRIVATE_DATA: usize = 68;

const MCM_VERSION: u16 = 1;
const UCM_VERSION: u16 = 9;
const UCM_OLDEST_VERSION: u16 = 6;
const UCM_WIDE_PORTS_VERSION: u16 = 8;

/// The Q_Key of the management queue pair.
pub fn qkey(protocol: Protocol) -> u32 {
    match protocol {
        Protocol::Mcm => MCM_QKEY,
        Protocol::Ucm => UCM_QKEY,
    }
}

pub fn private_data_limit(protocol: Protocol) -> usize {
    match protocol {
        Protocol::Mcm => MCM_PRIVATE_DATA,
        Protocol::Ucm => UCM_PRIVATE_DATA,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Malformed {
    #[error("it has only {0} bytes")]
    Short(usize),
    #[error("its version is {0}")]
    Version(u16),
    #[error("its op is {0}")]
    Op(u16),
    #[error("it claims {0} bytes of private data")]
    PrivateData(usize),
}

pub fn encode(protocol: Protocol, message: &Message) -> Vec<u8> {
    match protocol {
        Protocol::Mcm => encode_mcm(message).into(),
        Protocol::Ucm => encode_ucm(message),
    }
}

pub fn decode(protocol: Protocol, bytes: &[u8]) -> Result<Message, Malformed> {
    match protocol {
        Protocol::Mcm => decode_mcm(bytes),
        Protocol::Ucm => decode_ucm(bytes),
    }
}

/// The first bytes of both formats.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Head {
    version: U16,
    op: U16,
    source_port: U16,
    destination_port: U16,
    source_queue_pair: U32,
    destination_queue_pair: U32,
    private_length: U16,
}

impl Head {
    fn new(version: u16, message: &Message) -> Self {
        // The original's daemon takes any op for an awaited RTU, and its UCM acts on an old version.
        // But all of its forms drop a reject that names a queue pair which is not theirs.
        let (op, destination_queue_pair) = match message.op {
            Op::Withdrawal => (Op::RejCm, !message.destination_queue_pair),
            op => (op, message.destination_queue_pair),
        };
        Self {
            version: version.into(),
            op: (op as u16).into(),
            source_port: (message.source_port as u16).into(),
            destination_port: (message.destination_port as u16).into(),
            source_queue_pair: message.source_queue_pair.into(),
            destination_queue_pair: destination_queue_pair.into(),
            private_length: (message.private_data.len() as u16).into(),
        }
    }

    fn op(&self) -> Result<Op, Malformed> {
        Op::from_code(self.op.get()).ok_or(Malformed::Op(self.op.get()))
    }

    /// The original's UCM repeats its REQ's length in later messages that hold no data, so only
    /// what has arrived counts.
    fn message(&self, op: Op, arrived: &[u8], limit: usize) -> Result<Message, Malformed> {
        let claimed = match op.carries_private_data() {
            true => usize::from(self.private_length.get()),
            false => 0,
        };
        if claimed > limit {
            return Err(Malformed::PrivateData(claimed));
        }
        Ok(Message {
            op,
            source_port: self.source_port.get().into(),
            destination_port: self.destination_port.get().into(),
            source_queue_pair: self.source_queue_pair.get(),
            destination_queue_pair: self.destination_queue_pair.get(),
            private_data: arrived[..claimed.min(arrived.len())].into(),
            ..Message::default()
        })
    }
}

/// Three bytes that the original reserves, and never reads. It may copy them from a message into
/// its answer, so each op has a tag of its own.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Mark {
    tag: [u8; 2],
    read_depth: u8,
}

impl Mark {
    fn tag_of(op: Op, reads: Reads) -> Option<[u8; 2]> {
        let letter = match reads {
            Reads::Advertised => b'r',
            Reads::Unadvertised => b'u',
            Reads::Refused => b'c',
        };
        match op {
            Op::Req => Some([letter, b'Q']),
            Op::Rep => Some([letter, b'P']),
            Op::Withdrawal => Some(*b"rW"),
            _ => None,
        }
    }

    fn new(message: &Message) -> Self {
        let tag = Self::tag_of(message.op, message.reads).filter(|_| message.is_marked);
        tag.map_or(Self::new_zeroed(), |tag| Self {
            tag,
            read_depth: message.read_depth,
        })
    }

    fn read_into(&self, mut message: Message) -> Message {
        if message.op == Op::RejCm && Self::tag_of(Op::Withdrawal, message.reads) == Some(self.tag)
        {
            message.op = Op::Withdrawal;
            message.destination_queue_pair = !message.destination_queue_pair;
        }
        let fits = |reads: &Reads| Self::tag_of(message.op, *reads) == Some(self.tag);
        let all = [Reads::Advertised, Reads::Unadvertised, Reads::Refused];
        if let Some(reads) = all.into_iter().find(fits) {
            message.is_marked = true;
            message.reads = reads;
            message.read_depth = self.read_depth;
        }
        message
    }
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Mcm {
    head: Head,
    source_id: U32,
    destination_id: U32,
    reads_in: u8,
    mtu: u8,
    mark: Mark,
    segment_bits: u8,
    source: [[u8; Address::LEN]; 2],
    destination: [[u8; Address::LEN]; 2],
    private_data: [u8; MCM_PRIVATE_DATA],
    rings: [u8; 40],
    system_guid: [u8; 8],
}

/// Panics if the message has more private data than MCM carries.
pub fn encode_mcm(message: &Message) -> [u8; MAX_LEN] {
    let side = |side: &Side| [side.receive.to_bytes(), side.send.to_bytes()];
    let mut mcm = Mcm {
        head: Head::new(MCM_VERSION, message),
        source_id: message.source_id.into(),
        destination_id: message.destination_id.into(),
        reads_in: message.reads_in,
        mtu: message.mtu.map_or(0, Mtu::code),
        mark: Mark::new(message),
        segment_bits: message.segment_bits,
        source: side(&message.source),
        destination: side(&message.destination),
        rings: message.rings.0,
        ..Mcm::new_zeroed()
    };
    mcm.private_data[..message.private_data.len()].copy_from_slice(&message.private_data);
    transmute!(mcm)
}

fn decode_mcm(bytes: &[u8]) -> Result<Message, Malformed> {
    let (mcm, _) = Mcm::read_from_prefix(bytes).map_err(|_| Malformed::Short(bytes.len()))?;
    match mcm.head.version.get() {
        MCM_VERSION => mcm.message(mcm.head.op()?),
        other => Err(Malformed::Version(other)),
    }
}

/// Decodes the message inside a MIX operation. That implies `op`: the message's own version and op
/// may be junk.
pub fn decode_embedded(bytes: &[u8; MAX_LEN], op: Op) -> Result<Message, Malformed> {
    let mcm: Mcm = transmute!(*bytes);
    mcm.message(op)
}

impl Mcm {
    fn message(&self, op: Op) -> Result<Message, Malformed> {
        let side = |[receive, send]: &[_; 2]| Side {
            receive: Address::from_bytes(receive),
            send: Address::from_bytes(send),
        };
        Ok(self.mark.read_into(Message {
            source_id: self.source_id.get(),
            destination_id: self.destination_id.get(),
            reads_in: self.reads_in,
            mtu: Mtu::from_code(self.mtu),
            source: side(&self.source),
            destination: side(&self.destination),
            segment_bits: self.segment_bits,
            rings: ProxyRings(self.rings),
            ..(self.head).message(op, &self.private_data, MCM_PRIVATE_DATA)?
        }))
    }
}

/// The private data follows.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Ucm {
    head: Head,
    gap: [u8; 2],
    source_id: U32,
    destination_id: U32,
    reads_in: u8,
    source_port_high: u8,
    destination_port_high: u8,
    resends: u8,
    mtu: u8,
    mark: Mark,
    source: [u8; Address::LEN],
    destination: [u8; Address::LEN],
    alternates: [[u8; Address::LEN]; 2],
}

fn encode_ucm(message: &Message) -> Vec<u8> {
    let ucm = Ucm {
        head: Head::new(UCM_VERSION, message),
        source_id: message.source_id.into(),
        destination_id: message.destination_id.into(),
        reads_in: message.reads_in,
        source_port_high: (message.source_port >> 16) as u8,
        destination_port_high: (message.destination_port >> 16) as u8,
        resends: message.resends,
        mtu: message.mtu.map_or(0, Mtu::code),
        mark: Mark::new(message),
        source: message.source.receive.to_bytes(),
        destination: message.destination.receive.to_bytes(),
        ..Ucm::new_zeroed()
    };
    [ucm.as_bytes(), &message.private_data].concat()
}

fn decode_ucm(bytes: &[u8]) -> Result<Message, Malformed> {
    let (ucm, rest) = Ucm::read_from_prefix(bytes).map_err(|_| Malformed::Short(bytes.len()))?;
    let version = ucm.head.version.get();
    if version < UCM_OLDEST_VERSION {
        return Err(Malformed::Version(version));
    }
    let base = ucm.head.message(ucm.head.op()?, rest, UCM_PRIVATE_DATA)?;
    let high = |byte: u8| match version {
        UCM_WIDE_PORTS_VERSION.. => u32::from(byte) << 16,
        _ => 0,
    };
    // UCM has no roles: that byte is half of its unused port field.
    let side = |bytes| {
        Side::both(Address {
            role: None,
            ..Address::from_bytes(bytes)
        })
    };
    Ok(ucm.mark.read_into(Message {
        source_port: base.source_port | high(ucm.source_port_high),
        destination_port: base.destination_port | high(ucm.destination_port_high),
        source_id: ucm.source_id.get(),
        destination_id: ucm.destination_id.get(),
        reads_in: ucm.reads_in,
        mtu: Mtu::from_code(ucm.mtu),
        source: side(&ucm.source),
        destination: side(&ucm.destination),
        resends: ucm.resends,
        ..base
    }))
}
