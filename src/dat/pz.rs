//! A protection zone.

use std::sync::Arc;

use super::handle::{Handle, Kind, Object};
use super::ia::Ia;
use super::refusal::{Outcome, Refusal};
use super::usage::{Usable, Use, Users};
use dat_abi::*;
use fabric::ProtectionDomain;

pub struct Pz {
    pub handle: Handle,
    pub(super) ia: Arc<Ia>,
    pub(super) domain: Arc<dyn ProtectionDomain>,
    users: Users,
}

impl Object for Pz {
    const KIND: Kind = Kind::Pz;
}

impl Usable for Pz {
    fn users(&self) -> &Users {
        &self.users
    }
}

impl Pz {
    pub fn create(ia: &Arc<Ia>) -> Outcome<Handle> {
        let domain = (ia.adapter.transport.create_domain())
            .map_err(Refusal::lacking(DAT_RESOURCE_PROTECTION_DOMAIN))?;
        let pz = ia.adopt(|handle| Self {
            handle,
            ia: ia.clone(),
            domain,
            users: Users::default(),
        })?;
        ia.count(DCNT_IA_PZ_CREATE);
        Ok(pz.handle)
    }

    pub fn use_on(self: Arc<Self>, ia: &Ia) -> Outcome<Use<Self>> {
        ia.must_be(&self.ia, Self::KIND)?;
        Use::new(self)
    }

    pub fn query(&self) -> DAT_PZ_PARAM {
        let ia_handle = self.ia.public_handle();
        DAT_PZ_PARAM { ia_handle }
    }

    pub fn free(&self) -> Outcome {
        if !self.users.retire() {
            let cause = "an EP, LMR, RMR or SRQ still uses the PZ";
            return Err(Refusal::state(DAT_INVALID_STATE_PZ_IN_USE, cause));
        }
        self.ia.count(DCNT_IA_PZ_FREE);
        self.ia.release(self.handle)
    }
}
