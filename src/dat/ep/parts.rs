//! The objects that an endpoint is made from.

use std::sync::Arc;

use dat_abi::*;

use crate::dat::evd::Evd;
use crate::dat::handle::{Handle, Object};
use crate::dat::ia::Ia;
use crate::dat::pz::Pz;
use crate::dat::refusal::{Outcome, Refusal};
use crate::dat::srq::Srq;
use crate::dat::usage::Use;

/// The objects that a consumer names for an endpoint.
#[derive(Default)]
pub struct Given {
    pub pz: Option<Arc<Pz>>,
    pub receive_evd: Option<Arc<Evd>>,
    pub request_evd: Option<Arc<Evd>>,
    pub connect_evd: Option<Arc<Evd>>,
    pub srq: Option<Arc<Srq>>,
}

#[derive(Default)]
pub struct Parts {
    pub pz: Option<Use<Pz>>,
    pub receive_evd: Option<Use<Evd>>,
    pub request_evd: Option<Use<Evd>>,
    pub connect_evd: Option<Use<Evd>>,
    pub srq: Option<Use<Srq>>,
}

impl Parts {
    pub fn new(ia: &Ia, given: Given) -> Outcome<Self> {
        let evd = |evd: Option<Arc<Evd>>, stream, role| {
            evd.map(|evd| evd.use_for(ia, stream, role)).transpose()
        };
        let (transfers, connections) = (DAT_EVD_DTO_FLAG, DAT_EVD_CONNECTION_FLAG);
        let parts = Self {
            pz: given.pz.map(|pz| pz.use_on(ia)).transpose()?,
            receive_evd: evd(given.receive_evd, transfers, DAT_INVALID_HANDLE_EVD_RECV)?,
            request_evd: evd(given.request_evd, transfers, DAT_INVALID_HANDLE_EVD_REQUEST)?,
            connect_evd: evd(given.connect_evd, connections, DAT_INVALID_HANDLE_EVD_CONN)?,
            srq: given.srq.map(Use::new).transpose()?,
        };
        if let Some(srq) = &parts.srq {
            ia.must_be(&srq.pz.ia, Srq::KIND)?;
            if (parts.pz.as_ref()).is_some_and(|pz| pz.handle != srq.pz.handle) {
                let cause = "the EP and its SRQ must have the same PZ";
                return Err(Refusal::argument(2, cause));
            }
            if parts.receive_evd.is_none() {
                let cause = "an EP with an SRQ needs a receive EVD";
                return Err(Refusal::handle(DAT_INVALID_HANDLE_EVD_RECV, cause));
            }
        }
        Ok(parts)
    }

    /// These parts, with those that `mask` selects taken from `given`.
    pub fn with(&self, ia: &Ia, mask: u64, mut given: Given) -> Outcome<Self> {
        if mask & DAT_EP_FIELD_PZ_HANDLE == 0 {
            given.pz = self.pz.as_deref().cloned();
        }
        if mask & DAT_EP_FIELD_RECV_EVD_HANDLE == 0 {
            given.receive_evd = self.receive_evd.as_deref().cloned();
        }
        if mask & DAT_EP_FIELD_REQUEST_EVD_HANDLE == 0 {
            given.request_evd = self.request_evd.as_deref().cloned();
        }
        if mask & DAT_EP_FIELD_CONNECT_EVD_HANDLE == 0 {
            given.connect_evd = self.connect_evd.as_deref().cloned();
        }
        given.srq = self.srq.as_deref().cloned();
        Self::new(ia, given)
    }

    /// The handles of the parts that the channel is built on.
    pub fn foundations(&self) -> [Option<Handle>; 3] {
        let evd = |evd: &Option<Use<Evd>>| evd.as_ref().map(|evd| evd.handle);
        let pz = self.pz.as_ref().map(|pz| pz.handle);
        [pz, evd(&self.receive_evd), evd(&self.request_evd)]
    }
}
