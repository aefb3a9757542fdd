//! The queues of the data path, by their fabric's own types, so that a post or a poll is compiled
//! into its entry point. Each is found once, when its object is set up.

use std::any::Any;
use std::sync::Arc;

use fabric::{Completion, CompletionQueue, QueuePair, SharedQueue};
pub use soft::Batch;

use super::seam::Endpoint;

/// With a tag of its own, picking a variant is one comparison.
#[repr(u8)]
pub enum BackEnd<Soft, Verbs, Proxied: ?Sized> {
    Soft(Arc<Soft>),
    Verbs(Arc<Verbs>),
    /// To or through `mpxyd`, where one indirect call is lost among the hand-overs.
    Proxied(Arc<Proxied>),
}

pub type WorkQueue = BackEnd<soft::QueuePair, verbs::QueuePair, dyn Endpoint>;
pub type Completions = BackEnd<soft::CompletionQueue, verbs::CompletionQueue, dyn CompletionQueue>;
pub type SharedReceives = BackEnd<soft::SharedQueue, verbs::SharedQueue, dyn SharedQueue>;

/// Compiles `$call` once for each fabric, with `$queue` of that fabric's type.
macro_rules! on_each {
    ($back_end:expr, $queue:ident => $call:expr) => {
        match $back_end {
            $crate::transport::back_end::BackEnd::Soft($queue) => $call,
            $crate::transport::back_end::BackEnd::Verbs($queue) => $call,
            $crate::transport::back_end::BackEnd::Proxied($queue) => {
                sys::hint::rarely();
                $call
            }
        }
    };
}
pub(crate) use on_each;

impl<Soft: Any + Send + Sync, Verbs: Any + Send + Sync, Proxied: ?Sized>
    BackEnd<Soft, Verbs, Proxied>
{
    fn find(object: Option<Arc<dyn Any + Send + Sync>>, otherwise: &Arc<Proxied>) -> Self {
        let found = object.and_then(|object| match object.downcast() {
            Ok(soft) => Some(Self::Soft(soft)),
            Err(other) => other.downcast().ok().map(Self::Verbs),
        });
        found.unwrap_or_else(|| Self::Proxied(otherwise.clone()))
    }
}

impl WorkQueue {
    /// `queue_pair` is the one to which the endpoint only passes these posts on, if there is one.
    pub fn new(endpoint: &Arc<dyn Endpoint>, queue_pair: Option<Arc<dyn QueuePair>>) -> Self {
        Self::find(queue_pair.map(|it| it as _), endpoint)
    }
}

impl Completions {
    pub fn new(queue: &Arc<dyn CompletionQueue>) -> Self {
        Self::find(Some(queue.clone()), queue)
    }
}

impl SharedReceives {
    pub fn new(queue: &Arc<dyn SharedQueue>) -> Self {
        Self::find(Some(queue.clone()), queue)
    }
}

/// A completion queue, as an EVD polls it.
pub trait Poll {
    /// True only if a poll would find nothing and has nothing to do. It takes no lock.
    fn is_idle(&self) -> bool;

    /// Passes the oldest completion to `take`. A poll may leave later ones in the batch. It tells
    /// `has_batch` before it does, and once the batch is empty again.
    fn poll_then<T>(
        &self,
        batch: &mut Batch,
        has_batch: impl Fn(bool),
        take: impl FnOnce(&Completion) -> T,
    ) -> Option<T>;
}

/// A queue whose polls bring several completions.
pub trait PollBatch: CompletionQueue {
    /// Fills an empty batch with the oldest completions.
    fn poll_batch(&self, batch: &mut Batch);
}

impl PollBatch for soft::CompletionQueue {
    #[inline(always)]
    fn poll_batch(&self, batch: &mut Batch) {
        Self::poll_batch(self, batch);
    }
}

impl<Queue: PollBatch> Poll for Arc<Queue> {
    #[inline(always)]
    fn is_idle(&self) -> bool {
        self.is_quiet()
    }

    #[inline(always)]
    fn poll_then<T>(
        &self,
        batch: &mut Batch,
        has_batch: impl Fn(bool),
        take: impl FnOnce(&Completion) -> T,
    ) -> Option<T> {
        if batch.is_empty() {
            has_batch(true);
            self.poll_batch(batch);
            if batch.is_empty() {
                has_batch(false);
                return None;
            }
        }
        let (completion, is_last) = batch.pass()?;
        if is_last {
            has_batch(false);
        }
        Some(take(completion))
    }
}

impl Poll for Arc<verbs::CompletionQueue> {
    #[inline(always)]
    fn is_idle(&self) -> bool {
        self.is_quiet()
    }

    #[inline(always)]
    fn poll_then<T>(
        &self,
        _: &mut Batch,
        _: impl Fn(bool),
        take: impl FnOnce(&Completion) -> T,
    ) -> Option<T> {
        Some(take(&self.poll()?))
    }
}

impl Poll for Option<Completions> {
    #[inline(always)]
    fn is_idle(&self) -> bool {
        self.as_ref()
            .is_none_or(|it| on_each!(it, queue => queue.is_quiet()))
    }

    #[inline(always)]
    fn poll_then<T>(
        &self,
        batch: &mut Batch,
        has_batch: impl Fn(bool),
        take: impl FnOnce(&Completion) -> T,
    ) -> Option<T> {
        let completion = match self.as_ref()? {
            BackEnd::Soft(queue) => queue.poll_then(batch, has_batch, |it| *it),
            BackEnd::Verbs(queue) => queue.poll(),
            BackEnd::Proxied(queue) => queue.poll(),
        };
        Some(take(&completion?))
    }
}
