//! Turns the completion queue's entries into events.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::{Evd, State};
use crate::dat::counters::{EpCounters, Tally};
use crate::dat::deferred::defer;
use crate::dat::ep::Ep;
use crate::dat::event::{Event, Transfer, status_code};
use crate::dat::handle::Handle;
use crate::dat::refusal::Outcome;
use crate::dat::ring::Record;
use crate::dat::sync::fence;
use crate::transport::PROBE_BIT;
use dat_abi::*;
use fabric::{Arrival, Completion, Status, Token};

/// What the 64-bit id of a work request stands for.
#[derive(Clone, Copy)]
pub enum WorkId {
    /// A lane's key has 31 bits, which leaves the top bit for the others.
    Own { lane: u32, sequence: u32 },
    /// A request that the transport posts for itself.
    Internal(Token),
    /// The empty write that shows when an endpoint's suppressed requests have succeeded.
    Marker(Token),
    /// A buffer of a shared queue.
    Shared(u32),
}

const INTERNAL: u64 = 0b10 << 62;
const MARKER: u64 = 0b101 << 61;
const SHARED: u64 = 0b11 << 62;
// A probe must read as the transport's own request.
const _: () = assert!(INTERNAL + PROBE_BIT < MARKER);

impl From<WorkId> for u64 {
    #[inline]
    fn from(id: WorkId) -> u64 {
        match id {
            WorkId::Own { lane, sequence } => u64::from(lane) << 32 | u64::from(sequence),
            WorkId::Internal(token) => INTERNAL | token.0,
            WorkId::Marker(token) => MARKER | token.0,
            WorkId::Shared(buffer) => SHARED | u64::from(buffer),
        }
    }
}

impl From<u64> for WorkId {
    #[inline]
    fn from(id: u64) -> Self {
        match id {
            ..INTERNAL => Self::Own {
                lane: (id >> 32) as u32,
                sequence: id as u32,
            },
            INTERNAL..MARKER => Self::Internal(Token(id - INTERNAL)),
            MARKER..SHARED => Self::Marker(Token(id - MARKER)),
            SHARED.. => Self::Shared(id as u32),
        }
    }
}

/// What a completion needs to know of its endpoint.
#[derive(Clone)]
pub struct Owner {
    pub ep: Handle,
    pub token: Token,
    pub datagram: bool,
    pub counters: Arc<EpCounters>,
}

impl Owner {
    #[inline(always)]
    pub(super) fn success(&self, record: Record, completion: &Completion) -> Transfer {
        let (mut operation, mut length) = (record.operation(), record.length);
        if operation == DAT_DTO_RECEIVE {
            length = completion.length;
            let counted = |operation, counter| {
                self.counters
                    .bump_with_bytes(counter, completion.length.into());
                operation
            };
            operation = match (completion.arrival, self.datagram) {
                (Arrival::Message, false) => counted(DAT_DTO_RECEIVE, DCNT_EP_RECV),
                (Arrival::Message, true) => counted(DAT_IB_DTO_RECV_UD, DCNT_EP_RECV_UD),
                (_, true) => counted(DAT_IB_DTO_RECV_UD_IMMED, DCNT_EP_RECV_IMM),
                (Arrival::MessageWithImmediate, _) => {
                    counted(DAT_IB_DTO_RECV_MSG_IMMED, DCNT_EP_RECV_IMM)
                }
                (Arrival::WriteWithImmediate, _) => {
                    counted(DAT_IB_DTO_RECV_IMMED, DCNT_EP_RECV_RDMA_IMM)
                }
            };
        }
        Transfer {
            ep: self.ep,
            cookie: record.cookie,
            status: DAT_DTO_SUCCESS,
            length,
            operation,
            immediate: completion.immediate,
        }
    }

    /// A failure is classed by what was posted, as its completion says nothing else that is valid.
    fn transfer(&self, record: Record, completion: &Completion) -> Transfer {
        if completion.status == Status::Success {
            return self.success(record, completion);
        }
        Transfer {
            ep: self.ep,
            cookie: record.cookie,
            status: status_code(completion.status),
            length: 0,
            operation: record.operation(),
            immediate: 0,
        }
    }

    fn event(&self, record: Record, completion: &Completion) -> Option<Event> {
        if record.is_suppressed() && completion.status == Status::Success {
            None
        } else if record.operation() == DAT_DTO_BIND_MW {
            let status = status_code(completion.status);
            Some(Event::Bind {
                rmr: record.rmr(),
                cookie: record.cookie,
                status,
            })
        } else {
            Some(Event::Transfer(self.transfer(record, completion), None))
        }
    }
}

impl Evd {
    #[inline(always)]
    pub(in crate::dat) fn is_queue_quiet(&self) -> bool {
        self.queue.as_ref().is_none_or(|queue| queue.is_quiet())
    }

    pub fn dequeue(&self) -> Outcome<Option<Event>> {
        self.change(|state| {
            state.check_health()?;
            state.check_no_waiter()?;
            self.pull(state, 1);
            let event = state.pop();
            self.counters.tally(match event {
                Some(_) => Tally::Found,
                None => Tally::NotFound,
            });
            Ok(event)
        })
    }

    /// Moves completions into our own queue until that holds `enough` events. Publish afterwards.
    pub(super) fn pull(&self, state: &mut State, enough: usize) {
        let Some(queue) = &self.queue else { return };
        while state.events.len() < enough
            && !queue.is_quiet()
            && self.pull_one(state, || queue.poll())
        {}
    }

    /// As `pull`, outside a consumer's dequeue or wait.
    pub(super) fn pull_unasked(&self, state: &mut State, enough: usize) {
        let Some(queue) = &self.queue else { return };
        while state.events.len() < enough && self.pull_one(state, || queue.poll_unasked()) {}
    }

    #[inline]
    fn pull_one(&self, state: &mut State, poll: impl FnOnce() -> Option<Completion>) -> bool {
        // Before the queue can look empty to a dequeue that takes no lock.
        self.eventful.store(true, Relaxed);
        fence(Release);
        poll()
            .map(|completion| self.absorb(state, &completion))
            .is_some()
    }

    /// `None` if the completion makes no event: it is stale, suppressed or the transport's own.
    #[inline(never)]
    pub(super) fn absorb(&self, state: &mut State, completion: &Completion) -> Option<()> {
        let event = match completion.id.into() {
            WorkId::Own { lane, sequence } => {
                let lane = state.lanes.own.get(lane)?;
                let record = lane.ring.reap_if(sequence, |_| true)?;
                self.judge(lane.owner.token, completion.status);
                lane.owner.event(record, completion)?
            }
            WorkId::Shared(buffer) => {
                let (share, owner) = state.lanes.shared.get(&completion.queue_pair)?;
                let (cookie, claim) = share.claim(buffer)?;
                self.judge(owner.token, completion.status);
                let record = Record::transfer(cookie, DAT_DTO_RECEIVE, 0, false);
                Event::Transfer(owner.transfer(record, completion), Some(claim))
            }
            WorkId::Internal(Token(id)) => {
                let token = Token(id & !PROBE_BIT);
                if id & PROBE_BIT != 0 && completion.status == Status::Success {
                    self.ia.adapter.transport.probe_answered(token);
                }
                self.judge(token, completion.status);
                return None;
            }
            WorkId::Marker(token) => {
                self.judge(token, completion.status);
                let router = self.ia.adapter.router.clone();
                defer(move || {
                    router
                        .find::<Ep>(token)
                        .iter()
                        .for_each(|ep| ep.drained(token))
                });
                return None;
            }
        };
        state.events.push_back(event);
        Some(())
    }

    /// A failure breaks the connection. A flush only follows from its end.
    fn judge(&self, endpoint: Token, status: Status) {
        if !matches!(status, Status::Success | Status::Flushed) {
            let router = self.ia.adapter.router.clone();
            defer(move || {
                if let Some(ep) = router.find::<Ep>(endpoint) {
                    ep.fail(
                        Some(endpoint),
                        &format_args!("a transfer ended as {status:?}"),
                    );
                }
            });
        }
    }

    /// Takes in all that the completion queue holds, and then `made`.
    pub(in crate::dat) fn complete(&self, made: &[Completion]) {
        self.change(|state| {
            self.pull_unasked(state, usize::MAX);
            for completion in made {
                self.absorb(state, completion);
            }
        });
    }

    /// Looks after the completion queue for those who do not poll it: a CNO and watermarks.
    pub(in crate::dat) fn attend(&self) {
        let Some(queue) = &self.queue else { return };
        let mut state = self.state.lock();
        (state.lanes.marked).retain(|pool| pool.upgrade().is_some_and(|pool| pool.is_marked()));
        let enough = match (state.lanes.marked.is_empty(), state.listening_cno()) {
            (false, _) => usize::MAX,
            (true, Some(_)) => state.length as usize,
            (true, None) => return,
        };
        self.counters.bump(DCNT_EVD_DTO_CALLBACK);
        queue.watch();
        let before = state.events.len();
        self.pull_unasked(&mut state, enough);
        if state.events.len() > before || state.is_full() {
            self.announce(state);
        } else {
            self.publish(&state);
        }
    }
}
