//! The quick part of a dequeue, which finds nothing or a transfer that succeeded.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use super::lane::Lane;
use super::{Evd, State, WorkId};
use crate::dat::counters::Tally;
use crate::dat::event::Transfer;
use crate::dat::ring::Record;
use crate::dat::sync::{enter, fence};
use crate::transport::express::{Polled, Poller, rarely, require};
use dat_abi::*;
use fabric::{Completion, Status};

pub enum Glance {
    Empty,
    Found,
    /// Only [`Evd::dequeue`] can tell.
    Unsure,
}

impl State {
    /// Turns a plain success into its event, unless that takes more.
    #[inline(always)]
    fn claim(&self, id: u64, received: Option<u32>) -> Option<Transfer> {
        // No lane has the upper half of another kind of id for its key.
        let Lane { ring, owner } = self.lanes.own.get((id >> 32) as u32)?;
        require!(received.is_none() || !owner.datagram);
        let record = ring.reap_if(id as u32, Record::is_plain)?;
        let (operation, length) = match received {
            Some(length) => {
                (owner.counters).bump_with_bytes(DCNT_EP_RECV, length.into());
                (DAT_DTO_RECEIVE, length)
            }
            None => (record.operation(), record.length),
        };
        Some(Transfer {
            ep: owner.ep,
            cookie: record.cookie,
            status: DAT_DTO_SUCCESS,
            length,
            operation,
            immediate: 0,
        })
    }
}

impl Evd {
    /// True if a dequeue would find nothing, and then it counts as one. It takes no lock. See first
    /// that `polled` is quiet: a completion that another thread moves out of it makes us eventful.
    #[inline(always)]
    pub fn is_surely_idle(&self) -> bool {
        fence(Acquire);
        let is_empty = !self.eventful.load(Relaxed);
        if is_empty {
            self.counters.tally(Tally::NotFound);
        }
        is_empty
    }

    /// On any transport, and for any thread.
    #[inline(always)]
    pub fn glance(&self, deliver: impl Fn(Transfer)) -> Glance {
        let polled = self.polled.as_deref();
        if polled.is_none_or(|polled| polled.is_quiet()) && self.is_surely_idle() {
            return Glance::Empty;
        }
        let mut state = self.state.lock();
        match polled.filter(|_| !self.eventful.load(Relaxed)) {
            Some(polled) => match polled.poll() {
                Some(completion) => self.conclude(&mut state, &completion, deliver),
                None => self.find_nothing(),
            },
            None => Glance::Unsure,
        }
    }

    /// For the thread that always dequeues here. `None` if nothing was done.
    #[inline(always)]
    pub fn glance_express(
        &self,
        polled: impl Poller,
        deliver: impl Fn(Transfer) + Copy,
    ) -> Option<Glance> {
        let mut state = enter(&self.state)?;
        require!(!self.eventful.load(Relaxed));
        let polled = polled.poll_for(
            #[inline(always)]
            |id, received| state.claim(id, received).map(deliver).is_some(),
        );
        Some(match polled {
            Polled::Claimed => {
                self.counters.tally(Tally::PolledAndFound);
                Glance::Found
            }
            Polled::Empty => self.find_nothing(),
            Polled::Unclaimed(completion) => {
                rarely();
                self.conclude(&mut state, &completion, deliver)
            }
        })
    }

    #[inline(always)]
    fn find_nothing(&self) -> Glance {
        self.counters.tally(match self.queue {
            Some(_) => Tally::PolledInVain,
            None => Tally::NotFound,
        });
        Glance::Empty
    }

    #[inline(never)]
    fn conclude(
        &self,
        state: &mut State,
        completion: &Completion,
        deliver: impl Fn(Transfer),
    ) -> Glance {
        let is_transfer = |it: Record| !it.is_suppressed() && it.operation() != DAT_DTO_BIND_MW;
        if completion.status == Status::Success
            && let WorkId::Own { lane, sequence } = completion.id.into()
            && let Some(Lane { ring, owner }) = state.lanes.own.get(lane)
            && let Some(record) = ring.reap_if(sequence, is_transfer)
        {
            self.counters.tally(Tally::PolledAndFound);
            deliver(owner.success(record, completion));
            return Glance::Found;
        }
        self.counters.tally(Tally::Polled);
        self.absorb(state, completion);
        self.publish(state);
        Glance::Unsure
    }
}
