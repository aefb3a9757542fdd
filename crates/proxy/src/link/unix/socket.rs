//! The socket after the handshake: a doorbell in each direction.

use std::io::IoSliceMut;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use rustix::io::Errno;
use rustix::net::{self, RecvAncillaryBuffer, RecvFlags, ReturnFlags, SendFlags, Shutdown};

use crate::link::quota::Permit;
use sys::fork::UnsharedFd;
use sys::thread;

pub struct Socket {
    descriptor: Option<UnsharedFd>,
    /// In the daemon, the client's. It is held until the socket is closed.
    pub permit: Option<Arc<Permit>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Heard {
    Nothing,
    Rings,
    HangUp,
    /// Closing a stranger's descriptor can block, and a read would close it.
    Descriptors,
}

impl Socket {
    pub fn new(socket: UnsharedFd) -> Self {
        // Or a read would skip an urgent byte unseen, and close the descriptors that came with it.
        let _ = net::sockopt::set_socket_oobinline(&socket, true);
        let (descriptor, permit) = (Some(socket), None);
        Self { descriptor, permit }
    }

    pub fn ring(&self) {
        // A full socket is readable already, and a hang-up is seen by `clear_doorbell`.
        let _ = net::send(self, &[0], SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
    }

    /// Takes some rings. False if the other end has gone, or does more than ring.
    pub fn clear_doorbell(&self) -> bool {
        matches!(self.read(), Heard::Nothing | Heard::Rings)
    }

    pub fn hang_up(&self) {
        // It fails only if the other end was first.
        let _ = net::shutdown(self, Shutdown::Both);
    }

    fn read(&self) -> Heard {
        let mut rings = [0; 64];
        let (into, no_room) = (IoSliceMut::new(&mut rings), RecvAncillaryBuffer::default());
        let flags = RecvFlags::DONTWAIT | RecvFlags::PEEK;
        match net::recvmsg(self, &mut [into], &mut { no_room }, flags) {
            Ok(seen) if seen.flags.contains(ReturnFlags::CTRUNC) => Heard::Descriptors,
            Ok(seen) if seen.bytes > 0 => {
                let _ = net::recv(self, &mut rings[..seen.bytes], RecvFlags::DONTWAIT);
                Heard::Rings
            }
            Err(Errno::AGAIN | Errno::INTR) => Heard::Nothing,
            _ => Heard::HangUp,
        }
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor
            .as_ref()
            .expect("only the drop takes it")
            .as_fd()
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        self.hang_up();
        let last = std::iter::repeat_with(|| self.read()).find(|&heard| heard != Heard::Rings);
        if let (Some(Heard::Descriptors), Some(socket)) = (last, self.descriptor.take()) {
            // Not by the drop of an `UnsharedFd`, which closes under a lock that all threads share.
            let socket = std::os::fd::IntoRawFd::into_raw_fd(socket);
            let permit = self.permit.take();
            let _ = thread::spawn("mpxyd-close", move || {
                // SAFETY: the descriptor is ours, and is not used again.
                unsafe { rustix::io::close(socket) };
                drop(permit);
            });
        }
    }
}
