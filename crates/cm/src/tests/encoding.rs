use super::*;
use crate::captures;
use crate::wire::Malformed;
use sys::error::ErrorKind;

pub fn protocol_of(file: &str) -> Protocol {
    match file {
        "ucm" => Protocol::Ucm,
        _ => Protocol::Mcm,
    }
}

/// A captured message with the original's leftovers cleared.
fn without_leftovers(protocol: Protocol, captured: &[u8]) -> Vec<u8> {
    let mut bytes = captured.to_vec();
    match protocol {
        Protocol::Ucm => bytes[17] = (captured.len() - 148) as u8,
        Protocol::Mcm => {
            bytes[144 + usize::from(captured[17])..208].fill(0);
            bytes[248..].fill(0);
        }
    }
    bytes
}

#[test]
fn every_captured_datagram_decodes_and_encodes_again() {
    for file in captures::FILES {
        let protocol = protocol_of(file);
        let mut ops = Vec::new();
        for line in captures::read(file, "datagram") {
            let message = wire::decode(protocol, &line.bytes).unwrap();
            assert_eq!(line.number("qkey"), u64::from(wire::qkey(protocol)));
            assert_eq!(line.number("qpn"), u64::from(message.source_queue_pair));
            assert_eq!(
                line.number("to_qpn"),
                u64::from(message.destination_queue_pair)
            );
            let again = wire::encode(protocol, &message);
            assert_eq!(*again, without_leftovers(protocol, &line.bytes), "{file}");
            ops.push(message.op);
        }
        assert_eq!(ops, [Op::Req, Op::Rep, Op::Rtu, Op::Dreq, Op::Drep]);
    }
}

/// Plays both sides of each capture. Each machine hears the original, and must say what it said,
/// and the mark.
#[test]
fn our_messages_match_the_captured_ones() {
    for file in captures::FILES {
        let protocol = protocol_of(file);
        let lines = captures::read(file, "datagram");
        let decode = |index: usize| wire::decode(protocol, &lines[index].bytes).unwrap();
        let (request, reply) = (decode(0), decode(1));
        let machine = |own: &Message| {
            let process_id = own.source_id;
            let config = config(protocol, own.source_route());
            Machine::new(Config {
                process_id,
                ..config
            })
            .unwrap()
        };
        let offer = |message: &Message| Offer {
            side: message.source,
            reads_in: message.reads_in,
            mtu: message.mtu.unwrap(),
            segment_bits: message.segment_bits,
            rings: message.rings,
            reads: crate::Reads::Advertised,
        };
        let says = |machine: &mut Machine, index: usize| {
            let mut expected = without_leftovers(protocol, &lines[index].bytes);
            if let Some(mark) = [b"rQ\x10", b"rP\x10"].get(index) {
                expected[super::mark::place(protocol)].copy_from_slice(*mark);
            }
            let bytes = machine.poll_transmit().unwrap().bytes;
            assert_eq!(*bytes, expected, "message {index} of {file}");
        };
        let now = Instant::now();
        let (mut active, mut passive) = (machine(&request), machine(&reply));

        // The daemon had drawn ports for its clients before.
        for _ in (request.source_port..0xffff).filter(|_| protocol == Protocol::Mcm) {
            (active.connect(now, PORT, &offer(&request), &[], None)).unwrap();
        }
        let data = &request.private_data;
        let id = active.connect(now, PORT, &offer(&request), data, None);
        let id = id.unwrap();
        let (route, address) = (request.destination_route(), request.destination.send);
        active.resolved(now, id, route, address).unwrap();
        says(&mut active, 0);
        active.handle_datagram(now, &lines[1].bytes);
        assert!(active.confirm(id, &offer(&decode(2))));
        says(&mut active, 2);
        active.disconnect(now, id);
        says(&mut active, 3);

        passive.listen(PORT, Token(1)).unwrap();
        passive.handle_datagram(now, &lines[0].bytes);
        let Some(Event::Request { id, .. }) = passive.poll_event() else {
            panic!("no request in {file}");
        };
        (passive.accept(now, id, &offer(&reply), &reply.private_data)).unwrap();
        says(&mut passive, 1);
        passive.handle_datagram(now, &lines[2].bytes);
        passive.handle_datagram(now, &lines[3].bytes);
        says(&mut passive, 4);
    }
}

#[test]
fn private_data_up_to_the_limit_arrives_with_its_true_length() {
    both_protocols(|protocol| {
        let limit = wire::private_data_limit(protocol);
        for (asked, answered) in [(0, limit), (1, 0), (limit, 1), (limit, limit)] {
            for accepts in [true, false] {
                let (asked, answered) = (vec![7; asked], vec![9; answered]);
                let mut net = Net::new(protocol);
                let active = net.try_connect((A, B), PORT, &asked, None).unwrap();
                net.deliver_all();
                let passive = net.last_request(B);
                match accepts {
                    true => net.accept(B, passive, &answered),
                    false => net.reject(B, passive, Some(&answered)),
                }
                net.deliver_all();
                assert_eq!(net.nodes[B].data[&passive], asked);
                assert_eq!(net.nodes[A].data[&active], answered);
            }
        }
    });
}

#[test]
fn one_byte_more_is_refused_and_spends_nothing() {
    both_protocols(|protocol| {
        let too_much = vec![0; wire::private_data_limit(protocol) + 1];
        let mut net = Net::new(protocol);
        let refused = net.try_connect((A, B), PORT, &too_much, None);
        assert_eq!(refused.unwrap_err().kind, ErrorKind::Invalid);
        let (active, passive) = net.requested();
        let offer = net.nodes[B].offer();
        net.with(B, |machine, now| {
            assert!(machine.accept(now, passive, &offer, &too_much).is_err());
            assert!(machine.reject(now, passive, Some(&too_much)).is_err());
        });
        net.accept(B, passive, &[]);
        net.deliver_all();
        assert_eq!(net.seen(A, active), [Established]);
    });
}

#[test]
fn a_stale_ucm_length_means_no_data() {
    let reply = &captures::read("ucm", "datagram")[1].bytes;
    assert_eq!(reply[17], 48);
    let cut = wire::decode(Protocol::Ucm, &reply[..148]).unwrap();
    assert_eq!((cut.op, cut.private_data.len()), (Op::Rep, 0));
}

#[test]
fn malformed_messages_are_named_and_do_no_harm() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        let ids = net.accepted();
        let good = wire::encode(protocol, &net.first(Op::Rep)).to_vec();
        let with = |at: usize, byte| {
            let mut bytes = good.clone();
            bytes[at] = byte;
            bytes
        };
        let short = good.len() - 1;
        let cases = [
            (Vec::new(), Malformed::Short(0)),
            (good[..short].to_vec(), Malformed::Short(short)),
            (with(1, 5), Malformed::Version(5)),
            (with(3, 0), Malformed::Op(0)),
            (with(3, 8), Malformed::Op(8)),
            (with(17, 69), Malformed::PrivateData(69)),
        ];
        for (bytes, fault) in &cases {
            assert_eq!(wire::decode(protocol, bytes), Err(*fault));
            net.with(A, |machine, now| machine.handle_datagram(now, bytes));
        }
        assert_eq!(net.counter(A, "DCNT_IA_CM_ERR"), cases.len() as u64);
        assert_eq!(net.seen(A, ids.0), []);
        net.deliver_all();
        net.disconnect(A, ids.0);
        net.finish_both_disconnected(ids);
    });
}

#[test]
fn a_wild_destination_id_is_not_an_index() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        let (active, _) = net.accepted();
        net.in_flight[0].destination_id = 0xdead_beef;
        net.deliver_all();
        assert_eq!(net.seen(A, active), [Established]);
    });
}

#[test]
fn old_ucm_versions_have_sixteen_bit_ports() {
    let message = Message {
        source_port: 0x03_0201,
        destination_port: 0x06_0504,
        ..Message::default()
    };
    let mut bytes = wire::encode(Protocol::Ucm, &message).to_vec();
    assert_eq!(
        (&bytes[4..8], &bytes[29..31]),
        (&[2, 1, 5, 4][..], &[3, 6][..])
    );
    assert_eq!(wire::decode(Protocol::Ucm, &bytes), Ok(message));
    bytes[1] = 7;
    let old = wire::decode(Protocol::Ucm, &bytes).unwrap();
    assert_eq!((old.source_port, old.destination_port), (0x0201, 0x0504));
}

#[test]
fn the_smaller_mtu_is_agreed() {
    let all = || (1..=5).filter_map(Mtu::from_code);
    for local in all() {
        for peer in all() {
            let agreed = agree_mtu(local, Some(peer), false);
            assert_eq!(agreed.bytes(), local.bytes().min(peer.bytes()));
        }
        assert_eq!(
            agree_mtu(local, None, false).bytes(),
            local.bytes().min(2048)
        );
        assert_eq!(agree_mtu(local, None, true), local);
    }
}
