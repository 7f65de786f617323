"""Follows an axis through a node, to learn whether its entries are treated one by one."""

from collections.abc import Iterable, Mapping

from ..schema import Node, ops
from ..schema.base import TensorType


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
