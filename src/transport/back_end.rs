//! The queues of the data path, by their fabric's own types, so that a post or a poll is compiled
//! into its entry point. Each is found once, when its object is set up.

use std::any::Any;
use std::sync::Arc;

use fabric::{Completion, CompletionQueue, QueuePair, SharedQueue};
pub use soft::Batch;
use sys::hint::rarely;

/// With a tag of its own, picking a variant is one comparison.
#[repr(u8)]
pub enum BackEnd<Soft, Verbs, Other = ()> {
    Soft(Arc<Soft>),
    Verbs(Arc<Verbs>),
    /// To or through `mpxyd`, where one indirect call is lost among the hand-overs.
    Other(Other),
}

pub type WorkQueue = BackEnd<soft::QueuePair, verbs::QueuePair>;
pub type SharedReceives = BackEnd<soft::SharedQueue, verbs::SharedQueue>;
pub type Completions =
    BackEnd<soft::CompletionQueue, verbs::CompletionQueue, Option<Arc<dyn CompletionQueue>>>;

/// The entry points of the data path are compiled once for each fabric, and an IA's objects get those of its
/// own. A queue that is not of that fabric is reached through its `dyn` object, so either serves any IA.
pub trait Fabric: 'static {
    fn queue_pair(back_end: &WorkQueue) -> Option<&impl QueuePair>;
    fn shared_queue(back_end: &SharedReceives) -> Option<&impl SharedQueue>;
    fn completions(back_end: &Completions) -> Option<&impl Poll>;
}

macro_rules! fabric {
    ($name:ident) => {
        pub enum $name {}

        impl $name {
            /// The variant has the name of its type parameter.
            #[inline(always)]
            fn pick<Soft, Verbs, Other>(
                back_end: &BackEnd<Soft, Verbs, Other>,
            ) -> Option<&Arc<$name>> {
                let BackEnd::$name(queue) = back_end else {
                    rarely();
                    return None;
                };
                Some(queue)
            }
        }

        impl Fabric for $name {
            #[inline(always)]
            fn queue_pair(back_end: &WorkQueue) -> Option<&impl QueuePair> {
                Self::pick(back_end).map(Arc::as_ref)
            }

            #[inline(always)]
            fn shared_queue(back_end: &SharedReceives) -> Option<&impl SharedQueue> {
                Self::pick(back_end).map(Arc::as_ref)
            }

            #[inline(always)]
            fn completions(back_end: &Completions) -> Option<&impl Poll> {
                Self::pick(back_end)
            }
        }
    };
}

fabric!(Soft);
fabric!(Verbs);

impl<Soft: Any + Send + Sync, Verbs: Any + Send + Sync, Other> BackEnd<Soft, Verbs, Other> {
    pub fn of(queue: Option<Arc<dyn Any + Send + Sync>>, otherwise: Other) -> Self {
        let found = queue.and_then(|queue| match queue.downcast() {
            Ok(soft) => Some(Self::Soft(soft)),
            Err(other) => other.downcast().ok().map(Self::Verbs),
        });
        found.unwrap_or(Self::Other(otherwise))
    }
}

/// A completion queue, as an EVD polls it.
pub trait Poll {
    /// True only if a poll would find nothing and has nothing to do. It takes no lock.
    fn is_quiet(&self) -> bool;

    #[inline(always)]
    fn can_be_quiet(&self) -> bool {
        true
    }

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
    fn is_quiet(&self) -> bool {
        (**self).is_quiet()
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
    /// Only its driver knows.
    #[inline(always)]
    fn can_be_quiet(&self) -> bool {
        false
    }

    #[inline(always)]
    fn is_quiet(&self) -> bool {
        (**self).is_quiet()
    }

    #[inline(always)]
    fn poll_then<T>(
        &self,
        _: &mut Batch,
        _: impl Fn(bool),
        take: impl FnOnce(&Completion) -> T,
    ) -> Option<T> {
        verbs::CompletionQueue::poll_then(self, take)
    }
}

impl Poll for Completions {
    #[inline(always)]
    fn is_quiet(&self) -> bool {
        match self {
            Self::Soft(queue) => queue.is_quiet(),
            Self::Verbs(queue) => queue.is_quiet(),
            Self::Other(queue) => queue.as_ref().is_none_or(|it| it.is_quiet()),
        }
    }

    #[inline(always)]
    fn poll_then<T>(
        &self,
        batch: &mut Batch,
        has_batch: impl Fn(bool),
        take: impl FnOnce(&Completion) -> T,
    ) -> Option<T> {
        let completion = match self {
            Self::Soft(queue) => queue.poll_then(batch, has_batch, |it| *it),
            Self::Verbs(queue) => queue.poll(),
            Self::Other(queue) => queue.as_ref()?.poll(),
        };
        Some(take(&completion?))
    }
}
