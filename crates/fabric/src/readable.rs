//! A protection domain whose regions can be read by their local key: by us, or on demand by a peer.
//!
//! Proxy-in fetches a sender's bytes with RDMA reads, but a consumer's region gets no right that it
//! did not ask for. So a region that is sent from gets a second, read-only registration, whose key
//! only that peer is told.

use std::collections::HashMap;
use std::sync::Arc;

use parking_lot::Mutex;

use sys::last_word::is_all_writable;
use sys::memory::Buffer;

use crate::description::Route;
use crate::device::{
    ProtectionDomain, QueuePair, QueuePairConfig, Region, SharedQueue, Window, own,
};
use crate::memory::{Access, Key, Memory};
use crate::work::{AddressHandle, RemoteAddress, Segment};
use sys::error::{Error, ErrorKind, Result};

struct Registration {
    memory: Memory,
    writable: bool,
    is_hidden_from_peers: bool,
    readable_key: Option<Key>,
    second: Option<Box<dyn Region>>,
}

type Registrations = Mutex<HashMap<Key, Registration>>;

pub struct ReadableDomain {
    domain: Arc<dyn ProtectionDomain>,
    registrations: Arc<Registrations>,
}

struct ListedRegion {
    region: Box<dyn Region>,
    registrations: Arc<Registrations>,
}

impl ReadableDomain {
    pub fn new(domain: Arc<dyn ProtectionDomain>) -> Self {
        let registrations = Arc::default();
        Self {
            domain,
            registrations,
        }
    }

    /// The fabric's own region behind one that this kind of protection domain gave out, or else `region` itself.
    pub fn underlying(region: &dyn Region) -> &dyn Region {
        own::<ListedRegion>(region).map_or(region, |listed| &*listed.region)
    }

    /// Refuses a segment that lies outside the region of its key.
    pub fn check(&self, segment: Segment) -> Result<()> {
        self.with_region_of(segment, |_| Ok(()))
    }

    /// Where a peer can read `segment`, until its region is dropped. `None` if it must be staged.
    pub fn expose(&self, segment: Segment) -> Result<Option<RemoteAddress>> {
        self.with_region_of(segment, |registration| {
            let key = match registration.readable_key {
                _ if registration.is_hidden_from_peers => return Ok(None),
                Some(key) => key,
                None => {
                    let second =
                        (self.domain).register(registration.memory, Access::REMOTE_READ)?;
                    let key = registration.second.insert(second).remote_key();
                    *registration.readable_key.insert(key)
                }
            };
            let address = segment.address;
            Ok(Some(RemoteAddress { address, key }))
        })
    }

    /// Copies `segment` to the start of `into`. Panics if it does not fit.
    pub fn read(&self, segment: Segment, into: &mut [u8]) -> Result<()> {
        let into = &mut into[..segment.length as usize];
        // SAFETY: the slice is ours alone, and as long as the segment.
        unsafe { self.copy(segment, into.as_mut_ptr()) }
    }

    /// Copies `segment` to `offset` in `buffer`. Panics if it does not fit.
    pub fn stage(&self, segment: Segment, buffer: &Buffer, offset: usize) -> Result<()> {
        // SAFETY: the span is mapped and as long as the segment, and no reference points into it.
        unsafe { self.copy(segment, buffer.span(offset, segment.length as usize)) }
    }

    /// Fills `segment` from `offset` in `buffer`, if its region and its pages may be written.
    pub fn fill(&self, segment: Segment, buffer: &Buffer, offset: usize) -> Result<()> {
        let (address, length) = (segment.address, segment.length as usize);
        self.with_region_of(segment, |registration| {
            if !registration.writable || !is_all_writable(address, length) {
                let cause = "a segment may not be written";
                return Err(Error::new(ErrorKind::Invalid, cause));
            }
            // SAFETY: the segment lies in lent, writable memory, which the lock keeps registered.
            unsafe { std::ptr::copy(buffer.span(offset, length), address as *mut u8, length) };
            Ok(())
        })
    }

    /// # Safety
    /// `to` must be valid for writing the segment's length.
    unsafe fn copy(&self, segment: Segment, to: *mut u8) -> Result<()> {
        self.with_region_of(segment, |_| {
            // SAFETY: the segment lies in lent memory, which the lock keeps registered.
            unsafe { std::ptr::copy(segment.address as *const u8, to, segment.length as usize) };
            Ok(())
        })
    }

    fn with_region_of<T>(
        &self,
        segment: Segment,
        work: impl FnOnce(&mut Registration) -> Result<T>,
    ) -> Result<T> {
        let (address, length) = (segment.address, segment.length.into());
        match self.registrations.lock().get_mut(&{ segment.key }) {
            Some(found) if found.memory.offset_of(address, length).is_some() => work(found),
            _ => Err(Error::new(
                ErrorKind::Invalid,
                "a segment lies outside the region that its key names",
            )),
        }
    }
}

impl ProtectionDomain for ReadableDomain {
    fn register(&self, memory: Memory, access: Access) -> Result<Box<dyn Region>> {
        let region = self.domain.register(memory, access)?;
        let readable = access.contains(Access::REMOTE_READ);
        let registration = Registration {
            memory,
            writable: access.contains(Access::LOCAL_WRITE),
            is_hidden_from_peers: region.is_hidden_from_peers(),
            readable_key: readable.then(|| region.remote_key()),
            second: None,
        };
        let registrations = self.registrations.clone();
        (registrations.lock()).insert(region.local_key(), registration);
        Ok(Box::new(ListedRegion {
            region,
            registrations,
        }))
    }

    fn create_window(&self) -> Result<Box<dyn Window>> {
        self.domain.create_window()
    }

    fn create_shared_queue(&self, depth: u32, segments: u32) -> Result<Arc<dyn SharedQueue>> {
        self.domain.create_shared_queue(depth, segments)
    }

    fn create_queue_pair(&self, config: &QueuePairConfig) -> Result<Arc<dyn QueuePair>> {
        self.domain.create_queue_pair(config)
    }

    fn create_address_handle(&self, route: &Route) -> Result<Arc<AddressHandle>> {
        self.domain.create_address_handle(route)
    }
}

impl Region for ListedRegion {
    fn local_key(&self) -> Key {
        self.region.local_key()
    }

    fn remote_key(&self) -> Key {
        self.region.remote_key()
    }
}

impl Drop for ListedRegion {
    fn drop(&mut self) {
        // Ending the second registration may wait for a peer, so it happens after the unlock.
        let registration = self.registrations.lock().remove(&self.region.local_key());
        drop(registration);
    }
}
