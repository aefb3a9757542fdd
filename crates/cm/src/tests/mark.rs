//! The mark by which two ends know that neither is the original.

use super::*;
use crate::Reads;
use crate::captures;

pub fn place(protocol: Protocol) -> std::ops::Range<usize> {
    match protocol {
        Protocol::Mcm => 28..31,
        Protocol::Ucm => 33..36,
    }
}

#[test]
fn no_captured_message_is_marked() {
    for file in captures::FILES {
        let protocol = super::encoding::protocol_of(file);
        for line in captures::read(file, "datagram") {
            assert!(!wire::decode(protocol, &line.bytes).unwrap().is_marked);
        }
    }
}

#[test]
fn an_echo_of_a_mark_is_none() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        net.established();
        for (ours, echo) in [(Op::Req, Op::Rep), (Op::Rep, Op::Req), (Op::Rep, Op::Rtu)] {
            assert!(net.first(ours).is_marked);
            let mut bytes = wire::encode(protocol, &net.first(ours)).to_vec();
            bytes[3] = echo as u8;
            assert!(!wire::decode(protocol, &bytes).unwrap().is_marked);
        }
    });
}

#[test]
fn the_rtu_is_as_marked_as_its_req() {
    both_protocols(|protocol| {
        for is_marked in [false, true] {
            let mut net = Net::new(protocol);
            net.connect(A, B);
            net.in_flight[0].is_marked = is_marked;
            net.deliver_all();
            net.lose(Op::Rtu, 1);
            net.accept(B, net.last_request(B), &[]);
            net.deliver_all();
            let rtu = wire::encode(protocol, &net.first(Op::Rtu));
            let passive = &mut net.nodes[B].machine;
            passive.handle_datagram(net.now, &rtu);
            let Some(Event::Established { rtu, .. }) = passive.poll_event() else {
                panic!("not established");
            };
            assert_eq!(rtu.is_marked, is_marked);
        }
    });
}

#[test]
fn a_peer_serves_the_reads_that_it_is_known_to() {
    let served = |file, index: usize| {
        let bytes = &captures::read(file, "datagram")[index].bytes;
        wire::decode(Protocol::Mcm, bytes).unwrap().reads_served()
    };
    assert_eq!((served("mcm-hst-hst", 0), served("mcm-hst-hst", 1)), (4, 4));
    assert_eq!(served("mcm-mfo-mfo", 0), 16);
    let mut net = Net::tuned(Protocol::Mcm, |config| config.read_depth = 9);
    net.established();
    assert_eq!(net.first(Op::Req).reads_served(), 9);
    assert_eq!(net.first(Op::Rep).reads_served(), 9);
}

#[test]
fn the_mark_tells_whether_its_sender_takes_reads() {
    let mut net = Net::tuned(Protocol::Mcm, |_| {});
    net.established();
    for op in [Op::Req, Op::Rep] {
        for (is_marked, reads, takes_reads) in [
            (true, Reads::Advertised, true),
            (true, Reads::Unadvertised, true),
            (true, Reads::Refused, false),
            (false, Reads::Advertised, false),
        ] {
            let mut sent = net.first(op).clone();
            (sent.is_marked, sent.reads) = (is_marked, reads);
            let arrived = wire::decode(Protocol::Mcm, &wire::encode_mcm(&sent)).unwrap();
            assert_eq!((arrived.is_marked, arrived.reads), (is_marked, reads));
            assert_eq!(arrived.takes_reads(), takes_reads);
        }
    }
}
