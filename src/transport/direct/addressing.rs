//! Between the addresses that consumers swap and the routes that reach them.

use std::net::Ipv4Addr;

use crate::transport::{Destination, SocketAddress};
use cm::{Address, Target};
use fabric::{DeviceInfo, Gid, LinkLayer, Route};
use sys::error::{Error, ErrorKind, Result};

const VERBS_QUEUE_PAIRS: std::ops::Range<u32> = 1..1 << 24;

/// RoCE has no LIDs, and consumers drop the GID. So there a port is a `sockaddr_in`, with its
/// management queue pair in `sin_zero`.
///
/// Where InfiniBand needs the GID too, its halves are swapped. So the port's GUID lies in the 16
/// bytes that consumers keep, and they drop the subnet's prefix, which every peer knows.
pub fn socket_address(device: &DeviceInfo, port: &Address) -> SocketAddress {
    if device.link_layer == LinkLayer::InfiniBand && device.routes_by_gid {
        let mut swapped = *port;
        swapped.gid.0.rotate_left(8);
        return swapped.to_bytes();
    }
    let (LinkLayer::Ethernet, Some(ipv4)) = (device.link_layer, port.gid.ipv4()) else {
        return port.to_bytes();
    };
    let mut bytes = SocketAddress::default();
    bytes[..2].copy_from_slice(&(libc::AF_INET as u16).to_ne_bytes());
    bytes[4..8].copy_from_slice(&ipv4.octets());
    bytes[8..12].copy_from_slice(&port.queue_pair.to_be_bytes());
    bytes
}

#[derive(Debug, PartialEq, Eq)]
pub enum Way {
    Known(Route),
    LookUp(Ipv4Addr),
}

pub fn way_to(destination: Destination, device: &DeviceInfo) -> Result<Way> {
    let ethernet = device.link_layer == LinkLayer::Ethernet;
    let (lid, gid, management_queue_pair) = match destination {
        Destination::Ipv4 {
            address,
            queue_pair,
        } if ethernet && VERBS_QUEUE_PAIRS.contains(&queue_pair) => {
            (0, Gid::from_ipv4(address), queue_pair)
        }
        Destination::Ipv4 { address, .. } => return Ok(Way::LookUp(address)),
        Destination::Port {
            lid,
            queue_pair,
            gid,
        } => (if ethernet { 0 } else { lid }, gid, queue_pair),
    };
    let cause = if management_queue_pair == 0 {
        "the address names no queue pair; it must come from an open IA"
    } else if lid == 0 && gid.is_zero() {
        "the address has no LID or GID that this port can reach"
    } else {
        return Ok(Way::Known(Route {
            lid,
            gid,
            management_queue_pair,
        }));
    };
    Err(Error::new(ErrorKind::BadAddress, cause))
}

/// The rest of the consumer's address was not read, so the REQ says what a peer like `ours` would
/// have published.
pub fn target(route: Route, ours: &Address, device: &DeviceInfo) -> Target {
    let address = Address::of_port(route, ours.role);
    // Cards on a `scif` adapter have LIDs of their own, but their daemon listens on the host's.
    let route = match device.name.starts_with("scif") {
        true => ours.route(route.management_queue_pair),
        false => route,
    };
    Target { route, address }
}
