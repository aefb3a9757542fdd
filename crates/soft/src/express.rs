//! Posts of one segment. Each keeps its [way](super::quick) from one post to the next.

use std::slice;
use std::sync::Arc;

use super::engine::{Engine, Locked, Shared};
use super::objects::ShmPair;
use super::quick::{Begun, Inlet, Outlet};
use super::transfer::{Action, Stage, Work};
use fabric::{Completion, PostError, RemoteAddress, Segment, SendFlags, Status, express};
use sys::biased::BiasedGuard;

type Posted = Result<(), PostError>;

/// A send, or a write to that place.
#[derive(Clone, Copy)]
pub struct Order {
    pub id: u64,
    pub to: Option<RemoteAddress>,
    pub flags: SendFlags,
}

impl Order {
    fn work(self, length: u32) -> Work {
        let action = self.to.map_or(Action::Send, |to| Action::Write(to, None));
        Work::new(self.id, action, length, self.flags)
    }

    /// # Safety
    /// The outlet must be this engine's.
    #[inline(always)]
    unsafe fn begin<const SHORT: bool>(
        self,
        engine: &mut Engine,
        outlet: &Outlet,
        from: Segment,
    ) -> Option<Begun> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.to {
                None => outlet.send::<SHORT>(engine, from),
                Some(to) => outlet.write::<SHORT>(engine, from, to),
            }
        }
    }

    #[inline(always)]
    fn conclude<'a>(
        self,
        engine: impl Into<BiasedGuard<'a, Engine>>,
        number: &u32,
        from: &Segment,
        begun: Begun,
    ) {
        let stage = match begun {
            Begun::Complete if !self.flags.contains(SendFlags::SIGNALLED) => return,
            Begun::Complete => return complete(engine.into(), *number, self.id),
            Begun::Unconfirmed(sent) => Stage::Unconfirmed(sent),
        };
        let work = Work {
            stage,
            ..self.work(from.length)
        };
        wait(engine.into(), *number, work, from);
    }
}

impl Shared {
    /// Any such request of a pair that has room for one. It finds the outlet anew if it has to.
    ///
    /// # Safety
    /// The outlet must be unknown, or this pair's.
    #[inline(always)]
    pub unsafe fn post_one(
        &self,
        number: u32,
        outlet: &mut Outlet,
        order: Order,
        from: &Segment,
    ) -> Posted {
        let mut engine = self.lock_lightly();
        if outlet.serves(&engine, from).is_none() {
            *outlet = Outlet::find(&mut engine, number, from.key).unwrap_or(Outlet::UNKNOWN);
        }
        // SAFETY: the caller's promise.
        if let Some(begun) = unsafe { order.begin::<false>(&mut engine, outlet, *from) } {
            order.conclude(engine, &number, from, begun);
            return Ok(());
        }
        let (mut work, list) = (order.work(from.length), slice::from_ref(from));
        // SAFETY: as above.
        match unsafe { outlet.step(&mut engine, &mut work, from) } {
            Some(Ok(Status::Success)) => order.conclude(engine, &number, from, Begun::Complete),
            Some(step) => Locked::from(engine).go_on(number, work, list, step.ok()),
            None => return Locked::from(engine).post(number, work, list),
        }
        Ok(())
    }

    /// The same for a receive.
    ///
    /// # Safety
    /// The inlet must be unknown, or this pair's.
    #[inline(always)]
    pub unsafe fn receive_one(
        &self,
        number: u32,
        inlet: &mut Inlet,
        id: u64,
        into: &Segment,
    ) -> Posted {
        let (mut engine, list) = (self.lock_lightly(), slice::from_ref(into));
        if inlet.serves(&engine, into).is_none() {
            match Inlet::find(&mut engine, number, into.key) {
                Some(found) => *inlet = found,
                None => return Locked::from(engine).post_receive(number, id, list),
            }
        }
        // SAFETY: the caller's promise.
        match unsafe { inlet.receive(&mut engine, id, *into) } {
            Some(()) => Ok(()),
            // On a pair that has an inlet, this outdates no way and completes nothing.
            None => engine.post_receive(number, id, list),
        }
    }
}

#[inline(never)]
fn complete(mut engine: BiasedGuard<'_, Engine>, number: u32, id: u64) {
    let pair = (engine.queues.pair(number)).expect("the caller owns the pair");
    let queue = pair.send_queue;
    (engine.completions).push(queue, Completion::plain(id, Status::Success, number));
    engine.wake_sleepers();
}

#[cold]
#[inline(never)]
fn wait(engine: BiasedGuard<'_, Engine>, number: u32, work: Work, from: &Segment) {
    Locked::from(engine).go_on(number, work, slice::from_ref(from), None);
}

pub struct Sender {
    shared: Arc<Shared>,
    outlet: Outlet,
    pair: Arc<ShmPair>,
}

impl Sender {
    pub fn new(pair: Arc<ShmPair>) -> Option<Self> {
        pair.takes_one_segment().then(|| Self {
            shared: pair.shared.clone(),
            outlet: Outlet::UNKNOWN,
            pair,
        })
    }

    /// `None` if it takes more than the shortest way.
    #[inline(always)]
    fn post_short(&self, order: Order, from: &Segment) -> Option<()> {
        let mut engine = self.shared.enter()?;
        // SAFETY: the outlet is unknown, or was found in this engine.
        let begun = unsafe { order.begin::<true>(&mut engine, &self.outlet, *from) }?;
        order.conclude(engine, &self.pair.number, from, begun);
        Some(())
    }

    #[inline(never)]
    pub fn send_any(&mut self, id: u64, from: &Segment, flags: SendFlags) -> Posted {
        let to = None;
        self.post_any(Order { id, to, flags }, from)
    }

    #[inline(never)]
    pub fn write_any(
        &mut self,
        id: u64,
        from: &Segment,
        to: RemoteAddress,
        flags: SendFlags,
    ) -> Posted {
        let to = Some(to);
        self.post_any(Order { id, to, flags }, from)
    }

    #[inline(always)]
    fn post_any(&mut self, order: Order, from: &Segment) -> Posted {
        // SAFETY: the outlet is changed only here.
        unsafe { (self.shared).post_one(self.pair.number, &mut self.outlet, order, from) }
    }
}

impl express::Sender for Sender {
    #[inline(always)]
    fn send(&mut self, id: u64, from: &Segment, flags: SendFlags) -> Posted {
        let to = None;
        match self.post_short(Order { id, to, flags }, from) {
            Some(()) => Ok(()),
            None => self.send_any(id, from, flags),
        }
    }

    #[inline(always)]
    fn write(&mut self, id: u64, from: &Segment, to: RemoteAddress, flags: SendFlags) -> Posted {
        let order = Order {
            id,
            to: Some(to),
            flags,
        };
        match self.post_short(order, from) {
            Some(()) => Ok(()),
            None => self.write_any(id, from, to, flags),
        }
    }
}

pub struct Receiver {
    shared: Arc<Shared>,
    inlet: Inlet,
    pair: Arc<ShmPair>,
}

impl Receiver {
    pub fn new(pair: Arc<ShmPair>) -> Option<Self> {
        Some(Self {
            shared: pair.shared.clone(),
            inlet: Inlet::UNKNOWN,
            pair,
        })
    }

    #[inline(never)]
    pub fn receive_any(&mut self, id: u64, into: &Segment) -> Posted {
        // SAFETY: the inlet is changed only here.
        unsafe { (self.shared).receive_one(self.pair.number, &mut self.inlet, id, into) }
    }
}

impl express::Receiver for Receiver {
    #[inline(always)]
    fn receive(&mut self, id: u64, into: &Segment) -> Posted {
        if let Some(mut engine) = self.shared.enter()
            // SAFETY: the inlet is unknown, or was found in this engine.
            && unsafe { self.inlet.receive(&mut engine, id, *into) }.is_some()
        {
            return Ok(());
        }
        self.receive_any(id, into)
    }
}
