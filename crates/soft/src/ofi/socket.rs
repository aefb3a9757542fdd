//! The TCP sockets beneath libfabric, which has no calls for keeping them alive or for their room.
//!
//! We find them among the process's descriptors by their addresses. libfabric closes one only within a
//! call of ours, so what we find stays what it is while we hold the engine's lock.

use std::net::SocketAddrV4;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::time::{Duration, Instant};

use rustix::fs::{Dir, Mode, OFlags};
use rustix::io::FdFlags;
use rustix::net::{self, SocketType, sockopt};
use sys::error::{Error, Result};
use sys::fork::ClosedInChild;

use super::library::tcp_info;

/// A host that has said nothing for this long is taken to be gone.
pub const LONGEST_SILENCE: Duration = Duration::from_secs(40);
const PROBE_AFTER: Duration = Duration::from_secs(10);
const PROBE_EVERY: Duration = Duration::from_secs(5);

/// The list of the process's descriptors. It stays open, for when no descriptor is left.
pub struct Descriptors(Dir);

pub struct Found {
    pub descriptor: RawFd,
    pub local: SocketAddrV4,
    /// `None` for a listener, and while it is calling.
    pub remote: Option<SocketAddrV4>,
}

impl Descriptors {
    pub fn open() -> Result<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let list = rustix::fs::open("/proc/self/fd", flags, Mode::empty()).and_then(Dir::new);
        list.map(Self)
            .map_err(|error| Error::system("opening /proc/self/fd", error))
    }

    fn numbers(&mut self) -> impl Iterator<Item = RawFd> {
        self.0.rewind();
        (&mut self.0).filter_map(|entry| entry.ok()?.file_name().to_str().ok()?.parse().ok())
    }

    /// libfabric leaves its epoll sets, and the socket pairs that wake them, open across `exec`. This
    /// marks those that appear while `open` runs.
    pub fn keep_from_exec<T>(&mut self, open: impl FnOnce() -> T) -> T {
        let before: Vec<RawFd> = self.numbers().collect();
        let opened = open();
        for number in self.numbers().filter(|number| !before.contains(number)) {
            // SAFETY: at worst another thread has closed it, and these calls fail.
            let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
            let is_pair = sys::hand_over::credentials(descriptor)
                .is_ok_and(|peer| peer.pid as u32 == std::process::id());
            let target = std::fs::read_link(format!("/proc/self/fd/{number}"));
            if is_pair || target.is_ok_and(|it| it.as_os_str() == "anon_inode:[eventpoll]") {
                let _ = rustix::io::fcntl_setfd(descriptor, FdFlags::CLOEXEC);
            }
        }
        opened
    }

    /// The TCP sockets, but for those that are `known`.
    pub fn sockets(&mut self, known: impl Fn(RawFd) -> bool) -> impl Iterator<Item = Found> {
        let unknown = self.numbers().filter(move |&number| !known(number));
        unknown.filter_map(Found::at)
    }
}

impl Found {
    fn at(descriptor: RawFd) -> Option<Self> {
        // SAFETY: at worst another thread has closed it, and these calls fail. They change nothing.
        let socket = unsafe { BorrowedFd::borrow_raw(descriptor) };
        let local = net::getsockname(socket).ok()?.try_into().ok()?;
        let remote = net::getpeername(socket).ok().flatten();
        (sockopt::socket_type(socket) == Ok(SocketType::STREAM)).then_some(Self {
            descriptor,
            local,
            remote: remote.and_then(|it| it.try_into().ok()),
        })
    }

    /// libfabric then sees its end, and closes it.
    pub fn shut_down(&self) {
        // SAFETY: it was just found, and is libfabric's.
        let socket = unsafe { BorrowedFd::borrow_raw(self.descriptor) };
        let _ = net::shutdown(socket, net::Shutdown::Both);
    }
}

/// A socket of libfabric that no child process keeps open. Drop it before its endpoint.
pub struct Socket {
    descriptor: ClosedInChild,
    /// How many segments had come at the last look, and a time by which the host was last heard.
    segments: Option<u32>,
    heard_at: Instant,
}

impl Socket {
    /// # Safety
    /// It must belong to an endpoint that outlives it.
    pub unsafe fn adopt(found: &Found) -> Self {
        // SAFETY: the caller's promise.
        let descriptor = unsafe { ClosedInChild::new(found.descriptor) };
        let probes = (LONGEST_SILENCE - PROBE_AFTER).as_secs() / PROBE_EVERY.as_secs();
        // None of these fails on a TCP socket.
        let _ = rustix::io::fcntl_setfd(&descriptor, FdFlags::CLOEXEC)
            .and_then(|()| sockopt::set_tcp_keepidle(&descriptor, PROBE_AFTER))
            .and_then(|()| sockopt::set_tcp_keepintvl(&descriptor, PROBE_EVERY))
            .and_then(|()| sockopt::set_tcp_keepcnt(&descriptor, probes as u32))
            .and_then(|()| sockopt::set_socket_keepalive(&descriptor, true));
        Self {
            descriptor,
            segments: None,
            heard_at: Instant::now(),
        }
    }

    pub fn number(&self) -> RawFd {
        self.descriptor.as_fd().as_raw_fd()
    }

    /// The bytes that the peer's host has yet to acknowledge.
    pub fn unacknowledged(&self) -> usize {
        let mut bytes: libc::c_int = 0;
        // SAFETY: it writes one integer.
        unsafe { libc::ioctl(self.number(), libc::TIOCOUTQ, &raw mut bytes) };
        bytes as usize
    }

    /// Whether it holds nothing that could still be delivered.
    pub fn is_flushed(&self) -> bool {
        self.unacknowledged() == 0 || net::getpeername(self.descriptor.as_fd()).is_err()
    }

    /// What a send would take at once. A quarter of the buffer is left for the kernel's own accounts.
    pub fn room(&self) -> usize {
        let buffer = sockopt::socket_send_buffer_size(self.descriptor.as_fd()).unwrap_or(0);
        (buffer - buffer / 4).saturating_sub(self.unacknowledged())
    }

    /// For how long the peer's host has said nothing. Keep-alive watches only an idle socket, and
    /// `TCP_USER_TIMEOUT` would also end one whose peer is stopped and has let its window close. That
    /// peer's host still answers probes, and sends its own.
    pub fn silence(&mut self, now: Instant) -> Duration {
        let (socket, mut info) = (self.number(), tcp_info::default());
        let (into, mut length) = (
            (&raw mut info).cast(),
            size_of_val(&info) as libc::socklen_t,
        );
        // SAFETY: it writes no more than `length`.
        unsafe { libc::getsockopt(socket, libc::IPPROTO_TCP, libc::TCP_INFO, into, &mut length) };
        let has_spoken = match info.tcpi_segs_in {
            // Linux counts them since 4.2.
            0 => info.tcpi_unacked == 0 && info.tcpi_probes <= 1,
            count => self.segments.replace(count).is_some_and(|it| it != count),
        };
        if has_spoken {
            self.heard_at = now;
        }
        (now - self.heard_at).min(Duration::from_millis(info.tcpi_last_ack_recv.into()))
    }

    /// Call when the looks at it pause, since what comes meanwhile could not be dated.
    pub fn forget_segments(&mut self) {
        self.segments = None;
    }
}
