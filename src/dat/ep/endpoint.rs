//! The calls that make, change and free an endpoint.

use std::sync::Arc;
use std::time::Instant;

use dat_abi::*;
use parking_lot::{Mutex, MutexGuard};
use sys::biased::BiasedMutex;

use super::attributes::Attributes;
use super::channel::Channel;
use super::parts::{Given, Parts};
use super::peers::Peers;
use super::poster::Poster;
use super::state::State;
use crate::dat::counters::EpCounters;
use crate::dat::evd::{Attachment, Owner};
use crate::dat::exposed::Exposed;
use crate::dat::handle::{Handle, Kind, Object};
use crate::dat::ia::Ia;
use crate::dat::refusal::{Outcome, Refusal, count, within};
use crate::dat::shared_buffers::Share;
use crate::dat::traffic::{Peer, Totals};
use crate::transport::{Destination, SocketAddress};

pub struct Ep {
    pub handle: Handle,
    pub(in crate::dat) ia: Arc<Ia>,
    pub(in crate::dat) counters: Arc<EpCounters>,
    /// Present while requests may be posted.
    pub sender: BiasedMutex<Option<Poster>>,
    pub receiver: BiasedMutex<Option<Poster>>,
    pub(super) control: Mutex<Control>,
    pub(super) peer: Exposed,
    pub(super) private_data: Exposed,
}

#[derive(Default)]
pub(super) struct Control {
    pub(super) state: State,
    pub(super) attributes: Attributes,
    pub(super) parts: Parts,
    pub(super) share: Option<Arc<Share>>,
    /// Absent until there is a PZ.
    pub(super) channel: Option<Channel>,
    /// Where the active side went.
    pub(super) target: Option<(Destination, DAT_CONN_QUAL)>,
    /// Where the passive side was found.
    pub(super) local_qualifier: DAT_CONN_QUAL,
    /// Set once a connection is established.
    pub(super) connected_to: Option<Peer>,
    /// The counters as the last connection left them, if the IA keeps its traffic.
    counted: Vec<u64>,
    pub(super) peers: Peers,
    pub(super) drain: Option<Drain>,
}

/// The wait of a graceful disconnect.
pub(super) struct Drain {
    /// The requests from here on were posted after the call, and are not waited for.
    pub end: u32,
    pub needs_marker: bool,
    /// As last seen, and how long it may stay so.
    pub outstanding: u32,
    pub until: Instant,
}

impl Object for Ep {
    const KIND: Kind = Kind::Ep;

    fn close(&self) {
        let mut control = self.control.lock();
        control.state = State::Freed;
        let parts = std::mem::take(&mut control.parts);
        control.share = None;
        control.peers.forget(&self.ia.adapter);
        self.replace_channel(control, None);
        drop(parts);
    }
}

impl Control {
    pub(super) fn requests(&self) -> Option<&Attachment> {
        self.channel.as_ref()?.requests.as_ref()
    }

    pub(super) fn receives(&self) -> Option<&Arc<Attachment>> {
        self.channel.as_ref()?.receives.as_ref()
    }

    /// For receives, and for requests.
    fn idle_queues(&self) -> [bool; 2] {
        let queues = [self.receives().map(Arc::as_ref), self.requests()];
        queues.map(|queue| queue.is_none_or(Attachment::is_idle))
    }

    /// Sets the soft watermark, or else the hard one. False if the endpoint has no SRQ.
    fn set_watermark(&self, is_soft: bool, watermark: Option<u32>) -> bool {
        let sharing = self.parts.srq.as_ref().zip(self.share.as_ref());
        sharing
            .inspect(|(srq, share)| srq.set_high_watermark(share, is_soft, watermark))
            .is_some()
    }
}

impl Ep {
    pub fn create(ia: &Arc<Ia>, given: Given, wanted: Option<&DAT_EP_ATTR>) -> Outcome<Handle> {
        let parts = Parts::new(ia, given)?;
        let description = &ia.profile().description;
        let attributes = match wanted {
            Some(wanted) => Attributes::for_creation(wanted, description, &parts)?,
            None => Attributes::standard(description),
        };
        let ep = Self::adopt(ia, State::Unconnected, attributes, parts)?;
        if let Err(refusal) = ep.open_first_channel() {
            return ia.release(ep.handle).and(Err(refusal));
        }
        ia.count(DCNT_IA_EP_CREATE);
        Ok(ep.handle)
    }

    /// Those of an endpoint that is given none.
    pub fn standard_attributes(ia: &Ia) -> DAT_EP_ATTR {
        Attributes::standard(&ia.profile().description).0
    }

    /// The endpoint that the provider makes for a request. The consumer gives it a PZ and EVDs.
    pub(in crate::dat) fn create_tentative(ia: &Arc<Ia>) -> Outcome<Arc<Self>> {
        let attributes = Attributes::standard(&ia.profile().description);
        Self::adopt(ia, State::TentativePending, attributes, Parts::default())
    }

    fn adopt(
        ia: &Arc<Ia>,
        state: State,
        attributes: Attributes,
        parts: Parts,
    ) -> Outcome<Arc<Self>> {
        ia.adopt(|handle| Self {
            handle,
            ia: ia.clone(),
            counters: Arc::default(),
            sender: BiasedMutex::default(),
            receiver: BiasedMutex::default(),
            control: Mutex::new(Control {
                state,
                attributes,
                parts,
                ..Control::default()
            }),
            peer: Exposed::new(size_of::<SocketAddress>(), &[]),
            private_data: Exposed::new(ia.profile().description.private_data_limit, &[]),
        })
    }

    fn open_first_channel(self: &Arc<Self>) -> Outcome {
        let mut control = self.control.lock();
        let srq = control.parts.srq.as_ref();
        control.share = srq.map(|srq| Share::new(&srq.pool, self.handle));
        if control.set_watermark(true, control.attributes.soft_watermark()) {
            self.ia.make_room_for_async_errors();
        }
        let channel = self.open_channel(&control.parts, &control.attributes, &control.share)?;
        self.replace_channel(control, channel);
        Ok(())
    }

    /// `None` if there is no PZ to build it in.
    fn open_channel(
        self: &Arc<Self>,
        parts: &Parts,
        attributes: &Attributes,
        share: &Option<Arc<Share>>,
    ) -> Outcome<Option<Channel>> {
        let Some(pz) = &parts.pz else { return Ok(None) };
        let (token, counters) = (self.ia.adapter.routes.new_token(), self.counters.clone());
        let owner = Owner {
            ep: self.handle,
            token,
            datagram: attributes.is_datagram(),
            counters,
        };
        let channel = Channel::open(owner, pz, parts, attributes.shape(), share)?;
        self.ia.adapter.routes.add(token, self);
        Ok(Some(channel))
    }

    /// Ends the old channel after it has let go of the lock, as that may wait for the transport.
    fn replace_channel(&self, mut control: MutexGuard<'_, Control>, channel: Option<Channel>) {
        if let Some(traffic) = &self.ia.traffic {
            (self.traffic_of(&control).into_iter())
                .for_each(|it| traffic.lock().add_connection(it));
            control.counted = self.counters.read(0..DCNT_EP_ALL_COUNTERS as usize, false);
        }
        control.connected_to = None;
        let old = std::mem::replace(&mut control.channel, channel);
        let channel = control.channel.as_ref();
        *self.receiver.lock() = channel.and_then(Channel::receiver);
        let is_born_ready = control.attributes.is_datagram();
        *self.sender.lock() = channel.filter(|_| is_born_ready).and_then(Channel::sender);
        drop(control);
        if let Some(old) = old {
            old.close();
        }
    }

    /// The name of its peer, and what it has moved to and from that.
    pub(in crate::dat) fn traffic(&self) -> Option<(String, Totals)> {
        self.traffic_of(&self.control.lock())
    }

    fn traffic_of(&self, control: &Control) -> Option<(String, Totals)> {
        let channel = control.channel.as_ref()?;
        let peer = match control.connected_to {
            _ if control.attributes.is_datagram() => "all datagram peers".into(),
            peer => peer?.to_string(),
        };
        let mut totals = Totals::since(&self.counters, &control.counted);
        totals.waits = channel.endpoint.peer().waits;
        if let Some(requests) = &channel.requests {
            totals.retries = requests.outstanding.times_full();
            totals.outstanding = requests.outstanding.outstanding().into();
        }
        Some((peer, totals))
    }

    pub(in crate::dat) fn pz(&self) -> Option<Handle> {
        self.control.lock().parts.pz.as_ref().map(|pz| pz.handle)
    }

    pub fn query(&self) -> DAT_EP_PARAM {
        let control = self.control.lock();
        let parts = &control.parts;
        let [pz, receive_evd, request_evd] = parts.foundations().map(Handle::raw_or_null);
        let address = &self.ia.profile().description.address;
        let domain = u16::from_ne_bytes([address[0], address[1]]).into();
        let type_ = match control.attributes.is_datagram() {
            true => libc::SOCK_DGRAM,
            false => libc::SOCK_STREAM,
        };
        DAT_EP_PARAM {
            ia_handle: self.ia.public_handle(),
            ep_state: control.state.codes().0,
            comm: DAT_COMM {
                domain,
                type_,
                protocol: 0,
            },
            local_ia_address_ptr: self.ia.profile().address(),
            local_port_qual: control.local_qualifier,
            remote_ia_address_ptr: self.peer.address() as DAT_IA_ADDRESS_PTR,
            remote_port_qual: control.target.map_or(0, |(_, qualifier)| qualifier),
            pz_handle: pz,
            recv_evd_handle: receive_evd,
            request_evd_handle: request_evd,
            connect_evd_handle: Handle::raw_or_null(parts.connect_evd.as_ref().map(|it| it.handle)),
            srq_handle: Handle::raw_or_null(parts.srq.as_ref().map(|srq| srq.handle)),
            ep_attr: control.attributes.0,
        }
    }

    /// Takes from `given` and `wanted` what `mask` selects.
    pub fn modify(self: &Arc<Self>, mask: u64, given: Given, wanted: &DAT_EP_ATTR) -> Outcome {
        const CHANGEABLE: u64 = DAT_EP_FIELD_PZ_HANDLE
            | DAT_EP_FIELD_RECV_EVD_HANDLE
            | DAT_EP_FIELD_REQUEST_EVD_HANDLE
            | DAT_EP_FIELD_CONNECT_EVD_HANDLE
            | DAT_EP_FIELD_EP_ATTR_ALL;
        if mask & !CHANGEABLE != 0 {
            let cause = format!("the fields {:#x} cannot be changed", mask & !CHANGEABLE);
            return Err(Refusal::argument(2, cause));
        }
        let mut control = self.control.lock();
        if control.state != State::Unconnected && !control.state.is_promised() {
            return Err(control.state.refusal());
        }
        let parts = control.parts.with(&self.ia, mask, given)?;
        let description = &self.ia.profile().description;
        let attributes = (control.attributes.with(mask, wanted)).check(3, description)?;
        let is_rebuilt = parts.foundations() != control.parts.foundations()
            || attributes.shape() != control.attributes.shape();
        if is_rebuilt && control.idle_queues() != [true; 2] {
            let cause = "the queues cannot change while requests are posted on them";
            return Err(Refusal::state(DAT_INVALID_STATE_EP_NOTREADY, cause));
        }
        let open = || self.open_channel(&parts, &attributes, &control.share);
        let channel = is_rebuilt.then(open).transpose()?;
        if mask & DAT_EP_FIELD_EP_ATTR_SRQ_SOFT_HW != 0 {
            control.set_watermark(true, attributes.soft_watermark());
        }
        control.attributes = attributes;
        let _kept_for_the_old_channel = std::mem::replace(&mut control.parts, parts);
        if let Some(channel) = channel {
            self.replace_channel(control, channel);
        }
        Ok(())
    }

    pub fn reset(self: &Arc<Self>) -> Outcome {
        let mut control = self.control.lock();
        match control.state {
            State::Unconnected => return Ok(()),
            State::Disconnected => {}
            state => return Err(state.refusal()),
        }
        let channel = self.open_channel(&control.parts, &control.attributes, &control.share)?;
        (control.state, control.target, control.local_qualifier) = (State::Unconnected, None, 0);
        self.peer.store(&SocketAddress::default());
        self.replace_channel(control, channel);
        Ok(())
    }

    /// The state, and whether the receive and request queues are idle.
    pub fn status(&self) -> (DAT_EP_STATE, [bool; 2]) {
        let control = self.control.lock();
        (control.state.codes().0, control.idle_queues())
    }

    /// The receive buffers that are this endpoint's.
    pub fn buffers_held(&self) -> DAT_COUNT {
        let control = self.control.lock();
        count(match &control.share {
            Some(share) => share.held(),
            None => (control.receives()).map_or(0, |it| it.outstanding.outstanding()),
        })
    }

    pub fn set_watermarks(&self, soft: DAT_COUNT, hard: DAT_COUNT) -> Outcome {
        let check = |position, value| {
            let finite = || within(position, "a watermark", value, 0..=DAT_COUNT::MAX as u32);
            (value != DAT_WATERMARK_INFINITE).then(finite).transpose()
        };
        let (soft_limit, hard_limit) = (check(2, soft)?, check(3, hard)?);
        let mut control = self.control.lock();
        let has_srq =
            control.set_watermark(true, soft_limit) && control.set_watermark(false, hard_limit);
        if !has_srq && soft_limit.or(hard_limit).is_some() {
            let cause = "only an EP with an SRQ has watermarks";
            return Err(Refusal::unsupported(cause));
        }
        control.attributes.0.srq_soft_hw = soft;
        Ok(())
    }

    pub fn free(&self) -> Outcome {
        let mut control = self.control.lock();
        if control.state.is_promised() {
            return Err(control.state.refusal());
        }
        control.state = State::Freed;
        drop(control);
        self.ia.count(DCNT_IA_EP_FREE);
        self.ia.release(self.handle)
    }
}
