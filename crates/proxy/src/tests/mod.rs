//! The two halves joined in memory.

mod captured;

use std::collections::VecDeque;
use std::convert::Infallible;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use fabric::{Key, RemoteAddress, Segment, SendFlags, Status};

const TARGET: RemoteAddress = RemoteAddress {
    address: 0x1000,
    key: Key(7),
};

fn ring(kind: RingKind, slots: u32) -> Ring {
    Ring::new(TARGET, kind.stride(), slots)
}

fn daemon(signal_rate: u32) -> SenderConfig {
    SenderConfig {
        origin: Origin::Daemon { eager: true },
        signal_rate,
        inline: true,
        slots: 512,
        peer_is_ours: false,
    }
}

fn write(length: u32) -> Transfer {
    Transfer {
        kind: Kind::Write(TARGET),
        flags: SendFlags::SIGNALLED,
        length,
    }
}

/// Each segment's tag is its offset.
struct Pair {
    sender: Sender<u32>,
    receiver: Receiver<()>,
    descriptors: VecDeque<(u16, [u8; Descriptor::SIZE])>,
    entries: VecDeque<(u16, Entry)>,
    finished: Vec<(u32, Status)>,
}

impl Pair {
    fn new(descriptors: Ring, entry_slots: u32, config: SenderConfig) -> Self {
        let entries = ring(RingKind::Entries, entry_slots);
        let mut receiver = Receiver::new(descriptors);
        receiver.answer_into(entries).unwrap();
        Self {
            sender: Sender::new(descriptors, entries, config).unwrap(),
            receiver,
            descriptors: VecDeque::new(),
            entries: VecDeque::new(),
            finished: Vec::new(),
        }
    }

    fn usual(config: SenderConfig) -> Self {
        Self::new(ring(RingKind::Descriptors, 512), 512, config)
    }

    fn send(&mut self, cut: &Cut) -> Descriptor {
        let payload = Payload {
            source: TARGET,
            bytes: Some(&vec![0xa5; cut.length as usize]),
            ..Payload::default()
        };
        let mut bytes = [0; Descriptor::SIZE];
        let Ok(()) = self.sender.send(cut, payload, cut.offset, |post| {
            bytes[..post.bytes.len()].copy_from_slice(post.bytes);
            self.descriptors.push_back((post.immediate.slot, bytes));
            Ok::<_, Infallible>(())
        });
        Descriptor::decode(bytes).unwrap()
    }

    fn arrive(&mut self) {
        if let Some((slot, bytes)) = self.descriptors.pop_front() {
            self.receiver.accept(slot, bytes).unwrap();
        }
    }

    fn deliver(&mut self, status: Status) {
        if self.receiver.pending(0).is_some() {
            self.receiver.settle(status);
        }
        let Ok(()) = self.receiver.answer(|post| {
            let entry = Entry::decode(post.bytes.try_into().unwrap());
            self.entries.push_back((post.immediate.slot, entry));
            Ok::<_, Infallible>(())
        });
    }

    fn answer(&mut self) {
        if let Some((slot, entry)) = self.entries.pop_front() {
            self.sender.take_entry(slot, &entry).unwrap();
            self.finished
                .extend(std::iter::from_fn(|| self.sender.finished()));
        }
    }
}

#[test]
fn a_segment_goes_inline_only_below_96_bytes_and_to_a_peer_with_room_for_it() {
    let goes_inline = |length, stride, inline| {
        let config = SenderConfig {
            inline,
            ..daemon(1)
        };
        let mut pair = Pair::new(Ring::new(TARGET, stride, 8), 8, config);
        let descriptor = pair.send(&write(length).cut(0, 4096));
        assert_eq!(descriptor.sources[0].start, TARGET, "an old peer reads");
        descriptor.inline_payload() == Some(&vec![0xa5; length as usize])
    };
    assert!(goes_inline(1, 256, true) && goes_inline(95, 512, true));
    assert!(!goes_inline(96, 256, true));
    assert!(!goes_inline(1, 192, true));
    assert!(!goes_inline(1, 256, false));
}

#[test]
fn an_empty_request_is_one_inline_descriptor_without_a_source() {
    let descriptor = Pair::usual(SenderConfig::host(512, false)).send(&write(0).cut(0, 4096));
    assert_eq!(descriptor.sources, [Source::default(); 4]);
    let whole = Flags::FIRST | Flags::LAST | Flags::INLINE;
    assert!(descriptor.flags.contains(whole) && descriptor.wants_entry());
}

#[test]
fn the_last_word_of_a_write_is_never_cut() {
    let kind = Kind::Write(RemoteAddress {
        address: 4,
        ..TARGET
    });
    let transfer = Transfer { kind, ..write(260) };
    let lengths = [(0, 100), (0, 256), (252, 256), (252, 4), (0, 260)]
        .map(|(offset, longest)| transfer.cut_keeping_last_word(offset, longest).length);
    assert_eq!(lengths, [100, 252, 8, 8, 260]);
}

#[test]
fn the_senders_rate_sets_the_pace_of_entries() {
    let mut pair = Pair::usual(daemon(7));
    for offset in 0..20 {
        pair.send(&write(20).cut(offset, 1));
        pair.arrive();
        pair.deliver(Status::Success);
    }
    let slots: Vec<_> = pair.entries.iter().map(|(_, entry)| entry.slot()).collect();
    assert_eq!(slots, [7, 14, 20]);
    pair.answer();
    assert_eq!(pair.finished.len(), 7);
}

#[test]
fn a_failure_is_blamed_on_its_own_slot_and_the_rest_are_flushed() {
    let mut pair = Pair::usual(daemon(64));
    for offset in 0..4 {
        pair.send(&write(4).cut(offset, 1));
        pair.arrive();
    }
    pair.deliver(Status::Success);
    pair.deliver(Status::RemoteAccess);
    assert!(pair.receiver.pending(0).is_none());
    let entries = pair.entries.iter();
    let told: Vec<_> = entries.map(|(_, e)| (e.slot(), e.status())).collect();
    assert_eq!(told, [(2, Status::RemoteAccess), (4, Status::Flushed)]);
    pair.answer();
    let blamed = [(0, Status::Success), (1, Status::RemoteAccess)];
    assert_eq!(pair.finished, blamed);
}

#[test]
fn an_entry_for_a_slot_that_is_not_in_flight_finishes_nothing() {
    let mut pair = Pair::usual(daemon(1));
    let descriptor = pair.send(&write(1).cut(0, 1));
    for (place, slot) in (1..).zip([0, 2, 511, 513]) {
        let entry = Entry::answering(slot, &descriptor, Status::RemoteAccess);
        pair.entries.push_back((place, entry));
        pair.answer();
    }
    assert_eq!(pair.finished, []);
}

#[test]
fn only_a_peer_of_ours_hears_of_a_death_with_nothing_pending() {
    for peer_is_ours in [true, false] {
        let mut pair = Pair::usual(SenderConfig::host(512, peer_is_ours));
        let unanswered = Transfer {
            flags: SendFlags::empty(),
            ..write(1)
        };
        pair.send(&unanswered.cut(0, 1));
        pair.arrive();
        pair.deliver(Status::Success);
        pair.receiver.report_death(peer_is_ours);
        pair.deliver(Status::Success);
        assert_eq!(pair.entries.len(), usize::from(peer_is_ours));
        pair.answer();
        assert_eq!(pair.sender.peer_has_died(), peer_is_ours);
        assert_eq!(pair.finished, [(0, Status::Success)][..peer_is_ours.into()]);
    }
}

#[test]
fn a_descriptor_that_crosses_the_news_of_a_death_gets_it() {
    let mut pair = Pair::usual(SenderConfig::host(512, true));
    pair.send(&write(1).cut(0, 1));
    pair.receiver.report_death(true);
    pair.arrive();
    pair.deliver(Status::Success);
    assert_eq!(pair.entries.len(), 1);
    pair.answer();
    assert_eq!(pair.finished, [(0, Status::Transport)]);
}

#[test]
fn an_entry_waits_for_credit_in_a_short_ring() {
    let mut pair = Pair::usual(daemon(1));
    let short = ring(RingKind::Entries, 2);
    pair.receiver.answer_into(short).unwrap();
    for expected in [1, 1] {
        pair.send(&write(1).cut(0, 1));
        pair.arrive();
        pair.deliver(Status::Success);
        assert_eq!(pair.entries.len(), expected);
    }
    pair.answer();
    pair.send(&write(1).cut(0, 1));
    pair.arrive();
    pair.deliver(Status::Success);
    assert_eq!(pair.entries[0].1.slot(), 2);
}

#[test]
fn a_peer_that_breaks_a_rule_is_caught() {
    let good = Pair::usual(daemon(1)).send(&write(8).cut(0, 8)).encode();
    let with = |slot, offset: usize, value: u32| {
        let mut bytes = good;
        bytes[offset..offset + 4].copy_from_slice(&value.to_be_bytes());
        Pair::usual(daemon(1)).receiver.accept(slot, bytes)
    };
    let (found, expected) = (2, 1);
    assert_eq!(
        with(2, 0, 0),
        Err(ProtocolViolation::Slot { found, expected })
    );
    assert_eq!(with(1, 8, 5), Err(ProtocolViolation::Sources(5)));
    assert_eq!(with(1, 12, 4), Err(ProtocolViolation::Opcode(4)));
    assert_eq!(with(1, 64, 97), Err(ProtocolViolation::Length(97)));
    assert_eq!(with(1, 140, 1), Err(ProtocolViolation::Credit(1)));
    assert_eq!(with(1, 140, 512), Err(ProtocolViolation::Credit(512)));
    assert!(Immediate::decode(0x3_0001_u32.to_be()).is_err());

    let mut receiver = Receiver::<()>::new(ring(RingKind::Descriptors, 2));
    receiver.accept(1, good).unwrap();
    assert_eq!(receiver.accept(0, good), Err(ProtocolViolation::Overrun));

    let at_the_end = RemoteAddress {
        address: u64::MAX,
        ..TARGET
    };
    for bad in [
        Ring::default(),
        Ring::new(TARGET, 256, 3),
        Ring::new(TARGET, 159, 8),
        Ring::new(at_the_end, 256, 8),
    ] {
        assert_eq!(
            bad.checked(RingKind::Descriptors),
            Err(ProtocolViolation::Ring)
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_segment_finishes_once_and_in_order_at_any_depths_and_rate(
        (descriptor_bits, entry_bits) in (1..7_u32, 1..7_u32),
        config in prop_oneof![Just(SenderConfig::host(16, false)), (1..80_u32).prop_map(daemon)],
        count in 1..200_u32,
        steps in prop::collection::vec(0..4_u8, 0..600),
    ) {
        let descriptors = ring(RingKind::Descriptors, 1 << descriptor_bits);
        let mut pair = Pair::new(descriptors, 1 << entry_bits, config);
        let mut sent = 0;
        let fairly = (0..4).cycle().take(8 * count as usize);
        for step in steps.into_iter().chain(fairly) {
            match step {
                0 if sent < count && pair.sender.room() > 0 => {
                    pair.send(&write(count).cut(sent, 1));
                    sent += 1;
                }
                1 => pair.arrive(),
                2 => pair.deliver(Status::Success),
                _ => pair.answer(),
            }
        }
        let all: Vec<_> = (0..count).map(|offset| (offset, Status::Success)).collect();
        prop_assert_eq!(pair.finished, all);
    }

    #[test]
    fn the_cuts_of_a_write_cover_its_bytes_and_only_the_last_has_the_immediate(
        lengths in prop::collection::vec(0..40_u32, 0..5),
        longest in 1..50_u32,
    ) {
        let segment = |(index, &length): (u64, _)| Segment { address: index * 100, length, key: Key(0) };
        let segments: Vec<_> = (0..).zip(&lengths).map(segment).collect();
        let bytes = |part: Segment| part.address..part.address + u64::from(part.length);
        let kind = Kind::WriteWithImmediate(TARGET, 9);
        let transfer = Transfer { kind, ..write(lengths.iter().sum()) };
        let mut covered = Vec::new();
        loop {
            let cut = transfer.cut(covered.len() as u32, longest);
            let target = RemoteAddress { address: TARGET.address + covered.len() as u64, ..TARGET };
            covered.extend(parts(&segments, cut.offset, cut.length).flat_map(bytes));
            if cut.last {
                prop_assert_eq!(cut.kind, Kind::WriteWithImmediate(target, 9));
                break;
            }
            prop_assert_eq!((cut.kind, cut.length), (Kind::Write(target), longest));
        }
        prop_assert_eq!(covered, segments.into_iter().flat_map(bytes).collect::<Vec<_>>());
    }

    #[test]
    fn blocks_never_overlap_and_all_space_comes_back(
        kibibytes in 1..300_usize,
        steps in prop::collection::vec((0..40_000_u32, any::<Option<usize>>()), 0..100),
    ) {
        let mut space = Space::new(kibibytes << 10);
        let mut held: Vec<Block> = Vec::new();
        for (length, returned) in steps {
            if let Some(block) = space.take(length) {
                let (start, end) = (block.offset(), block.offset() + block.size());
                prop_assert!(block.size() >= length as usize && end <= kibibytes << 10);
                let apart = |other: &Block| end <= other.offset() || other.offset() + other.size() <= start;
                prop_assert!(held.iter().all(apart));
                held.push(block);
            }
            if let Some(index) = returned && !held.is_empty() {
                space.give_back(held.swap_remove(index % held.len()));
            }
        }
        held.into_iter().for_each(|block| space.give_back(block));
        prop_assert_eq!(space.used(), 0);
        prop_assert!(space.take(space.longest() as u32).is_some());
    }
}
