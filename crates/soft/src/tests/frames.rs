//! Every check of a frame from the network. Each case also shows a sound frame getting through.

use std::sync::Arc;

use fabric::{Access, GRH_LEN, Memory, QueuePair, QueuePairConfig, Segment, Service, Status};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use rustix::mm::{MprotectFlags, mprotect};
use zerocopy::IntoBytes;

use super::ends::holds;
use super::forbidden::Forbidden;
use crate::frame_testing::{LINK, REMOTE, Target, frame, fuzz_frames};
use crate::local::delivery::Caller;
use crate::local::grant::DomainId;
use crate::local::published::PublishedState;
use crate::ofi::connection::Response;
use crate::ofi::frame::{
    End, Header, Kind, LONGEST_FOLLOWING, LONGEST_PAYLOAD, MANAGEMENT, Note, State,
};

const LENGTH: usize = 64;
const QKEY: u32 = 9;

impl Target {
    fn place(&self) -> Segment {
        self.end.buffer.segment(0, LENGTH as u32)
    }

    fn sound(&self, kind: Kind) -> Header {
        self.header(kind, self.place())
    }

    #[track_caller]
    fn takes(&mut self, header: Header, length: usize, follows: bool) {
        self.take(&frame(header, length, follows)).unwrap();
    }

    #[track_caller]
    fn violation(&mut self, header: Header, length: usize, follows: bool) -> &'static str {
        self.take(&frame(header, length, follows)).unwrap_err().0
    }

    fn is(&self, state: PublishedState) -> bool {
        self.end.record().is(state, self.end.queue_pair.number())
    }

    fn has_landed(&self, length: usize) -> bool {
        holds(
            &self.end,
            0,
            &[vec![1; length], vec![0; LENGTH + 8 - length]].concat(),
        )
    }

    fn datagram_queue_pair(&self, service: Service) -> Arc<dyn QueuePair> {
        let config = QueuePairConfig {
            service,
            ..self.end.config()
        };
        let queue_pair = self.end.domain.create_queue_pair(&config).unwrap();
        queue_pair
            .post_receive(1, &[self.end.buffer.segment(0, 1024)])
            .unwrap();
        queue_pair
    }

    fn received(&self) -> Option<(Status, usize)> {
        self.end
            .receives
            .poll()
            .map(|it| (it.status, it.length as usize))
    }
}

/// With a payload in the frame, and with one that follows it.
fn both_ways(case: impl Fn(Target, bool)) {
    for follows in [false, true] {
        case(Target::new(), follows);
    }
}

fn each_forbidden(right: Access, length: usize, case: impl Fn(&mut Target, &Forbidden)) {
    for nth in 0..6 {
        let mut target = Target::new();
        let forbidden = Forbidden::all(&target.end, right, length).swap_remove(nth);
        case(&mut target, &forbidden);
        forbidden.expect_untouched();
    }
}

fn datagram(to: u32, qkey: u32) -> Header {
    Header {
        kind: Kind::Datagram,
        to: to.into(),
        key: qkey.into(),
        ..Header::default()
    }
}

#[test]
fn the_parser_knows_the_lengths_of_each_kind() {
    let parses = |kind, length, follows| {
        Header::parse(&frame(
            Header {
                kind,
                ..Header::default()
            },
            length,
            follows,
        ))
        .is_ok()
    };
    let longest = [
        (Kind::Write, LONGEST_PAYLOAD, false),
        (Kind::Send, LONGEST_FOLLOWING, true),
        (Kind::FetchAndAdd, 16, false),
        (Kind::Datagram, 4096, false),
        (Kind::Datagram, 0, true),
        (Kind::Read, 0, false),
        (Kind::Written, 0, true),
    ];
    for (kind, length, follows) in longest {
        assert!(
            parses(kind, length, follows) && !parses(kind, length + 1, follows),
            "{kind:?}"
        );
    }
    assert!(!parses(Kind::CompareAndSwap, 15, false));
    let sound = frame(
        Header {
            kind: Kind::Write,
            ..Header::default()
        },
        8,
        true,
    );
    assert!(Header::parse(&sound[..sound.len() - 1]).is_err());
    assert!(Header::parse(&[&sound[..], &[0]].concat()).is_err());
    for at in [0, 1, 4] {
        let mut unknown = sound.clone();
        unknown[at] = 99;
        assert!(Header::parse(&unknown).is_err(), "byte {at}");
    }
}

#[test]
fn a_write_needs_its_key_its_range_and_its_right() {
    both_ways(|mut target, follows| {
        target.takes(
            Header {
                end: End::Signalled,
                ..target.sound(Kind::Write)
            },
            LENGTH,
            follows,
        );
        assert!(target.has_landed(LENGTH) && target.connection().target.done == 1);
        // Also by its first part, and by a payload that is longer than it says.
        for (said, sent) in [(LENGTH, LENGTH), (LENGTH, 8), (8, LENGTH)] {
            each_forbidden(Access::REMOTE_WRITE, LENGTH, |target, forbidden| {
                let header = target.header(Kind::Write, forbidden.segment);
                target.takes(
                    Header {
                        end: End::Signalled,
                        length: (said as u32).into(),
                        ..header
                    },
                    sent,
                    follows,
                );
                assert!(target.is(PublishedState::Denied), "{}", forbidden.why);
                assert_eq!(target.connection().target.done, 0);
            });
        }
    });
}

#[test]
fn a_key_that_is_not_enciphered_opens_nothing() {
    both_ways(|mut target, follows| {
        target.takes(
            Header {
                key: target.place().key.0.into(),
                ..target.sound(Kind::Write)
            },
            LENGTH,
            follows,
        );
        assert!(target.has_landed(0) && target.is(PublishedState::Denied));
    });
}

#[test]
fn the_library_has_the_kernel_check_a_page_before_it_writes() {
    both_ways(|mut target, follows| {
        let at = target.place();
        // SAFETY: a buffer lends no references.
        let region = target
            .end
            .domain
            .register(
                unsafe { Memory::lend(at.address, LENGTH as u64) },
                Access::all(),
            )
            .unwrap();
        // SAFETY: as above.
        unsafe { mprotect(at.address as *mut _, LENGTH, MprotectFlags::READ) }.unwrap();
        target.caller = Caller::Library;
        target.takes(
            target.header(
                Kind::Write,
                Segment {
                    key: region.local_key(),
                    ..at
                },
            ),
            LENGTH,
            follows,
        );
        assert!(target.is(PublishedState::Denied));
    });
}

#[test]
fn an_atomic_needs_the_same_and_an_aligned_word() {
    for kind in [Kind::FetchAndAdd, Kind::CompareAndSwap] {
        let atomic = |header: Header| {
            [
                header.as_bytes(),
                &[u8::from(kind == Kind::FetchAndAdd); 8],
                &[1; 8],
            ]
            .concat()
        };
        each_forbidden(Access::REMOTE_ATOMIC, 8, |target, forbidden| {
            target
                .take(&atomic(target.header(kind, forbidden.segment)))
                .unwrap();
            assert!(target.is(PublishedState::Denied), "{}", forbidden.why);
            assert!(target.connection().target.response.is_none());
        });
        let mut target = Target::new();
        let crooked = target.header(kind, target.end.buffer.segment(4, 8));
        assert_eq!(
            target.violation(crooked, 16, false),
            "an atomic that is not aligned"
        );
        target.take(&atomic(target.sound(kind))).unwrap();
        assert!(target.has_landed(8));
        assert!(matches!(
            target.connection().target.response,
            Some(Response::Word(0))
        ));
    }
}

#[test]
fn only_one_read_may_wait_for_its_response() {
    let mut target = Target::new();
    target.takes(target.sound(Kind::Read), 0, false);
    assert!(
        target
            .violation(target.sound(Kind::Read), 0, false)
            .contains("second read")
    );
}

#[test]
fn a_frame_must_come_from_the_connected_queue_pair_while_that_is_open() {
    let spoilers: [fn(&mut Target, &mut Header); 4] = [
        |target, _| target.peer.link = LINK + 1,
        |_, header| header.from = (REMOTE + 1).into(),
        |_, header| header.to += 1,
        |target, _| target.end.queue_pair.flush(),
    ];
    for (nth, spoil) in spoilers.into_iter().enumerate() {
        for kind in [Kind::Write, Kind::Send, Kind::Response] {
            both_ways(|mut target, follows| {
                target.post_receive(1, target.place());
                target.fetch(target.place());
                let mut header = target.sound(kind);
                spoil(&mut target, &mut header);
                target.takes(header, LENGTH, follows);
                assert!(target.has_landed(0), "{kind:?} with spoiler {nth}");
            });
        }
    }
}

#[test]
fn a_note_counts_only_from_that_queue_pair_and_for_requests_that_were_sent() {
    let mut target = Target::new();
    target.connection().initiator.requests = 2;
    let to = target.end.queue_pair.number().into();
    let note = |state, from: u32, done: u32| Header {
        note: Note {
            state,
            to,
            from: from.into(),
            done: done.into(),
            ..Note::default()
        },
        ..Header::default()
    };
    target.takes(note(State::Open, REMOTE + 1, 1), 0, false);
    target.peer.link = LINK + 1;
    target.takes(note(State::Open, REMOTE, 1), 0, false);
    target.peer.link = LINK;
    assert_eq!(target.connection().initiator.verdict(1), None);
    assert!(
        target
            .violation(note(State::Open, REMOTE, 3), 0, false)
            .contains("never sent")
    );

    // The last note stays the last.
    target.takes(note(State::Denied, REMOTE, 1), 0, false);
    target.takes(note(State::Open, REMOTE, 2), 0, false);
    let verdicts = [1, 2].map(|nth| target.connection().initiator.verdict(nth));
    assert_eq!(
        verdicts,
        [Some(Status::Success), Some(Status::RemoteAccess)]
    );
}

#[test]
fn a_message_needs_credit_and_not_only_a_receive() {
    for kind in [Kind::Send, Kind::Written] {
        let mut target = Target::new();
        let length = if kind == Kind::Send { LENGTH } else { 0 };
        target.post_receive(1, target.place());
        target.takes(target.sound(kind), length, false);
        assert_eq!(target.received(), Some((Status::Success, LENGTH)));
        target.end.post_receive(2, 0, LENGTH as u32);
        assert_eq!(
            target.violation(target.sound(kind), length, false),
            "a message with no credit"
        );
    }
}

#[test]
fn a_send_must_fit_a_receive_that_may_be_written() {
    both_ways(|mut target, follows| {
        target.post_receive(
            1,
            Segment {
                length: LENGTH as u32 - 1,
                ..target.place()
            },
        );
        target.takes(target.sound(Kind::Send), 8, follows);
        assert_eq!(target.received().unwrap().0, Status::LocalLength);
        assert!(target.has_landed(0) && target.is(PublishedState::Refused));
        each_forbidden(Access::LOCAL_WRITE, LENGTH, |target, forbidden| {
            target.post_receive(1, forbidden.segment);
            target.takes(target.sound(Kind::Send), LENGTH, follows);
            forbidden.expect(target.received().unwrap().0, Status::LocalProtection);
        });
    });
}

#[test]
fn the_parts_of_a_send_come_in_order_and_add_up() {
    both_ways(|mut target, follows| {
        (1..3).for_each(|id| target.post_receive(id, target.end.buffer.segment(0, 1024)));
        let (first, more) = (target.sound(Kind::Send), target.sound(Kind::More));
        assert!(target.violation(more, 8, follows).contains("out of order"));
        target.takes(first, 8, follows);
        assert!(target.violation(first, 8, follows).contains("out of order"));
        assert!(
            target
                .violation(more, LENGTH - 7, follows)
                .contains("longer")
        );
        assert!(target.has_landed(8) && target.received().is_none());
        target.takes(more, LENGTH - 8, follows);
        assert!(target.has_landed(LENGTH));
        assert_eq!(target.received(), Some((Status::Success, LENGTH)));
    });
}

#[test]
fn a_response_must_have_been_asked_for_and_have_a_place() {
    both_ways(|mut target, follows| {
        let response = target.sound(Kind::Response);
        assert!(
            target
                .violation(response, 8, follows)
                .contains("not asked for")
        );
        target.fetch(target.place());
        assert!(
            target
                .violation(response, LENGTH + 1, follows)
                .contains("not asked for")
        );
        assert!(target.has_landed(0));
        target.takes(response, LENGTH, follows);
        assert!(target.has_landed(LENGTH));
        let outcome = |target: &mut Target| {
            target
                .connection()
                .initiator
                .fetch
                .unwrap()
                .outcome
                .unwrap()
        };
        assert_eq!(outcome(&mut target), Status::Success);
        each_forbidden(Access::LOCAL_WRITE, LENGTH, |target, forbidden| {
            target.fetch(forbidden.segment);
            target.takes(target.sound(Kind::Response), LENGTH, follows);
            forbidden.expect(outcome(target), Status::LocalProtection);
        });
    });
}

#[test]
fn nothing_more_lands_of_a_read_that_has_failed() {
    both_ways(|mut target, follows| {
        target.fetch(target.place());
        let fetch = target.connection().initiator.fetch.as_mut().unwrap();
        fetch.outcome = Some(Status::LocalProtection);
        target.takes(target.sound(Kind::Response), LENGTH, follows);
        assert!(target.has_landed(0));
    });
}

#[test]
fn a_stranger_can_make_us_await_no_payload() {
    let mut target = Target::new();
    target.peer.is_accepted = false;
    assert_eq!(
        target.violation(target.sound(Kind::Write), LENGTH, true),
        "data before any connection"
    );
}

#[test]
fn a_datagram_needs_a_domain_that_has_accepted_its_sender_and_the_q_key() {
    let mut target = Target::new();
    let queue_pair = target.datagram_queue_pair(Service::Datagram { qkey: QKEY });
    let domain = target
        .end
        .device
        .shared
        .lock()
        .local
        .receivers
        .known(queue_pair.number())
        .domain();
    target.takes(datagram(queue_pair.number(), QKEY), 8, false);
    target.peer.domains = vec![DomainId(domain.0 + 1)];
    target.takes(datagram(queue_pair.number(), QKEY), 8, false);
    target.peer.domains.push(domain);
    target.takes(datagram(queue_pair.number(), QKEY + 1), 8, false);
    assert_eq!(target.received(), None);
    target.takes(datagram(queue_pair.number(), QKEY), 8, false);
    assert_eq!(target.received(), Some((Status::Success, GRH_LEN + 8)));
}

#[test]
fn management_takes_short_datagrams_from_anyone_and_answers_another_protocol_once() {
    let mut target = Target::new();
    let _queue_pair = target.datagram_queue_pair(Service::Management { qkey: QKEY });
    target.peer.is_accepted = false;
    assert!(
        target
            .violation(datagram(MANAGEMENT, QKEY), 513, false)
            .contains("too long")
    );
    (0..3).for_each(|_| target.takes(datagram(MANAGEMENT, QKEY + 1), 8, false));
    assert_eq!((target.received(), target.peer.backlog.len()), (None, 1));
    target.takes(datagram(MANAGEMENT, QKEY), 256, false);
    assert_eq!(target.received(), Some((Status::Success, GRH_LEN + 256)));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 300, rng_seed: RngSeed::Fixed(16), ..Default::default() })]

    #[test]
    fn no_frames_reach_other_memory(bytes in proptest::collection::vec(any::<u8>(), 0..140)) {
        fuzz_frames(&bytes);
    }
}
