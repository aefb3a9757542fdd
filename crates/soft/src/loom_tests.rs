//! The hand-overs that join several parts. Here a ring has two slots.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use loom::sync::Arc;
use loom::thread::{spawn, yield_now};

use super::bell::Bell;
use super::layout::{Gate, Identity, QueueRecord, RingMapping};
use super::offer::Outcome;
use super::pace::BATCH;
use super::receives::Receives;
use super::recount::{declare_and_claim, settle_claims};
use super::regions::{Guarded, Hazard, Regions, ZoneId};
use super::ring::{Entry, Kind, Producer, Ring};
use fabric::Key;
use sys::sync::AtomicU32;

const PAIR: u32 = 5;

/// The consumer's thread must be joined before the producer is dropped.
fn ring() -> (Producer, &'static Ring) {
    let producer = Producer::new(RingMapping::for_model());
    // SAFETY: the pages do not move, and the caller keeps them mapped.
    let ring = unsafe { &*std::ptr::from_ref(producer.ring()) };
    (producer, ring)
}

/// Carries a ring to the other thread, as the mapping carries it to the other process.
struct Far(&'static Ring);

// SAFETY: a ring is made to be shared.
unsafe impl Send for Far {}

impl Far {
    fn consume(&self, position: u64, act: impl FnOnce(&super::ring::Arrived<'_>)) {
        loop {
            match self.0.peek(position) {
                Some(arrived) => break act(&arrived.unwrap()),
                None => yield_now(),
            }
        }
        self.0.release(position + 1);
    }
}

fn push(producer: &mut Producer, key: u32) {
    while !producer.has_room(0) {
        yield_now();
    }
    let entry = Entry {
        kind: Kind::Write,
        queue_pair: PAIR,
        key,
        immediate: 0,
        extent: 0,
    };
    producer.push_bytes(&entry, &[key as u8]);
}

fn open_gate() -> Identity {
    let identity = Identity::default();
    identity.gate.store(Gate::Open.of(PAIR), Relaxed);
    identity
}

fn with_few_preemptions(model: fn()) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound = Some(3);
    builder.check(model);
}

#[test]
fn loom_a_slot_is_read_whole_and_then_reused() {
    with_few_preemptions(|| {
        let (mut producer, ring) = ring();
        // So that the free slots' lines are claimed on the way.
        producer.streak = BATCH - 1;
        let far = Far(ring);
        let consumer = spawn(move || {
            for position in 0..3 {
                far.consume(position, |arrived| {
                    assert_eq!(arrived.entry.key, position as u32 + 1);
                });
            }
        });
        (1..=3).for_each(|key| push(&mut producer, key));
        consumer.join().unwrap();
    });
}

#[test]
fn loom_an_offer_keeps_its_outcome_when_its_slot_is_reused() {
    with_few_preemptions(|| {
        let (mut producer, ring) = ring();
        let far = Far(ring);
        push(&mut producer, 1);
        let target = spawn(move || {
            let mut copied = false;
            far.consume(0, |arrived| {
                copied = arrived.offer.take();
                copied.then(|| arrived.offer.finish());
            });
            copied
        });
        let offer = producer.offer(0).unwrap();
        offer.void();
        let first_look = offer.outcome();
        if first_look == Outcome::Done {
            producer.note_consumed(1);
        }
        (2..=3).for_each(|key| push(&mut producer, key));
        assert!(producer.offer(0).is_none());
        assert_eq!(target.join().unwrap(), first_look != Outcome::Void);
        assert_eq!(producer.offer(2).unwrap().outcome(), Outcome::Open);
    });
}

#[test]
fn loom_a_send_that_finds_the_gate_open_is_drained() {
    loom::model(|| {
        let (mut producer, ring) = ring();
        let (identity, far) = (Arc::new(open_gate()), Far(ring));
        let own = identity.clone();
        let receiver = spawn(move || {
            let far = far;
            own.shut_gate(Gate::Closed, PAIR);
            far.0.peek(0).is_some()
        });
        push(&mut producer, 1);
        ring.heat.warm();
        Bell::default().announce(&ring.heat, 0);
        let completed = identity.gate_is(Gate::Open, PAIR);
        assert!(receiver.join().unwrap() || !completed);
    });
}

#[test]
fn loom_no_copy_follows_the_flush_of_its_request() {
    loom::model(|| {
        let shared = Arc::new((open_gate(), Hazard::default(), AtomicU32::new(0)));
        let far = shared.clone();
        let copier = spawn(move || {
            far.1.around(Key(7), PAIR, || {
                if far.0.gate_is(Gate::Open, PAIR) {
                    far.2.swap(1, Relaxed);
                }
            });
        });
        let (identity, hazard, buffer) = &*shared;
        identity.shut_gate(Gate::Closed, PAIR);
        while hazard.names(Guarded::Buffers(PAIR)) {
            yield_now();
        }
        buffer.swap(2, Relaxed);
        copier.join().unwrap();
        assert_eq!(buffer.load(Relaxed), 2);
    });
}

#[test]
fn loom_a_starved_sender_sees_the_receive_and_its_size_or_is_told() {
    loom::model(|| {
        let record = Arc::new(QueueRecord::default());
        Receives::reset(&record);
        let far = record.clone();
        let sender = spawn(move || {
            far.credit.starved.raise();
            (far.credit.posted.load(Acquire) == 1).then(|| far.identity.smallest.load(Relaxed))
        });
        let mut receives = Receives::new(ZoneId(1), 1, 1, false).unwrap();
        let told = receives.post(&record, &Regions::new(), 0, &[]).unwrap();
        assert!(sender.join().unwrap().map_or(told, |size| size == 0));
    });
}

/// A shared queue with one receive, and the records of that and of two open pairs.
fn one_shared_receive() -> (Receives, Arc<[Box<QueueRecord>; 3]>) {
    let records = Arc::new(<[Box<QueueRecord>; 3]>::default());
    let mut receives = Receives::new(ZoneId(1), 1, 1, true).unwrap();
    receives.post(&records[0], &Regions::new(), 0, &[]).unwrap();
    for pair in &records[1..] {
        pair.identity.gate.store(Gate::Open.of(PAIR), Relaxed);
    }
    (receives, records)
}

#[test]
fn loom_a_recount_never_promises_a_shared_receive_twice() {
    with_few_preemptions(|| {
        let (mut receives, records) = one_shared_receive();
        let [shared, first, second] = &*records;
        let far = records.clone();
        let sender = spawn(move || declare_and_claim(&far[1], PAIR, &far[0].credit, 0));
        if let Some(claimed) = settle_claims(&shared.credit, [(&first.credit, 0)].into_iter()) {
            receives.renew_credit(shared, claimed);
        }
        let held = declare_and_claim(second, PAIR, &shared.credit, 0);
        assert_eq!(sender.join().unwrap() + held, 1);
    });
}

#[test]
fn loom_a_late_claim_on_a_closed_pair_strands_no_shared_receive() {
    with_few_preemptions(|| {
        let (mut receives, records) = one_shared_receive();
        let [shared, closed, open] = &*records;
        let far = records.clone();
        let sender = spawn(move || declare_and_claim(&far[1], PAIR, &far[0].credit, 0));
        closed.identity.shut_gate(Gate::Closed, PAIR);
        let settle = || settle_claims(&shared.credit, std::iter::empty());
        receives.renew_credit(shared, settle().or_else(settle).unwrap());
        sender.join().unwrap();
        assert_eq!(declare_and_claim(open, PAIR, &shared.credit, 0), 1);
    });
}
