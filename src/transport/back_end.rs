//! The queues of the data path, by their fabric's own types, so that a post or a poll is compiled
//! into its entry point. Each is found once, when its object is set up.

use std::any::Any;
use std::sync::Arc;

use fabric::{Completion, CompletionQueue, PostError, QueuePair, Request, Segment, SharedQueue};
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

macro_rules! on_each {
    ($back_end:expr, $queue:ident => $call:expr) => {
        match $back_end {
            BackEnd::Soft($queue) => $call,
            BackEnd::Verbs($queue) => $call,
            BackEnd::Proxied($queue) => $call,
        }
    };
}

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

    #[inline(always)]
    pub fn post_send(&self, request: Request<'_>) -> Result<(), PostError> {
        on_each!(self, queue => queue.post_send(&Request { ..request }))
    }

    #[inline(always)]
    pub fn post_receive(&self, id: u64, segments: &[Segment]) -> Result<(), PostError> {
        on_each!(self, queue => queue.post_receive(id, segments))
    }
}

impl Completions {
    pub fn new(queue: &Arc<dyn CompletionQueue>) -> Self {
        Self::find(Some(queue.clone()), queue)
    }

    /// Passes the oldest completion to `take`. A poll may leave later ones in the batch. It tells
    /// `has_batch` before it does, and once the batch is empty again.
    #[inline(always)]
    pub fn poll_then<T>(
        &self,
        batch: &mut Batch,
        has_batch: impl Fn(bool),
        take: impl FnOnce(Completion) -> T,
    ) -> Option<T> {
        match self {
            Self::Soft(queue) => {
                if batch.is_empty() {
                    has_batch(true);
                    queue.poll_batch(batch);
                }
                if batch.len() <= 1 {
                    has_batch(false);
                }
                batch.pop().map(take)
            }
            Self::Verbs(queue) => queue.poll().map(take),
            Self::Proxied(queue) => queue.poll().map(take),
        }
    }

    #[inline(always)]
    pub fn is_quiet(&self) -> bool {
        on_each!(self, queue => queue.is_quiet())
    }
}

impl SharedReceives {
    pub fn new(queue: &Arc<dyn SharedQueue>) -> Self {
        Self::find(Some(queue.clone()), queue)
    }

    #[inline(always)]
    pub fn post_receive(&self, id: u64, segments: &[Segment]) -> Result<(), PostError> {
        on_each!(self, queue => queue.post_receive(id, segments))
    }
}
