"""Gives an op a time axis: applies an op of one step to all the steps at once."""

from collections.abc import Sequence

from . import arrays, ops
from .dims import Dim
from .op import Op
from .value import Value

_ON_ONE_AXIS = ops.Slice | ops.Concat | ops.Pad | ops.GatherAlong | ops.Softmax | ops.ArgMax | ops.CumSum | ops.TopK


def lifted(op: Op, inputs: Sequence[Value], has_time: Sequence[bool], steps: Dim) -> Value | None:
    """The op's result at every step, along a new first axis, or None if the op has no such form.

    An input that `has_time` has that axis too, and at least one must. The others are the same at each step.
    """
    x = inputs[0]
    if isinstance(op, ops.Elementwise | ops.MatMul):
        rank = max(each.rank - timed for each, timed in zip(inputs, has_time))
        first, *rest = (_with_step_rank(each, rank) if timed else each for each, timed in zip(inputs, has_time))
        return first.apply(op, *rest)
    if isinstance(op, _ON_ONE_AXIS):
        first, *rest = (each if timed else each.broadcast(steps, *each.shape) for each, timed in zip(inputs, has_time))
        return first.apply(op.model_copy(update={"axis": op.axis + 1}), *rest)
    match op:
        case ops.Gather() if not has_time[0]:
            return x.take(inputs[1], op.axis).move(op.axis, 0)
        case ops.Gather():
            return arrays.gather(x, inputs[1], op.axis + 1, batch_axes=int(has_time[1]))
        case ops.Reduce() | ops.Normalize():
            return x.apply(op.model_copy(update={"axes": tuple(axis + 1 for axis in op.axes)}))
        case ops.Transpose():
            return x.transpose(0, *(axis + 1 for axis in op.order))
        case ops.Reshape():
            return x.reshape(steps, *op.shape)
        case ops.Broadcast():
            return _with_step_rank(x, len(op.shape)).broadcast(steps, *op.shape)
        case ops.Convolve() | ops.ConvolveTransposed() | ops.Pool():
            y = x.reshape(steps * x.shape[1], *x.shape[2:]).apply(op)
            return y.reshape(steps, x.shape[1], *y.shape[1:])
    return None


def _with_step_rank(sequence: Value, rank: int) -> Value:
    """With axes of size 1 after time, where broadcasting within one step would put them."""
    steps, *shape = sequence.shape
    return sequence.reshape(steps, *[1] * (rank - len(shape)), *shape)
