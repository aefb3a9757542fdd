//! What all the objects of one open port share.

use std::collections::HashMap;
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::Weak;

use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use rdma_sys::*;
use rustix::event::{EventfdFlags, epoll, eventfd};

use super::choice::Choice;
use super::completion_queue::CompletionQueue;
use super::inline::RegionCache;
use super::machine::{Adapter, text};
use crate::error::{Error, Result};
use crate::fabric::{DeviceInfo, Limits, LinkLayer, Mtu};
use crate::settings::Settings;

const IBV_QPF_GRH_REQUIRED: u8 = 1;

/// The queue pair that the directory advertises.
#[derive(Clone, Copy)]
pub struct Management {
    pub number: u32,
    pub qkey: u32,
}

pub struct Context {
    pub adapter: Adapter,
    pub choice: Choice,
    pub info: DeviceInfo,
    pub settings: Settings,
    pub regions: RegionCache,
    pub management: OnceCell<Management>,
    /// Each descriptor in it carries its own number.
    pub epoll: OwnedFd,
    /// The queues that are in `epoll`, by their channel's descriptor.
    pub watched: Mutex<HashMap<RawFd, Weak<CompletionQueue>>>,
    /// Lent to sleeping threads, so that there are no more than ever slept at once.
    idle_wakers: Mutex<Vec<OwnedFd>>,
}

impl Context {
    pub fn new(adapter: Adapter, choice: Choice, settings: &Settings) -> Result<Self> {
        let epoll = epoll::create(epoll::CreateFlags::CLOEXEC);
        Ok(Self {
            info: describe(&adapter, &choice, settings)?,
            adapter,
            choice,
            settings: settings.clone(),
            regions: RegionCache::new()?,
            management: OnceCell::new(),
            epoll: epoll.map_err(|error| Error::system("epoll_create", error))?,
            watched: Mutex::default(),
            // One in advance, so that a process that has run out of descriptors can still wait.
            idle_wakers: Mutex::new(vec![new_waker()?]),
        })
    }

    /// Whether the GID that the port sends from is still at its index.
    pub fn keeps_its_gid(&self) -> bool {
        let choice = &self.choice;
        self.adapter.gid(choice.port, choice.gid_index) == Some(choice.gid)
    }

    pub fn monitor(&self, descriptor: BorrowedFd<'_>) -> Result<()> {
        let data = epoll::EventData::new_u64(descriptor.as_raw_fd() as u64);
        epoll::add(&self.epoll, descriptor, data, epoll::EventFlags::IN)
            .map_err(|error| Error::system("epoll_ctl", error))
    }

    pub fn stop_monitoring(&self, descriptor: BorrowedFd<'_>) {
        let _ = epoll::delete(&self.epoll, descriptor);
    }

    pub fn borrow_waker(&self) -> Result<OwnedFd> {
        self.idle_wakers.lock().pop().map_or_else(new_waker, Ok)
    }

    pub fn return_waker(&self, waker: OwnedFd) {
        self.idle_wakers.lock().push(waker);
    }
}

fn new_waker() -> Result<OwnedFd> {
    eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)
        .map_err(|error| Error::system("eventfd", error))
}

fn describe(adapter: &Adapter, choice: &Choice, settings: &Settings) -> Result<DeviceInfo> {
    let device = &adapter.attributes;
    let port = adapter.port_attributes(choice.port)?;
    let active_mtu = Mtu::from_code(port.active_mtu as u8).unwrap_or(Mtu::Bytes4096);
    let mtu_cap = settings.ib_mtu.and_then(Mtu::from_bytes);
    Ok(DeviceInfo {
        name: choice.device.clone(),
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
        limits: limits(device, &port),
    })
}

fn limits(device: &ibv_device_attr, port: &ibv_port_attr) -> Limits {
    let count = |value: i32| value.max(0) as u32;
    let read_depth = |value: i32| value.clamp(0, u8::MAX.into()) as u8;
    let has_windows = device.device_cap_flags & ibv_device_cap_flags::IBV_DEVICE_MEM_WINDOW.0 != 0;
    Limits {
        zones: count(device.max_pd),
        regions: count(device.max_mr),
        region_bytes: device.max_mr_size,
        windows: if has_windows { count(device.max_mw) } else { 0 },
        completion_queues: count(device.max_cq),
        completion_depth: count(device.max_cqe),
        queue_pairs: count(device.max_qp),
        queue_depth: count(device.max_qp_wr),
        segments: count(device.max_sge),
        // Some drivers take the field to be about reliable datagrams, and leave it 0.
        read_segments: count(match device.max_sge_rd {
            0 => device.max_sge,
            given => given,
        }),
        message_bytes: port.max_msg_sz,
        reads_in: read_depth(device.max_qp_rd_atom),
        reads_out: read_depth(device.max_qp_init_rd_atom),
        shared_queues: count(device.max_srq),
        shared_queue_depth: count(device.max_srq_wr),
        shared_queue_segments: count(device.max_srq_sge),
        atomics: device.atomic_cap != ibv_atomic_cap::IBV_ATOMIC_NONE,
        deepens_pairs: false,
    }
}
