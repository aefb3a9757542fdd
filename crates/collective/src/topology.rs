//! Which ranks share a host, and the teams that follow from it.

use std::collections::HashMap;
use std::ops::Range;

pub type Rank = usize;

/// A group as one of its ranks sees it. On a single host, each rank counts as a host of its own,
/// so that the algorithms between hosts do all the work.
pub struct Topology {
    pub(crate) me: Rank,
    /// The ranks, host by host.
    order: Vec<Rank>,
    /// Where each host begins in `order`, and where the last one ends.
    starts: Vec<usize>,
    /// Each rank's host, and its place in `order`.
    places: Vec<(usize, usize)>,
    /// The first rank of each host.
    leaders: Vec<Rank>,
    /// The last rank of each run of consecutive ranks on one host.
    run_ends: Vec<Rank>,
    pub(crate) is_one_host: bool,
    /// That host has fewer processors than ranks.
    pub(crate) is_crowded: bool,
}

impl Topology {
    /// `hosts` has a number for each rank, which is the same for the ranks of one host.
    /// `processors` are those of rank 0's host.
    pub fn new(me: Rank, hosts: &[u64], processors: usize) -> Self {
        let is_one_host = hosts.iter().all(|it| *it == hosts[0]);
        let (mut numbers, mut leaders) = (HashMap::new(), Vec::new());
        let mut places = Vec::new();
        for (rank, &host) in hosts.iter().enumerate() {
            let host = if is_one_host { rank as u64 } else { host };
            let number = *numbers.entry(host).or_insert_with(|| {
                leaders.push(rank);
                leaders.len() - 1
            });
            places.push((number, 0));
        }
        let mut order: Vec<Rank> = (0..hosts.len()).collect();
        order.sort_by_key(|&rank| places[rank].0);
        for (place, &rank) in order.iter().enumerate() {
            places[rank].1 = place;
        }
        let starts = leaders.iter().map(|&rank| places[rank].1);
        let ends_a_run =
            |&rank: &Rank| places.get(rank + 1).is_none_or(|it| it.0 != places[rank].0);
        Self {
            me,
            starts: starts.chain([hosts.len()]).collect(),
            run_ends: (0..hosts.len()).filter(ends_a_run).collect(),
            order,
            places,
            leaders,
            is_one_host,
            is_crowded: is_one_host && hosts.len() > processors,
        }
    }

    pub fn ranks(&self) -> usize {
        self.order.len()
    }

    /// No two ranks count as sharing a host.
    pub(crate) fn is_flat(&self) -> bool {
        self.leaders.len() == self.ranks()
    }

    fn host(&self, host: usize, root: Rank) -> Team<'_> {
        let ranks = &self.order[self.starts[host]..self.starts[host + 1]];
        let (roots_host, roots_place) = self.places[root];
        let first = match host == roots_host {
            true => roots_place - self.starts[host],
            false => 0,
        };
        let me = self.places[self.me].1.wrapping_sub(self.starts[host]);
        Team::new(ranks, first, ranks[first], me)
    }

    pub(crate) fn everyone(&self) -> Team<'_> {
        Team::new(&self.order, 0, 0, self.places[self.me].1)
    }

    /// This rank's host. Its leader comes first: the root, or else its lowest rank.
    pub(crate) fn local(&self, root: Rank) -> Team<'_> {
        self.host(self.places[self.me].0, root)
    }

    /// One rank of each host, from the root on. `None` if this rank is not among them.
    pub(crate) fn leaders(&self, root: Rank) -> Option<Team<'_>> {
        let (first, me) = (self.places[root].0, self.places[self.me].0);
        let team = Team::new(&self.leaders, first, root, me);
        (team.rank(team.me) == self.me).then_some(team)
    }

    /// Every rank, in the order of `leaders` and within that of `local`. This is the *tree order*,
    /// in which what lies below any rank is one stretch.
    pub(crate) fn in_tree_order(&self, root: Rank) -> impl Iterator<Item = Rank> {
        let (first, hosts) = (self.places[root].0, self.leaders.len());
        (0..hosts).flat_map(move |index| {
            let team = self.host((first + index) % hosts, root);
            (0..team.size).map(move |member| team.rank(member))
        })
    }

    /// Where the host of that member of `leaders` begins in the tree order.
    pub(crate) fn start_of_host(&self, root: Rank, leader: usize) -> usize {
        let (first, hosts) = (self.places[root].0, self.leaders.len());
        match first + leader {
            host if host <= hosts => self.starts[host] - self.starts[first],
            host => self.starts[host - hosts] + self.ranks() - self.starts[first],
        }
    }

    /// The same for this rank's host.
    pub(crate) fn start_of_local(&self, root: Rank) -> usize {
        let hosts = self.leaders.len();
        let leader = (self.places[self.me].0 + hosts - self.places[root].0) % hosts;
        self.start_of_host(root, leader)
    }

    /// This rank's run of consecutive ranks on one host: in order, and led by its last rank. Then
    /// the last ranks of all runs, with this run's as `me`.
    pub(crate) fn runs(&self) -> (Team<'_>, Team<'_>, Team<'_>) {
        let run = self.run_ends.partition_point(|&end| end < self.me);
        let first = run.checked_sub(1).map_or(0, |it| self.run_ends[it] + 1);
        let last = self.run_ends[run];
        let ranks = &self.order[self.places[first].1..=self.places[last].1];
        (
            Team::new(ranks, 0, first, self.me - first),
            Team::new(ranks, last - first, last, self.me - first),
            Team::new(&self.run_ends, 0, self.run_ends[0], run),
        )
    }
}

/// Some ranks, numbered from 0. Those numbers are its *members*, and also make a tree.
#[derive(Clone, Copy)]
pub(crate) struct Team<'a> {
    ranks: &'a [Rank],
    /// Where in `ranks` the numbering begins, and who takes that place.
    first: (usize, Rank),
    pub me: usize,
    pub size: usize,
    tree: Tree,
}

impl<'a> Team<'a> {
    fn new(ranks: &'a [Rank], first: usize, first_rank: Rank, me: usize) -> Self {
        let size = ranks.len();
        Self {
            ranks,
            first: (first, first_rank),
            me: me
                .wrapping_add(if me < first { size } else { 0 })
                .wrapping_sub(first),
            size,
            tree: Tree::binomial(size),
        }
    }

    /// With a tree in which a member has up to seven children on each level.
    pub fn widened(self) -> Self {
        let tree = Tree {
            digit_bits: 3,
            ..self.tree
        };
        Self { tree, ..self }
    }

    /// A number of up to twice the size, taken round the ring.
    pub fn wrap(self, member: usize) -> usize {
        member - if member < self.size { 0 } else { self.size }
    }

    pub fn rank(self, member: usize) -> Rank {
        match member {
            0 => self.first.1,
            _ => self.ranks[self.wrap(self.first.0 + member)],
        }
    }

    /// The member that many places further round the ring.
    pub fn after(self, distance: usize) -> usize {
        self.wrap(self.me + distance)
    }

    pub fn before(self, distance: usize) -> usize {
        self.after(self.size - distance)
    }

    pub fn parent(self) -> Option<usize> {
        self.tree.parent(self.me)
    }

    pub fn children(self) -> impl DoubleEndedIterator<Item = usize> {
        self.tree.children(self.me)
    }

    pub fn subtree(self, member: usize) -> Range<usize> {
        self.tree.subtree(member)
    }
}

/// A member's parent has the same number, with the lowest digit that is not 0 cleared.
#[derive(Clone, Copy)]
pub(crate) struct Tree {
    size: usize,
    digit_bits: u32,
}

impl Tree {
    pub fn binomial(size: usize) -> Self {
        let digit_bits = 1;
        Self { size, digit_bits }
    }

    /// The place value of that digit.
    fn lowest_place(self, member: usize) -> usize {
        1 << (member.trailing_zeros() / self.digit_bits * self.digit_bits)
    }

    pub fn parent(self, member: usize) -> Option<usize> {
        (member > 0).then(|| member & !((self.lowest_place(member) << self.digit_bits) - 1))
    }

    /// From the smallest subtree to the largest.
    pub fn children(self, member: usize) -> impl DoubleEndedIterator<Item = usize> {
        let (below, radix) = (self.subtree(member).len(), 1 << self.digit_bits);
        let places = doublings(below).filter(move |it| self.lowest_place(*it) == *it);
        let distances = places.flat_map(move |place| (1..radix).map(move |digit| digit * place));
        (distances.filter(move |it| *it < below)).map(move |it| member + it)
    }

    fn subtree(self, member: usize) -> Range<usize> {
        match member {
            0 => 0..self.size,
            _ => member..self.size.min(member + self.lowest_place(member)),
        }
    }
}

/// The powers of two below `limit`.
pub(crate) fn doublings(limit: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..limit.next_power_of_two().ilog2()).map(|exponent| 1 << exponent)
}
