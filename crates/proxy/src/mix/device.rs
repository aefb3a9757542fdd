//! The bodies that open a device and describe it.

use std::ffi::CStr;

use super::header::Malformed;
use super::layout::layouts;
use cm::Address;
use fabric::settings::Settings;
use fabric::{DeviceInfo, Limits, LinkLayer, Mtu};

/// The numbers of verbs. Shared memory is its "unspecified", and the last is ours.
const LINK_LAYERS: [LinkLayer; 4] = [
    LinkLayer::SharedMemory,
    LinkLayer::InfiniBand,
    LinkLayer::Ethernet,
    LinkLayer::Libfabric,
];
const PORT_ACTIVE: u8 = 4;
const LINK_UP: u8 = 5;

layouts! {
    /// The header's id is the process id in the request, and a device id in the reply.
    pub struct Open: 110 {
        pub name: [u8; 64],
        pub port: u16,
        pub attributes: PathAttributes,
        /// In the request: the role asked for, and the LID and GID of the client's own device.
        pub address: [u8; Address::LEN],
    }

    /// What the daemon applies to a client's queue pairs.
    pub struct PathAttributes: 16 {
        pub ack_timer: u8,
        pub ack_retry: u8,
        pub rnr_timer: u8,
        pub rnr_retry: u8,
        pub global: u8,
        pub hop_limit: u8,
        pub traffic_class: u8,
        pub service_level: u8,
        pub mtu: u8,
        pub reads_in: u8,
        pub reads_out: u8,
        pub partition_index: u8,
        /// Big-endian.
        pub partition_key: [u8; 2],
        pub max_inline: u16,
    }

    pub struct ProviderAttributes: 120 {
        pub message_bytes: u32,
        pub send_depth: u32,
        pub receive_depth: u32,
        pub send_pool_bytes: u32,
        pub receive_pool_bytes: u32,
        /// Both are twice the base-2 logarithm of the size.
        pub send_segment: u32,
        pub receive_segment: u32,
        pub tries: u32,
        pub disconnect_retries: u32,
        pub rep_time_ms: u32,
        pub rtu_time_ms: u32,
        pub drep_time_ms: u32,
        pub log_level: u32,
        pub counters: u32,
        pub attributes: PathAttributes,
        /// Big-endian.
        pub system_guid: [u8; 8],
        pub gid_index: u8,
        pub cpu_model: u32,
        pub cpu_family: u32,
        pub capabilities: u8,
        pub reserved: [u8; 30],
    }

    /// The fields of `ibv_device_attr`.
    pub struct DeviceAttributes: 337 {
        fw_ver: [u8; 64],
        node_guid: [u8; 8],
        sys_image_guid: [u8; 8],
        max_mr_size: u64,
        page_size_cap: u64,
        max_qp: u64,
        max_qp_wr: u64,
        device_cap_flags: u64,
        max_sge: u64,
        max_sge_rd: u64,
        max_cq: u64,
        max_cqe: u64,
        max_mr: u64,
        max_pd: u64,
        max_qp_rd_atom: u64,
        /// The original reads the first, and names the second.
        max_res_rd_atom: [u64; 2],
        max_qp_init_rd_atom: u64,
        reliable_datagram_limits: [u64; 3],
        max_mw: u64,
        raw_and_multicast_limits: [u64; 5],
        max_ah: u64,
        fast_region_limits: [u64; 2],
        max_srq: u64,
        max_srq_wr: u64,
        max_srq_sge: u64,
        vendor_id: u32,
        vendor_part_id: u32,
        hw_ver: u32,
        max_pkeys: u16,
        local_ca_ack_delay: u8,
        phys_port_cnt: u8,
        atomic_cap: u8,
    }

    /// The fields of `ibv_port_attr`.
    pub struct PortAttributes: 42 {
        gid_tbl_len: u64,
        port_cap_flags: u32,
        max_msg_sz: u32,
        violation_counters: [u32; 2],
        pkey_tbl_len: u16,
        lid: u16,
        subnet_and_lanes: [u8; 9],
        phys_state: u8,
        link_layer: u8,
        state: u8,
        max_mtu: u8,
        active_mtu: u8,
    }
}

/// `None` if it leaves no room for the NUL.
fn text_field(text: &str) -> Option<[u8; 64]> {
    let mut field = [0; 64];
    (field[..63].get_mut(..text.len())?).copy_from_slice(text.as_bytes());
    Some(field)
}

fn field_text(field: &[u8; 64]) -> Option<&str> {
    CStr::from_bytes_until_nul(field).ok()?.to_str().ok()
}

impl Open {
    /// `None` if the name is too long.
    pub fn new(name: &str, port: u8, attributes: PathAttributes, own: &Address) -> Option<Self> {
        Some(Self {
            name: text_field(name)?,
            port: port.into(),
            attributes,
            address: own.to_bytes(),
        })
    }

    pub fn name(&self) -> Result<&str, Malformed> {
        field_text(&self.name).ok_or(Malformed::Name)
    }

    pub fn address(&self) -> Address {
        Address::from_bytes(&self.address)
    }
}

impl PathAttributes {
    /// The MTU that a client asks for when its user has chosen none.
    pub const UNCHOSEN_MTU: Mtu = Mtu::Bytes2048;

    pub fn of(settings: &Settings) -> Self {
        let mtu = settings.ib_mtu.and_then(Mtu::from_bytes);
        Self {
            ack_timer: settings.ack_timer,
            ack_retry: settings.ack_retry,
            rnr_timer: settings.rnr_timer,
            rnr_retry: settings.rnr_retry,
            global: settings.global_routing.into(),
            hop_limit: settings.hop_limit,
            traffic_class: settings.tclass,
            service_level: settings.ib_sl,
            mtu: mtu.unwrap_or(Self::UNCHOSEN_MTU).code(),
            partition_key: settings.ib_pkey.to_be_bytes(),
            max_inline: settings.max_inline.unwrap_or(0) as u16,
            ..Self::default()
        }
    }

    /// The timers, routing and partition as settings, each brought into its range.
    pub fn settings(&self) -> Settings {
        Settings {
            ack_timer: self.ack_timer.min(31),
            ack_retry: self.ack_retry.min(7),
            rnr_timer: self.rnr_timer.min(31),
            rnr_retry: self.rnr_retry.min(7),
            global_routing: self.global != 0,
            hop_limit: self.hop_limit,
            tclass: self.traffic_class,
            ib_sl: self.service_level.min(15),
            ib_pkey: u16::from_be_bytes(self.partition_key),
            ..Settings::default()
        }
    }
}

impl ProviderAttributes {
    /// The bit of `capabilities` that says that [`Op::MapRing`](super::Op::MapRing) is known.
    pub const SEND_RING: u8 = 1;
}

impl DeviceAttributes {
    pub fn of(device: &DeviceInfo) -> Self {
        let limits = &device.limits;
        let all_reads = u64::from(limits.reads_in) * u64::from(limits.queue_pairs);
        Self {
            fw_ver: text_field(&device.firmware_version).unwrap_or([0; 64]),
            node_guid: device.node_guid.to_be_bytes(),
            sys_image_guid: device.node_guid.to_be_bytes(),
            max_mr_size: limits.region_bytes,
            page_size_cap: rustix::param::page_size() as u64,
            max_qp: limits.queue_pairs.into(),
            max_qp_wr: limits.queue_depth.into(),
            max_sge: limits.segments.into(),
            max_sge_rd: limits.read_segments.into(),
            max_cq: limits.completion_queues.into(),
            max_cqe: limits.completion_depth.into(),
            max_mr: limits.regions.into(),
            max_pd: limits.domains.into(),
            max_qp_rd_atom: limits.reads_in.into(),
            max_res_rd_atom: [all_reads.min(i32::MAX as u64); 2],
            max_qp_init_rd_atom: limits.reads_out.into(),
            max_mw: limits.windows.into(),
            max_srq: limits.shared_queues.into(),
            max_srq_wr: limits.shared_queue_depth.into(),
            max_srq_sge: limits.shared_queue_segments.into(),
            vendor_id: device.vendor_id,
            vendor_part_id: device.vendor_part_id,
            hw_ver: device.hardware_version,
            max_pkeys: 1,
            phys_port_cnt: device.port,
            atomic_cap: limits.atomics.into(),
            ..Self::default()
        }
    }

    /// The daemon's device, from its replies to the two queries and to the open.
    pub fn describe(&self, port: &PortAttributes, open: &Open) -> Result<DeviceInfo, Malformed> {
        let link_layer = LINK_LAYERS.get(usize::from(port.link_layer));
        let link_layer = *link_layer.unwrap_or(&LinkLayer::InfiniBand);
        let address = open.address();
        Ok(DeviceInfo {
            name: open.name()?.to_owned(),
            port: open.port as u8,
            link_layer,
            lid: address.lid,
            gid: address.gid,
            routes_by_gid: address.lid == 0 || open.attributes.global != 0,
            service_level: open.attributes.service_level,
            mtu: Mtu::from_code(open.attributes.mtu).unwrap_or(PathAttributes::UNCHOSEN_MTU),
            node_guid: u64::from_be_bytes(self.node_guid),
            vendor_id: self.vendor_id,
            vendor_part_id: self.vendor_part_id,
            hardware_version: self.hw_ver,
            firmware_version: field_text(&self.fw_ver).unwrap_or_default().to_owned(),
            limits: self.limits(port),
        })
    }

    fn limits(&self, port: &PortAttributes) -> Limits {
        let count = |wide: u64| u32::try_from(wide).unwrap_or(u32::MAX);
        let reads = |wide: u64| u8::try_from(wide).unwrap_or(u8::MAX);
        Limits {
            domains: count(self.max_pd),
            regions: count(self.max_mr),
            region_bytes: self.max_mr_size,
            windows: count(self.max_mw),
            completion_queues: count(self.max_cq),
            completion_depth: count(self.max_cqe),
            queue_pairs: count(self.max_qp),
            queue_depth: count(self.max_qp_wr),
            segments: count(self.max_sge),
            read_segments: count(self.max_sge_rd),
            message_bytes: port.max_msg_sz,
            reads_in: reads(self.max_qp_rd_atom),
            reads_out: reads(self.max_qp_init_rd_atom),
            shared_queues: count(self.max_srq),
            shared_queue_depth: count(self.max_srq_wr),
            shared_queue_segments: count(self.max_srq_sge),
            atomics: self.atomic_cap != 0,
            deepens_queue_pairs: false,
        }
    }
}

impl PortAttributes {
    pub fn of(device: &DeviceInfo) -> Self {
        let link_layer = LINK_LAYERS.iter().position(|own| *own == device.link_layer);
        Self {
            gid_tbl_len: 1,
            max_msg_sz: device.limits.message_bytes,
            pkey_tbl_len: 1,
            lid: device.lid,
            phys_state: LINK_UP,
            link_layer: link_layer.unwrap_or_default() as u8,
            state: PORT_ACTIVE,
            max_mtu: device.mtu.code(),
            active_mtu: device.mtu.code(),
            ..Self::default()
        }
    }
}
