//! Between the addresses that consumers swap and the routes that reach them.

use crate::transport::seam::{Destination, SocketAddress};
use cm::{Address, Message, Remote};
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
    let (LinkLayer::Ethernet, Some(address)) = (device.link_layer, port.gid.ipv4()) else {
        return port.to_bytes();
    };
    SocketAddress::from(Destination::Ipv4 {
        address,
        queue_pair: port.queue_pair,
    })
}

/// What is known of a peer's address until the peer itself tells the rest.
impl From<Destination> for SocketAddress {
    fn from(destination: Destination) -> Self {
        let mut bytes = Self::default();
        match destination {
            Destination::Port {
                lid,
                queue_pair,
                gid,
            } => {
                bytes[..2].copy_from_slice(&(libc::AF_INET6 as u16).to_ne_bytes());
                bytes[2..4].copy_from_slice(&lid.to_be_bytes());
                bytes[4..8].copy_from_slice(&queue_pair.to_be_bytes());
                bytes[8..24].copy_from_slice(&gid.0);
            }
            Destination::Ipv4 {
                address,
                queue_pair,
            } => {
                bytes[..2].copy_from_slice(&(libc::AF_INET as u16).to_ne_bytes());
                bytes[4..8].copy_from_slice(&address.octets());
                bytes[8..12].copy_from_slice(&queue_pair.to_be_bytes());
            }
        }
        bytes
    }
}

/// The address that the sender's `dat_ia_query` gives, so that it can be connected to.
pub fn sender_address(device: &DeviceInfo, message: &Message) -> SocketAddress {
    let port = Address::of_port(message.source_route(), message.source.receive.role);
    socket_address(device, &port)
}

pub fn remote_of(destination: Destination, device: &DeviceInfo) -> Result<Remote> {
    let ethernet = device.link_layer == LinkLayer::Ethernet;
    let (lid, gid, management_queue_pair) = match destination {
        Destination::Ipv4 {
            address,
            queue_pair,
        } if ethernet && VERBS_QUEUE_PAIRS.contains(&queue_pair) => {
            (0, Gid::from_ipv4(address), queue_pair)
        }
        Destination::Ipv4 { address, .. } => return Ok(Remote::LookUp(address)),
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
        return Ok(Remote::Known(Route {
            lid,
            gid,
            management_queue_pair,
        }));
    };
    Err(Error::new(ErrorKind::BadAddress, cause))
}
