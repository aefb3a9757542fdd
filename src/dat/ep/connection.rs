//! An endpoint's way from unconnected to disconnected.

use std::fmt::Display;

use super::channel::Channel;
use super::endpoint::{Control, Ep};
use super::state::State;
use crate::dat::address::{self, Source};
use crate::dat::evd::Attachment;
use crate::dat::event::{Connection, Event};
use crate::dat::handle::Object;
use crate::dat::refusal::{Outcome, Refusal};
use crate::dat::traffic::Peer;
use crate::dat::waiting;
use crate::transport::{CloseReason, ConnectionRequest, Destination, SocketAddress};
use dat_abi::*;
use fabric::Token;
use sys::error::ErrorKind;

pub(super) fn event_number(reason: CloseReason) -> DAT_EVENT_NUMBER {
    match reason {
        CloseReason::Disconnected => DAT_CONNECTION_EVENT_DISCONNECTED,
        CloseReason::Broken => DAT_CONNECTION_EVENT_BROKEN,
        CloseReason::RejectedByPeer => DAT_CONNECTION_EVENT_PEER_REJECTED,
        CloseReason::NoListener => DAT_CONNECTION_EVENT_NON_PEER_REJECTED,
        CloseReason::TimedOut => DAT_CONNECTION_EVENT_TIMED_OUT,
        CloseReason::Unreachable => DAT_CONNECTION_EVENT_UNREACHABLE,
    }
}

impl Control {
    /// False for the events of a channel that a reset has replaced.
    pub(super) fn is_current(&self, token: Token) -> bool {
        self.state != State::Freed && self.channel.as_ref().is_some_and(|it| it.token == token)
    }

    /// A UD endpoint may shake hands with any number of peers, also at once.
    fn may_shake_hands(&self) -> bool {
        let is_shaking = self.state.is_shaking_hands() || self.state == State::Connected;
        self.state == State::Unconnected || self.attributes.is_datagram() && is_shaking
    }

    fn ready_channel(&self) -> Outcome<&Channel> {
        let no_pz = || Refusal::state(DAT_INVALID_STATE_EP_NOTREADY, "the EP has no PZ");
        self.channel.as_ref().ok_or_else(no_pz)
    }

    fn begin_handshake(&mut self, pending: State) {
        self.channel.iter_mut().for_each(|it| it.is_used = true);
        self.peers.handshakes += usize::from(self.attributes.is_datagram());
        if self.state != State::Connected {
            self.state = pending;
        }
    }

    pub(super) fn raise(&self, event: Event) {
        if let Some(evd) = &self.parts.connect_evd {
            evd.offer(event);
        }
    }
}

impl Ep {
    pub fn connect(
        &self,
        address: &impl Source,
        qualifier: DAT_CONN_QUAL,
        timeout: DAT_TIMEOUT,
        private_data: &[u8],
    ) -> Outcome {
        let destination = address::parse(address, &self.ia.profile().description.device)?;
        self.check_connect(4, timeout, private_data)?;
        self.dial(destination, qualifier, timeout, private_data)
    }

    /// Connects to where `model` is connected.
    pub fn connect_like(&self, model: &Self, timeout: DAT_TIMEOUT, private_data: &[u8]) -> Outcome {
        self.ia.must_be(&model.ia, Self::KIND)?;
        self.check_connect(3, timeout, private_data)?;
        let control = model.control.lock();
        if control.state != State::Connected {
            return Err(control.state.refusal());
        }
        let passive = || Refusal::argument(2, "an EP that accepted knows no qualifier of its peer");
        let (destination, qualifier) = control.target.ok_or_else(passive)?;
        drop(control);
        self.dial(destination, qualifier, timeout, private_data)
    }

    /// The timeout is at `position`, and the private data's size follows it.
    fn check_connect(&self, position: u32, timeout: DAT_TIMEOUT, private_data: &[u8]) -> Outcome {
        if timeout == 0 {
            return Err(Refusal::argument(position, "the timeout is 0"));
        }
        self.ia.check_private_data(position + 1, private_data)
    }

    fn dial(
        &self,
        to: Destination,
        qualifier: DAT_CONN_QUAL,
        timeout: DAT_TIMEOUT,
        private_data: &[u8],
    ) -> Outcome {
        let mut control = self.control.lock();
        if !control.may_shake_hands() {
            return Err(control.state.refusal());
        }
        if control.parts.connect_evd.is_none() {
            let cause = "the EP has no connect EVD";
            return Err(Refusal::handle(DAT_INVALID_HANDLE_EVD_CONN, cause));
        }
        let on_wire = address::wire_qualifier(qualifier);
        let endpoint = &control.ready_channel()?.endpoint;
        (endpoint.connect(to, on_wire, private_data, waiting::duration(timeout)))
            .map_err(Refusal::lacking(DAT_RESOURCE_MEMORY))?;
        control.begin_handshake(State::ActivePending);
        control.target = Some((to, qualifier));
        self.peer.store(&SocketAddress::from(to));
        self.counters.add(DCNT_EP_CONNECT);
        Ok(())
    }

    /// After the outer refusal the request can still be answered. After the inner one it is spent.
    pub(in crate::dat) fn accept(
        &self,
        request: &ConnectionRequest,
        (qualifier, is_its_own): (DAT_CONN_QUAL, bool),
        private_data: &[u8],
    ) -> Outcome<Outcome> {
        let mut control = self.control.lock();
        if control.attributes.is_datagram() != request.datagram {
            let cause = "the EP and the request differ in their service type";
            return Err(Refusal::handle(DAT_INVALID_HANDLE_EP, cause));
        }
        if !(control.may_shake_hands() || is_its_own && control.state.is_promised()) {
            // Two processes that connect to each other at once try this, and then try again.
            return Err(control.state.refusal().routine());
        }
        let refuse = Refusal::lacking(DAT_RESOURCE_MEMORY);
        let endpoint = &control.ready_channel()?.endpoint;
        match endpoint.accept(request.id, private_data) {
            Err(error) if error.kind == ErrorKind::Invalid => Err(refuse(error)),
            Err(error) => Ok(Err(refuse(error))),
            Ok(()) => {
                control.begin_handshake(State::CompletionPending);
                control.local_qualifier = qualifier;
                self.peer.store(&request.peer);
                Ok(Ok(()))
            }
        }
    }

    pub fn disconnect(&self) -> Outcome {
        let mut control = self.control.lock();
        match control.state {
            _ if control.attributes.is_datagram() => return Ok(()),
            State::Connected | State::Draining => control.state = State::DisconnectPending,
            State::ActivePending | State::CompletionPending => {
                self.finish(&mut control, CloseReason::Disconnected, &[]);
            }
            State::DisconnectPending | State::Disconnected => {}
            state => return Err(state.refusal()),
        }
        self.counters.add(DCNT_EP_DISCONNECT);
        let channel = control.ready_channel()?;
        channel.endpoint.disconnect();
        let receives = channel.receives.clone();
        drop(control);
        receives.iter().for_each(|queue| queue.settle());
        Ok(())
    }

    pub(in crate::dat) fn established(&self, token: Token, peer: &SocketAddress, data: &[u8]) {
        let mut control = self.control.lock();
        if control.state.is_shaking_hands() && control.is_current(token) {
            self.peer.store(peer);
            control.connected_to = Some(Peer {
                port: address::parse(peer, &self.ia.profile().description.device).ok(),
                process: (control.channel.as_ref()).and_then(|it| it.endpoint.peer().process),
            });
            self.open_sender(&mut control, State::Connected);
            self.raise(&control, DAT_CONNECTION_EVENT_ESTABLISHED, data);
        }
    }

    pub(in crate::dat) fn closed(&self, token: Token, reason: CloseReason, data: &[u8]) {
        let mut control = self.control.lock();
        match control.state {
            _ if !control.is_current(token) => {}
            State::Disconnected => {}
            State::DisconnectPending => self.finish(&mut control, CloseReason::Disconnected, data),
            _ => self.finish(&mut control, reason, data),
        }
    }

    pub(in crate::dat) fn reap_transfers(&self) {
        self.reap(&mut self.control.lock());
    }

    /// It comes before every orderly end, since a transfer that has failed breaks the connection
    /// first, whichever thread has taken its completion. True if requests are still outstanding.
    pub(super) fn reap(&self, control: &mut Control) -> bool {
        let has_requests = control.requests().is_some_and(Attachment::reap);
        control.channel.iter().for_each(Channel::reap_receives);
        self.break_if_failed(control);
        has_requests
    }

    pub(in crate::dat) fn act_on_failure(&self) {
        self.break_if_failed(&mut self.control.lock());
    }

    fn break_if_failed(&self, control: &mut Control) {
        let failures = &self.ia.adapter.routes.failures;
        let status = (control.channel.as_ref()).and_then(|it| failures.lock().remove(&it.token));
        if let Some(status) = status {
            self.fail(control, format_args!("a transfer ended as {status:?}"));
        }
    }

    pub(in crate::dat) fn exceed_hard_watermark(&self, token: Token) {
        let control = &mut *self.control.lock();
        if control.is_current(token) {
            self.fail(control, "it holds more buffers than its hard watermark");
        }
    }

    fn fail(&self, control: &mut Control, cause: impl Display) {
        let is_live = control.state.is_shaking_hands()
            || matches!(control.state, State::Connected | State::Draining);
        if is_live && !control.attributes.is_datagram() {
            let (ep, peer) = (self.handle.raw(), control.connected_to);
            let to = peer.map_or(String::new(), |peer| format!(" to {peer}"));
            log::warn!("the connection of EP {ep:p}{to} is broken: {cause}");
            self.ia.count(DCNT_IA_ASYNC_QP_ERROR);
            (control.channel.iter()).for_each(|it| it.endpoint.disconnect());
            self.finish(control, CloseReason::Broken, &[]);
        }
    }

    fn finish(&self, control: &mut Control, reason: CloseReason, data: &[u8]) {
        let ep = self.handle.raw();
        log::debug!("EP {ep:p} ends in {:?}: {reason:?}", control.state);
        // From now on requests are taken, and flushed.
        self.open_sender(control, State::Disconnected);
        // First, so that it is there for whoever looks for it on seeing the other event.
        if control.share.is_some() {
            (self.ia).raise(DAT_ASYNC_ERROR_EP_BROKEN, ep, DAT_EP_OTHER_ERROR);
        }
        self.raise(control, event_number(reason), data);
    }

    fn open_sender(&self, control: &mut Control, state: State) {
        control.state = state;
        *self.sender.lock() = control.channel.as_ref().and_then(Channel::sender);
    }

    /// The pointer is valid also where there is no data, since programs read through it regardless.
    pub(super) fn raise(&self, control: &Control, number: DAT_EVENT_NUMBER, data: &[u8]) {
        control.raise(Event::Connection(Connection {
            number,
            ep: self.handle,
            private_data: self.private_data.address(),
            private_data_size: self.private_data.store(data),
        }));
    }

    pub(in crate::dat) fn reserve(&self) -> Outcome {
        (self.shift(State::Unconnected, State::Reserved)).map_err(State::refusal)
    }

    pub(in crate::dat) fn end_reservation(&self) {
        let _ = self.shift(State::Reserved, State::Unconnected);
    }

    /// A request has arrived for this reserved or tentative endpoint.
    pub(in crate::dat) fn requested(&self, peer: &SocketAddress) {
        self.peer.store(peer);
        let _ = self.shift(State::Reserved, State::PassivePending);
    }

    pub(in crate::dat) fn await_next_request(&self) {
        let _ = self.shift(State::PassivePending, State::Reserved);
    }

    /// Its request was answered. If not by this endpoint, it goes back to where it came from.
    pub(in crate::dat) fn request_gone(&self) {
        if self.shift(State::PassivePending, State::Unconnected) == Err(State::TentativePending) {
            let _ = self.ia.release(self.handle);
        }
    }

    /// The error is the state that it is in instead.
    fn shift(&self, from: State, to: State) -> Result<(), State> {
        let mut control = self.control.lock();
        if control.state != from {
            return Err(control.state);
        }
        control.state = to;
        Ok(())
    }
}
