//! How links end, and what a peer may still be doing then.

use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};
use rustix::net::Shutdown;
use sys::error::{Error, ErrorKind};

use super::carrier::Shm;
use crate::local::news::Lost;
use crate::local::state::Local;
use crate::request::Guarded;

impl Shm {
    /// Looks for a hang-up itself, since the caller may be the thread that would have seen it.
    pub fn is_copying(&self, guarded: Guarded) -> bool {
        self.links.iter().any(|(number, link)| {
            self.port.segment.ring(number).hazard.names(guarded) && {
                let mut socket = [PollFd::new(&*link.socket, PollFlags::RDHUP)];
                poll(&mut socket, Some(&Timespec::default())) != Ok(1)
            }
        })
    }

    /// Stops hearing the peer of a link, and tells it so.
    pub(super) fn lose_peer(&mut self, number: usize, cause: &str, local: &mut Local) {
        let Some((port, route)) = self
            .links
            .get_mut(number)
            .map(|link| (link.port, link.route))
        else {
            return;
        };
        let mut links = vec![number];
        if (0..2).any(|nth| self.links.to_port(port, nth) == Some(number)) {
            self.drain_port(port, local);
            links = self.links.forget(port);
            let cause = format!("shm port {port:#x} {cause}");
            local.news.lost.push(Lost {
                port,
                route,
                error: Error::new(ErrorKind::Unreachable, cause),
            });
        }
        for number in links {
            if let Some(link) = self.links.get_mut(number) {
                link.cut = true;
                link.backlog.clear();
                link.peer.iter_mut().for_each(|peer| peer.is_lost = true);
                let _ = rustix::net::shutdown(&*link.socket, Shutdown::Write);
            }
            self.port.active.remove(number);
        }
    }

    /// The peer has hung up, and so has let go of all that it held here.
    pub(super) fn end_link(&mut self, number: usize, local: &mut Local) {
        self.lose_peer(number, "has closed, or its process has died", local);
        self.ended.push(number);
    }

    pub fn remove_ended(&mut self) {
        for link in self
            .ended
            .drain(..)
            .filter_map(|number| self.links.remove(number))
        {
            let _ = epoll::delete(&self.port.epoll, &*link.socket);
        }
    }
}
