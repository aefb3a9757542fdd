//! What a connection request of libfabric carries, and what its rejection does.

use std::net::SocketAddrV4;

use fabric::{Gid, Route};
use sys::RELEASE;
use zerocopy::little_endian::{U16, U32};
use zerocopy::{Immutable, IntoBytes, KnownLayout, TryFromBytes};

#[derive(Clone, Copy, Debug, PartialEq, Eq, TryFromBytes, IntoBytes, Immutable)]
#[repr(u8)]
pub enum Purpose {
    /// A link to the port whose address has the TCP port `wanted`.
    Call = 1,
    /// Whether the port listens on `qualifier`, under the protocol whose Q_Key is `wanted`.
    LookUp,
    // The rest are answers.
    Found,
    NotHere,
    OtherProtocol,
    /// There is no room just now, or our own call has crossed this one.
    Later,
    /// The call came from another IP address than its sender's.
    Translated,
    /// Its sender is on this host, and of this user.
    UseSharedMemory,
}

/// It fits the 56 bytes that the most frugal provider carries.
#[derive(Clone, Copy, TryFromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Greeting {
    /// First in every release, so that each can name the other.
    release: [u8; 24],
    pub purpose: Purpose,
    pub qualifier: U16,
    pub wanted: U32,
    sender: [u8; 16],
}

pub enum BadGreeting {
    Release(String),
    Junk,
}

impl Greeting {
    pub fn new(purpose: Purpose, sender: SocketAddrV4) -> Self {
        let mut release = [0; 24];
        release[..RELEASE.len()].copy_from_slice(RELEASE.as_bytes());
        Self {
            release,
            purpose,
            qualifier: 0.into(),
            wanted: 0.into(),
            sender: Route::of_socket(sender).gid.0,
        }
    }

    /// With its sender. A provider may pad it.
    pub fn parse(bytes: &[u8]) -> Result<(Self, SocketAddrV4), BadGreeting> {
        let release = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
        if release != RELEASE.as_bytes() {
            let is_name = matches!(release, [b'0'..=b'9', ..])
                && release.len() < 24
                && release.iter().all(u8::is_ascii_graphic);
            if !is_name {
                return Err(BadGreeting::Junk);
            }
            return Err(BadGreeting::Release(format!(
                "has a library of release {}, and this is of release {RELEASE}; both ends of ofi= must be of one release",
                release.escape_ascii()
            )));
        }
        let (greeting, _) = Self::try_read_from_prefix(bytes).or(Err(BadGreeting::Junk))?;
        let sender = Gid(greeting.sender).socket().ok_or(BadGreeting::Junk)?;
        Ok((greeting, sender))
    }
}
