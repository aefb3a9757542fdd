//! A client's domains, regions, completion queues and shared receive queues. They are only records
//! here: the device sees nothing but the pools.

use super::state::{Client, limit, violation, within};
use crate::client_link::Queue;
use crate::counters::Counter;
use crate::regions::Region;
use fabric::settings::Role;
use fabric::{Access, Key, RemoteAddress};
use proxy::mix::{self, Message, Status};
use sys::error::Result;

/// The original reports no shallower queue.
const LEAST_QUEUE_DEPTH: u32 = 512;

impl Client {
    pub(super) fn create_domain(&mut self, request: &Message) -> Result<Message> {
        within(limit::DOMAINS, self.domains.len(), "protection domains")?;
        let id = self.ids.domains.next(|id| self.domains.contains(&id));
        self.domains.insert(id);
        self.resources.counters.count(Counter::DomainCreated);
        Ok(request.reply(&mix::Domain {
            handle: id.into(),
            ..request.body()
        }))
    }

    pub(super) fn free_domain(&mut self, request: &Message) -> Message {
        let mix::Domain { handle, .. } = request.body();
        let freed = u32::try_from(handle).is_ok_and(|id| self.domains.remove(&id));
        self.freed(request, freed, Counter::DomainFreed)
    }

    pub(super) fn create_queue(&mut self, request: &Message) -> Result<Message> {
        within(limit::QUEUES, self.queues.len(), "completion queues")?;
        let mix::Queue { context, depth, .. } = request.body();
        let id = self.ids.queues.next(|id| self.queues.contains_key(&id));
        self.queues.insert(id, (Queue { context, id }, 0));
        self.resources.counters.count(Counter::QueueCreated);
        Ok(request.reply(&mix::Queue {
            context: id.into(),
            depth: depth.max(LEAST_QUEUE_DEPTH),
            id,
            ..mix::Queue::default()
        }))
    }

    pub(super) fn free_queue(&mut self, request: &Message) -> Message {
        let unused = matches!(self.queues.get(&request.id()), Some((_, 0)));
        let freed = unused && self.queues.remove(&request.id()).is_some();
        self.freed(request, freed, Counter::QueueFreed)
    }

    pub(super) fn create_shared_queue(&mut self, request: &Message) -> Result<Message> {
        let queues = &mut self.resources.shared_queues;
        within(
            mix::MOST_SHARED_QUEUES as usize,
            queues.count(),
            "shared receive queues",
        )?;
        let id = self.ids.shared_queues.next(|id| queues.contains(id));
        queues.insert(id);
        Ok(request.reply(&()).with_id(id))
    }

    pub(super) fn free_shared_queue(&mut self, request: &Message) -> Message {
        let Some(unused_receives) = self.resources.shared_queues.remove(request.id()) else {
            return request.answer(Status::Invalid);
        };
        self.resources.backlog -= unused_receives;
        request.answer(Status::Success)
    }

    pub(super) fn create_region(&mut self, request: &Message) -> Result<Message> {
        let (asked, regions) = (request.region(), &mut self.resources.regions);
        within(limit::REGIONS, regions.count(), "regions")?;
        let (id, key) = if self.terms.address.role == Some(Role::Mxs) && asked.remote_key != 0 {
            let id = self.ids.regions.next(|id| regions.contains(id));
            (id, asked.remote_key)
        } else {
            let id = secret_key(|id| regions.contains(id))?;
            (id, id)
        };
        let told = Access::from_bits_truncate(asked.rights);
        // Our own clients put the rest of a long region's length where the original has a context.
        let upper_length = request.domain().map_or(0, |_| asked.context << u32::BITS);
        let region = asked.start().map(|offset| Region {
            remote: RemoteAddress {
                address: asked.address,
                key: Key(key),
            },
            length: upper_length | u64::from(asked.length),
            offset,
            rights: request.domain().map_or(Access::REMOTE_WRITE, |_| told),
            domain: request.domain(),
        });
        if !region.is_some_and(|region| regions.insert(id, region)) {
            return violation("a region's range wraps, or its key is in use");
        }
        self.resources.counters.count(Counter::RegionCreated);
        Ok(request.region_reply(id))
    }

    /// The reply waits for the copies that are under way, since one may be into the region.
    pub(super) fn free_region(&mut self, request: &Message) {
        let freed = self.resources.regions.remove(request.region().id);
        let reply = self.freed(request, freed, Counter::RegionFreed);
        self.held_reply = Some((reply, self.resources.link.copies_so_far()));
    }
}

/// A key is all that keeps a peer from the regions that it was not told of.
fn secret_key(in_use: impl Fn(u32) -> bool) -> Result<u32> {
    loop {
        let key = sys::random::number()?;
        if key != 0 && !in_use(key) {
            return Ok(key);
        }
    }
}
