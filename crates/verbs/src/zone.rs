//! Protection domains, and the regions, windows and address handles in them.

use std::ffi::c_int;
use std::sync::Arc;

use once_cell::sync::OnceCell;
use rdma_sys::*;

use super::context::Context;
use super::handle::{Handle, blank};
use super::inline::RegionCache;
use super::mappings::areas;
use super::partition::Partition;
use super::queue_pair::QueuePair;
use super::shared_queue::SharedQueue;
use fabric::settings::Settings;
use fabric::{Access, Buffer, Key, LinkLayer, Memory, QueuePairConfig, Route};
use sys::error::{Error, ErrorKind, Result};

pub struct Zone(Arc<Domain>);

pub struct Domain {
    /// What an unbind names, since some drivers read the region even for a length of 0.
    anchor: OnceCell<(Handle<ibv_mr>, Buffer)>,
    domain: Handle<ibv_pd>,
    pub regions: RegionCache,
    pub settings: Settings,
    pub partition: Partition,
    pub context: Arc<Context>,
}

pub struct Region {
    pub region: Handle<ibv_mr>,
    local_key: Key,
    remote_key: Key,
    domain: Arc<Domain>,
}

pub struct Window {
    pub window: Handle<ibv_mw>,
    domain: Arc<Domain>,
}

impl Zone {
    pub fn new(context: &Arc<Context>, settings: &Settings) -> Result<Self> {
        let partition = context.choice.partition.for_data(settings);
        context.partition_index(partition)?;
        // SAFETY: the device is open.
        let domain = unsafe { ibv_alloc_pd(context.adapter.raw()) };
        let domain = Handle::new("ibv_alloc_pd", domain, ibv_dealloc_pd)?;
        Ok(Self(Arc::new(Domain {
            anchor: OnceCell::new(),
            // SAFETY: the domain was just made.
            regions: context.regions.of_domain(unsafe { (*domain.raw()).handle }),
            domain,
            settings: settings.clone(),
            partition,
            context: context.clone(),
        })))
    }
}

impl Domain {
    pub fn raw(&self) -> *mut ibv_pd {
        self.domain.raw()
    }

    /// Leaves out the rights that the device would refuse, since nobody can use them.
    pub fn supported(&self, mut access: Access) -> Access {
        let limits = &self.context.info.limits;
        if !limits.atomics {
            access -= Access::REMOTE_ATOMIC;
        }
        if limits.windows == 0 {
            access -= Access::BIND;
        }
        access
    }

    /// The path to a peer, for an address handle or a connection.
    pub fn address_vector(&self, route: &Route) -> Result<ibv_ah_attr> {
        let (info, has_gid) = (&self.context.info, !route.gid.is_zero());
        let lacks = match info.link_layer {
            LinkLayer::Ethernet => (!has_gid).then_some("GID or IPv4 address, which RoCE needs"),
            _ => (route.lid == 0).then_some("LID, which InfiniBand needs"),
        };
        if let Some(lacks) = lacks {
            let cause = format!("the peer's address has no {lacks}");
            return Err(Error::new(ErrorKind::BadAddress, cause));
        }
        let mut vector = blank!(ibv_ah_attr);
        vector.dlid = route.lid;
        vector.sl = self.settings.ib_sl;
        vector.port_num = info.port;
        if has_gid && (info.routes_by_gid || self.settings.global_routing) {
            vector.is_global = 1;
            vector.grh.dgid.raw = route.gid.0;
            vector.grh.sgid_index = self.context.choice.gid_index;
            vector.grh.hop_limit = self.settings.hop_limit;
            vector.grh.traffic_class = self.settings.tclass;
        }
        Ok(vector)
    }

    /// `flags` are those of `ibv_reg_mr` that are no rights.
    fn register(
        &self,
        address: u64,
        length: u64,
        access: Access,
        flags: u32,
    ) -> Result<Handle<ibv_mr>> {
        let mut access = self.supported(access);
        if access.intersects(Access::REMOTE_WRITE | Access::REMOTE_ATOMIC) {
            access |= Access::LOCAL_WRITE;
        }
        // SAFETY: the domain is alive, and the callers' memory is lent for transfers.
        let region = unsafe {
            ibv_reg_mr(
                self.raw(),
                address as *mut _,
                length as usize,
                (access.bits() | flags) as c_int,
            )
        };
        Handle::new("ibv_reg_mr", region, ibv_dereg_mr)
            .map_err(|error| error.during(format_args!("registering {length} bytes")))
    }

    /// Gives as many of the rights as the pages allow.
    fn register_as_allowed(&self, memory: Memory, access: Access) -> Result<Handle<ibv_mr>> {
        let register =
            |access, flags| self.register(memory.address(), memory.length(), access, flags);
        // The kernel pins a region for writing if it has any other right, that to bind included.
        let reading = access & Access::REMOTE_READ;
        let refusal = match register(access, 0) {
            Err(error) if error.kind == ErrorKind::Invalid && access != reading => error,
            outcome => return outcome,
        };
        if access - Access::BIND == reading {
            return register(reading, 0);
        }
        let start = memory.address() as usize;
        let end = start.saturating_add(memory.length() as usize);
        let mut touched = areas();
        touched.retain(|area| area.range.start < end && start < area.range.end);
        let writable = touched.iter().filter(|area| area.is_writable).count();
        let is_all_writable = writable > 0 && writable == touched.len();
        // Some kernels would pin even a page that allows nothing.
        if is_all_writable || touched.iter().any(|area| !area.is_readable) {
            return Err(refusal);
        }
        // This also shows that every page is there, which a region on demand does not ask.
        let read_only = register(reading, 0)?;
        if writable == 0 || !self.context.adapter.pages_on_demand() {
            return Ok(read_only);
        }
        // A key has one set of rights. Only paging on demand judges each page by itself.
        register(access, ibv_access_flags::IBV_ACCESS_ON_DEMAND.0).or(Ok(read_only))
    }

    fn anchor(&self) -> Result<*mut ibv_mr> {
        let anchor = self.anchor.get_or_try_init(|| {
            let buffer = Buffer::new(1)?;
            Ok::<_, Error>((self.register(buffer.address(), 1, Access::BIND, 0)?, buffer))
        });
        anchor.map(|(region, _)| region.raw())
    }
}

impl fabric::Zone for Zone {
    fn register(&self, memory: Memory, access: Access) -> Result<Box<dyn fabric::Region>> {
        let domain = self.0.clone();
        let region = domain.register_as_allowed(memory, access)?;
        // SAFETY: the region was just made.
        let ibv_mr { lkey, rkey, .. } = unsafe { *region.raw() };
        let (local_key, remote_key) = (Key(lkey), Key(rkey));
        (domain.regions).insert(local_key, memory.address(), memory.length());
        Ok(Box::new(Region {
            region,
            local_key,
            remote_key,
            domain,
        }))
    }

    fn create_window(&self) -> Result<Box<dyn fabric::Window>> {
        let domain = self.0.clone();
        // SAFETY: the device is open.
        let operations = unsafe { &(*domain.context.adapter.raw()).ops };
        let supported = operations.alloc_mw.zip(operations.dealloc_mw);
        let Some((create, destroy)) = supported.filter(|_| domain.context.info.limits.windows > 0)
        else {
            return Err(Error::new(
                ErrorKind::Unsupported,
                "the device has no memory windows",
            ));
        };
        domain.anchor()?;
        // SAFETY: the domain is alive.
        let window = unsafe { create(domain.raw(), ibv_mw_type::IBV_MW_TYPE_1) };
        let window = Handle::new("ibv_alloc_mw", window, destroy)?;
        Ok(Box::new(Window { window, domain }))
    }

    fn create_shared_queue(
        &self,
        depth: u32,
        segments: u32,
    ) -> Result<Arc<dyn fabric::SharedQueue>> {
        Ok(Arc::new(SharedQueue::new(&self.0, depth, segments)?))
    }

    fn create_queue_pair(&self, config: &QueuePairConfig) -> Result<Box<dyn fabric::QueuePair>> {
        Ok(Box::new(QueuePair::new(&self.0, config)?))
    }

    fn create_address_handle(&self, route: &Route) -> Result<Arc<fabric::AddressHandle>> {
        let mut vector = self.0.address_vector(route)?;
        // SAFETY: the domain is alive.
        let handle = unsafe { ibv_create_ah(self.0.raw(), &mut vector) };
        let handle = Handle::new("ibv_create_ah", handle, ibv_destroy_ah)?;
        // The handle comes first, so that it goes before its domain.
        let (raw, owner) = (handle.raw().cast(), Box::new((handle, self.0.clone())));
        // SAFETY: the owner holds the handle.
        Ok(Arc::new(unsafe {
            fabric::AddressHandle::with_driver(*route, raw, owner)
        }))
    }
}

impl fabric::Region for Region {
    fn local_key(&self) -> Key {
        self.local_key
    }

    fn remote_key(&self) -> Key {
        self.remote_key
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        self.domain.regions.remove(self.local_key);
    }
}

impl Window {
    pub fn unbound(&self) -> ibv_mw_bind_info {
        ibv_mw_bind_info {
            mr: self.domain.anchor().expect("it was made before the window"),
            addr: 0,
            length: 0,
            mw_access_flags: 0,
        }
    }
}

impl fabric::Window for Window {}
