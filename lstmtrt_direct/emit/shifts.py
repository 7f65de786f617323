"""Finds the joins that, with a slice before or after them, may shift a tensor. See `Backend.forgets_shifts`."""

from collections import defaultdict
from collections.abc import Mapping

from ..schema import Graph, ops
from ..schema.base import TensorType

# What they read is in memory, and not computed in the same kernel as their result.
_UNFUSED = (ops.MatMul, ops.Convolve, ops.ConvolveTransposed, ops.Recurrent)
_SLICE = None


def shifting_joins(graph: Graph, types: Mapping[int, TensorType]) -> dict[int, int]:
    """The results of such Concat and Pad nodes, each with its axis."""
    # The slices and joins behind each value, with their axes, which count from the end as in broadcasting.
    marks: dict[int, set[tuple[int | None, int]]] = defaultdict(set)
    axes: dict[int, int] = {}
    found: set[int | None] = set()
    for node in graph.nodes:
        op, result = node.op, node.outputs[0]
        if isinstance(op, _UNFUSED) or op.subgraph is not None:
            continue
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
