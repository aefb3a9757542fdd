//! The port at the other end of a link, and what waits to be sent to it.

use std::collections::VecDeque;
use std::net::SocketAddrV4;
use std::time::{Duration, Instant};

use super::connection::{Connection, Connections};
use super::frame::{Header, Note, State};
use crate::local::grant::DomainId;

/// In a dialogue a note waits this long for the answer, which saves both ends a frame.
const ANSWER_PATIENCE: Duration = Duration::from_micros(30);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// The peer waits for the note.
    Soon,
    /// The next frame or the next tick will do.
    Later,
}

pub struct Peer {
    /// The number of its link, which is also what `local` knows it by.
    pub link: u32,
    pub address: SocketAddrV4,
    /// The consumer has connected a queue pair to it, or made an address handle for it.
    pub is_accepted: bool,
    /// The protection domains whose datagram queue pairs hear it.
    pub domains: Vec<DomainId>,
    /// Whole frames that must go before any other.
    pub backlog: VecDeque<(Header, Vec<u8>)>,
    /// The queue pairs that wait for room, in their turn.
    pub blocked: VecDeque<u32>,
    /// The queue pairs that may owe a note, by urgency.
    owing: [VecDeque<u32>; 2],
    /// When the urgent notes must go by themselves.
    pub notes_due: Option<Instant>,
    /// We have sent a request since a note last had to go by itself.
    pub is_in_dialogue: bool,
}

impl Peer {
    pub fn new(link: u32, address: SocketAddrV4) -> Self {
        Self {
            link,
            address,
            is_accepted: false,
            domains: Vec::new(),
            backlog: VecDeque::new(),
            blocked: VecDeque::new(),
            owing: Default::default(),
            notes_due: None,
            is_in_dialogue: false,
        }
    }

    pub fn owe_note(&mut self, connection: &mut Connection, urgency: Urgency) {
        connection.target.owes_note = true;
        if !std::mem::replace(&mut connection.is_listed[urgency as usize], true) {
            self.owing[urgency as usize].push_back(connection.number);
        }
        if urgency == Urgency::Soon && self.notes_due.is_none() {
            self.notes_due =
                Some(Instant::now() + ANSWER_PATIENCE * u32::from(self.is_in_dialogue));
        }
    }

    /// The most urgent note that is owed, down to `least`.
    pub fn next_note(&mut self, connections: &mut Connections, least: Urgency) -> Option<Note> {
        for (urgency, list) in self.owing[..=least as usize].iter_mut().enumerate() {
            while let Some(number) = list.pop_front() {
                if urgency == Urgency::Soon as usize && list.is_empty() {
                    self.notes_due = None;
                }
                if let Some(connection) = connections.get_mut(number) {
                    connection.is_listed[urgency] = false;
                    if connection.target.owes_note {
                        return Some(connection.note(State::Open));
                    }
                }
            }
        }
        None
    }

    pub fn block(&mut self, connection: &mut Connection, keeps_place: bool) {
        match std::mem::replace(&mut connection.is_blocked, true) {
            true => {}
            false if keeps_place => self.blocked.push_front(connection.number),
            false => self.blocked.push_back(connection.number),
        }
    }

    pub fn needs_attention(&self) -> bool {
        !(self.backlog.is_empty()
            && self.blocked.is_empty()
            && self.owing.iter().all(VecDeque::is_empty))
    }
}
