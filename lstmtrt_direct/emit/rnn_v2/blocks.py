"""Decides which Recurrent nodes share an RNNv2 layer."""

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass

from ...schema import Node, ops
from ..recurrent.grouping import recurrent_op
from .gates import operation

Level = list[Node]  # one node, or the forward and the backward node of one input
Block = Sequence[Level]  # each level reads the one before, which nothing else does


@dataclass(frozen=True)
class BlockFinder:
    readers: Mapping[int, Sequence[Node]]
    graph_outputs: Collection[int]
    is_known: Callable[[int], bool]

    def blocks(self, ready: Sequence[Node]) -> list[Block]:
        """Pair the nodes that can run now, and stack on them what fits."""
        blocks = [[level] for level in _levels(ready)]
        for block in blocks:
            while above := self._above(block[-1]):
                block.append(above)
        return [*blocks]

    def _above(self, level: Level) -> Level | None:
        sequence = self._joined_output(level)
        nodes = self._only_readers(sequence) if sequence is not None else []
        if not all(isinstance(node.op, ops.Recurrent) and all(map(self.is_known, node.inputs[1:])) for node in nodes):
            return None
        levels = _levels(nodes)
        fits = len(levels) == 1 and _directions(levels[0]) == _directions(level)
        return levels[0] if fits and _form(levels[0][0]) == _form(level[0]) else None

    def _joined_output(self, level: Level) -> int | None:
        """The value that holds the directions' outputs side by side, if they are used for nothing else."""
        outputs = tuple(node.outputs[0] for node in level)
        if len(outputs) == 1:
            return outputs[0]
        forward, backward = map(self._only_readers, outputs)
        if len(forward) == len(backward) == 1 and forward[0].inputs == outputs and forward[0].op == ops.Concat(axis=2):
            return forward[0].outputs[0]
        return None

    def _only_readers(self, value: int) -> Sequence[Node]:
        return [] if value in self.graph_outputs else self.readers[value]


def _levels(nodes: Sequence[Node]) -> list[Level]:
    alike: dict[Hashable, tuple[list[Node], list[Node]]] = {}
    for node in nodes:
        alike.setdefault((node.inputs[0], _form(node)), ([], []))[recurrent_op(node).reverse].append(node)
    levels: list[Level] = []
    for forward, backward in alike.values():
        levels += map(list, zip(forward, backward))
        levels += ([node] for node in forward[len(backward) :] + backward[len(forward) :])
    return levels


def _form(node: Node) -> Hashable:
    """What a layer has only one of."""
    op = recurrent_op(node)
    return operation(op.cell), op.cell.hidden_size, op.unpack(node.inputs)[1]


def _directions(level: Level) -> list[bool]:
    return [recurrent_op(node).reverse for node in level]
