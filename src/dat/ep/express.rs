//! The short way down: one segment, posted by the thread that always posts on its queue.
//!
//! `None` means that nothing was done. [`Ep::post`] then takes it, and names what is wrong.

use super::Ep;
use super::post::{Poster, Ticket};
use crate::dat::ring::{Record, Ring};
use crate::transport::express::{Fabric, Receiver, Sender, require};
use dat_abi::*;
use fabric::{PostError, RemoteAddress, Segment, SendFlags};
use sys::biased::enter;

/// With a tag of its own, the compiler sees that a refusal is never `None`.
#[repr(u8)]
pub enum Posted {
    Done,
    Refused(PostError),
}

/// An operation's counter of posts.
#[inline(always)]
fn counter_of(operation: DAT_DTOS) -> DAT_EP_COUNTERS {
    match operation {
        DAT_DTO_SEND => DCNT_EP_POST_SEND,
        DAT_DTO_RDMA_WRITE => DCNT_EP_POST_WRITE,
        _ => DCNT_EP_POST_RECV,
    }
}

impl Ep {
    /// A send, or a write to the place that `to` reads.
    #[inline(always)]
    pub fn request_express<F: Fabric>(
        &self,
        from: &Segment,
        to: Option<impl FnOnce() -> RemoteAddress>,
        ticket: Ticket,
    ) -> Option<Posted> {
        require!(ticket.flags <= DAT_COMPLETION_SUPPRESS_FLAG);
        let mut guard = enter(&self.sender)?;
        let poster = guard.as_mut()?;
        let sender = F::sender(&mut poster.express)?;
        require!(from.length <= poster.longest);
        let operation = to.as_ref().map_or(DAT_DTO_SEND, |_| DAT_DTO_RDMA_WRITE);
        let record = Record::transfer(
            ticket.cookie,
            operation,
            from.length,
            ticket.is_suppressed(),
        );
        let id = poster.first_id | u64::from(poster.ring.push(record)?);
        (self.counters).bump_with_bytes(counter_of(operation), from.length.into());
        // Its only flag is that of success in silence, which is the opposite of a signal.
        const { assert!(DAT_COMPLETION_SUPPRESS_FLAG << 1 == SendFlags::SIGNALLED.bits()) };
        let flags = SendFlags::from_bits_retain(ticket.flags << 1) ^ SendFlags::SIGNALLED;
        let posted = match to {
            None => sender.send(id, from, flags),
            Some(to) => sender.write(id, from, to(), flags),
        };
        Some(self.conclude(poster, posted))
    }

    #[inline(always)]
    pub fn receive_express<F: Fabric>(&self, into: &Segment, cookie: u64) -> Option<Posted> {
        let mut guard = enter(&self.receiver)?;
        let poster = guard.as_mut()?;
        let receiver = F::receiver(&mut poster.express)?;
        let record = Record::transfer(cookie, DAT_DTO_RECEIVE, into.length, false);
        let id = poster.first_id | u64::from(poster.ring.push(record)?);
        (self.counters).bump_with_bytes(DCNT_EP_POST_RECV, into.length.into());
        let posted = receiver.receive(id, into);
        Some(self.conclude(poster, posted))
    }

    #[inline(always)]
    fn conclude<E>(&self, poster: &Poster<E>, posted: Result<(), PostError>) -> Posted {
        let Err(error) = posted else {
            return Posted::Done;
        };
        self.undo(&poster.ring);
        Posted::Refused(error)
    }

    /// Counting first, and taking that back here, leaves nothing to keep across the fabric's call.
    #[cold]
    #[inline(never)]
    fn undo(&self, ring: &Ring) {
        let record = ring.take_back();
        (self.counters).take_back(counter_of(record.operation()), record.length.into());
    }
}
