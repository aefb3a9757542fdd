//! How two ports come to have a link.
//!
//! The caller greets first, and the other answers. Each greeting comes with its sender's segment and
//! `/proc/self/mem`. If two ports call each other at once, the call of the lower number is kept.

use std::os::fd::{AsFd, OwnedFd};

use rustix::event::epoll;
use rustix::io::Errno;
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use super::carrier::Shm;
use super::directory::is_own_address;
use super::doorbell::MOST_LINKS;
use super::identity::{self, LID, UNMAPPED_USER, name_of};
use super::link::Greeting;
use super::peer::Peer;
use super::port::Watched;
use super::segment;
use crate::local::delivery::Caller;
use crate::local::key_cipher::KeyCipher;
use crate::local::news::{Due, News};
use crate::local::state::{Local, exhausted};
use fabric::{Gid, Route};
use sys::RELEASE;
use sys::error::{Error, ErrorKind, Result};
use sys::fork::UnsharedFd;
use sys::hand_over;
use sys::remote_memory::RemoteMemory;

const ONE_HOST_ONLY: &str = "is on another host or in another network namespace, and this IA uses \
    shm, which joins processes on one host only; between hosts use ofa-v2-tcp or a verbs device";

/// The first message each way.
#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct Hello {
    /// First in every release, so that each can name the other.
    release: [u8; 32],
    port: u32,
    /// The ring that the sender keeps for the receiver.
    link: u32,
    check_page: u64,
    gid: [u8; 16],
    /// That of its key cipher, or 0.
    key_secret: u64,
}

impl Hello {
    fn bare() -> Self {
        let mut hello = Self::new_zeroed();
        hello.release[..RELEASE.len()].copy_from_slice(RELEASE.as_bytes());
        hello
    }

    fn parse(message: &[u8]) -> Result<Self> {
        let release = message.split(|&byte| byte == 0).next().unwrap_or_default();
        if release != RELEASE.as_bytes() {
            let named = str::from_utf8(release).ok();
            let named = named.filter(|name| name.starts_with(|first: char| first.is_ascii_digit()));
            let cause = format!(
                "its library is of {}, and this is of release {RELEASE}; both ends of shm must be \
                 of one release",
                named.map_or("another release".into(), |name| format!("release {name}")),
            );
            return Err(Error::new(ErrorKind::Invalid, cause));
        }
        (Self::read_from_bytes(message).ok())
            .filter(|hello| hello.link < MOST_LINKS as u32 && identity::is_port_number(hello.port))
            .ok_or_else(malformed)
    }
}

fn malformed() -> Error {
    Error::new(ErrorKind::Invalid, "its greeting is malformed")
}

fn unreachable(cause: String) -> Error {
    Error::new(ErrorKind::Unreachable, cause)
}

impl Shm {
    /// The link on which to send to a port, made now if there is none.
    #[inline]
    pub fn reach(&mut self, route: &Route, port: u32, news: &mut News) -> Result<usize> {
        let Some(number) = self.links.to_port(port, 0) else {
            return self.call_port(route, port, news);
        };
        // A port on another host may have drawn the same number.
        match self
            .links
            .get_mut(number)
            .is_some_and(|link| link.route.gid.socket() == identity::socket_of(route))
        {
            true => Ok(number),
            false => Err(unreachable(format!("the peer {ONE_HOST_ONLY}"))),
        }
    }

    #[cold]
    fn call_port(&mut self, route: &Route, port: u32, news: &mut News) -> Result<usize> {
        let socket = identity::socket_of(route);
        if !socket.map_or(Ok(route.lid == LID), |socket| is_own_address(*socket.ip()))? {
            // Release 0.1.0 made its LID from the boot id, so it never gets to a greeting.
            let cause = format!(
                "the peer (LID {:#x}) {ONE_HOST_ONLY}; or its library is of release 0.1.0, and \
                 this is of release {RELEASE}",
                route.lid
            );
            return Err(unreachable(cause));
        }
        let route = socket.map_or(identity::route_to(port), Route::of_socket);
        // The greeting will bring two descriptors. Better to refuse now than to stall then.
        // No socket is copied for that, or a fork just now would keep it open.
        let spare = || rustix::io::fcntl_dupfd_cloexec(&self.port.wake_up, 0);
        let socket = identity::socket()
            .and_then(|socket| spare().and_then(|_first| spare()).map(|_| socket))
            .map_err(|error| Error::system("calling a peer on shm", error))?;
        let number = self.add_link(socket, Greeting::Calling)?;
        self.links.identify(number, port, route);
        self.greet(number, news).map(|()| number).inspect_err(|_| {
            self.links.forget(port);
            self.links.remove(number);
        })
    }

    pub(super) fn add_link(&mut self, socket: UnsharedFd, greeting: Greeting) -> Result<usize> {
        let number = self
            .links
            .vacancy()
            .ok_or_else(|| exhausted(MOST_LINKS, "links to peer processes on shm"))?;
        let watch = |()| match greeting {
            Greeting::Calling => Ok(()),
            _ => self.port.watch(&socket, Watched::Link(number)),
        };
        (self.port.segment.clear_ring(number).and_then(watch))
            .map_err(|error| Error::system("greeting a peer on shm", error))?;
        self.links.insert(number, socket, greeting);
        Ok(number)
    }

    /// Calls and greets as far as the kernel has room. The thread tries the rest again.
    fn greet(&mut self, number: usize, news: &mut News) -> Result<()> {
        let (port, link) = (&self.port, self.links.get_mut(number));
        let link = link.expect("the caller found it");
        let (identity, to) = (&port.identity, link.port);
        if link.greeting == Greeting::Calling {
            let called = (identity.connect(&link.socket, &name_of(to)))
                .and_then(|()| port.watch(&*link.socket, Watched::Link(number)));
            match called {
                Ok(()) => link.greeting = Greeting::Owed,
                Err(Errno::AGAIN) => {}
                Err(Errno::CONNREFUSED) => {
                    return Err(unreachable(format!(
                        "no process on this host has shm port {to:#x}: the peer has ended, or it \
                         {ONE_HOST_ONLY}"
                    )));
                }
                Err(Errno::PERM) if identity.is_unmapped() => {
                    return Err(unreachable(UNMAPPED_USER.into()));
                }
                Err(Errno::PERM) => {
                    let cause = format!("shm port {to:#x} belongs to another user");
                    return Err(unreachable(cause));
                }
                Err(error) => return Err(Error::system("calling a peer on shm", error)),
            }
        }
        if link.greeting == Greeting::Owed {
            let hello = Hello {
                port: identity.number,
                link: number as u32,
                check_page: identity.check_page.0,
                gid: identity.route.gid.0,
                key_secret: port.key_secret,
                ..Hello::bare()
            };
            let descriptors = [port.segment.file(), port.own_memory.as_fd()];
            match hand_over::send(link.socket.as_fd(), hello.as_bytes(), &descriptors) {
                // If the peer has just gone, its hang-up will say so.
                Ok(_) | Err(Errno::PIPE | Errno::CONNRESET) => link.greeting = Greeting::Sent,
                // A user may have only `ulimit -n` descriptors on their way, in all processes.
                Err(Errno::TOOMANYREFS | Errno::AGAIN) => {}
                Err(error) => return Err(Error::system("greeting a peer on shm", error)),
            }
        }
        if link.greeting != Greeting::Sent {
            self.handshakes_wait = true;
            news.due |= Due::TICK;
        }
        Ok(())
    }

    pub fn continue_handshakes(&mut self, local: &mut Local) {
        if !std::mem::take(&mut self.handshakes_wait) {
            return;
        }
        let mut has_room = true;
        for number in 0..self.links.span() {
            let greeting = |shm: &mut Self| {
                let link = shm.links.get_mut(number);
                link.filter(|it| !it.cut).map(|it| it.greeting)
            };
            let before = greeting(self);
            if before == Some(Greeting::Calling) || before == Some(Greeting::Owed) && has_room {
                if let Err(error) = self.greet(number, &mut local.news) {
                    self.lose_peer(number, &format!("was not reached: {error}"), local);
                    self.end_link(number, local);
                }
                has_room &= greeting(self) != Some(Greeting::Owed);
            }
        }
    }

    /// `message` is the first that came on a link.
    pub fn read_greeting(
        &mut self,
        mut number: usize,
        message: &[u8],
        descriptors: Vec<OwnedFd>,
        local: &mut Local,
    ) -> Result<()> {
        let link = (self.links.get_mut(number)).expect("its socket was just read");
        let was_called = link.greeting == Greeting::Listening;
        let hello = Hello::parse(message).inspect_err(|_| {
            if was_called {
                let _ = hand_over::send(link.socket.as_fd(), Hello::bare().as_bytes(), &[]);
            }
        })?;
        let [file, memory] = <[OwnedFd; 2]>::try_from(descriptors).map_err(|_| malformed())?;
        if !was_called && (hello.port, hello.gid) != (link.port, link.route.gid.0) {
            return Err(malformed());
        }
        let (tables, outbound) = segment::map_peer(file.as_fd(), hello.link as usize)?;
        let process = hand_over::credentials(&link.socket).map_or(0, |peer| peer.pid);
        let memory = RemoteMemory::new(memory)?.with_process(process, hello.check_page);
        if was_called {
            let Some(kept) = self.choose_call(number, hello.port, local)? else {
                return Ok(());
            };
            number = kept;
        }
        self.links
            .identify(number, hello.port, identity::route_of(Gid(hello.gid)));
        let link = self.links.get_mut(number).expect("it was just chosen");
        let socket = link.socket.clone();
        link.peer = Some(Peer::new(
            socket,
            tables,
            outbound,
            memory,
            hello.link as usize,
            (hello.key_secret != 0).then(|| KeyCipher::new(hello.key_secret)),
        ));
        if was_called {
            link.greeting = Greeting::Owed;
            if let Err(error) = self.greet(number, &mut local.news) {
                self.lose_peer(number, &format!("was not reached: {error}"), local);
                return Ok(());
            }
        }
        // It may have asked to hear of a receive while we had no way to tell it.
        self.links
            .peer(number)
            .iter()
            .for_each(|peer| peer.signal_retry());
        self.send_backlog(number, &mut local.news);
        self.drain_link(number, local, Caller::Library);
        local.news.due |= Due::RETRY;
        Ok(())
    }

    /// The link that is to serve a port which has called on link `number`. `None` if that call has
    /// crossed ours, and is the one to go.
    fn choose_call(
        &mut self,
        number: usize,
        port: u32,
        local: &mut Local,
    ) -> Result<Option<usize>> {
        let own_port = self.port.identity.number;
        let Some(ours) = self.links.to_port(port, 0).filter(|_| port != own_port) else {
            return Ok(Some(number));
        };
        if self.links.peer(ours).is_some() {
            self.end_link(number, local);
            return Ok(None);
        }
        if own_port < port {
            // The caller hangs up when it has our call. Before that, our hang-up would look like death.
            let theirs = self
                .links
                .get_mut(number)
                .expect("its socket was just read");
            (theirs.port, theirs.cut) = (port, true);
            return Ok(None);
        }
        // Queue pairs and datagrams wait at our link, so their socket moves there.
        let socket = (self.links.remove(number))
            .expect("its socket was just read")
            .socket;
        let link = self.links.get_mut(ours).expect("it was just found");
        let _ = epoll::delete(&self.port.epoll, &*link.socket);
        link.socket = socket;
        let source = Watched::Link(ours).encode();
        epoll::modify(
            &self.port.epoll,
            &*link.socket,
            source,
            epoll::EventFlags::IN,
        )
        .map_err(|error| Error::system("greeting a peer on shm", error))?;
        Ok(Some(ours))
    }
}
