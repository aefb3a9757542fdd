//! The carrier's part of the work of the port's thread.

use std::mem::MaybeUninit;
use std::os::fd::AsFd;

use rustix::event::Timespec;
use rustix::event::epoll::{self, EventFlags};
use rustix::io::Errno;
use rustix::net::RecvFlags;
use sys::hand_over;

use super::carrier::Shm;
use super::identity::UNMAPPED_USER;
use super::link::Greeting;
use super::port::Watched;
use crate::local::delivery::Violation;
use crate::local::state::Local;

impl Shm {
    /// Returns whether any descriptor was ready.
    pub fn attend_sockets(&mut self, local: &mut Local) -> bool {
        let mut ready = [MaybeUninit::uninit(); 32];
        let ready = epoll::wait(&self.port.epoll, &mut ready, Some(&Timespec::default()));
        let ready = ready.map_or(&[][..], |(ready, _)| ready);
        ready
            .iter()
            .for_each(|event| self.attend(Watched::decode(event.data), local));
        !ready.is_empty()
    }

    pub fn end_violators(&mut self, local: &mut Local) {
        if !std::mem::take(&mut local.news.has_violation) {
            return;
        }
        for number in 0..self.links.span() {
            let link = self.links.get_mut(number);
            let Some((Violation(what), peer)) =
                link.and_then(|it| Some((it.violation.take()?, it.peer_name())))
            else {
                continue;
            };
            log::error!("{peer} on shm sent {what}; its connections are closed");
            self.lose_peer(number, "broke the rules of its ring", local);
        }
    }

    pub fn tick(&mut self, local: &mut Local) {
        self.continue_handshakes(local);
        self.directory.continue_lookups(&self.port, &mut local.news);
        for source in std::mem::take(&mut self.parked) {
            self.set_interest(source, EventFlags::IN);
        }
    }

    pub fn needs_ticks(&self) -> bool {
        !self.port.active.is_empty() || !self.parked.is_empty() || self.directory.is_looking()
    }

    fn attend(&mut self, source: Watched, local: &mut Local) {
        match source {
            Watched::WakeUp | Watched::Network => {}
            Watched::Listener => match (self.port.identity).answer(&self.port.identity.listener) {
                Ok(socket) => {
                    if let Err(error) = self.add_link(socket, Greeting::Listening) {
                        log::error!("{error}");
                    }
                }
                Err(error) => self.accept_failed(source, error),
            },
            Watched::Link(number) => self.read_link(number, local),
            Watched::Entry(qualifier) => {
                if let Err(error) = self.directory.answer_lookup(&self.port, qualifier) {
                    self.accept_failed(source, error);
                }
            }
            Watched::Lookup(qualifier) => {
                (self.directory).continue_lookup(&self.port, qualifier, &mut local.news)
            }
        }
    }

    fn read_link(&mut self, number: usize, local: &mut Local) {
        let Some(link) = self.links.get_mut(number) else {
            return;
        };
        let mut message = [0; 256];
        // After the greeting, a message is only a wake-up.
        if link.peer.is_some() || link.cut {
            if !matches!(
                rustix::net::recv(&*link.socket, &mut message, RecvFlags::DONTWAIT),
                Ok((1.., _)) | Err(Errno::AGAIN)
            ) {
                self.end_link(number, local);
            }
            return;
        }
        match hand_over::receive(link.socket.as_fd(), &mut message) {
            // A wake-up, from a peer whose greeting the kernel has no room for yet.
            Ok((1, _)) => {}
            Ok((length @ 2.., descriptors)) => {
                let peer = link.peer_name();
                if let Err(error) =
                    self.read_greeting(number, &message[..length], descriptors, local)
                {
                    log::error!("{peer} on shm was refused: {error}");
                    self.lose_peer(number, "was refused", local);
                }
            }
            Err(error @ (Errno::AGAIN | Errno::MFILE)) => {
                self.accept_failed(Watched::Link(number), error)
            }
            _ => self.end_link(number, local),
        }
    }

    /// A source that needs a descriptor which cannot be had stays readable, so it rests for a tick.
    fn accept_failed(&mut self, source: Watched, error: Errno) {
        match error {
            Errno::AGAIN | Errno::CONNABORTED => {}
            Errno::PERM if self.port.identity.is_unmapped() => log::error!("{UNMAPPED_USER}"),
            Errno::PERM => log::debug!("a process of another user called, and was refused"),
            _ => {
                if !std::mem::replace(&mut self.warned_of_descriptors, true) {
                    log::warn!(
                        "{}",
                        sys::error::Error::system("a peer on shm must wait", error)
                    );
                }
                // One shot, since a hang-up is reported even with no interest.
                self.set_interest(source, EventFlags::ONESHOT);
                self.parked.push(source);
            }
        }
    }

    fn set_interest(&mut self, source: Watched, flags: EventFlags) {
        let socket = match source {
            Watched::Listener => Some(&self.port.identity.listener),
            Watched::Link(number) => self.links.get_mut(number).map(|link| &*link.socket),
            Watched::Entry(qualifier) => self.directory.entries.get(&qualifier),
            Watched::WakeUp | Watched::Network | Watched::Lookup(_) => None,
        };
        if let Some(socket) = socket {
            let _ = epoll::modify(&self.port.epoll, socket, source.encode(), flags);
        }
    }
}
