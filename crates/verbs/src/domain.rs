//! What the objects of one protection domain share.

use std::ffi::{c_int, c_void};
use std::sync::Arc;

use once_cell::sync::OnceCell;

use super::alias::Alias;
use super::context::Context;
use super::copies::Copies;
use super::handle::{Handle, blank};
use super::inline::RegionCache;
use super::libraries::*;
use super::partition::Partition;
use fabric::settings::Settings;
use fabric::{Access, Buffer, LinkLayer, Memory, Route};
use sys::error::{Error, ErrorKind, Result};

pub struct Domain {
    /// What an unbind names, since some drivers read the region even for a length of 0.
    anchor: OnceCell<(Handle<ibv_mr>, Buffer)>,
    domain: Handle<ibv_pd>,
    pub regions: RegionCache,
    pub copies: Copies,
    pub settings: Settings,
    pub partition: Partition,
    pub context: Arc<Context>,
}

impl Domain {
    pub fn new(context: &Arc<Context>, settings: &Settings) -> Result<Self> {
        let partition = context.choice.partition.for_data(settings);
        context.partition_index(partition)?;
        let domain = context.adapter.create_domain()?;
        Ok(Self {
            anchor: OnceCell::new(),
            // SAFETY: the domain was just made.
            regions: context.regions.of_domain(unsafe { (*domain.raw()).handle }),
            copies: Copies::default(),
            domain,
            settings: settings.clone(),
            partition,
            context: context.clone(),
        })
    }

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
    pub fn register(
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
        let flags = (access.bits() | flags) as c_int;
        // SAFETY: the domain is alive, and the callers' memory is lent for transfers.
        let region = unsafe { ibv_reg_mr(self.raw(), address as *mut _, length as usize, flags) };
        Handle::new("ibv_reg_mr", region, ibv_dereg_mr)
            .map_err(|error| error.during(format_args!("registering {length} bytes")))
    }

    /// Registers the alias under the addresses of `memory`. The region must go before the alias.
    pub fn register_alias(
        &self,
        alias: &Alias,
        memory: Memory,
        access: Access,
    ) -> Result<Handle<ibv_mr>> {
        type Register =
            unsafe extern "C" fn(*mut ibv_pd, *mut c_void, usize, u64, c_int) -> *mut ibv_mr;
        let (length, access) = (memory.length() as usize, access.bits() as c_int);
        // SAFETY: the type is the header's, and the domain is alive.
        let region = unsafe {
            let register = symbol::<Register>("ibv_reg_mr_iova")?;
            register(self.raw(), alias.start(), length, memory.address(), access)
        };
        Handle::new("ibv_reg_mr_iova", region, ibv_dereg_mr)
    }

    pub fn anchor(&self) -> Result<*mut ibv_mr> {
        let anchor = self.anchor.get_or_try_init(|| {
            let buffer = Buffer::new(1)?;
            Ok::<_, Error>((self.register(buffer.address(), 1, Access::BIND, 0)?, buffer))
        });
        anchor.map(|(region, _)| region.raw())
    }
}
