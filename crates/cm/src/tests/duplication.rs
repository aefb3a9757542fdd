use super::*;

/// Repeats the REQ as a first send and as a resend, and gives the answers to each.
fn repeat_request(net: &mut Net) -> Vec<Op> {
    let request = net.first(Op::Req);
    let answers = [0, 1].map(|resends| {
        net.answers_to(&Message {
            resends,
            ..request.clone()
        })
    });
    assert_eq!(answers[0], answers[1]);
    answers[0].clone()
}

#[test]
fn a_repeated_req_raises_nothing_in_any_passive_state() {
    both_protocols(|protocol| {
        let mut net = Net::of(protocol, &[route(1, 1, 1), route(2, 2, 2)], |_| {});
        let active = net.connect(A, B);
        net.deliver_all();
        assert_eq!(repeat_request(&mut net), []);
        net.listen(B, PORT).unwrap();
        assert_eq!(repeat_request(&mut net), []);
        let passive = net.last_request(B);
        net.accept(B, passive, &[]);
        let expected = match protocol {
            Protocol::Ucm => &[Op::Rep][..],
            Protocol::Mcm => &[],
        };
        assert_eq!(repeat_request(&mut net), expected);
        net.deliver_all();
        assert_eq!(repeat_request(&mut net), []);
        net.disconnect(B, passive);
        assert_eq!(repeat_request(&mut net), []);
        assert_eq!(net.seen(B, passive), [Request, Established]);
        net.deliver_all();
        assert_eq!(repeat_request(&mut net), []);
        net.finish_both_disconnected((active, passive));
        assert_eq!(net.counter(B, "DCNT_IA_CM_ERR_REQ_DUP"), 12);
    });
}

#[test]
fn a_repeated_rep_gets_the_rtu_again() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        let ids = net.established();
        let reply = net.first(Op::Rep);
        assert_eq!(net.answers_to(&reply), [Op::Rtu]);
        assert_eq!(net.in_flight.pop_back(), Some(net.first(Op::Rtu)));
        net.disconnect(A, ids.0);
        assert_eq!(net.answers_to(&reply), [Op::Rtu, Op::Dreq]);
        net.deliver_all();
        assert_eq!(net.answers_to(&reply), [Op::Rtu]);
        net.finish_both_disconnected(ids);
    });
}

#[test]
fn repeats_of_the_other_messages_raise_nothing() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        let ids = net.established();
        assert_eq!(net.answers_to(&net.first(Op::Rtu)), []);
        net.disconnect(A, ids.0);
        net.deliver_all();
        for op in [Op::Rtu, Op::Dreq, Op::Drep] {
            net.deliver(&net.first(op));
        }
        net.finish_both_disconnected(ids);

        let (active, passive) = net.requested();
        net.reject(B, passive, Some(&[]));
        net.deliver_all();
        assert_eq!(net.answers_to(&net.first(Op::RejUser)), []);
        net.finish();
        assert_eq!(net.seen(A, active), [Closed(CloseReason::RejectedByPeer)]);
    });
}

#[test]
fn a_slow_accept_outlasts_several_retries() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        let ids = net.requested();
        net.run_for(Duration::from_secs(100));
        assert!(net.times_of(Op::Req).len() >= 5);
        net.accept(B, ids.1, &[]);
        net.run();
        net.disconnect(B, ids.1);
        net.finish_both_disconnected(ids);
    });
}
