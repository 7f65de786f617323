"""One loop for several stacks of Recurrent nodes, such as the two directions of a layer.

Stacked layers advance together: in step s, layer l works on time s - l, with the h that the layer below left in the
step before. So L layers take T + L - 1 steps. Backward stacks are flipped outside the loop.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext

from ...schema import Dim, Node, Value, compose
from ..loop import Loop
from ..network import Network
from . import cells
from .bank import Bank
from .feeds import choose_feed
from .grouping import Stack, recurrent_op
from .products import is_tiny


def emit_stacks(
    net: Network, stacks: Sequence[Stack], values: Mapping[int, Value], needed: Collection[int]
) -> dict[int, Value]:
    """The outputs of the stacks' nodes that are among `needed`."""
    wavefront = _Wavefront(net, stacks, values)
    # A tiny loop has no arithmetic to save, and converting to halves only slows it.
    tiny = is_tiny(wavefront.batch, wavefront.bank.step_weights(wavefront.depth > 1))
    with net.without_halves() if tiny else nullcontext():
        return wavefront.emit(needed)


class _Wavefront:
    def __init__(self, net: Network, stacks: Sequence[Stack], values: Mapping[int, Value]) -> None:
        self.net, self.values = net, values
        self.width, self.depth = len(stacks), len(stacks[0])
        self.nodes = [node for layer in zip(*stacks) for node in layer]  # the bank's order: layer by layer
        self.bank = Bank([recurrent_op(node).cell for node in self.nodes])
        self.time, self.batch, _ = values[self.nodes[0].inputs[0]].shape
        self.steps = self.time + self.depth - 1

    def emit(self, needed: Collection[int]) -> dict[int, Value]:
        net, bank = self.net, self.bank
        first = enumerate(self.nodes[: self.width])
        feed = choose_feed(net, bank, [self._on_timeline(self.values[node.inputs[0]], slot) for slot, node in first])
        is_real = self._real_steps()
        loop = Loop(net, self.steps)
        # A GRU's h is its memory, as an LSTM's c is, and halves would let it drift.
        dtypes = ["float32"] if bank.form.kind == "gru" else [net.product_type, "float32"]
        initial = [self._initial(index, feed.rows) for index in range(len(bank.state_sizes))]
        carried = [loop.carry(value, dtype) for value, dtype in zip(initial, dtypes)]
        old = [each.value for each in carried]

        from_input, from_state = feed.shares(loop.iterate(feed.sequence), old[0])
        new = cells.step(net, bank, from_input, from_state, old)
        if is_real is not None:
            real = loop.iterate(is_real)
            new = tuple(compose.where(real, after, before) for after, before in zip(new, old))
        h = net.retyped(new[0], dtypes[0])
        for each, value in zip(carried, (h, *new[1:])):
            each.update(value)

        results = {}
        if any(node.outputs[0] in needed for node in self.nodes):
            if any(map(self._starts_with_blanks, self.nodes)):
                shown = loop.carry(compose.full(net, h.shape, 0.0), dtypes[0])
                shown.update(h := compose.where(real, h, shown.value))
            history = loop.collect(h).narrow(2, 0, self.batch)
            for slot, node in enumerate(self.nodes):
                if node.outputs[0] in needed:
                    results[node.outputs[0]] = self._sequence(history, slot, node)
        for index, each in enumerate(carried):
            wanted = [(slot, node) for slot, node in enumerate(self.nodes) if node.outputs[1 + index] in needed]
            last = each.last().narrow(1, 0, self.batch) if wanted else each.value
            for slot, node in wanted:
                size = recurrent_op(node).cell.state_sizes[index]
                results[node.outputs[1 + index]] = last.index(0, slot).narrow(1, 0, size)
        return results

    def _real_steps(self) -> Value | None:
        """Where each cell takes a step: (steps, cells, batch or 1, 1). None if everywhere."""
        masks = [self._mask(node) for node in self.nodes]
        padded = any(mask is not None for mask in masks)
        if self.depth == 1 and not padded:
            return None
        always = compose.full(self.net, (self.time, self.batch if padded else 1), 1)
        # As integers, since older releases cannot join or flip booleans.
        timelines = [
            self._on_timeline(always if mask is None else mask.cast("int"), slot) for slot, mask in enumerate(masks)
        ]
        return compose.stack(timelines, 1).unsqueeze(3).cast("bool")

    def _mask(self, node: Node) -> Value | None:
        """(time, batch)"""
        op = recurrent_op(node)
        if op.padding == "none":
            return None
        padding = self.values[node.inputs[1]]
        return padding if op.padding == "mask" else compose.arange(self.net, self.time).unsqueeze(1) < padding

    def _on_timeline(self, sequence: Value, slot: int) -> Value:
        """A time-major tensor, as this cell meets it in the loop's steps."""
        layer = slot // self.width
        ordered = sequence.flip(0) if recurrent_op(self.nodes[slot]).reverse else sequence
        return compose.pad(ordered, 0, layer, self.depth - 1 - layer)

    def _initial(self, index: int, rows: Dim) -> Value:
        size = self.bank.state_sizes[index]
        given = [recurrent_op(node).unpack(node.inputs)[2] for node in self.nodes]
        if not any(given):
            return compose.full(self.net, (len(self.nodes), rows, size), 0.0)
        parts = [
            self.values[state[index]] if state else compose.full(self.net, (self.batch, size), 0.0) for state in given
        ]
        stacked = compose.stack([compose.pad(part, 1, 0, size - part.shape[1]) for part in parts], 0)
        return stacked.broadcast(len(self.nodes), rows, size)

    def _starts_with_blanks(self, node: Node) -> bool:
        """A padded step's "previous output" is just h, except that it starts from zero when h does not."""
        op = recurrent_op(node)
        return op.padding != "none" and op.padded_output == "previous" and bool(op.unpack(node.inputs)[2])

    def _sequence(self, history: Value, slot: int, node: Node) -> Value:
        op = recurrent_op(node)
        y = history.index(1, slot).narrow(0, slot // self.width, self.time).narrow(2, 0, op.cell.output_size)
        y = y.flip(0) if op.reverse else y
        mask = self._mask(node)
        return y if mask is None or op.padded_output == "previous" else compose.where(mask.unsqueeze(2), y, 0.0)
