//! Opening a port, and what it says about itself.

use std::net::Ipv4Addr;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use fabric::settings::Settings;
use fabric::{Advertisement, DeviceInfo, Event, LinkLayer, Mtu, ProtectionDomain, Route, Token};
use parking_lot::Mutex;
use sys::error::Result;
use sys::page_rights::Mappings;

use super::completion_queue::CompletionQueue;
use super::domain::Domain;
use super::limits::LIMITS;
use crate::engine::delivery_thread::DeliveryThread;
use crate::engine::lock::Shared;
use crate::local::delivery::MTU;
use crate::local::grant::DomainId;

pub struct Device {
    pub shared: Arc<Shared>,
    info: DeviceInfo,
    mappings: Arc<Mappings>,
    domains: AtomicU32,
    delivery: Mutex<Option<DeliveryThread>>,
}

pub fn open(settings: &Settings) -> Result<Arc<dyn fabric::Device>> {
    Ok(Arc::new(Device::open(settings)?))
}

/// How this machine will make large copies, for `dapl-info`.
pub fn copy_method() -> &'static str {
    if sys::remote_memory::copies_by_process() {
        "process_vm_writev for large copies, /proc/PID/mem for small ones"
    } else {
        "/proc/PID/mem only, since seccomp or kernel.yama.ptrace_scope denies process_vm_writev; large copies are slower"
    }
}

impl Device {
    pub fn open(settings: &Settings) -> Result<Self> {
        let shared = Arc::new(Shared::new()?);
        let port = &shared.port;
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
            shared,
            info,
            mappings: Arc::new(Mappings::open()?),
            domains: AtomicU32::new(1),
            delivery: Mutex::new(None),
        })
    }
}

struct Entry(Arc<Shared>, u16);

impl Drop for Entry {
    fn drop(&mut self) {
        self.0.lock().shm.directory.entries.remove(&self.1);
    }
}

impl fabric::Device for Device {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn create_domain(&self) -> Result<Arc<dyn ProtectionDomain>> {
        Ok(Arc::new(Domain {
            shared: self.shared.clone(),
            mappings: self.mappings.clone(),
            id: DomainId(self.domains.fetch_add(1, Relaxed)),
        }))
    }

    fn create_completion_queue(
        &self,
        _depth: u32,
        token: Token,
    ) -> Result<Arc<dyn fabric::CompletionQueue>> {
        Ok(Arc::new(CompletionQueue::new(self.shared.clone(), token)?))
    }

    fn polls_serve_peers(&self) -> bool {
        true
    }

    fn advertise(&self, qualifier: u16) -> Option<Advertisement> {
        let entered = (self.shared.lock().shm.directory).advertise(&self.shared.port, qualifier);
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
        let engine = &mut *self.shared.lock();
        (engine.shm.directory).resolve(
            &self.shared.port,
            (address, qualifier),
            token,
            &mut engine.local.news,
        )
    }

    fn is_queue_pair_of(&self, process: u32, route: &Route, _number: u32) -> Result<bool> {
        Ok(self.shared.port.identity.process_at(route) == Some(process))
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.shared.port.epoll.as_fd()
    }

    fn service(&self, events: &mut Vec<Event>) -> Option<Duration> {
        let patience = self.shared.lock().service(events);
        let calls = &self.shared.port.doorbell().delivery.calls;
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
