//! Service points, public and reserved: where connection requests arrive.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;

use super::address::wire_qualifier;
use super::cr::Cr;
use super::ep::Ep;
use super::evd::Evd;
use super::event::Event;
use super::handle::{Handle, Kind, Object};
use super::ia::Ia;
use super::refusal::{Outcome, Refusal};
use super::routes::Routes;
use super::usage::Use;
use crate::transport::{ConnectionRequest, Listener};
use dat_abi::*;
use fabric::Token;

const FIRST_DRAWN_QUALIFIER: u16 = 1024;
const DRAWN_QUALIFIERS: u16 = u16::MAX - FIRST_DRAWN_QUALIFIER + 1;

/// Who gives a request its endpoint.
enum Supplier {
    Consumer,
    Provider,
    Reservation(Arc<Ep>),
}

pub type Psp = ServicePoint<false>;
pub type Rsp = ServicePoint<true>;

pub struct ServicePoint<const RESERVED: bool> {
    pub handle: Handle,
    ia: Arc<Ia>,
    evd: Handle,
    supplier: Supplier,
    token: Token,
    state: Mutex<State>,
}

struct State {
    qualifier: DAT_CONN_QUAL,
    listener: Option<Listener>,
    evd: Option<Use<Evd>>,
}

impl<const RESERVED: bool> Object for ServicePoint<RESERVED> {
    const KIND: Kind = if RESERVED { Kind::Rsp } else { Kind::Psp };

    fn close(&self) {
        let mut state = self.state.lock();
        let was_listening = self.stop_listening(&mut state);
        state.evd = None;
        if was_listening && let Supplier::Reservation(ep) = &self.supplier {
            ep.end_reservation();
        }
    }
}

impl<const RESERVED: bool> ServicePoint<RESERVED> {
    /// With no qualifier it draws one.
    fn open(
        ia: &Arc<Ia>,
        qualifier: Option<DAT_CONN_QUAL>,
        evd: Arc<Evd>,
        supplier: Supplier,
    ) -> Outcome<Arc<Self>> {
        let evd = evd.use_for(ia, DAT_EVD_CR_FLAG, DAT_INVALID_HANDLE_EVD_CR)?;
        let token = ia.adapter.routes.new_token();
        let point = ia.adopt(|handle| Self {
            handle,
            ia: ia.clone(),
            evd: evd.handle,
            supplier,
            token,
            state: Mutex::new(State {
                qualifier: 0,
                listener: None,
                evd: Some(evd),
            }),
        })?;
        // Held until we listen, so that a request that comes at once waits for it.
        let mut state = point.state.lock();
        ia.adapter.routes.add(token, &point);
        let listening = match qualifier {
            Some(qualifier) => point.listen(&mut state, qualifier),
            None => point.listen_anywhere(&mut state),
        };
        drop(state);
        match listening {
            Ok(()) => Ok(point),
            Err(refusal) => ia.release(point.handle).and(Err(refusal)),
        }
    }

    pub fn free(&self) -> Outcome {
        self.ia.count(match RESERVED {
            true => DCNT_IA_RSP_FREE,
            false => DCNT_IA_PSP_FREE,
        });
        self.ia.release(self.handle)
    }

    pub fn qualifier(&self) -> DAT_CONN_QUAL {
        self.state.lock().qualifier
    }

    fn listen(&self, state: &mut State, qualifier: DAT_CONN_QUAL) -> Outcome {
        let (adapter, on_wire) = (&self.ia.adapter, wire_qualifier(qualifier));
        let listener = (adapter.transport.listen(on_wire, self.token))
            .map_err(Refusal::lacking(DAT_RESOURCE_MEMORY))?;
        adapter.listeners.lock().insert(on_wire, self.token);
        (state.qualifier, state.listener) = (qualifier, Some(listener));
        Ok(())
    }

    fn listen_anywhere(&self, state: &mut State) -> Outcome {
        for _ in 0..DRAWN_QUALIFIERS {
            let next = |drawn| Some((drawn + 1) % DRAWN_QUALIFIERS);
            let (Ok(drawn) | Err(drawn)) =
                (self.ia.adapter.qualifiers_drawn).fetch_update(Relaxed, Relaxed, next);
            match self.listen(state, (FIRST_DRAWN_QUALIFIER + drawn).into()) {
                Err(refusal) if refusal.code & DAT_TYPE_MASK == DAT_CONN_QUAL_IN_USE => {}
                outcome => return outcome,
            }
        }
        let cause = "every qualifier is taken";
        Err(Refusal::plain(DAT_CONN_QUAL_UNAVAILABLE, cause))
    }

    /// True if it was listening.
    fn stop_listening(&self, state: &mut State) -> bool {
        let adapter = &self.ia.adapter;
        adapter.routes.remove(self.token);
        if state.listener.is_some() {
            adapter.listeners.lock().remove(&(state.qualifier as u16));
        }
        state.listener.take().is_some()
    }

    fn receive(&self, request: &ConnectionRequest) -> Outcome {
        let mut state = self.state.lock();
        let (Some(_), Some(evd)) = (&state.listener, &state.evd) else {
            return Err(no_longer_listens());
        };
        let ep = match &self.supplier {
            Supplier::Consumer => None,
            Supplier::Provider => Some(Ep::create_tentative(&self.ia)?),
            Supplier::Reservation(ep) => Some(ep.clone()),
        };
        let cr = Cr::create(&self.ia, self.handle, state.qualifier, request, ep)?;
        if !evd.offer(Event::Request(cr.clone())) {
            cr.withdraw();
            return Err(Refusal::silent(DAT_QUEUE_FULL, DAT_NO_SUBTYPE));
        }
        self.ia.count(DCNT_IA_SP_CR);
        if RESERVED {
            self.stop_listening(&mut state);
        }
        Ok(())
    }
}

impl Psp {
    pub fn create(
        ia: &Arc<Ia>,
        qualifier: Option<DAT_CONN_QUAL>,
        evd: Arc<Evd>,
        flags: DAT_PSP_FLAGS,
    ) -> Outcome<Arc<Self>> {
        let supplier = match flags {
            DAT_PSP_CONSUMER_FLAG => Supplier::Consumer,
            DAT_PSP_PROVIDER_FLAG => Supplier::Provider,
            _ => return Err(Refusal::unknown(4, format!("{flags:#x}"), "PSP flag")),
        };
        let psp = Self::open(ia, qualifier, evd, supplier)?;
        ia.count(qualifier.map_or(DCNT_IA_PSP_CREATE_ANY, |_| DCNT_IA_PSP_CREATE));
        Ok(psp)
    }

    pub fn query(&self) -> DAT_PSP_PARAM {
        DAT_PSP_PARAM {
            ia_handle: self.ia.public_handle(),
            conn_qual: self.qualifier(),
            evd_handle: self.evd.raw(),
            psp_flags: match self.supplier {
                Supplier::Provider => DAT_PSP_PROVIDER_FLAG,
                _ => DAT_PSP_CONSUMER_FLAG,
            },
        }
    }
}

impl Rsp {
    pub fn create(
        ia: &Arc<Ia>,
        qualifier: DAT_CONN_QUAL,
        ep: Arc<Ep>,
        evd: Arc<Evd>,
    ) -> Outcome<Handle> {
        ia.must_be(&ep.ia, Ep::KIND)?;
        ep.reserve()?;
        let rsp = Self::open(ia, Some(qualifier), evd, Supplier::Reservation(ep.clone()))
            .inspect_err(|_| ep.end_reservation())?;
        ia.count(DCNT_IA_RSP_CREATE);
        Ok(rsp.handle)
    }

    pub fn query(&self) -> DAT_RSP_PARAM {
        DAT_RSP_PARAM {
            ia_handle: self.ia.public_handle(),
            conn_qual: self.qualifier(),
            evd_handle: self.evd.raw(),
            ep_handle: match &self.supplier {
                Supplier::Reservation(ep) => ep.handle.raw(),
                _ => std::ptr::null_mut(),
            },
        }
    }
}

fn no_longer_listens() -> Refusal {
    Refusal::argument(2, "the service point no longer listens")
}

/// Raises the request's event. After a refusal the request is still the caller's to answer.
pub(super) fn receive(routes: &Routes, listener: Token, request: &ConnectionRequest) -> Outcome {
    match (routes.find::<Psp>(listener), routes.find::<Rsp>(listener)) {
        (Some(psp), _) => psp.receive(request),
        (_, Some(rsp)) => rsp.receive(request),
        _ => Err(no_longer_listens()),
    }
}

impl Cr {
    /// Passes the request to the service point of another qualifier.
    pub fn hand_off(&self, qualifier: DAT_CONN_QUAL) -> Outcome {
        let (adapter, on_wire) = (&self.ia.adapter, wire_qualifier(qualifier));
        let listener = adapter.listeners.lock().get(&on_wire).copied();
        let nobody = || Refusal::argument(2, format_args!("nothing listens on {qualifier}"));
        let listener = listener.ok_or_else(nobody)?;
        self.answer(|| receive(&adapter.routes, listener, &self.request))
    }
}
