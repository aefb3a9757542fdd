//! The data path's way down.

use dat_abi::*;
use fabric::{
    Atomic, Binding, Key, Operation, PostError, QueuePair as _, Request, Segment, Window,
};

use super::datagram::unknown_address_handle;
use super::endpoint::Ep;
use super::poster::{Poster, Ticket};
use super::state::State;
use crate::dat::handle::Handle;
use crate::dat::outstanding::Record;
use crate::dat::refusal::{Outcome, Refusal, too_long};
use crate::transport::back_end::on_each;

const ATOMIC_BYTES: u32 = 8;

/// An operation's code in its completion, and its counter.
#[inline(always)]
fn classify(operation: &Operation<'_>) -> (DAT_DTOS, DAT_EP_COUNTERS) {
    match operation {
        Operation::Send => (DAT_DTO_SEND, DCNT_EP_POST_SEND),
        Operation::Write(_) => (DAT_DTO_RDMA_WRITE, DCNT_EP_POST_WRITE),
        Operation::WriteWithImmediate(..) => (DAT_IB_DTO_RDMA_WRITE_IMMED, DCNT_EP_POST_WRITE_IMM),
        Operation::Read(_) => (DAT_DTO_RDMA_READ, DCNT_EP_POST_READ),
        Operation::Atomic(_, Atomic::FetchAndAdd(_)) => {
            (DAT_IB_DTO_FETCH_ADD, DCNT_EP_POST_FETCH_ADD)
        }
        Operation::Atomic(..) => (DAT_IB_DTO_CMP_SWAP, DCNT_EP_POST_CMP_SWAP),
        Operation::Datagram { .. } => (DAT_IB_DTO_SEND_UD, DCNT_EP_POST_SEND_UD),
    }
}

impl Ep {
    #[inline(always)]
    pub fn post(&self, operation: Operation<'_>, segments: &[Segment], ticket: Ticket) -> Outcome {
        let sender = self.sender.lock();
        let Some(poster) = &*sender else {
            drop(sender);
            return Err(self.refuse_request());
        };
        on_each!(&poster.back_end, queue => {
            self.post_on(poster, (operation, segments, ticket), #[inline(always)] |it| queue.post_send(it))?;
            sender.unlock();
        });
        Ok(())
    }

    #[inline(always)]
    fn post_on(
        &self,
        poster: &Poster,
        (operation, segments, ticket): (Operation<'_>, &[Segment], Ticket),
        post: impl FnOnce(&Request<'_>) -> Result<(), PostError>,
    ) -> Outcome {
        let (code, counter) = classify(&operation);
        let total = poster.measure(segments)?;
        if total > poster.longest.into() {
            return Err(too_long(total, poster.longest));
        }
        let (length, flags) = (total as u32, ticket.send_flags());
        let record = Record::transfer(ticket.cookie, code, total, ticket.is_suppressed());
        poster.submit(
            record,
            #[inline(always)]
            |id| {
                post(&Request {
                    id,
                    operation,
                    segments,
                    length,
                    flags,
                })
            },
        )?;
        match code {
            DAT_IB_DTO_FETCH_ADD | DAT_IB_DTO_CMP_SWAP => self.counters.bump(counter, 1),
            _ => self.counters.bump_with_bytes(counter, total),
        }
        Ok(())
    }

    /// The old value lands at the start of `result`.
    pub fn post_atomic(
        &self,
        operation: Operation<'_>,
        result: Segment,
        ticket: Ticket,
    ) -> Outcome {
        if result.length < ATOMIC_BYTES {
            let cause = format!("an atomic needs 8 local bytes, not {}", { result.length });
            return Err(Refusal::new(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE, cause));
        }
        self.post(
            operation,
            &[Segment {
                length: ATOMIC_BYTES,
                ..result
            }],
            ticket,
        )
    }

    pub fn post_datagram(
        &self,
        address_handle: u32,
        queue_pair: u32,
        segments: &[Segment],
        ticket: Ticket,
    ) -> Outcome {
        let posted = self.sender.lock().as_ref().map(|poster| {
            let handles = self.ia.adapter.address_handles.read();
            let to = &**handles
                .get(address_handle)
                .ok_or_else(unknown_address_handle)?;
            let request = (Operation::Datagram { to, queue_pair }, segments, ticket);
            self.post_on(
                poster,
                request,
                |it| on_each!(&poster.back_end, queue => queue.post_send(it)),
            )
        });
        posted.unwrap_or_else(|| Err(self.refuse_request()))
    }

    #[inline(always)]
    pub fn post_receive(&self, segments: &[Segment], cookie: u64) -> Outcome {
        let receiver = self.receiver.lock();
        let Some(poster) = &*receiver else {
            drop(receiver);
            return Err(self.refuse_receive());
        };
        let total = poster.measure(segments)?;
        let record = Record::transfer(cookie, DAT_DTO_RECEIVE, 0, false);
        on_each!(&poster.back_end, queue => {
            poster.submit(record, #[inline(always)] |id| queue.post_receive(id, segments))?;
            self.counters.bump_with_bytes(DCNT_EP_POST_RECV, total);
            receiver.unlock();
        });
        Ok(())
    }

    pub(in crate::dat) fn post_bind(
        &self,
        rmr: Handle,
        window: &dyn Window,
        binding: Option<Binding<'_>>,
        ticket: Ticket,
    ) -> Outcome<Key> {
        let record = Record::bind(ticket.cookie, rmr, ticket.is_suppressed());
        let posted = self.sender.lock().as_ref().map(|poster| {
            poster.submit(record, |id| {
                poster
                    .endpoint
                    .bind(id, ticket.send_flags(), window, binding)
            })
        });
        posted.unwrap_or_else(|| Err(self.refuse_request()))
    }

    #[cold]
    fn refuse_request(&self) -> Refusal {
        let control = self.control.lock();
        if control.state == State::Connected && control.parts.request_evd.is_none() {
            return Refusal::state(
                DAT_INVALID_STATE_EP_EVD_REQUEST,
                "the EP has no request EVD",
            );
        }
        Refusal::state(DAT_INVALID_STATE_EP_UNCONNECTED, "the EP is not connected")
    }

    #[cold]
    fn refuse_receive(&self) -> Refusal {
        let parts = &self.control.lock().parts;
        let (subtype, cause) = match parts {
            _ if parts.srq.is_some() => {
                (DAT_INVALID_STATE_SRQ_IN_USE, "the EP receives from an SRQ")
            }
            _ if parts.pz.is_none() => (DAT_INVALID_STATE_EP_PZ, "the EP has no PZ"),
            _ => (DAT_INVALID_STATE_EP_EVD_RECV, "the EP has no receive EVD"),
        };
        Refusal::state(subtype, cause)
    }
}
