//! One send or receive, from its first frame to its last byte.

use super::frame::Frame;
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
    message: Frame,
    /// What is still to move.
    rest: Buffer,
    state: State,
}

impl Transfer {
    pub fn new(
        is_send: bool,
        peer: Rank,
        buffer: Buffer,
        (sequence, signature): (u32, u64),
    ) -> Self {
        let length = buffer.length() as u64;
        Self {
            peer,
            message: Frame::Message {
                sequence,
                signature,
                length,
            },
            rest: buffer,
            state: if is_send {
                State::Unsent
            } else {
                State::AwaitingMessage
            },
        }
    }

    /// Takes it as far as it can go. True when it is done.
    pub fn advance(&mut self, peers: &mut Peers, wire: &mut impl Wire) -> Result<bool, Fault> {
        while let Some(next) = self.step(peers, wire)? {
            self.state = next;
        }
        let peer = &peers.all[self.peer];
        match self.state {
            State::Done => Ok(true),
            // It is only waiting for its own completion.
            State::Writing => Ok(false),
            _ if peer.is_lost => Err(Fault::Lost(self.peer)),
            _ if peer.has_finished => Err(Fault::Mismatch(self.peer)),
            _ => Ok(false),
        }
    }

    /// `None` if it must wait.
    fn step(&mut self, peers: &mut Peers, wire: &mut impl Wire) -> Result<Option<State>, Fault> {
        let (peer, nothing) = (self.peer, Buffer::default());
        let payload = self
            .rest
            .part(0, self.message.payload_bytes().min(self.rest.length()));
        let piece = self.rest.part(0, self.rest.length().min(PIECE_BYTES));
        Ok(match self.state {
            State::Unsent => (peers.send(wire, peer, self.message, payload)?)
                .then(|| self.pass(payload, State::AwaitingReady)),
            State::AwaitingReady => match peers.all[peer].ready {
                Some((address, key)) if wire.write(peer, piece, address, key)? => {
                    peers.all[peer].ready = None;
                    Some(State::Unconfirmed)
                }
                _ => None,
            },
            State::Unconfirmed => {
                (peers.send(wire, peer, Frame::Written, nothing)?).then_some(State::Writing)
            }
            State::Writing => {
                (!wire.is_writing(peer)).then(|| self.pass(piece, State::AwaitingReady))
            }
            State::AwaitingMessage => (peers.consume(peer, self.message, payload)?)
                .then(|| self.pass(payload, State::Unexposed)),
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
            State::Done => None,
        })
    }

    /// Returns `next`, unless that was all.
    fn pass(&mut self, moved: Buffer, next: State) -> State {
        let left = self.rest.length() - moved.length();
        self.rest = self.rest.part(moved.length(), left);
        if left == 0 { State::Done } else { next }
    }
}
