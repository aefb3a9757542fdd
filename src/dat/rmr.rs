//! A remote memory region: a window that gives a peer rights to part of an LMR.

use std::sync::Arc;

use parking_lot::Mutex;

use super::ep::{Ep, Ticket};
use super::handle::{Handle, Kind, Object};
use super::lmr::{self, Lmr};
use super::pz::Pz;
use super::refusal::{Outcome, Refusal};
use super::usage::Use;
use dat_abi::*;
use fabric::{Access, Binding, Key, Segment, Window};

pub struct Rmr {
    handle: Handle,
    // Before `bound`, so that it lets go of the region first.
    window: Box<dyn Window>,
    bound: Mutex<Bound>,
    pz: Use<Pz>,
}

#[derive(Default)]
struct Bound {
    lmr: Option<Use<Lmr>>,
    range: Segment,
    privileges: DAT_MEM_PRIV_FLAGS,
    key: Key,
}

impl Object for Rmr {
    const KIND: Kind = Kind::Rmr;
}

impl Rmr {
    pub fn create(pz: Arc<Pz>) -> Outcome<Handle> {
        let ia = pz.ia.clone();
        if ia.adapter.limits().windows == 0 {
            let cause = "this IA has no memory windows: max_rmrs is 0";
            return Err(Refusal::exhausted(DAT_RESOURCE_MEMORY_REGION, cause).routine());
        }
        let pz = Use::new(pz)?;
        let window =
            (pz.domain.create_window()).map_err(Refusal::lacking(DAT_RESOURCE_MEMORY_REGION))?;
        let rmr = ia.adopt(|handle| Self {
            handle,
            window,
            bound: Mutex::default(),
            pz,
        })?;
        ia.count(DCNT_IA_RMR_CREATE);
        Ok(rmr.handle)
    }

    /// With no `target` it unbinds.
    pub fn bind(
        &self,
        target: Option<(Arc<Lmr>, Segment)>,
        privileges: DAT_MEM_PRIV_FLAGS,
        ep: &Ep,
        ticket: Ticket,
    ) -> Outcome<Key> {
        self.share_pz("EP", ep.pz())?;
        let access = lmr::access(privileges) - Access::LOCAL_WRITE;
        let mut next = Bound::default();
        if let Some((lmr, range)) = target {
            self.check_target(&lmr, range, access)?;
            next.lmr = Some(Use::new(lmr)?);
            (next.range, next.privileges) = (range, privileges);
        }
        let binding = next.lmr.as_ref().map(|lmr| Binding {
            region: &*lmr.region,
            address: next.range.address,
            length: next.range.length.into(),
            access,
        });
        let mut bound = self.bound.lock();
        let key = ep.post_bind(self.handle, &*self.window, binding, ticket)?;
        if let Some(key) = key {
            *bound = Bound { key, ..next };
        }
        Ok(key.unwrap_or_default())
    }

    fn share_pz(&self, other: &str, pz: Option<Handle>) -> Outcome {
        if pz == Some(self.pz.handle) {
            return Ok(());
        }
        let cause = format!("the {other} is not in the RMR's PZ");
        Err(Refusal::plain(DAT_PROTECTION_VIOLATION, cause))
    }

    fn check_target(&self, lmr: &Lmr, range: Segment, access: Access) -> Outcome {
        self.share_pz("LMR", Some(lmr.pz.handle))?;
        let offset = range.address.checked_sub(lmr.memory.address());
        let end = offset.and_then(|offset| offset.checked_add(range.length.into()));
        if end.is_none_or(|end| end > lmr.memory.length()) {
            return Err(Refusal::argument(3, "the range is not inside the LMR"));
        }
        if access.intersects(lmr::CHANGING) && !lmr.access.contains(Access::LOCAL_WRITE) {
            let cause = "remote writing needs an LMR that may be written locally";
            return Err(Refusal::new(
                DAT_PRIVILEGES_VIOLATION,
                DAT_PRIVILEGES_WRITE,
                cause,
            ));
        }
        Ok(())
    }

    pub fn query(&self) -> DAT_RMR_PARAM {
        let bound = self.bound.lock();
        DAT_RMR_PARAM {
            ia_handle: self.pz.ia.public_handle(),
            pz_handle: self.pz.handle.raw(),
            lmr_triplet: DAT_LMR_TRIPLET {
                virtual_address: bound.range.address,
                segment_length: bound.range.length,
                lmr_context: bound.range.key.0,
            },
            mem_priv: bound.privileges,
            rmr_context: bound.key.0,
            rmr_scope: DAT_RMR_SCOPE_PZ,
            va_type: DAT_VA_TYPE_VA,
        }
    }

    pub fn free(&self) -> Outcome {
        self.pz.ia.count(DCNT_IA_RMR_FREE);
        self.pz.ia.release(self.handle)
    }
}
