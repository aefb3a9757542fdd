//! The hand-overs that join several parts. Here a ring has two slots.

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use loom::sync::Arc;
use loom::thread::{spawn, yield_now};

use fabric::{Key, Mapping};
use sys::sync::AtomicU32;

use crate::local::claims::{declare_and_claim, settle};
use crate::local::grant::DomainId;
use crate::local::published::{PublishedState, QueueRecord};
use crate::local::receives::Receives;
use crate::local::regions::Regions;
use crate::request::Guarded;
use crate::shm::claim::Outcome;
use crate::shm::doorbell::Doorbell;
use crate::shm::hazard::Hazard;
use crate::shm::ring::{Arrived, Entry, Kind, Producer, RING_BYTES, Ring};

const QUEUE_PAIR: u32 = 5;

/// The consumer's thread must be joined before the producer is dropped.
fn ring() -> (Producer, &'static Ring) {
    let mapping = Mapping::private(RING_BYTES).unwrap();
    // SAFETY: the mapping is one ring, and nothing refers to it yet.
    unsafe { Ring::prepare_for_model(mapping.start().cast()) };
    let producer = Producer::new(mapping);
    // SAFETY: the pages do not move, and the caller keeps them mapped.
    let ring = unsafe { &*std::ptr::from_ref(producer.ring()) };
    (producer, ring)
}

/// Carries a ring to the other thread, as the mapping carries it to the other process.
struct Far(&'static Ring);

// SAFETY: a ring is made to be shared.
unsafe impl Send for Far {}

impl Far {
    fn consume(&self, position: u64, act: impl FnOnce(&Arrived<'_>)) {
        loop {
            match self.0.peek(position) {
                Some(slot) => break act(&self.0.read(slot, slot.shape()).unwrap()),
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
        kind: Kind::SplitWrite,
        queue_pair: QUEUE_PAIR,
        key,
        immediate: 0,
        extent: 0,
    };
    producer.push_bytes(&entry, &[key as u8]);
}

fn open_record() -> Box<QueueRecord> {
    let record = Box::<QueueRecord>::default();
    record.set_state(PublishedState::Open, QUEUE_PAIR);
    record
}

fn claim(record: &QueueRecord, shared: &QueueRecord) -> bool {
    declare_and_claim((record, QUEUE_PAIR), (shared, &mut 0), 0)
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
fn loom_a_claim_keeps_its_outcome_when_its_slot_is_reused() {
    with_few_preemptions(|| {
        let (mut producer, ring) = ring();
        let far = Far(ring);
        push(&mut producer, 1);
        let target = spawn(move || {
            let mut copied = false;
            far.consume(0, |arrived| {
                copied = arrived.claim.take();
                copied.then(|| arrived.claim.finish());
            });
            copied
        });
        let claim = producer.claim(0).unwrap();
        claim.void();
        let first_look = claim.outcome();
        if first_look == Outcome::Done {
            producer.note_consumed(1);
        }
        (2..=3).for_each(|key| push(&mut producer, key));
        assert!(producer.claim(0).is_none());
        assert_eq!(target.join().unwrap(), first_look != Outcome::Void);
        assert_eq!(producer.claim(2).unwrap().outcome(), Outcome::Open);
    });
}

#[test]
fn loom_a_send_that_finds_its_queue_pair_open_is_drained() {
    loom::model(|| {
        let (mut producer, ring) = ring();
        let (record, far) = (Arc::new(open_record()), Far(ring));
        let own = record.clone();
        let receiver = spawn(move || {
            let far = far;
            own.set_state(PublishedState::Closed, QUEUE_PAIR);
            far.0.peek(0).is_some()
        });
        push(&mut producer, 1);
        ring.active.set();
        Doorbell::default().announce(&ring.active, 0);
        let completed = record.is(PublishedState::Open, QUEUE_PAIR);
        assert!(receiver.join().unwrap() || !completed);
    });
}

#[test]
fn loom_no_copy_follows_the_flush_of_its_request() {
    loom::model(|| {
        let shared = Arc::new((open_record(), Hazard::default(), AtomicU32::new(0)));
        let far = shared.clone();
        let copier = spawn(move || {
            far.1.around(Key(7), QUEUE_PAIR, || {
                if far.0.is(PublishedState::Open, QUEUE_PAIR) {
                    far.2.swap(1, Relaxed);
                }
            });
        });
        let (record, hazard, buffer) = &*shared;
        record.set_state(PublishedState::Closed, QUEUE_PAIR);
        while hazard.names(Guarded::Buffers(QUEUE_PAIR)) {
            yield_now();
        }
        buffer.swap(2, Relaxed);
        copier.join().unwrap();
        assert_eq!(buffer.load(Relaxed), 2);
    });
}

#[test]
fn loom_a_sender_with_no_credit_sees_the_receive_and_its_size_or_is_told() {
    loom::model(|| {
        let record = Arc::new(QueueRecord::default());
        record.reset();
        let far = record.clone();
        let sender = spawn(move || {
            far.counts.awaits_credit.raise();
            (far.counts.posted.load(Acquire) == 1).then(|| far.smallest.load(Relaxed))
        });
        let mut receives = Receives::new(DomainId(1), 1, 1, false).unwrap();
        let told = receives.post(&record, &Regions::new(), 0, &[]).unwrap();
        assert!(sender.join().unwrap().map_or(told, |size| size == 0));
    });
}

#[test]
fn loom_a_deep_queue_tells_a_sender_before_its_messages_run_out() {
    loom::model(|| {
        let record = Arc::new(QueueRecord::default());
        let mut receives = Receives::new(DomainId(1), 4, 1, false).unwrap();
        let mut post = || receives.post(&record, &Regions::new(), 0, &[]).unwrap();
        assert!(!post() && !post() && !post());
        let far = record.clone();
        let sender = spawn(move || {
            far.counts.awaits_credit.raise();
            far.counts.posted.load(Acquire)
        });
        let mut told = post();
        for nth in 1..=3 {
            told |= receives.is_awaited_at(&record, nth);
            receives.take(&record).unwrap();
        }
        assert!(sender.join().unwrap() == 4 || told);
    });
}

/// A shared queue with one receive, and the records of that and of two open queue pairs.
fn one_shared_receive() -> (Receives, Arc<[Box<QueueRecord>; 3]>) {
    let records = Arc::new(<[Box<QueueRecord>; 3]>::default());
    let mut receives = Receives::new(DomainId(1), 1, 1, true).unwrap();
    receives.post(&records[0], &Regions::new(), 0, &[]).unwrap();
    for queue_pair in &records[1..] {
        queue_pair.set_state(PublishedState::Open, QUEUE_PAIR);
    }
    (receives, records)
}

#[test]
fn loom_reclaiming_credit_never_promises_a_shared_receive_twice() {
    with_few_preemptions(|| {
        let (mut receives, records) = one_shared_receive();
        let [shared, first, second] = &*records;
        let far = records.clone();
        let sender = spawn(move || claim(&far[1], &far[0]));
        if let Some(claimed) = settle(shared, [(&**first, 0)].into_iter()) {
            receives.renew_credit(shared, claimed);
        }
        let held = claim(second, shared);
        assert_ne!(sender.join().unwrap(), held);
    });
}

#[test]
fn loom_a_late_claim_on_a_closed_queue_pair_strands_no_shared_receive() {
    with_few_preemptions(|| {
        let (mut receives, records) = one_shared_receive();
        let [shared, closed, open] = &*records;
        let far = records.clone();
        let sender = spawn(move || claim(&far[1], &far[0]));
        closed.set_state(PublishedState::Closed, QUEUE_PAIR);
        let settle = || settle(shared, std::iter::empty());
        receives.renew_credit(shared, settle().or_else(settle).unwrap());
        sender.join().unwrap();
        assert!(claim(open, shared));
    });
}
