//! Clients and a daemon in one process, on the Unix link and the `shm` fabric.

mod captured;
mod failing_daemon;
mod failures;
mod original;
mod tap;

use std::io::PipeWriter;
use std::os::fd::AsFd;
use std::thread::JoinHandle;
use std::time::Duration;

use super::*;
use crate::transport::testing::{Host, PORT, QUEUE, join, request};
use crate::transport::{CloseReason, Event};
use devices::testing::eventually;
use fabric::settings::{Role, Settings};
use fabric::{
    Access, Device, Key, Operation, PostError, RegisteredBuffer, Request, Segment, SendFlags,
    Status,
};
use mpxyd::Server;
use mpxyd::config::Config;
use soft as shm;

const ROLES: [Role; 3] = [Role::Mss, Role::Mxs, Role::Mfo];

struct Proxy {
    folder: tempfile::TempDir,
    running: Option<(PipeWriter, JoinHandle<Result<()>>)>,
}

impl Proxy {
    fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let config = Config {
            socket_path: folder.path().join("socket"),
            ..Config::default()
        };
        let server = Server::bind(config).unwrap();
        let (stopped, stop) = std::io::pipe().unwrap();
        let running = Some((
            stop,
            std::thread::spawn(move || server.run(stopped.as_fd())),
        ));
        Self { folder, running }
    }

    fn link(&self) -> Box<dyn Link> {
        proxy::link::unix::connect(&self.folder.path().join("socket")).unwrap()
    }

    fn client(&self, role: Role) -> Host {
        client_on(self.link(), role, own_device(role), true).unwrap()
    }

    fn clients(&self) -> Vec<proxy::mix::ClientReport> {
        let ports = report(&self.folder.path().join("socket")).unwrap().ports;
        ports.into_iter().flat_map(|port| port.clients).collect()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        let (stop, thread) = self.running.take().unwrap();
        drop(stop);
        thread.join().unwrap().unwrap();
    }
}

fn own_device(role: Role) -> Option<Arc<dyn Device>> {
    (role != Role::Mfo).then(|| shm::open(&Settings::default()).unwrap())
}

fn client_on(
    link: Box<dyn Link>,
    role: Role,
    device: Option<Arc<dyn Device>>,
    extended: bool,
) -> Result<Host> {
    let options = Options {
        advertises_read: false,
        device_name: "shm",
        port: 1,
        role: Some(role),
        device,
        extended,
        settings: &Settings::default(),
    };
    Host::opened(|observer| open(link, options, observer))
}

fn outcome(host: &Host) -> (u64, Status) {
    let completion = host.completion();
    (completion.id, completion.status)
}

#[test]
fn each_role_gathers_and_scatters_to_each_role() {
    let proxy = Proxy::start();
    for (from, to) in ROLES
        .into_iter()
        .flat_map(|from| ROLES.map(|to| (from, to)))
    {
        let (client, server) = (proxy.client(from), proxy.client(to));
        let [active, passive] = join(&client, &server);
        let (source, target) = (client.buffer(8192), server.buffer(8192));
        let bytes: Vec<_> = (0..8192).map(|at| (at % 251) as u8).collect();
        source.write(0, &bytes);
        for length in [10, 256, 257, 4000] {
            let parts = [source.segment(4096, 7), source.segment(0, length - 7)];
            let room = [target.segment(0, 3), target.segment(3, 5000)];
            passive.post_receive(5, &room).unwrap();
            (active.post_send(&request(6, Operation::Send, &parts))).unwrap();
            assert_eq!(outcome(&client), (6, Status::Success));
            let arrival = server.completion();
            assert_eq!((arrival.id, arrival.length), (5, length));
            let mut arrived = vec![0; length as usize];
            target.read(0, &mut arrived);
            let sent = [&bytes[4096..][..7], &bytes[..length as usize - 7]].concat();
            assert_eq!(arrived, sent, "{from} to {to}");
        }
        active.disconnect();
        let reasons = [client.closed(), server.closed()];
        assert_eq!(reasons, [CloseReason::Disconnected; 2]);
    }
}

#[test]
fn what_the_proxy_cannot_carry_is_refused_and_not_advertised() {
    let proxy = Proxy::start();
    for role in ROLES {
        let (client, server) = (proxy.client(role), proxy.client(role));
        let described = client.transport.description();
        let limits = described.device.limits;
        assert_eq!(client.address().role, Some(role));
        assert!(limits.atomics && !described.datagrams);
        assert_eq!((limits.windows, limits.segments), (0, 32));
        assert_eq!(
            (limits.queue_depth, limits.message_bytes),
            (1 << 14, 1 << 31)
        );
        let shares = client.domain.create_shared_queue(4, 1).is_ok();
        assert_eq!([shares, limits.shared_queues > 0], [true; 2]);
        assert!(client.try_endpoint(3, true).is_err() && client.domain.create_window().is_err());

        let ([active, _passive], buffer) = (join(&client, &server), client.buffer(8));
        let parts = [buffer.segment(0, 8); 33];
        let refusal = active.post_send(&request(1, Operation::Send, &parts));
        assert_eq!(refusal, Err(PostError::TooManySegments));
    }
}

#[test]
fn a_client_that_speaks_only_the_originals_mix_has_no_reads_atomics_or_shared_queues() {
    let proxy = Proxy::start();
    let [client, server] =
        [(); 2].map(|()| client_on(proxy.link(), Role::Mfo, None, false).unwrap());
    let limits = client.transport.description().device.limits;
    assert!(!limits.atomics && limits.shared_queues == 0);
    assert!(client.domain.create_shared_queue(4, 1).is_err());
    let ([active, _passive], buffer) = (join(&client, &server), client.buffer(8));
    let target = buffer.remote(0);
    for operation in [
        Operation::Read(target),
        Operation::Atomic(target, fabric::Atomic::FetchAndAdd(1)),
    ] {
        let refusal = active.post_send(&request(1, operation, &[buffer.segment(0, 8)]));
        assert_eq!(refusal, Err(PostError::Unsupported));
    }
}

#[test]
fn a_bad_local_segment_fails_in_its_turn_and_breaks_the_connection() {
    let proxy = Proxy::start();
    for (length, has_key) in [(8, false), (1000, false), (4097, true)] {
        let (client, server) = (proxy.client(Role::Mfo), proxy.client(Role::Mfo));
        let [active, _passive] = join(&client, &server);
        let source = client.buffer(4096);
        let target = RegisteredBuffer::new(&*server.domain, 8192, Access::all()).unwrap();
        let good = source.segment(0, 8);
        let key = if has_key { good.key } else { Key(0) };
        let bad = Segment {
            length,
            key,
            ..good
        };
        for (id, part) in [(1, good), (2, bad), (3, good)] {
            let write = Operation::Write(target.remote(0));
            active.post_send(&request(id, write, &[part])).unwrap();
        }
        let expected = [
            (1, Status::Success),
            (2, Status::LocalProtection),
            (3, Status::Flushed),
        ];
        assert_eq!([(); 3].map(|()| outcome(&client)), expected);
        assert_eq!(client.closed(), CloseReason::Broken);
    }
}

#[test]
fn a_send_ahead_of_the_connection_is_flushed_and_holds_up_no_later_one() {
    let proxy = Proxy::start();
    let (client, server) = (proxy.client(Role::Mfo), proxy.client(Role::Mfo));
    let (_listener, active, passive) = (server.listen(), client.endpoint(1), server.endpoint(2));
    (active.connect(server.destination(), PORT, &[], None)).unwrap();
    let source = client.buffer(1000);
    let parts = [source.segment(0, 1000)];
    (active.post_send(&request(1, Operation::Send, &parts))).unwrap();
    assert_eq!(outcome(&client), (1, Status::Flushed));

    passive.accept(server.request(), &[]).unwrap();
    client.established();
    let target = server.buffer(1000);
    passive.post_receive(3, &[target.segment(0, 1000)]).unwrap();
    (active.post_send(&request(2, Operation::Send, &parts))).unwrap();
    assert_eq!(outcome(&server), (3, Status::Success));
    assert_eq!(outcome(&client), (2, Status::Success));
    assert!(proxy.clients().iter().all(|it| it.unfinished.is_empty()));
}

#[test]
fn a_handshake_ends_in_each_of_its_ways() {
    let proxy = Proxy::start();
    for role in ROLES {
        let (client, server) = (proxy.client(role), proxy.client(role));
        let dial = |timeout| {
            let active = client.endpoint(1);
            active.post_receive(4, &[]).unwrap();
            (active.connect(server.destination(), PORT, &[], timeout)).unwrap();
            active
        };
        let ends_as = |reason| {
            assert_eq!(client.closed(), reason);
            assert_eq!(outcome(&client), (4, Status::Flushed));
        };
        let _unheard = dial(None);
        ends_as(CloseReason::NoListener);

        let _listener = server.listen();
        let _refused = dial(None);
        server.transport.reject(server.request(), None);
        ends_as(CloseReason::NoListener);

        let _late = dial(Some(Duration::from_millis(20)));
        server.request();
        ends_as(CloseReason::TimedOut);

        let cancelled = dial(None);
        server.request();
        cancelled.disconnect();
        ends_as(CloseReason::Disconnected);

        let _rejected = dial(None);
        server.transport.reject(server.request(), Some(b"busy"));
        assert!(matches!(client.event(), Event::Closed {
            reason: CloseReason::RejectedByPeer, private_data, ..
        } if private_data == b"busy"));
    }
}

#[test]
fn a_new_listener_does_not_get_a_request_that_was_given_up() {
    let proxy = Proxy::start();
    let (client, server) = (proxy.client(Role::Mfo), proxy.client(Role::Mfo));
    let dial = |data: &[u8]| {
        let active = client.endpoint(1);
        (active.connect(server.destination(), PORT, data, None)).unwrap();
        active
    };
    drop(dial(b"old"));
    let (_listener, _active) = (server.listen(), dial(b"new"));
    assert!(matches!(server.event(), Event::Request(_, request) if request.private_data == b"new"));
}

#[test]
fn a_watched_queue_raises_one_event() {
    let proxy = Proxy::start();
    for role in ROLES {
        let (client, server) = (proxy.client(role), proxy.client(role));
        let [active, passive] = join(&client, &server);
        passive.post_receive(1, &[]).unwrap();
        for host in [&client, &server] {
            host.queue.watch();
        }
        (active.post_send(&request(1, Operation::Send, &[]))).unwrap();
        for host in [&client, &server] {
            assert!(matches!(host.event(), Event::CompletionReady(QUEUE)));
            assert_eq!(outcome(host), (1, Status::Success));
        }
    }
}

#[test]
fn the_loss_of_the_daemon_completes_every_request_once() {
    for role in ROLES {
        let proxy = Proxy::start();
        let (link, tap) = tap::on(proxy.link(), &Arc::default());
        let client = client_on(link, role, own_device(role), true).unwrap();
        let server = proxy.client(Role::Mfo);
        let ([active, _passive], idle) = (join(&client, &server), client.endpoint(3));
        tap.lose_posts();
        let silent = Request {
            flags: SendFlags::empty(),
            ..request(2, Operation::Send, &[])
        };
        active.post_send(&request(1, Operation::Send, &[])).unwrap();
        active.post_send(&silent).unwrap();
        active.post_receive(3, &[]).unwrap();
        idle.post_receive(4, &[]).unwrap();

        tap.cut();
        let mut news = [client.event(), client.event()].into_iter();
        assert!(matches!(news.next(), Some(Event::Failed)));
        assert!(matches!(
            news.next(),
            Some(Event::Closed {
                reason: CloseReason::Broken,
                ..
            })
        ));
        server.closed();
        active.post_send(&request(5, Operation::Send, &[])).unwrap();
        let mut outcomes = [(); 5].map(|()| outcome(&client));
        outcomes.sort_by_key(|(id, _)| *id);
        assert_eq!(outcomes, [1, 2, 3, 4, 5].map(|id| (id, Status::Flushed)));
        assert!(client.queue.poll().is_none() && client.try_endpoint(6, false).is_err());
        eventually(|| (proxy.clients().len() == 1).then_some(()));
    }
}

fn report(socket: &std::path::Path) -> Result<proxy::mix::Report> {
    proxy::Daemon::new(proxy::link::unix::connect(socket)?)?.report()
}
