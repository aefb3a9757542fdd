//! Memory regions and windows.

use std::sync::Arc;

use super::alias::Alias;
use super::domain::Domain;
use super::handle::Handle;
use super::libraries::*;
use fabric::{Access, Key, Memory};
use sys::error::{Error, ErrorKind, Result};
use sys::mappings::areas;

pub struct Region {
    pub region: Handle<ibv_mr>,
    alias: Option<Arc<Alias>>,
    domain: Arc<Domain>,
}

impl Region {
    pub fn new(domain: Arc<Domain>, memory: Memory, access: Access) -> Result<Self> {
        let (region, alias) = register_as_allowed(&domain, memory, access)?;
        // SAFETY: the region was just made.
        let key = Key(unsafe { (*region.raw()).lkey });
        (domain.regions).insert(key, memory.address(), memory.length());
        let alias = alias.map(Arc::new);
        if let Some(copy) = alias.as_ref().filter(|it| it.is_copy()) {
            domain.copies.insert(key, copy.clone());
        }
        Ok(Self {
            region,
            alias,
            domain,
        })
    }
}

/// Gives as many of the rights as the pages allow.
fn register_as_allowed(
    domain: &Domain,
    memory: Memory,
    access: Access,
) -> Result<(Handle<ibv_mr>, Option<Alias>)> {
    let register = |access, flags| {
        let region = domain.register(memory.address(), memory.length(), access, flags);
        region.map(|region| (region, None))
    };
    let refusal = match register(access, 0) {
        Err(error) if error.kind == ErrorKind::Invalid => error,
        outcome => return outcome,
    };
    let start = memory.address() as usize;
    let range = start..start.saturating_add(memory.length() as usize);
    let mut touched = areas();
    touched.retain(|area| area.range.start < range.end && start < area.range.end);
    let writable = touched.iter().filter(|area| area.is_writable).count();
    // The kernel pins a region for writing if it has any other right, that to bind included.
    let reading = access & Access::REMOTE_READ;
    let is_all_writable = writable > 0 && writable == touched.len();
    // Some kernels would pin even a page that allows nothing.
    if (is_all_writable && access - Access::BIND != reading)
        || touched.iter().any(|area| !area.is_readable)
    {
        return Err(refusal);
    }
    // This also shows that every page is there, which a region on demand does not ask.
    let read_only = match register(reading, 0) {
        Err(error) if error.kind == ErrorKind::Invalid && writable < touched.len() => {
            let alias = Alias::of(range.clone(), &touched)
                .filter(|alias| !alias.is_copy() || domain.copies.fill(alias, range))
                .ok_or(error)?;
            // A post refreshes a copy, but nothing would before a peer's read.
            let rights = match alias.is_copy() {
                true => Access::empty(),
                false => reading,
            };
            (domain.register_alias(&alias, memory, rights)?, Some(alias))
        }
        outcome => outcome?,
    };
    let is_copy = read_only.1.as_ref().is_some_and(Alias::is_copy);
    // Only paging on demand judges each page by itself, and follows a file without pinning it.
    if (writable > 0 || is_copy)
        && domain.context.adapter.pages_on_demand()
        && let Ok(on_demand) = register(access, ibv_access_flags::IBV_ACCESS_ON_DEMAND.0)
    {
        return Ok(on_demand);
    }
    if is_copy && !reading.is_empty() {
        log::warn!(
            "before Linux 6.2, a peer cannot read a shared mapping of a file that is open only for \
             reading, such as these {} bytes; if one tries, map the file with MAP_PRIVATE, or for \
             Intel MPI set I_MPI_DAPL_RDMA_RNDV_WRITE=1",
            memory.length()
        );
    }
    Ok(read_only)
}

impl fabric::Region for Region {
    fn local_key(&self) -> Key {
        // SAFETY: the region is alive, and its keys never change.
        Key(unsafe { (*self.region.raw()).lkey })
    }

    fn remote_key(&self) -> Key {
        // SAFETY: as above.
        Key(unsafe { (*self.region.raw()).rkey })
    }

    fn is_hidden_from_peers(&self) -> bool {
        self.alias.as_deref().is_some_and(Alias::is_copy)
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        let key = fabric::Region::local_key(self);
        self.domain.regions.remove(key);
        if self.alias.is_some() {
            self.domain.copies.remove(key);
        }
    }
}

pub struct Window {
    pub window: Handle<ibv_mw>,
    domain: Arc<Domain>,
}

impl Window {
    pub fn new(domain: Arc<Domain>) -> Result<Self> {
        let create = domain.context.adapter.operations().alloc_mw;
        let Some(create) = create.filter(|_| domain.context.info.limits.windows > 0) else {
            let cause = "the device has no memory windows";
            return Err(Error::new(ErrorKind::Unsupported, cause));
        };
        domain.anchor()?;
        // SAFETY: the domain is alive.
        let window = unsafe { create(domain.raw(), ibv_mw_type::IBV_MW_TYPE_1) };
        let window = Handle::new("ibv_alloc_mw", window, ibv_dealloc_mw)?;
        Ok(Self { window, domain })
    }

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
