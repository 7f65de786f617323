"""Decides which Recurrent nodes share a loop."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import chain

from ...schema import Cell, Node, ops
from ...schema.base import TensorType

Stack = list[Node]  # each node reads the outputs of the one before

# Cells that share a loop are padded to the widest. Up to this width that costs nothing.
_FREE_WIDTH = 128


def recurrent_op(node: Node) -> ops.Recurrent:
    assert isinstance(node.op, ops.Recurrent)
    return node.op


def can_be_widened(cell: Cell) -> bool:
    """Whether extra units with zero weights stay finite and unnoticed."""
    return cell.norm is None and "exp" not in (cell.activation.name, cell.gate_activation.name)


def loop_groups(
    ready: Sequence[Node],
    readers: Mapping[int, Sequence[Node]],
    types: Mapping[int, TensorType],
    is_known: Callable[[int], bool],
) -> list[list[Stack]]:
    """Grow each node that can run now into a stack, and put alike stacks side by side."""
    groups: dict[Hashable, list[list[Stack]]] = {}
    for node in ready:
        stack = [node]
        while above := next((each for each in readers[stack[-1].outputs[0]] if _sits_on(each, stack, is_known)), None):
            stack.append(above)
        key = (_structure(recurrent_op(node).cell), len(stack), types[node.inputs[0]].shape[:2])
        alike = groups.setdefault(key, [])
        if group := next((each for each in alike if _similar_widths(chain(stack, *each))), None):
            group.append(stack)
        else:
            alike.append([stack])
    return [group for alike in groups.values() for group in alike]


def _sits_on(node: Node, stack: Stack, is_known: Callable[[int], bool]) -> bool:
    if not isinstance(node.op, ops.Recurrent):
        return False
    below = recurrent_op(stack[-1])
    return (
        node.op.reverse == below.reverse
        # With the same padding, it does not matter what the layer below outputs at a padded step.
        and node.op.unpack(node.inputs)[1] == below.unpack(stack[-1].inputs)[1]
        and all(map(is_known, node.inputs[1:]))
        and _structure(node.op.cell) == _structure(below.cell)
        and _similar_widths([*stack, node])
    )


def _structure(cell: Cell) -> Hashable:
    """Equal for cells whose equations differ in their weights alone."""
    return (
        cell.kind,
        cell.gate_activation,
        cell.activation,
        cell.reset_after,
        cell.peepholes is None,
        cell.projection is None,
        cell.cell_clip,
        cell.projection_clip,
        cell.norm and cell.norm.epsilon,
        can_be_widened(cell) or cell.state_sizes,
    )


def _similar_widths(nodes: Iterable[Node]) -> bool:
    widths = [recurrent_op(node).cell.hidden_size for node in nodes]
    return max(widths) <= max(_FREE_WIDTH, 2 * min(widths))
