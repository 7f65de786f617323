"""Rewrites a one-way model so that it can be fed a sequence in chunks.

After each chunk, an output with a time axis holds that chunk's steps, and any other output is what the source gives
for the whole sequence so far.
"""

from collections.abc import Sequence
from typing import Any

from ..._errors import Unsupported
from ...schema import Builder, Dim, Model, Node, Value, compose, ops
from ...schema.base import STORED_TYPE, Kind
from ...schema.sizes import Sizes
from ..simplify import simplified
from .causality import find_timeline, is_carried, refusal


def with_state(model: Model) -> Model:
    """The model with all that it must remember as state. Raises Unsupported where no state would be enough."""
    if any(isinstance(node.op, ops.Recurrent) for node in model.graph.nodes):
        return _Rewriter(model).run()
    if model.state_count:
        return model
    raise Unsupported(
        "the model has no layer that runs over a sequence, so it has no state to carry; leave out streaming"
    )


class _Rewriter:
    def __init__(self, model: Model) -> None:
        self.model, self.graph = model, simplified(model.graph)
        self.builder = Builder()
        self.builder.sizes = Sizes()
        self.values = {port.value: self.builder.input(port.name, port.dtype, port.shape) for port in model.inputs}
        self.carried = [(model.inputs[n].value, self.graph.outputs[n]) for n in range(-model.state_count, 0)]
        self.timeline = find_timeline(self.graph, self.carried)
        self.states: list[tuple[Value, Value]] = []
        self.unmended: dict[tuple[int, int | None], Value] = {}  # by a sequence and the padding that made it

    def run(self) -> Model:
        for node in self.graph.nodes:
            with self.builder.at(node.origin):
                self.values.update(zip(node.outputs, self._rewritten(node)))
        own = self.model.outputs[: len(self.model.outputs) - self.model.state_count]
        dtypes: Any = [output.dtype for output in own]
        made = self.builder.finish(
            [(output.name, self.values[value]) for output, value in zip(own, self.graph.outputs)],
            source=self.model.source,
            int_type=dtypes,
            states=[(self.values[old], self.values[new]) for old, new in self.carried] + self.states,
        )
        return self.model.model_copy(update={name: getattr(made, name) for name in ("graph", "outputs", "state_count")})

    def _rewritten(self, node: Node) -> Sequence[Value]:
        op, inputs = node.op, [self.values[value] for value in node.inputs]
        axis = self.timeline.remembering.get(node.outputs[0])
        if axis is None:
            return self.builder.apply(op, *inputs)
        if isinstance(op, ops.Recurrent):
            return self._recurrent(node, op, inputs)
        if isinstance(op, ops.Pad):
            return [compose.pad(self._with_context(node, inputs[0], axis, op.before), axis, 0, op.after)]
        assert isinstance(op, ops.Convolve)
        pads = tuple((0, after) if own == axis else (before, after) for own, (before, after) in enumerate(op.pads, 2))
        x = self._with_context(node, inputs[0], axis, op.pads[axis - 2][0])
        return [x.apply(op.model_copy(update={"pads": pads}))]

    def _recurrent(self, node: Node, op: ops.Recurrent, inputs: Sequence[Value]) -> Sequence[Value]:
        x, padding, initial = op.unpack(inputs)
        source, padding_id, _ = op.unpack(node.inputs)
        # With the same padding, the layer below's padded steps are not read. Unmended, the two can share a loop.
        x, batch = self.unmended.get((source, padding_id), x), x.shape[1]
        has_own_state = is_carried(node, self.carried)
        if has_own_state:
            old, initial = initial, ()
        else:
            old = tuple(self._state(node, name, batch, size) for name, size in zip("hc", op.cell.state_sizes))
        state = self._unless_starting(node, old, initial) if initial else old
        y, *new = self.builder.apply(op, x, *([] if padding is None else [padding]), *state)
        if not has_own_state:
            self.states += zip(old, new)
        if padding is not None and op.padded_output == "previous":
            self.unmended[node.outputs[0], padding_id] = y
            # The previous output is h, except that it starts from zero when h does not.
            previous = self._state(node, "output", batch, op.cell.output_size) if initial else old[0]
            y = compose.where(_before_first_step(op, padding, y.shape[0]).unsqueeze(2), previous, y)
            if initial:
                self.states.append((previous, y.index(0, -1)))
        return y, *new

    def _unless_starting(self, node: Node, old: Sequence[Value], initial: Sequence[Value]) -> Sequence[Value]:
        """State is zero at first, so a flag tells a stream's first chunk."""
        started = self._state(node, "started", old[0].shape[0], 1)
        self.states.append((started, compose.full(self.builder, started.shape, 1.0)))
        return [compose.where(started > 0, carried, first) for carried, first in zip(old, initial)]

    def _with_context(self, node: Node, x: Value, axis: int, width: Dim) -> Value:
        """x behind the `width` steps that came before it."""
        shape = [width if own == axis else size for own, size in enumerate(x.shape)]
        batch_axis = next((own for own, size in enumerate(shape) if size == self.timeline.batch and own != axis), 0)
        context = self._state(node, "context", shape.pop(batch_axis), *shape, kind=x.kind)
        extended = compose.concat([context.move(0, batch_axis), x], axis)
        self.states.append((context, extended.narrow(axis, self.timeline.time, width).move(batch_axis, 0)))
        return extended

    def _state(self, node: Node, role: str, *shape: Dim, kind: Kind = "float") -> Value:
        if not all(isinstance(size, int) or size.name for size in shape):
            raise refusal(node, f"needs a state of shape {shape}, which no input can have")
        number = list(self.timeline.remembering).index(node.outputs[0])
        return self.builder.input(f"state_{number}_{role}", STORED_TYPE[kind], shape)


def _before_first_step(op: ops.Recurrent, padding: Value, time: Dim) -> Value:
    """(time or 1, batch): where a row has not yet had a real step in this chunk."""
    if op.padding == "lengths":
        return (padding < 1).unsqueeze(0)
    times = compose.arange(padding.builder, time).unsqueeze(1)
    return times < compose.where(padding, times, time).reduce("min", [0], keep=True)
