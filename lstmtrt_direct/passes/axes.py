"""Follows an axis through a graph, to learn whether its entries are treated one by one."""

from collections.abc import Iterable, Mapping

from .._errors import Unsupported
from ..schema import Graph, Node, ops
from ..schema.base import TensorType


def follow_axis(
    graph: Graph, types: Mapping[int, TensorType], start: Mapping[int, int], problem: str
) -> dict[int, int]:
    """Map every value that depends on those in `start` (value -> axis) to where that axis is in it.

    Raises Unsupported, ending in `problem`, at the first node that looks along the axis.
    """
    axes = dict(start)
    for node in graph.nodes:
        if any(value in axes for value in node.inputs) and not all(value in start for value in node.outputs):
            found = followed(node, types, axes)
            if found is None:
                raise Unsupported(f"{node.place}: {type(node.op).__name__} {problem}")
            axes.update(dict.fromkeys(node.outputs, found))
    return axes


def followed(node: Node, types: Mapping[int, TensorType], axes: Mapping[int, int]) -> int | None:
    """Where the axis is in the node's outputs, or None if the node looks along it."""
    marked = [(position, axes[value]) for position, value in enumerate(node.inputs) if value in axes]
    if isinstance(node.op, ops.PlainOp):
        inputs = [types[value] for value in node.inputs]
        return _only(node.op.follow(inputs, position, axis) for position, axis in marked)
    if isinstance(node.op, ops.CellStep):
        return _only(0 if axis == 0 else None for _, axis in marked)
    return None


def _only(results: Iterable[int | None]) -> int | None:
    distinct = set(results)
    return distinct.pop() if len(distinct) == 1 else None
