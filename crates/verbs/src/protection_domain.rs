//! Makes the objects of a protection domain.

use std::sync::Arc;

use super::domain::Domain;
use super::handle::Handle;
use super::libraries::*;
use super::queue_pair::QueuePair;
use super::region::{Region, Window};
use super::shared_queue::SharedQueue;
use fabric::{Access, Memory, QueuePairConfig, Route};
use sys::error::Result;

pub struct ProtectionDomain(pub Arc<Domain>);

impl fabric::ProtectionDomain for ProtectionDomain {
    fn register(&self, memory: Memory, access: Access) -> Result<Box<dyn fabric::Region>> {
        Ok(Box::new(Region::new(self.0.clone(), memory, access)?))
    }

    fn create_window(&self) -> Result<Box<dyn fabric::Window>> {
        Ok(Box::new(Window::new(self.0.clone())?))
    }

    fn create_shared_queue(
        &self,
        depth: u32,
        segments: u32,
    ) -> Result<Arc<dyn fabric::SharedQueue>> {
        Ok(Arc::new(SharedQueue::new(&self.0, depth, segments)?))
    }

    fn create_queue_pair(&self, config: &QueuePairConfig) -> Result<Arc<dyn fabric::QueuePair>> {
        Ok(Arc::new(QueuePair::new(&self.0, config)?))
    }

    fn create_address_handle(&self, route: &Route) -> Result<Arc<fabric::AddressHandle>> {
        let mut vector = self.0.address_vector(route)?;
        // SAFETY: the domain is alive.
        let handle = unsafe { ibv_create_ah(self.0.raw(), &mut vector) };
        let handle = Handle::new("ibv_create_ah", handle, ibv_destroy_ah)?;
        // The handle comes first, so that it goes before its domain.
        let (raw, owner) = (handle.raw().cast(), Box::new((handle, self.0.clone())));
        // SAFETY: the owner holds the handle.
        Ok(Arc::new(unsafe {
            fabric::AddressHandle::with_driver(*route, raw, owner)
        }))
    }
}
