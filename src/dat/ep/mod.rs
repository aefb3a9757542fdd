//! An endpoint.

mod attributes;
mod channel;
mod connection;
mod datagram;
mod draining;
mod express;
mod post;

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

pub(super) use draining::Drainer;
pub use express::Posted;
pub(super) use post::too_many_segments;
pub use post::{Ticket, refuse_post};

use self::attributes::Attributes;
use self::channel::Channel;
use self::post::{ReceivePoster, RequestPoster};
use super::counters::EpCounters;
use super::evd::Evd;
use super::exposed::Exposed;
use super::handle::{Handle, Kind, Object, Typed};
use super::ia::Ia;
use super::pz::Pz;
use super::refusal::{Outcome, Refusal, count, within};
use super::srq::{Share, Srq};
use super::usage::Use;
use crate::transport::{Destination, SocketAddress};
use dat_abi::*;
use sys::biased::BiasedMutex;

const WATERMARK_INFINITE: DAT_COUNT = -1;

pub struct Ep {
    pub handle: Handle,
    pub(super) ia: Arc<Ia>,
    pub(super) counters: Arc<EpCounters>,
    /// Present while requests may be posted.
    sender: BiasedMutex<Option<RequestPoster>>,
    receiver: BiasedMutex<Option<ReceivePoster>>,
    control: Mutex<Control>,
    peer: Exposed,
    private_data: Exposed,
}

struct Control {
    state: State,
    attributes: Attributes,
    parts: Parts,
    share: Option<Arc<Share>>,
    /// Absent until there is a PZ.
    channel: Option<Channel>,
    /// Where the active side went.
    target: Option<(Destination, DAT_CONN_QUAL)>,
    /// Where the passive side was found.
    local_qualifier: DAT_CONN_QUAL,
    peers: datagram::Peers,
    drain: Option<draining::Drain>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum State {
    Unconnected,
    Reserved,
    PassivePending,
    TentativePending,
    ActivePending,
    CompletionPending,
    Connected,
    /// A graceful disconnect waits for the requests.
    Draining,
    DisconnectPending,
    Disconnected,
    Freed,
}

impl State {
    /// The state as DAT has it, and the subtype that names it in a refusal.
    fn codes(self) -> (DAT_EP_STATE, DAT_RETURN_SUBTYPE) {
        match self {
            Self::Unconnected => (DAT_EP_STATE_UNCONNECTED, DAT_INVALID_STATE_EP_UNCONNECTED),
            Self::Reserved => (DAT_EP_STATE_RESERVED, DAT_INVALID_STATE_EP_RESERVED),
            Self::PassivePending => (
                DAT_EP_STATE_PASSIVE_CONNECTION_PENDING,
                DAT_INVALID_STATE_EP_PASSCONNPENDING,
            ),
            Self::TentativePending => (
                DAT_EP_STATE_TENTATIVE_CONNECTION_PENDING,
                DAT_INVALID_STATE_EP_TENTCONNPENDING,
            ),
            Self::ActivePending => (
                DAT_EP_STATE_ACTIVE_CONNECTION_PENDING,
                DAT_INVALID_STATE_EP_ACTCONNPENDING,
            ),
            Self::CompletionPending => (
                DAT_EP_STATE_COMPLETION_PENDING,
                DAT_INVALID_STATE_EP_COMPLPENDING,
            ),
            Self::Connected => (DAT_EP_STATE_CONNECTED, DAT_INVALID_STATE_EP_CONNECTED),
            Self::Draining | Self::DisconnectPending => (
                DAT_EP_STATE_DISCONNECT_PENDING,
                DAT_INVALID_STATE_EP_DISCPENDING,
            ),
            Self::Disconnected | Self::Freed => {
                (DAT_EP_STATE_DISCONNECTED, DAT_INVALID_STATE_EP_DISCONNECTED)
            }
        }
    }

    fn refusal(self) -> Refusal {
        Refusal::state(
            self.codes().1,
            format_args!("the EP is in the state {self:?}"),
        )
    }

    /// It is kept for a service point's request.
    fn is_promised(self) -> bool {
        matches!(
            self,
            Self::Reserved | Self::PassivePending | Self::TentativePending
        )
    }
}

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
struct Parts {
    pz: Option<Use<Pz>>,
    receive_evd: Option<Use<Evd>>,
    request_evd: Option<Use<Evd>>,
    connect_evd: Option<Use<Evd>>,
    srq: Option<Use<Srq>>,
}

impl Parts {
    fn new(ia: &Ia, given: Given) -> Outcome<Self> {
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
            if parts
                .pz
                .as_ref()
                .is_some_and(|pz| pz.handle != srq.pz.handle)
            {
                return Err(Refusal::argument(
                    2,
                    "the EP and its SRQ must have the same PZ",
                ));
            }
            if parts.receive_evd.is_none() {
                let cause = "an EP with an SRQ needs a receive EVD";
                return Err(Refusal::handle(DAT_INVALID_HANDLE_EVD_RECV, cause));
            }
        }
        Ok(parts)
    }

    /// The handles of the parts that the channel is built on.
    fn foundations(&self) -> [Option<Handle>; 3] {
        let evd = |evd: &Option<Use<Evd>>| evd.as_ref().map(|evd| evd.handle);
        [
            self.pz.as_ref().map(|pz| pz.handle),
            evd(&self.receive_evd),
            evd(&self.request_evd),
        ]
    }
}

impl Object for Ep {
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

impl Typed for Ep {
    const KIND: Kind = Kind::Ep;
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
        if let Err(refusal) = ep.equip() {
            return ia.release(ep.handle).and(Err(refusal));
        }
        ia.counters.own.add(DCNT_IA_EP_CREATE);
        Ok(ep.handle)
    }

    /// The endpoint that the provider makes for a request. The consumer gives it a PZ and EVDs.
    pub(super) fn create_tentative(ia: &Arc<Ia>) -> Outcome<Arc<Self>> {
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
                share: None,
                channel: None,
                target: None,
                local_qualifier: 0,
                peers: datagram::Peers::default(),
                drain: None,
            }),
            peer: Exposed::new(size_of::<SocketAddress>(), &[]),
            private_data: Exposed::new(ia.profile().description.private_data_limit, &[]),
        })
    }

    fn equip(self: &Arc<Self>) -> Outcome {
        let mut control = self.control.lock();
        control.share = control.parts.srq.as_ref().map(|srq| Share::new(srq, self));
        if let Some(share) = &control.share {
            share.set_soft_watermark(control.attributes.soft_watermark());
            self.ia.make_room_for_alarms();
        }
        let channel = Channel::open(self, &control.parts, &control.attributes, &control.share)?;
        self.replace_channel(control, channel);
        Ok(())
    }

    /// Ends the old channel after it has let go of the lock, as that may wait for the transport.
    fn replace_channel(&self, mut control: MutexGuard<'_, Control>, channel: Option<Channel>) {
        let old = std::mem::replace(&mut control.channel, channel);
        let channel = control.channel.as_ref();
        *self.receiver.lock() = channel.and_then(Channel::receiver);
        let is_born_ready = control.attributes.datagram;
        *self.sender.lock() = channel.filter(|_| is_born_ready).and_then(Channel::sender);
        drop(control);
        if let Some(old) = old {
            old.close();
        }
    }

    pub(super) fn pz(&self) -> Option<Handle> {
        self.control.lock().parts.pz.as_ref().map(|pz| pz.handle)
    }

    pub fn query(&self) -> DAT_EP_PARAM {
        let control = self.control.lock();
        let parts = &control.parts;
        let [pz, receive_evd, request_evd] = parts.foundations().map(Handle::raw_or_null);
        let address = &self.ia.profile().description.address;
        let domain = u16::from_ne_bytes([address[0], address[1]]).into();
        let type_ = if control.attributes.datagram {
            libc::SOCK_DGRAM
        } else {
            libc::SOCK_STREAM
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
            ep_attr: control.attributes.describe(),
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
        let old = &control.parts;
        let evd = |field, new, old: &Option<Use<Evd>>| {
            if mask & field != 0 {
                new
            } else {
                old.as_deref().cloned()
            }
        };
        let keeps_pz = mask & DAT_EP_FIELD_PZ_HANDLE == 0;
        let given = Given {
            pz: if keeps_pz {
                old.pz.as_deref().cloned()
            } else {
                given.pz
            },
            receive_evd: evd(
                DAT_EP_FIELD_RECV_EVD_HANDLE,
                given.receive_evd,
                &old.receive_evd,
            ),
            request_evd: evd(
                DAT_EP_FIELD_REQUEST_EVD_HANDLE,
                given.request_evd,
                &old.request_evd,
            ),
            connect_evd: evd(
                DAT_EP_FIELD_CONNECT_EVD_HANDLE,
                given.connect_evd,
                &old.connect_evd,
            ),
            srq: old.srq.as_deref().cloned(),
        };
        let parts = Parts::new(&self.ia, given)?;
        let attributes = control
            .attributes
            .with(mask, wanted, &self.ia.profile().description)?;
        let is_rebuilt = parts.foundations() != old.foundations()
            || attributes.shape() != control.attributes.shape();
        if is_rebuilt && !control.channel.as_ref().is_none_or(Channel::is_idle) {
            let cause = "the queues cannot change while requests are posted on them";
            return Err(Refusal::state(DAT_INVALID_STATE_EP_NOTREADY, cause));
        }
        let open = || Channel::open(self, &parts, &attributes, &control.share);
        let channel = is_rebuilt.then(open).transpose()?;
        if let Some(share) = control
            .share
            .as_ref()
            .filter(|_| mask & DAT_EP_FIELD_EP_ATTR_SRQ_SOFT_HW != 0)
        {
            share.set_soft_watermark(attributes.soft_watermark());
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
        let channel = Channel::open(self, &control.parts, &control.attributes, &control.share)?;
        (control.state, control.target, control.local_qualifier) = (State::Unconnected, None, 0);
        self.peer.store(&SocketAddress::default());
        self.replace_channel(control, channel);
        Ok(())
    }

    /// The state, and whether the receive and request queues are idle.
    pub fn status(&self) -> (DAT_EP_STATE, [bool; 2]) {
        let control = self.control.lock();
        let idle = control
            .channel
            .as_ref()
            .map_or([true; 2], Channel::idle_queues);
        (control.state.codes().0, idle)
    }

    /// The receive buffers that are this endpoint's.
    pub fn buffers_held(&self) -> DAT_COUNT {
        let control = self.control.lock();
        count(match &control.share {
            Some(share) => share.held(),
            None => control.channel.as_ref().map_or(0, Channel::receives_posted),
        })
    }

    pub fn set_watermarks(&self, soft: DAT_COUNT, hard: DAT_COUNT) -> Outcome {
        let check = |position, value| {
            let finite = || within(position, "a watermark", value, 0..=DAT_COUNT::MAX as u32);
            (value != WATERMARK_INFINITE).then(finite).transpose()
        };
        let (soft_limit, hard_limit) = (check(2, soft)?, check(3, hard)?);
        let mut control = self.control.lock();
        if let Some(share) = &control.share {
            share.set_soft_watermark(soft_limit);
            share.set_hard_watermark(hard_limit);
        } else if soft_limit.or(hard_limit).is_some() {
            return Err(Refusal::unsupported(
                "only an EP with an SRQ has watermarks",
            ));
        }
        control.attributes.srq_soft_hw = soft;
        Ok(())
    }

    pub fn free(&self) -> Outcome {
        let mut control = self.control.lock();
        if control.state.is_promised() {
            return Err(control.state.refusal());
        }
        control.state = State::Freed;
        drop(control);
        self.ia.counters.own.add(DCNT_IA_EP_FREE);
        self.ia.release(self.handle)
    }
}
