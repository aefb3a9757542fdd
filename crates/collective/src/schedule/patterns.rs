//! The known ways for a team to pass data round: trees, dissemination and rings.
//!
//! A `stretch` gives the one span that holds the data of a range of members.

use std::ops::Range;

use super::plan::{Plan, Span, Step};
use crate::topology::{Team, doublings};

/// A vector in as many nearly equal chunks as the team has members, cut between elements.
pub fn chunks(vector: Span, team: Team, element_bytes: usize) -> impl Fn(Range<usize>) -> Span {
    let (elements, members) = (vector.length / element_bytes, team.size);
    let start = move |member| elements * member / members * element_bytes;
    move |range| vector.between(start(range.start), start(range.end))
}

pub fn only(member: usize) -> Range<usize> {
    member..member + 1
}

impl Plan {
    /// Each member gets its subtree's stretch from its parent, and passes on its children's.
    pub(super) fn down_the_tree(&mut self, team: Team, stretch: impl Fn(Range<usize>) -> Span) {
        if let Some(parent) = team.parent() {
            self.receive(team.rank(parent), stretch(team.subtree(team.me)));
            self.wait();
        }
        for child in team.children().rev() {
            self.send(team.rank(child), stretch(team.subtree(child)));
        }
        self.wait();
    }

    pub(super) fn up_the_tree(&mut self, team: Team, stretch: impl Fn(Range<usize>) -> Span) {
        for child in team.children() {
            self.receive(team.rank(child), stretch(team.subtree(child)));
        }
        self.wait();
        if let Some(parent) = team.parent() {
            self.send(team.rank(parent), stretch(team.subtree(team.me)));
            self.wait();
        }
    }

    /// Ends once every member has begun it.
    pub(super) fn disseminate(&mut self, team: Team) {
        for distance in doublings(team.size) {
            let (to, from) = (team.after(distance), team.before(distance));
            self.exchange((team.rank(to), Span::EMPTY), (team.rank(from), Span::EMPTY));
        }
    }

    /// Bruck's allgather: what a member holds doubles with each exchange.
    pub(super) fn share_by_doubling(&mut self, team: Team, stretch: impl Fn(Range<usize>) -> Span) {
        for distance in doublings(team.size) {
            let count = distance.min(team.size - distance);
            let (to, from) = (team.before(distance), team.after(distance));
            let head = |first: usize| stretch(first..team.size.min(first + count));
            let (sent, received) = (head(team.me), head(from));
            self.exchange((team.rank(to), sent), (team.rank(from), received));
            // A range that passes the last member goes on at the first.
            let tail = |first: usize| (first + count).checked_sub(team.size).filter(|it| *it > 0);
            if let Some(end) = tail(team.me) {
                self.send(team.rank(to), stretch(0..end));
            }
            if let Some(end) = tail(from) {
                self.receive(team.rank(from), stretch(0..end));
            }
            self.wait();
        }
    }

    /// Each member's stretch goes once round the ring, which stops short of a first member that
    /// `has_all` already.
    pub(super) fn share_by_ring(
        &mut self,
        team: Team,
        has_all: bool,
        stretch: impl Fn(Range<usize>) -> Span,
    ) {
        let (to, from) = (team.after(1), team.before(1));
        for turn in 0..team.size - 1 {
            if !(has_all && to == 0) {
                self.send(team.rank(to), stretch(only(team.before(turn))));
            }
            if !(has_all && team.me == 0) {
                self.receive(team.rank(from), stretch(only(team.before(turn + 1))));
            }
            self.wait();
        }
    }

    /// Each member deals with every other. `sent` and `received` give the spans for a member, if
    /// there is a message.
    pub(super) fn pair_off(
        &mut self,
        team: Team,
        sent: impl Fn(usize) -> Option<Span>,
        received: impl Fn(usize) -> Option<Span>,
    ) {
        for distance in 1..team.size {
            let (to, from) = (team.after(distance), team.before(distance));
            if let Some(span) = sent(to) {
                self.send(team.rank(to), span);
            }
            if let Some(span) = received(from) {
                self.receive(team.rank(from), span);
            }
            self.pace(distance);
        }
        self.wait();
    }

    /// A root's sends or receives, each with another rank.
    pub(super) fn one_by_one(&mut self, transfers: impl Iterator<Item = Step>) {
        for (count, transfer) in (1..).zip(transfers) {
            self.steps.push(transfer);
            self.pace(count);
        }
    }

    /// Keeps a round small, since each long message in it holds a registration.
    fn pace(&mut self, peers_so_far: usize) {
        const PEERS_AT_ONCE: usize = 8;
        if peers_so_far.is_multiple_of(PEERS_AT_ONCE) {
            self.wait();
        }
    }
}
