//! Which connections are probed, and when.

use super::*;

const ROUND: Duration = Duration::from_secs(10);

/// `A` has five connections to each of two peers.
fn star() -> (Net, Vec<ConnectionId>) {
    let routes = [route(1, 1, 0x10), route(2, 2, 0x20), route(2, 2, 0x30)];
    let mut net = Net::of(Protocol::Mcm, &routes, |config| {
        config.probe_interval = Some(ROUND);
    });
    let mut ids = Vec::new();
    for peer in [1, 2] {
        net.listen(peer, PORT).unwrap();
        for _ in 0..5 {
            ids.push(net.connect(A, peer));
            net.deliver_all();
            net.accept(peer, net.last_request(peer), &[]);
            net.deliver_all();
        }
    }
    (net, ids)
}

fn probed(net: &Net) -> Vec<ConnectionId> {
    let mut ids = net.nodes[A].probed.clone();
    ids.sort();
    ids
}

#[test]
fn a_round_probes_one_connection_of_each_peer_and_they_take_turns() {
    let (mut net, ids) = star();
    let messages = net.sent.len();
    net.run_for(ROUND * 3 / 2);
    assert_eq!((probed(&net).len(), net.nodes[B].probed.len()), (2, 1));
    net.run_for(ROUND * 4);
    assert_eq!(probed(&net), ids);
    assert_eq!(net.sent.len(), messages);
    ids.iter().for_each(|id| net.disconnect(A, *id));
    net.finish();
}

#[test]
fn a_late_answer_has_every_connection_probed_once_and_ends_none() {
    let (mut net, ids) = star();
    net.nodes[A].is_answered = false;
    net.run_for(ROUND * 13 / 10);
    assert_eq!(probed(&net), ids);
    net.run_for(ROUND * 100);
    assert_eq!(probed(&net), ids);
    assert!(ids.iter().all(|id| net.seen(A, *id) == [Established]));
}

#[test]
fn a_probe_that_fails_at_once_has_the_peers_other_connections_probed() {
    let (mut net, ids) = star();
    net.run_for(ROUND);
    let failed = probed(&net)[0];
    net.with(A, |machine, now| {
        machine.fail(now, failed, CloseReason::Broken)
    });
    net.run_for(ROUND / 2);
    assert_eq!(probed(&net)[..5], ids[..5]);
    assert_eq!(probed(&net).len(), 6);
}
