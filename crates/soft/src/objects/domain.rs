//! A protection domain.

use std::sync::Arc;

use fabric::{Access, AddressHandle, Memory, ProtectionDomain, QueuePairConfig, Route, own};
use sys::error::{Error, ErrorKind, Result};
use sys::page_rights::Mappings;

use super::completion_queue::CompletionQueue;
use super::limits::{LIMITS, within};
use super::queue_pair::QueuePair;
use super::region::{Region, Window};
use super::shared_queue::SharedQueue;
use crate::engine::lock::Shared;
use crate::engine::network::Reached;
use crate::local::grant::{DomainId, Grant};
use crate::local::regions::Origin;
use crate::local::state::exhausted;

pub struct Domain {
    pub shared: Arc<Shared>,
    pub mappings: Arc<Mappings>,
    pub id: DomainId,
}

impl ProtectionDomain for Domain {
    fn register(&self, memory: Memory, access: Access) -> Result<Box<dyn fabric::Region>> {
        let (address, length) = (memory.address(), memory.length());
        let read_only = self.mappings.read_only_parts(address, length)?;
        let grant = Grant {
            domain: self.id,
            access,
            address,
            length,
        };
        let local = &mut self.shared.lock().local;
        let key = (local.regions).add(&local.tables, grant, Origin::of(memory), read_only);
        let key = key.ok_or_else(|| exhausted(LIMITS.regions as usize, "keys"))?;
        Ok(Box::new(Region {
            shared: self.shared.clone(),
            key,
        }))
    }

    fn create_window(&self) -> Result<Box<dyn fabric::Window>> {
        Ok(Box::new(Window {
            domain: self.id,
            bound: Default::default(),
        }))
    }

    fn create_shared_queue(
        &self,
        depth: u32,
        segments: u32,
    ) -> Result<Arc<dyn fabric::SharedQueue>> {
        within("a depth", depth, LIMITS.shared_queue_depth)?;
        within("a segment count", segments, LIMITS.shared_queue_segments)?;
        let number = (self.shared.lock().local).add_shared_queue(self.id, depth, segments)?;
        Ok(Arc::new(SharedQueue {
            shared: self.shared.clone(),
            number,
        }))
    }

    fn create_queue_pair(&self, config: &QueuePairConfig) -> Result<Arc<dyn fabric::QueuePair>> {
        let depth = config.send_depth.max(config.receive_depth);
        let segments = config.send_segments.max(config.receive_segments);
        within("a depth", depth, LIMITS.queue_depth)?;
        within("a segment count", segments, LIMITS.segments)?;
        let queues: [&CompletionQueue; 2] =
            [own(&*config.send_queue)?, own(&*config.receive_queue)?];
        let shared_queue = config
            .shared_queue
            .as_deref()
            .map(|it| own::<SharedQueue>(it))
            .transpose()?;
        let mut owners = queues
            .iter()
            .map(|it| &it.shared)
            .chain(shared_queue.map(|it| &it.shared));
        if owners.any(|owner| !Arc::ptr_eq(owner, &self.shared)) {
            return Err(Error::new(
                ErrorKind::Invalid,
                "a queue belongs to another device",
            ));
        }
        let (queues, shared_queue) = (queues.map(|it| it.id), shared_queue.map(|it| it.number));
        let number = (self.shared.lock()).add_queue_pair(self.id, config, queues, shared_queue)?;
        Ok(Arc::new(QueuePair {
            shared: self.shared.clone(),
            number,
            domain: self.id,
            config: config.clone(),
        }))
    }

    fn create_address_handle(&self, route: &Route) -> Result<Arc<AddressHandle>> {
        let engine = &mut *self.shared.lock();
        // An absent peer is reported when a datagram is sent, but a want of descriptors at once.
        match (engine.reach_manager(route), engine.network.as_mut()) {
            (Err(error), _) if error.kind != ErrorKind::Unreachable => return Err(error),
            (Ok(Reached::Ofi(link)), Some(network)) => {
                // That of connection management answers strangers too.
                let management = engine
                    .local
                    .management
                    .map(|it| engine.local.receivers.known(it).domain());
                if management != Some(self.id) {
                    network.ofi.accept_datagrams(link, self.id);
                }
            }
            _ => {}
        }
        Ok(Arc::new(AddressHandle::new(*route)))
    }
}
