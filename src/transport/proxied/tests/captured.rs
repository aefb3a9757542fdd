//! A run with the bytes of the SCIF link, against the original's run of `dtest` on two MFO clients.

use std::collections::BTreeSet;
use std::ops::Range;

use super::*;
use proxy::mix::Direction;
use proxy::mix::captures::{assert_same, captured};

const DTEST_PORT: u16 = 45248;

/// The fields that have the same value in both runs, and those that are the run's own but not 0.
/// All else is unused in that message, or depends on the device.
#[expect(clippy::single_range_in_vec_init, reason = "lists of ranges")]
fn fields(op: Op, direction: Direction) -> (Vec<Range<usize>>, Vec<Range<usize>>) {
    use Direction::{Event, Reply, Request};
    // The embedded message's version and op, its length of private data, `seg_sz`, and that data.
    let embedded = || vec![32..36, 48..50, 63..64, 176..240];
    let with = |more: &[Range<usize>]| [&embedded(), more].concat();
    match (op, direction) {
        (Op::Open, Request) => (vec![72..118], vec![4..8, 8..9]),
        (Op::Open, _) => (vec![3..4, 72..82, 114..118], vec![92..94, 94..98, 98..114]),
        (Op::ProviderAttributes, Reply) => (vec![3..4, 8..20, 28..72, 97..128], vec![20..28]),
        (Op::QueryPort, Request) => (vec![4..8], vec![]),
        (Op::CreateDomain, Request) => (vec![16..24], vec![8..16]),
        (Op::CreateDomain | Op::FreeDomain, _) => (vec![], vec![8..16, 16..24]),
        (Op::CreateRegion, Request) => (vec![16..24, 28..32], vec![8..16, 32..40, 40..48]),
        (Op::CreateRegion, _) => (vec![3..4, 20..24], vec![16..20]),
        (Op::FreeRegion, Request) => (vec![], vec![16..20]),
        (Op::CreateQueue, Request) => (vec![20..24], vec![8..16, 16..20]),
        (Op::CreateQueue, _) => (vec![3..4, 20..24], vec![16..20]),
        (Op::CreateQueuePair, Request) => {
            (vec![8..9, 44..48, 60..61], vec![20..24, 28..32, 100..104])
        }
        (Op::CreateQueuePair, _) => (vec![3..4, 8..9, 40..44, 136..144], vec![12..16]),
        (Op::FreeQueuePair | Op::FreeListener, Request) => (vec![4..8], vec![]),
        (Op::FreeQueue, Request) => (vec![], vec![4..8]),
        (Op::Listen, _) => (vec![16..20], vec![8..16]),
        (Op::Connect, Request) => (
            with(&[24..32, 36..44, 58..59, 64..122, 147..150]),
            vec![16..24, 44..48, 50..54],
        ),
        (Op::Connect, Reply) => (vec![3..4, 24..28], vec![16..24]),
        (Op::Connect, Event) => (
            with(&[24..28, 36..38, 145..148, 173..176]),
            vec![8..16, 38..40, 124..128],
        ),
        (Op::Accept, _) => (
            with(&[24..32, 36..38, 58..59, 145..148]),
            vec![8..16, 38..40, 240..260],
        ),
        (Op::Reply, _) => (
            with(&[36..38, 89..90, 117..120]),
            vec![16..24, 96..100, 240..260],
        ),
        (Op::Ready | Op::Disconnect, Request) => (vec![24..28], vec![16..24]),
        (Op::Ready, _) => (vec![], vec![16..24]),
        (Op::Closed, _) => (vec![32..36], vec![8..16]),
        (Op::Send, _) => (vec![16..24, 32..44], vec![24..32]),
        (Op::Receive, _) => (vec![16..24, 32..40, 88..96], vec![24..32, 80..88]),
        (Op::Completions, _) => (vec![32..36, 44..48], vec![8..16, 20..24, 24..32]),
        (_, Reply) => (vec![3..4], vec![]),
        _ => (vec![], vec![]),
    }
}

/// What `dtest` does first, with its sizes and its private data.
fn run(proxy: &Proxy) -> [Arc<tap::Tap>; 2] {
    let [(client, client_tap), (server, server_tap)] = [(); 2].map(|()| {
        let (link, tap) = tap::on(proxy.link(), &Arc::default());
        (client_on(link, Role::Mfo, None, false).unwrap(), tap)
    });
    let (source, target) = (client.buffer(824), server.buffer(824));
    let (active, passive) = (client.endpoint(1), server.endpoint(2));
    passive.post_receive(1, &[target.segment(0, 16)]).unwrap();
    let _listener = server.transport.listen(DTEST_PORT, Token(9)).unwrap();
    let data: Vec<u8> = (1..=49).collect();
    (active.connect(server.destination(), DTEST_PORT, &data[..48], None)).unwrap();
    passive.accept(server.request(), &data[1..]).unwrap();
    client.established();
    server.established();
    (active.post_send(&request(2, Operation::Send, &[source.segment(0, 16)]))).unwrap();
    client.completion();
    server.completion();
    active.disconnect();
    client.closed();
    server.closed();
    [client_tap, server_tap]
}

#[test]
fn every_kind_of_message_matches_the_originals() {
    let (taps, theirs) = (run(&Proxy::start()), captured(&["mcm-mfo-mfo"]));
    let kind = |direction: Direction, message: &Message| (direction as u8, message.op() as u8);
    let mut compared = BTreeSet::new();
    for direction in [Direction::Request, Direction::Reply, Direction::Event] {
        for ours in taps.iter().flat_map(|tap| tap.messages(direction)) {
            let our_kind = kind(direction, &ours);
            let first = theirs.iter().find(|(way, it)| kind(*way, it) == our_kind);
            let (_, first) = first.unwrap_or_else(|| panic!("the original sends no {ours:?}"));
            let (same, filled) = fields(ours.op(), direction);
            assert_same(&ours, first, &same);
            for (message, field) in filled.iter().flat_map(|it| [(&ours, it), (first, it)]) {
                let bytes = &message.bytes()[field.clone()];
                assert!(
                    bytes.iter().any(|byte| *byte != 0),
                    "{field:?} of {message:?}"
                );
            }
            compared.insert(our_kind);
        }
    }
    // Only SCIF has a ring to ask for.
    let owed = theirs.iter().filter(|(_, it)| it.op() != Op::MapRing);
    assert_eq!(compared, owed.map(|(way, it)| kind(*way, it)).collect());
}
