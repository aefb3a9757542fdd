//! Both ends of the Unix link in one process.

use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;

use super::layout::{CONTROL_BYTES, FILE_BYTES};
use super::*;
use crate::error::ErrorKind;
use crate::fabric::{Access, Buffer, Segment, hand_over, remote_memory, select};
use crate::link::{Channel, Copies, Link, Listener, Pool, Progress, Session, Welcome, poll};
use crate::settings::Settings;

const PATIENCE: Duration = Duration::from_secs(30);

struct Daemon {
    listener: Listener,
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
        let (sender, sessions) = mpsc::channel();
        let welcome: Welcome = Arc::new(move |session| sender.send(session).unwrap());
        self.listener.accept(&welcome);
        drop(welcome);
        sessions.recv().ok()
    }

    /// A client that does nothing after the handshake, as if it were stopped.
    fn greet_with(&self, memory: impl AsFd, file: impl AsFd) -> UnixStream {
        let socket = UnixStream::connect(&self.path).unwrap();
        hand_over::send(socket.as_fd(), &HELLO, &[memory.as_fd(), file.as_fd()]).unwrap();
        socket
    }
}

fn pair() -> (Box<dyn Link>, Box<dyn Session>) {
    let daemon = Daemon::new();
    (connect(&daemon.path).unwrap(), daemon.accept().unwrap())
}

fn is_rung(session: &dyn Session, within: Duration) -> bool {
    !poll(session.descriptors()[0].unwrap(), PollFlags::IN, within).is_empty()
}

fn pool(session: &mut dyn Session) -> Pool {
    let device = select::open("shm", 1, &Settings::default()).unwrap();
    let zone = device.create_zone().unwrap();
    (session.create_pool(&*zone, 1 << 20, Access::LOCAL_WRITE)).unwrap()
}

fn segment(address: u64, length: usize) -> Segment {
    Segment {
        address,
        length: length as u32,
        ..Segment::default()
    }
}

/// Sleeps as the daemon does, so that a lost wake-up shows.
fn outcome(session: &mut dyn Session, copies: &mut Copies) -> Progress {
    let start = Instant::now();
    loop {
        let longest = session.rest();
        match session.progress(copies) {
            Progress::Pending => is_rung(session, longest.unwrap_or(PATIENCE)),
            outcome => return outcome,
        };
        session.notice();
        assert!(start.elapsed() < PATIENCE);
    }
}

fn check_copies(session: &mut dyn Session) {
    let pool = pool(session);
    for length in [1, 9, 4096, (32 << 10) - 1, 32 << 10, 300_001] {
        let bytes: Vec<u8> = (0..length).map(|index| (index % 251) as u8 + 1).collect();
        let (target, mut copies) = (Buffer::new(length + 6).unwrap(), Copies::default());
        session.fetch(
            &mut copies,
            &pool,
            64,
            segment(bytes.as_ptr() as u64, length),
        );
        assert_eq!(outcome(session, &mut copies), Progress::Done);
        session.deliver(
            &mut copies,
            &pool,
            64,
            segment(target.address() + 3, length),
            true,
        );
        assert_eq!(outcome(session, &mut copies), Progress::Done);
        let mut arrived = vec![0; length + 6];
        target.read(0, &mut arrived);
        assert!(
            arrived == [&[0; 3], &bytes[..], &[0; 3]].concat(),
            "{length} bytes"
        );

        session.deliver(&mut copies, &pool, 0, segment(8, length), false);
        assert_eq!(outcome(session, &mut copies), Progress::Failed);
    }
}

#[test]
fn copies_arrive_whole_or_fail() {
    let (_link, mut session) = pair();
    check_copies(&mut *session);
}

#[test]
fn the_daemon_copies_for_a_client_that_is_stopped_or_has_no_room_for_pools() {
    for length in [FILE_BYTES, CONTROL_BYTES] {
        let (daemon, file) = (Daemon::new(), hand_over::create_sealed("test", length));
        let _socket = daemon.greet_with(remote_memory::open_own().unwrap(), file.unwrap());
        check_copies(&mut *daemon.accept().unwrap());
    }
}

#[test]
fn a_small_delivery_does_not_overtake_large_ones() {
    let (_link, mut session) = pair();
    let (pool, target) = (pool(&mut *session), Buffer::new(64 << 10).unwrap());
    pool.write(512 << 10, &[7]);
    let mut copies = Copies::default();
    for _ in 0..2 * orders::SLOTS {
        session.deliver(
            &mut copies,
            &pool,
            0,
            segment(target.address(), 64 << 10),
            false,
        );
    }
    session.deliver(
        &mut copies,
        &pool,
        512 << 10,
        segment(target.address(), 1),
        true,
    );
    assert_eq!(outcome(&mut *session, &mut copies), Progress::Done);
    let mut first = [0];
    target.read(0, &mut first);
    assert_eq!(first, [7]);
}

#[test]
fn only_a_resting_end_is_rung() {
    let (link, mut session) = pair();
    link.post(b"a").unwrap();
    assert!(!is_rung(&*session, Duration::ZERO));
    session.rest();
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
            session.notice();
        }
    });
    assert!(echo == bytes);
}

#[test]
fn each_end_gets_the_last_bytes_and_then_the_hang_up() {
    let (link, mut session) = pair();
    link.post(b"last").unwrap();
    drop(link);
    session.notice();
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
fn only_a_mem_file_and_a_sealed_memfd_are_taken() {
    let (daemon, plain) = (Daemon::new(), tempfile::tempfile().unwrap());
    plain.set_len(CONTROL_BYTES).unwrap();
    let memory = remote_memory::open_own().unwrap();
    let [sealed, short] =
        [CONTROL_BYTES, 4096].map(|n| hand_over::create_sealed("test", n).unwrap());
    for (memory, file) in [
        (plain.as_fd(), sealed.as_fd()),
        (memory.as_fd(), plain.as_fd()),
        (memory.as_fd(), short.as_fd()),
    ] {
        let _socket = daemon.greet_with(memory, file);
        assert!(daemon.accept().is_none());
    }

    let socket = daemon.greet_with(memory, sealed);
    let mut session = daemon.accept().unwrap();
    hand_over::send(socket.as_fd(), &[0], &[plain.as_fd()]).unwrap();
    session.notice();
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
