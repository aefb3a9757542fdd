//! The daemon's socket in the file system, and the handshake on it.

use std::fs::{self, Permissions};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::Instant;

use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};

use super::HELLO;
use super::layout::CONTROL_BYTES;
use super::session::UnixSession;
use super::socket::Socket;
use crate::error::{Error, ErrorKind, Result};
use crate::fabric::hand_over;
use crate::fabric::remote_memory::RemoteMemory;
use crate::link::listener::{Door, Greeting};
use crate::link::{Listener, Session, await_input, gone};

const BACKLOG: i32 = 1024;
const FLAGS: SocketFlags = SocketFlags::CLOEXEC.union(SocketFlags::NONBLOCK);

struct UnixDoor {
    socket: OwnedFd,
    path: PathBuf,
    inode: u64,
}

/// Replaces a socket that nobody listens on. The name is removed again by the drop.
pub fn listen(path: &Path, group: Option<u32>, mode: u32) -> Result<Listener> {
    let step = format!("socket_path {}", path.display());
    let failed = |error: io::Error| Error::system(&step, error);
    let address = SocketAddrUnix::new(path).map_err(|error| failed(error.into()))?;
    remove_stale(path, &address).map_err(|error| error.during(&step))?;
    let bind = || {
        let socket = open()?;
        net::bind(&socket, &address)?;
        let (inode, path) = (fs::symlink_metadata(path)?.ino(), path.into());
        Ok(UnixDoor {
            socket,
            path,
            inode,
        })
    };
    // Nobody can connect before `listen`, whatever the first permissions are.
    let door = bind().map_err(failed)?;
    let group = group.unwrap_or_else(|| rustix::process::getegid().as_raw());
    std::os::unix::fs::lchown(path, None, Some(group))
        .map_err(|error| Error::system(&format!("socket_group {group}"), error))?;
    fs::set_permissions(path, Permissions::from_mode(mode)).map_err(failed)?;
    net::listen(&door.socket, BACKLOG).map_err(|error| failed(error.into()))?;
    Ok(Listener::new(door))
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

impl Door for UnixDoor {
    fn accept(&self) -> Result<Option<Greeting>> {
        match net::accept_with(&self.socket, FLAGS) {
            Ok(socket) => {
                let socket = Socket::new(socket.into());
                Ok(Some(Box::new(|deadline| greet(socket, deadline))))
            }
            Err(Errno::AGAIN | Errno::INTR | Errno::CONNABORTED) => Ok(None),
            Err(error) => Err(Error::system("accept", error)),
        }
    }
}

fn greet(socket: Socket, deadline: Instant) -> Result<Box<dyn Session>> {
    let peer =
        hand_over::credentials(&socket).map_err(|error| Error::system("SO_PEERCRED", error))?;
    let name = format!("process {} of user {}", peer.pid, peer.uid);
    let session = take_over(socket.as_fd(), deadline)
        .and_then(|(memory, file)| UnixSession::new(name.clone(), socket, memory, file));
    Ok(Box::new(session.map_err(|error| error.during(name))?))
}

fn take_over(socket: BorrowedFd<'_>, deadline: Instant) -> Result<(RemoteMemory, OwnedFd)> {
    let mut hello = [0; HELLO.len()];
    let descriptors = loop {
        match hand_over::receive(socket, &mut hello) {
            Ok((0, _)) => return Err(gone("it")),
            Ok((_, descriptors)) => break descriptors,
            Err(Errno::AGAIN | Errno::INTR) => await_input(socket, deadline)?,
            Err(error) => return Err(Error::system("taking its descriptors", error)),
        }
    };
    let (HELLO, Ok([memory, file])) = (hello, <[OwnedFd; 2]>::try_from(descriptors)) else {
        let cause = "its greeting is not that of this version of the library";
        return Err(Error::new(ErrorKind::Invalid, cause));
    };
    hand_over::check_sealed(file.as_fd(), CONTROL_BYTES)?;
    Ok((RemoteMemory::new(memory)?, file))
}

impl AsFd for UnixDoor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

impl Drop for UnixDoor {
    fn drop(&mut self) {
        if fs::symlink_metadata(&self.path).is_ok_and(|found| found.ino() == self.inode) {
            // A name that stays behind blocks nobody.
            let _ = fs::remove_file(&self.path);
        }
    }
}
