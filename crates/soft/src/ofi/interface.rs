//! The interface that a device name means.

use std::net::Ipv4Addr;

use nix::net::if_::InterfaceFlags;
use sys::error::{Error, ErrorKind, Result};

#[derive(Clone, Debug)]
pub struct Interface {
    pub name: String,
    pub address: Ipv4Addr,
}

/// Those that are up, once for each IPv4 address.
pub fn list() -> Result<Vec<Interface>> {
    let entries = nix::ifaddrs::getifaddrs().map_err(|error| Error::system("getifaddrs", error))?;
    let up = entries.filter(|it| it.flags.contains(InterfaceFlags::IFF_UP));
    let addressed = up.filter_map(|it| {
        Some(Interface {
            address: it.address?.as_sockaddr_in()?.ip(),
            name: it.interface_name,
        })
    });
    Ok(addressed.collect())
}

/// `device` is an interface, a local address, or `auto` for the interface of the default route.
pub fn choose(device: &str) -> Result<Interface> {
    let name = if device.eq_ignore_ascii_case("auto") {
        let routes = std::fs::read_to_string("/proc/net/route")
            .map_err(|error| Error::system("reading /proc/net/route", error))?;
        let cause =
            "this host has no default route for `auto` to follow; name an interface or an address";
        default_route(&routes)
            .ok_or_else(|| Error::new(ErrorKind::BadPort, cause))?
            .to_owned()
    } else {
        device.to_owned()
    };
    let is_meant = |it: &Interface| it.name == name || name.parse() == Ok(it.address);
    let found = list()?.into_iter().find(is_meant);
    found.ok_or_else(|| {
        let cause = format!(
            "{name:?} is neither an interface that is up with an IPv4 address, nor such an address"
        );
        Error::new(ErrorKind::NoDevice, cause)
    })
}

fn default_route(table: &str) -> Option<&str> {
    let defaults = table.lines().filter_map(|line| {
        let fields: Vec<_> = line.split_whitespace().collect();
        let [name, "00000000", _, _, _, _, metric, "00000000", ..] = fields[..] else {
            return None;
        };
        (name != "*").then_some((metric.parse::<u32>().ok()?, name))
    });
    Some(defaults.min_by_key(|&(metric, _)| metric)?.1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_default_route_is_the_one_with_the_least_metric() {
        let table = "Iface\tDestination\tGateway\tFlags\tRefCnt\tUse\tMetric\tMask\tMTU\n\
                     wlan0\t00000000\t0101A8C0\t0003\t0\t0\t600\t00000000\t0\n\
                     tun0\t00000000\t0100080A\t0003\t0\t0\t0\t00000080\t0\n\
                     eth0\t00000000\t0100000A\t0003\t0\t0\t100\t00000000\t0\n\
                     eth1\t0000010A\t00000000\t0001\t0\t0\t0\t0000FFFF\t0\n";
        assert_eq!(default_route(table), Some("eth0"));
        assert_eq!(default_route(table.lines().next().unwrap()), None);
    }
}
