//! The verbs devices of this machine.

use std::io;

use super::adapter::{Adapter, text};
use super::handle::unless_exhausted;
use super::interfaces;
use super::inventory::{Interface, Inventory};
use super::libraries::*;
use sys::error::{Error, ErrorKind, Result};

#[derive(Default)]
pub struct Machine {
    list: *mut *mut ibv_device,
    devices: Vec<(String, *mut ibv_device)>,
    /// Why libibverbs does not load. There are no devices then.
    pub unloadable: Option<Error>,
}

impl Machine {
    pub fn survey() -> Result<Self> {
        let (mut machine, mut count) = (Self::default(), 0);
        machine.unloadable = load_verbs().inspect_err(|it| log::debug!("{it}")).err();
        if machine.unloadable.is_none() {
            // SAFETY: `count` is writable.
            machine.list = unsafe { ibv_get_device_list(&mut count) };
            if machine.list.is_null() {
                // Any other failure says that the kernel has no verbs.
                let error = Error::system("ibv_get_device_list", io::Error::last_os_error());
                count = unless_exhausted(Err(error))?.unwrap_or(0);
            }
        }
        for index in 0..count as usize {
            // SAFETY: the list has `count` devices, each with a name.
            machine.devices.push(unsafe {
                let device = *machine.list.add(index);
                (text(ibv_get_device_name(device)), device)
            });
        }
        if count == 0 {
            check_room_to_search()?;
        }
        Ok(machine)
    }

    fn device(&self, name: &str) -> *mut ibv_device {
        let found = self.devices.iter().find(|(known, _)| known == name);
        found.expect("the name is from device_names").1
    }
}

/// Short of descriptors, libibverbs does not load, or reports no devices and no error.
fn check_room_to_search() -> Result<()> {
    const NEEDED: usize = 3;
    let held: io::Result<Vec<_>> = (0..NEEDED).map(|_| std::fs::File::open("/")).collect();
    unless_exhausted(held.map_err(|it| Error::system("listing the verbs devices", it))).map(drop)
}

impl Drop for Machine {
    fn drop(&mut self) {
        if !self.list.is_null() {
            // SAFETY: the list is ours. Devices that are open stay valid.
            unsafe { ibv_free_device_list(self.list) }
        }
    }
}

impl Inventory for Machine {
    type Adapter = Adapter;

    fn device_names(&self) -> Vec<&str> {
        self.devices.iter().map(|(name, _)| name.as_str()).collect()
    }

    fn can_serve(&self, name: &str) -> bool {
        // SAFETY: the list keeps the device alive.
        unsafe { (*self.device(name)).transport_type == ibv_transport_type::IBV_TRANSPORT_IB }
    }

    fn open(&self, name: &str) -> Result<Adapter> {
        if !self.can_serve(name) {
            let cause = format!("{name} is neither InfiniBand nor RoCE");
            return Err(Error::new(ErrorKind::BadPort, cause));
        }
        // SAFETY: the list keeps the device alive.
        unsafe { Adapter::open(self.device(name)) }.map_err(|error| error.during(name))
    }

    fn interfaces(&self) -> Result<Vec<Interface>> {
        match self.devices.is_empty() {
            true => Ok(Vec::new()),
            false => interfaces::list(),
        }
    }
}
