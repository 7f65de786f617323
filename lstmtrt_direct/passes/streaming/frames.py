"""Recognises the lookups that cut an axis into frames, as unfold and the STFT do, so that time can be followed."""

from collections.abc import Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from ...schema import Dim, Value, compose, ops
from ...schema.base import NDArray, TensorType
from ...schema.matching import op_of, operands, with_number
from ...schema.sizes import Sizes


class Frames(ops.PlainOp):
    """The axis as two, (count, offsets), holding entry i * hop + offset. No model keeps it, so files do not know it."""

    abstract: ClassVar[bool] = True
    axis: int
    count: Dim
    hop: int
    offsets: tuple[int, ...]

    def infer(self, sizes: Sizes, inputs: Sequence[TensorType]) -> TensorType:
        (x,) = inputs
        return x.shaped(*x.shape[: self.axis], self.count, len(self.offsets), *x.shape[self.axis + 1 :])

    def follow(self, inputs: Sequence[TensorType], position: int, axis: int) -> int | None:
        return None if axis == self.axis else axis + (axis > self.axis)

    def looked_up(self, x: Value) -> Value:
        starts = compose.arange(x.builder, self.count) * self.hop
        return x.take(starts.unsqueeze(1) + np.array(self.offsets), self.axis)


class _Ramp(NamedTuple):
    """Indices that rise by `hop` along one axis, from `offsets`, in which that axis has size 1."""

    axis: int  # counted from the end, as broadcasting does
    hop: int
    offsets: NDArray


def as_frames(value: Value) -> Value | None:
    op = op_of(value)
    if not isinstance(op, ops.Gather) or value.inputs[0].array is not None:
        return None
    x, indices = value.inputs
    ramp = _ramp(indices) if indices.array is None else _constant_ramp(indices.array)
    if ramp is None or ramp.hop < 1 or ramp.offsets.min() < 0:
        return None
    axis = indices.rank + ramp.axis
    count, others = indices.shape[axis], indices.shape[:axis] + indices.shape[axis + 1 :]
    frames = x.apply(Frames(axis=op.axis, count=count, hop=ramp.hop, offsets=tuple(ramp.offsets.ravel().tolist())))
    return frames.reshape(*x.shape[: op.axis], count, *others, *x.shape[op.axis + 1 :]).move(op.axis, op.axis + axis)


def _ramp(indices: Value) -> _Ramp | None:
    op = op_of(indices)
    if isinstance(op, ops.Range):
        return _Ramp(-1, 1, np.zeros(1, np.int64))
    if isinstance(op, ops.Reshape) and (inner := _ramp(indices.inputs[0])) and inner.offsets.size == 1:
        axes = [axis for axis, size in enumerate(indices.shape, -indices.rank) if size != 1]
        return _Ramp(axes[0], inner.hop, inner.offsets.reshape([1] * indices.rank)) if len(axes) == 1 else None
    if (scaled := with_number(indices, "mul")) and (inner := _ramp(scaled[0])):
        return _Ramp(inner.axis, inner.hop * int(scaled[1]), inner.offsets * int(scaled[1]))
    for rising, other in operands(indices, "add"):
        if other.array is not None and (inner := _ramp(rising)):
            offsets = inner.offsets + other.array
            return inner._replace(offsets=offsets) if offsets.shape[inner.axis] == 1 else None
    return None


def _constant_ramp(indices: NDArray) -> _Ramp | None:
    """With fixed sizes, a frame's entries rise as the frames do. The axis of the greater step is taken for frames."""
    if indices.ndim != 2 or not indices.size:
        return None
    steps = {axis: np.unique(np.diff(indices, axis=axis)).tolist() for axis in (-2, -1)}
    ramps = [_Ramp(axis, hops[0], indices.take([0], axis)) for axis, hops in steps.items() if len(hops) == 1]
    return max(ramps, key=lambda ramp: (ramp.hop, indices.shape[ramp.axis]), default=None)
