"""Recurrent nodes as RNNv2 layers, which TensorRT had up to release 9."""

from collections.abc import Collection, Mapping

from ...schema import Node, Value, compose
from ..network import Network
from ..recurrent.grouping import recurrent_op
from . import layer
from .blocks import Block


def emit_block(net: Network, block: Block, values: Mapping[int, Value], needed: Collection[int]) -> dict[int, Value]:
    """The top level's sequences and every node's final state, as far as they are among `needed`."""
    return _BlockEmitter(net, block, values).emit(needed)


class _BlockEmitter:
    """Tensors are batch-first here, as the layer wants them."""

    def __init__(self, net: Network, block: Block, values: Mapping[int, Value]) -> None:
        self.net, self.values, self.top = net, values, block[-1]
        self.nodes = [node for level in block for node in level]
        self.cells = [recurrent_op(node).cell for node in self.nodes]
        first = recurrent_op(self.nodes[0])
        x, lengths, _ = first.unpack([values[value] for value in self.nodes[0].inputs])
        self.x, self.hidden = x.swap(0, 1), first.cell.hidden_size
        self.batch, self.time, _ = self.x.shape
        self.lengths = None if lengths is None else lengths.binary("min", self.time)
        self.is_flipped = first.reverse  # the layer runs backwards only beside a forward pass

    def emit(self, needed: Collection[int]) -> dict[int, Value]:
        at_least_one = None if self.lengths is None else self.lengths.binary("max", 1)
        x = self._flipped(self.x) if self.is_flipped else self.x
        y, *finals = layer.add_layer(self.net, self.cells, len(self.top), x, at_least_one, self._initial())
        results = {}
        for slot, node in enumerate(self.nodes):
            given = self._given(node) or [self.net.constant(0.0)] * len(finals)
            for value, final, initial in zip(node.outputs[1:], finals, given):
                if value in needed:
                    results[value] = self._unless_empty(final.index(1, slot), initial)
        for direction, node in enumerate(self.top):
            if node.outputs[0] in needed:
                own = y.narrow(2, direction * self.hidden, self.hidden)
                results[node.outputs[0]] = self._sequence(own, node).swap(0, 1)
        return results

    def _given(self, node: Node) -> list[Value]:
        return [self.values[value] for value in recurrent_op(node).unpack(node.inputs)[2]]

    def _initial(self) -> list[Value]:
        given = [self._given(node) for node in self.nodes]
        if not any(given):
            return []
        zeros = [compose.full(self.net, (self.batch, size), 0.0) for size in self.cells[0].state_sizes]
        return [compose.stack(parts, 1) for parts in zip(*(state or zeros for state in given))]

    def _unless_empty(self, final: Value, initial: Value) -> Value:
        """The layer took one step in the rows that have none."""
        return final if self.lengths is None else compose.where((self.lengths > 0).unsqueeze(1), final, initial)

    def _sequence(self, y: Value, node: Node) -> Value:
        op = recurrent_op(node)
        y = self._flipped(y) if self.is_flipped else y
        if self.lengths is None:
            return y
        times, lengths = compose.arange(self.net, self.time), self.lengths.unsqueeze(1)
        # A backward run meets the padding first, when its previous output is still zero.
        if op.padded_output == "previous" and not op.reverse:
            times = times.binary("min", (lengths - 1).binary("max", 0))
            y = self._at_times(y, times)
        return compose.where((times < lengths).unsqueeze(2), y, 0.0)

    def _flipped(self, sequence: Value) -> Value:
        """Each row's real steps in reverse. What ends up in the padding does not matter."""
        if self.lengths is None:
            return sequence.flip(1)
        times = self.lengths.unsqueeze(1) - 1 - compose.arange(self.net, self.time)
        return self._at_times(sequence, times.binary("max", 0))

    def _at_times(self, sequence: Value, times: Value) -> Value:
        """sequence[row, times[row, t]]"""
        row_starts = compose.arange(self.net, self.batch).unsqueeze(1) * self.time
        return sequence.reshape(-1, sequence.shape[2]).take(row_starts + times)
