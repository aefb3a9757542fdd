//! The client's end of the Unix link.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};

use super::HELLO;
use super::layout::{CONTROL_BYTES, FILE_BYTES, Shared};
use super::orders::{Order, Way};
use super::socket::Socket;
use super::stager::Stager;
use super::stream::{Reader, Stream, Writer};
use crate::error::{Error, ErrorKind, Result};
use crate::fabric::fork::UnsharedFd;
use crate::fabric::{Memory, Sleep, hand_over, remote_memory, tail, thread};
use crate::link::{Channel, Link, Window, gone, poll, whole_pages};

/// How long a full backlog may hold up the connection.
const TIME_TO_CONNECT: Duration = Duration::from_secs(30);
/// How long a caller looks for its reply before it sleeps.
const SPIN: Duration = Duration::from_micros(20);
/// How often a caller that sleeps looks whether the daemon still lives.
const VIGIL: Duration = Duration::from_millis(100);
const POLLS_PER_YIELD: u32 = 256;
const WAIT_FOR_ROOM: Duration = Duration::from_micros(100);

/// What the copying thread shares with the callers.
struct Common {
    socket: Socket,
    shared: Shared,
    file: UnsharedFd,
    stager: Option<Arc<Stager>>,
    ended: AtomicBool,
}

struct Client {
    common: Arc<Common>,
    copier: Option<JoinHandle<()>>,
    requests: Mutex<Writer>,
    answers: Mutex<Writer>,
    replies: Mutex<Reader>,
    events: Mutex<Reader>,
}

pub fn connect(path: &Path) -> Result<Box<dyn Link>> {
    let step = || format!("mpxyd at {}", path.display());
    let socket = reach(path).map_err(|error| error.during(step()))?;
    check_owner(&socket, path).map_err(|error| error.during(step()))?;

    let create = |length| hand_over::create_sealed("mpxyd-link", length);
    let file = UnsharedFd::open(|| create(FILE_BYTES).or_else(|_| create(CONTROL_BYTES)))?;
    let (shared, memory) = (Shared::map(file.as_fd())?, remote_memory::open_own()?);
    hand_over::send(socket.as_fd(), &HELLO, &[memory.as_fd(), file.as_fd()])
        .map_err(|error| Error::system(&step(), error))?;

    let common = Arc::new(Common {
        socket,
        shared,
        stager: Stager::new(file.as_fd()),
        file,
        ended: AtomicBool::new(false),
    });
    let for_copier = common.clone();
    Ok(Box::new(Client {
        copier: Some(thread::spawn("dapl-copier", move || {
            // It may have to store a tail for a consumer that spins on its core.
            thread::ask_for_short_slices(true);
            for_copier.copy_until_ended()
        })?),
        common,
        requests: Mutex::default(),
        answers: Mutex::default(),
        replies: Mutex::default(),
        events: Mutex::default(),
    }))
}

fn reach(path: &Path) -> Result<Socket> {
    let (family, flags) = (AddressFamily::UNIX, SocketFlags::CLOEXEC);
    let socket = UnsharedFd::open(|| net::socket_with(family, SocketType::STREAM, flags, None))
        .map_err(|error| Error::system("socket", error))?;
    let connect = || {
        sockopt::set_socket_timeout(&socket, sockopt::Timeout::Send, Some(TIME_TO_CONNECT))?;
        let address = SocketAddrUnix::new(path)?;
        rustix::io::retry_on_intr(|| net::connect(&socket, &address))
    };
    connect().map_err(|error| {
        let advice = match error {
            Errno::NOENT | Errno::CONNREFUSED => "; start mpxyd, or name its socket with proxy=",
            Errno::ACCESS => "; socket_group and socket_mode in mpxyd.conf say who may connect",
            Errno::AGAIN => "; it accepts no clients",
            _ => "",
        };
        Error::new(ErrorKind::Unreachable, format!("{error}{advice}"))
    })?;
    Ok(Socket::new(socket))
}

/// The daemon will be able to read all our memory.
fn check_owner(socket: &Socket, path: &Path) -> Result<()> {
    let owner = rustix::fs::stat(path).map_err(|error| Error::system("stat", error))?;
    let daemon =
        hand_over::credentials(socket).map_err(|error| Error::system("SO_PEERCRED", error))?;
    let (owner, daemon) = (owner.st_uid, daemon.uid);
    if owner != daemon {
        let cause = format!("it runs as user {daemon}, but the socket belongs to user {owner}");
        return Err(Error::new(ErrorKind::Unreachable, cause));
    }
    Ok(())
}

impl Common {
    fn copy_until_ended(&self) {
        while !self.ended.load(SeqCst) {
            let look = || self.serve_orders() || self.ended.load(SeqCst);
            if !self.serve_orders() {
                self.shared.copier.sleep_unless(None, look);
            }
        }
    }

    /// Goes on until there is no order to be had, since nobody is woken for one that had to wait.
    #[inline]
    fn serve_orders(&self) -> bool {
        let mut served = false;
        while self.shared.orders.serve(|order| self.copy(order)) {
            self.rouse_daemon();
            served = true;
        }
        served
    }

    fn copy(&self, order: Order) -> bool {
        let (address, length, place) = (order.address, order.length as usize, order.place);
        match order.way {
            Way::Fetch => {
                (self.stager.as_ref()).is_some_and(|stager| stager.fetch(order))
                    || self.through_file(libc::SYS_pwrite64, address, length, place)
            }
            Way::Deliver => self.through_file(libc::SYS_pread64, address, length, place),
            Way::DeliverLast => {
                let body = length - tail::length_of(address, length);
                self.through_file(libc::SYS_pread64, address, body, place)
                    && self.store_tail(address + body as u64, length - body, place + body as u64)
            }
        }
    }

    /// So memory that the consumer has unmapped is an error and no crash.
    fn through_file(&self, call: libc::c_long, address: u64, length: usize, place: u64) -> bool {
        // SAFETY: the kernel checks the range, which is ours or which the consumer has lent.
        let moved =
            || unsafe { libc::syscall(call, self.file.as_raw_fd(), address, length, place) };
        length == 0 || moved() as usize == length
    }

    fn store_tail(&self, address: u64, length: usize, place: u64) -> bool {
        let is_plain = tail::kernel_stores_once() || !tail::could_tear(address, length);
        if is_plain || !tail::is_writable(address) {
            return self.through_file(libc::SYS_pread64, address, length, place);
        }
        let mut bytes = [0u8; tail::LONGEST];
        let is_read = self.through_file(libc::SYS_pread64, &raw mut bytes as u64, length, place);
        if is_read {
            // SAFETY: a tail fits the array and one page, which is lent and was found writable.
            unsafe { tail::copy_last(bytes.as_ptr(), address as *mut u8, length) };
        }
        is_read
    }

    #[inline]
    fn rouse_daemon(&self) {
        if self.shared.daemon_rests.lower() {
            self.socket.ring();
        }
    }

    fn end(&self) {
        self.ended.store(true, SeqCst);
        self.shared.caller.wake();
        self.shared.copier.wake();
    }

    /// Waits for a hang-up, and leaves the doorbell to the thread that awaits events.
    fn watch_daemon(&self, longest: Duration) {
        if !poll(self.socket.as_fd(), PollFlags::RDHUP, longest).is_empty() {
            self.end();
        }
    }

    fn write<const BYTES: usize>(
        &self,
        stream: &Stream<BYTES>,
        writer: &mut Writer,
        mut message: &[u8],
    ) -> Result<()> {
        while !self.ended.load(SeqCst) {
            message = &message[stream.write(writer, message)..];
            self.rouse_daemon();
            if message.is_empty() {
                return Ok(());
            }
            self.watch_daemon(WAIT_FOR_ROOM);
        }
        Err(gone("mpxyd"))
    }

    /// What the daemon wrote before it went is still read.
    #[inline]
    fn read<const BYTES: usize>(
        &self,
        stream: &Stream<BYTES>,
        reader: &mut Reader,
        into: &mut [u8],
    ) -> Result<usize> {
        let ended = self.ended.load(SeqCst);
        let length = stream.read(reader, into);
        if length == 0 && ended {
            return Err(gone("mpxyd"));
        } else if length > 0 && self.shared.daemon_lacks_room.lower() {
            self.socket.ring();
        }
        Ok(length)
    }
}

impl Link for Client {
    fn send(&self, channel: Channel, message: &[u8]) -> Result<()> {
        let (common, shared) = (&self.common, &self.common.shared);
        match channel {
            Channel::Operations => {
                common.write(&shared.requests, &mut self.requests.lock(), message)
            }
            Channel::Events => common.write(&shared.answers, &mut self.answers.lock(), message),
        }
    }

    fn receive_reply(&self, mut reply: &mut [u8]) -> Result<()> {
        let (common, mut reader, start) = (&self.common, self.replies.lock(), Instant::now());
        while !reply.is_empty() {
            let mut read = || common.read(&common.shared.replies, &mut reader, reply);
            let mut outcome = read();
            if matches!(outcome, Ok(0)) && start.elapsed() > SPIN {
                common.watch_daemon(Duration::ZERO);
                common.shared.caller.sleep_unless(Some(VIGIL), || {
                    outcome = read();
                    !matches!(outcome, Ok(0))
                });
            }
            reply = &mut reply[outcome?..];
        }
        Ok(())
    }

    fn receive_events(&self, into: &mut [u8]) -> Result<usize> {
        let common = &self.common;
        let length = common.read(&common.shared.events, &mut self.events.lock(), into)?;
        if length == 0 {
            // A thread that polls has a core already, for which the copier would have to wait.
            common.serve_orders();
        }
        Ok(length)
    }

    fn give_way(&self, vain_polls: u32) {
        let shared = &self.common.shared;
        // A daemon that has been moved here cannot say so until it runs.
        let may_be_here = shared.client_core.is_shared_with(&shared.daemon_core)
            || vain_polls.is_multiple_of(POLLS_PER_YIELD);
        if may_be_here && !shared.daemon_rests.is_raised() {
            std::thread::yield_now();
        }
    }

    fn arm(&self) {
        self.common.shared.client_rests.raise();
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.common.socket.as_fd()
    }

    fn notice(&self) {
        if !self.common.socket.answer() {
            self.common.end();
        }
    }

    fn sleep_until_event(&self) -> Option<Sleep> {
        Some(self.common.shared.waiters.join())
    }

    fn end_sleeps(&self) {
        self.common.shared.waiters.wake();
    }

    fn hang_up(&self) {
        self.common.socket.hang_up();
        self.common.end();
    }

    fn register(&self, memory: Memory) -> Result<Window> {
        let (offset, lead, _) = whole_pages(memory);
        Ok(Window {
            offset,
            lead,
            _registration: (self.common.stager.as_ref())
                .map(|stager| Box::new(stager.borrow(memory)) as _),
        })
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.common.end();
        if let Some(copier) = self.copier.take() {
            // A panic there has been reported already.
            let _ = copier.join();
        }
    }
}
