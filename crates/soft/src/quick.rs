//! The commonest posts, done by pointers that were looked up before: a send, a write or a receive of
//! one segment when nothing waits.
//!
//! A *way* holds those pointers, and stands for the checks that were made when it was found. Only
//! work under [`Locked`](super::engine::Locked) can outdate one, and that begins a new epoch. So
//! ways are found and used under the light lock alone.
//!
//! Each function changes nothing unless all is plain. The general path takes the rest, and names
//! what is wrong. With `SHORT`, the payload fits its slot.

use std::ptr::NonNull;
use std::slice;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::engine::Engine;
use super::layout::{Gate, QueueRecord};
use super::link::Peer;
use super::message::SHORTEST_PART;
use super::pace;
use super::pair::{Pair, State};
use super::regions::{Grant, Span};
use super::ring::{Entry, INLINE_BYTES, Kind};
use super::transfer::{Sent, Step, Work};
use fabric::express::{rarely, require};
use fabric::{Access, Key, RemoteAddress, Segment, Service};

/// How often a write looks for its answer before it takes the general path.
const QUICK_LOOKS: u32 = 48;

/// How far a request that entered the ring has got.
#[derive(Clone, Copy)]
pub enum Begun {
    Complete,
    /// A write that has yet to be stored, or a send whose peer has closed just now.
    Unconfirmed(Sent),
}

/// The way from a connected pair to its peer, for the segments of one region.
pub struct Way<const OUTBOUND: bool> {
    epoch: u64,
    pair: NonNull<Pair>,
    peer: NonNull<Peer>,
    /// The receiving pair's.
    record: NonNull<QueueRecord>,
    span: Span,
}

/// It also stands for an empty send queue, and for a peer that has been met.
pub type Outlet = Way<true>;
pub type Inlet = Way<false>;

// SAFETY: the pointers are followed only with the engine in hand.
unsafe impl<const OUTBOUND: bool> Send for Way<OUTBOUND> {}

impl<const OUTBOUND: bool> Way<OUTBOUND> {
    pub const UNKNOWN: Self = Self {
        epoch: 0,
        pair: NonNull::dangling(),
        peer: NonNull::dangling(),
        record: NonNull::dangling(),
        span: Span::EMPTY,
    };

    #[inline(always)]
    pub fn find(engine: &mut Engine, number: u32, key: Key) -> Option<Self> {
        let pair = engine.queues.pair(number)?;
        let peer = engine.links.peer(pair.far.link)?;
        require!(
            pair.state == State::Ready,
            pair.service == Service::Reliable
        );
        let (record, access) = if OUTBOUND {
            require!(pair.sends.len() == 0, pair.far.zone.is_some());
            (peer.tables.queue(pair.far.number), Access::empty())
        } else {
            (engine.port.home.tables.queue(number), Access::LOCAL_WRITE)
        };
        Some(Self {
            epoch: engine.epoch,
            span: engine.regions.span(pair.zone, key, access)?,
            record: record.into(),
            pair: pair.into(),
            peer: peer.into(),
        })
    }

    #[inline(always)]
    pub fn serves(&self, engine: &Engine, segment: &Segment) -> Option<()> {
        require!(self.epoch == engine.epoch);
        self.span.holds(segment)
    }

    /// # Safety
    /// The way must be this engine's.
    #[inline(always)]
    unsafe fn follow<'a>(
        &self,
        engine: &'a mut Engine,
        segment: &Segment,
    ) -> Option<(&'a mut Pair, &'a mut Peer, &'a QueueRecord)> {
        self.serves(engine, segment)?;
        let (mut pair, mut peer) = (self.pair, self.peer);
        // SAFETY: within an epoch nothing of the engine is moved or freed, and it is lent to us.
        Some(unsafe { (pair.as_mut(), peer.as_mut(), self.record.as_ref()) })
    }
}

const fn longest(is_short: bool) -> usize {
    match is_short {
        true => INLINE_BYTES,
        false => SHORTEST_PART as usize,
    }
}

impl Outlet {
    /// # Safety
    /// The way must be this engine's.
    #[inline(always)]
    pub unsafe fn send<const SHORT: bool>(
        &self,
        engine: &mut Engine,
        segment: Segment,
    ) -> Option<Begun> {
        let length = segment.length as usize;
        require!(length <= longest(SHORT));
        // SAFETY: the caller's promise.
        let (pair, peer, record) = unsafe { self.follow(engine, &segment) }?;
        let far = &mut pair.far;
        require!(far.shared_queue == 0);
        if far.credit <= far.sent {
            rarely();
            far.take_note(pair.number, &mut peer.heard);
        }
        if far.credit <= far.sent || !peer.outbound.fits(length) {
            require!(!SHORT);
            far.take_note(pair.number, &mut peer.heard);
            pace::let_consumer_catch_up(&mut peer.outbound);
            far.credit = record.credit.posted.load(Acquire);
            require!(far.credit > far.sent, peer.outbound.has_room(length));
        }
        let is_open = |number| record.identity.gate_is(Gate::Open, number);
        require!(
            is_open(far.number),
            segment.length <= record.identity.smallest.load(Relaxed)
        );
        let entry = Entry::message(Kind::Send, far, segment.length).with_note(peer.note);
        // SAFETY: the segment lies in the way's region.
        let end = unsafe { peer.outbound.push(&entry, &[segment], 0, length) };
        far.data_until = end;
        far.count_message(end);
        peer.announce();
        peer.outbound.prepare_for_more(length);
        // As in `finish_message`.
        if !is_open(far.number) {
            rarely();
            return Some(Begun::Unconfirmed(far.progress_at(end)));
        }
        Some(Begun::Complete)
    }

    /// # Safety
    /// The way must be this engine's.
    #[inline(always)]
    pub unsafe fn write<const SHORT: bool>(
        &self,
        engine: &mut Engine,
        segment: Segment,
        to: RemoteAddress,
    ) -> Option<Begun> {
        let length = segment.length as usize;
        require!((1..=longest(SHORT)).contains(&length));
        let port = engine.port();
        // SAFETY: the caller's promise.
        let (Pair { far, .. }, peer, record) = unsafe { self.follow(engine, &segment) }?;
        let need = Grant::of(far.zone?, Access::REMOTE_WRITE, to.address, segment.length);
        require!(
            peer.is_eager(),
            peer.outbound.fits(length),
            record.identity.gate_is(Gate::Open, far.number),
            peer.tables.region(to.key).allows(to.key, &need),
        );
        let entry = Entry::aimed(Kind::Write, far, to, 0);
        // SAFETY: the segment lies in the way's region.
        let end = unsafe { peer.outbound.push(&entry, &[segment], 0, length) };
        (far.data_until, far.stores) = (end, far.stores.wrapping_add(1));
        peer.announce_quietly();
        peer.outbound.prepare_for_more(length);
        // The peer may be waiting for us in the same way.
        let is_consumed = (0..QUICK_LOOKS).take_while(|_| port.is_quiet()).any(|_| {
            std::hint::spin_loop();
            peer.outbound.has_consumed(end)
        });
        if !is_consumed || !record.identity.gate_is(Gate::Open, far.number) {
            return Some(Begun::Unconfirmed(far.progress_at(end)));
        }
        peer.note_answer();
        Some(Begun::Complete)
    }

    /// Takes the first step of any other send or write.
    ///
    /// # Safety
    /// The way must be this engine's.
    #[inline(always)]
    pub unsafe fn step(
        &self,
        engine: &mut Engine,
        work: &mut Work,
        from: &Segment,
    ) -> Option<Step> {
        self.serves(engine, from)?;
        let (mut pair, mut peer) = (self.pair, self.peer);
        // SAFETY: as in `follow`.
        let (pair, peer) = unsafe { (pair.as_mut(), peer.as_mut()) };
        let surroundings = (&*engine.port, &engine.regions, peer);
        Some(
            pair.transfer(surroundings, work, slice::from_ref(from))
                .step(),
        )
    }
}

impl Inlet {
    /// # Safety
    /// The way must be this engine's.
    #[inline(always)]
    pub unsafe fn receive(&self, engine: &mut Engine, id: u64, segment: Segment) -> Option<()> {
        let era = engine.regions.era;
        // SAFETY: the caller's promise.
        let (pair, peer, record) = unsafe { self.follow(engine, &segment) }?;
        pair.receives.post_unfenced(record, era, id, segment)?;
        peer.note = pair.note();
        if record.credit.starved.is_raised() {
            peer.tell_if_starved(record);
        }
        Some(())
    }
}
