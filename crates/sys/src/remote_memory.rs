//! Copies to and from another process, through the `/proc/self/mem` that it handed over.
//!
//! That descriptor needs no ptrace rights, crosses PID namespaces and dies with the process. Only
//! raw system calls are made here, since a copy must not be a cancellation point.

use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};

use libc::iovec;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;

use super::fork::UnsharedFd;
use crate::error::{Error, ErrorKind, Result};

/// The most local pieces in one copy.
pub const MOST_PIECES: usize = 32;
/// Above this, `process_vm_writev` beats the file.
const LARGE: usize = 4096;

pub fn open_own() -> Result<UnsharedFd> {
    let flags = OFlags::RDWR | OFlags::CLOEXEC;
    UnsharedFd::open(|| fs::open("/proc/self/mem", flags, Mode::empty())).map_err(|error| {
        let refusal = Error::system("opening /proc/self/mem", error);
        let advice = match error {
            Errno::ACCESS | Errno::PERM => {
                "the process is not dumpable, as after setuid; call prctl(PR_SET_DUMPABLE, 1) first"
            }
            Errno::NOENT => "/proc must be mounted",
            _ => return refusal,
        };
        Error::new(refusal.kind, format!("{refusal}: {advice}"))
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CopyError {
    #[error("the other process is gone")]
    Gone,
    #[error("the other process has not mapped that range")]
    RemoteFault,
    #[error("the local range is not mapped")]
    LocalFault,
}

type Copied<T = ()> = std::result::Result<T, CopyError>;

#[derive(Clone, Copy)]
pub enum Direction {
    Read,
    Write,
}

pub struct RemoteMemory {
    file: UnsharedFd,
    /// 0 unless large copies may go by process id.
    process: AtomicI32,
    check_page: u64,
}

pub fn piece(address: u64, length: usize) -> iovec {
    iovec {
        iov_base: address as *mut _,
        iov_len: length,
    }
}

impl RemoteMemory {
    /// Accepts only a procfs `mem` file, since any other could block us.
    pub fn new(file: OwnedFd) -> Result<Self> {
        // The link's name is read first: even `fstatfs` can block on a foreign file system.
        let name = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()));
        let named_mem =
            name.is_ok_and(|path| path.ends_with("mem") || path.ends_with("mem (deleted)"));
        if !named_mem || !fs::fstatfs(&file).is_ok_and(|of| of.f_type == fs::PROC_SUPER_MAGIC) {
            let cause = "the descriptor is not a process's /proc/self/mem";
            return Err(Error::new(ErrorKind::Invalid, cause));
        }
        Ok(Self::by_file(file.into()))
    }

    /// This process, for copies that must not fault.
    pub fn own() -> Result<Self> {
        open_own().map(Self::by_file)
    }

    fn by_file(file: UnsharedFd) -> Self {
        Self {
            file,
            process: AtomicI32::new(0),
            check_page: 0,
        }
    }

    /// Lets large copies go by process id, for as long as the kernel allows it.
    ///
    /// `check_page` is a scratch page that the process has mapped at a random address. Each such copy
    /// touches it first, in the same call, so it stops short in a process that has inherited the id.
    pub fn with_process(mut self, process: i32, check_page: u64) -> Self {
        (self.process, self.check_page) = (AtomicI32::new(process), check_page);
        self
    }

    pub fn copies_by_process(&self) -> bool {
        self.process.load(Relaxed) != 0
    }

    /// Fills the local pieces from `remote` on.
    ///
    /// # Safety
    /// The pieces must be ours to overwrite.
    pub unsafe fn read(&self, local: &[iovec], remote: u64) -> Copied {
        self.copy(Direction::Read, local, remote)
    }

    /// Writes the local pieces from `remote` on, in no promised order, and some bytes maybe twice.
    pub fn write(&self, local: &[iovec], remote: u64) -> Copied {
        self.copy(Direction::Write, local, remote)
    }

    fn copy(&self, direction: Direction, local: &[iovec], mut remote: u64) -> Copied {
        let length: usize = local.iter().map(|piece| piece.iov_len).sum();
        let mut copied = 0;
        if self.copies_by_process() && (length > LARGE || (local.len() > 1 && length > 0)) {
            copied = self.copy_by_process(direction, local, &[piece(remote, length)]);
        }
        // The file finishes what is left, or tells why it cannot be done.
        for piece in local {
            let mut done = copied.min(piece.iov_len);
            copied -= done;
            while done < piece.iov_len {
                let (here, left) = (piece.iov_base as usize + done, piece.iov_len - done);
                let there = remote.wrapping_add(done as u64);
                done += self.copy_by_file(direction, here, left, there)?;
            }
            remote = remote.wrapping_add(piece.iov_len as u64);
        }
        Ok(())
    }

    /// Copies data and then a flag, each a local piece and a remote one, in one call. So a process
    /// that is stopped meanwhile still sets the flag.
    ///
    /// # Safety
    /// For a read, the local pieces must be ours to overwrite.
    pub unsafe fn copy_and_flag(
        &self,
        direction: Direction,
        local: [iovec; 2],
        remote: [u64; 2],
    ) -> Copied {
        let there = [0, 1].map(|index| piece(remote[index], local[index].iov_len));
        if self.copy_by_process(direction, &local, &there) == local[0].iov_len + local[1].iov_len {
            return Ok(());
        }
        self.copy(direction, &local[..1], remote[0])?;
        self.copy(direction, &local[1..], remote[1])
    }

    /// Returns how many bytes it moved.
    fn copy_by_file(
        &self,
        direction: Direction,
        local: usize,
        length: usize,
        remote: u64,
    ) -> Copied<usize> {
        let call = match direction {
            Direction::Read => libc::SYS_pread64,
            Direction::Write => libc::SYS_pwrite64,
        };
        // SAFETY: the kernel checks every address, and `read`'s caller owns what is overwritten.
        match unsafe { libc::syscall(call, self.file.as_raw_fd(), local, length, remote) } {
            0 => Err(CopyError::Gone),
            -1 if std::io::Error::last_os_error().raw_os_error() == Some(libc::EFAULT) => {
                Err(CopyError::LocalFault)
            }
            -1 => Err(CopyError::RemoteFault),
            moved => Ok(moved as usize),
        }
    }

    /// Returns how many bytes it moved.
    #[inline(always)]
    fn copy_by_process(&self, direction: Direction, local: &[iovec], remote: &[iovec]) -> usize {
        let mut scratch = 0u8;
        let mut here = [MaybeUninit::uninit(); MOST_PIECES + 1];
        here[0].write(piece(&raw mut scratch as u64, 1));
        for (place, &piece) in here[1..=local.len()].iter_mut().zip(local) {
            place.write(piece);
        }
        let mut there = [piece(self.check_page, 1); 3];
        there[1..=remote.len()].copy_from_slice(remote);
        let call = match direction {
            Direction::Read => libc::process_vm_readv,
            Direction::Write => libc::process_vm_writev,
        };
        let process = self.process.load(Relaxed);
        let [ours, theirs] = [local, remote].map(|pieces| pieces.len() as libc::c_ulong + 1);
        let (here, there) = (here.as_ptr().cast(), there.as_ptr());
        // SAFETY: the kernel checks every address, and `read`'s caller owns what is overwritten.
        let moved = unsafe { call(process, here, ours, there, theirs, 0) };
        if moved < 1 {
            // Denied by seccomp or Yama, or the process is gone.
            self.process.store(0, Relaxed);
        }
        (moved.max(1) - 1) as usize
    }
}

impl AsFd for RemoteMemory {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

/// Whether a sibling process may be reached by `process_vm_writev`, as far as can be told alone.
pub fn copies_by_process() -> bool {
    let (mut from, mut to) = (0u8, 0u8);
    let piece = |byte: &mut u8| self::piece(std::ptr::from_mut(byte) as u64, 1);
    // SAFETY: both pieces are our own bytes.
    let allowed = unsafe {
        libc::process_vm_writev(libc::getpid(), &piece(&mut from), 1, &piece(&mut to), 1, 0)
    } == 1;
    let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    allowed
        && match yama.as_deref().map(str::trim) {
            Ok("1" | "2") => rustix::process::geteuid().is_root(),
            Ok("3") => false,
            _ => true,
        }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::memory::Buffer;

    fn own_memory() -> RemoteMemory {
        RemoteMemory::new(open_own().unwrap().as_fd().try_clone_to_owned().unwrap()).unwrap()
    }

    #[test]
    fn gathered_writes_arrive_whole_by_either_method() {
        let check_page = Buffer::new(1).unwrap();
        let by_process = own_memory().with_process(std::process::id() as i32, check_page.address());
        let source: Vec<u8> = (0..20_000).map(|index| (index % 251) as u8 + 1).collect();
        for memory in [own_memory(), by_process] {
            for (offset, length, last) in [(0, 1, 0), (5, 9, 1), (3, 600, 2), (1, 20_000, 3)] {
                let target = Buffer::new(20_016).unwrap();
                let (start, first) = (source.as_ptr() as u64, length - last);
                let pieces = [piece(start, first), piece(start + first as u64, last)];
                let to = target.address() + offset as u64;
                memory.write(&pieces, to).unwrap();
                let mut expected = vec![0; 20_016];
                expected[offset..offset + length].copy_from_slice(&source[..length]);
                let mut actual = vec![0; 20_016];
                target.read(0, &mut actual);
                assert!(actual == expected, "{length} bytes at {offset}");
            }
        }
    }

    #[test]
    fn a_missing_check_page_ends_copies_by_process_id() {
        let memory = own_memory().with_process(std::process::id() as i32, 0);
        let (source, target) = (Buffer::new(8192).unwrap(), Buffer::new(8192).unwrap());
        assert_eq!(
            memory.write(&[piece(source.address(), 8192)], target.address()),
            Ok(())
        );
        assert!(!memory.copies_by_process());
    }

    #[test]
    fn faults_name_their_side() {
        let (memory, buffer) = (own_memory(), Buffer::new(8).unwrap());
        assert_eq!(
            memory.write(&[piece(buffer.address(), 8)], 8),
            Err(CopyError::RemoteFault)
        );
        assert_eq!(
            memory.write(&[piece(8, 8)], buffer.address()),
            Err(CopyError::LocalFault)
        );
    }

    #[test]
    fn other_files_are_refused() {
        for path in ["/dev/null", "/proc/self/maps"] {
            assert!(RemoteMemory::new(std::fs::File::open(path).unwrap().into()).is_err());
        }
    }
}
