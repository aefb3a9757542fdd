//! The transport behind one IA name, which all its opens share.

use std::sync::Arc;
use std::sync::atomic::AtomicU16;
use std::time::Duration;

use fabric::settings::Settings;
use fabric::{AddressHandle, CompletionQueue, Limits, Token};
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use sys::slab::Slab;

use super::attributes::Profile;
use super::repeater::Repeater;
use super::routes::Routes;
use crate::transport::Transport;

pub struct Adapter {
    /// Looks after graceful disconnects, and logs the traffic.
    pub repeater: Repeater,
    pub disconnect_time: Duration,
    /// Whether to log an IA's traffic, and how often before its close. 0 is never.
    pub counters_time: Option<Duration>,
    pub transport: Arc<dyn Transport>,
    /// An empty queue for the dequeues of EVDs that have none. Intel MPI polls only its connection
    /// EVD while it waits for a write.
    pub serving_queue: Option<Arc<dyn CompletionQueue>>,
    pub routes: Arc<Routes>,
    pub profile: Profile,
    /// The listening service points, by the 16 bits of their qualifier that travel.
    pub listeners: Mutex<HashMap<u16, Token>>,
    pub qualifiers_drawn: AtomicU16,
    pub address_handles: RwLock<Slab<Arc<AddressHandle>, 20, 31>>,
}

impl Adapter {
    pub fn new(profile: Profile, transport: Arc<dyn Transport>, routes: Arc<Routes>) -> Self {
        *routes.transport.lock() = Some(Arc::downgrade(&transport));
        let serving_queue = || {
            transport
                .create_completion_queue(1, routes.new_token())
                .ok()
        };
        // Clients of one daemon may share their qualifiers. From one start, each would try those of
        // all the others, and get the late requests of one that has left.
        let mut start = [0; 2];
        if profile.description.proxy.is_some() {
            // Any start is a right one.
            let _ = rustix::rand::getrandom(&mut start, rustix::rand::GetRandomFlags::NONBLOCK);
        }
        let settings = Settings::from_env();
        Self {
            repeater: Repeater::default(),
            disconnect_time: settings.disconnect_time,
            counters_time: settings.counters.then_some(settings.counters_time),
            serving_queue: transport.polls_serve_peers().then(serving_queue).flatten(),
            profile,
            transport,
            routes,
            listeners: Mutex::default(),
            qualifiers_drawn: AtomicU16::new(u16::from_ne_bytes(start) / 2),
            address_handles: RwLock::default(),
        }
    }

    pub fn limits(&self) -> &Limits {
        &self.profile.description.device.limits
    }
}

impl Drop for Adapter {
    /// Sees to it that this thread is the one to close the transport, so that its thread and
    /// descriptors are gone when the last close returns.
    fn drop(&mut self) {
        self.routes.transport.lock().take();
        self.routes.outwait_event();
        log::logger().flush();
    }
}
