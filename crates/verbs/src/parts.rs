//! The device's queues behind one completion queue, and the room in them.
//!
//! An overrun ends every connection on a queue, so each work queue reserves room for all that it
//! may flush at once. Where the device's queue cannot grow, later work queues get another one.

use std::ffi::c_int;
use std::ptr::{self, NonNull};
use std::sync::atomic::{
    AtomicPtr, AtomicUsize,
    Ordering::{Acquire, Relaxed, Release},
};
use std::sync::{Arc, Weak};

use once_cell::sync::OnceCell;
use parking_lot::Mutex;

use super::context::Context;
use super::fork;
use super::handle::{Handle, check, non_blocking};
use super::libraries::*;
use fabric::Token;
use sys::error::{Error, ErrorKind, Result};
use sys::standard_streams;

/// Each holds twice as much as the one before, up to the device's limit.
const MOST_PARTS: usize = 64;

pub struct Parts {
    first: Handle<ibv_cq>,
    /// Filled in order, under `rooms`.
    others: [OnceCell<Handle<ibv_cq>>; MOST_PARTS - 1],
    /// `first`, until there are others.
    only: AtomicPtr<ibv_cq>,
    /// The part that the next poll begins with.
    turn: AtomicUsize,
    poll: unsafe extern "C" fn(*mut ibv_cq, c_int, *mut ibv_wc) -> c_int,
    /// It serves all the parts.
    pub channel: Handle<ibv_comp_channel>,
    /// Boxed, since the parts' async events point to it.
    pub token: Box<Token>,
    rooms: Mutex<Vec<Room>>,
    context: Arc<Context>,
}

struct Room {
    capacity: u32,
    reserved: u32,
}

/// Room in one part for the completions of one work queue.
pub struct Reservation {
    parts: Weak<Parts>,
    place: usize,
    depth: u32,
}

impl Parts {
    pub fn new(context: &Arc<Context>, depth: u32, token: Token) -> Result<Arc<Self>> {
        let device = context.adapter.raw();
        check_depth(context, depth)?;
        standard_streams::reserve();
        // SAFETY: the device is open.
        let (channel, poll) = unsafe { (ibv_create_comp_channel(device), (*device).ops.poll_cq) };
        let channel = Handle::new("ibv_create_comp_channel", channel, ibv_destroy_comp_channel)?;
        // SAFETY: the channel is open.
        unsafe { non_blocking((*channel.raw()).fd) }?;
        let token = Box::new(token);
        let (first, room) = create(context, depth, &token, &channel)?;
        Ok(Arc::new(Self {
            only: AtomicPtr::new(first.raw()),
            first,
            others: [const { OnceCell::new() }; _],
            turn: AtomicUsize::new(0),
            poll: poll.expect("libibverbs fills every operation"),
            channel,
            token,
            rooms: Mutex::new(vec![room]),
            context: context.clone(),
        }))
    }

    fn all(&self) -> impl Iterator<Item = &Handle<ibv_cq>> {
        std::iter::once(&self.first).chain(self.others.iter().map_while(OnceCell::get))
    }

    fn raw(&self, place: usize) -> *mut ibv_cq {
        self.all().nth(place).expect("parts never go").raw()
    }

    /// Takes one completion, if there is any.
    ///
    /// # Safety
    /// `entry` must be writable.
    #[inline(always)]
    pub unsafe fn take(&self, entry: *mut ibv_wc) -> bool {
        // SAFETY: the caller's promise, and the part is alive.
        unsafe {
            match NonNull::new(self.only.load(Acquire)) {
                Some(only) => (self.poll)(only.as_ptr(), 1, entry) > 0,
                None => self.take_in_turn(entry),
            }
        }
    }

    /// # Safety
    /// As for `take`.
    #[cold]
    #[inline(never)]
    unsafe fn take_in_turn(&self, entry: *mut ibv_wc) -> bool {
        let (turn, parts) = (self.turn.load(Relaxed), || self.all().enumerate());
        let found = (parts().skip(turn).chain(parts().take(turn)))
            // SAFETY: the caller's promise, and the part is alive.
            .find(|(_, part)| unsafe { (self.poll)(part.raw(), 1, entry) } > 0);
        found
            .map(|(place, _)| self.turn.store(place + 1, Relaxed))
            .is_some()
    }

    pub fn request_notification(&self) -> Result<()> {
        self.all().try_for_each(request_notification)
    }

    pub fn reserve(self: &Arc<Self>, depth: u32) -> Result<Reservation> {
        check_depth(&self.context, depth)?;
        let rooms = &mut *self.rooms.lock();
        let last = rooms.len() - 1;
        let has_room = |room: &Room| room.capacity - room.reserved >= depth;
        let place = match rooms.iter().position(has_room) {
            Some(place) => place,
            None if self.make_room(last, &mut rooms[last], depth).is_ok() => last,
            None => {
                rooms.push(self.add_part(last, depth.max(self.doubled(&rooms[last])))?);
                last + 1
            }
        };
        rooms[place].reserved += depth;
        Ok(Reservation {
            parts: Arc::downgrade(self),
            place,
            depth,
        })
    }

    fn doubled(&self, room: &Room) -> u32 {
        (room.capacity.saturating_mul(2)).min(self.context.info.limits.completion_depth)
    }

    fn add_part(&self, last: usize, depth: u32) -> Result<Room> {
        let vacancy = self.others.get(last).ok_or_else(|| {
            let cause = format!(
                "the EVD has its limit of {MOST_PARTS} of the device's completion queues, and all \
                 are taken; spread the endpoints over more EVDs"
            );
            Error::new(ErrorKind::Exhausted, cause)
        })?;
        let (part, room) = create(&self.context, depth, &self.token, &self.channel)?;
        // A thread may be asleep on the other parts already.
        request_notification(&part)?;
        vacancy.get_or_init(|| part);
        self.only.store(ptr::null_mut(), Release);
        Ok(room)
    }

    /// Grows a part, if it must, so that `more` can be reserved in it.
    fn make_room(&self, place: usize, room: &mut Room, more: u32) -> Result<()> {
        let needed = room.reserved.saturating_add(more);
        if needed > room.capacity {
            check_depth(&self.context, needed)?;
            let (part, depth) = (self.raw(place), needed.max(self.doubled(room)));
            // SAFETY: the part is alive, and the driver locks it against polls.
            let status = fork::held_off(|| unsafe { ibv_resize_cq(part, depth as c_int) });
            check("ibv_resize_cq", status)?;
            // SAFETY: only a resize writes the field, under `rooms`.
            room.capacity = depth.max(unsafe { (*part).cqe } as u32);
        }
        Ok(())
    }
}

impl Reservation {
    /// The part that the work queue must complete into. Its completion queue must be alive.
    pub fn raw(&self) -> *mut ibv_cq {
        let parts = self.parts.upgrade();
        parts.expect("the caller holds it").raw(self.place)
    }

    pub fn is_in(&self, parts: &Arc<Parts>) -> bool {
        self.parts.as_ptr() == Arc::as_ptr(parts)
    }

    pub fn is_void(&self) -> bool {
        self.parts.strong_count() == 0
    }

    /// A work queue cannot move to another part, so this fails if its own cannot grow.
    pub fn grow_to(&mut self, depth: u32) -> Result<()> {
        if let Some(parts) = self.parts.upgrade().filter(|_| depth > self.depth) {
            let (room, more) = (&mut parts.rooms.lock()[self.place], depth - self.depth);
            parts.make_room(self.place, room, more).map_err(|error| {
                let cause = format!("a completion queue cannot grow by {more} entries: {error}");
                Error::new(ErrorKind::Exhausted, cause)
            })?;
            room.reserved += more;
            self.depth = depth;
        }
        Ok(())
    }

    pub fn shrink_to(&mut self, depth: u32) {
        if let Some(parts) = self.parts.upgrade().filter(|_| depth < self.depth) {
            parts.rooms.lock()[self.place].reserved -= self.depth - depth;
            self.depth = depth;
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.shrink_to(0);
    }
}

/// The token and the channel must outlive the part.
fn create(
    context: &Context,
    depth: u32,
    token: &Token,
    channel: &Handle<ibv_comp_channel>,
) -> Result<(Handle<ibv_cq>, Room)> {
    let token = std::ptr::from_ref(token).cast_mut().cast();
    // SAFETY: `Parts` drops both after its queues.
    let part = unsafe { (context.adapter).create_completion_queue(depth, token, channel.raw()) }?;
    let room = Room {
        // SAFETY: the part was just made.
        capacity: depth.max(unsafe { (*part.raw()).cqe } as u32),
        reserved: 0,
    };
    Ok((part, room))
}

fn request_notification(part: &Handle<ibv_cq>) -> Result<()> {
    // SAFETY: the part is alive.
    let status = unsafe { ibv_req_notify_cq(part.raw(), 0) };
    check("ibv_req_notify_cq", status)
}

fn check_depth(context: &Context, depth: u32) -> Result<()> {
    let most = context.info.limits.completion_depth;
    if depth > most {
        let cause = format!("a completion queue of {depth} entries is over the device's {most}");
        return Err(Error::new(ErrorKind::Exhausted, cause));
    }
    Ok(())
}
