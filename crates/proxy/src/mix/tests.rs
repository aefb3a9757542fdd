use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::captures::{assert_same, captured};
use super::*;
use crate::{Kind, Transfer};
use cm::CloseReason;
use cm::captures::FILES;
use fabric::settings::{Role, Settings};
use fabric::{Arrival, Key, RemoteAddress, Segment, SendFlags};

fn captured_as(direction: Direction, op: Op) -> Vec<Message> {
    let wanted =
        |(way, message): (_, Message)| (way == direction && message.op() == op).then_some(message);
    let messages: Vec<_> = captured(&FILES).into_iter().filter_map(wanted).collect();
    assert!(!messages.is_empty(), "no {op:?} {direction:?} is captured");
    messages
}

#[test]
fn every_captured_message_decodes_and_no_part_of_one_does() {
    let messages = captured(&FILES);
    assert!(messages.len() > 300);
    for (direction, message) in messages {
        let bytes = message.bytes();
        for length in 0..bytes.len() {
            let part = &bytes[..length];
            assert!(Message::decode(direction, part).unwrap().is_none());
            let needed = Message::needed(direction, part).unwrap();
            assert!(length < needed && needed <= bytes.len());
        }
    }
}

#[test]
fn an_open_with_default_settings_is_the_originals() {
    for theirs in captured_as(Direction::Request, Op::Open) {
        let own = theirs.body::<Open>().address();
        let attributes = PathAttributes::of(&Settings {
            max_inline: own.names_a_port().then_some(256),
            ..Settings::default()
        });
        let open = Open::new("rxe0", 1, attributes, &own).unwrap();
        let ours = Message::request(Op::Open, &open).with_flags(Flags::SET);
        assert_same(&ours, &theirs, &[8..13, 72..118]);
    }
}

#[test]
fn the_originals_device_is_understood_and_described_alike() {
    let first = |op| captured_as(Direction::Reply, op).remove(0);
    let [open, device, port] = [Op::Open, Op::QueryDevice, Op::QueryPort].map(first);
    assert_eq!(open.body::<Open>().address().role, Some(Role::Mfo));
    let described = (device.body::<DeviceAttributes>()).describe(&port.body(), &open.body());
    let info = described.unwrap();
    assert_eq!((info.name.as_str(), info.lid), ("rxe0", 1));
    assert_eq!((info.mtu.bytes(), info.limits.segments), (4096, 32));
    assert_eq!(info.limits.message_bytes, 8 << 20);

    let asking = |op| Message::request(op, &());
    let ours = asking(Op::QueryDevice).reply(&DeviceAttributes::of(&info));
    let fields = [8..14, 72..96, 104..120, 128..184, 200..208, 304..340];
    assert_same(&ours, &device, &fields);
    let ours = asking(Op::QueryPort).reply(&PortAttributes::of(&info));
    assert_same(&ours, &port, &[20..24, 34..36, 45..50]);

    let provider: ProviderAttributes = first(Op::ProviderAttributes).body();
    let found = (provider.message_bytes, provider.tries, provider.cpu_family);
    assert_eq!(found, (16 << 20, 10, 15));
    assert_eq!(provider.capabilities, ProviderAttributes::SEND_RING);
}

#[test]
fn our_posts_are_the_originals() {
    for theirs in captured_as(Direction::Request, Op::Send) {
        let post: Post = theirs.body();
        let transfer = post.transfer().unwrap();
        let mut fields = vec![16..32, 36..44];
        fields.extend((transfer.kind != Kind::Send).then_some(48..60));
        let ours = if let Some(data) = theirs.inline_data() {
            fields.push(144..144 + data.len());
            let post = Post::send(post.queue_pair, post.id, transfer, &[]);
            Message::inline_send(&post, |room| room.copy_from_slice(data))
        } else {
            fields.extend([32..36, 80..96]);
            let segments = &post.segments().unwrap()[..1];
            Message::request(
                Op::Send,
                &Post::send(post.queue_pair, post.id, transfer, segments),
            )
        };
        assert_same(&ours, &theirs, &fields);
    }
    for theirs in captured_as(Direction::Request, Op::Receive) {
        let post: Post = theirs.body();
        let ours = Post::receive(post.queue_pair, post.id, &post.segments().unwrap()[..1]);
        let ours = Message::request(Op::Receive, &ours);
        assert_same(&ours, &theirs, &[16..40, 80..96]);
    }
}

#[test]
fn our_completions_are_the_originals() {
    for theirs in captured_as(Direction::Event, Op::Completions) {
        let event: Completions = theirs.body();
        let [entry] = event.entries().unwrap() else {
            panic!("{theirs:?}");
        };
        let done = entry.completion();
        let entry = match theirs.bytes()[36] {
            0 => Completed::request(done.id, done.status, Kind::Send, done.length),
            1 => {
                let kind = Kind::Write(RemoteAddress::default());
                Completed::request(done.id, done.status, kind, done.length)
            }
            _ => Completed::receive(done.id, done.status, Kind::Send, done.length),
        };
        let mut ours = Completions::new(event.context, event.queue);
        assert!(ours.push(entry));
        let ours = Message::event(Op::Completions, &ours);
        assert_same(&ours, &theirs, &[8..40, 44..48]);
        assert_eq!(done.arrival, Arrival::Message);
    }
}

#[test]
fn the_originals_connections_are_understood() {
    for (direction, op, inner) in [
        (Direction::Request, Op::Connect, cm::Op::Req),
        (Direction::Event, Op::Connect, cm::Op::Req),
        (Direction::Request, Op::Accept, cm::Op::Rep),
        (Direction::Event, Op::Reply, cm::Op::Rep),
    ] {
        for theirs in captured_as(direction, op) {
            let step: Handshake = theirs.body();
            let message = step.message(inner).unwrap();
            assert_eq!(message.private_data.len(), 48);
            assert!([message.source_port, message.destination_port].contains(&45248));
            let ours = Handshake::carrying(&message).embedded;
            assert_eq!(ours[..248], step.embedded[..248], "all but sys_guid");
        }
    }
    for theirs in captured_as(Direction::Event, Op::Closed) {
        let closed: Closed = theirs.body();
        assert_eq!(closed.reason(), CloseReason::Disconnected);
        let ours = Closed::new(closed.context, closed.id, closed.reason());
        assert_same(
            &Message::event(Op::Closed, &ours),
            &theirs,
            &[8..16, 32..36],
        );
    }
}

#[test]
fn an_answer_has_the_length_of_the_originals_reply() {
    for (_, reply) in (captured(&FILES).iter()).filter(|(way, _)| *way == Direction::Reply) {
        let answer = Message::request(reply.op(), &()).answer(Status::Success);
        assert_same(&answer, reply, &[]);
    }
}

#[test]
fn an_immediate_and_its_arrival_survive() {
    let (address, key) = (1 << 40, Key(7));
    let kind = Kind::WriteWithImmediate(RemoteAddress { address, key }, 0x0102_0304);
    let (flags, length) = (SendFlags::SIGNALLED, 0);
    let transfer = Transfer {
        kind,
        flags,
        length,
    };
    assert_eq!(Post::send(1, 2, transfer, &[]).transfer(), Ok(transfer));
    let done = Completed::receive(2, fabric::Status::Success, kind, 9).completion();
    let found = (done.arrival, done.immediate, done.length);
    assert_eq!(found, (Arrival::WriteWithImmediate, 0x0102_0304, 9));
}

#[test]
fn version_4_has_its_own_lengths() {
    let old = |op| Message::request(op, &()).in_version(OLDEST_VERSION);
    assert_eq!(old(Op::Connect).bytes().len(), 240);
    let mut bytes = old(Op::CreateRegion).bytes().to_vec();
    bytes[12] = 99;
    let request = Message::decode(Direction::Request, &bytes)
        .unwrap()
        .unwrap();
    assert_eq!((bytes.len(), request.region().length), (32, 99));
    assert_eq!(request.region_reply(5).bytes()[8..13], [5, 0, 0, 0, 99]);
}

#[test]
fn bad_messages_are_refused_with_their_cause() {
    let segment = Segment {
        address: 64,
        length: 8,
        key: Key(0),
    };
    let good = Message::request(Op::Send, &Post::receive(1, 1, &[segment]));
    let changed = |changes: &[(usize, u8)]| {
        let mut bytes = good.bytes().to_vec();
        changes.iter().for_each(|&(at, value)| bytes[at] = value);
        Message::decode(Direction::Request, &bytes).map(Option::unwrap)
    };
    let refusal = |changes| changed(changes).unwrap_err();
    assert_eq!(refusal(&[(0, 6)]), Malformed::Version(6));
    assert_eq!(refusal(&[(1, 26)]), Malformed::Op(26, Direction::Request));
    assert_eq!(refusal(&[(1, 24)]), Malformed::Op(24, Direction::Request));
    assert_eq!(refusal(&[(2, 0x11), (21, 1)]), Malformed::InlineLength(264));
    let post = |changes: &[_]| changed(changes).unwrap().body::<Post>();
    assert_eq!(post(&[]).transfer(), Err(Malformed::Opcode(7)));
    assert_eq!(post(&[(32, 5)]).segments(), Err(Malformed::Segments(5)));
    assert_eq!(post(&[(20, 9)]).segments(), Err(Malformed::Length(9)));
    let wrapping: Vec<_> = (80..88).map(|at| (at, 0xff)).collect();
    assert_eq!(post(&wrapping).segments(), Err(Malformed::Length(8)));
    let endless = Open {
        name: [b'x'; 64],
        ..Open::default()
    };
    assert_eq!(endless.name(), Err(Malformed::Name));
}

#[test]
fn a_report_follows_its_header() {
    let report = Report {
        process_id: 7,
        ports: vec![PortReport::default()],
        ..Report::default()
    };
    let bytes = report.answering(&Message::request(Op::Report, &()));
    let reply = Message::decode(Direction::Reply, &bytes).unwrap().unwrap();
    let text = &bytes[Message::HEADER_LEN..];
    assert_eq!(Report::length(&reply), Ok(text.len()));
    assert_eq!(Report::decode(text), Ok(report));
    assert!(Report::length(&reply.with_id(u32::MAX)).is_err());
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(5),
        failure_persistence: None,
        ..Config::with_cases(2000)
    })]

    #[test]
    fn no_bytes_cause_a_panic(
        version in 4..=5u8,
        op in 0..36u8,
        rest in prop::collection::vec(prop_oneof![Just(0), any::<u8>()], 420),
    ) {
        let bytes = [&[version, op], &rest[..]].concat();
        for direction in [Direction::Request, Direction::Reply, Direction::Event] {
            if let Ok(Some(message)) = Message::decode(direction, &bytes) {
                prop_assert!(bytes.starts_with(message.bytes()));
                let _ = (message.inline_data(), message.region().start());
                let _ = message.body::<Post>().segments();
                let _ = message.body::<Completions>().entries();
                let _ = message.body::<Handshake>().message(cm::Op::Req);
            }
        }
    }
}

#[test]
fn the_mark_reaches_a_client_of_the_daemon() {
    for line in &cm::captures::read("mcm-hst-hst", "datagram")[..2] {
        let mut message = cm::wire::decode(fabric::settings::Protocol::Mcm, &line.bytes).unwrap();
        message.is_marked = true;
        let arrived = Handshake::carrying(&message).message(message.op).unwrap();
        assert!(arrived.is_marked);
    }
}
