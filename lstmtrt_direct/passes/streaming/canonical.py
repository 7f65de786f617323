"""Rewrites the other ways in which sources look back along an axis into those that can be given a state."""

from collections.abc import Collection
from functools import partial

from ...schema import Graph, Model, Value, compose, dims, ops
from ...schema.base import size_names
from ...schema.matching import ancestry, dependants, op_of
from ...schema.rewriter import Editor
from ...schema.sizes import Sizes
from .frames import as_frames


def canonical(model: Model) -> Model:
    """What only the old ops required is dropped: a shift by `x[:-1]` would otherwise refuse a chunk of one step."""
    graph = Editor(model.graph, (as_frames, _cut_after_joining)).edited()
    old, new = Sizes(), Sizes()
    model.graph.infer(old)
    graph.infer(new)
    needless = old.conditions.keys() - new.conditions.keys()
    conditions = tuple(each for each in model.conditions if each.key not in needless)
    return model.model_copy(update={"graph": graph, "conditions": conditions})


def with_counted_steps(graph: Graph, time: Collection[str]) -> Graph:
    """Arithmetic with the number of each step, as in a cumulative norm, gets that number from a running sum.

    The sum is over a tensor like the other operand, since each stream of a pool has come its own way.
    """
    return Editor(graph, (partial(_counted, time),)).edited()


def _cut_after_joining(value: Value) -> Value | None:
    """A shift, `concat([start, x[:-n]])`, as `concat([start, x])[:-n]`."""
    op = op_of(value)
    if not isinstance(op, ops.Concat):
        return None
    *front, last = value.inputs
    cut, size = op_of(last), value.shape[op.axis]
    if not isinstance(cut, ops.Slice) or (cut.axis, cut.start, cut.step) != (op.axis, 0, 1):
        return None
    (x,) = last.inputs
    return compose.concat([*front, x], op.axis).narrow(op.axis, 0, size) if x.shape[op.axis] == size else None


def _counted(time: Collection[str], value: Value) -> Value | None:
    op = op_of(value)
    if not isinstance(op, ops.Binary):
        return None
    for position, (numbers, other) in enumerate((value.inputs, value.inputs[::-1])):
        if other.shape != value.shape or (counter := _sole_counter(numbers, time)) is None:
            continue
        if any(each.node is None for each in ancestry([other])):  # an input reaches it, so it has the rows
            axis = next(axis for axis, size in enumerate(numbers.shape, value.rank - numbers.rank) if size != 1)
            steps = ((other < other).cast("int") + 1).apply(ops.CumSum(axis=axis)) - 1
            counted = _recomputed(numbers, counter, steps)
            return counted.apply(op, other) if position == 0 else other.apply(op, counted)
    return None


def _sole_counter(value: Value, time: Collection[str]) -> Value | None:
    """The Range over time from which each entry of the value is computed, with scalars alone."""
    sizes = [size for size in value.shape if size != 1]
    if len(sizes) != 1 or dims.names(*sizes).isdisjoint(time):
        return None
    counters = []
    for each in ancestry([value]):
        op = op_of(each)
        if isinstance(op, ops.Range) and op.length == sizes[0]:
            counters.append(each)
        elif not isinstance(op, ops.Elementwise | ops.Reshape) and (each.rank or op is None or size_names(op)):
            return None
    return counters[0] if len(counters) == 1 else None


def _recomputed(numbers: Value, counter: Value, steps: Value) -> Value:
    """With `steps` in the counter's place. They have the shape that the numbers are broadcast to."""
    new = {counter: steps}
    for value in dependants([numbers], lambda each: each is counter):
        if value is not counter and isinstance(op := op_of(value), ops.PlainOp):
            first, *others = (new.get(each, each) for each in value.inputs)
            new[value] = first if isinstance(op, ops.Reshape) else first.apply(op, *others)
    return new[numbers]
