//! Finds a listener's port from a plain IPv4 address and a qualifier, by RDMA CM's datagram
//! service resolution (SIDR).

use std::collections::HashMap;
use std::ffi::c_int;
use std::net::{Ipv4Addr, SocketAddrV4};
use std::os::fd::AsRawFd;
use std::ptr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use nix::sys::socket::{SockaddrIn, SockaddrLike};
use parking_lot::Mutex;
use rdma_sys::rdma_cm_event_type::*;
use rustix::process::{Resource, getrlimit};
use zerocopy::{BigEndian, FromBytes, Immutable, IntoBytes, U16, U32};

use super::adapter::text;
use super::context::Context;
use super::handle::{Handle, blank, check, non_blocking};
use super::libraries::*;
use fabric::{Advertisement, Event, Gid, Route, Token};
use sys::error::{Error, ErrorKind, Result};
use sys::fork::ClosedInChild;
use sys::standard_streams;

/// Servers publish their address before they listen, so a refusal is doubted for this long.
const PATIENCE: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(4);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
const STEP_TIMEOUT_MS: c_int = 4000;
const NO_ANSWER: &str = "no RDMA port answers at that address";
const BACKLOG: c_int = 1024;
/// Advertising is not started with fewer descriptors than this to spare.
const SPARE_DESCRIPTORS: u64 = 16;

/// The private data of a reply. The queue pair number travels in the reply itself.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Answer {
    /// Tells the protocols apart, and us from other users of RDMA CM.
    qkey: U32<BigEndian>,
    lid: U16<BigEndian>,
    gid: [u8; 16],
    /// That of connection management, as a full member.
    partition_key: U16<BigEndian>,
}

pub struct Directory {
    /// Also held while an event is unacknowledged, since destroying its id would block.
    state: Mutex<State>,
    context: Arc<Context>,
}

#[derive(Default)]
struct State {
    /// Callers of one listener share a look-up.
    look_ups: HashMap<SocketAddrV4, LookUp>,
    /// Look-ups under way, by the address of their id.
    asking: HashMap<usize, (SocketAddrV4, Handle<rdma_cm_id>)>,
    pausing: Vec<(Instant, SocketAddrV4)>,
    /// Opened at the first need.
    channel: Option<Channel>,
}

struct LookUp {
    callers: Vec<Token>,
    give_up: Instant,
    pause: Duration,
}

struct Channel {
    _descriptor: ClosedInChild,
    channel: Handle<rdma_event_channel>,
}

struct Listening {
    id: Option<Handle<rdma_cm_id>>,
    directory: Arc<Directory>,
}

impl Drop for Listening {
    fn drop(&mut self) {
        let _no_event_is_held = self.directory.state.lock();
        self.id = None;
    }
}

impl Directory {
    pub fn new(context: Arc<Context>) -> Self {
        Self {
            state: Mutex::default(),
            context,
        }
    }

    pub fn advertise(self: &Arc<Self>, qualifier: u16) -> Result<Advertisement> {
        let mut state = self.state.lock();
        if state.channel.is_none() {
            self.check_spare_descriptors()?;
        }
        let id = self.create_id(&mut state)?;
        // With an address of the port, librdmacm would open the device a second time, for good.
        let mut address = SockaddrIn::new(0, 0, 0, 0, qualifier);
        // SAFETY: the id is alive, and the address is a whole `sockaddr_in`.
        check("rdma_bind_addr", unsafe {
            rdma_bind_addr(id.raw(), (&raw mut address).cast())
        })?;
        // SAFETY: the id is alive.
        check("rdma_listen", unsafe { rdma_listen(id.raw(), BACKLOG) })?;
        Ok(Box::new(Listening {
            id: Some(id),
            directory: self.clone(),
        }))
    }

    pub fn resolve(&self, address: Ipv4Addr, qualifier: u16, token: Token) -> Result<()> {
        // RDMA CM finds no route to the loopback interface.
        let means_here = address.is_loopback() || address.is_unspecified();
        let own = self.context.choice.address.filter(|_| means_here);
        let target = SocketAddrV4::new(own.unwrap_or(address), qualifier);
        let mut state = self.state.lock();
        if !state.look_ups.contains_key(&target) {
            self.ask(&mut state, target)?;
        }
        let give_up = Instant::now() + PATIENCE;
        let fresh = LookUp {
            callers: Vec::new(),
            give_up,
            pause: FIRST_PAUSE,
        };
        let look_up = state.look_ups.entry(target).or_insert(fresh);
        look_up.callers.push(token);
        look_up.give_up = give_up;
        Ok(())
    }

    pub fn take_events(&self, events: &mut Vec<Event>) {
        let mut state = self.state.lock();
        let Some(channel) = state.channel.as_ref().map(|open| open.channel.raw()) else {
            return;
        };
        // At its first event on a device, librdmacm opens that device.
        standard_streams::reserve();
        let mut event = ptr::null_mut();
        // SAFETY: the channel is open.
        while unsafe { rdma_get_cm_event(channel, &mut event) } == 0 {
            // SAFETY: the event and its private data are valid until they are acknowledged.
            let (id, kind, outcome) = unsafe {
                let seen = ((*event).id, (*event).event, self.advance(&*event));
                rdma_ack_cm_event(event);
                seen
            };
            if kind == RDMA_CM_EVENT_CONNECT_REQUEST {
                if let Err(error) = self.answer(id) {
                    log::debug!("a look-up is not answered: {error}");
                }
            } else if let Some(outcome) = outcome.transpose()
                && let Some((target, _)) = state.asking.remove(&id.addr())
            {
                state.conclude(target, outcome, events);
            }
        }
    }

    /// Asks again where a pause has ended. Returns the time until the next one ends.
    pub fn retry(&self, events: &mut Vec<Event>) -> Option<Duration> {
        let mut state = self.state.lock();
        if state.pausing.is_empty() {
            return None;
        }
        let now = Instant::now();
        let is_due = |&mut (until, _): &mut (Instant, _)| until <= now;
        let due: Vec<_> = state.pausing.extract_if(.., is_due).collect();
        for (_, target) in due {
            if let Err(error) = self.ask(&mut state, target) {
                state.conclude(target, Err(error), events);
            }
        }
        state.pausing.iter().map(|(until, _)| *until - now).min()
    }

    fn ask(&self, state: &mut State, target: SocketAddrV4) -> Result<()> {
        let id = self.create_id(state)?;
        let own = self.context.choice.address.unwrap_or(Ipv4Addr::UNSPECIFIED);
        let addresses = [SocketAddrV4::new(own, 0), target].map(SockaddrIn::from);
        let [from, to] = addresses.each_ref().map(|it| it.as_ptr().cast_mut());
        // SAFETY: the id is alive, and both addresses are whole and only read.
        let status = unsafe { rdma_resolve_addr(id.raw(), from, to, STEP_TIMEOUT_MS) };
        check("rdma_resolve_addr", status).map_err(|error| unreachable(&error).during(target))?;
        state.asking.insert(id.raw().addr(), (target, id));
        Ok(())
    }

    /// Takes a look-up one step further. `None` means that it goes on.
    ///
    /// # Safety
    /// The event must not be acknowledged yet.
    unsafe fn advance(&self, event: &rdma_cm_event) -> Result<Option<Route>> {
        let mut no_parameters = blank!(rdma_conn_param);
        // SAFETY: the caller's promise. In this port space the parameters are those of UD.
        let step = unsafe {
            match event.event {
                RDMA_CM_EVENT_CONNECT_REQUEST | RDMA_CM_EVENT_ADDR_CHANGE => Ok(()),
                RDMA_CM_EVENT_ADDR_RESOLVED => check(
                    "rdma_resolve_route",
                    rdma_resolve_route(event.id, STEP_TIMEOUT_MS),
                ),
                RDMA_CM_EVENT_ROUTE_RESOLVED => {
                    check("rdma_connect", rdma_connect(event.id, &mut no_parameters))
                }
                RDMA_CM_EVENT_ESTABLISHED => {
                    let reply = &event.param.ud;
                    let (start, length) =
                        (reply.private_data.cast(), reply.private_data_len.into());
                    let data = ptr::slice_from_raw_parts(start, length).as_ref();
                    return self.route(reply.qp_num, data.unwrap_or_default()).map(Some);
                }
                // A positive status is the remote host's refusal. A negative one is an error number.
                RDMA_CM_EVENT_UNREACHABLE if event.status > 0 => {
                    return Err(Error::new(ErrorKind::BadAddress, "nothing listens there"));
                }
                // ARP, or the subnet manager, was silent.
                RDMA_CM_EVENT_ADDR_ERROR | RDMA_CM_EVENT_ROUTE_ERROR
                    if event.status == -libc::ETIMEDOUT =>
                {
                    return Err(Error::timed_out(format!(
                        "{NO_ANSWER}: the look-up timed out"
                    )));
                }
                _ => Err(Error::system(
                    "RDMA CM",
                    std::io::Error::from_raw_os_error(-event.status),
                )),
            }
        };
        step.map(|()| None).map_err(|error| unreachable(&error))
    }

    fn route(&self, management_queue_pair: u32, private_data: &[u8]) -> Result<Route> {
        let (_, qkey) = self.management()?;
        let refuse = |cause| Err(Error::new(ErrorKind::Unreachable, cause));
        let answer = Answer::read_from_prefix(private_data).ok();
        let Some((answer, _)) = answer.filter(|(answer, _)| answer.qkey == qkey) else {
            return refuse(
                "the listener speaks the other connection protocol; both ends need the same cm= option",
            );
        };
        if answer.partition_key != self.context.choice.partition.full_key() {
            return refuse(
                "the listener is in another partition; both ends must name the same one",
            );
        }
        Ok(Route {
            lid: answer.lid.get(),
            gid: Gid(answer.gid),
            management_queue_pair,
        })
    }

    /// A request comes with a new id, which is needed only to reply. Dropped unanswered, it refuses.
    fn answer(&self, id: *mut rdma_cm_id) -> Result<()> {
        let id = Handle::new("rdma_get_cm_event", id, rdma_destroy_id)?;
        let ((number, qkey), info) = (self.management()?, &self.context.info);
        // SAFETY: the id of a request is bound to an open device, which has a name.
        let (device, port) = unsafe {
            let id = &*id.raw();
            (text(ibv_get_device_name((*id.verbs).device)), id.port_num)
        };
        if (&device, port) != (&self.context.choice.device, info.port) {
            let cause = format!("it came to {device} port {port}");
            return Err(Error::new(ErrorKind::BadAddress, cause));
        }
        let answer = Answer {
            qkey: qkey.into(),
            lid: info.lid.into(),
            gid: info.gid.0,
            partition_key: self.context.choice.partition.full_key().into(),
        };
        let mut reply = blank!(rdma_conn_param);
        reply.qp_num = number;
        reply.private_data = answer.as_bytes().as_ptr().cast();
        reply.private_data_len = size_of::<Answer>() as u8;
        // SAFETY: the id is alive, and the call copies the private data.
        check("rdma_accept", unsafe { rdma_accept(id.raw(), &mut reply) })
    }

    /// The number and the Q_Key of the management queue pair.
    fn management(&self) -> Result<(u32, u32)> {
        let found = (self.context.management.lock().as_ref()).map(|it| (it.number, it.qkey));
        found.ok_or_else(|| Error::new(ErrorKind::Invalid, "the port has no management queue pair"))
    }

    fn create_id(&self, state: &mut State) -> Result<Handle<rdma_cm_id>> {
        standard_streams::reserve();
        let channel = match &state.channel {
            Some(channel) => channel,
            None => state.channel.insert(self.open_channel()?),
        };
        let (mut id, space) = (ptr::null_mut(), rdma_port_space::RDMA_PS_UDP);
        // SAFETY: the channel is open, and outlives every id. A failure leaves the id null.
        unsafe { rdma_create_id(channel.channel.raw(), &mut id, ptr::null_mut(), space) };
        Handle::new("rdma_create_id", id, rdma_destroy_id)
    }

    fn open_channel(&self) -> Result<Channel> {
        unsafe fn destroy(channel: *mut rdma_event_channel) -> c_int {
            // SAFETY: the handle calls this once, with its own channel.
            unsafe { rdma_destroy_event_channel(channel) };
            0
        }
        load_rdma_cm()?;
        // SAFETY: it takes no arguments.
        let channel = unsafe { rdma_create_event_channel() };
        let step = "opening RDMA CM (is the rdma_ucm module loaded?)";
        let channel = Handle::new(step, channel, destroy)?;
        // SAFETY: the channel is open.
        let descriptor = unsafe { non_blocking((*channel.raw()).fd) }?;
        self.context.monitor(descriptor)?;
        Ok(Channel {
            // SAFETY: the channel is dropped after this.
            _descriptor: unsafe { ClosedInChild::new(descriptor.as_raw_fd()) },
            channel,
        })
    }

    /// Descriptors are given out lowest first, so a new one tells how many are in use.
    fn check_spare_descriptors(&self) -> Result<()> {
        let probe = (self.context.epoll.try_clone()).map_err(|it| Error::system("dup", it))?;
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        if probe.as_raw_fd() as u64 + SPARE_DESCRIPTORS > limit {
            let cause = "few descriptors are left; raise `ulimit -n`";
            return Err(Error::new(ErrorKind::Exhausted, cause));
        }
        Ok(())
    }
}

impl State {
    fn conclude(&mut self, target: SocketAddrV4, outcome: Result<Route>, events: &mut Vec<Event>) {
        let Some(mut look_up) = self.look_ups.remove(&target) else {
            return;
        };
        let now = Instant::now();
        let refused = matches!(&outcome, Err(error) if error.kind == ErrorKind::BadAddress);
        if refused && now < look_up.give_up {
            self.pausing.push((now + look_up.pause, target));
            look_up.pause = (look_up.pause * 2).min(LONGEST_PAUSE);
            self.look_ups.insert(target, look_up);
            return;
        }
        let outcome = outcome.map_err(|error| error.during(target));
        let resolved = |token| Event::Resolved(token, outcome.clone());
        events.extend(look_up.callers.into_iter().map(resolved));
    }
}

fn unreachable(error: &Error) -> Error {
    Error::new(ErrorKind::Unreachable, format!("{NO_ANSWER}: {error}"))
}
