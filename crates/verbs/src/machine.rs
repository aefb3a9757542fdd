//! This machine's adapters and network interfaces.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::io;
use std::net::Ipv4Addr;
use std::ptr;

use rdma_sys::*;

use super::fork::{self, ClosedInChild};
use super::handle::{Handle, blank, check};
use super::inventory::{GidEntry, Interface, Inventory, Port, PortTables};
use super::mlx5::Mlx5;
use fabric::{Gid, LinkLayer};
use sys::error::{Error, ErrorKind, Result};

// The function behind the header's inline `ibv_query_gid_table`, which rdma-sys lacks.
unsafe extern "C" {
    fn _ibv_query_gid_table(
        context: *mut ibv_context,
        entries: *mut ibv_gid_entry,
        max_entries: usize,
        flags: u32,
        entry_size: usize,
    ) -> isize;
}

const IBV_LINK_LAYER_ETHERNET: u8 = 2;
const SOFT_ROCE_VENDOR: u32 = 0xff_ffff;
const PORT_STATES: [&str; 6] = ["NOP", "DOWN", "INIT", "ARMED", "ACTIVE", "ACTIVE_DEFER"];

pub struct Machine {
    list: *mut *mut ibv_device,
    devices: Vec<(String, *mut ibv_device)>,
}

impl Machine {
    pub fn survey() -> Result<Self> {
        let mut count = 0;
        // SAFETY: `count` is writable.
        let list = unsafe { ibv_get_device_list(&mut count) };
        if list.is_null() {
            // Any other failure says that the kernel has no verbs.
            let error = Error::system("ibv_get_device_list", io::Error::last_os_error());
            if error.kind == ErrorKind::Exhausted {
                return Err(error);
            }
            count = 0;
        }
        let device = |index| {
            // SAFETY: the list has `count` devices, each with a name.
            unsafe {
                (
                    text(ibv_get_device_name(*list.add(index))),
                    *list.add(index),
                )
            }
        };
        let devices = (0..count as usize).map(device).collect();
        let machine = Self { list, devices };
        if count == 0 {
            check_room_to_search()?;
        }
        Ok(machine)
    }
}

/// Short of descriptors, libibverbs reports no devices and no error.
fn check_room_to_search() -> Result<()> {
    const NEEDED: usize = 3;
    let held: io::Result<Vec<_>> = (0..NEEDED).map(|_| std::fs::File::open("/")).collect();
    match held.map_err(|error| Error::system("listing the verbs devices", error)) {
        Err(error) if error.kind == ErrorKind::Exhausted => Err(error),
        _ => Ok(()),
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if !self.list.is_null() {
            // SAFETY: the list is ours. Devices that are open stay valid.
            unsafe { ibv_free_device_list(self.list) }
        }
    }
}

impl Inventory for Machine {
    type Adapter = Adapter;

    fn device_names(&self) -> Vec<&str> {
        self.devices.iter().map(|(name, _)| name.as_str()).collect()
    }

    fn open(&self, name: &str) -> Result<Adapter> {
        let found = self.devices.iter().find(|(known, _)| known == name);
        let &(_, device) = found.expect("the name is from device_names");
        // SAFETY: the list keeps the device alive.
        if unsafe { (*device).transport_type } != ibv_transport_type::IBV_TRANSPORT_IB {
            let cause = format!("{name} is neither InfiniBand nor RoCE");
            return Err(Error::new(ErrorKind::BadPort, cause));
        }
        Adapter::open(device).map_err(|error| error.during(name))
    }

    fn interfaces(&self) -> Result<Vec<Interface>> {
        let mut interfaces = Vec::new();
        if self.devices.is_empty() {
            return Ok(interfaces);
        }
        let mut first = ptr::null_mut();
        // SAFETY: `first` is writable.
        check("getifaddrs", unsafe { libc::getifaddrs(&mut first) })?;
        let mut next = first;
        // SAFETY: the list lives until it is freed below.
        while let Some(entry) = unsafe { next.as_ref() } {
            // SAFETY: the entry is from `getifaddrs`.
            unsafe { add_interface(&mut interfaces, entry) };
            next = entry.ifa_next;
        }
        // SAFETY: nothing points into the list any more.
        unsafe { libc::freeifaddrs(first) };
        let all = interfaces.clone();
        let has_address = |index| {
            all.iter()
                .any(|other| other.index == index && other.address.is_some())
        };
        interfaces.retain(|interface| interface.address.is_some() || !has_address(interface.index));
        Ok(interfaces)
    }
}

/// # Safety
/// The entry must be from `getifaddrs`, which lists the links before their addresses.
unsafe fn add_interface(interfaces: &mut Vec<Interface>, entry: &libc::ifaddrs) {
    // SAFETY: an entry has a name, and its address is null or as long as its family says.
    let (name, family) = unsafe {
        let family = entry.ifa_addr.as_ref().map(|address| address.sa_family);
        (text(entry.ifa_name), family.map(i32::from))
    };
    if family == Some(libc::AF_PACKET) {
        // SAFETY: as above.
        let link = unsafe { entry.ifa_addr.cast::<libc::sockaddr_ll>().read_unaligned() };
        let is_ipoib = link.sll_hatype == libc::ARPHRD_INFINIBAND;
        interfaces.push(Interface {
            index: link.sll_ifindex as u32,
            address: None,
            port_guid: is_ipoib.then(|| ipoib_port_guid(&name)).flatten(),
            partition_key: is_ipoib.then(|| ipoib_partition_key(&name)).flatten(),
            name,
        });
    } else if family == Some(libc::AF_INET) {
        // SAFETY: as above.
        let socket = unsafe { entry.ifa_addr.cast::<libc::sockaddr_in>().read_unaligned() };
        let address = Some(Ipv4Addr::from(u32::from_be(socket.sin_addr.s_addr)));
        let link_name = name.split(':').next();
        if let Some(link) = interfaces
            .iter()
            .find(|link| Some(&*link.name) == link_name)
        {
            interfaces.push(Interface {
                name,
                address,
                ..*link
            });
        }
    }
}

/// An IPoIB hardware address has 20 bytes, too many for `sockaddr_ll`, and ends in the GUID.
fn ipoib_port_guid(interface: &str) -> Option<[u8; 8]> {
    let address = std::fs::read_to_string(format!("/sys/class/net/{interface}/address")).ok()?;
    let digits: String = address.trim().split(':').skip(12).collect();
    u64::from_str_radix(&digits, 16).ok().map(u64::to_be_bytes)
}

/// The kernel sets the bit of full membership, whatever the port's table has.
fn ipoib_partition_key(interface: &str) -> Option<u16> {
    let key = std::fs::read_to_string(format!("/sys/class/net/{interface}/pkey")).ok()?;
    u16::from_str_radix(key.trim().trim_start_matches("0x"), 16).ok()
}

/// # Safety
/// The pointer must be to a C string.
pub unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(string) }
        .to_string_lossy()
        .into_owned()
}

/// An open verbs device.
pub struct Adapter {
    _commands: ClosedInChild,
    context: Handle<ibv_context>,
    pub attributes: ibv_device_attr,
    mlx5: Option<Mlx5>,
}

impl Adapter {
    fn open(device: *mut ibv_device) -> Result<Self> {
        fork::prepare();
        // SAFETY: the caller's list keeps the device alive.
        let context = fork::held_off(|| unsafe { ibv_open_device(device) });
        let context = Handle::new("ibv_open_device", context, ibv_close_device)?;
        let mut attributes = blank!(ibv_device_attr);
        // SAFETY: the context is open.
        let (status, commands) = unsafe {
            (
                ibv_query_device(context.raw(), &mut attributes),
                (*context.raw()).cmd_fd,
            )
        };
        check("ibv_query_device", status)?;
        Ok(Self {
            _commands: ClosedInChild::new(commands),
            context,
            attributes,
            // SAFETY: the open context keeps the device alive.
            mlx5: unsafe { Mlx5::of(device) },
        })
    }

    pub fn is_soft_roce(&self) -> bool {
        self.attributes.vendor_id == SOFT_ROCE_VENDOR
    }

    /// Whether a region can do without pinning, for all that a reliable queue pair does with it.
    pub fn pages_on_demand(&self) -> bool {
        use ibv_odp_transport_cap_bits as Can;
        let needed = Can::IBV_ODP_SUPPORT_SEND
            | Can::IBV_ODP_SUPPORT_RECV
            | Can::IBV_ODP_SUPPORT_WRITE
            | Can::IBV_ODP_SUPPORT_READ;
        let mut attributes = blank!(ibv_device_attr_ex);
        // SAFETY: the context is open.
        let status = unsafe { ibv_query_device_ex(self.raw(), ptr::null(), &mut attributes) };
        status == 0 && attributes.odp_caps.per_transport_caps.rc_odp_caps & needed.0 == needed.0
    }

    /// # Safety
    /// What `token` and `channel` point to, if anything, must outlive the queue.
    pub unsafe fn create_completion_queue(
        &self,
        depth: u32,
        token: *mut c_void,
        channel: *mut ibv_comp_channel,
    ) -> Result<Handle<ibv_cq>> {
        let depth = depth.max(1) as c_int;
        // SAFETY: the caller's promise.
        let queue =
            fork::held_off(|| unsafe { ibv_create_cq(self.raw(), depth, token, channel, 0) });
        Handle::new("ibv_create_cq", queue, ibv_destroy_cq)
    }

    /// Leaves what was granted in `request`.
    ///
    /// # Safety
    /// The domain, and all that the request points to, must outlive the pair.
    pub unsafe fn create_queue_pair(
        &self,
        domain: *mut ibv_pd,
        request: &mut ibv_qp_init_attr,
    ) -> Result<Handle<ibv_qp>> {
        // SAFETY: the caller's promise.
        let pair = fork::held_off(|| unsafe {
            // Some drivers refuse a size without setting it.
            nix::errno::Errno::set_raw(libc::EINVAL);
            match self.mlx5 {
                Some(mlx5) => mlx5.create_queue_pair(domain, request),
                None => ibv_create_qp(domain, request),
            }
        });
        Handle::new("ibv_create_qp", pair, ibv_destroy_qp)
    }

    pub fn create_domain(&self) -> Result<Handle<ibv_pd>> {
        // SAFETY: the context is open.
        Handle::new(
            "ibv_alloc_pd",
            unsafe { ibv_alloc_pd(self.raw()) },
            ibv_dealloc_pd,
        )
    }

    /// The driver's functions. libibverbs fills in all but those for memory windows.
    pub fn operations(&self) -> &ibv_context_ops {
        // SAFETY: the context is open, and nothing writes them after the open.
        unsafe { &(*self.raw()).ops }
    }

    pub fn raw(&self) -> *mut ibv_context {
        self.context.raw()
    }

    pub fn port_attributes(&self, port: u8) -> Result<ibv_port_attr> {
        let mut attributes = blank!(ibv_port_attr);
        // SAFETY: the exported function fills the older, shorter form, which ends with `flags`.
        let status = unsafe { ibv_query_port(self.raw(), port, (&raw mut attributes).cast()) };
        check("ibv_query_port", status).map(|()| attributes)
    }

    pub fn gid(&self, port: u8, index: u8) -> Option<Gid> {
        let mut gid = blank!(ibv_gid);
        // SAFETY: the context is open, and every form of the union is plain bytes.
        unsafe {
            (ibv_query_gid(self.raw(), port, index.into(), &mut gid) == 0).then_some(Gid(gid.raw))
        }
    }

    fn gid_table(&self, slots: usize) -> Result<Vec<ibv_gid_entry>> {
        let size = size_of::<ibv_gid_entry>();
        // The kernel takes the room as 16 bits of bytes, and fills in only the entries in use.
        let capacity = slots.clamp(1, usize::from(u16::MAX) / size);
        let mut entries = Vec::with_capacity(capacity);
        // SAFETY: there is room for `capacity` entries.
        let count =
            unsafe { _ibv_query_gid_table(self.raw(), entries.as_mut_ptr(), capacity, 0, size) };
        check("ibv_query_gid_table", count.min(0) as i32)?;
        // SAFETY: that many were filled.
        unsafe { entries.set_len(count as usize) };
        Ok(entries)
    }
}

impl PortTables for Adapter {
    fn ports(&self) -> Result<Vec<Port>> {
        let numbers = 1..=self.attributes.phys_port_cnt;
        let ports = numbers.clone().map(|number| self.port_attributes(number));
        let ports = ports.collect::<Result<Vec<_>>>()?;
        let table = self.gid_table(ports.iter().map(|port| port.gid_tbl_len as usize).sum())?;
        let port = |(number, attributes): (u8, ibv_port_attr)| Port {
            number,
            state: PORT_STATES
                .get(attributes.state as usize)
                .unwrap_or(&"UNKNOWN"),
            link_layer: match attributes.link_layer {
                IBV_LINK_LAYER_ETHERNET => LinkLayer::Ethernet,
                _ => LinkLayer::InfiniBand,
            },
            lid: attributes.lid,
            gids: table
                .iter()
                .filter(|entry| entry.port_num == u32::from(number))
                .filter_map(gid_entry)
                .collect(),
        };
        Ok(numbers.zip(ports).map(port).collect())
    }

    fn partition_key(&self, port: u8, index: u16) -> Result<u16> {
        let mut key = 0;
        // SAFETY: the context is open.
        let status = unsafe { ibv_query_pkey(self.raw(), port, index.into(), &mut key) };
        check("ibv_query_pkey", status).map(|()| u16::from_be(key))
    }
}

/// An address handle has only 8 bits for the index.
fn gid_entry(entry: &ibv_gid_entry) -> Option<GidEntry> {
    Some(GidEntry {
        index: entry.gid_index.try_into().ok()?,
        // SAFETY: every form of the union is plain bytes.
        gid: Gid(unsafe { entry.gid.raw }),
        roce_v2: entry.gid_type == IBV_GID_TYPE_ROCE_V2,
        interface_index: entry.ndev_ifindex,
    })
}
