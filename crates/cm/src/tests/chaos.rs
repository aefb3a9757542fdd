//! Many connections under random loss, duplication, delay and reordering.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config as Cases, RngSeed};

use super::*;

const NODES: usize = 3;

#[derive(Clone, Debug)]
enum Step {
    Connect {
        from: usize,
        to: usize,
        listened: bool,
        timeout: Option<u64>,
    },
    Accept(Index),
    Reject(Index),
    Disconnect(Index),
    Fail(Index),
    Deliver(Index),
    Duplicate(Index),
    Lose(Index),
    Wait(u64),
}

fn step() -> impl Strategy<Value = Step> {
    let (listened, timeout) = (prop::bool::weighted(0.9), prop::option::of(1..3000u64));
    let connect = (0..NODES, 0..NODES, listened, timeout);
    let index = any::<Index>;
    prop_oneof![
        3 => connect.prop_map(|(from, to, listened, timeout)| Step::Connect { from, to, listened, timeout }),
        6 => index().prop_map(Step::Accept),
        1 => index().prop_map(Step::Reject),
        2 => index().prop_map(Step::Disconnect),
        1 => index().prop_map(Step::Fail),
        16 => index().prop_map(Step::Deliver),
        3 => index().prop_map(Step::Duplicate),
        4 => index().prop_map(Step::Lose),
        2 => (1..300u64).prop_map(Step::Wait),
    ]
}

fn pick<T: Copy>(index: Index, from: &[T]) -> Option<T> {
    (!from.is_empty()).then(|| *index.get(from))
}

fn unanswered(net: &Net) -> Vec<(usize, ConnectionId)> {
    let nodes = net.nodes.iter().enumerate();
    let all = nodes.flat_map(|(node, it)| it.requests.iter().map(move |id| (node, *id)));
    all.filter(|(node, id)| net.nodes[*node].machine.request(*id).is_some())
        .collect()
}

/// Each connection's private data is its number, so that its two ends can be found.
fn play(protocol: Protocol, steps: Vec<Step>) {
    let routes: Vec<_> = (1..=NODES as u16).map(|lid| route(lid, 1, 7)).collect();
    let mut net = Net::of(protocol, &routes, |config| {
        let timers = &mut config.timers;
        [timers.rep, timers.rtu, timers.drep] = [Duration::from_millis(100); 3];
        (timers.tries, timers.dreq_retries) = (12, 12);
        timers.time_wait = Duration::from_secs(3600);
    });
    (0..NODES).for_each(|node| net.listen(node, PORT).unwrap());
    let (mut actives, mut ends) = (Vec::new(), Vec::new());
    for step in steps {
        let flying = net.in_flight.len();
        match step {
            Step::Connect {
                from,
                to,
                listened,
                timeout,
            } => {
                let (port, number) = (PORT + u16::from(!listened), actives.len().to_be_bytes());
                let timeout = timeout.map(Duration::from_millis);
                let id = net.try_connect((from, to), port, &number, timeout).unwrap();
                actives.push((from, id));
                ends.push((from, id));
            }
            Step::Accept(index) => {
                if let Some((node, id)) = pick(index, &unanswered(&net)) {
                    net.accept(node, id, &net.nodes[node].data[&id].clone());
                    ends.push((node, id));
                }
            }
            Step::Reject(index) => {
                if let Some((node, id)) = pick(index, &unanswered(&net)) {
                    net.reject(node, id, Some(&[]));
                }
            }
            Step::Disconnect(index) => {
                if let Some((node, id)) = pick(index, &ends) {
                    net.disconnect(node, id);
                }
            }
            Step::Fail(index) => {
                if let Some((node, id)) = pick(index, &ends) {
                    net.with(node, |it, now| it.fail(now, id, CloseReason::Broken));
                }
            }
            Step::Deliver(_) | Step::Duplicate(_) | Step::Lose(_) if flying == 0 => {}
            Step::Deliver(index) => {
                let message = net.in_flight.remove(index.index(flying)).unwrap();
                net.deliver(&message);
            }
            Step::Duplicate(index) => net.deliver(&net.in_flight[index.index(flying)].clone()),
            Step::Lose(index) => drop(net.in_flight.remove(index.index(flying))),
            Step::Wait(time) => net.fire_timers(net.now + Duration::from_millis(time)),
        }
    }

    // The network heals, and every request is answered.
    net.run_for(Duration::from_secs(60));
    for (node, id) in unanswered(&net) {
        net.accept(node, id, &net.nodes[node].data[&id].clone());
    }
    net.run();
    let is_up = |net: &Net, (node, id)| net.seen(node, id).last() == Some(&Established);
    for (number, &active) in actives.iter().enumerate() {
        let nodes = net.nodes.iter().enumerate();
        let passives = nodes.flat_map(|(node, it)| {
            let its = move |id: &&ConnectionId| it.data[id] == number.to_be_bytes();
            it.requests.iter().filter(its).map(move |id| (node, *id))
        });
        let passives: Vec<_> = passives.collect();
        assert!(
            passives.len() <= 1,
            "connection {number} was requested twice"
        );
        let passive_is_up = passives.iter().any(|passive| is_up(&net, *passive));
        assert_eq!(is_up(&net, active), passive_is_up, "connection {number}");
    }
    for &(node, id) in &actives {
        net.disconnect(node, id);
    }
    net.finish();
    for (node, id) in ends {
        assert!(matches!(net.seen(node, id).last(), Some(Closed(_))));
    }
}

proptest! {
    #![proptest_config(Cases {
        rng_seed: RngSeed::Fixed(2110),
        failure_persistence: None,
        ..Cases::default()
    })]

    #[test]
    fn both_ends_agree_and_each_event_comes_once(steps in vec(step(), 0..400)) {
        both_protocols(|protocol| play(protocol, steps.clone()));
    }
}
