//! A shared receive queue.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use dat_abi::*;
use fabric::{PostError, Segment, SharedQueue};
use parking_lot::Mutex;
use sys::biased::{BiasedGuard, BiasedMutex};

use super::evd::{Evd, Owner, WorkId};
use super::handle::{Handle, Kind, Object};
use super::ia::Ia;
use super::pz::Pz;
use super::refusal::{Outcome, Refusal, count, refuse_post, too_many_segments, within};
use super::shared_buffers::{Pool, Share, Stock};
use super::usage::{Usable, Use, Users};
use crate::transport::back_end::{Fabric, SharedReceives};

const VALUE_UNKNOWN: DAT_COUNT = -2;

pub struct Srq {
    pub handle: Handle,
    back_end: SharedReceives,
    pub(super) queue: Arc<dyn SharedQueue>,
    pub(super) pz: Use<Pz>,
    pub(super) pool: Arc<Pool>,
    /// The EVDs that it completes on, with the number of endpoints on each. Taken before an EVD.
    evds: Mutex<HashMap<Handle, (Arc<Evd>, usize)>>,
    segments: u32,
    users: Users,
}

impl Object for Srq {
    const KIND: Kind = Kind::Srq;
}

impl Usable for Srq {
    fn users(&self) -> &Users {
        &self.users
    }
}

impl Srq {
    pub fn create(ia: &Arc<Ia>, pz: Arc<Pz>, wanted: &DAT_SRQ_ATTR) -> Outcome<Handle> {
        let limits = ia.adapter.limits();
        if limits.shared_queues == 0 {
            return Err(Refusal::unsupported("this IA has no shared receive queues"));
        }
        let pz = pz.use_on(ia)?;
        let deepest = limits.shared_queue_depth;
        let depth = within(3, "max_recv_dtos", wanted.max_recv_dtos, 1..=deepest)?;
        let most = limits.shared_queue_segments;
        let segments = within(3, "max_recv_iov", wanted.max_recv_iov, 0..=most)?.max(1);
        let low_watermark = within(3, "low_watermark", wanted.low_watermark, 0..=depth)?;
        let queue = (pz.domain.create_shared_queue(depth, segments))
            .map_err(Refusal::lacking(DAT_RESOURCE_SRQ))?;
        let mut stock = Stock::default();
        stock.set_depth(depth);
        (stock.low_watermark, stock.is_armed) = (low_watermark, low_watermark > 0);
        let srq = ia.adopt(|handle| Self {
            handle,
            back_end: SharedReceives::of(Some(queue.clone()), ()),
            queue,
            pz,
            pool: Arc::new(Pool {
                srq: handle,
                ia: ia.clone(),
                stock: BiasedMutex::new(stock),
            }),
            evds: Mutex::default(),
            segments,
            users: Users::default(),
        })?;
        ia.count(DCNT_IA_SRQ_CREATE);
        Ok(srq.handle)
    }

    #[inline(always)]
    pub fn stock(&self) -> &BiasedMutex<Stock> {
        &self.pool.stock
    }

    #[inline(always)]
    pub fn post_receive<F: Fabric>(
        &self,
        mut stock: BiasedGuard<'_, Stock>,
        segments: &[Segment],
        cookie: u64,
    ) -> Outcome {
        if segments.len() > 1 && segments.len() > self.segments as usize {
            return Err(too_many_segments(segments.len(), self.segments));
        }
        let buffer = (stock.put(cookie)).ok_or_else(|| refuse_post(PostError::QueueFull))?;
        stock.unlock();
        let id = WorkId::Shared(buffer).into();
        let posted = match F::shared_queue(&self.back_end) {
            Some(queue) => queue.post_receive(id, segments),
            None => self.queue.post_receive(id, segments),
        };
        posted.map_err(|error| {
            self.pool.stock.lock().take(buffer);
            refuse_post(error)
        })
    }

    pub fn query(&self) -> DAT_SRQ_PARAM {
        let stock = self.pool.stock.lock();
        DAT_SRQ_PARAM {
            ia_handle: self.pool.ia.public_handle(),
            srq_state: DAT_SRQ_STATE_OPERATIONAL,
            pz_handle: self.pz.handle.raw(),
            max_recv_dtos: count(stock.depth),
            max_recv_iov: count(self.segments),
            low_watermark: count(stock.low_watermark),
            // A device takes buffers without telling.
            available_dto_count: VALUE_UNKNOWN,
            outstanding_dto_count: count(stock.outstanding()),
        }
    }

    pub fn resize(&self, depth: DAT_COUNT) -> Outcome {
        let deepest = self.pool.ia.adapter.limits().shared_queue_depth;
        let depth = within(2, "max_recv_dtos", depth, 1..=deepest)?;
        let evds = self.evds.lock();
        let mut stock = self.pool.stock.lock();
        let least = stock.outstanding().max(stock.low_watermark);
        if depth < least {
            let cause = format!("{depth} is below the outstanding count or low watermark, {least}");
            return Err(Refusal::state(DAT_NO_SUBTYPE, cause));
        }
        // The smaller depth is kept by our own count, since few devices can shrink a queue.
        if depth > stock.depth {
            (self.queue.resize(depth)).map_err(Refusal::lacking(DAT_RESOURCE_SRQ))?;
        }
        let before = stock.set_depth(depth);
        drop(stock);
        for (evd, _) in evds.values() {
            evd.adjust_demand(before, depth);
        }
        Ok(())
    }

    pub fn set_low_watermark(&self, watermark: DAT_COUNT) -> Outcome {
        let mut stock = self.pool.stock.lock();
        stock.low_watermark = within(2, "the low watermark", watermark, 0..=stock.depth)?;
        stock.is_armed = stock.low_watermark > 0;
        self.pool.check_low_watermark(&mut stock);
        drop(stock);
        self.enlist_evds();
        Ok(())
    }

    /// Sets an endpoint's soft watermark, or else its hard one.
    pub(super) fn set_high_watermark(&self, share: &Share, is_soft: bool, watermark: Option<u32>) {
        share.set_watermark(is_soft, watermark);
        watermark.inspect(|_| self.enlist_evds());
    }

    fn enlist_evds(&self) {
        for (evd, _) in self.evds.lock().values() {
            evd.follow_watermarks(&self.pool);
        }
    }

    pub fn free(&self) -> Outcome {
        if !self.users.retire() {
            let cause = "an EP still uses the SRQ";
            return Err(Refusal::state(DAT_INVALID_STATE_SRQ_IN_USE, cause));
        }
        self.pool.ia.count(DCNT_IA_SRQ_FREE);
        self.pool.ia.release(self.handle)
    }
}

/// The receiving side of an endpoint that has a shared queue, on its EVD.
pub struct SharedAttachment {
    pub evd: Arc<Evd>,
    srq: Arc<Srq>,
    share: Arc<Share>,
    queue_pair: u32,
}

impl SharedAttachment {
    pub fn new(
        evd: &Arc<Evd>,
        srq: &Arc<Srq>,
        share: &Arc<Share>,
        queue_pair: u32,
        owner: Owner,
    ) -> Self {
        share.token.store(owner.token.0, Relaxed);
        evd.attach_shared(queue_pair, share, owner);
        let mut evds = srq.evds.lock();
        let (_, endpoints) = evds.entry(evd.handle).or_insert_with(|| (evd.clone(), 0));
        *endpoints += 1;
        if *endpoints == 1 {
            let depth = srq.pool.stock.lock().depth;
            evd.adjust_demand(0, depth);
            evd.follow_watermarks(&srq.pool);
        }
        Self {
            evd: evd.clone(),
            srq: srq.clone(),
            share: share.clone(),
            queue_pair,
        }
    }
}

impl Drop for SharedAttachment {
    fn drop(&mut self) {
        self.evd.detach_shared(self.queue_pair, &self.share);
        let mut evds = self.srq.evds.lock();
        let (_, endpoints) = evds.get_mut(&self.evd.handle).expect("it has joined");
        *endpoints -= 1;
        if *endpoints == 0 {
            evds.remove(&self.evd.handle);
            let depth = self.srq.pool.stock.lock().depth;
            self.evd.adjust_demand(depth, 0);
        }
    }
}
