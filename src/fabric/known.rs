//! Objects whose fabric is known, so that a post or a poll makes no indirect call, and on verbs
//! compiles to one function.

use std::any::Any;
use std::sync::Arc;

use super::{CompletionQueue, shm, verbs};

pub enum Known<S, V, O: ?Sized> {
    Shm(Arc<S>),
    Verbs(Arc<V>),
    Other(Arc<O>),
}

pub type KnownQueue = Known<shm::ShmQueue, verbs::CompletionQueue, dyn CompletionQueue>;
/// A queue pair, or anything else that takes posts.
pub type KnownPair<O> = Known<shm::ShmPair, verbs::QueuePair, O>;

impl<S: Any + Send + Sync, V: Any + Send + Sync, O: ?Sized> Known<S, V, O> {
    pub fn new(object: Arc<dyn Any + Send + Sync>, other: Arc<O>) -> Self {
        match object.downcast() {
            Ok(shm) => Self::Shm(shm),
            Err(object) => object.downcast().map_or(Self::Other(other), Self::Verbs),
        }
    }
}

/// Compiles `$body` once for each kind of a [`Known`].
macro_rules! on_known {
    ($known:expr, $object:ident => $body:expr) => {
        match $known {
            $crate::fabric::known::Known::Shm($object) => $body,
            $crate::fabric::known::Known::Verbs($object) => $body,
            $crate::fabric::known::Known::Other($object) => $body,
        }
    };
}
pub(crate) use on_known;
