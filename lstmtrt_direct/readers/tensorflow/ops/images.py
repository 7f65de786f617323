"""Resizing images of shape (batch, height, width, channels)."""

import numpy as np

from ....schema import Dim, Value, arrays, compose
from ..shapes import sizes_in
from .table import Call, translates


@translates("ResizeBilinear", "ResizeNearestNeighbor")
def resize(call: Call, x: Value, size: Value) -> Value:
    along_axis = _linear if call.node.op == "ResizeBilinear" else _nearest
    corners, centres = call.attr("align_corners", False), call.attr("half_pixel_centers", False)
    for axis, new in enumerate(sizes_in(size, "the new size"), 1):
        x = x if new == x.shape[axis] else along_axis(x, axis, new, corners, centres)
    return x


def _linear(x: Value, axis: int, new: Dim, corners: bool, centres: bool) -> Value:
    builder, old, shift = x.builder, x.shape[axis], 0.5 * centres
    step = builder.operand(old - corners) / builder.operand(new - corners).binary("max", 1)
    position = (compose.arange(builder, new) + shift) * step - shift
    below = position.unary("floor")
    low, high = (x.cast("float").take(arrays.clip(at.cast("int"), 0, old - 1), axis) for at in (below, below + 1))
    return low + (high - low) * arrays.along(position - below, axis, x.rank)


def _nearest(x: Value, axis: int, new: Dim, corners: bool, centres: bool) -> Value:
    """TensorFlow rounds the ratio to float32, which decides the entries that fall on a boundary."""
    old = x.shape[axis]
    if centres and (new // old) * old == new:
        return compose.repeat(x, axis, new // old)
    old, new = (x.builder.sizes.fix(size, "it is resized by a ratio that is not whole") for size in (old, new))
    step = np.float32(old - 1) / np.float32(new - 1) if corners and new > 1 else np.float32(old) / np.float32(new)
    position = (np.arange(new, dtype=np.float32) + np.float32(0.5 * centres)) * step
    return x.take(np.minimum((position.astype(np.float64) + 0.5 * corners).astype(int), old - 1), axis)
