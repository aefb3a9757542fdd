use super::*;

#[test]
fn a_clean_run_sends_five_messages_and_counts_them() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        let ids = net.established();
        net.disconnect(A, ids.0);
        net.finish_both_disconnected(ids);
        assert_eq!(net.sent.len(), 5);
        let counted = |node: usize| -> Vec<_> {
            let all = net.nodes[node].machine.counters.of_library().into_iter();
            let counted = all.filter(|(_, count)| *count != 0);
            counted.map(|(name, count)| (&name[11..], count)).collect()
        };
        let active = [
            "REQ_TX",
            "REP_RX",
            "RTU_TX",
            "ACTIVE_EST",
            "DREQ_TX",
            "DREP_RX",
        ];
        assert_eq!(counted(A), active.map(|name| (name, 1)));
        let passive = [
            "LISTEN",
            "REQ_RX",
            "REP_TX",
            "RTU_RX",
            "PASSIVE_EST",
            "DREQ_RX",
            "DREP_TX",
        ];
        assert_eq!(counted(B), passive.map(|name| (name, 1)));
        assert_eq!(net.counter(A, "MCM_CM_MSG_OUT"), 3);
        assert_eq!(net.counter(A, "MCM_CM_MSG_IN"), 2);
    });
}

#[test]
fn each_message_may_be_lost_once_or_on_all_tries_but_the_last() {
    both_protocols(|protocol| {
        for op in [Op::Req, Op::Rep, Op::Rtu, Op::Dreq, Op::Drep] {
            for times in [1, 9] {
                let mut net = Net::tuned(protocol, |config| config.timers.dreq_retries = 9);
                net.lose(op, times);
                let active = net.connect(A, B);
                while net.nodes[B].requests.is_empty() {
                    net.run_for(Duration::from_millis(100));
                }
                let passive = net.last_request(B);
                net.accept(B, passive, &[]);
                net.run();
                net.disconnect(A, active);
                net.finish_both_disconnected((active, passive));
                assert!(net.times_of(op).len() > times as usize, "{op:?}");
            }
        }
    });
}

#[test]
fn an_unanswered_request_is_given_up_once_and_on_schedule() {
    let ucm = [
        0, 800, 1600, 3200, 6400, 12800, 25600, 51200, 102400, 204800,
    ];
    let mcm = [0, 4, 12, 28, 60, 124, 252, 508, 1020, 2044].map(|seconds| seconds * 1000);
    for (protocol, times, end) in [
        (Protocol::Ucm, ucm, 409_600),
        (Protocol::Mcm, mcm, 4_092_000),
    ] {
        let mut net = Net::new(protocol);
        net.lose(Op::Req, u32::MAX);
        let active = net.connect(A, B);
        net.run_for(Duration::from_millis(end - 1));
        assert_eq!(net.seen(A, active), []);
        net.run_for(Duration::from_millis(1));
        assert_eq!(net.seen(A, active), [Closed(CloseReason::Unreachable)]);
        net.finish();
        assert_eq!(net.times_of(Op::Req), times);
        assert_eq!(net.sent.pop().unwrap().1.op, Op::Withdrawal);
        assert_eq!(net.sent.len(), times.len());
        let resends = net.sent.iter().map(|(_, message)| message.resends);
        assert!(protocol == Protocol::Mcm || resends.eq(0..10));
    }
}

#[test]
fn an_unconfirmed_reply_breaks_once_and_tells_the_peer() {
    for (protocol, end) in [(Protocol::Ucm, 409_600), (Protocol::Mcm, 2_046_000)] {
        let mut net = Net::new(protocol);
        net.lose(Op::Rtu, u32::MAX);
        let (active, passive) = net.accepted();
        net.finish();
        assert_eq!(net.times_of(Op::Dreq), [end]);
        assert_eq!(net.seen(B, passive), [Request, Closed(CloseReason::Broken)]);
        assert_eq!(net.seen(A, active), [Established, DISCONNECTED]);
    }
}

#[test]
fn an_unanswered_disconnect_ends_with_its_last_try() {
    for (protocol, retries, times) in [
        (Protocol::Ucm, 1, &[0, 200][..]),
        (Protocol::Ucm, 0, &[0]),
        (Protocol::Mcm, 3, &[0, 2000, 6000, 14000]),
    ] {
        let mut net = Net::tuned(protocol, |config| config.timers.dreq_retries = retries);
        net.lose(Op::Drep, u32::MAX);
        let ids = net.established();
        net.disconnect(A, ids.0);
        net.run_for(Duration::from_millis(*times.last().unwrap() as u64));
        assert_eq!(net.seen(A, ids.0), [Established, DISCONNECTED]);
        net.finish_both_disconnected(ids);
        assert_eq!(net.times_of(Op::Dreq), times);
    }
}

#[test]
fn a_lost_reject_is_repeated_with_no_second_request() {
    both_protocols(|protocol| {
        for (op, data, reason) in [
            (Op::RejUser, Some(&b"no"[..]), CloseReason::RejectedByPeer),
            (Op::RejCm, None, CloseReason::NoListener),
        ] {
            let mut net = Net::new(protocol);
            net.lose(op, 2);
            let (active, passive) = net.requested();
            net.reject(B, passive, data);
            net.finish();
            assert_eq!(net.seen(A, active), [Closed(reason)]);
            assert_eq!(net.nodes[A].data[&active], data.unwrap_or_default());
            assert_eq!(net.nodes[B].requests, [passive]);
        }
    });
}

#[test]
fn either_side_may_disconnect_after_a_lost_rtu() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        net.lose(Op::Rtu, 1);
        let ids = net.established();
        net.disconnect(A, ids.0);
        net.finish_both_disconnected(ids);

        let mut net = Net::new(protocol);
        net.lose(Op::Rtu, 1);
        let (active, passive) = net.established();
        net.disconnect(B, passive);
        net.finish();
        assert_eq!(net.seen(A, active), [Established, DISCONNECTED]);
        assert_eq!(net.seen(B, passive), [Request, DISCONNECTED]);
    });
}

#[test]
fn a_dreq_is_answered_even_when_its_record_is_gone() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        let ids = net.established();
        net.disconnect(A, ids.0);
        net.deliver_all();
        let dreq = net.first(Op::Dreq);
        assert_eq!(net.answers_to(&dreq), [Op::Drep]);
        net.finish_both_disconnected(ids);
        assert_eq!(net.answers_to(&dreq), [Op::Drep]);
        net.finish_both_disconnected(ids);
    });
}

#[test]
fn an_absent_peer_ends_every_wait_for_it_and_no_other() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        let (connected, _) = net.established();
        let (leaving, _) = net.established();
        let (_, accepted) = net.accepted();
        net.disconnect(A, leaving);
        let (asking, elsewhere) = (net.connect(A, B), net.connect(A, A));
        let (a, b) = (net.nodes[A].route(), net.nodes[B].route());
        assert!(net.with(A, |machine, now| machine.unreachable(now, b)));
        assert!(!net.with(A, |machine, now| machine.unreachable(now, b)));
        assert!(!net.with(B, |machine, now| machine.unreachable(now, a)));
        assert_eq!(net.seen(A, asking), [Closed(CloseReason::Unreachable)]);
        assert_eq!(net.seen(A, leaving), [Established, DISCONNECTED]);
        assert_eq!(
            net.seen(B, accepted),
            [Request, Closed(CloseReason::Broken)]
        );
        assert_eq!(net.seen(A, connected), [Established]);
        assert_eq!(net.seen(A, elsewhere), []);
    });
}

#[test]
fn a_datagram_endpoint_resolves_many_peers_and_repeats_its_rtu_in_time_wait() {
    both_protocols(|protocol| {
        let routes: Vec<_> = (1..=20).map(|lid| route(lid, 1, 0x10)).collect();
        let mut net = Net::of(protocol, &routes, |_| {});
        net.nodes.iter_mut().for_each(|node| node.datagram = true);
        net.losses = vec![(Op::Req, 7), (Op::Rep, 7), (Op::Rtu, 19)];
        let peers = 1..routes.len();
        let ids = peers.clone().map(|peer| {
            net.listen(peer, PORT).unwrap();
            net.connect(A, peer)
        });
        let ids: Vec<_> = ids.collect();
        net.run_for(Duration::from_secs(5));
        for peer in peers.clone() {
            net.accept(peer, net.last_request(peer), &[]);
        }
        for id in ids {
            while net.seen(A, id).is_empty() {
                net.run_for(Duration::from_millis(100));
            }
            net.disconnect(A, id);
        }
        net.run();
        for peer in peers {
            let id = net.last_request(peer);
            assert_eq!(net.seen(peer, id), [Request, Established]);
            net.disconnect(peer, id);
        }
        net.finish();
        assert_eq!(net.counter(A, "DCNT_IA_CM_AH_RESOLVED"), 19);
        assert!(net.times_of(Op::Dreq).is_empty());
    });
}

#[test]
fn ucm_timers_grow_between_1024_and_1025_ranks() {
    let timers = |protocol, ranks| {
        let settings = Settings {
            network_process_num: Some(ranks),
            ..Settings::default()
        };
        let timers = Timers::from_settings(protocol, &settings);
        [timers.rep, timers.rtu, timers.drep].map(|time| time.as_millis())
    };
    assert_eq!(timers(Protocol::Ucm, 1024), [800, 800, 200]);
    assert_eq!(timers(Protocol::Ucm, 1025), [16000, 16000, 400]);
    assert_eq!(timers(Protocol::Mcm, 1024), [4000, 2000, 2000]);
    assert_eq!(timers(Protocol::Mcm, 1025), [4000, 2000, 2000]);
}

#[test]
fn the_largest_settings_do_not_overflow_the_clock() {
    both_protocols(|protocol| {
        let mut net = Net::tuned(protocol, |config| {
            config.timers.tries = 255;
            config.timers.rep = Duration::from_secs(3600);
        });
        net.lose(Op::Req, u32::MAX);
        (net.try_connect((A, B), PORT, &[], Some(Duration::MAX))).unwrap();
        net.finish();
        assert_eq!(net.times_of(Op::Req).len(), 255);
    });
}
