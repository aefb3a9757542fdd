//! Which port, GID and partition a name means. It only reads an [`Inventory`].

use std::net::{Ipv4Addr, Ipv6Addr};

use super::inventory::{GidEntry, Interface, Inventory, Port, PortTables};
use super::partition::{FULL_MEMBER, Partition};
use fabric::settings::Settings;
use fabric::{Gid, LinkLayer};
use sys::error::{Error, ErrorKind, Result};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Choice {
    pub device: String,
    pub port: u8,
    pub link_layer: LinkLayer,
    pub gid_index: u8,
    pub gid: Gid,
    /// Where RDMA CM finds this port.
    pub address: Option<Ipv4Addr>,
    /// That of connection management, and of data unless `DAPL_IB_PKEY` names another.
    pub partition: Partition,
    /// What opens the same partition again: the device, or an interface in another than the first.
    pub name: String,
}

#[derive(Clone, Debug)]
pub struct PortSummary {
    pub port: Port,
    pub interfaces: Vec<Interface>,
    /// The GID that an open would send from with no variable set.
    pub source: Option<GidEntry>,
}

pub fn is_auto(name: &str) -> bool {
    name.eq_ignore_ascii_case("auto")
}

/// `port` counts only after a device's name.
pub fn choose<I: Inventory>(
    machine: &I,
    name: &str,
    port: u8,
    settings: &Settings,
) -> Result<(I::Adapter, Choice)> {
    let interfaces = machine.interfaces()?;
    if machine.device_names().contains(&name) {
        let adapter = machine.open(name)?;
        let ports = adapter.ports()?;
        let Some(found) = ports.iter().find(|found| found.number == port) else {
            let last = ports.len();
            let cause = format!("{name} has no port {port}; its ports are 1 to {last}");
            return Err(Error::new(ErrorKind::BadPort, cause));
        };
        let choice = configure(name, &adapter, found, &interfaces, None, settings)?;
        return Ok((adapter, choice));
    }
    if is_auto(name) {
        return search(machine, name, &interfaces, None, settings, |_| true);
    }
    let address = name.parse().ok();
    let mut named = interfaces;
    named.retain(|interface| match address {
        Some(_) => interface.address == address,
        None => interface.name == name,
    });
    if named.is_empty() {
        return Err(absent(machine, name));
    }
    let carries = |port: &Port| named.iter().any(|interface| port.carries(interface));
    search(machine, name, &named, named.first(), settings, carries)
}

/// The first usable port of those that are `wanted`, or why there is none.
fn search<I: Inventory>(
    machine: &I,
    name: &str,
    interfaces: &[Interface],
    named: Option<&Interface>,
    settings: &Settings,
    wanted: impl Fn(&Port) -> bool,
) -> Result<(I::Adapter, Choice)> {
    let mut refusals = Vec::new();
    let names = machine.device_names();
    for device in names.into_iter().filter(|name| machine.can_serve(name)) {
        let opened = machine
            .open(device)
            .and_then(|adapter| Ok((adapter.ports()?, adapter)));
        let (ports, adapter) = match opened {
            Ok(opened) => opened,
            Err(error) if error.kind == ErrorKind::Exhausted => return Err(error),
            Err(error) if is_auto(name) => {
                refusals.push(error.to_string());
                continue;
            }
            Err(_) => continue,
        };
        for port in ports.iter().filter(|port| wanted(port)) {
            match configure(device, &adapter, port, interfaces, named, settings) {
                Ok(choice) => return Ok((adapter, choice)),
                Err(error) if error.kind == ErrorKind::BadPort => refusals.push(error.to_string()),
                Err(error) => return Err(error),
            }
        }
    }
    if refusals.is_empty() {
        return Err(absent(machine, name));
    }
    Err(Error::new(ErrorKind::BadPort, refusals.join("; ")))
}

fn absent(machine: &impl Inventory, name: &str) -> Error {
    let devices = match machine.device_names().join(", ") {
        none if none.is_empty() => "this machine has no verbs device, only shm".to_owned(),
        some => format!("the devices are {some} and shm"),
    };
    let cause =
        format!("{name:?} is not a verbs device, nor an interface or address of one; {devices}");
    Error::new(ErrorKind::NoDevice, cause)
}

fn configure(
    device: &str,
    adapter: &impl PortTables,
    port: &Port,
    interfaces: &[Interface],
    named: Option<&Interface>,
    settings: &Settings,
) -> Result<Choice> {
    let refuse = |kind, why: &str| Error::new(kind, format!("{device} port {} {why}", port.number));
    if !port.is_active() {
        let why = format!("is {}, not ACTIVE", port.state);
        return Err(refuse(ErrorKind::BadPort, &why));
    }
    let source = match settings.gid_index {
        Some(index) => {
            let found = port.gids.iter().find(|entry| entry.index == index);
            found.copied().ok_or_else(|| {
                let shown = |it: &GidEntry| format!("{} ({})", it.index, Ipv6Addr::from(it.gid.0));
                let present = port.gids.iter().map(shown).collect::<Vec<_>>().join(", ");
                let why = format!("has no GID at DAPL_GID_INDEX={index}, only at {present}");
                refuse(ErrorKind::Invalid, &why)
            })
        }
        None => port.default_source(interfaces).ok_or_else(|| {
            let why =
                "has no GID for an IPv4 address: give its interface one, or set DAPL_GID_INDEX";
            refuse(ErrorKind::BadPort, why)
        }),
    }?;
    let first_key = adapter.partition_key(port.number, 0)?;
    let (name, key) = (named.and_then(|it| Some((it.name.as_str(), it.partition_key?))))
        .filter(|(_, key)| key | FULL_MEMBER != first_key | FULL_MEMBER)
        .unwrap_or((device, first_key));
    let partition = Partition::Like(key);
    // Checked now, so that a missing key fails the open and not the first protection domain.
    for needed in [partition, partition.for_data(settings)] {
        (needed.index(adapter, port.number)).map_err(|error| error.during(device))?;
    }
    let first_address = || port.among(interfaces).iter().find_map(|it| it.address);
    Ok(Choice {
        device: device.to_owned(),
        port: port.number,
        link_layer: port.link_layer,
        gid_index: source.index,
        gid: source.gid,
        address: source.gid.ipv4().or_else(first_address),
        partition,
        name: name.to_owned(),
    })
}

pub fn summarise(machine: &impl Inventory, device: &str) -> Result<Vec<PortSummary>> {
    let interfaces = machine.interfaces()?;
    let summary = |port: Port| PortSummary {
        interfaces: port.among(&interfaces),
        source: port.default_source(&interfaces),
        port,
    };
    let ports = machine.open(device)?.ports()?;
    Ok(ports.into_iter().map(summary).collect())
}

/// An MPI takes the first line that opens, so a machine with an adapter that can serve must not lose it to `shm`.
pub fn stands_for_shm(device: &str, machine: &impl Inventory) -> bool {
    let names = machine.device_names();
    (is_auto(device) || device == "scif0") && !names.iter().any(|name| machine.can_serve(name))
}

#[cfg(test)]
mod tests {
    use super::super::testing::Stub;
    use super::*;

    fn open(machine: &Stub, name: &str, port: u8, settings: Settings) -> Result<Choice> {
        choose(machine, name, port, &settings).map(|(_, choice)| choice)
    }

    fn plain(name: &str, port: u8) -> Result<Choice> {
        open(&Stub::cluster_node(), name, port, Settings::default())
    }

    fn place(name: &str, port: u8) -> String {
        let Choice {
            device,
            port,
            gid_index,
            address,
            ..
        } = plain(name, port).unwrap();
        format!("{device} {port} gid {gid_index} at {}", address.unwrap())
    }

    #[test]
    fn the_version_2_gid_of_the_primary_ipv4_address_is_chosen() {
        assert_eq!(place("mlx5_0", 1), "mlx5_0 1 gid 3 at 192.0.2.1");
        assert_eq!(
            plain("mlx5_0", 1).unwrap().gid.ipv4(),
            "192.0.2.1".parse().ok()
        );
    }

    #[test]
    fn interfaces_aliases_and_addresses_find_their_port_and_gid() {
        assert_eq!(place("eth2", 0), "mlx5_0 1 gid 3 at 192.0.2.1");
        assert_eq!(place("eth2:ib", 1), "mlx5_0 1 gid 5 at 192.0.2.9");
        assert_eq!(place("192.0.2.9", 0), "mlx5_0 1 gid 5 at 192.0.2.9");
        for name in ["ib1", "198.51.100.1"] {
            assert_eq!(place(name, 0), "mlx4_0 2 gid 0 at 198.51.100.1");
        }
    }

    #[test]
    fn an_adapter_without_version_2_uses_version_1() {
        let mut machine = Stub::cluster_node();
        machine.devices[1].1[0].gids.retain(|entry| !entry.roce_v2);
        assert_eq!(
            open(&machine, "eth2", 0, Settings::default())
                .unwrap()
                .gid_index,
            2
        );
    }

    #[test]
    fn auto_takes_the_first_active_port_or_says_why_there_is_none() {
        assert_eq!(place("auto", 1), "mlx4_0 2 gid 0 at 198.51.100.1");
        let machine = Stub::cluster_node().with_ports_down();
        let error = open(&machine, "auto", 1, Settings::default()).unwrap_err();
        assert_eq!(error.kind, ErrorKind::BadPort);
        assert!(
            error.to_string().contains("mlx5_0 port 1 is DOWN"),
            "{error}"
        );
    }

    #[test]
    fn a_port_that_is_missing_or_down_is_a_bad_port() {
        for (name, port) in [("mlx4_0", 0), ("mlx4_0", 1), ("mlx4_0", 3), ("ib0", 0)] {
            assert_eq!(plain(name, port).unwrap_err().kind, ErrorKind::BadPort);
        }
    }

    #[test]
    fn an_absent_device_lists_the_present_ones_without_opening_them() {
        let machine = Stub::cluster_node();
        for name in ["qib0", "scif0", "mic0:ib", "203.0.113.7"] {
            let error = open(&machine, name, 1, Settings::default()).unwrap_err();
            assert_eq!(error.kind, ErrorKind::NoDevice);
            assert!(error.to_string().contains("mlx4_0, mlx5_0"), "{error}");
        }
        assert_eq!(machine.opens.get(), 0);
        assert_eq!(plain("lo", 0).unwrap_err().kind, ErrorKind::NoDevice);
    }

    #[test]
    fn a_roce_port_without_an_address_needs_a_gid_index() {
        let mut machine = Stub::cluster_node();
        machine.interfaces.clear();
        let with = |gid_index| {
            open(
                &machine,
                "mlx5_0",
                1,
                Settings {
                    gid_index,
                    ..Settings::default()
                },
            )
        };
        assert_eq!(with(Some(1)).unwrap().gid_index, 1);
        for refused in [None, Some(9)] {
            assert!(
                with(refused)
                    .unwrap_err()
                    .to_string()
                    .contains("DAPL_GID_INDEX")
            );
        }
    }

    #[test]
    fn a_child_interface_means_its_partition_in_either_membership() {
        // The indices of connection management and of data.
        let indices = |name, ib_pkey| {
            let settings = Settings {
                ib_pkey,
                ..Settings::default()
            };
            let (adapter, choice) = choose(&Stub::cluster_node(), name, 0, &settings)?;
            let partitions = [choice.partition, choice.partition.for_data(&settings)];
            Ok::<_, Error>(partitions.map(|it| it.index(&adapter, choice.port).unwrap()))
        };
        for (name, variable, expected) in [
            ("ib1", 0, [0, 0]),
            ("auto", 0, [0, 0]),
            ("ib1", 0x8002, [0, 2]),
            ("ib1.8001", 0, [1, 1]),
            ("ib1.8002", 0, [2, 2]),
            ("198.51.100.129", 0, [2, 2]),
            ("ib1.8002", 0x0001, [2, 1]),
        ] {
            assert_eq!(indices(name, variable).unwrap(), expected, "{name}");
        }
        let error = indices("ib1.8003", 0).unwrap_err().to_string();
        assert!(error.contains("lacks the partition key 0x8003"), "{error}");
        assert_eq!(place("ib1.8002", 0), "mlx4_0 2 gid 0 at 198.51.100.129");
    }

    #[test]
    fn a_partition_key_finds_its_index_by_all_16_bits_or_fails_the_open() {
        for name in ["mlx4_0", "auto"] {
            let with = |ib_pkey| {
                let settings = Settings {
                    ib_pkey,
                    ..Settings::default()
                };
                let (adapter, choice) = choose(&Stub::cluster_node(), name, 2, &settings)?;
                let partition = choice.partition.for_data(&settings);
                Ok::<_, Error>(partition.index(&adapter, choice.port).unwrap())
            };
            assert_eq!(with(0).unwrap(), 0);
            assert_eq!(with(0x8002).unwrap(), 2);
            let error = with(0x8001).unwrap_err();
            assert!(error.to_string().contains("DAPL_IB_PKEY=0x8001"), "{error}");
        }
    }

    #[test]
    fn auto_passes_over_iwarp() {
        let mut machine = Stub::cluster_node();
        let ports = machine.devices[1].1.clone();
        machine.devices.insert(0, ("iwarp0", ports));
        let chosen = open(&machine, "auto", 1, Settings::default()).unwrap();
        assert_eq!(chosen.device, "mlx4_0");
        assert!(!stands_for_shm("auto", &machine));
        machine.devices.truncate(1);
        assert!(stands_for_shm("auto", &machine));
    }

    #[test]
    fn only_auto_and_scif0_mean_shm_and_only_with_no_device_at_all() {
        for name in ["auto", "AUTO", "scif0"] {
            assert!(stands_for_shm(name, &Stub::default()));
            assert!(!stands_for_shm(
                name,
                &Stub::cluster_node().with_ports_down()
            ));
        }
        for name in ["mlx4_0", "ib0", "scif1", "192.0.2.1"] {
            assert!(!stands_for_shm(name, &Stub::default()));
        }
    }
}
