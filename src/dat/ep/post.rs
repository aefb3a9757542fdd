//! The data path's way down.

use dat_abi::*;
use fabric::{Binding, Key, Operation, QueuePair as _, Request, Segment, Window};
use sys::biased::BiasedGuard;
use sys::hint::{apart, rarely};

use super::datagram::unknown_address_handle;
use super::endpoint::Ep;
use super::poster::{Poster, Ticket};
use super::state::State;
use crate::dat::handle::Handle;
use crate::dat::outstanding::Record;
use crate::dat::refusal::{Outcome, Refusal};
use crate::transport::back_end::Fabric;

const ATOMIC_BYTES: u32 = 8;

/// One of an endpoint's two queues, locked.
pub type Locked<'a> = BiasedGuard<'a, Option<Poster>>;

impl Ep {
    /// `sender` is this endpoint's.
    #[inline(always)]
    pub fn post<F: Fabric>(
        &self,
        sender: Locked<'_>,
        operation: Operation<'_>,
        segments: &[Segment],
        ticket: Ticket,
    ) -> Outcome {
        if let Some(poster) = &*sender
            && let Some(queue) = F::queue_pair(&poster.back_end)
        {
            poster.post(
                operation,
                segments,
                ticket,
                #[inline(always)]
                |it| queue.post_send(it),
            )?;
            sender.unlock();
            return Ok(());
        }
        rarely();
        apart(move || {
            let Some(poster) = &*sender else {
                drop(sender);
                return Err(self.refuse_request());
            };
            poster.post(operation, segments, ticket, |it| {
                poster.endpoint.post_send(it)
            })
        })
    }

    /// The old value lands at the start of `result`.
    pub fn post_atomic<F: Fabric>(
        &self,
        operation: Operation<'_>,
        result: Segment,
        ticket: Ticket,
    ) -> Outcome {
        if result.length < ATOMIC_BYTES {
            let cause = format!("an atomic needs 8 local bytes, not {}", { result.length });
            return Err(Refusal::new(DAT_LENGTH_ERROR, DAT_NO_SUBTYPE, cause));
        }
        let word = Segment {
            length: ATOMIC_BYTES,
            ..result
        };
        self.post::<F>(self.sender.lock(), operation, &[word], ticket)
    }

    pub fn post_datagram<F: Fabric>(
        &self,
        address_handle: u32,
        queue_pair: u32,
        segments: &[Segment],
        ticket: Ticket,
    ) -> Outcome {
        let sender = self.sender.lock();
        if sender.is_none() {
            drop(sender);
            return Err(self.refuse_request());
        }
        let handles = self.ia.adapter.address_handles.read();
        let to = (handles.get(address_handle)).ok_or_else(unknown_address_handle)?;
        let datagram = Operation::Datagram { to, queue_pair };
        self.post::<F>(sender, datagram, segments, ticket)
    }

    /// `receiver` is this endpoint's.
    #[inline(always)]
    pub fn post_receive<F: Fabric>(
        &self,
        receiver: Locked<'_>,
        segments: &[Segment],
        cookie: u64,
    ) -> Outcome {
        if let Some(poster) = &*receiver
            && let Some(queue) = F::queue_pair(&poster.back_end)
        {
            poster.post_receive(
                segments,
                cookie,
                #[inline(always)]
                |id| queue.post_receive(id, segments),
            )?;
            receiver.unlock();
            return Ok(());
        }
        rarely();
        apart(move || {
            let Some(poster) = &*receiver else {
                drop(receiver);
                return Err(self.refuse_receive());
            };
            let post = |id| poster.endpoint.post_receive(id, segments);
            poster.post_receive(segments, cookie, post)
        })
    }

    /// The window's new key. `None` if the connection has ended, and the bind is only flushed.
    pub(in crate::dat) fn post_bind(
        &self,
        rmr: Handle,
        window: &dyn Window,
        binding: Option<Binding<'_>>,
        ticket: Ticket,
    ) -> Outcome<Option<Key>> {
        let state = self.control.lock().state;
        let has_ended = matches!(state, State::DisconnectPending | State::Disconnected);
        let record = Record::bind(ticket.cookie, rmr, ticket.is_suppressed());
        let posted = self.sender.lock().as_ref().map(|poster| {
            let (endpoint, flags) = (&poster.endpoint, ticket.send_flags());
            poster.submit(record, |id| match has_ended {
                false => endpoint.bind(id, flags, window, binding).map(Some),
                // A device may change the window as the bind is posted, so an empty write takes its turn.
                true => {
                    let empty = Request {
                        flags,
                        ..cm::Probe::request(id)
                    };
                    endpoint.post_send(&empty).map(|()| None)
                }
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
