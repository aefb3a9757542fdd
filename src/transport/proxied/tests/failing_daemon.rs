//! Each fallible call of the daemon's device fails in turn.

use super::*;
use devices::testing::{Plan, with_each_call_failing};
use sys::error::{Error, ErrorKind};

fn client_of(proxy: &Proxy, device_name: &str) -> Result<Host> {
    let options = Options {
        advertises_read: false,
        device_name,
        port: 1,
        role: Some(Role::Mfo),
        device: None,
        extended: true,
        settings: &Settings::default(),
    };
    Host::opened(|observer| open(proxy.link(), options, observer))
}

/// Connects two endpoints of one client, and carries a send that is too long to go inline.
fn converse(host: &Host, port: u16) -> Result<()> {
    let _listener = host.transport.listen(port, Token(9))?;
    let buffer = RegisteredBuffer::new(&*host.domain, 2000, Access::LOCAL_WRITE)?;
    let (active, passive) = (host.try_endpoint(1, false)?, host.try_endpoint(2, false)?);
    let ended = || Error::new(ErrorKind::Failed, "the connection has ended");
    active.connect(host.destination(), port, &[], Some(Duration::from_secs(5)))?;
    let mut established = 0;
    while established < 2 {
        match host.event() {
            Event::Request(_, request) => passive.accept(request.id, &[])?,
            Event::Established { .. } => established += 1,
            _ => return Err(ended()),
        }
    }
    passive.post_receive(1, &[buffer.segment(1000, 1000)])?;
    active.post_send(&request(2, Operation::Send, &[buffer.segment(0, 1000)]))?;
    let [first, second] = [(); 2].map(|()| outcome(host));
    assert_eq!(first.0 + second.0, 3);
    assert!(host.queue.poll().is_none());
    ([first.1, second.1] == [Status::Success; 2])
        .then_some(())
        .ok_or_else(ended)
}

#[test]
fn a_failed_call_in_the_daemon_is_clean_and_the_next_client_is_served() {
    let calls = with_each_call_failing(|plan: &Arc<Plan>| {
        let (proxy, name) = (Proxy::start(), plan.device_name());
        let first = client_of(&proxy, &name).and_then(|host| converse(&host, PORT));
        if first.is_err() {
            assert!(plan.has_failed());
            converse(&client_of(&proxy, &name).unwrap(), PORT + 1).unwrap();
        }
        drop(proxy);
        eventually(|| (plan.live_objects() == 0).then_some(()));
        first
    });
    for call in ["open", "register", "connect", "send", "receive"] {
        assert!(calls.contains(&call), "{call} is not among {calls:?}");
    }
}
