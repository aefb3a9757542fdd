//! Connects that get no answer: the warning, look-ups that time out, and the withdrawal.

use super::*;
use sys::error::{Error, ErrorKind};

const MOMENT: Duration = Duration::from_millis(1);

#[test]
fn the_peer_is_named_once_after_thirty_seconds() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        net.established();
        let cancelled = net.connect(A, B);
        net.disconnect(A, cancelled);
        net.deliver_all();
        net.lose(Op::Req, u32::MAX);
        net.connect(A, B);
        net.run_for(Duration::from_secs(30) - MOMENT);
        assert!(net.nodes[A].warnings.is_empty());
        net.run_for(MOMENT);
        let warning = &net.nodes[A].warnings[0];
        assert!(warning.contains("LID 0x2 QP 0x20, qualifier 45248") && warning.contains("cm="));
        net.run();
        assert_eq!(net.nodes[A].warnings.len(), 1);
    });
}

#[test]
fn a_look_up_that_times_out_is_repeated_while_the_connect_can_wait() {
    let address = Ipv4Addr::new(192, 0, 2, 9);
    let tries = |timeout, error: Error| {
        let mut net = Net::new(Protocol::Mcm);
        let offer = net.nodes[A].offer();
        let id = net.with(A, |machine, now| {
            let id = (machine.connect(now, PORT, &offer, &[], timeout)).unwrap();
            machine.looking_up(id, address);
            id
        });
        (1..).find(|_| {
            net.run_for(Duration::from_secs(3));
            let again = (net.nodes[A].machine).look_up_again(id, error.clone(), |to, qualifier| {
                assert_eq!((to, qualifier), (address, PORT));
                Ok(())
            });
            again.is_err()
        })
    };
    let (timeout, silence) = (Some(Duration::from_secs(20)), Error::timed_out("ARP"));
    assert_eq!(tries(timeout, silence.clone()), Some(7));
    assert_eq!(tries(None, silence), Some(3));
    assert_eq!(
        tries(timeout, Error::new(ErrorKind::Unreachable, "no route")),
        Some(1)
    );
}

#[test]
fn a_request_that_was_given_up_reaches_no_later_listener() {
    both_protocols(|protocol| {
        for timeout in [None, Some(MOMENT)] {
            let mut net = Net::new(protocol);
            let id = net.try_connect((A, B), PORT + 1, &[], timeout).unwrap();
            net.run_for(2 * MOMENT);
            net.disconnect(A, id);
            net.deliver_all();
            net.listen(B, PORT + 1).unwrap();
            // A copy that was delayed.
            net.deliver(&net.first(Op::Req));
            net.finish();
            assert_eq!(net.nodes[B].requests, []);
        }
    });
}

#[test]
fn a_raised_request_that_was_given_up_ends_as_a_disconnect() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        let (active, passive) = net.requested();
        net.disconnect(A, active);
        net.deliver_all();
        net.accept(B, passive, &[]);
        net.finish();
        assert_eq!(net.seen(B, passive), [Request, Established, DISCONNECTED]);
    });
}

/// The original knows no mark. It must find a message that it knows, and that matches no record.
#[test]
fn to_the_original_a_withdrawal_is_a_reject_for_another_queue_pair() {
    both_protocols(|protocol| {
        let mut net = Net::new(protocol);
        let (active, _) = net.requested();
        net.disconnect(A, active);
        let mut bytes = wire::encode(protocol, &net.first(Op::Withdrawal)).to_vec();
        bytes[super::mark::place(protocol)].fill(0);
        let seen = wire::decode(protocol, &bytes).unwrap();
        assert_eq!((seen.op, seen.destination_id), (Op::RejCm, 0));
        assert!(seen.destination_queue_pair >= 1 << 24);
    });
}
