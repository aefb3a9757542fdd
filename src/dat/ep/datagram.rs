//! The ends of a UD endpoint's handshakes.

use super::connection::event_number;
use super::endpoint::Ep;
use super::state::State;
use crate::dat::event::{Connection, Event, Exchange};
use crate::dat::exposed::Exposed;
use crate::dat::refusal::{Outcome, Refusal};
use crate::transport::CloseReason::{self, NoListener, RejectedByPeer, TimedOut, Unreachable};
use crate::transport::{DatagramPeer, ExchangeId};
use dat_abi::*;
use fabric::Token;

impl Ep {
    pub(in crate::dat) fn exchanged(
        &self,
        token: Token,
        exchange: ExchangeId,
        passive: bool,
        outcome: Result<DatagramPeer, CloseReason>,
        data: &[u8],
    ) {
        let mut control = self.control.lock();
        if !control.is_current(token) {
            return;
        }
        let (adapter, peers) = (&self.ia.adapter, &mut control.peers);
        let outcome = outcome.and_then(|it| peers.learn(adapter, it).ok_or(CloseReason::Broken));
        peers.handshakes = peers.handshakes.saturating_sub(1);
        let is_last = peers.handshakes == 0;
        if outcome.is_ok() {
            control.state = State::Connected;
        } else if is_last && control.state.is_shaking_hands() {
            control.state = State::Unconnected;
        }
        let kind = match (&outcome, passive) {
            (Ok(_), false) => DAT_IB_UD_REMOTE_AH,
            (Ok(_), true) => DAT_IB_UD_PASSIVE_REMOTE_AH,
            (Err(RejectedByPeer | NoListener), false) => DAT_IB_UD_CONNECT_REJECT,
            (Err(reason @ (Unreachable | TimedOut)), false) => {
                return self.raise(&control, event_number(*reason), &[]);
            }
            (Err(_), _) => DAT_IB_UD_CONNECT_ERROR,
        };
        let kept = Exposed::new(adapter.profile.description.private_data_limit, data);
        let connection = Connection {
            number: match kind {
                DAT_IB_UD_CONNECT_REJECT => DAT_IB_UD_CONNECTION_REJECT_EVENT,
                DAT_IB_UD_CONNECT_ERROR => DAT_IB_UD_CONNECTION_ERROR_EVENT,
                _ => DAT_IB_UD_CONNECTION_EVENT_ESTABLISHED,
            },
            ep: self.handle,
            private_data: kept.address(),
            private_data_size: data.len(),
        };
        let context = adapter.routes.new_token().0;
        control.peers.exchanges.insert(context, (exchange, kept));
        let peer = outcome.ok();
        control.raise(Event::Exchange(Box::new(Exchange {
            connection,
            kind,
            context,
            peer,
        })));
    }

    pub fn release_exchange(&self, context: u64) -> Outcome {
        let mut control = self.control.lock();
        let unknown = || Refusal::handle(DAT_INVALID_HANDLE2, "the EP has no such CM context");
        let (exchange, _) = (control.peers.exchanges.remove(&context)).ok_or_else(unknown)?;
        if let Some(channel) = &control.channel {
            // A handshake that failed has no record left to release.
            channel.endpoint.release_exchange(exchange);
        }
        Ok(())
    }

    /// Only checks it: handshakes with one port share their handle, which dies with the endpoint.
    pub fn release_address_handle(&self, key: u32) -> Outcome {
        let is_known = self.ia.adapter.address_handles.read().get(key).is_some();
        is_known.then_some(()).ok_or_else(unknown_address_handle)
    }
}

#[cold]
pub(super) fn unknown_address_handle() -> Refusal {
    let cause = "the address handle is null, not of this IA, or its EP has been freed";
    Refusal::handle(DAT_NO_SUBTYPE, cause)
}
