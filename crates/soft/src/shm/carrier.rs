//! The carrier's state. The engine calls it, and reads what it wants from `local`'s news.

use std::sync::Arc;

use fabric::{Event, Route};
use sys::error::{Error, ErrorKind};

use super::directory::Directory;
use super::link::Links;
use super::port::{Port, Watched};
use super::remote::Remote;
use super::ring::CreditNote;
use crate::local::delivery::OTHER_PROTOCOL;
use crate::local::news::News;
use crate::local::published::PublishedState;
use crate::local::queues::Source;
use crate::local::state::Credit;

pub struct Shm {
    pub port: Arc<Port>,
    pub links: Links,
    pub directory: Directory,
    /// Links whose peer has hung up. Fail the queue pairs of the lost, and then call `remove_ended`.
    pub(super) ended: Vec<usize>,
    /// Whether the kernel had no room for some link's call or greeting.
    pub(super) handshakes_wait: bool,
    /// Whether any link has a backlog.
    pub(super) backlogged: bool,
    /// What is left out of the epoll set until descriptors may be had again.
    pub(super) parked: Vec<Watched>,
    pub(super) warned_of_descriptors: bool,
}

impl Shm {
    pub fn new(port: Arc<Port>) -> Self {
        Self {
            port,
            links: Links::default(),
            directory: Directory::default(),
            ended: Vec::new(),
            handshakes_wait: false,
            backlogged: false,
            parked: Vec::new(),
            warned_of_descriptors: false,
        }
    }

    /// Lets the next send to that peer carry the credit, and tells a sender that waits for it.
    #[inline(always)]
    pub fn give_credit(&mut self, credit: Credit) {
        if let Some(peer) = self.links.peer(credit.to.link as usize) {
            peer.note = CreditNote {
                queue_pair: credit.to.queue_pair,
                posted: credit.posted as u32,
            };
            if sys::hint::unlikely(credit.is_awaited) {
                peer.signal_retry();
            }
        }
    }

    /// Whether a remote queue pair still takes what is sent to it.
    pub fn is_open(&mut self, &Remote { link, number, .. }: &Remote) -> bool {
        let peer = self.links.peer(link);
        peer.is_some_and(|it| it.tables.queue(number).is(PublishedState::Open, number))
    }

    pub fn signal_retry(&mut self, to: Source) {
        self.links
            .peer(to.link as usize)
            .inspect(|peer| peer.signal_retry());
    }

    pub(super) fn send_backlog(&mut self, number: usize, news: &mut News) {
        if let Some(link) = self.links.get_mut(number) {
            let is_heard = link.send_backlog();
            self.backlogged |= link.peer.is_some() && !link.backlog.is_empty();
            if !is_heard {
                Self::raise_other_protocol(link.route, news);
            }
        }
    }

    pub fn send_backlogs(&mut self, news: &mut News) {
        if std::mem::take(&mut self.backlogged) {
            (0..self.links.span()).for_each(|number| self.send_backlog(number, news));
        }
    }

    #[cold]
    pub(super) fn raise_other_protocol(route: Route, news: &mut News) {
        let error = Error::new(ErrorKind::Unreachable, OTHER_PROTOCOL);
        news.raise(Event::Unreachable(route, error));
    }
}
