//! What a machine says of its ports and network interfaces.

use std::net::Ipv4Addr;

use fabric::{Gid, LinkLayer};
use sys::error::Result;

/// A machine's devices and interfaces. Opening a device is slow, so it is done only on demand.
pub trait Inventory {
    type Adapter: PortTables;
    fn device_names(&self) -> Vec<&str>;
    /// False for a device without InfiniBand's datagrams, such as iWARP.
    fn can_serve(&self, device: &str) -> bool;
    fn open(&self, device: &str) -> Result<Self::Adapter>;
    fn interfaces(&self) -> Result<Vec<Interface>>;
}

pub trait PortTables {
    fn ports(&self) -> Result<Vec<Port>>;
    /// It fails past the end of the table.
    fn partition_key(&self, port: u8, index: u16) -> Result<u16>;
}

#[derive(Clone, Debug)]
pub struct Port {
    pub number: u8,
    /// `ACTIVE`, `DOWN` and so on.
    pub state: &'static str,
    pub link_layer: LinkLayer,
    pub lid: u16,
    /// The entries that are in use.
    pub gids: Vec<GidEntry>,
}

#[derive(Clone, Copy, Debug)]
pub struct GidEntry {
    pub index: u8,
    pub gid: Gid,
    pub roce_v2: bool,
    /// 0 on InfiniBand.
    pub interface_index: u32,
}

/// A network interface with one of its IPv4 addresses. A primary address comes first.
#[derive(Clone, Debug)]
pub struct Interface {
    /// The label, such as `mic0:ib`, where the address has one.
    pub name: String,
    pub index: u32,
    pub address: Option<Ipv4Addr>,
    /// The GUID of the port beneath an IPoIB interface.
    pub port_guid: Option<[u8; 8]>,
    /// That of an IPoIB interface.
    pub partition_key: Option<u16>,
}

impl Port {
    pub fn is_active(&self) -> bool {
        self.state == "ACTIVE"
    }

    pub fn carries(&self, interface: &Interface) -> bool {
        self.gids.iter().any(|entry| match interface.port_guid {
            Some(guid) => entry.gid.0[8..] == guid,
            None => entry.interface_index == interface.index,
        })
    }

    pub fn among(&self, interfaces: &[Interface]) -> Vec<Interface> {
        let carried = interfaces
            .iter()
            .filter(|interface| self.carries(interface));
        carried.cloned().collect()
    }

    /// On RoCE, index 0 is link-local and often version 1, so that it crosses no router.
    pub fn default_source(&self, interfaces: &[Interface]) -> Option<GidEntry> {
        if self.link_layer == LinkLayer::InfiniBand {
            return self.gids.first().copied();
        }
        let rank = |entry: &GidEntry| {
            let address = entry.gid.ipv4()?;
            let position = interfaces.iter().position(|interface| {
                (interface.index, interface.address) == (entry.interface_index, Some(address))
            })?;
            Some((address.is_link_local(), !entry.roce_v2, position))
        };
        let ranked = self
            .gids
            .iter()
            .filter_map(|entry| Some((rank(entry)?, *entry)));
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, entry)| entry)
    }
}
