//! One send or receive, from its first frame to its last byte.

use super::frame::{Frame, Identity, Message};
use super::peers::Peers;
use super::wire::{Fault, Wire};
use crate::buffer::Buffer;
use crate::topology::Rank;

/// The most that is registered for one transfer at a time. Every fabric can write this much.
const PIECE_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Unsent,
    AwaitingReady,
    /// The write is posted, and its `Written` is not.
    Unconfirmed,
    Writing,
    AwaitingMessage,
    Unexposed,
    /// With the key that the sender has yet to be given.
    Exposed(u32),
    AwaitingWritten,
    Done,
}

pub struct Transfer {
    pub peer: Rank,
    message: Message,
    /// What is still to move.
    rest: Buffer,
    state: State,
}

impl Transfer {
    #[inline]
    pub fn new(is_send: bool, peer: Rank, buffer: Buffer, of: Identity) -> Self {
        let length = buffer.length() as u64;
        Self {
            peer,
            message: Message { of, length },
            rest: buffer,
            state: if is_send {
                State::Unsent
            } else {
                State::AwaitingMessage
            },
        }
    }

    /// Its next step is a write, which only `write` takes.
    pub fn awaits_ready(&self) -> bool {
        self.state == State::AwaitingReady
    }

    /// Takes it as far as it can go without writing. True when it is done.
    #[inline(always)]
    pub fn advance(&mut self, peers: &mut Peers, wire: &mut impl Wire) -> Result<bool, Fault> {
        let is_short = self.message.is_short();
        let payload = if is_short {
            self.rest
        } else {
            Buffer::default()
        };
        let (has_passed, next) = match self.state {
            State::Unsent => (
                peers.send(wire, self.peer, Frame::Message(self.message), payload)?,
                State::AwaitingReady,
            ),
            State::AwaitingMessage => (
                peers.consume(self.peer, self.message, payload)?,
                State::Unexposed,
            ),
            _ => return self.move_pieces(peers, wire),
        };
        match (has_passed, is_short) {
            (true, true) => Ok(true),
            (false, _) => self.check_peer(peers).map(|()| false),
            (true, false) => {
                self.state = next;
                self.move_pieces(peers, wire)
            }
        }
    }

    /// Writes the next piece, if the peer is ready for it. True when the transfer is done.
    #[inline(never)]
    pub fn write(&mut self, peers: &mut Peers, wire: &mut impl Wire) -> Result<bool, Fault> {
        if let Some((address, key)) = peers.all[self.peer].ready
            && wire.write(self.peer, self.piece(), address, key)?
        {
            peers.all[self.peer].ready = None;
            self.state = State::Unconfirmed;
        }
        self.move_pieces(peers, wire)
    }

    /// For a transfer that waits for its peer.
    #[inline]
    fn check_peer(&self, peers: &Peers) -> Result<(), Fault> {
        match &peers.all[self.peer] {
            peer if peer.is_lost => Err(Fault::Lost(self.peer)),
            peer if peer.has_finished => Err(Fault::Mismatch(self.peer)),
            _ => Ok(()),
        }
    }

    fn piece(&self) -> Buffer {
        self.rest.part(0, self.rest.length().min(PIECE_BYTES))
    }

    #[inline(never)]
    fn move_pieces(&mut self, peers: &mut Peers, wire: &mut impl Wire) -> Result<bool, Fault> {
        while let Some(next) = self.step(peers, wire)? {
            self.state = next;
        }
        match self.state {
            State::Done => Ok(true),
            // It is only waiting for its own completion.
            State::Writing => Ok(false),
            _ => self.check_peer(peers).map(|()| false),
        }
    }

    /// `None` if it must wait.
    fn step(&mut self, peers: &mut Peers, wire: &mut impl Wire) -> Result<Option<State>, Fault> {
        let (peer, piece, nothing) = (self.peer, self.piece(), Buffer::default());
        Ok(match self.state {
            State::Unconfirmed => {
                (peers.send(wire, peer, Frame::Written, nothing)?).then_some(State::Writing)
            }
            State::Writing => {
                (!wire.is_writing(peer)).then(|| self.pass(piece, State::AwaitingReady))
            }
            State::Unexposed if peers.all[peer].is_lost => None,
            State::Unexposed => Some(State::Exposed(wire.expose(peer, piece)?)),
            State::Exposed(key) => {
                let ready = Frame::Ready {
                    key,
                    address: piece.address(),
                };
                (peers.send(wire, peer, ready, nothing)?).then_some(State::AwaitingWritten)
            }
            State::AwaitingWritten => std::mem::take(&mut peers.all[peer].has_written).then(|| {
                wire.conceal(peer);
                self.pass(piece, State::Unexposed)
            }),
            State::Unsent | State::AwaitingMessage | State::AwaitingReady | State::Done => None,
        })
    }

    /// Returns `next`, unless that was all.
    fn pass(&mut self, moved: Buffer, next: State) -> State {
        let left = self.rest.length() - moved.length();
        self.rest = self.rest.part(moved.length(), left);
        if left == 0 { State::Done } else { next }
    }
}
