//! An open verbs device.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::offset_of;
use std::ptr;

use nix::net::if_::if_nametoindex;

use super::fork;
use super::handle::{Handle, blank, check, unless_exhausted};
use super::inventory::{GidEntry, Port, PortTables};
use super::libraries::*;
use super::mlx5::Mlx5;
use fabric::{Gid, LinkLayer};
use sys::error::{Error, Result};
use sys::fork::ClosedInChild;

const IBV_LINK_LAYER_ETHERNET: u8 = 2;
const SOFT_ROCE_VENDOR: u32 = 0xff_ffff;
const PORT_STATES: [&str; 6] = ["NOP", "DOWN", "INIT", "ARMED", "ACTIVE", "ACTIVE_DEFER"];

/// # Safety
/// The pointer must be to a C string.
pub unsafe fn text(string: *const c_char) -> String {
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(string) }.to_string_lossy().into()
}

pub struct Adapter {
    _commands: ClosedInChild,
    context: Handle<ibv_context>,
    pub attributes: ibv_device_attr,
    mlx5: Option<Mlx5>,
}

impl Adapter {
    /// # Safety
    /// The device must be alive.
    pub unsafe fn open(device: *mut ibv_device) -> Result<Self> {
        fork::prepare();
        // SAFETY: the caller's promise.
        let context = fork::held_off(|| unsafe { ibv_open_device(device) });
        let context = Handle::new("ibv_open_device", context, ibv_close_device)?;
        let mut attributes = blank!(ibv_device_attr);
        // SAFETY: the context is open.
        let status = unsafe { ibv_query_device(context.raw(), &mut attributes) };
        check("ibv_query_device", status)?;
        Ok(Self {
            // SAFETY: the context is open, and is dropped after this.
            _commands: unsafe { ClosedInChild::new((*context.raw()).cmd_fd) },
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
        // SAFETY: since rdma-core 17, a context is the last member of a `verbs_context`, which grows
        // at its front. This is the header's inline `ibv_query_device_ex`.
        let status = unsafe {
            let whole = self.raw().byte_sub(offset_of!(verbs_context, context));
            let size = size_of_val(&attributes);
            ((*whole.cast::<verbs_context>()).query_device_ex)
                .map(|query| query(self.raw(), ptr::null(), &mut attributes, size))
        };
        status == Some(0)
            && attributes.odp_caps.per_transport_caps.rc_odp_caps & needed.0 == needed.0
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
    /// The domain, and all that the request points to, must outlive the queue pair.
    pub unsafe fn create_queue_pair(
        &self,
        domain: *mut ibv_pd,
        request: &mut ibv_qp_init_attr,
    ) -> Result<Handle<ibv_qp>> {
        // SAFETY: the caller's promise.
        let qp = fork::held_off(|| unsafe {
            // Some drivers refuse a size without setting it.
            nix::errno::Errno::set_raw(libc::EINVAL);
            match self.mlx5 {
                Some(mlx5) => mlx5.create_queue_pair(domain, request),
                None => ibv_create_qp(domain, request),
            }
        });
        Handle::new("ibv_create_qp", qp, ibv_destroy_qp)
    }

    pub fn create_domain(&self) -> Result<Handle<ibv_pd>> {
        // SAFETY: the context is open.
        let domain = unsafe { ibv_alloc_pd(self.raw()) };
        Handle::new("ibv_alloc_pd", domain, ibv_dealloc_pd)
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

    pub fn gid(&self, port: u8, index: u8) -> Result<Gid> {
        let mut gid = blank!(ibv_gid);
        // SAFETY: the context is open, and every form of the union is plain bytes.
        unsafe {
            let status = ibv_query_gid(self.raw(), port, index.into(), &mut gid);
            check("ibv_query_gid", status).map(|()| Gid(gid.raw))
        }
    }

    /// `None` if the entry is not in use. Before rdma-core 32, only sysfs tells more than the GID.
    fn gid_entry(&self, port: u8, index: u8) -> Result<Option<GidEntry>> {
        let gid = unless_exhausted(self.gid(port, index))?;
        let Some(gid) = gid.filter(|gid| gid.0[8..] != [0; 8]) else {
            return Ok(None);
        };
        // SAFETY: the open context keeps its device, whose path is a C string.
        let device = unsafe { text((*(*self.raw()).device).ibdev_path.as_ptr()) };
        let attribute = |name| {
            let path = format!("{device}/ports/{port}/gid_attrs/{name}/{index}");
            let read = std::fs::read_to_string(&path).map_err(|it| Error::system(&path, it));
            unless_exhausted(read).map(Option::unwrap_or_default)
        };
        let interface = if_nametoindex(attribute("ndevs")?.trim());
        let interface = interface.map_err(|error| Error::system("if_nametoindex", error));
        Ok(Some(GidEntry {
            index,
            gid,
            roce_v2: attribute("types")?.trim() == "RoCE v2",
            interface_index: unless_exhausted(interface)?.unwrap_or(0),
        }))
    }

    fn port(&self, number: u8) -> Result<Port> {
        let attributes = self.port_attributes(number)?;
        // An address handle has only 8 bits for the index.
        let indices = (0..=u8::MAX).take(attributes.gid_tbl_len as usize);
        let gids = indices.filter_map(|index| self.gid_entry(number, index).transpose());
        Ok(Port {
            number,
            state: (PORT_STATES.get(attributes.state as usize)).unwrap_or(&"UNKNOWN"),
            link_layer: match attributes.link_layer {
                IBV_LINK_LAYER_ETHERNET => LinkLayer::Ethernet,
                _ => LinkLayer::InfiniBand,
            },
            lid: attributes.lid,
            gids: gids.collect::<Result<_>>()?,
        })
    }
}

impl PortTables for Adapter {
    fn ports(&self) -> Result<Vec<Port>> {
        let numbers = 1..=self.attributes.phys_port_cnt;
        numbers.map(|number| self.port(number)).collect()
    }

    fn partition_key(&self, port: u8, index: u16) -> Result<u16> {
        let mut key = 0;
        // SAFETY: the context is open.
        let status = unsafe { ibv_query_pkey(self.raw(), port, index.into(), &mut key) };
        check("ibv_query_pkey", status).map(|()| u16::from_be(key))
    }
}
