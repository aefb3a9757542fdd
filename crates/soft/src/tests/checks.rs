//! Every check of a key, a range, a right or a connection. Where both ends check, each case gets past
//! the other end's check, so that it fails if its own is missing.

use std::sync::atomic::Ordering::Relaxed;

use fabric::{
    Access, Binding, Event, Key, Memory, Operation, QueuePairConfig, RemoteAddress, Request,
    Segment, SendFlags, Service, Status, Token,
};
use rustix::mm::{MprotectFlags, mprotect};
use zerocopy::IntoBytes;

use super::ends::{fill, holds, next};
use super::forbidden::Forbidden;
use crate::local::published::PublishedState;
use crate::request::{Action, Wait, Work};
use crate::shm::claim::{Claim, Outcome};
use crate::shm::ring::{Entry, Kind};
use crate::testing::{End, connected};

/// Long enough to be copied straight into the peer.
const LONG: usize = 256 << 10;

/// Puts an entry into the ring to the end's first peer, past all of the sender's checks. Returns
/// its claim.
fn forge<'a>(from: &'a End, entry: Entry, payload: &[u8]) -> &'a Claim {
    let mut engine = from.device.shared.lock();
    let peer = engine.shm.links.peer(0).unwrap();
    let claim = std::ptr::from_ref(peer.outbound.claim(peer.outbound.produced()).unwrap());
    peer.outbound.push_bytes(&entry, payload);
    peer.announce_quietly();
    // SAFETY: the ring stays mapped while the end has its peer.
    unsafe { &*claim }
}

fn aimed(kind: Kind, to: &End, at: RemoteAddress, immediate: u32) -> Entry {
    Entry {
        kind,
        queue_pair: to.queue_pair.number(),
        key: at.key.0,
        immediate,
        extent: at.address,
    }
}

fn message(kind: Kind, to: &End, length: u64) -> Entry {
    aimed(
        kind,
        to,
        RemoteAddress {
            address: length,
            key: Key(0),
        },
        0,
    )
}

fn has_failed(end: &End) -> bool {
    let events: Vec<Event> = (0..2).flat_map(|_| end.service()).collect();
    events
        .iter()
        .any(|event| matches!(event, Event::QueuePairFailed(_)))
}

fn add_to(target: RemoteAddress) -> Operation<'static> {
    Operation::Atomic(target, fabric::Atomic::FetchAndAdd(1))
}

#[test]
fn a_request_is_held_to_its_local_key() {
    type Aim = fn(RemoteAddress) -> Operation<'static>;
    let (none, write) = (Access::empty(), Access::LOCAL_WRITE);
    let requests: [(Aim, _); 4] = [
        (|_| Operation::Send, none),
        (Operation::Write, none),
        (Operation::Read, write),
        (add_to, write),
    ];
    for (aim, right) in requests {
        Forbidden::each(0, right, 8, |ends @ [from, to], forbidden| {
            to.post_receive(0, 0, 8);
            from.post_from(0, aim(to.buffer.remote(0)), forbidden.segment);
            forbidden.expect(next(ends, &*from.sends).status, Status::LocalProtection);
        });
    }
}

#[test]
fn the_key_of_a_window_is_no_local_key() {
    let ends = connected();
    let [from, to] = &ends;
    let (address, length) = (from.buffer.address(), 8);
    // SAFETY: a buffer lends no references.
    let region = from
        .domain
        .register(unsafe { Memory::lend(address, length) }, Access::all())
        .unwrap();
    let binding = Binding {
        region: &*region,
        address,
        length,
        access: Access::REMOTE_READ,
    };
    let window = from.domain.create_window().unwrap();
    let key = from
        .queue_pair
        .bind(0, SendFlags::empty(), &*window, Some(binding))
        .unwrap();
    from.post_from(
        1,
        Operation::Write(to.buffer.remote(0)),
        Segment {
            address,
            length: 8,
            key,
        },
    );
    assert_eq!(next(&ends, &*from.sends).status, Status::LocalProtection);
}

#[test]
fn a_receive_is_held_to_its_key() {
    for length in [8, LONG] {
        Forbidden::each(
            1,
            Access::LOCAL_WRITE,
            length,
            |ends @ [from, to], forbidden| {
                to.queue_pair.post_receive(0, &[forbidden.segment]).unwrap();
                from.post(0, Operation::Send, 0, length as u32);
                forbidden.expect(next(ends, &*to.receives).status, Status::LocalProtection);
                forbidden.expect(next(ends, &*from.sends).status, Status::RemoteResponder);
            },
        );
    }
}

#[test]
fn a_receive_whose_region_is_freed_later_is_not_filled() {
    for length in [8, LONG] {
        let ends = connected();
        let [from, to] = &ends;
        let address = to.buffer.address();
        // SAFETY: a buffer lends no references.
        let region = to
            .domain
            .register(
                unsafe { Memory::lend(address, length as u64) },
                Access::all(),
            )
            .unwrap();
        let segment = Segment {
            address,
            length: length as u32,
            key: region.local_key(),
        };
        to.queue_pair.post_receive(0, &[segment]).unwrap();
        drop(region);
        fill(from, 0, length, 1);
        from.post(0, Operation::Send, 0, segment.length);
        assert_eq!(next(&ends, &*to.receives).status, Status::LocalProtection);
        assert!(holds(to, 0, &vec![0; length]));
    }
}

#[test]
fn a_datagram_is_held_to_its_local_key_and_its_q_key() {
    let datagram_queue_pair = |end: &End, qkey| {
        let config = QueuePairConfig {
            service: Service::Datagram { qkey },
            token: Token(4),
            ..end.config()
        };
        end.domain.create_queue_pair(&config).unwrap()
    };
    let send = |ends @ [from, to]: &[End; 2], segment, qkey| {
        let (sender, receiver) = (datagram_queue_pair(from, qkey), datagram_queue_pair(to, 1));
        receiver
            .post_receive(0, &[to.buffer.segment(0, 64)])
            .unwrap();
        let handle = from.domain.create_address_handle(&to.route()).unwrap();
        let operation = Operation::Datagram {
            to: &handle,
            queue_pair: receiver.number(),
        };
        let flags = SendFlags::SIGNALLED;
        sender
            .post_send(&Request {
                id: 0,
                operation,
                segments: &[segment],
                length: 8,
                flags,
            })
            .unwrap();
        (
            next(ends, &*from.sends).status,
            to.receives.poll().is_some(),
        )
    };
    Forbidden::each(0, Access::empty(), 8, |ends, forbidden| {
        assert_eq!(
            send(ends, forbidden.segment, 1),
            (Status::LocalProtection, false)
        );
    });
    for qkey in [1, 2] {
        let ends = connected();
        assert_eq!(
            send(&ends, ends[0].buffer.segment(0, 8), qkey),
            (Status::Success, qkey == 1)
        );
    }
}

/// The target does nothing here, so only the initiator can have refused.
#[test]
fn the_initiator_holds_a_request_to_its_remote_key() {
    type Aim = fn(RemoteAddress) -> Operation<'static>;
    let requests: [(Aim, _, _); 4] = [
        (Operation::Write, Access::REMOTE_WRITE, 8),
        (Operation::Write, Access::REMOTE_WRITE, LONG),
        (Operation::Read, Access::REMOTE_READ, 8),
        (add_to, Access::REMOTE_ATOMIC, 8),
    ];
    for (aim, right, length) in requests {
        Forbidden::each(1, right, length, |[from, _], forbidden| {
            from.post(0, aim(forbidden.remote()), 0, length as u32);
            forbidden.expect(from.sends.poll().unwrap().status, Status::RemoteAccess);
        });
    }
}

#[test]
fn the_target_holds_a_store_to_its_key() {
    for (kind, right, length) in [
        (Kind::Write, Access::REMOTE_WRITE, 8),
        (Kind::FetchAndAdd, Access::REMOTE_ATOMIC, 16),
    ] {
        Forbidden::each(1, right, 8, |[from, to], forbidden| {
            forge(
                from,
                aimed(kind, to, forbidden.remote(), 0),
                &[1; 16][..length],
            );
            assert_eq!(to.sends.poll(), None);
            assert!(has_failed(to), "{}", forbidden.why);
        });
    }
}

#[test]
fn a_read_only_page_of_a_region_takes_no_write() {
    for length in [8, LONG] {
        let ends = connected();
        let [from, to] = &ends;
        let address = to.buffer.address();
        // SAFETY: nothing refers to the buffer, which lends no references.
        let memory = unsafe {
            mprotect(address as _, 8, MprotectFlags::READ).unwrap();
            Memory::lend(address, LONG as u64)
        };
        let region = to.domain.register(memory, Access::all()).unwrap();
        fill(from, 0, length, 1);
        from.post(
            0,
            Operation::Write(RemoteAddress {
                address,
                key: region.remote_key(),
            }),
            0,
            length as u32,
        );
        assert_eq!(to.sends.poll(), None);
        assert_eq!(next(&ends, &*from.sends).status, Status::RemoteAccess);
        assert!(holds(to, 0, &vec![0; length]));
    }
}

/// Asks the target to copy `LONG` bytes between the two places, and says what became of that.
fn split(
    kind: Kind,
    [from, to]: &[End; 2],
    initiator: RemoteAddress,
    target: RemoteAddress,
) -> Outcome {
    let half = [
        initiator.address,
        initiator.key.0.into(),
        std::ptr::from_ref(Claim::finished()) as u64,
    ];
    let claim = forge(from, aimed(kind, to, target, LONG as u32), half.as_bytes());
    assert_eq!(to.sends.poll(), None);
    claim.outcome()
}

#[test]
fn the_target_holds_its_half_of_a_copy_to_both_keys() {
    for (kind, right) in [
        (Kind::SplitWrite, Access::REMOTE_WRITE),
        (Kind::SplitSend, Access::LOCAL_WRITE),
    ] {
        Forbidden::each(1, right, LONG, |ends, forbidden| {
            let outcome = split(kind, ends, ends[0].buffer.remote(0), forbidden.remote());
            assert_eq!(outcome, Outcome::Void, "{}", forbidden.why);
        });
    }
    Forbidden::each(0, Access::LOCAL_WRITE, LONG, |ends, forbidden| {
        let outcome = split(
            Kind::SplitRead,
            ends,
            forbidden.remote(),
            ends[1].buffer.remote(0),
        );
        assert_eq!(outcome, Outcome::Void, "{}", forbidden.why);
    });
}

#[test]
fn the_target_copies_its_half_only_for_an_open_queue_pair() {
    for (state, outcome) in [
        (PublishedState::Open, Outcome::Done),
        (PublishedState::Closed, Outcome::Void),
    ] {
        let ends @ [from, to] = &connected();
        from.record().set_state(state, from.queue_pair.number());
        assert_eq!(
            split(
                Kind::SplitWrite,
                ends,
                from.buffer.remote(0),
                to.buffer.remote(0)
            ),
            outcome
        );
    }
}

/// A third port, which has a link to `to` and names its queue pair.
fn stranger_to(to: &End) -> End {
    let stranger = End::new();
    stranger.connect(to);
    (0..3).for_each(|_| drop((to.service(), stranger.service())));
    stranger
}

#[test]
fn a_queue_pair_hears_only_its_own_peer() {
    let [_peer, to] = &connected();
    let stranger = stranger_to(to);
    to.post_receive(0, 0, 8);
    forge(&stranger, message(Kind::Send, to, 8), &[1; 8]);
    forge(
        &stranger,
        aimed(Kind::Write, to, to.buffer.remote(8), 0),
        &[1; 8],
    );
    assert_eq!(to.receives.poll(), None);
    assert!(holds(to, 0, &[0; 16]));
}

#[test]
fn a_closed_queue_pair_hears_nobody() {
    let [from, to] = &connected();
    to.queue_pair.flush();
    forge(
        from,
        aimed(Kind::Write, to, to.buffer.remote(0), 0),
        &[1; 8],
    );
    assert_eq!(to.receives.poll(), None);
    assert!(holds(to, 0, &[0; 8]));
}

#[test]
fn only_the_other_end_of_an_open_connection_reads() {
    let reads_nothing = |from: &End, to: &End| {
        fill(to, 0, 8, 1);
        from.post(0, Operation::Read(to.buffer.remote(0)), 0, 8);
        from.sends.poll().is_none() && holds(from, 0, &[0; 8])
    };
    let [_peer, to] = &connected();
    assert!(reads_nothing(&stranger_to(to), to), "another port");

    let [from, to] = &connected();
    to.record().remote_number.fetch_add(1, Relaxed);
    assert!(reads_nothing(from, to), "another queue pair");

    let [from, to] = &connected();
    from.post(0, Operation::Read(to.buffer.remote(0)), 0, 8);
    assert_eq!(from.sends.poll().unwrap().status, Status::Success);
    to.queue_pair.flush();
    assert!(reads_nothing(from, to), "a closed one");
}

#[test]
fn nothing_is_sent_to_a_queue_pair_that_has_closed() {
    let ends @ [from, to] = &connected();
    let write = || from.post(0, Operation::Write(to.buffer.remote(0)), 0, 8);
    let produced = || {
        let mut engine = from.device.shared.lock();
        engine.shm.links.peer(0).unwrap().outbound.produced()
    };
    write();
    assert_eq!(to.receives.poll(), None);
    assert_eq!(next(ends, &*from.sends).status, Status::Success);
    let before = produced();
    to.queue_pair.flush();
    write();
    assert_eq!(produced(), before);
}

/// As if it had closed just after the step's own check.
#[test]
fn a_copy_checks_the_queue_pair_again_under_its_hazard() {
    let [from, to] = &connected();
    let target = to.buffer.remote(0);
    from.post(0, Operation::Read(target), 0, 8);
    assert_eq!(from.sends.poll().unwrap().status, Status::Success);
    fill(from, 0, LONG, 1);
    to.queue_pair.flush();

    let segments = [from.buffer.segment(0, LONG as u32)];
    let write = Action::Write(target, None);
    let mut work = Work::new(0, write, LONG as u32, SendFlags::empty());
    let engine = &mut *from.device.shared.lock();
    let connection = &mut engine.senders.known(from.queue_pair.number()).connection;
    let mut transfer = connection
        .transfer::<false>((&engine.local, &mut engine.shm), &mut work, &segments)
        .unwrap();
    let step = transfer.copy(transfer.peer.decode(target), Access::REMOTE_WRITE);
    assert!(step == Err(Wait::Time) && holds(to, 0, &vec![0; LONG]));
}

#[test]
fn a_malformed_entry_ends_its_link_and_touches_nothing() {
    let forgeries: [fn(&End, &End); 4] = [
        |from, to| {
            forge(from, message(Kind::Send, to, 8), &[0; 4]);
            forge(from, message(Kind::More, to, 0), &[1; 8]);
        },
        |from, to| _ = forge(from, message(Kind::Send, to, 8), &[1; 16]),
        |from, to| _ = forge(from, message(Kind::More, to, 0), &[1; 8]),
        |from, to| {
            _ = forge(
                from,
                aimed(Kind::FetchAndAdd, to, to.buffer.remote(4), 0),
                &[1; 16],
            )
        },
    ];
    for forgery in forgeries {
        let [from, to] = &connected();
        to.post_receive(0, 0, 8);
        forgery(from, to);
        assert_eq!(to.receives.poll(), None);
        assert!(has_failed(to) && holds(to, 0, &[0; 32]));
        assert_eq!(to.receives.poll().unwrap().status, Status::Flushed);
    }
}

#[test]
fn a_message_is_held_to_the_length_of_its_receive() {
    for (kind, payload) in [(Kind::Send, &[1; 9][..]), (Kind::Placed, &[])] {
        let [from, to] = &connected();
        to.post_receive(0, 0, 8);
        forge(from, message(kind, to, 9), payload);
        assert_eq!(to.receives.poll().unwrap().status, Status::LocalLength);
        assert!(holds(to, 0, &[0; 9]));
    }
}
