"""Gives the nodes that need a memory their state."""

from collections.abc import Sequence
from typing import Any

from ...schema import Builder, Dim, Model, Node, Value, compose, dims, ops
from ...schema.base import STORED_TYPE, Kind, with_sizes
from ...schema.matching import uniform
from ...schema.sizes import Condition, Sizes
from ..simplify import simplified
from .canonical import with_counted_steps
from .causality import Context, find_timeline, refusal
from .frames import Frames
from .state_layout import Batch, StateLayout
from .time_axis import TimeAxis, chunk_multiple


class NeedsFixedAxes(Exception):
    """A state's shape is computed from these axes, but an input's axis can only be a name or a number."""

    def __init__(self, axes: set[str]) -> None:
        self.axes = axes


class Rewriter:
    """With strides, the graph is checked with its time axis counting whole blocks of steps, so that none is rounded."""

    def __init__(self, model: Model, time: TimeAxis) -> None:
        self.model, self.time, self.multiple = model, time, chunk_multiple(model.graph, time.size)
        names = dims.names(time.size) if self.multiple > 1 else set()
        counted = with_counted_steps(model.graph, dims.names(time.size))
        self.graph = simplified(with_sizes(counted, dict.fromkeys(names, self.multiple * time.size)))
        self.blocks = dict.fromkeys(names, time.size // self.multiple)
        self.carried = [(model.inputs[n].value, self.graph.outputs[n]) for n in range(-model.state_count, 0)]
        self.batch, in_blocks = Batch(self.graph, time), TimeAxis(self.multiple * time.size, time.axes)
        self.timeline = find_timeline(self.graph, self.carried, in_blocks, self.batch)
        self.builder = Builder()
        self.builder.sizes = Sizes()
        self.values = {port.value: self.builder.input(port.name, port.dtype, port.shape) for port in model.inputs}
        self.states: list[tuple[Value, Value]] = []
        self.unmended: dict[tuple[int, int | None], Value] = {}  # by a sequence and the padding that made it

    def run(self) -> Model:
        steps = self.time.size // self.multiple * self.multiple
        for value, axis in self.time.axes.items():  # the same steps, under the size that the ops know them by
            self.values[value] = self.values[value].narrow(axis, 0, steps)
        for node in with_sizes(self.graph.nodes, self.blocks):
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
        changes = {name: getattr(made, name) for name in ("graph", "outputs", "state_count")}
        if self.multiple > 1:
            reason = f"because of the model's strides, a chunk is a multiple of {self.multiple} steps"
            whole = Condition(left=self.time.size, relation="==", right=steps, reason=reason)
            changes["conditions"] = (whole, *self.model.conditions)
        return self.model.model_copy(update=changes)

    def _rewritten(self, node: Node) -> Sequence[Value]:
        op, inputs = node.op, [self.values[value] for value in node.inputs]
        if isinstance(op, Frames):
            return [op.looked_up(*inputs)]
        if node.outputs[0] not in self.timeline.remembering:
            return self.builder.apply(op, *inputs)
        context = self.timeline.remembering[node.outputs[0]]
        if isinstance(op, ops.Scan):
            return self._scan(node, op, inputs)
        if isinstance(op, ops.Slice):
            return [self._first_steps(node, inputs[0].apply(op), op.axis)]
        if context is None:
            assert isinstance(op, ops.Recurrent)
            return self._recurrent(node, op, inputs)
        x, axis = inputs[context.position], context.axis
        if isinstance(op, ops.CumSum):
            return [self._running_sum(node, x.apply(op), context)]
        if isinstance(op, ops.Pad):
            is_zero = (op.mode, op.value) == ("constant", 0)
            front = [] if is_zero else [x.apply(op).narrow(axis, 0, op.before)]
            return [compose.pad(self._with_context(node, x, context, front), axis, 0, op.after, op.mode, op.value)]
        if isinstance(op, ops.Concat):
            front, back = inputs[: context.position], inputs[context.position + 1 :]
            front = [] if all(uniform(part) == 0 for part in front) else front
            return [compose.concat([self._with_context(node, x, context, front), *back], axis)]
        x = self._with_context(node, x, context)
        if isinstance(op, ops.Convolve):
            return [x.apply(op.model_copy(update={"pads": _starting_with(0, op.pads, axis)}))]
        assert isinstance(op, ops.ConvolveTransposed)
        crop = op.crops[axis - 2][0] + context.width * op.strides[axis - 2]
        return [x.apply(op.model_copy(update={"crops": _starting_with(crop, op.crops, axis)}))]

    def _recurrent(self, node: Node, op: ops.Recurrent, inputs: Sequence[Value]) -> Sequence[Value]:
        x, padding, initial = op.unpack(inputs)
        source, padding_id, _ = op.unpack(node.inputs)
        # With the same padding, the layer below's padded steps are not read. Unmended, the two can share a loop.
        x, rows = self.unmended.get((source, padding_id), x), x.shape[1]

        def state_of(role: str, width: int) -> _State:
            return self._state(node, role, self.batch.of_layer(source, rows, width))

        states = []
        if node.outputs[0] in self.timeline.carried:
            old, initial = initial, ()
        else:
            states = [state_of(name, size) for name, size in zip("hc", op.cell.state_sizes)]
            old = tuple(state.old for state in states)
        start = self._unless_starting(state_of("started", 1), old, initial) if initial else old
        y, *new = self.builder.apply(op, x, *([] if padding is None else [padding]), *start)
        self.states += map(_State.followed_by, states, new)
        if padding is not None and op.padded_output == "previous":
            self.unmended[node.outputs[0], padding_id] = y
            # The previous output is h, except that it starts from zero when h does not.
            previous = state_of("output", op.cell.output_size) if initial else None
            waiting = _before_first_step(op, padding, y.shape[0]).unsqueeze(2)
            y = compose.where(waiting, previous.old if previous else old[0], y)
            if previous:
                self.states.append(previous.followed_by(y.index(0, -1)))
        return y, *new

    def _scan(self, node: Node, op: ops.Scan, inputs: Sequence[Value]) -> Sequence[Value]:
        starts, states = list(inputs), {}
        for index, initial in enumerate(op.unpack(inputs)[0]):
            if node.outputs[index] in self.timeline.carried:
                continue
            if (layout := self.batch.of_state(initial.shape)) is None:
                raise refusal(node, f"has a state of shape {initial.shape}, which is not one for each row of the batch")
            state = states[index] = self._state(node, str(index), layout, initial.kind)
            starts[index] = state.old
            if uniform(initial) != 0:
                started = self._state(node, f"{index}_started", layout.of_rows())
                (starts[index],) = self._unless_starting(started, [state.old], [initial])
        results = self.builder.apply(op, *starts)
        self.states += [state.followed_by(results[index]) for index, state in states.items()]
        return results

    def _unless_starting(self, started: "_State", old: Sequence[Value], initial: Sequence[Value]) -> Sequence[Value]:
        """State is zero at first, so a flag tells a stream's first chunk."""
        self.states.append(started.followed_by(compose.full(self.builder, started.old.shape, 1.0)))
        return [compose.where(started.old > 0, carried, first) for carried, first in zip(old, initial)]

    def _with_context(self, node: Node, x: Value, context: Context, front: Sequence[Value] = ()) -> Value:
        """x behind the steps that came before it. Those before the first chunk are `front`, or else zeros."""
        layout = self._layout_of_steps(node.inputs[context.position], x, context.axis, context.width)
        state = self._state(node, "context", layout, x.kind)
        before = self._unless_first(node, state, compose.concat(front, context.axis)) if front else state.old
        extended = compose.concat([before, x], context.axis)
        chunk = dims.substitute(context.chunk, self.blocks)
        self.states.append(state.followed_by(extended.narrow(context.axis, chunk, context.width)))
        return extended

    def _running_sum(self, node: Node, sums: Value, context: Context) -> Value:
        total = self._state(node, "sum", self._layout_of_steps(node.inputs[0], sums, context.axis, 1), sums.kind)
        sums, last = sums + total.old, dims.substitute(context.chunk, self.blocks) - 1
        self.states.append(total.followed_by(sums.narrow(context.axis, last, 1)))
        return sums

    def _first_steps(self, node: Node, steps: Value, axis: int) -> Value:
        state = self._state(
            node, "first", self._layout_of_steps(node.inputs[0], steps, axis, steps.shape[axis]), steps.kind
        )
        kept = self._unless_first(node, state, steps)
        self.states.append(state.followed_by(kept))
        return kept

    def _unless_first(self, node: Node, state: "_State", first: Value) -> Value:
        started = self._state(node, "started", state.layout.of_rows())
        return self._unless_starting(started, [state.old], [first])[0]

    def _layout_of_steps(self, source: int, x: Value, axis: int, count: Dim) -> StateLayout:
        return self.batch.of_context(source, (*x.shape[:axis], count, *x.shape[axis + 1 :]), axis)

    def _state(self, node: Node, role: str, layout: StateLayout, kind: Kind = "float") -> "_State":
        shape = layout.stored_shape
        if computed := dims.names(*(size for size in shape if not isinstance(size, int) and not size.name)):
            if computed <= set(self.model.example_sizes) - dims.names(self.time.size):
                raise NeedsFixedAxes(computed)
            raise refusal(node, f"needs a state of shape {shape}, which no input can have without example_inputs")
        number = list(self.timeline.remembering).index(node.outputs[0])
        return _State(self.builder.input(f"state_{number}_{role}", STORED_TYPE[kind], shape), layout)


class _State:
    def __init__(self, port: Value, layout: StateLayout) -> None:
        self._port, self.layout, self.old = port, layout, layout.restored(port)

    def followed_by(self, new: Value) -> tuple[Value, Value]:
        return self._port, self.layout.stored(new)


def _starting_with(before: Dim, ends: Sequence[tuple[Dim, Dim]], axis: int) -> tuple[tuple[Dim, Dim], ...]:
    """A convolution's pads or crops, with another one at the start of `axis`."""
    return tuple((before, pair[1]) if own == axis else pair for own, pair in enumerate(ends, 2))


def _before_first_step(op: ops.Recurrent, padding: Value, time: Dim) -> Value:
    """(time or 1, batch): where a row has not yet had a real step in this chunk."""
    if op.padding == "lengths":
        return (padding < 1).unsqueeze(0)
    times = compose.arange(padding.builder, time).unsqueeze(1)
    return times < compose.where(padding, times, time).reduce("min", [0], keep=True)
