//! Unreliable datagrams. They share the rings, so a disconnect comes after its connection's data.
//!
//! A datagram never makes its queue pair wait: one that finds no room is kept for its link.

use fabric::Segment;

use super::carrier::Shm;
use super::link::Link;
use super::ring::{Entry, Kind};
use crate::local::delivery::MOST_WAITING_DATAGRAMS;
use crate::local::news::News;
use crate::local::segments::gather;

impl Shm {
    /// With no queue pair it is for management.
    ///
    /// # Safety
    /// The segments must be readable, and hold `length` bytes.
    pub unsafe fn send_datagram(
        &mut self,
        (number, queue_pair, qkey): (usize, Option<u32>, u32),
        (segments, length): (&[Segment], usize),
        news: &mut News,
    ) {
        let link = self.links.get_mut(number).expect("it was just reached");
        let queue_pair = queue_pair.unwrap_or(link.port);
        let entry = Entry {
            kind: Kind::Datagram,
            queue_pair,
            key: qkey,
            immediate: 0,
            extent: 0,
        };
        if link.backlog.is_empty()
            && let Some(peer) = &mut link.peer
            && peer.outbound.has_room(length)
        {
            // SAFETY: the caller's promise.
            unsafe { peer.outbound.push(|| entry, segments, 0, length) };
            if !Link::announce_datagram(peer, link.port, &entry) {
                Self::raise_other_protocol(link.route, news);
            }
        } else if link.backlog.len() < MOST_WAITING_DATAGRAMS {
            let mut bytes = vec![0; length];
            // SAFETY: as above.
            unsafe { gather(segments, 0, length, bytes.as_mut_ptr()) };
            link.backlog.push_back((entry, bytes));
            self.send_backlog(number, news);
        }
    }
}
