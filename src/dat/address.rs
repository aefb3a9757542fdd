//! Reads a consumer's address, and no more of it than is needed: many keep only 16 bytes.

use std::net::{Ipv4Addr, Ipv6Addr};

use super::refusal::{Outcome, Refusal};
use crate::transport::{Destination, SocketAddress};
use cm::Address;
use dat_abi::*;
use fabric::{DeviceInfo, Gid, LinkLayer};

const INET: u16 = libc::AF_INET as u16;
const INET6: u16 = libc::AF_INET6 as u16;

/// Memory whose length is not known.
pub trait Source {
    fn read<const N: usize>(&self, offset: usize) -> [u8; N];
    /// For bytes that the consumer may not have kept. They may be junk then, but cause no fault.
    fn try_read<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
        Some(self.read(offset))
    }
}

impl Source for SocketAddress {
    fn read<const N: usize>(&self, offset: usize) -> [u8; N] {
        std::array::from_fn(|index| self[offset + index])
    }
}

pub fn parse(source: &impl Source, device: &DeviceInfo) -> Outcome<Destination> {
    match u16::from_ne_bytes(source.read(0)) {
        // An IA's address has its queue pair where a true `sockaddr_in6` has a flow label of 0.
        INET6 => match u32::from_be_bytes(source.read(4)) {
            0 => Ok(Destination::Ipv4 {
                address: ipv4_within_ipv6(source)?,
                queue_pair: 0,
            }),
            queue_pair => Ok(Destination::Port {
                lid: u16::from_be_bytes(source.read(2)),
                queue_pair,
                gid: gid(source, device)?,
            }),
        },
        INET => Ok(Destination::Ipv4 {
            address: Ipv4Addr::from(source.read::<4>(4)),
            // Only RoCE gives `sin_zero` a meaning. Elsewhere it may be left unset.
            queue_pair: match device.link_layer {
                LinkLayer::Ethernet => u32::from_be_bytes(source.read(8)),
                _ => 0,
            },
        }),
        family => Err(Refusal::new(
            DAT_INVALID_ADDRESS,
            DAT_INVALID_ADDRESS_UNSUPPORTED,
            format_args!("the address family {family} is neither AF_INET nor AF_INET6"),
        )),
    }
}

fn ipv4_within_ipv6(source: &impl Source) -> Outcome<Ipv4Addr> {
    let address = (source.read(8) == [0; 8]).then(|| source.try_read::<16>(8));
    let ipv4 = match address.flatten().map(Ipv6Addr::from) {
        Some(Ipv6Addr::LOCALHOST) => Some(Ipv4Addr::LOCALHOST),
        other => other.and_then(|address| address.to_ipv4_mapped()),
    };
    ipv4.ok_or_else(|| {
        Refusal::new(
            DAT_INVALID_ADDRESS,
            DAT_INVALID_ADDRESS_UNSUPPORTED,
            "the address is a plain IPv6 address, or that of an IA that is not open; give the one \
             from the peer's dat_ia_query, an IPv4 or IPv4-mapped address, or ::1",
        )
    })
}

/// Zero where the port does not need it, or the consumer has cleared it.
fn gid(source: &impl Source, device: &DeviceInfo) -> Outcome<Gid> {
    if !device.routes_by_gid {
        return Ok(Gid::default());
    }
    if device.link_layer == LinkLayer::InfiniBand {
        let mut gid = device.gid;
        match source.read::<8>(8) {
            [0, 0, 0, 0, 0, 0, 0, 0] => return Ok(Gid::default()),
            // A subnet's prefix. A port that needs its GID would have put its GUID here.
            [0xfe, 0x80 | 0xc0, 0, 0, 0, 0, ..] => {}
            prefix if gid.0.starts_with(&prefix) => {}
            guid => {
                gid.0[8..].copy_from_slice(&guid);
                return Ok(gid);
            }
        }
    }
    let whole = source.try_read(0).map(|bytes| Address::from_bytes(&bytes));
    let whole = whole.filter(|address| address.queue_pair_type == Address::DATAGRAM);
    whole.map(|address| address.gid).ok_or_else(|| {
        Refusal::new(
            DAT_INVALID_ADDRESS,
            DAT_INVALID_ADDRESS_MALFORMED,
            "this port needs the peer's GID, and the address was cut short before its end; pass \
             all 28 bytes, or on InfiniBand set DAPL_GLOBAL_ROUTING=1 at the peer",
        )
    })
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transport::socket_address;
    use devices as select;
    use fabric::Route;
    use fabric::settings::Settings;

    /// A read past its end panics.
    impl Source for &[u8] {
        fn read<const N: usize>(&self, offset: usize) -> [u8; N] {
            self.try_read(offset).unwrap()
        }

        fn try_read<const N: usize>(&self, offset: usize) -> Option<[u8; N]> {
            self.get(offset..offset + N)?.try_into().ok()
        }
    }

    #[test]
    fn sixteen_bytes_give_the_gid_of_a_port_that_needs_it() {
        let gid = |guid: u128| Gid((0xfe80 << 112 | guid).to_be_bytes());
        let port = |routes_by_gid| DeviceInfo {
            link_layer: LinkLayer::InfiniBand,
            gid: gid(0x0002_c903_0000_0001),
            routes_by_gid,
            ..select::open("shm", 1, &Settings::default())
                .unwrap()
                .info()
                .clone()
        };
        let peer = Route {
            lid: 7,
            gid: gid(0x0002_c903_0000_0002),
            management_queue_pair: 9,
        };
        let published = |device| socket_address(&device, &Address::of_port(peer, None));
        let (needy, plain) = (published(port(true)), published(port(false)));
        let found = |bytes: &[u8], device| match parse(&bytes, &device) {
            Ok(Destination::Port { gid, .. }) => Some(gid),
            _ => None,
        };
        assert_eq!(found(&needy[..16], port(true)), Some(peer.gid));
        assert_eq!(found(&needy[..8], port(false)), Some(Gid::default()));
        assert_eq!(found(&plain, port(true)), Some(peer.gid));
        assert_eq!(found(&plain[..16], port(true)), None);
        assert_eq!(
            found(&[&plain[..16], &[0x55; 12]].concat(), port(true)),
            None
        );
    }
}
