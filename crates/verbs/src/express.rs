//! Posts of one segment, through a work request that is kept ready.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;

use rdma_sys::ibv_wr_opcode::{IBV_WR_RDMA_WRITE, IBV_WR_SEND};
use rdma_sys::*;

use super::handle::blank;
use super::inline::Voucher;
use super::queue_pair::QueuePair;
use super::work::{PostReceive, PostSend, Posted, posted, remote, scatter_list};
use fabric::{RemoteAddress, Segment, SendFlags, express};
use sys::cancellation;

pub struct Sender {
    work: ibv_send_wr,
    refused: *mut ibv_send_wr,
    raw: *mut ibv_qp,
    post: PostSend,
    is_cancellation_point: bool,
    inline_bytes: u32,
    voucher: Voucher<'static>,
    _pair: Arc<QueuePair>,
}

// SAFETY: the pointers lead to the pair, which is thread-safe, or are set anew for each post.
unsafe impl Send for Sender {}

impl Sender {
    pub fn new(pair: Arc<QueuePair>) -> Option<Self> {
        let is_plain = pair.qkey.is_none() && pair.send_segments > 0 && pair.can_send();
        let mut work = blank!(ibv_send_wr);
        work.num_sge = 1;
        // SAFETY: the pair keeps its context, and we keep the pair.
        let regions = unsafe { &*ptr::from_ref(&pair.domain.context.regions) };
        is_plain.then(|| Self {
            work,
            refused: ptr::null_mut(),
            raw: pair.pair.raw(),
            post: pair.send,
            is_cancellation_point: pair.is_cancellation_point,
            inline_bytes: pair.inline_bytes,
            voucher: regions.voucher(pair.domain.tag),
            _pair: pair,
        })
    }

    #[inline(always)]
    fn submit(
        &mut self,
        opcode: ibv_wr_opcode::Type,
        id: u64,
        from: &Segment,
        flags: SendFlags,
    ) -> Posted {
        let mut flags = flags.bits();
        let segment = *from;
        if segment.length <= self.inline_bytes && self.voucher.vouches_for(&segment) {
            flags |= ibv_send_flags::IBV_SEND_INLINE.0;
        }
        self.work.wr_id = id;
        self.work.sg_list = scatter_list(std::slice::from_ref(from));
        (self.work.opcode, self.work.send_flags) = (opcode, flags);
        posted(match self.is_cancellation_point {
            true => self.post_uncancelled(),
            false => self.post(),
        })
    }

    #[inline(always)]
    fn post(&mut self) -> c_int {
        // SAFETY: the pair is alive and the function is its driver's. The adapter checks the key of
        // whatever is not inline.
        unsafe { (self.post)(self.raw, &mut self.work, &mut self.refused) }
    }

    #[inline(never)]
    fn post_uncancelled(&mut self) -> c_int {
        cancellation::held_off(|| self.post())
    }
}

impl express::Sender for Sender {
    #[inline(always)]
    fn send(&mut self, id: u64, from: &Segment, flags: SendFlags) -> Posted {
        self.submit(IBV_WR_SEND, id, from, flags)
    }

    #[inline(always)]
    fn write(&mut self, id: u64, from: &Segment, to: RemoteAddress, flags: SendFlags) -> Posted {
        self.work.wr.rdma = remote(to);
        self.submit(IBV_WR_RDMA_WRITE, id, from, flags)
    }
}

pub struct Receiver {
    work: ibv_recv_wr,
    raw: *mut ibv_qp,
    post: PostReceive<ibv_qp>,
    pair: Arc<QueuePair>,
}

// SAFETY: as for the sender.
unsafe impl Send for Receiver {}

impl Receiver {
    pub fn new(pair: Arc<QueuePair>) -> Option<Self> {
        let mut work = blank!(ibv_recv_wr);
        work.num_sge = 1;
        (pair.receive_segments > 0).then(|| Self {
            work,
            raw: pair.pair.raw(),
            post: pair.receive,
            pair,
        })
    }
}

impl express::Receiver for Receiver {
    #[inline(always)]
    fn receive(&mut self, id: u64, into: &Segment) -> Posted {
        if into.length == 0 {
            express::rarely();
            return fabric::QueuePair::post_receive(&*self.pair, id, &[]);
        }
        self.work.wr_id = id;
        self.work.sg_list = scatter_list(std::slice::from_ref(into));
        let mut refused = MaybeUninit::uninit();
        // SAFETY: the pair is alive and the function is its driver's. The adapter checks the key.
        posted(unsafe { (self.post)(self.raw, &mut self.work, refused.as_mut_ptr()) })?;
        self.pair.flush_late_receive();
        Ok(())
    }
}
