"""Describes the ops that slide along an axis: padding, slices, frames, running sums, convolutions and pooling."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...schema import Dim, ops
from ...schema.base import TensorType
from ...schema.op import Op
from .frames import Frames


@dataclass(frozen=True)
class Window:
    """Output i needs no entry later than `(i * stride + reach - 1 - before) // growth` of the input."""

    before: Dim = 0
    reach: Dim = 1
    stride: int = 1
    growth: int = 1
    context: Dim = 0  # how many steps before a chunk its outputs need

    def settled(self, steps: Dim) -> Dim:
        """How many outputs the first `steps` of the input settle."""
        return (self.before + steps * self.growth - self.reach) // self.stride + 1


def window_of(op: Op, inputs: Sequence[TensorType], position: int, axis: int) -> Window | None:
    """How the op slides along this input's axis, or None if it does something else with it."""
    if isinstance(op, ops.Pad) and op.axis == axis:
        return Window(before=op.before, context=op.before)
    if isinstance(op, ops.Concat) and op.axis == axis:
        before = sum((part.shape[axis] for part in inputs[:position]), start=0)
        return Window(before=before, context=before)
    if isinstance(op, ops.Slice) and op.axis == axis:
        return Window(reach=op.start + 1, stride=op.step)
    if isinstance(op, Frames) and op.axis == axis:
        return Window(reach=max(op.offsets) + 1, stride=op.hop)
    if isinstance(op, ops.CumSum) and op.axis == axis and not op.reverse:
        return Window(context=1)  # of its own output
    if axis < 2:
        return None
    if isinstance(op, ops.Pool):
        before = op.pads[axis - 2][0]
        return Window(before, op.window[axis - 2], op.strides[axis - 2], context=before)
    if isinstance(op, ops.Convolve | ops.ConvolveTransposed):
        stride, reach = op.strides[axis - 2], (op.kernel.shape[axis] - 1) * op.dilations[axis - 2] + 1
        if isinstance(op, ops.Convolve):
            return Window(op.pads[axis - 2][0], reach, stride, context=op.pads[axis - 2][0])
        return Window(reach=op.crops[axis - 2][0] + 1, growth=stride, context=(reach - 1) // stride)
    return None
