//! What of a port never changes or is atomic, and so needs no lock.

use std::net::SocketAddrV4;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use rustix::event::epoll::{self, EventData, EventFlags};
use sys::error::{Error, Result};
use sys::event_fd::EventFd;
use sys::fork::UnsharedFd;
use sys::remote_memory::RemoteMemory;

use super::active::ActiveRings;
use super::doorbell::Doorbell;
use super::identity::Identity;
use super::segment::SharedSegment;

pub struct Port {
    pub segment: SharedSegment,
    pub active: ActiveRings,
    /// The consumer has polled since the thread's last tick.
    pub polled_lately: AtomicBool,
    /// A poll must also look at the network, which has been busy lately.
    pub network_is_active: AtomicBool,
    /// That of the cipher for our remote keys, or 0.
    pub key_secret: u64,
    pub identity: Identity,
    pub own_memory: Arc<RemoteMemory>,
    pub epoll: UnsharedFd,
    /// Wakes our own thread.
    pub wake_up: EventFd,
}

/// What a descriptor in the epoll set is.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Watched {
    WakeUp,
    Listener,
    Link(usize),
    Entry(u16),
    Lookup(u16),
    /// A descriptor of the other carrier.
    Network,
}

impl Watched {
    pub fn encode(self) -> EventData {
        let (kind, which) = match self {
            Self::WakeUp => (0, 0),
            Self::Listener => (1, 0),
            Self::Link(number) => (2, number as u16),
            Self::Entry(qualifier) => (3, qualifier),
            Self::Lookup(qualifier) => (4, qualifier),
            Self::Network => (5, 0),
        };
        EventData::new_u64(kind << 16 | u64::from(which))
    }

    pub fn decode(data: EventData) -> Self {
        let which = data.u64() as u16;
        match data.u64() >> 16 {
            0 => Self::WakeUp,
            1 => Self::Listener,
            2 => Self::Link(which.into()),
            3 => Self::Entry(which),
            4 => Self::Lookup(which),
            _ => Self::Network,
        }
    }
}

impl Port {
    /// `socket` is that at which it also listens on the network.
    pub fn open(socket: Option<SocketAddrV4>, key_secret: u64) -> Result<Self> {
        let failed = |error| Error::system("creating the port's wake-up descriptors", error);
        let own_memory = Arc::new(RemoteMemory::own()?);
        let segment = SharedSegment::create()?;
        let port = Self {
            own_memory,
            active: ActiveRings::new(segment.ring(0).stamp(0).0),
            segment,
            polled_lately: AtomicBool::new(false),
            network_is_active: AtomicBool::new(false),
            key_secret,
            identity: Identity::new(socket)?,
            epoll: UnsharedFd::open(|| epoll::create(epoll::CreateFlags::CLOEXEC))
                .map_err(failed)?,
            wake_up: EventFd::new()?,
        };
        port.watch(&port.wake_up, Watched::WakeUp).map_err(failed)?;
        port.watch(&port.identity.listener, Watched::Listener)
            .map_err(failed)?;
        port.doorbell().thread_sleeps(true);
        Ok(port)
    }

    pub fn watch(&self, descriptor: impl AsFd, what: Watched) -> rustix::io::Result<()> {
        let mut flags = EventFlags::IN;
        // An eventfd signals an edge at every write, so it need never be read.
        // And a listener of libfabric stays readable while no descriptor is left.
        flags.set(
            EventFlags::ET,
            matches!(what, Watched::WakeUp | Watched::Network),
        );
        epoll::add(&self.epoll, descriptor, what.encode(), flags)
    }

    #[inline(always)]
    pub fn doorbell(&self) -> &Doorbell {
        &self.segment.header().doorbell
    }

    #[inline(always)]
    pub fn note_poll(&self) {
        self.polled_lately.store(true, Relaxed);
        self.doorbell().note_poll();
    }

    #[inline(always)]
    pub fn is_quiet(&self) -> bool {
        self.is_quiet_on_shm() && !self.network_is_active.load(Relaxed)
    }

    #[inline(always)]
    pub fn is_quiet_on_shm(&self) -> bool {
        !self.active.any_ready() && self.doorbell().is_silent()
    }
}
