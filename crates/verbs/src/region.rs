//! Memory regions and windows.

use std::sync::Arc;

use super::alias::Alias;
use super::domain::Domain;
use super::handle::Handle;
use super::libraries::*;
use super::mappings::areas;
use fabric::{Access, Key, Memory};
use sys::error::{Error, ErrorKind, Result};

pub struct Region {
    pub region: Handle<ibv_mr>,
    _alias: Option<Alias>,
    domain: Arc<Domain>,
}

impl Region {
    pub fn new(domain: Arc<Domain>, memory: Memory, access: Access) -> Result<Self> {
        let (region, _alias) = register_as_allowed(&domain, memory, access)?;
        // SAFETY: the region was just made.
        let key = Key(unsafe { (*region.raw()).lkey });
        (domain.regions).insert(key, memory.address(), memory.length());
        Ok(Self {
            region,
            _alias,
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
            let alias = Alias::of(range, &touched).ok_or(error)?;
            (domain.register_alias(&alias, memory, reading)?, Some(alias))
        }
        outcome => outcome?,
    };
    let is_copy = read_only.1.as_ref().is_some_and(|alias| alias.is_copy);
    // Only paging on demand judges each page by itself, and follows a file without pinning it.
    if (writable > 0 || is_copy)
        && domain.context.adapter.pages_on_demand()
        && let Ok(on_demand) = register(access, ibv_access_flags::IBV_ACCESS_ON_DEMAND.0)
    {
        return Ok(on_demand);
    }
    if is_copy {
        log::warn!(
            "this kernel cannot pin a file that is open only for reading, so a copy of {} bytes is \
             registered, which will not follow changes of the file; Linux 6.2 needs no copy",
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
}

impl Drop for Region {
    fn drop(&mut self) {
        self.domain.regions.remove(fabric::Region::local_key(self));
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
