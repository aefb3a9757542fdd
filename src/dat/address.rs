//! Reads a consumer's address, and no more of it than is needed: many keep only 16 bytes.

use std::net::Ipv4Addr;

use super::abi::*;
use super::refusal::{Outcome, Refusal};
use crate::fabric::{DeviceInfo, Gid, LinkLayer};
use crate::transport::{Destination, SocketAddress};

const INET: u16 = libc::AF_INET as u16;
const INET6: u16 = libc::AF_INET6 as u16;

/// Memory whose length is not known.
pub trait Source {
    fn read<const N: usize>(&self, offset: usize) -> [u8; N];
}

pub fn parse(source: &impl Source, device: &DeviceInfo) -> Outcome<Destination> {
    match u16::from_ne_bytes(source.read(0)) {
        INET6 => Ok(Destination::Port {
            lid: u16::from_be_bytes(source.read(2)),
            queue_pair: u32::from_be_bytes(source.read(4)),
            gid: Gid(if device.routes_by_gid {
                source.read(8)
            } else {
                [0; 16]
            }),
        }),
        INET => Ok(Destination::Ipv4 {
            address: Ipv4Addr::from(source.read::<4>(4)),
            // Only RoCE gives `sin_zero` a meaning. Elsewhere it may be left unset.
            queue_pair: match device.link_layer {
                LinkLayer::Ethernet => u32::from_be_bytes(source.read(8)),
                LinkLayer::InfiniBand | LinkLayer::SharedMemory => 0,
            },
        }),
        family => Err(Refusal::new(
            DAT_INVALID_ADDRESS,
            DAT_INVALID_ADDRESS_UNSUPPORTED,
            format_args!("the address family {family} is neither AF_INET nor AF_INET6"),
        )),
    }
}

/// What is known of the peer's address until the peer itself tells the rest.
pub(super) fn known_part(destination: Destination) -> SocketAddress {
    let parts: &[&[u8]] = match &destination {
        Destination::Port {
            lid,
            queue_pair,
            gid,
        } => &[
            &INET6.to_ne_bytes(),
            &lid.to_be_bytes(),
            &queue_pair.to_be_bytes(),
            &gid.0,
        ],
        Destination::Ipv4 {
            address,
            queue_pair,
        } => &[
            &INET.to_ne_bytes(),
            &[0; 2],
            &address.octets(),
            &queue_pair.to_be_bytes(),
        ],
    };
    let mut bytes = parts.iter().copied().flatten().copied();
    std::array::from_fn(|_| bytes.next().unwrap_or(0))
}

/// The wire has 16 bits for a qualifier. A larger one is not refused, since MPI libraries derive
/// theirs from a process id and retry for ever.
pub(super) fn wire_qualifier(qualifier: DAT_CONN_QUAL) -> u16 {
    let low = qualifier as u16;
    if u64::from(low) != qualifier {
        log::debug!("qualifier {qualifier} travels as its low 16 bits, {low}");
    }
    low
}
