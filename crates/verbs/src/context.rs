//! What all the objects of one open port share.

use std::collections::HashMap;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};

use parking_lot::Mutex;
use rustix::event::epoll;

use super::adapter::{Adapter, text};
use super::choice::Choice;
use super::inline::RegionCache;
use super::last_receive::LastReceives;
use super::limits::limits;
use super::management::ManagementQueuePair;
use super::partition::Partition;
use fabric::settings::Settings;
use fabric::{DeviceInfo, LinkLayer, Mtu};
use sys::error::{Error, ErrorKind, Result};
use sys::event_fd::EventFd;
use sys::standard_streams;

const IBV_QPF_GRH_REQUIRED: u8 = 1;

pub struct Context {
    pub adapter: Adapter,
    pub choice: Choice,
    pub info: DeviceInfo,
    pub settings: Settings,
    pub regions: RegionCache,
    /// The queue pair that the directory advertises, while it lives.
    pub management: Mutex<Option<ManagementQueuePair>>,
    pub last_receives: LastReceives,
    /// Remembered, since a search reads a file for each entry of the table.
    partition_indices: Mutex<HashMap<Partition, u16>>,
    /// Each descriptor in it carries its own number.
    pub epoll: OwnedFd,
    /// Lent to sleeping threads, so that there are no more than ever slept at once.
    idle_wakers: Mutex<Vec<EventFd>>,
}

impl Context {
    pub fn new(adapter: Adapter, choice: Choice, settings: &Settings) -> Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC);
        Ok(Self {
            info: describe(&adapter, &choice, settings)?,
            // Soft-RoCE has the event only in newer kernels.
            last_receives: LastReceives::new(!adapter.is_soft_roce()),
            adapter,
            choice,
            settings: settings.clone(),
            regions: RegionCache::new()?,
            management: Mutex::default(),
            partition_indices: Mutex::default(),
            epoll: epoll.map_err(|error| Error::system("epoll_create", error))?,
            // One in advance, so that a process that has run out of descriptors can still wait.
            idle_wakers: Mutex::new(vec![new_waker()?]),
        })
    }

    pub fn partition_index(&self, partition: Partition) -> Result<u16> {
        let mut known = self.partition_indices.lock();
        if let Some(&index) = known.get(&partition) {
            return Ok(index);
        }
        let index = partition.index(&self.adapter, self.choice.port)?;
        known.insert(partition, index);
        Ok(index)
    }

    /// Adapts to a change in the port's attributes or tables. Fails if we have lost one of our own.
    pub fn follow_change(&self) -> Result<()> {
        let (adapter, choice) = (&self.adapter, &self.choice);
        self.partition_indices.lock().clear();
        let changed = |cause| Err(Error::new(ErrorKind::BadPort, cause));
        if adapter.port_attributes(choice.port)?.lid != self.info.lid {
            return changed("its LID changed");
        }
        if adapter.gid(choice.port, choice.gid_index)? != choice.gid {
            return changed("its GID changed");
        }
        self.partition_index(choice.partition.for_data(&self.settings))?;
        let index = self.partition_index(choice.partition)?;
        (self.management.lock().as_mut()).map_or(Ok(()), |qp| qp.move_to(index))
    }

    pub fn monitor(&self, descriptor: BorrowedFd<'_>) -> Result<()> {
        let data = epoll::EventData::new_u64(descriptor.as_raw_fd() as u64);
        epoll::add(&self.epoll, descriptor, data, epoll::EventFlags::IN)
            .map_err(|error| Error::system("epoll_ctl", error))
    }

    pub fn stop_monitoring(&self, descriptor: BorrowedFd<'_>) {
        let _ = epoll::delete(&self.epoll, descriptor);
    }

    pub fn borrow_waker(&self) -> Result<EventFd> {
        self.idle_wakers.lock().pop().map_or_else(new_waker, Ok)
    }

    pub fn return_waker(&self, waker: EventFd) {
        self.idle_wakers.lock().push(waker);
    }
}

fn new_waker() -> Result<EventFd> {
    standard_streams::reserve();
    EventFd::new()
}

fn describe(adapter: &Adapter, choice: &Choice, settings: &Settings) -> Result<DeviceInfo> {
    let device = &adapter.attributes;
    let port = adapter.port_attributes(choice.port)?;
    let active_mtu = Mtu::from_code(port.active_mtu as u8).unwrap_or(Mtu::Bytes4096);
    let mtu_cap = settings.ib_mtu.and_then(Mtu::from_bytes);
    Ok(DeviceInfo {
        name: choice.name.clone(),
        port: choice.port,
        link_layer: choice.link_layer,
        lid: port.lid,
        gid: choice.gid,
        routes_by_gid: choice.link_layer == LinkLayer::Ethernet
            || settings.global_routing
            || port.flags & IBV_QPF_GRH_REQUIRED != 0,
        service_level: settings.ib_sl,
        mtu: active_mtu.min(mtu_cap.unwrap_or(active_mtu)),
        node_guid: u64::from_be(device.node_guid),
        vendor_id: device.vendor_id,
        vendor_part_id: device.vendor_part_id,
        hardware_version: device.hw_ver,
        // SAFETY: drivers fill it with `snprintf`.
        firmware_version: unsafe { text(device.fw_ver.as_ptr()) },
        limits: limits(adapter, &port),
    })
}
