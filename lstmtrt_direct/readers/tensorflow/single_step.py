"""A tf.cond on whether a dynamic axis has one entry, by which crf_decode keeps its loops from running for no steps.

Neither branch holds for every size, and an engine computes both. So each is given tensors of a size that it does hold
for: the first entry alone, or at least two entries.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ...schema import Dim, Value, compose, dims
from ...schema.matching import is_op, operands
from .control_flow import branches, is_loop_merge
from .graph import TensorRef, TfGraph, TfNode
from .shapes import from_sizes, known, known_size


class SizeTest(NamedTuple):
    size: Dim
    side: int  # the branch that is taken when the size is 1

    def size_in(self, side: int) -> Dim:
        return 1 if side == self.side else dims.maximum(self.size, 2)

    def entering(self, value: Value, side: int) -> Value:
        size = self.size_in(side)
        if (entries := known(value)) is not None and self.size in list(entries.flat):
            changed = [size if entry == self.size else entry for entry in entries.flat]
            return from_sizes(value.builder, changed).reshape(*value.shape)
        for axis in _axes_of(value, self.size):
            value = value.narrow(axis, 0, 1) if size == 1 else value.take(compose.arange(value.builder, size), axis)
        return value

    def leaving(self, results: Sequence[Value]) -> list[Value]:
        """The results of both branches, at the real size."""
        single, several = results[self.side], results[1 - self.side]
        for axis in _axes_of(several, self.size_in(1 - self.side)):
            several = several.narrow(axis, 0, self.size)
            if single.rank == several.rank and single.shape[axis] == 1:
                single = single.broadcast(*single.shape[:axis], self.size, *single.shape[axis + 1 :])
        return [several, single] if self.side else [single, several]


def size_test(predicate: Value) -> SizeTest | None:
    is_negated = is_op(predicate, "not")
    test = predicate.inputs[0] if is_negated else predicate
    for function, side in (("equal", 1), ("less", 0)):
        for one, other in operands(test, function):
            if known_size(one) == 1 and isinstance(size := known_size(other), dims.Symbolic):
                return SizeTest(size, side ^ is_negated) if dims.bounds(size)[0] >= 1 else None
    return None


def nodes_under(graph: TfGraph, predicate: TensorRef) -> set[str]:
    """Those of the conditionals on this predicate, from their Switch ops up to their Merge ops."""
    source = graph.behind(predicate)

    def is_inside(node: TfNode) -> bool:
        is_join = node.op == "Merge" and not is_loop_merge(graph, node)
        return not is_join or graph.behind(branches(graph, node)[0]) is not source

    switches = [node for node in graph.nodes.values() if node.op == "Switch" and graph.behind(node.input(1)) is source]
    return graph.downstream([node.name for node in switches], is_inside)


def _axes_of(value: Value, size: Dim) -> list[int]:
    return [axis for axis, each in enumerate(value.shape) if each == size]
