"""Convolutions."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from ...._errors import Error
from ....schema import Value, ops
from ..context import Context
from ..table import Group, Ints

op = Group("Convolution")

T = TypeVar("T")


def per_axis(values: Sequence[T], count: int) -> tuple[T, ...]:
    if len(values) not in (1, count):
        raise Error(f"{tuple(values)} does not fit {count} spatial axes")
    return tuple(values) * (count // len(values))


def batched(x: Value, space_rank: int, apply: Callable[[Value], Value]) -> Value:
    """PyTorch's windowed ops also take an input without a batch axis."""
    return apply(x.unsqueeze(0)).squeeze(0) if x.rank == space_rank + 1 else apply(x)


@op("conv1d", "conv2d", "conv3d", "_convolution_mode")
def conv(
    cx: Context,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Ints = (1,),
    padding: Any = 0,
    dilation: Ints = (1,),
    groups: int = 1,
) -> Value:
    kernel, count = cx.weights(weight, "kernel"), weight.rank - 2
    dilation = per_axis(dilation, count)
    if padding == "same":
        totals = [(width - 1) * spacing for width, spacing in zip(kernel.shape[2:], dilation)]
        pads = [(total // 2, total - total // 2) for total in totals]
    else:
        widths = [0] if padding == "valid" else padding if isinstance(padding, Sequence) else [padding]
        pads = [(cx.fix(width),) * 2 for width in per_axis(widths, count)]
    convolve = ops.Convolve(
        kernel=kernel,
        bias=np.zeros(len(kernel)) if bias is None else cx.weights(bias, "bias"),
        strides=per_axis(stride, count),
        dilations=dilation,
        pads=tuple(pads),
        groups=groups,
    )
    return batched(x, count, lambda each: each.apply(convolve))


@op("conv_transpose1d", "conv_transpose2d", "conv_transpose3d")
def conv_transpose(
    cx: Context,
    x: Value,
    weight: Value,
    bias: Value | None = None,
    stride: Ints = (1,),
    padding: Ints = (0,),
    output_padding: Ints = (0,),
    groups: int = 1,
    dilation: Ints = (1,),
) -> Value:
    kernel, count = cx.weights(weight, "kernel"), weight.rank - 2
    convolve = ops.ConvolveTransposed(
        kernel=kernel,
        bias=np.zeros(kernel.shape[1] * groups) if bias is None else cx.weights(bias, "bias"),
        strides=per_axis(stride, count),
        dilations=per_axis(dilation, count),
        crops=tuple((cut, cut - more) for cut, more in zip(per_axis(padding, count), per_axis(output_padding, count))),
        groups=groups,
    )
    return batched(x, count, lambda each: each.apply(convolve))


@op("convolution", "_convolution")
def convolution(
    cx: Context,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Ints,
    padding: Ints,
    dilation: Ints,
    transposed: bool,
    output_padding: Ints,
    groups: int,
    *backend_options: bool,
) -> Value:
    if transposed:
        return conv_transpose(cx, x, weight, bias, stride, padding, output_padding, groups, dilation)
    return conv(cx, x, weight, bias, stride, padding, dilation, groups)
