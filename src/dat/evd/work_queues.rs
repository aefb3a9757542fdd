//! The work queues that complete on an EVD, and how their completions become events.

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

/// What a completion needs to know of its endpoint.
#[derive(Clone)]
pub struct Owner {
    pub ep: Handle,
    pub token: Token,
    pub datagram: bool,
    pub counters: Arc<EpCounters>,
}

impl Owner {
    /// Makes the event of a request that has ended. False if it has none.
    #[inline(always)]
    fn report(
        &self,
        record: Record,
        completion: &Completion,
        ia: &Arc<Ia>,
        sink: &mut impl Sink,
    ) -> bool {
        if completion.status == Status::Success && record.is_signalled_transfer() {
            if record.operation() != DAT_DTO_RECEIVE {
                sink.take_transfer(self.success(record, record.operation(), record.length(), 0));
                return true;
            }
            if completion.arrival == Arrival::Message && !self.datagram {
                let length = completion.length;
                self.counters.bump_with_bytes(DCNT_EP_RECV, length.into());
                sink.take_transfer(self.success(record, DAT_DTO_RECEIVE, length, 0));
                return true;
            }
        }
        rarely();
        self.report_other(record, Completion { ..*completion }, ia, sink)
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

    /// A failure, a bind, a suppressed success, or a receive of the IB extension.
    #[cold]
    #[inline(never)]
    fn report_other(
        &self,
        record: Record,
        completion: Completion,
        ia: &Arc<Ia>,
        sink: &mut impl Sink,
    ) -> bool {
        let (status, length) = (completion.status, completion.length);
        if status != Status::Success {
            report_failure(self.token, status, &ia.adapter);
            sink.note_deferred();
        } else if record.is_suppressed() {
            return false;
        }
        match record.operation() {
            DAT_DTO_BIND_MW => sink.take(Event::Bind {
                rmr: record.rmr(),
                cookie: record.cookie,
                status: status_code(status),
            }),
            // It is classed by what was posted, as its completion says nothing else that is valid.
            posted if status != Status::Success => sink.take_transfer(Transfer {
                status: status_code(status),
                ..self.success(record, posted, 0, 0)
            }),
            _ => {
                let operation = self.count_extended_receive(completion.arrival, length);
                sink.take_transfer(self.success(record, operation, length, completion.immediate));
            }
        }
        true
    }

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

/// What takes the event of a completion.
pub trait Sink {
    /// The event waits in the EVD, and does not go straight to the consumer.
    const QUEUES: bool = false;
    fn take(&mut self, event: Event);
    #[inline(always)]
    fn take_transfer(&mut self, transfer: Transfer) {
        self.take(Event::Transfer(transfer, None));
    }
    /// A failed request or a watermark has left [`deferred`] work.
    fn note_deferred(&mut self) {}
}

impl Sink for std::collections::VecDeque<Event> {
    const QUEUES: bool = true;

    #[inline(always)]
    fn take(&mut self, event: Event) {
        self.push_back(event);
    }
}

/// Lets the event of a shared queue's buffer hold its claim while it waits in the EVD.
struct Claiming<'a, S>(&'a mut S, &'a Arc<Share>);

impl<S: Sink> Sink for Claiming<'_, S> {
    fn take(&mut self, event: Event) {
        self.0.take(event);
    }

    #[inline(always)]
    fn take_transfer(&mut self, transfer: Transfer) {
        match S::QUEUES {
            true => self.0.take(Event::Transfer(transfer, Some(self.1.claim()))),
            false => self.0.take_transfer(transfer),
        }
    }

    fn note_deferred(&mut self) {
        self.0.note_deferred();
    }
}

impl WorkQueues {
    /// False if the completion makes no event: it is stale, suppressed or the transport's own.
    #[inline(always)]
    pub fn reap<S: Sink>(&self, completion: &Completion, ia: &Arc<Ia>, sink: &mut S) -> bool {
        match completion.id.into() {
            WorkId::Own { queue, sequence } => {
                if let Some((outstanding, owner)) = self.own.get(queue)
                    && let Some(record) = outstanding.reap(sequence)
                {
                    return owner.report(record, completion, ia, sink);
                }
            }
            WorkId::Shared(buffer) => {
                rarely();
                if let Some((share, owner)) = self.shared.get(&{ completion.queue_pair })
                    && let Some((cookie, is_marked)) = share.take(buffer, S::QUEUES)
                {
                    if unlikely(is_marked) {
                        sink.note_deferred();
                    }
                    let record = Record::transfer(cookie, DAT_DTO_RECEIVE, 0, false);
                    return owner.report(record, completion, ia, &mut Claiming(sink, share));
                }
            }
            _ => {
                reap_internal(completion.id, completion.status, &ia.adapter);
                sink.note_deferred();
            }
        }
        false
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
