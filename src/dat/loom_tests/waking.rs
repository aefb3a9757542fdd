use std::sync::Arc;

use loom::thread::spawn;

use super::bench::Bench;
use crate::dat::cno::{Cno, CnoWait};
use crate::dat::evd::{Attachment, Begun, Evd, EvdWait, Owner, WorkId};
use crate::dat::event::Event;
use crate::dat::handle::Handle;
use crate::dat::outstanding::Record;
use crate::dat::refusal::Outcome;
use crate::dat::waiting::{Changes, Nap, Step};
use dat_abi::*;
use fabric::{Completion, Sleep, Status, Token};

const FOREVER: DAT_TIMEOUT = DAT_TIMEOUT::MAX;
const COOKIE: u64 = 7;

/// An EVD sleeps on its own changes, or on that of its completion queue.
const BOTH_KINDS: [DAT_EVD_FLAGS; 2] = [
    DAT_EVD_SOFTWARE_FLAG,
    DAT_EVD_SOFTWARE_FLAG | DAT_EVD_DTO_FLAG,
];

/// What the C shim does.
fn sleep(nap: Nap, all: &[&Changes]) {
    let Sleep::Futex { address, expected } = nap.sleep else {
        unreachable!()
    };
    let changes = all.iter().find(|changes| changes.0.address() == address);
    changes.unwrap().0.wait(expected);
}

fn wait(bench: &Bench, evd: &Arc<Evd>, threshold: DAT_COUNT) -> Outcome<Event> {
    let (mut wait, mut step) = EvdWait::begin(evd.clone(), FOREVER, threshold)?;
    loop {
        match step {
            Step::Done(delivery) => return Ok(delivery.event.unwrap()),
            Step::Nap(nap) => sleep(nap, &[&evd.changes, &bench.queue.changes]),
        }
        step = wait.resume()?;
    }
}

fn wait_for_cno(cno: &Arc<Cno>, wait: CnoWait) -> Option<Handle> {
    loop {
        match wait.resume().unwrap() {
            Step::Done(evd) => return evd,
            Step::Nap(nap) => sleep(nap, &[&cno.changes]),
        }
    }
}

fn dequeue(evd: &Evd) -> Option<Event> {
    evd.dequeue().unwrap()
}

/// A posted send, and the completion that it will have.
fn post(evd: &Arc<Evd>) -> (Attachment, Completion) {
    let owner = Owner {
        ep: evd.handle,
        token: Token::default(),
        datagram: false,
        counters: Arc::default(),
    };
    let queue = Attachment::new(evd, 1, 0, owner).unwrap();
    let record = Record::transfer(COOKIE, DAT_DTO_SEND, 0, false);
    let sequence = queue.outstanding.push(record).unwrap();
    let id = WorkId::Own {
        queue: queue.key,
        sequence,
    }
    .into();
    (queue, Completion::plain(id, Status::Success, 0))
}

fn is_the_send(event: &Event) -> bool {
    matches!(event, Event::Transfer(transfer, _) if transfer.cookie == COOKIE)
}

/// How a wait ends when another thread acts on its EVD.
fn wait_against(threshold: DAT_COUNT, act: fn(&Evd), check: fn(Outcome<Event>)) {
    for flags in BOTH_KINDS {
        loom::model(move || {
            let bench = Bench::new();
            let evd = bench.evd(flags, None);
            let theirs = evd.clone();
            let other = spawn(move || act(&theirs));
            check(wait(&bench, &evd, threshold));
            other.join().unwrap();
        });
    }
}

fn refusal_type(outcome: Outcome<Event>) -> DAT_RETURN_TYPE {
    outcome.err().unwrap().code & DAT_TYPE_MASK
}

#[test]
fn the_event_that_reaches_the_threshold_ends_a_wait() {
    wait_against(
        2,
        |evd| (1..=2).for_each(|it| evd.post_software_event(it).unwrap()),
        |outcome| assert!(matches!(outcome, Ok(Event::Software(1)))),
    );
}

#[test]
fn set_unwaitable_ends_a_wait() {
    wait_against(
        1,
        |evd| evd.set_waitable(false),
        |outcome| assert_eq!(refusal_type(outcome), DAT_INVALID_STATE),
    );
}

#[test]
fn freeing_the_evd_ends_a_wait() {
    wait_against(
        1,
        |evd| evd.free().unwrap(),
        |outcome| assert_eq!(refusal_type(outcome), DAT_ABORT),
    );
}

#[test]
fn a_completion_ends_a_wait_whoever_takes_it_from_the_queue() {
    // With no bound it takes minutes.
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(4);
    model.check(|| {
        let bench = Bench::new();
        let evd = bench.evd(DAT_EVD_DTO_FLAG, None);
        let (_attached, completion) = post(&evd);
        let (theirs, queue) = (evd.clone(), bench.queue.clone());
        let transport = spawn(move || {
            queue.push(completion);
            theirs.complete([]);
        });
        assert!(is_the_send(&wait(&bench, &evd, 1).unwrap()));
        transport.join().unwrap();
        assert!(dequeue(&evd).is_none());
    });
}

#[test]
fn a_dequeue_sees_a_completion_that_another_thread_is_moving() {
    loom::model(|| {
        let bench = Bench::new();
        let evd = bench.evd(DAT_EVD_DTO_FLAG, None);
        let (_attached, completion) = post(&evd);
        bench.queue.push(completion);
        let theirs = evd.clone();
        let consumer = spawn(move || theirs.is_surely_empty());
        evd.complete([]);
        assert!(!consumer.join().unwrap());
        assert!(is_the_send(&dequeue(&evd).unwrap()));
    });
}

#[test]
fn a_dequeue_sees_the_batch_that_another_thread_has_polled() {
    loom::model(|| {
        let bench = Bench::new();
        let evd = bench.evd(DAT_EVD_DTO_FLAG, None);
        let posts = [post(&evd), post(&evd)];
        posts.iter().for_each(|it| bench.queue.push(it.1));
        let (theirs, queue) = (evd.clone(), bench.queue.clone());
        let other = spawn(move || theirs.is_surely_empty_on(&queue));
        let dequeue = || matches!(evd.begin_dequeue(&bench.queue, drop), Begun::Found);
        assert!(dequeue());
        assert!(!other.join().unwrap());
        assert!(dequeue() && evd.is_surely_empty_on(&bench.queue));
    });
}

#[test]
fn a_failure_is_known_after_a_reap_whoever_takes_it_from_the_queue() {
    loom::model(|| {
        let bench = Bench::new();
        let evd = bench.evd(DAT_EVD_DTO_FLAG, None);
        let (requests, mut completion) = post(&evd);
        completion.status = Status::RemoteAccess;
        bench.queue.push(completion);
        let transport = spawn(move || {
            assert!(!requests.reap());
            assert_eq!(bench.ia.adapter.routes.failures.lock().len(), 1);
        });
        assert!(dequeue(&evd).is_some());
        transport.join().unwrap();
        // The report holds loom's objects, which must not outlast the model.
        crate::dat::deferred::run(|_, _, _| ());
    });
}

#[test]
fn an_event_ends_the_wait_on_a_cno() {
    loom::model(|| {
        let bench = Bench::new();
        let cno = bench.cno();
        let evd = bench.evd(DAT_EVD_SOFTWARE_FLAG, Some(cno.clone()));
        let theirs = evd.clone();
        let other = spawn(move || theirs.post_software_event(1).unwrap());
        let notice = wait_for_cno(&cno, CnoWait::begin(cno.clone(), FOREVER));
        assert!(notice == Some(evd.handle));
        assert!(!evd.is_surely_empty());
        other.join().unwrap();
    });
}

#[test]
fn freeing_its_last_evd_ends_the_wait_on_a_cno() {
    loom::model(|| {
        let bench = Bench::new();
        let cno = bench.cno();
        let evd = bench.evd(DAT_EVD_SOFTWARE_FLAG, Some(cno.clone()));
        let wait = CnoWait::begin(cno.clone(), FOREVER);
        let other = spawn(move || evd.free().unwrap());
        assert!(wait_for_cno(&cno, wait).is_none());
        other.join().unwrap();
    });
}
