//! Opening a port, and what it says about itself.

use std::net::Ipv4Addr;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;
use rustix::event::{EventfdFlags, epoll, eventfd};

use super::completions::QUEUES;
use super::datagram::MTU;
use super::delivery_thread::DeliveryThread;
use super::engine::{Port, Shared};
use super::handshake;
use super::identity::Identity;
use super::layout::{Home, KEYS, QUEUE_NUMBERS};
use super::objects::ShmZone;
use super::post::LONGEST_TRANSFER;
use super::queue::ShmQueue;
use super::regions::ZoneId;
use super::segments::MOST_SEGMENTS;
use super::service::Source;
use fabric::settings::Settings;
use fabric::{
    Advertisement, CompletionQueue, Device, DeviceInfo, Event, Limits, LinkLayer, Mtu, Route,
    Token, Zone,
};
use sys::error::{Error, Result};
use sys::fork::UnsharedFd;
use sys::page_rights::Mappings;
use sys::remote_memory::RemoteMemory;

pub const LIMITS: Limits = Limits {
    zones: 1 << 20,
    regions: KEYS.capacity() as u32,
    region_bytes: 1 << 56,
    windows: KEYS.capacity() as u32,
    completion_queues: QUEUES.capacity() as u32,
    completion_depth: 1 << 22,
    queue_pairs: QUEUE_NUMBERS.capacity() as u32,
    queue_depth: 1 << 14,
    segments: MOST_SEGMENTS as u32,
    read_segments: MOST_SEGMENTS as u32,
    message_bytes: LONGEST_TRANSFER,
    reads_in: 128,
    reads_out: 128,
    shared_queues: 1 << 16,
    shared_queue_depth: 1 << 16,
    shared_queue_segments: MOST_SEGMENTS as u32,
    atomics: true,
    deepens_pairs: true,
};

pub struct ShmDevice {
    pub shared: Arc<Shared>,
    info: DeviceInfo,
    mappings: Arc<Mappings>,
    zones: AtomicU32,
    delivery: Mutex<Option<DeliveryThread>>,
}

pub fn open(settings: &Settings) -> Result<Arc<dyn Device>> {
    Ok(Arc::new(ShmDevice::open(settings)?))
}

/// How this machine will make large copies, for `dapl-info`.
pub fn copy_method() -> &'static str {
    if handshake::copies_by_process() {
        "process_vm_writev for large copies, /proc/PID/mem for small ones"
    } else {
        "/proc/PID/mem only, since seccomp or kernel.yama.ptrace_scope denies process_vm_writev; large copies are slower"
    }
}

impl ShmDevice {
    pub fn open(settings: &Settings) -> Result<Self> {
        let failed = |error| Error::system("creating the port's wake-up descriptors", error);
        let port = Port {
            own_memory: RemoteMemory::own()?,
            home: Home::create()?,
            polled_lately: Default::default(),
            hot: Default::default(),
            identity: Identity::new()?,
            epoll: UnsharedFd::open(|| epoll::create(epoll::CreateFlags::CLOEXEC))
                .map_err(failed)?,
            poke: eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK).map_err(failed)?,
        };
        port.watch(&port.poke, Source::Poke).map_err(failed)?;
        port.watch(&port.identity.listener, Source::Listener)
            .map_err(failed)?;
        let route = port.identity.route_to(port.identity.number);
        let info = DeviceInfo {
            name: "shm".to_owned(),
            port: 1,
            link_layer: LinkLayer::SharedMemory,
            lid: route.lid,
            gid: route.gid,
            routes_by_gid: false,
            service_level: 0,
            mtu: settings.ib_mtu.and_then(Mtu::from_bytes).unwrap_or(MTU),
            node_guid: route.lid.into(),
            vendor_id: 0,
            vendor_part_id: 0,
            hardware_version: 0,
            firmware_version: String::new(),
            limits: LIMITS,
        };
        Ok(Self {
            shared: Arc::new(Shared::new(port)),
            info,
            mappings: Arc::new(Mappings::open()?),
            zones: AtomicU32::new(1),
            delivery: Mutex::new(None),
        })
    }
}

struct Entry(Arc<Shared>, u16);

impl Drop for Entry {
    fn drop(&mut self) {
        self.0.lock().directory.entries.remove(&self.1);
    }
}

impl Device for ShmDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn create_zone(&self) -> Result<Arc<dyn Zone>> {
        Ok(Arc::new(ShmZone {
            shared: self.shared.clone(),
            mappings: self.mappings.clone(),
            id: ZoneId(self.zones.fetch_add(1, Relaxed)),
        }))
    }

    fn create_completion_queue(
        &self,
        _depth: u32,
        token: Token,
    ) -> Result<Arc<dyn CompletionQueue>> {
        Ok(Arc::new(ShmQueue::new(self.shared.clone(), token)?))
    }

    fn polls_serve_peers(&self) -> bool {
        true
    }

    fn advertise(&self, qualifier: u16) -> Option<Advertisement> {
        let entered = self.shared.lock().advertise(qualifier);
        entered
            .inspect_err(|error| {
                log::debug!(
                    "qualifier {qualifier} can be reached only by its full address: {error}"
                )
            })
            .ok()?;
        Some(Box::new(Entry(self.shared.clone(), qualifier)))
    }

    fn resolve(&self, address: Ipv4Addr, qualifier: u16, token: Token) -> Result<()> {
        self.shared.lock().resolve(address, qualifier, token)
    }

    fn is_queue_pair_of(&self, process: u32, route: &Route, _number: u32) -> Result<bool> {
        Ok(self.shared.port.identity.process_at(route) == Some(process))
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.shared.port.epoll.as_fd()
    }

    fn service(&self, events: &mut Vec<Event>) -> Option<Duration> {
        let patience = self.shared.lock().service(events);
        let calls = &self.shared.port.home.bell().delivery.calls;
        let mut delivery = self.delivery.lock();
        if delivery.is_none() && calls.swap(0, Relaxed) != 0 {
            // Without it, this thread goes on doing its work.
            *delivery = DeliveryThread::start(&self.shared)
                .inspect_err(|error| log::debug!("{error}"))
                .ok();
        }
        patience
    }
}
