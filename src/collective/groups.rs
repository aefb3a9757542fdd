//! All of a member's groups, and how events reach them.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

use collective::{Fault, Rank};
use dat_abi::*;
use zerocopy::FromBytes;

use super::address::Greeting;
use super::links::owner_of;
use super::membership::Membership;
use super::site::Site;
use crate::dat::cr::Cr;
use crate::dat::evd::Evd;
use crate::dat::event::{Collective, Connection, Event, PendingRequest};
use crate::dat::handle::Handle;

const FAILURES_REMEMBERED: usize = 1024;

#[derive(Default)]
pub struct Groups {
    /// Made for the first group.
    pub site: Option<Arc<Site>>,
    /// In the order of their ids. Most members have one, and this finds it sooner than a hash.
    all: Vec<Membership>,
    /// The groups that may have something to do.
    busy: Vec<u32>,
    /// Something has happened to a busy group since the engines last ran.
    engines_are_due: bool,
    /// The groups whose creation has failed here, so that late callers do not try for ever.
    failed: VecDeque<u32>,
    /// Their handles, for the caller to free once it has let go of the lock.
    pub handles_to_free: Vec<Handle>,
    pub last_rejection: Option<Instant>,
}

impl Groups {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn is_busy(&self) -> bool {
        !self.busy.is_empty()
    }

    #[inline]
    fn place_of(&self, id: u32) -> Result<usize, usize> {
        self.all.binary_search_by_key(&id, |it| it.id)
    }

    /// False if its id is taken.
    pub fn add(&mut self, membership: Membership) -> bool {
        let id = membership.id;
        let Err(place) = self.place_of(id) else {
            return false;
        };
        self.failed.retain(|it| *it != id);
        self.all.insert(place, membership);
        self.note_busy(id);
        true
    }

    #[inline]
    fn note_busy(&mut self, id: u32) {
        self.engines_are_due = true;
        if self.busy.last() != Some(&id) && !self.busy.contains(&id) {
            self.busy.push(id);
        }
    }

    /// The group, which the next `advance` will look at.
    #[inline]
    pub fn schedule(&mut self, id: u32) -> Option<&mut Membership> {
        let place = self.place_of(id).ok()?;
        self.note_busy(id);
        Some(&mut self.all[place])
    }

    pub fn remove(&mut self, id: u32, handle: Handle) {
        if let Ok(place) = self.place_of(id)
            && self.all[place].handle == handle
        {
            self.all.remove(place).abandon();
            self.busy.retain(|it| *it != id);
        }
    }

    /// Does all that needs no waiting, short of following a peer that keeps sending. True if
    /// anything has moved.
    #[inline]
    pub fn advance(&mut self) -> bool {
        const MOST_TURNS: usize = 4;
        let mut has_moved = false;
        for turn in 0.. {
            // First, so that a new operation's messages leave at once.
            if std::mem::take(&mut self.engines_are_due) {
                self.run_engines();
            }
            // A consumer whose operations have all ended is not kept for another look.
            if turn == MOST_TURNS || has_moved && !self.is_busy() || !self.take_transfers() {
                break;
            }
            has_moved = true;
            if !self.engines_are_due {
                break;
            }
        }
        has_moved
    }

    /// Has the next `advance` look at every busy group, as it must when time has passed.
    pub fn schedule_all(&mut self) {
        self.engines_are_due = true;
    }

    fn run_engines(&mut self) {
        let mut index = 0;
        while let Some(&id) = self.busy.get(index) {
            let place = self.place_of(id).expect("a busy group exists");
            let membership = &mut self.all[place];
            membership.advance();
            if !membership.is_idle() {
                index += 1;
                continue;
            }
            self.busy.swap_remove(index);
            if !membership.links.is_formed {
                self.give_up_creating(place);
            }
        }
    }

    #[cold]
    fn give_up_creating(&mut self, place: usize) {
        let membership = self.all.remove(place);
        self.failed.truncate(FAILURES_REMEMBERED - 1);
        self.failed.push_front(membership.id);
        self.handles_to_free.push(membership.handle);
        membership.evd.raise_last(Collective {
            kind: DAT_IB_COLLECTIVE_CREATE_DATA,
            is_good: false,
            group: None,
            context: membership.context,
        });
    }

    fn take_transfers(&mut self) -> bool {
        let mut has_taken = false;
        while let Some(transfer) = self.site.as_ref().and_then(|it| it.next_transfer()) {
            has_taken = true;
            let (id, rank) = owner_of(transfer.ep);
            if let Ok(place) = self.place_of(id)
                && self.all[place].complete(rank, &transfer)
            {
                self.note_busy(id);
            }
        }
        has_taken
    }

    /// Has each group that has stalled since the last call ask its peers why.
    pub fn probe(&mut self) {
        self.all.iter_mut().for_each(|it| it.engine.probe());
    }

    pub fn take_connection_events(&mut self, evd: &Evd) {
        while !evd.is_surely_empty()
            && let Ok(Some(event)) = evd.dequeue()
        {
            match event {
                Event::Connection(connection) => _ = self.note(&connection),
                Event::Request(request) => {
                    let request = (request as Arc<dyn Any + Send + Sync>).downcast::<Cr>();
                    request.into_iter().for_each(|it| self.answer(&it));
                }
                _ => {}
            }
        }
    }

    fn note(&mut self, connection: &Connection) -> Option<()> {
        // What came before the connection's end still counts.
        self.take_transfers();
        let (id, rank) = owner_of(connection.ep);
        let membership = self.schedule(id)?;
        membership.links.find(rank, connection.ep)?;
        match connection.number {
            DAT_CONNECTION_EVENT_ESTABLISHED => membership.links.note_established(rank),
            DAT_CONNECTION_EVENT_PEER_REJECTED => {
                membership.links.note_rejected(rank);
                self.last_rejection = Some(Instant::now());
            }
            _ => {
                membership.links.end(rank);
                membership.engine.lose(rank);
            }
        }
        Some(())
    }

    /// A rejection of ours means "later". The provider's, of an abandoned request, is final.
    fn answer(&mut self, request: &Cr) {
        let greeting = Greeting::read_from_prefix(request.private_data());
        match greeting.ok().and_then(|it| self.admit(request, &it.0)) {
            Some(true) => {}
            Some(false) => _ = request.reject(&[]),
            None => request.abandon(),
        }
    }

    /// Whether it is accepted. `None` if it never will be.
    fn admit(&mut self, request: &Cr, greeting: &Greeting) -> Option<bool> {
        let (id, from) = (greeting.group.get(), greeting.from.get() as Rank);
        let is_forming = greeting.is_formed == 0;
        let is_to_come = is_forming && !self.failed.contains(&id);
        let Some(membership) = self.schedule(id) else {
            return is_to_come.then_some(false);
        };
        let links = &mut membership.links;
        let outcome = match (links.is_for_this_member(greeting), links.is_formed) {
            // The caller has freed this group, and is making it again.
            (true, true) if is_forming => Ok(false),
            _ if membership.has_failed => return None,
            (true, _) => links.accept(request, from),
            (false, true) => return None,
            (false, false) => Err(Fault::Local(format!("rank {from} has given other members"))),
        };
        outcome.inspect_err(|fault| membership.fail(fault)).ok()
    }
}
