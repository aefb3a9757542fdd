//! Finds a call's data in its buffers, in place or not.

use super::moving::Divided;
use super::plan::{Lengths, Plan, Span};
use crate::call::Call;
use crate::topology::Topology;

pub(super) fn schedule(plan: &mut Plan, topology: &Topology, call: Call, lengths: Lengths) {
    let (source, target) = (lengths.0.map(Span::source), lengths.1.map(Span::target));
    let input = source.or(target).unwrap_or(Span::EMPTY);
    let output = target.unwrap_or(Span::EMPTY);
    let element_bytes = call.reduction().map_or(1, |it| it.element_bytes());
    let me = topology.me;
    let needs_slots = call.has_list() && !topology.is_flat();
    plan.clear();
    match call {
        Call::Barrier => plan.barrier(topology),
        Call::Broadcast(root) => plan.broadcast(topology, root, output),
        Call::Scatter(root, parts) => {
            let all = Divided(input, parts);
            let own = target.unwrap_or_else(|| all.of(me));
            match needs_slots {
                true => plan.scatter_in_slots(topology, root, all, own),
                false => plan.scatter(topology, root, all, own),
            }
        }
        Call::Gather(root, parts) => {
            let all = Divided(output, parts);
            let own = source.unwrap_or_else(|| all.of(me));
            match needs_slots {
                true => plan.gather_in_slots(topology, root, own, all),
                false => plan.gather(topology, root, own, all),
            }
        }
        Call::Allgather(parts) => {
            let all = Divided(output, parts);
            plan.allgather(topology, source.unwrap_or_else(|| all.of(me)), all);
        }
        Call::Alltoall(sent, received) => {
            let target = Divided(output, received);
            let source = source.map(|it| Divided(it, sent)).unwrap_or_else(|| {
                let copy = Divided(plan.scratch(output.length), received);
                (0..topology.ranks()).for_each(|rank| plan.copy(copy.of(rank), target.of(rank)));
                copy
            });
            match needs_slots {
                true => plan.alltoall_in_slots(topology, source, target),
                false => plan.alltoall(topology, source, target),
            }
        }
        Call::Reduce(root, _) => plan.reduce(topology, root, (input, target), element_bytes),
        Call::Allreduce(_) => plan.allreduce(topology, (input, output), element_bytes),
        Call::ReduceScatter(parts, _) => {
            plan.reduce_scatter(topology, (input, output), parts, element_bytes);
        }
        Call::Scan(_) => plan.scan(topology, (input, output)),
    }
    plan.signature = call.signature(input.length);
}
