use super::*;
use crate::table::Table;
use sys::error::ErrorKind;

fn small_table(config: &mut Config) {
    (config.entry_bits, config.array_bits) = (2, 3);
}

fn last_port(net: &Net) -> u32 {
    let mut sent = net.sent.iter().map(|(_, message)| message);
    sent.rfind(|message| message.op == Op::Req)
        .unwrap()
        .source_port
}

#[test]
fn peers_that_differ_in_one_thing_stay_apart() {
    both_protocols(|protocol| {
        for routes in [
            [route(1, 1, 5), route(9, 9, 9), route(2, 1, 5)],
            [route(1, 1, 5), route(9, 9, 9), route(1, 1, 6)],
            [route(0, 1, 5), route(0, 9, 9), route(0, 2, 5)],
        ] {
            let mut net = Net::of(protocol, &routes, |_| {});
            net.listen(B, PORT).unwrap();
            let (one, ours) = net.established();
            net.connect(2, B);
            net.deliver_all();
            let theirs = net.last_request(B);
            net.accept(B, theirs, &[]);
            net.deliver_all();
            net.disconnect(A, one);
            net.run();
            assert_eq!(net.seen(B, ours), [Request, Established, DISCONNECTED]);
            assert_eq!(net.seen(B, theirs), [Request, Established]);
        }
    });
}

#[test]
fn a_gid_that_the_consumer_dropped_does_not_count_beside_a_lid() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        let (full, offer) = (net.nodes[B].route(), net.nodes[A].offer());
        let gid = Gid::default();
        let route = Route { gid, ..full };
        let address = Address::of_port(route, None);
        let active = net.with(A, |machine, now| {
            let id = machine.connect(now, PORT, &offer, &[], None).unwrap();
            machine.resolved(now, id, route, address).unwrap();
            id
        });
        net.nodes[A].offers.insert(active, offer);
        let bytes = wire::encode(protocol, &net.in_flight.pop_front().unwrap());
        net.with(B, |machine, now| machine.handle_datagram(now, &bytes));
        net.accept(B, net.last_request(B), &[]);
        net.deliver_all();
        assert_eq!(net.seen(A, active), [Established]);
    });
}

/// The original MCM provider draws the same port again at once.
#[test]
fn a_port_reused_with_new_queue_pairs_is_a_new_connection() {
    both_protocols(|protocol| {
        for disconnects in [true, false] {
            let mut net = Net::new(protocol);
            let (active, old) = net.established();
            net.lose(Op::Dreq, u32::from(!disconnects));
            net.disconnect(A, active);
            net.deliver_all();
            let source = net.nodes[A].offer().side;
            net.deliver(&Message {
                source,
                ..net.first(Op::Req)
            });
            let new = net.last_request(B);
            net.accept(B, new, &[]);
            net.deliver(&net.first(Op::Dreq));
            assert_eq!(net.seen(B, old), [Request, Established, DISCONNECTED]);
            assert_eq!(net.seen(B, new), [Request]);
        }
    });
}

#[test]
fn the_originals_rejects_are_understood() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        let active = net.connect(A, B);
        let request = net.in_flight.pop_front().unwrap();
        let side = |receive| match protocol {
            Protocol::Ucm => Side::both(receive),
            Protocol::Mcm => Side {
                receive,
                send: Address::default(),
            },
        };
        net.deliver(&Message {
            source_id: 0,
            destination_id: 0,
            source: side(request.destination.receive),
            destination: side(request.source.receive),
            ..request.turned().bare(Op::RejCm)
        });
        assert_eq!(net.seen(A, active), [Closed(CloseReason::NoListener)]);
    });
}

#[test]
fn our_rejects_fill_every_address_and_keep_the_callers_type() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        net.try_connect((A, B), PORT + 1, &[], None).unwrap();
        net.finish();
        let (request, rejection) = (net.first(Op::Req), net.first(Op::RejCm));
        let ours = (net.nodes[B].config.address).of_queue_pair(0, Address::RELIABLE);
        assert_eq!(rejection.source, Side::both(ours));
        assert_eq!(rejection.destination, request.source);
    });
}

#[test]
fn bad_qualifiers_and_addresses_are_refused() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        assert_eq!(net.listen(B, 0).unwrap_err().kind, ErrorKind::Invalid);
        assert_eq!(net.listen(B, PORT).unwrap_err().kind, ErrorKind::InUse);
        let refused = net.try_connect((A, B), 0, &[], None);
        assert_eq!(refused.unwrap_err().kind, ErrorKind::BadAddress);

        let active = net.connect(A, B);
        let drawn = last_port(&net) as u16;
        assert_eq!(net.listen(A, drawn).unwrap_err().kind, ErrorKind::InUse);
        net.disconnect(A, active);
        net.listen(A, drawn).unwrap();

        let mut net = Net::of(protocol, &[route(1, 1, 1), Route::default()], |_| {});
        let refused = net.try_connect((A, B), PORT, &[], None);
        assert_eq!(refused.unwrap_err().kind, ErrorKind::BadAddress);
    });
}

#[test]
fn the_table_grows_by_chunks_and_an_old_id_names_nothing() {
    use crate::table::Width::Narrow;
    let mut table = Table::new(2, 3).unwrap();
    let insert = |table: &mut Table<u32>| {
        let id = table.draw(Narrow, |_| true)?;
        table.fill(id, id.slot());
        Some(id)
    };
    let first = insert(&mut table).unwrap();
    assert_eq!(insert(&mut table).map(ConnectionId::slot), Some(2));
    assert_eq!((insert(&mut table), table.size()), (None, 4));
    table.grow().unwrap();
    assert_eq!(table.remove(first).as_deref(), Some(&1));
    let rest: Vec<_> = std::iter::from_fn(|| insert(&mut table)).collect();
    assert!(rest.iter().map(|id| id.slot()).eq(3..=7));
    assert_eq!(table.grow().unwrap_err().kind, ErrorKind::Exhausted);
    table.remove(rest[0]);
    assert_eq!(insert(&mut table).map(ConnectionId::slot), Some(1));
    assert_eq!(table.get(first), None);
    assert_eq!(table.get(ConnectionId(0xff_ffff)), None);
}

#[test]
fn a_table_that_cannot_be_allocated_names_its_step() {
    for (entry_bits, step) in [(1, "idx_array alloc"), (62, "idx_entry alloc")] {
        let config = Config {
            entry_bits,
            array_bits: 62,
            ..config(Protocol::Ucm, route(1, 1, 1))
        };
        let line = Machine::new(config).err().unwrap().to_string();
        assert!(
            line.starts_with(&format!("UCM: CM service: ERR {step} ")),
            "{line}"
        );
        assert!(line.contains(" bytes: Cannot allocate memory"), "{line}");
    }
}

#[test]
fn a_full_table_refuses_clearly_and_reuses_its_oldest_time_wait() {
    both_protocols(|protocol| {
        let mut net = Net::tuned(protocol, small_table);
        let ids: Vec<_> = (0..5).map(|_| net.established()).collect();
        let waiting = net.connect(A, B);
        net.deliver_all();
        assert_eq!(net.nodes[B].requests.len(), 5);
        let error = net.try_connect((A, B), PORT, &[], None).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Exhausted);
        assert!(error.to_string().contains("DAPL_UCM_ARRAY_BITS"));
        assert!(net.listen(A, PORT).is_err());

        for index in [3, 1] {
            net.disconnect(A, ids[index].0);
            net.run_for(Duration::from_secs(5));
        }
        net.accept(B, net.last_request(B), &[]);
        net.deliver_all();
        assert_eq!(net.seen(A, waiting), [Established]);
        let (active, _) = net.established();
        assert_eq!(net.seen(A, active), [Established]);
        let (_, second_dreq) = net
            .sent
            .iter()
            .rfind(|it| it.1.op == Op::Dreq)
            .unwrap()
            .clone();
        assert_eq!(net.answers_to(&second_dreq), [Op::Drep]);
        net.deliver_all();
        assert_eq!(net.counter(A, "DCNT_IA_CM_ERR_DREP_DUP"), 1);
    });
}

/// One datagram endpoint has the same queue pair each time, so only the id tells its requests apart.
#[test]
fn ports_wrap_and_skip_listeners_while_the_peer_remembers_them() {
    for (protocol, listened, expected) in [
        (Protocol::Ucm, 3, [2, 4, 5, 6, 7]),
        (
            Protocol::Mcm,
            0xfffd,
            [0xfffe, 0xfffc, 0xfffb, 0xfffa, 0xfff9],
        ),
    ] {
        let mut net = Net::tuned(protocol, |config| {
            if config.address.lid == 1 {
                small_table(config);
            }
        });
        net.nodes.iter_mut().for_each(|node| node.datagram = true);
        net.listen(A, listened).unwrap();
        for port in expected.repeat(4) {
            let (active, passive) = net.established();
            assert_eq!(last_port(&net), port);
            assert_eq!(net.seen(B, passive), [Request, Established]);
            net.disconnect(A, active);
            net.disconnect(B, passive);
            net.run_for(Duration::from_millis(1));
        }
        net.finish();
    }
}

#[test]
fn ucm_goes_past_sixteen_bits_and_mcm_stops_there() {
    for (protocol, count) in [(Protocol::Ucm, 100_000), (Protocol::Mcm, 65_534)] {
        let mut net = Net::tuned(protocol, |config| config.entry_bits = 11);
        let mut ids = Vec::new();
        for _ in 0..count {
            net.sent.clear();
            ids.push(net.established());
        }
        if protocol == Protocol::Ucm {
            assert!(last_port(&net) > 0xffff);
        } else {
            let error = net.try_connect((A, B), PORT, &[], None).unwrap_err();
            assert!(error.to_string().contains("16-bit ports"), "{error}");
        }
        for (active, passive) in ids {
            net.sent.clear();
            net.disconnect(B, passive);
            net.deliver_all();
            assert_eq!(net.seen(A, active), [Established, DISCONNECTED]);
        }
        let (active, _) = net.established();
        net.disconnect(A, active);
        net.finish();
    }
}
