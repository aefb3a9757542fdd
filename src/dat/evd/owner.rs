//! How the completions of one endpoint become events.

use std::collections::VecDeque;
use std::sync::Arc;

use dat_abi::*;
use fabric::{Arrival, Completion, Status, Token};
use sys::hint::{rarely, unlikely};

use crate::dat::adapter::Adapter;
use crate::dat::counters::EpCounters;
use crate::dat::deferred::{self, Report};
use crate::dat::event::{Event, Transfer, status_code};
use crate::dat::handle::Handle;
use crate::dat::ia::Ia;
use crate::dat::outstanding::Record;

// A bind falls between the two ranges of operations that `report` takes for transfers.
const _: () =
    assert!(DAT_DTO_RECEIVE < DAT_DTO_BIND_MW && DAT_DTO_BIND_MW < DAT_DTO_EXTENSION_BASE);

/// What a completion needs to know of its endpoint.
#[derive(Clone)]
pub struct Owner {
    pub ep: Handle,
    pub token: Token,
    pub datagram: bool,
    pub counters: Arc<EpCounters>,
}

impl Owner {
    /// True if `take` has got the event of a transfer that has succeeded. Any other event joins `events`.
    #[inline(always)]
    pub(super) fn report(
        &self,
        record: Record,
        completion: &Completion,
        ia: &Arc<Ia>,
        events: &mut VecDeque<Event>,
        take: impl FnOnce(Transfer),
    ) -> bool {
        let Completion {
            arrival,
            length,
            immediate,
            ..
        } = *completion;
        match (completion.status, record.signalled_operation()) {
            (Status::Success, DAT_DTO_RECEIVE) => {
                if unlikely(arrival != Arrival::Message) || unlikely(self.datagram) {
                    let operation = self.count_extended_receive(arrival, length);
                    take(Transfer {
                        immediate,
                        ..self.success(record, operation, length)
                    });
                } else {
                    self.counters.bump_with_bytes(DCNT_EP_RECV, length.into());
                    take(self.success(record, DAT_DTO_RECEIVE, length));
                }
            }
            (Status::Success, operation @ ..DAT_DTO_RECEIVE) => {
                take(self.success(record, operation, record.length))
            }
            (Status::Success, operation @ DAT_DTO_EXTENSION_BASE..=DAT_IB_DTO_COLLECTIVES) => {
                rarely();
                take(self.success(record, operation, record.length));
            }
            (status, _) => {
                rarely();
                report_failure(self.token, status, &ia.adapter);
                events.extend(self.other_event(record, status));
                return false;
            }
        }
        true
    }

    #[inline(always)]
    fn success(&self, record: Record, operation: DAT_DTOS, length: u32) -> Transfer {
        Transfer {
            ep: self.ep,
            cookie: record.cookie,
            status: DAT_DTO_SUCCESS,
            length,
            operation,
            immediate: 0,
        }
    }

    /// That of a failure or a bind. A suppressed success has none.
    #[inline(always)]
    fn other_event(&self, record: Record, status: Status) -> Option<Event> {
        match record.operation() {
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
                    ..self.success(record, posted, 0)
                };
                Some(failure.into())
            }
        }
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

/// A failure breaks the connection. A flush only follows from its end.
#[cold]
pub(super) fn report_failure(endpoint: Token, status: Status, adapter: &Adapter) {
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
