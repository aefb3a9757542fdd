//! Opening a port, and what it says about itself.

use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use fabric::settings::{Network, Settings};
use fabric::{Advertisement, DeviceInfo, Event, LinkLayer, Mtu, ProtectionDomain, Route, Token};
use parking_lot::Mutex;
use sys::error::{Error, Result};
use sys::on_drop::OnDrop;
use sys::page_rights::Mappings;

use super::completion_queue::CompletionQueue;
use super::domain::Domain;
use super::limits::LIMITS;
use crate::engine::delivery_thread::DeliveryThread;
use crate::engine::lock::Shared;
use crate::local::delivery::MTU;
use crate::local::grant::DomainId;
use crate::local::news::Due;
use crate::ofi::carrier::Config;
use crate::ofi::interface::{self, Interface};
use crate::shm::directory::is_own_address;
use crate::shm::identity;

pub struct Device {
    pub shared: Arc<Shared>,
    info: DeviceInfo,
    mappings: Arc<Mappings>,
    domains: AtomicU32,
    delivery: Mutex<Option<DeliveryThread>>,
}

pub fn open(settings: &Settings) -> Result<Arc<dyn fabric::Device>> {
    Ok(Arc::new(Device::open(None, settings)?))
}

/// A port that also listens on the network.
pub fn open_network(network: &Network<'_>, settings: &Settings) -> Result<Arc<dyn fabric::Device>> {
    Ok(Arc::new(Device::open(Some(network), settings)?))
}

/// What that would report, but for its address.
pub fn describe_network(network: &Network<'_>, settings: &Settings) -> Result<DeviceInfo> {
    let (name, config) = choose(network, settings)?;
    config.check()?;
    Ok(describe(
        name,
        Route::of_socket(SocketAddrV4::new(config.ip, 0)),
        settings,
    ))
}

/// With the device's name, which says what `auto` has meant.
fn choose<'a>(network: &Network<'a>, settings: &Settings) -> Result<(String, Config<'a>)> {
    let Interface { name, address } = interface::choose(network.device)?;
    let device = if network.device == address.to_string() {
        network.device
    } else {
        &name
    };
    let config = Config {
        provider: network.provider,
        ip: address,
        ports: network.ports.clone(),
        prefers_shm: settings.ofi_shm,
        is_on_shm: |socket| {
            is_own_address(*socket.ip()).unwrap_or(false) && identity::is_own_users(socket)
        },
    };
    Ok((
        Network {
            device,
            ..network.clone()
        }
        .to_string(),
        config,
    ))
}

fn describe(name: String, route: Route, settings: &Settings) -> DeviceInfo {
    let is_on_network = route.lid != identity::LID;
    DeviceInfo {
        name,
        port: 1,
        link_layer: if is_on_network {
            LinkLayer::Libfabric
        } else {
            LinkLayer::SharedMemory
        },
        lid: route.lid,
        gid: route.gid,
        routes_by_gid: false,
        service_level: 0,
        mtu: settings.ib_mtu.and_then(Mtu::from_bytes).unwrap_or(MTU),
        node_guid: if is_on_network {
            route.management_queue_pair.into()
        } else {
            route.lid.into()
        },
        vendor_id: 0,
        vendor_part_id: 0,
        hardware_version: 0,
        firmware_version: String::new(),
        limits: LIMITS,
    }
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
    pub fn open(network: Option<&Network<'_>>, settings: &Settings) -> Result<Self> {
        let (name, config) = network.map(|it| choose(it, settings)).transpose()?.unzip();
        let shared = Arc::new(Shared::new(config.as_ref())?);
        let route = shared.port.identity.route;
        let info = describe(name.unwrap_or_else(|| "shm".to_owned()), route, settings);
        Ok(Self {
            shared,
            info,
            mappings: Arc::new(Mappings::open()?),
            domains: AtomicU32::new(1),
            delivery: Mutex::new(None),
        })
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
        let engine = &mut *self.shared.lock();
        let on_host = (engine.shm.directory.advertise(&self.shared.port, qualifier))
            .map_err(|error| Error::system("listening on this host", error));
        let on_network = (engine.network.as_mut()).map(|it| it.ofi.advertise(qualifier));
        let mut is_entered = false;
        for outcome in on_network.into_iter().chain([on_host]) {
            match outcome {
                Ok(()) => is_entered = true,
                Err(error) => log::debug!(
                    "qualifier {qualifier} can be reached only by its full address: {error}"
                ),
            }
        }
        let shared = self.shared.clone();
        let withdraw = move || {
            let engine = &mut *shared.lock();
            engine.shm.directory.entries.remove(&qualifier);
            if let Some(network) = &mut engine.network {
                network.ofi.withdraw(qualifier);
                engine.local.news.due |= Due::WAKE_THREAD;
            }
        };
        is_entered.then(|| Box::new(OnDrop::new(withdraw)) as _)
    }

    fn resolve(&self, address: Ipv4Addr, qualifier: u16, token: Token) -> Result<()> {
        let (engine, listener) = (&mut *self.shared.lock(), (address, qualifier));
        match &mut engine.network {
            Some(network) if !is_own_address(address)? => {
                network.ofi.resolve(listener, token, &mut engine.local);
                engine.local.news.due |= Due::WAKE_THREAD;
                Ok(())
            }
            _ => (engine.shm.directory).resolve(
                &self.shared.port,
                listener,
                token,
                &mut engine.local.news,
            ),
        }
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
