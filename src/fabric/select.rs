//! Turns the device of a dat.conf line, as people name it, into an open port.

use std::sync::Arc;

use super::Device;
use super::verbs::choice::{self, Inventory};
use super::verbs::{self, Machine};
use crate::error::Result;
use crate::settings::Settings;

pub use super::verbs::choice::PortSummary;

/// `device` is `shm`, `auto`, a verbs device, a network interface or a local IPv4 address.
pub fn open(device: &str, port: u8, settings: &Settings) -> Result<Arc<dyn Device>> {
    #[cfg(test)]
    if let Some(device) = super::faulty::planned(device, settings) {
        return device;
    }
    if device.eq_ignore_ascii_case("shm") {
        return super::shm::open(settings);
    }
    let machine = Machine::survey()?;
    if stands_for_shm(device, &machine) {
        log::debug!("{device} means shm: this machine has no verbs device");
        return super::shm::open(settings);
    }
    let (adapter, choice) = choice::choose(&machine, device, port, settings)?;
    verbs::open(adapter, choice, settings)
}

/// Every verbs device by name, with its ports or the reason why it does not open.
pub fn list() -> Result<Vec<(String, Result<Vec<PortSummary>>)>> {
    let machine = Machine::survey()?;
    let devices = machine.device_names().into_iter();
    Ok(devices
        .map(|name| (name.to_owned(), choice::summarise(&machine, name)))
        .collect())
}

/// An MPI takes the first line that opens, so a machine with any adapter must not lose it to `shm`.
fn stands_for_shm(device: &str, machine: &impl Inventory) -> bool {
    (choice::is_auto(device) || device == "scif0") && machine.device_names().is_empty()
}

#[cfg(test)]
mod tests {
    use super::verbs::stub::Stub;
    use super::*;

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
