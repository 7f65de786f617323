"""Cuts the symbolic step out of the graph, and makes the Scan node that stands for the whole loop."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...._errors import Error
from ....schema import Dim, Value, compose, dims, ops
from ....schema.base import size_names
from ....schema.matching import ancestry, dependants, op_of, port_of
from ....schema.op import Op
from ....schema.scanning import LoopBody
from ..aten.layout import flip
from ..context import Context, Untranslated
from ..ragged_axes import with_padded_lengths
from ..tensor import SPLICES, spliced
from .attempts import Unroll
from .indices import StepIndex
from .likeness import are_alike


@dataclass(frozen=True, eq=False)
class Varying:
    """A tensor that each step computes: a state if it has a placeholder, and else an output."""

    new: Value  # after the symbolic step
    first: Value  # after step 0
    placeholder: Value | None = None  # before the symbolic step
    initial: Value | None = None  # before step 0, as far as the variables show
    backwards: bool = False  # an output whose later steps go in front


class _Buffer(NamedTuple):
    """A state of which each step writes one entry, as in `out[:, t] = h`."""

    before: Value
    axis: int
    lowest: Dim
    entries: Varying


class _Join(NamedTuple):
    """A state to which each step adds a piece, as in `out = torch.cat([out, h], 1)`."""

    before: list[Value]  # what it starts from, if anything
    axis: int
    pieces: Varying


class Cutter:
    def __init__(self, cx: Context, index: StepIndex, states: Sequence[Varying], outputs: Sequence[Varying]) -> None:
        self.cx, self.index, self.states, self.outputs = cx, index, list(states), list(outputs)
        self.buffers: dict[Varying, _Buffer] = {}
        self.unchanged: dict[Value, Value] = {}  # a buffer's placeholder -> the buffer before the loop
        self.joins: dict[Varying, _Join] = {}
        for state in states:
            (self._as_join if index.is_in(state.new.type) else self._try_as_buffer)(state)
        self.targets = self._without_ragged_axes([each.new for each in (*self.states, *self.outputs)])
        self.step = self._step_values()
        slopes = {
            index.slope(op.start) for op in map(op_of, self.step) if isinstance(op, ops.Slice) and index.is_in(op)
        }
        self.reverse = slopes == {-1}

    def results(self) -> dict[Varying, Value]:
        """Each state after the last step, and each output at all steps."""
        if not self.targets:
            return {}
        initial = self._initial_states()
        self.body = LoopBody(self.cx.builder, self.index.count)
        self.position = self.body.entry(self._oriented(compose.arange(self.cx.builder, self.index.count), False))
        starts = [each.first for each in self.states] if initial is None else initial
        new = self._replayed([self.body.state(start) for start in starts], self._in_body)
        if initial is None:  # the first step does something else, so its results stand in for the body's
            firsts = (each.first for each in (*self.states, *self.outputs))
            new = [compose.where(self.position.equal(0), first, later) for first, later in zip(firsts, new)]
        finals, stacked = self.body.finish(new[: len(starts)], new[len(starts) :], reverse=self.reverse)
        results = dict(zip(self.states, finals))
        results |= {each: self._oriented(sequence, each.backwards) for each, sequence in zip(self.outputs, stacked)}
        for state, buffer in self.buffers.items():
            results[state] = self._filled(buffer, results[buffer.entries])
        for state, join in self.joins.items():
            pieces = results[join.pieces].move(0, join.axis)
            run = pieces.reshape(*pieces.shape[: join.axis], -1, *pieces.shape[join.axis + 2 :])
            results[state] = compose.concat([*join.before, run][:: -1 if join.pieces.backwards else 1], join.axis)
        return results

    def _oriented(self, sequence: Value, backwards: bool) -> Value:
        return sequence if backwards == self.reverse else flip(self.cx, sequence, (0,))

    def _without_ragged_axes(self, targets: list[Value]) -> list[Value]:
        """Those whose size differs from step to step, as in `y[row, :lengths[row]]`, are padded within the step."""
        given, ragged = {each.placeholder for each in self.states}, self.cx.ragged_axes.values()
        varying = set(dependants((each.value for each in ragged), lambda x: x in given or self.index.is_in(op_of(x))))
        own = [each for each in ragged if each.value in varying]
        if size_names(tuple(each.type for each in targets)) & {each.name for each in own}:
            raise Unroll("a shape depends on the step's values")
        return with_padded_lengths(self.cx, targets, own) if own else targets

    def _step_values(self) -> list[Value]:
        """Those that depend on the step, in order, apart from the states that it starts with."""
        given = {each.placeholder for each in self.states}
        varying: dict[Value, None] = {}
        for value in ancestry(self.targets):
            reads_step = any(each in varying or each in given for each in value.inputs)
            if value not in given and (reads_step or (value.node and self.index.is_in(value.node.op))):
                varying[value] = None
                if self.index.is_in(value.type):
                    raise Unroll(f"a shape depends on the step ({value.node and value.node.place})")
                if isinstance(op := op_of(value), Untranslated):
                    raise Unroll(op.problem)
        return list(varying)

    def _replayed(self, states: Sequence[Value], apply: Callable[[Op, list[Value]], Sequence[Value]]) -> list[Value]:
        """The step's results, from these states."""
        values = self.unchanged | {each.placeholder: state for each, state in zip(self.states, states)}
        made: dict[tuple[int, ...], Sequence[Value]] = {}
        for value in self.step:
            node = value.node
            assert node
            if node.outputs not in made:
                with self.cx.builder.at(node.origin):
                    made[node.outputs] = apply(node.op, [values.get(each, each) for each in value.inputs])
            values[value] = made[node.outputs][port_of(value)]
        return [values.get(each, each) for each in self.targets]

    def _initial_states(self) -> list[Value] | None:
        """The states from which the symbolic step does just what step 0 did, if there are such."""
        builder = self.cx.builder
        try:
            initial = [_starting_value(each) for each in self.states]
            results = self._replayed(initial, lambda op, inputs: builder.apply(self.index.at(op, 0), *inputs))
        except Error:  # such as x[t - 1]
            return None
        return initial if are_alike(results, [each.first for each in (*self.states, *self.outputs)]) else None

    def _in_body(self, op: Op, inputs: list[Value]) -> Sequence[Value]:
        if not self.index.is_in(op):
            return self.cx.builder.apply(op, *inputs)
        if isinstance(op, ops.Size):
            return [self._number(op.size)]
        if not isinstance(op, ops.Slice):
            raise Unroll(f"a {type(op).__name__} depends on the step's index")
        (source,) = inputs
        if (sequence := self._sequence(source, op)) is not None:
            return [self.body.entry(sequence.move(op.axis, 0)).unsqueeze(op.axis)]
        return [source.take(self._number(op.start) + compose.arange(self.cx.builder, op.size) * op.step, op.axis)]

    def _sequence(self, source: Value, cut: ops.Slice) -> Value | None:
        """What a slice takes at all the steps, if it walks along an axis of a tensor from outside the loop."""
        slope, count, sizes = self.index.slope(cut.start), self.index.count, self.cx.sizes
        if source.builder is not self.cx.builder or cut.size != 1 or not isinstance(slope, int):
            return None
        start, length = self.index.at(cut.start, count - 1 if self.reverse else 0), source.shape[cut.axis]
        if not 0 <= (sizes.example(self.index.at(cut.start, 0)) or 0) < (sizes.example(length) or 0):
            return None
        self.cx.note_cut(length, count)
        if sizes.example(length - count) == 0 and not self.cx.depends_on_data(length - count):
            sizes.same(count, length, "the steps of a loop and the axis that it walks along")
        return source.narrow(cut.axis, sizes.resolve(start), self.index.count, -slope if self.reverse else slope)

    def _number(self, size: Dim) -> Value:
        builder = self.cx.builder
        return dims.fold(
            size,
            lambda name: self.position if name == self.index.name else builder.operand(dims.symbol(name)),
            builder.constant,
            Value.__floordiv__,
            lambda a, b: a.binary("min", b),
        )

    def _as_join(self, state: Varying) -> None:
        op, parts = op_of(state.new), state.new.inputs
        if not isinstance(op, ops.Concat) or len(parts) != 2 or parts.count(state.placeholder) != 1:
            raise Unroll("the shape of a tensor changes from step to step")
        backwards = parts[1] is state.placeholder
        piece, first = parts[not backwards], state.first
        if first.shape == piece.shape:
            before = []
        elif op_of(first) == op and len(first.inputs) == 2 and first.inputs[not backwards].shape == piece.shape:
            before, first = [first.inputs[backwards]], first.inputs[not backwards]
        else:
            raise Unroll("the first step adds a piece of another shape to a tensor")
        self.joins[state] = _Join(before, op.axis, Varying(piece, first, backwards=backwards))
        self.states.remove(state)
        self.outputs.append(self.joins[state].pieces)

    def _try_as_buffer(self, state: Varying) -> None:
        """Otherwise the whole tensor stays a state, which is right, but is copied in every step."""
        later, first = SPLICES.get(state.new), SPLICES.get(state.first)
        if not later or not first or later.whole is not state.placeholder or later.cut.size != 1:
            return
        cut, slope = later.cut, self.index.slope(later.cut.start)
        if slope not in (1, -1) or not isinstance(slope, int) or first.cut != self.index.at(cut, 0):
            return
        others = [each.new for each in (*self.states, *self.outputs) if each is not state]
        needed = ancestry([later.part, *others])
        reads = {each: op_of(each) for each in needed if state.placeholder in each.inputs}
        previous = cut.model_copy(update={"start": cut.start - slope})
        if state.placeholder in (later.part, *others) or not all(op in (cut, previous) for op in reads.values()):
            return
        entries = Varying(later.part, first.part, backwards=slope < 0)
        self.states.remove(state)
        self.outputs.append(entries)
        self.unchanged[later.whole] = first.whole
        for value in (value for value, op in reads.items() if op == previous):
            start = self.index.at(previous.start, 0)
            exists = (
                0 <= (self.cx.sizes.example(start) or 0) < (self.cx.sizes.example(first.whole.shape[cut.axis]) or 0)
            )
            initial = first.whole.narrow(cut.axis, start, 1) if exists else None
            self.states.append(Varying(later.part, first.part, value, initial))
        lowest = self.index.at(cut.start, 0 if slope > 0 else self.index.count - 1)
        self.buffers[state] = _Buffer(first.whole, cut.axis, lowest, entries)

    def _filled(self, buffer: _Buffer, entries: Value) -> Value:
        sizes, count, length = self.cx.sizes, self.index.count, buffer.before.shape[buffer.axis]
        part = entries.squeeze(buffer.axis + 1).move(0, buffer.axis)
        if sizes.resolve(count - length) == 0:
            return part
        return spliced(buffer.before, ops.Slice(axis=buffer.axis, start=sizes.resolve(buffer.lowest), size=count), part)


def _starting_value(state: Varying) -> Value:
    """A variable that held None, or nothing, is taken for zero, which is then checked."""
    like, value = state.first, state.initial
    if value is None or value.builder is not like.builder or (value.rank and value.shape != like.shape):
        value = like.builder.constant(0)
    return value.cast(like.kind).broadcast(*like.shape)
