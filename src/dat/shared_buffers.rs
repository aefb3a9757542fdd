//! The account of a shared receive queue's buffers, and its watermarks.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use dat_abi::*;
use fabric::Token;
use sys::biased::BiasedMutex;
use sys::hint::{rarely, unlikely};

use super::deferred::{self, Report, defer};
use super::handle::Handle;
use super::ia::Ia;

/// DAT has reasons for watermarks but no event number, so they come under the most general one.
const WATERMARK_EVENT: DAT_EVENT_NUMBER = DAT_ASYNC_ERROR_PROVIDER_INTERNAL_ERROR;
const NO_WATERMARK: u32 = u32::MAX;

/// Unread events may keep it after the queue is freed.
pub struct Pool {
    pub srq: Handle,
    pub ia: Arc<Ia>,
    pub stock: BiasedMutex<Stock>,
}

#[derive(Clone, Copy)]
enum Buffer {
    Posted { cookie: u64 },
    Vacant { next: u32 },
}

#[derive(Default)]
pub struct Stock {
    /// By their numbers.
    buffers: Vec<Buffer>,
    /// The head of the list of vacant numbers, which ends beyond `buffers`.
    vacant: u32,
    pub depth: u32,
    /// Posted, and not yet filled.
    available: u32,
    /// Filled, with an event that waits in an EVD.
    held: u32,
    pub low_watermark: u32,
    /// The low watermark has not yet raised its one event.
    pub is_armed: bool,
    has_high_watermarks: bool,
}

impl Stock {
    pub fn set_depth(&mut self, depth: u32) -> u32 {
        (self.buffers).reserve((depth as usize).saturating_sub(self.buffers.len()));
        std::mem::replace(&mut self.depth, depth)
    }

    /// Whether it must be looked after although the consumer does not poll.
    #[inline(always)]
    pub fn is_marked(&self) -> bool {
        self.is_armed | self.has_high_watermarks
    }

    /// Posted, and not yet dequeued by the consumer.
    #[inline(always)]
    pub fn outstanding(&self) -> u32 {
        self.available + self.held
    }

    #[inline(always)]
    pub fn put(&mut self, cookie: u64) -> Option<u32> {
        if unlikely(self.outstanding() >= self.depth) {
            return None;
        }
        let (number, posted) = (self.vacant, Buffer::Posted { cookie });
        self.vacant = match self.buffers.get_mut(number as usize) {
            Some(buffer @ &mut Buffer::Vacant { next }) => {
                *buffer = posted;
                next
            }
            _ => {
                rarely();
                self.buffers.push(posted);
                number + 1
            }
        };
        self.available += 1;
        Some(number)
    }

    #[inline(always)]
    pub fn take(&mut self, number: u32) -> Option<u64> {
        let buffer @ &mut Buffer::Posted { cookie } = self.buffers.get_mut(number as usize)? else {
            return None;
        };
        *buffer = Buffer::Vacant { next: self.vacant };
        (self.vacant, self.available) = (number, self.available - 1);
        Some(cookie)
    }
}

impl Pool {
    pub fn check_low_watermark(&self, stock: &mut Stock) {
        if stock.is_armed && stock.available < stock.low_watermark {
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
    pub pool: Arc<Pool>,
    ep: Handle,
    /// That of the endpoint's present channel.
    pub token: AtomicU64,
    /// The buffers that it has filled, and whose events wait in an EVD. Written under the stock's lock.
    held: AtomicU32,
    soft_watermark: AtomicU32,
    hard_watermark: AtomicU32,
}

/// Counts one buffer as held, until it is dropped.
pub struct Claim(Arc<Share>);

impl Share {
    pub fn new(pool: &Arc<Pool>, ep: Handle) -> Arc<Self> {
        Arc::new(Self {
            pool: pool.clone(),
            ep,
            token: AtomicU64::new(0),
            held: AtomicU32::new(0),
            soft_watermark: AtomicU32::new(NO_WATERMARK),
            hard_watermark: AtomicU32::new(NO_WATERMARK),
        })
    }

    pub fn held(&self) -> u32 {
        self.held.load(Relaxed)
    }

    /// Sets the soft watermark, or else the hard one.
    pub fn set_watermark(&self, is_soft: bool, watermark: Option<u32>) {
        let which = if is_soft {
            &self.soft_watermark
        } else {
            &self.hard_watermark
        };
        which.store(watermark.unwrap_or(NO_WATERMARK), Relaxed);
        self.pool.stock.lock().has_high_watermarks |= watermark.is_some();
        self.check_high_watermarks(self.held());
    }

    /// Takes a filled buffer's cookie for an event that does not wait. With a watermark that is left to `take`.
    #[inline(always)]
    pub fn take_unwatched(&self, buffer: u32) -> Option<u64> {
        let mut stock = self.pool.stock.lock();
        let cookie = (!stock.is_marked()).then(|| stock.take(buffer));
        stock.unlock();
        cookie?
    }

    /// Takes a filled buffer's cookie. The buffer stays held until the claim is dropped.
    pub fn take(self: &Arc<Self>, buffer: u32) -> Option<(u64, Claim)> {
        let mut stock = self.pool.stock.lock();
        let cookie = stock.take(buffer)?;
        self.held.store(self.held() + 1, Relaxed);
        stock.held += 1;
        if stock.is_marked() {
            self.pool.check_low_watermark(&mut stock);
            self.check_high_watermarks(self.held());
        }
        Some((cookie, Claim(self.clone())))
    }

    #[cold]
    fn check_high_watermarks(&self, held: u32) {
        let spend = |watermark| (held > watermark).then_some(NO_WATERMARK);
        if self
            .soft_watermark
            .fetch_update(Relaxed, Relaxed, spend)
            .is_ok()
        {
            self.pool.raise(self.ep, DAT_SRQ_SOFT_HIGH_WATERMARK_EVENT);
        }
        if held > self.hard_watermark.load(Relaxed) {
            let token = Token(self.token.load(Relaxed));
            deferred::report(
                &self.pool.ia.adapter.routes,
                token,
                Report::AboveHardWatermark,
            );
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut stock = self.0.pool.stock.lock();
        self.0.held.store(self.0.held() - 1, Relaxed);
        stock.held -= 1;
    }
}
