//! Protection domains and regions. A domain checks each posted segment, and gives it the link's name.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;

use super::opening::OwnDevice;
use super::shared::Shared;
use fabric::{
    Access, AddressHandle, Key, Memory, ProtectionDomain, QueuePair, QueuePairConfig, Region,
    Route, Segment, SharedQueue,
};
use proxy::link::Window;
use proxy::mix::{self, Message, Op, Segments};
use sys::error::{Error, ErrorKind, Result};

/// What a link calls no memory at all. A segment that fails our checks is posted with this address,
/// so that its request fails in its turn and breaks the connection, as on an adapter.
const NOWHERE: u64 = 1 << 61;

struct Lent {
    memory: Memory,
    writable: bool,
    window: Window,
}

/// By local key.
type Table = Mutex<BTreeMap<u32, Lent>>;

pub struct ProxiedDomain {
    shared: Arc<Shared>,
    pub number: u32,
    pub own: Option<Arc<dyn ProtectionDomain>>,
    /// An MFO client's domain in the daemon.
    theirs: Option<mix::Domain>,
    table: Arc<Table>,
}

struct ProxiedRegion {
    shared: Arc<Shared>,
    table: Arc<Table>,
    keys: [Key; 2],
    /// The daemon's, if it receives for us.
    id: Option<u32>,
    _own: Option<Box<dyn Region>>,
}

impl ProxiedDomain {
    pub fn new(shared: &Arc<Shared>) -> Result<Self> {
        let context = shared.new_serial();
        let own = shared.terms.device().map(|device| device.create_domain());
        let request = Message::request(Op::CreateDomain, &mix::Domain { context, handle: 0 });
        let theirs = own.is_none().then(|| shared.daemon.call(&request));
        Ok(Self {
            shared: shared.clone(),
            number: context as u32,
            own: own.transpose()?,
            theirs: theirs.transpose()?.map(|reply| reply.body()),
            table: Arc::default(),
        })
    }

    /// The segments as the link names them. There must be no more than fit.
    pub fn translate(&self, segments: &[Segment], for_writing: bool) -> Segments {
        let (table, mut named) = (self.table.lock(), Segments::default());
        for (named, segment) in named.iter_mut().zip(segments) {
            let lent = table.get(&{ segment.key.0 });
            let lent = lent.filter(|lent| lent.writable || !for_writing);
            let found = lent.and_then(|lent| {
                let offset = lent
                    .memory
                    .offset_of(segment.address, segment.length.into())?;
                Some(lent.window.start() + offset)
            });
            named.address = found.unwrap_or(NOWHERE);
            named.length = segment.length;
        }
        named
    }

    /// Fills `into`, which is as long as the segments together. False if one fails our checks.
    pub fn gather(&self, segments: &[Segment], mut into: &mut [u8]) -> bool {
        let table = self.table.lock();
        let mut filled = segments.iter().filter(|segment| segment.length > 0);
        filled.all(|segment| {
            let part = into.split_off_mut(..segment.length as usize);
            let source = table.get(&{ segment.key.0 }).zip(part);
            source.is_some_and(|(lent, part)| lent.memory.read(segment.address, part))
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
        if let OwnDevice::Mfo(mappings) = &terms.own_device {
            // It must be readable. A copy into pages that are not writable fails by itself.
            mappings.read_only_parts(memory.address(), memory.length())?;
        }
        let own = self
            .own
            .as_ref()
            .map(|domain| domain.register(memory, access));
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
        self.table.lock().insert(keys[0].0, lent);
        Ok(Box::new(ProxiedRegion {
            shared: self.shared.clone(),
            table: self.table.clone(),
            keys,
            id,
            _own: own,
        }))
    }

    fn create_shared_queue(&self, depth: u32, segments: u32) -> Result<Arc<dyn SharedQueue>> {
        match self.shared.terms.receiving_device().and(self.own.as_ref()) {
            Some(own) => own.create_shared_queue(depth, segments),
            None => lacking("shared receive queues, unless it is MSS"),
        }
    }

    fn create_window(&self) -> Result<Box<dyn fabric::Window>> {
        lacking("memory windows")
    }

    fn create_queue_pair(&self, _: &QueuePairConfig) -> Result<Box<dyn QueuePair>> {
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
        let _lent = self.table.lock().remove(&self.keys[0].0);
        if let Some(id) = self.id {
            let region = mix::Region {
                id,
                ..Default::default()
            };
            (self.shared.daemon).free(&Message::request(Op::FreeRegion, &region));
        }
    }
}
