//! A made-up machine for the tests of device names.

use std::cell::Cell;
use std::net::Ipv6Addr;

use super::inventory::{GidEntry, Interface, Inventory, Port, PortTables};
use fabric::{Gid, LinkLayer};
use sys::error::{Error, ErrorKind, Result};

const PARTITION_KEYS: [u16; 3] = [0xffff, 0x0001, 0x8002];

#[derive(Default)]
pub struct Stub {
    pub devices: Vec<(&'static str, Vec<Port>)>,
    pub interfaces: Vec<Interface>,
    pub opens: Cell<u32>,
}

impl Stub {
    /// An InfiniBand adapter whose first port is down, and a RoCE one with two addresses.
    pub fn cluster_node() -> Self {
        let entry = |index: u8, gid: &str, interface_index| GidEntry {
            index,
            gid: Gid(gid.parse::<Ipv6Addr>().unwrap().octets()),
            roce_v2: index % 2 == 1,
            interface_index,
        };
        let port = |number, state, link_layer, gids| Port {
            number,
            state,
            link_layer,
            lid: 0,
            gids,
        };
        let infiniband =
            |number, state, gid| port(number, state, LinkLayer::InfiniBand, vec![entry(0, gid, 0)]);
        let roce_gids = ["fe80::3", "::ffff:192.0.2.1", "::ffff:192.0.2.9"];
        let roce_gids = (0..6).map(|index| entry(index, roce_gids[usize::from(index / 2)], 4));
        let interface = |name: &str, index, address: &str, guid: Option<u64>| Interface {
            name: name.to_owned(),
            index,
            address: address.parse().ok(),
            port_guid: guid.map(u64::to_be_bytes),
            partition_key: guid.map(|_| match name.split_once('.') {
                Some((_, key)) => u16::from_str_radix(key, 16).unwrap(),
                None => 0xffff,
            }),
        };
        Self {
            devices: vec![
                (
                    "mlx4_0",
                    vec![
                        infiniband(1, "DOWN", "fe80::1"),
                        infiniband(2, "ACTIVE", "fe80::2"),
                    ],
                ),
                (
                    "mlx5_0",
                    vec![port(1, "ACTIVE", LinkLayer::Ethernet, roce_gids.collect())],
                ),
            ],
            interfaces: vec![
                interface("lo", 1, "127.0.0.1", None),
                interface("ib0", 2, "", Some(1)),
                interface("ib1", 3, "198.51.100.1", Some(2)),
                interface("eth2", 4, "192.0.2.1", None),
                interface("eth2:ib", 4, "192.0.2.9", None),
                interface("ib1.8001", 5, "198.51.100.65", Some(2)),
                interface("ib1.8002", 6, "198.51.100.129", Some(2)),
                interface("ib1.8003", 7, "198.51.100.193", Some(2)),
            ],
            opens: Cell::new(0),
        }
    }

    pub fn with_ports_down(mut self) -> Self {
        let ports = self.devices.iter_mut().flat_map(|(_, ports)| ports);
        ports.for_each(|port| port.state = "DOWN");
        self
    }
}

impl Inventory for Stub {
    type Adapter = Vec<Port>;

    fn device_names(&self) -> Vec<&str> {
        self.devices.iter().map(|(name, _)| *name).collect()
    }

    fn can_serve(&self, device: &str) -> bool {
        !device.starts_with("iwarp")
    }

    fn open(&self, device: &str) -> Result<Vec<Port>> {
        self.opens.set(self.opens.get() + 1);
        Ok(self
            .devices
            .iter()
            .find(|(name, _)| *name == device)
            .unwrap()
            .1
            .clone())
    }

    fn interfaces(&self) -> Result<Vec<Interface>> {
        Ok(self.interfaces.clone())
    }
}

impl PortTables for Vec<Port> {
    fn ports(&self) -> Result<Vec<Port>> {
        Ok(self.clone())
    }

    fn partition_key(&self, _port: u8, index: u16) -> Result<u16> {
        let key = PARTITION_KEYS.get(usize::from(index)).copied();
        key.ok_or_else(|| Error::new(ErrorKind::Invalid, "the table ends"))
    }
}
