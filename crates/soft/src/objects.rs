//! The seam's objects: each is a number in the engine, which it frees when it is dropped.

use std::any::Any;
use std::sync::Arc;

use parking_lot::Mutex;

use super::device::LIMITS;
use super::engine::{Shared, exhausted};
use super::express::Order;
use super::layout::{Gate, KEYS};
use super::queue::ShmQueue;
use super::quick::{Inlet, Outlet};
use super::regions::{Grant, Origin, ZoneId};
use super::transfer::{Action, Work};
use fabric::{
    Access, AddressHandle, Binding, Key, Memory, Operation, Path, PostError, QueuePair,
    QueuePairConfig, Region, Request, Route, Segment, SendFlags, Service, SharedQueue, Status,
    Window, Zone, own,
};
use sys::error::{Error, ErrorKind, Result};
use sys::page_rights::Mappings;

type Posted<T = ()> = std::result::Result<T, PostError>;

fn within(what: &str, asked: u32, limit: u32) -> Result<()> {
    if asked <= limit {
        return Ok(());
    }
    Err(Error::new(
        ErrorKind::Invalid,
        format!("{what} of {asked} is above shm's limit of {limit}"),
    ))
}

pub struct ShmZone {
    pub shared: Arc<Shared>,
    pub mappings: Arc<Mappings>,
    pub id: ZoneId,
}

impl Zone for ShmZone {
    fn register(&self, memory: Memory, access: Access) -> Result<Box<dyn Region>> {
        let (address, length) = (memory.address(), memory.length());
        let read_only = self.mappings.read_only_parts(address, length)?;
        let grant = Grant {
            zone: self.id,
            access,
            address,
            length,
        };
        let (tables, origin) = (&self.shared.port.home.tables, Origin::of(memory));
        let key = self
            .shared
            .lock()
            .regions
            .add(tables, grant, origin, read_only);
        let key = key.ok_or_else(|| exhausted(format!("shm has {} keys", KEYS.capacity())))?;
        Ok(Box::new(ShmRegion {
            shared: self.shared.clone(),
            key,
        }))
    }

    fn create_window(&self) -> Result<Box<dyn Window>> {
        Ok(Box::new(ShmWindow {
            zone: self.id,
            bound: Mutex::new(None),
        }))
    }

    fn create_shared_queue(&self, depth: u32, segments: u32) -> Result<Arc<dyn SharedQueue>> {
        within("a depth", depth, LIMITS.shared_queue_depth)?;
        within("a segment count", segments, LIMITS.shared_queue_segments)?;
        let number = self
            .shared
            .lock()
            .add_shared_queue(self.id, depth, segments)?;
        Ok(Arc::new(ShmSharedQueue {
            shared: self.shared.clone(),
            number,
        }))
    }

    fn create_queue_pair(&self, config: &QueuePairConfig) -> Result<Box<dyn QueuePair>> {
        within(
            "a depth",
            config.send_depth.max(config.receive_depth),
            LIMITS.queue_depth,
        )?;
        within(
            "a segment count",
            config.send_segments.max(config.receive_segments),
            LIMITS.segments,
        )?;
        let queues = [
            own::<ShmQueue>(&*config.send_queue)?,
            own(&*config.receive_queue)?,
        ];
        let shared_queue = config
            .shared_queue
            .as_deref()
            .map(|queue| own::<ShmSharedQueue>(queue))
            .transpose()?;
        let mut owners = queues
            .iter()
            .map(|queue| &queue.shared)
            .chain(shared_queue.map(|queue| &queue.shared));
        if owners.any(|owner| !Arc::ptr_eq(owner, &self.shared)) {
            return Err(Error::new(
                ErrorKind::Invalid,
                "a queue belongs to another device",
            ));
        }
        let (queues, shared_queue) = (
            queues.map(|queue| queue.id),
            shared_queue.map(|queue| queue.number),
        );
        let number = self
            .shared
            .lock()
            .add_pair(self.id, config, queues, shared_queue)?;
        Ok(Box::new(ShmPair {
            shared: self.shared.clone(),
            number,
            zone: self.id,
            config: config.clone(),
        }))
    }

    fn create_address_handle(&self, route: &Route) -> Result<Arc<AddressHandle>> {
        // An absent peer is reported when a datagram is sent, but a want of descriptors at once.
        match self.shared.lock().reach(route, route.management_queue_pair) {
            Err(error) if error.kind != ErrorKind::Unreachable => Err(error),
            _ => Ok(Arc::new(AddressHandle::new(*route))),
        }
    }
}

struct ShmRegion {
    shared: Arc<Shared>,
    key: Key,
}

impl Region for ShmRegion {
    fn local_key(&self) -> Key {
        self.key
    }

    fn remote_key(&self) -> Key {
        self.key
    }
}

impl Drop for ShmRegion {
    fn drop(&mut self) {
        self.shared.remove_key(self.key);
    }
}

/// Each binding is a key of its own.
struct ShmWindow {
    zone: ZoneId,
    bound: Mutex<Option<ShmRegion>>,
}

impl Window for ShmWindow {}

struct ShmSharedQueue {
    shared: Arc<Shared>,
    number: u32,
}

impl SharedQueue for ShmSharedQueue {
    fn post_receive(&self, id: u64, segments: &[Segment]) -> Posted {
        self.shared
            .lock()
            .post_shared_receive(self.number, id, segments)
    }

    fn resize(&self, depth: u32) -> Result<()> {
        within("a depth", depth, LIMITS.shared_queue_depth)?;
        if self
            .shared
            .lock()
            .queues
            .shared(self.number)
            .is_some_and(|receives| receives.resize(depth))
        {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Exhausted,
            format!("the posted receives cannot be moved to a queue of {depth}"),
        ))
    }
}

impl Drop for ShmSharedQueue {
    fn drop(&mut self) {
        self.shared.lock().queues.remove(self.number);
    }
}

pub struct ShmPair {
    pub(super) shared: Arc<Shared>,
    pub(super) number: u32,
    zone: ZoneId,
    /// Keeps the queues alive.
    config: QueuePairConfig,
}

impl ShmPair {
    pub(super) fn takes_one_segment(&self) -> bool {
        self.config.send_depth > 0 && self.config.send_segments > 0
    }

    /// `None` if the region does not allow it.
    fn add_window(&self, binding: &Binding<'_>) -> Option<ShmRegion> {
        let region = (binding.region as &dyn Any).downcast_ref::<ShmRegion>()?;
        let grant = Grant {
            zone: self.zone,
            access: binding.access,
            address: binding.address,
            length: binding.length,
        };
        let writes = binding
            .access
            .intersects(Access::REMOTE_WRITE | Access::REMOTE_ATOMIC);
        let need = Grant {
            access: if writes {
                Access::LOCAL_WRITE
            } else {
                Access::empty()
            },
            ..grant
        };
        let mut engine = self.shared.lock();
        if !engine.regions.allows(region.key, &need) {
            return None;
        }
        let key = engine.regions.add(
            &self.shared.port.home.tables,
            grant,
            Origin::Window(region.key),
            Vec::new(),
        )?;
        Some(ShmRegion {
            shared: self.shared.clone(),
            key,
        })
    }
}

impl QueuePair for ShmPair {
    fn number(&self) -> u32 {
        match self.config.service {
            Service::Management { .. } => self.shared.port.identity.number,
            _ => self.number,
        }
    }

    fn deepen(&self, send_depth: u32, receive_depth: u32) -> Result<()> {
        within("a depth", send_depth.max(receive_depth), LIMITS.queue_depth)?;
        (self.shared.lock()).deepen_pair(self.number, send_depth, receive_depth)
    }

    fn connect(&self, path: &Path) -> Result<()> {
        self.shared.lock().connect_pair(self.number, path)
    }

    fn flush(&self) {
        self.shared.lock().close_pair(self.number, Gate::Closed);
    }

    fn post_send(&self, request: &Request<'_>) -> Posted {
        let to = match request.operation {
            Operation::Send => Some(None),
            Operation::Write(to) => Some(Some(to)),
            _ => None,
        };
        if let (Some(to), [only]) = (to, request.segments)
            && only.length == request.length
            && request.length <= LIMITS.message_bytes
            && self.takes_one_segment()
        {
            let Request { id, flags, .. } = *request;
            let (order, mut outlet) = (Order { id, to, flags }, Outlet::UNKNOWN);
            // SAFETY: the outlet is unknown.
            return unsafe { (self.shared).post_one(self.number, &mut outlet, order, only) };
        }
        self.shared.lock().post_send(self.number, request, [0, 0])
    }

    fn takes_parts(&self) -> bool {
        true
    }

    fn post_part(&self, request: &Request<'_>, before: u32, after: u32) -> Posted {
        if u64::from(before) + u64::from(request.length) + u64::from(after)
            > LIMITS.message_bytes.into()
        {
            return Err(PostError::TooLong);
        }
        (self.shared.lock()).post_send(self.number, request, [before, after])
    }

    fn post_receive(&self, id: u64, segments: &[Segment]) -> Posted {
        match segments {
            [only] => {
                let mut inlet = Inlet::UNKNOWN;
                // SAFETY: the inlet is unknown.
                unsafe { (self.shared).receive_one(self.number, &mut inlet, id, only) }
            }
            _ => self.shared.lock().post_receive(self.number, id, segments),
        }
    }

    fn bind(
        &self,
        id: u64,
        flags: SendFlags,
        window: &dyn Window,
        binding: Option<Binding<'_>>,
    ) -> Posted<Key> {
        let window = (window as &dyn Any)
            .downcast_ref::<ShmWindow>()
            .ok_or(PostError::Unsupported)?;
        self.shared.lock().check_post(self.number, 0, &[])?;
        let fresh = binding
            .as_ref()
            .and_then(|binding| self.add_window(binding));
        let bound = window.zone == self.zone && fresh.is_some() == binding.is_some();
        let key = fresh.as_ref().map_or(Key(0), |fresh| fresh.key);
        if bound {
            *window.bound.lock() = fresh;
        }
        let status = if bound {
            Status::Success
        } else {
            Status::BindFailed
        };
        self.shared.lock().post(
            self.number,
            Work::new(id, Action::Complete(status), 0, flags),
            &[],
        )?;
        Ok(key)
    }
}

impl Drop for ShmPair {
    fn drop(&mut self) {
        self.shared.remove_pair(self.number);
    }
}
