//! The sending side of a queue pair.

use fabric::{Access, Completion, Segment, Status};

use crate::local::completions::QueueId;
use crate::local::grant::DomainId;
use crate::local::state::Local;
use crate::local::work_queue::WorkQueue;
use crate::ofi::carrier::Ofi;
use crate::request::{Action, Stage, Step, Wait, Work};
use crate::shm::carrier::Shm;
use crate::shm::remote::Remote;
use crate::shm::transfer::Transfer;

pub struct Sender {
    pub connection: Connection,
    /// Requests that have had to wait. Most never get here.
    pub waiting: WorkQueue<Work>,
    pub completion_queue: QueueId,
    /// How many of those have all left, or are done, and wait only to complete in their order.
    pub issued: usize,
    /// Whether it is on the engine's list of queue pairs to try again.
    pub is_stalled: bool,
    /// How many messages it had sent when it last found no credit.
    pub waited_for_credit_at: Option<u64>,
    /// How many of its messages have found none.
    pub waits: u64,
    /// A request or a receive has closed it, which the owner learns only from the completion.
    pub has_failed: bool,
    /// A request has completed in error, so all later ones are flushed.
    pub is_flushing: bool,
}

/// All that a step needs of its queue pair.
pub struct Connection {
    pub number: u32,
    pub domain: DomainId,
    pub is_ready: bool,
    pub carrier: Carrier,
    /// How many waiting requests have yet to take a receive.
    pub messages: u32,
}

pub enum Carrier {
    Shm(Remote),
    /// It keeps its own record of the connection.
    Ofi,
}

/// What a step may use.
pub type StepContext<'a> = (&'a Local, &'a mut Shm, Option<&'a mut Ofi>);

impl Connection {
    /// `None` unless the peer is on `shm`, and has greeted us.
    #[inline(always)]
    pub fn transfer<'a, const FIRST_TRY: bool>(
        &'a mut self,
        (local, shm): (&'a Local, &'a mut Shm),
        work: &'a mut Work,
        segments: &'a [Segment],
    ) -> Option<Transfer<'a, FIRST_TRY>> {
        let Carrier::Shm(remote) = &mut self.carrier else {
            return None;
        };
        let peer = shm.links.peer(remote.link)?;
        Some(Transfer {
            record: peer.tables.queue(remote.number).into(),
            port: &shm.port.identity.number,
            number: self.number,
            regions: &local.regions,
            peer,
            remote,
            work,
            segments,
            messages_waiting: &self.messages,
        })
    }

    /// Checks a request's segments, and lets its carrier take it as far as it can go.
    #[inline(always)]
    pub fn step<const FIRST_TRY: bool>(
        &mut self,
        (local, shm, ofi): StepContext<'_>,
        work: &mut Work,
        segments: &[Segment],
    ) -> Step {
        let access = match (work.stage, work.action) {
            // It touches them no more, or must first hear that the peer has stopped touching them.
            (Stage::Unconfirmed(_) | Stage::Finished(_) | Stage::Split { .. }, _) => None,
            (_, Action::Read(_) | Action::Atomic(..)) => Some(Access::LOCAL_WRITE),
            _ => Some(Access::empty()),
        };
        if let Some(access) = access
            && !local.regions.allows_list(self.domain, segments, access)
        {
            if let Carrier::Shm(_) = self.carrier {
                return Ok(Status::LocalProtection);
            }
            // libfabric may still hold another of its segments.
            work.stage = Stage::Finished(Status::LocalProtection);
        }
        let Some(mut transfer) = self.transfer::<FIRST_TRY>((local, shm), work, segments) else {
            sys::hint::rarely();
            return match (&self.carrier, ofi) {
                (Carrier::Ofi, _) if FIRST_TRY => Err(Wait::Nothing),
                (Carrier::Ofi, Some(ofi)) => ofi.step(self.number, self.messages, work, segments),
                _ => Err(Wait::Time),
            };
        };
        transfer.step()
    }

    /// Takes further steps until the request ends or has to wait.
    #[inline(never)]
    pub fn resume(
        &mut self,
        (local, shm, mut ofi): StepContext<'_>,
        work: &mut Work,
        segments: &[Segment],
    ) -> Step {
        loop {
            match self.step::<false>((local, shm, ofi.as_deref_mut()), work, segments) {
                Err(Wait::Nothing) => {}
                step => return step,
            }
        }
    }
}

impl Sender {
    #[inline(always)]
    pub fn complete(&self, work: &Work, status: Status, local: &mut Local) {
        if work.signalled || status != Status::Success {
            let completion = Completion::plain(work.id, status, self.connection.number);
            (local.completions).push(self.completion_queue, completion, &mut local.news);
        }
    }

    /// On `shm`.
    pub fn messages_sent(&self) -> u64 {
        match &self.connection.carrier {
            Carrier::Shm(remote) => remote.sent,
            Carrier::Ofi => 0,
        }
    }

    /// True if nobody waits for any of its waiting requests to complete.
    pub fn has_only_silent_writes(&mut self) -> bool {
        (0..self.waiting.len()).all(|nth| {
            (self.waiting.get_mut(nth)).is_some_and(|it| it.0.is_silent_write_on_its_way())
        })
    }

    /// Puts it on the list of queue pairs to try again.
    #[inline(always)]
    pub fn stall(&mut self, stalled: &mut Vec<u32>) {
        if !std::mem::replace(&mut self.is_stalled, true) {
            stalled.push(self.connection.number);
        }
    }

    /// Completes the oldest requests that end before `consumed` in the ring. One look shows that the peer
    /// has refused none, since it would have closed first.
    pub fn complete_consumed(&mut self, consumed: u64, shm: &mut Shm, local: &mut Local) {
        let Carrier::Shm(remote) = &self.connection.carrier else {
            return;
        };
        if !self.connection.is_ready || !shm.is_open(remote) {
            return;
        }
        while let Some((oldest, _)) = self.waiting.get_mut(0)
            && matches!(oldest.stage, Stage::Unconfirmed(sent) if sent.end <= consumed)
        {
            self.complete_oldest(Status::Success, local);
        }
    }

    #[inline(always)]
    pub fn push(&mut self, work: Work, segments: &[Segment]) {
        self.connection.messages += u32::from(work.needs_receive());
        self.waiting.push(work, segments);
    }

    #[inline(always)]
    pub fn complete_oldest(&mut self, status: Status, local: &mut Local) {
        let (work, _) = self.waiting.pop().expect("a request waits");
        self.connection.messages -= u32::from(work.needs_receive());
        self.issued = self.issued.saturating_sub(1);
        self.is_flushing |= status != Status::Success;
        self.complete(&work, status, local);
    }
}
