//! Whatever changes between two posts, or two polls, must outdate the way that the first has found.

use super::Receiver;
use super::express::Sender;
use super::ring::Kind;
use super::testing::{End, connected};
use super::tests::{fill, holds, next};
use crate::fabric::express::{AnyReceiver, AnySender, Express, Receiver as _, Sender as _};
use crate::fabric::{Access, Operation, RegisteredBuffer, Segment, SendFlags, Status};

/// Two ends that have found all their ways, for segments of `regions`. No receive is left.
struct Warm {
    sender: Sender,
    receiver: Receiver,
    regions: [Option<RegisteredBuffer>; 2],
    from: Segment,
    into: Segment,
    ends: [End; 2],
}

impl Warm {
    fn new() -> Self {
        let ends = connected();
        let regions = (ends.each_ref())
            .map(|end| RegisteredBuffer::new(&*end.zone, 64, Access::all()).unwrap());
        let (Express::Shm(sender), Express::Shm(receiver)) = (
            AnySender::of(Some(ends[0].pair.clone())),
            AnyReceiver::of(Some(ends[1].pair.clone())),
        ) else {
            panic!("shm has no express way");
        };
        ends.iter().for_each(End::earn_favour);
        // So that receives go unfenced.
        ends[1].device.shared.lock().thread.ticking = true;
        let mut warm = Self {
            sender,
            receiver,
            from: regions[0].segment(0, 8),
            into: regions[1].segment(0, 8),
            regions: regions.map(Some),
            ends,
        };
        let epochs =
            |warm: &Self| (warm.ends.each_ref()).map(|end| end.device.shared.lock_lightly().epoch);
        warm.carry(8);
        let before = epochs(&warm);
        warm.carry(8);
        assert_eq!(epochs(&warm), before, "the general path was taken");
        warm
    }

    fn carry(&mut self, count: u64) {
        (0..count).for_each(|id| self.receiver.receive(id, &self.into).unwrap());
        for id in 0..count {
            self.sender
                .send(id, &self.from, SendFlags::empty())
                .unwrap();
            assert_eq!(self.ends[1].poll_express().unwrap().id, id);
        }
    }

    fn send_status(&mut self, from: Segment) -> Status {
        self.sender.send(0, &from, SendFlags::SIGNALLED).unwrap();
        next(&self.ends, &*self.ends[0].sends).status
    }
}

#[test]
fn a_send_is_held_to_its_key_and_range() {
    let spoilers: [fn(&mut Warm); 4] = [
        |warm| warm.regions[0] = None,
        |warm| warm.from.key.0 += 1,
        |warm| warm.from.address -= 1,
        |warm| warm.from.address += 57,
    ];
    for spoil in spoilers {
        let mut warm = Warm::new();
        warm.receiver.receive(0, &warm.into).unwrap();
        spoil(&mut warm);
        assert_eq!(warm.send_status(warm.from), Status::LocalProtection);
    }
}

#[test]
fn a_receive_in_a_freed_region_is_not_filled() {
    for is_freed_first in [true, false] {
        let mut warm = Warm::new();
        (0..5).for_each(|id| warm.ends[1].post_receive(id, 0, 8));
        let region = warm.regions[1].take().filter(|_| !is_freed_first);
        warm.receiver.receive(5, &warm.into).unwrap();
        drop(region);
        let statuses = [(); 6].map(|()| {
            warm.sender.send(0, &warm.from, SendFlags::empty()).unwrap();
            warm.ends[1].poll_express().unwrap().status
        });
        assert_eq!(statuses[..5], [Status::Success; 5]);
        assert_eq!(statuses[5], Status::LocalProtection);
    }
}

#[test]
fn a_write_is_held_to_both_its_keys() {
    for (end, status) in [(0, Status::LocalProtection), (1, Status::RemoteAccess)] {
        let mut warm = Warm::new();
        let to = warm.regions[1].as_ref().unwrap().remote(0);
        assert!(warm.ends[1].receives.is_quiet(), "it is seen to poll");
        warm.regions[end] = None;
        warm.sender
            .write(0, &warm.from, to, SendFlags::SIGNALLED)
            .unwrap();
        assert_eq!(next(&warm.ends, &*warm.ends[0].sends).status, status);
    }
}

#[test]
fn a_send_ends_the_expectation_of_writes() {
    let mut warm = Warm::new();
    let hot = &warm.ends[1].device.shared.port.clone().hot;
    hot.note_kind(Kind::Write);
    warm.carry(1);
    assert!(!hot.expect_write());
}

#[test]
fn a_flushed_pair_takes_no_more() {
    let mut warm = Warm::new();
    warm.receiver.receive(0, &warm.into).unwrap();
    warm.ends[0].pair.flush();
    assert_eq!(warm.send_status(warm.from), Status::Flushed);
    assert_eq!(warm.ends[1].poll_express(), None);
}

#[test]
fn a_send_does_not_overtake_one_that_waits() {
    let mut warm = Warm::new();
    let bytes = fill(&warm.ends[0], 0, 8, 1);
    warm.ends[0].post(0, Operation::Send, 0, 8);
    (0..2).for_each(|id| warm.ends[1].post_receive(id, 8 * id as usize, 8));
    warm.sender
        .send(1, &warm.from, SendFlags::SIGNALLED)
        .unwrap();
    let [from, to] = &warm.ends;
    assert_eq!([0, 1].map(|_| next(&warm.ends, &*from.sends).id), [0, 1]);
    assert_eq!([0, 1].map(|_| next(&warm.ends, &*to.receives).id), [0, 1]);
    assert!(holds(to, 0, &[bytes, vec![0; 8]].concat()));
}

#[test]
fn a_shorter_receive_fails_both_ends() {
    let mut warm = Warm::new();
    let into = Segment {
        length: 7,
        ..warm.into
    };
    warm.receiver.receive(0, &into).unwrap();
    assert_eq!(warm.send_status(warm.from), Status::RemoteResponder);
    let status = warm.ends[1].poll_express().unwrap().status;
    assert_eq!(status, Status::LocalLength);
}

#[test]
fn the_ways_follow_a_table_of_links_that_has_moved() {
    let mut warm = Warm::new();
    let strangers: Vec<End> = (0..8).map(|_| End::new()).collect();
    for (stranger, end) in strangers
        .iter()
        .flat_map(|it| warm.ends.each_ref().map(|end| (it, end)))
    {
        end.zone.create_address_handle(&stranger.route()).unwrap();
    }
    warm.carry(600);
}
