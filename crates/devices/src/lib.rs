//! Turns the device of a dat.conf line, as people name it, into an open port.

#![deny(unsafe_code)]

#[cfg(feature = "testing")]
#[allow(unsafe_code)]
pub mod testing;

use std::any::Any;
use std::sync::Arc;

use fabric::settings::{Network, Settings};
use fabric::{Device, DeviceInfo};
use sys::error::Result;
use verbs::{Inventory, Machine, choice};

pub use soft::{Interface, choose_interface, interfaces, libfabric_version};
pub use verbs::choice::PortSummary;

/// `device` is `shm`, `auto`, a verbs device, a network interface, a local IPv4 address or the name of a
/// [`Network`].
pub fn open(device: &str, port: u8, settings: &Settings) -> Result<Arc<dyn Device>> {
    #[cfg(feature = "testing")]
    if let Some(device) = testing::planned(device, settings) {
        return device;
    }
    if let Some(network) = Network::named(device) {
        return soft::open_network(&network, settings);
    }
    if device.eq_ignore_ascii_case("shm") {
        return soft::open(settings);
    }
    let machine = Machine::survey()?;
    if choice::stands_for_shm(device, &machine) {
        log::debug!("{device} means shm: this machine has no verbs device");
        return soft::open(settings);
    }
    let (adapter, choice) = choice::choose(&machine, device, port, settings)?;
    verbs::open(adapter, choice, settings)
}

pub fn is_verbs(device: &dyn Device) -> bool {
    (device as &dyn Any).is::<verbs::Device>()
}

/// What [`open`] would report. It opens no port to the network, so such a device has no address.
pub fn describe(device: &str, port: u8, settings: &Settings) -> Result<DeviceInfo> {
    match Network::named(device) {
        Some(network) => soft::describe_network(&network, settings),
        None => Ok(open(device, port, settings)?.info().clone()),
    }
}

/// Every verbs device by name, with its ports or the reason why it does not open.
pub fn list() -> Result<Vec<(String, Result<Vec<PortSummary>>)>> {
    let machine = Machine::survey()?;
    if let Some(error) = &machine.unloadable {
        let found = std::fs::read_dir("/sys/class/infiniband")
            .into_iter()
            .flatten()
            .flatten();
        let names = found.map(|entry| entry.file_name().to_string_lossy().into_owned());
        let unusable = |name: String| (name.clone(), Err(error.clone().during(name)));
        return Ok(names.map(unusable).collect());
    }
    let devices = machine.device_names().into_iter();
    Ok(devices
        .map(|name| (name.to_owned(), choice::summarise(&machine, name)))
        .collect())
}
