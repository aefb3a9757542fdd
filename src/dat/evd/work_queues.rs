//! The work queues that complete on an EVD.

use std::collections::VecDeque;
use std::sync::{Arc, Weak};

use fabric::{Completion, Status};
use foldhash::HashMap;
use sys::hint::rarely;
use sys::slab::Slab;

use super::owner::{Owner, report_failure};
use super::work_id::WorkId;
use crate::dat::adapter::Adapter;
use crate::dat::deferred::{self, Report};
use crate::dat::event::{Event, Transfer};
use crate::dat::ia::Ia;
use crate::dat::outstanding::{Outstanding, Record};
use crate::dat::shared_buffers::{Pool, Share};
use crate::transport::PROBE_BIT;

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
    /// True if `take` has got the event of a transfer that has succeeded. `must_wait` says that the consumer
    /// is not about to get that.
    ///
    /// Any other event joins `events`, and so does one that may have left [`deferred`] work. A completion
    /// makes none if it is stale, suppressed or the transport's own.
    #[inline(always)]
    pub fn reap(
        &self,
        completion: &Completion,
        ia: &Arc<Ia>,
        events: &mut VecDeque<Event>,
        must_wait: bool,
        take: impl FnOnce(Transfer),
    ) -> bool {
        match completion.id.into() {
            WorkId::Own { queue, sequence } => {
                if let Some((outstanding, owner)) = self.own.get(queue)
                    && let Some(record) = outstanding.reap(sequence)
                {
                    return owner.report(record, completion, ia, events, take);
                }
            }
            WorkId::Shared(buffer) => {
                rarely();
                if let Some((share, owner)) = self.shared.get(&{ completion.queue_pair }) {
                    if !must_wait && let Some(cookie) = share.take_unwatched(buffer) {
                        return owner.report(Record::shared(cookie), completion, ia, events, take);
                    }
                    // Passing a copy lets the completion stay in registers until here.
                    let copy = Completion { ..*completion };
                    queue_shared(share, buffer, owner, copy, ia, events);
                }
            }
            _ => reap_internal(completion.id, completion.status, &ia.adapter),
        }
        false
    }
}

/// The event of a shared queue's buffer holds that while it waits, even if it tells of a failure.
#[inline(never)]
fn queue_shared(
    share: &Arc<Share>,
    buffer: u32,
    owner: &Owner,
    completion: Completion,
    ia: &Arc<Ia>,
    events: &mut VecDeque<Event>,
) {
    let Some((cookie, claim)) = share.take(buffer) else {
        return;
    };
    let (record, mut success) = (Record::shared(cookie), None);
    owner.report(record, &completion, ia, events, |it| success = Some(it));
    events.extend(success.map(Event::from));
    // A receive is never suppressed, so the last event is this one.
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
        adapter.routes.last_markers.lock().remove(&token);
        deferred::report(&adapter.routes, token, Report::Drained);
    } else if id & PROBE_BIT != 0 && status == Status::Success {
        adapter.transport.probe_answered(token);
    }
}
