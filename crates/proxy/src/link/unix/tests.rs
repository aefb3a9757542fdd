//! Both ends of the Unix link in one process.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::mm::{MprotectFlags, mprotect};

use super::handshake::{receive_answer, send_answer, send_hello};
use super::*;
use crate::link::waiting::poll;
use crate::link::{Channel, Copies, Link, Listener, Pool, Progress, Session, Window};
use crate::link::{CopyKind, CopyRequest};
use devices as select;
use fabric::settings::Settings;
use fabric::{Access, Buffer, Memory, Segment};
use sys::RELEASE;
use sys::error::ErrorKind;
use sys::hand_over;

const PATIENCE: Duration = Duration::from_secs(30);

struct Daemon {
    listener: Box<dyn Listener>,
    path: PathBuf,
    _directory: tempfile::TempDir,
}

impl Daemon {
    fn new() -> Self {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("socket");
        Self {
            listener: listen(&path, None, 0o600).unwrap(),
            path,
            _directory: directory,
        }
    }

    /// `None` if the client is refused.
    fn accept(&self) -> Option<Box<dyn Session>> {
        poll(self.listener.as_fd(), PollFlags::IN, PATIENCE);
        self.listener.accept().unwrap()?(Instant::now() + PATIENCE).ok()
    }

    /// A client that does nothing after the handshake, as if it were stopped.
    fn greet_with(&self, release: &str, file: impl AsFd) -> UnixStream {
        let socket = UnixStream::connect(&self.path).unwrap();
        send_hello(&socket, release, file.as_fd()).unwrap();
        socket
    }
}

fn pair() -> (Box<dyn Link>, Box<dyn Session>) {
    let daemon = Daemon::new();
    std::thread::scope(|scope| {
        let session = scope.spawn(|| daemon.accept().unwrap());
        (connect(&daemon.path).unwrap(), session.join().unwrap())
    })
}

fn is_rung(session: &dyn Session, within: Duration) -> bool {
    !poll(session.descriptors()[0], PollFlags::IN, within).is_empty()
}

fn pool_of(session: &dyn Session, length: usize) -> Pool {
    let device = select::open("shm", 1, &Settings::default()).unwrap();
    let domain = device.create_domain().unwrap();
    (session
        .pool_maker()
        .create(&*domain, length, Access::LOCAL_WRITE))
    .unwrap()
}

fn pool(session: &dyn Session) -> Pool {
    pool_of(session, 1 << 20)
}

fn lend(link: &dyn Link, length: usize) -> (Window, Buffer) {
    let buffer = Buffer::new(length).unwrap();
    // SAFETY: a buffer lends no references, and the window is dropped first.
    let memory = unsafe { Memory::lend(buffer.address(), length as u64) };
    (link.register(memory).unwrap(), buffer)
}

fn segment(address: u64, length: usize) -> Segment {
    Segment {
        address,
        length: length as u32,
        ..Segment::default()
    }
}

fn bytes_of(buffer: &Buffer) -> Vec<u8> {
    let mut bytes = vec![0; buffer.length()];
    buffer.read(0, &mut bytes);
    bytes
}

/// Sleeps as the daemon does, so that a lost wake-up shows.
fn outcome(session: &mut dyn Session, copies: &mut Copies) -> Progress {
    let start = Instant::now();
    loop {
        let longest = session.arm();
        match session.progress(copies) {
            Progress::Pending => is_rung(session, longest.unwrap_or(PATIENCE)),
            outcome => return outcome,
        };
        session.on_readable();
        assert!(start.elapsed() < PATIENCE);
    }
}

fn fetch(session: &mut dyn Session, pool: &Pool, offset: usize, from: Segment) -> Progress {
    let mut copies = Copies::default();
    session.copy(&mut copies, alone(CopyKind::Fetch, pool, offset, from));
    outcome(session, &mut copies)
}

/// The only copy of its connection.
fn alone(kind: CopyKind, pool: &Pool, offset: usize, memory: Segment) -> CopyRequest<'_> {
    static CONNECTIONS: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(0);
    CopyRequest {
        kind,
        connection: CONNECTIONS.fetch_add(1, std::sync::atomic::Ordering::Relaxed),
        pool,
        offset,
        memory,
    }
}

fn write(session: &mut dyn Session, pool: &Pool, offset: usize, to: Segment) -> Progress {
    let mut copies = Copies::default();
    session.copy(&mut copies, alone(CopyKind::DeliverLast, pool, offset, to));
    outcome(session, &mut copies)
}

#[test]
fn copies_arrive_whole_anywhere_in_a_pool() {
    let (link, mut session) = pair();
    let pool = pool_of(&*session, 200 << 20);
    for offset in [64, (8 << 20) - (256 << 10) - 5, 128 << 20] {
        for length in [1, 5, 9, 4093, 4096, 300_001] {
            let bytes: Vec<u8> = (0..length).map(|index| (index % 251) as u8 + 1).collect();
            let [source, target] = [length, length + 6].map(|length| lend(&*link, length));
            source.1.write(0, &bytes);
            let [from, to] = [source.0.start(), target.0.start() + 3].map(|at| segment(at, length));
            assert_eq!(fetch(&mut *session, &pool, offset, from), Progress::Done);
            assert_eq!(write(&mut *session, &pool, offset, to), Progress::Done);
            let expected = [&[0; 3], &bytes[..], &[0; 3]].concat();
            assert!(bytes_of(&target.1) == expected, "{length} bytes");
        }
    }
}

#[test]
fn the_daemon_reaches_only_open_windows() {
    let (link, mut session) = pair();
    let (pool, (open, inside), (closed, outside)) =
        (pool(&*session), lend(&*link, 100), lend(&*link, 100));
    pool.write(0, &[1; 8]);
    let names = [open.start() + 93, closed.start(), inside.address(), 0];
    drop(closed);
    for bytes in names.map(|name| segment(name, 8)) {
        assert_eq!(write(&mut *session, &pool, 0, bytes), Progress::Failed);
        assert_eq!(fetch(&mut *session, &pool, 0, bytes), Progress::Failed);
    }
    link.hang_up();
    let bytes = segment(open.start(), 8);
    assert_eq!(write(&mut *session, &pool, 0, bytes), Progress::Failed);
    assert!(session.has_died());
    assert!([inside, outside].iter().all(|it| bytes_of(it) == [0; 100]));
}

#[test]
fn a_copy_fails_where_the_pages_do_not_allow_it() {
    let ((link, mut session), page) = (pair(), rustix::param::page_size());
    let (pool, (window, buffer)) = (pool(&*session), lend(&*link, 3 * page));
    for (nth, rights) in [(1, MprotectFlags::READ), (2, MprotectFlags::empty())] {
        // SAFETY: nothing refers to the buffer.
        unsafe { mprotect(buffer.span(nth * page, page).cast(), page, rights) }.unwrap();
    }
    let (done, failed) = (Progress::Done, Progress::Failed);
    for (start, length, fetched, written) in [
        (0, page, done, done),
        (page - 8, 16, done, failed),
        (page, 4, done, failed),
        (page + 8, 100, done, failed),
        (2 * page - 8, 9, failed, failed),
        (2 * page, 1, failed, failed),
    ] {
        let bytes = segment(window.start() + start as u64, length);
        assert_eq!(fetch(&mut *session, &pool, 0, bytes), fetched, "{start}");
        assert_eq!(write(&mut *session, &pool, 0, bytes), written, "{start}");
    }
}

#[test]
fn a_client_learns_the_outcome_of_the_orders_that_it_is_asked_about() {
    let (link, mut session) = pair();
    let (pool, (window, target)) = (pool(&*session), lend(&*link, 8));
    pool.write(0, &[7; 8]);
    let [bad, good] = [0, window.start()].map(|name| {
        let mut copies = Copies::default();
        session.copy(
            &mut copies,
            alone(CopyKind::Deliver, &pool, 0, segment(name, 8)),
        );
        session.orders_of(&copies).unwrap()
    });
    assert!(link.finish_orders(good) && bytes_of(&target) == [7; 8]);
    assert!(!link.finish_orders(bad));
}

#[test]
fn the_pages_of_a_dropped_pool_are_freed() {
    let (daemon, file) = (Daemon::new(), file::create().unwrap());
    let _socket = daemon.greet_with(RELEASE, &file);
    let session = daemon.accept().unwrap();
    let resident = || rustix::fs::fstat(&file).unwrap().st_blocks * 512;
    let (kept, dropped, start) = (pool(&*session), pool(&*session), Instant::now());
    kept.write(0, &[7]);
    let before = resident();
    dropped.write(0, &[1; 1 << 20]);
    drop(dropped);
    while resident() > before {
        assert!(start.elapsed() < PATIENCE);
        std::thread::yield_now();
    }
    assert_eq!(bytes_of(&kept)[0], 7);
}

#[test]
fn a_small_delivery_does_not_overtake_large_ones() {
    let (link, mut session) = pair();
    let (pool, (window, target)) = (pool(&*session), lend(&*link, 64 << 10));
    pool.write(512 << 10, &[7]);
    let (mut copies, whole) = (Copies::default(), segment(window.start(), 64 << 10));
    for _ in 0..2 * orders::SLOTS {
        session.copy(&mut copies, alone(CopyKind::Deliver, &pool, 0, whole));
    }
    let first = segment(window.start(), 1);
    assert_eq!(
        write(&mut *session, &pool, 512 << 10, first),
        Progress::Done
    );
    assert_eq!(bytes_of(&target)[0], 7);
}

#[test]
fn another_release_is_refused_by_name_at_both_ends() {
    let (daemon, file) = (Daemon::new(), file::create().unwrap());
    let names_both = |error: sys::error::Error, theirs: &str| {
        let text = error.to_string();
        assert!(text.contains(theirs) && text.contains(RELEASE), "{text}");
    };
    let socket = daemon.greet_with("9.9.9", &file);
    assert!(daemon.accept().is_none());
    names_both(receive_answer(socket.as_fd()).unwrap_err(), "9.9.9");

    let mut socket = UnixStream::connect(&daemon.path).unwrap();
    socket.write_all(b"mpxyd 1\n").unwrap();
    assert!(daemon.accept().is_none());
    names_both(receive_answer(socket.as_fd()).unwrap_err(), "an older one");

    let path = daemon.path.with_file_name("other");
    let other = UnixListener::bind(&path).unwrap();
    for release in [Some("9.9.9"), None] {
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut socket = other.accept().unwrap().0;
                socket.read_exact(&mut [0; 8]).unwrap();
                release.inspect(|release| send_answer(&socket, release, None));
            });
            let error = connect(&path).err().unwrap();
            names_both(error, release.unwrap_or("an older one"));
        });
    }
}

#[test]
fn only_a_sleeping_end_is_rung() {
    let (link, mut session) = pair();
    link.post(b"a").unwrap();
    assert!(!is_rung(&*session, Duration::ZERO));
    session.arm();
    link.send(Channel::Events, b"b").unwrap();
    assert!(is_rung(&*session, Duration::ZERO));

    for armed in [false, true] {
        armed.then(|| link.arm());
        session.send(Channel::Events, b"c").unwrap();
        let ready = poll(link.descriptor(), PollFlags::IN, Duration::ZERO);
        assert_eq!(!ready.is_empty(), armed);
    }
}

#[test]
fn streams_longer_than_their_rings_arrive_in_order() {
    let (link, mut session) = pair();
    let bytes: Vec<u8> = (0..200_000).map(|index| (index % 251) as u8).collect();
    let mut echo = vec![0; bytes.len()];
    std::thread::scope(|scope| {
        scope.spawn(|| {
            link.send(Channel::Operations, &bytes).unwrap();
            link.receive_reply(&mut echo).unwrap();
        });
        let mut request = vec![0; bytes.len()];
        session.receive_within(&mut request, PATIENCE).unwrap();
        let mut left = &request[..];
        while !left.is_empty() {
            left = &left[session.send(Channel::Operations, left).unwrap()..];
            assert!(left.is_empty() || is_rung(&*session, PATIENCE));
            session.on_readable();
        }
    });
    assert!(echo == bytes);
}

#[test]
fn each_end_gets_the_last_bytes_and_then_the_hang_up() {
    let (link, mut session) = pair();
    link.post(b"last").unwrap();
    drop(link);
    session.on_readable();
    assert_eq!(
        session.receive(Channel::Operations, &mut [0; 8]).unwrap(),
        4
    );
    assert!(session.receive(Channel::Operations, &mut [0; 8]).is_err());

    let (link, mut session) = pair();
    session.send(Channel::Events, b"last").unwrap();
    drop(session);
    assert_eq!(
        link.receive_reply(&mut [0]).unwrap_err().kind,
        ErrorKind::Unreachable
    );
    assert_eq!(link.receive_events(&mut [0; 8]).unwrap(), 4);
    assert!(link.receive_events(&mut [0; 8]).is_err() && link.post(b"a").is_err());
}

#[test]
fn only_a_sealed_memfd_is_taken() {
    let (daemon, plain) = (Daemon::new(), tempfile::tempfile().unwrap());
    plain.set_len(layout::CONTROL_BYTES).unwrap();
    let short = hand_over::create_sealed("test", 4096).unwrap();
    for file in [plain.as_fd(), short.as_fd()] {
        let _socket = daemon.greet_with(RELEASE, file);
        assert!(daemon.accept().is_none());
    }

    let socket = daemon.greet_with(RELEASE, file::create().unwrap());
    let mut session = daemon.accept().unwrap();
    hand_over::send(socket.as_fd(), &[0], &[plain.as_fd()]).unwrap();
    session.on_readable();
    assert!(session.receive(Channel::Operations, &mut [0]).is_err());
}

#[test]
fn only_a_stale_socket_is_replaced() {
    let daemon = Daemon::new();
    let [stale, file] = ["stale", "file"].map(|name| daemon.path.with_file_name(name));
    drop(UnixListener::bind(&stale).unwrap());
    std::fs::write(&file, "").unwrap();
    drop(listen(&stale, None, 0o600).unwrap());
    assert!(!stale.exists());
    for taken in [&file, &daemon.path] {
        assert_eq!(
            listen(taken, None, 0o600).err().unwrap().kind,
            ErrorKind::InUse
        );
    }
}
