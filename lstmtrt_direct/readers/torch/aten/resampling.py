"""Resizing, and sampling at the points of a grid."""

import itertools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from ...._errors import Unsupported
from ....schema import Dim, Value, arrays, compose, dims
from ....schema.dims import Shape
from ..context import Context
from ..ratio import Ratio
from ..size import as_dim
from ..table import Group

op = Group("Resizing and sampling")

_CUBIC = -0.75  # the slope of the cubic kernel at 1
_TRIAL_POSITIONS = 1 << 16

# The positions that a point between entries is mixed from, each with its weight.
Taps = list[tuple[Value, Value]]


def _resizings(
    cx: Context, x: Value, output_size: Shape | None, scales: Sequence[Any]
) -> list[tuple[int, Dim, float | None]]:
    """Each spatial axis with its new size, and the scale factor if the code gives one."""
    factors = scales[0] if scales and isinstance(scales[0], Sequence) else scales
    factors = [*factors, *[None] * (x.rank - 2 - len(factors))]
    sizes = output_size or [as_dim(math.floor(Ratio(cx, size) * factor)) for size, factor in zip(x.shape[2:], factors)]
    return [(axis, cx.dim(new), factor) for axis, (new, factor) in enumerate(zip(sizes, factors), 2)]


def _nearest(cx: Context, x: Value, axis: int, new: Dim, factor: float | None, offset: float) -> Value:
    """PyTorch rounds the ratio to float32, which decides the entries that fall on a boundary."""

    def in_float32(count: int, step: np.float32) -> Any:
        return ((np.arange(count, dtype=np.float32) + np.float32(offset)) * step).astype(int)

    old = x.shape[axis]
    if (new // old) * old == new and factor in (None, new // old):
        return compose.repeat(x, axis, new // old)
    if factor and not isinstance(new, int):
        top, bottom = Fraction(1 / factor).limit_denominator(1000).as_integer_ratio()

        def exactly(counting: Any) -> Any:
            return (counting * 2 + int(2 * offset)) * top // (2 * bottom)

        if np.array_equal(exactly(np.arange(_TRIAL_POSITIONS)), in_float32(_TRIAL_POSITIONS, np.float32(1 / factor))):
            if bottom & (bottom - 1):  # halves, quarters and so on are exact at any size
                cx.sizes.require(_TRIAL_POSITIONS, ">=", new, "a longer axis would be resized with other rounding")
            return x.take(exactly(compose.arange(cx.builder, new)), axis)
    old, new = (cx.fix(size, "it is resized by a ratio that is not whole") for size in (old, new))
    step = np.float32(1 / factor) if factor else np.float32(old) / np.float32(new)
    return x.take(np.minimum(in_float32(new, step), old - 1), axis)


def _register_nearest(prefix: str, offset: float) -> None:
    @op(*(f"{prefix}{count}d" for count in (1, 2, 3)))
    def upsample(cx: Context, x: Value, output_size: Shape | None, *scales: Any) -> Value:
        for axis, new, factor in _resizings(cx, x, output_size, scales):
            x = _nearest(cx, x, axis, new, factor, offset)
        return x


_register_nearest("upsample_nearest", 0.0)
_register_nearest("_upsample_nearest_exact", 0.5)


def _linear_taps(position: Value) -> Taps:
    below = position.unary("floor")
    return [(below, 1 - (position - below)), (below + 1, position - below)]


def _cubic_taps(position: Value) -> Taps:
    def near(gap: Value) -> Value:
        return ((_CUBIC + 2) * gap - (_CUBIC + 3)) * gap * gap + 1

    def far(gap: Value) -> Value:
        return (((gap - 5) * gap + 8) * gap - 4) * _CUBIC

    below = position.unary("floor")
    gap = position - below
    return [(below - 1, far(gap + 1)), (below, near(gap)), (below + 1, near(1 - gap)), (below + 2, far(2 - gap))]


def _register_interpolation(taps: Callable[[Value], Taps], *names: str) -> None:
    @op(*names)
    def upsample(cx: Context, x: Value, output_size: Shape | None, align_corners: bool, *scales: Any) -> Value:
        for axis, new, factor in _resizings(cx, x, output_size, scales):
            old, counting = x.shape[axis], compose.arange(cx.builder, new)
            if align_corners:
                position = counting * (cx.value(old - 1) / cx.value(new - 1).binary("max", 1))
            else:
                position = (counting + 0.5) * (1 / factor if factor else cx.value(old) / new) - 0.5
            if factor and 1 < factor < 2 and taps is _linear_taps:  # an axis that keeps its size is copied
                position = compose.where(cx.value(new).equal(old), counting, position)
            # A lookup outside the axis reads the nearest end, as it should here.
            first, *others = (x.take(at, axis) * arrays.along(weight, axis, x.rank) for at, weight in taps(position))
            x = sum(others, start=first)
        return x


_register_interpolation(_linear_taps, "upsample_linear1d", "upsample_bilinear2d", "upsample_trilinear3d")
_register_interpolation(_cubic_taps, "upsample_bicubic2d")


def _brought_inside(position: Value, size: Value, padding_mode: int, align_corners: bool) -> Value:
    """The modes are zeros, border and reflection."""
    if padding_mode == 2:
        low, span = (0.0, (size - 1).binary("max", 1e-6)) if align_corners else (-0.5, size)
        position = span - (arrays.remainder(position - low, span * 2) - span).unary("abs") + low
    return position.binary("max", 0.0).binary("min", size - 1) if padding_mode else position


@op("grid_sampler")
def grid_sampler(
    cx: Context, x: Value, grid: Value, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Value:
    """The modes of interpolation are linear, nearest and cubic."""
    batch, channels, *space = x.shape
    cx.sizes.same(batch, grid.shape[0], "the batch of the input and that of the grid")
    cx.sizes.same(grid.shape[-1], len(space), "the coordinates of a point and the spatial axes")
    points = grid.reshape(grid.shape[0], 1, dims.product(grid.shape[1:-1]), len(space))
    per_axis: list[Taps] = []
    for axis, count in enumerate(space):
        size, unit = cx.builder.operand(count, "float"), (points.index(-1, len(space) - 1 - axis) + 1) / 2
        position = unit * (size - 1) if align_corners else unit * size - 0.5
        if interpolation_mode == 2:
            taps = [(_brought_inside(at, size, padding_mode, align_corners), w) for at, w in _cubic_taps(position)]
        else:
            position = _brought_inside(position, size, padding_mode, align_corners)
            taps = [(position, cx.value(1.0))] if interpolation_mode == 1 else _linear_taps(position)
        taps = [(at.unary("round"), weight) for at, weight in taps]
        per_axis.append([(at.cast("int"), compose.where((at > -1) & (at < size), w, 0.0)) for at, w in taps])
    flat, terms = x.reshape(x.shape[0], channels, dims.product(space)), []
    for corner in itertools.product(*per_axis):
        index, weight = corner[0]
        for (at, share), count in zip(corner[1:], space[1:]):
            index, weight = index * count + at, weight * share
        terms.append(flat.take_along(index, 2) * weight)
    return sum(terms[1:], start=terms[0]).reshape(x.shape[0], channels, *grid.shape[1:-1])


@op("affine_grid_generator")
def affine_grid(cx: Context, theta: Value, size: Shape, align_corners: bool) -> Value:
    space = size[2:]
    if len(space) not in (2, 3):
        raise Unsupported("it is translated for two or three spatial axes")
    coordinates = [cx.value(1.0)]
    for axis, count in enumerate(space):
        steps = compose.arange(cx.builder, count) * 2 + 1 - count
        span = cx.value(count - 1).binary("max", 1) if align_corners else count
        coordinates.insert(0, arrays.along(steps / span, axis, len(space)))
    points = compose.stack([each.broadcast(*space) for each in coordinates], -1)
    moved = points.reshape(dims.product(space), len(space) + 1) @ theta.swap(1, 2)
    return moved.reshape(theta.shape[0], *space, len(space))
