//! What the original's daemon and clients do, and ours do not.

use super::*;
use proxy::Kind;
use proxy::mix::{Completed, Completions, Direction, Handshake, Post};

fn tapped_client(proxy: &Proxy) -> (Host, Arc<tap::Tap>) {
    let (link, tap) = tap::on(proxy.link(), &Arc::default());
    (client_on(link, Role::Mfo, None, false).unwrap(), tap)
}

#[test]
fn events_are_read_while_a_connect_awaits_its_reply() {
    let proxy = Proxy::start();
    let (client, tap) = tapped_client(&proxy);
    let (_listener, active) = (client.listen(), client.endpoint(1));
    tap.hold_reply();
    (active.connect(client.destination(), PORT, &[], None)).unwrap();
    client.request();
}

#[test]
fn a_connection_may_be_named_by_its_context_alone() {
    let proxy = Proxy::start();
    let ((client, tap), server) = (tapped_client(&proxy), proxy.client(Role::Mfo));
    tap.forget_ids();
    let [active, _passive] = join(&client, &server);
    active.disconnect();
    assert_eq!(server.closed(), CloseReason::Disconnected);
}

#[test]
fn an_error_after_an_eager_success_breaks_the_connection() {
    let proxy = Proxy::start();
    let ((client, tap), server) = (tapped_client(&proxy), proxy.client(Role::Mfo));
    let [active, passive] = join(&client, &server);
    passive.post_receive(1, &[]).unwrap();
    active.post_send(&request(1, Operation::Send, &[])).unwrap();
    assert_eq!(outcome(&client), (1, Status::Success));

    let post: Post = tap.messages(Direction::Request).pop().unwrap().body();
    let mut event = Completions::default();
    event.push(Completed::request(
        post.id,
        Status::RemoteAccess,
        Kind::Send,
        0,
    ));
    tap.forge(Message::event(Op::Completions, &event).bytes());
    assert!(client.queue.poll().is_none());
    assert_eq!(client.closed(), CloseReason::Broken);
    server.closed();
}

#[test]
fn a_read_and_a_send_above_8_mib_are_refused_to_a_peer_with_no_mark() {
    let proxy = Proxy::start();
    for is_marked in [false, true] {
        let (link, tap) = tap::on(proxy.link(), &Arc::default());
        let client = client_on(link, Role::Mfo, None, true).unwrap();
        let theirs = cm::Message {
            is_marked,
            ..Default::default()
        };
        tap.forge(Message::event(Op::Connect, &Handshake::carrying(&theirs)).bytes());
        assert!(client.queue.poll().is_none());
        let (passive, buffer) = (client.endpoint(1), client.buffer(9 << 20));
        passive.accept(client.request(), &[]).unwrap();
        let send =
            |length| passive.post_send(&request(1, Operation::Send, &[buffer.segment(0, length)]));
        assert_eq!(send(8 << 20), Ok(()));
        assert_eq!(
            send(9 << 20).err(),
            (!is_marked).then_some(PostError::TooLong)
        );
        let read = Operation::Read(buffer.remote(0));
        assert_eq!(
            passive
                .post_send(&request(2, read, &[buffer.segment(0, 8)]))
                .err(),
            (!is_marked).then_some(PostError::Unsupported)
        );
    }
}
