//! Unreliable datagrams. They share the rings, so a disconnect comes after its connection's data.
//!
//! A datagram never makes its queue pair wait: one that finds no room is kept for its link.

use std::sync::atomic::Ordering::Relaxed;

use super::deliver::Filling;
use super::engine::Engine;
use super::link::Peer;
use super::pair::State;
use super::progress::Drainer;
use super::recount;
use super::ring::{Entry, Kind};
use super::segments::gather;
use super::transfer::{Action, Work};
use fabric::{
    Access, AddressHandle, Arrival, Event, GRH_LEN, Mtu, PostError, Request, Route, Segment,
    Service, Status,
};
use sys::error::{Error, ErrorKind};

pub const MTU: Mtu = Mtu::Bytes4096;
/// The most datagrams that wait for one link, or for management's receives. More are dropped.
const MOST_WAITING: usize = 1 << 14;

pub const OTHER_PROTOCOL: &str =
    "the peer speaks the other connection protocol; both ends need the same cm= option";

pub struct Datagram {
    entry: Entry,
    bytes: Vec<u8>,
}

impl Engine {
    pub fn post_datagram(
        &mut self,
        number: u32,
        request: &Request<'_>,
        to: &AddressHandle,
        queue_pair: u32,
    ) -> Result<(), PostError> {
        let pair = self.queues.pair(number).expect("the caller owns the pair");
        let (Service::Datagram { qkey } | Service::Management { qkey }) = pair.service else {
            return Err(PostError::Unsupported);
        };
        let route = &to.route;
        if request.segments.len() > pair.sends.stride() {
            return Err(PostError::TooManySegments);
        }
        if request.length > MTU.bytes() || Segment::total(request.segments) < request.length.into()
        {
            return Err(PostError::TooLong);
        }
        let status = if pair.state != State::Ready {
            Status::Flushed
        } else if self
            .regions
            .allows_list(pair.zone, request.segments, Access::empty())
        {
            Status::Success
        } else {
            Status::LocalProtection
        };
        let work = Work::new(request.id, Action::Send, request.length, request.flags);
        pair.complete_send(&mut self.completions, &work, status);
        if status == Status::Success {
            let entry = Entry {
                kind: Kind::Datagram,
                queue_pair,
                key: qkey,
                immediate: 0,
                extent: 0,
            };
            self.send_datagram(route, entry, request);
        }
        Ok(())
    }

    fn send_datagram(&mut self, route: &Route, entry: Entry, request: &Request<'_>) {
        let number = match self.reach(route, route.management_queue_pair) {
            Ok(number) => number,
            Err(error) if error.kind == ErrorKind::Unreachable => {
                return self.raise(Event::Unreachable(*route, error));
            }
            // Lost for now. Management sends it again.
            Err(_) => return,
        };
        let length = request.length as usize;
        let link = self.links.get_mut(number).expect("it was just reached");
        if link.backlog.is_empty()
            && let Some(peer) = &mut link.peer
            && peer.outbound.has_room(length)
        {
            // SAFETY: the segments were checked.
            unsafe { peer.outbound.push(&entry, request.segments, 0, length) };
            if !announce(peer, link.port, &entry) {
                self.raise_other_protocol(route.management_queue_pair);
            }
        } else if link.backlog.len() < MOST_WAITING {
            let mut bytes = vec![0; length];
            // SAFETY: as above.
            unsafe { gather(request.segments, 0, length, bytes.as_mut_ptr()) };
            link.backlog.push_back(Datagram { entry, bytes });
            self.send_backlog(number);
        }
    }

    pub fn send_backlogs(&mut self) {
        self.backlogged = false;
        for number in 0..self.links.span() {
            self.send_backlog(number);
        }
    }

    pub fn send_backlog(&mut self, number: usize) {
        let Some(link) = self.links.get_mut(number) else {
            return;
        };
        let Some(peer) = &mut link.peer else { return };
        let (port, mut heard) = (link.port, true);
        while let Some(Datagram { entry, bytes }) = link.backlog.front() {
            if !peer.outbound.has_room(bytes.len()) {
                peer.outbound.ring().awaited.raise();
                if !peer.outbound.has_room(bytes.len()) {
                    peer.wake_thread();
                    self.backlogged = true;
                    break;
                }
            }
            peer.outbound.push_bytes(entry, bytes);
            heard &= announce(peer, port, entry);
            link.backlog.pop_front();
        }
        if !heard {
            self.raise_other_protocol(port);
        }
    }

    #[cold]
    fn raise_other_protocol(&mut self, port: u32) {
        self.raise(Event::Unreachable(
            self.port.identity.route_to(port),
            Error::new(ErrorKind::Unreachable, OTHER_PROTOCOL),
        ));
    }

    pub fn deliver_datagram(&mut self, entry: &Entry, filling: &Filling<'_>) {
        let for_management = entry.queue_pair == self.port.identity.number;
        let number = self
            .management
            .filter(|_| for_management)
            .unwrap_or(entry.queue_pair);
        let Some(pair) = self
            .queues
            .pair(number)
            .filter(|pair| pair.state == State::Ready)
        else {
            return;
        };
        match pair.service {
            Service::Management { qkey } if qkey == entry.key => {
                if !pair.receives.is_empty() {
                    // These receives are the library's own, and cannot have been unmapped.
                    self.receive_datagram(
                        number,
                        &Filling {
                            drainer: Drainer::Consumer,
                            ..*filling
                        },
                    );
                } else if pair.held.len() < MOST_WAITING && filling.length <= MTU.bytes() as usize {
                    let mut bytes = vec![0; filling.length];
                    // SAFETY: the ring has checked the payload.
                    unsafe { filling.from.copy_to(bytes.as_mut_ptr(), bytes.len()) };
                    pair.held.push_back(bytes);
                }
            }
            Service::Datagram { qkey } if qkey == entry.key => {
                let tables = &self.port.home.tables;
                if pair
                    .shared_queue
                    .is_none_or(|shared| recount::claim_if(&tables.queue(shared).credit, || true))
                {
                    self.receive_datagram(number, filling);
                }
            }
            _ => {}
        }
    }

    pub fn deliver_held(&mut self, number: u32) {
        if let Some(bytes) = self
            .queues
            .pair(number)
            .and_then(|pair| pair.held.pop_front())
        {
            let (from, length) = (bytes.as_ptr(), bytes.len());
            self.receive_datagram(
                number,
                &Filling {
                    port: self.port(),
                    drainer: Drainer::Consumer,
                    from,
                    length,
                },
            );
        }
    }

    fn receive_datagram(&mut self, number: u32, filling: &Filling<'_>) {
        let length = GRH_LEN + filling.length;
        let taken = self.take_receive(number, |regions, zone, receive, segments| {
            match receive.judge(length) {
                Status::Success => filling.fill(regions, zone, segments, GRH_LEN),
                failure => failure,
            }
        });
        if let Some((receive, status)) = taken {
            self.complete_receive(number, receive.id, status, Arrival::Message, length, 0);
        }
    }
}

/// False if the datagram is for management, which will not hear it.
fn announce(peer: &Peer, port: u32, entry: &Entry) -> bool {
    if entry.queue_pair != port {
        peer.announce();
        return true;
    }
    peer.announce_quietly();
    peer.wake_thread();
    peer.tables.header().management_qkey.load(Relaxed) == entry.key
}
