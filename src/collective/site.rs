//! The hidden IA, and the objects on it that all of a member's connections share.

use std::sync::Arc;

use dat_abi::*;

use crate::dat::cno::Cno;
use crate::dat::evd::Evd;
use crate::dat::event::{Event, Transfer};
use crate::dat::handle::{Handle, Object};
use crate::dat::ia::Ia;
use crate::dat::pz::Pz;
use crate::dat::refusal::{Outcome, count};
use crate::dat::sp::Psp;

/// Its completion queue grows with the endpoints.
const TRANSFER_EVENTS: DAT_COUNT = 256;

/// The object of a handle that was just made.
pub fn made<T: Object>(handle: Outcome<Handle>) -> Outcome<Arc<T>> {
    handle?.get().ok_or_else(|| T::KIND.invalid())
}

/// What a member needs before its first group, since a peer may call at any time.
pub struct Listener {
    pub cno: Arc<Cno>,
    pub connections: Arc<Evd>,
    pub qualifier: u16,
}

impl Listener {
    pub fn open(ia: &Arc<Ia>) -> Outcome<Self> {
        let cno: Arc<Cno> = made(Cno::create(ia, None))?;
        let longest = count(ia.profile().description.device.limits.completion_depth);
        let flags = DAT_EVD_CR_FLAG | DAT_EVD_CONNECTION_FLAG;
        let connections: Arc<Evd> = made(Evd::create(ia, longest, Some(cno.clone()), flags))?;
        let psp = Psp::create(ia, None, connections.clone(), DAT_PSP_CONSUMER_FLAG)?;
        Ok(Self {
            cno,
            connections,
            qualifier: psp.qualifier() as u16,
        })
    }
}

pub struct Site {
    pub ia: Arc<Ia>,
    pub pz: Arc<Pz>,
    pub transfers: Arc<Evd>,
    pub connections: Arc<Evd>,
}

impl Site {
    pub fn open(ia: &Arc<Ia>, listener: &Listener) -> Outcome<Self> {
        let (pz, cno): (Arc<Pz>, _) = (made(Pz::create(ia))?, Some(listener.cno.clone()));
        let transfers = made(Evd::create(ia, TRANSFER_EVENTS, cno, DAT_EVD_DTO_FLAG));
        Ok(Self {
            ia: ia.clone(),
            transfers: transfers.inspect_err(|_| drop(pz.free()))?,
            pz,
            connections: listener.connections.clone(),
        })
    }

    #[inline(always)]
    pub fn next_transfer(&self) -> Option<Transfer> {
        if self.transfers.is_surely_empty() {
            return None;
        }
        match self.transfers.dequeue() {
            Ok(Some(Event::Transfer(transfer, _))) => Some(transfer),
            _ => None,
        }
    }
}
