//! The first bytes each way, which no release may change.
//!
//! The client names its release, and passes its file. The daemon names its own, and says why it
//! refuses the client, or nothing. Each text is filled up with zeros.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};

use crate::link::waiting::{await_input, gone, poll};
use fabric::logging::printable;
use sys::RELEASE;
use sys::error::{Error, ErrorKind, Result};
use sys::hand_over;

const MARK: &[u8; 8] = b"mpxyd 2\n";
const HELLO_BYTES: usize = MARK.len() + 32;
const ANSWER_BYTES: usize = 256;

fn message(release: &str, refusal: &str) -> [u8; ANSWER_BYTES] {
    let mut bytes = [0; ANSWER_BYTES];
    let (hello, rest) = bytes.split_at_mut(HELLO_BYTES);
    let name = MARK.iter().copied().chain(release.bytes());
    let places = (hello.iter_mut().zip(name)).chain(rest.iter_mut().zip(refusal.bytes()));
    places.for_each(|(place, byte)| *place = byte);
    bytes
}

fn text(bytes: &[u8]) -> String {
    let before_zeros = bytes.split(|&byte| byte == 0).next().unwrap_or_default();
    printable(String::from_utf8_lossy(before_zeros))
}

/// `ours` says which end this is.
fn check_release(hello: &[u8], ours: &str) -> Result<()> {
    let theirs = match hello.strip_prefix(MARK).map(text) {
        Some(release) if release == RELEASE => return Ok(()),
        Some(release) => format!("it is release {release}"),
        None => "it names no release, as an older one would".into(),
    };
    let cause = format!(
        "{theirs}, and {ours} is release {RELEASE}; a client and mpxyd must be of one release"
    );
    Err(Error::new(ErrorKind::Unreachable, cause))
}

pub fn send_hello(
    socket: impl AsFd,
    release: &str,
    file: BorrowedFd<'_>,
) -> rustix::io::Result<()> {
    let hello = &message(release, "")[..HELLO_BYTES];
    match hand_over::send(socket.as_fd(), hello, &[file]) {
        // A daemon that has refused us already has said why.
        Ok(_) | Err(Errno::PIPE) => Ok(()),
        Err(error) => Err(error),
    }
}

/// Returns the client's file.
pub fn receive_hello(socket: BorrowedFd<'_>, deadline: Instant) -> Result<OwnedFd> {
    let mut hello = [0; HELLO_BYTES];
    let descriptors = loop {
        match hand_over::receive(socket, &mut hello) {
            Ok((0, _)) => return Err(gone("it")),
            Ok((_, descriptors)) => break descriptors,
            Err(Errno::AGAIN | Errno::INTR) => await_input(socket, deadline)?,
            Err(error) => return Err(Error::system("taking its descriptor", error)),
        }
    };
    check_release(&hello, "this daemon")?;
    let [file] = (descriptors.try_into())
        .map_err(|_| Error::new(ErrorKind::Invalid, "it did not pass one descriptor"))?;
    Ok(file)
}

pub fn send_answer(socket: impl AsFd, release: &str, refusal: Option<&Error>) {
    let answer = message(release, &refusal.map(Error::to_string).unwrap_or_default());
    // First bytes always have room, so it fails only if the client has gone.
    let _ = net::send(socket, &answer, SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
}

/// Waits for as long as the daemon lives, as for any reply.
pub fn receive_answer(socket: BorrowedFd<'_>) -> Result<()> {
    let mut answer = [0; ANSWER_BYTES];
    while let Err(Errno::AGAIN | Errno::INTR) = net::recv(socket, &mut answer, RecvFlags::DONTWAIT)
    {
        poll(socket, PollFlags::IN, Duration::MAX);
    }
    let (hello, refusal) = answer.split_at(HELLO_BYTES);
    check_release(hello, "this library").map_err(|error| match hello[0] {
        0 => error.during("it has hung up"),
        _ => error,
    })?;
    match text(refusal) {
        cause if cause.is_empty() => Ok(()),
        cause => Err(Error::new(ErrorKind::Exhausted, cause).during("it refuses this client")),
    }
}
