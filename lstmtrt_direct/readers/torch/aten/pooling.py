"""Pooling, by a window or to a size."""

import math
from typing import Literal, TypeAlias

from ...._errors import Unsupported
from ....schema import Value, compose, dims, ops
from ....schema.base import TensorType
from ....schema.dims import Shape, Symbolic
from ..context import Context
from ..table import Group, Ints
from .windows import batched, per_axis

op = Group("Pooling")

Function: TypeAlias = Literal["max", "mean"]


def _pool(
    cx: Context,
    function: Function,
    x: Value,
    window: Shape,
    stride: Shape | None,
    padding: Ints,
    ceil_mode: bool,
    count_padding: bool = False,
) -> Value:
    count = len(window)
    widths, strides, pads = [], [], []
    for axis, width, step, pad in zip(range(-count, 0), window, per_axis(stride or window, count), padding):
        if isinstance(width, Symbolic) and (width, pad) == (x.shape[axis], 0):  # F.max_pool1d(x, x.size(2))
            x, width, step = x.reduce(function, [axis], keep=True), 1, 1
        widths.append(cx.fix(width, "it is the size of a pooling window"))
        strides.append(cx.fix(step, "it is the stride of a pooling window"))
        after = _padding_after(pad, widths[-1], strides[-1], ceil_mode)
        if count_padding:
            x = compose.pad(x, axis, pad, pad)
        pads.append((0, after - pad) if count_padding else (pad, after))
    if {*widths, *strides} == {1}:
        return x
    pool = ops.Pool(function=function, window=tuple(widths), strides=tuple(strides), pads=tuple(pads))
    return batched(x, count, lambda each: each.apply(pool))


def _padding_after(pad: int, reach: int, stride: int, ceil_mode: bool) -> int:
    """ceil_mode adds a last window, unless that would start in the padding."""
    return min(pad + stride - 1, reach - 1) if ceil_mode else pad


def _dilated_max(x: Value, axis: int, ceil_mode: bool, width: int, stride: int, pad: int, dilation: int) -> Value:
    reach = (width - 1) * dilation + 1
    x = compose.pad(x, axis, pad, _padding_after(pad, reach, stride, ceil_mode), value=-math.inf)
    count = (x.shape[axis] - reach) // stride + 1
    return compose.stack([x.narrow(axis, start, count, stride) for start in range(0, reach, dilation)], 0).reduce(
        "max", [0]
    )


def _adaptive(cx: Context, function: Function, x: Value, output_size: Shape) -> Value:
    for axis, new in enumerate(output_size, -len(output_size)):
        old = x.shape[axis]
        if new != old:
            count = cx.fix(new, "it is the output size of adaptive pooling")
            spans = [(old * at // count, dims.ceil_divide(old * (at + 1), count)) for at in range(count)]
            parts = [x.narrow(axis, start, stop - start).reduce(function, [axis], keep=True) for start, stop in spans]
            x = compose.concat(parts, axis)
    return x


def _with_indices(cx: Context, pooled: Value) -> tuple[Value, Value]:
    return pooled, cx.untranslated(TensorType(kind="int", shape=pooled.shape), "the indices of max pooling")


def _register(count: int) -> None:
    @op(f"max_pool{count}d")
    def max_pool(
        cx: Context,
        x: Value,
        kernel_size: Shape,
        stride: Shape | None = None,
        padding: Ints = (0,),
        dilation: Ints = (1,),
        ceil_mode: bool = False,
    ) -> Value:
        window, padding = per_axis(kernel_size, count), per_axis(padding, count)
        if set(dilation) == {1}:
            return _pool(cx, "max", x, window, stride, padding, ceil_mode)
        settings = zip(window, per_axis(stride or window, count), padding, per_axis(dilation, count))
        for axis, each in enumerate(settings, -count):
            x = _dilated_max(x, axis, ceil_mode, *map(cx.fix, each))
        return x

    @op(f"max_pool{count}d_with_indices")
    def max_pool_with_indices(
        cx: Context,
        x: Value,
        kernel_size: Shape,
        stride: Shape | None = None,
        padding: Ints = (0,),
        dilation: Ints = (1,),
        ceil_mode: bool = False,
    ) -> tuple[Value, Value]:
        return _with_indices(cx, max_pool(cx, x, kernel_size, stride, padding, dilation, ceil_mode))

    @op(f"avg_pool{count}d")
    def avg_pool(
        cx: Context,
        x: Value,
        kernel_size: Shape,
        stride: Shape | None = None,
        padding: Ints = (0,),
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Value:
        if divisor_override and ceil_mode:
            raise Unsupported("divisor_override has no translation together with ceil_mode")
        window, padding = per_axis(kernel_size, count), per_axis(padding, count)
        mean = _pool(cx, "mean", x, window, stride, padding, ceil_mode, count_include_pad or bool(divisor_override))
        return mean * dims.product(window) / divisor_override if divisor_override else mean

    @op(f"adaptive_avg_pool{count}d")
    def adaptive_avg_pool(cx: Context, x: Value, output_size: Shape) -> Value:
        return _adaptive(cx, "mean", x, per_axis(output_size, count))

    @op(f"adaptive_max_pool{count}d")
    def adaptive_max_pool(cx: Context, x: Value, output_size: Shape) -> tuple[Value, Value]:
        return _with_indices(cx, _adaptive(cx, "max", x, per_axis(output_size, count)))


for _count in (1, 2, 3):
    _register(_count)
