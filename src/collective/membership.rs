//! One member's part in one group: the engine, its connections, and the EVD of its results.

use std::time::{Instant, SystemTime};

use collective::{Call, Engine, Fault, Rank, Request, Topology};
use dat_abi::*;

use super::links::Links;
use crate::dat::evd::Subscription;
use crate::dat::event::{Collective, Transfer};
use crate::dat::handle::Handle;
use crate::dat::refusal::{Outcome, Refusal};

/// Of operations that have not ended, and of events that the EVD holds beyond its length.
const MOST_IN_FLIGHT: usize = 1024;

/// What an operation's event is made of.
#[derive(Clone, Copy)]
pub struct Ticket {
    pub kind: DAT_IB_EXT_TYPE,
    pub context: u64,
    pub is_suppressed: bool,
}

pub struct Membership {
    pub handle: Handle,
    pub id: u32,
    pub engine: Engine<Ticket>,
    pub links: Links,
    pub evd: Subscription,
    /// The consumer's context for the event of the creation.
    pub context: u64,
    pub has_failed: bool,
    /// The clock's setting as last seen, and what it read at some instant.
    clock: (Option<(u64, u64)>, Instant, u64),
}

/// The one time that all hosts share.
fn wall_time() -> u64 {
    (SystemTime::UNIX_EPOCH.elapsed()).map_or(0, |it| it.as_nanos() as u64)
}

fn report(evd: &Subscription, group: Handle, (ticket, is_good): (Ticket, bool)) {
    if !(is_good && ticket.is_suppressed) {
        evd.raise(Collective {
            kind: ticket.kind,
            is_good,
            group: Some(group),
            context: ticket.context,
        });
    }
}

impl Membership {
    /// The creation is a barrier, so once it has succeeded every member has the group.
    pub fn new(
        handle: Handle,
        id: u32,
        topology: Topology,
        links: Links,
        evd: Subscription,
        context: u64,
    ) -> Self {
        let mut engine = Engine::new(topology);
        let barrier = Request {
            call: Call::Barrier,
            source: None,
            target: None,
        };
        let ticket = Ticket {
            kind: DAT_IB_COLLECTIVE_CREATE_DATA,
            context,
            is_suppressed: false,
        };
        engine.start(barrier, ticket);
        Self {
            handle,
            id,
            engine,
            links,
            evd,
            context,
            has_failed: false,
            clock: (None, Instant::now(), 0),
        }
    }

    fn check_room(&self) -> Outcome {
        if self.engine.in_flight() + self.evd.backlog() < MOST_IN_FLIGHT {
            return Ok(());
        }
        let cause = format!("the group has {MOST_IN_FLIGHT} operations whose events are not taken");
        Err(Refusal::exhausted(DAT_RESOURCE_MEMORY, cause).routine())
    }

    #[inline]
    pub fn start(&mut self, request: Request, ticket: Ticket) -> Outcome {
        self.check_room()?;
        self.engine.start(request, ticket);
        Ok(())
    }

    pub fn set_clock(&mut self, reading: u64, ticket: Ticket) -> Outcome {
        self.check_room()?;
        if !self.engine.set_clock(wall_time(), reading, ticket) {
            let cause = "the last setting of the clock has not ended";
            return Err(Refusal::state(DAT_NO_SUBTYPE, cause));
        }
        Ok(())
    }

    /// It runs on the monotonic clock, from the first reading after a setting.
    pub fn read_clock(&mut self) -> u64 {
        if let Some((time, reading)) = self.engine.clock().filter(|it| self.clock.0 != Some(*it)) {
            let reading = reading.wrapping_add(wall_time().saturating_sub(time));
            self.clock = (self.engine.clock(), Instant::now(), reading);
        }
        (self.clock.2).wrapping_add(self.clock.1.elapsed().as_nanos() as u64)
    }

    pub fn advance(&mut self) {
        if self.has_failed {
            return self.abandon();
        }
        let (evd, handle, mut has_ended) = (&self.evd, self.handle, false);
        let outcome = self.engine.advance(&mut self.links, |ended| {
            has_ended = true;
            report(evd, handle, ended);
        });
        self.links.is_formed |= has_ended;
        outcome.unwrap_or_else(|fault| self.fail(&fault));
    }

    /// False if the engine can do no more than before.
    #[inline]
    pub fn complete(&mut self, rank: Rank, transfer: &Transfer) -> bool {
        let Some(link) = self.links.find(rank, transfer.ep) else {
            return false;
        };
        let outcome = match (transfer.operation, transfer.status) {
            (DAT_DTO_RECEIVE, DAT_DTO_SUCCESS) => {
                let slot = transfer.cookie as usize;
                let frame = link.slot(slot).part(0, transfer.length as usize);
                (self.engine.receive(rank, frame)).map(|()| link.note_received(slot))
            }
            (DAT_DTO_RECEIVE, _) => Ok(()),
            // A rank that has all it needs may leave before our completion comes.
            (DAT_DTO_RDMA_WRITE, DAT_DTO_SUCCESS | DAT_DTO_ERR_FLUSHED) => {
                link.note_written();
                Ok(())
            }
            (DAT_DTO_RDMA_WRITE, _) => Err(Fault::Lost(rank)),
            _ => {
                let was_full = link.is_full();
                self.links.note_sent(rank);
                return was_full || !self.engine.is_in_a_round();
            }
        };
        outcome.unwrap_or_else(|fault| self.fail(&fault));
        true
    }

    #[cold]
    pub fn fail(&mut self, fault: &Fault) {
        if !self.has_failed {
            log::error!("collective group {} has failed: {fault}", self.id);
        }
        self.abandon();
    }

    /// Ends the connections, and then the operations. The owner reports a failed creation.
    pub fn abandon(&mut self) {
        if !std::mem::replace(&mut self.has_failed, true) {
            self.links.end_all();
        }
        for ended in self.engine.abandon().filter(|_| self.links.is_formed) {
            report(&self.evd, self.handle, ended);
        }
    }

    pub fn is_idle(&self) -> bool {
        self.has_failed || self.engine.is_idle()
    }
}
