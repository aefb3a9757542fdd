//! Passing descriptors over a Unix socket, and the sealed files that are passed.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::io::Errno;
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use rustix::process::{Resource, getrlimit};

use crate::error::{Error, ErrorKind, Result};

pub const MOST_DESCRIPTORS: usize = 4;
const USUAL_OVERFLOW_USER: u32 = 65534;
const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(MOST_DESCRIPTORS));

/// Never blocks and never raises `SIGPIPE`.
pub fn send(
    socket: BorrowedFd<'_>,
    bytes: &[u8],
    descriptors: &[BorrowedFd<'_>],
) -> rustix::io::Result<usize> {
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(Errno::TOOMANYREFS);
    }
    let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
    net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, flags)
}

/// Never blocks. If the descriptors do not all fit in the process, it fails with `EMFILE` and leaves
/// the message for another try.
pub fn receive(
    socket: BorrowedFd<'_>,
    bytes: &mut [u8],
) -> rustix::io::Result<(usize, Vec<OwnedFd>)> {
    super::standard_streams::reserve();
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::DONTWAIT | RecvFlags::PEEK | RecvFlags::CMSG_CLOEXEC;
    let peeked = net::recvmsg(socket, &mut [IoSliceMut::new(bytes)], &mut control, flags)?;
    let mut descriptors = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(rights) = message {
            descriptors.extend(rights);
        }
    }
    if peeked.flags.contains(ReturnFlags::CTRUNC) {
        return Err(match descriptors.len() {
            ..MOST_DESCRIPTORS => Errno::MFILE,
            _ => Errno::TOOMANYREFS,
        });
    }
    // Read with no room for descriptors, so the kernel drops its copies.
    net::recv(socket, &mut bytes[..peeked.bytes], RecvFlags::DONTWAIT)?;
    Ok((peeked.bytes, descriptors))
}

/// A zeroed memory file that cannot change its size.
pub fn create_sealed(name: &str, length: u64) -> Result<OwnedFd> {
    // Past this limit the kernel would kill the process with SIGXFSZ.
    let limit = getrlimit(Resource::Fsize).current;
    if limit.is_some_and(|limit| limit < length) {
        let cause =
            format!("shared memory needs a sparse file of {length} bytes; raise `ulimit -f`");
        return Err(Error::new(ErrorKind::Exhausted, cause));
    }
    let create = || {
        let file = fs::memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?;
        fs::ftruncate(&file, length)?;
        fs::fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::GROW | SealFlags::SEAL)?;
        Ok(file)
    };
    create().map_err(|error: Errno| Error::system("creating shared memory", error))
}

/// Checks that a received file is plain memory of at least `length` bytes and cannot shrink.
pub fn check_sealed(file: BorrowedFd<'_>, length: u64) -> Result<()> {
    let sealed = fs::fcntl_get_seals(file).is_ok_and(|seals| seals.contains(SealFlags::SHRINK));
    // A file of huge pages can be sealed too, and raises SIGBUS when they run out.
    if sealed
        && fs::fstatfs(file).is_ok_and(|system| system.f_type as u32 == libc::TMPFS_MAGIC as u32)
        && fs::fstat(file).is_ok_and(|status| status.st_size as u64 >= length)
    {
        return Ok(());
    }
    let cause = format!("the descriptor is not a sealed memfd of {length} bytes");
    Err(Error::new(ErrorKind::Invalid, cause))
}

/// Who is at the other end. The process id is 0 across PID namespaces, which `rustix` cannot hold.
pub fn credentials(socket: impl AsFd) -> rustix::io::Result<libc::ucred> {
    let mut peer = libc::ucred {
        pid: 0,
        uid: !0,
        gid: !0,
    };
    let (socket, into) = (socket.as_fd().as_raw_fd(), (&raw mut peer).cast());
    let mut size = size_of::<libc::ucred>() as libc::socklen_t;
    // SAFETY: the kernel writes at most `size` bytes.
    match unsafe { libc::getsockopt(socket, libc::SOL_SOCKET, libc::SO_PEERCRED, into, &mut size) }
    {
        0 => Ok(peer),
        _ => Err(Errno::NOTCONN),
    }
}

/// The user id that the kernel shows for every user who is not mapped in this user namespace, and
/// which therefore proves nothing. `None` where all users are mapped.
pub fn overflow_user() -> Option<u32> {
    let is_mapped = match std::fs::read_to_string("/proc/self/uid_map") {
        Ok(map) => {
            let counts = map.split_whitespace().skip(2).step_by(3);
            counts.flat_map(str::parse::<u64>).sum::<u64>() >= u32::MAX.into()
        }
        // A kernel with no user namespaces has no such file.
        Err(error) => {
            error.kind() == std::io::ErrorKind::NotFound && fs::stat("/proc/self").is_ok()
        }
    };
    let configured = std::fs::read_to_string("/proc/sys/kernel/overflowuid");
    let configured = configured.ok().and_then(|text| text.trim().parse().ok());
    (!is_mapped).then_some(configured.unwrap_or(USUAL_OVERFLOW_USER))
}
