//! The operations that combine data. The order of combining depends only on the group, the root
//! and the size, and never on who arrives first.
//!
//! `input` is never written, unless it is also the `output`.

use std::ops::Range;

use super::moving::LONG_VECTOR;
use super::patterns::{chunks, only};
use super::plan::{Plan, Span};
use crate::call::Parts;
use crate::topology::{Rank, Team, Topology, doublings};

fn is_long(vector: Span, team: Team) -> bool {
    const SHORTEST_CHUNK: usize = 1024;
    team.size > 1 && vector.length >= LONG_VECTOR.max(SHORTEST_CHUNK * team.size)
}

impl Plan {
    /// Returns where the first member has the result: in `output`, or in `input` if it is alone.
    fn combine_up_the_tree(&mut self, team: Team, mut input: Span, output: Span) -> Span {
        let mut spare = None;
        for child in team.children() {
            let arrival = match input == output {
                true => *spare.get_or_insert_with(|| self.scratch(output.length)),
                false => output,
            };
            self.receive(team.rank(child), arrival);
            self.combine(output, input, arrival);
            input = output;
        }
        if let Some(parent) = team.parent() {
            self.send(team.rank(parent), input);
            self.wait();
        }
        input
    }

    /// Recursive doubling. Members beyond a power of two hand their vectors to a partner.
    fn combine_by_doubling(&mut self, team: Team, mut input: Span, output: Span) {
        let power = 1 << team.size.ilog2();
        let partner = Some(team.me ^ power).filter(|it| *it < team.size);
        if team.me >= power {
            self.send(team.rank(team.me - power), input);
            self.wait();
            self.receive(team.rank(team.me - power), output);
            return self.wait();
        }
        let arrival = self.scratch(output.length);
        if let Some(partner) = partner {
            self.receive(team.rank(partner), arrival);
            self.combine(output, input, arrival);
            input = output;
        }
        for distance in doublings(power) {
            let other = team.rank(team.me ^ distance);
            self.exchange((other, input), (other, arrival));
            // Both take the operands in one order, or a NaN or a zero's sign could differ.
            match team.me & distance {
                0 => self.combine(output, input, arrival),
                _ => self.combine(output, arrival, input),
            }
            input = output;
        }
        self.copy(output, input);
        if let Some(partner) = partner {
            self.send(team.rank(partner), output);
            self.wait();
        }
    }

    /// Leaves each member's own chunk of the result in `output`. The team has at least two.
    fn combine_by_ring(
        &mut self,
        team: Team,
        input: impl Fn(Range<usize>) -> Span,
        output: impl Fn(Range<usize>) -> Span,
    ) {
        let longest = (0..team.size).map(|it| input(only(it)).length).max();
        let is_in_place = input(0..team.size) == output(0..team.size);
        let spare = is_in_place.then(|| self.scratch(longest.unwrap_or(0)));
        let (to, from) = (team.rank(team.after(1)), team.rank(team.before(1)));
        let mut sent = input(only(team.before(1)));
        for distance in 2..=team.size {
            let chunk = only(team.before(distance));
            let (own, combined) = (input(chunk.clone()), output(chunk));
            let arrival = spare.map_or(combined, |it| it.between(0, own.length));
            self.exchange((to, sent), (from, arrival));
            self.combine(combined, arrival, own);
            sent = combined;
        }
    }

    pub(super) fn reduce(
        &mut self,
        topology: &Topology,
        root: Rank,
        (input, output): (Span, Option<Span>),
        element_bytes: usize,
    ) {
        let output = output.unwrap_or_else(|| self.scratch(input.length));
        let mut input = self.combine_up_the_tree(topology.local(root), input, output);
        match topology.leaders(root) {
            Some(leaders) if leaders.size > 2 && is_long(input, leaders) => {
                let combined = chunks(output, leaders, element_bytes);
                self.combine_by_ring(leaders, chunks(input, leaders, element_bytes), &combined);
                self.up_the_tree(leaders, &combined);
                input = output;
            }
            Some(leaders) => input = self.combine_up_the_tree(leaders, input, output),
            None => {}
        }
        if topology.me == root {
            self.copy(output, input);
        }
    }

    pub(super) fn allreduce(
        &mut self,
        topology: &Topology,
        (input, output): (Span, Span),
        element_bytes: usize,
    ) {
        let local = topology.local(0);
        let input = self.combine_up_the_tree(local, input, output);
        match topology.leaders(0) {
            // Ranks that take turns gain nothing from a ring, and each turn would find a cold cache.
            Some(leaders) if topology.is_crowded && is_long(input, leaders) => {
                self.combine_up_the_tree(leaders, input, output);
                self.down_the_tree(leaders, |_| output);
            }
            // Each level of a tree costs them one more turn.
            Some(leaders) if topology.is_crowded && input.length < LONG_VECTOR => {
                self.combine_up_the_tree(leaders.widened(), input, output);
                self.down_the_tree(leaders.widened(), |_| output);
            }
            Some(leaders) if is_long(input, leaders) => {
                let combined = chunks(output, leaders, element_bytes);
                self.combine_by_ring(leaders, chunks(input, leaders, element_bytes), &combined);
                self.share_by_ring(leaders, false, &combined);
            }
            Some(leaders) => self.combine_by_doubling(leaders, input, output),
            None => {}
        }
        self.down_the_tree(local, |_| output);
    }

    pub(super) fn reduce_scatter(
        &mut self,
        topology: &Topology,
        (input, output): (Span, Span),
        parts: Parts,
        element_bytes: usize,
    ) {
        let (combined, everyone) = (self.scratch(input.length), topology.everyone());
        if topology.is_flat() && is_long(input, everyone) {
            let of = |vector: Span| {
                move |ranks: Range<usize>| {
                    let (offset, size) = parts.of(ranks.end - 1);
                    vector.between(parts.of(ranks.start).0, offset + size)
                }
            };
            self.combine_by_ring(everyone, of(input), of(combined));
        } else {
            self.allreduce(topology, (input, combined), element_bytes);
        }
        let own = combined.part(parts.of(topology.me));
        self.copy(output.between(0, own.length), own);
    }

    /// Hillis and Steele's scan. If there is `below`, it gets the result of the members before
    /// this one.
    fn scan_by_doubling(&mut self, team: Team, vector: Span, below: Option<Span>) {
        let arrival = self.scratch(vector.length);
        for distance in doublings(team.size) {
            if team.me + distance < team.size {
                self.send(team.rank(team.me + distance), vector);
            }
            if let Some(from) = team.me.checked_sub(distance) {
                self.receive(team.rank(from), arrival);
                self.combine(vector, arrival, vector);
                match below {
                    Some(below) if distance == 1 => self.copy(below, arrival),
                    Some(below) => self.combine(below, arrival, below),
                    None => {}
                }
            }
            self.wait();
        }
    }

    /// Each run of ranks on one host scans by itself, and then adds what the earlier runs have.
    pub(super) fn scan(&mut self, topology: &Topology, (input, output): (Span, Span)) {
        let (run, from_its_end, ends) = topology.runs();
        self.copy(output, input);
        self.scan_by_doubling(run, output, None);
        let below = (ends.me > 0 && run.size > 1).then(|| self.scratch(output.length));
        let is_end = from_its_end.me == 0;
        if is_end {
            self.scan_by_doubling(ends, output, below);
        }
        if let Some(below) = below {
            self.down_the_tree(from_its_end, |_| below);
            if !is_end {
                self.combine(output, below, output);
            }
        }
    }
}
