//! `scatterv`, `gatherv` and `alltoallv` between hosts of several ranks.
//!
//! Only its sender and its receiver know a part's size. So each part gets a *slot* of a fixed size,
//! and the slots travel host by host as equal parts do. A slot states its part's size, and holds
//! the part if that fits. A longer part then goes straight to its rank.

use super::moving::{Divided, PACKED_ALLTOALL_PART, others};
use super::plan::{Plan, SIZE_BYTES, Span, Step};
use crate::call::Parts;
use crate::topology::{Rank, Topology};

/// An empty part takes a whole slot too, so this is less than an equal part may have.
const ROOTED_SLOT: usize = 1024;

fn fits(part: Span, slot_bytes: usize) -> bool {
    SIZE_BYTES + part.length <= slot_bytes
}

impl Plan {
    fn slots(&mut self, count: usize, slot_bytes: usize) -> Divided<'static> {
        let all = self.scratch(count * slot_bytes);
        self.steps.push(Step::Clear(all));
        Divided(all, Parts::Equal(slot_bytes))
    }

    fn fill_slot(&mut self, slot: Span, part: Span) {
        let (at, size) = (slot.between(0, SIZE_BYTES), part.length as u64);
        self.steps.push(Step::StateSize { at, size });
        if fits(part, slot.length) {
            self.copy(slot.part((SIZE_BYTES, part.length)), part);
        }
    }

    fn empty_slot(&mut self, slot: Span, part: Span, sender: Rank) {
        let (at, size) = (slot.between(0, SIZE_BYTES), part.length as u64);
        self.steps.push(Step::CheckSize { at, size, sender });
        if fits(part, slot.length) {
            self.copy(part, slot.part((SIZE_BYTES, part.length)));
        }
    }

    pub(super) fn scatter_in_slots(
        &mut self,
        topology: &Topology,
        root: Rank,
        source: Divided,
        own: Span,
    ) {
        let is_root = topology.me == root;
        let slots = self.slots(if is_root { topology.ranks() } else { 1 }, ROOTED_SLOT);
        if !is_root {
            self.scatter(topology, root, slots, slots.0);
            self.empty_slot(slots.0, own, root);
            if !fits(own, ROOTED_SLOT) {
                self.receive(root, own);
            }
            return;
        }
        others(topology).for_each(|rank| self.fill_slot(slots.of(rank), source.of(rank)));
        self.scatter(topology, root, slots, slots.of(root));
        let long = others(topology).filter(|it| !fits(source.of(*it), ROOTED_SLOT));
        self.one_by_one(long.map(|rank| Step::Send(rank, source.of(rank))));
        self.copy(own, source.of(root));
    }

    pub(super) fn gather_in_slots(
        &mut self,
        topology: &Topology,
        root: Rank,
        own: Span,
        target: Divided,
    ) {
        let is_root = topology.me == root;
        let slots = self.slots(if is_root { topology.ranks() } else { 1 }, ROOTED_SLOT);
        if !is_root {
            self.fill_slot(slots.0, own);
            self.gather(topology, root, slots.0, slots);
            if !fits(own, ROOTED_SLOT) {
                self.send(root, own);
            }
            return;
        }
        self.gather(topology, root, slots.of(root), slots);
        others(topology).for_each(|rank| self.empty_slot(slots.of(rank), target.of(rank), rank));
        let long = others(topology).filter(|it| !fits(target.of(*it), ROOTED_SLOT));
        self.one_by_one(long.map(|rank| Step::Receive(rank, target.of(rank))));
        self.copy(target.of(root), own);
    }

    pub(super) fn alltoall_in_slots(
        &mut self,
        topology: &Topology,
        source: Divided,
        target: Divided,
    ) {
        // The exchange reads all of its source before it writes its target.
        let slots = self.slots(topology.ranks(), PACKED_ALLTOALL_PART);
        others(topology).for_each(|rank| self.fill_slot(slots.of(rank), source.of(rank)));
        self.alltoall(topology, slots, slots);
        others(topology).for_each(|rank| self.empty_slot(slots.of(rank), target.of(rank), rank));
        let everyone = topology.everyone();
        let long = |buffer: Divided, member| {
            Some(buffer.of(everyone.rank(member))).filter(|it| !fits(*it, PACKED_ALLTOALL_PART))
        };
        self.pair_off(everyone, |it| long(source, it), |it| long(target, it));
        self.copy(target.of(topology.me), source.of(topology.me));
    }
}
