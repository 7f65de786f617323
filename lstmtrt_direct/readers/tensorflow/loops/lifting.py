"""Applies an op of one step to all the steps at once, along a new first axis."""

from collections.abc import Sequence

from ...._errors import Unsupported
from ....schema import Dim, Value, ops
from ..values import op_of


def lifted(value: Value, sequences: Sequence[Value | None], steps: Dim) -> Value:
    """`sequences` holds each input of the value's op at all the steps, or None if it is the same at each."""
    op = op_of(value)
    pairs = list(zip(value.inputs, sequences))
    x = sequences[0]
    if isinstance(op, ops.Elementwise | ops.MatMul):
        first, *rest = (same if each is None else _with_rank(each, value.rank) for same, each in pairs)
        return first.apply(op, *rest)
    if isinstance(op, ops.Concat | ops.GatherAlong):
        first, *rest = (same.broadcast(steps, *same.shape) if each is None else each for same, each in pairs)
        return first.apply(op.model_copy(update={"axis": op.axis + 1}), *rest)
    if isinstance(op, ops.Gather) and x is None and (indices := sequences[1]) is not None:
        return value.inputs[0].take(indices, op.axis).move(op.axis, 0)
    if x is not None and all(each is None for each in sequences[1:]):
        if isinstance(op, ops.Slice | ops.Pad | ops.Softmax | ops.ArgMax | ops.Gather):
            return x.apply(op.model_copy(update={"axis": op.axis + 1}), *value.inputs[1:])
        if isinstance(op, ops.Reduce | ops.Normalize):
            return x.apply(op.model_copy(update={"axes": tuple(axis + 1 for axis in op.axes)}))
        if isinstance(op, ops.Transpose):
            return x.transpose(0, *(axis + 1 for axis in op.order))
        if isinstance(op, ops.Reshape):
            return x.reshape(steps, *value.shape)
        if isinstance(op, ops.Broadcast):
            return _with_rank(x, value.rank).broadcast(steps, *value.shape)
    raise Unsupported(f"its step has a {type(op).__name__}, which cannot be applied to all the steps at once")


def _with_rank(sequence: Value, rank: int) -> Value:
    """With axes of size 1 after time, where broadcasting within one step would put them."""
    steps, *shape = sequence.shape
    return sequence.reshape(steps, *[1] * (rank - len(shape)), *shape)
