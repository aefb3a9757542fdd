//! Chooses between a device of our own and the daemon.

use std::sync::Arc;

use super::{Description, Observer, Transport, direct};
use crate::error::Result;
use crate::fabric::{self, Device};
use crate::settings::{InstanceData, Protocol, Settings};

pub fn open(
    instance: &InstanceData,
    settings: &Settings,
    observer: Observer,
) -> Result<Arc<dyn Transport>> {
    let device = open_device(instance, settings)?;
    direct::open(device, &options(instance, settings), observer)
}

/// What `open` would report, with no thread, and with 0 for the management queue pair.
pub fn describe(instance: &InstanceData, settings: &Settings) -> Result<Description> {
    let device = open_device(instance, settings)?;
    Ok(options(instance, settings).describe(device.info(), 0))
}

fn open_device(instance: &InstanceData, settings: &Settings) -> Result<Arc<dyn Device>> {
    let max_inline = settings.max_inline.or(match instance.protocol {
        Protocol::Mcm => Some(256),
        Protocol::Ucm => Some(64),
    });
    let settings = Settings {
        max_inline,
        ..settings.clone()
    };
    fabric::select::open(&instance.device, instance.port, &settings)
}

fn options<'a>(instance: &InstanceData, settings: &'a Settings) -> direct::Options<'a> {
    let chosen = instance.read.or(settings.mcm_rdma_read);
    direct::Options {
        protocol: instance.protocol,
        advertises_read: chosen.unwrap_or(true),
        settings,
    }
}
