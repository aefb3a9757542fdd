//! A shared receive queue, and its watermarks.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::deferred::defer;
use super::ep::{Ep, refuse_post, too_many_segments};
use super::evd::{Evd, WorkId};
use super::handle::{Handle, Kind, Object, Typed};
use super::ia::Ia;
use super::pz::Pz;
use super::refusal::{Outcome, Refusal, count, within};
use super::usage::{Usable, Use, Users};
use dat_abi::*;
use fabric::{PostError, Segment, SharedQueue};

/// DAT has reasons for watermarks but no event number, so they come under the most general one.
const WATERMARK_EVENT: DAT_EVENT_NUMBER = DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR;
const VALUE_UNKNOWN: DAT_COUNT = -2;
const NO_WATERMARK: u32 = u32::MAX;

pub struct Srq {
    pub handle: Handle,
    pub(super) queue: Arc<dyn SharedQueue>,
    pub(super) pz: Use<Pz>,
    pub(super) pool: Arc<Pool>,
    segments: u32,
    users: Users,
}

/// The account of the queue's buffers. Unread events may keep it after the queue is freed.
pub struct Pool {
    srq: Handle,
    ia: Arc<Ia>,
    /// The EVDs that it completes on, with the number of endpoints on each. Taken before an EVD.
    evds: Mutex<HashMap<Handle, (Arc<Evd>, usize)>>,
    stock: Mutex<Stock>,
}

#[derive(Default)]
struct Stock {
    /// By buffer number.
    cookies: Vec<Option<u64>>,
    vacant: Vec<u32>,
    depth: u32,
    /// Posted, and not yet dequeued by the consumer.
    outstanding: u32,
    low_watermark: u32,
    /// The low watermark has not yet raised its one event.
    is_armed: bool,
    has_high_watermarks: bool,
}

impl Stock {
    fn put(&mut self, cookie: u64) -> Option<u32> {
        if self.outstanding >= self.depth {
            return None;
        }
        self.outstanding += 1;
        let buffer = self.vacant.pop().unwrap_or_else(|| {
            self.cookies.push(None);
            self.cookies.len() as u32 - 1
        });
        self.cookies[buffer as usize] = Some(cookie);
        Some(buffer)
    }

    fn take(&mut self, buffer: u32) -> Option<u64> {
        let cookie = self.cookies.get_mut(buffer as usize)?.take()?;
        self.vacant.push(buffer);
        Some(cookie)
    }
}

impl Object for Srq {}

impl Typed for Srq {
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
        let depth = within(
            3,
            "max_recv_dtos",
            wanted.max_recv_dtos,
            1..=limits.shared_queue_depth,
        )?;
        let most = limits.shared_queue_segments;
        let segments = within(3, "max_recv_iov", wanted.max_recv_iov, 0..=most)?.max(1);
        let low_watermark = within(3, "low_watermark", wanted.low_watermark, 0..=depth)?;
        let queue = (pz.zone.create_shared_queue(depth, segments))
            .map_err(Refusal::lacking(DAT_RESOURCE_SRQ))?;
        let stock = Stock {
            cookies: Vec::with_capacity(depth as usize),
            vacant: Vec::with_capacity(depth as usize),
            depth,
            low_watermark,
            is_armed: low_watermark > 0,
            ..Stock::default()
        };
        let srq = ia.adopt(|handle| {
            let (ia, evds, stock) = (ia.clone(), Mutex::default(), Mutex::new(stock));
            let pool = Arc::new(Pool {
                srq: handle,
                ia,
                evds,
                stock,
            });
            Self {
                handle,
                queue,
                pz,
                pool,
                segments,
                users: Users::default(),
            }
        })?;
        ia.counters.own.add(DCNT_IA_SRQ_CREATE);
        Ok(srq.handle)
    }

    #[inline]
    pub fn post_receive(&self, segments: &[Segment], cookie: u64) -> Outcome {
        if segments.len() > self.segments as usize {
            return Err(too_many_segments(segments.len(), self.segments));
        }
        let buffer = self.pool.stock.lock().put(cookie);
        let buffer = buffer.ok_or_else(|| refuse_post(PostError::QueueFull))?;
        let posted = (self.queue).post_receive(WorkId::Shared(buffer).into(), segments);
        posted.map_err(|error| {
            let mut stock = self.pool.stock.lock();
            stock.take(buffer);
            stock.outstanding -= 1;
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
            outstanding_dto_count: count(stock.outstanding),
        }
    }

    pub fn resize(&self, depth: DAT_COUNT) -> Outcome {
        let deepest = self.pool.ia.adapter.limits().shared_queue_depth;
        let depth = within(2, "max_recv_dtos", depth, 1..=deepest)?;
        let evds = self.pool.evds.lock();
        let mut stock = self.pool.stock.lock();
        let least = stock.outstanding.max(stock.low_watermark);
        if depth < least {
            let cause = format!("{depth} is below the outstanding count or low watermark, {least}");
            return Err(Refusal::state(DAT_NO_SUBTYPE, cause));
        }
        // The smaller depth is kept by our own count, since few devices can shrink a queue.
        if depth > stock.depth {
            (self.queue.resize(depth)).map_err(Refusal::lacking(DAT_RESOURCE_SRQ))?;
        }
        let before = std::mem::replace(&mut stock.depth, depth);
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
        self.pool.enlist_evds();
        Ok(())
    }

    pub fn free(&self) -> Outcome {
        if !self.users.retire() {
            return Err(Refusal::state(
                DAT_INVALID_STATE_SRQ_IN_USE,
                "an EP still uses the SRQ",
            ));
        }
        self.pool.ia.counters.own.add(DCNT_IA_SRQ_FREE);
        self.pool.ia.release(self.handle)
    }
}

impl Pool {
    pub(super) fn is_marked(&self) -> bool {
        let stock = self.stock.lock();
        stock.is_armed || stock.has_high_watermarks
    }

    pub(super) fn join(self: &Arc<Self>, evd: &Arc<Evd>) {
        let mut evds = self.evds.lock();
        let (_, endpoints) = evds.entry(evd.handle).or_insert_with(|| (evd.clone(), 0));
        *endpoints += 1;
        if *endpoints == 1 {
            let depth = self.stock.lock().depth;
            evd.adjust_demand(0, depth);
            evd.follow_watermarks(self);
        }
    }

    pub(super) fn leave(&self, evd: &Evd) {
        let mut evds = self.evds.lock();
        let (_, endpoints) = evds.get_mut(&evd.handle).expect("it has joined");
        *endpoints -= 1;
        if *endpoints == 0 {
            evds.remove(&evd.handle);
            let depth = self.stock.lock().depth;
            evd.adjust_demand(depth, 0);
        }
    }

    fn enlist_evds(self: &Arc<Self>) {
        for (evd, _) in self.evds.lock().values() {
            evd.follow_watermarks(self);
        }
    }

    fn check_low_watermark(&self, stock: &mut Stock) {
        let available = stock.cookies.len() - stock.vacant.len();
        if stock.is_armed && available < stock.low_watermark as usize {
            stock.is_armed = false;
            self.raise(self.srq, DAT_SRQ_LOW_WATERMARK_EVENT);
        }
    }

    fn raise(&self, about: Handle, reason: u32) {
        let ia = self.ia.clone();
        defer(move || ia.raise(WATERMARK_EVENT, about.raw(), reason));
    }
}

/// One endpoint's part in a shared queue.
pub struct Share {
    pub(super) pool: Arc<Pool>,
    ep: Weak<Ep>,
    handle: Handle,
    /// The buffers that it has filled, and whose events the consumer has not dequeued.
    held: AtomicU32,
    soft_watermark: AtomicU32,
    hard_watermark: AtomicU32,
}

/// Counts one buffer as held, until it is dropped.
pub struct Claim(Arc<Share>);

impl Share {
    pub(super) fn new(srq: &Srq, ep: &Arc<Ep>) -> Arc<Self> {
        Arc::new(Self {
            pool: srq.pool.clone(),
            ep: Arc::downgrade(ep),
            handle: ep.handle,
            held: AtomicU32::new(0),
            soft_watermark: AtomicU32::new(NO_WATERMARK),
            hard_watermark: AtomicU32::new(NO_WATERMARK),
        })
    }

    pub(super) fn held(&self) -> u32 {
        self.held.load(Relaxed)
    }

    pub(super) fn set_soft_watermark(&self, watermark: Option<u32>) {
        self.set(&self.soft_watermark, watermark);
    }

    pub(super) fn set_hard_watermark(&self, watermark: Option<u32>) {
        self.set(&self.hard_watermark, watermark);
    }

    fn set(&self, which: &AtomicU32, watermark: Option<u32>) {
        which.store(watermark.unwrap_or(NO_WATERMARK), Relaxed);
        if watermark.is_some() {
            self.pool.stock.lock().has_high_watermarks = true;
            self.pool.enlist_evds();
            self.check_high_watermarks(self.held());
        }
    }

    /// Returns the buffer's cookie.
    pub(super) fn claim(self: &Arc<Self>, buffer: u32) -> Option<(u64, Claim)> {
        let mut stock = self.pool.stock.lock();
        let cookie = stock.take(buffer)?;
        self.pool.check_low_watermark(&mut stock);
        drop(stock);
        self.check_high_watermarks(self.held.fetch_add(1, Relaxed) + 1);
        Some((cookie, Claim(self.clone())))
    }

    fn check_high_watermarks(&self, held: u32) {
        let spend = |watermark| (held > watermark).then_some(NO_WATERMARK);
        if self
            .soft_watermark
            .fetch_update(Relaxed, Relaxed, spend)
            .is_ok()
        {
            self.pool
                .raise(self.handle, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
        }
        if held > self.hard_watermark.load(Relaxed) {
            let ep = self.ep.clone();
            defer(move || {
                if let Some(ep) = ep.upgrade() {
                    ep.fail(None, &"it holds more buffers than its hard watermark");
                }
            });
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.0.held.fetch_sub(1, Relaxed);
        self.0.pool.stock.lock().outstanding -= 1;
    }
}
