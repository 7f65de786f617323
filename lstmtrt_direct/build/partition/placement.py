"""Decides where each kernel reads and writes, and which values a copy can make, so that no plan is needed for them."""

from collections import Counter
from collections.abc import Sequence

from ...schema import Graph, dims, ops
from .layers import KernelGraph
from .pieces import Piece, rearranged

_MOST_COPIED_AXES = 3


class Placement:
    def __init__(self, graph: Graph, kernels: KernelGraph) -> None:
        self.types, self._graph, self._kernels = kernels.types, graph, kernels
        self._uses = Counter([*(value for node in kernels.nodes for value in node.inputs), *graph.outputs])
        # The values that kernels write in place, such as the two directions side by side, and their pieces.
        self.written = self._written()
        # Every value as pieces of those that take memory of their own.
        self.pieces = {port.value: self._whole(port.value) for port in graph.inputs}
        for node in kernels.nodes:
            seen_through = None
            if node.outputs[0] not in self.written and node.outputs not in kernels.layers:
                seen_through = rearranged(node, [self.pieces[value] for value in node.inputs], self.types)
            self.pieces.update({value: seen_through or self._whole(value) for value in node.outputs})
        self.copied = self._copied()

    def source(self, value: int) -> Piece:
        """What a kernel reads for this input."""
        pieces = self.pieces[value]
        return pieces[0] if len(pieces) == 1 else self._whole(value)[0]

    def can_copy(self, value: int) -> bool:
        """Whether it is made of a few floats' boxes that no plan has to compute first."""
        at_hand = {*self.written, *(port.value for port in self._graph.inputs)}
        return self.types[value].kind == "float" and all(
            piece.root in at_hand and sum(axis.size != 1 for axis in piece.axes) <= _MOST_COPIED_AXES
            for piece in self.pieces[value]
        )

    def _written(self) -> dict[int, list[Piece]]:
        written = {
            value: self._whole(value) for outputs in self._kernels.layers for value in outputs if self._uses[value]
        }
        for node in self._kernels.nodes:
            keeps_all_once = isinstance(node.op, ops.Transpose | ops.Reshape | ops.Concat)
            if keeps_all_once and all(value in written and self._uses[value] == 1 for value in node.inputs):
                pieces = rearranged(node, [written[value] for value in node.inputs], self.types)
                if pieces:
                    written = {value: its for value, its in written.items() if value not in node.inputs}
                    written[node.outputs[0]] = pieces
        return written

    def _copied(self) -> set[int]:
        """Values that a plan reads, and that have lost a dynamic axis, as a last step has. The plan then needs none."""
        computing = (node for node in self._kernels.nodes if self.pieces[node.outputs[0]][0].root == node.outputs[0])
        read = {value for node in computing if node.outputs not in self._kernels.layers for value in node.inputs}
        read -= {value for node in self._kernels.nodes if node.outputs[0] in self.written for value in node.inputs}
        return {
            value
            for value in read
            if self._open_axes([piece.root for piece in self.pieces[value]]) - self._open_axes([value])
            and self.can_copy(value)
        }

    def _open_axes(self, values: Sequence[int]) -> set[str]:
        return dims.names(*(size for value in values for size in self.types[value].shape))

    def _whole(self, value: int) -> list[Piece]:
        return [Piece.whole(value, self.types[value].shape)]
