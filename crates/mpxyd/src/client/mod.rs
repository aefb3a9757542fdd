//! One open of one client: its turn on the data thread, and the requests that it sends.

mod completions;
mod connections;
mod describe;
mod objects;
mod open;
mod overflow;
mod posts;
mod queue_pairs;
mod state;
mod turns;

use std::os::fd::BorrowedFd;
use std::time::Duration;

use super::adapter::Adapter;
use super::channel::Direction;
use super::counters::Counter;
use proxy::link::Session;
use proxy::mix::{Flags, Message, Op, Ring, Status};
use state::{Presence, violation};
use sys::error::{Error, ErrorKind, Result};

pub use open::{PendingOpen, Prepared};
pub use state::Client;

impl Client {
    /// Takes some requests and completions, and moves the data. False if nothing happened.
    pub fn pass(&mut self, adapter: &mut Adapter) -> bool {
        let mut busy = self.take_requests(adapter);
        busy |= self.take_completions(self.resources.config.mcm_wc_max);
        busy |= self.run_queue_pairs(adapter);
        let link = &mut self.resources.link;
        if let Some((reply, copies)) = &mut self.held_reply
            && !link.is_pending(copies)
        {
            link.reply(reply);
            self.held_reply = None;
        }
        link.flush();
        busy |= link.take_progress();
        if link.is_cut() && self.presence == Presence::Here {
            self.presence = Presence::JustGone;
            self.leave(adapter);
            return true;
        }
        busy
    }

    fn take_requests(&mut self, adapter: &mut Adapter) -> bool {
        for taken in 0..self.resources.config.mcm_wr_max {
            let Some(request) = self.resources.link.next_request() else {
                return taken > 0;
            };
            if let Err(error) = self.serve(&request, adapter) {
                self.resources.link.cut(&error);
            }
        }
        true
    }

    fn serve(&mut self, request: &Message, adapter: &mut Adapter) -> Result<()> {
        let is_shared = request.flags().contains(Flags::SHARED) && !self.resources.link.is_scif;
        match request.op() {
            Op::Send => self.post(request, Direction::Outbound)?,
            Op::Receive if is_shared => self.post_shared(request)?,
            Op::Receive => self.post(request, Direction::Inbound)?,
            Op::Accept | Op::Reply => self.accept(request, adapter)?,
            Op::Reject => self.reject(request, adapter)?,
            Op::Ready | Op::Established => self.confirm(request, adapter),
            Op::Disconnect => self.disconnect(request, adapter),
            Op::ModifyQueuePair | Op::PollQueue => {}
            _ if self.building || self.held_reply.is_some() => {
                violation("it did not wait for a reply")?
            }
            op @ (Op::Open | Op::Report) => violation(format!("{op:?} must be a first message"))?,
            Op::CreateQueuePair => (self.begin_queue_pair(request, adapter))
                .unwrap_or_else(|error| self.reply(request, Err(error))),
            Op::FreeQueuePair => self.free_queue_pair(request, adapter),
            Op::FreeRegion => self.free_region(request),
            _ => {
                let outcome = self.answer(request, adapter);
                self.reply(request, outcome);
            }
        }
        Ok(())
    }

    /// The requests whose reply never waits.
    fn answer(&mut self, request: &Message, adapter: &mut Adapter) -> Result<Message> {
        let is_extended = !self.resources.link.is_scif;
        Ok(match request.op() {
            Op::Listen => self.listen(request, adapter)?,
            Op::FreeListener => self.free_listener(request, adapter),
            Op::CreateRegion => self.create_region(request)?,
            Op::CreateQueue => self.create_queue(request)?,
            Op::FreeQueue => self.free_queue(request),
            Op::CreateSharedQueue if is_extended => self.create_shared_queue(request)?,
            Op::FreeSharedQueue if is_extended => self.free_shared_queue(request),
            Op::CreateDomain => self.create_domain(request)?,
            Op::FreeDomain => self.free_domain(request),
            Op::Connect => self.connect(request, adapter)?,
            Op::MapRing => self.map_ring(request),
            Op::UnmapRing => {
                self.resources.link.session.withdraw_ring();
                request.answer(Status::Success)
            }
            Op::ProviderAttributes => self.describe_provider(request, adapter),
            Op::QueryDevice => self.describe_device(request, adapter),
            Op::QueryPort => Self::describe_port(request, adapter),
            other => return violation(format!("{other:?} is no request")),
        })
    }

    /// SCIF's ring has no doorbell, so it is only for a daemon that never sleeps.
    fn map_ring(&mut self, request: &Message) -> Message {
        let Ring { window } = request.body();
        let session = &mut self.resources.link.session;
        match (self.resources.config.mcm_op_poll).then(|| session.grant_ring(window)) {
            Some(Some(window)) => request.reply(&Ring { window }),
            _ => request.answer(Status::NoMemory),
        }
    }

    /// Ends everything that a client that has gone still has.
    fn leave(&mut self, adapter: &mut Adapter) {
        for port in Vec::from_iter(self.listeners.keys().copied()) {
            self.stop_listening(port, adapter);
            self.resources.counters.count(Counter::ListenerFreed);
        }
        self.connections.retain(|_, connection| {
            if connection.queue_pair.is_none() {
                adapter.abandon(connection.id);
            }
            connection.queue_pair.is_some()
        });
        for queue_pair in Vec::from_iter(self.queue_pairs.keys().copied()) {
            self.give_up_queue_pair(queue_pair, None, adapter);
        }
    }

    /// The descriptors of a client that has just gone, which would be readable for ever.
    pub fn take_dead_descriptors(&mut self) -> Vec<BorrowedFd<'_>> {
        if self.presence != Presence::JustGone {
            return Vec::new();
        }
        self.presence = Presence::Gone;
        self.session().descriptors()
    }

    pub fn has_departed(&self) -> bool {
        self.presence == Presence::Gone && self.queue_pairs.is_empty() && !self.building
    }

    /// Counts what is freed with the client.
    pub fn count_departure(&self) {
        for (counter, times) in [
            (Counter::DomainFreed, self.domains.len()),
            (Counter::RegionFreed, self.resources.regions.count()),
            (Counter::QueueFreed, self.queues.len()),
            (Counter::MemoryFreed, 2),
            (Counter::Closed, 1),
        ] {
            self.resources.counters.add(counter, times as u32);
        }
    }

    pub fn session(&mut self) -> &mut dyn Session {
        &mut *self.resources.link.session
    }

    /// Asks to be woken for any work, and says how long the thread may sleep.
    pub fn arm(&mut self) -> Option<Duration> {
        self.completions.watch(&self.resources.counters);
        (!self.resources.link.is_cut()).then(|| self.session().arm())?
    }

    pub fn on_woken(&mut self, queue: u32) {
        self.completions.on_woken(queue);
    }

    pub fn on_overflow(&mut self) {
        let cause = "one of its completion queues overflowed";
        (self.resources.link).cut(&Error::new(ErrorKind::Failed, cause));
    }
}
