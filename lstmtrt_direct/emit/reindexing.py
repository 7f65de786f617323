"""Keeps TensorRT-RTX from taking one entry of a tensor for another. `Backend.confuses_entries` describes the fault.

The remedy is a gather that changes nothing. It is fused, and all that lies behind it is computed for an index of its
own. To see what a plan computes, read the kernels' source that it holds.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ..schema import Dim, Graph, Node, Value, compose, dims, ops
from ..schema.base import TensorType
from .network import Network

_MOST_UNROLLED = 8  # TensorRT-RTX 1.5 stops at 6
_SLICE = None


def reindexed(net: Network, x: Value, axes: Iterable[int]) -> Value:
    for axis in axes:
        x = x.take(compose.arange(net, x.shape[axis]), axis)
    return x


def unrolled_axes(net: Network, x: Value, axes: Iterable[int]) -> list[int]:
    """Those along which TensorRT may turn a reduction or a GEMM into slices."""
    return [axis for axis in axes if net.backend.confuses_entries and x.shape[axis] != 1 and _is_short(x.shape[axis])]


@dataclass(frozen=True)
class Hazards:
    """Nodes, by their results, and the axis to gather along."""

    before: Mapping[int, int]  # single entries that are then broadcast
    after: Mapping[int, int]  # joins that, with a slice before or after them, shift a tensor

    @classmethod
    def of(cls, net: Network, graph: Graph, types: Mapping[int, TensorType]) -> "Hazards":
        fused = [node for node in graph.nodes if net.backend.confuses_entries and _passes_indices_on(node, types)]
        return cls(_broadcast_entries(fused, types), _shifting_joins(fused, types))


def _is_short(size: Dim) -> bool:
    return isinstance(size, int) and size <= _MOST_UNROLLED


def _passes_indices_on(node: Node, types: Mapping[int, TensorType]) -> bool:
    """The others read their operands from memory."""
    if isinstance(node.op, ops.MatMul):
        return _is_short(types[node.inputs[0]].shape[-1]) or types[node.outputs[0]].shape[-1] == 1
    return not isinstance(node.op, ops.Convolve | ops.ConvolveTransposed) and not node.op.is_loop


def _broadcast_entries(nodes: Iterable[Node], types: Mapping[int, TensorType]) -> dict[int, int]:
    entries: dict[int, set[tuple[int, int]]] = defaultdict(set)  # those behind each value
    found: set[tuple[int, int]] = set()
    for node in nodes:
        op, result = node.op, node.outputs[0]
        if isinstance(op, ops.Binary | ops.Select | ops.Broadcast | ops.MatMul):
            found.update(*(entries[value] for value in node.inputs if types[value].shape != types[result].shape))
        entries[result] = {entry for value in node.inputs for entry in entries[value]} - found
        if isinstance(op, ops.Slice | ops.Gather) and types[node.inputs[0]].shape[op.axis] != 1:
            size = op.size if isinstance(op, ops.Slice) else dims.product(types[node.inputs[1]].shape)
            entries[result] |= {(result, op.axis)} if size == 1 else set()
    return dict(found)


def _shifting_joins(nodes: Iterable[Node], types: Mapping[int, TensorType]) -> dict[int, int]:
    # The slices and joins behind each value, with their axes, which count from the end as in broadcasting.
    marks: dict[int, set[tuple[int | None, int]]] = defaultdict(set)
    axes: dict[int, int] = {}
    found: set[int | None] = set()
    for node in nodes:
        op, result = node.op, node.outputs[0]
        behind, rank = {mark for value in node.inputs for mark in marks[value]}, types[result].rank
        if isinstance(op, ops.Concat) or (isinstance(op, ops.Pad) and op.before != 0):
            moved = node.inputs[1:] if isinstance(op, ops.Concat) else node.inputs
            if any((_SLICE, op.axis - rank) in marks[value] for value in moved):
                found.add(result)
            axes[result] = op.axis
            behind.add((result, op.axis - rank))
        elif isinstance(op, ops.Slice):
            found |= {join for join, axis in behind if axis == op.axis - rank}
            behind.add((_SLICE, op.axis - rank))
        elif isinstance(op, ops.Transpose):
            behind = {(source, op.order.index(axis + rank) - rank) for source, axis in behind if axis >= -rank}
        elif isinstance(op, ops.Reshape | ops.Gather):
            behind = {(source, axis) for source, _ in behind for axis in range(-rank, 0)}
        marks[result] = {mark for mark in behind if mark[0] is _SLICE or mark[0] not in found}
    return {join: axis for join, axis in axes.items() if join in found}
