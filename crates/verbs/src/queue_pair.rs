//! Reliable and datagram queue pairs.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

use once_cell::sync::OnceCell;
use rdma_sys::ibv_qp_attr_mask as Mask;
use rdma_sys::ibv_qp_state::*;
use rdma_sys::ibv_wr_opcode::*;

use super::completion_queue::CompletionQueue;
use super::domain::Domain;
use super::handle::{Handle, blank};
use super::inline::RegionCache;
use super::libraries::*;
use super::management::ManagementQueuePair;
use super::parts::Reservation;
use super::region::{Region, Window};
use super::shared_queue::SharedQueue;
use super::stand_in::StandIn;
use super::state;
use super::work::{self, PostReceive, PostSend, Posted, atomic, posted, remote};
use fabric::{
    Access, Binding, Key, Operation, Path, PostError, QueuePair as _, QueuePairConfig, Request,
    Segment, SendFlags, Service, Token, own,
};
use sys::error::{ErrorKind, Result};
use sys::hint::rarely;

/// Both ends start from it, so the connection protocols carry none.
const FIRST_SEQUENCE_NUMBER: u32 = 1;
const DEFAULT_INLINE_BYTES: u32 = 256;

pub struct QueuePair {
    qp: Handle<ibv_qp>,
    send: PostSend,
    receive: PostReceive<ibv_qp>,
    /// It sends what is shorter than these, reliably and as datagrams. One of them is raised from 0 in the
    /// state in which it sends, so one comparison checks its state, its service and a length.
    too_long: [AtomicU64; 2],
    is_flushing: AtomicBool,
    stand_in: OnceCell<StandIn>,
    /// Set for the datagram services.
    qkey: Option<u32>,
    send_segments: usize,
    receive_segments: usize,
    longest_transfer: u32,
    inline_bytes: u32,
    regions: RegionCache,
    first_partition_index: u16,
    domain: Arc<Domain>,
    /// The queue pair's async events point to it.
    token: Box<Token>,
    send_room: Reservation,
    _receive_room: Option<Reservation>,
    config: QueuePairConfig,
}

impl QueuePair {
    pub fn new(domain: &Arc<Domain>, config: &QueuePairConfig) -> Result<Self> {
        let context = &domain.context;
        let send_queue: &CompletionQueue = own(&*config.send_queue)?;
        let receive_queue: &CompletionQueue = own(&*config.receive_queue)?;
        let shared_queue = config
            .shared_queue
            .as_deref()
            .map(|queue| own::<SharedQueue>(queue))
            .transpose()?;
        let qkey = match config.service {
            Service::Reliable => None,
            Service::Datagram { qkey } | Service::Management { qkey } => Some(qkey),
        };
        let first_partition_index = context.partition_index(match config.service {
            Service::Management { .. } => context.choice.partition,
            _ => domain.partition,
        })?;
        let token = Box::new(config.token);

        // Some drivers refuse a queue of no entries or no segments.
        let mut request = blank!(ibv_qp_init_attr);
        request.qp_context = (&raw const *token).cast_mut().cast();
        request.qp_type = qkey.map_or(ibv_qp_type::IBV_QPT_RC, |_| ibv_qp_type::IBV_QPT_UD);
        // Drivers round the depth up, and some callers post until the queue is full.
        let most = context.info.limits.completion_depth;
        let mut send_room =
            (send_queue.parts).reserve(config.send_depth.saturating_mul(2).min(most))?;
        request.send_cq = send_room.raw();
        request.cap.max_send_wr = config.send_depth.max(1);
        request.cap.max_send_sge = config.send_segments.max(1);
        if config.send_depth > 0 {
            request.cap.max_inline_data =
                domain.settings.max_inline.unwrap_or(DEFAULT_INLINE_BYTES);
        }
        let mut receive_room = None;
        if let Some(shared_queue) = shared_queue {
            request.srq = shared_queue.raw();
            request.recv_cq = shared_queue.complete_into(receive_queue)?;
        } else {
            let room = receive_queue.parts.reserve(config.receive_depth)?;
            request.recv_cq = receive_room.insert(room).raw();
            request.cap.max_recv_wr = config.receive_depth.max(1);
            request.cap.max_recv_sge = config.receive_segments.max(1);
        }
        let (qp, inline_bytes, granted_depth) = create(domain, request)?;
        send_room.shrink_to(granted_depth.max(config.send_depth));

        let operations = context.adapter.operations();
        let created = Self {
            qp,
            send: work::post_send_of(
                context.info.vendor_id,
                (operations.post_send).expect("libibverbs fills every operation"),
            ),
            receive: operations
                .post_recv
                .expect("libibverbs fills every operation"),
            too_long: Default::default(),
            is_flushing: AtomicBool::new(false),
            stand_in: OnceCell::new(),
            qkey,
            send_segments: config.send_segments as usize,
            receive_segments: config.receive_segments as usize,
            longest_transfer: qkey.map_or(context.info.limits.message_bytes, |_| {
                context.info.mtu.bytes()
            }),
            inline_bytes,
            regions: domain.regions.clone(),
            first_partition_index,
            domain: domain.clone(),
            token,
            send_room,
            _receive_room: receive_room,
            config: config.clone(),
        };
        if shared_queue.is_some() {
            context.last_receives.add(created.number());
        }
        created.initialise(config.service)?;
        Ok(created)
    }

    fn initialise(&self, service: Service) -> Result<()> {
        let context = &self.domain.context;
        let mut attributes = blank!(ibv_qp_attr);
        attributes.port_num = context.info.port;
        attributes.pkey_index = self.first_partition_index;
        let placement = Mask::IBV_QP_PORT | Mask::IBV_QP_PKEY_INDEX;
        let Some(qkey) = self.qkey else {
            attributes.qp_access_flags = self.domain.supported(Access::all() - Access::BIND).bits();
            return self.enter(
                IBV_QPS_INIT,
                &mut attributes,
                placement | Mask::IBV_QP_ACCESS_FLAGS,
            );
        };
        attributes.qkey = qkey;
        attributes.sq_psn = FIRST_SEQUENCE_NUMBER;
        self.enter(IBV_QPS_INIT, &mut attributes, placement | Mask::IBV_QP_QKEY)?;
        self.enter(IBV_QPS_RTR, &mut attributes, Mask(0))?;
        self.enter(IBV_QPS_RTS, &mut attributes, Mask::IBV_QP_SQ_PSN)?;
        self.begin_sending();
        if let Service::Management { qkey } = service {
            // SAFETY: our drop takes it out again.
            let qp =
                unsafe { ManagementQueuePair::new(self.qp.raw(), qkey, attributes.pkey_index) };
            *context.management.lock() = Some(qp);
        }
        Ok(())
    }

    fn enter(
        &self,
        state: ibv_qp_state::Type,
        attributes: &mut ibv_qp_attr,
        mask: Mask,
    ) -> Result<()> {
        // SAFETY: the queue pair is alive.
        unsafe { state::enter(self.qp.raw(), state, attributes, mask) }
    }

    #[inline(always)]
    fn enter_error_state(&self) {
        // SAFETY: the queue pair is alive.
        unsafe { state::flush(self.qp.raw()) }
    }

    fn begin_sending(&self) {
        let too_long = &self.too_long[usize::from(self.qkey.is_some())];
        too_long.store(u64::from(self.longest_transfer) + 1, Release);
    }

    /// Or has been.
    pub(super) fn is_connected(&self) -> bool {
        self.too_long[0].load(Acquire) != 0
    }

    /// For a request that the driver must not see. It is refused if it is too large or of the other service,
    /// and before the connection unless it is to be flushed.
    #[cold]
    #[inline(never)]
    fn stand_in_for(
        &self,
        (segments, length): (usize, u32),
        is_datagram: bool,
    ) -> std::result::Result<&StandIn, PostError> {
        if segments > self.send_segments.max(1) {
            return Err(PostError::TooManySegments);
        } else if length > self.longest_transfer {
            return Err(PostError::TooLong);
        } else if self.qkey.is_some() || is_datagram {
            return Err(PostError::Unsupported);
        }
        if !self.is_flushing.load(Acquire) {
            return Err(PostError::NotConnected);
        }
        let (queue, config) = (self.send_room.raw(), &self.config);
        // SAFETY: we keep the domain, the queue and the token for longer than the stand-in.
        let create =
            || unsafe { StandIn::new(&self.domain, queue, config.send_depth, &self.token) };
        self.stand_in.get_or_try_init(create).map_err(|error| {
            log::error!("a request cannot be flushed: {error}");
            PostError::Device(libc::EIO)
        })
    }

    #[inline(always)]
    fn fits_inline(&self, request: &Request<'_>) -> bool {
        // An empty list is null, and a driver may take inline data from its first entry unasked.
        !request.segments.is_empty()
            && request.length <= self.inline_bytes
            && (request.segments.iter()).all(|segment| self.regions.covers(segment))
    }

    /// # Safety
    /// `work` must hold the members that all opcodes have, and those of its own.
    #[inline(always)]
    unsafe fn submit(&self, work: *mut ibv_send_wr) -> c_int {
        // SAFETY: the caller's promise. The adapter checks the keys of whatever is not inline.
        unsafe { (self.send)(self.qp.raw(), work, MaybeUninit::uninit().as_mut_ptr()) }
    }

    /// # Safety
    /// As for `submit`.
    #[cold]
    #[inline(never)]
    unsafe fn refresh_and_submit(&self, segments: &[Segment], work: *mut ibv_send_wr) -> c_int {
        self.domain.copies.refresh(segments);
        // SAFETY: the caller's promise.
        unsafe { self.submit(work) }
    }
}

impl Drop for QueuePair {
    fn drop(&mut self) {
        let context = &self.domain.context;
        if self.config.shared_queue.is_some() {
            context.last_receives.remove(self.number());
        }
        if let Service::Management { .. } = self.config.service {
            (context.management.lock()).take_if(|qp| qp.number == self.number());
        }
    }
}

/// Asks for less and less inline data until the device agrees, and returns that size and the send
/// queue's depth. No attribute gives the limit, and on some adapters it depends on the depth.
fn create(domain: &Domain, request: ibv_qp_init_attr) -> Result<(Handle<ibv_qp>, u32, u32)> {
    let mut inline_bytes = request.cap.max_inline_data;
    loop {
        let mut attempt = request;
        attempt.cap.max_inline_data = inline_bytes;
        // SAFETY: the queue pair's holder keeps the domain, the queues and the token.
        match unsafe { (domain.context.adapter).create_queue_pair(domain.raw(), &mut attempt) } {
            Ok(qp) => return Ok((qp, inline_bytes, attempt.cap.max_send_wr)),
            // A send queue that the inline data makes too large is EINVAL or ENOMEM, by driver.
            Err(error)
                if matches!(error.kind, ErrorKind::Invalid | ErrorKind::Exhausted)
                    && inline_bytes > 0 =>
            {
                inline_bytes = if inline_bytes > 32 {
                    inline_bytes / 2
                } else {
                    0
                };
            }
            Err(error) => return Err(error),
        }
    }
}

impl fabric::QueuePair for QueuePair {
    fn number(&self) -> u32 {
        // SAFETY: the queue pair is alive, and its number never changes.
        unsafe { (*self.qp.raw()).qp_num }
    }

    fn connect(&self, path: &Path) -> Result<()> {
        let context = &self.domain.context;
        let (settings, limits) = (&self.domain.settings, &context.info.limits);
        let mut attributes = blank!(ibv_qp_attr);
        attributes.ah_attr = self.domain.address_vector(&path.route)?;
        attributes.dest_qp_num = path.queue_pair;
        attributes.path_mtu = path.mtu.code().into();
        attributes.rq_psn = FIRST_SEQUENCE_NUMBER;
        attributes.max_dest_rd_atomic = path.reads_in.min(limits.reads_in);
        attributes.min_rnr_timer = settings.rnr_timer;
        // The key may have moved since the queue pair was made.
        attributes.pkey_index = context.partition_index(self.domain.partition)?;
        let moved = match attributes.pkey_index == self.first_partition_index {
            true => Mask(0),
            false => Mask::IBV_QP_PKEY_INDEX,
        };
        let to_receive = Mask::IBV_QP_AV
            | moved
            | Mask::IBV_QP_DEST_QPN
            | Mask::IBV_QP_PATH_MTU
            | Mask::IBV_QP_RQ_PSN
            | Mask::IBV_QP_MAX_DEST_RD_ATOMIC
            | Mask::IBV_QP_MIN_RNR_TIMER;
        self.enter(IBV_QPS_RTR, &mut attributes, to_receive)?;

        attributes.sq_psn = FIRST_SEQUENCE_NUMBER;
        attributes.max_rd_atomic = path.reads_out.min(limits.reads_out);
        attributes.timeout = settings
            .ack_timer
            .max(context.adapter.attributes.local_ca_ack_delay);
        attributes.retry_cnt = match context.adapter.is_soft_roce() {
            // It takes 7 as endless, and would never notice a dead peer.
            true => settings.ack_retry.min(6),
            false => settings.ack_retry,
        };
        attributes.rnr_retry = settings.rnr_retry;
        let to_send = Mask::IBV_QP_SQ_PSN
            | Mask::IBV_QP_MAX_QP_RD_ATOMIC
            | Mask::IBV_QP_TIMEOUT
            | Mask::IBV_QP_RETRY_CNT
            | Mask::IBV_QP_RNR_RETRY;
        self.enter(IBV_QPS_RTS, &mut attributes, to_send)?;
        self.begin_sending();
        Ok(())
    }

    fn flush(&self) {
        self.is_flushing.store(true, SeqCst);
        self.enter_error_state();
        if self.config.shared_queue.is_some() {
            self.domain.context.last_receives.note_flush(self.number());
        }
    }

    fn drain(&self) {
        self.flush();
        // A queue pair that was never connected has taken no receive.
        if self.is_connected() {
            self.domain.context.last_receives.wait(self.number());
        }
    }

    #[inline(always)]
    fn post_send(&self, request: &Request<'_>) -> Posted {
        let size @ (segments, length) = (request.segments.len(), request.length);
        let is_datagram = matches!(request.operation, Operation::Datagram { .. });
        if segments > self.send_segments.max(1)
            || u64::from(length) >= self.too_long[usize::from(is_datagram)].load(Acquire)
        {
            return self.stand_in_for(size, is_datagram)?.flush(request.id);
        }
        let mut work = MaybeUninit::<ibv_send_wr>::uninit();
        let work = work.as_mut_ptr();
        // SAFETY: each arm writes the members that belong to its opcode. Drivers act on no others.
        unsafe {
            let (opcode, has_payload) = match request.operation {
                Operation::Send => (IBV_WR_SEND, true),
                Operation::Write(target) => {
                    (*work).wr.rdma = remote(target);
                    (IBV_WR_RDMA_WRITE, true)
                }
                Operation::WriteWithImmediate(target, immediate) => {
                    (*work).wr.rdma = remote(target);
                    (*work).imm_data_invalidated_rkey_union.imm_data = immediate;
                    (IBV_WR_RDMA_WRITE_WITH_IMM, true)
                }
                Operation::Read(source) => {
                    (*work).wr.rdma = remote(source);
                    (IBV_WR_RDMA_READ, false)
                }
                Operation::Atomic(word, operation) => {
                    let (opcode, operands) =
                        operation.encode(IBV_WR_ATOMIC_FETCH_AND_ADD, IBV_WR_ATOMIC_CMP_AND_SWP);
                    (*work).wr.atomic = atomic(word, operands);
                    (opcode, false)
                }
                Operation::Datagram { to, queue_pair } => {
                    let Some(remote_qkey) = self.qkey.filter(|_| !to.of_driver().is_null()) else {
                        return Err(PostError::Unsupported);
                    };
                    (*work).wr.ud = ud_t {
                        ah: to.of_driver().cast(),
                        remote_qpn: queue_pair,
                        remote_qkey,
                    };
                    (IBV_WR_SEND, true)
                }
            };
            (*work).wr_id = request.id;
            (*work).next = ptr::null_mut();
            (*work).sg_list = work::scatter_list(request.segments);
            (*work).num_sge = request.segments.len() as c_int;
            (*work).opcode = opcode;
            (*work).send_flags = request.flags.bits();
            posted(if has_payload && self.fits_inline(request) {
                (*work).send_flags |= ibv_send_flags::IBV_SEND_INLINE.0;
                self.submit(work)
            } else if has_payload && self.domain.copies.has_any() {
                self.refresh_and_submit(request.segments, work)
            } else {
                self.submit(work)
            })
        }
    }

    #[inline(always)]
    fn post_receive(&self, id: u64, segments: &[Segment]) -> Posted {
        if segments.len() > self.receive_segments.max(1) {
            rarely();
            return Err(PostError::TooManySegments);
        }
        // SAFETY: the queue pair is alive, and the function is its driver's.
        unsafe { work::post_receive(self.receive, self.qp.raw(), id, segments) }?;
        // Soft-RoCE has no doorbell for receives, and flushes them only on entering the state.
        if self.is_flushing.load(Acquire) {
            self.enter_error_state();
        }
        Ok(())
    }

    fn bind(
        &self,
        id: u64,
        flags: SendFlags,
        window: &dyn fabric::Window,
        binding: Option<Binding<'_>>,
    ) -> std::result::Result<Key, PostError> {
        let window = own::<Window>(window)
            .ok()
            .filter(|_| self.qkey.is_none())
            .ok_or(PostError::Unsupported)?;
        if !self.is_connected() {
            // SAFETY: the window is alive.
            let unchanged = Key(unsafe { (*window.window.raw()).rkey });
            return (self.stand_in_for((0, 0), false)?.flush(id)).map(|()| unchanged);
        }
        let bind_info = match binding {
            None => window.unbound(),
            Some(binding) => ibv_mw_bind_info {
                mr: own::<Region>(binding.region)
                    .map_err(|_| PostError::Unsupported)?
                    .region
                    .raw(),
                addr: binding.address,
                length: binding.length,
                mw_access_flags: self
                    .domain
                    .supported(binding.access - Access::LOCAL_WRITE - Access::BIND)
                    .bits(),
            },
        };
        let send_flags = (flags - SendFlags::SOLICITED).bits();
        let mut request = ibv_mw_bind {
            wr_id: id,
            send_flags,
            bind_info,
        };
        let window = window.window.raw();
        // SAFETY: the queue pair, the window and the region are alive. The driver stores the new key.
        unsafe {
            posted(ibv_bind_mw(self.qp.raw(), window, &mut request))?;
            Ok(Key((*window).rkey))
        }
    }
}
