//! The two ends of a link: the [`Link`] of a client, and the [`Session`] of the daemon.

use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::copies::{Copies, CopyRequest, Progress};
use super::pool::PoolMaker;
use super::waiting::await_input;
use fabric::{Memory, Sleep};
use sys::error::Result;
use sys::on_drop::OnDrop;

/// Of one node.
pub const MOST_CLIENTS: usize = 2048;

/// The longest message that [`Link::post`] takes: a SEND with its inline data.
pub const POSTED_BYTES: usize = 400;

/// Each is a reliable byte stream in both directions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// OP: requests and their replies.
    Operations,
    /// EV: events, and the client's RTU and REJECT.
    Events,
}

/// The client's end. Once the daemon has gone, calls fail with [`ErrorKind::Unreachable`]. None is
/// a cancellation point.
pub trait Link: Send + Sync {
    /// Sends one whole message, waiting for room. Threads do not interleave.
    fn send(&self, channel: Channel, message: &[u8]) -> Result<()>;
    /// Sends a SEND message: through the send ring if there is one, else on OP.
    fn post(&self, message: &[u8]) -> Result<()> {
        self.send(Channel::Operations, message)
    }
    /// Fills `reply` from OP, waiting for it. One thread at a time.
    fn receive_reply(&self, reply: &mut [u8]) -> Result<()>;

    /// Takes what has arrived on EV, which may end inside a message. It never waits, and on the
    /// Unix link it makes no system call when idle. One thread at a time.
    fn receive_events(&self, into: &mut [u8]) -> Result<usize>;
    /// Has these [orders](Session::orders_of) carried out, and says whether all have succeeded.
    /// Where the daemon copies, there are none.
    fn finish_orders(&self, _numbers: Range<u64>) -> bool {
        true
    }
    /// For a thread that polls in vain: the daemon may be waiting for this very core.
    fn give_way(&self, _vain_polls: u32) {}
    /// Asks that the next event make `descriptor` readable. Call `receive_events` once more
    /// afterwards, then sleep.
    fn arm(&self) {}
    /// Readable after `arm` when an event comes, and always when the link has ended.
    fn descriptor(&self) -> BorrowedFd<'_>;
    /// Call when `descriptor` was readable, before `receive_events`.
    fn on_readable(&self) {}
    /// A sleep that the next event ends, for any number of threads. Call `receive_events` once more
    /// before it. `None` where the daemon can wake nobody but through `descriptor`.
    fn sleep_until_event(&self) -> Option<Sleep> {
        None
    }
    /// Ends those sleeps, also the ones that have not begun yet.
    fn end_sleeps(&self) {}
    /// Tells the daemon that the link is over, ahead of the drop, where the link can. No copy
    /// is then under way, and none starts.
    fn hang_up(&self) {}

    /// Opens `memory` to the daemon's copies.
    fn register(&self, memory: Memory) -> Result<Window>;

    /// The `addr` for MMAP_ALLOC. `None` means that the request is not to be made: on the Unix link
    /// all of OP is a ring in shared memory from the start.
    fn offer_ring(&self) -> Option<u64> {
        None
    }
    /// Takes the `addr` of MMAP_ALLOC's reply. If false, send MMAP_FREE.
    fn map_ring(&self, _offset: u64) -> bool {
        false
    }
}

/// Whole pages of a client, open to the daemon until this is dropped.
pub struct Window {
    /// MR_CREATE's `sci_addr`.
    pub offset: u64,
    /// MR_CREATE's `sci_off`: where the memory starts in the first page.
    pub lead: u32,
    pub(super) _registration: OnDrop,
}

impl Window {
    /// The link's name for the memory's first byte, as the segments of SEND and RECV give it.
    pub fn start(&self) -> u64 {
        self.offset + u64::from(self.lead)
    }
}

/// Who a client is.
pub struct Identity {
    /// For the log.
    pub name: String,
    /// `None` on the Unix link.
    pub scif_node: Option<u16>,
    /// SCIF tells neither of these. The process is 0 if it is in another PID namespace.
    pub user: Option<u32>,
    pub process: Option<u32>,
}

/// Where clients arrive. It is readable when one has.
pub trait Listener: AsFd + Send + Sync {
    /// Never waits.
    fn accept(&self) -> Result<Option<Greeting>>;
}

/// The rest of a handshake, to be finished by a deadline.
pub type Greeting = Box<dyn FnOnce(Instant) -> Result<Box<dyn Session>> + Send>;

/// The daemon's end. Only `receive_within` waits.
pub trait Session: Send {
    fn client(&self) -> &Identity;
    /// Whether the link has ended. It says so by the time that a copy fails for that reason.
    fn has_died(&self) -> bool;

    /// Takes what has arrived, which may end inside a message. It fails once the client has gone
    /// and everything that it sent on `channel` has been taken.
    fn receive(&mut self, channel: Channel, into: &mut [u8]) -> Result<usize>;
    /// Returns how much there was room for. If not all, the thread is woken to try again.
    fn send(&mut self, channel: Channel, bytes: &[u8]) -> Result<usize>;

    /// Answers MMAP_ALLOC: takes the request's `addr` and gives the reply's, or `None` for ENOMEM.
    /// That ring has no doorbell, so grant it only with `mcm_op_poll`.
    fn grant_ring(&mut self, _tail: u64) -> Option<u64> {
        None
    }
    /// Acts on MMAP_FREE.
    fn withdraw_ring(&mut self) {}
    /// Copies the next SEND out of a granted ring. Drain it before acting on a request from OP.
    fn take_posted(&mut self, _into: &mut [u8; POSTED_BYTES]) -> bool {
        false
    }

    fn pool_maker(&self) -> Arc<dyn PoolMaker>;
    /// Starts a copy, and adds it to `copies`. Those of one [`Copies`] are started one straight
    /// after another.
    fn copy(&mut self, copies: &mut Copies, request: CopyRequest<'_>);
    /// Stands for every copy that has been started. Its outcome is never `Failed`.
    fn all_copies(&self) -> Copies;
    /// The numbers by which the client knows these copies, if it makes them and has been told of all.
    fn orders_of(&self, _copies: &Copies) -> Option<Range<u64>> {
        None
    }
    /// Moves the copies on. While it says `Pending`, their part of the pool is in use. On the Unix
    /// link that lasts for as long as the client is stopped.
    fn progress(&mut self, copies: &mut Copies) -> Progress;

    /// To be watched for reading, level-triggered. The first is that of OP.
    fn descriptors(&self) -> Vec<BorrowedFd<'_>>;
    /// Call when a descriptor was readable.
    fn on_readable(&mut self);
    /// Asks that new requests and finished copies make a descriptor readable. Look once more
    /// afterwards, then sleep for no longer than the result.
    fn arm(&mut self) -> Option<Duration>;
    /// For a daemon that spins: whether the client polls on this core, and has got events or orders
    /// since the last call.
    fn needs_core(&mut self) -> bool {
        false
    }
    /// Takes that request back, which saves the client a system call.
    fn disarm(&self) {}
    /// Tells the client that the session is over, ahead of the drop, where the link can.
    fn hang_up(&mut self) {}

    /// Fills `into` from OP, or fails after `patience`. For a newcomer, which has its own thread.
    fn receive_within(&mut self, into: &mut [u8], patience: Duration) -> Result<()> {
        let (deadline, mut filled) = (Instant::now() + patience, 0);
        loop {
            self.arm();
            self.on_readable();
            filled += self.receive(Channel::Operations, &mut into[filled..])?;
            if filled == into.len() {
                self.disarm();
                return Ok(());
            }
            await_input(self.descriptors()[0], deadline)?;
        }
    }
}

/// The pages that hold some memory.
pub(super) struct Pages {
    pub start: u64,
    /// Where the memory starts in the first.
    pub lead: u32,
    pub length: u64,
}

pub(super) fn whole_pages(memory: Memory) -> Pages {
    let page = rustix::param::page_size() as u64;
    let lead = memory.address() % page;
    Pages {
        start: memory.address() - lead,
        lead: lead as u32,
        length: (lead + memory.length()).max(1).next_multiple_of(page),
    }
}
