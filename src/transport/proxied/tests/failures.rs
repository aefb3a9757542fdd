//! Each fallible call of the link, and of a client's own device, fails in turn.

use super::*;
use devices::testing::{self, Plan, with_each_call_failing};
use proxy::Kind;
use proxy::mix::{Completed, Completions, Direction, Post};
use sys::error::{Error, ErrorKind};

fn faulty_client(proxy: &Proxy, role: Role, plan: &Arc<Plan>) -> Result<Host> {
    let device = own_device(role).map(|device| testing::wrap(device, plan));
    client_on(tap::on(proxy.link(), plan).0, role, device, true)
}

fn failed<T>() -> Result<T> {
    Err(Error::new(ErrorKind::Failed, "the scenario ends here"))
}

fn established(host: &Host) -> Result<()> {
    match host.event() {
        Event::Established { .. } => Ok(()),
        _ => failed(),
    }
}

/// Each request that is taken must complete, if only in error.
fn exchange(ours: (&Host, &dyn Endpoint), theirs: (&Host, &dyn Endpoint)) -> Result<()> {
    let buffer = RegisteredBuffer::new(&*ours.0.domain, 1000, Access::LOCAL_WRITE)?;
    let their_buffer = theirs.0.buffer(1000);
    let (part, their_part) = ([buffer.segment(0, 1000)], [their_buffer.segment(0, 1000)]);
    theirs.1.post_receive(1, &their_part).unwrap();
    ours.1.post_receive(1, &part).or_else(|_| failed())?;
    ours.1
        .post_send(&request(2, Operation::Send, &part))
        .unwrap();
    (theirs
        .1
        .post_send(&request(2, Operation::Send, &their_part)))
    .unwrap();
    let [first, second] = [(); 2].map(|()| outcome(ours.0));
    assert_eq!(first.0 + second.0, 3);
    if [first.1, second.1] != [Status::Success; 2] {
        return failed();
    }
    ours.1.disconnect();
    match ours.0.event() {
        Event::Closed { .. } => Ok(()),
        _ => failed(),
    }
}

/// Runs `scenario` for each role and each failure. The daemon must be left with the peer alone.
fn with_each_failure(scenario: fn(&Host, &Host) -> Result<()>) {
    let proxy = Proxy::start();
    for role in ROLES {
        let calls = with_each_call_failing(|plan| {
            let peer = proxy.client(Role::Mfo);
            scenario(&faulty_client(&proxy, role, plan)?, &peer)
        });
        for call in ["send", "post", "reply", "events", "window"] {
            assert!(calls.contains(&&*format!("link {call}")), "{calls:?}");
        }
        eventually(|| proxy.clients().is_empty().then_some(()));
    }
}

/// The clients of one daemon share its qualifiers, and it frees a lost client's in its own time.
fn fresh_port() -> u16 {
    static NEXT: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(PORT);
    NEXT.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
}

#[test]
fn a_failed_call_of_the_active_side_is_clean() {
    with_each_failure(|client, server| {
        let port = fresh_port();
        let _listener = server.transport.listen(port, Token(9)).unwrap();
        let (active, passive) = (client.try_endpoint(1, false)?, server.endpoint(2));
        active.connect(server.destination(), port, &[], None)?;
        passive.accept(server.request(), &[]).unwrap();
        established(client)?;
        exchange((client, &*active), (server, &*passive))
    });
}

#[test]
fn a_failed_call_of_the_passive_side_is_clean() {
    with_each_failure(|server, client| {
        let port = fresh_port();
        let _listener = server.transport.listen(port, Token(9))?;
        let (active, passive) = (client.endpoint(1), server.try_endpoint(2, false)?);
        (active.connect(server.destination(), port, &[], None)).unwrap();
        let Event::Request(_, request) = server.event() else {
            return failed();
        };
        passive.accept(request.id, &[])?;
        established(server)?;
        exchange((server, &*passive), (client, &*active))
    });
}

#[test]
fn a_request_completes_once_whatever_the_daemon_says() {
    let proxy = Proxy::start();
    let (link, tap) = tap::on(proxy.link(), &Arc::default());
    let client = client_on(link, Role::Mfo, None, true).unwrap();
    let endpoint = client.endpoint(1);
    for id in [7, 8] {
        endpoint.post_receive(id, &[]).unwrap();
    }
    let posts = tap.messages(Direction::Request);
    let first = posts[posts.len() - 2].body::<Post>().id;
    let mut event = Completions::default();
    for id in [u64::MAX, first + 2, first, first] {
        event.push(Completed::receive(id, Status::Success, Kind::Send, 0));
    }
    let event = Message::event(Op::Completions, &event);
    for part in event.bytes().chunks(150) {
        assert!(client.queue.poll().is_none());
        tap.forge(part);
    }
    assert_eq!(outcome(&client), (7, Status::Success));
    assert!(client.queue.poll().is_none());

    tap.forge(&[0xff; 8]);
    assert_eq!(outcome(&client), (8, Status::Flushed));
    assert!(matches!(client.event(), Event::Failed));
}
