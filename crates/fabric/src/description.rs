//! What a port says about itself, and how another port is reached.

use std::fmt;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddrV4};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Gid(pub [u8; 16]);

impl Gid {
    pub fn from_ipv4(address: Ipv4Addr) -> Self {
        Self(address.to_ipv6_mapped().octets())
    }

    pub fn ipv4(self) -> Option<Ipv4Addr> {
        Ipv6Addr::from(self.0).to_ipv4_mapped()
    }

    /// The socket of a port on libfabric, which is how its GID begins.
    pub fn socket(self) -> Option<SocketAddrV4> {
        let bits = u128::from_be_bytes(self.0);
        let socket = SocketAddrV4::new(
            Ipv4Addr::from_bits((bits >> 96) as u32),
            (bits >> 80) as u16,
        );
        Some(socket).filter(|&it| it.port() != 0 && Route::of_socket(it).gid == self)
    }

    pub fn is_zero(self) -> bool {
        self == Self::default()
    }
}

/// Eight groups of four digits, as `DAT_IB_GID` has it.
impl fmt::Display for Gid {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let groups = Ipv6Addr::from(self.0).segments();
        formatter.write_str(&groups.map(|group| format!("{group:04x}")).join(":"))
    }
}

/// The numbers are those of verbs and of the wire.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mtu {
    Bytes256 = 1,
    Bytes512 = 2,
    Bytes1024 = 3,
    Bytes2048 = 4,
    Bytes4096 = 5,
}

impl Mtu {
    const ALL: [Self; 5] = [
        Self::Bytes256,
        Self::Bytes512,
        Self::Bytes1024,
        Self::Bytes2048,
        Self::Bytes4096,
    ];

    pub fn from_code(code: u8) -> Option<Self> {
        Self::ALL.into_iter().find(|mtu| mtu.code() == code)
    }

    pub fn from_bytes(bytes: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|mtu| mtu.bytes() == bytes)
    }

    pub const fn code(self) -> u8 {
        self as u8
    }

    pub const fn bytes(self) -> u32 {
        128 << self.code()
    }
}

/// The way to a peer's port.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Route {
    /// 0 on RoCE.
    pub lid: u16,
    /// May be zero where the LID is not.
    pub gid: Gid,
    /// The peer's management queue pair. On `shm` it is what tells one process from another.
    pub management_queue_pair: u32,
}

impl Route {
    /// A port on libfabric has its TCP port as its LID, and its IPv4 address as the number of its
    /// management queue pair. Some consumers keep no more of an address than those two.
    pub fn of_socket(socket: SocketAddrV4) -> Self {
        let (lid, ip) = (socket.port(), socket.ip().to_bits());
        let gid = Gid((u128::from(ip) << 96 | u128::from(lid) << 80).to_be_bytes());
        Self {
            lid,
            gid,
            management_queue_pair: ip,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkLayer {
    InfiniBand,
    Ethernet,
    SharedMemory,
    /// libfabric between hosts, and shared memory within one.
    Libfabric,
}

impl LinkLayer {
    pub fn is_in_software(self) -> bool {
        matches!(self, Self::SharedMemory | Self::Libfabric)
    }
}

#[derive(Clone, Debug)]
pub struct DeviceInfo {
    /// The verbs device, the IPoIB interface if that chose the partition, `shm`, or a [`Network`](crate::settings::Network).
    pub name: String,
    pub port: u8,
    pub link_layer: LinkLayer,
    pub lid: u16,
    pub gid: Gid,
    /// Whether a peer is reached by its GID, so that its LID is not enough.
    pub routes_by_gid: bool,
    pub service_level: u8,
    /// The port's active MTU, capped by `DAPL_IB_MTU`.
    pub mtu: Mtu,
    pub node_guid: u64,
    pub vendor_id: u32,
    pub vendor_part_id: u32,
    pub hardware_version: u32,
    pub firmware_version: String,
    pub limits: Limits,
}

/// A count of 0 means that the device lacks the feature.
#[derive(Clone, Copy, Debug, Default)]
pub struct Limits {
    pub domains: u32,
    pub regions: u32,
    pub region_bytes: u64,
    pub windows: u32,
    pub completion_queues: u32,
    pub completion_depth: u32,
    pub queue_pairs: u32,
    pub queue_depth: u32,
    pub segments: u32,
    pub read_segments: u32,
    pub message_bytes: u32,
    pub reads_in: u8,
    pub reads_out: u8,
    pub shared_queues: u32,
    pub shared_queue_depth: u32,
    pub shared_queue_segments: u32,
    pub atomics: bool,
    /// Whether [`QueuePair::deepen`](super::QueuePair::deepen) does anything.
    pub deepens_queue_pairs: bool,
}
