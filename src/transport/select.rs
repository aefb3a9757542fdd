//! Chooses between a device of our own and the daemon.

use std::path::Path;
use std::sync::Arc;

use super::{direct, proxied};
use crate::transport::seam::{Description, Observer, Transport};
use fabric::settings::{DEFAULT_PROXY_SOCKET, InstanceData, Protocol, Role, Settings};
use fabric::{Device, DeviceInfo};
use proxy::link::{self, Link};
use sys::error::{Error, ErrorKind, Result};

/// The SCIF node of the host. Every other is a card.
const HOST_NODE: u16 = 0;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Choice {
    /// The link to the daemon, or `None` for the direct transport.
    over: Option<Over>,
    /// With no role, the daemon chooses MSS or MXS by where the adapter sits.
    role: Option<Role>,
    advertises_read: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Over {
    Unix,
    Scif,
}

pub fn open(
    instance: &InstanceData,
    settings: &Settings,
    observer: Observer,
) -> Result<Arc<dyn Transport>> {
    let entry = ConfEntry::new(instance, settings)?;
    let Some(over) = entry.choice.over else {
        if instance.role.is_none() && instance.proxy != Path::new(DEFAULT_PROXY_SOCKET) {
            log::warn!("proxy= has no effect without role=, so this IA does not use mpxyd");
        }
        return direct::open(entry.device()?, &entry.direct(), observer);
    };
    // The device first: an MPI probes for many that are absent.
    let device = (!entry.is_mfo()).then(|| entry.device()).transpose()?;
    proxied::open(entry.link(over)?, entry.proxied(device), observer)
}

/// What `open` would report, with no thread. The management queue pair may be 0. Only MFO needs the
/// daemon for it.
pub fn describe(instance: &InstanceData, settings: &Settings) -> Result<Description> {
    let entry = ConfEntry::new(instance, settings)?;
    let options = entry.proxied(None);
    match entry.choice.over {
        None => Ok(entry.direct().describe(&entry.describe_device()?, 0)),
        // With `ofi=`, asking the daemon would make it open a port to the network.
        Some(over) if entry.is_mfo() && instance.ofi.is_none() => {
            proxied::describe(entry.link(over)?, options)
        }
        Some(_) => Ok(options.describe_own_device(&entry.describe_device()?)),
    }
}

/// `scif_node` gives `None` on a machine with no SCIF. Asking loads a library, so UCM does not.
fn choose(
    instance: &InstanceData,
    settings: &Settings,
    scif_node: impl FnOnce() -> Option<u16>,
) -> Result<Choice> {
    let reads = |by_default| (instance.read.or(settings.mcm_rdma_read)).unwrap_or(by_default);
    let direct = |by_default| Choice {
        over: None,
        role: None,
        advertises_read: reads(by_default),
    };
    if instance.protocol == Protocol::Ucm {
        return match instance.role {
            None | Some(Role::Hst) => Ok(direct(true)),
            Some(role) => {
                let cause = format!("role={role} needs cm=mcm: mpxyd does not speak UCM");
                Err(Error::new(ErrorKind::Invalid, cause))
            }
        };
    }
    let node = scif_node();
    let on_card = node.is_some_and(|node| node != HOST_NODE);
    let lacks_verbs = ["qib", "hfi"].map(|name| instance.device.contains(name));
    let role = match instance.role {
        None if on_card => (settings.mcm_mfo || lacks_verbs.contains(&true)).then_some(Role::Mfo),
        None if settings.mcm_always_proxy => None,
        None | Some(Role::Hst) => return Ok(direct(node.is_none())),
        forced => forced,
    };
    let names_socket = instance.proxy != Path::new(DEFAULT_PROXY_SOCKET);
    let by_original_rule = on_card || node.is_some() && settings.mcm_always_proxy;
    let over = match by_original_rule && !names_socket {
        true => Over::Scif,
        false => Over::Unix,
    };
    Ok(Choice {
        over: Some(over),
        role,
        advertises_read: over == Over::Unix && reads(node.is_none()),
    })
}

/// A dat.conf line, with the defaults that follow from its protocol.
struct ConfEntry<'a> {
    instance: &'a InstanceData,
    device_name: String,
    settings: Settings,
    choice: Choice,
}

impl<'a> ConfEntry<'a> {
    fn new(instance: &'a InstanceData, given: &Settings) -> Result<Self> {
        let choice = choose(instance, given, link::scif::own_node)?;
        let mut settings = given.clone();
        settings.max_inline = given.max_inline.or(match instance.protocol {
            _ if choice.role == Some(Role::Mfo) => None,
            Protocol::Mcm => Some(256),
            Protocol::Ucm => Some(64),
        });
        Ok(Self {
            instance,
            device_name: instance.device_name(),
            settings,
            choice,
        })
    }

    fn is_mfo(&self) -> bool {
        self.choice.role == Some(Role::Mfo)
    }

    fn device(&self) -> Result<Arc<dyn Device>> {
        devices::open(&self.device_name, self.instance.port, &self.settings)
    }

    fn describe_device(&self) -> Result<DeviceInfo> {
        devices::describe(&self.device_name, self.instance.port, &self.settings)
    }

    fn link(&self, over: Over) -> Result<Box<dyn Link>> {
        match over {
            Over::Unix => link::unix::connect(&self.instance.proxy),
            Over::Scif => link::scif::connect(self.settings.mcm_port_id),
        }
    }

    fn direct(&self) -> direct::Options<'_> {
        direct::Options {
            protocol: self.instance.protocol,
            advertises_read: self.choice.advertises_read,
            settings: &self.settings,
        }
    }

    fn proxied(&self, device: Option<Arc<dyn Device>>) -> proxied::Options<'_> {
        proxied::Options {
            device_name: &self.device_name,
            port: self.instance.port,
            role: self.choice.role,
            device,
            extended: self.choice.over == Some(Over::Unix),
            advertises_read: self.choice.advertises_read,
            settings: &self.settings,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Over::{Scif, Unix};
    use super::*;
    use fabric::settings::Role::{Mfo, Mss, Mxs};

    const NO_SCIF: Option<u16> = None;
    const HOST: Option<u16> = Some(0);
    const CARD: Option<u16> = Some(2);

    fn chosen(line: &str, variables: &str, node: Option<u16>) -> Result<Choice> {
        let value = |name: &str| {
            let mut variables = variables.split(' ').filter_map(|it| it.split_once('='));
            let found = variables.find(|(short, _)| name == format!("DAPL_MCM_{short}"));
            found.map(|(_, value)| value.into())
        };
        let settings = Settings::read(value).0;
        choose(&InstanceData::parse(line).unwrap(), &settings, || node)
    }

    #[test]
    fn a_host_is_direct_and_advertises_reads_where_no_card_can_be_its_peer() {
        for (line, variables, node, advertises_read) in [
            ("shm 1", "", NO_SCIF, true),
            ("qib0 1", "MFO=1", NO_SCIF, true),
            ("shm 1 proxy=/run/other", "", NO_SCIF, true),
            ("shm 1 read=off", "RDMA_READ=1", NO_SCIF, false),
            ("shm 1", "RDMA_READ=0", NO_SCIF, false),
            ("mlx4_0 1", "MFO=1", HOST, false),
            ("mlx4_0 1 read=on", "", HOST, true),
            ("mlx4_0 1", "RDMA_READ=1", HOST, true),
            ("mlx4_0 1 role=hst", "ALWAYS_PROXY=1", CARD, false),
            ("mlx4_0 1 cm=ucm", "ALWAYS_PROXY=1", CARD, true),
        ] {
            let choice = chosen(line, variables, node).unwrap();
            assert_eq!(choice.over, None, "{line}");
            assert_eq!(choice.advertises_read, advertises_read, "{line}");
        }
    }

    #[test]
    fn a_client_asks_for_its_role_on_its_link() {
        for (line, variables, node, role, over, advertises_read) in [
            ("mlx4_0 1 read=on", "", CARD, None, Scif, false),
            ("mlx4_0 1", "MFO=1", CARD, Some(Mfo), Scif, false),
            ("qib0 1", "", CARD, Some(Mfo), Scif, false),
            ("hfi1_0 1", "", CARD, Some(Mfo), Scif, false),
            ("qib0 1 role=mxs", "MFO=1", CARD, Some(Mxs), Scif, false),
            ("mlx4_0 1 proxy=/run/other", "", CARD, None, Unix, false),
            ("qib0 1", "ALWAYS_PROXY=1 MFO=1", HOST, None, Scif, false),
            ("shm 1", "ALWAYS_PROXY=1", NO_SCIF, None, Unix, true),
            ("shm 1 role=mss", "", NO_SCIF, Some(Mss), Unix, true),
            (
                "shm 1 role=mfo",
                "RDMA_READ=0",
                NO_SCIF,
                Some(Mfo),
                Unix,
                false,
            ),
            ("mlx4_0 1 role=mfo read=on", "", HOST, Some(Mfo), Unix, true),
        ] {
            let choice = chosen(line, variables, node).unwrap();
            assert_eq!(
                choice,
                Choice {
                    role,
                    over: Some(over),
                    advertises_read
                },
                "{line}"
            );
        }
    }

    #[test]
    fn ucm_has_no_proxy() {
        let error = chosen("shm 1 cm=ucm role=mfo", "", NO_SCIF).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Invalid);
    }
}
