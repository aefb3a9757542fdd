//! Direct transports of one process, joined by the `shm` fabric.

mod connections;
mod failures;
mod proxy_in;

use std::sync::mpsc::channel;
use std::time::{Duration, Instant};

use super::*;
use crate::transport::testing::*;
use crate::transport::{CloseReason, Destination, Event};
use cm::Address;
use devices::testing::{PATIENCE, eventually};
use fabric::settings::Settings;
use fabric::{Access, Gid, Operation, RegisteredBuffer, SendFlags, Status};
use soft as shm;

const PROTOCOLS: [Protocol; 2] = [Protocol::Mcm, Protocol::Ucm];

impl Host {
    fn new(protocol: Protocol) -> Self {
        Self::with(protocol, &Settings::default())
    }

    fn with(protocol: Protocol, settings: &Settings) -> Self {
        Self::on(shm::open(settings).unwrap(), protocol, settings).unwrap()
    }

    fn on(device: Arc<dyn Device>, protocol: Protocol, settings: &Settings) -> Result<Self> {
        let options = Options {
            protocol,
            advertises_read: true,
            settings,
        };
        Self::opened(|observer| open(device, &options, observer))
    }
}
