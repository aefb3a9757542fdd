//! Picks a fabric's short way.

use std::any::Any;
use std::sync::Arc;

pub use fabric::express::*;
use fabric::{CompletionQueue, Operation, PostError, QueuePair, Request, Segment};
use soft as shm;

/// With a tag of its own, picking a variant is one comparison.
#[repr(u8)]
pub enum Express<S, V> {
    Shm(S),
    Verbs(V),
    Absent,
}

pub type AnySender = Express<shm::Sender, verbs::Sender>;
pub type AnyReceiver = Express<shm::Receiver, verbs::Receiver>;
pub type AnyPoller = Express<Arc<shm::ShmQueue>, Arc<verbs::CompletionQueue>>;

impl<S, V> Express<S, V> {
    fn new<OfShm: Any + Send + Sync, OfVerbs: Any + Send + Sync>(
        object: Option<Arc<dyn Any + Send + Sync>>,
        on_shm: impl FnOnce(Arc<OfShm>) -> Option<S>,
        on_verbs: impl FnOnce(Arc<OfVerbs>) -> Option<V>,
    ) -> Self {
        let express = object.and_then(|object| match object.downcast() {
            Ok(object) => on_shm(object).map(Self::Shm),
            Err(object) => on_verbs(object.downcast().ok()?).map(Self::Verbs),
        });
        express.unwrap_or(Self::Absent)
    }
}

impl AnySender {
    /// Takes a send or a write of one segment from any caller, where that saves look-ups.
    #[inline]
    pub fn post(&mut self, request: &Request<'_>) -> Option<Result<(), PostError>> {
        let (Self::Shm(sender), [only]) = (self, request.segments) else {
            return None;
        };
        let Request { id, flags, .. } = *request;
        match request.operation {
            Operation::Send => Some(sender.send_any(id, only, flags)),
            Operation::Write(to) => Some(sender.write_any(id, only, to, flags)),
            _ => None,
        }
    }

    /// Ask once the pair is connected.
    pub fn of(pair: Option<Arc<dyn QueuePair>>) -> Self {
        Self::new(pair.map(|it| it as _), shm::Sender::new, verbs::Sender::new)
    }
}

impl AnyReceiver {
    /// Takes a receive of one segment from any caller.
    #[inline]
    pub fn post(&mut self, id: u64, segments: &[Segment]) -> Option<Result<(), PostError>> {
        match (self, segments) {
            (Self::Shm(receiver), [only]) => Some(receiver.receive_any(id, only)),
            (Self::Verbs(receiver), [only]) => Some(receiver.receive(id, only)),
            _ => None,
        }
    }

    pub fn of(pair: Option<Arc<dyn QueuePair>>) -> Self {
        let pair = pair.map(|it| it as _);
        Self::new(pair, shm::Receiver::new, verbs::Receiver::new)
    }
}

impl AnyPoller {
    pub fn of(queue: Option<Arc<dyn CompletionQueue>>) -> Self {
        Self::new(queue.map(|it| it as _), Some, Some)
    }
}

/// Picks one fabric's variant.
pub trait Fabric {
    type Sender: Sender;
    type Receiver: Receiver;

    fn sender(any: &mut AnySender) -> Option<&mut Self::Sender>;
    fn receiver(any: &mut AnyReceiver) -> Option<&mut Self::Receiver>;
}

macro_rules! fabric {
    ($name:ident, $module:ident) => {
        pub struct $name;

        impl Fabric for $name {
            type Sender = $module::Sender;
            type Receiver = $module::Receiver;

            #[inline(always)]
            fn sender(any: &mut AnySender) -> Option<&mut Self::Sender> {
                require!(let Express::$name(sender) = any);
                Some(sender)
            }

            #[inline(always)]
            fn receiver(any: &mut AnyReceiver) -> Option<&mut Self::Receiver> {
                require!(let Express::$name(receiver) = any);
                Some(receiver)
            }
        }
    };
}

fabric!(Shm, shm);
fabric!(Verbs, verbs);
