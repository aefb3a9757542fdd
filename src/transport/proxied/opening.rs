//! The first exchange with the daemon, which settles the role and the limits.

use std::sync::Arc;

use crate::transport::direct::addressing::socket_address;
use crate::transport::seam::{Description, ProxyHost};
use cm::{Address, wire};
use fabric::settings::{Protocol, Role, Settings};
use fabric::{Device, DeviceInfo, Limits, Route};
use proxy::mix::{
    DeviceAttributes, Flags, LONGEST_LIST, MAX_SEGMENTS, MOST_SHARED_QUEUES, Message, Op, Open,
    PathAttributes, ProviderAttributes, Ring, Status,
};
use proxy::{Daemon, ORIGINALS_LONGEST_SEND};
use sys::error::{Error, ErrorKind, Result};
use sys::page_rights::Mappings;

const CARD_QUEUE_DEPTH: u32 = 500;
/// The original's daemon queues one less than this, also where its rings are smaller.
const DAEMON_QUEUE_SLOTS: u32 = 512;

pub struct Options<'a> {
    pub device_name: &'a str,
    pub port: u8,
    /// `None` leaves the choice to the daemon.
    pub role: Option<Role>,
    /// Absent for MFO.
    pub device: Option<Arc<dyn Device>>,
    /// Whether the link is the Unix one, so that the daemon knows our additions to MIX.
    pub extended: bool,
    pub advertises_read: bool,
    pub settings: &'a Settings,
}

pub struct Terms {
    role: Role,
    /// Absent for MFO.
    pub device: Option<Arc<dyn Device>>,
    /// With no device to do so, a client checks the memory of a region itself.
    pub mappings: Option<Mappings>,
    pub description: Description,
    pub extended: bool,
    pub mtu_chosen: bool,
    /// The longest send towards the original.
    pub originals_send_bytes: u32,
}

impl Terms {
    /// The device, if the client receives on it.
    pub fn receiving_device(&self) -> Option<&Arc<dyn Device>> {
        self.device.as_ref().filter(|_| self.role == Role::Mss)
    }

    /// Names the domain in a request, where the daemon understands that.
    pub fn in_domain(&self, request: Message, domain: u32) -> Message {
        match self.extended {
            true => request.in_domain(domain),
            false => request,
        }
    }
}

impl Options<'_> {
    pub(super) fn agree(self, daemon: &Daemon) -> Result<Terms> {
        let opened: Open = daemon.call(&self.request()?)?.body();
        let address = opened.address();
        let role = self.check_role(address.role)?;
        let own_device = self.device.clone().filter(|_| role != Role::Mfo);
        let query = |op, id| daemon.call(&Message::request(op, &()).with_id(id));
        let provider: ProviderAttributes = query(Op::ProviderAttributes, 0)?.body();
        if provider.capabilities & ProviderAttributes::SEND_RING != 0 {
            map_send_ring(daemon)?;
        }
        let mut device = match &own_device {
            Some(own) => own.info().clone(),
            None => {
                let device: DeviceAttributes = query(Op::QueryDevice, 0)?.body();
                let port = query(Op::QueryPort, opened.port.into())?.body();
                device.describe(&port, &opened)?
            }
        };
        // The port that peers know, which on `shm` is the daemon's and not our own.
        (device.lid, device.gid) = (address.lid, address.gid);
        if !self.extended {
            let depth = provider.send_depth.min(provider.receive_depth);
            let limits = &mut device.limits;
            limits.queue_depth = (limits.queue_depth).min(depth.max(DAEMON_QUEUE_SLOTS) - 1);
            limits.message_bytes = limits.message_bytes.min(provider.message_bytes);
            if role != Role::Mss {
                limits.region_bytes = limits.region_bytes.min(u32::MAX.into());
                limits.shared_queues = 0;
            }
        }
        log::debug!(
            "mpxyd opened {} port {} for the role {role}: GID {}, LID {:#x}, QP {:#x}, SL {}",
            device.name,
            device.port,
            device.gid,
            device.lid,
            address.queue_pair,
            device.service_level,
        );
        let host = ProxyHost {
            cpu_family: provider.cpu_family,
            cpu_model: provider.cpu_model,
        };
        Ok(Terms {
            role,
            device: own_device,
            mappings: (role == Role::Mfo).then(Mappings::open).transpose()?,
            description: self.describe(device, &address, host),
            extended: self.extended,
            mtu_chosen: self.settings.ib_mtu.is_some(),
            originals_send_bytes: self.settings.mcm_msg_max.unwrap_or(ORIGINALS_LONGEST_SEND),
        })
    }

    fn request(&self) -> Result<Message> {
        let own = self.device.as_ref().map(|device| device.info());
        let address = Address {
            lid: own.map_or(0, |own| own.lid),
            gid: own.map(|own| own.gid).unwrap_or_default(),
            role: self.role,
            ..Address::default()
        };
        let (name, port) = own.map_or((self.device_name, self.port), |own| (&own.name, own.port));
        let open = Open::new(name, port, PathAttributes::of(self.settings), &address);
        let too_long = || Error::new(ErrorKind::NoDevice, "the device's name is too long");
        let flags = self.settings.ib_mtu.map_or(Flags::SET, |_| Flags::MTU);
        let request = Message::request(Op::Open, &open.ok_or_else(too_long)?);
        Ok(request.with_flags(flags).with_id(std::process::id()))
    }

    /// The original's daemon gives every client the role of its first.
    fn check_role(&self, granted: Option<Role>) -> Result<Role> {
        let can_take =
            |&role: &Role| role == Role::Mfo || role != Role::Hst && self.device.is_some();
        let Some(given) = granted.filter(can_take) else {
            let role = granted.map_or("no role".into(), |role| format!("the role {role}"));
            let cause = format!("mpxyd gave {role}, which this process cannot take");
            return Err(Error::new(ErrorKind::Failed, cause));
        };
        if let Some(asked) = self.role.filter(|&asked| asked != given) {
            log::warn!("mpxyd gave the role {given}, not {asked}; see its mcm_proxy_in");
        }
        Ok(given)
    }

    /// What an MSS or MXS client can say without asking the daemon.
    pub fn describe_own_device(&self, device: &DeviceInfo) -> Description {
        let route = Route {
            lid: device.lid,
            gid: device.gid,
            management_queue_pair: 0,
        };
        let address = Address::of_port(route, None);
        self.describe(device.clone(), &address, ProxyHost::default())
    }

    fn describe(&self, mut device: DeviceInfo, address: &Address, host: ProxyHost) -> Description {
        let (own, settings) = (device.limits, self.settings);
        let (depth, message_bytes, segments) = match self.extended {
            true => (u32::MAX, u32::MAX, LONGEST_LIST),
            false => (CARD_QUEUE_DEPTH, ORIGINALS_LONGEST_SEND, MAX_SEGMENTS),
        };
        let depth = settings.mcm_wr_max.unwrap_or(depth);
        let message_bytes = settings.mcm_msg_max.unwrap_or(message_bytes);
        device.limits = Limits {
            queue_depth: (own.queue_depth.min(depth)).min(settings.wr_max.unwrap_or(u32::MAX)),
            message_bytes: own.message_bytes.min(message_bytes),
            segments: own.segments.min(segments as u32),
            // An endpoint takes two.
            queue_pairs: own.queue_pairs / 2,
            windows: 0,
            atomics: own.atomics && self.extended,
            read_segments: own.read_segments.min(segments as u32),
            shared_queues: own.shared_queues.min(MOST_SHARED_QUEUES),
            shared_queue_segments: own.shared_queue_segments.min(LONGEST_LIST as u32),
            ..own
        };
        let port = Address::of_port(address.route(address.queue_pair), address.role);
        Description {
            address: socket_address(&device, &port),
            device,
            protocol: "MCM",
            private_data_limit: wire::private_data_limit(Protocol::Mcm),
            advertises_read: self.advertises_read,
            datagrams: false,
            proxy: Some(host),
        }
    }
}

/// Without the ring, sends go as requests.
fn map_send_ring(daemon: &Daemon) -> Result<()> {
    let Some(window) = daemon.link.offer_ring() else {
        return Ok(());
    };
    let request = |op| Message::request(op, &Ring { window }).with_id(std::process::id());
    let reply = daemon.ask(&request(Op::MapRing))?;
    if reply.status() == Status::Success && !daemon.link.map_ring(reply.body::<Ring>().window) {
        daemon.ask(&request(Op::UnmapRing).with_status(Status::NoMemory))?;
    }
    Ok(())
}
