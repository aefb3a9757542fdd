//! This machine's network interfaces.

use nix::ifaddrs::getifaddrs;

use super::inventory::Interface;
use sys::error::{Error, Result};

pub fn list() -> Result<Vec<Interface>> {
    let (mut links, mut addressed) = (Vec::new(), Vec::new());
    // The links come before their addresses.
    for entry in getifaddrs().map_err(|error| Error::system("getifaddrs", error))? {
        let (name, socket) = (entry.interface_name, entry.address.as_ref());
        let link_name = name.split(':').next();
        if let Some(link) = socket.and_then(|it| it.as_link_addr()) {
            let is_ipoib = link.hatype() == libc::ARPHRD_INFINIBAND;
            links.push(Interface {
                index: link.ifindex() as u32,
                address: None,
                port_guid: is_ipoib.then(|| port_guid(&name)).flatten(),
                partition_key: is_ipoib.then(|| partition_key(&name)).flatten(),
                name,
            });
        } else if let Some(socket) = socket.and_then(|it| it.as_sockaddr_in())
            && let Some(link) = links.iter().find(|link| Some(&*link.name) == link_name)
        {
            addressed.push(Interface {
                name,
                address: Some(socket.ip()),
                ..*link
            });
        }
    }
    links.retain(|link| addressed.iter().all(|other| other.index != link.index));
    Ok([links, addressed].concat())
}

/// An IPoIB hardware address has 20 bytes, too many for `sockaddr_ll`, and ends in the GUID.
fn port_guid(interface: &str) -> Option<[u8; 8]> {
    let address = std::fs::read_to_string(format!("/sys/class/net/{interface}/address")).ok()?;
    let digits: String = address.trim().split(':').skip(12).collect();
    u64::from_str_radix(&digits, 16).ok().map(u64::to_be_bytes)
}

/// The kernel sets the bit of full membership, whatever the port's table has.
fn partition_key(interface: &str) -> Option<u16> {
    let key = std::fs::read_to_string(format!("/sys/class/net/{interface}/pkey")).ok()?;
    u16::from_str_radix(key.trim().trim_start_matches("0x"), 16).ok()
}
