//! A connection request that waits for the consumer's answer.

use std::sync::Arc;

use parking_lot::Mutex;

use super::ep::Ep;
use super::event::PendingRequest;
use super::exposed::Exposed;
use super::handle::{Handle, Kind, Object};
use super::ia::Ia;
use super::refusal::{Outcome, Refusal, count};
use crate::transport::ConnectionRequest;
use dat_abi::*;

pub struct Cr {
    handle: Handle,
    pub(super) ia: Arc<Ia>,
    service_point: Handle,
    qualifier: DAT_CONN_QUAL,
    pub(super) request: ConnectionRequest,
    /// The endpoint that was reserved or made for it.
    ep: Option<Arc<Ep>>,
    peer: Exposed,
    private_data: Exposed,
    is_answered: Mutex<bool>,
}

impl Object for Cr {
    const KIND: Kind = Kind::Cr;

    fn close(&self) {
        if !std::mem::replace(&mut self.is_answered.lock(), true) {
            self.ia.adapter.transport.reject(self.request.id, None);
            self.dismiss_ep();
        }
    }
}

impl Cr {
    pub(super) fn create(
        ia: &Arc<Ia>,
        service_point: Handle,
        qualifier: DAT_CONN_QUAL,
        request: &ConnectionRequest,
        ep: Option<Arc<Ep>>,
    ) -> Outcome<Arc<Self>> {
        // Consumers build their answer in this buffer, so it has room for the longest.
        let room = ia.profile().description.private_data_limit;
        let cr = ia.adopt(|handle| Self {
            handle,
            ia: ia.clone(),
            service_point,
            qualifier,
            request: request.clone(),
            ep,
            peer: Exposed::new(0, &request.peer),
            private_data: Exposed::new(room, &request.private_data),
            is_answered: Mutex::new(false),
        })?;
        if let Some(ep) = &cr.ep {
            ep.requested(&request.peer);
        }
        Ok(cr)
    }

    pub fn private_data(&self) -> &[u8] {
        &self.request.private_data
    }

    pub fn query(&self) -> DAT_CR_PARAM {
        DAT_CR_PARAM {
            remote_ia_address_ptr: self.peer.address() as DAT_IA_ADDRESS_PTR,
            remote_port_qual: 0,
            private_data_size: count(self.request.private_data.len()),
            private_data: self.private_data.address() as DAT_PVOID,
            local_ep_handle: Handle::raw_or_null(self.ep.as_ref().map(|ep| ep.handle)),
        }
    }

    /// A refusal that the consumer can mend leaves the request to be answered again.
    pub fn accept(&self, ep: Option<Arc<Ep>>, private_data: &[u8]) -> Outcome {
        let ep = ep
            .or_else(|| self.ep.clone())
            .ok_or_else(|| Ep::KIND.invalid())?;
        // Opens of one name share their address, and so may answer each other's requests.
        if !Arc::ptr_eq(&ep.ia.adapter, &self.ia.adapter) {
            return Err(Ep::KIND.invalid());
        }
        self.ia.check_private_data(3, private_data)?;
        let is_its_own = self.ep.as_ref().is_some_and(|own| own.handle == ep.handle);
        let accepted =
            self.answer(|| ep.accept(&self.request, (self.qualifier, is_its_own), private_data))?;
        self.ia.count(DCNT_IA_SP_CR_ACCEPTED);
        accepted
    }

    pub fn reject(&self, private_data: &[u8]) -> Outcome {
        let code = DAT_CLASS_ERROR | DAT_LENGTH_ERROR;
        (self.ia.check_private_data(2, private_data)).map_err(|it| Refusal { code, ..it })?;
        self.answer(|| {
            (self.ia.adapter.transport).reject(self.request.id, Some(private_data));
            self.ia.count(DCNT_IA_SP_CR_REJECTED);
            Ok(())
        })
    }

    /// Ends the CR if `act` succeeds.
    pub(super) fn answer<T>(&self, act: impl FnOnce() -> Outcome<T>) -> Outcome<T> {
        let mut is_answered = self.is_answered.lock();
        if *is_answered {
            return Err(Self::KIND.invalid());
        }
        let result = act()?;
        *is_answered = true;
        drop(is_answered);
        self.dismiss_ep();
        self.ia.release(self.handle)?;
        Ok(result)
    }

    /// Takes back a CR whose event could not be queued.
    pub(super) fn withdraw(&self) {
        let _ = self.answer(|| {
            self.ep.iter().for_each(|ep| ep.await_next_request());
            Ok(())
        });
    }

    fn dismiss_ep(&self) {
        if let Some(ep) = &self.ep {
            ep.request_gone();
        }
    }
}

impl PendingRequest for Cr {
    fn is_datagram(&self) -> bool {
        self.request.datagram
    }

    fn arrival(&self) -> DAT_CR_ARRIVAL_EVENT_DATA {
        DAT_CR_ARRIVAL_EVENT_DATA {
            sp_handle: DAT_SP_HANDLE {
                psp_handle: self.service_point.raw(),
            },
            local_ia_address_ptr: self.ia.profile().address(),
            conn_qual: self.qualifier,
            cr_handle: self.handle.raw(),
            truncate_flag: DAT_FALSE,
        }
    }

    fn abandon(&self) {
        if !*self.is_answered.lock() {
            let _ = self.ia.release(self.handle);
        }
    }
}
