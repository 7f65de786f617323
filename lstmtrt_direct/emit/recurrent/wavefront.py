"""One loop for several stacks of Recurrent nodes, such as the two directions of a layer.

Stacked layers advance together: in step s, layer l works on time s - l, with the h that the layer below left in the
step before. So L layers take T + L - 1 steps. Backward stacks are flipped outside the loop.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import nullcontext

from ...schema import Node, Value, compose, dims
from ..loop import Loop
from ..network import Network
from . import cells
from .cell_group import CellGroup
from .grouping import Stack, recurrent_op
from .input_paths import Track
from .products import is_tiny
from .tuning import choose_input_path


def emit_stacks(
    net: Network, stacks: Sequence[Stack], values: Mapping[int, Value], needed: Collection[int]
) -> dict[int, Value]:
    """The outputs of the stacks' nodes that are among `needed`."""
    group = CellGroup([recurrent_op(node).cell for node in _layer_by_layer(stacks)], is_stack=len(stacks[0]) > 1)
    # A tiny loop has no arithmetic to save, and converting to FP16 only slows it.
    tiny = is_tiny(values[stacks[0][0].inputs[0]].shape[1], group.step_weights)
    with net.without_fp16() if tiny else nullcontext():
        return _Wavefront(net, group, stacks, values).emit(needed)


def _layer_by_layer(stacks: Sequence[Stack]) -> list[Node]:
    return [node for layer in zip(*stacks) for node in layer]


class _Wavefront:
    """The loop carries h as the layout's operand, and then the memory in float32: an LSTM's c, or a GRU's h."""

    def __init__(self, net: Network, group: CellGroup, stacks: Sequence[Stack], values: Mapping[int, Value]) -> None:
        self.net, self.group, self.values = net, group, values
        self.width, self.depth = len(stacks), len(stacks[0])
        self.nodes = _layer_by_layer(stacks)
        inputs = [values[stack[0].inputs[0]] for stack in stacks]
        self.time, self.batch, _ = inputs[0].shape
        self.steps = self.time + self.depth - 1
        backward = [recurrent_op(stack[0]).reverse for stack in stacks]
        self.input_path = choose_input_path(
            net, group, inputs, backward, lambda: [self._on_timeline(x, slot) for slot, x in enumerate(inputs)]
        )
        self.layout = self.input_path.layout

    def emit(self, needed: Collection[int]) -> dict[int, Value]:
        net, is_real = self.net, self._real_steps()
        tracks = self.input_path.tracks if is_real is None else [*self.input_path.tracks, Track(is_real)]
        state = self._as_carried([self._initial(index) for index in range(len(self.group.state_sizes))])
        if starts_early := self._starts_before_loop():
            state = self._step([track.first() for track in tracks], state, is_zero=True)
            tracks = [track.rest() for track in tracks]
        loop = Loop(net, self.steps - starts_early)
        carried = [loop.carry(value) for value in state]
        entries = [loop.iterate(*track) for track in tracks]
        new = self._step(entries, [each.value for each in carried])
        for each, value in zip(carried, new):
            each.update(value)

        results, h_index = {}, -1 if self.group.form.kind == "gru" else 0
        if any(node.outputs[0] in needed for node in self.nodes):
            h = new[h_index]
            if any(map(self._starts_with_blanks, self.nodes)):
                shown = loop.carry(compose.full(net, h.shape, 0.0), net.dtype(h))
                shown.update(h := compose.where(entries[-1], h, shown.value))
            history = loop.collect(h)
            if starts_early:
                history = compose.concat([state[h_index].unsqueeze(0), history], 0)
            history = self.layout.gathered(history).narrow(2, 0, self.batch)
            for slot, node in enumerate(self.nodes):
                if node.outputs[0] in needed:
                    results[node.outputs[0]] = self._sequence(history, slot, node)
        for index, each in zip(range(len(self.group.state_sizes)), (carried[h_index], carried[-1])):
            wanted = [(slot, node) for slot, node in enumerate(self.nodes) if node.outputs[1 + index] in needed]
            last = self.layout.gathered(each.last()).narrow(1, 0, self.batch) if wanted else each.value
            for slot, node in wanted:
                size = recurrent_op(node).cell.state_sizes[index]
                results[node.outputs[1 + index]] = last.index(0, slot).narrow(1, 0, size)
        return results

    def _step(self, entries: Sequence[Value], old: Sequence[Value], is_zero: bool = False) -> list[Value]:
        """`entries` are those of the input path's tracks, and then perhaps that of `_real_steps`."""
        count = len(self.input_path.tracks)
        from_input, from_state = self.input_path.shares(entries[:count], None if is_zero else old[0])
        new = self._as_carried(cells.step(self.group, self.layout, from_input, from_state, old[-1]))
        if len(entries) == count:
            return new
        return [compose.where(entries[-1], after, before) for after, before in zip(new, old)]

    def _as_carried(self, state: Sequence[Value]) -> list[Value]:
        operand, kind = self.layout.operand(state[0]), self.group.form.kind
        is_whole = self.layout.copies == 1 and not self.net.uses_fp16
        has_memory = kind == "lstm" or (kind == "gru" and not is_whole)
        return [operand, self.net.retyped(state[-1], "float32")] if has_memory else [operand]

    def _starts_before_loop(self) -> bool:
        """From a zero state, the first step needs no product, and writes the state that the loop would have to copy."""
        return (
            self.net.tunes_loops
            and self.group.is_unit_by_unit
            and not self.group.is_stack
            and self.width > 1  # TensorRT would copy a lone cell's remaining entries
            and not dims.names(self.steps, self.batch)
            and self.steps != 1
            and not any(recurrent_op(node).unpack(node.inputs)[2] for node in self.nodes)
        )

    def _real_steps(self) -> Value | None:
        """Where each cell takes a step: (steps, pieces * cells, batch or 1, 1). None if everywhere."""
        masks = [self._mask(node) for node in self.nodes]
        padded = any(mask is not None for mask in masks)
        if self.depth == 1 and not padded:
            return None
        always = compose.full(self.net, (self.time, self.batch if padded else 1), 1)
        # As integers, since older releases cannot join or flip booleans.
        timelines = [
            self._on_timeline(always if mask is None else mask.cast("int"), slot) for slot, mask in enumerate(masks)
        ]
        return compose.stack(timelines * self.layout.pieces, 1).unsqueeze(3).cast("bool")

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

    def _initial(self, index: int) -> Value:
        rows, size = self.input_path.rows, self.group.state_sizes[index]
        given = [recurrent_op(node).unpack(node.inputs)[2] for node in self.nodes]
        if not any(given):
            return compose.full(self.net, self.layout.shape(len(self.nodes), rows, size), 0.0)
        parts = [
            self.values[state[index]] if state else compose.full(self.net, (self.batch, size), 0.0) for state in given
        ]
        stacked = compose.stack([compose.pad(part, 1, 0, size - part.shape[1]) for part in parts], 0)
        return self.layout.spread(stacked.broadcast(len(self.nodes), rows, size))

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
