use super::*;
use crate::machine::{FIRST_HOLD, HOLD, MAX_HELD};

#[test]
fn a_resent_req_may_arrive_before_the_first() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        net.connect(A, B);
        net.fire_timers(net.next_timeout().unwrap());
        assert_eq!(net.in_flight.len(), 2);
        net.in_flight.swap(0, 1);
        net.deliver_all();
        assert_eq!(net.nodes[B].requests.len(), 1);
    });
}

#[test]
fn a_dreq_that_overtakes_the_rtu_stands_for_it() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        let ids = net.accepted();
        let reply = net.in_flight.pop_front().unwrap();
        net.deliver(&reply);
        net.disconnect(A, ids.0);
        net.in_flight.swap(0, 1);
        net.finish_both_disconnected(ids);
    });
}

#[test]
fn only_a_drep_ends_the_wait_for_one() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        let ids = net.established();
        net.disconnect(B, ids.1);
        for op in [Op::Req, Op::Rep, Op::RejUser, Op::RejCm, Op::Rtu] {
            net.deliver(&net.first(Op::Req).bare(op));
        }
        assert_eq!(net.seen(B, ids.1), [Request, Established]);
        net.finish_both_disconnected(ids);
    });
}

#[test]
fn only_a_rep_or_a_reject_ends_the_wait_for_a_reply() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        let (active, _) = net.accepted();
        for op in [Op::Rtu, Op::Dreq, Op::Drep] {
            assert_eq!(net.answers_to(&net.first(Op::Rep).bare(op)), []);
        }
        net.deliver_all();
        assert_eq!(net.seen(A, active), [Established]);
    });
}

#[test]
fn crossed_dreqs_close_both_sides_with_or_without_dreps() {
    both_protocols(|protocol| {
        for lost in [0, u32::MAX] {
            let mut net = Net::new(protocol);
            net.lose(Op::Drep, lost);
            let ids = net.established();
            net.disconnect(A, ids.0);
            net.disconnect(B, ids.1);
            net.finish_both_disconnected(ids);
            assert_eq!(net.times_of(Op::Dreq), [0, 0]);
            assert_eq!(net.times_of(Op::Drep), [0, 0]);
        }
    });
}

#[test]
fn a_second_disconnect_does_not_wait() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        net.lose(Op::Dreq, 1);
        let ids = net.established();
        net.disconnect(A, ids.0);
        net.disconnect(A, ids.0);
        assert_eq!(net.seen(A, ids.0), [Established, DISCONNECTED]);
        net.finish_both_disconnected(ids);
    });
}

#[test]
fn a_late_rep_is_confirmed_and_then_disconnected() {
    use CloseReason::*;
    both_protocols(|protocol| {
        for reason in [TimedOut, Disconnected, Unreachable] {
            let mut net = Net::tuned(protocol, |config| config.timers.tries = 2);
            net.lose(Op::Dreq, 1);
            // As the original does.
            net.lose(Op::Withdrawal, 1);
            let timeout = (reason == TimedOut).then_some(Duration::from_millis(300));
            let active = net.try_connect((A, B), PORT, &[], timeout).unwrap();
            if reason == Disconnected {
                net.disconnect(A, active);
            }
            net.run_for(Duration::from_secs(20));
            let passive = net.last_request(B);
            net.accept(B, passive, &[]);
            net.finish();
            assert_eq!(net.seen(A, active), [Closed(reason)]);
            assert_eq!(net.seen(B, passive), [Request, Established, DISCONNECTED]);
        }
    });
}

#[test]
fn the_consumers_timeout_is_exact_and_ends_with_the_handshake() {
    both_protocols(|protocol| {
        let timeout = Duration::from_millis(4500);
        let mut net = Net::new(protocol);
        let ignored = net.try_connect((A, B), PORT, &[], Some(timeout)).unwrap();
        let answered = net.try_connect((A, B), PORT, &[], Some(timeout)).unwrap();
        let offer = net.nodes[A].offer();
        let unresolved = net.with(A, |machine, now| {
            (machine.connect(now, PORT, &offer, &[], Some(timeout))).unwrap()
        });
        net.run_for(timeout - Duration::from_millis(1));
        assert!(net.nodes[A].seen.is_empty());
        net.accept(B, net.last_request(B), &[]);
        net.run_for(Duration::from_millis(1));
        assert_eq!(net.seen(A, ignored), [Closed(CloseReason::TimedOut)]);
        assert_eq!(net.seen(A, unresolved), [Closed(CloseReason::TimedOut)]);
        net.run();
        assert_eq!(net.seen(A, answered), [Established]);
    });
}

#[test]
fn a_failed_queue_pair_is_never_kept_from_the_peer() {
    const BROKEN: Seen = Closed(CloseReason::Broken);
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        let (active, passive) = net.established();
        net.with(A, |machine, now| {
            machine.fail(now, active, CloseReason::Broken)
        });
        net.finish();
        assert_eq!(net.seen(A, active), [Established, BROKEN]);
        assert_eq!(net.seen(B, passive), [Request, Established, DISCONNECTED]);

        let mut net = Net::new(protocol);
        net.nodes[A].confirms = false;
        let (active, passive) = net.accepted();
        net.finish();
        assert_eq!(net.seen(A, active), [BROKEN]);
        assert_eq!(net.seen(B, passive), [Request, Established, DISCONNECTED]);
        assert_eq!(net.times_of(Op::Rtu), [0]);
    });
}

#[test]
fn a_cancelled_accept_reaches_the_peer_whatever_became_of_the_rep() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        net.lose(Op::Rep, 1);
        let (active, passive) = net.accepted();
        net.disconnect(B, passive);
        net.finish();
        assert_eq!(net.seen(A, active), [Closed(CloseReason::NoListener)]);

        let mut net = Net::new(protocol);
        let (active, passive) = net.accepted();
        net.disconnect(B, passive);
        net.in_flight.swap(0, 1);
        net.deliver_all();
        assert_eq!(net.seen(A, active), [Established, DISCONNECTED]);
        net.finish();
    });
}

#[test]
fn both_sides_may_connect_at_once_and_a_process_to_itself() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        net.listen(A, PORT).unwrap();
        let actives = [(A, B), (B, A), (A, A)].map(|(from, to)| (from, net.connect(from, to)));
        net.deliver_all();
        for node in [A, B] {
            for id in net.nodes[node].requests.clone() {
                net.accept(node, id, &[]);
            }
        }
        net.deliver_all();
        for (node, id) in actives {
            net.disconnect(node, id);
        }
        net.finish();
        let all = net.nodes.iter().flat_map(|node| node.seen.values());
        let complete = all.filter(|seen| seen.ends_with(&[Established, DISCONNECTED]));
        assert_eq!(complete.count(), 6);
    });
}

/// A reserved service point is a listener that stops at its first request.
#[test]
fn a_request_outlives_its_listener_and_the_next_is_refused() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        let ids = net.requested();
        net.with(B, |machine, _| machine.stop_listening(PORT));
        let second = net.connect(A, B);
        net.run_for(HOLD);
        assert_eq!(net.seen(A, second), [Closed(CloseReason::NoListener)]);
        net.accept(B, ids.1, &[]);
        net.run();
        net.disconnect(A, ids.0);
        net.finish_both_disconnected(ids);
    });
}

#[test]
fn a_bounded_number_of_requests_wait_briefly_for_their_listener() {
    both_protocols(|protocol| {
        let mut net = Net::of(protocol, &[route(1, 1, 1), route(2, 2, 2)], |_| {});
        let elsewhere = net.try_connect((A, B), PORT + 1, &[], None).unwrap();
        let early: Vec<_> = (0..MAX_HELD).map(|_| net.connect(A, B)).collect();
        net.run_for(FIRST_HOLD - Duration::from_millis(1));
        let refused: Vec<_> = net.nodes[A].seen.keys().collect();
        assert_eq!(refused, [early.last().unwrap()]);
        net.listen(B, PORT).unwrap();
        assert_eq!(net.nodes[B].requests.len(), MAX_HELD - 1);
        net.run_for(Duration::from_millis(1));
        assert_eq!(net.seen(A, elsewhere), [Closed(CloseReason::NoListener)]);
    });
}

#[test]
fn an_mcm_req_that_found_no_listener_may_try_again_unchanged() {
    both_protocols(|protocol| {
        let mut net = Net::of(protocol, &[route(1, 1, 1), route(2, 2, 2)], |_| {});
        let active = net.connect(A, B);
        net.run_for(FIRST_HOLD);
        assert_eq!(net.seen(A, active), [Closed(CloseReason::NoListener)]);
        let request = net.first(Op::Req);
        assert_eq!(net.answers_to(&request), [Op::RejCm]);
        net.listen(B, PORT).unwrap();
        net.deliver(&request);
        net.deliver(&request);
        let expected = usize::from(protocol == Protocol::Mcm);
        assert_eq!(net.nodes[B].requests.len(), expected);
    });
}
