//! Finds a call's data in its buffers, in place or not.

use super::moving::Divided;
use super::plan::{Plan, Span};
use crate::call::Call;
use crate::topology::Topology;

/// The lengths are those of the buffers that this rank has, and are exactly what the call needs.
/// Returns the call's signature.
pub fn schedule(
    plan: &mut Plan,
    topology: &Topology,
    call: Call,
    (source_bytes, target_bytes): (Option<usize>, Option<usize>),
) -> u64 {
    let (source, target) = (
        source_bytes.map(Span::source),
        target_bytes.map(Span::target),
    );
    let input = source.or(target).unwrap_or(Span::EMPTY);
    let output = target.unwrap_or(Span::EMPTY);
    let element_bytes = call.reduction().map_or(1, |it| it.element_bytes());
    let me = topology.me;
    plan.clear();
    match call {
        Call::Barrier => plan.barrier(topology),
        Call::Broadcast(root) => plan.broadcast(topology, root, output),
        Call::Scatter(root, parts) => {
            let all = Divided(input, parts);
            plan.scatter(topology, root, all, target.unwrap_or_else(|| all.of(me)));
        }
        Call::Gather(root, parts) => {
            let all = Divided(output, parts);
            plan.gather(topology, root, source.unwrap_or_else(|| all.of(me)), all);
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
            plan.alltoall(topology, source, target);
        }
        Call::Reduce(root, _) => plan.reduce(topology, root, (input, target), element_bytes),
        Call::Allreduce(_) => plan.allreduce(topology, (input, output), element_bytes),
        Call::ReduceScatter(parts, _) => {
            plan.reduce_scatter(topology, (input, output), parts, element_bytes);
        }
        Call::Scan(_) => plan.scan(topology, (input, output)),
    }
    call.signature(input.length)
}
