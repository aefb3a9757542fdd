//! The devices and limits of this machine, whatever dat.conf says.

use std::fmt::{self, Display};

use devices::PortSummary;
use fabric::LinkLayer;
use fabric::logging::printable;
use rustix::process::{Resource, getrlimit};
use serde::Serialize;
use sys::remote_memory;

use crate::output::{BAD, Finding, GOOD, HEADING};

/// Below this, Intel MPI declines DAPL whatever the provider.
const LOW_LOCKED_MEMORY: u64 = 32 << 20;

#[derive(Serialize)]
pub struct Machine {
    ports: Vec<Port>,
    /// How `shm` copies; `None` if it cannot work.
    shm_copy_method: Option<&'static str>,
    /// `None` is unlimited.
    locked_memory_bytes: Option<u64>,
}

#[derive(Serialize)]
struct Port {
    device: String,
    port: u8,
    state: &'static str,
    link_layer: &'static str,
    lid: u16,
    gid: Option<String>,
    /// Each with its IPv4 address, if it has one.
    interfaces: Vec<String>,
}

impl Machine {
    pub fn survey(warnings: &mut Vec<Finding>) -> Self {
        let ports = ports(warnings);
        warnings.extend(ports.iter().filter_map(Port::trouble));
        let locked_memory_bytes = getrlimit(Resource::Memlock).current;
        if let Some(bytes) = locked_memory_bytes.filter(|&it| it < LOW_LOCKED_MEMORY) {
            let effect = match ports.is_empty() {
                true => "shm locks none, but without dapl-run Intel MPI wants 32 MiB",
                false => "all registered memory counts against it",
            };
            warnings.push(Finding::new(
                format!("locked memory is limited to {} KiB; {effect}", bytes >> 10),
                "`ulimit -l unlimited`, which `* - memlock unlimited` in /etc/security/limits.conf allows",
            ));
        }
        Self {
            ports,
            shm_copy_method: copy_method(warnings),
            locked_memory_bytes,
        }
    }
}

fn ports(warnings: &mut Vec<Finding>) -> Vec<Port> {
    let mut warn = |error| {
        let fix = "install rdma-core, run `ibv_devinfo`, and check the rights to /dev/infiniband";
        warnings.push(Finding::new(error, fix));
    };
    let mut ports = Vec::new();
    for (device, found) in devices::list().map_err(&mut warn).unwrap_or_default() {
        let found = found.map_err(&mut warn).unwrap_or_default();
        ports.extend(found.iter().map(|summary| Port::new(&device, summary)));
    }
    ports
}

fn copy_method(warnings: &mut Vec<Finding>) -> Option<&'static str> {
    if let Err(error) = remote_memory::open_own() {
        let problem = format!("shm and the proxy cannot work: {error}");
        warnings.push(Finding::new(problem, "mount -t proc proc /proc"));
        return None;
    }
    Some(soft::copy_method())
}

impl Port {
    fn new(device: &str, summary: &PortSummary) -> Self {
        let interfaces = summary.interfaces.iter().map(|it| match it.address {
            Some(address) => format!("{} {address}", it.name),
            None => it.name.clone(),
        });
        Self {
            device: device.into(),
            port: summary.port.number,
            state: summary.port.state,
            link_layer: match summary.port.link_layer {
                LinkLayer::Ethernet => "RoCE",
                _ => "InfiniBand",
            },
            lid: summary.port.lid,
            gid: summary.source.map(|entry| entry.gid.to_string()),
            interfaces: interfaces.collect(),
        }
    }

    fn trouble(&self) -> Option<Finding> {
        let interface = self.interfaces.first().and_then(|it| it.split(' ').next());
        let interface = interface.unwrap_or("INTERFACE");
        let problem = match self.state {
            "ACTIVE" if self.gid.is_some() => return None,
            "ACTIVE" => "has no IPv4 address",
            state => &format!("is {state}"),
        };
        let fix = match (self.state, self.link_layer) {
            ("ACTIVE", _) => &format!("ip address add ADDRESS/PREFIX dev {interface}"),
            (_, "RoCE") => &format!("check the cable, and `ip link set {interface} up`"),
            ("DOWN", _) => "check the cable and the switch with `ibstat`",
            _ => "start a subnet manager, such as `opensm`, on the fabric",
        };
        let problem = format!("{} port {} {problem}", self.device, self.port);
        Some(Finding::new(problem, fix))
    }
}

impl Display for Machine {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.locked_memory_bytes {
            Some(bytes) => writeln!(out, "locked memory: {} KiB", bytes >> 10),
            None => writeln!(out, "locked memory: unlimited"),
        }?;
        writeln!(out, "\n{HEADING}Devices{HEADING:#}")?;
        for port in &self.ports {
            let style = if port.trouble().is_some() { BAD } else { GOOD };
            let name = printable(format_args!("{} port {}", port.device, port.port));
            let (state, link_layer) = (port.state, port.link_layer);
            write!(out, "  {name:18} {style}{state}{style:#}, {link_layer}")?;
            if port.lid != 0 {
                write!(out, ", LID {}", port.lid)?;
            }
            port.interfaces
                .iter()
                .try_for_each(|it| write!(out, ", {}", printable(it)))?;
            writeln!(out)?;
        }
        match self.shm_copy_method {
            Some(method) => writeln!(out, "  {:18} {method}", "shm"),
            None => writeln!(out, "  {:18} {BAD}unusable{BAD:#}", "shm"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_that_is_not_ready_gets_the_fix_for_its_kind() {
        let fix = |state, link_layer, gid: Option<&str>| {
            let port = Port {
                device: "d".into(),
                port: 1,
                state,
                link_layer,
                lid: 0,
                gid: gid.map(Into::into),
                interfaces: vec!["eth1 192.0.2.1".into()],
            };
            port.trouble().map(|it| it.fix)
        };
        assert_eq!(fix("ACTIVE", "RoCE", Some("g")), None);
        assert!(fix("ACTIVE", "RoCE", None).unwrap().ends_with("dev eth1"));
        assert!(
            fix("DOWN", "RoCE", None)
                .unwrap()
                .contains("ip link set eth1 up")
        );
        assert!(
            fix("DOWN", "InfiniBand", Some("g"))
                .unwrap()
                .contains("cable")
        );
        assert!(
            fix("INIT", "InfiniBand", Some("g"))
                .unwrap()
                .contains("opensm")
        );
    }
}
