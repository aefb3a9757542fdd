//! The daemon's socket in the file system, and the handshake on it.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{Resource, getrlimit};

use super::file::ClientFile;
use super::handshake::{receive_hello, send_answer};
use super::layout::Shared;
use super::session::UnixSession;
use super::socket::Socket;
use crate::link::ends::{Greeting, Identity, Listener, MOST_CLIENTS, Session};
use crate::link::quota::{Permit, Quota};
use sys::error::{Error, ErrorKind, Result};
use sys::{RELEASE, hand_over};

const BACKLOG: i32 = MOST_CLIENTS as i32;
const DESCRIPTORS_PER_CLIENT: u64 = 2;
/// For an open of the device, and a listener.
const DESCRIPTORS_PER_ADDRESS: u64 = 8;
/// For the daemon's files and devices.
const SPARE_DESCRIPTORS: u64 = 64;
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

struct UnixListener {
    socket: OwnedFd,
    path: PathBuf,
    inode: u64,
    /// A client has a permit from its arrival until the last thing of its own is closed.
    quota: Arc<Quota>,
}

/// Replaces a socket that nobody listens on. The name is removed again by the drop.
pub fn listen(path: &Path, group: Option<u32>, mode: u32) -> Result<Box<dyn Listener>> {
    let step = format!("socket_path {}", path.display());
    let failed = |error: io::Error| Error::system(&step, error);
    let address = SocketAddrUnix::new(path).map_err(|error| failed(error.into()))?;
    remove_stale(path, &address).map_err(|error| error.during(&step))?;
    let bind = || {
        let socket = open()?;
        net::bind(&socket, &address)?;
        let (inode, path) = (fs::symlink_metadata(path)?.ino(), path.into());
        Ok(UnixListener {
            socket,
            path,
            inode,
            quota: Quota::new(most_clients(), "places for clients"),
        })
    };
    // Nobody can connect before `listen`, whatever the first permissions are.
    let listener = bind().map_err(failed)?;
    let group = group.unwrap_or_else(|| rustix::process::getegid().as_raw());
    std::os::unix::fs::lchown(path, None, Some(group))
        .map_err(|error| Error::system(&format!("socket_group {group}"), error))?;
    fs::set_permissions(path, Permissions::from_mode(mode)).map_err(failed)?;
    net::listen(&listener.socket, BACKLOG).map_err(|error| failed(error.into()))?;
    Ok(Box::new(listener))
}

fn descriptor_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

/// How many clients can have an address of their own: as many as a quarter of the descriptors allow.
pub fn most_own_addresses() -> usize {
    (descriptor_limit() / 4 / DESCRIPTORS_PER_ADDRESS).min(MOST_CLIENTS as u64) as usize
}

/// Or one user could take all of the descriptors instead.
fn most_clients() -> usize {
    let limit = descriptor_limit() - most_own_addresses() as u64 * DESCRIPTORS_PER_ADDRESS;
    let room = limit - SPARE_DESCRIPTORS.min(limit / 2);
    (room / DESCRIPTORS_PER_CLIENT).min(MOST_CLIENTS as u64) as usize
}

fn open() -> rustix::io::Result<OwnedFd> {
    net::socket_with(AddressFamily::UNIX, SocketType::STREAM, FLAGS, None)
}

fn remove_stale(path: &Path, address: &SocketAddrUnix) -> Result<()> {
    let Ok(found) = fs::symlink_metadata(path) else {
        return Ok(());
    };
    // `connect` follows a link, such as the one that the systemd unit leaves.
    if !found.file_type().is_socket() && !found.is_symlink() {
        return Err(Error::new(ErrorKind::InUse, "it exists, and is no socket"));
    }
    match open().and_then(|probe| net::connect(probe, address)) {
        Err(Errno::CONNREFUSED | Errno::NOENT) => {
            fs::remove_file(path).map_err(|error| Error::system("removing the stale one", error))
        }
        Ok(()) | Err(Errno::AGAIN) => Err(Error::new(ErrorKind::InUse, "another daemon is there")),
        Err(error) => Err(Error::system("connect", error)),
    }
}

impl Listener for UnixListener {
    fn accept(&self) -> Result<Option<Greeting>> {
        let socket = match net::accept_with(&self.socket, FLAGS) {
            Ok(socket) => Socket::new(socket.into()),
            Err(Errno::AGAIN | Errno::INTR | Errno::CONNABORTED) => return Ok(None),
            Err(error) => return Err(Error::system("accept", error)),
        };
        let peer =
            hand_over::credentials(&socket).map_err(|error| Error::system("SO_PEERCRED", error))?;
        // Users who are not mapped here all have the overflow id, and so one share between them.
        match self.quota.take(peer.uid) {
            Ok(permit) => Ok(Some(Box::new(move |by| greet(socket, peer, permit, by)))),
            Err(error) => {
                log::error!("refused a client: {error}");
                send_answer(&socket, RELEASE, Some(&error));
                Ok(None)
            }
        }
    }
}

fn greet(
    mut socket: Socket,
    peer: libc::ucred,
    permit: Permit,
    deadline: Instant,
) -> Result<Box<dyn Session>> {
    let permit = Arc::new(permit);
    socket.permit = Some(permit.clone());
    let client = Identity {
        name: format!("process {} of user {}", peer.pid, peer.uid),
        scif_node: None,
        user: Some(peer.uid),
        process: Some(peer.pid as u32),
    };
    let taken = receive_hello(socket.as_fd(), deadline)
        .and_then(|file| ClientFile::new(file, permit))
        .and_then(|file| Ok((Shared::map(file.as_fd())?, file)));
    send_answer(&socket, RELEASE, taken.as_ref().err());
    let (shared, file) = taken.map_err(|error| error.during(&client.name))?;
    Ok(Box::new(UnixSession::new(client, socket, shared, file)))
}

impl AsFd for UnixListener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for UnixListener {
    fn drop(&mut self) {
        if fs::symlink_metadata(&self.path).is_ok_and(|found| found.ino() == self.inode) {
            // A name that stays behind blocks nobody.
            let _ = fs::remove_file(&self.path);
        }
    }
}
