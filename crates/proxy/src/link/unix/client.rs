//! The client's end of the Unix link.

use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};

use super::copier::Copier;
use super::file;
use super::handshake::{receive_answer, send_hello};
use super::layout::Shared;
use super::orders::{Order, SLOTS};
use super::socket::Socket;
use super::stream::{Reader, Stream, Writer};
use crate::link::copies::Failures;
use crate::link::ends::{Channel, Link, Window, whole_pages};
use crate::link::waiting::{gone, poll};
use fabric::{Memory, Sleep};
use sys::error::{Error, ErrorKind, Result};
use sys::fork::UnsharedFd;
use sys::on_drop::OnDrop;
use sys::{RELEASE, hand_over, thread};

/// How long a full queue of the kernel may hold up the connection.
const TIME_TO_CONNECT: Duration = Duration::from_secs(30);
/// How long one connection is kept meanwhile. The daemon waits longer than this for a first word.
const TIME_TO_PASS_FILE: Duration = Duration::from_secs(5);
const WAIT_TO_PASS_FILE: Duration = Duration::from_millis(10);
/// How long a caller looks for its reply before it sleeps.
const SPIN: Duration = Duration::from_micros(20);
/// How often a caller that sleeps looks whether the daemon still lives.
const LIVENESS_INTERVAL: Duration = Duration::from_millis(100);
const POLLS_PER_YIELD: u32 = 256;
const WAIT_FOR_ROOM: Duration = Duration::from_micros(100);

/// What the copying thread shares with the callers.
struct Common {
    socket: Socket,
    shared: Shared,
    /// Locked for the length of a copy.
    copier: Arc<Mutex<Copier>>,
    /// The numbers of the orders that have failed, and that may still be asked about.
    failures: Mutex<Failures>,
    ended: AtomicBool,
}

struct Client {
    common: Arc<Common>,
    _copying_thread: OnDrop,
    requests: Mutex<Writer>,
    answers: Mutex<Writer>,
    replies: Mutex<Reader>,
    events: Mutex<Reader>,
}

pub fn connect(path: &Path) -> Result<Box<dyn Link>> {
    let file = UnsharedFd::open(file::create)?;
    let socket = introduce(path, file.as_fd())
        .map_err(|error| error.during(format!("mpxyd at {}", path.display())))?;
    let file_bytes = file::checked_length(file.as_fd())?;
    let common = Arc::new(Common {
        socket,
        shared: Shared::map(file.as_fd())?,
        copier: Arc::new(Mutex::new(Copier::new(file, file_bytes))),
        failures: Mutex::default(),
        ended: AtomicBool::new(false),
    });
    let copying_thread = OnDrop::thread(
        "dapl-copier",
        common.clone(),
        Common::copy_until_ended,
        Common::end,
    );
    Ok(Box::new(Client {
        _copying_thread: copying_thread?,
        common,
        requests: Mutex::default(),
        answers: Mutex::default(),
        replies: Mutex::default(),
        events: Mutex::default(),
    }))
}

fn introduce(path: &Path, file: BorrowedFd<'_>) -> Result<Socket> {
    let start = Instant::now();
    loop {
        let (socket, reached) = (reach(path)?, Instant::now());
        check_owner(&socket, path)?;
        // A user may have only `ulimit -n` descriptors on their way, over all of its processes.
        let mut sent = send_hello(&socket, RELEASE, file);
        while sent == Err(Errno::TOOMANYREFS) && reached.elapsed() < TIME_TO_PASS_FILE {
            std::thread::sleep(WAIT_TO_PASS_FILE);
            sent = send_hello(&socket, RELEASE, file);
        }
        match sent {
            Ok(()) => return receive_answer(socket.as_fd()).map(|()| socket),
            Err(Errno::TOOMANYREFS) if start.elapsed() < TIME_TO_CONNECT => {}
            Err(error) => return Err(Error::system("passing a descriptor", error)),
        }
    }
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

/// The daemon will see our traffic and reach our regions. Where neither user is mapped, both have the
/// overflow id and this shows nothing. Then only the rights of the socket's directory vouch for it.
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
        // It may have to copy for a consumer that spins on its core.
        thread::ask_for_short_slices(true);
        while !self.ended.load(SeqCst) {
            let look = || self.serve_orders() || self.ended.load(SeqCst);
            if !self.serve_orders() {
                self.shared.copying_thread.sleep_unless(None, look);
            }
        }
    }

    /// Goes on until there is no order to be had, since nobody is woken for one that had to wait.
    /// What comes after a whole ring of them is left to the copying thread, so that a poll returns.
    #[inline]
    fn serve_orders(&self) -> bool {
        let orders = &self.shared.orders;
        for served in 0..SLOTS {
            if !orders.serve(|number, order| self.copy(number, order)) {
                return served > 0;
            }
            self.wake_daemon();
        }
        self.shared.copying_thread.wake();
        true
    }

    fn copy(&self, number: u64, order: Order) -> bool {
        let succeeded = self.copier.lock().copy(order, || {
            // After the reads of the pool.
            fence(Acquire);
            !self.ended.load(SeqCst) && self.shared.is_closed.load(Relaxed) == 0
        });
        if !succeeded {
            self.failures.lock().insert(number);
        }
        succeeded
    }

    #[inline]
    fn wake_daemon(&self) {
        if self.shared.daemon_sleeps.lower() {
            self.socket.ring();
        }
    }

    /// When it returns, no copy is under way or can start.
    fn end(&self) {
        self.ended.store(true, SeqCst);
        drop(self.copier.lock());
        self.shared.caller.wake();
        self.shared.copying_thread.wake();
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
            self.wake_daemon();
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
        let (common, shared) = (&self.common, &self.common.shared);
        let (mut reader, start) = (self.replies.lock(), Instant::now());
        while !reply.is_empty() {
            let mut read = || common.read(&shared.replies, &mut reader, reply);
            let mut outcome = read();
            if matches!(outcome, Ok(0)) && start.elapsed() > SPIN {
                common.watch_daemon(Duration::ZERO);
                shared.caller.sleep_unless(Some(LIVENESS_INTERVAL), || {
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
        // Reading first keeps the cache line shared.
        if common.shared.client_polls.load(Relaxed) == 0 {
            common.shared.client_polls.store(1, Relaxed);
        }
        if length == 0 {
            // A thread that polls has a core already, for which the copying thread would have to wait.
            common.serve_orders();
        }
        Ok(length)
    }

    fn finish_orders(&self, numbers: Range<u64>) -> bool {
        let (common, orders) = (&self.common, &self.common.shared.orders);
        while orders.finished() < numbers.end.min(orders.given()) {
            if !common.serve_orders() {
                // Another thread has the turn.
                drop(common.copier.lock());
                std::thread::yield_now();
            }
        }
        !common.failures.lock().take_any(numbers)
    }

    fn give_way(&self, vain_polls: u32) {
        let shared = &self.common.shared;
        // A daemon that has been moved here cannot say so until it runs.
        let may_be_here = shared.client_core.is_shared_with(&shared.daemon_core)
            || vain_polls.is_multiple_of(POLLS_PER_YIELD);
        if may_be_here && !shared.daemon_sleeps.is_raised() {
            std::thread::yield_now();
        }
    }

    fn arm(&self) {
        self.common.shared.client_sleeps.raise();
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.common.socket.as_fd()
    }

    fn on_readable(&self) {
        if !self.common.socket.clear_doorbell() {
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
        let copier = self.common.copier.clone();
        let name = copier.lock().windows.open(memory)?;
        Ok(Window {
            offset: name,
            lead: whole_pages(memory).lead,
            // Once it is dropped, no copy touches the window's memory.
            _registration: OnDrop::new(move || copier.lock().windows.close(name)),
        })
    }
}
