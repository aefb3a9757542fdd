//! Shared receive queues.

use std::sync::Arc;

use parking_lot::Mutex;

use super::completion_queue::CompletionQueue;
use super::domain::Domain;
use super::fork;
use super::handle::{Handle, blank, check};
use super::libraries::*;
use super::parts::Reservation;
use super::work::{self, PostReceive, Posted};
use fabric::{PostError, Segment};
use sys::error::{Error, ErrorKind, Result};
use sys::hint::rarely;

pub struct SharedQueue {
    queue: Handle<ibv_srq>,
    post: PostReceive<ibv_srq>,
    segments: usize,
    room: Mutex<Room>,
    domain: Arc<Domain>,
}

struct Room {
    capacity: u32,
    /// One in each completion queue that its receives may reach.
    reservations: Vec<Reservation>,
}

impl SharedQueue {
    pub fn new(domain: &Arc<Domain>, depth: u32, segments: u32) -> Result<Self> {
        let mut request = blank!(ibv_srq_init_attr);
        request.attr.max_wr = depth.max(1);
        request.attr.max_sge = segments.max(1);
        let post = domain.context.adapter.operations().post_srq_recv;
        // SAFETY: the domain is alive.
        let queue = fork::held_off(|| unsafe { ibv_create_srq(domain.raw(), &mut request) });
        Ok(Self {
            queue: Handle::new("ibv_create_srq", queue, ibv_destroy_srq)?,
            post: post.expect("libibverbs fills every operation"),
            segments: segments as usize,
            room: Mutex::new(Room {
                capacity: (request
                    .attr
                    .max_wr
                    .min(domain.context.info.limits.shared_queue_depth))
                .max(depth),
                reservations: Vec::new(),
            }),
            domain: domain.clone(),
        })
    }

    #[inline(always)]
    pub fn raw(&self) -> *mut ibv_srq {
        self.queue.raw()
    }

    /// The part of `queue` that has room for all of this queue's receives.
    pub fn complete_into(&self, queue: &CompletionQueue) -> Result<*mut ibv_cq> {
        let room = &mut *self.room.lock();
        room.reservations.retain(|held| !held.is_void());
        if let Some(held) = (room.reservations.iter()).find(|held| held.is_in(&queue.parts)) {
            return Ok(held.raw());
        }
        let reservation = queue.parts.reserve(room.capacity)?;
        let part = reservation.raw();
        room.reservations.push(reservation);
        Ok(part)
    }

    fn grow(&self, room: &mut Room, depth: u32) -> Result<()> {
        (room.reservations.iter_mut()).try_for_each(|held| held.grow_to(depth))?;
        let mut attributes = blank!(ibv_srq_attr);
        attributes.max_wr = depth;
        let mask = ibv_srq_attr_mask::IBV_SRQ_MAX_WR.0 as i32;
        // SAFETY: the queue is alive, and the driver locks it against posts.
        let status =
            fork::held_off(|| unsafe { ibv_modify_srq(self.raw(), &mut attributes, mask) });
        check("ibv_modify_srq", status)?;
        room.capacity = depth;
        Ok(())
    }
}

impl fabric::SharedQueue for SharedQueue {
    #[inline(always)]
    fn post_receive(&self, id: u64, segments: &[Segment]) -> Posted {
        if segments.len() > self.segments {
            rarely();
            return Err(PostError::TooManySegments);
        }
        // SAFETY: the queue is alive, and the function is its driver's.
        unsafe { work::post_receive(self.post, self.raw(), id, segments) }
    }

    fn resize(&self, depth: u32) -> Result<()> {
        let room = &mut *self.room.lock();
        if depth <= room.capacity {
            return Ok(());
        }
        let context = &self.domain.context;
        if context.adapter.attributes.device_cap_flags
            & ibv_device_cap_flags::IBV_DEVICE_SRQ_RESIZE.0
            == 0
        {
            let (device, capacity) = (&context.info.name, room.capacity);
            let cause =
                format!("{device} cannot grow a shared receive queue; this one holds {capacity}");
            return Err(Error::new(ErrorKind::Exhausted, cause));
        }
        self.grow(room, depth).inspect_err(|_| {
            (room.reservations.iter_mut()).for_each(|held| held.shrink_to(room.capacity));
        })
    }
}
