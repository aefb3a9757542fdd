//! Posts of one segment.

use std::sync::Arc;

use super::queue_pair::QueuePair;
use super::work::Posted;
use fabric::{Operation, QueuePair as _, RemoteAddress, Request, Segment, SendFlags, express};

pub struct Sender(Arc<QueuePair>);

impl Sender {
    pub fn new(pair: Arc<QueuePair>) -> Option<Self> {
        pair.is_connected().then_some(Self(pair))
    }

    #[inline(always)]
    fn post(&self, operation: Operation<'_>, id: u64, from: &Segment, flags: SendFlags) -> Posted {
        self.0.post_send(&Request {
            id,
            operation,
            segments: std::slice::from_ref(from),
            length: from.length,
            flags,
        })
    }
}

impl express::Sender for Sender {
    #[inline(always)]
    fn send(&mut self, id: u64, from: &Segment, flags: SendFlags) -> Posted {
        self.post(Operation::Send, id, from, flags)
    }

    #[inline(always)]
    fn write(&mut self, id: u64, from: &Segment, to: RemoteAddress, flags: SendFlags) -> Posted {
        self.post(Operation::Write(to), id, from, flags)
    }
}

pub struct Receiver(Arc<QueuePair>);

impl Receiver {
    pub fn new(pair: Arc<QueuePair>) -> Option<Self> {
        Some(Self(pair))
    }
}

impl express::Receiver for Receiver {
    #[inline(always)]
    fn receive(&mut self, id: u64, into: &Segment) -> Posted {
        self.0.post_receive(id, std::slice::from_ref(into))
    }
}

impl express::Poller for &super::completion_queue::CompletionQueue {
    #[inline(always)]
    fn poll_for(self, claim: impl Fn(u64, Option<u32>) -> bool) -> express::Polled {
        let mut entry = std::mem::MaybeUninit::<rdma_sys::ibv_wc>::uninit();
        let entry = entry.as_mut_ptr();
        // SAFETY: the entry is read only after the driver has filled it, and only where it is valid.
        unsafe {
            if !self.parts.take(entry) {
                return express::Polled::Empty;
            }
            let completion = super::work::completion(entry);
            let is_plain = completion.status == fabric::Status::Success
                && completion.arrival == fabric::Arrival::Message;
            let is_receive = || (*entry).opcode & rdma_sys::ibv_wc_opcode::IBV_WC_RECV != 0;
            match is_plain && claim(completion.id, is_receive().then_some(completion.length)) {
                true => express::Polled::Claimed,
                false => express::Polled::Unclaimed(completion),
            }
        }
    }
}
