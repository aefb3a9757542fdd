//! Each fallible call of the fabric fails in turn.

use super::*;
use devices::testing::{self, Plan, with_each_call_failing};
use sys::error::{Error, ErrorKind};

pub fn faulty_host(protocol: Protocol, plan: &Arc<Plan>) -> Result<Host> {
    let settings = Settings::default();
    let device = testing::wrap(shm::open(&settings).unwrap(), plan);
    Host::on(device, protocol, &settings)
}

#[test]
fn each_set_up_step_has_its_error_line() {
    for (successes, call, step) in [
        (0, "ibv_alloc_pd", "ibv_pd"),
        (1, "ibv_create_comp_channel", "ibv_comp_channel"),
        (1, "ibv_create_cq", "ibv_cq_s"),
        (2, "ibv_create_cq", "ibv_cq_r"),
        (3, "ibv_req_notify_cq", "ibv_notify"),
        (4, "mmap", "malloc ah,bufs"),
        (4, "ibv_reg_mr", "ibv_mr sbuf"),
        (5, "ibv_reg_mr", "ibv_mr rbuf"),
        (6, "ibv_create_qp", "ibv_qp"),
        (6, "ibv_modify_qp", "modify_qp_ud"),
        (8, "ibv_post_recv", "ibv_post_rcv"),
    ] {
        let plan = Arc::<Plan>::default();
        plan.fail_after(successes, call);
        let line = faulty_host(Protocol::Ucm, &plan).err().unwrap().to_string();
        assert!(
            line.starts_with(&format!("UCM: CM service: ERR {step}: ")),
            "{line}"
        );
        assert!(line.contains("Cannot allocate memory"), "{line}");
    }
}

/// Fails unless the handshake that `host` waits for succeeds.
fn outcome(host: &Host) -> Result<()> {
    match host.event() {
        Event::Established { .. } | Event::Exchanged { outcome: Ok(_), .. } => Ok(()),
        Event::Closed { .. } | Event::Exchanged { .. } => Err(Error::new(ErrorKind::Failed, "")),
        _ => panic!("not the end of a handshake"),
    }
}

#[test]
fn a_failed_call_of_the_active_side_is_clean() {
    for protocol in PROTOCOLS {
        for datagram in [false, true] {
            let calls = with_each_call_failing(|plan| {
                let (client, server) = (faulty_host(protocol, plan)?, Host::new(protocol));
                let _listener = server.listen();
                let active = client.try_endpoint(1, datagram)?;
                let passive = server.try_endpoint(2, datagram).unwrap();
                active.connect(server.destination(), PORT, &[], None)?;
                if plan.has_failed() && plan.calls().last() == Some(&"send") {
                    return outcome(&client);
                }
                passive.accept(server.request(), &[]).unwrap();
                outcome(&client)?;
                active.disconnect();
                if !datagram {
                    assert_eq!(client.closed(), CloseReason::Disconnected);
                }
                Ok(())
            });
            assert!(calls.contains(&if datagram {
                "address handle"
            } else {
                "connect"
            }));
        }
    }
}

#[test]
fn a_failed_call_of_the_passive_side_is_clean_and_a_failed_accept_tells_the_peer() {
    for protocol in PROTOCOLS {
        let calls = with_each_call_failing(|plan| {
            let (client, server) = (Host::new(protocol), faulty_host(protocol, plan)?);
            let _listener = server.listen();
            let (active, passive) = (client.endpoint(1), server.try_endpoint(2, false)?);
            (active.connect(server.destination(), PORT, &[], None)).unwrap();
            let accepted = passive.accept(server.request(), &[]);
            accepted.inspect_err(|_| assert_eq!(client.closed(), CloseReason::NoListener))?;
            outcome(&server)?;
            passive.disconnect();
            assert_eq!(server.closed(), CloseReason::Disconnected);
            Ok(())
        });
        assert!(calls.contains(&"connect"));
    }
}

#[test]
fn an_endpoint_is_as_it_was_after_a_refused_connect() {
    let plan = Arc::<Plan>::default();
    let client = faulty_host(Protocol::Mcm, &plan).unwrap();
    let (server, active) = (Host::new(Protocol::Mcm), client.endpoint(1));
    let _listener = server.listen();
    let by_name = Destination::Ipv4 {
        address: std::net::Ipv4Addr::LOCALHOST,
        queue_pair: 0,
    };
    for to in [by_name, server.destination()] {
        plan.fail_after(0, "socket");
        let refused = active.connect(to, PORT, &[], None).unwrap_err();
        assert_eq!(refused.kind, ErrorKind::Exhausted);
    }
    (active.connect(server.destination(), PORT, &[], None)).unwrap();
    let passive = server.endpoint(2);
    passive.accept(server.request(), &[]).unwrap();
    client.established();
}

#[test]
fn a_dreq_outranks_a_failed_queue_pair_and_a_dead_device_breaks_all() {
    use fabric::Event::{DeviceFailed, QueuePairFailed};
    let plan = Arc::<Plan>::default();
    let client = faulty_host(Protocol::Ucm, &plan).unwrap();
    let server = Host::new(Protocol::Ucm);
    let [[_first, leaving], _second] = [(); 2].map(|()| join(&client, &server));
    plan.raise_after(|| leaving.disconnect(), QueuePairFailed(Token(0)));
    assert_eq!(client.closed(), CloseReason::Disconnected);

    plan.raise(DeviceFailed);
    let waker = client.endpoint(3);
    waker.disconnect();
    let news = [(); 3].map(|()| match client.event() {
        Event::Closed { reason, .. } => Some(reason),
        Event::Failed => None,
        _ => panic!("unexpected news"),
    });
    assert!(news.contains(&None) && news.contains(&Some(CloseReason::Broken)));
}
