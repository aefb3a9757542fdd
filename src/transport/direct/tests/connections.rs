use std::collections::BTreeSet;
use std::net::Ipv4Addr;

use parking_lot::Mutex;

use super::super::addressing::remote_of;
use super::*;
use cm::Remote;
use fabric::{DeviceInfo, GRH_LEN, LinkLayer, Route};
use sys::error::ErrorKind;

#[test]
fn data_flows_both_ways_and_a_disconnect_flushes_both_ends() {
    for protocol in PROTOCOLS {
        let hosts = [Host::new(protocol), Host::new(protocol)];
        let endpoints = join(&hosts[0], &hosts[1]);
        let buffers = hosts.each_ref().map(|host| host.buffer(8));
        let whole = |side: usize| [buffers[side].segment(0, 8)];
        for (from, to) in [(0, 1), (1, 0)] {
            buffers[from].write(0, &[from as u8 + 1; 8]);
            endpoints[to].post_receive(10, &whole(to)).unwrap();
            (endpoints[from].post_send(&request(11, Operation::Send, &whole(from)))).unwrap();
            let arrival = hosts[to].completion();
            assert_eq!((arrival.id, arrival.length), (10, 8));
            assert_eq!(arrival.queue_pair, endpoints[to].receiver_number());
            assert_eq!(hosts[from].completion().status, Status::Success);
            let mut bytes = [0; 8];
            buffers[to].read(0, &mut bytes);
            assert_eq!(bytes, [from as u8 + 1; 8]);
        }
        for side in [0, 1] {
            endpoints[side].post_receive(12, &whole(side)).unwrap();
        }
        endpoints[0].disconnect();
        for (host, endpoint) in hosts.iter().zip(&endpoints) {
            assert_eq!(host.closed(), CloseReason::Disconnected);
            assert_eq!(host.completion().status, Status::Flushed);
            endpoint.disconnect();
        }
        let events = hosts.map(|host| host.events);
        assert!(events.iter().all(|events| events.recv().is_err()));
    }
}

#[test]
fn a_peer_that_drops_everything_at_once_still_says_goodbye() {
    for protocol in PROTOCOLS.repeat(10) {
        let (client, server) = (Host::new(protocol), Host::new(protocol));
        let [active, _passive] = join(&client, &server);
        drop((active, client));
        assert_eq!(server.closed(), CloseReason::Disconnected);
    }
}

#[test]
fn each_way_to_fail_a_connect_has_its_reason() {
    for protocol in PROTOCOLS {
        let (client, server) = (Host::new(protocol), Host::new(protocol));
        let (_listener, gone) = (server.listen(), Host::new(protocol).destination());
        let connect = |to, qualifier, timeout| {
            let endpoint = client.endpoint(1);
            endpoint.connect(to, qualifier, &[], timeout).unwrap();
            endpoint
        };
        let _endpoint = connect(server.destination(), PORT, None);
        server.transport.reject(server.request(), Some(b"no"));
        let Event::Closed {
            reason,
            private_data,
            ..
        } = client.event()
        else {
            panic!("not closed");
        };
        assert_eq!(
            (reason, &*private_data),
            (CloseReason::RejectedByPeer, &b"no"[..])
        );

        let _endpoint = connect(server.destination(), PORT + 1, None);
        assert_eq!(client.closed(), CloseReason::NoListener);
        let _endpoint = connect(gone, PORT, None);
        assert_eq!(client.closed(), CloseReason::Unreachable);
        let _endpoint = connect(server.destination(), PORT, Some(Duration::from_millis(5)));
        assert_eq!(client.closed(), CloseReason::TimedOut);

        // The peer gave up, so a late accept is confirmed and disconnected.
        let late = server.endpoint(2);
        late.accept(server.request(), &[]).unwrap();
        server.established();
        assert_eq!(server.closed(), CloseReason::Disconnected);
    }
}

#[test]
fn a_plain_ipv4_address_finds_its_listener() {
    let (client, server) = (Host::new(Protocol::Mcm), Host::new(Protocol::Mcm));
    // The directory is shared by the whole host.
    let qualifier = server.address().queue_pair as u16 | 0x8000;
    let _listener = server.transport.listen(qualifier, Token(9)).unwrap();
    let to = Destination::Ipv4 {
        address: Ipv4Addr::LOCALHOST,
        queue_pair: 0,
    };
    let (active, passive) = (client.endpoint(1), server.endpoint(2));
    active.connect(to, qualifier, &[], None).unwrap();
    let Event::Request(_, request) = server.event() else {
        panic!("not a request");
    };
    assert_eq!(request.peer, client.transport.description().address);
    passive.accept(request.id, &[]).unwrap();
    client.established();
}

#[test]
fn a_burst_passes_through_the_smallest_mailbox_with_no_resend() {
    const COUNT: u64 = 1200;
    let settings = Settings {
        ucm_qp_size: Some(1),
        ucm_rep_time: Some(PATIENCE * 2),
        ucm_rtu_time: Some(PATIENCE * 2),
        ..Settings::default()
    };
    for protocol in PROTOCOLS {
        let [client, server] = [(); 2].map(|()| Host::with(protocol, &settings));
        let _listener = server.listen();
        let ends = |host: &Host| (0..COUNT).map(|n| host.endpoint(n)).collect::<Vec<_>>();
        let (actives, passives) = (ends(&client), ends(&server));
        for active in &actives {
            (active.connect(server.destination(), PORT, &[], None)).unwrap();
        }
        let requests: Vec<_> = (0..COUNT).map(|_| server.request()).collect();
        for (passive, request) in passives.iter().zip(requests) {
            passive.accept(request, &[]).unwrap();
        }
        for host in [&client, &server] {
            let tokens: BTreeSet<_> = (0..COUNT).map(|_| host.established().0).collect();
            assert!(tokens.into_iter().eq(0..COUNT));
        }
    }
}

#[test]
fn datagram_endpoints_exchange_addresses() {
    for protocol in PROTOCOLS {
        let (client, server) = (Host::new(protocol), Host::new(protocol));
        let _listener = server.listen();
        let [active, passive] = [&client, &server].map(|it| it.try_endpoint(1, true).unwrap());
        (active.connect(server.destination(), PORT, b"ask", None)).unwrap();
        let asked = server.request();
        let mismatch = server.endpoint(2).accept(asked, &[]).unwrap_err();
        assert_eq!(mismatch.kind, ErrorKind::Invalid);
        passive.accept(asked, b"answer").unwrap();
        let exchanged = |host: &Host, expected: (bool, &[u8])| match host.event() {
            Event::Exchanged {
                exchange,
                passive,
                outcome,
                private_data,
                ..
            } if (passive, &*private_data) == expected => (exchange, outcome.unwrap()),
            _ => panic!("not the exchange"),
        };
        let (exchange, peer) = exchanged(&client, (false, b"answer"));
        assert_eq!(peer.address, server.transport.description().address);
        exchanged(&server, (true, b"ask"));

        let (from, into) = (client.buffer(8), server.buffer(64));
        passive.post_receive(1, &[into.segment(0, 64)]).unwrap();
        let operation = Operation::Datagram {
            to: &peer.handle,
            queue_pair: peer.queue_pair,
        };
        (active.post_send(&request(2, operation, &[from.segment(0, 8)]))).unwrap();
        assert_eq!(server.completion().length as usize, GRH_LEN + 8);
        assert!(!client.endpoint(3).release_exchange(exchange));
        assert!(active.release_exchange(exchange));
        assert!(!active.release_exchange(exchange));
    }
}

#[test]
fn an_event_may_drop_the_transport() {
    let settings = Settings::default();
    let options = Options {
        protocol: Protocol::Ucm,
        advertises_read: true,
        settings: &settings,
    };
    let (owner, (sender, dropped)) = (Arc::new(Mutex::new(None)), channel());
    let its_owner = owner.clone();
    let observer = Box::new(move |_| sender.send(its_owner.lock().take().is_some()).unwrap());
    let server = open(shm::open(&settings).unwrap(), &options, observer).unwrap();
    let to = destination(Address::from_bytes(&server.description().address));
    *owner.lock() = Some((server.listen(PORT, Token(9)).unwrap(), server));
    let client = Host::new(Protocol::Ucm);
    let endpoint = client.endpoint(1);
    endpoint.connect(to, PORT, &[], None).unwrap();
    assert_eq!(dropped.recv_timeout(PATIENCE), Ok(true));
    assert_eq!(client.closed(), CloseReason::Unreachable);
}

#[test]
fn settings_cap_limits_only_when_set_and_scale_only_ucm() {
    let device = shm::open(&Settings::default()).unwrap();
    let (info, own) = (device.info(), device.info().limits);
    let under = |protocol, settings: &Settings| {
        let options = Options {
            protocol,
            advertises_read: true,
            settings,
        };
        let (limits, mailbox) = (options.describe(info, 0).device.limits, options.mailbox());
        let queues = (mailbox.depth, mailbox.completion_depth, mailbox.send_burst);
        (limits.queue_depth, limits.message_bytes, queues)
    };
    let set = Settings {
        wr_max: Some(100),
        mcm_wr_max: Some(50),
        mcm_msg_max: Some(4096),
        network_process_num: Some(1025),
        ..Settings::default()
    };
    let (small, large) = ((500, 500, 50), (5000, 5000, 100));
    for protocol in PROTOCOLS {
        let uncapped = (own.queue_depth, own.message_bytes, small);
        assert_eq!(under(protocol, &Settings::default()), uncapped);
    }
    assert_eq!(under(Protocol::Mcm, &set), (50, 4096, small));
    assert_eq!(under(Protocol::Ucm, &set), (100, own.message_bytes, large));
}

#[test]
fn on_ethernet_an_address_is_ipv4_and_leads_back_to_its_gid() {
    let settings = Settings::default();
    let address = Ipv4Addr::new(192, 0, 2, 7);
    let info = DeviceInfo {
        link_layer: LinkLayer::Ethernet,
        lid: 0,
        gid: Gid::from_ipv4(address),
        ..shm::open(&settings).unwrap().info().clone()
    };
    let options = Options {
        protocol: Protocol::Mcm,
        advertises_read: true,
        settings: &settings,
    };
    let published = options.describe(&info, 0x01_0203).address;
    assert_eq!(published[..2], (libc::AF_INET as u16).to_ne_bytes());
    assert_eq!(
        published[2..16],
        [0, 0, 192, 0, 2, 7, 0, 1, 2, 3, 0, 0, 0, 0]
    );
    let way = |queue_pair| {
        let to = Destination::Ipv4 {
            address,
            queue_pair,
        };
        remote_of(to, &info).unwrap()
    };
    let route = Route {
        lid: 0,
        gid: info.gid,
        management_queue_pair: 0x01_0203,
    };
    assert_eq!(way(0x01_0203), Remote::Known(route));
    assert_eq!(way(0), Remote::LookUp(address));
    let by_lid = destination(Address::of_port(Route { lid: 3, ..route }, None));
    assert_eq!(
        remote_of(by_lid, &info).unwrap_err().kind,
        ErrorKind::BadAddress
    );
}
