//! Order, credit, and the ends of connections and ports.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use fabric::{
    Access, Event, Memory, Operation, RegisteredBuffer, RemoteAddress, SendFlags, Status, Token,
};
use proptest::prelude::*;
use rustix::mm::{MprotectFlags, mprotect};
use sys::last_word;

use super::ends::{fill, holds, next};
use crate::engine::sender::Carrier;
use crate::request::{Action, Stage, Work};
use crate::shm::identity::name_of;
use crate::shm::ring::{LONGEST_PAYLOAD, SLOTS};
use crate::testing::{BUFFER_BYTES, End, connected, fuzz, half_greeted};

#[test]
fn sends_of_every_path_arrive_whole() {
    let ends = connected();
    let [from, to] = &ends;
    for (id, length) in [
        0,
        1,
        96,
        97,
        4096,
        4097,
        8192,
        8193,
        16385,
        65537,
        (4 << 20) + 9,
    ]
    .into_iter()
    .enumerate()
    {
        let bytes = fill(from, 3, length, id);
        to.post_receive(id as u64, 5, length as u32);
        from.post(id as u64, Operation::Send, 3, length as u32);
        assert_eq!(next(&ends, &*from.sends).status, Status::Success);
        let received = next(&ends, &*to.receives);
        assert_eq!((received.id, received.length), (id as u64, length as u32));
        assert!(holds(to, 5, &bytes), "{length} bytes");
    }
}

#[test]
fn every_size_arrives_whole_while_the_target_polls() {
    const GUARD: [u8; 8] = [0; 8];
    let ends = connected();
    let [from, to] = &ends;
    let lengths = [
        8,
        64,
        97,
        16384,
        16385,
        49151,
        49157,
        (4 << 20) + 7,
        (4 << 20) + 70_000,
    ];
    let far = 5 << 20;
    std::thread::scope(|scope| {
        let initiator = scope.spawn(|| {
            for (seed, length) in lengths.into_iter().enumerate() {
                let transfer = |operation, offset| {
                    from.post(0, operation, offset, length as u32);
                    assert_eq!(next(&ends, &*from.sends).status, Status::Success);
                };
                let bytes = [fill(from, 1, length, seed), GUARD.into()].concat();
                to.post_receive(0, far, length as u32);
                transfer(Operation::Send, 1);
                transfer(Operation::Write(to.buffer.remote(3)), 1);
                assert!(holds(to, 3, &bytes), "a write of {length}");
                transfer(Operation::Read(to.buffer.remote(far)), far);
                assert!(holds(from, far, &bytes), "a send and a read of {length}");
            }
        });
        while !initiator.is_finished() {
            if !to.sends.is_quiet() {
                assert_eq!(to.sends.poll(), None);
            }
        }
    });
}

#[test]
fn a_send_carries_the_credit_for_its_answer() {
    let [first, second] = &connected();
    second.post_receive(0, 0, 8);
    first.post_receive(1, 0, 8);
    first.post(0, Operation::Send, 0, 8);
    assert_eq!(second.receives.poll().unwrap().id, 0);
    first.record().counts.posted.store(0, Relaxed);
    (0..2).for_each(|id| second.post(id, Operation::Send, 0, 8));
    assert_eq!(first.receives.poll().unwrap().id, 1);
    assert_eq!(
        [(); 2].map(|()| second.sends.poll().is_some()),
        [true, false]
    );
}

#[test]
fn a_note_gives_no_credit_two_billion_sends_later() {
    let [first, second] = &connected();
    second.post_receive(0, 0, 8);
    first.post_receive(1, 0, 8);
    first.post(0, Operation::Send, 0, 8);
    second.receives.poll().unwrap();
    second.post(0, Operation::Send, 0, 8);
    second.sends.poll().unwrap();
    let mut engine = second.device.shared.lock();
    let Carrier::Shm(remote) = &mut engine
        .senders
        .known(second.queue_pair.number())
        .connection
        .carrier
    else {
        unreachable!()
    };
    (remote.sent, remote.credit) = (3 << 30, 3 << 30);
    drop(engine);
    second.post(1, Operation::Send, 0, 8);
    assert_eq!(second.sends.poll(), None);
}

#[test]
fn a_send_does_not_overtake_one_that_waits() {
    let ends = connected();
    let [from, to] = &ends;
    let bytes = [fill(from, 0, 8, 1), fill(from, 8, 8, 2)].concat();
    from.post(0, Operation::Send, 0, 8);
    (0..2).for_each(|id| to.post_receive(id, 8 * id as usize, 8));
    from.post(1, Operation::Send, 8, 8);
    assert_eq!([0, 1].map(|_| next(&ends, &*from.sends).id), [0, 1]);
    assert_eq!([0, 1].map(|_| next(&ends, &*to.receives).id), [0, 1]);
    assert!(holds(to, 0, &bytes));
}

#[test]
fn a_stream_comes_whole_and_in_order_by_every_kind_of_poll() {
    const COUNT: u64 = 200;
    let [from, to] = &connected();
    let bytes = fill(from, 0, COUNT as usize + 8, 0);
    for id in 0..COUNT {
        to.post_receive(id, 8 * id as usize, 8);
        from.post(id, Operation::Send, id as usize, 1 + id as u32 % 8);
    }
    to.post_receive(COUNT, 0, 8);
    for id in 0..COUNT {
        assert!(!to.receives.is_quiet());
        let done = match id % 50 {
            40 => to.receives.poll_unasked(),
            _ => to.receives.poll(),
        };
        let length = 1 + id as usize % 8;
        assert_eq!(
            done.map(|it| (it.id, it.length as usize)),
            Some((id, length))
        );
        assert!(holds(to, 8 * id as usize, &bytes[id as usize..][..length]));
    }
    assert!(to.receives.is_quiet());
}

#[test]
fn a_send_waits_for_its_receive_and_for_room() {
    let ends = connected();
    let [from, to] = &ends;
    let count = 3 * SLOTS as u64;
    (0..count).for_each(|id| from.post(id, Operation::Send, 0, 1000));
    assert_eq!(from.sends.poll(), None);
    (0..count).for_each(|id| to.post_receive(id, 0, 1000));
    for id in 0..count {
        assert_eq!(next(&ends, &*to.receives).id, id);
        assert_eq!(next(&ends, &*from.sends).id, id);
    }
}

#[test]
fn a_receive_that_is_posted_before_the_greeting_wakes_its_sender() {
    let ends = half_greeted();
    let [to, from] = &ends;
    from.post(0, Operation::Send, 0, 8);
    to.post_receive(0, 0, 8);
    assert_eq!(next(&ends, &*to.receives).status, Status::Success);
}

#[test]
fn a_request_is_not_flushed_while_the_target_copies_its_half() {
    for action in [Action::Read, |at| Action::Write(at, None), |_| Action::Send] {
        let ends = connected();
        let [from, to] = &ends;
        let (at, segment) = (to.buffer.remote(0), from.buffer.segment(0, 1 << 20));
        let work = Work {
            stage: Stage::Split {
                at,
                position: 0,
                our_half: Status::Success,
            },
            ..Work::new(0, action(at), segment.length, SendFlags::SIGNALLED)
        };
        let (shared, number) = (&from.device.shared, from.queue_pair.number());
        shared.lock().senders.known(number).push(work, &[segment]);
        (shared.port.segment.ring(0).hazard).around(segment.key, number, || {
            from.queue_pair.flush();
            from.post(1, Operation::Send, 0, 8);
            assert_eq!(from.sends.poll(), None);
        });
        for id in 0..2 {
            let done = next(&ends, &*from.sends);
            assert_eq!((done.id, done.status), (id, Status::Flushed));
        }
    }
}

#[test]
fn a_poll_of_the_library_survives_a_receive_that_is_gone() {
    let [from, to] = &connected();
    to.post_receive(0, 0, 8);
    // SAFETY: nothing refers to the buffer.
    unsafe { mprotect(to.buffer.span(0, 8).cast(), 8, MprotectFlags::empty()) }.unwrap();
    from.post(0, Operation::Send, 0, 8);
    assert_eq!(to.sends.poll_unasked(), None);
    assert_eq!(to.receives.poll().unwrap().status, Status::LocalProtection);
}

#[test]
fn a_write_never_overtakes_a_send() {
    let ends = connected();
    let [from, to] = &ends;
    let (first, second) = (fill(from, 0, 8, 1), fill(from, 8, 8, 2));
    to.post_receive(0, 0, 8);
    from.post(0, Operation::Send, 0, 8);
    from.post(1, Operation::Write(to.buffer.remote(8)), 8, 8);
    assert!(holds(to, 0, &[0; 16]));
    assert_eq!([0, 1].map(|_| next(&ends, &*from.sends).id), [0, 1]);
    assert!(holds(to, 0, &[first, second].concat()));
}

#[test]
fn only_the_target_stores_the_end_of_a_write_however_long_that_takes() {
    for length in [1, 8, 20, LONGEST_PAYLOAD, LONGEST_PAYLOAD + 4, 1 << 20] {
        let ends = connected();
        let [from, to] = &ends;
        let bytes = fill(from, 0, length, 1);
        let end = length - last_word::length_of(0, length);
        from.post(0, Operation::Write(to.buffer.remote(0)), 0, length as u32);
        for _ in 0..3 {
            std::thread::sleep(Duration::from_millis(25));
            from.service();
            assert_eq!(from.sends.poll(), None);
        }
        assert!(holds(to, end, &vec![0; length - end]));
        to.service();
        assert!(holds(to, 0, &bytes));
        to.buffer.write(end, &[0; 8]);
        assert_eq!(next(&ends, &*from.sends).status, Status::Success);
        assert!(holds(to, end, &[0; 8]));
    }
}

#[test]
fn writes_do_not_wait_for_each_other_and_fail_in_their_order() {
    let ends = connected();
    let [from, to] = &ends;
    let bytes = fill(from, 0, 8, 1);
    let last_page = BUFFER_BYTES - rustix::param::page_size();
    // SAFETY: a buffer lends no references.
    let memory = unsafe { Memory::lend(to.buffer.address(), BUFFER_BYTES as u64) };
    let region = to.domain.register(memory, Access::all()).unwrap();
    let key = region.remote_key();
    // SAFETY: nothing refers to the buffer.
    unsafe { mprotect(to.buffer.span(last_page, 8).cast(), 8, MprotectFlags::READ) }.unwrap();
    for (id, offset) in [0, 8, last_page, 16].into_iter().enumerate() {
        let place = RemoteAddress {
            key,
            ..to.buffer.remote(offset)
        };
        from.post(id as u64, Operation::Write(place), 0, 8);
    }
    let events = to.service();
    assert!(matches!(events[..], [Event::QueuePairFailed(Token(3))]));
    assert!(holds(to, 0, &[&bytes[..], &bytes, &[0; 8]].concat()));
    assert!(holds(to, last_page, &[0; 8]));
    assert_eq!(
        [(); 4].map(|()| next(&ends, &*from.sends).status),
        [
            Status::Success,
            Status::Success,
            Status::RemoteAccess,
            Status::Flushed
        ]
    );
}

#[test]
fn ports_that_call_each_other_at_once_keep_one_link() {
    for first in [0, 1].repeat(8) {
        let ends = [End::new(), End::new()];
        ends[0].connect(&ends[1]);
        ends[1].connect(&ends[0]);
        for turn in 0..16 {
            assert!(ends[(first + turn / 4) % 2].service().is_empty());
        }
        for (from, to) in [(&ends[0], &ends[1]), (&ends[1], &ends[0])] {
            assert_eq!(from.device.shared.lock().shm.links.iter().count(), 1);
            to.post_receive(0, 0, 8);
            from.post(0, Operation::Send, 0, 8);
            assert_eq!(next(&ends, &*to.receives).status, Status::Success);
        }
    }
}

#[test]
fn a_port_of_another_release_is_refused_by_name() {
    let ends = connected();
    let [port, _] = &ends;
    let identity = &port.device.shared.port.identity;
    let socket = identity.call(&name_of(identity.number)).unwrap();
    rustix::io::write(&socket, b"0.0.7\0").unwrap();
    (0..2).for_each(|_| drop(port.service()));
    let mut answer = [0; 64];
    rustix::io::read(&socket, &mut answer).unwrap();
    assert!(answer.starts_with(sys::RELEASE.as_bytes()));
    assert_eq!(rustix::io::read(&socket, &mut answer), Ok(0));

    let refusal = {
        let engine = &mut *port.device.shared.lock();
        (engine.shm).read_greeting(0, b"0.0.7\0", Vec::new(), &mut engine.local)
    };
    let refusal = refusal.unwrap_err().to_string();
    assert!(refusal.contains("0.0.7") && refusal.contains(sys::RELEASE));
}

#[test]
fn a_peer_maps_more_of_the_tables_as_it_needs_them() {
    let ends = connected();
    let [from, to] = &ends;
    let memory = |_| RegisteredBuffer::new(&*to.domain, 8, Access::all()).unwrap();
    let regions: Vec<_> = (0..9000).map(memory).collect();
    let (last, mut seen) = (regions.last().unwrap(), [0; 8]);
    let bytes = fill(from, 0, 8, 1);
    from.post(0, Operation::Write(last.remote(0)), 0, 8);
    assert_eq!(next(&ends, &*from.sends).status, Status::Success);
    last.read(0, &mut seen);
    assert_eq!(seen[..], bytes);
}

#[test]
fn a_queue_pair_that_has_failed_unseen_is_reported_when_its_peer_goes() {
    let [stays, goes] = connected();
    stays.post(0, Operation::Read(RemoteAddress::default()), 0, 8);
    drop(goes);
    let events: Vec<Event> = (0..3).flat_map(|_| stays.service()).collect();
    assert!(matches!(events[0], Event::QueuePairFailed(Token(3))));
    assert_eq!(stays.sends.poll().unwrap().status, Status::RemoteAccess);
}

#[test]
fn a_completed_send_is_never_flushed() {
    let [from, to] = &connected();
    (0..2).for_each(|id| to.post_receive(id, 0, 8));
    from.post(0, Operation::Send, 0, 8);
    assert_eq!(from.sends.poll().unwrap().status, Status::Success);
    to.queue_pair.flush();
    from.post(1, Operation::Send, 0, 8);
    assert_eq!(
        [0, 1].map(|_| to.receives.poll().unwrap().status),
        [Status::Success, Status::Flushed]
    );
    assert_eq!(from.sends.poll(), None);
    from.queue_pair.flush();
    assert_eq!(from.sends.poll().unwrap().status, Status::Flushed);
}

#[test]
fn a_consumed_message_is_not_flushed_while_its_count_lags() {
    let [from, to] = &connected();
    to.post_receive(0, 0, 8);
    from.post(
        0,
        Operation::WriteWithImmediate(to.buffer.remote(0), 7),
        0,
        8,
    );
    assert_eq!(to.receives.poll().unwrap().immediate, 7);
    // As in the midst of a run of messages.
    to.record().counts.delivered.store(0, Relaxed);
    let mut engine = from.device.shared.lock();
    assert_eq!(
        engine.senders.known(from.queue_pair.number()).waiting.len(),
        1
    );
    engine.close(from.queue_pair.number());
    drop(engine);
    assert_eq!(from.sends.poll().unwrap().status, Status::Success);
}

#[test]
fn a_short_receive_fails_both_ends() {
    for length in [9, 100_000, 1_000_000] {
        let ends = connected();
        ends[1].post_receive(0, 0, length - 1);
        ends[0].post(0, Operation::Send, 0, length);
        assert_eq!(next(&ends, &*ends[0].sends).status, Status::RemoteResponder);
        assert_eq!(next(&ends, &*ends[1].receives).status, Status::LocalLength);
    }
}

#[test]
fn a_port_that_goes_fails_its_peers() {
    let [stays, goes] = connected();
    stays.post_receive(0, 0, 8);
    drop(goes);
    let events: Vec<Event> = (0..3).flat_map(|_| stays.service()).collect();
    assert!(
        matches!(
            events[..],
            [Event::QueuePairFailed(Token(3)), Event::Unreachable(..)]
        ),
        "{events:?}"
    );
    assert_eq!(stays.receives.poll().unwrap().status, Status::Flushed);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        failure_persistence: None,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_scribbling_peer_harms_only_its_connection(bytes in proptest::collection::vec(any::<u8>(), 0..800)) {
        fuzz(&bytes);
    }
}
