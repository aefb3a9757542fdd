//! Whatever changes between two posts, or two polls, must outdate the way that the first has found.

use super::ring::Kind;
use super::testing::{End, connected};
use super::tests::{fill, holds, next};
use super::{Receiver, Sender, ShmQueue};
use crate::fabric::express::{AnyReceiver, AnySender, Express, Receiver as _, Sender as _};
use crate::fabric::{
    Access, CompletionQueue, Operation, RegisteredBuffer, Segment, SendFlags, Status, own,
};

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

    /// Sends messages of several lengths, each of which begins with its number.
    fn stream(&mut self, count: u64) {
        for id in 0..count {
            self.ends[1].post_receive(id, 8 * id as usize, 8);
            self.regions[0].as_ref().unwrap().write(0, &[id as u8]);
            let length = 1 + id as u32 % 8;
            let from = Segment {
                length,
                ..self.from
            };
            self.sender.send(id, &from, SendFlags::empty()).unwrap();
        }
    }

    fn set_polled(&self, is_polled: bool) {
        let bell = self.ends[1].device.shared.port.home.bell();
        match is_polled {
            true => bell.note_poll(),
            false => bell.doubt_polling(),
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
            let received = warm.ends[1].poll_express();
            (received.unwrap_or_else(|| next(&warm.ends, &*warm.ends[1].receives))).status
        });
        assert_eq!(statuses[..5], [Status::Success; 5]);
        assert_eq!(statuses[5], Status::LocalProtection);
    }
}

#[test]
fn a_write_is_held_to_both_its_keys() {
    let cases = [(0, Status::LocalProtection), (1, Status::RemoteAccess)];
    for ((end, status), is_polled) in cases.into_iter().flat_map(|it| [(it, true), (it, false)]) {
        let mut warm = Warm::new();
        let to = warm.regions[1].as_ref().unwrap().remote(0);
        warm.regions[end] = None;
        warm.set_polled(is_polled);
        (warm.sender.write(0, &warm.from, to, SendFlags::SIGNALLED)).unwrap();
        assert_eq!(next(&warm.ends, &*warm.ends[0].sends).status, status);
    }
}

#[test]
fn a_word_for_a_silent_target_does_not_overtake_a_send() {
    let mut warm = Warm::new();
    let [from, to] = warm.regions.each_ref().map(|it| it.as_ref().unwrap());
    from.write(0, &[7; 8]);
    let (word, mut seen) = (to.remote(8), [0; 16]);
    warm.set_polled(false);
    warm.receiver.receive(0, &warm.into).unwrap();
    warm.sender.send(0, &warm.from, SendFlags::empty()).unwrap();
    (warm.sender.write(1, &warm.from, word, SendFlags::SIGNALLED)).unwrap();
    to.read(0, &mut seen);
    assert_eq!(seen, [0; 16]);
    assert_eq!(next(&warm.ends, &*warm.ends[0].sends).id, 1);
    to.read(0, &mut seen);
    assert_eq!(seen, [7; 16]);
}

#[test]
fn a_stream_comes_whole_and_in_order_by_every_kind_of_poll() {
    const COUNT: u64 = 200;
    let mut warm = Warm::new();
    warm.stream(COUNT);
    let to = &warm.ends[1];
    let (queue, mut stashed) = (own::<ShmQueue>(&*to.receives).unwrap(), 0);
    for id in 0..COUNT {
        assert!(!queue.is_quiet());
        stashed += u64::from(queue.stashed().is_some());
        let done = match id % 50 {
            20 => queue.poll(),
            40 => queue.poll_unasked(),
            _ => to.poll_express(),
        };
        assert_eq!(
            done.map(|it| (it.id, it.length)),
            Some((id, 1 + id as u32 % 8))
        );
        assert!(holds(to, 8 * id as usize, &[id as u8]));
    }
    assert!(stashed > 0 && queue.is_quiet());
}

#[test]
fn a_stash_is_given_out_before_the_flush_and_is_never_hidden_from_a_watcher() {
    for is_watched in [false, true] {
        let mut warm = Warm::new();
        warm.stream(40);
        let to = &warm.ends[1];
        to.post_receive(40, 0, 8);
        let queue = own::<ShmQueue>(&*to.receives).unwrap();
        if is_watched {
            queue.watch();
        }
        (0..20).for_each(|id| assert_eq!(to.poll_express().unwrap().id, id));
        assert_eq!(queue.stashed().is_none(), is_watched);
        to.pair.flush();
        let rest = std::iter::from_fn(|| to.poll_express());
        let expected = (20..=40).map(|id| (id, id < 40));
        assert!((rest.map(|it| (it.id, it.status == Status::Success))).eq(expected));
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
    warm.ends[1].pair.flush();
    warm.receiver.receive(1, &warm.into).unwrap();
    let flushed = [(); 2].map(|()| warm.ends[1].poll_express().map(|it| (it.id, it.status)));
    assert_eq!(flushed, [0, 1].map(|id| Some((id, Status::Flushed))));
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
