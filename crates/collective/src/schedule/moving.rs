//! The operations that only move data.

use std::ops::Range;

use super::patterns::chunks;
use super::plan::{Plan, Span, Step};
use crate::call::Parts;
use crate::topology::{Rank, Topology};

/// From this size on, bytes cost more than messages.
pub const LONG_VECTOR: usize = 32 * 1024;
/// Up to these sizes, the parts of several ranks are worth copying into one message.
const PACKED_PART: usize = 4096;
pub const PACKED_ALLTOALL_PART: usize = 256;

/// A buffer with a part for each rank.
#[derive(Clone, Copy)]
pub struct Divided<'a>(pub Span, pub Parts<'a>);

impl Divided<'_> {
    pub fn of(self, rank: Rank) -> Span {
        self.0.part(self.1.of(rank))
    }

    /// The size of each part, if they are equal and at most `limit`.
    fn short_size(self, limit: usize) -> Option<usize> {
        match self.1 {
            Parts::Equal(size) if size <= limit => Some(size),
            _ => None,
        }
    }
}

/// Equal parts in scratch memory, in the tree order.
#[derive(Clone, Copy)]
struct Packed<'a> {
    topology: &'a Topology,
    root: Rank,
    all: Span,
    size: usize,
}

impl<'a> Packed<'a> {
    fn new(plan: &mut Plan, topology: &'a Topology, root: Rank, size: usize) -> Self {
        Self {
            topology,
            root,
            all: plan.scratch(topology.ranks() * size),
            size,
        }
    }

    fn places(self, start: usize, end: usize) -> Span {
        self.all.between(start * self.size, end * self.size)
    }

    fn of_hosts(self, leaders: Range<usize>) -> Span {
        let start = |leader| self.topology.start_of_host(self.root, leader);
        self.places(start(leaders.start), start(leaders.end))
    }

    fn of_local(self, members: Range<usize>) -> Span {
        let start = self.topology.start_of_local(self.root);
        self.places(start + members.start, start + members.end)
    }

    fn own(self) -> Span {
        let me = self.topology.local(self.root).me;
        self.of_local(me..me + 1)
    }

    fn each(self) -> impl Iterator<Item = (Rank, Span)> {
        let ranks = self.topology.in_tree_order(self.root).enumerate();
        ranks.map(move |(place, rank)| (rank, self.places(place, place + 1)))
    }
}

impl Plan {
    pub(super) fn barrier(&mut self, topology: &Topology) {
        let local = topology.local(0);
        self.up_the_tree(local, |_| Span::EMPTY);
        if let Some(leaders) = topology.leaders(0) {
            self.disseminate(leaders);
        }
        self.down_the_tree(local, |_| Span::EMPTY);
    }

    pub(super) fn broadcast(&mut self, topology: &Topology, root: Rank, vector: Span) {
        match topology.leaders(root) {
            // A tree would send it through the root's one adapter several times.
            Some(leaders)
                if !topology.is_one_host
                    && leaders.size > 2
                    && vector.length >= LONG_VECTOR * leaders.size =>
            {
                let chunks = chunks(vector, leaders, 1);
                self.down_the_tree(leaders, &chunks);
                self.share_by_ring(leaders, true, &chunks);
            }
            Some(leaders) => self.down_the_tree(leaders, |_| vector),
            None => {}
        }
        self.down_the_tree(topology.local(root), |_| vector);
    }

    /// `own` is this rank's target. Only the root has a source.
    pub(super) fn scatter(&mut self, topology: &Topology, root: Rank, source: Divided, own: Span) {
        let is_root = topology.me == root;
        let Some(size) = source.short_size(PACKED_PART) else {
            if !is_root {
                return self.receive(root, own);
            }
            self.one_by_one(others(topology).map(|rank| Step::Send(rank, source.of(rank))));
            return self.copy(own, source.of(root));
        };
        let packed = Packed::new(self, topology, root, size);
        if is_root {
            (packed.each()).for_each(|(rank, place)| self.copy(place, source.of(rank)));
        }
        if let Some(leaders) = topology.leaders(root) {
            self.down_the_tree(leaders, |it| packed.of_hosts(it));
        }
        self.down_the_tree(topology.local(root), |it| packed.of_local(it));
        match is_root {
            true => self.copy(own, source.of(root)),
            false => self.copy(own, packed.own()),
        }
    }

    /// `own` is this rank's source. Only the root has a target.
    pub(super) fn gather(&mut self, topology: &Topology, root: Rank, own: Span, target: Divided) {
        let is_root = topology.me == root;
        let Some(size) = target.short_size(PACKED_PART) else {
            if !is_root {
                return self.send(root, own);
            }
            self.one_by_one(others(topology).map(|rank| Step::Receive(rank, target.of(rank))));
            return self.copy(target.of(root), own);
        };
        let packed = Packed::new(self, topology, root, size);
        self.copy(packed.own(), own);
        self.up_the_tree(topology.local(root), |it| packed.of_local(it));
        if let Some(leaders) = topology.leaders(root) {
            self.up_the_tree(leaders, |it| packed.of_hosts(it));
        }
        if is_root {
            (packed.each()).for_each(|(rank, place)| self.copy(target.of(rank), place));
        }
    }

    pub(super) fn allgather(&mut self, topology: &Topology, own: Span, target: Divided) {
        let sizes = topology.in_tree_order(0).map(|rank| target.of(rank).length);
        // Where each place of the tree order begins, and where the last ends.
        let mut starts = std::mem::take(&mut self.spare_numbers);
        starts.clear();
        starts.push(0);
        sizes.for_each(|size| starts.push(starts[starts.len() - 1] + size));
        let total = starts[topology.ranks()];
        let mut placed = topology.in_tree_order(0).zip(&starts);
        let is_in_tree_order = placed.all(|(rank, &start)| {
            let (offset, size) = target.1.of(rank);
            offset == start || size == 0
        });
        let all = match is_in_tree_order {
            true => target.0.between(0, total),
            false => self.scratch(total),
        };
        let places = |start: usize, end: usize| all.between(starts[start], starts[end]);

        let (local, first) = (topology.local(0), topology.start_of_local(0));
        self.copy(places(first + local.me, first + local.me + 1), own);
        self.up_the_tree(local, |it| places(first + it.start, first + it.end));
        if let Some(leaders) = topology.leaders(0) {
            let start = |leader| topology.start_of_host(0, leader);
            let of_hosts = |it: Range<usize>| places(start(it.start), start(it.end));
            match total >= LONG_VECTOR * leaders.size {
                true => self.share_by_ring(leaders, false, of_hosts),
                false => self.share_by_doubling(leaders, of_hosts),
            }
        }
        self.down_the_tree(local, |_| all);
        for (place, rank) in topology.in_tree_order(0).enumerate() {
            self.copy(target.of(rank), places(place, place + 1));
        }
        drop(placed);
        self.spare_numbers = starts;
    }

    pub(super) fn alltoall(&mut self, topology: &Topology, source: Divided, target: Divided) {
        match target.short_size(PACKED_ALLTOALL_PART) {
            Some(size) if !topology.is_flat() => {
                self.alltoall_by_hosts(topology, source, target, size);
            }
            _ => {
                let everyone = topology.everyone();
                let sent = |it| Some(source.of(everyone.rank(it)));
                let received = |it| Some(target.of(everyone.rank(it)));
                self.pair_off(everyone, sent, received);
                self.copy(target.of(topology.me), source.of(topology.me));
            }
        }
    }

    /// The leader collects a row from each local rank, and trades blocks with the other leaders.
    fn alltoall_by_hosts(
        &mut self,
        topology: &Topology,
        source: Divided,
        target: Divided,
        size: usize,
    ) {
        let (local, ranks) = (topology.local(0), topology.ranks());
        let row_bytes = ranks * size;
        let rows = self.scratch(local.subtree(local.me).len() * row_bytes);
        let row = |member: usize| (member - local.me) * row_bytes;
        let of_members = |it: Range<usize>| rows.between(row(it.start), row(it.end));
        let own_row = || {
            let ranks = topology.in_tree_order(0).enumerate();
            ranks.map(|(place, rank)| (rank, rows.part((place * size, size))))
        };
        own_row().for_each(|(rank, place)| self.copy(place, source.of(rank)));
        self.up_the_tree(local, of_members);
        if let Some(leaders) = topology.leaders(0) {
            let columns = self.scratch(rows.length);
            let start = |leader| topology.start_of_host(0, leader);
            let block = |matrix: Span, leader| {
                let bytes = local.size * size;
                matrix.between(start(leader) * bytes, start(leader + 1) * bytes)
            };
            self.transpose(columns, rows, local.size, ranks);
            let (sent, received) = (|it| Some(block(columns, it)), |it| Some(block(rows, it)));
            self.pair_off(leaders, sent, received);
            self.copy(block(rows, leaders.me), block(columns, leaders.me));
            // Each block has a row for each local rank, and a column for each rank of its host.
            for leader in 0..leaders.size {
                let senders = start(leader + 1) - start(leader);
                let (to, from) = (block(columns, leader), block(rows, leader));
                self.transpose(to, from, local.size, senders);
            }
            self.transpose(rows, columns, ranks, local.size);
        }
        self.down_the_tree(local, of_members);
        own_row().for_each(|(rank, place)| self.copy(target.of(rank), place));
    }
}

pub fn others(topology: &Topology) -> impl Iterator<Item = Rank> {
    (0..topology.ranks()).filter(|it| *it != topology.me)
}
