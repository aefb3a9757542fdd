//! The 28-byte address, which poses as a `sockaddr_in6` and holds no IP address.

use zerocopy::byteorder::{big_endian as be, native_endian};
use zerocopy::{FromBytes, Immutable, IntoBytes, transmute};

use fabric::settings::Role;
use fabric::{Gid, Route};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Address {
    pub family: u16,
    pub lid: u16,
    pub queue_pair: u32,
    pub gid: Gid,
    pub port: u8,
    /// `None` is unknown, and is all that UCM says.
    pub role: Option<Role>,
    pub service_level: u8,
    pub queue_pair_type: u8,
}

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Layout {
    family: native_endian::U16,
    lid: be::U16,
    queue_pair: be::U32,
    gid: [u8; 16],
    port: u8,
    role: u8,
    service_level: u8,
    queue_pair_type: u8,
}

impl Address {
    pub const LEN: usize = 28;
    /// The queue pair types of verbs.
    pub const RELIABLE: u8 = 2;
    pub const DATAGRAM: u8 = 4;

    /// A port's address as `dat_ia_query` reports it: that of its management queue pair.
    pub fn of_port(route: Route, role: Option<Role>) -> Self {
        Self {
            family: libc::AF_INET6 as u16,
            lid: route.lid,
            queue_pair: route.management_queue_pair,
            gid: route.gid,
            role,
            queue_pair_type: Self::DATAGRAM,
            ..Self::default()
        }
    }

    /// How a message names a data queue pair on this address's port.
    pub fn of_queue_pair(&self, queue_pair: u32, queue_pair_type: u8) -> Self {
        Self {
            lid: self.lid,
            queue_pair,
            gid: self.gid,
            role: self.role,
            queue_pair_type,
            ..Self::default()
        }
    }

    /// The way to this address's port, in the process that has that management queue pair.
    pub fn route(&self, management_queue_pair: u32) -> Route {
        Route {
            lid: self.lid,
            gid: self.gid,
            management_queue_pair,
        }
    }

    pub fn names_a_port(&self) -> bool {
        self.lid != 0 || !self.gid.is_zero()
    }

    /// Whether the daemon receives for this side: it is MXS or MFO.
    pub fn is_proxy_in(&self) -> bool {
        matches!(self.role, Some(Role::Mxs | Role::Mfo))
    }

    pub fn from_bytes(bytes: &[u8; Self::LEN]) -> Self {
        let layout: Layout = transmute!(*bytes);
        Self {
            family: layout.family.get(),
            lid: layout.lid.get(),
            queue_pair: layout.queue_pair.get(),
            gid: Gid(layout.gid),
            port: layout.port,
            role: Role::from_code(layout.role),
            service_level: layout.service_level,
            queue_pair_type: layout.queue_pair_type,
        }
    }

    pub fn to_bytes(&self) -> [u8; Self::LEN] {
        transmute!(Layout {
            family: self.family.into(),
            lid: self.lid.into(),
            queue_pair: self.queue_pair.into(),
            gid: self.gid.0,
            port: self.port,
            role: self.role.map_or(0, Role::code),
            service_level: self.service_level,
            queue_pair_type: self.queue_pair_type,
        })
    }
}

/// One end of a connection. Each send queue pair is joined to the other end's receive queue pair.
/// Where one queue pair does both, as in UCM, the two addresses are the same.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Side {
    /// `addr1` on MCM's wire.
    pub receive: Address,
    /// `addr2` on MCM's wire.
    pub send: Address,
}

impl Side {
    pub fn both(address: Address) -> Self {
        Self {
            receive: address,
            send: address,
        }
    }

    /// The address of the port that speaks for this side. The original's rejects lack `send`.
    pub fn speaker(&self) -> &Address {
        if self.send.names_a_port() {
            &self.send
        } else {
            &self.receive
        }
    }

    pub fn is_datagram(&self) -> bool {
        self.speaker().queue_pair_type == Address::DATAGRAM
    }
}
