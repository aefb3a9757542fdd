//! The sparse file that a client shares with the daemon, and the daemon's pools in it.
//!
//! A client can hold the file's lock for as long as it likes. So the calls that take that lock,
//! which are those that grow the file or free its pages, are made only by threads of that client's own.

use std::collections::BTreeMap;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use parking_lot::Mutex;
use rustix::fs::{self, FallocateFlags, MemfdFlags, SealFlags};
use rustix::process::{Resource, getrlimit};

use super::layout::CONTROL_BYTES;
use crate::link::pool::{Pool, PoolMaker};
use crate::link::quota::Permit;
use fabric::{Access, Mapping, ProtectionDomain, RegisteredBuffer};
use sys::error::{Error, ErrorKind, Result};
use sys::{hand_over, thread};

/// More than any client's pools.
const FILE_BYTES: u64 = 1 << 40;

/// Past `ulimit -f` the kernel would kill this process. Either end's limit will do.
fn allowed_length() -> u64 {
    FILE_BYTES.min(getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX))
}

pub fn create() -> Result<OwnedFd> {
    let create = || -> rustix::io::Result<_> {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = fs::memfd_create("mpxyd-link", flags)?;
        fs::ftruncate(&file, allowed_length())?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
        Ok(file)
    };
    create().map_err(|error| Error::system("creating shared memory", error))
}

/// It fails unless the file is plain memory that cannot shrink, with room for the rings.
pub fn checked_length(file: BorrowedFd<'_>) -> Result<u64> {
    hand_over::check_sealed(file, 0)?;
    let status = fs::fstat(file).map_err(|error| Error::system("fstat", error))?;
    match status.st_size as u64 {
        length @ CONTROL_BYTES.. => Ok(length),
        length => Err(too_short(length)),
    }
}

fn too_short(length: u64) -> Error {
    let cause = format!(
        "the shared file of {length} bytes is too short; raise `ulimit -f` of the client or of mpxyd"
    );
    Error::new(ErrorKind::Exhausted, cause)
}

/// The daemon's hold on a client's file.
#[derive(Clone)]
pub struct ClientFile(Arc<Inner>);

struct Inner {
    file: OwnedFd,
    length: u64,
    extents: Mutex<Extents>,
    _permit: Arc<Permit>,
}

#[derive(Default)]
struct Extents {
    /// The start and end of each that is in use, or still has its pages.
    taken: BTreeMap<u64, u64>,
    dropped: Vec<Range<u64>>,
    is_freeing: bool,
}

/// A pool's part of the file. The drop frees its pages.
pub struct Extent {
    file: ClientFile,
    range: Range<u64>,
}

impl ClientFile {
    pub fn new(file: OwnedFd, permit: Arc<Permit>) -> Result<Self> {
        hand_over::check_sealed(file.as_fd(), 0)?;
        // It fails if the file is longer already.
        let _ = fs::ftruncate(&file, allowed_length());
        Ok(Self(Arc::new(Inner {
            length: checked_length(file.as_fd())?,
            file,
            extents: Mutex::default(),
            _permit: permit,
        })))
    }

    fn take(&self, length: u64) -> Result<Extent> {
        let (taken, mut start) = (&mut self.0.extents.lock().taken, CONTROL_BYTES);
        for (&next, &end) in taken.iter() {
            if next - start >= length {
                break;
            }
            start = end;
        }
        if length > self.0.length - start {
            return Err(too_short(self.0.length));
        }
        taken.insert(start, start + length);
        let (file, range) = (self.clone(), start..start + length);
        Ok(Extent { file, range })
    }

    fn free_dropped(&self) {
        let mut extents = self.0.extents.lock();
        while let Some(Range { start, end }) = extents.dropped.pop() {
            drop(extents);
            let flags = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            // Pages that stay go with the file.
            let _ = fs::fallocate(self, flags, start, end - start);
            extents = self.0.extents.lock();
            extents.taken.remove(&start);
        }
        extents.is_freeing = false;
    }
}

impl AsFd for ClientFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.file.as_fd()
    }
}

impl PoolMaker for ClientFile {
    fn create(&self, domain: &dyn ProtectionDomain, length: usize, access: Access) -> Result<Pool> {
        let extent = self.take(length.max(1).next_multiple_of(rustix::param::page_size()) as u64)?;
        let mapping = Mapping::sparse(self.as_fd(), extent.range.start, length)?;
        Ok(Pool {
            _registration: None,
            buffer: RegisteredBuffer::register(domain, mapping.into(), access)?,
            link_offset: extent.range.start,
            extent: Some(Arc::new(extent)),
        })
    }
}

impl Drop for Extent {
    fn drop(&mut self) {
        let (mut extents, file) = (self.file.0.extents.lock(), self.file.clone());
        extents.dropped.push(self.range.clone());
        if !extents.is_freeing {
            // If there is no thread to be had, the next drop tries again.
            extents.is_freeing = thread::spawn("mpxyd-punch", move || file.free_dropped()).is_ok();
        }
    }
}
