//! Protection domains and regions.

use std::sync::Arc;

use super::lent::{Lent, LentRegions};
use super::shared::Shared;
use super::shared_queue::ProxiedSharedQueue;
use fabric::{
    Access, AddressHandle, Key, Memory, ProtectionDomain, QueuePair, QueuePairConfig, Region,
    Route, SharedQueue,
};
use proxy::mix::{self, Message, Op};
use sys::error::{Error, ErrorKind, Result};

pub struct ProxiedDomain {
    shared: Arc<Shared>,
    pub number: u32,
    pub own: Option<Arc<dyn ProtectionDomain>>,
    /// An MFO client's domain in the daemon.
    theirs: Option<mix::Domain>,
    pub regions: Arc<LentRegions>,
}

struct ProxiedRegion {
    regions: Arc<LentRegions>,
    keys: [Key; 2],
    /// The daemon's, if it receives for us.
    id: Option<u32>,
    _own: Option<Box<dyn Region>>,
}

impl ProxiedDomain {
    pub fn new(shared: &Arc<Shared>) -> Result<Self> {
        let context = shared.new_serial();
        let own = shared
            .terms
            .device
            .as_ref()
            .map(|device| device.create_domain());
        let request = Message::request(Op::CreateDomain, &mix::Domain { context, handle: 0 });
        let theirs = own.is_none().then(|| shared.daemon.call(&request));
        Ok(Self {
            shared: shared.clone(),
            number: context as u32,
            own: own.transpose()?,
            theirs: theirs.transpose()?.map(|reply| reply.body()),
            regions: Arc::new(LentRegions {
                shared: shared.clone(),
                by_local_key: Default::default(),
            }),
        })
    }

    /// Lets the daemon deliver into the memory, and returns its id for it.
    fn announce(&self, lent: &Lent, access: Access, key: Option<Key>) -> Result<u32> {
        let (terms, length) = (&self.shared.terms, lent.memory.length());
        let context = match (terms.extended, length >> u32::BITS) {
            (true, upper_length) => upper_length,
            (false, 0) => self.shared.new_serial(),
            (false, _) => {
                let cause = "over SCIF, a region that mpxyd receives into must be under 4 GiB";
                return Err(Error::new(ErrorKind::Exhausted, cause));
            }
        };
        let region = mix::Region {
            context,
            id: 0,
            length: length as u32,
            rights: if terms.extended { access.bits() } else { 0 },
            remote_key: key.unwrap_or_default().0,
            address: lent.memory.address(),
            window: lent.window.offset,
            window_offset: lent.window.lead,
        };
        let request = terms.in_domain(Message::request(Op::CreateRegion, &region), self.number);
        Ok(self.shared.daemon.call(&request)?.region().id)
    }
}

fn lacking<T>(what: &str) -> Result<T> {
    let cause = format!("a client of mpxyd has no {what}");
    Err(Error::new(ErrorKind::Unsupported, cause))
}

impl ProtectionDomain for ProxiedDomain {
    fn register(&self, memory: Memory, access: Access) -> Result<Box<dyn Region>> {
        let (terms, writable) = (&self.shared.terms, access.contains(Access::LOCAL_WRITE));
        if let Some(mappings) = &terms.mappings {
            // It must be readable. A copy into pages that are not writable fails by itself.
            mappings.read_only_parts(memory.address(), memory.length())?;
        }
        let own = self.own.as_ref().map(|it| it.register(memory, access));
        let own = own.transpose()?;
        let keys = own.as_ref().map(|own| [own.local_key(), own.remote_key()]);
        let lent = Lent {
            memory,
            writable,
            window: self.shared.daemon.link.register(memory)?,
        };
        let id = match terms.receiving_device() {
            Some(_) => None,
            None => Some(self.announce(&lent, access, keys.map(|[_, remote]| remote))?),
        };
        let keys = keys.unwrap_or([Key(id.unwrap_or_default()); 2]);
        self.regions.by_local_key.lock().insert(keys[0].0, lent);
        Ok(Box::new(ProxiedRegion {
            regions: self.regions.clone(),
            keys,
            id,
            _own: own,
        }))
    }

    fn create_shared_queue(&self, depth: u32, segments: u32) -> Result<Arc<dyn SharedQueue>> {
        match self.shared.terms.receiving_device().and(self.own.as_ref()) {
            Some(own) => own.create_shared_queue(depth, segments),
            None if self.shared.terms.extended => {
                Ok(Arc::new(ProxiedSharedQueue::new(&self.regions)?))
            }
            None => lacking("shared receive queues over SCIF, unless it is MSS"),
        }
    }

    fn create_window(&self) -> Result<Box<dyn fabric::Window>> {
        lacking("memory windows")
    }

    fn create_queue_pair(&self, _: &QueuePairConfig) -> Result<Arc<dyn QueuePair>> {
        lacking("bare queue pairs")
    }

    fn create_address_handle(&self, _: &Route) -> Result<Arc<AddressHandle>> {
        lacking("datagram service")
    }
}

impl Drop for ProxiedDomain {
    fn drop(&mut self) {
        if let Some(theirs) = &self.theirs {
            (self.shared.daemon).free(&Message::request(Op::FreeDomain, theirs));
        }
    }
}

impl Region for ProxiedRegion {
    fn local_key(&self) -> Key {
        self.keys[0]
    }

    fn remote_key(&self) -> Key {
        self.keys[1]
    }
}

impl Drop for ProxiedRegion {
    fn drop(&mut self) {
        // The window stays open until the daemon has ended its copies.
        let _lent = self.regions.by_local_key.lock().remove(&self.keys[0].0);
        if let Some(id) = self.id {
            let region = mix::Region {
                id,
                ..Default::default()
            };
            (self.regions.shared.daemon).free(&Message::request(Op::FreeRegion, &region));
        }
    }
}
