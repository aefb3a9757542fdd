//! Work requests and their completions.

use std::ffi::c_void;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use zerocopy::{FromBytes, Immutable, IntoBytes};

use sys::error::{Error, ErrorKind};

use crate::description::Route;
use crate::memory::Key;

/// A datagram's payload starts this far into its receive buffer, and its length counts these bytes.
pub const GRH_LEN: usize = 40;
/// Where the GID of its sender lies in those bytes.
pub const GRH_SOURCE: usize = 8;

/// Laid out as `DAT_LMR_TRIPLET` and `ibv_sge` both are, so a consumer's list is posted uncopied.
/// It is packed because such a list may lie at any address, as Intel MPI's do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C, packed)]
pub struct Segment {
    pub address: u64,
    pub length: u32,
    pub key: Key,
}

impl Segment {
    /// Summed in 64 bits, so that it cannot wrap.
    #[inline]
    pub fn total(segments: &[Self]) -> u64 {
        segments.iter().map(|part| u64::from(part.length)).sum()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RemoteAddress {
    pub address: u64,
    pub key: Key,
}

bitflags::bitflags! {
    /// The bits are those of verbs.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct SendFlags: u32 {
        const FENCE = 1;
        const SIGNALLED = 2;
        const SOLICITED = 4;
    }
}

/// Where a datagram goes.
pub struct AddressHandle {
    pub route: Route,
    /// The driver's object, where the device needs one, and what keeps that alive.
    of_driver: *mut c_void,
    _owner: Box<dyn Send + Sync>,
}

// SAFETY: the pointer is only handed to a driver, which is thread-safe.
unsafe impl Send for AddressHandle {}
// SAFETY: as above.
unsafe impl Sync for AddressHandle {}

impl AddressHandle {
    pub fn new(route: Route) -> Self {
        // SAFETY: there is no object to keep alive.
        unsafe { Self::with_driver(route, ptr::null_mut(), Box::new(())) }
    }

    /// # Safety
    /// `of_driver` must be null, or an `ibv_ah` that lives as long as `owner`.
    pub unsafe fn with_driver(
        route: Route,
        of_driver: *mut c_void,
        owner: Box<dyn Send + Sync>,
    ) -> Self {
        Self {
            route,
            of_driver,
            _owner: owner,
        }
    }

    #[inline]
    pub fn of_driver(&self) -> *mut c_void {
        self.of_driver
    }
}

/// What is done to an aligned word of 8 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Atomic {
    FetchAndAdd(u64),
    CompareAndSwap { compare: u64, swap: u64 },
}

impl Atomic {
    /// From the two operands of verbs, which every wire format here has too.
    pub fn new(is_swap: bool, [first, swap]: [u64; 2]) -> Self {
        match is_swap {
            true => Self::CompareAndSwap {
                compare: first,
                swap,
            },
            false => Self::FetchAndAdd(first),
        }
    }

    /// The reverse of `new`, with one of two codes for its kind.
    #[inline(always)]
    pub fn encode<Code>(self, add_code: Code, swap_code: Code) -> (Code, [u64; 2]) {
        match self {
            Self::FetchAndAdd(add) => (add_code, [add, 0]),
            Self::CompareAndSwap { compare, swap } => (swap_code, [compare, swap]),
        }
    }

    /// Returns what the word held.
    pub fn apply(self, word: &AtomicU64) -> u64 {
        match self {
            Self::FetchAndAdd(add) => word.fetch_add(add, SeqCst),
            Self::CompareAndSwap { compare, swap } => {
                let (Ok(old) | Err(old)) = word.compare_exchange(compare, swap, SeqCst, SeqCst);
                old
            }
        }
    }
}

/// An immediate goes on the wire as its bytes lie in memory: the fabric never swaps it.
#[derive(Clone, Copy)]
pub enum Operation<'a> {
    Send,
    Write(RemoteAddress),
    WriteWithImmediate(RemoteAddress, u32),
    Read(RemoteAddress),
    Atomic(RemoteAddress, Atomic),
    Datagram {
        to: &'a AddressHandle,
        queue_pair: u32,
    },
}

/// The segment list may be reused as soon as the post returns.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub id: u64,
    pub operation: Operation<'a>,
    pub segments: &'a [Segment],
    /// The sum of the segments' lengths.
    pub length: u32,
    pub flags: SendFlags,
}

/// Why a request was refused. It will have no completion. The data path allocates no message.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PostError {
    #[error("the queue is full")]
    QueueFull,
    #[error("more segments than the queue was made for")]
    TooManySegments,
    #[error(
        "longer than this connection carries; through mpxyd, the original takes sends of 8 MiB"
    )]
    TooLong,
    #[error("the endpoint is not connected")]
    NotConnected,
    #[error("this endpoint cannot carry that kind of request")]
    Unsupported,
    #[error("the device refused it: {}", std::io::Error::from_raw_os_error(*.0))]
    Device(i32),
}

/// For the posts that set something up, where no consumer takes the refusal.
impl From<PostError> for Error {
    fn from(error: PostError) -> Self {
        let kind = match error {
            PostError::QueueFull | PostError::Device(libc::ENOMEM) => ErrorKind::Exhausted,
            _ => ErrorKind::Failed,
        };
        Self::new(kind, error.to_string())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Success,
    Flushed,
    /// A receive was too short.
    LocalLength,
    /// A bad local key, range or right.
    LocalProtection,
    /// A request that this queue pair cannot carry out.
    LocalOperation,
    /// A bad remote key, range or right.
    RemoteAccess,
    /// The peer refused or failed the request, as when its receive is too short.
    RemoteResponder,
    BadResponse,
    ReceiverNotReady,
    BindFailed,
    /// The peer does not answer.
    Transport,
}

/// What consumed a receive. A send queue's completion, and any failure, says `Message`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrival {
    Message,
    MessageWithImmediate,
    WriteWithImmediate,
}

/// As in verbs, a failed completion has only a valid `id`, `status` and `queue_pair`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completion {
    pub id: u64,
    pub status: Status,
    pub arrival: Arrival,
    /// Valid for receives only.
    pub length: u32,
    pub immediate: u32,
    /// The local queue pair, which tells whose a shared queue's receive is.
    pub queue_pair: u32,
}

impl Completion {
    /// A completion that carries nothing but its outcome.
    #[inline]
    pub fn plain(id: u64, status: Status, queue_pair: u32) -> Self {
        Self {
            id,
            status,
            arrival: Arrival::Message,
            length: 0,
            immediate: 0,
            queue_pair,
        }
    }
}
