//! A local memory region.

use std::sync::Arc;

use super::handle::{Handle, Kind, Object};
use super::ia::Ia;
use super::pz::Pz;
use super::refusal::{Outcome, Refusal};
use super::usage::{Usable, Use, Users};
use dat_abi::*;
use fabric::{Access, Memory, Region};

pub enum Source {
    Virtual(Memory),
    /// The memory of another LMR, which may be freed afterwards.
    Lmr(Arc<Lmr>),
}

pub struct Lmr {
    pub handle: Handle,
    pub(super) region: Box<dyn Region>,
    pub(super) pz: Use<Pz>,
    pub(super) memory: Memory,
    pub(super) access: Access,
    privileges: DAT_MEM_PRIV_FLAGS,
    made_from: Option<Handle>,
    users: Users,
}

impl Object for Lmr {
    const KIND: Kind = Kind::Lmr;
}

impl Usable for Lmr {
    fn users(&self) -> &Users {
        &self.users
    }
}

/// The rights that were asked for, and no others.
pub(super) fn access(privileges: DAT_MEM_PRIV_FLAGS) -> Access {
    let rights = [
        (DAT_MEM_PRIV_LOCAL_WRITE_FLAG, Access::LOCAL_WRITE),
        (DAT_MEM_PRIV_REMOTE_READ_FLAG, Access::REMOTE_READ),
        (DAT_MEM_PRIV_REMOTE_WRITE_FLAG, Access::REMOTE_WRITE),
        (DAT_IB_MEM_PRIV_REMOTE_ATOMIC, Access::REMOTE_ATOMIC),
    ];
    let asked = rights
        .into_iter()
        .filter(|(flag, _)| privileges & flag != 0);
    asked.map(|(_, right)| right).collect()
}

/// The remote rights that verbs gives only to memory that is also writable locally.
pub(super) const CHANGING: Access = Access::REMOTE_WRITE.union(Access::REMOTE_ATOMIC);

pub fn check_addressing(va_type: DAT_VA_TYPE, position: u32) -> Outcome {
    match va_type {
        DAT_VA_TYPE_VA => Ok(()),
        DAT_VA_TYPE_ZB => {
            let cause = "zero-based addressing is not supported";
            Err(Refusal::plain(DAT_NOT_IMPLEMENTED, cause))
        }
        _ => Err(Refusal::unknown(position, va_type, "address type")),
    }
}

impl Lmr {
    pub fn create(
        ia: &Ia,
        source: Source,
        pz: Arc<Pz>,
        privileges: DAT_MEM_PRIV_FLAGS,
    ) -> Outcome<Arc<Self>> {
        let pz = pz.use_on(ia)?;
        let (memory, made_from) = match source {
            Source::Virtual(memory) => (memory, None),
            Source::Lmr(lmr) => {
                ia.must_be(&lmr.pz.ia, Self::KIND)?;
                (lmr.memory, Some(lmr.handle))
            }
        };
        if memory.address().checked_add(memory.length()).is_none() {
            let cause = "the region runs past the last address";
            return Err(Refusal::argument(4, cause));
        }
        let mut access = access(privileges);
        if access.intersects(CHANGING) {
            access |= Access::LOCAL_WRITE;
        }
        access.set(Access::BIND, ia.adapter.limits().windows > 0);
        let region = (pz.domain.register(memory, access))
            .map_err(|error| Refusal::exhausted(DAT_RESOURCE_MEMORY_REGION, error))?;
        let users = Users::default();
        let lmr = ia.adopt(|handle| Self {
            handle,
            region,
            pz,
            memory,
            access,
            privileges,
            made_from,
            users,
        })?;
        ia.count(DCNT_IA_LMR_CREATE);
        Ok(lmr)
    }

    pub fn query(&self) -> DAT_LMR_PARAM {
        let (mem_type, virtual_address) = match self.made_from {
            Some(lmr) => (DAT_MEM_TYPE_LMR, lmr.raw()),
            None => (DAT_MEM_TYPE_VIRTUAL, self.memory.address() as DAT_PVOID),
        };
        // The union's widest member, so that every byte is written. All begin with one pointer.
        let shared_memory_id = std::ptr::null_mut();
        let for_shared_memory = DAT_SHARED_MEMORY {
            virtual_address,
            shared_memory_id,
        };
        DAT_LMR_PARAM {
            ia_handle: self.pz.ia.public_handle(),
            mem_type,
            region_desc: DAT_REGION_DESCRIPTION { for_shared_memory },
            length: self.memory.length(),
            pz_handle: self.pz.handle.raw(),
            mem_priv: self.privileges,
            va_type: DAT_VA_TYPE_VA,
            lmr_context: self.region.local_key().0,
            rmr_context: self.region.remote_key().0,
            registered_size: self.memory.length(),
            registered_address: self.memory.address(),
        }
    }

    pub fn free(&self) -> Outcome {
        if !self.users.retire() {
            let cause = "an RMR is still bound to the LMR";
            return Err(Refusal::state(DAT_INVALID_STATE_LMR_IN_USE, cause));
        }
        self.pz.ia.count(DCNT_IA_LMR_FREE);
        self.pz.ia.release(self.handle)
    }
}
