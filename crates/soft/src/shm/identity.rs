//! Who a port is, and whom it lets call.

use std::net::SocketAddrV4;

use rustix::io::Errno;
use rustix::mm::{MapFlags, ProtFlags};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::doorbell::MOST_LINKS;
use fabric::{Gid, Route};
use sys::error::{Error, ErrorKind, Result};
use sys::fork::UnsharedFd;
use sys::hand_over;
use sys::random;

const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);
/// That of every port. Nothing that names the host can be read in every sandbox, so a port is known
/// by its random number alone.
pub const LID: u16 = 2;
/// The numbers from here on are those of ports that are also on the network.
const ON_NETWORK: u32 = 3 << 30;
pub const UNMAPPED_USER: &str = "this process has the user id that stands for all unmapped users, \
    so shm cannot tell its own user from others; map the user in its user namespace to another id";

/// The way to a port that is on shared memory alone.
pub fn route_to(port: u32) -> Route {
    Route {
        lid: LID,
        gid: Gid((0xfe80 << 112 | u128::from(port)).to_be_bytes()),
        management_queue_pair: port,
    }
}

/// The way to any port that has that GID.
pub fn route_of(gid: Gid) -> Route {
    gid.socket().map_or_else(
        || route_to(u128::from_be_bytes(gid.0) as u32),
        Route::of_socket,
    )
}

/// The socket of the port that has the queue pairs of a route, if that is on the network. A GID, where it
/// is given, outranks the rest: a client of the proxy has its connections managed at another port.
pub fn socket_of(route: &Route) -> Option<SocketAddrV4> {
    match route.gid.is_zero() {
        true => managing_socket_of(route),
        false => route.gid.socket(),
    }
}

fn managing_socket_of(route: &Route) -> Option<SocketAddrV4> {
    let ip = route.management_queue_pair;
    (route.lid > LID && is_port_number(ip)).then(|| SocketAddrV4::new(ip.into(), route.lid))
}

/// That of a port on the network follows from its socket, which is all that its address holds.
fn number_at(socket: SocketAddrV4) -> u32 {
    let digest = socket.ip().to_bits().wrapping_mul(0x9e37_79b1) >> 18;
    ON_NETWORK | digest << 16 | u32::from(socket.port())
}

/// Whether a process of this user, on this host, has the port with that socket.
pub fn is_own_users(address: SocketAddrV4) -> bool {
    let name = abstract_name(&name_of(number_at(address)));
    let called = socket().and_then(|socket| {
        net::connect(&socket, &name?).and_then(|()| hand_over::credentials(&socket))
    });
    // A full queue of callers does not tell whose it is.
    called.map_or_else(
        |error| error == Errno::AGAIN,
        |it| it.uid == rustix::process::geteuid().as_raw(),
    )
}

/// The way to the port whose connection management a route leads to, and that port's number.
pub fn manager_of(route: &Route) -> (Route, u32) {
    managing_socket_of(route).map_or((*route, route.management_queue_pair), |socket| {
        (Route::of_socket(socket), number_at(socket))
    })
}

/// The port that has the queue pairs of a route.
pub fn owner_of(route: &Route) -> u32 {
    let port = u128::from_be_bytes(route.gid.0) as u32;
    if route.gid == route_to(port).gid {
        port
    } else {
        socket_of(route).map_or(route.management_queue_pair, number_at)
    }
}

/// Its top byte is not 0, so verbs refuses it at once, and no link of libfabric has it.
pub fn is_port_number(number: u32) -> bool {
    number >> 24 != 0
}

pub fn socket() -> rustix::io::Result<UnsharedFd> {
    UnsharedFd::open(|| net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, FLAGS, None))
}

pub fn name_of(port: u32) -> String {
    format!("{port:08x}")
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

/// A scratch page at an address that no other process is likely to have mapped.
pub struct CheckPage(pub u64);

impl CheckPage {
    pub fn new() -> Result<Self> {
        // Between 4 and 260 GiB, which is free, and within the smallest address space in use.
        let hint = ((1 << 32) + (u64::from(random::number()?) << 6))
            & !(crate::local::published::PAGE as u64 - 1);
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

impl Drop for CheckPage {
    fn drop(&mut self) {
        // SAFETY: the page is ours, and nothing refers to it.
        let _ = unsafe { rustix::mm::munmap(self.0 as *mut _, 1) };
    }
}

pub struct Identity {
    pub number: u32,
    pub route: Route,
    pub listener: UnsharedFd,
    pub check_page: CheckPage,
    overflow_user: Option<u32>,
}

impl Identity {
    /// With a `socket`, it fails as `InUse` if that one's number is taken.
    pub fn new(socket: Option<SocketAddrV4>) -> Result<Self> {
        let check_page = CheckPage::new()?;
        loop {
            let number = socket.map_or(random::number()? % ON_NETWORK, number_at);
            match is_port_number(number).then(|| listen(&name_of(number))) {
                Some(Ok(listener)) => {
                    let route = socket.map_or(route_to(number), Route::of_socket);
                    return Ok(Self {
                        number,
                        route,
                        listener,
                        check_page,
                        overflow_user: hand_over::overflow_user(),
                    });
                }
                Some(Err(Errno::ADDRINUSE)) if socket.is_some() => {
                    return Err(Error::new(
                        ErrorKind::InUse,
                        format!("another process has shm port {number:#x}"),
                    ));
                }
                Some(Err(Errno::ADDRINUSE)) | None => {}
                Some(Err(error)) => return Err(Error::system("binding the port's socket", error)),
            }
        }
    }

    /// Fails with `EPERM` if another user listens there, and with `EAGAIN` if its queue is full.
    pub fn connect(&self, socket: &UnsharedFd, name: &str) -> rustix::io::Result<()> {
        net::connect(socket, &abstract_name(name)?)?;
        self.check_user(socket)
    }

    /// The same with a new socket.
    pub fn call(&self, name: &str) -> rustix::io::Result<UnsharedFd> {
        let socket = socket()?;
        self.connect(&socket, name).map(|()| socket)
    }

    /// Fails with `EPERM` if another user called.
    pub fn answer(&self, listener: &UnsharedFd) -> rustix::io::Result<UnsharedFd> {
        let socket = UnsharedFd::open(|| net::accept_with(listener, FLAGS))?;
        self.check_user(&socket).map(|()| socket)
    }

    /// Whether any other user may look like ours.
    pub fn is_unmapped(&self) -> bool {
        self.overflow_user == Some(rustix::process::geteuid().as_raw())
    }

    fn check_user(&self, socket: &UnsharedFd) -> rustix::io::Result<()> {
        let is_same = hand_over::credentials(socket)?.uid == rustix::process::geteuid().as_raw();
        (is_same && !self.is_unmapped())
            .then_some(())
            .ok_or(Errno::PERM)
    }

    /// The process that owns another port, and so all of that port's queue pairs.
    pub fn process_at(&self, route: &Route) -> Option<u32> {
        let port = Some(owner_of(route)).filter(|&port| port != self.number)?;
        let socket = self.call(&name_of(port)).ok()?;
        let process = hand_over::credentials(&socket).ok()?.pid;
        process.try_into().ok().filter(|&process| process != 0)
    }
}
