//! The way to a node's threads.
//!
//! The data thread owns all of the node's state, and takes a message from a client to the wire with
//! no hand-over. The other three keep slow work from it, and send their results back as errands.

use std::collections::HashMap;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use rustix::event::{EventfdFlags, eventfd};

use super::config::Config;
use super::node::Node;
use super::placement::Placement;
use super::worker::Worker;
use fabric::DeviceInfo;
use proxy::link::{Place, Places};
use sys::error::{Error, Result};

pub type Errand = Box<dyn FnOnce(&mut Node) + Send>;

/// Runs errands on the data thread.
#[derive(Clone)]
pub struct Courier {
    errands: mpsc::Sender<Errand>,
    bell: Arc<OwnedFd>,
}

impl Courier {
    pub fn new() -> Result<(Self, mpsc::Receiver<Errand>)> {
        let bell = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK);
        let bell = Arc::new(bell.map_err(|error| Error::system("eventfd", error))?);
        let (errands, queue) = mpsc::channel();
        Ok((Self { errands, bell }, queue))
    }

    /// The errand is dropped if the node has stopped.
    pub fn send(&self, errand: impl FnOnce(&mut Node) + Send + 'static) {
        if self.errands.send(Box::new(errand)).is_ok() {
            // A counter that is full is readable already.
            let _ = rustix::io::write(&self.bell, &1u64.to_ne_bytes());
        }
    }

    /// Readable from an errand's sending until [`answer_bell`](Self::answer_bell).
    pub fn bell(&self) -> BorrowedFd<'_> {
        self.bell.as_fd()
    }

    pub fn answer_bell(&self) {
        let _ = rustix::io::read(&self.bell, &mut [0; 8]);
    }
}

/// The endpoints that each device has room for, by its name.
#[derive(Default)]
pub struct PairPlaces(Mutex<HashMap<String, Arc<Places>>>);

impl PairPlaces {
    pub fn take(&self, device: &DeviceInfo, user: u32) -> Result<Place> {
        // An endpoint takes up to two queue pairs.
        let new = || Places::new(device.limits.queue_pairs as usize / 2, "endpoints");
        (self.0.lock().entry(device.name.clone()).or_insert_with(new)).take(user)
    }
}

#[derive(Clone)]
pub struct Crew {
    pub config: Arc<Config>,
    pub placement: Arc<Placement>,
    pub pair_places: Arc<PairPlaces>,
    pub courier: Courier,
    /// Opens devices and makes the pools of new clients, which can take long.
    pub opener: Worker,
    /// Makes queue pairs and their rings.
    pub builder: Worker,
    /// Deregisters and unmaps.
    pub sweeper: Worker,
}
