//! The bytes by which members find each other, and those by which they say who is calling.

use std::hash::{Hash, Hasher};

use collective::Digest;
use zerocopy::little_endian::{U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::transport::SocketAddress;

/// The last byte is the version of the frames and schedules. It is stored in the machine's own
/// order, as the data of a reduction is.
const MARK: [u8; 4] = u32::from_be_bytes(*b"COL1").to_ne_bytes();

pub const ADDRESS_BYTES: usize = size_of::<Address>();

/// What the consumer carries to the other members.
#[derive(Clone, Copy, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable, Unaligned)]
#[repr(C)]
pub struct Address {
    mark: [u8; 4],
    pub(super) port: SocketAddress,
    pub(super) host: U64,
    /// 0 if the member could not listen.
    pub(super) qualifier: U16,
    pub(super) processors: U16,
    unused: [u8; 4],
}

impl Address {
    pub(super) fn new(port: SocketAddress, qualifier: u16) -> Self {
        // Containers share the kernel's. Without it, ranks are only taken for neighbours.
        let boot = std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Self {
            mark: MARK,
            port,
            host: digest(&boot).into(),
            qualifier: qualifier.into(),
            processors: sys::thread::processors().into(),
            unused: [0; 4],
        }
    }

    pub(super) fn is_ours(&self) -> bool {
        self.mark == MARK
    }
}

pub fn digest(value: &impl Hash) -> u64 {
    let mut digest = Digest::default();
    value.hash(&mut digest);
    digest.finish()
}

/// The private data of a connection request.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout, Unaligned)]
#[repr(C)]
pub struct Greeting {
    pub group: U32,
    pub from: U32,
    pub to: U32,
    /// 1 once the caller has seen the group's creation succeed.
    pub is_formed: U32,
    /// A digest of all the members' addresses.
    pub members: U64,
}
