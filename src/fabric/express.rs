//! The short way to a fabric, for the commonest work: one segment on a reliable queue pair, and a
//! completion that brings nothing but success.
//!
//! Its callers are compiled once for each [`Fabric`], so that a post or a poll is one function. All
//! that can be done here can also be done through [`QueuePair`] and [`CompletionQueue`].

use std::any::Any;
use std::sync::Arc;

use super::{
    Completion, CompletionQueue, Operation, PostError, QueuePair, RemoteAddress, Request, Segment,
    SendFlags, shm, verbs,
};

/// The caller has checked the segment's length against the device's limit.
pub trait Sender {
    fn send(&mut self, id: u64, from: &Segment, flags: SendFlags) -> Result<(), PostError>;
    fn write(
        &mut self,
        id: u64,
        from: &Segment,
        to: RemoteAddress,
        flags: SendFlags,
    ) -> Result<(), PostError>;
}

pub trait Receiver {
    fn receive(&mut self, id: u64, into: &Segment) -> Result<(), PostError>;
}

/// While a queue is polled this way, all of its polls must come one at a time.
pub trait Poller {
    /// Takes the oldest completion. One that is plain may first be offered to `claim`, as its id
    /// and the length of a message that was received.
    fn poll_for(self, claim: impl Fn(u64, Option<u32>) -> bool) -> Polled;
}

pub enum Polled {
    Empty,
    Claimed,
    Unclaimed(Completion),
}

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

/// Tells the compiler to lay the calling branch out of the way.
#[cold]
#[inline]
pub fn rarely() {}

/// Returns `None` unless a pattern matches or every condition holds, which they mostly do.
macro_rules! require {
    (let $pattern:pat = $value:expr) => {
        let $pattern = $value else {
            $crate::fabric::express::rarely();
            return None;
        };
    };
    ($($condition:expr),+ $(,)?) => {
        $(let holds: bool = $condition;
        $crate::fabric::express::require!(let true = holds);)+
    };
}
pub(crate) use require;
