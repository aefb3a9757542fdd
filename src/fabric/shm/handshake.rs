//! Who a port is, and how two ports come to have a link.

use std::hash::Hasher;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use zerocopy::{FromBytes, Immutable, IntoBytes};

use super::bell::MOST_LINKS;
use super::engine::{Engine, exhausted};
use super::layout::{RingMapping, Tables, VERSION};
use super::link::Peer;
use super::progress::Drainer;
use super::ring::Producer;
use super::service::Source;
use crate::error::{Error, ErrorKind, Result};
use crate::fabric::fork::UnsharedFd;
use crate::fabric::remote_memory::RemoteMemory;
use crate::fabric::{Gid, Route, hand_over};

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

pub fn random() -> Result<u32> {
    let mut bytes = [0; 4];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
        .map_err(|error| Error::system("getrandom", error))?;
    Ok(u32::from_ne_bytes(bytes))
}

fn socket() -> rustix::io::Result<UnsharedFd> {
    UnsharedFd::open(|| net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None))
}

fn abstract_name(name: &str) -> rustix::io::Result<SocketAddrUnix> {
    SocketAddrUnix::new_abstract_name(format!("daplomcm/{name}").as_bytes())
}

pub fn listen(name: &str) -> rustix::io::Result<UnsharedFd> {
    let socket = socket()?;
    net::bind(&socket, &abstract_name(name)?)?;
    net::listen(&socket, MOST_LINKS as i32)?;
    Ok(socket)
}

/// Fails with `EPERM` if another user listens there.
pub fn call(name: &str) -> rustix::io::Result<UnsharedFd> {
    let socket = socket()?;
    net::connect(&socket, &abstract_name(name)?)?;
    check_user(socket)
}

/// Fails with `EPERM` if another user called.
pub fn answer(listener: &UnsharedFd) -> rustix::io::Result<UnsharedFd> {
    check_user(UnsharedFd::open(|| net::accept_with(listener, FLAGS))?)
}

fn check_user(socket: UnsharedFd) -> rustix::io::Result<UnsharedFd> {
    let same = hand_over::credentials(&socket)?.uid == rustix::process::geteuid().as_raw();
    if same { Ok(socket) } else { Err(Errno::PERM) }
}

/// A scratch page at an address that no other process is likely to have mapped.
pub struct Witness(u64);

impl Witness {
    pub fn new() -> Result<Self> {
        // Between 4 and 260 GiB, which is free, and within the smallest address space in use.
        let hint = ((1 << 32) + (u64::from(random()?) << 6)) & !(super::layout::PAGE as u64 - 1);
        let rights = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: without `MAP_FIXED` the address is only a hint, so nothing is replaced.
        let page =
            unsafe { rustix::mm::mmap_anonymous(hint as *mut _, 1, rights, MapFlags::PRIVATE) };
        let page = page.map_err(|error| Error::system("mmap", error))?;
        // SAFETY: the advice changes nothing in this process.
        let _ = unsafe { rustix::mm::madvise(page, 1, rustix::mm::Advice::LinuxDontFork) };
        Ok(Self(page as u64))
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        // SAFETY: the page is ours, and nothing refers to it.
        let _ = unsafe { rustix::mm::munmap(self.0 as *mut _, 1) };
    }
}

pub struct Identity {
    /// Also the management queue pair's number. Its top byte is not 0, so verbs refuses it at once.
    pub number: u32,
    pub listener: UnsharedFd,
    /// A hash of the boot and the network namespace, which bound who can be reached.
    host: u32,
    witness: Witness,
}

impl Identity {
    pub fn new() -> Result<Self> {
        let unreadable = |error| Error::system("reading this host's identity in /proc", error);
        let mut hasher = Fnv::default();
        hasher.write(&std::fs::read("/proc/sys/kernel/random/boot_id").map_err(unreadable)?);
        hasher.write_u64(
            std::fs::metadata("/proc/thread-self/ns/net")
                .map_err(unreadable)?
                .ino(),
        );
        let (host, witness) = (hasher.finish() as u32, Witness::new()?);
        loop {
            let number = random()?;
            match (number >> 24 != 0).then(|| listen(&format!("{number:08x}"))) {
                Some(Ok(listener)) => {
                    return Ok(Self {
                        number,
                        listener,
                        host,
                        witness,
                    });
                }
                Some(Err(Errno::ADDRINUSE)) | None => {}
                Some(Err(error)) => return Err(Error::system("binding the port's socket", error)),
            }
        }
    }

    /// Where the port with this number would be on this host.
    pub fn route_to(&self, port: u32) -> Route {
        const UNICAST_LIDS: u32 = 0xbfff;
        let gid = 0xfe80 << 112 | u128::from(self.host) << 32 | u128::from(port);
        Route {
            lid: (self.host % UNICAST_LIDS + 1) as u16,
            gid: Gid(gid.to_be_bytes()),
            management_queue_pair: port,
        }
    }

    /// The process that owns another port, and so all of that port's queue pairs.
    pub fn process_at(&self, route: &Route) -> Option<u32> {
        let port = Some(self.owner_of_pair(route)).filter(|&port| port != self.number)?;
        let socket = call(&format!("{port:08x}")).ok()?;
        let process = hand_over::credentials(&socket).ok()?.pid;
        process.try_into().ok().filter(|&process| process != 0)
    }

    /// A GID, where it is given, outranks the management queue pair: a client of the proxy may own
    /// a queue pair whose connection the daemon manages.
    pub fn owner_of_pair(&self, route: &Route) -> u32 {
        let port = u128::from_be_bytes(route.gid.0) as u32;
        if route.gid == self.route_to(port).gid {
            port
        } else {
            route.management_queue_pair
        }
    }
}

/// FNV-1a. Ports of different releases must agree on the hash, which std's does not promise.
struct Fnv(u64);

impl Default for Fnv {
    fn default() -> Self {
        Self(0xcbf2_9ce4_8422_2325)
    }
}

impl Hasher for Fnv {
    fn write(&mut self, bytes: &[u8]) {
        self.0 = bytes.iter().fold(self.0, |hash, &byte| {
            (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
        });
    }

    fn finish(&self) -> u64 {
        self.0
    }
}

/// The first message each way. It comes with the sender's home and its `/proc/self/mem`.
#[derive(FromBytes, Immutable, IntoBytes)]
#[repr(C)]
struct Greeting {
    version: u32,
    port: u32,
    /// The ring that the sender keeps for the receiver.
    link: u64,
    witness: u64,
}

fn unreachable(cause: String) -> Error {
    Error::new(ErrorKind::Unreachable, cause)
}

impl Engine {
    /// The link on which to send to a port, made now if there is none.
    #[inline]
    pub fn reach(&mut self, route: &Route, port: u32) -> Result<usize> {
        self.links
            .to_port(port, 0)
            .map_or_else(|| self.call_port(route, port), Ok)
    }

    #[cold]
    fn call_port(&mut self, route: &Route, port: u32) -> Result<usize> {
        if route.lid != self.port.identity.route_to(port).lid {
            return Err(unreachable(format!(
                "the peer (LID {:#x}) is on another host or in another network namespace, and this IA uses shm, \
                 which joins processes on one host only; between hosts it needs a verbs device",
                route.lid
            )));
        }
        let socket = call(&format!("{port:08x}")).map_err(|error| match error {
            Errno::CONNREFUSED => {
                unreachable(format!("no process on this host has shm port {port:#x}"))
            }
            Errno::PERM => unreachable(format!("shm port {port:#x} belongs to another user")),
            _ => Error::system("calling a peer on shm", error),
        })?;
        // The greeting will bring two descriptors. Better to refuse now than to stall then.
        // No socket is copied for that, or a fork just now would keep it open.
        let spare = || rustix::io::fcntl_dupfd_cloexec(&self.port.poke, 0);
        spare()
            .and_then(|_first| spare())
            .map_err(|error| Error::system("calling a peer on shm", error))?;
        let number = self.add_link(socket)?;
        self.links.identify(number, port);
        Ok(number)
    }

    pub fn add_link(&mut self, socket: UnsharedFd) -> Result<usize> {
        let number = self
            .links
            .vacancy()
            .ok_or_else(|| exhausted(format!("shm has {MOST_LINKS} links to peer processes")))?;
        let port = &self.port;
        let greeting = Greeting {
            version: VERSION,
            port: port.identity.number,
            link: number as u64,
            witness: port.identity.witness.0,
        };
        let descriptors = [port.home.file(), port.own_memory.as_fd()];
        port.home
            .clear_ring(number)
            .and_then(|()| port.watch(&socket, Source::Link(number)))
            // If the peer has just gone, its hang-up will say so.
            .and_then(|()| {
                match hand_over::send(socket.as_fd(), greeting.as_bytes(), &descriptors) {
                    Ok(_) | Err(Errno::PIPE | Errno::CONNRESET) => Ok(()),
                    Err(error) => Err(error),
                }
            })
            .map_err(|error| Error::system("greeting a peer on shm", error))?;
        self.links.insert(number, socket);
        Ok(number)
    }

    /// `message` is the first that came on a link.
    pub fn read_greeting(
        &mut self,
        number: usize,
        message: &[u8],
        descriptors: Vec<OwnedFd>,
    ) -> Result<()> {
        let link = self
            .links
            .get_mut(number)
            .expect("its socket was just read");
        let greeting = Greeting::read_from_prefix(message)
            .ok()
            .map(|(greeting, _)| greeting)
            .filter(|greeting| {
                greeting.version == VERSION
                    && greeting.link < MOST_LINKS as u64
                    && greeting.port != 0
                    && [0, greeting.port].contains(&link.port)
            });
        let (Some(greeting), Ok([home, memory])) =
            (greeting, <[OwnedFd; 2]>::try_from(descriptors))
        else {
            return Err(Error::new(
                ErrorKind::Invalid,
                format!("its greeting is not that of version {VERSION}"),
            ));
        };
        let tables = Tables::of_peer(home.as_fd())?;
        let outbound = Producer::new(RingMapping::of_peer(home.as_fd(), greeting.link as usize)?);
        let process = hand_over::credentials(&link.socket).map_or(0, |peer| peer.pid);
        let memory = RemoteMemory::new(memory)?.with_process(process, greeting.witness);
        let peer = link.peer.insert(Peer::new(
            link.socket.clone(),
            tables,
            outbound,
            memory,
            greeting.link as usize,
        ));
        // It may have asked for notice of a receive while we had no way to give it.
        peer.give_notice();
        self.links.identify(number, greeting.port);
        self.send_backlog(number);
        self.drain_link(number, Drainer::Thread);
        self.noticed = true;
        Ok(())
    }
}

/// Whether a sibling process may be reached by `process_vm_writev`, as far as can be told alone.
pub fn copies_by_process() -> bool {
    let (mut from, mut to) = (0u8, 0u8);
    let piece =
        |byte: &mut u8| crate::fabric::remote_memory::piece(std::ptr::from_mut(byte) as u64, 1);
    // SAFETY: both pieces are our own bytes.
    let allowed = unsafe {
        libc::process_vm_writev(libc::getpid(), &piece(&mut from), 1, &piece(&mut to), 1, 0)
    } == 1;
    let yama = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
    allowed
        && match yama.as_deref().map(str::trim) {
            Ok("1" | "2") => rustix::process::geteuid().is_root(),
            Ok("3") => false,
            _ => true,
        }
}
