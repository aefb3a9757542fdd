//! A consumer uses every kind of object, while each fallible call of the fabric fails in turn.

use std::sync::{Arc, LazyLock};

use super::cr::Cr;
use super::disconnect;
use super::dispatch::run_deferred;
use super::ep::{Ep, Given, Ticket};
use super::evd::{Evd, EvdWait};
use super::event::Event;
use super::handle::{Handle, Object};
use super::ia::Ia;
use super::lmr::{Lmr, Source};
use super::open::{ConfEntry, Process, close};
use super::pz::Pz;
use super::refusal::Outcome;
use super::rmr::Rmr;
use super::sp::Psp;
use super::srq::Srq;
use crate::transport::back_end::Soft;
use dat_abi::*;
use devices::testing::{self, eventually, with_each_call_failing};
use fabric::{Operation, RemoteAddress, Segment};

/// Only the low 16 bits travel.
const LISTENED: DAT_CONN_QUAL = 0x1_0050;
const DIALLED: DAT_CONN_QUAL = 0x50;

/// A call may be refused for want of resources, with a cause for the log. Then it works.
#[track_caller]
fn insist<T>(call: impl Fn() -> Outcome<T>) -> T {
    let first = call();
    run_deferred();
    match first {
        Ok(outcome) => outcome,
        Err(refusal) => {
            let kind = refusal.code & DAT_TYPE_MASK;
            assert_eq!(kind, DAT_INSUFFICIENT_RESOURCES, "{refusal:?}");
            assert!(refusal.cause.is_some());
            call().unwrap()
        }
    }
}

#[track_caller]
fn create<T: Object>(call: impl Fn() -> Outcome<Handle>) -> Arc<T> {
    insist(call).get().unwrap()
}

fn open(protocol: &str) -> Arc<Ia> {
    static PROCESS: LazyLock<Process> = LazyLock::new(Process::default);
    let entry = ConfEntry {
        name: "faulty".into(),
        instance_data: format!("shm 1 cm={protocol}"),
        // Opens with one table share their adapter, and tests run side by side.
        table: rustix::thread::gettid().as_raw_pid() as usize,
        ..ConfEntry::default()
    };
    insist(|| PROCESS.open(&entry, 8, None))
}

fn take(evd: &Evd) -> Option<Event> {
    let event = evd.dequeue().unwrap();
    run_deferred();
    event
}

/// Connects two endpoints of one IA. A failure may end the handshake, but never leaves it hanging.
fn try_join(ia: &Ia, requests: &Evd, [active, passive]: &[Arc<Ep>; 2]) -> bool {
    let address = &ia.profile().description.address;
    insist(|| active.connect(address, DIALLED, DAT_TIMEOUT::MAX, &[]));
    let is = |ep: &Ep, state| ep.status().0 == state;
    eventually(|| {
        if let Some(Event::Request(request)) = take(requests) {
            let request: Arc<Cr> = (request as Arc<dyn std::any::Any + Send + Sync>)
                .downcast()
                .unwrap();
            let _ = request.accept(Some(passive.clone()), &[]);
        }
        let failed =
            is(active, DAT_EP_STATE_DISCONNECTED) || is(passive, DAT_EP_STATE_DISCONNECTED);
        let joined = is(active, DAT_EP_STATE_CONNECTED) && is(passive, DAT_EP_STATE_CONNECTED);
        (failed || joined).then_some(joined)
    })
}

fn part(endpoints: &[Arc<Ep>; 2]) {
    for ep in endpoints {
        if ep.status().0 != DAT_EP_STATE_UNCONNECTED {
            ep.disconnect().unwrap();
            eventually(|| (ep.status().0 == DAT_EP_STATE_DISCONNECTED).then_some(()));
            insist(|| ep.reset());
        }
    }
}

fn consume(protocol: &str) {
    let ia = open(protocol);
    let pz: Arc<Pz> = create(|| Pz::create(&ia));
    let evd = |flags| create::<Evd>(|| Evd::create(&ia, 16, None, flags));
    let transfers = evd(DAT_EVD_DTO_FLAG | DAT_EVD_RMR_BIND_FLAG);
    let (requests, connections) = (evd(DAT_EVD_CR_FLAG), evd(DAT_EVD_CONNECTION_FLAG));
    insist(|| transfers.resize(32));
    insist(|| EvdWait::begin(transfers.clone(), DAT_TIMEOUT::MAX, 1).map(drop));

    let memory = testing::page();
    let lmr = insist(|| {
        Lmr::create(
            &ia,
            Source::Virtual(memory),
            pz.clone(),
            DAT_MEM_PRIV_ALL_FLAG,
        )
    });
    let rmr: Arc<Rmr> = create(|| Rmr::create(pz.clone()));
    let attributes = DAT_SRQ_ATTR {
        max_recv_dtos: 4,
        max_recv_iov: 1,
        low_watermark: 0,
    };
    let srq: Arc<Srq> = create(|| Srq::create(&ia, pz.clone(), &attributes));
    insist(|| srq.resize(8));
    let endpoints = [None, Some(&srq)].map(|srq| {
        let given = || Given {
            pz: Some(pz.clone()),
            receive_evd: Some(transfers.clone()),
            request_evd: Some(transfers.clone()),
            connect_evd: Some(connections.clone()),
            srq: srq.cloned(),
        };
        create::<Ep>(|| Ep::create(&ia, given(), None))
    });
    insist(|| Psp::create(&ia, Some(LISTENED), requests.clone(), DAT_PSP_CONSUMER_FLAG));
    if !try_join(&ia, &requests, &endpoints) {
        part(&endpoints);
        assert!(try_join(&ia, &requests, &endpoints));
    }

    let segment = Segment {
        address: memory.address(),
        length: 8,
        key: lmr.region.local_key(),
    };
    let ticket = |cookie| Ticket { cookie, flags: 0 };
    let [active, passive] = &endpoints;
    insist(|| active.post_receive::<Soft>(active.receiver.lock(), &[segment], 0));
    insist(|| srq.post_receive::<Soft>(srq.stock().lock(), &[segment], 1));
    insist(|| active.post::<Soft>(active.sender.lock(), Operation::Send, &[segment], ticket(2)));
    insist(|| {
        passive.post::<Soft>(
            passive.sender.lock(),
            Operation::Send,
            &[segment],
            ticket(3),
        )
    });
    let target = || Some((lmr.clone(), segment));
    insist(|| rmr.bind(target(), DAT_MEM_PRIV_ALL_FLAG, active, ticket(4)));
    let mut completions = [(); 5].map(|()| match eventually(|| take(&transfers)) {
        Event::Transfer(transfer, _) => (transfer.cookie, transfer.status),
        Event::Bind { cookie, status, .. } => (cookie, status),
        _ => panic!("not a completion"),
    });
    completions.sort_unstable();
    assert_eq!(completions, [0, 1, 2, 3, 4].map(|it| (it, DAT_DTO_SUCCESS)));

    part(&endpoints);
    assert!(take(&transfers).is_none(), "a refused post completed");
    close(&ia, DAT_CLOSE_ABRUPT_FLAG).unwrap();
}

#[test]
fn a_failed_call_is_refused_cleanly_works_next_time_and_leaks_nothing() {
    for protocol in ["mcm", "ucm"] {
        let calls = with_each_call_failing(|plan| {
            plan.cover_opens(|| consume(protocol));
            run_deferred();
            Ok(())
        });
        for call in ["arm", "bind", "resize", "shared receive", "shared resize"] {
            assert!(calls.contains(&call), "{call}");
        }
    }
}

#[test]
fn a_qualifier_is_its_low_sixteen_bits() {
    for protocol in ["mcm", "ucm"] {
        let ia = open(protocol);
        let evd: Arc<Evd> = create(|| Evd::create(&ia, 1, None, DAT_EVD_CR_FLAG));
        let codes = [0, 0x1_0000, LISTENED, DIALLED].map(|qualifier| {
            let made = Psp::create(&ia, Some(qualifier), evd.clone(), DAT_PSP_CONSUMER_FLAG);
            made.map_or_else(|refusal| refusal.code & DAT_TYPE_MASK, |_| DAT_SUCCESS)
        });
        let invalid = DAT_INVALID_PARAMETER;
        assert_eq!(codes, [invalid, invalid, DAT_SUCCESS, DAT_CONN_QUAL_IN_USE]);
        close(&ia, DAT_CLOSE_ABRUPT_FLAG).unwrap();
    }
}

#[test]
fn a_refused_transfer_breaks_the_connection_before_its_taker_has_acted() {
    let ia = open("mcm");
    let pz: Arc<Pz> = create(|| Pz::create(&ia));
    let evd = |flags| create::<Evd>(|| Evd::create(&ia, 16, None, flags));
    let (transfers, requests) = (evd(DAT_EVD_DTO_FLAG), evd(DAT_EVD_CR_FLAG));
    let connections = [(); 2].map(|()| evd(DAT_EVD_CONNECTION_FLAG));
    let endpoints = connections.each_ref().map(|connections| {
        let given = || Given {
            pz: Some(pz.clone()),
            request_evd: Some(transfers.clone()),
            connect_evd: Some(connections.clone()),
            ..Given::default()
        };
        create::<Ep>(|| Ep::create(&ia, given(), None))
    });
    insist(|| Psp::create(&ia, Some(LISTENED), requests.clone(), DAT_PSP_CONSUMER_FLAG));
    assert!(try_join(&ia, &requests, &endpoints));

    let memory = testing::page();
    let rights = DAT_MEM_PRIV_LOCAL_READ_FLAG;
    let lmr = insist(|| Lmr::create(&ia, Source::Virtual(memory), pz.clone(), rights));
    let segment = Segment {
        address: memory.address(),
        length: 8,
        key: lmr.region.local_key(),
    };
    let write = Operation::Write(RemoteAddress {
        address: memory.address(),
        key: lmr.region.remote_key(),
    });
    let (active, cookie, flags) = (&endpoints[0], 0, 0);
    insist(|| {
        active.post::<Soft>(
            active.sender.lock(),
            write,
            &[segment],
            Ticket { cookie, flags },
        )
    });
    eventually(|| transfers.dequeue().unwrap());
    disconnect::gracefully(active).unwrap();
    run_deferred();

    let numbers = [(); 2].map(|()| match eventually(|| take(&connections[0])) {
        Event::Connection(connection) => connection.number,
        _ => panic!("not a connection's event"),
    });
    assert_eq!(numbers[1], DAT_CONNECTION_EVENT_BROKEN);
    close(&ia, DAT_CLOSE_ABRUPT_FLAG).unwrap();
}
