//! The work queues that complete on an EVD, and how their completions become events.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use dat_abi::*;
use fabric::{Arrival, Completion, Status, Token};
use foldhash::HashMap;
use sys::hint::{rarely, unlikely};
use sys::slab::Slab;

use crate::dat::adapter::Adapter;
use crate::dat::counters::EpCounters;
use crate::dat::deferred::{self, Report};
use crate::dat::event::{Event, Transfer, status_code};
use crate::dat::handle::Handle;
use crate::dat::ia::Ia;
use crate::dat::outstanding::{Outstanding, Record};
use crate::dat::shared_buffers::{Pool, Share};
use crate::transport::PROBE_BIT;

/// What the 64-bit id of a work request stands for.
#[derive(Clone, Copy)]
pub enum WorkId {
    /// A work queue's key has 31 bits, which leaves the top bit for the others.
    Own { queue: u32, sequence: u32 },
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
    #[inline(always)]
    fn from(id: WorkId) -> u64 {
        match id {
            WorkId::Own { queue, sequence } => u64::from(queue) << 32 | u64::from(sequence),
            WorkId::Internal(token) => INTERNAL | token.0,
            WorkId::Marker(token) => MARKER | token.0,
            WorkId::Shared(buffer) => SHARED | u64::from(buffer),
        }
    }
}

impl From<u64> for WorkId {
    #[inline(always)]
    fn from(id: u64) -> Self {
        match id {
            ..INTERNAL => Self::Own {
                queue: (id >> 32) as u32,
                sequence: id as u32,
            },
            INTERNAL..MARKER => Self::Internal(Token(id - INTERNAL)),
            MARKER..SHARED => Self::Marker(Token(id - MARKER)),
            SHARED.. => Self::Shared(id as u32),
        }
    }
}

/// An EVD's IA, and the events that wait in it.
type Queue<'a> = (&'a Ia, &'a mut VecDeque<Event>);

/// What a completion needs to know of its endpoint.
#[derive(Clone)]
pub struct Owner {
    pub ep: Handle,
    pub token: Token,
    pub datagram: bool,
    pub counters: Arc<EpCounters>,
}

impl Owner {
    /// Passes the event of a transfer that has succeeded to `take`. Any other is queued.
    #[inline(always)]
    fn report<'a, T>(
        &self,
        (record, completion): (Record, &Completion),
        queue: impl FnOnce() -> Queue<'a>,
        take: impl FnOnce(Transfer) -> T,
    ) -> Option<T> {
        let (arrival, length) = (completion.arrival, completion.length);
        let transfer = |operation| self.success(record, operation, record.length, 0);
        match (completion.status, record.signalled_operation()) {
            (Status::Success, DAT_DTO_RECEIVE) => {
                if unlikely(arrival != Arrival::Message) || unlikely(self.datagram) {
                    let operation = self.count_extended_receive(arrival, length);
                    return Some(take(self.success(
                        record,
                        operation,
                        length,
                        completion.immediate,
                    )));
                }
                self.counters.bump_with_bytes(DCNT_EP_RECV, length.into());
                Some(take(self.success(record, DAT_DTO_RECEIVE, length, 0)))
            }
            (Status::Success, operation @ ..DAT_DTO_RECEIVE) => Some(take(transfer(operation))),
            (Status::Success, operation @ DAT_DTO_EXTENSION_BASE..=DAT_IB_DTO_COLLECTIVES) => {
                rarely();
                Some(take(transfer(operation)))
            }
            (status, _) => {
                self.report_other(record, status, queue());
                None
            }
        }
    }

    #[inline(always)]
    fn success(
        &self,
        record: Record,
        operation: DAT_DTOS,
        length: u32,
        immediate: u32,
    ) -> Transfer {
        Transfer {
            ep: self.ep,
            cookie: record.cookie,
            status: DAT_DTO_SUCCESS,
            length,
            operation,
            immediate,
        }
    }

    /// A failure, a bind or a suppressed success.
    #[cold]
    #[inline(never)]
    fn report_other(&self, record: Record, status: Status, (ia, events): Queue<'_>) {
        report_failure(self.token, status, &ia.adapter);
        events.extend(match record.operation() {
            _ if status == Status::Success && record.is_suppressed() => None,
            DAT_DTO_BIND_MW => Some(Event::Bind {
                rmr: record.rmr(),
                cookie: record.cookie,
                status: status_code(status),
            }),
            // It is classed by what was posted, as its completion says nothing else that is valid.
            posted => {
                let failure = Transfer {
                    status: status_code(status),
                    ..self.success(record, posted, 0, 0)
                };
                Some(Event::Transfer(failure, None))
            }
        });
    }

    #[inline(always)]
    fn count_extended_receive(&self, arrival: Arrival, length: u32) -> DAT_DTOS {
        let (operation, counter) = match (arrival, self.datagram) {
            (Arrival::Message, _) => (DAT_IB_DTO_RECV_UD, DCNT_EP_RECV_UD),
            (_, true) => (DAT_IB_DTO_RECV_UD_IMMED, DCNT_EP_RECV_IMM),
            (Arrival::MessageWithImmediate, _) => (DAT_IB_DTO_RECV_MSG_IMMED, DCNT_EP_RECV_IMM),
            (Arrival::WriteWithImmediate, _) => (DAT_IB_DTO_RECV_IMMED, DCNT_EP_RECV_RDMA_IMM),
        };
        self.counters.bump_with_bytes(counter, length.into());
        operation
    }
}

#[derive(Default)]
pub(super) struct WorkQueues {
    pub own: Slab<(Arc<Outstanding>, Owner), 20, 31>,
    /// The endpoints that receive from a shared queue, by their queue pair.
    pub shared: HashMap<u32, (Arc<Share>, Owner)>,
    /// Shared queues with a watermark, which must be checked whether or not the consumer polls.
    pub marked: Vec<Weak<Pool>>,
    /// How many completions they can owe at once.
    pub demand: u64,
    pub completion_depth: u32,
}

impl WorkQueues {
    /// Passes the event of a transfer that has succeeded to `take`, which `QUEUES` if the consumer is not
    /// about to get it. Any other is queued here, and so is one that may have left [`deferred`] work. A
    /// completion makes none if it is stale, suppressed or the transport's own.
    #[inline(always)]
    pub fn reap<'a, const QUEUES: bool, T>(
        &self,
        completion: &Completion,
        queue: impl FnOnce() -> Queue<'a>,
        take: impl FnOnce(Transfer) -> T,
    ) -> Option<T> {
        match completion.id.into() {
            WorkId::Own {
                queue: key,
                sequence,
            } => {
                let (outstanding, owner) = self.own.get(key)?;
                owner.report((outstanding.reap(sequence)?, completion), queue, take)
            }
            WorkId::Shared(buffer) => {
                rarely();
                let (share, owner) = self.shared.get(&{ completion.queue_pair })?;
                if !QUEUES && let Some(cookie) = share.take_unwatched(buffer) {
                    return owner.report((Record::shared(cookie), completion), queue, take);
                }
                // A copy, so that the completion can stay in registers until here.
                queue_shared(
                    (share, buffer),
                    owner,
                    Completion { ..*completion },
                    queue(),
                );
                None
            }
            _ => {
                reap_internal(completion.id, completion.status, &queue().0.adapter);
                None
            }
        }
    }
}

/// The event of a shared queue's buffer holds that while it waits, even if it tells of a failure.
#[inline(never)]
fn queue_shared(
    (share, buffer): (&Arc<Share>, u32),
    owner: &Owner,
    completion: Completion,
    (ia, events): Queue<'_>,
) {
    let Some((cookie, claim)) = share.take(buffer) else {
        return;
    };
    let success = owner.report(
        (Record::shared(cookie), &completion),
        || (ia, &mut *events),
        |it| it,
    );
    events.extend(success.map(|transfer| Event::Transfer(transfer, None)));
    if let Some(Event::Transfer(_, held)) = events.back_mut() {
        *held = Some(claim);
    }
}

#[cold]
fn reap_internal(id: u64, status: Status, adapter: &Adapter) {
    let (WorkId::Internal(token) | WorkId::Marker(token)) = (id & !PROBE_BIT).into() else {
        return;
    };
    report_failure(token, status, adapter);
    if let WorkId::Marker(_) = id.into() {
        deferred::report(&adapter.routes, token, Report::Drained);
    } else if id & PROBE_BIT != 0 && status == Status::Success {
        adapter.transport.probe_answered(token);
    }
}

/// A failure breaks the connection. A flush only follows from its end.
#[cold]
fn report_failure(endpoint: Token, status: Status, adapter: &Adapter) {
    if !matches!(status, Status::Success | Status::Flushed) {
        adapter
            .routes
            .failures
            .lock()
            .entry(endpoint)
            .or_insert(status);
        deferred::report(&adapter.routes, endpoint, Report::Failed);
    }
}
