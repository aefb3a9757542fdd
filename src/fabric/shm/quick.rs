//! The commonest work, done by pointers that were looked up before: a send, a write or a receive of
//! one segment when nothing waits, and an arrival at a consumer who polls for it.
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

use super::completions::QueueId;
use super::engine::Engine;
use super::layout::{Gate, QueueRecord};
use super::link::{Link, Peer};
use super::message::SHORTEST_PART;
use super::pace;
use super::pair::{Pair, State};
use super::progress::HotRing;
use super::regions::{Grant, Span};
use super::ring::{Arrived, Entry, INLINE_BYTES, Kind, Ring};
use super::transfer::{Step, Work};
use crate::fabric::cache::copy_short;
use crate::fabric::express::{rarely, require};
use crate::fabric::{Access, Key, RemoteAddress, Segment, Service, tail};

/// How far a request that entered the ring has got.
#[derive(Clone, Copy)]
pub enum Begun {
    Complete,
    /// A send, whose peer has closed just now.
    Unconfirmed,
    /// A write, at this position.
    Offered(u64),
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
        if !is_open(entry.queue_pair) {
            rarely();
            return Some(Begun::Unconfirmed);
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
        let entry = Entry::offer(Kind::Write, far, to, 0);
        // SAFETY: as above.
        let position = unsafe { peer.outbound.push(&entry, &[segment], 0, length) } - 1;
        peer.announce_quietly();
        peer.outbound.prepare_for_more(length);
        // The peer may be waiting for us in the same way.
        let offer = peer.outbound.offer(position);
        if !offer.is_some_and(|offer| peer.tact.sees_done(offer, || port.is_quiet())) {
            return Some(Begun::Offered(position));
        }
        peer.offer_done(position);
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

/// The way from a hot ring to one pair, which is ready for a new entry from it.
#[derive(Clone, Copy)]
pub struct Intake {
    /// 0 if other rings are hot too, since those must have their turn.
    epoch: u64,
    hot: NonNull<HotRing>,
    ring: NonNull<Ring>,
    link: NonNull<Link>,
    pair: NonNull<Pair>,
    record: NonNull<QueueRecord>,
    number: u32,
    queue: QueueId,
}

// SAFETY: as for a way.
unsafe impl Send for Intake {}

impl Intake {
    pub const UNKNOWN: Self = Self {
        epoch: 0,
        hot: NonNull::dangling(),
        ring: NonNull::dangling(),
        link: NonNull::dangling(),
        pair: NonNull::dangling(),
        record: NonNull::dangling(),
        number: 0,
        queue: QueueId::NONE,
    };
}

/// A message that has filled a receive.
pub struct Message {
    pub id: u64,
    pub length: u32,
    pub queue_pair: u32,
}

impl Engine {
    /// Acts on the next entry, if it is short, of that kind, and for the pair that had the last. A
    /// receive that it completes on `queue`, which must be empty, is the result.
    #[inline(always)]
    pub fn take_another(&mut self, queue: QueueId, kind: Kind) -> Option<Option<Message>> {
        require!(
            self.intake.epoch == self.epoch,
            self.port.home.bell().is_silent()
        );
        // SAFETY: the intake is of this epoch.
        unsafe {
            let next = self.intake.link.as_ref().next;
            let arrived = self.intake.ring.as_ref().peek_short(next, kind)?;
            require!(arrived.entry.queue_pair == self.intake.number);
            self.take(queue, &arrived)
        }
    }

    /// The same for any send or write in one part, if just one ring has an entry.
    #[inline(always)]
    pub fn take_any(&mut self, queue: QueueId) -> Option<Option<Message>> {
        let port = self.port();
        let (hot, number) = port.only_ready_ring()?;
        let (ring, link) = (port.home.ring(number), self.links.get_mut(number)?);
        let arrived = ring.peek(link.next)?.ok()?;
        let number = arrived.entry.queue_pair;
        let pair = self.queues.pair(number)?;
        require!(
            link.peer.is_some(),
            pair.hears(link.port),
            pair.partial.is_none()
        );
        self.intake = Intake {
            epoch: if port.hot.is_one() { self.epoch } else { 0 },
            hot: hot.into(),
            ring: ring.into(),
            link: link.into(),
            record: port.home.tables.queue(number).into(),
            number,
            queue: pair.receive_queue,
            pair: pair.into(),
        };
        // SAFETY: the intake was just found.
        unsafe { self.take(queue, &arrived) }
    }

    /// # Safety
    /// The intake must be up to date, and `arrived` its next entry and for its pair.
    #[inline(always)]
    unsafe fn take(&mut self, queue: QueueId, arrived: &Arrived<'_>) -> Option<Option<Message>> {
        let (intake, entry, length) = (&mut self.intake, arrived.entry, arrived.length);
        // SAFETY: the caller's promise. A link gets an intake only once it has its peer.
        unsafe {
            let (pair, link) = (intake.pair.as_mut(), intake.link.as_mut());
            let peer = link.peer.as_mut().unwrap_unchecked();
            let message = match entry.kind {
                Kind::Send => {
                    require!(
                        intake.queue == queue,
                        entry.extent as u32 as usize == length
                    );
                    let record = intake.record.as_ref();
                    let (id, to) = (pair.receives).take_plain(record, self.regions.era, length)?;
                    peer.heard = entry.note();
                    // The receive is valid and long enough, and the ring has checked the payload.
                    copy_short(arrived.payload, to as *mut u8, length);
                    pair.count_delivery(record);
                    Some(Message {
                        id,
                        length: length as u32,
                        queue_pair: entry.queue_pair,
                    })
                }
                Kind::Write => {
                    let (to, key) = (entry.extent, Key(entry.key));
                    let need = Grant::of(pair.zone, Access::REMOTE_WRITE, to, length as u32);
                    require!(self.regions.allows(key, &need), arrived.offer.take());
                    // The range was just checked, and the ring has checked the payload.
                    tail::copy_last(arrived.payload, to as *mut u8, length);
                    arrived.offer.finish();
                    None
                }
                _ => return None,
            };
            // The initiator of a write waits for each, so only sends make a stream.
            let ends_batch = peer.count_arrivals(message.is_some());
            let (ring, next) = (intake.ring.as_ref(), link.next + 1);
            (link.busy, link.next) = (true, next);
            intake.hot.as_ref().look_at(ring.stamp(next));
            self.port.hot.note_kind(entry.kind);
            ring.release(next);
            // With no fence this may miss a producer, but that wakes our thread, which will not.
            if ends_batch || ring.awaited.is_raised() {
                link.catch_up(ring, ends_batch);
            }
            Some(message)
        }
    }
}
