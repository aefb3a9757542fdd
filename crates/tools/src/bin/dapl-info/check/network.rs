//! What `ofi=` can use to reach other hosts.

use std::fmt::{self, Display};

use fabric::logging::printable;
use serde::Serialize;

use crate::output::{Finding, HEADING};

#[derive(Serialize)]
pub struct Network {
    interfaces: Vec<Interface>,
    /// Its version, or why it does not load. With no interface it is not tried, since that is slow.
    libfabric: Option<Libfabric>,
}

#[derive(Serialize)]
struct Interface {
    name: String,
    address: String,
    is_auto: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Libfabric {
    Version(String),
    Error(String),
}

impl Network {
    pub fn survey(warnings: &mut Vec<Finding>) -> Self {
        let all = devices::interfaces().unwrap_or_else(|error| {
            warnings.push(Finding::new(error, "allow netlink sockets, or use no ofi="));
            Vec::new()
        });
        let auto = devices::choose_interface("auto").ok().map(|it| it.address);
        let outward = all.into_iter().filter(|it| !it.address.is_loopback());
        let interfaces: Vec<_> = outward
            .map(|it| Interface {
                is_auto: auto == Some(it.address),
                name: it.name,
                address: it.address.to_string(),
            })
            .collect();
        let libfabric = (!interfaces.is_empty()).then(|| match devices::libfabric_version() {
            Ok(version) => Libfabric::Version(version),
            Err(error) => Libfabric::Error(error.to_string()),
        });
        Self {
            interfaces,
            libfabric,
        }
    }
}

impl Display for Network {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{HEADING}Interfaces for ofi={HEADING:#}")?;
        for it in &self.interfaces {
            let remark = match it.is_auto {
                true => ", the default route, which ofa-v2-tcp uses",
                false => "",
            };
            writeln!(out, "  {:18} {}{remark}", printable(&it.name), it.address)?;
        }
        match &self.libfabric {
            Some(Libfabric::Version(text) | Libfabric::Error(text)) => {
                writeln!(out, "  {:18} {}", "libfabric", printable(text))
            }
            None => writeln!(out, "  None but loopback is up with an IPv4 address."),
        }
    }
}
